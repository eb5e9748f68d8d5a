#include "kernels/pool/pool.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 128, DEPTH = 0, HEIGHT = 1, WIDTH = 2 };

static bool is_global(const wgnn_pool_op *op) {
    for (int i = 0; i < op->window.rank; i++) {
        const wgnn_window_axis *a = &op->window.axis[i];
        if (op->out.view.shape.dim[2 + i] != 1 || a->size != op->x.shape.dim[2 + i] || a->pad_before ||
            wgnn_window_span(a) != a->size)
            return false;
    }
    return true;
}

// Adds leading spatial axes of size 1 until there are three.
static void make_solid(wgnn_pool_op *op) {
    for (int rank = op->window.rank; rank < WGNN_MAX_SPATIAL; rank++) {
        op->x = wgnn_view_insert_axis(&op->x, 2);
        wgnn_sink_split(&op->out, 2, 1);
    }
    op->window = wgnn_window_widen(&op->window, WGNN_MAX_SPATIAL);
}

static bool can_unroll(const wgnn_pool_op *op) {
    const wgnn_window_axis *h = &op->window.axis[HEIGHT], *w = &op->window.axis[WIDTH];
    return wgnn_view_count(&op->x) && h->size * w->size <= 49 && w->stride <= 8 && wgnn_window_span(w) <= 16 &&
           w->pad_before <= 16 && op->window.axis[DEPTH].size <= 64;
}

// Windows that overlap share their loads when one thread makes several rows of the output.
static int rows_to_share(const wgnn_pool_op *op) {
    const wgnn_window_axis *h = &op->window.axis[HEIGHT];
    if (h->dilation > 1 || h->stride >= h->size) return 1;
    return h->stride == 1 ? 4 : 2;
}

// The rows of the output that a thread makes with its window unrolled, or 0 for the loops.
static wgnn_status choose_rows(const wgnn_caps *caps, const wgnn_pool_op *op, int *rows, wgnn_error *err) {
    const char *name = op->variant;
    if (!name) {
        const bool fills = wgnn_view_count(&op->out.view) >= (int64_t)caps->compute_units * 16384;
        name = fills ? "tiled" : "unrolled";
        if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE || !can_unroll(op)) name = "looped";
    }
    *rows = strcmp(name, "tiled") == 0 ? rows_to_share(op) : strcmp(name, "unrolled") == 0;
    if (*rows ? can_unroll(op) : strcmp(name, "looped") == 0) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "pooling has no variant '%s' for this window", name);
}

static void describe_window(wgnn_launch *l, const wgnn_pool_op *op, bool unrolled) {
    double taps = 1;
    for (int i = 0; i < WGNN_MAX_SPATIAL; i++) {
        const wgnn_window_axis *a = &op->window.axis[i];
        const int64_t input = op->x.shape.dim[2 + i], end = a->pad_before + input;
        wgnn_launch_param(l, wgnn_launch_text(l, "outputs%d", i), op->out.view.shape.dim[2 + i]);
        wgnn_launch_param(l, wgnn_launch_text(l, "size%d", i), a->size);
        wgnn_launch_param(l, wgnn_launch_text(l, "stride%d", i), a->stride);
        wgnn_launch_param(l, wgnn_launch_text(l, "dilation%d", i), a->dilation);
        wgnn_launch_param(l, wgnn_launch_text(l, "pad%d", i), a->pad_before);
        wgnn_launch_param(l, wgnn_launch_text(l, "counted_from%d", i), op->count_padding ? 0 : a->pad_before);
        wgnn_launch_param(l, wgnn_launch_text(l, "counted_to%d", i), end + (op->count_padding ? a->pad_after : 0));
        taps *= (double)wgnn_max(wgnn_min(a->size, input), 1);
    }
    wgnn_launch_param_float(l, "shrink", (float)exp2(-ceil(log2(taps))));
    l->flops = taps * (double)wgnn_view_count(&op->out.view);
    if (!unrolled) return;
    const wgnn_window_axis *h = &op->window.axis[HEIGHT], *w = &op->window.axis[WIDTH];
    wgnn_launch_define(l, "HEIGHT", h->size);
    wgnn_launch_define(l, "DOWN", h->stride);
    wgnn_launch_define(l, "WIDTH", w->size);
    wgnn_launch_define(l, "STRIDE", w->stride);
    wgnn_launch_define(l, "DILATION", w->dilation);
    wgnn_launch_define(l, "PAD", w->pad_before);
}

