// The rules for the operators that extend a KV cache. See ops/symbolic.h.
#include "graph/decoding.h"
#include "ops/symbolic.h"

static bool has_room(const wgnn_lazy *past, int axis, int64_t count) {
    return past && wgnn_variable_axes(past) == 1U << axis && past->symbolic->cache &&
           past->shape.dim[axis] + count <= past->symbolic->cache->shape.dim[axis];
}

// The valid part of a cache, after `count` entries have been appended to `past`.
static wgnn_lazy *present_of(wgnn_lazy *cache, const wgnn_lazy *past, int axis, int64_t count) {
    wgnn_shape least = past->symbolic->least;
    least.dim[axis] += count;
    return wgnn_symbolic_mark(wgnn_lazy_slice(cache, axis, 0, past->shape.dim[axis] + count, 1),
                              (wgnn_symbolic){.least = least});
}

static wgnn_lazy *join(wgnn_call *c, wgnn_symbol *n, wgnn_lazy *a, wgnn_lazy *b, int axis) {
    wgnn_shape least = *wgnn_shape_at(a, WGNN_LEAST), other = *wgnn_shape_at(b, WGNN_LEAST);
    const int64_t count = b->shape.dim[axis], added = other.dim[axis];
    other.dim[axis] = least.dim[axis];
    if (!wgnn_shape_equal(&least, &other)) return wgnn_symbolic_refuse(c);
    least.dim[axis] += added;
    wgnn_lazy *length = wgnn_axis_length(n, a, axis);
    if (!wgnn_variable_axes(b) && has_room(a, axis, count))
        return present_of(wgnn_lazy_append(a->symbolic->cache, axis, b, length), a, axis, count);
    wgnn_lazy *y = wgnn_lazy_concat((wgnn_lazy *[]){a, b}, 2, axis);
    if (wgnn_axis_varies(a, axis)) { // b has to move up to where a really ends.
        wgnn_lazy *place = wgnn_lazy_iota(c->trace, WGNN_I32, y->shape.dim[axis], axis, y->shape.rank);
        wgnn_lazy *in_b = wgnn_lazy_binary_scalar("min", wgnn_lazy_sub(place, length), (double)count - 1);
        in_b = wgnn_lazy_binary_scalar("add", in_b, (double)a->shape.dim[axis]);
        y = wgnn_lazy_pick(y, axis, wgnn_lazy_where(wgnn_lazy_compare("less", place, length), place, in_b));
    }
    return wgnn_symbolic_mark(y, (wgnn_symbolic){.least = least});
}

void wgnn_symbolic_concat(wgnn_call *c, wgnn_symbol *n) {
    wgnn_lazy *y = NULL;
    for (size_t i = 0; i < c->node->in_count && !c->trace->status; i++) {
        wgnn_lazy *part = c->in[i];
        if (!part->count) continue;
        y = y ? join(c, n, y, part, wgnn_call_axis(c, wgnn_call_int(c, "axis", 1), y->shape.rank)) : part;
    }
    c->out[0] = y ? y : wgnn_symbolic_refuse(c);
}

// Attention's inputs: where the past key is, which the past value follows, and the bits of those that are masks.
typedef struct attention_inputs {
    size_t past;
    uint32_t masks;
    int64_t added; // Keys.
} attention_inputs;

// Gives the operator the whole caches, and masks as wide as they are.
static void attend_over_cache(wgnn_call *c, wgnn_symbol *n, attention_inputs in) {
    static const char purpose;
    const wgnn_lazy *past[] = {c->in[in.past], c->in[in.past + 1]};
    const bool cached = has_room(past[0], 2, in.added) && has_room(past[1], 2, in.added);
    if (!cached || wgnn_call_wants(c, 3)) {
        wgnn_symbolic_refuse(c);
        return;
    }
    const int64_t capacity = past[0]->symbolic->cache->shape.dim[2];
    for (size_t i = 0; i < c->node->in_count; i++) {
        wgnn_lazy *x = c->in[i];
        if (i == in.past || i == in.past + 1) {
            c->in[i] = x->symbolic->cache;
        } else if (x && in.masks >> i & 1) {
            const int last = x->shape.rank - 1;
            bool spans_keys = last >= 0 && wgnn_variable_axes(x) == 1U << last;
            for (int end = 0; spans_keys && end < WGNN_ENDS; end++)
                spans_keys = wgnn_shape_at(x, end)->dim[last] == wgnn_shape_at(past[0], end)->dim[2] + in.added;
            if (!spans_keys) wgnn_symbolic_refuse(c);
            // Every layer has the same mask.
            wgnn_lazy **wide = wgnn_trace_memo(c->trace, (wgnn_memo_key){&purpose, x, NULL, capacity});
            if (spans_keys && !*wide)
                *wide = wgnn_lazy_pad(x, last, 0, capacity - x->shape.dim[last], wgnn_lazy_like(x, 0));
            c->in[i] = *wide;
        } else if (wgnn_variable_axes(x)) {
            wgnn_symbolic_refuse(c);
        }
    }
    c->past_length = wgnn_axis_length(n, past[0], 2);
    wgnn_call_run(c);
    for (int i = 0; i < 2 && !c->trace->status; i++) c->out[1 + i] = present_of(c->out[1 + i], past[i], 2, in.added);
}

