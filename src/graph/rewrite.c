// Peephole rewrites. Each tensor is offered to the rules as it is made, when its arguments are already in their final
// form. A rule looks back through those arguments for its pattern, and gives a cheaper tensor to use instead; what that
// leaves unread is never computed. No rule may make a finite result infinite or NaN.
#include "graph/rewrite.h"
#include "graph/indexing.h"
#include "graph/patterns.h"
#include <float.h>

// If x is function(y, number), either way round for a sum or a product, gives y. Otherwise NULL, as for a NULL x.
static wgnn_lazy *without(const wgnn_lazy *x, const char *function, double number) {
    if (is_call(x, "div") && !strcmp(function, "mul") && is_about(x->arg[1], 1 / number)) return x->arg[0];
    if (!is_call(x, function)) return NULL;
    if (is_about(x->arg[1], number)) return x->arg[0];
    return is_about(x->arg[0], number) ? x->arg[1] : NULL;
}

// Of two arguments, the one beside x, or NULL if x is neither.
static const wgnn_lazy *beside(const wgnn_lazy *call, const char *function, const wgnn_lazy *x) {
    if (!is_call(call, function)) return NULL;
    if (call->arg[0] == x) return call->arg[1];
    return call->arg[1] == x ? call->arg[0] : NULL;
}

static wgnn_lazy *argument_of(const wgnn_lazy *x, const char *function) {
    return is_call(x, function) ? x->arg[0] : NULL;
}

// Gives a tensor that a rule has just made the name and the precision of the one that it replaces.
static wgnn_lazy *standing_for(const wgnn_lazy *old, wgnn_lazy *made) {
    made->layer = old->layer;
    made->keep_f32 |= old->keep_f32;
    return made;
}

// A product as a number times two other factors, however it is bracketed.
typedef struct product {
    double number;
    int count, steps;
    wgnn_lazy *factor[2];
} product;

static bool gather_factors(wgnn_lazy *x, product *p) {
    double value = 0;
    if (++p->steps > 8) return false;
    if (wgnn_lazy_is_number(x, &value)) {
        p->number *= value;
        return true;
    }
    if (is_call(x, "div") && wgnn_lazy_is_number(x->arg[1], &value)) {
        p->number /= value;
        return gather_factors(x->arg[0], p);
    }
    // What several nodes read is a factor in its own right.
    if (is_call(x, "mul") && !x->shared) return gather_factors(x->arg[0], p) && gather_factors(x->arg[1], p);
    if (p->count == 2) return false;
    p->factor[p->count++] = x;
    return true;
}

// Whether y is sqrt(2 / pi) (x + 0.044715 x^3).
static bool is_gelu_cubic(const wgnn_lazy *y, const wgnn_lazy *x) {
    const wgnn_lazy *sum = without(y, "mul", 0.7978845608028654);
    const wgnn_lazy *cube = without(beside(sum, "add", x), "mul", 0.044715), *square = beside(cube, "mul", x);
    return beside(square, "mul", x) == x;
}

// The function f for which f(x) = number * x * gate, or NULL.
static const char *gated_by(const wgnn_lazy *x, const wgnn_lazy *gate, double number) {
    const wgnn_lazy *less_one = without(gate, "add", 1);
    if (number == 1 && argument_of(gate, "sigmoid") == x) return "silu";
    if (number == 0.5 && without(argument_of(less_one, "erf"), "mul", sqrt(0.5)) == x) return "gelu";
    if (number == 0.5 && is_gelu_cubic(argument_of(less_one, "tanh"), x)) return "gelu_tanh";
    if (number == 1 && argument_of(gate, "hard_sigmoid") == x && is_about(gate->arg[1], 1.0 / 6) &&
        is_about(gate->arg[2], 0.5))
        return "hard_swish";
    if (fabs(number * 6 - 1) < 1e-6 && without(argument_of(gate, "clip"), "add", 3) == x && is_about(gate->arg[1], 0) &&
        is_about(gate->arg[2], 6))
        return "hard_swish";
    return NULL;
}

