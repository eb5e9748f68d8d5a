// The main loop behind matmuls and implicit-GEMM convolutions: out = epilogue(A B), in batches.
#ifndef WGNN_KERNELS_GEMM_MAIN_LOOP_H
#define WGNN_KERNELS_GEMM_MAIN_LOOP_H

#include "kernels/gemm/gemm.h"
#include "kernels/tensor/window.h"

// Both operands start with the same two batch axes, and may have any strides. No size is 0.
typedef struct wgnn_gemm_problem {
    wgnn_view a;   // [B0, B1, M, K], or with a window [B0, B1, images, C, input...]
    wgnn_view b;   // [B0, B1, K, N], or with a window [B0, B1, window..., C, N]
    wgnn_sink out; // Its rows run over B0, B1 and M, which with a window is images and then output positions.
    // Rank 0 for none. Padding may be negative here.
    wgnn_window window;
    int64_t output[WGNN_MAX_SPATIAL];
    // The product is with the transpose of that A, which is then read along M. K runs over A's rows, and the sink's
    // rows over A's columns: with a window, the taps and then C rounded up to 4. B is [B0, B1, the axes of K..., N].
    bool transposed_a;
    // If B is packed, `b` gives only its shape. The columns are those of one B for all batches, or of B1 side by side.
    wgnn_packing packing;
    wgnn_view words;
    wgnn_prologue prologue;
    bool exact, shared_b; // As in wgnn_gemm_op.
    wgnn_int8_product int8;
    wgnn_buffer *only_if; // NULL, or a word that is 0 in the runs that are to skip this, which are expected to be most.
    const char *variant;  // NULL: the fastest.
} wgnn_gemm_problem;

wgnn_status wgnn_plan_main_loop(wgnn_plan *plan, const wgnn_gemm_problem *problem, wgnn_error *err);

#endif
