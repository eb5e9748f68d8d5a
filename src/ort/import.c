#include "ort/import.h"
#include "onnx/builder.h"

typedef struct importer {
    wgnn_builder build;
    wgnn_ort_graph *out;
    wgnn_scope top;
    bool copy_weights;
    WGNN_LIST(wgnn_value *) inputs;
} importer;

// ONNX Runtime gives each list by two calls, such as Node_GetNumInputs and Node_GetInputs.
#define READ_LIST(b, Owner, Items, owner, list, count)                                                                 \
    do {                                                                                                               \
        WGNN_ORT_TRY((b)->err, Owner##_GetNum##Items(owner, &(count)));                                                \
        WGNN_BUILDER_NEW(b, list, count);                                                                              \
        WGNN_ORT_TRY((b)->err, Owner##_Get##Items(owner, list, count));                                                \
    } while (0)

static wgnn_name name_of(const char *text) { return (wgnn_name){text, strlen(text)}; }

static wgnn_status declare(wgnn_builder *b, const OrtValueInfo *info, wgnn_value *value) {
    const OrtTypeInfo *type_info = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    if (wgnn_ort_check(wgnn_ort->GetValueInfoTypeInfo(info, &type_info), NULL) || !type_info) return WGNN_OK;
    WGNN_ORT_TRY(b->err, GetOnnxTypeFromTypeInfo(type_info, &kind));
    if (kind != ONNX_TYPE_TENSOR) return WGNN_OK;
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    WGNN_ORT_TRY(b->err, CastTypeInfoToTensorInfo(type_info, &tensor));
    WGNN_ORT_TRY(b->err, GetTensorElementType(tensor, &type));
    WGNN_ORT_TRY(b->err, GetDimensionsCount(tensor, &rank));
    if (!wgnn_dtype_size((wgnn_dtype)type) || rank > WGNN_MAX_RANK) return WGNN_OK;
    WGNN_BUILDER_NEW(b, value->declared, 1);
    // An unknown rank looks like a scalar's.
    *value->declared = (wgnn_port){.name = value->name, .type = (wgnn_dtype)type, .rank = rank ? (int32_t)rank : -1};
    return wgnn_ort_check(wgnn_ort->GetDimensions(tensor, value->declared->dim, rank), b->err);
}

static wgnn_status read_constant(wgnn_builder *b, const OrtValue *tensor, bool copy, const wgnn_constant **out) {
    wgnn_constant *c = NULL;
    WGNN_BUILDER_NEW(b, c, 1);
    c->key = wgnn_key_unique();
    *out = c;
    wgnn_array array;
    if (!tensor || wgnn_ort_describe(tensor, &array, NULL)) return WGNN_OK; // With no type, nothing will use it.
    c->type = array.type;
    c->shape.rank = (int)array.rank;
    memcpy(c->shape.dim, array.dim, sizeof array.dim);
    if (!wgnn_dtype_size(c->type) && !wgnn_sub_byte_type_of(c->type)) return WGNN_OK;
    size_t bytes = 0;
    WGNN_ORT_TRY(b->err, GetTensorSizeInBytes(tensor, &bytes));
    c->data = bytes ? array.data : "";
    if (copy) c->data = wgnn_arena_copy(&b->net->arena, c->data, bytes);
    return c->data ? WGNN_OK : wgnn_fail_memory(b->err);
}

static wgnn_status define(wgnn_builder *b, const wgnn_scope *scope, const OrtValueInfo *info, wgnn_value **out) {
    const char *name = NULL;
    WGNN_ORT_TRY(b->err, GetValueInfoName(info, &name));
    WGNN_TRY(wgnn_builder_define(b, scope, name_of(name), out));
    return declare(b, info, *out);
}

static wgnn_status read_initializer(importer *im, const OrtValueInfo *info, wgnn_value *value) {
    const OrtValue *tensor = NULL;
    WGNN_ORT_TRY(im->build.err, ValueInfo_GetInitializerValue(info, &tensor));
    return read_constant(&im->build, tensor, im->copy_weights, &value->constant);
}

// A name that no scope knows comes from outside the graph: it is a weight or an input.
static wgnn_status look_up(importer *im, const wgnn_scope *scope, const OrtValueInfo *info, wgnn_value **out) {
    wgnn_builder *b = &im->build;
    const char *name = "";
    if (info) WGNN_ORT_TRY(b->err, GetValueInfoName(info, &name));
    *out = *name ? wgnn_builder_find(b, scope, name_of(name)) : NULL;
    if (*out || !*name) return WGNN_OK;
    bool constant = false;
    WGNN_TRY(define(b, &im->top, info, out));
    WGNN_ORT_TRY(b->err, ValueInfo_IsConstantInitializer(info, &constant));
    if (constant) return read_initializer(im, info, *out);
    return WGNN_LIST_PUSH(im->inputs, *out) ? WGNN_OK : wgnn_fail_memory(b->err);
}

// Numbers or text, with a terminator after them.
static wgnn_status read_bytes(wgnn_builder *b, const OrtOpAttr *theirs, OrtOpAttrType type, char **out, size_t *size) {
    wgnn_ort_check(wgnn_ort->ReadOpAttr(theirs, type, NULL, 0, size), NULL); // It fails, and gives the size.
    WGNN_BUILDER_NEW(b, *out, *size + 1);
    return *size ? wgnn_ort_check(wgnn_ort->ReadOpAttr(theirs, type, *out, *size, size), b->err) : WGNN_OK;
}

static wgnn_status split_strings(wgnn_builder *b, const char *text, size_t size, wgnn_attribute *a) {
    for (size_t i = 0; i < size; i++) a->count += !text[i];
    WGNN_BUILDER_NEW(b, a->strings, a->count + 1);
    a->strings[0] = text;
    for (size_t i = 1; i < a->count; i++) a->strings[i] = a->strings[i - 1] + strlen(a->strings[i - 1]) + 1;
    return WGNN_OK;
}

static wgnn_status read_attribute(wgnn_builder *b, const OrtOpAttr *theirs, OrtOpAttrType type, wgnn_attribute *a) {
    if (type == ORT_OP_ATTR_UNDEFINED) return WGNN_OK;
    if (type == ORT_OP_ATTR_TENSOR) {
        OrtValue *tensor = NULL;
        wgnn_ort_check(wgnn_ort->OpAttr_GetTensorAttributeAsOrtValue(theirs, &tensor), NULL);
        a->kind = WGNN_ATTRIBUTE_TENSOR;
        a->count = 1;
        const wgnn_status st = read_constant(b, tensor, true, &a->tensor);
        wgnn_ort->ReleaseValue(tensor);
        return st;
    }
    char *data = NULL;
    size_t size = 0;
    WGNN_TRY(read_bytes(b, theirs, type, &data, &size));
    if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
        a->kind = WGNN_ATTRIBUTE_STRINGS;
        return split_strings(b, data, type == ORT_OP_ATTR_STRING ? strlen(data) + 1 : size, a);
    }
    const bool real = type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS;
    a->kind = real ? WGNN_ATTRIBUTE_FLOATS : WGNN_ATTRIBUTE_INTS;
    a->count = size / (real ? sizeof(float) : sizeof(int64_t));
    a->ints = (const void *)data;
    return WGNN_OK;
}

static wgnn_status add_attribute(wgnn_builder *b, wgnn_node *node, const char *name) {
    wgnn_attribute *a = NULL;
    WGNN_BUILDER_NEW(b, a, 1);
    a->next = node->attributes;
    node->attributes = a;
    return wgnn_builder_string(b, name_of(name), &a->name);
}

static wgnn_status read_attributes(wgnn_builder *b, const OrtNode *theirs, wgnn_node *node) {
    const OrtOpAttr **list = NULL;
    size_t count = 0;
    READ_LIST(b, Node, Attributes, theirs, list, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
        wgnn_ort_check(wgnn_ort->OpAttr_GetType(list[i], &type), NULL); // It fails for a sparse tensor and the like.
        if (type == ORT_OP_ATTR_GRAPH) continue;
        WGNN_ORT_TRY(b->err, OpAttr_GetName(list[i], &name));
        WGNN_TRY(add_attribute(b, node, name));
        WGNN_TRY(read_attribute(b, list[i], type, node->attributes));
    }
    return WGNN_OK;
}

static wgnn_status read_graph(importer *im, const wgnn_scope *scope, const OrtGraph *theirs, wgnn_graph *graph);

static wgnn_status read_subgraph(importer *im, const wgnn_scope *outer, const OrtGraph *theirs, wgnn_graph *graph) {
    wgnn_builder *b = &im->build;
    wgnn_scope scope = {.outer = outer};
    WGNN_TRY(wgnn_builder_enter(b, &scope));
    const OrtValueInfo **list = NULL;
    size_t count = 0;
    READ_LIST(b, Graph, Initializers, theirs, list, count);
    for (size_t i = 0; i < count; i++) {
        wgnn_value *value = NULL;
        WGNN_TRY(define(b, &scope, list[i], &value));
        WGNN_TRY(read_initializer(im, list[i], value));
    }
    READ_LIST(b, Graph, Inputs, theirs, list, count);
    WGNN_BUILDER_NEW(b, graph->in, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = NULL;
        WGNN_ORT_TRY(b->err, GetValueInfoName(list[i], &name));
        if (wgnn_builder_find_here(b, &scope, name_of(name))) continue; // Old files list their weights as inputs too.
        WGNN_TRY(define(b, &scope, list[i], &graph->in[graph->in_count++]));
    }
    WGNN_TRY(read_graph(im, &scope, theirs, graph));
    wgnn_builder_leave(b);
    return WGNN_OK;
}

static wgnn_status read_subgraphs(importer *im, const wgnn_scope *scope, const OrtNode *theirs, wgnn_node *node) {
    wgnn_builder *b = &im->build;
    const OrtGraph **list = NULL;
    const char **names = NULL;
    wgnn_graph *graphs = NULL;
    size_t count = 0;
    WGNN_ORT_TRY(b->err, Node_GetNumSubgraphs(theirs, &count));
    if (!count) return WGNN_OK;
    WGNN_BUILDER_NEW(b, list, count);
    WGNN_BUILDER_NEW(b, names, count);
    WGNN_BUILDER_NEW(b, graphs, count);
    WGNN_ORT_TRY(b->err, Node_GetSubgraphs(theirs, list, count, names));
    for (size_t i = 0; i < count; i++) {
        WGNN_TRY(add_attribute(b, node, names[i]));
        node->attributes->kind = WGNN_ATTRIBUTE_GRAPH;
        node->attributes->count = 1;
        node->attributes->graph = &graphs[i];
        WGNN_TRY(read_subgraph(im, scope, list[i], &graphs[i]));
    }
    return WGNN_OK;
}

static wgnn_status read_ends(importer *im, const wgnn_scope *scope, const OrtNode *theirs, wgnn_node *node) {
    wgnn_builder *b = &im->build;
    const OrtValueInfo **list = NULL;
    READ_LIST(b, Node, Inputs, theirs, list, node->in_count);
    WGNN_BUILDER_NEW(b, node->in, node->in_count + WGNN_UPGRADE_INPUTS);
    for (size_t i = 0; i < node->in_count; i++) WGNN_TRY(look_up(im, scope, list[i], &node->in[i]));
    READ_LIST(b, Node, Outputs, theirs, list, node->out_count);
    WGNN_BUILDER_NEW(b, node->out, node->out_count);
    for (size_t i = 0; i < node->out_count; i++) {
        if (!list[i]) continue;
        WGNN_TRY(define(b, scope, list[i], &node->out[i]));
        if (!*node->name) node->name = node->out[i]->name;
    }
    return WGNN_OK;
}

// ONNX Runtime has checked the node, so what wgnn finds wrong with it is only more than wgnn can do.
static wgnn_status resolve(wgnn_builder *b, const OrtNode *theirs, wgnn_node *node) {
    const char *provider = NULL;
    WGNN_ORT_TRY(b->err, Node_GetEpName(theirs, &provider));
    if (provider && *provider && strcmp(provider, WGNN_ORT_PROVIDER) != 0)
        node->unsupported = "another provider has it";
    const wgnn_status st = wgnn_builder_resolve(b, node);
    return st == WGNN_INVALID ? wgnn_builder_string(b, name_of(b->err->message), &node->unsupported) : st;
}

static wgnn_status read_node(importer *im, const wgnn_scope *scope, const OrtNode *theirs, wgnn_graph_end *end,
                             wgnn_node **out) {
    wgnn_builder *b = &im->build;
    const char *name = NULL, *type = NULL, *domain = NULL;
    int opset = 0; // The one in which the operator last changed.
    WGNN_ORT_TRY(b->err, Node_GetName(theirs, &name));
    WGNN_ORT_TRY(b->err, Node_GetOperatorType(theirs, &type));
    WGNN_ORT_TRY(b->err, Node_GetDomain(theirs, &domain));
    WGNN_ORT_TRY(b->err, Node_GetSinceVersion(theirs, &opset));
    WGNN_TRY(wgnn_builder_node(b, out));
    wgnn_node *node = *out;
    WGNN_TRY(wgnn_builder_string(b, name_of(name), &node->name));
    WGNN_TRY(wgnn_builder_string(b, name_of(type), &node->type));
    WGNN_TRY(read_attributes(b, theirs, node));
    WGNN_TRY(read_subgraphs(im, scope, theirs, node));
    WGNN_TRY(read_ends(im, scope, theirs, node));
    WGNN_TRY(wgnn_builder_check_opset(b, name_of(domain), opset, &node->unsupported));
    WGNN_TRY(wgnn_builder_qualify(b, node, name_of(domain), opset < 1 ? INT32_MAX : opset));
    WGNN_TRY(wgnn_builder_append(b, node, end));
    return resolve(b, theirs, node);
}

static wgnn_status list_reads(importer *im, wgnn_ort_node *n) {
    const OrtValueInfo **list = NULL;
    size_t count = 0;
    READ_LIST(&im->build, Node, ImplicitInputs, n->theirs, list, count);
    WGNN_BUILDER_NEW(&im->build, n->reads, n->node->in_count + count);
    for (size_t i = 0; i < n->node->in_count; i++) n->reads[n->read_count++] = n->node->in[i];
    for (size_t i = 0; i < count; i++) WGNN_TRY(look_up(im, &im->top, list[i], &n->reads[n->read_count++]));
    return WGNN_OK;
}

static wgnn_status read_graph(importer *im, const wgnn_scope *scope, const OrtGraph *theirs, wgnn_graph *graph) {
    wgnn_builder *b = &im->build;
    const bool outermost = !scope->outer;
    const OrtNode **nodes = NULL;
    size_t count = 0;
    READ_LIST(b, Graph, Nodes, theirs, nodes, count);
    if (outermost) WGNN_BUILDER_NEW(b, im->out->nodes, count);
    wgnn_graph_end end = &graph->first;
    for (size_t i = 0; i < count; i++) {
        wgnn_ort_node n = {.theirs = nodes[i], .first = (uint32_t)b->net->nodes.count};
        WGNN_TRY(read_node(im, scope, nodes[i], &end, &n.node));
        if (!outermost) continue;
        WGNN_TRY(list_reads(im, &n));
        im->out->nodes[im->out->count++] = n;
    }
    const OrtValueInfo **outputs = NULL;
    READ_LIST(b, Graph, Outputs, theirs, outputs, graph->out_count);
    WGNN_BUILDER_NEW(b, graph->out, graph->out_count);
    for (size_t i = 0; i < graph->out_count; i++) {
        WGNN_TRY(look_up(im, scope, outputs[i], &graph->out[i]));
        if (!graph->out[i]) return wgnn_fail(b->err, WGNN_INVALID, "an output of a graph has no name");
        graph->out[i]->uses++;
    }
    return WGNN_OK;
}

static wgnn_status make_ports(wgnn_builder *b, wgnn_value *const *values, size_t count, wgnn_port **out) {
    WGNN_BUILDER_NEW(b, *out, count);
    for (size_t i = 0; i < count; i++)
        (*out)[i] = values[i]->declared ? *values[i]->declared : (wgnn_port){.name = values[i]->name, .rank = -1};
    return WGNN_OK;
}

static wgnn_status read_network(importer *im, const OrtGraph *theirs) {
    wgnn_builder *b = &im->build;
    wgnn_graph *graph = &b->net->graph;
    WGNN_TRY(wgnn_builder_enter(b, &im->top));
    WGNN_TRY(read_graph(im, &im->top, theirs, graph));
    WGNN_BUILDER_NEW(b, graph->in, im->inputs.count);
    for (size_t i = 0; i < im->inputs.count; i++) graph->in[graph->in_count++] = im->inputs.at[i];
    WGNN_TRY(make_ports(b, graph->in, graph->in_count, &b->net->inputs));
    WGNN_TRY(make_ports(b, graph->out, graph->out_count, &b->net->outputs));
    return wgnn_network_index_inputs(b->net) ? WGNN_OK : wgnn_fail_memory(b->err);
}

wgnn_status wgnn_ort_import(const OrtGraph *graph, bool copy_weights, wgnn_ort_graph *out, wgnn_error *err) {
    importer im = {.build = {.net = &out->network, .err = err, .whole_size_resize = true},
                   .out = out,
                   .copy_weights = copy_weights};
    const wgnn_status st = read_network(&im, graph);
    wgnn_builder_free(&im.build);
    wgnn_free((void *)im.inputs.at);
    return st;
}
