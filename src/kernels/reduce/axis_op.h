// The one operation behind reduce.h, where tests can also choose its variant.
#ifndef WGNN_KERNELS_REDUCE_AXIS_OP_H
#define WGNN_KERNELS_REDUCE_AXIS_OP_H

#include "kernels/reduce/reduce.h"

typedef enum wgnn_axis_op_kind {
    WGNN_AXIS_OP_REDUCE,
    WGNN_AXIS_OP_SOFTMAX,
    WGNN_AXIS_OP_LOG_SOFTMAX,
    WGNN_AXIS_OP_NORMALIZE,
} wgnn_axis_op_kind;

typedef enum wgnn_axis_op_variant {
    WGNN_AXIS_OP_FASTEST,
    WGNN_AXIS_OP_SERIAL,      // A thread works by itself, with no barrier. For software adapters.
    WGNN_AXIS_OP_COOPERATIVE, // The threads of a workgroup share the work.
} wgnn_axis_op_variant;

typedef struct wgnn_axis_op {
    wgnn_axis_op_kind kind;
    wgnn_reduction how;   // For WGNN_AXIS_OP_REDUCE, which finds its axes from the sink.
    wgnn_normalize_op op; // The other kinds read x, out and axes.
    wgnn_axis_op_variant variant;
} wgnn_axis_op;

wgnn_status wgnn_plan_axis_op(wgnn_plan *plan, const wgnn_axis_op *task, wgnn_error *err);

#endif
