// Reading a TensorProto, wherever it keeps its data.
#include "onnx/reader.h"
#include <inttypes.h>
#include <string.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

static bool stays_inside(const char *location) {
    if (!*location || *location == '/' || strpbrk(location, "\\:")) return false;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') return false;
        part += length;
    }
    return true;
}

static wgnn_status open_external(wgnn_reader *r, const char *location, wgnn_wire *out) {
    if (!r->path)
        return wgnn_fail(r->build.err, WGNN_INVALID,
                         "its data is in the file '%s', so the model has to be loaded by path", location);
    wgnn_text path = {0};
    wgnn_text_append(&path, r->path, wgnn_folder_length(r->path));
    wgnn_text_add(&path, location);
    wgnn_status st = path.failed ? wgnn_fail_memory(r->build.err) : WGNN_OK;
    if (!st && (!stays_inside(location) || wgnn_path_escapes(path.data, r->path)))
        st = wgnn_fail(r->build.err, WGNN_INVALID, "its data file '%s' is outside the model's folder", location);
    if (!st) st = wgnn_reader_load(r, path.data, out);
    // Any bytes can be weights, so small tensors would be read from the pointer's text.
    if (!st && !wgnn_is_paged(out->data) && out->size >= strlen(WGNN_LFS_POINTER) &&
        !memcmp(out->data, WGNN_LFS_POINTER, strlen(WGNN_LFS_POINTER)))
        st = wgnn_fail(r->build.err, WGNN_INVALID, "its data file '%s' is %s", location, wgnn_onnx_mistaken_for(*out));
    wgnn_text_free(&path);
    return st;
}

static wgnn_field entry(wgnn_wire tensor, const char *key) {
    WGNN_EACH_FIELD(f, tensor, TENSOR_EXTERNAL) {
        if (wgnn_wire_is(wgnn_wire_last(f.bytes, ENTRY_KEY).bytes, key)) return wgnn_wire_last(f.bytes, ENTRY_VALUE);
    }
    return (wgnn_field){0};
}

// UINT64_MAX if the text is no number.
static uint64_t decimal(wgnn_wire text) {
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || i > 17) return UINT64_MAX;
        value = value * 10 + (uint64_t)(text.data[i] - '0');
    }
    return value;
}

// Whether planning can do without a constant's values: it is too large to be read or folded, it cannot be indices, and
// it goes to the device in whole words as it is.
static bool can_stay_paged(wgnn_dtype type, uint64_t bytes) {
    const bool weights = type == WGNN_F32 || type == WGNN_F16 || type == WGNN_BF16 || type == WGNN_I8 ||
                         type == WGNN_U8 || wgnn_sub_byte_type_of(type);
    return weights && bytes > 256 << 10 && bytes % 8 == 0;
}

static wgnn_status read_external(wgnn_reader *r, wgnn_wire message, uint64_t bytes, wgnn_constant *c) {
    const char *location = NULL;
    WGNN_TRY(wgnn_reader_string(r, entry(message, "location").bytes, &location));
    wgnn_key key = {0};
    wgnn_key_add_string(&key, location);
    wgnn_wire *file = wgnn_map_get(&r->external, key);
    if (!file) {
        WGNN_BUILDER_NEW(&r->build, file, 1);
        WGNN_TRY(open_external(r, location, file));
        if (!wgnn_map_put(&r->external, key, file)) return wgnn_fail_memory(r->build.err);
    }
    const uint64_t offset = decimal(entry(message, "offset").bytes), length = decimal(entry(message, "length").bytes);
    if (length && length != bytes)
        return wgnn_fail(r->build.err, WGNN_INVALID, "its shape needs %" PRIu64 " bytes but its length says %" PRIu64,
                         bytes, length);
    if (offset > file->size || bytes > file->size - offset) {
        const char *what = wgnn_is_paged(file->data) ? NULL : wgnn_onnx_mistaken_for(*file);
        return wgnn_fail(r->build.err, WGNN_INVALID,
                         "its data lies past the end of '%s', which has %zu bytes and is %s", location, file->size,
                         what ? what : "cut short or from another model");
    }
    c->data = file->data + offset;
    if (!wgnn_is_paged(c->data) || can_stay_paged(c->type, bytes)) return WGNN_OK;
    char *copy = NULL;
    WGNN_BUILDER_NEW(&r->build, copy, (size_t)bytes);
    c->data = copy;
    return wgnn_paged_copy(copy, file->data + offset, (size_t)bytes, r->build.err);
}

