#include "onnx/reader.h"

wgnn_status wgnn_reader_load(wgnn_reader *r, const char *path, wgnn_wire *out) {
    wgnn_file file;
    WGNN_TRY(wgnn_file_read(path, &file, r->build.err));
    *out = (wgnn_wire){file.data, file.size, &r->damaged};
    if (WGNN_LIST_PUSH(r->build.net->files, file)) return WGNN_OK;
    wgnn_file_free(&file);
    return wgnn_fail_memory(r->build.err);
}

wgnn_status wgnn_read_opsets(wgnn_reader *r, wgnn_wire message, uint32_t number, int64_t *opset) {
    enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
    WGNN_EACH_FIELD(f, message, number) {
        const wgnn_name domain = wgnn_wire_name(wgnn_wire_last(f.bytes, OPSET_DOMAIN).bytes);
        const int64_t version = (int64_t)wgnn_wire_last(f.bytes, OPSET_VERSION).value;
        if (wgnn_onnx_is_standard(domain)) *opset = version;
        WGNN_TRY(wgnn_builder_check_opset(&r->build, domain, version, &r->build.net->unsupported));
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
