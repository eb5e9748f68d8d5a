// Operators that make a tensor from attributes or from shapes.
#include "ops/op.h"

static wgnn_lazy *constant(wgnn_call *c) {
    const wgnn_attribute *a = c->node->attributes;
    if (a && a->kind == WGNN_ATTRIBUTE_TENSOR) return wgnn_lazy_constant(c->trace, a->tensor);
    if (!a || (a->kind != WGNN_ATTRIBUTE_INTS && a->kind != WGNN_ATTRIBUTE_FLOATS))
        return wgnn_call_invalid(c, "it has no value");
    const bool list = a->name[strlen(a->name) - 1] == 's' || a->count != 1;
    return wgnn_lazy_host(c->trace, a->kind == WGNN_ATTRIBUTE_INTS ? WGNN_I64 : WGNN_F32,
                          list ? &WGNN_SHAPE((int64_t)a->count) : &(wgnn_shape){0}, a->ints);
}

static wgnn_lazy *constant_of_shape(wgnn_call *c) {
    const wgnn_attribute *a = wgnn_call_attribute(c, "value", WGNN_ATTRIBUTE_TENSOR);
    const wgnn_shape shape = wgnn_call_shape(c, wgnn_lazy_ints(c->in[0]));
    wgnn_lazy *value = a ? wgnn_lazy_constant(c->trace, a->tensor) : wgnn_lazy_scalar(c->trace, WGNN_F32, 0);
    return wgnn_lazy_expand(wgnn_lazy_reshape(value, &(wgnn_shape){0}), &shape);
}

static int64_t bound(wgnn_call *c, const char *name, int64_t otherwise) {
    const int64_t rank = c->in[0]->shape.rank, axis = wgnn_call_int(c, name, otherwise);
    return wgnn_min(wgnn_max(axis < 0 ? axis + rank : axis, 0), rank);
}

static wgnn_lazy *shape(wgnn_call *c) {
    const int64_t start = bound(c, "start", 0), end = bound(c, "end", WGNN_MAX_RANK);
    return wgnn_lazy_host(c->trace, WGNN_I64, &WGNN_SHAPE(wgnn_max(end - start, 0)), c->in[0]->shape.dim + start);
}

static wgnn_lazy *size(wgnn_call *c) { return wgnn_lazy_scalar(c->trace, WGNN_I64, (double)c->in[0]->count); }

const wgnn_op wgnn_ops_create[] = {
    {"Constant", 0, 0, "value value_float value_floats value_int value_ints", constant},
    {"ConstantOfShape", 1, 1, "value", constant_of_shape},
    {"Shape", 1, 1, "start end", shape},
    {"Size", 1, 1, "", size},
    {0},
};
