// Recognising attention, in the many ways that it is scaled and masked, so that it runs as flash attention.
//
// From a matmul whose left side is a softmax, the scores are followed back to the matmul of q and k. Each number on the
// way joins one scale, and each Add or Where joins one bias, which is computed apart and is much smaller than the
// scores. So softmax(where(causal, (q / 2) k, lowest) + padding) v has the scale 1/2, and the bias
// where(causal, 0, lowest) + padding.
//
// Over a KV cache, the scores, the weights and v are limited to one run-time length, which becomes the key count.
#include "graph/decoding.h"
#include "graph/patterns.h"

// Scores, as a number times a product plus some terms.
typedef struct scoring {
    const wgnn_lazy *product;
    double scale;
    double softcap; // Unless it is 0, the scaled product is capped at this before the terms are added.
    int count;
    struct {
        wgnn_lazy *value, *unless; // With `unless`, it replaces all before it where that condition is `when`.
        bool when;
        double scale;
        wgnn_shape shape; // Of the scores that it meets, whose batch axes may be grouped otherwise.
    } terms[3];           // The last to be applied comes first.
} scoring;

// Whether x, once it is scaled, swallows any real score that is added to it.
static bool is_mask_value(const wgnn_lazy *x, double scale) {
    double value = 0;
    return wgnn_lazy_is_number(x->kind == WGNN_LAZY_EXPAND ? x->arg[0] : x, &value) &&
           value * scale < WGNN_ATTENTION_MASK;
}

// Whether x is a matrix like y for each index of batch axes that hold as many.
static bool same_matrices(const wgnn_lazy *x, const wgnn_lazy *y) {
    if (x->shape.rank < 2 || x->count != y->count) return false;
    const int64_t *a = x->shape.dim + x->shape.rank - 2, *b = y->shape.dim + y->shape.rank - 2;
    return a[0] == b[0] && a[1] == b[1];
}

static bool parse_scores(const wgnn_lazy *x, const wgnn_lazy *weights, scoring *s, int depth) {
    double number = 0;
    if (x->shared || depth > 12 || !same_matrices(x, weights)) return false;
    s->product = x;
    if (is_kernel(x, &wgnn_kernel_matmul)) return wgnn_shape_equal(&x->shape, &weights->shape);
    const bool widens = is_call(x, "same") && x->arg[0]->type == WGNN_F16;
    if (widens || x->kind == WGNN_LAZY_RESHAPE) return parse_scores(x->arg[0], weights, s, depth + 1);
    if (is_call(x, "tanh") && s->softcap == 0 && s->scale > 0) {
        s->softcap = s->scale;
        return parse_scores(x->arg[0], weights, s, depth + 1);
    }
    if ((is_call(x, "mul") || is_call(x, "div")) && wgnn_lazy_is_number(x->arg[1], &number)) {
        s->scale *= is_call(x, "mul") ? number : 1 / number;
        return parse_scores(x->arg[0], weights, s, depth + 1);
    }
    const bool masks = is_call(x, "where");
    if (s->softcap != 0) return false;
    for (int side = 0; side < 2 && (masks || is_call(x, "add")) && s->count < (int)WGNN_COUNT(s->terms); side++) {
        scoring tried = *s;
        tried.terms[tried.count].value = x->arg[1 - side];
        tried.terms[tried.count].unless = masks ? x->arg[2] : NULL;
        tried.terms[tried.count].when = side;
        tried.terms[tried.count].shape = x->shape;
        tried.terms[tried.count++].scale = s->scale;
        if ((masks && !is_mask_value(x->arg[1 - side], s->scale)) ||
            !parse_scores(x->arg[side], weights, &tried, depth + 1))
            continue;
        *s = tried;
        return true;
    }
    return false;
}

