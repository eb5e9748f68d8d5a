// Matmuls and convolutions of 8-bit integers, whose sums are exact.
#include "ops/quantize.h"
#include "ops/window.h"

// The operand less its zero point, which is one number or lies along the axis.
static wgnn_lazy *centred(wgnn_call *c, const wgnn_operand *x, int axis) {
    if (x->codes->type != WGNN_U8 && x->codes->type != WGNN_I8)
        return wgnn_call_invalid(c, "%s is %s, not int8 or uint8", x->name, wgnn_dtype_name(x->codes->type));
    wgnn_operand unscaled = {.name = x->name, .codes = x->codes, .zero = x->zero};
    if (!x->zero || x->zero->shape.rank < 2 || x->zero->type != x->codes->type)
        return wgnn_call_dequantize(c, &unscaled, axis, 0);
    // A batch of matrices may have zero points for each.
    wgnn_lazy *zero = wgnn_lazy_expand(wgnn_lazy_from_codes(x->zero), &x->codes->shape);
    return wgnn_lazy_sub(wgnn_lazy_from_codes(x->codes), zero);
}

static wgnn_lazy *matmul_sums(wgnn_call *c, const wgnn_operand *a, const wgnn_operand *b) {
    if (!wgnn_call_need_rank(c, "A", a->codes, 1, WGNN_MAX_RANK) ||
        !wgnn_call_need_rank(c, "B", b->codes, 1, WGNN_MAX_RANK))
        return a->codes;
    const bool row = a->codes->shape.rank == 1, column = b->codes->shape.rank == 1;
    wgnn_lazy *left = centred(c, a, -2), *right = centred(c, b, -1);
    wgnn_lazy *y = wgnn_lazy_exact(
        wgnn_lazy_matmul(row ? wgnn_lazy_unsqueeze(left, 0) : left, column ? wgnn_lazy_unsqueeze(right, 1) : right));
    WGNN_CALL_CHECK(c);
    if (row) y = wgnn_lazy_squeeze(y, y->shape.rank - 2);
    return column ? wgnn_lazy_squeeze(y, y->shape.rank - 1) : y;
}

// The operand's scale, shaped to broadcast to the product.
static wgnn_lazy *scale_of(wgnn_call *c, const wgnn_operand *x, int axis) {
    if (!x->scale) return wgnn_call_invalid(c, "%s has no scale", x->name);
    if (!wgnn_lazy_need_float(x->scale)) return x->scale;
    wgnn_lazy *scale = wgnn_lazy_cast(x->scale, WGNN_F32);
    if (scale->count == 1) return wgnn_lazy_reshape(scale, &(wgnn_shape){0});
    return scale->shape.rank > 1 ? scale : wgnn_call_spread(c, "scale", x, scale, axis, 0);
}

static wgnn_lazy *matmul_scale(wgnn_call *c, const wgnn_operand *a, const wgnn_operand *b) {
    return wgnn_lazy_mul(scale_of(c, a, -2), scale_of(c, b, -1));
}

// The sums times a scale, which may not enlarge them.
static wgnn_lazy *scaled(wgnn_lazy *sums, wgnn_lazy *scale) {
    return wgnn_lazy_mul(wgnn_lazy_cast(sums, WGNN_F32), wgnn_lazy_expand(scale, &sums->shape));
}

static wgnn_lazy *requantize(wgnn_call *c, wgnn_lazy *sums, wgnn_lazy *scale, wgnn_lazy *y_scale, wgnn_lazy *y_zero) {
    scale = wgnn_lazy_div(scale, wgnn_lazy_cast(wgnn_call_single(c, "y_scale", y_scale), WGNN_F32));
    return wgnn_round_to_codes(scaled(sums, scale), wgnn_call_single(c, "y_zero_point", y_zero), WGNN_U8);
}

static wgnn_lazy *matmul_integer(wgnn_call *c) {
    return matmul_sums(c, &(wgnn_operand){"A", c->in[0], NULL, c->in[2]},
                       &(wgnn_operand){"B", c->in[1], NULL, c->in[3]});
}

static wgnn_lazy *qlinear_matmul(wgnn_call *c) {
    const wgnn_operand a = {"a", c->in[0], c->in[1], c->in[2]}, b = {"b", c->in[3], c->in[4], c->in[5]};
    wgnn_lazy *sums = matmul_sums(c, &a, &b);
    return requantize(c, sums, matmul_scale(c, &a, &b), c->in[6], c->in[7]);
}

static wgnn_lazy *matmul_to_float(wgnn_call *c, const wgnn_operand *a, const wgnn_operand *b, wgnn_lazy *bias) {
    wgnn_lazy *sums = matmul_sums(c, a, b);
    wgnn_lazy *y = scaled(sums, matmul_scale(c, a, b));
    return wgnn_lazy_cast(bias ? wgnn_lazy_add(y, wgnn_lazy_expand(bias, &y->shape)) : y, b->scale->type);
}

static wgnn_lazy *matmul_integer_to_float(wgnn_call *c) {
    return matmul_to_float(c, &(wgnn_operand){"A", c->in[0], c->in[2], c->in[4]},
                           &(wgnn_operand){"B", c->in[1], c->in[3], c->in[5]}, c->in[6]);
}

