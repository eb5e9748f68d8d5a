// Kernels that look along whole axes of a float tensor with any strides. Their arithmetic is f32.
#ifndef WGNN_KERNELS_REDUCE_H
#define WGNN_KERNELS_REDUCE_H

#include "kernels/tensor/expr.h"

typedef enum wgnn_reduction {
    WGNN_REDUCE_SUM,
    WGNN_REDUCE_MEAN,
    WGNN_REDUCE_MAX,
    WGNN_REDUCE_MIN,
    WGNN_REDUCE_PRODUCT,
    WGNN_REDUCE_SUM_ABS,
    WGNN_REDUCE_SUM_SQUARES,
    WGNN_REDUCE_LOG_SUM_EXP,
} wgnn_reduction;

// The sink has the rank of x, with size 1 on the axes to reduce.
wgnn_status wgnn_plan_reduce(wgnn_plan *plan, wgnn_reduction how, const wgnn_view *x, const wgnn_sink *out,
                             wgnn_error *err);
// The gradient of broadcasting: `out` broadcasts to the shape of x, and gets or accumulates the sums. With no buffer
// in it, this does nothing.
wgnn_status wgnn_plan_sum(wgnn_plan *plan, const wgnn_view *x, const wgnn_view *out, bool accumulate, wgnn_error *err);
// The same for the values of an expression over the shape of `like`, which are not all stored on the way.
wgnn_status wgnn_plan_sum_of(wgnn_plan *plan, const wgnn_expr *e, const wgnn_view *like, const wgnn_view *out,
                             bool accumulate, wgnn_error *err);

// For the next two the sink has the shape of x, and bit i of `axes` selects axis i.
wgnn_status wgnn_plan_softmax(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, bool logarithm, const wgnn_sink *out,
                              wgnn_error *err);

// (x - mean) / sqrt(variance + epsilon) over the axes: layer, instance, group and training batch norm. A scale and a
// shift are part of the epilogue.
typedef struct wgnn_normalize_op {
    wgnn_view x;
    wgnn_sink out; // With no buffer, only the statistics are computed.
    uint32_t axes;
    float epsilon;
    bool uncentred; // Take the mean as zero, which gives RMS norm.
    // Optional F32 outputs with size 1 on the axes; no buffer means not wanted. The variance is the biased one.
    wgnn_view mean, variance;
    wgnn_view factor; // 1 / sqrt(variance + epsilon), also where the variance overflows. Not together with `out`.
} wgnn_normalize_op;

wgnn_status wgnn_plan_normalize(wgnn_plan *plan, const wgnn_normalize_op *op, wgnn_error *err);

#endif
