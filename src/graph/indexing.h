// The primitives that address elements by number, or run along one axis in order. They take every type.
#ifndef WGNN_GRAPH_INDEXING_H
#define WGNN_GRAPH_INDEXING_H

#include "graph/kernels.h"
#include "kernels/index/index.h"

// Their parameters are an axis, as an int, and a wgnn_resampling.
extern const wgnn_kernel wgnn_kernel_take, wgnn_kernel_take_checked, wgnn_kernel_resample;

// In the next three a negative index counts from the end, and one out of range fails the run.
// x and `index` have the same rank, and broadcast on the other axes: y[.., j, ..] = x[.., index[.., j, ..], ..].
wgnn_lazy *wgnn_lazy_take(wgnn_lazy *x, int axis, wgnn_lazy *index);
// The axes of `index` replace the axis of x.
wgnn_lazy *wgnn_lazy_gather(wgnn_lazy *x, int axis, wgnn_lazy *index);
// The reverse of taking: a copy of x with the updates stored, or combined in order by "add", "mul", "max" or "min".
// `index` broadcasts to the updates, which on the other axes are no larger than x.
wgnn_lazy *wgnn_lazy_put(wgnn_lazy *x, int axis, wgnn_lazy *index, wgnn_lazy *updates, const char *combine);
// Taking, for indices that the caller knows to be in range.
wgnn_lazy *wgnn_lazy_pick(wgnn_lazy *x, int axis, wgnn_lazy *index);
wgnn_lazy *wgnn_lazy_resample(wgnn_lazy *x, const wgnn_resampling *how, wgnn_lazy *table, const wgnn_shape *shape);
// Integers as they are, except that a zero among them fails the run.
wgnn_lazy *wgnn_lazy_divisor(wgnn_lazy *x);
// Adds `size` to the indices that are negative.
wgnn_lazy *wgnn_lazy_from_end(wgnn_lazy *index, int64_t size);

// Running totals under one of the functions above, and the last of them alone.
wgnn_lazy *wgnn_lazy_scan(wgnn_lazy *x, int axis, const char *combine);
wgnn_lazy *wgnn_lazy_total(wgnn_lazy *x, int axis, const char *combine);

// These give int32 positions. The sort is stable. The extreme, WGNN_REDUCE_MAX or MIN, leaves an axis of size 1.
wgnn_lazy *wgnn_lazy_sort(wgnn_lazy *x, int axis, bool descending);
wgnn_lazy *wgnn_lazy_arg_extreme(wgnn_lazy *x, int axis, wgnn_reduction extreme, bool last);
// The row-major positions at which a tensor of bools is true. Their number is read back, which ends a plan.
wgnn_lazy *wgnn_lazy_positions(wgnn_lazy *mask);
// From a list of such positions to a row of coordinates for each axis of the shape.
wgnn_lazy *wgnn_lazy_coordinates(wgnn_lazy *positions, const wgnn_shape *shape);

#endif
