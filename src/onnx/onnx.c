#include "onnx/onnx.h"
#include "onnx/reader.h"
#include <inttypes.h>
#include <string.h>

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,
    GRAPH_NAME = 2,
    GRAPH_DOC = 10,
    FUNCTION_NAME = 1,
    FUNCTION_DOMAIN = 10,
    FUNCTION_OVERLOAD = 13,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

static wgnn_status add_property(wgnn_reader *r, const char *key, const char *value, bool custom) {
    if (!custom && !*value) return WGNN_OK;
    return WGNN_LIST_PUSH(r->build.net->properties, (wgnn_property){key, value, custom})
               ? WGNN_OK
               : wgnn_fail_memory(r->build.err);
}

static wgnn_status add_text(wgnn_reader *r, const char *key, wgnn_wire message, uint32_t field) {
    const char *value = NULL;
    WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(message, field).bytes, &value));
    return add_property(r, key, value, false);
}

static wgnn_status read_properties(wgnn_reader *r, wgnn_wire model, int64_t opset) {
    const char *key = NULL, *value = NULL, *version = NULL;
    WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(model, MODEL_PRODUCER).bytes, &value));
    WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(model, MODEL_PRODUCER_VERSION).bytes, &version));
    if (*value && *version) WGNN_TRY(wgnn_builder_format(&r->build, &value, "%s %s", value, version));
    WGNN_TRY(add_property(r, "producer", value, false));
    WGNN_TRY(wgnn_builder_format(&r->build, &value, "%" PRId64, opset));
    WGNN_TRY(add_property(r, "opset", value, false));
    WGNN_TRY(wgnn_builder_format(&r->build, &value, "%" PRIu64, wgnn_wire_last(model, MODEL_IR_VERSION).value));
    WGNN_TRY(add_property(r, "ir_version", value, false));
    WGNN_TRY(add_property(r, "producer_version", version, false));
    WGNN_TRY(add_text(r, "description", model, MODEL_DOC));
    WGNN_TRY(add_text(r, "domain", model, MODEL_DOMAIN));
    WGNN_TRY(add_text(r, "graph_name", wgnn_wire_last(model, MODEL_GRAPH).bytes, GRAPH_NAME));
    WGNN_TRY(add_text(r, "graph_description", wgnn_wire_last(model, MODEL_GRAPH).bytes, GRAPH_DOC));
    if (wgnn_wire_last(model, MODEL_VERSION).found) {
        WGNN_TRY(
            wgnn_builder_format(&r->build, &value, "%" PRId64, (int64_t)wgnn_wire_last(model, MODEL_VERSION).value));
        WGNN_TRY(add_property(r, "version", value, false));
    }
    WGNN_EACH_FIELD(f, model, MODEL_METADATA) {
        WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(f.bytes, ENTRY_KEY).bytes, &key));
        WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(f.bytes, ENTRY_VALUE).bytes, &value));
        WGNN_TRY(add_property(r, key, value, true));
    }
    return WGNN_OK;
}

static wgnn_status read_model(wgnn_reader *r, wgnn_wire model) {
    const wgnn_field graph = wgnn_wire_last(model, MODEL_GRAPH);
    if (r->damaged || !graph.bytes.size) {
        const char *what = wgnn_onnx_mistaken_for(model);
        const bool starts_well = model.size && model.data[0] == MODEL_IR_VERSION << 3;
        if (!what && r->damaged && starts_well) return WGNN_INVALID;
        r->damaged = false;
        return wgnn_fail(r->build.err, WGNN_INVALID, "not an ONNX model: %s%s", what ? "it is " : "it holds no graph",
                         what ? what : "");
    }
    WGNN_EACH_FIELD(f, model, MODEL_FUNCTION) {
        wgnn_wire *body = wgnn_arena_copy(&r->build.net->arena, &f.bytes, sizeof f.bytes);
        const wgnn_key key = wgnn_reader_function_key(wgnn_wire_last(f.bytes, FUNCTION_DOMAIN).bytes,
                                                      wgnn_wire_last(f.bytes, FUNCTION_NAME).bytes,
                                                      wgnn_wire_last(f.bytes, FUNCTION_OVERLOAD).bytes);
        if (!body || !wgnn_map_put(&r->functions, key, body)) return wgnn_fail_memory(r->build.err);
    }
    r->build.whole_size_resize = wgnn_wire_is(wgnn_wire_last(model, MODEL_PRODUCER).bytes, "pytorch");
    r->file_bytes = model.size;
    wgnn_scope top = {0};
    WGNN_TRY(wgnn_read_opsets(r, model, MODEL_OPSET, &top.opset));
    if (!wgnn_wire_first(model, MODEL_OPSET).found && wgnn_wire_last(model, MODEL_IR_VERSION).value >= 3)
        return wgnn_fail(r->build.err, WGNN_INVALID, "the ONNX file names no operator set; it may be truncated");
    WGNN_TRY(read_properties(r, model, top.opset));
    WGNN_TRY(wgnn_read_graph(r, &top, graph.bytes, &r->build.net->graph));
    WGNN_TRY(wgnn_read_ports(r, graph.bytes));
    for (size_t i = 0; i < r->build.net->nodes.count; i++)
        WGNN_TRY(wgnn_builder_resolve(&r->build, r->build.net->nodes.at[i]));
    return r->damaged ? WGNN_INVALID : WGNN_OK;
}

static wgnn_status finish(wgnn_reader *r, wgnn_status st) {
    wgnn_builder_free(&r->build);
    wgnn_map_free(&r->functions);
    wgnn_map_free(&r->external);
    // Whatever else went wrong in a damaged file only follows from the damage.
    if (r->damaged) st = wgnn_fail(r->build.err, WGNN_INVALID, "the file is truncated or damaged");
    if (st && r->path) wgnn_error_prefix(r->build.err, "%s", r->path);
    return st;
}

wgnn_status wgnn_onnx_read_model(const char *path, const void *data, size_t size, wgnn_network *out, wgnn_error *err) {
    wgnn_reader r = {.build = {.net = out, .err = err}, .path = path};
    wgnn_wire model = {.size = size, .damaged = &r.damaged};
    if (path) {
        WGNN_TRY(wgnn_reader_load(&r, path, &model));
    } else {
        model.data = wgnn_arena_copy(&out->arena, data, size);
        if (!model.data) return wgnn_fail_memory(err);
    }
    return finish(&r, read_model(&r, model));
}

wgnn_status wgnn_onnx_read_tensor(const char *path, wgnn_network *owner, const char **name, const wgnn_constant **out,
                                  wgnn_error *err) {
    wgnn_reader r = {.build = {.net = owner, .err = err}, .path = path};
    wgnn_wire message;
    WGNN_TRY(wgnn_reader_load(&r, path, &message));
    wgnn_status st = wgnn_read_tensor(&r, message, name, out);
    const char *what = st || r.damaged || !(*out)->type ? wgnn_onnx_mistaken_for(message) : NULL;
    if (what) {
        r.damaged = false;
        st = wgnn_fail(err, WGNN_INVALID, "not an ONNX tensor: it is %s", what);
    }
    if (!st && !(*out)->type) st = wgnn_fail(err, WGNN_INVALID, "not an ONNX tensor: it has no element type");
    if (!st && !wgnn_dtype_size((*out)->type))
        st = wgnn_fail(err, WGNN_UNSUPPORTED, "the type %s is not supported", wgnn_onnx_type_name((*out)->type));
    return finish(&r, st);
}
