// A tensor as kernels see it: a buffer read through strides. Layouts, transposes and slices are all just strides.
#ifndef WGNN_KERNELS_VIEW_H
#define WGNN_KERNELS_VIEW_H

#include "base/shape.h"
#include "gpu/plan.h"

// Kernels index with 32 bits.
#define WGNN_MAX_ELEMENTS INT32_MAX

typedef struct wgnn_view {
    wgnn_buffer *buffer; // Not owned.
    wgnn_dtype type;     // F32, F16 (if the adapter has it), F64, I32, I64 or U64. Narrower integers and bool are I32.
    wgnn_shape shape;
    int64_t offset;                // In elements, as the strides are.
    int64_t stride[WGNN_MAX_RANK]; // May be zero or negative.
} wgnn_view;

typedef enum wgnn_order {
    WGNN_ROW_MAJOR,
    WGNN_CHANNELS_LAST, // Axis 1 varies fastest. The shape is still [N, C, spatial...].
} wgnn_order;

wgnn_view wgnn_view_dense(wgnn_buffer *buffer, wgnn_dtype type, const wgnn_shape *shape, wgnn_order order);
// A dense view of a new temporary.
wgnn_status wgnn_view_temporary(wgnn_plan *plan, wgnn_dtype type, const wgnn_shape *shape, wgnn_order order,
                                wgnn_view *out, wgnn_error *err);
// An F32 one of the shape of `like`, and channels-last if that is.
wgnn_status wgnn_view_temporary_like(wgnn_plan *plan, const wgnn_view *like, wgnn_view *out, wgnn_error *err);

static inline int64_t wgnn_view_count(const wgnn_view *v) { return wgnn_shape_count(&v->shape); }
// The size of the distinct elements: a broadcast axis counts once.
double wgnn_view_bytes(const wgnn_view *v);
bool wgnn_view_is_dense(const wgnn_view *v, wgnn_order order);
bool wgnn_view_equal(const wgnn_view *a, const wgnn_view *b);
bool wgnn_view_overlaps(const wgnn_view *a, const wgnn_view *b); // Both are dense, in either order.
// The elements of the buffer from *first up to, but not including, *end hold the whole view, which is not empty.
void wgnn_view_span(const wgnn_view *v, int64_t *first, int64_t *end);
// The permutation that puts the axes in the order in which they lie in memory, with those of size 1 first.
void wgnn_view_memory_order(const wgnn_view *v, int *axes);

// Axis i of the result is axis axes[i] of v.
wgnn_view wgnn_view_permute(const wgnn_view *v, const int *axes);
// Takes one axis out and puts it back so that it is axis `to`.
wgnn_view wgnn_view_move_axis(const wgnn_view *v, int from, int to);
// Keeps the `count` positions start, start + step, ... of one axis.
wgnn_view wgnn_view_slice(const wgnn_view *v, int axis, int64_t start, int64_t count, int64_t step);
// Adds an axis of size 1 that becomes axis `axis`. The rank has to be below WGNN_MAX_RANK.
wgnn_view wgnn_view_insert_axis(const wgnn_view *v, int axis);
// Turns one axis into two, the first of size `outer`, which has to divide it. The rank has to be below WGNN_MAX_RANK.
wgnn_view wgnn_view_split(const wgnn_view *v, int axis, int64_t outer);
// For the next two, out may be v. NumPy's rule; false if v does not broadcast to the shape.
bool wgnn_view_broadcast(const wgnn_view *v, const wgnn_shape *shape, wgnn_view *out);
// The same elements in row-major order under another shape. False if strides cannot express that: copy first.
bool wgnn_view_reshape(const wgnn_view *v, const wgnn_shape *shape, wgnn_view *out);

#endif
