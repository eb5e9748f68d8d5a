// Flash attention, with an online softmax. The scores never reach device memory.
#ifndef WGNN_KERNELS_ATTENTION_H
#define WGNN_KERNELS_ATTENTION_H

#include "kernels/tensor/expr.h"

enum { WGNN_ATTENTION_FEATURES = 256 }; // The most that D and E can be.
#define WGNN_ATTENTION_MASK (-1e30)     // A bias below this swallows any ordinary score.

// How scores are made, and which keys a query sees. The queries' places end at the last valid key, plus `shift`.
typedef struct wgnn_attention_params {
    float scale;
    float softcap;       // Unless it is 0, a scaled product s becomes softcap * tanh(s / softcap) before the bias.
    bool causal;         // A query sees no key after its place.
    int64_t window;      // Unless it is 0, it sees no key so far before its place, or farther.
    int64_t shift;       // This and the window are within the number of keys and queries.
    bool zero_if_masked; // A query that sees no key, or whose every score is minus infinity, gives zeros and not NaN.
    bool zero_if_nan;    // So does one with a score that is NaN.
    bool mask_replaces;  // A bias below WGNN_ATTENTION_MASK takes the place of its score, be that huge or NaN.
} wgnn_attention_params;

// out = epilogue(softmax(scale q k^T + bias) v). Any strides will do, and the batch axes broadcast to the output's:
// grouped heads are a last batch axis that k and v lack. The scores and sums are f32.
typedef struct wgnn_attention_op {
    wgnn_view q;    // [batch..., M, D]
    wgnn_view k;    // [batch..., N, D]
    wgnn_view v;    // [batch..., N, E]
    wgnn_view bias; // Broadcasts to [batch..., M, N]. This and the next are absent if they have no buffer.
    // I32, which broadcasts to [batch..., 1, 1]: how many keys are valid. Nothing past them reaches the result or
    // takes any time.
    wgnn_view key_count;
    wgnn_sink out; // [batch..., M, E]
    wgnn_attention_params params;
    bool half; // The products may be f16.
} wgnn_attention_op;

wgnn_status wgnn_plan_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err);

#endif