// SiLU, both GELUs and HardSwish: x times a gate that depends on x.
static wgnn_lazy *gated_activation(wgnn_lazy *y) {
    product p = {.number = 1};
    if ((!is_call(y, "mul") && !is_call(y, "div")) || !gather_factors(y, &p) || p.count != 2) return NULL;
    for (int i = 0; i < 2; i++) {
        const char *function = gated_by(p.factor[i], p.factor[1 - i], p.number);
        if (function) return wgnn_lazy_unary(function, p.factor[i]);
    }
    return NULL;
}

// If x is a mean over *axes, or over any if that is 0, gives what it is the mean of.
static wgnn_lazy *mean_of(const wgnn_lazy *x, uint32_t *axes) {
    if (!is_kernel(x, &wgnn_kernel_reduce)) return NULL;
    const wgnn_axes_params *p = x->params;
    if (p->reduction != WGNN_REDUCE_MEAN || (*axes && p->axes != *axes)) return NULL;
    *axes = p->axes;
    return x->arg[0];
}

static wgnn_lazy *uncentred(const wgnn_lazy *x, uint32_t axes) {
    return is_call(x, "sub") && mean_of(x->arg[1], &axes) == x->arg[0] ? x->arg[0] : NULL;
}

// d / sqrt(mean(d * d) + epsilon) is RMS norm, and layer norm if d is x - mean(x).
static wgnn_lazy *normalized(wgnn_lazy *d, const wgnn_lazy *divisor) {
    const wgnn_lazy *sum = argument_of(divisor, "sqrt");
    double epsilon = 0;
    uint32_t axes = 0;
    if (!is_call(sum, "add") || !wgnn_lazy_is_number(sum->arg[1], &epsilon)) return NULL;
    const wgnn_lazy *square = mean_of(sum->arg[0], &axes);
    if (!is_call(square, "mul") || square->arg[0] != square->arg[1] || !axes) return NULL;
    wgnn_lazy *x = uncentred(d, axes);
    if (x && x == uncentred(square->arg[0], axes)) return wgnn_lazy_normalize(x, axes, (float)epsilon, false);
    return square->arg[0] == d ? wgnn_lazy_normalize(d, axes, (float)epsilon, true) : NULL;
}

static wgnn_lazy *layer_norm(wgnn_lazy *y) {
    if (is_call(y, "div")) return normalized(y->arg[0], y->arg[1]);
    if (!is_call(y, "mul")) return NULL;
    const wgnn_lazy *inverse = y->arg[1];
    if (is_call(inverse, "div") && is_about(inverse->arg[0], 1)) return normalized(y->arg[0], inverse->arg[1]);
    return normalized(y->arg[0], argument_of(inverse, "reciprocal"));
}

static bool is_host_of(const wgnn_lazy *x, double value) {
    if (!wgnn_lazy_is_readable(x) || !wgnn_trace_work(x->trace, x->count, WGNN_WORK_LIST)) return false;
    for (size_t i = 0; i < (size_t)x->count; i++)
        if (wgnn_element_float(x->data, x->type, i) != value) return false;
    return true;
}

// PyTorch writes group norm as a plain instance norm of [N, groups, the rest], which channels that lie last cannot be.
static wgnn_lazy *group_norm(wgnn_lazy *y) {
    if (y->kind != WGNN_LAZY_RESHAPE || y->shape.rank < 3 || y->shape.rank == WGNN_MAX_RANK) return NULL;
    const wgnn_lazy *affine = is_call(y->arg[0], "same") && !y->arg[0]->shared ? y->arg[0]->arg[0] : y->arg[0];
    if (!is_call(affine, "fma") || affine->shared || !is_kernel(affine->arg[0], &wgnn_kernel_normalize)) return NULL;
    const wgnn_lazy *norm = affine->arg[0];
    const wgnn_axes_params *p = norm->params;
    const int64_t groups = norm->shape.dim[1], channels = y->shape.dim[1];
    const bool by_group = norm->shape.rank == 3 && p->axes == 4 && norm->shape.dim[0] == y->shape.dim[0];
    if (!by_group || norm->shared || norm->count != y->count || channels % groups) return NULL;
    if (!is_host_of(affine->arg[1], 1) || !is_host_of(affine->arg[2], 0)) return NULL;
    wgnn_lazy *x = wgnn_lazy_reshape(norm->arg[0], &y->shape);
    x = wgnn_lazy_regroup(x, 1, 1, &WGNN_SHAPE(groups, channels / groups));
    x = standing_for(norm, wgnn_lazy_normalize(x, wgnn_axes_from(x, 2), p->epsilon, p->uncentred));
    return wgnn_lazy_reshape(x, &y->shape);
}