// PyTorch turns the one mask into numbers again in every layer. This gives the first tensor that was made in that way.
static wgnn_lazy *first_of_its_kind(wgnn_lazy *term) {
    static const char purpose;
    wgnn_lazy *mask = term->kind == WGNN_LAZY_EXPAND ? term->arg[0] : term;
    double yes = 0, no = 0;
    if (!is_call(mask, "where") || !wgnn_lazy_is_number(mask->arg[0], &yes) || !wgnn_lazy_is_number(mask->arg[1], &no))
        return term;
    const float numbers[2] = {(float)yes, (float)no};
    wgnn_memo_key key = {.purpose = &purpose, .first = mask->arg[2]};
    memcpy(&key.number, numbers, sizeof numbers);
    wgnn_lazy **known = wgnn_trace_memo(term->trace, key);
    const bool alike = *known && (*known)->type == mask->type && wgnn_shape_equal(&(*known)->shape, &mask->shape);
    if (!alike) *known = mask;
    return *known; // It broadcasts as the term does.
}

// From a tensor that broadcasts to the shape `from`, to one that broadcasts to `to`.
static wgnn_lazy *regrouped(wgnn_lazy *x, const wgnn_shape *from, const wgnn_shape *to) {
    if (!x || x->count == 1 || wgnn_shape_equal(from, to)) return x;
    int shared = 0; // Last axes that both have.
    while (shared < from->rank && shared < to->rank &&
           from->dim[from->rank - 1 - shared] == to->dim[to->rank - 1 - shared])
        shared++;
    const int others = x->shape.rank - shared;
    if (others <= 0) return x;
    if (wgnn_shape_product(&x->shape, 0, others) == 1) return wgnn_lazy_regroup(x, 0, others, &(wgnn_shape){0});
    return wgnn_lazy_reshape(wgnn_lazy_expand(x, from), to);
}

