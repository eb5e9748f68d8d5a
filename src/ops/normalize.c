// Normalisation of every kind, softmax included.
#include "graph/rewrite.h"
#include "ops/op.h"
#include <float.h>

static float epsilon(wgnn_call *c) { return (float)wgnn_call_float(c, "epsilon", 1e-5); }

// Parameters are prepared in f32, whatever the model's type, unless that is wider.
static wgnn_lazy *channel_input(wgnn_call *c, int index, const char *name) {
    return wgnn_call_per_channel(c, name, wgnn_lazy_widen(c->in[index]), c->in[0]);
}

static wgnn_lazy *affine(wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift) {
    return shift ? wgnn_lazy_ternary("fma", x, scale, shift) : wgnn_lazy_mul(x, scale);
}

static wgnn_lazy *variance_about(wgnn_lazy *x, wgnn_lazy *mean, uint32_t axes) {
    wgnn_lazy *sum = wgnn_lazy_reduce(wgnn_lazy_sub(x, mean), WGNN_REDUCE_SUM_SQUARES, axes);
    return wgnn_lazy_binary_scalar("mul", sum, (double)sum->count / (double)x->count);
}

static wgnn_lazy *running(wgnn_call *c, wgnn_lazy *old, wgnn_lazy *batch) {
    const double momentum = wgnn_call_float(c, "momentum", 0.9);
    return wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", old, momentum),
                         wgnn_lazy_binary_scalar("mul", wgnn_lazy_reshape(batch, &old->shape), 1 - momentum));
}

static wgnn_lazy *inverse_deviation(wgnn_call *c, wgnn_lazy *variance) {
    return wgnn_lazy_unary("reciprocal", wgnn_lazy_unary("sqrt", wgnn_lazy_binary_scalar("add", variance, epsilon(c))));
}

// Before opset 9, a layer that is not `spatial` has parameters for each element of a sample.
static wgnn_lazy *batch_norm_input(wgnn_call *c, int index, const char *name) {
    if (wgnn_call_int(c, "spatial", 1)) return channel_input(c, index, name);
    return wgnn_lazy_align(wgnn_lazy_widen(c->in[index]), 1, c->in[0]->shape.rank);
}

// The last two outputs exist before opset 14. ONNX calls the second a variance; ONNX Runtime gives this.
static wgnn_lazy *training_batch_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const uint32_t axes = wgnn_call_int(c, "spatial", 1) ? wgnn_axes_from(x, 0) & ~2U : 1;
    wgnn_lazy *mean = wgnn_lazy_reduce(x, WGNN_REDUCE_MEAN, axes), *variance = variance_about(x, mean, axes);
    c->out[1] = running(c, c->in[3], mean);
    c->out[2] = running(c, c->in[4], variance);
    c->out[3] = wgnn_lazy_reshape(mean, &c->in[3]->shape);
    c->out[4] = wgnn_lazy_reshape(inverse_deviation(c, variance), &c->in[4]->shape);
    return wgnn_lazy_normalize(x, axes, epsilon(c), false);
}

static wgnn_lazy *batch_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *scale = batch_norm_input(c, 1, "the scale"), *shift = batch_norm_input(c, 2, "the bias");
    if (wgnn_call_int(c, "training_mode", 0)) return affine(training_batch_norm(c), scale, shift);
    wgnn_lazy *variance = batch_norm_input(c, 4, "the variance");
    scale = wgnn_lazy_div(scale, wgnn_lazy_unary("sqrt", wgnn_lazy_binary_scalar("add", variance, epsilon(c))));
    shift = wgnn_lazy_sub(shift, wgnn_lazy_mul(batch_norm_input(c, 3, "the mean"), scale));
    wgnn_lazy *folded = wgnn_call_int(c, "spatial", 1) ? wgnn_rewrite_scaled_conv(x, scale, shift) : NULL;
    return folded ? folded : affine(x, scale, shift);
}

static wgnn_lazy *instance_norm(wgnn_call *c) {
    wgnn_lazy *y = wgnn_lazy_normalize(c->in[0], wgnn_axes_from(c->in[0], 2), epsilon(c), false);
    return affine(y, channel_input(c, 1, "the scale"), channel_input(c, 2, "the bias"));
}

