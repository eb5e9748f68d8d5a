// Quantised numbers.
#include "ops/op.h"

// Shapes a scale or a zero point to broadcast to x: one for all, one for each position on the axis, or for each block.
static wgnn_lazy *spread(wgnn_call *c, wgnn_lazy *values, const wgnn_lazy *x) {
    if (values->count == 1) return wgnn_lazy_reshape(values, &(wgnn_shape){0});
    const int axis = wgnn_call_axis_attribute(c, 1);
    const int64_t block = wgnn_call_int(c, "block_size", 0);
    if (block <= 0) return wgnn_lazy_expand(wgnn_lazy_align(values, axis, x->shape.rank), &x->shape);
    if (!wgnn_call_need_rank(c, "a scale in blocks", values, x->shape.rank, x->shape.rank)) return values;
    wgnn_lazy *position = wgnn_lazy_iota(c->trace, WGNN_I32, x->shape.dim[axis], 0, 1);
    return wgnn_lazy_expand(wgnn_lazy_gather(values, axis, wgnn_lazy_binary_scalar("div", position, (double)block)),
                            &x->shape);
}

static wgnn_lazy *quantized(wgnn_lazy *steps, wgnn_lazy *zero, wgnn_dtype type) {
    wgnn_lazy *y = wgnn_lazy_cast(wgnn_lazy_unary("round", steps), WGNN_F32);
    return wgnn_lazy_saturate(zero ? wgnn_lazy_add(y, wgnn_lazy_cast(zero, WGNN_F32)) : y, type);
}

static wgnn_lazy *quantize(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *zero = c->in[2] ? spread(c, c->in[2], x) : NULL;
    const wgnn_dtype precision = wgnn_call_type(c, "precision", WGNN_F32);
    wgnn_lazy *steps = wgnn_lazy_div(wgnn_lazy_cast(x, precision), wgnn_lazy_cast(spread(c, c->in[1], x), precision));
    if (precision == WGNN_F16) steps = wgnn_lazy_call("round_half", WGNN_F32, steps, NULL, NULL);
    return quantized(steps, zero, zero ? zero->type : wgnn_call_type(c, "output_dtype", WGNN_U8));
}

static wgnn_lazy *centred(wgnn_lazy *x, wgnn_lazy *zero) {
    x = wgnn_lazy_cast(x, WGNN_F32);
    return zero ? wgnn_lazy_sub(x, wgnn_lazy_cast(zero, WGNN_F32)) : x;
}

static wgnn_lazy *dequantize(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    wgnn_lazy *y = wgnn_lazy_mul(centred(x, c->in[2] ? spread(c, c->in[2], x) : NULL), spread(c, c->in[1], x));
    return wgnn_lazy_cast(y, wgnn_call_type(c, "output_dtype", c->in[1]->type));
}

static wgnn_lazy *extreme(wgnn_lazy *x, wgnn_reduction how, const char *function) {
    wgnn_lazy *y = wgnn_lazy_reduce(x, how, wgnn_axes_from(x, 0));
    y->activation = false; // A scale is too small for f16.
    return wgnn_lazy_binary_scalar(function, wgnn_lazy_reshape(y, &(wgnn_shape){0}), 0);
}

static wgnn_lazy *quantize_dynamically(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *low = extreme(x, WGNN_REDUCE_MIN, "min");
    wgnn_lazy *range = wgnn_lazy_sub(extreme(x, WGNN_REDUCE_MAX, "max"), low);
    range = wgnn_lazy_where(wgnn_lazy_compare_scalar("equal", range, 0), wgnn_lazy_like(range, UINT8_MAX), range);
    c->out[1] = wgnn_lazy_binary_scalar("div", range, UINT8_MAX);
    c->out[2] = quantized(wgnn_lazy_div(wgnn_lazy_unary("neg", low), c->out[1]), NULL, WGNN_U8);
    return quantized(wgnn_lazy_div(x, c->out[1]), c->out[2], WGNN_U8);
}

// f32 sums 256 products of bytes exactly, so a longer sum is taken in pieces, which are added as integers.
static wgnn_lazy *matmul_integer(wgnn_call *c) {
    enum { EXACT_TERMS = 256 };
    wgnn_lazy *row_zero = c->in[2] && c->in[2]->shape.rank == 1 ? wgnn_lazy_unsqueeze(c->in[2], 1) : c->in[2];
    wgnn_lazy *a = centred(c->in[0], row_zero), *b = centred(c->in[1], c->in[3]), *sum = NULL;
    if (!wgnn_call_need_rank(c, "A", a, 2, WGNN_MAX_RANK) || !wgnn_call_need_rank(c, "B", b, 2, WGNN_MAX_RANK))
        return a;
    const int64_t terms = a->shape.dim[a->shape.rank - 1];
    if (terms != b->shape.dim[b->shape.rank - 2]) return wgnn_lazy_matmul(a, b); // Which says what is wrong.
    for (int64_t start = 0; !sum || (start < terms && !c->trace->status); start += EXACT_TERMS) {
        const int64_t count = wgnn_min(EXACT_TERMS, terms - start);
        wgnn_lazy *piece = wgnn_lazy_matmul(wgnn_lazy_slice(a, a->shape.rank - 1, start, count, 1),
                                            wgnn_lazy_slice(b, b->shape.rank - 2, start, count, 1));
        piece->activation = false;
        piece = wgnn_lazy_cast(piece, WGNN_I32);
        sum = sum ? wgnn_lazy_add(sum, piece) : piece;
    }
    return sum;
}

const wgnn_op wgnn_ops_quantize[] = {
    {"QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate", quantize},
    {"DequantizeLinear", 2, 3, "axis block_size output_dtype", dequantize},
    {"DynamicQuantizeLinear", 1, 1, "", quantize_dynamically},
    {"MatMulInteger", 2, 4, "", matmul_integer},
    {0},
};
