// The one operation behind reduce.h, where tests can also choose its variant.
#ifndef WGNN_KERNELS_FOLD_H
#define WGNN_KERNELS_FOLD_H

#include "kernels/reduce/reduce.h"

typedef enum wgnn_fold_kind {
    WGNN_FOLD_REDUCE,
    WGNN_FOLD_SOFTMAX,
    WGNN_FOLD_LOG_SOFTMAX,
    WGNN_FOLD_NORMALIZE,
} wgnn_fold_kind;

typedef enum wgnn_fold_variant {
    WGNN_FOLD_FASTEST,
    WGNN_FOLD_ALONE, // A thread works by itself, with no barrier. For software adapters.
    WGNN_FOLD_TEAMS, // The threads of a workgroup share the work.
} wgnn_fold_variant;

typedef struct wgnn_fold {
    wgnn_fold_kind kind;
    wgnn_reduction how;   // For WGNN_FOLD_REDUCE, which finds its axes from the sink.
    wgnn_normalize_op op; // The other kinds read x, out and axes.
    wgnn_fold_variant variant;
} wgnn_fold;

wgnn_status wgnn_plan_fold(wgnn_plan *plan, const wgnn_fold *fold, wgnn_error *err);

#endif
