// Col2Im, PyTorch's Fold: each window's cells are added to the pixels that they came from.
#include "ops/window.h"

// x is [outer, cells, middle, windows, inner]. Gives [outer, 1, middle, size, inner], where each pixel gathers its
// cells, so that nothing has to be added atomically.
static wgnn_lazy *overlap_add(wgnn_lazy *x, const wgnn_window_axis *a, int64_t size) {
    int32_t *windows = wgnn_trace_table(x->trace, a->size * size, sizeof *windows, WGNN_WORK_LIST);
    bool *exists = wgnn_trace_table(x->trace, a->size * size, sizeof *exists, WGNN_WORK_LIST);
    for (int64_t i = 0; windows && exists && i < a->size * size; i++) {
        const int64_t start = i % size + a->pad_before - i / size * a->dilation;
        exists[i] = start >= 0 && start % a->stride == 0 && start / a->stride < x->shape.dim[3];
        windows[i] = exists[i] ? (int32_t)(start / a->stride) : 0;
    }
    const wgnn_shape table = WGNN_SHAPE(1, a->size, 1, size, 1);
    wgnn_lazy *cells = wgnn_lazy_pick(x, 3, wgnn_lazy_host(x->trace, WGNN_I32, &table, windows));
    cells = wgnn_lazy_where(wgnn_lazy_host(x->trace, WGNN_BOOL, &table, exists), cells, wgnn_lazy_like(x, 0));
    return wgnn_lazy_reduce(cells, WGNN_REDUCE_SUM, 1U << 1);
}

// Reads one axis of the window, and gives the number of its places in an image of that size.
static int64_t read_axis(wgnn_call *c, int axis, const wgnn_shape *image, const wgnn_shape *block, wgnn_window *w) {
    const int rank = image->rank;
    *w = (wgnn_window){.rank = 1};
    w->axis[0] = (wgnn_window_axis){.size = block->dim[axis],
                                    .stride = wgnn_call_per_axis(c, "strides", rank, axis, 1),
                                    .dilation = wgnn_call_per_axis(c, "dilations", rank, axis, 1),
                                    .pad_before = wgnn_call_per_axis(c, "pads", 2 * rank, axis, 0),
                                    .pad_after = wgnn_call_per_axis(c, "pads", 2 * rank, rank + axis, 0)};
    int64_t count = 0;
    if (!c->trace->status)
        wgnn_trace_try(c->trace, wgnn_window_output(w, &image->dim[axis], false, &count, c->trace->err));
    return count;
}

static wgnn_lazy *col2im(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_shape image = wgnn_call_shape(c, wgnn_lazy_ints(c->in[1])),
                     block = wgnn_call_shape(c, wgnn_lazy_ints(c->in[2]));
    const int64_t cells = wgnn_shape_count(&block), pixels = wgnn_shape_count(&image);
    if (image.rank != block.rank || cells < 1 || pixels < 1)
        return wgnn_call_invalid(c, "blocks of %s cannot make an image of %s", wgnn_shape_text(&block).text,
                                 wgnn_shape_text(&image).text);
    if (wgnn_max(cells, pixels) > WGNN_MAX_ELEMENTS)
        return wgnn_call_too_long(c, "an image or a block", (double)wgnn_max(cells, pixels));
    wgnn_window windows[WGNN_MAX_RANK];
    wgnn_shape places = {.rank = image.rank};
    for (int i = 0; i < image.rank; i++) places.dim[i] = read_axis(c, i, &image, &block, &windows[i]);
    const int64_t batch = x->shape.dim[0], channels = x->shape.dim[1] / cells;
    if (!wgnn_call_need_shape(c, "the input", x, &WGNN_SHAPE(batch, channels * cells, wgnn_shape_count(&places))))
        return x;
    for (int i = 0; i < image.rank && !c->trace->status; i++) {
        const int64_t middle = wgnn_shape_product(&block, i + 1, block.rank) * wgnn_shape_product(&image, 0, i);
        const wgnn_shape split = WGNN_SHAPE(batch * channels, block.dim[i], middle, places.dim[i],
                                            wgnn_shape_product(&places, i + 1, places.rank));
        x = overlap_add(wgnn_lazy_reshape(x, &split), &windows[i].axis[0], image.dim[i]);
    }
    return wgnn_lazy_regroup(wgnn_lazy_reshape(x, &WGNN_SHAPE(batch, channels, pixels)), 2, 1, &image);
}

const wgnn_op wgnn_ops_col2im[] = {
    {"Col2Im", 3, 3, "dilations pads strides", col2im, .host_inputs = "12"},
    {0},
};
