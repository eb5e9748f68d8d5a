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
    if ((op->function || how == WGNN_REDUCE_LOG_SUM_EXP) && !wgnn_dtype_is_float(x->type)) x = wgnn_lazy_cast(x, WGNN_F32);
    wgnn_lazy *y = wgnn_lazy_reduce(x, how, axes);
    if (op->function) y = wgnn_lazy_unary(op->function, y);
    return drop_axes(c, wgnn_lazy_cast(y, c->in[0]->type), axes);
}

#define REDUCE "keepdims noop_with_empty_axes"

const wgnn_op wgnn_ops_reduce[] = {
    {"ReduceSum", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM}},
    {"ReduceMean", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MEAN}},
    {"ReduceMax", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MAX}},
    {"ReduceMin", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_MIN}},
    {"ReduceProd", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_PRODUCT}},
    {"ReduceL1", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM_ABS}},
    {"ReduceL2", 1, 2, REDUCE, reduce, "sqrt", {WGNN_REDUCE_SUM_SQUARES}},
    {"ReduceSumSquare", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_SUM_SQUARES}},
    {"ReduceLogSum", 1, 2, REDUCE, reduce, "log", {WGNN_REDUCE_SUM}},
    {"ReduceLogSumExp", 1, 2, REDUCE, reduce, NULL, {WGNN_REDUCE_LOG_SUM_EXP}},
    {0},
};