// Of queries or keys that are [batch, tokens, ...], or heads already.
static int64_t tokens_of(const wgnn_lazy *x) { return x->shape.dim[x->shape.rank == 4 ? 2 : 1]; }

void wgnn_symbolic_attention(wgnn_call *c, wgnn_symbol *n) {
    enum { KEY = 1, VALUE, MASK, PAST, KEY_COUNTS = 6 };
    if (c->in[KEY_COUNTS]) wgnn_symbolic_refuse(c);
    if (c->in[PAST]) {
        attend_over_cache(c, n, (attention_inputs){PAST, 1U << MASK, tokens_of(c->in[KEY])});
        return;
    }
    // The graph has joined the past itself. A count of keys would move what causality and windows are measured from.
    const wgnn_lazy *k = c->in[KEY], *v = c->in[VALUE], *mask = c->in[MASK];
    const int last = mask ? mask->shape.rank - 1 : 0;
    bool fits = k->shape.rank == 4 && v->shape.rank == 4 && wgnn_variable_axes(k) == 1U << 2 &&
                wgnn_variable_axes(v) == 1U << 2 && !wgnn_variable_axes(c->in[0]) &&
                (!mask || (last >= 0 && wgnn_variable_axes(mask) == 1U << last));
    for (int end = 0; fits && end < WGNN_ENDS; end++) {
        const int64_t keys = wgnn_shape_at(k, end)->dim[2];
        fits = wgnn_shape_at(v, end)->dim[2] == keys && (!mask || wgnn_shape_at(mask, end)->dim[last] == keys);
    }
    for (size_t i = 1; i < c->node->out_count; i++) fits &= !wgnn_call_wants(c, i);
    if (!fits || wgnn_call_int(c, "is_causal", 0) || wgnn_call_int(c, "left_window_size", -1) >= 0 ||
        wgnn_call_int(c, "right_window_size", -1) >= 0)
        wgnn_symbolic_refuse(c);
    c->in[KEY_COUNTS] = wgnn_lazy_flat(wgnn_axis_length(n, k, 2));
    wgnn_call_run(c);
}

void wgnn_symbolic_group_query(wgnn_call *c, wgnn_symbol *n) {
    enum { PAST = 3, TOTAL = 6, BIAS = 10 };
    const int64_t added = tokens_of(c->in[0]);
    // The present has the total length, which so has to be the past's and the new tokens'.
    for (int end = 0; end < WGNN_ENDS; end++) {
        double total = 0;
        if (!c->in[PAST] || !c->in[TOTAL] || !wgnn_lazy_is_number(wgnn_values_at(c->in[TOTAL], end), &total) ||
            total != (double)(wgnn_shape_at(c->in[PAST], end)->dim[2] + added))
            wgnn_symbolic_refuse(c);
        const int64_t window = wgnn_node_sliding_window(c->node);
        if (window && total > (double)window) wgnn_symbolic_refuse(c);
    }
    attend_over_cache(c, n, (attention_inputs){PAST, 1U << BIAS, added});
}

void wgnn_symbolic_multi_head(wgnn_call *c, wgnn_symbol *n) {
    enum { KEY = 1, PADDING = 4, BIAS, PAST, PAST_LENGTH = 8 };
    if (c->in[PAST_LENGTH] || !c->in[KEY]) wgnn_symbolic_refuse(c);
    if (!c->trace->status)
        attend_over_cache(c, n, (attention_inputs){PAST, 1U << PADDING | 1U << BIAS, tokens_of(c->in[KEY])});
}
