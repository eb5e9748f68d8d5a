#include "formats/npy.h"
#include "array.h"
#include "output.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    wgnn_dtype type;
    char code[3];
} types[] = {{WGNN_F16, "f2"}, {WGNN_F32, "f4"}, {WGNN_F64, "f8"}, {WGNN_I8, "i1"},
             {WGNN_I16, "i2"}, {WGNN_I32, "i4"}, {WGNN_I64, "i8"}, {WGNN_U8, "u1"},
             {WGNN_U16, "u2"}, {WGNN_U32, "u4"}, {WGNN_U64, "u8"}, {WGNN_BOOL, "b1"}};

typedef struct storage {
    bool swapped, fortran;
} storage;

static char native_order(void) { return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>'; }

bool is_npy(const file_bytes *file) { return file->size >= 6 && !memcmp(file->data, "\x93NUMPY", 6); }

// The header is a Python dict. Returns the text of a key's value, or "".
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (at) at = strchr(at, ':');
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static wgnn_status parse_type(const char *text, const char *path, wgnn_array *out, storage *how, wgnn_error *err) {
    const char quote = *text;
    if (quote != '\'' && quote != '"')
        return FAIL(err, WGNN_UNSUPPORTED, "'%s' does not hold an array of plain numbers", path);
    const char *code = ++text;
    if (*code && strchr("<>|=", *code)) code++;
    how->swapped = (*text == '<' || *text == '>') && *text != native_order();
    for (size_t i = 0; i < COUNT(types); i++)
        if (!strncmp(code, types[i].code, 2) && code[2] == quote) out->type = types[i].type;
    if (out->type) return WGNN_OK;
    return FAIL(err, WGNN_UNSUPPORTED, "'%s' has the element type '%.*s', which is not supported", path,
                (int)strcspn(text, "'\""), text);
}

static wgnn_status parse_shape(const char *text, const char *path, wgnn_array *out, wgnn_error *err) {
    if (*text++ != '(') return FAIL(err, WGNN_INVALID, "'%s' has no shape in its header", path);
    while (*(text += strspn(text, " ,L")) != ')') { // Python 2 wrote 3L.
        if (*text < '0' || *text > '9') return FAIL(err, WGNN_INVALID, "'%s' has a damaged shape in its header", path);
        if (out->rank == WGNN_MAX_RANK)
            return FAIL(err, WGNN_UNSUPPORTED, "'%s' has more than %d dimensions", path, WGNN_MAX_RANK);
        char *end;
        out->dim[out->rank++] = strtoll(text, &end, 10);
        text = end;
    }
    return WGNN_OK;
}

static wgnn_status parse_header(const file_bytes *file, wgnn_array *out, storage *how, size_t *end, wgnn_error *err) {
    const unsigned char *data = file->data;
    if (file->size < 12) return FAIL(err, WGNN_INVALID, "'%s' is truncated in its header", file->path);
    if (data[6] < 1 || data[6] > 3)
        return FAIL(err, WGNN_UNSUPPORTED, "'%s' is .npy version %d; 1 to 3 are supported", file->path, data[6]);
    const size_t start = data[6] == 1 ? 10 : 12;
    size_t length = 0;
    for (size_t i = start; i-- > 8;) length = length << 8 | data[i];
    if (length > file->size - start) return FAIL(err, WGNN_INVALID, "'%s' is truncated in its header", file->path);
    char header[1024]; // Whatever follows in a longer one is padding.
    snprintf(header, sizeof header, "%.*s", (int)(length < sizeof header ? length : sizeof header), data + start);
    *end = start + length;
    how->fortran = !strncmp(value_of(header, "fortran_order"), "True", 4);
    TRY(parse_type(value_of(header, "descr"), file->path, out, how, err));
    return parse_shape(value_of(header, "shape"), file->path, out, err);
}

// Where the element at a row-major index lies in column-major order.
static size_t fortran_index(const wgnn_array *array, size_t index) {
    size_t place = 0;
    for (uint32_t axis = array->rank; axis-- > 0;) {
        place = place * array->dim[axis] + index % array->dim[axis];
        index /= array->dim[axis];
    }
    return place;
}

static void rearrange(const unsigned char *from, const wgnn_array *to, storage how) {
    const size_t size = wgnn_dtype_size(to->type), count = array_count(to);
    for (size_t i = 0; i < count; i++) {
        const size_t source = how.fortran ? fortran_index(to, i) : i;
        for (size_t b = 0; b < size; b++)
            ((unsigned char *)to->data)[i * size + b] = from[source * size + (how.swapped ? size - 1 - b : b)];
    }
}

wgnn_status npy_decode(const file_bytes *file, wgnn_array *out, wgnn_error *err) {
    *out = (wgnn_array){0};
    storage how = {0};
    size_t start = 0;
    TRY(parse_header(file, out, &how, &start, err));
    if (array_bytes(out) > file->size - start)
        return FAIL(err, WGNN_INVALID, "'%s' is truncated: %zu bytes are too few for %s %s", file->path,
                    file->size - start, wgnn_dtype_name(out->type), array_shape(out).text);
    TRY(array_allocate(out, file->path, err));
    if (how.swapped || how.fortran) {
        rearrange(file->data + start, out, how);
    } else {
        memcpy((void *)out->data, file->data + start, array_bytes(out));
    }
    return WGNN_OK;
}

// NumPy has no bfloat16, and float32 holds each of its values.
static wgnn_status write_widened(const char *path, const wgnn_array *array, wgnn_error *err) {
    wgnn_array wide = *array;
    wide.type = WGNN_F32;
    TRY(array_allocate(&wide, path, err));
    wgnn_status st = wgnn_convert((void *)wide.data, wide.type, array->data, array->type, array_count(array), err);
    if (!st) st = npy_write(path, &wide, err);
    array_free(&wide);
    return st;
}

wgnn_status npy_write(const char *path, const wgnn_array *array, wgnn_error *err) {
    if (array->type == WGNN_BF16) return write_widened(path, array, err);
    const char *code = NULL;
    for (size_t i = 0; i < COUNT(types); i++)
        if (types[i].type == array->type) code = types[i].code;
    if (!code) return FAIL(err, WGNN_UNSUPPORTED, "a .npy file cannot hold %s", wgnn_dtype_name(array->type));
    char head[320] = "\x93NUMPY\x01"; // Eight sizes of 20 characters fit.
    int used = 10;
    used += sprintf(head + used, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                    code[1] == '1' ? '|' : native_order(), code);
    for (uint32_t i = 0; i < array->rank; i++) used += sprintf(head + used, "%" PRId64 ",", array->dim[i]);
    used += sprintf(head + used, ")}");
    while (used % 64 != 63) head[used++] = ' ';
    head[used++] = '\n';
    head[8] = (char)((used - 10) & 0xff);
    head[9] = (char)((used - 10) >> 8);
    return write_file(path, head, used, array->data, array_bytes(array), err);
}
