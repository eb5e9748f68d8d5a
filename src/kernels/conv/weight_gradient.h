// The gradient of a convolution's weights. That of its input is a transposed convolution.
#ifndef WGNN_KERNELS_CONV_WEIGHT_GRADIENT_H
#define WGNN_KERNELS_CONV_WEIGHT_GRADIENT_H

#include "kernels/tensor/view.h"
#include "kernels/tensor/window.h"

// Types and strides are as for wgnn_conv_op, and the caller has checked that all the shapes agree.
typedef struct wgnn_weight_gradient_op {
    wgnn_view x;  // [N, C, input...]
    wgnn_view dy; // [N, M, output...]
    wgnn_view dw; // [M, C / groups, window...]
    wgnn_window window;
    int64_t groups;
    bool accumulate;
} wgnn_weight_gradient_op;

wgnn_status wgnn_plan_weight_gradient(wgnn_plan *plan, const wgnn_weight_gradient_op *op, wgnn_error *err);

#endif
