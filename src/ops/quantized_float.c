// com.microsoft's quantised operators that are a float operator between dequantising and quantising.
#include "ops/quantize.h"
#include "ops/window.h"

// The values of the input at that place, which its scale and its zero point follow.
static wgnn_lazy *input_at(wgnn_call *c, size_t place) {
    wgnn_lazy *const *in = c->in + place;
    if (!in[0] || !in[1]) return wgnn_call_invalid(c, "it lacks its input %zu", in[0] ? place + 1 : place);
    const wgnn_operand x = {.name = "an input",
                            .codes = in[0],
                            .scale = wgnn_call_single(c, "an input's scale", in[1]),
                            .zero = wgnn_call_single(c, "an input's zero point", in[2])};
    return wgnn_call_dequantize(c, &x, 0, 0);
}

// Quantises y by the scale at that place and the zero point after it, to the type of the input `like`.
static wgnn_lazy *output_at(wgnn_call *c, size_t place, wgnn_lazy *y, size_t like) {
    if (!c->in[place]) return wgnn_call_invalid(c, "it lacks its input %zu", place);
    WGNN_CALL_CHECK(c);
    wgnn_lazy *steps = wgnn_lazy_div(y, wgnn_call_single(c, "the output's scale", c->in[place]));
    return wgnn_round_to_codes(steps, wgnn_call_single(c, "the output's zero point", c->in[place + 1]),
                               c->in[like]->type);
}

static wgnn_lazy *unary(wgnn_call *c) {
    wgnn_lazy *x = input_at(c, 0);
    const bool channels_last = wgnn_call_int(c, "channels_last", 0) && x->shape.rank > 2;
    if (channels_last) x = wgnn_lazy_move_axis(x, x->shape.rank - 1, 1);
    wgnn_lazy *y = wgnn_call_as(c, c->node->op->function, &x, 1);
    return output_at(c, 3, channels_last ? wgnn_lazy_move_axis(y, 1, y->shape.rank - 1) : y, 0);
}

static wgnn_lazy *binary(wgnn_call *c) {
    wgnn_lazy *a = input_at(c, 0);
    return output_at(c, 6, wgnn_lazy_binary(c->node->op->function, a, input_at(c, 3)), 0);
}

static wgnn_lazy *where(wgnn_call *c) {
    wgnn_lazy *a = input_at(c, 1);
    return output_at(c, 7, wgnn_lazy_where(c->in[0], a, input_at(c, 4)), 1);
}

static wgnn_lazy *softmax(wgnn_call *c) {
    wgnn_lazy *x = input_at(c, 0);
    const int axis = wgnn_call_axis_attribute(c, -1);
    const uint32_t axes = wgnn_call_int(c, "opset", 13) < 13 ? wgnn_axes_from(x, axis) : 1U << axis;
    return output_at(c, 3, wgnn_lazy_softmax(x, axes, false), 0);
}

static wgnn_lazy *reduce_mean(wgnn_call *c) {
    const wgnn_ints axes = wgnn_call_ints(c, "axes");
    wgnn_lazy *inputs[] = {input_at(c, 0), wgnn_lazy_host(c->trace, WGNN_I64, &WGNN_SHAPE(axes.count), axes.at)};
    return output_at(c, 3, wgnn_call_as(c, "ReduceMean", inputs, axes.count ? 2 : 1), 0);
}

static wgnn_lazy *concat(wgnn_call *c) {
    const size_t count = (c->node->in_count - 2) / 3;
    if ((c->node->in_count - 2) % 3) return wgnn_call_invalid(c, "each tensor needs a scale and a zero point");
    wgnn_lazy **parts = wgnn_trace_list(c->trace, (int64_t)count);
    for (size_t i = 0; parts && i < count; i++) parts[i] = input_at(c, 2 + 3 * i);
    return output_at(c, 0, wgnn_call_as(c, "Concat", parts, count), 2);
}

// Its weights are [directions, inputs, gates], with a scale and a zero point for each direction or for each gate.
static wgnn_lazy *lstm_weights(wgnn_call *c, const char *name, wgnn_lazy *codes, wgnn_lazy *scale, wgnn_lazy *zero) {
    if (!scale || !zero) return wgnn_call_invalid(c, "%s needs a scale and a zero point", name);
    if (!wgnn_call_need_rank(c, name, codes, 3, 3)) return codes;
    const int64_t *size = codes->shape.dim;
    wgnn_lazy *factors[] = {scale, zero};
    for (int i = 0; i < 2; i++) {
        const bool per_gate = factors[i]->shape.rank == 2;
        const wgnn_shape shape = per_gate ? WGNN_SHAPE(size[0], size[2]) : WGNN_SHAPE(size[0]);
        wgnn_call_need_shape(c, i ? "a zero point" : "a scale", factors[i], &shape);
        factors[i] = wgnn_lazy_reshape(factors[i], &WGNN_SHAPE(size[0], 1, per_gate ? size[2] : 1));
    }
    WGNN_CALL_CHECK(c);
    const wgnn_quantized q = {.codes = codes, .scale = factors[0], .zero = factors[1]};
    return wgnn_lazy_move_axis(wgnn_lazy_dequantize(&q), 2, 1);
}

// The input and the state stay floats, which is more accurate than the operator asks for.
static wgnn_lazy *lstm(wgnn_call *c) {
    enum { W = 1, R, LSTM_INPUTS = 8, W_SCALE = LSTM_INPUTS, W_ZERO, R_SCALE, R_ZERO };
    c->in[W] = lstm_weights(c, "W", c->in[W], c->in[W_SCALE], c->in[W_ZERO]);
    c->in[R] = lstm_weights(c, "R", c->in[R], c->in[R_SCALE], c->in[R_ZERO]);
    return wgnn_call_as(c, "LSTM", c->in, LSTM_INPUTS);
}

const wgnn_op wgnn_ops_quantized_float[] = {
    {"com.microsoft.QLinearAdd", 2, 8, "", binary, "add"},
    {"com.microsoft.QLinearMul", 2, 8, "", binary, "mul"},
    {"com.microsoft.QLinearSigmoid", 2, 5, "", unary, "Sigmoid"},
    {"com.microsoft.QLinearLeakyRelu", 2, 5, "alpha", unary, "LeakyRelu"},
    {"com.microsoft.QLinearAveragePool", 2, 5, WGNN_WINDOW_ATTRIBUTES " ceil_mode channels_last count_include_pad",
     unary, "AveragePool"},
    {"com.microsoft.QLinearGlobalAveragePool", 2, 5, "channels_last", unary, "GlobalAveragePool"},
    {"com.microsoft.QLinearSoftmax", 2, 5, "axis opset", softmax},
    {"com.microsoft.QLinearReduceMean", 2, 5, "axes keepdims", reduce_mean},
    {"com.microsoft.QLinearWhere", 3, 9, "", where},
    {"com.microsoft.QLinearConcat", 5, WGNN_ANY_COUNT, "axis", concat},
    {"com.microsoft.DynamicQuantizeLSTM", 3, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget", lstm},
    {0},
};
