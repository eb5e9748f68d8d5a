// Kernels that address elements by number or run along an axis in order. They take every type and any strides.
#ifndef WGNN_KERNELS_INDEX_H
#define WGNN_KERNELS_INDEX_H

#include "gpu/launch.h"
#include "kernels/tensor/expr.h"

// Positions along an axis. A negative one counts from the end. One out of range is never followed; if `fault` has a
// buffer, `code` is stored in it.
typedef struct wgnn_indices {
    wgnn_view view; // I32 or I64.
    wgnn_view fault;
    int32_t code;
} wgnn_indices;

// For kernels/index/position.wgsl: binds `view`, which is that of the indices rearranged, for an axis of that size.
void wgnn_launch_indices(wgnn_launch *l, const wgnn_indices *index, const wgnn_view *view, int64_t size);

// out[.., j, ..] = x[.., index[.., j, ..], ..]. All have one rank, and broadcast on the other axes. Only floats take an
// epilogue.
wgnn_status wgnn_plan_take(wgnn_plan *plan, const wgnn_view *x, int axis, const wgnn_indices *index,
                           const wgnn_sink *out, wgnn_error *err);

// A weighted sum along two axes at once, which gives every kind of resizing. For each axis in turn, each position of
// the output along it and each tap, the table has a position in x and the bits of an f32 weight.
typedef struct wgnn_resampling {
    int axis[2];
    int64_t taps[2];
} wgnn_resampling;
wgnn_status wgnn_plan_resample(wgnn_plan *plan, const wgnn_view *x, const wgnn_resampling *how, const wgnn_view *table,
                               const wgnn_sink *out, wgnn_error *err);

// The rest work along the middle one of three axes. `combine` is a function of kernels/tensor/functions.wgsl.
// Stores the updates in `target`, or with `combine` folds them into it in order. The index has the updates' shape.
wgnn_status wgnn_plan_put(wgnn_plan *plan, const wgnn_view *updates, const wgnn_indices *index, const char *combine,
                          const wgnn_view *target, wgnn_error *err);
// Running totals. One thread runs along each line.
wgnn_status wgnn_plan_scan(wgnn_plan *plan, const wgnn_view *x, const char *combine, const wgnn_view *out,
                           wgnn_error *err);
// The last of them alone, for integers, into a dense `out`. A workgroup takes each line.
wgnn_status wgnn_plan_total(wgnn_plan *plan, const wgnn_view *x, const char *combine, const wgnn_view *out,
                            wgnn_error *err);
// Gives, in a temporary, the I32 positions that put integer keys in rising order. Equal keys keep their order.
wgnn_status wgnn_plan_sort(wgnn_plan *plan, const wgnn_view *keys, wgnn_view *order, wgnn_error *err);

#endif
