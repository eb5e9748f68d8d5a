// Max and average pooling in one to three dimensions.
#ifndef WGNN_KERNELS_POOL_H
#define WGNN_KERNELS_POOL_H

#include "kernels/tensor/expr.h"
#include "kernels/tensor/window.h"

typedef struct wgnn_pool_op {
    wgnn_view x;   // [N, C, input...], with any strides.
    wgnn_sink out; // [N, C, output...]; its shape says how many windows there are.
    wgnn_window window;
    bool average;
    bool count_padding;  // The divisor of an average includes the cells in the padding.
    const char *variant; // "looped", "unrolled" or "tiled", for tests and measurements. NULL: the fastest.
} wgnn_pool_op;

wgnn_status wgnn_plan_pool(wgnn_plan *plan, const wgnn_pool_op *op, wgnn_error *err);
// For an op whose output is dy, with no epilogue. Of x, an average reads only the shape and the strides.
wgnn_status wgnn_plan_pool_gradient(wgnn_plan *plan, const wgnn_pool_op *op, const wgnn_view *dx, bool accumulate,
                                    wgnn_error *err);

#endif
