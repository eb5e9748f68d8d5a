// MatMul and Gemm.
#include "ops/op.h"

static wgnn_lazy *matmul(wgnn_call *c) {
    wgnn_lazy *a = c->in[0], *b = c->in[1];
    if (!wgnn_call_need_rank(c, "A", a, 1, WGNN_MAX_RANK) || !wgnn_call_need_rank(c, "B", b, 1, WGNN_MAX_RANK))
        return a;
    const bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    wgnn_lazy *y = wgnn_lazy_matmul(row ? wgnn_lazy_unsqueeze(a, 0) : a, column ? wgnn_lazy_unsqueeze(b, 1) : b);
    if (row) y = wgnn_lazy_squeeze(y, y->shape.rank - 2);
    return column ? wgnn_lazy_squeeze(y, y->shape.rank - 1) : y;
}

static wgnn_lazy *scaled(wgnn_lazy *x, double factor) {
    if (!wgnn_dtype_is_float(x->type) && factor != trunc(factor))
        return wgnn_trace_refuse(x->trace, "integers cannot be scaled by %g", factor);
    return factor == 1 ? x : wgnn_lazy_binary_scalar("mul", x, factor);
}

static wgnn_lazy *gemm(wgnn_call *c) {
    wgnn_lazy *a = c->in[0], *b = c->in[1];
    if (!wgnn_call_need_rank(c, "A", a, 2, 2) || !wgnn_call_need_rank(c, "B", b, 2, 2)) return a;
    if (wgnn_call_int(c, "transA", 0)) a = wgnn_lazy_move_axis(a, 0, 1);
    if (wgnn_call_int(c, "transB", 0)) b = wgnn_lazy_move_axis(b, 0, 1);
    wgnn_lazy *y = scaled(wgnn_lazy_matmul(a, b), wgnn_call_float(c, "alpha", 1));
    const double beta = wgnn_call_float(c, "beta", 1);
    if (!c->in[2] || beta == 0) return y;
    return wgnn_lazy_add(y, wgnn_lazy_expand(scaled(c->in[2], beta), &y->shape));
}

const wgnn_op wgnn_ops_linear[] = {
    {"MatMul", 2, 2, "", matmul},
    {"Gemm", 2, 3, "alpha beta transA transB", gemm},
    {0},
};
