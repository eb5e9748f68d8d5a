// What ONNX Runtime's optimisers make of a layer and its elementwise neighbours. Each is taken apart again here, and
// wgnn's own fusion puts it together.
#include "ops/window.h"

static wgnn_lazy *activated(wgnn_call *c, wgnn_lazy *x) {
    static const char *const names[] = {"activation_alpha", "activation_beta"};
    const wgnn_attribute *name = wgnn_call_attribute(c, "activation", WGNN_ATTRIBUTE_STRINGS);
    if (!name || !*name->strings[0]) return x;
    const wgnn_activation_call f = wgnn_call_activation(c, name->strings[0]);
    const wgnn_attribute *list = wgnn_call_attribute(c, "activation_params", WGNN_ATTRIBUTE_FLOATS);
    wgnn_lazy *numbers[2] = {NULL};
    for (size_t i = 0; i < WGNN_COUNT(names) && i < (size_t)f.count; i++) {
        const bool is_gamma = i == 1 && !strcmp(f.function, "selu");
        const double named = wgnn_call_float(c, is_gamma ? "activation_gamma" : names[i], f.numbers[i]);
        numbers[i] = wgnn_lazy_like(x, list && i < list->count ? list->floats[i] : named);
    }
    if (numbers[1]) return wgnn_lazy_ternary(f.function, x, numbers[0], numbers[1]);
    return numbers[0] ? wgnn_lazy_binary(f.function, x, numbers[0]) : wgnn_lazy_unary(f.function, x);
}

static wgnn_lazy *channels_first(wgnn_call *c, wgnn_lazy *x) {
    return wgnn_call_need_rank(c, "an input", x, 3, WGNN_MAX_RANK) ? wgnn_lazy_move_axis(x, x->shape.rank - 1, 1) : x;
}

static wgnn_lazy *channels_last(wgnn_lazy *x) { return wgnn_lazy_move_axis(x, 1, x->shape.rank - 1); }

static wgnn_lazy *fused_conv(wgnn_call *c) {
    return activated(c, wgnn_lazy_add_optional(wgnn_call_as(c, "Conv", c->in, 3), c->in[3]));
}

// The weights have their channels last too.
static wgnn_lazy *nhwc_conv(wgnn_call *c) {
    for (int i = 0; i < 2; i++) c->in[i] = channels_first(c, c->in[i]);
    return activated(c, wgnn_lazy_add_optional(channels_last(wgnn_call_as(c, "Conv", c->in, 3)), c->in[3]));
}

static wgnn_lazy *fused_gemm(wgnn_call *c) { return activated(c, wgnn_call_as(c, "Gemm", c->in, 3)); }

static wgnn_lazy *fused_matmul(wgnn_call *c) {
    for (int i = 0; i < 2; i++) {
        const int last = c->in[i]->shape.rank - 1;
        if (last < 1) continue;
        if (wgnn_call_int(c, i ? "transBatchB" : "transBatchA", 0))
            c->in[i] = wgnn_lazy_move_axis(c->in[i], 0, last - 1);
        if (wgnn_call_int(c, i ? "transB" : "transA", 0)) c->in[i] = wgnn_lazy_move_axis(c->in[i], last, last - 1);
    }
    wgnn_lazy *y = wgnn_call_as(c, "MatMul", c->in, 2);
    const double alpha = wgnn_call_float(c, "alpha", 1);
    return activated(c, alpha == 1 ? y : wgnn_lazy_binary_scalar("mul", y, alpha));
}

static wgnn_lazy *biased_gelu(wgnn_call *c) {
    return wgnn_lazy_unary(c->node->op->function, wgnn_lazy_add_optional(c->in[0], c->in[1]));
}

static wgnn_lazy *gemm_fast_gelu(wgnn_call *c) {
    return wgnn_lazy_unary("gelu_tanh", wgnn_lazy_add_optional(wgnn_call_as(c, "MatMul", c->in, 2), c->in[2]));
}

static wgnn_lazy *bias_add(wgnn_call *c) { return wgnn_lazy_add(wgnn_lazy_add(c->in[0], c->in[1]), c->in[2]); }

