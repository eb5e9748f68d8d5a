// Convolution in one to three dimensions.
#ifndef WGNN_KERNELS_CONV_H
#define WGNN_KERNELS_CONV_H

#include "kernels/gemm/gemm.h"
#include "kernels/tensor/window.h"

// Any strides will do, and channels-last is fastest. Sums are f32. If x or the output is F16 the multiplications may be
// too, whatever the type of w. A bias is part of the epilogue. The output's shape says how many windows there are, so
// pad_after is not read; the caller has checked that all the shapes agree.
typedef struct wgnn_conv_op {
    wgnn_view x;   // [N, C, input...]
    wgnn_view w;   // [M, C / groups, window...], or when transposed [C, M / groups, window...]
    wgnn_sink out; // [N, M, output...]
    wgnn_window window;
    int64_t groups;
    const char *algorithm; // NULL: the fastest. One that is named and does not apply is an error.
    const char *variant;   // Of the algorithm's kernel, for tests and measurements. NULL: the fastest.
    // For implicit GEMM alone, which then has to be named. With packed weights, `w` gives only their shape; the rows of
    // the packed matrix are the taps, each with a group's channels rounded up to 4.
    wgnn_packing packing;
    wgnn_view words;
    wgnn_prologue prologue;
    bool exact;             // As in wgnn_gemm_op.
    wgnn_int8_product int8; // That takes one group. Padding stands for the zero point.
    // For wgnn_conv_with_fallback: one word that a transform sets if an input is extreme, and without which implicit
    // GEMM does nothing.
    wgnn_buffer *extreme;
} wgnn_conv_op;

wgnn_status wgnn_plan_conv(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err);
wgnn_status wgnn_plan_conv_transposed(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err);

// An algorithm is given an operation whose output is not empty and whose sink is prepared.
typedef struct wgnn_conv_algorithm {
    const char *name;
    // NULL if the operation is in its domain, and otherwise the reason: "needs a 3x3 kernel".
    const char *(*refuses)(const wgnn_caps *caps, const wgnn_conv_op *op);
    // Whether it is expected to beat the rows after it. NULL: it is chosen only by name, or by the tuner.
    bool (*is_preferred)(const wgnn_caps *caps, const wgnn_conv_op *op);
    wgnn_status (*plan)(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err);
    bool mixes_windows; // An input can spoil outputs whose windows do not have it.
} wgnn_conv_algorithm;

// Plans an algorithm that mixes windows, followed by implicit GEMM for the runs in which an input is NaN, infinite or
// very large. The epilogue may not read the output.
wgnn_status wgnn_conv_with_fallback(wgnn_plan *plan, const wgnn_conv_algorithm *algorithm, const wgnn_conv_op *op,
                                    wgnn_error *err);

// Ends with NULL. The last, implicit GEMM, takes everything.
extern const wgnn_conv_algorithm *const wgnn_conv_algorithms[];

#endif
