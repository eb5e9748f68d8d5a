#include "onnx/builder.h"
#include "ops/op.h"
#include <stdio.h>

enum { MOST_NODES = 250000, MOST_VALUES = 1000000, MOST_DEPTH = 32, NEWEST_ONNX = 28, NEWEST_MICROSOFT = 1 };

wgnn_status wgnn_builder_string(wgnn_builder *b, wgnn_name text, const char **out) {
    *out = wgnn_arena_string(&b->net->arena, text.text, text.length);
    return *out ? WGNN_OK : wgnn_fail_memory(b->err);
}

wgnn_status wgnn_builder_format(wgnn_builder *b, const char **out, const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const size_t kept = (size_t)wgnn_min(wgnn_max(length, 0), sizeof text - 1);
    return wgnn_builder_string(b, (wgnn_name){text, kept}, out);
}

wgnn_status wgnn_builder_value(wgnn_builder *b, const char *name, wgnn_value **out) {
    if (b->net->value_count == MOST_VALUES)
        return wgnn_fail(b->err, WGNN_UNSUPPORTED, "the model is over the limit of %d tensors", MOST_VALUES);
    WGNN_BUILDER_NEW(b, *out, 1);
    **out = (wgnn_value){.name = name, .id = b->net->value_count++};
    return WGNN_OK;
}

static wgnn_key name_key(const wgnn_scope *scope, wgnn_name name) {
    wgnn_key key = {0};
    wgnn_key_add_int(&key, scope->id);
    wgnn_key_add(&key, name.text, name.length);
    return key;
}

wgnn_status wgnn_builder_bind(wgnn_builder *b, const wgnn_scope *scope, wgnn_name name, wgnn_value *value) {
    const wgnn_key key = name_key(scope, name);
    if (wgnn_map_get(&b->values, key))
        return wgnn_fail(b->err, WGNN_INVALID, "the tensor '%.*s' is defined twice",
                         (int)wgnn_min(200, (int64_t)name.length), name.text);
    return wgnn_map_put(&b->values, key, value) ? WGNN_OK : wgnn_fail_memory(b->err);
}

wgnn_status wgnn_builder_define(wgnn_builder *b, const wgnn_scope *scope, wgnn_name name, wgnn_value **out) {
    const char *text = NULL;
    if (!name.length) return wgnn_fail(b->err, WGNN_INVALID, "an input or an initializer has no name");
    WGNN_TRY(wgnn_builder_string(b, name, &text));
    WGNN_TRY(wgnn_builder_value(b, text, out));
    return wgnn_builder_bind(b, scope, name, *out);
}

wgnn_value *wgnn_builder_find_here(const wgnn_builder *b, const wgnn_scope *scope, wgnn_name name) {
    return wgnn_map_get(&b->values, name_key(scope, name));
}

wgnn_value *wgnn_builder_find(const wgnn_builder *b, const wgnn_scope *scope, wgnn_name name) {
    wgnn_value *value = NULL;
    for (; scope && !value; scope = scope->outer) value = wgnn_builder_find_here(b, scope, name);
    return value;
}

wgnn_status wgnn_builder_node(wgnn_builder *b, wgnn_node **out) {
    if (++b->nodes > MOST_NODES)
        return wgnn_fail(b->err, WGNN_UNSUPPORTED, "the model is over the limit of %d nodes", MOST_NODES);
    WGNN_BUILDER_NEW(b, *out, 1);
    return WGNN_OK;
}

wgnn_status wgnn_builder_append(wgnn_builder *b, wgnn_node *node, wgnn_graph_end *end) {
    node->id = (uint32_t)b->net->nodes.count;
    if (!WGNN_LIST_PUSH(b->net->nodes, node)) return wgnn_fail_memory(b->err);
    while (node->in_count && !node->in[node->in_count - 1]) node->in_count--;
    while (node->out_count && !node->out[node->out_count - 1]) node->out_count--;
    for (size_t i = 0; i < node->in_count; i++)
        if (node->in[i]) node->in[i]->uses++;
    if (node->in_count && node->in[0] && (!strcmp(node->type, "Shape") || !strcmp(node->type, "Size")))
        node->in[0]->shape_uses++;
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i]) node->out[i]->producer = node;
    **end = node;
    *end = &node->next;
    return WGNN_OK;
}