static wgnn_lazy *score_bias(const scoring *s, const wgnn_shape *shape) {
    wgnn_lazy *bias = NULL;
    for (int i = s->count - 1; i >= 0; i--) {
        wgnn_lazy *term = regrouped(first_of_its_kind(s->terms[i].value), &s->terms[i].shape, shape);
        wgnn_lazy *unless = regrouped(s->terms[i].unless, &s->terms[i].shape, shape);
        if (s->terms[i].scale != 1) term = wgnn_lazy_binary_scalar("mul", term, s->terms[i].scale);
        if (unless) {
            wgnn_lazy *kept = bias ? bias : wgnn_lazy_like(term, 0);
            bias = wgnn_lazy_where(unless, s->terms[i].when ? term : kept, s->terms[i].when ? kept : term);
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

// PyTorch's exporters replace the NaN of a row that is all masked by zero.
static bool is_nan_guard(const wgnn_lazy *x) {
    return is_call(x, "where") && is_about(x->arg[0], 0) && is_call(x->arg[2], "not_equal") &&
           x->arg[2]->arg[0] == x->arg[1] && x->arg[2]->arg[1] == x->arg[1];
}

// Whether a matmul's left side is a softmax along the last axis, through a limit, a rounding and a guard.
static const wgnn_lazy *find_softmax(wgnn_lazy *x, wgnn_lazy **length, bool *guarded) {
    if (x->shared) return NULL;
    x = wgnn_lazy_unlimited(x, x->shape.rank - 1, 0, length);
    if (is_call(x, "round_half") && !x->shared) x = x->arg[0];
    if (x->shared) return NULL;
    *guarded = is_nan_guard(x);
    if (*guarded) x = x->arg[1];
    if (*guarded && is_call(x, "round_half")) x = x->arg[0];
    if (!is_kernel(x, &wgnn_kernel_softmax) || x->shape.rank < 2) return NULL;
    const wgnn_axes_params *p = x->params;
    return !p->logarithm && p->axes == 1U << (x->shape.rank - 1) ? x : NULL;
}

// Swin's masks repeat with each image, while its batch axis counts windows. Given the batch axes that the mask was
// added under, attention can read it where it is. Gives the shape that the scores then have.
static wgnn_shape split_batch(const scoring *s, const wgnn_shape *scores, wgnn_attention_inputs *in) {
    wgnn_lazy **inputs[] = {&in->q, &in->k, &in->v};
    wgnn_shape finest = *scores;
    for (int i = 0; i < s->count; i++)
        if (s->terms[i].shape.rank > finest.rank) finest = s->terms[i].shape;
    bool splits = finest.rank > scores->rank && !in->key_count;
    for (size_t i = 0; i < WGNN_COUNT(inputs); i++) {
        const wgnn_shape *own = &(*inputs[i])->shape;
        splits &=
            own->rank == scores->rank && !memcmp(own->dim, scores->dim, (size_t)(own->rank - 2) * sizeof *own->dim);
    }
    if (!splits) return *scores;
    wgnn_shape batch = finest;
    batch.rank -= 2;
    for (size_t i = 0; i < WGNN_COUNT(inputs); i++)
        *inputs[i] = wgnn_lazy_regroup(*inputs[i], 0, scores->rank - 2, &batch);
    return finest;
}

// Many queries with wide heads are faster as two matmuls, unless that would read a whole cache.
static bool gains(const wgnn_attention_inputs *in, const wgnn_shape *shape) {
    enum { WIDE = 128, FEW = 8 };
    const int64_t features = wgnn_max(in->q->shape.dim[in->q->shape.rank - 1], shape->dim[shape->rank - 1]);
    const bool decoding = in->key_count || shape->dim[shape->rank - 2] < FEW;
    return features <= (decoding ? WGNN_ATTENTION_FEATURES : WIDE);
}

wgnn_lazy *wgnn_rewrite_attention(wgnn_lazy *y) {
    if (!is_kernel(y, &wgnn_kernel_matmul)) return NULL;
    const int rank = y->shape.rank;
    wgnn_lazy *weights_length = NULL, *v_length = NULL;
    bool guarded = false;
    const wgnn_lazy *weights = find_softmax(y->arg[0], &weights_length, &guarded);
    if (!weights) return NULL;
    wgnn_attention_inputs in = {.v = y->arg[1]};
    const wgnn_lazy *scores = wgnn_lazy_unlimited(weights->arg[0], weights->shape.rank - 1, -INFINITY, &in.key_count);
    if (in.key_count) in.v = wgnn_lazy_unlimited(in.v, in.v->shape.rank - 2, 0, &v_length);
    if (v_length != in.key_count || (weights_length && weights_length != in.key_count)) return NULL;
    const bool by_row = in.key_count && in.key_count->count > 1;
    if (by_row && (rank < 3 || weights->shape.rank != rank || in.v->shape.rank != rank)) return NULL;

    scoring s = {.scale = 1};
    if (!parse_scores(scores, weights, &s, 0)) return NULL;
    in.q = unscaled(s.product->arg[0], &s.scale);
    in.k = unscaled(s.product->arg[1], &s.scale);
    if (!gains(&in, &y->shape)) return NULL;
    wgnn_shape shape = y->shape, scored = weights->shape;
    if (scored.rank == rank) scored = split_batch(&s, &weights->shape, &in);
    if (scored.rank > rank) {
        shape = scored;
        shape.dim[shape.rank - 1] = y->shape.dim[rank - 1];
    }
    in.bias = score_bias(&s, &scored);
    wgnn_attention_params params = {
        .scale = (float)s.scale, .softcap = (float)s.softcap, .zero_if_masked = guarded, .zero_if_nan = guarded};
    for (int i = 0; i < s.count; i++) params.mask_replaces |= s.terms[i].unless != NULL;

    // The kernel may be under a view, and takes its precision from the trace.
    wgnn_trace *t = y->trace;
    const bool kept = t->keep_f32;
    t->keep_f32 |= weights->keep_f32 || s.product->keep_f32;
    wgnn_lazy *fused = wgnn_lazy_reshape(wgnn_lazy_attention(&in, &params, &shape), &y->shape);
    t->keep_f32 = kept;
    return fused;
}
