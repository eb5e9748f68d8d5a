// Pooling, and its reverse.
#include "graph/quantized.h"
#include "ops/window.h"

static wgnn_lazy *pool(wgnn_call *c, wgnn_lazy *x, wgnn_pool_params *p) {
    p->window = wgnn_call_window(c, NULL);
    const wgnn_shape shape = wgnn_call_slide(c, &p->window);
    return wgnn_lazy_pool(x, p, &shape);
}

static wgnn_lazy *average_pool(wgnn_call *c) {
    return pool(c, c->in[0],
                &(wgnn_pool_params){.average = true, .count_padding = wgnn_call_int(c, "count_include_pad", 0)});
}

// Every cell of each window along one axis, merged into the first axis, with `outside` in the padding.
static wgnn_lazy *unfold_axis(wgnn_lazy *x, int axis, const wgnn_window_axis *a, int64_t count, double outside) {
    const int64_t needed = (count - 1) * a->stride + wgnn_window_span(a) - a->pad_before - x->shape.dim[axis];
    x = wgnn_lazy_pad(x, axis, a->pad_before, wgnn_max(needed, 0), wgnn_lazy_like(x, outside));
    wgnn_lazy *cell =
        wgnn_lazy_binary_scalar("mul", wgnn_lazy_iota(x->trace, WGNN_I32, a->size, 0, 2), (double)a->dilation);
    wgnn_lazy *start =
        wgnn_lazy_binary_scalar("mul", wgnn_lazy_iota(x->trace, WGNN_I32, count, 1, 2), (double)a->stride);
    return wgnn_lazy_merge(wgnn_lazy_move_axis(wgnn_lazy_gather(x, axis, wgnn_lazy_add(cell, start)), axis, 1), 0, 2);
}

static wgnn_lazy *unfold(wgnn_lazy *x, const wgnn_window *w, const wgnn_shape *output, double outside) {
    x = wgnn_lazy_unsqueeze(x, 0);
    for (int i = 0; i < w->rank; i++) x = unfold_axis(x, 3 + i, &w->axis[i], output->dim[2 + i], outside);
    return x;
}

// The place in the whole input of the first cell of each window that holds the maximum.
static wgnn_lazy *max_pool_indices(wgnn_call *c, wgnn_lazy *x, const wgnn_window *w, const wgnn_shape *output) {
    wgnn_shape stored = x->shape;
    int axes[WGNN_MAX_RANK] = {0, 1};
    const bool column_major = wgnn_call_int(c, "storage_order", 0);
    for (int i = 2; i < stored.rank; i++) {
        axes[i] = column_major ? stored.rank + 1 - i : i;
        stored.dim[i] = x->shape.dim[axes[i]];
    }
    wgnn_lazy *place = wgnn_lazy_reshape(wgnn_lazy_iota(c->trace, WGNN_I32, x->count, 0, 1), &stored);
    place = unfold(wgnn_lazy_permute(place, axes), w, output, -1);
    // Sort keys, because the padding has to lose even to minus infinity.
    wgnn_lazy *keys = wgnn_lazy_call("sort_key", WGNN_I32, x, NULL, NULL);
    wgnn_lazy *first = wgnn_lazy_arg_extreme(unfold(keys, w, output, INT32_MIN), 0, WGNN_REDUCE_MAX, false);
    return wgnn_lazy_cast(wgnn_lazy_squeeze(wgnn_lazy_pick(place, 0, first), 0), WGNN_I64);
}

static wgnn_lazy *max_pool(wgnn_call *c) {
    const wgnn_dtype type = c->in[0]->type;
    const bool is_codes = type == WGNN_U8 || type == WGNN_I8;
    wgnn_lazy *x = is_codes ? wgnn_lazy_from_codes(c->in[0]) : c->in[0];
    wgnn_pool_params p = {0};
    wgnn_lazy *y = pool(c, x, &p);
    WGNN_CALL_CHECK(c);
    if (wgnn_call_wants(c, 1)) c->out[1] = max_pool_indices(c, x, &p.window, &y->shape);
    return is_codes ? wgnn_lazy_to_codes(y, type) : wgnn_lazy_cast(y, type);
}

static wgnn_lazy *global_pool(wgnn_call *c) {
    return wgnn_lazy_reduce(c->in[0], (wgnn_reduction)c->node->op->number[0], wgnn_axes_from(c->in[0], 2));
}

// The coordinate along one axis of row-major positions in a shape.
static wgnn_lazy *coordinate(wgnn_lazy *positions, const wgnn_shape *shape, int axis) {
    wgnn_lazy *rows =
        wgnn_lazy_binary_scalar("div", positions, (double)wgnn_shape_product(shape, axis + 1, shape->rank));
    return axis ? wgnn_lazy_binary_scalar("mod", rows, (double)shape->dim[axis]) : rows;
}

