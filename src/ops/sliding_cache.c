// A KV cache that holds only the latest positions, in order from row 0, as GroupQueryAttention's sliding_window_cache.
//
// When it is full, it drops capacity - window + 1 positions at once, so what it holds follows from the total length
// alone. With a capacity of 6 and a window of 4:
//
//     total      6       7       8       9       10
//     holds    0..5    3..6    3..7    3..8    6..9
#include "ops/heads.h"

// The position in row 0, for each total length.
static wgnn_lazy *first_held(wgnn_lazy *total, int64_t capacity, int64_t window) {
    static const char purpose;
    wgnn_lazy *unseen = wgnn_heads_length(total, -window);
    if (capacity == window) return unseen;
    const int64_t dropped = capacity - window + 1;
    wgnn_lazy **first = wgnn_trace_memo(total->trace, (wgnn_memo_key){&purpose, unseen, NULL, dropped});
    if (!*first) *first = wgnn_lazy_sub(unseen, wgnn_lazy_binary_scalar("fmod", unseen, (double)dropped));
    return *first;
}

// Where the past and the new tokens lie, once they are joined.
typedef struct joined {
    wgnn_lazy *first, *start; // The positions of the first of each.
    int64_t capacity, tokens;
} joined;

// The rows of that tensor that have `count` positions from `first` on. Every layer with this window has the same.
static wgnn_lazy *rows_from(const joined *j, wgnn_lazy *first, int64_t count) {
    static const char purpose;
    wgnn_trace *t = first->trace;
    wgnn_lazy **rows = wgnn_trace_memo(t, (wgnn_memo_key){&purpose, first, j->first, count});
    if (*rows) return *rows;
    wgnn_lazy *position = wgnn_lazy_add(wgnn_lazy_align(first, 0, 4), wgnn_lazy_iota(t, WGNN_I32, count, 2, 4));
    wgnn_lazy *token = wgnn_lazy_sub(position, wgnn_lazy_align(j->start, 0, 4));
    wgnn_lazy *row = wgnn_lazy_where(wgnn_lazy_compare_scalar("less", token, 0),
                                     wgnn_lazy_sub(position, wgnn_lazy_align(j->first, 0, 4)),
                                     wgnn_lazy_binary_scalar("add", token, (double)j->capacity));
    *rows = wgnn_lazy_clip(row, 0, (double)(j->capacity + j->tokens - 1));
    return *rows;
}

void wgnn_heads_slide(wgnn_call *c, wgnn_attention_inputs *in, wgnn_lazy *const *past, wgnn_lazy *last,
                      int64_t window) {
    static const char purpose;
    joined j = {.capacity = past[0]->shape.dim[2], .tokens = in->k->shape.dim[2]};
    if (past[1]->shape.dim[2] != j.capacity) wgnn_call_invalid(c, "the past key and the past value differ in length");
    if (c->trace->status) return;
    j.start = wgnn_heads_length(last, 1 - j.tokens);
    j.first = first_held(j.start, j.capacity, window);
    wgnn_lazy *kept = first_held(wgnn_heads_length(last, 1), j.capacity, window);
    // One query finds its whole window in the present. Of several, the first may need what the last has dropped.
    const bool single = j.tokens == 1;
    wgnn_lazy **heads[] = {&in->k, &in->v}, *first_key = single ? kept : j.first;
    for (int i = 0; i < 2; i++) {
        wgnn_lazy *all = wgnn_lazy_concat((wgnn_lazy *[]){past[i], *heads[i]}, 2, 2);
        c->out[1 + i] = wgnn_lazy_pick(all, 2, rows_from(&j, kept, j.capacity));
        *heads[i] = single ? c->out[1 + i] : wgnn_lazy_pick(all, 2, rows_from(&j, j.first, j.capacity + j.tokens));
    }
    wgnn_lazy **count = wgnn_trace_memo(c->trace, (wgnn_memo_key){&purpose, j.start, first_key});
    if (!*count) *count = wgnn_lazy_binary_scalar("add", wgnn_lazy_sub(j.start, first_key), (double)j.tokens);
    in->key_count = *count;
}