static bool is_zeros(const wgnn_lazy *x) { return is_about(x->kind == WGNN_LAZY_EXPAND ? x->arg[0] : x, 0); }

// Zeros around the input of a convolution become its own padding.
static wgnn_lazy *padded_conv(wgnn_lazy *y) {
    if (!is_kernel(y, &wgnn_kernel_conv)) return NULL;
    wgnn_conv_params p = *(const wgnn_conv_params *)y->params;
    const wgnn_lazy *x = y->arg[0];
    if (p.transposed || x->kind != WGNN_LAZY_CONCAT || x->axis < 2) return NULL;
    const bool before = is_zeros(x->arg[0]), after = is_zeros(x->arg[x->arg_count - 1]);
    if (x->arg_count != 1U + before + after) return NULL;
    if (before) p.window.axis[x->axis - 2].pad_before += x->arg[0]->shape.dim[x->axis];
    if (after) p.window.axis[x->axis - 2].pad_after += x->arg[x->arg_count - 1]->shape.dim[x->axis];
    if (wgnn_max(p.window.axis[x->axis - 2].pad_before, p.window.axis[x->axis - 2].pad_after) > UINT8_MAX) return NULL;
    return wgnn_lazy_conv(x->arg[before], y->arg[1], &p, &y->shape);
}

// Of values on the host, and infinity for any others. A NaN is passed over.
static double largest_magnitude(const wgnn_lazy *x) {
    if (!wgnn_lazy_is_readable(x)) return INFINITY;
    if (!wgnn_trace_work(x->trace, x->count / 8, WGNN_WORK_LIST)) return INFINITY;
    float largest = 0;
    for (size_t i = 0; i < (size_t)x->count; i++) {
        float value = 0;
        if (x->type == WGNN_F32) memcpy(&value, (const char *)x->data + i * sizeof value, sizeof value);
        if (x->type != WGNN_F32) value = (float)wgnn_element_float(x->data, x->type, i);
        if (fabsf(value) > largest) largest = fabsf(value);
    }
    return largest;
}

// Whether x repeats each pixel of an image twice along both axes.
static bool is_doubled(const wgnn_lazy *x) {
    if (!is_kernel(x, &wgnn_kernel_resample) || x->shape.rank != 4 || x->arg[1]->kind != WGNN_LAZY_HOST) return false;
    if (!wgnn_trace_work(x->trace, x->arg[1]->count, WGNN_WORK_LIST)) return false;
    const wgnn_resampling *how = x->params;
    const int64_t one = 0x3f800000; // A weight, as the table holds it.
    size_t entry = 0;
    for (int i = 0; i < 2; i++) {
        const int64_t size = x->shape.dim[2 + i];
        if (how->axis[i] != 2 + i || how->taps[i] != 1 || size != 2 * x->arg[0]->shape.dim[2 + i]) return false;
        for (int64_t at = 0; at < size; at++, entry += 2)
            if (wgnn_element_int(x->arg[1]->data, WGNN_I32, entry) != at / 2 ||
                wgnn_element_int(x->arg[1]->data, WGNN_I32, entry + 1) != one)
                return false;
    }
    return true;
}