// Whether every index, counted in that shape, lies in the window that it stands for.
static wgnn_lazy *lie_in_windows(wgnn_lazy *index, const wgnn_window *w, const wgnn_shape *shape) {
    wgnn_lazy *all = wgnn_lazy_scalar(index->trace, WGNN_BOOL, 1);
    for (int i = 0; i < shape->rank; i++) {
        const wgnn_window_axis a = i < 2 ? (wgnn_window_axis){.size = 1, .stride = 1} : w->axis[i - 2];
        wgnn_lazy *window = wgnn_lazy_iota(index->trace, index->type, index->shape.dim[i], i, shape->rank);
        wgnn_lazy *at =
            wgnn_lazy_sub(coordinate(index, shape, i), wgnn_lazy_binary_scalar("mul", window, (double)a.stride));
        wgnn_lazy *inside = wgnn_lazy_clip(at, (double)-a.pad_before, (double)(a.size - 1 - a.pad_before));
        all = wgnn_lazy_binary("and", all, wgnn_lazy_compare("equal", at, inside));
    }
    return wgnn_lazy_reduce(all, WGNN_REDUCE_MIN, wgnn_axes_from(all, 0));
}

// MaxPool, PyTorch and ONNX Runtime count indices in the given shape, but ONNX's own example does in the inferred one.
// Indices that can only have come from a pool over the inferred shape are counted again.
static wgnn_lazy *counted_in(wgnn_lazy *index, const wgnn_window *w, const wgnn_shape *inferred,
                             const wgnn_shape *given) {
    for (int i = 0; i < given->rank; i++)
        if (given->dim[i] < inferred->dim[i]) return index;
    wgnn_lazy *again = wgnn_lazy_like(index, 0);
    for (int i = 0; i < given->rank; i++)
        again =
            wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", again, (double)given->dim[i]), coordinate(index, inferred, i));
    wgnn_lazy *only_inferred =
        wgnn_lazy_compare("greater", lie_in_windows(index, w, inferred), lie_in_windows(index, w, given));
    return wgnn_lazy_where(only_inferred, again, index);
}

static wgnn_lazy *max_unpool(wgnn_call *c) {
    const wgnn_window w = wgnn_call_window(c, NULL);
    wgnn_shape inferred = c->in[0]->shape;
    WGNN_CALL_CHECK(c);
    wgnn_trace_try(c->trace, wgnn_window_transposed_output(&w, c->in[0]->shape.dim + 2, (int64_t[WGNN_MAX_SPATIAL]){0},
                                                           inferred.dim + 2, c->trace->err));
    const wgnn_shape shape = c->in[2] ? wgnn_call_shape(c, wgnn_lazy_ints(c->in[2])) : inferred;
    wgnn_lazy *index = c->in[1], *y = wgnn_lazy_full(c->trace, c->in[0]->type, &shape, 0);
    wgnn_call_need_rank(c, "the output", y, inferred.rank, inferred.rank);
    if (!wgnn_call_need_shape(c, "the indices", index, &c->in[0]->shape) || !index->count) return y;
    if (!wgnn_shape_equal(&shape, &inferred)) index = counted_in(index, &w, &inferred, &shape);
    y = wgnn_lazy_put(wgnn_lazy_flat(y), 0, wgnn_lazy_flat(index), wgnn_lazy_flat(c->in[0]), NULL);
    return wgnn_lazy_reshape(y, &shape);
}

static wgnn_lazy *lp_power(wgnn_call *c) {
    return wgnn_lazy_binary_scalar("pow", wgnn_lazy_unary("abs", c->in[0]), (double)wgnn_call_int(c, "p", 2));
}

static wgnn_lazy *lp_root(wgnn_call *c, wgnn_lazy *sum) {
    return wgnn_lazy_binary_scalar("pow", sum, 1 / (double)wgnn_call_int(c, "p", 2));
}

static wgnn_lazy *lp_pool(wgnn_call *c) {
    wgnn_pool_params p = {.window = wgnn_call_window(c, NULL), .average = true, .count_padding = true};
    const wgnn_shape shape = wgnn_call_slide(c, &p.window);
    WGNN_CALL_CHECK(c);
    double cells = 1;
    for (int i = 0; i < p.window.rank; i++) {
        cells *= (double)p.window.axis[i].size;
        p.window.axis[i].pad_after += p.window.axis[i].stride; // So that a window over the edge counts in full.
    }
    return lp_root(c, wgnn_lazy_binary_scalar("mul", wgnn_lazy_pool(lp_power(c), &p, &shape), cells));
}

static wgnn_lazy *global_lp_pool(wgnn_call *c) {
    return lp_root(c, wgnn_lazy_reduce(lp_power(c), WGNN_REDUCE_SUM, wgnn_axes_from(c->in[0], 2)));
}

const wgnn_op wgnn_ops_pool[] = {
    {"AveragePool", 1, 1, WGNN_WINDOW_ATTRIBUTES " ceil_mode count_include_pad", average_pool},
    {"MaxPool", 1, 1, WGNN_WINDOW_ATTRIBUTES " ceil_mode storage_order", max_pool},
    {"GlobalAveragePool", 1, 1, "", global_pool, NULL, {WGNN_REDUCE_MEAN}},
    {"GlobalMaxPool", 1, 1, "", global_pool, NULL, {WGNN_REDUCE_MAX}},
    {"LpPool", 1, 1, WGNN_WINDOW_ATTRIBUTES " ceil_mode p", lp_pool},
    {"GlobalLpPool", 1, 1, "p", global_lp_pool},
    {"MaxUnpool", 2, 3, "kernel_shape pads strides", max_unpool, .host_inputs = "2"},
    {0},
};