wgnn_status wgnn_builder_enter(wgnn_builder *b, wgnn_scope *scope) {
    scope->id = ++b->scopes;
    if (++b->depth <= MOST_DEPTH) return WGNN_OK;
    return wgnn_fail(b->err, WGNN_UNSUPPORTED, "subgraphs and functions nest deeper than the limit of %d", MOST_DEPTH);
}

static bool is_named(wgnn_name name, const char *text) {
    return name.length == strlen(text) && !memcmp(name.text, text, name.length);
}

bool wgnn_onnx_is_standard(wgnn_name domain) { return !domain.length || is_named(domain, "ai.onnx"); }

// A later set may give an operator another meaning under the same name and attributes.
wgnn_status wgnn_builder_check_opset(wgnn_builder *b, wgnn_name domain, int64_t version, const char **unsupported) {
    const bool standard = wgnn_onnx_is_standard(domain);
    const int newest = standard ? NEWEST_ONNX : NEWEST_MICROSOFT;
    if (*unsupported || version <= newest || !(standard || is_named(domain, "com.microsoft"))) return WGNN_OK;
    return wgnn_builder_format(b, unsupported, "opset %" PRId64 " of %s is newer than %d, the last that wgnn knows",
                               version, standard ? "ONNX" : "com.microsoft", newest);
}

wgnn_status wgnn_builder_qualify(wgnn_builder *b, wgnn_node *node, wgnn_name domain, int64_t opset) {
    if (wgnn_onnx_is_standard(domain)) return wgnn_node_upgrade(b, node, opset);
    return wgnn_builder_format(b, &node->type, "%.*s.%s", (int)wgnn_min(200, (int64_t)domain.length), domain.text,
                               node->type);
}

const char *wgnn_onnx_type_name(int64_t type) {
    static const char *const others[] = {[8] = "string",
                                         [14] = "complex64",
                                         [15] = "complex128",
                                         [17] = "float8e4m3fn",
                                         [18] = "float8e4m3fnuz",
                                         [19] = "float8e5m2",
                                         [20] = "float8e5m2fnuz",
                                         [21] = "uint4",
                                         [22] = "int4",
                                         [23] = "float4e2m1",
                                         [24] = "float8e8m0",
                                         [25] = "uint2",
                                         [26] = "int2"};
    if (type < 0 || type >= (int64_t)WGNN_COUNT(others)) return "unknown";
    return others[type] ? others[type] : wgnn_dtype_name((wgnn_dtype)type);
}

// The first element type that a node needs and wgnn lacks, or NULL.
static const char *missing_type(const wgnn_node *node) {
    for (size_t i = 0; i < node->in_count; i++) {
        const wgnn_constant *c = node->in[i] ? node->in[i]->constant : NULL;
        if (c && node->op->takes_sub_byte && wgnn_sub_byte_type_of(c->type)) continue;
        if (c && !wgnn_dtype_size(c->type)) return wgnn_onnx_type_name(c->type);
    }
    for (const wgnn_attribute *a = node->attributes; a; a = a->next) {
        if (a->kind == WGNN_ATTRIBUTE_TENSOR && !wgnn_dtype_size(a->tensor->type))
            return wgnn_onnx_type_name(a->tensor->type);
        const bool is_type =
            wgnn_word_index("to dtype output_dtype output_datatype precision softmax_precision stash_type", a->name) >=
            0;
        if (is_type && a->kind == WGNN_ATTRIBUTE_INTS && a->count && a->ints[0] &&
            (a->ints[0] < 0 || a->ints[0] > INT32_MAX || !wgnn_dtype_size((wgnn_dtype)a->ints[0])))
            return wgnn_onnx_type_name(a->ints[0]);
    }
    return NULL;
}

wgnn_status wgnn_builder_resolve(wgnn_builder *b, wgnn_node *node) {
    node->op = wgnn_op_find(node->type);
    if (!node->op) {
        node->unsupported = "not implemented";
        return WGNN_OK;
    }
    b->net->is_random |= wgnn_op_is_random(node);
    const char *type = missing_type(node);
    if (type) return wgnn_builder_format(b, &node->unsupported, "the type %s", type);
    for (const wgnn_attribute *a = node->attributes; a; a = a->next)
        if (!wgnn_op_reads(node->op, a->name))
            return wgnn_builder_format(b, &node->unsupported, "the attribute %s", a->name);
    return wgnn_op_check_inputs(node, b->err);
}

void wgnn_builder_free(wgnn_builder *b) { wgnn_map_free(&b->values); }