static wgnn_lazy *layer_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const uint32_t axes = wgnn_axes_from(x, wgnn_call_axis_attribute(c, -1));
    const bool rms = c->node->op->number[0] != 0;
    if (!rms && (wgnn_call_wants(c, 1) || wgnn_call_wants(c, 2))) {
        const wgnn_dtype stash = wgnn_call_type(c, "stash_type", WGNN_F32);
        wgnn_lazy *wide = wgnn_lazy_widen(x), *mean = wgnn_lazy_reduce(wide, WGNN_REDUCE_MEAN, axes);
        c->out[1] = wgnn_lazy_cast(mean, stash);
        c->out[2] = wgnn_lazy_cast(inverse_deviation(c, variance_about(wide, mean, axes)), stash);
    }
    wgnn_lazy *y = wgnn_lazy_normalize(x, axes, epsilon(c), rms);
    return affine(wgnn_lazy_cast(y, c->in[1]->type), c->in[1], c->in[2]);
}

// The sum of the input, the skip and the bias is an output too: the next layer's residual.
static wgnn_lazy *skip_simplified_layer_norm(wgnn_call *c) {
    if (!wgnn_call_need_rank(c, "the input", c->in[0], 2, 3)) return c->in[0];
    wgnn_lazy *sum = wgnn_lazy_add(c->in[0], c->in[1]);
    if (c->in[3]) sum = wgnn_lazy_add(sum, c->in[3]);
    sum->shared |= wgnn_call_wants(c, 3);
    c->out[3] = sum;
    const float small = (float)wgnn_call_float(c, "epsilon", 1e-12);
    return wgnn_lazy_mul(wgnn_lazy_normalize(sum, wgnn_axes_from(sum, c->in[0]->shape.rank - 1), small, true),
                         c->in[2]);
}

static wgnn_lazy *softmax(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, -1);
    const uint32_t axes = wgnn_call_int(c, "flatten", 0) ? wgnn_axes_from(c->in[0], axis) : 1U << axis;
    return wgnn_lazy_softmax(c->in[0], axes, c->node->op->number[0] != 0);
}

// Opset 18 has a scale and a bias for each group, and later ones for each channel.
static wgnn_lazy *per_group_or_channel(wgnn_lazy *values, const wgnn_lazy *x, int64_t groups) {
    const int64_t each = values->count == groups ? 1 : x->shape.dim[2];
    return wgnn_lazy_align(wgnn_lazy_reshape(values, &WGNN_SHAPE(groups, each)), 1, x->shape.rank);
}

static wgnn_lazy *group_norm(wgnn_call *c) {
    const wgnn_shape *shape = &c->in[0]->shape;
    const int64_t groups = wgnn_call_int(c, "num_groups", wgnn_call_int(c, "groups", 0)); // ONNX Runtime's name.
    if (shape->rank < 2 || groups < 1 || shape->dim[1] % groups)
        return wgnn_call_invalid(c, "%" PRId64 " groups do not divide the channels of %s", groups,
                                 wgnn_shape_text(shape).text);
    wgnn_lazy *x = wgnn_lazy_regroup(c->in[0], 1, 1, &WGNN_SHAPE(groups, shape->dim[1] / groups));
    wgnn_lazy *y = affine(wgnn_lazy_normalize(x, wgnn_axes_from(x, 2), epsilon(c), false),
                          per_group_or_channel(c->in[1], x, groups), per_group_or_channel(c->in[2], x, groups));
    return wgnn_lazy_reshape(y, shape);
}

static wgnn_lazy *mean_variance_norm(wgnn_call *c) {
    const wgnn_ints given = wgnn_call_ints(c, "axes");
    const uint32_t axes =
        wgnn_call_axes(c, given.count ? given : (wgnn_ints){3, (int64_t[]){0, 2, 3}}, c->in[0]->shape.rank);
    return wgnn_lazy_normalize(c->in[0], axes, 1e-18F, false);
}

// x / size, or x where the size is zero.
static wgnn_lazy *divide_unless_zero(wgnn_lazy *x, wgnn_lazy *size) {
    return wgnn_lazy_div(x, wgnn_lazy_where(wgnn_lazy_compare_scalar("equal", size, 0), wgnn_lazy_like(size, 1), size));
}