static wgnn_lazy *dynamic_matmul(wgnn_call *c) {
    const wgnn_operand a = wgnn_quantize_dynamically(c->in[0]);
    return matmul_to_float(c, &a, &(wgnn_operand){"B", c->in[1], c->in[2], c->in[3]}, c->in[4]);
}

// An int32 bias is in steps of the sums. Added as a float it joins their epilogue, and is exact up to 2^24.
static wgnn_lazy *add_bias(wgnn_call *c, wgnn_lazy *sums, wgnn_lazy *bias) {
    if (bias->type != WGNN_I32) return wgnn_call_invalid(c, "the bias is %s, not int32", wgnn_dtype_name(bias->type));
    bias = wgnn_lazy_expand(wgnn_lazy_cast(bias, WGNN_F32), &sums->shape);
    return wgnn_lazy_add(wgnn_lazy_cast(sums, WGNN_F32), bias);
}

static wgnn_lazy *qgemm(wgnn_call *c) {
    wgnn_operand a = {"A", c->in[0], wgnn_call_single(c, "a_scale", c->in[1]),
                      wgnn_call_single(c, "a_zero_point", c->in[2])};
    wgnn_operand b = {"B", c->in[3], c->in[4], c->in[5]};
    if (!wgnn_call_need_rank(c, "A", a.codes, 2, 2) || !wgnn_call_need_rank(c, "B", b.codes, 2, 2)) return a.codes;
    if (wgnn_call_int(c, "transA", 0)) a.codes = wgnn_lazy_move_axis(a.codes, 0, 1);
    if (wgnn_call_int(c, "transB", 0)) b.codes = wgnn_lazy_move_axis(b.codes, 0, 1);
    wgnn_lazy *sums = matmul_sums(c, &a, &b);
    if (c->in[6]) sums = add_bias(c, sums, c->in[6]);
    wgnn_lazy *scale = wgnn_lazy_binary_scalar("mul", scale_of(c, &a, 0), wgnn_call_float(c, "alpha", 1));
    scale = wgnn_lazy_mul(scale, scale_of(c, &b, 1));
    return c->in[7] ? requantize(c, sums, scale, c->in[7], c->in[8]) : scaled(sums, scale);
}

static wgnn_lazy *conv_sums(wgnn_call *c, const wgnn_operand *x, const wgnn_operand *w, bool channels_last) {
    wgnn_call_single(c, "x_zero_point", x->zero);
    if (!wgnn_call_need_rank(c, "x", x->codes, 3, WGNN_MAX_RANK)) return x->codes;
    wgnn_lazy *inputs[] = {centred(c, x, 0), centred(c, w, 0)};
    if (channels_last) inputs[0] = wgnn_lazy_move_axis(inputs[0], x->codes->shape.rank - 1, 1);
    return wgnn_lazy_exact(wgnn_call_as(c, "Conv", inputs, 2));
}

static wgnn_lazy *conv_integer(wgnn_call *c) {
    return conv_sums(c, &(wgnn_operand){"x", c->in[0], NULL, c->in[2]}, &(wgnn_operand){"w", c->in[1], NULL, c->in[3]},
                     false);
}

static wgnn_lazy *qlinear_conv(wgnn_call *c) {
    const wgnn_operand x = {"x", c->in[0], wgnn_call_single(c, "x_scale", c->in[1]), c->in[2]};
    const wgnn_operand w = {"w", c->in[3], c->in[4], c->in[5]};
    const bool channels_last = wgnn_call_int(c, "channels_last", 0);
    wgnn_lazy *sums = conv_sums(c, &x, &w, channels_last);
    WGNN_CALL_CHECK(c);
    if (c->in[8]) sums = add_bias(c, sums, wgnn_call_per_channel(c, "the bias", c->in[8], sums));
    wgnn_lazy *w_scale = wgnn_call_per_channel(c, "w_scale", wgnn_lazy_cast(w.scale, WGNN_F32), sums);
    wgnn_lazy *y = requantize(c, sums, wgnn_lazy_mul(scale_of(c, &x, 0), w_scale), c->in[6], c->in[7]);
    return channels_last ? wgnn_lazy_move_axis(y, 1, y->shape.rank - 1) : y;
}

const wgnn_op wgnn_ops_quantized_integer[] = {
    {"MatMulInteger", 2, 4, "", matmul_integer},
    {"QLinearMatMul", 8, 8, "", qlinear_matmul},
    {"ConvInteger", 2, 4, WGNN_WINDOW_ATTRIBUTES " group", conv_integer},
    {"QLinearConv", 8, 9, WGNN_WINDOW_ATTRIBUTES " group", qlinear_conv},
    {"com.microsoft.QLinearConv", 8, 9, WGNN_WINDOW_ATTRIBUTES " channels_last group", qlinear_conv},
    {"com.microsoft.MatMulIntegerToFloat", 4, 7, "", matmul_integer_to_float},
    {"com.microsoft.DynamicQuantizeMatMul", 3, 5, "", dynamic_matmul},
    {"com.microsoft.QGemm", 5, 9, "alpha transA transB", qgemm},
    {0},
};
