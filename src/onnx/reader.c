#include "onnx/reader.h"
#include <inttypes.h>
#include <stdio.h>

wgnn_status wgnn_reader_string(wgnn_reader *r, wgnn_wire text, const char **out) {
    *out = wgnn_arena_string(&r->net->arena, (const char *)text.data, text.size);
    return *out ? WGNN_OK : wgnn_fail_memory(r->err);
}

wgnn_status wgnn_reader_format(wgnn_reader *r, const char **out, const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const size_t kept = (size_t)wgnn_min(wgnn_max(length, 0), sizeof text - 1);
    return wgnn_reader_string(r, (wgnn_wire){.data = (const uint8_t *)text, .size = kept}, out);
}

wgnn_status wgnn_reader_load(wgnn_reader *r, const char *path, wgnn_wire *out) {
    wgnn_file file;
    WGNN_TRY(wgnn_file_read(path, &file, r->err));
    *out = (wgnn_wire){file.data, file.size, &r->damaged};
    if (WGNN_LIST_PUSH(r->net->files, file)) return WGNN_OK;
    wgnn_file_free(&file);
    return wgnn_fail_memory(r->err);
}

wgnn_status wgnn_reader_value(wgnn_reader *r, const char *name, wgnn_value **out) {
    enum { MOST_VALUES = 1000000 };
    if (r->net->value_count == MOST_VALUES)
        return wgnn_fail(r->err, WGNN_UNSUPPORTED, "the model is over the limit of %d tensors", MOST_VALUES);
    WGNN_READER_NEW(r, *out, 1);
    **out = (wgnn_value){.name = name, .id = r->net->value_count++};
    return WGNN_OK;
}

wgnn_status wgnn_read_opsets(wgnn_reader *r, wgnn_wire message, uint32_t number, int64_t *opset) {
    enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2, NEWEST_ONNX = 28, NEWEST_MICROSOFT = 1 };
    WGNN_EACH_FIELD(f, message, number) {
        const wgnn_wire domain = wgnn_wire_last(f.bytes, OPSET_DOMAIN).bytes;
        const int64_t version = (int64_t)wgnn_wire_last(f.bytes, OPSET_VERSION).value;
        const bool standard = !domain.size || wgnn_wire_is(domain, "ai.onnx");
        if (!standard && !wgnn_wire_is(domain, "com.microsoft")) continue;
        if (standard) *opset = version;
        // A later set may give an operator another meaning under the same name and attributes.
        const int newest = standard ? NEWEST_ONNX : NEWEST_MICROSOFT;
        if (version > newest && !r->net->unsupported)
            WGNN_TRY(wgnn_reader_format(r, &r->net->unsupported,
                                        "opset %" PRId64 " of %s is newer than %d, the last that wgnn knows", version,
                                        standard ? "ONNX" : "com.microsoft", newest));
    }
    return WGNN_OK;
}

wgnn_key wgnn_reader_function_key(wgnn_wire domain, wgnn_wire name, wgnn_wire overload) {
    wgnn_key key = {0};
    wgnn_key_add(&key, domain.data, domain.size);
    wgnn_key_add(&key, name.data, name.size);
    wgnn_key_add(&key, overload.data, overload.size);
    return key;
}
