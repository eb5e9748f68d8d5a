#include "ops/heads.h"

wgnn_lazy *wgnn_heads_split(wgnn_call *c, wgnn_lazy *x, const char *attribute) {
    if (!wgnn_call_need_rank(c, "an input", x, 3, 4) || x->shape.rank == 4) return x;
    const int64_t heads = wgnn_call_int(c, attribute, 0);
    if (heads < 1 || x->shape.dim[2] % heads)
        return wgnn_call_invalid(c, "%s is %" PRId64 ", which does not divide %s", attribute, heads,
                                 wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_move_axis(wgnn_lazy_regroup(x, 2, 1, &WGNN_SHAPE(heads, x->shape.dim[2] / heads)), 2, 1);
}

wgnn_lazy *wgnn_heads_join(wgnn_lazy *x) { return wgnn_lazy_merge(wgnn_lazy_move_axis(x, 1, 2), 2, 2); }

static wgnn_lazy *angles(wgnn_call *c, wgnn_lazy *table, wgnn_lazy *positions) {
    static const char purpose;
    if (!wgnn_call_need_rank(c, "a table of angles", table, 2, 2)) return table;
    wgnn_lazy **rows = wgnn_trace_memo(c->trace, (wgnn_memo_key){&purpose, table, positions});
    if (!*rows) *rows = wgnn_lazy_unsqueeze(wgnn_lazy_gather(table, 0, positions), 1);
    return *rows;
}

wgnn_lazy *wgnn_heads_rotate(wgnn_call *c, wgnn_lazy *x, wgnn_lazy *cosines, wgnn_lazy *sines, wgnn_lazy *positions,
                             const wgnn_rotation *rotation) {
    if (!wgnn_call_need_rank(c, "the positions", positions, 2, 2)) return x;
    wgnn_lazy *cosine = angles(c, cosines, positions), *sine = angles(c, sines, positions);
    if (!wgnn_call_need_shape(c, "the table of cosines", cosines,
                              &WGNN_SHAPE(cosines->shape.dim[0], rotation->features / 2)))
        return x;
    return wgnn_lazy_rotate(x, cosine, sine, rotation);
}

wgnn_lazy *wgnn_heads_positions(wgnn_lazy *first, int64_t tokens) {
    static const char purpose;
    wgnn_lazy **all = wgnn_trace_memo(first->trace, (wgnn_memo_key){&purpose, first, NULL, tokens});
    if (*all) return *all;
    wgnn_lazy *column = wgnn_lazy_reshape(wgnn_lazy_cast(first, WGNN_I32), &WGNN_SHAPE(first->count, 1));
    *all = tokens == 1 ? column : wgnn_lazy_add(column, wgnn_lazy_iota(first->trace, WGNN_I32, tokens, 1, 2));
    return *all;
}

wgnn_lazy *wgnn_heads_length(wgnn_lazy *lengths, int64_t more) {
    enum { LONGEST = 1 << 30 }; // No cache is so long, and the sum cannot wrap.
    static const char purpose;
    wgnn_lazy **sum = wgnn_trace_memo(lengths->trace, (wgnn_memo_key){&purpose, lengths, NULL, more});
    if (*sum) return *sum;
    wgnn_lazy *bounded = wgnn_lazy_clip(wgnn_lazy_flat(lengths), (double)-more, LONGEST);
    *sum = wgnn_lazy_binary_scalar("add", wgnn_lazy_cast(bounded, WGNN_I32), (double)more);
    return *sum;
}

wgnn_lazy *wgnn_heads_bias(wgnn_lazy *allowed) {
    static const char purpose;
    wgnn_trace *t = allowed->trace;
    if (allowed->kind == WGNN_LAZY_EXPAND) return wgnn_lazy_expand(wgnn_heads_bias(allowed->arg[0]), &allowed->shape);
    wgnn_lazy **bias = wgnn_trace_memo(t, (wgnn_memo_key){&purpose, allowed});
    if (!*bias)
        *bias = wgnn_lazy_where(allowed, wgnn_lazy_scalar(t, WGNN_F32, 0), wgnn_lazy_scalar(t, WGNN_F32, -INFINITY));
    return *bias;
}

// Multiplies each head of x by that of y; neighbouring heads of x may share one.
static wgnn_lazy *by_heads(wgnn_lazy *x, wgnn_lazy *y) {
    const int64_t heads = x->shape.dim[1], groups = y->shape.dim[1];
    if (heads == groups || groups < 2) return wgnn_lazy_matmul(x, y);
    x = wgnn_lazy_regroup(x, 1, 1, &WGNN_SHAPE(groups, heads / groups));
    return wgnn_lazy_merge(wgnn_lazy_matmul(x, wgnn_lazy_unsqueeze(y, 2)), 1, 2);
}

// The bias, with minus infinity for the keys that the count, causality and the window hide. NULL if there is none.
static wgnn_lazy *dense_bias(const wgnn_attention_inputs *in, const wgnn_attention_params *p) {
    if (!in->key_count && !p->causal && !p->window) return in->bias;
    wgnn_trace *t = in->q->trace;
    const int64_t queries = in->q->shape.dim[2], keys = in->k->shape.dim[2];
    wgnn_lazy *count = in->key_count ? wgnn_lazy_align(wgnn_lazy_flat(in->key_count), 0, 4)
                                     : wgnn_lazy_scalar(t, WGNN_I32, (double)keys);
    wgnn_lazy *key = wgnn_lazy_iota(t, WGNN_I32, keys, 3, 4), *seen = wgnn_lazy_compare("less", key, count);
    wgnn_lazy *place = wgnn_lazy_add(wgnn_lazy_iota(t, WGNN_I32, queries, 2, 4),
                                     wgnn_lazy_binary_scalar("add", count, (double)(p->shift - queries)));
    wgnn_lazy *behind = wgnn_lazy_sub(place, key);
    if (p->causal) seen = wgnn_lazy_binary("and", seen, wgnn_lazy_compare_scalar("greater_equal", behind, 0));
    if (p->window) seen = wgnn_lazy_binary("and", seen, wgnn_lazy_compare_scalar("less", behind, (double)p->window));
    return wgnn_lazy_where(seen, in->bias ? in->bias : wgnn_lazy_scalar(t, WGNN_F32, 0),
                           wgnn_lazy_scalar(t, WGNN_F32, -INFINITY));
}

static wgnn_lazy *spelled_out(const wgnn_attention_inputs *in, const wgnn_attention_params *p, wgnn_scores *s) {
    wgnn_lazy *bias = dense_bias(in, p), *k = in->k, *v = in->v;
    if (in->key_count) {
        k = wgnn_lazy_limit(k, 2, in->key_count, 0);
        v = wgnn_lazy_limit(v, 2, in->key_count, 0);
    }
    s->scaled = s->capped = wgnn_lazy_binary_scalar("mul", by_heads(in->q, wgnn_lazy_move_axis(k, 3, 2)), p->scale);
    if (p->softcap > 0)
        s->capped = wgnn_lazy_binary_scalar(
            "mul", wgnn_lazy_unary("tanh", wgnn_lazy_binary_scalar("div", s->scaled, p->softcap)), p->softcap);
    s->biased = bias ? wgnn_lazy_add(s->capped, wgnn_lazy_expand(bias, &s->scaled->shape)) : s->capped;
    s->weights = wgnn_lazy_softmax(s->biased, 1U << 3, false);
    if (bias && !bias->trace->status) {
        wgnn_lazy *top = wgnn_lazy_reduce(bias, WGNN_REDUCE_MAX, wgnn_axes_from(bias, bias->shape.rank - 1));
        wgnn_lazy *sees_nothing = wgnn_lazy_compare_scalar("equal", top, -INFINITY);
        s->weights = wgnn_lazy_where(sees_nothing, wgnn_lazy_like(s->weights, 0), s->weights);
    }
    return by_heads(s->weights, v);
}

static bool check_shapes(wgnn_call *c, const wgnn_attention_inputs *in) {
    if (!wgnn_call_need_rank(c, "K", in->k, 4, 4) || !wgnn_call_need_rank(c, "V", in->v, 4, 4)) return false;
    if (!wgnn_lazy_need_float(in->q) || !wgnn_lazy_need_float(in->k) || !wgnn_lazy_need_float(in->v)) return false;
    const int64_t *q = in->q->shape.dim, *k = in->k->shape.dim, *v = in->v->shape.dim;
    const bool heads_divide = k[1] && q[1] % k[1] == 0, v_matches = v[0] == k[0] && v[1] == k[1] && v[2] == k[2];
    if (!heads_divide || !v_matches || q[3] != k[3] || (k[0] != q[0] && k[0] != 1))
        wgnn_call_invalid(c, "as heads, Q is %s, K is %s and V is %s, which do not fit one another",
                          wgnn_shape_text(&in->q->shape).text, wgnn_shape_text(&in->k->shape).text,
                          wgnn_shape_text(&in->v->shape).text);
    if (in->key_count && in->key_count->count != 1 && in->key_count->count != q[0])
        wgnn_call_invalid(c, "there are %" PRId64 " lengths for a batch of %" PRId64, in->key_count->count, q[0]);
    return !c->trace->status;
}

wgnn_lazy *wgnn_heads_attend(wgnn_call *c, wgnn_attention_inputs in, wgnn_attention_params params,
                             wgnn_scores *scores) {
    if (!check_shapes(c, &in)) return &c->trace->failed;
    const int64_t *q = in.q->shape.dim, keys = in.k->shape.dim[2], values = in.v->shape.dim[3];
    if (in.bias && wgnn_call_need_rank(c, "the mask", in.bias, 1, 4) && wgnn_lazy_need_float(in.bias)) {
        const int last = in.bias->shape.rank - 1;
        const int64_t missing = wgnn_max(keys - in.bias->shape.dim[last], 0);
        in.bias = wgnn_lazy_pad(in.bias, last, 0, missing, wgnn_lazy_like(in.bias, -INFINITY));
        wgnn_lazy_expand(in.bias, &WGNN_SHAPE(q[0], q[1], q[2], keys)); // Only to check it.
    }
    WGNN_CALL_CHECK(c);
    const bool fuses = c->trace->rewrites && q[1] && q[3] && wgnn_max(q[3], values) <= WGNN_ATTENTION_FEATURES;
    if (scores || !fuses) return spelled_out(&in, &params, scores ? scores : &(wgnn_scores){0});
    params.zero_if_masked = true;
    in.k = wgnn_lazy_move_axis(in.k, 3, 2);
    wgnn_lazy *y = wgnn_lazy_attention(&in, &params, &WGNN_SHAPE(q[0], q[1], q[2], values));
    return wgnn_lazy_cast(y, in.q->type);
}
