#include "onnx/reader.h"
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

wgnn_status wgnn_reader_map(wgnn_reader *r, const char *path, wgnn_wire *out) {
    wgnn_file file;
    WGNN_TRY(wgnn_file_open(path, &file, r->err));
    *out = (wgnn_wire){file.data, file.size, &r->damaged};
    if (WGNN_LIST_PUSH(r->net->files, file)) return WGNN_OK;
    wgnn_file_close(&file);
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

int64_t wgnn_reader_opset(wgnn_wire message, uint32_t number) {
    enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
    int64_t version = 0;
    WGNN_EACH_FIELD(f, message, number) {
        const wgnn_wire domain = wgnn_wire_last(f.bytes, OPSET_DOMAIN).bytes;
        if (!domain.size || wgnn_wire_is(domain, "ai.onnx"))
            version = (int64_t)wgnn_wire_last(f.bytes, OPSET_VERSION).value;
    }
    return version;
}

wgnn_key wgnn_reader_function_key(wgnn_wire domain, wgnn_wire name, wgnn_wire overload) {
    wgnn_key key = {0};
    wgnn_key_add(&key, domain.data, domain.size);
    wgnn_key_add(&key, name.data, name.size);
    wgnn_key_add(&key, overload.data, overload.size);
    return key;
}
