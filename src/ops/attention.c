// The operators of attention: ONNX's own, and com.microsoft's two.
#include "ops/heads.h"

// Puts the new keys and values after the past ones, and gives them as outputs 1 and 2. With a length, the past has the
// shape of its capacity.
static void add_past(wgnn_call *c, wgnn_attention_inputs *in, wgnn_lazy *const *past, wgnn_lazy *length) {
    if (!past[0] != !past[1]) wgnn_call_invalid(c, "it has only one of the past key and the past value");
    if (past[0] && wgnn_call_need_rank(c, "the past key", past[0], 4, 4) &&
        wgnn_call_need_rank(c, "the past value", past[1], 4, 4)) {
        if (length) in->key_count = wgnn_heads_length(length, in->k->shape.dim[2]);
        wgnn_lazy **added[] = {&in->k, &in->v};
        for (int i = 0; i < 2; i++)
            *added[i] = length ? wgnn_lazy_append(past[i], 2, *added[i], length)
                               : wgnn_lazy_concat((wgnn_lazy *[]){past[i], *added[i]}, 2, 2);
    }
    c->out[1] = in->k;
    c->out[2] = in->v;
}

static wgnn_lazy *plus(wgnn_lazy *bias, wgnn_lazy *more) { return bias ? wgnn_lazy_add_optional(bias, more) : more; }

static wgnn_lazy *first_keys(wgnn_lazy *lengths, int64_t keys) {
    return wgnn_lazy_compare("less", wgnn_lazy_iota(lengths->trace, WGNN_I32, keys, 3, 4),
                             wgnn_lazy_align(wgnn_heads_length(lengths, 0), 0, 4));
}

// How far a query sees to one side, or -1 for all the way. No distance is as long as `places`.
static int64_t window_size(wgnn_call *c, const char *name, int64_t places) {
    const int64_t size = wgnn_call_int(c, name, -1);
    if (size < -1) wgnn_call_invalid(c, "%s is %" PRId64 ", which is below -1", name, size);
    return size < places ? size : -1;
}

static wgnn_lazy *scores_output(wgnn_call *c, const wgnn_scores *s) {
    const int64_t mode = wgnn_call_int(c, "qk_matmul_output_mode", 0) & 3;
    const bool capped = s->capped != s->scaled, biased = s->biased != s->capped;
    if ((mode == 1 && (biased || capped)) || (mode == 2 && biased && capped))
        return wgnn_call_unsupported(
            c, "releases of ONNX disagree on what qk_matmul_output_mode %" PRId64 " gives with a mask or a softcap",
            mode);
    return (wgnn_lazy *[]){s->scaled, s->capped, s->biased, s->weights}[mode];
}

static wgnn_lazy *attention(wgnn_call *c) {
    wgnn_lazy *mask = c->in[3], *lengths = c->in[6];
    wgnn_attention_inputs in = {.q = wgnn_heads_split(c, c->in[0], "q_num_heads"),
                                .k = wgnn_heads_split(c, c->in[1], "kv_num_heads"),
                                .v = wgnn_heads_split(c, c->in[2], "kv_num_heads")};
    WGNN_CALL_CHECK(c);
    const int64_t queries = in.q->shape.dim[2];
    wgnn_attention_params p = {.scale = (float)wgnn_call_float(c, "scale", 1 / sqrt((double)in.q->shape.dim[3])),
                               .softcap = (float)fmax(wgnn_call_float(c, "softcap", 0), 0),
                               .mask_replaces = mask && mask->type == WGNN_BOOL};
    // The queries follow the past keys, or end where the unpadded ones do.
    if (c->in[4] || !lengths) p.shift = queries - in.k->shape.dim[2];
    add_past(c, &in, &c->in[4], c->past_length);
    const int64_t keys = in.k->shape.dim[2];
    in.bias = mask;
    if (mask && !wgnn_dtype_is_float(mask->type))
        in.bias = mask->type == WGNN_BOOL ? wgnn_heads_bias(mask) : wgnn_lazy_widen(mask);
    if (lengths && c->in[4]) in.bias = plus(in.bias, wgnn_heads_bias(first_keys(lengths, keys)));
    if (lengths && !c->in[4]) in.key_count = wgnn_heads_length(lengths, 0);

    const int64_t left = window_size(c, "left_window_size", keys + queries);
    int64_t right = window_size(c, "right_window_size", keys + queries);
    if (wgnn_call_int(c, "is_causal", 0)) right = 0;
    // To see `right` keys ahead is to be causal from a place that much later.
    p.causal = right >= 0;
    p.shift += wgnn_max(right, 0);
    if (left >= 0) p.window = left + 1 + wgnn_max(right, 0);

    wgnn_scores scores = {0};
    wgnn_lazy *y = wgnn_heads_attend(c, in, p, wgnn_call_wants(c, 3) ? &scores : NULL);
    if (scores.weights) c->out[3] = scores_output(c, &scores);
    return c->in[0]->shape.rank == 4 ? y : wgnn_heads_join(y);
}

