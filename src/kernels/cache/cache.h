// Writing the keys and values of new tokens: rotary position embedding, and appending to a KV cache.
#ifndef WGNN_KERNELS_CACHE_H
#define WGNN_KERNELS_CACHE_H

#include "kernels/index/index.h"

typedef struct wgnn_rotation {
    int64_t features; // The first so many are turned, in pairs. The rest pass through.
    bool interleaved; // A pair is two neighbours, rather than one from each half.
} wgnn_rotation;

// out[b, h, position[b] + i, :] = rotate(x[b, h, i, :]). Any strides will do, and without a rotation any type.
typedef struct wgnn_append_op {
    wgnn_view x, out;
    wgnn_view position; // I32, with one element or one for each b; a negative one writes nothing. No buffer means 0.
    wgnn_rotation rotation;
    wgnn_view cosine, sine; // They broadcast to x, but for the last axis, which counts the turned features or pairs.
} wgnn_append_op;

wgnn_status wgnn_plan_append(wgnn_plan *plan, const wgnn_append_op *op, wgnn_error *err);
// Copies a list of positions to I32. One that is not from 0 to `last` becomes -1, and is reported.
wgnn_status wgnn_plan_check_positions(wgnn_plan *plan, const wgnn_indices *positions, int64_t last,
                                      const wgnn_view *out, wgnn_error *err);

#endif
