// Reading graphs: names become values, and calls to the model's own functions become their bodies.
#include "onnx/reader.h"
#include <string.h>

enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE = 15,
    INFO_NAME = 1,
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DEFAULT = 11,
};

enum { INLINED_MEGABYTES = 16 };

// Stands for a function's input that the caller left out.
static wgnn_value absent;

static wgnn_status define(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire name, wgnn_value **out) {
    return wgnn_builder_define(&r->build, scope, wgnn_wire_name(name), out);
}

static wgnn_status look_up(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire name, wgnn_value **out) {
    *out = NULL;
    if (!name.size) return WGNN_OK;
    *out = wgnn_builder_find(&r->build, scope, wgnn_wire_name(name));
    if (!*out)
        return wgnn_fail(r->build.err, WGNN_INVALID, "the tensor '%.*s' is used but nothing defines it",
                         (int)wgnn_min(200, (int64_t)name.size), (const char *)name.data);
    if (*out == &absent) *out = NULL;
    return WGNN_OK;
}

static wgnn_status read_names(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, uint32_t number,
                              wgnn_value ***out, size_t *count) {
    WGNN_BUILDER_NEW(&r->build, *out, (size_t)wgnn_max((int64_t)wgnn_wire_count(message, number), WGNN_UPGRADE_INPUTS));
    WGNN_EACH_FIELD(f, message, number) WGNN_TRY(look_up(r, scope, f.bytes, &(*out)[(*count)++]));
    return WGNN_OK;
}

static wgnn_status read_nodes(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, uint32_t number,
                              wgnn_graph_end *end);

static wgnn_status return_results(wgnn_reader *r, const wgnn_scope *body, const wgnn_node *call, wgnn_wire function,
                                  wgnn_graph_end *end) {
    wgnn_value **results = NULL;
    size_t count = 0;
    WGNN_TRY(read_names(r, body, function, FUNCTION_OUTPUT, &results, &count));
    for (size_t i = 0; i < call->out_count; i++) {
        if (!call->out[i]) continue;
        if (i >= count)
            return wgnn_fail(r->build.err, WGNN_INVALID, "the function %s has no output %zu", call->type, i);
        wgnn_node *node = NULL;
        WGNN_TRY(wgnn_builder_node(&r->build, &node));
        *node = (wgnn_node){.name = call->name,
                            .type = "Identity",
                            .in_count = 1,
                            .out_count = 1,
                            .in = &results[i],
                            .out = &call->out[i]};
        WGNN_TRY(wgnn_builder_append(&r->build, node, end));
    }
    return WGNN_OK;
}

static wgnn_status inline_call(wgnn_reader *r, const wgnn_scope *scope, const wgnn_node *call, wgnn_wire function,
                               wgnn_graph_end *end) {
    r->inlined_bytes += function.size;
    if (r->inlined_bytes > ((size_t)INLINED_MEGABYTES << 20) + 4 * r->file_bytes)
        return wgnn_fail(r->build.err, WGNN_UNSUPPORTED,
                         "the model's functions expand past the limit of %d MiB plus four times the file",
                         INLINED_MEGABYTES);
    wgnn_scope body = {.opset = scope->opset, .prefix = call->name, .arguments = call->attributes};
    WGNN_TRY(wgnn_read_opsets(r, function, FUNCTION_OPSET, &body.opset));
    WGNN_TRY(wgnn_builder_enter(&r->build, &body));
    wgnn_attribute *defaults = NULL;
    WGNN_TRY(wgnn_read_attributes(r, &body, function, FUNCTION_DEFAULT, &defaults));
    body.defaults = defaults;
    size_t i = 0;
    WGNN_EACH_FIELD(f, function, FUNCTION_INPUT) {
        WGNN_TRY(wgnn_builder_bind(&r->build, &body, wgnn_wire_name(f.bytes),
                                   i < call->in_count && call->in[i] ? call->in[i] : &absent));
        i++;
    }
    WGNN_TRY(read_nodes(r, &body, function, FUNCTION_NODE, end));
    wgnn_builder_leave(&r->build);
    return return_results(r, &body, call, function, end);
}

