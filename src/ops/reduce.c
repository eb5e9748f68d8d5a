// Operators that look along whole axes.
#include "ops/op.h"

static wgnn_lazy *drop_axes(wgnn_call *c, wgnn_lazy *y, uint32_t axes) {
    for (int i = y->shape.rank - 1; i >= 0 && !wgnn_call_int(c, "keepdims", 1); i--)
        if (axes >> i & 1) y = wgnn_lazy_squeeze(y, i);
    return y;
}

// The row gives the reduction, and may name a function to apply to its result.
static wgnn_lazy *reduce(wgnn_call *c) {
    const wgnn_op *op = c->node->op;
    const wgnn_reduction how = (wgnn_reduction)op->number[0];
    wgnn_lazy *x = c->in[0];
    uint32_t axes = wgnn_call_axes(c, wgnn_lazy_ints(c->in[1]), x->shape.rank);
    if (!axes && !wgnn_call_int(c, "noop_with_empty_axes", 0)) axes = wgnn_axes_from(x, 0);
    if ((op->function || how == WGNN_REDUCE_LOG_SUM_EXP) && !wgnn_dtype_is_float(x->type))
        x = wgnn_lazy_cast(x, WGNN_F64); // f32 would round integers past 2^24.
    wgnn_lazy *y = wgnn_lazy_reduce(x, how, axes);
    if (op->function) y = wgnn_lazy_unary(op->function, y);
    return drop_axes(c, wgnn_lazy_cast(y, c->in[0]->type), axes);
}

static wgnn_lazy *arg_extreme(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, 0);
    if (!c->in[0]->shape.dim[axis]) return wgnn_call_invalid(c, "axis %d is empty", axis);
    wgnn_lazy *y = wgnn_lazy_arg_extreme(c->in[0], axis, (wgnn_reduction)c->node->op->number[0],
                                         wgnn_call_int(c, "select_last_index", 0));
    return drop_axes(c, wgnn_lazy_cast(y, WGNN_I64), 1U << axis);
}

static wgnn_lazy *cumulative(wgnn_call *c) {
    const wgnn_op *op = c->node->op;
    wgnn_lazy *x = c->in[0];
    const wgnn_ints given = wgnn_lazy_ints(c->in[1]);
    if (given.count != 1) return wgnn_call_invalid(c, "it needs one axis");
    const int axis = wgnn_call_axis(c, given.at[0], x->shape.rank);
    const int64_t size = x->shape.dim[axis], step = wgnn_call_int(c, "reverse", 0) ? -1 : 1,
                  start = step < 0 ? size - 1 : 0;
    if (!x->count) return x;
    x = wgnn_lazy_slice(x, axis, start, size, step);
    if (wgnn_call_int(c, "exclusive", 0))
        x = wgnn_lazy_pad(wgnn_lazy_slice(x, axis, 0, size - 1, 1), axis, 1, 0, wgnn_lazy_like(x, op->number[0]));
    return wgnn_lazy_slice(wgnn_lazy_scan(x, axis, op->function), axis, start, size, step);
}

static wgnn_lazy *top_k(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, -1);
    const double k = wgnn_lazy_number(c->in[1]);
    if (!(k >= 0 && k <= (double)c->in[0]->shape.dim[axis]))
        return wgnn_call_invalid(c, "k is %g but axis %d has the size %" PRId64, k, axis, c->in[0]->shape.dim[axis]);
    wgnn_lazy *order = wgnn_lazy_sort(c->in[0], axis, wgnn_call_int(c, "largest", 1));
    order = wgnn_lazy_slice(order, axis, 0, (int64_t)k, 1);
    c->out[1] = wgnn_lazy_cast(order, WGNN_I64);
    return wgnn_lazy_pick(c->in[0], axis, order);
}

#define REDUCE "keepdims noop_with_empty_axes"

const wgnn_op wgnn_ops_reduce[] = {
    {"ReduceSum", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM}, .host_inputs = "1"},
    {"ReduceMean", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MEAN}, .host_inputs = "1"},
    {"ReduceMax", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MAX}, .host_inputs = "1"},
    {"ReduceMin", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MIN}, .host_inputs = "1"},
    {"ReduceProd", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_PRODUCT}, .host_inputs = "1"},
    {"ReduceL1", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM_ABS}, .host_inputs = "1"},
    {"ReduceL2", 1, 2, REDUCE, reduce, "sqrt", {WGNN_REDUCE_SUM_SQUARES}, .host_inputs = "1"},
    {"ReduceSumSquare", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM_SQUARES}, .host_inputs = "1"},
    {"ReduceLogSum", 1, 2, REDUCE, reduce, "log", {WGNN_REDUCE_SUM}, .host_inputs = "1"},
    {"ReduceLogSumExp", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_LOG_SUM_EXP}, .host_inputs = "1"},
    {"ArgMax", 1, 1, "axis keepdims select_last_index", arg_extreme, NULL, {WGNN_REDUCE_MAX}},
    {"ArgMin", 1, 1, "axis keepdims select_last_index", arg_extreme, NULL, {WGNN_REDUCE_MIN}},
    {"CumSum", 2, 2, "exclusive reverse", cumulative, "add", {0}, .host_inputs = "1"},
    {"CumProd", 2, 2, "exclusive reverse", cumulative, "mul", {1}, .host_inputs = "1"},
    {"TopK", 2, 2, "axis largest sorted", top_k, .host_inputs = "1"},
    {0},
};
