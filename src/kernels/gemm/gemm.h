// GEMM: batched matrix multiplication with an epilogue.
#ifndef WGNN_KERNELS_GEMM_H
#define WGNN_KERNELS_GEMM_H

#include "kernels/quantized/packed.h"
#include "kernels/tensor/window.h"

// Multiplication of bytes, by tensor cores or dot products, which the device has to have. Both operands are I8, and B
// is one matrix. The product is (A - a_zero) B, exact in 32 bits. The output may be I32.
typedef struct wgnn_int8_product {
    bool on;
    int a_zero;
} wgnn_int8_product;

// A depthwise convolution and an activation, which a 1x1 convolution applies to its input as it loads it. That takes
// one group, a stride of 1 without padding, and a multiple of 8 channels.
typedef struct wgnn_prologue {
    wgnn_view filters; // A dense F32 [taps + 1, C], whose last row is the bias. Without a buffer, there is no prologue.
    wgnn_window window;     // One of a single tap has a stride of 1 and no padding too.
    const char *activation; // "same", "clip", or an elementwise function of one argument.
    float low, high;        // For "clip".
} wgnn_prologue;

static inline int64_t wgnn_prologue_taps(const wgnn_prologue *p) {
    return p->filters.buffer ? p->filters.shape.dim[0] - 1 : 0;
}

// out = epilogue(a b). Any strides will do, so a transpose is a view. Sums are f32. If `a` or the output is F16
// the multiplications may be too, whatever the type of `b`; otherwise they are f32.
typedef struct wgnn_gemm_op {
    wgnn_view a;          // [batch..., M, K]; the batch axes broadcast to the output's.
    wgnn_view b;          // [batch..., K, N]
    wgnn_sink out;        // [batch..., M, N]
    const char *variant;  // Of the main loop, for tests and measurements. NULL: the fastest.
    wgnn_packing packing; // If it has bits, `b` is the words of one packed matrix.
    // The operands hold integers from -255 to 255, and their sums are exact in 32 bits. The output may then be I32.
    bool exact;
    wgnn_int8_product int8;
    bool shared_b;     // The matrix-vector kernel reads it too, so no other layout of it may be kept.
    bool transposed_a; // `a` lies in memory with M fastest, and is to be read that way.
} wgnn_gemm_op;

wgnn_status wgnn_plan_gemm(wgnn_plan *plan, const wgnn_gemm_op *op, wgnn_error *err);

#endif
