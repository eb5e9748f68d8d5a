// The primitives that only rearrange elements.
#include "graph/lazy.h"
#include <string.h>

int64_t wgnn_shape_product(const wgnn_shape *shape, int first, int end) {
    int64_t product = 1;
    for (int i = first; i < end; i++) product *= shape->dim[i];
    return product;
}

bool wgnn_lazy_view(const wgnn_lazy *x, const wgnn_view *of, wgnn_view *out) {
    switch (x->kind) {
    case WGNN_LAZY_RESHAPE: return wgnn_view_reshape(of, &x->shape, out);
    case WGNN_LAZY_PERMUTE: *out = wgnn_view_permute(of, x->axes); return true;
    case WGNN_LAZY_SLICE: *out = wgnn_view_slice(of, x->axis, x->start, x->shape.dim[x->axis], x->step); return true;
    default: return wgnn_view_broadcast(of, &x->shape, out);
    }
}

wgnn_lazy *wgnn_lazy_reshape(wgnn_lazy *x, const wgnn_shape *shape) {
    wgnn_trace *t = x->trace;
    if (wgnn_shape_count(shape) != x->count)
        return wgnn_trace_fail(t, WGNN_INVALID, "a tensor of shape %s cannot take the shape %s",
                               wgnn_shape_text(&x->shape).text, wgnn_shape_text(shape).text);
    if (wgnn_shape_equal(&x->shape, shape)) return x;
    if (x->kind == WGNN_LAZY_RESHAPE) return wgnn_lazy_reshape(x->arg[0], shape);
    if (x->kind == WGNN_LAZY_HOST) {
        wgnn_lazy *same = wgnn_lazy_host(t, x->type, shape, x->data);
        same->key = x->key;
        return same;
    }
    wgnn_lazy *y = wgnn_lazy_new(t, WGNN_LAZY_RESHAPE, x->type, shape, &x, 1);
    return y ? wgnn_lazy_done(y) : &t->failed;
}

wgnn_lazy *wgnn_lazy_permute(wgnn_lazy *x, const int *axes) {
    wgnn_shape shape = x->shape;
    int from[WGNN_MAX_RANK] = {0};
    bool moves = false;
    for (int i = 0; i < shape.rank; i++) {
        shape.dim[i] = x->shape.dim[axes[i]];
        from[i] = x->kind == WGNN_LAZY_PERMUTE ? x->axes[axes[i]] : axes[i];
        moves |= from[i] != i;
    }
    if (x->kind == WGNN_LAZY_PERMUTE) x = x->arg[0];
    if (!moves) return x;
    wgnn_lazy *y = wgnn_lazy_new(x->trace, WGNN_LAZY_PERMUTE, x->type, &shape, &x, 1);
    if (!y) return &x->trace->failed;
    memcpy(y->axes, from, sizeof from);
    return wgnn_lazy_done(y);
}

wgnn_lazy *wgnn_lazy_slice(wgnn_lazy *x, int axis, int64_t start, int64_t count, int64_t step) {
    if (x->trace->status || (count == x->shape.dim[axis] && (step == 1 || count < 2))) return x;
    const int64_t size = x->shape.dim[axis], last = count > 1 ? start + (count - 1) * step : start;
    if (count > 0 && (wgnn_min(start, last) < 0 || wgnn_max(start, last) >= size))
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "axis %d of the shape %s is too short", axis,
                               wgnn_shape_text(&x->shape).text);
    wgnn_shape shape = x->shape;
    shape.dim[axis] = count;
    wgnn_lazy *y = wgnn_lazy_new(x->trace, WGNN_LAZY_SLICE, x->type, &shape, &x, 1);
    if (!y) return &x->trace->failed;
    y->axis = axis;
    y->start = start;
    y->step = step;
    return wgnn_lazy_done(y);
}

wgnn_lazy *wgnn_lazy_expand(wgnn_lazy *x, const wgnn_shape *shape) {
    wgnn_shape both;
    if (!wgnn_shape_broadcast(&x->shape, shape, &both) || !wgnn_shape_equal(&both, shape))
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "the shape %s does not broadcast to %s",
                               wgnn_shape_text(&x->shape).text, wgnn_shape_text(shape).text);
    if (wgnn_shape_count(shape) == x->count) return wgnn_lazy_reshape(x, shape);
    if (x->kind == WGNN_LAZY_EXPAND) x = x->arg[0];
    wgnn_lazy *y = wgnn_lazy_new(x->trace, WGNN_LAZY_EXPAND, x->type, shape, &x, 1);
    if (!y) return &x->trace->failed;
    // Left as a view, so that a filled tensor stays one number.
    return y->count ? y : wgnn_lazy_done(y);
}

wgnn_lazy *wgnn_lazy_move_axis(wgnn_lazy *x, int from, int to) {
    if (x->trace->status) return x;
    int axes[WGNN_MAX_RANK] = {0};
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        if (next == from) next++;
        axes[i] = i == to ? from : next++;
    }
    return wgnn_lazy_permute(x, axes);
}