// Taps that fall on the same pixel of a doubled image can be added up beforehand. A 3x3 convolution of it is then a
// transposed 4x4 one of the small image, with 4 products for each 9. Without tensor cores, Winograd saves more.
static wgnn_lazy *upsampled_conv(wgnn_lazy *y) {
    if (!is_kernel(y, &wgnn_kernel_conv)) return NULL;
    const wgnn_trace *t = y->trace;
    const bool half = t->precision == WGNN_PRECISION_F16 || (t->precision != WGNN_PRECISION_F32 && y->type == WGNN_F16);
    wgnn_conv_params p = *(const wgnn_conv_params *)y->params;
    const wgnn_lazy *x = y->arg[0];
    wgnn_lazy *w = y->arg[1];
    if (!half || !t->caps->adapter.matrix_m || p.transposed || p.groups != 1 || x->shared || !is_doubled(x))
        return NULL;
    for (int i = 0; i < 2; i++) {
        wgnn_window_axis *a = &p.window.axis[i];
        const bool keeps_size = a->pad_before == 1 && y->shape.dim[2 + i] == x->shape.dim[2 + i];
        if (a->size != 3 || a->stride != 1 || a->dilation != 1 || !keeps_size) return NULL;
        *a = (wgnn_window_axis){.size = 4, .stride = 2, .dilation = 1, .pad_before = 1, .pad_after = 1};
    }
    if (4 * largest_magnitude(w) >= 65504) return NULL;
    w = wgnn_lazy_cast(wgnn_lazy_move_axis(w, 1, 0), WGNN_F32);
    for (int axis = 2; axis < 4; axis++) {
        wgnn_lazy *reversed = wgnn_lazy_slice(w, axis, 2, 3, -1), *zero = wgnn_lazy_like(w, 0);
        w = wgnn_lazy_add(wgnn_lazy_pad(reversed, axis, 0, 1, zero), wgnn_lazy_pad(reversed, axis, 1, 0, zero));
    }
    p.transposed = true;
    return wgnn_lazy_conv(x->arg[0], w, &p, &y->shape);
}

// PyTorch's attention scales the keys as well as the queries, which may be far fewer and can take both factors. Only a
// mild reduction moves, and never past the sum, so that nothing overflows or underflows that did not before.
static wgnn_lazy *scaled_matmul(wgnn_lazy *y) {
    double factor = 0;
    if (!is_kernel(y, &wgnn_kernel_matmul)) return NULL;
    wgnn_lazy *left = y->arg[0], *right = y->arg[1];
    if (!is_scaled(right, &factor) || left->constant || left->count > right->count) return NULL;
    if (factor > 1 || factor < 1.0 / 64) return NULL;
    return wgnn_lazy_matmul(wgnn_lazy_binary_scalar("mul", left, factor), right->arg[0]);
}

// A matmul with weights can give its rows in any shape. Exporters flatten them for Gemm, and a residual that follows
// might not have strides for the flat shape.
static wgnn_lazy *unflattened_rows(wgnn_lazy *y) {
    if (y->kind != WGNN_LAZY_RESHAPE || y->shape.rank < 3 || y->arg[0]->shared) return NULL;
    const wgnn_lazy *flat = y->arg[0];
    const bool biased = is_call(flat, "add") && flat->arg[1]->shape.rank < 2;
    const wgnn_lazy *inner = biased ? flat->arg[0] : flat;
    if (!is_kernel(inner, &wgnn_kernel_matmul) || inner->shared || inner->shape.rank != 2) return NULL;
    if (inner->count != y->count || inner->shape.dim[1] != y->shape.dim[y->shape.rank - 1]) return NULL;
    wgnn_shape rows = y->shape;
    rows.rank--;
    wgnn_lazy *shaped =
        standing_for(inner, wgnn_lazy_matmul(wgnn_lazy_regroup(inner->arg[0], 0, 1, &rows), inner->arg[1]));
    return biased ? wgnn_lazy_add(shaped, flat->arg[1]) : shaped;
}

