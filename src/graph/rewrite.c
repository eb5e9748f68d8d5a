#include "graph/rewrite.h"
#include "graph/kernels.h"
#include "kernels/attention/attention.h"
#include <math.h>
#include <string.h>

static bool is_call(const wgnn_lazy *x, const char *function) {
    return x && x->kind == WGNN_LAZY_CALL && !strcmp(x->function, function);
}

static bool is_kernel(const wgnn_lazy *x, const wgnn_kernel *kernel) {
    return x && x->kind == WGNN_LAZY_KERNEL && x->kernel == kernel;
}

// Exporters round their constants to the model's type.
static bool is_about(const wgnn_lazy *x, double wanted) {
    double value = 0;
    return wgnn_lazy_is_number(x, &value) && fabs(value - wanted) <= fabs(wanted) * (x->type == WGNN_F16 ? 5e-4 : 1e-6);
}

// If x is function(y, number), either way round for a sum or a product, gives y. Otherwise NULL, as for a NULL x.
static wgnn_lazy *without(const wgnn_lazy *x, const char *function, double number) {
    if (is_call(x, "div") && !strcmp(function, "mul") && is_about(x->arg[1], 1 / number)) return x->arg[0];
    if (!is_call(x, function)) return NULL;
    return is_about(x->arg[1], number) ? x->arg[0] : is_about(x->arg[0], number) ? x->arg[1] : NULL;
}

static wgnn_lazy *argument_of(const wgnn_lazy *x, const char *function) { return is_call(x, function) ? x->arg[0] : NULL; }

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
    if (!is_call(sum, "add") || (sum->arg[0] != x && sum->arg[1] != x)) return false;
    const wgnn_lazy *cube = without(sum->arg[sum->arg[0] == x], "mul", 0.044715);
    if (!is_call(cube, "mul") || (cube->arg[0] != x && cube->arg[1] != x)) return false;
    const wgnn_lazy *square = cube->arg[cube->arg[0] == x];
    return is_call(square, "mul") && square->arg[0] == x && square->arg[1] == x;
}

