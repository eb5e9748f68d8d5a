// What the operators of attention share. Tensors are [batch, heads, tokens, features].
#ifndef WGNN_OPS_HEADS_H
#define WGNN_OPS_HEADS_H

#include "graph/decoding.h"
#include "ops/op.h"

// From [batch, tokens, heads * features], unless it has four axes already. The attribute gives the heads.
wgnn_lazy *wgnn_heads_split(wgnn_call *c, wgnn_lazy *x, const char *attribute);
wgnn_lazy *wgnn_heads_join(wgnn_lazy *x);
// Rotary position embedding by the rows of two tables [positions, pairs]. The positions are [batch or 1, tokens].
wgnn_lazy *wgnn_heads_rotate(wgnn_call *c, wgnn_lazy *x, wgnn_lazy *cosines, wgnn_lazy *sines, wgnn_lazy *positions,
                             const wgnn_rotation *rotation);
// The int32 positions [batch or 1, tokens] that count up from `first`, which has one number or one for each row.
wgnn_lazy *wgnn_heads_positions(wgnn_lazy *first, int64_t tokens);
// A list of lengths plus a number, as int32 and at least 0. Every layer that asks gets the same tensor.
wgnn_lazy *wgnn_heads_length(wgnn_lazy *lengths, int64_t more);
// 0 where a mask of bools is true, and minus infinity elsewhere.
wgnn_lazy *wgnn_heads_bias(wgnn_lazy *allowed);

// Adds the new keys and values to a sliding cache of four axes, whose capacity is at least the window, and gives it as
// outputs 1 and 2. `last` is each row's total length, less one. `in` is left with the keys that the queries may see.
void wgnn_heads_slide(wgnn_call *c, wgnn_attention_inputs *in, wgnn_lazy *const *past, wgnn_lazy *last, int64_t window);

// The steps of attention that an operator may have as an output.
typedef struct wgnn_scores {
    wgnn_lazy *scaled, *capped, *biased, *weights;
} wgnn_scores;

// Here k is like v, and both may have fewer heads than q. A bias that is narrower than the keys masks the rest. A query
// that sees no key gives zeros. With `scores`, the steps are spelled out.
wgnn_lazy *wgnn_heads_attend(wgnn_call *c, wgnn_attention_inputs in, wgnn_attention_params params, wgnn_scores *scores);

#endif