static wgnn_status launch(wgnn_plan *plan, wgnn_pool_op *op, int rows, wgnn_error *err) {
    const wgnn_view *x = &op->x;
    const wgnn_shape out = op->out.view.shape;
    const bool planar = x->shape.dim[1] == 1 || (x->shape.dim[4] > 1 && llabs(x->stride[4]) < llabs(x->stride[1]));
    const int64_t bands = wgnn_ceil_div(out.dim[3], wgnn_max(rows, 1));
    const int64_t vectors = wgnn_ceil_div(out.dim[planar ? 4 : 1], 4);
    const int64_t items = out.dim[0] * out.dim[2] * bands * out.dim[planar ? 1 : 4] * vectors;

    wgnn_launch l;
    wgnn_launch_begin(&l, rows ? "kernels/pool/unrolled" : "kernels/pool/looped");
    wgnn_launch_label(&l, "%s_pool %s x%d", op->average ? "average" : "max", rows ? "unrolled" : "looped",
                      rows ? rows : 1);
    describe_window(&l, op, rows);
    if (!planar) wgnn_sink_move_axis(&op->out, 1, 4);
    WGNN_TRY(wgnn_launch_sink(&l, &op->out, err));
    const bool vector_rows = rows && wgnn_view_has_vectors(x, 4, 4);
    const int planar_lanes = vector_rows ? 4 : WGNN_NO_LANES;
    wgnn_launch_view(&l, "x", x, planar ? planar_lanes : 1);
    wgnn_launch_define(&l, "PLANAR", planar);
    wgnn_launch_define(&l, "AVERAGE", op->average);
    wgnn_launch_define(&l, "ROWS", wgnn_max(rows, 1));
    // Without a window in depth, the shader needs no loop over it.
    const wgnn_window_axis *d = &op->window.axis[DEPTH];
    wgnn_launch_define(&l, "SOLID", !rows || x->shape.dim[2] > 1 || d->size > 1 || d->pad_before || out.dim[2] > 1);
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "bands", bands);
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}

wgnn_status wgnn_plan_pool(wgnn_plan *plan, const wgnn_pool_op *op, wgnn_error *err) {
    wgnn_pool_op solid = *op;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &solid.out, err));
    if (!wgnn_view_count(&op->out.view)) return WGNN_OK;
    if (!op->variant && is_global(op))
        return wgnn_plan_reduce(plan, op->average ? WGNN_REDUCE_MEAN : WGNN_REDUCE_MAX, &op->x, &op->out, err);
    make_solid(&solid);
    int rows = 0;
    WGNN_TRY(choose_rows(wgnn_plan_caps(plan), &solid, &rows, err));
    return launch(plan, &solid, rows, err);
}

// With no sink, this is the dispatch that chooses the winners.
static wgnn_status launch_gradient(wgnn_plan *plan, const wgnn_pool_op *op, wgnn_buffer *winners, const wgnn_sink *dx,
                                   wgnn_error *err) {
    const wgnn_view *dy = &op->out.view, *covered = dx ? &op->x : dy;
    const int64_t channels = dy->shape.dim[1], vectors = wgnn_ceil_div(channels, 4);
    const int64_t rows = wgnn_view_count(covered) / channels;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/pool/gradient");
    wgnn_launch_label(&l, "%s_pool %s", op->average ? "average" : "max", dx ? "gradient" : "winners");
    describe_window(&l, op, false);
    wgnn_launch_view(&l, "x", &op->x, 1);
    wgnn_launch_view(&l, "dy", dy, 1);
    if (dx) WGNN_TRY(wgnn_launch_sink(&l, dx, err));
    if (winners) wgnn_launch_whole(&l, "winners", winners);
    wgnn_launch_define(&l, "CHOOSING", !dx);
    wgnn_launch_define(&l, "AVERAGE", op->average);
    wgnn_launch_define(&l, "PLANAR", op->x.stride[1] != 1);
    wgnn_launch_define(&l, "SOLID", true);
    for (int i = 0; i < WGNN_MAX_SPATIAL; i++)
        wgnn_launch_param(&l, wgnn_launch_text(&l, "extent%d", i), covered->shape.dim[2 + i]);
    wgnn_launch_param(&l, "windows", wgnn_view_count(dy) / channels);
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "rows", rows);
    return wgnn_launch_add_items(&l, plan, rows * vectors, THREADS, err);
}

wgnn_status wgnn_plan_pool_gradient(wgnn_plan *plan, const wgnn_pool_op *op, const wgnn_view *dx, bool accumulate,
                                    wgnn_error *err) {
    if (!wgnn_view_count(dx)) return WGNN_OK;
    wgnn_pool_op solid = *op;
    make_solid(&solid);
    wgnn_view pixels = *dx;
    while (pixels.shape.rank < solid.x.shape.rank) pixels = wgnn_view_insert_axis(&pixels, 2);
    pixels = wgnn_view_move_axis(&pixels, 1, 4);
    const wgnn_sink out = wgnn_sink_of(&pixels, accumulate);
    wgnn_view winners = {0};
    if (!op->average) {
        wgnn_shape shape = op->out.view.shape;
        shape.dim[1] = wgnn_round_up(shape.dim[1], 4);
        WGNN_TRY(wgnn_view_temporary(plan, WGNN_I32, &shape, WGNN_ROW_MAJOR, &winners, err));
        WGNN_TRY(launch_gradient(plan, &solid, winners.buffer, NULL, err));
    }
    return launch_gradient(plan, &solid, winners.buffer, &out, err);
}