// The function f for which f(x) = number * x * gate, or NULL.
static const char *gated_by(const wgnn_lazy *x, const wgnn_lazy *gate, double number) {
    const wgnn_lazy *less_one = without(gate, "add", 1);
    if (number == 1 && argument_of(gate, "sigmoid") == x) return "silu";
    if (number == 0.5 && without(argument_of(less_one, "erf"), "mul", sqrt(0.5)) == x) return "gelu";
    if (number == 0.5 && is_gelu_cubic(argument_of(less_one, "tanh"), x)) return "gelu_tanh";
    if (number == 1 && argument_of(gate, "hard_sigmoid") == x && is_about(gate->arg[1], 1.0 / 6) && is_about(gate->arg[2], 0.5))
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

// A number that scales one side of a product scales its result instead, in the epilogue. PyTorch's attention scales
// both sides.
static wgnn_lazy *scaled_matmul(wgnn_lazy *y) {
    for (int side = 0; side < 2 && is_kernel(y, &wgnn_kernel_matmul); side++) {
        const wgnn_lazy *x = y->arg[side];
        double factor = 0;
        if (!is_call(x, "mul") || x->shared || x->constant || !wgnn_lazy_is_number(x->arg[1], &factor)) continue;
        if (!wgnn_shape_equal(&x->arg[0]->shape, &x->shape) || is_call(x->arg[0], "mul")) continue;
        return wgnn_lazy_mul(wgnn_lazy_matmul(side ? y->arg[0] : x->arg[0], side ? x->arg[0] : y->arg[1]), x->arg[1]);
    }
    return NULL;
}

// The rows of a product with weights are independent, so it can take them in the order in which they were made.
static wgnn_lazy *permuted_rows(wgnn_lazy *y) {
    if (!is_kernel(y, &wgnn_kernel_matmul) || y->arg[1]->shape.rank != 2) return NULL;
    const wgnn_lazy *x = y->arg[0];
    if (x->kind != WGNN_LAZY_PERMUTE || x->axes[x->shape.rank - 1] != x->shape.rank - 1) return NULL;
    return wgnn_lazy_permute(wgnn_lazy_matmul(x->arg[0], y->arg[1]), x->axes);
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

// Scores, as a number times a product plus some terms.
typedef struct scoring {
    const wgnn_lazy *product;
    double scale;
    int count;
    struct {
        wgnn_lazy *value, *unless; // With `unless`, it applies only where that condition is `when`.
        bool when;
        double scale;
    } terms[3];
} scoring;

// Whether adding x to any real score gives x.
static bool is_abyss(const wgnn_lazy *x) {
    double value = 0;
    return wgnn_lazy_is_number(x->kind == WGNN_LAZY_EXPAND ? x->arg[0] : x, &value) && value < -1e30;
}

static bool parse_scores(const wgnn_lazy *x, const wgnn_shape *shape, scoring *s, int depth) {
    double number = 0;
    if (x->shared || depth > 8 || !wgnn_shape_equal(&x->shape, shape)) return false;
    s->product = x;
    if (is_kernel(x, &wgnn_kernel_matmul)) return true;
    if ((is_call(x, "mul") || is_call(x, "div")) && wgnn_lazy_is_number(x->arg[1], &number)) {
        s->scale *= is_call(x, "mul") ? number : 1 / number;
        return parse_scores(x->arg[0], shape, s, depth + 1);
    }
    const bool masks = is_call(x, "where");
    for (int side = 0; side < 2 && (masks || is_call(x, "add")) && s->count < (int)WGNN_COUNT(s->terms); side++) {
        scoring tried = *s;
        tried.terms[tried.count].value = x->arg[1 - side];
        tried.terms[tried.count].unless = masks ? x->arg[2] : NULL;
        tried.terms[tried.count].when = side;
        tried.terms[tried.count++].scale = s->scale;
        if ((masks && !is_abyss(x->arg[1 - side])) || !parse_scores(x->arg[side], shape, &tried, depth + 1)) continue;
        *s = tried;
        return true;
    }
    return false;
}

static wgnn_lazy *score_bias(const scoring *s) {
    wgnn_lazy *bias = NULL;
    for (int i = 0; i < s->count; i++) {
        wgnn_lazy *term = s->terms[i].value, *zero = wgnn_lazy_like(term, 0);
        if (s->terms[i].unless)
            term = wgnn_lazy_where(s->terms[i].unless, s->terms[i].when ? term : zero, s->terms[i].when ? zero : term);
        if (s->terms[i].scale != 1) term = wgnn_lazy_with("mul", term, s->terms[i].scale);
        bias = bias ? wgnn_lazy_add(bias, term) : term;
    }
    return bias;
}

// softmax(scores) v. PyTorch's exporters also replace the NaN of a row that is all masked by zero.
static wgnn_lazy *attention(wgnn_lazy *y) {
    enum { FEWEST_QUERIES = 8 }; // Fewer would leave the kernel's threads idle, and their scores are small anyway.
    if (!is_kernel(y, &wgnn_kernel_matmul) || y->arg[0]->shared) return NULL;
    const wgnn_lazy *weights = y->arg[0];
    const bool guarded = is_call(weights, "where") && is_about(weights->arg[0], 0) && is_call(weights->arg[2], "not_equal") &&
                         weights->arg[2]->arg[0] == weights->arg[1] && weights->arg[2]->arg[1] == weights->arg[1];
    if (guarded) weights = weights->arg[1];
    if (!is_kernel(weights, &wgnn_kernel_softmax) || weights->shape.rank < 2) return NULL;
    const wgnn_axes_params *p = weights->params;
    scoring s = {.scale = 1};
    if (p->logarithm || p->axes != 1U << (weights->shape.rank - 1) || !parse_scores(weights->arg[0], &weights->shape, &s, 0))
        return NULL;
    wgnn_lazy *q = s.product->arg[0];
    const int64_t features = wgnn_max(q->shape.dim[q->shape.rank - 1], y->shape.dim[y->shape.rank - 1]);
    if (features > WGNN_ATTENTION_FEATURES || y->shape.dim[y->shape.rank - 2] < FEWEST_QUERIES) return NULL;
    wgnn_lazy *fused = wgnn_lazy_attention(q, s.product->arg[1], y->arg[1], score_bias(&s),
                                           &(wgnn_attention_params){(float)s.scale, guarded}, &y->shape);
    fused->keep_f32 |= weights->keep_f32 || s.product->keep_f32;
    return fused;
}

wgnn_lazy *wgnn_rewrite(wgnn_lazy *x) {
    static wgnn_lazy *(*const rules[])(wgnn_lazy *) = {gated_activation, layer_norm, padded_conv, attention, scaled_matmul, permuted_rows, split_before_permuting};
    for (size_t i = 0; i < WGNN_COUNT(rules) && wgnn_dtype_is_float(x->type); i++) {
        wgnn_lazy *shorter = rules[i](x);
        if (shorter && shorter->type == x->type && wgnn_shape_equal(&shorter->shape, &x->shape)) return shorter;
    }
    return x;
}

wgnn_lazy *wgnn_rewrite_scaled_conv(wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift) {
    wgnn_trace *t = x->trace;
    if (!t->rewrites || !scale->constant || x->shared) return NULL;
    wgnn_lazy *conv = x;
    if (is_call(x, "add") && x->arg[1]->constant && wgnn_shape_equal(&x->shape, &x->arg[0]->shape)) conv = x->arg[0];
    if (!is_kernel(conv, &wgnn_kernel_conv) || conv->shared || !conv->arg[1]->constant) return NULL;
    if (conv != x) shift = wgnn_lazy_add(shift, wgnn_lazy_mul(scale, x->arg[1]));

    const wgnn_conv_params *p = conv->params;
    const wgnn_shape *shape = &conv->arg[1]->shape;
    const int64_t groups = p->transposed ? p->groups : 1, channels = conv->shape.dim[1] / groups;
    const int64_t inner = wgnn_shape_product(shape, p->transposed ? 2 : 1, shape->rank);
    const wgnn_shape by_channel = WGNN_SHAPE(groups, conv->arg[1]->count / (groups * channels * inner), channels, inner);
    if (scale->count > 1) scale = wgnn_lazy_reshape(scale, &WGNN_SHAPE(groups, 1, channels, 1));
    wgnn_lazy *w = wgnn_lazy_mul(wgnn_lazy_cast(wgnn_lazy_reshape(conv->arg[1], &by_channel), WGNN_F32), scale);
    wgnn_lazy *y = wgnn_lazy_conv(conv->arg[0], wgnn_lazy_reshape(w, shape), p, &conv->shape);
    y->layer = conv->layer;
    y->keep_f32 |= conv->keep_f32;
    return wgnn_lazy_add(y, shift);
}
