// The layers of an encoder, as ONNX Runtime's transformer optimiser writes them.
#include "ops/heads.h"

static wgnn_lazy *layer_norm(wgnn_call *c, wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift) {
    const uint32_t axes = 1U << wgnn_call_axis(c, -1, x->shape.rank);
    wgnn_lazy *y = wgnn_lazy_normalize(x, axes, (float)wgnn_call_float(c, "epsilon", 1e-12), false);
    return shift ? wgnn_lazy_ternary("fma", y, scale, shift) : wgnn_lazy_mul(y, scale);
}

static wgnn_lazy *skip_layer_norm(wgnn_call *c) {
    enum { X, SKIP, SCALE, SHIFT, BIAS };
    c->out[3] = wgnn_lazy_add(wgnn_lazy_add_optional(c->in[X], c->in[BIAS]), c->in[SKIP]);
    return layer_norm(c, c->out[3], c->in[SCALE], c->in[SHIFT]);
}

static wgnn_lazy *embed_layer_norm(wgnn_call *c) {
    enum { TOKENS, SEGMENTS, TOKEN_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, SHIFT, MASK, POSITIONS };
    wgnn_lazy *const *in = c->in;
    if (!in[TOKEN_TABLE] || !in[POSITION_TABLE] || !in[SCALE] || !in[SEGMENTS] != !in[SEGMENT_TABLE])
        return wgnn_call_invalid(c, "it lacks an embedding table or gamma");
    for (int i = TOKENS; i <= SEGMENT_TABLE; i++)
        if (in[i]) wgnn_call_need_rank(c, "an input", in[i], 2, 2);
    WGNN_CALL_CHECK(c);
    const int64_t batch = in[TOKENS]->shape.dim[0], length = in[TOKENS]->shape.dim[1];
    wgnn_lazy *positions = in[POSITIONS] ? in[POSITIONS] : wgnn_lazy_iota(c->trace, WGNN_I32, length, 1, 2);
    wgnn_lazy *x = wgnn_lazy_add(wgnn_lazy_gather(in[TOKEN_TABLE], 0, in[TOKENS]),
                                 wgnn_lazy_gather(in[POSITION_TABLE], 0, positions));
    if (in[SEGMENTS]) x = wgnn_lazy_add(x, wgnn_lazy_gather(in[SEGMENT_TABLE], 0, in[SEGMENTS]));
    c->out[1] = wgnn_lazy_full(c->trace, WGNN_I32, &WGNN_SHAPE(batch), 0);
    if (in[MASK] && wgnn_call_need_shape(c, "the mask", in[MASK], &in[TOKENS]->shape)) {
        // The length of each sequence. Floats have the faster reduction.
        wgnn_lazy *ones = wgnn_lazy_cast(wgnn_lazy_compare_scalar("equal", in[MASK], 1), WGNN_F32);
        c->out[1] = wgnn_lazy_flat(wgnn_lazy_cast(wgnn_lazy_reduce(ones, WGNN_REDUCE_SUM, 1U << 1), WGNN_I32));
    }
    c->out[2] = x;
    return layer_norm(c, x, in[SCALE], in[SHIFT]);
}

enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };

// Whether each query may see each key, as [batch, 1, queries or 1, keys]. A mask of one axis has the sequences' ends,
// and may go on with their starts.
static wgnn_lazy *unmasked(wgnn_call *c, wgnn_lazy *mask, int64_t batch, int64_t keys) {
    if (mask->shape.rank > 3)
        return wgnn_trace_fail(c->trace, WGNN_UNSUPPORTED, "a mask of four axes is not supported");
    if (mask->shape.rank > 1)
        return wgnn_lazy_regroup(wgnn_lazy_compare_scalar("greater", mask, 0), 1, 0,
                                 mask->shape.rank == 2 ? &WGNN_SHAPE(1, 1) : &WGNN_SHAPE(1));
    if (mask->count != batch && !wgnn_call_need_shape(c, "mask_index", mask, &WGNN_SHAPE(2 * batch))) return mask;
    wgnn_lazy *key = wgnn_lazy_iota(c->trace, mask->type, keys, 3, 4), *bounds = wgnn_lazy_align(mask, 0, 4);
    wgnn_lazy *seen = wgnn_lazy_compare("less", key, wgnn_lazy_slice(bounds, 0, 0, batch, 1));
    if (mask->count == batch) return seen;
    return wgnn_lazy_binary("and", seen,
                            wgnn_lazy_compare("greater_equal", key, wgnn_lazy_slice(bounds, 0, batch, batch, 1)));
}

