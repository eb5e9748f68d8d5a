// The arithmetic of strides.
#include "kernels/tensor/view.h"
#include <stdlib.h>

// The axis that is `place` steps from the slowest in memory.
static int axis_at(int place, int rank, wgnn_order order) {
    if (order == WGNN_ROW_MAJOR || rank < 3 || place == 0) return place;
    return place == rank - 1 ? 1 : place + 1;
}

wgnn_view wgnn_view_dense(wgnn_buffer *buffer, wgnn_dtype type, const wgnn_shape *shape, wgnn_order order) {
    wgnn_view v = {.buffer = buffer, .type = type, .shape = *shape};
    int64_t stride = 1;
    for (int place = shape->rank - 1; place >= 0; place--) {
        const int axis = axis_at(place, shape->rank, order);
        v.stride[axis] = stride;
        stride *= wgnn_max(shape->dim[axis], 1);
    }
    return v;
}

wgnn_status wgnn_view_temporary(wgnn_plan *plan, wgnn_dtype type, const wgnn_shape *shape, wgnn_order order,
                                wgnn_view *out, wgnn_error *err) {
    const int64_t count = wgnn_shape_count(shape);
    if (count < 0 || count > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "a tensor of shape %s is over the limit of %d elements",
                         wgnn_shape_text(shape).text, WGNN_MAX_ELEMENTS);
    wgnn_buffer *buffer = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)count * wgnn_dtype_size(type), &buffer, err));
    *out = wgnn_view_dense(buffer, type, shape, order);
    return WGNN_OK;
}

wgnn_status wgnn_view_temporary_like(wgnn_plan *plan, const wgnn_view *like, wgnn_view *out, wgnn_error *err) {
    const wgnn_order order = wgnn_view_is_dense(like, WGNN_CHANNELS_LAST) ? WGNN_CHANNELS_LAST : WGNN_ROW_MAJOR;
    return wgnn_view_temporary(plan, WGNN_F32, &like->shape, order, out, err);
}

double wgnn_view_bytes(const wgnn_view *v) {
    double bytes = (double)wgnn_dtype_size(v->type);
    for (int i = 0; i < v->shape.rank; i++)
        if (v->stride[i]) bytes *= (double)v->shape.dim[i];
    return bytes;
}

static bool same_strides(const wgnn_view *a, const wgnn_view *b) {
    for (int i = 0; i < a->shape.rank; i++)
        if (a->shape.dim[i] > 1 && a->stride[i] != b->stride[i]) return false;
    return true;
}

bool wgnn_view_is_dense(const wgnn_view *v, wgnn_order order) {
    const wgnn_view dense = wgnn_view_dense(NULL, v->type, &v->shape, order);
    return same_strides(v, &dense);
}

bool wgnn_view_equal(const wgnn_view *a, const wgnn_view *b) {
    return wgnn_buffer_same(a->buffer, b->buffer) && a->type == b->type && a->offset == b->offset &&
           wgnn_shape_equal(&a->shape, &b->shape) && same_strides(a, b);
}

bool wgnn_view_overlaps(const wgnn_view *a, const wgnn_view *b) {
    const int64_t size_a = (int64_t)wgnn_dtype_size(a->type), size_b = (int64_t)wgnn_dtype_size(b->type);
    return wgnn_buffer_same(a->buffer, b->buffer) &&
           wgnn_max(a->offset * size_a, b->offset * size_b) <
               wgnn_min((a->offset + wgnn_view_count(a)) * size_a, (b->offset + wgnn_view_count(b)) * size_b);
}

void wgnn_view_span(const wgnn_view *v, int64_t *first, int64_t *end) {
    *first = v->offset;
    *end = v->offset + 1;
    for (int i = 0; i < v->shape.rank; i++) *(v->stride[i] < 0 ? first : end) += (v->shape.dim[i] - 1) * v->stride[i];
}

