// Attention, and the rotary position embedding that goes with it.
#include "ops/op.h"

// From [batch, length, heads * size] to [batch, heads, length, size], unless it is that already.
static wgnn_lazy *split_heads(wgnn_call *c, wgnn_lazy *x, const char *attribute) {
    if (!wgnn_call_need_rank(c, "an input", x, 3, 4) || x->shape.rank == 4) return x;
    const int64_t heads = wgnn_call_int(c, attribute, 0);
    if (heads < 1 || x->shape.dim[2] % heads)
        return wgnn_call_invalid(c, "%s is %" PRId64 ", which does not divide %s", attribute, heads,
                                 wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_move_axis(wgnn_lazy_regroup(x, 2, 1, &WGNN_SHAPE(heads, x->shape.dim[2] / heads)), 2, 1);
}

static wgnn_lazy *join_heads(wgnn_call *c, wgnn_lazy *y) {
    return c->in[0]->shape.rank == 4 ? y : wgnn_lazy_merge(wgnn_lazy_move_axis(y, 1, 2), 2, 2);
}

static wgnn_lazy *after(wgnn_lazy *past, wgnn_lazy *x) {
    return past ? wgnn_lazy_concat((wgnn_lazy *[]){past, x}, 2, 2) : x;
}

static wgnn_lazy *as_bias(wgnn_lazy *allowed) {
    wgnn_trace *t = allowed->trace;
    return wgnn_lazy_where(allowed, wgnn_lazy_scalar(t, WGNN_F32, 0), wgnn_lazy_scalar(t, WGNN_F32, -INFINITY));
}

static wgnn_lazy *plus(wgnn_lazy *bias, wgnn_lazy *more) { return bias ? wgnn_lazy_add(bias, more) : more; }

// How far a query sees to one side, or -1 for all the way.
static double window_size(wgnn_call *c, const char *name) {
    const int64_t size = wgnn_call_int(c, name, -1);
    if (size < -1) wgnn_call_invalid(c, "%s is %" PRId64 ", which is below -1", name, size);
    return (double)wgnn_min(size, INT32_MAX);
}

// What the mask, causality, the window and padding add to the scores, or NULL.
static wgnn_lazy *score_bias(wgnn_call *c, int64_t queries, int64_t keys) {
    wgnn_lazy *bias = c->in[3], *key = wgnn_lazy_iota(c->trace, WGNN_I32, keys, 3, 4);
    if (bias && wgnn_call_need_rank(c, "the mask", bias, 1, 4)) {
        bias = bias->type == WGNN_BOOL ? as_bias(bias) : wgnn_lazy_cast(bias, WGNN_F32);
        const int last = (int)wgnn_max(bias->shape.rank - 1, 0);
        bias = wgnn_lazy_pad(bias, last, 0, wgnn_max(keys - bias->shape.dim[last], 0), wgnn_lazy_like(bias, -INFINITY));
    }
    wgnn_lazy *lengths = c->in[6] ? wgnn_lazy_align(wgnn_lazy_cast(c->in[6], WGNN_I32), 0, 4) : NULL;
    if (lengths) bias = plus(bias, as_bias(wgnn_lazy_compare("less", key, lengths)));
    const double left = window_size(c, "left_window_size"), window = window_size(c, "right_window_size"),
                 right = wgnn_call_int(c, "is_causal", 0) ? 0 : window;
    if (left < 0 && right < 0) return bias;

    // The queries follow the past keys, or end where the unpadded ones do.
    wgnn_lazy *place = wgnn_lazy_iota(c->trace, WGNN_I32, queries, 2, 4);
    if (c->in[4]) place = wgnn_lazy_binary_scalar("add", place, (double)c->in[4]->shape.dim[2]);
    if (!c->in[4] && lengths) place = wgnn_lazy_add(place, wgnn_lazy_binary_scalar("sub", lengths, (double)queries));
    wgnn_lazy *ahead = wgnn_lazy_sub(key, place);
    if (left >= 0) bias = plus(bias, as_bias(wgnn_lazy_compare_scalar("greater_equal", ahead, -left)));
    return right < 0 ? bias : plus(bias, as_bias(wgnn_lazy_compare_scalar("less_equal", ahead, right)));
}

// Clears the rows of x whose query sees no key.
static wgnn_lazy *zero_masked_rows(wgnn_call *c, wgnn_lazy *x, wgnn_lazy *bias) {
    if (!bias || (!c->in[3] && !c->in[6] && window_size(c, "left_window_size") < 0)) return x;
    WGNN_CALL_CHECK(c);
    wgnn_lazy *top = wgnn_lazy_reduce(bias, WGNN_REDUCE_MAX, wgnn_axes_from(bias, bias->shape.rank - 1));
    return wgnn_lazy_where(wgnn_lazy_compare_scalar("equal", top, -INFINITY), wgnn_lazy_like(x, 0), x);
}

// Multiplies each head of x by that of y; neighbouring heads of x may share one.
static wgnn_lazy *by_heads(wgnn_lazy *x, wgnn_lazy *y) {
    const int64_t heads = x->shape.dim[1], groups = y->shape.dim[1];
    if (heads == groups || groups < 2) return wgnn_lazy_matmul(x, y);
    x = wgnn_lazy_regroup(x, 1, 1, &WGNN_SHAPE(groups, heads / groups));
    return wgnn_lazy_merge(wgnn_lazy_matmul(x, wgnn_lazy_unsqueeze(y, 2)), 1, 2);
}

static wgnn_lazy *attention(wgnn_call *c) {
    wgnn_lazy *q = split_heads(c, c->in[0], "q_num_heads");
    wgnn_lazy *k = c->out[1] = after(c->in[4], split_heads(c, c->in[1], "kv_num_heads"));
    wgnn_lazy *v = c->out[2] = after(c->in[5], split_heads(c, c->in[2], "kv_num_heads"));
    if (!wgnn_call_need_rank(c, "K", k, 4, 4) || !wgnn_call_need_rank(c, "V", v, 4, 4)) return q;
    const double scale = wgnn_call_float(c, "scale", 1 / sqrt((double)q->shape.dim[3])),
                 cap = wgnn_call_float(c, "softcap", 0);
    wgnn_lazy *stage[3], *bias = score_bias(c, q->shape.dim[2], k->shape.dim[2]);
    stage[0] = wgnn_lazy_binary_scalar("mul", by_heads(q, wgnn_lazy_move_axis(k, 3, 2)), scale);
    stage[1] = stage[0];
    if (cap > 0)
        stage[1] =
            wgnn_lazy_binary_scalar("mul", wgnn_lazy_unary("tanh", wgnn_lazy_binary_scalar("div", stage[0], cap)), cap);
    stage[2] = bias ? wgnn_lazy_add(stage[1], wgnn_lazy_expand(bias, &stage[0]->shape)) : stage[1];
    wgnn_lazy *weights = wgnn_lazy_softmax(stage[2], 1U << 3, false);
    if (wgnn_call_wants(c, 3)) {
        const int64_t mode = wgnn_call_int(c, "qk_matmul_output_mode", 0) & 3;
        if ((mode == 1 && (bias || cap > 0)) || (mode == 2 && bias && cap > 0))
            return wgnn_call_unsupported(
                c, "releases of ONNX disagree on what qk_matmul_output_mode %" PRId64 " gives with a mask or a softcap",
                mode);
        c->out[3] = mode == 3 ? zero_masked_rows(c, weights, bias) : stage[mode];
    }
    return join_heads(c, zero_masked_rows(c, by_heads(weights, v), bias));
}

static wgnn_lazy *angles(wgnn_call *c, wgnn_lazy *cache) {
    if (!wgnn_call_need_rank(c, "a cache", cache, c->in[3] ? 2 : 3, c->in[3] ? 2 : 3)) return cache;
    return wgnn_lazy_unsqueeze(c->in[3] ? wgnn_lazy_gather(cache, 0, c->in[3]) : cache, 1);
}

static wgnn_lazy *rotary_embedding(wgnn_call *c) {
    wgnn_lazy *x = split_heads(c, c->in[0], "num_heads"), *cosine = angles(c, c->in[1]), *sine = angles(c, c->in[2]);
    const int64_t size = x->shape.dim[3], asked = wgnn_call_int(c, "rotary_embedding_dim", 0),
                  turned = asked ? asked : size;
    if (turned < 0 || turned > size || turned % 2)
        return wgnn_call_invalid(c, "it cannot rotate %" PRId64 " of %" PRId64 " features", turned, size);
    const bool interleaved = wgnn_call_int(c, "interleaved", 0);
    wgnn_lazy *a = wgnn_lazy_slice(x, 3, 0, turned / 2, interleaved ? 2 : 1);
    wgnn_lazy *b = wgnn_lazy_slice(x, 3, interleaved ? 1 : turned / 2, turned / 2, interleaved ? 2 : 1);
    wgnn_lazy *pair[] = {wgnn_lazy_sub(wgnn_lazy_mul(a, cosine), wgnn_lazy_mul(b, sine)),
                         wgnn_lazy_add(wgnn_lazy_mul(a, sine), wgnn_lazy_mul(b, cosine))};
    for (int i = 0; i < 2; i++) pair[i] = wgnn_lazy_unsqueeze(pair[i], 3 + interleaved);
    wgnn_lazy *y = wgnn_lazy_merge(wgnn_lazy_concat(pair, 2, 3 + interleaved), 3, 2);
    return join_heads(c, wgnn_lazy_concat((wgnn_lazy *[]){y, wgnn_lazy_slice(x, 3, turned, size - turned, 1)}, 2, 3));
}

const wgnn_op wgnn_ops_attention[] = {
    {"Attention", 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision",
     attention},
    {"RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
    {0},
};
