// The kernels of a training loop that are not gradients: dropout, and the steps of optimisers.
#ifndef WGNN_KERNELS_TRAIN_H
#define WGNN_KERNELS_TRAIN_H

#include "kernels/tensor/view.h"

// x and y have one shape, and each is dense in either order.
typedef struct wgnn_dropout_op {
    wgnn_view x, y;
    wgnn_view step; // An I32 scalar, optional.
    float probability;
    uint32_t seed;
    bool accumulate;
} wgnn_dropout_op;

wgnn_status wgnn_plan_dropout(wgnn_plan *plan, const wgnn_dropout_op *op, wgnn_error *err);

// AdamW if there is a second moment, and otherwise SGD, whose first moment is its optional velocity. The moments are
// F32, and dense in the same order as w.
typedef struct wgnn_optimizer_op {
    wgnn_view w, dw, first_moment, second_moment;
    wgnn_view step;                     // An I32 scalar, for AdamW.
    wgnn_view schedule, gradient_scale; // Scalars, optional.
    float learning_rate, weight_decay;
    float beta1, beta2, epsilon; // SGD's momentum is beta1.
    bool nesterov;
} wgnn_optimizer_op;

wgnn_status wgnn_plan_optimizer(wgnn_plan *plan, const wgnn_optimizer_op *op, wgnn_error *err);

#endif