// In com.microsoft's operators a scale of 0 is the default.
static float microsoft_scale(wgnn_call *c, const wgnn_lazy *q) {
    const double scale = wgnn_call_float(c, "scale", 0);
    return (float)(scale != 0 ? scale : 1 / sqrt((double)q->shape.dim[3]));
}

enum {
    GQA_PAST = 3,
    GQA_LAST_KEYS = 5,
    GQA_TOTAL,
    GQA_COSINES,
    GQA_SINES,
    GQA_POSITIONS,
    GQA_BIAS,
    GQA_SINK,
    GQA_K_SCALE,
    GQA_V_SCALE,
    GQA_Q_NORM,
    GQA_K_NORM
};

static wgnn_attention_inputs group_query_heads(wgnn_call *c) {
    wgnn_lazy *packed = c->in[0];
    const wgnn_attention_inputs none = {.q = packed, .k = packed, .v = packed}; // The trace has failed.
    if (!c->in[1] != !c->in[2]) wgnn_call_invalid(c, "it has only one of the key and the value");
    if (!wgnn_call_need_rank(c, "the query", packed, 3, 3)) return none;
    if (c->in[1])
        return (wgnn_attention_inputs){.q = wgnn_heads_split(c, packed, "num_heads"),
                                       .k = wgnn_heads_split(c, c->in[1], "kv_num_heads"),
                                       .v = wgnn_heads_split(c, c->in[2], "kv_num_heads")};
    const int64_t heads = wgnn_call_int(c, "num_heads", 0), groups = wgnn_call_int(c, "kv_num_heads", 0);
    const int64_t width = packed->shape.dim[2];
    if (groups < 1 || heads < groups || heads > width || width % (heads + 2 * groups)) {
        wgnn_call_invalid(c, "%" PRId64 " heads and %" PRId64 " for keys and values do not divide %s", heads, groups,
                          wgnn_shape_text(&packed->shape).text);
        return none;
    }
    const int64_t all = heads + 2 * groups;
    packed = wgnn_lazy_move_axis(wgnn_lazy_regroup(packed, 2, 1, &WGNN_SHAPE(all, width / all)), 2, 1);
    return (wgnn_attention_inputs){.q = wgnn_lazy_slice(packed, 1, 0, heads, 1),
                                   .k = wgnn_lazy_slice(packed, 1, heads, groups, 1),
                                   .v = wgnn_lazy_slice(packed, 1, heads + groups, groups, 1)};
}

// Of a first prompt's positions, only the first is read.
static wgnn_lazy *given_positions(wgnn_call *c, int64_t tokens) {
    static const char purpose;
    wgnn_lazy *given = c->in[GQA_POSITIONS], *total = c->in[GQA_TOTAL];
    wgnn_lazy **positions = wgnn_trace_memo(c->trace, (wgnn_memo_key){&purpose, given, total, tokens});
    if (*positions) return *positions;
    if (!wgnn_call_need_rank(c, "the positions", given, 2, 2) || !given->count) return given;
    wgnn_lazy *first_prompt = wgnn_lazy_compare_scalar("equal", wgnn_lazy_flat(total), (double)tokens);
    wgnn_lazy *counted = wgnn_heads_positions(wgnn_lazy_slice(wgnn_lazy_flat(given), 0, 0, 1, 1), tokens);
    *positions = wgnn_lazy_where(first_prompt, wgnn_lazy_cast(counted, given->type), given);
    return *positions;
}

static wgnn_lazy *head_norm(wgnn_call *c, wgnn_lazy *x, wgnn_lazy *scale, const char *own_epsilon) {
    if (!scale || !wgnn_call_need_shape(c, "the scale of a head's norm", scale, &WGNN_SHAPE(x->shape.dim[3]))) return x;
    const double epsilon = wgnn_call_float(c, own_epsilon, wgnn_call_float(c, "qk_norm_epsilon", 1e-6));
    return wgnn_lazy_mul(wgnn_lazy_normalize(x, 1U << 3, (float)epsilon, true), scale);
}

// The past, if it has that capacity already, or else a longer copy.
static wgnn_lazy *with_room(wgnn_lazy *past, const wgnn_lazy *added, int64_t capacity) {
    const int64_t *size = added->shape.dim;
    // A file may leave the size of a head open, and whoever makes the first, empty past then cannot know it.
    if (!past || !past->shape.dim[2])
        return wgnn_lazy_full(added->trace, added->type, &WGNN_SHAPE(size[0], size[1], capacity, size[3]), 0);
    return wgnn_lazy_pad(past, 2, 0, wgnn_max(capacity - past->shape.dim[2], 0), wgnn_lazy_like(past, 0));
}