wgnn_lazy *wgnn_lazy_regroup(wgnn_lazy *x, int first, int count, const wgnn_shape *with) {
    wgnn_shape shape = {.rank = x->shape.rank - count + with->rank};
    if (!wgnn_trace_need_axes(x->trace, shape.rank)) return &x->trace->failed;
    for (int i = 0; i < shape.rank; i++) {
        const int inside = i - first;
        shape.dim[i] = inside < 0            ? x->shape.dim[i]
                       : inside < with->rank ? with->dim[inside]
                                             : x->shape.dim[i - with->rank + count];
    }
    return wgnn_lazy_reshape(x, &shape);
}

wgnn_lazy *wgnn_lazy_merge(wgnn_lazy *x, int first, int count) {
    return wgnn_lazy_regroup(x, first, count, &WGNN_SHAPE(wgnn_shape_product(&x->shape, first, first + count)));
}

wgnn_lazy *wgnn_lazy_squeeze(wgnn_lazy *x, int axis) { return wgnn_lazy_regroup(x, axis, 1, &(wgnn_shape){0}); }

wgnn_lazy *wgnn_lazy_align(wgnn_lazy *x, int axis, int rank) {
    if (!wgnn_trace_need_axes(x->trace, rank)) return &x->trace->failed;
    if (axis < 0 || axis + x->shape.rank > rank)
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "a tensor of shape %s does not fit from axis %d of %d",
                               wgnn_shape_text(&x->shape).text, axis, rank);
    wgnn_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) shape.dim[i] = i >= axis && i < axis + x->shape.rank ? x->shape.dim[i - axis] : 1;
    return wgnn_lazy_reshape(x, &shape);
}

// One slice for two that lie side by side in a tensor, as a CSP network's do. NULL for any others.
static wgnn_lazy *rejoined(const wgnn_lazy *a, const wgnn_lazy *b, int axis) {
    if (a->kind != WGNN_LAZY_SLICE || b->kind != WGNN_LAZY_SLICE || a->arg[0] != b->arg[0]) return NULL;
    if (a->axis != axis || b->axis != axis || a->step != 1 || b->step != 1) return NULL;
    if (a->symbolic || b->symbolic || a->start + a->shape.dim[axis] != b->start) return NULL;
    return wgnn_lazy_slice(a->arg[0], axis, a->start, a->shape.dim[axis] + b->shape.dim[axis], 1);
}

wgnn_lazy *wgnn_lazy_concat(wgnn_lazy *const *parts, size_t count, int axis) {
    wgnn_trace *t = parts[0]->trace;
    wgnn_lazy **kept = wgnn_trace_list(t, (int64_t)count);
    if (!kept) return &t->failed;
    const wgnn_lazy *model = parts[0];
    for (size_t i = 0; i < count && !model->count; i++)
        if (parts[i]->count && parts[i]->shape.rank > axis) model = parts[i];
    wgnn_shape shape = model->shape;
    size_t kept_count = 0;
    int64_t length = 0;
    for (size_t i = 0; i < count; i++) {
        if (!parts[i]->count && model->count) continue;
        shape.dim[axis] = parts[i]->shape.dim[axis];
        if (!wgnn_shape_equal(&shape, &parts[i]->shape) || parts[i]->type != model->type)
            return wgnn_trace_fail(t, WGNN_INVALID, "%s %s and %s %s cannot be joined along axis %d",
                                   wgnn_dtype_name(model->type), wgnn_shape_text(&model->shape).text,
                                   wgnn_dtype_name(parts[i]->type), wgnn_shape_text(&parts[i]->shape).text, axis);
        length = wgnn_min(length + shape.dim[axis], INT64_MAX / 2);
        wgnn_lazy *both = kept_count && t->rewrites ? rejoined(kept[kept_count - 1], parts[i], axis) : NULL;
        kept_count += !both;
        kept[kept_count - 1] = both ? both : parts[i];
    }
    if (kept_count == 1) return kept[0];
    shape.dim[axis] = length;
    wgnn_lazy *y = wgnn_lazy_new(t, WGNN_LAZY_CONCAT, model->type, &shape, kept, kept_count);
    if (!y) return &t->failed;
    y->axis = axis;
    return wgnn_lazy_done(y);
}

wgnn_lazy *wgnn_lazy_pad(wgnn_lazy *x, int axis, int64_t before, int64_t after, wgnn_lazy *value) {
    if (!before && !after) return x;
    value = wgnn_lazy_cast(wgnn_lazy_reshape(value, &(wgnn_shape){0}), x->type);
    wgnn_shape first = x->shape, last = x->shape;
    first.dim[axis] = before;
    last.dim[axis] = after;
    return wgnn_lazy_concat((wgnn_lazy *[]){wgnn_lazy_expand(value, &first), x, wgnn_lazy_expand(value, &last)}, 3,
                            axis);
}