void wgnn_view_memory_order(const wgnn_view *v, int *axes) {
    int64_t magnitude[WGNN_MAX_RANK];
    for (int i = 0; i < v->shape.rank; i++) {
        magnitude[i] = v->shape.dim[i] > 1 ? llabs(v->stride[i]) : INT64_MAX;
        int place = i;
        for (; place > 0 && magnitude[axes[place - 1]] < magnitude[i]; place--) axes[place] = axes[place - 1];
        axes[place] = i;
    }
}

wgnn_view wgnn_view_permute(const wgnn_view *v, const int *axes) {
    wgnn_view out = *v;
    for (int i = 0; i < v->shape.rank; i++) {
        out.shape.dim[i] = v->shape.dim[axes[i]];
        out.stride[i] = v->stride[axes[i]];
    }
    return out;
}

wgnn_view wgnn_view_move_axis(const wgnn_view *v, int from, int to) {
    int axes[WGNN_MAX_RANK] = {0};
    for (int i = 0; i < v->shape.rank; i++) {
        const int rest = i > to ? i - 1 : i; // Its place among the axes that stay.
        axes[i] = i == to ? from : rest + (rest >= from);
    }
    return wgnn_view_permute(v, axes);
}

wgnn_view wgnn_view_slice(const wgnn_view *v, int axis, int64_t start, int64_t count, int64_t step) {
    wgnn_view out = *v;
    if (count > 0) out.offset += start * v->stride[axis];
    if (count > 1) out.stride[axis] *= step;
    out.shape.dim[axis] = count;
    return out;
}

wgnn_view wgnn_view_insert_axis(const wgnn_view *v, int axis) {
    wgnn_view out = *v;
    const int last = out.shape.rank++;
    out.shape.dim[last] = 1;
    out.stride[last] = 0;
    return wgnn_view_move_axis(&out, last, axis);
}

wgnn_view wgnn_view_split(const wgnn_view *v, int axis, int64_t outer) {
    wgnn_view out = wgnn_view_insert_axis(v, axis);
    out.shape.dim[axis] = outer;
    out.shape.dim[axis + 1] /= outer;
    out.stride[axis] = out.stride[axis + 1] * out.shape.dim[axis + 1];
    return out;
}

bool wgnn_view_broadcast(const wgnn_view *v, const wgnn_shape *shape, wgnn_view *out) {
    const int added = shape->rank - v->shape.rank;
    if (added < 0) return false;
    wgnn_view wide = {.buffer = v->buffer, .type = v->type, .shape = *shape, .offset = v->offset};
    for (int i = 0; i < v->shape.rank; i++) {
        if (v->shape.dim[i] == 1) continue;
        if (v->shape.dim[i] != shape->dim[added + i]) return false;
        wide.stride[added + i] = v->stride[i];
    }
    *out = wide;
    return true;
}

bool wgnn_view_reshape(const wgnn_view *v, const wgnn_shape *shape, wgnn_view *out) {
    if (wgnn_shape_count(shape) != wgnn_view_count(v) || wgnn_view_count(v) < 0) return false;
    wgnn_view shaped = wgnn_view_dense(v->buffer, v->type, shape, WGNN_ROW_MAJOR);
    shaped.offset = v->offset;
    // From the fastest axis up, each new axis is cut from a run of `left` evenly spaced elements, which grows by
    // taking in old axes for as long as they continue it.
    int old = v->shape.rank;
    int64_t left = 1, stride = 1;
    for (int i = wgnn_view_count(v) ? shape->rank - 1 : -1; i >= 0; i--) {
        while (left % shape->dim[i] != 0 && old > 0) {
            if (v->shape.dim[--old] == 1) continue;
            if (left == 1) stride = v->stride[old];
            if (v->stride[old] != stride * left) return false;
            left *= v->shape.dim[old];
        }
        shaped.stride[i] = stride;
        stride *= shape->dim[i];
        left /= shape->dim[i];
    }
    *out = shaped;
    return true;
}