static wgnn_status read_typed(wgnn_reader *r, wgnn_wire message, size_t count, wgnn_constant *c) {
    uint32_t number = TENSOR_INT32S;
    wgnn_wire_type type = WGNN_WIRE_VARINT;
    if (c->type == WGNN_I64) number = TENSOR_INT64S;
    if (c->type == WGNN_U32 || c->type == WGNN_U64) number = TENSOR_UINT64S;
    if (c->type == WGNN_F32 || c->type == WGNN_F64) {
        number = c->type == WGNN_F32 ? TENSOR_FLOATS : TENSOR_DOUBLES;
        type = c->type == WGNN_F32 ? WGNN_WIRE_FIXED32 : WGNN_WIRE_FIXED64;
    }
    const size_t size =
        wgnn_sub_byte_type_of(c->type) ? 1 : wgnn_dtype_size(c->type); // Each number is a byte of codes.
    const size_t found = wgnn_wire_numbers(message, number, type, NULL, 0, 0);
    if (found != count)
        return wgnn_fail(r->build.err, WGNN_INVALID, "its shape is %s but it holds %zu values",
                         wgnn_shape_text(&c->shape).text, found);
    char *data = NULL;
    WGNN_BUILDER_NEW(&r->build, data, count * size);
    wgnn_wire_numbers(message, number, type, data, size, count);
    c->data = data;
    return WGNN_OK;
}

static wgnn_status read_contents(wgnn_reader *r, wgnn_wire message, wgnn_constant *c) {
    const size_t rank =
        wgnn_wire_numbers(message, TENSOR_DIMS, WGNN_WIRE_VARINT, c->shape.dim, sizeof(int64_t), WGNN_MAX_RANK);
    if (rank > WGNN_MAX_RANK)
        return wgnn_fail(r->build.err, WGNN_UNSUPPORTED, "its rank is %zu, over the limit of %d", rank, WGNN_MAX_RANK);
    c->shape.rank = (int)rank;
    c->type = (wgnn_dtype)(wgnn_wire_last(message, TENSOR_TYPE).value & INT32_MAX);
    const int64_t count = wgnn_shape_count(&c->shape);
    if (count < 0)
        return wgnn_fail(r->build.err, WGNN_INVALID, "its shape %s is impossible", wgnn_shape_text(&c->shape).text);
    const wgnn_sub_byte_type *narrow = wgnn_sub_byte_type_of(c->type);
    const uint64_t bytes =
        narrow ? (uint64_t)wgnn_ceil_div(count, 8 / narrow->bits) : (uint64_t)count * wgnn_dtype_size(c->type);
    c->data = count ? NULL : "";
    if (!bytes) return WGNN_OK;
    if (wgnn_wire_last(message, TENSOR_LOCATION).value == 1) return read_external(r, message, bytes, c);
    const wgnn_wire raw = wgnn_wire_last(message, TENSOR_RAW).bytes;
    if (!raw.size) return read_typed(r, message, narrow ? (size_t)bytes : (size_t)count, c);
    if (raw.size != bytes)
        return wgnn_fail(r->build.err, WGNN_INVALID, "%s %s takes %" PRIu64 " bytes but it holds %zu",
                         wgnn_onnx_type_name(c->type), wgnn_shape_text(&c->shape).text, bytes, raw.size);
    c->data = raw.data;
    return WGNN_OK;
}

wgnn_status wgnn_read_tensor(wgnn_reader *r, wgnn_wire message, const char **name, const wgnn_constant **out) {
    wgnn_constant *c = NULL;
    WGNN_BUILDER_NEW(&r->build, c, 1);
    c->key = wgnn_key_unique();
    *out = c;
    WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(message, TENSOR_NAME).bytes, name));
    const wgnn_status st = read_contents(r, message, c);
    if (st) wgnn_error_prefix(r->build.err, "tensor '%s'", *name);
    return st;
}