static wgnn_lazy *lp_norm(wgnn_call *c) {
    const int64_t p = wgnn_call_int(c, "p", 2);
    if (p != 1 && p != 2) return wgnn_call_invalid(c, "p is %" PRId64 " but has to be 1 or 2", p);
    const uint32_t axes = 1U << wgnn_call_axis_attribute(c, -1);
    // Divided by its largest element first, a vector has a norm that neither overflows nor underflows.
    wgnn_lazy *largest = wgnn_lazy_reduce(wgnn_lazy_unary("abs", c->in[0]), WGNN_REDUCE_MAX, axes);
    wgnn_lazy *x = divide_unless_zero(c->in[0], wgnn_lazy_binary_scalar("min", largest, FLT_MAX));
    wgnn_lazy *norm = wgnn_lazy_reduce(x, p == 1 ? WGNN_REDUCE_SUM_ABS : WGNN_REDUCE_SUM_SQUARES, axes);
    return divide_unless_zero(x, p == 2 ? wgnn_lazy_unary("sqrt", norm) : norm);
}

// The mean of squares across channels is a pool whose one spatial axis is the channels.
static wgnn_lazy *local_response_norm(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const int64_t size = wgnn_call_int(c, "size", 0);
    if (size < 1 || size > UINT16_MAX) return wgnn_call_invalid(c, "size is %" PRId64, size);
    if (!wgnn_call_need_rank(c, "the input", x, 3, WGNN_MAX_RANK)) return x;
    wgnn_lazy *squares = wgnn_lazy_mul(x, x);
    squares->activation = false; // They outgrow f16.
    squares = wgnn_lazy_move_axis(wgnn_lazy_merge(squares, 2, x->shape.rank - 2), 1, 2);
    const wgnn_pool_params p = {{1, {{size, 1, 1, (size - 1) / 2, size / 2}}}, true, true};
    wgnn_lazy *mean =
        wgnn_lazy_reshape(wgnn_lazy_move_axis(wgnn_lazy_pool(squares, &p, &squares->shape), 2, 1), &x->shape);
    wgnn_lazy *base = wgnn_lazy_binary_scalar("mul", mean, wgnn_call_float(c, "alpha", 1e-4));
    base = wgnn_lazy_binary_scalar("add", base, wgnn_call_float(c, "bias", 1));
    return wgnn_lazy_div(x, wgnn_lazy_binary_scalar("pow", base, wgnn_call_float(c, "beta", 0.75)));
}

static wgnn_lazy *hardmax(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const int axis = wgnn_call_axis_attribute(c, -1);
    if (!x->count) return x;
    if (wgnn_call_int(c, "flatten", 0)) x = wgnn_lazy_merge(x, axis, x->shape.rank - axis);
    wgnn_lazy *hot = wgnn_lazy_compare("equal", wgnn_lazy_arg_extreme(x, axis, WGNN_REDUCE_MAX, false),
                                       wgnn_lazy_iota(c->trace, WGNN_I32, x->shape.dim[axis], axis, x->shape.rank));
    return wgnn_lazy_reshape(wgnn_lazy_cast(hot, x->type), &c->in[0]->shape);
}

static wgnn_lazy *image_scaler(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *shift = NULL;
    const wgnn_attribute *bias = wgnn_call_attribute(c, "bias", WGNN_ATTRIBUTE_FLOATS);
    if (bias) shift = wgnn_lazy_host(c->trace, WGNN_F32, &WGNN_SHAPE((int64_t)bias->count), bias->floats);
    return affine(x, wgnn_lazy_like(x, wgnn_call_float(c, "scale", 1)),
                  shift ? wgnn_call_per_channel(c, "bias", shift, x) : NULL);
}

const wgnn_op wgnn_ops_normalize[] = {
    {"BatchNormalization", 5, 5, "epsilon momentum spatial training_mode", batch_norm},
    {"InstanceNormalization", 3, 3, "epsilon", instance_norm},
    {"LayerNormalization", 2, 3, "axis epsilon stash_type", layer_norm},
    {"RMSNormalization", 2, 2, "axis epsilon stash_type", layer_norm, NULL, {1}},
    {"SimplifiedLayerNormalization", 2, 2, "axis epsilon stash_type", layer_norm, NULL, {1}},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 3, 4, "epsilon", skip_simplified_layer_norm},
    {"Softmax", 1, 1, "axis flatten", softmax},
    {"LogSoftmax", 1, 1, "axis flatten", softmax, NULL, {1}},
    {"Hardmax", 1, 1, "axis flatten", hardmax},
    {"GroupNormalization", 3, 3, "epsilon num_groups stash_type", group_norm},
    {"MeanVarianceNormalization", 1, 1, "axes", mean_variance_norm},
    {"LpNormalization", 1, 1, "axis p", lp_norm},
    {"LRN", 1, 1, "alpha beta bias size", local_response_norm},
    {"ImageScaler", 1, 1, "bias scale", image_scaler},
    {0},
};