// Projects the input, and gives q, k and v as [batch, heads, length, size].
static bool project(wgnn_call *c, wgnn_lazy **qkv) {
    if (!wgnn_call_need_rank(c, "the input", c->in[INPUT], 3, 3) ||
        !wgnn_call_need_rank(c, "the weights", c->in[WEIGHTS], 2, 2))
        return false;
    wgnn_lazy *all = wgnn_lazy_add_optional(wgnn_lazy_matmul(c->in[INPUT], c->in[WEIGHTS]), c->in[BIAS]);
    const wgnn_ints sizes = wgnn_call_ints(c, "qkv_hidden_sizes");
    const int64_t heads = wgnn_call_int(c, "num_heads", 0), total = all->shape.dim[2];
    int64_t start = 0;
    for (int i = 0; i < 3; i++) {
        const int64_t width = i < sizes.count ? sizes.at[i] : total / 3;
        const bool fits = width >= 1 && width <= total - start && (i < 2 || width == total - start);
        if (!fits || heads < 1 || width % heads)
            wgnn_call_invalid(c, "%" PRId64 " features do not make q, k and v of %" PRId64 " heads", total, heads);
        if (c->trace->status) return false;
        wgnn_lazy *split =
            wgnn_lazy_regroup(wgnn_lazy_slice(all, 2, start, width, 1), 2, 1, &WGNN_SHAPE(heads, width / heads));
        qkv[i] = wgnn_lazy_move_axis(split, 2, 1);
        start += width;
    }
    return !c->trace->status;
}

static wgnn_lazy *attention(wgnn_call *c) {
    if (wgnn_call_int(c, "do_rotary", 0) || wgnn_call_int(c, "past_present_share_buffer", 0))
        return wgnn_call_unsupported(c, "do_rotary and past_present_share_buffer are not supported");
    wgnn_lazy *qkv[3], *past = c->in[PAST];
    if (!project(c, qkv) || (past && !wgnn_call_need_rank(c, "the past", past, 5, 5))) return &c->trace->failed;
    if (past || wgnn_call_wants(c, 1)) { // Both hold k and then v.
        wgnn_lazy *now =
            wgnn_lazy_concat((wgnn_lazy *[]){wgnn_lazy_unsqueeze(qkv[1], 0), wgnn_lazy_unsqueeze(qkv[2], 0)}, 2, 0);
        c->out[1] = past ? wgnn_lazy_concat((wgnn_lazy *[]){past, now}, 2, 3) : now;
        for (int i = 0; i < 2; i++) qkv[1 + i] = wgnn_lazy_squeeze(wgnn_lazy_slice(c->out[1], 0, i, 1, 1), 0);
    }
    WGNN_CALL_CHECK(c);
    const int64_t *size = qkv[0]->shape.dim, keys = qkv[1]->shape.dim[2];
    const double scale = wgnn_call_float(c, "scale", 0);
    wgnn_lazy *scores = wgnn_lazy_matmul(qkv[0], wgnn_lazy_move_axis(qkv[1], 3, 2)), *bias = c->in[SCORE_BIAS];
    scores = wgnn_lazy_binary_scalar("mul", scores, scale == 0 ? 1 / sqrt((double)size[3]) : scale);
    if (c->in[MASK]) {
        wgnn_lazy *masked = wgnn_lazy_like(scores, wgnn_call_float(c, "mask_filter_value", -10000));
        bias = wgnn_lazy_add_optional(
            wgnn_lazy_where(unmasked(c, c->in[MASK], size[0], keys), wgnn_lazy_like(scores, 0), masked), bias);
    }
    if (bias) scores = wgnn_lazy_add(scores, wgnn_lazy_expand(bias, &scores->shape));
    if (wgnn_call_int(c, "unidirectional", 0)) {
        wgnn_lazy *ahead = wgnn_lazy_sub(wgnn_lazy_iota(c->trace, WGNN_I32, keys, 1, 2),
                                         wgnn_lazy_iota(c->trace, WGNN_I32, size[2], 0, 2));
        wgnn_lazy *causal = wgnn_lazy_compare_scalar("less_equal", ahead, (double)(keys - size[2]));
        scores = wgnn_lazy_where(causal, scores, wgnn_lazy_like(scores, -INFINITY));
    }
    wgnn_lazy *y = wgnn_lazy_matmul(wgnn_lazy_softmax(scores, 1U << 3, false), qkv[2]);
    return wgnn_heads_join(y);
}

const wgnn_op wgnn_ops_bert[] = {
    {"com.microsoft.SkipLayerNormalization", 3, 5, "epsilon", skip_layer_norm},
    {"com.microsoft.EmbedLayerNormalization", 1, 9, "epsilon mask_index_type", embed_layer_norm},
    {"com.microsoft.Attention", 2, 7,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional",
     attention},
    {0},
};