static int64_t total_length(wgnn_call *c) {
    return (int64_t)fmin(wgnn_lazy_number(c->in[GQA_TOTAL]), (double)WGNN_MAX_ELEMENTS + 1);
}

int64_t wgnn_node_sliding_window(const wgnn_node *node) {
    const wgnn_attribute *slides = wgnn_node_attribute(node, "sliding_window_cache"),
                         *window = wgnn_node_attribute(node, "local_window_size");
    const bool given = slides && window && slides->kind == WGNN_ATTRIBUTE_INTS && window->kind == WGNN_ATTRIBUTE_INTS &&
                       slides->count && window->count;
    return given && slides->ints[0] ? wgnn_min(wgnn_max(window->ints[0], 0), WGNN_MAX_ELEMENTS) : 0;
}

// A cache that is not written in place grows to the total length. One that slides does so until it holds a window.
static void extend_cache(wgnn_call *c, wgnn_attention_inputs *in, wgnn_lazy *start) {
    wgnn_lazy *past[] = {c->in[GQA_PAST], c->in[GQA_PAST + 1]};
    for (int i = 0; i < 2; i++)
        if (past[i] && !wgnn_call_need_rank(c, "the past", past[i], 4, 4)) return;
    const int64_t window = c->past_length ? 0 : wgnn_node_sliding_window(c->node);
    const bool slides = window && ((past[0] && past[0]->shape.dim[2] >= window) || total_length(c) > window);
    for (int i = 0; i < 2; i++) {
        const bool stays = past[i] && (past[i]->in_place || c->past_length);
        if (!stays) past[i] = with_room(past[i], i ? in->v : in->k, slides ? window : total_length(c));
    }
    if (c->trace->status) return;
    if (slides) wgnn_heads_slide(c, in, past, c->in[GQA_LAST_KEYS], window);
    if (!slides) add_past(c, in, past, start);
}

static wgnn_lazy *group_query_attention(wgnn_call *c) {
    if (c->in[GQA_SINK] || wgnn_call_int(c, "smooth_softmax", 0) == 1 || c->in[GQA_K_SCALE] || c->in[GQA_V_SCALE])
        return wgnn_call_unsupported(c, "attention sinks, a smooth softmax and a quantised cache are not supported");
    // ONNX Runtime gives the plugin these attributes even where they have their defaults.
    if (!wgnn_call_int(c, "causal", 1) || wgnn_call_int(c, "qk_output", 0))
        return wgnn_call_unsupported(c, "causal and qk_output have to keep their defaults");
    if (wgnn_call_int(c, "sliding_window_cache", 0) && (c->in[GQA_BIAS] || !wgnn_node_sliding_window(c->node)))
        return wgnn_call_unsupported(c, "a cache that slides needs a local_window_size, and takes no bias");
    wgnn_call_choice(c, "k_quant_type", "NONE");
    wgnn_call_choice(c, "v_quant_type", "NONE");
    const bool rotates = wgnn_call_int(c, "do_rotary", 0) == 1;
    if (!c->in[GQA_LAST_KEYS] || !c->in[GQA_TOTAL] || (rotates && (!c->in[GQA_COSINES] || !c->in[GQA_SINES])))
        return wgnn_call_invalid(c, "it lacks seqlens_k, total_sequence_length or a table of angles");
    wgnn_attention_inputs in = group_query_heads(c);
    WGNN_CALL_CHECK(c);
    in.q = head_norm(c, in.q, c->in[GQA_Q_NORM], "q_norm_epsilon");
    in.k = head_norm(c, in.k, c->in[GQA_K_NORM], "k_norm_epsilon");
    WGNN_CALL_CHECK(c);
    // A first prompt that is padded on the right has fewer keys than tokens, and still starts at 0.
    const int64_t tokens = in.q->shape.dim[2];
    wgnn_lazy *start = wgnn_heads_length(c->in[GQA_LAST_KEYS], 1 - tokens);
    if (rotates) {
        wgnn_lazy *cosines = c->in[GQA_COSINES], *sines = c->in[GQA_SINES];
        wgnn_lazy *positions = c->in[GQA_POSITIONS] ? given_positions(c, tokens) : wgnn_heads_positions(start, tokens);
        const wgnn_rotation rotation = {.features = 2 * cosines->shape.dim[1],
                                        .interleaved = wgnn_call_int(c, "rotary_interleaved", 0) == 1};
        in.q = wgnn_heads_rotate(c, in.q, cosines, sines, positions, &rotation);
        in.k = wgnn_heads_rotate(c, in.k, cosines, sines, positions, &rotation);
    }
    WGNN_CALL_CHECK(c);
    extend_cache(c, &in, start);
    WGNN_CALL_CHECK(c);
    in.bias = c->in[GQA_BIAS];
    const int64_t window = wgnn_call_int(c, "local_window_size", -1);
    const wgnn_attention_params p = {.scale = microsoft_scale(c, in.q),
                                     .softcap = (float)fmax(wgnn_call_float(c, "softcap", 0), 0),
                                     .causal = true,
                                     .window = window > 0 && window < in.k->shape.dim[2] ? window : 0};
    return wgnn_heads_join(wgnn_heads_attend(c, in, p, NULL));
}