// The softmax is over all the axes from `axis`. The bias has rows of that length, and either each of them or all
// of them together are repeated.
static wgnn_lazy *bias_softmax(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *bias = c->in[1];
    if (!x->count) return x;
    const int64_t length = wgnn_shape_product(&x->shape, wgnn_call_axis_attribute(c, 1), x->shape.rank);
    if (!bias->count || bias->count % length || x->count % bias->count)
        return wgnn_call_invalid(c, "a bias of shape %s does not fit %s", wgnn_shape_text(&bias->shape).text,
                                 wgnn_shape_text(&x->shape).text);
    const int64_t rows = bias->count / length, repeats = x->count / bias->count;
    const bool inner = wgnn_call_int(c, "is_inner_broadcast", 0);
    wgnn_lazy *y =
        wgnn_lazy_reshape(x, inner ? &WGNN_SHAPE(rows, repeats, length) : &WGNN_SHAPE(repeats, rows, length));
    y = wgnn_lazy_add(y, wgnn_lazy_reshape(bias, inner ? &WGNN_SHAPE(rows, 1, length) : &WGNN_SHAPE(rows, length)));
    return wgnn_lazy_reshape(wgnn_lazy_softmax(y, 1U << 2, false), &x->shape);
}

// GEGLU: the second half of the features gates the first.
static wgnn_lazy *bias_split_gelu(wgnn_call *c) {
    wgnn_lazy *x = wgnn_lazy_add(c->in[0], c->in[1]);
    const int axis = wgnn_call_axis(c, -1, x->shape.rank);
    const int64_t half = x->shape.dim[axis] / 2;
    if (x->shape.dim[axis] % 2)
        return wgnn_call_invalid(c, "the last size of %s is odd", wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_mul(wgnn_lazy_slice(x, axis, 0, half, 1),
                         wgnn_lazy_unary("gelu", wgnn_lazy_slice(x, axis, half, half, 1)));
}

static wgnn_lazy *group_norm(wgnn_call *c) {
    enum { X, SCALE, SHIFT, SKIP, BIAS };
    const bool nhwc = wgnn_call_int(c, "channels_last", 1);
    wgnn_lazy *x = nhwc ? channels_first(c, c->in[X]) : c->in[X], *skip = c->in[SKIP];
    if (skip && skip->shape.rank == 2) {
        x = wgnn_lazy_add(x, wgnn_lazy_align(skip, 0, x->shape.rank));
    } else if (skip) {
        x = wgnn_lazy_add(x, nhwc ? channels_first(c, skip) : skip);
    }
    if (c->in[BIAS]) x = wgnn_lazy_add(x, wgnn_call_per_channel(c, "the bias", c->in[BIAS], x));
    c->in[X] = x;
    wgnn_lazy *y = wgnn_call_as(c, "GroupNormalization", c->in, 3);
    if (wgnn_call_int(c, "activation", 0)) y = wgnn_lazy_unary("silu", y);
    c->out[1] = nhwc ? channels_last(x) : x;
    return nhwc ? channels_last(y) : y;
}

#define CONV WGNN_WINDOW_ATTRIBUTES " group"
#define GROUP_NORM "activation channels_last epsilon groups"

const wgnn_op wgnn_ops_fused[] = {
    {"com.microsoft.FusedConv", 2, 4, CONV " activation activation_params", fused_conv},
    {"com.microsoft.NhwcConv", 2, 3, CONV, nhwc_conv},
    {"com.microsoft.NhwcFusedConv", 2, 4, CONV " activation activation_params", nhwc_conv},
    {"com.microsoft.FusedGemm", 2, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", fused_gemm},
    {"com.microsoft.FusedMatMul", 2, 2, "alpha transA transB transBatchA transBatchB", fused_matmul},
    {"com.microsoft.FusedMatMulActivation", 2, 2,
     "activation activation_alpha activation_beta activation_gamma alpha transA transB transBatchA transBatchB",
     fused_matmul},
    {"com.microsoft.BiasSoftmax", 2, 2, "axis is_inner_broadcast", bias_softmax},
    {"com.microsoft.TransposeMatMul", 2, 2, "alpha transA transB", fused_matmul},
    {"com.microsoft.BiasGelu", 2, 2, "", biased_gelu, "gelu"},
    {"com.microsoft.FastGelu", 1, 2, "", biased_gelu, "gelu_tanh"},
    {"com.microsoft.GemmFastGelu", 2, 3, "", gemm_fast_gelu},
    {"com.microsoft.BiasAdd", 3, 3, "", bias_add},
    {"com.microsoft.BiasSplitGelu", 2, 2, "", bias_split_gelu},
    {"com.microsoft.GroupNorm", 3, 3, GROUP_NORM, group_norm},
    {"com.microsoft.SkipGroupNorm", 4, 5, GROUP_NORM, group_norm},
    {0},
};
