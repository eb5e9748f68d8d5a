// Recognising attention, in the many ways that it is scaled and masked, so that it runs as flash attention.
//
// From a matmul whose left side is a softmax, the scores are followed back to the matmul of q and k. Each number on the
// way joins one scale, and each Add or Where joins one bias, which is computed apart and is much smaller than the
// scores. So softmax(where(causal, (q / 2) k, lowest) + padding) v has the scale 1/2, and the bias
// where(causal, 0, lowest) + padding.
#include "graph/patterns.h"
#include "kernels/attention/attention.h"

// Scores, as a number times a product plus some terms.
typedef struct scoring {
    const wgnn_lazy *product;
    double scale;
    int count;
    struct {
        wgnn_lazy *value, *unless; // With `unless`, it replaces all before it where that condition is `when`.
        bool when;
        double scale;
    } terms[3]; // The last to be applied comes first.
} scoring;

// Whether x, once it is scaled, swallows any real score that is added to it.
static bool is_mask_value(const wgnn_lazy *x, double scale) {
    double value = 0;
    return wgnn_lazy_is_number(x->kind == WGNN_LAZY_EXPAND ? x->arg[0] : x, &value) &&
           value * scale < WGNN_ATTENTION_MASK;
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
        if ((masks && !is_mask_value(x->arg[1 - side], s->scale)) ||
            !parse_scores(x->arg[side], shape, &tried, depth + 1))
            continue;
        *s = tried;
        return true;
    }
    return false;
}

static wgnn_lazy *score_bias(const scoring *s) {
    wgnn_lazy *bias = NULL;
    for (int i = s->count - 1; i >= 0; i--) {
        wgnn_lazy *term = s->terms[i].value;
        if (s->terms[i].scale != 1) term = wgnn_lazy_binary_scalar("mul", term, s->terms[i].scale);
        if (s->terms[i].unless) {
            wgnn_lazy *kept = bias ? bias : wgnn_lazy_like(term, 0);
            bias = wgnn_lazy_where(s->terms[i].unless, s->terms[i].when ? term : kept, s->terms[i].when ? kept : term);
        } else {
            bias = bias ? wgnn_lazy_add(bias, term) : term;
        }
    }
    return bias;
}

// q or k without the numbers that scale it, which join the scale. PyTorch scales both.
static wgnn_lazy *unscaled(wgnn_lazy *x, double *scale) {
    double factor = 0;
    while (is_scaled(x, &factor) && isnormal((float)(*scale * factor))) {
        *scale *= factor;
        x = x->arg[0];
    }
    return x;
}

// softmax(scores) v. PyTorch's exporters also replace the NaN of a row that is all masked by zero.
wgnn_lazy *wgnn_rewrite_attention(wgnn_lazy *y) {
    enum { FEWEST_QUERIES = 8 }; // Fewer would leave the kernel's threads idle, and their scores are small anyway.
    if (!is_kernel(y, &wgnn_kernel_matmul) || y->arg[0]->shared) return NULL;
    const wgnn_lazy *weights = y->arg[0];
    const bool guarded = is_call(weights, "where") && is_about(weights->arg[0], 0) &&
                         is_call(weights->arg[2], "not_equal") && weights->arg[2]->arg[0] == weights->arg[1] &&
                         weights->arg[2]->arg[1] == weights->arg[1];
    if (guarded) weights = weights->arg[1];
    if (!is_kernel(weights, &wgnn_kernel_softmax) || weights->shape.rank < 2) return NULL;
    const wgnn_axes_params *p = weights->params;
    scoring s = {.scale = 1};
    if (p->logarithm || p->axes != 1U << (weights->shape.rank - 1) ||
        !parse_scores(weights->arg[0], &weights->shape, &s, 0))
        return NULL;
    wgnn_lazy *q = unscaled(s.product->arg[0], &s.scale), *k = unscaled(s.product->arg[1], &s.scale);
    const int64_t features = wgnn_max(q->shape.dim[q->shape.rank - 1], y->shape.dim[y->shape.rank - 1]);
    if (features > WGNN_ATTENTION_FEATURES || y->shape.dim[y->shape.rank - 2] < FEWEST_QUERIES) return NULL;
    wgnn_attention_params params = {.scale = (float)s.scale, .zero_if_masked = guarded};
    for (int i = 0; i < s.count; i++) params.mask_replaces |= s.terms[i].unless != NULL;
    wgnn_lazy *fused = wgnn_lazy_attention(q, k, y->arg[1], score_bias(&s), &params, &y->shape);
    fused->keep_f32 |= weights->keep_f32 || s.product->keep_f32;
    return fused;
}
