#include "api/epilogue.h"
#include <math.h>

static const struct {
    const char *value, *slope;
} activations[] = {
    [WGNN_ACTIVATION_RELU] = {"relu", NULL},         [WGNN_ACTIVATION_GELU_TANH] = {"gelu_tanh", "gelu_tanh_slope"},
    [WGNN_ACTIVATION_SILU] = {"silu", "silu_slope"}, [WGNN_ACTIVATION_SIGMOID] = {"sigmoid", "sigmoid_slope"},
    [WGNN_ACTIVATION_TANH] = {"tanh", "tanh_slope"}, [WGNN_ACTIVATION_LEAKY_RELU] = {"leaky_relu", "leaky_relu_slope"},
    [WGNN_ACTIVATION_GELU] = {"gelu", "gelu_slope"},
};

wgnn_status wgnn_per_channel(const char *name, const wgnn_tensor *t, int64_t channels, int rank, wgnn_view *out,
                             wgnn_error *err) {
    WGNN_TRY(wgnn_expect_shape(name, t, &WGNN_SHAPE(channels), err));
    *out = wgnn_tensor_view(t);
    while (t && out->shape.rank < rank) *out = wgnn_view_insert_axis(out, out->shape.rank == 1 ? 0 : 2);
    return WGNN_OK;
}

void wgnn_epilogue_apply(wgnn_expr *e, const char *function, const wgnn_view *operand) {
    const wgnn_term value = e->last;
    if (operand->buffer) wgnn_expr_binary(e, function, value, wgnn_expr_load(e, operand));
}

void wgnn_epilogue_scale(wgnn_expr *e, float factor) {
    const wgnn_term value = e->last;
    if (factor != 1) wgnn_expr_binary(e, "mul", value, wgnn_expr_float(e, factor));
}

void wgnn_epilogue_standardise(wgnn_expr *e, const wgnn_view *variance, float epsilon) {
    const wgnn_term value = e->last, loaded = wgnn_expr_load(e, variance);
    const wgnn_term padded = wgnn_expr_binary(e, "add", loaded, wgnn_expr_float(e, epsilon));
    wgnn_expr_binary(e, "div", value, wgnn_expr_unary(e, "sqrt", padded));
}

static wgnn_status check_activation(wgnn_activation activation, float alpha, wgnn_error *err) {
    WGNN_TRY(wgnn_expect_choice("activation", (int)activation, (int)WGNN_COUNT(activations) - 1, err));
    return isfinite(alpha) ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "alpha is %g; it has to be finite", (double)alpha);
}

static void call(wgnn_expr *e, const char *function, wgnn_activation activation, float alpha) {
    const wgnn_term value = e->last;
    const wgnn_term second =
        activation == WGNN_ACTIVATION_LEAKY_RELU ? wgnn_expr_float(e, wgnn_field_or(alpha, 0.01F)) : WGNN_NO_TERM;
    wgnn_expr_binary(e, function, value, second);
}

wgnn_status wgnn_epilogue_activate(wgnn_expr *e, wgnn_activation activation, float alpha, wgnn_error *err) {
    WGNN_TRY(check_activation(activation, alpha, err));
    if (activation != WGNN_ACTIVATION_NONE) call(e, activations[activation].value, activation, alpha);
    return WGNN_OK;
}

wgnn_status wgnn_epilogue_gradient(wgnn_expr *e, wgnn_activation activation, float alpha, const wgnn_view *dy,
                                   wgnn_error *err) {
    WGNN_TRY(check_activation(activation, alpha, err));
    const bool selects = activation == WGNN_ACTIVATION_RELU;
    if (!selects) call(e, activations[activation].slope, activation, alpha);
    wgnn_epilogue_apply(e, selects ? "relu_gradient" : "mul", dy);
    return WGNN_OK;
}

wgnn_status wgnn_epilogue_finish(wgnn_sink *sink, wgnn_activation activation, float alpha, const wgnn_tensor *residual,
                                 wgnn_residual_order order, wgnn_error *err) {
    WGNN_TRY(wgnn_expect_shape("residual", residual, &sink->view.shape, err));
    WGNN_TRY(wgnn_expect_choice("residual order", (int)order, WGNN_RESIDUAL_AFTER_ACTIVATION, err));
    const wgnn_view added = wgnn_tensor_view(residual);
    if (order == WGNN_RESIDUAL_BEFORE_ACTIVATION) wgnn_epilogue_apply(&sink->epilogue, "add", &added);
    WGNN_TRY(wgnn_epilogue_activate(&sink->epilogue, activation, alpha, err));
    if (order == WGNN_RESIDUAL_AFTER_ACTIVATION) wgnn_epilogue_apply(&sink->epilogue, "add", &added);
    return WGNN_OK;
}
