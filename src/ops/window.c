// Convolution and pooling.
#include "ops/op.h"

enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER };

static int auto_pad(wgnn_call *c) { return wgnn_call_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"); }

static int64_t per_axis(wgnn_call *c, const char *name, int count, int index, int64_t otherwise) {
    const wgnn_ints list = wgnn_call_ints(c, name);
    if (list.count == count) return list.at[index];
    if (list.count) wgnn_call_invalid(c, "%s has %d entries but needs %d", name, list.count, count);
    return otherwise;
}

static void share_padding(wgnn_window_axis *a, int64_t total, bool more_after) {
    a->pad_before = more_after ? total / 2 : total - total / 2;
    a->pad_after = total - a->pad_before;
}

// `sizes` are the weights' spatial ones, if there are weights. SAME padding is left to the caller.
static wgnn_window read_window(wgnn_call *c, const int64_t *sizes) {
    wgnn_window w = {.rank = c->in[0]->shape.rank - 2};
    if (wgnn_call_need_rank(c, "the input", c->in[0], 3, WGNN_MAX_RANK) && w.rank > WGNN_MAX_SPATIAL)
        wgnn_call_unsupported(c, "there are %d spatial axes; 1 to 3 are supported", w.rank);
    const bool padded = auto_pad(c) == PAD_EXPLICIT;
    for (int i = 0; i < w.rank && !c->trace->status; i++) {
        w.axis[i] = (wgnn_window_axis){.size = per_axis(c, "kernel_shape", w.rank, i, sizes ? sizes[i] : 0),
                                       .stride = per_axis(c, "strides", w.rank, i, 1),
                                       .dilation = per_axis(c, "dilations", w.rank, i, 1),
                                       .pad_before = padded ? per_axis(c, "pads", 2 * w.rank, i, 0) : 0,
                                       .pad_after = padded ? per_axis(c, "pads", 2 * w.rank, w.rank + i, 0) : 0};
        if (sizes && w.axis[i].size != sizes[i]) wgnn_call_invalid(c, "kernel_shape differs from the weights' shape");
    }
    return w;
}

// Completes the window's padding, and gives the output's shape but for the channels.
static wgnn_shape slide(wgnn_call *c, wgnn_window *w) {
    wgnn_shape shape = c->in[0]->shape;
    const int64_t *input = c->in[0]->shape.dim + 2;
    const int mode = auto_pad(c);
    for (int i = 0; mode >= PAD_SAME_UPPER && i < w->rank && !c->trace->status; i++) {
        wgnn_window_axis *a = &w->axis[i];
        if (wgnn_min(wgnn_min(a->size, a->stride), a->dilation) < 1) continue; // These are refused below.
        if (wgnn_max(wgnn_max(a->size, a->stride), a->dilation) > INT32_MAX) continue;
        const int64_t covered = (wgnn_ceil_div(input[i], a->stride) - 1) * a->stride + wgnn_window_span(a);
        share_padding(a, wgnn_max(covered - input[i], 0), mode == PAD_SAME_UPPER);
    }
    const bool ceil_mode = wgnn_call_int(c, "ceil_mode", 0) && mode < PAD_SAME_UPPER;
    if (!c->trace->status)
        wgnn_trace_try(c->trace, wgnn_window_output(w, input, ceil_mode, shape.dim + 2, c->trace->err));
    return shape;
}

static wgnn_conv_params read_conv(wgnn_call *c, bool transposed) {
    const wgnn_shape *x = &c->in[0]->shape, *w = &c->in[1]->shape;
    wgnn_call_need_rank(c, "the input", c->in[0], w->rank, w->rank);
    const wgnn_conv_params p = {read_window(c, w->dim + 2), wgnn_call_int(c, "group", 1), transposed};
    if (p.groups < 1 || w->dim[0] % p.groups || x->dim[1] % p.groups ||
        (transposed ? x->dim[1] != w->dim[0] : x->dim[1] / p.groups != w->dim[1]))
        wgnn_call_invalid(
            c, "the input %s has %" PRId64 " channels, which does not fit the weights %s in %" PRId64 " group%s",
            wgnn_shape_text(x).text, x->dim[1], wgnn_shape_text(w).text, p.groups, p.groups == 1 ? "" : "s");
    return p;
}

static wgnn_lazy *add_bias(wgnn_call *c, wgnn_lazy *y) {
    return c->in[2] ? wgnn_lazy_add(y, wgnn_call_per_channel(c, "the bias", c->in[2], y)) : y;
}

static wgnn_lazy *conv(wgnn_call *c) {
    wgnn_conv_params p = read_conv(c, false);
    wgnn_shape shape = slide(c, &p.window);
    shape.dim[1] = c->in[1]->shape.dim[0];
    return add_bias(c, wgnn_lazy_conv(c->in[0], c->in[1], &p, &shape));
}

static wgnn_lazy *conv_transpose(wgnn_call *c) {
    wgnn_conv_params p = read_conv(c, true);
    WGNN_CALL_CHECK(c);
    const int rank = p.window.rank, mode = auto_pad(c);
    const wgnn_ints asked = wgnn_call_ints(c, "output_shape");
    const int64_t *input = c->in[0]->shape.dim + 2;
    int64_t extra[WGNN_MAX_SPATIAL] = {0};
    for (int i = 0; i < rank; i++) {
        extra[i] = per_axis(c, "output_padding", rank, i, 0);
        if (asked.count) p.window.axis[i].pad_before = p.window.axis[i].pad_after = 0;
    }
    if (asked.count && asked.count != rank && asked.count != rank + 2)
        return wgnn_call_invalid(c, "output_shape has %d entries but needs %d", asked.count, rank);
    WGNN_CALL_CHECK(c);
    wgnn_shape shape = c->in[0]->shape;
    shape.dim[1] = c->in[1]->shape.dim[1] * p.groups;
    wgnn_trace_try(c->trace, wgnn_window_transposed_output(&p.window, input, extra, shape.dim + 2, c->trace->err));
    WGNN_CALL_CHECK(c);
    for (int i = 0; (asked.count || mode >= PAD_SAME_UPPER) && i < rank; i++) {
        wgnn_window_axis *a = &p.window.axis[i];
        const int64_t size = asked.count ? asked.at[asked.count - rank + i] : input[i] * a->stride;
        if (size < 1 || size > shape.dim[2 + i] + a->stride)
            return wgnn_call_invalid(c, "spatial axis %d of the output cannot have the size %" PRId64, i, size);
        share_padding(a, wgnn_max(shape.dim[2 + i] - size, 0), mode == PAD_SAME_UPPER);
        shape.dim[2 + i] = size;
    }
    return add_bias(c, wgnn_lazy_conv(c->in[0], c->in[1], &p, &shape));
}

static wgnn_lazy *pool(wgnn_call *c, wgnn_lazy *x, wgnn_pool_params *p) {
    p->window = read_window(c, NULL);
    const wgnn_shape shape = slide(c, &p->window);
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
    wgnn_lazy *cell = wgnn_lazy_with("mul", wgnn_lazy_iota(x->trace, WGNN_I32, a->size, 0, 2), (double)a->dilation);
    wgnn_lazy *start = wgnn_lazy_with("mul", wgnn_lazy_iota(x->trace, WGNN_I32, count, 1, 2), (double)a->stride);
    return wgnn_lazy_merge(wgnn_lazy_move_axis(wgnn_lazy_gather(x, axis, wgnn_lazy_add(cell, start)), axis, 1), 0, 2);
}

static wgnn_lazy *unfold(wgnn_lazy *x, const wgnn_window *w, const wgnn_shape *output, double outside) {
    x = wgnn_lazy_merge(x, 0, 0);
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
    wgnn_lazy *first = wgnn_lazy_arg_extreme(unfold(x, w, output, -INFINITY), 0, WGNN_REDUCE_MAX, false);
    return wgnn_lazy_cast(wgnn_lazy_squeeze(wgnn_lazy_pick(place, 0, first), 0), WGNN_I64);
}

static wgnn_lazy *max_pool(wgnn_call *c) {
    const wgnn_dtype type = c->in[0]->type;
    wgnn_lazy *x = type == WGNN_U8 || type == WGNN_I8 ? wgnn_lazy_cast(c->in[0], WGNN_F32) : c->in[0];
    wgnn_pool_params p = {0};
    wgnn_lazy *y = pool(c, x, &p);
    WGNN_CALL_CHECK(c);
    if (wgnn_call_wants(c, 1)) c->out[1] = max_pool_indices(c, x, &p.window, &y->shape);
    return wgnn_lazy_cast(y, type);
}

static wgnn_lazy *global_pool(wgnn_call *c) {
    return wgnn_lazy_reduce(c->in[0], (wgnn_reduction)c->node->op->number[0], wgnn_axes_from(c->in[0], 2));
}

static wgnn_lazy *max_unpool(wgnn_call *c) {
    const wgnn_window w = read_window(c, NULL);
    wgnn_shape shape = c->in[0]->shape;
    WGNN_CALL_CHECK(c);
    wgnn_trace_try(c->trace, wgnn_window_transposed_output(&w, c->in[0]->shape.dim + 2, (int64_t[WGNN_MAX_SPATIAL]){0},
                                                           shape.dim + 2, c->trace->err));
    // ONNX counts the indices in the inferred shape, but PyTorch and ONNX Runtime in the given one.
    const wgnn_shape given = c->in[2] ? wgnn_call_shape(c, wgnn_lazy_ints(c->in[2])) : shape;
    if (!wgnn_shape_equal(&given, &shape))
        return wgnn_call_unsupported(c, "an output_shape other than %s is not supported", wgnn_shape_text(&shape).text);
    wgnn_call_need_shape(c, "the indices", c->in[1], &c->in[0]->shape);
    wgnn_lazy *y = wgnn_lazy_flat(wgnn_lazy_full(c->trace, c->in[0]->type, &shape, 0));
    return wgnn_lazy_reshape(wgnn_lazy_put(y, 0, wgnn_lazy_flat(c->in[1]), wgnn_lazy_flat(c->in[0]), NULL), &shape);
}

static wgnn_lazy *lp_power(wgnn_call *c) {
    return wgnn_lazy_with("pow", wgnn_lazy_unary("abs", c->in[0]), (double)wgnn_call_int(c, "p", 2));
}

static wgnn_lazy *lp_root(wgnn_call *c, wgnn_lazy *sum) {
    return wgnn_lazy_with("pow", sum, 1 / (double)wgnn_call_int(c, "p", 2));
}

static wgnn_lazy *lp_pool(wgnn_call *c) {
    wgnn_pool_params p = {.window = read_window(c, NULL), .average = true, .count_padding = true};
    const wgnn_shape shape = slide(c, &p.window);
    WGNN_CALL_CHECK(c);
    double cells = 1;
    for (int i = 0; i < p.window.rank; i++) {
        cells *= (double)p.window.axis[i].size;
        p.window.axis[i].pad_after += p.window.axis[i].stride; // So that a window over the edge counts in full.
    }
    return lp_root(c, wgnn_lazy_with("mul", wgnn_lazy_pool(lp_power(c), &p, &shape), cells));
}

static wgnn_lazy *global_lp_pool(wgnn_call *c) {
    return lp_root(c, wgnn_lazy_reduce(lp_power(c), WGNN_REDUCE_SUM, wgnn_axes_from(c->in[0], 2)));
}

#define WINDOW "auto_pad dilations kernel_shape pads strides"

const wgnn_op wgnn_ops_window[] = {
    {"Conv", 2, 3, WINDOW " group", conv},
    {"ConvTranspose", 2, 3, WINDOW " group output_padding output_shape", conv_transpose},
    {"AveragePool", 1, 1, WINDOW " ceil_mode count_include_pad", average_pool},
    {"MaxPool", 1, 1, WINDOW " ceil_mode storage_order", max_pool},
    {"GlobalAveragePool", 1, 1, "", global_pool, NULL, {WGNN_REDUCE_MEAN}},
    {"GlobalMaxPool", 1, 1, "", global_pool, NULL, {WGNN_REDUCE_MAX}},
    {"LpPool", 1, 1, WINDOW " ceil_mode p", lp_pool},
    {"GlobalLpPool", 1, 1, "p", global_lp_pool},
    {"MaxUnpool", 2, 3, "kernel_shape pads strides", max_unpool, .steering = "2"},
    {0},
};
