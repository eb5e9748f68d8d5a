// MatMul, Gemm and Det.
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

// One step of Gaussian elimination with partial pivoting on [batch, n, n]. Multiplies *determinant by the pivot, and
// gives what remains, which is [batch, n - 1, n - 1].
static wgnn_lazy *eliminate(wgnn_lazy *x, wgnn_lazy **determinant) {
    const int64_t rest = x->shape.dim[1] - 1;
    wgnn_lazy *best =
        wgnn_lazy_arg_extreme(wgnn_lazy_unary("abs", wgnn_lazy_slice(x, 2, 0, 1, 1)), 1, WGNN_REDUCE_MAX, false);
    wgnn_lazy *pivot_row = wgnn_lazy_pick(x, 1, best), *pivot = wgnn_lazy_slice(pivot_row, 2, 0, 1, 1);
    wgnn_lazy *swapped = wgnn_lazy_compare_scalar("not_equal", best, 0);
    *determinant = wgnn_lazy_mul(*determinant, wgnn_lazy_where(swapped, wgnn_lazy_unary("neg", pivot), pivot));

    wgnn_lazy *row = wgnn_lazy_binary_scalar("add", wgnn_lazy_iota(x->trace, WGNN_I32, rest, 1, 3), 1);
    wgnn_lazy *others = wgnn_lazy_where(wgnn_lazy_compare("equal", row, best), wgnn_lazy_slice(x, 1, 0, 1, 1),
                                        wgnn_lazy_slice(x, 1, 1, rest, 1));
    wgnn_lazy *divisor = wgnn_lazy_where(wgnn_lazy_compare_scalar("equal", pivot, 0), wgnn_lazy_like(x, 1), pivot);
    wgnn_lazy *factor = wgnn_lazy_div(wgnn_lazy_slice(others, 2, 0, 1, 1), divisor);
    return wgnn_lazy_sub(wgnn_lazy_slice(others, 2, 1, rest, 1),
                         wgnn_lazy_mul(factor, wgnn_lazy_slice(pivot_row, 2, 1, rest, 1)));
}

static wgnn_lazy *det(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    if (!wgnn_dtype_is_float(x->type)) wgnn_lazy_need_float(x);
    if (!wgnn_call_need_rank(c, "the input", x, 2, WGNN_MAX_RANK)) return x;
    wgnn_shape batch = x->shape;
    batch.rank -= 2;
    const int64_t n = x->shape.dim[batch.rank];
    if (x->shape.dim[batch.rank + 1] != n)
        return wgnn_call_invalid(c, "the matrices of %s are not square", wgnn_shape_text(&x->shape).text);
    c->trace->keep_f32 = true;
    x = wgnn_lazy_merge(wgnn_lazy_widen(x), 0, batch.rank);
    wgnn_lazy *y = wgnn_lazy_full(c->trace, x->type, &WGNN_SHAPE(x->shape.dim[0], 1, 1), 1);
    for (int64_t i = 0; i < n && !c->trace->status; i++) x = eliminate(x, &y);
    return wgnn_lazy_cast(wgnn_lazy_reshape(y, &batch), c->in[0]->type);
}

const wgnn_op wgnn_ops_linear[] = {
    {"MatMul", 2, 2, "", matmul},
    {"Gemm", 2, 3, "alpha beta transA transB", gemm},
    {"Det", 1, 1, "", det},
    {0},
};