// Axes that are merged, permuted and split again were better never merged: strides may not be able to merge them.
static wgnn_lazy *split_before_permuting(wgnn_lazy *y) {
    if (y->kind != WGNN_LAZY_RESHAPE || y->arg[0]->kind != WGNN_LAZY_PERMUTE) return NULL;
    const wgnn_lazy *moved = y->arg[0];
    if (moved->arg[0]->kind != WGNN_LAZY_RESHAPE) return NULL;
    int origin[WGNN_MAX_RANK] = {0}, axis = 0; // The axis before the permutation that each of y's is a part of.
    for (int i = 0; i < moved->shape.rank; i++) {
        int64_t size = 1;
        for (; axis < y->shape.rank && size < moved->shape.dim[i]; axis++) {
            size *= y->shape.dim[axis];
            origin[axis] = moved->axes[i];
        }
        if (size != moved->shape.dim[i]) return NULL;
    }
    wgnn_shape split = {0};
    int axes[WGNN_MAX_RANK] = {0};
    for (int from = 0; from < moved->shape.rank; from++) {
        for (int i = 0; i < y->shape.rank; i++) {
            if (origin[i] != from) continue;
            axes[i] = split.rank;
            split.dim[split.rank++] = y->shape.dim[i];
        }
    }
    return wgnn_lazy_permute(wgnn_lazy_reshape(moved->arg[0], &split), axes);
}

wgnn_lazy *wgnn_rewrite(wgnn_lazy *x) {
    static wgnn_lazy *(*const rules[])(wgnn_lazy *) = {gated_activation,    layer_norm,       group_norm,
                                                       padded_conv,         upsampled_conv,   wgnn_rewrite_attention,
                                                       scaled_matmul,       unflattened_rows, split_before_permuting,
                                                       wgnn_rewrite_rotary, wgnn_rewrite_rows};
    enum { MOST_DEPTH = 8 }; // What a rule makes is rewritten in turn.
    wgnn_trace *t = x->trace;
    for (size_t i = 0; i < WGNN_COUNT(rules) && wgnn_dtype_is_native_float(x->type) && t->rewrite_depth < MOST_DEPTH;
         i++) {
        t->rewrite_depth++;
        wgnn_lazy *shorter = rules[i](x);
        t->rewrite_depth--;
        if (shorter && shorter->type == x->type && wgnn_shape_equal(&shorter->shape, &x->shape)) return shorter;
    }
    return x;
}

static bool scaled_weights_are_finite(const wgnn_lazy *weights, const wgnn_lazy *scale) {
    const bool may_be_half = weights->type == WGNN_F16 || weights->trace->precision == WGNN_PRECISION_F16;
    const double factor = largest_magnitude(scale);
    return factor <= 1 || factor * largest_magnitude(weights) < (may_be_half ? 65504 : FLT_MAX);
}

wgnn_lazy *wgnn_rewrite_scaled_conv(wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift) {
    wgnn_trace *t = x->trace;
    if (!t->rewrites || !scale->constant || x->shared) return NULL;
    wgnn_lazy *conv = x;
    if (is_call(x, "add") && x->arg[1]->constant && wgnn_shape_equal(&x->shape, &x->arg[0]->shape)) conv = x->arg[0];
    if (!is_kernel(conv, &wgnn_kernel_conv) || conv->shared || !conv->arg[1]->constant) return NULL;
    if (conv->arg[1]->quantized) return NULL; // They are to stay packed.
    if (!scaled_weights_are_finite(conv->arg[1], scale)) return NULL;
    if (conv != x) shift = wgnn_lazy_add(shift, wgnn_lazy_mul(scale, x->arg[1]));

    const wgnn_conv_params *p = conv->params;
    const wgnn_shape *shape = &conv->arg[1]->shape;
    const int64_t groups = p->transposed ? p->groups : 1, channels = conv->shape.dim[1] / groups;
    const int64_t inner = wgnn_shape_product(shape, p->transposed ? 2 : 1, shape->rank);
    const wgnn_shape by_channel =
        WGNN_SHAPE(groups, conv->arg[1]->count / (groups * channels * inner), channels, inner);
    if (scale->count > 1) scale = wgnn_lazy_reshape(scale, &WGNN_SHAPE(groups, 1, channels, 1));
    wgnn_lazy *w = wgnn_lazy_mul(wgnn_lazy_cast(wgnn_lazy_reshape(conv->arg[1], &by_channel), WGNN_F32), scale);
    wgnn_lazy *y = wgnn_lazy_conv(conv->arg[0], wgnn_lazy_reshape(w, shape), p, &conv->shape);
    return wgnn_lazy_add(standing_for(conv, y), shift);
}