enum { MHA_BIAS = 3, MHA_PADDING, MHA_SCORE_BIAS, MHA_PAST, MHA_PAST_LENGTH = 8, MHA_INDIRECTION };

// Q, K or V, with its part of the projections' bias. It may be packed with those after it, as [batch, tokens, heads,
// part, features], or be heads already, which have their bias.
static wgnn_lazy *multi_head_input(wgnn_call *c, int part, int64_t *bias_start) {
    int source = part;
    while (!c->in[source]) source--;
    wgnn_lazy *x = c->in[source], *bias = c->in[MHA_BIAS];
    if (x->shape.rank == 5 && x->shape.dim[3] == 3 - source) {
        x = wgnn_lazy_merge(wgnn_lazy_slice(x, 3, part - source, 1, 1), 2, 3);
    } else if (source != part) {
        return wgnn_call_invalid(c, "an input is missing, and %s is no packed one", wgnn_shape_text(&x->shape).text);
    }
    if (bias && x->shape.rank == 3) {
        const int64_t width = x->shape.dim[2];
        if (bias->count < *bias_start + width) return wgnn_call_invalid(c, "the bias is too short");
        x = wgnn_lazy_add(x, wgnn_lazy_slice(wgnn_lazy_flat(bias), 0, *bias_start, width, 1));
        *bias_start += width;
    }
    return wgnn_heads_split(c, x, "num_heads");
}

// The mask is a length for each row, or [batch, keys], or [batch, queries, keys].
static wgnn_lazy *padding_bias(wgnn_call *c, int64_t batch, int64_t keys) {
    wgnn_lazy *mask = c->in[MHA_PADDING], *allowed = NULL;
    if (!mask || !wgnn_call_need_rank(c, "the padding mask", mask, 1, 3)) return NULL;
    if (mask->shape.rank == 1) {
        allowed = first_keys(mask->count == 3 * batch + 2 ? wgnn_lazy_slice(mask, 0, 0, batch, 1) : mask, keys);
    } else {
        allowed = wgnn_lazy_unsqueeze(wgnn_lazy_compare_scalar("greater", mask, 0), 1);
        if (mask->shape.rank == 2) allowed = wgnn_lazy_unsqueeze(allowed, 1);
    }
    return wgnn_lazy_where(allowed, wgnn_lazy_scalar(c->trace, WGNN_F32, 0),
                           wgnn_lazy_scalar(c->trace, WGNN_F32, wgnn_call_float(c, "mask_filter_value", -10000)));
}

static wgnn_lazy *multi_head_attention(wgnn_call *c) {
    if (c->in[MHA_INDIRECTION]) return wgnn_call_unsupported(c, "cache_indirection, for beam search, is not supported");
    int64_t bias_start = 0;
    wgnn_attention_inputs in = {.q = multi_head_input(c, 0, &bias_start)};
    in.k = multi_head_input(c, 1, &bias_start);
    in.v = multi_head_input(c, 2, &bias_start);
    WGNN_CALL_CHECK(c);
    const int64_t queries = in.q->shape.dim[2];
    const wgnn_attention_params p = {.scale = microsoft_scale(c, in.q),
                                     .causal = wgnn_call_int(c, "unidirectional", 0) == 1 && queries > 1,
                                     .shift = queries - in.k->shape.dim[2]};
    add_past(c, &in, &c->in[MHA_PAST], c->in[MHA_PAST_LENGTH] ? c->in[MHA_PAST_LENGTH] : c->past_length);
    in.bias = plus(padding_bias(c, in.q->shape.dim[0], in.k->shape.dim[2]), c->in[MHA_SCORE_BIAS]);
    return wgnn_heads_join(wgnn_heads_attend(c, in, p, NULL));
}

const wgnn_op wgnn_ops_attention[] = {
    {"Attention", 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision",
     attention},
    {"com.microsoft.GroupQueryAttention", 1, 16,
     "causal do_rotary k_norm_epsilon k_quant_type kv_num_heads local_window_size num_heads q_norm_epsilon "
     "qk_norm_epsilon qk_output "
     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
     group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, 10, "mask_filter_value num_heads scale unidirectional",
     multi_head_attention},
    {0},
};
