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

static wgnn_lazy *range(wgnn_call *c) {
    const wgnn_dtype type = c->in[0]->type;
    const double start = wgnn_lazy_number(c->in[0]), end = wgnn_lazy_number(c->in[1]),
                 step = wgnn_lazy_number(c->in[2]);
    WGNN_CALL_CHECK(c);
    const bool real = wgnn_dtype_is_float(type);
    const uint64_t first = (uint64_t)wgnn_element_int(c->in[0]->data, type, 0);
    const uint64_t last = (uint64_t)wgnn_element_int(c->in[1]->data, c->in[1]->type, 0);
    const uint64_t stride = (uint64_t)wgnn_element_int(c->in[2]->data, c->in[2]->type, 0);
    const double span = real || fabs(end - start) > 0x1p60 ? end - start : (double)(int64_t)(last - first);
    const double steps = ceil(span / step);
    if (step == 0 || isnan(steps))
        return wgnn_call_invalid(c, "there is no range from %g to %g by %g", start, end, step);
    if (steps > WGNN_MAX_ELEMENTS) return wgnn_call_too_long(c, "the range", steps);
    const int64_t count = steps > 0 ? (int64_t)steps : 0;
    void *data = wgnn_trace_table(c->trace, count, wgnn_dtype_size(type), WGNN_WORK_LIST);
    for (size_t i = 0; data && i < (size_t)count; i++) {
        if (real) wgnn_element_set_float(data, type, i, start + (double)i * step);
        if (!real) wgnn_element_set_int(data, type, i, (int64_t)(first + i * stride));
    }
    return wgnn_lazy_host(c->trace, type, &WGNN_SHAPE(count), data);
}

// Compares column - row with k, over the last two axes of x.
static wgnn_lazy *diagonal(wgnn_call *c, const wgnn_lazy *x, const char *function, wgnn_lazy *k) {
    if (!wgnn_call_need_rank(c, "the input", x, 2, WGNN_MAX_RANK)) return &c->trace->failed;
    wgnn_lazy *row = wgnn_lazy_iota(c->trace, WGNN_I32, x->shape.dim[x->shape.rank - 2], 0, 2);
    wgnn_lazy *column = wgnn_lazy_iota(c->trace, WGNN_I32, x->shape.dim[x->shape.rank - 1], 1, 2);
    k = wgnn_lazy_cast(wgnn_lazy_clip(wgnn_lazy_cast(k, WGNN_I64), INT32_MIN, INT32_MAX), WGNN_I32);
    return wgnn_lazy_compare(function, wgnn_lazy_sub(column, row), k);
}

static wgnn_lazy *eye_like(wgnn_call *c) {
    wgnn_lazy *k = wgnn_lazy_scalar(c->trace, WGNN_I64, (double)wgnn_call_int(c, "k", 0));
    return wgnn_lazy_cast(diagonal(c, c->in[0], "equal", k), wgnn_call_type(c, "dtype", c->in[0]->type));
}

static wgnn_lazy *trilu(wgnn_call *c) {
    wgnn_lazy *k = c->in[1] ? wgnn_lazy_reshape(c->in[1], &(wgnn_shape){0}) : wgnn_lazy_scalar(c->trace, WGNN_I64, 0);
    wgnn_lazy *kept = diagonal(c, c->in[0], wgnn_call_int(c, "upper", 1) ? "greater_equal" : "less_equal", k);
    return wgnn_lazy_where(kept, c->in[0], wgnn_lazy_like(c->in[0], 0));
}

static wgnn_lazy *one_hot(wgnn_call *c) {
    const int rank = c->in[0]->shape.rank + 1, axis = wgnn_call_axis(c, wgnn_call_int(c, "axis", -1), rank);
    const double depth = trunc(wgnn_lazy_number(c->in[1]));
    if (!(depth >= 1)) return wgnn_call_invalid(c, "the depth is %g", depth);
    if (depth > WGNN_MAX_ELEMENTS) return wgnn_call_too_long(c, "the new axis", depth);
    if (!wgnn_call_need_shape(c, "values", c->in[2], &WGNN_SHAPE(2))) return &c->trace->failed;
    wgnn_lazy *index = wgnn_lazy_from_end(wgnn_lazy_cast(c->in[0], WGNN_I64), (int64_t)depth);
    wgnn_lazy *hot = wgnn_lazy_compare("equal", wgnn_lazy_unsqueeze(index, axis),
                                       wgnn_lazy_iota(c->trace, WGNN_I64, (int64_t)depth, axis, rank));
    return wgnn_lazy_where(hot, wgnn_lazy_slice(c->in[2], 0, 1, 1, 1), wgnn_lazy_slice(c->in[2], 0, 0, 1, 1));
}

// A sum of cosines. The row gives the first two coefficients; all three add up to 1.
static wgnn_lazy *window(wgnn_call *c) {
    const double length = wgnn_lazy_number(c->in[0]), *a = c->node->op->number;
    if (!(length >= 0)) return wgnn_call_invalid(c, "the size is %g", length);
    if (length > WGNN_MAX_ELEMENTS) return wgnn_call_too_long(c, "the window", length);
    const wgnn_dtype type = wgnn_call_type(c, "output_datatype", WGNN_F32);
    const double turn = 2 * acos(-1) / (wgnn_call_int(c, "periodic", 1) ? length : length - 1);
    void *data = wgnn_trace_table(c->trace, (int64_t)length, wgnn_dtype_size(type), WGNN_WORK_FOLD);
    for (size_t i = 0; data && i < (size_t)length; i++)
        wgnn_element_set_float(data, type, i,
                               a[0] - a[1] * cos(turn * (double)i) + (1 - a[0] - a[1]) * cos(2 * turn * (double)i));
    return wgnn_lazy_host(c->trace, type, &WGNN_SHAPE((int64_t)length), data);
}

const wgnn_op wgnn_ops_create[] = {
    {"Constant", 0, 0, "value value_float value_floats value_int value_ints", constant},
    {"ConstantOfShape", 1, 1, "value", constant_of_shape, .host_inputs = "0"},
    {"Shape", 1, 1, "start end", shape},
    {"Size", 1, 1, "", size},
    {"Range", 3, 3, "", range, .host_inputs = "012"},
    {"EyeLike", 1, 1, "dtype k", eye_like},
    {"Trilu", 1, 2, "upper", trilu},
    {"com.microsoft.Trilu", 1, 2, "upper", trilu},
    {"OneHot", 3, 3, "axis", one_hot, .host_inputs = "1"},
    {"HannWindow", 1, 1, "output_datatype periodic", window, NULL, {0.5, 0.5}, .host_inputs = "0"},
    {"HammingWindow", 1, 1, "output_datatype periodic", window, NULL, {25.0 / 46, 21.0 / 46}, .host_inputs = "0"},
    {"BlackmanWindow", 1, 1, "output_datatype periodic", window, NULL, {0.42, 0.5}, .host_inputs = "0"},
    {0},
};
