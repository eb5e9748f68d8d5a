// Normalisation of every kind, softmax included.
#include "graph/rewrite.h"
#include "ops/op.h"

static float epsilon(wgnn_call *c) { return (float)wgnn_call_float(c, "epsilon", 1e-5); }

// Parameters are prepared in f32, whatever the model's type.
static wgnn_lazy *channel_input(wgnn_call *c, int index, const char *name) {
    return wgnn_call_per_channel(c, name, wgnn_lazy_cast(c->in[index], WGNN_F32), c->in[0]);
}

static wgnn_lazy *affine(wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift) {
    return shift ? wgnn_lazy_ternary("fma", x, scale, shift) : wgnn_lazy_mul(x, scale);
}

static wgnn_lazy *variance_about(wgnn_lazy *x, wgnn_lazy *mean, uint32_t axes) {
    wgnn_lazy *sum = wgnn_lazy_reduce(wgnn_lazy_sub(x, mean), WGNN_REDUCE_SUM_SQUARES, axes);
    return wgnn_lazy_with("mul", sum, (double)sum->count / (double)x->count);
}

static wgnn_lazy *running(wgnn_call *c, wgnn_lazy *old, wgnn_lazy *batch) {
    const double momentum = wgnn_call_float(c, "momentum", 0.9);
    return wgnn_lazy_add(wgnn_lazy_with("mul", old, momentum),
                         wgnn_lazy_with("mul", wgnn_lazy_reshape(batch, &old->shape), 1 - momentum));
}

static wgnn_lazy *batch_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *scale = channel_input(c, 1, "the scale"), *shift = channel_input(c, 2, "the bias");
    if (wgnn_call_int(c, "training_mode", 0)) {
        const uint32_t axes = wgnn_axes_from(x, 0) & ~2U;
        wgnn_lazy *mean = wgnn_lazy_reduce(x, WGNN_REDUCE_MEAN, axes);
        c->out[1] = running(c, c->in[3], mean);
        c->out[2] = running(c, c->in[4], variance_about(x, mean, axes));
        return affine(wgnn_lazy_normalize(x, axes, epsilon(c), false), scale, shift);
    }
    wgnn_lazy *variance = channel_input(c, 4, "the variance");
    scale = wgnn_lazy_div(scale, wgnn_lazy_unary("sqrt", wgnn_lazy_with("add", variance, epsilon(c))));
    shift = wgnn_lazy_sub(shift, wgnn_lazy_mul(channel_input(c, 3, "the mean"), scale));
    wgnn_lazy *folded = wgnn_rewrite_scaled_conv(x, scale, shift);
    return folded ? folded : affine(x, scale, shift);
}

static wgnn_lazy *instance_norm(wgnn_call *c) {
    wgnn_lazy *y = wgnn_lazy_normalize(c->in[0], wgnn_axes_from(c->in[0], 2), epsilon(c), false);
    return affine(y, channel_input(c, 1, "the scale"), channel_input(c, 2, "the bias"));
}

static wgnn_lazy *layer_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const uint32_t axes = wgnn_axes_from(x, wgnn_call_axis_attribute(c, -1));
    if (wgnn_call_wants(c, 1) || wgnn_call_wants(c, 2)) {
        wgnn_lazy *wide = wgnn_lazy_cast(x, WGNN_F32);
        c->out[1] = wgnn_lazy_reduce(wide, WGNN_REDUCE_MEAN, axes);
        wgnn_lazy *variance = wgnn_lazy_with("add", variance_about(wide, c->out[1], axes), epsilon(c));
        c->out[2] = wgnn_lazy_unary("reciprocal", wgnn_lazy_unary("sqrt", variance));
    }
    return affine(wgnn_lazy_normalize(x, axes, epsilon(c), c->node->op->number[0] != 0), c->in[1], c->in[2]);
}

static wgnn_lazy *softmax(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, -1);
    const uint32_t axes = wgnn_call_int(c, "flatten", 0) ? wgnn_axes_from(c->in[0], axis) : 1U << axis;
    return wgnn_lazy_softmax(c->in[0], axes, c->node->op->number[0] != 0);
}

const wgnn_op wgnn_ops_normalize[] = {
    {"BatchNormalization", 5, 5, "epsilon momentum training_mode", batch_norm},
    {"InstanceNormalization", 3, 3, "epsilon", instance_norm},
    {"LayerNormalization", 2, 3, "axis epsilon stash_type", layer_norm},
    {"RMSNormalization", 2, 2, "axis epsilon stash_type", layer_norm, NULL, {1}},
    {"Softmax", 1, 1, "axis flatten", softmax},
    {"LogSoftmax", 1, 1, "axis flatten", softmax, NULL, {1}},
    {0},
};
