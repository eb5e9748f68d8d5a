// Flash attention: one dispatch, with an online softmax. The scores never reach device memory.
#ifndef WGNN_KERNELS_ATTENTION_H
#define WGNN_KERNELS_ATTENTION_H

#include "kernels/tensor/expr.h"

enum { WGNN_ATTENTION_FEATURES = 128 }; // The most that D and E can be.
#define WGNN_ATTENTION_MASK (-1e30)     // A bias below this swallows any ordinary score.

// out = epilogue(softmax(scale q k^T + bias) v). Any strides will do, and the batch axes broadcast to the output's.
// The scores and sums are f32. The epilogue has room for three operands.
typedef struct wgnn_attention_op {
    wgnn_view q;    // [batch..., M, D]
    wgnn_view k;    // [batch..., N, D]
    wgnn_view v;    // [batch..., N, E]
    wgnn_view bias; // Broadcasts to [batch..., M, N]. Absent if it has no buffer.
    wgnn_sink out;  // [batch..., M, E]
    float scale;
    bool half;           // The products may be f16.
    bool zero_if_masked; // A query whose softmax is NaN, as when every score is minus infinity, gives zeros.
    bool mask_replaces;  // A bias below WGNN_ATTENTION_MASK takes the place of its score, be that huge or NaN.
} wgnn_attention_op;

wgnn_status wgnn_plan_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err);

#endif