static wgnn_status read_node(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, wgnn_graph_end *end) {
    wgnn_node *node = NULL;
    WGNN_TRY(wgnn_builder_node(&r->build, &node));
    WGNN_TRY(read_names(r, scope, message, NODE_INPUT, &node->in, &node->in_count));
    WGNN_TRY(read_names(r, scope, message, NODE_OUTPUT, &node->out, &node->out_count));
    WGNN_TRY(wgnn_reader_string(r, wgnn_wire_last(message, NODE_NAME).bytes, &node->name));
    for (size_t i = 0; i < node->out_count && !*node->name; i++)
        if (node->out[i]) node->name = node->out[i]->name;
    if (scope->prefix) WGNN_TRY(wgnn_builder_format(&r->build, &node->name, "%s/%s", scope->prefix, node->name));
    WGNN_TRY(wgnn_read_attributes(r, scope, message, NODE_ATTRIBUTE, &node->attributes));

    const wgnn_wire type = wgnn_wire_last(message, NODE_TYPE).bytes,
                    domain = wgnn_wire_last(message, NODE_DOMAIN).bytes;
    WGNN_TRY(wgnn_reader_string(r, type, &node->type));
    const wgnn_wire *function = wgnn_map_get(
        &r->functions, wgnn_reader_function_key(domain, type, wgnn_wire_last(message, NODE_OVERLOAD).bytes));
    if (function) return inline_call(r, scope, node, *function, end);
    WGNN_TRY(wgnn_builder_qualify(&r->build, node, wgnn_wire_name(domain), scope->opset));
    return wgnn_builder_append(&r->build, node, end);
}

// Every output is defined first, because tools that edit models often leave the nodes out of order.
static wgnn_status read_nodes(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, uint32_t number,
                              wgnn_graph_end *end) {
    WGNN_EACH_FIELD(node, message, number) {
        wgnn_value *value = NULL;
        WGNN_EACH_FIELD(f, node.bytes, NODE_OUTPUT)
        WGNN_TRY(f.bytes.size ? define(r, scope, f.bytes, &value) : WGNN_OK);
    }
    WGNN_EACH_FIELD(node, message, number) WGNN_TRY(read_node(r, scope, node.bytes, end));
    return WGNN_OK;
}

static wgnn_status read_sources(wgnn_reader *r, const wgnn_scope *scope, wgnn_wire message, wgnn_graph *out) {
    if (wgnn_wire_first(message, GRAPH_SPARSE).found)
        return wgnn_fail(r->build.err, WGNN_UNSUPPORTED, "sparse initializers are not supported");
    WGNN_BUILDER_NEW(&r->build, out->in, wgnn_wire_count(message, GRAPH_INPUT));
    WGNN_EACH_FIELD(f, message, GRAPH_INPUT) {
        WGNN_TRY(define(r, scope, wgnn_wire_last(f.bytes, INFO_NAME).bytes, &out->in[out->in_count++]));
    }
    WGNN_EACH_FIELD(f, message, GRAPH_INITIALIZER) {
        const char *text = NULL;
        const wgnn_constant *constant = NULL;
        WGNN_TRY(wgnn_read_tensor(r, f.bytes, &text, &constant));
        const wgnn_wire name = {.data = (const uint8_t *)text, .size = strlen(text)};
        wgnn_value *value = wgnn_builder_find_here(&r->build, scope, wgnn_wire_name(name));
        if (!value) WGNN_TRY(define(r, scope, name, &value));
        value->constant = constant;
    }
    return WGNN_OK;
}

wgnn_status wgnn_read_graph(wgnn_reader *r, const wgnn_scope *around, wgnn_wire message, wgnn_graph *out) {
    wgnn_scope scope = *around;
    scope.outer = around->id ? around : NULL;
    WGNN_TRY(wgnn_builder_enter(&r->build, &scope));
    WGNN_TRY(read_sources(r, &scope, message, out));
    wgnn_graph_end end = &out->first;
    WGNN_TRY(read_nodes(r, &scope, message, GRAPH_NODE, &end));
    WGNN_BUILDER_NEW(&r->build, out->out, wgnn_wire_count(message, GRAPH_OUTPUT));
    WGNN_EACH_FIELD(f, message, GRAPH_OUTPUT) {
        wgnn_value *value = NULL;
        WGNN_TRY(look_up(r, &scope, wgnn_wire_last(f.bytes, INFO_NAME).bytes, &value));
        if (!value) return wgnn_fail(r->build.err, WGNN_INVALID, "an output of a graph has no name");
        if (scope.outer) WGNN_TRY(wgnn_read_declaration(r, f.bytes, value));
        value->uses++;
        out->out[out->out_count++] = value;
    }
    wgnn_builder_leave(&r->build);
    return WGNN_OK;
}
