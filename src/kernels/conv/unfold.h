// Laying out the windows of a convolution as the columns of a matrix, as PyTorch's unfold does.
#ifndef WGNN_KERNELS_CONV_UNFOLD_H
#define WGNN_KERNELS_CONV_UNFOLD_H

#include "kernels/tensor/expr.h"
#include "kernels/tensor/window.h"

// out[n, c * taps + tap, position] = epilogue(x[n, c, position * stride + tap * dilation - pad_before]), or of zero in
// the padding. Taps and positions count row-major over the spatial axes. Any strides will do.
typedef struct wgnn_unfold_op {
    wgnn_view x;   // [N, C, input...]
    wgnn_sink out; // [N, C * taps, positions], with the positions that wgnn_window_output gives in floor mode.
    wgnn_window window;
} wgnn_unfold_op;

// Refuses a window that makes no sense, and an output of another shape.
wgnn_status wgnn_plan_unfold(wgnn_plan *plan, const wgnn_unfold_op *op, wgnn_error *err);

// The same windows as rows: x is [N, G, C, depth, height, width] and not empty, the window has three axes and its
// padding may be negative, and `rows` is [G, N, output..., taps, C].
wgnn_status wgnn_plan_unfold_rows(wgnn_plan *plan, const wgnn_view *x, const wgnn_window *window, const wgnn_view *rows,
                                  wgnn_error *err);

#endif
