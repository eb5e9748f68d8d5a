// Attention in one dispatch. The scores never reach device memory.
#ifndef WGNN_KERNELS_ATTENTION_H
#define WGNN_KERNELS_ATTENTION_H

#include "kernels/tensor/expr.h"

enum { WGNN_ATTENTION_FEATURES = 128 }; // The most that D and E can be.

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
    bool zero_if_masked; // A query whose every score is minus infinity gives zeros, rather than NaN.
} wgnn_attention_op;

wgnn_status wgnn_plan_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err);

#endif
