// Launching the kernel that unfolds an input into its windows.
#include "kernels/conv/unfold.h"
#include "kernels/conv/split.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

enum { RANK = WGNN_MAX_SPATIAL, THREADS = 128 };

// x is [N, G, C, input...]. The sink's columns are channels if `as_rows`, and otherwise positions.
static wgnn_status plan_gather(wgnn_plan *plan, const wgnn_view *x, const wgnn_window *window, const int64_t *output,
                               const wgnn_sink *sink, bool as_rows, wgnn_error *err) {
    const int64_t columns = sink->view.shape.dim[sink->view.shape.rank - 1], vectors = wgnn_ceil_div(columns, 4);
    const int64_t items = wgnn_view_count(&sink->view) / columns * vectors;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/unfold");
    wgnn_launch_view(&l, "x", x, as_rows ? 2 : WGNN_NO_LANES);
    WGNN_TRY(wgnn_launch_sink(&l, sink, err));
    wgnn_launch_window(&l, window, output);
    wgnn_launch_define(&l, "AS_ROWS", as_rows);
    wgnn_launch_param(&l, "taps", window->axis[0].size * window->axis[1].size * window->axis[2].size);
    wgnn_launch_param(&l, "positions", output[0] * output[1] * output[2]);
    wgnn_launch_param(&l, "planes", x->shape.dim[as_rows ? 0 : 2]);
    wgnn_launch_param(&l, "vectors", vectors);
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}

wgnn_status wgnn_plan_unfold_rows(wgnn_plan *plan, const wgnn_view *x, const wgnn_window *window, const wgnn_view *rows,
                                  wgnn_error *err) {
    return plan_gather(plan, x, window, rows->shape.dim + 2, &(wgnn_sink){.view = *rows}, true, err);
}

// Gives the output's sizes along three axes.
static wgnn_status check(const wgnn_unfold_op *op, int64_t *output, wgnn_error *err) {
    const wgnn_shape *x = &op->x.shape;
    const int rank = op->window.rank;
    if (rank < 1 || rank > RANK || x->rank != rank + 2)
        return wgnn_fail(err, WGNN_INVALID, "an input of shape %s cannot be unfolded along %d spatial axes",
                         wgnn_shape_text(x).text, rank);
    WGNN_TRY(wgnn_window_output(&op->window, x->dim + 2, false, output + RANK - rank, err));
    wgnn_shape rows = WGNN_SHAPE(x->dim[1]);
    for (int i = 0; i < rank; i++) rows.dim[rows.rank++] = op->window.axis[i].size;
    const wgnn_shape columns = WGNN_SHAPE(output[0], output[1], output[2]);
    const wgnn_shape expected = WGNN_SHAPE(x->dim[0], wgnn_shape_count(&rows), wgnn_shape_count(&columns));
    if (wgnn_shape_count(&expected) < 0)
        return wgnn_fail(err, WGNN_INVALID, "the size of the unfolded input overflows");
    if (wgnn_shape_equal(&expected, &op->out.view.shape)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "the input unfolds to %s, but the output is %s",
                     wgnn_shape_text(&expected).text, wgnn_shape_text(&op->out.view.shape).text);
}

wgnn_status wgnn_plan_unfold(wgnn_plan *plan, const wgnn_unfold_op *op, wgnn_error *err) {
    int64_t output[RANK] = {1, 1, 1};
    WGNN_TRY(check(op, output, err));
    wgnn_sink sink;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &sink, err));
    if (!wgnn_view_count(&op->x)) return wgnn_plan_elementwise(plan, &sink, err); // There is only padding.
    wgnn_view x = wgnn_view_insert_axis(&op->x, 1);
    while (x.shape.rank < WGNN_SPLIT_SPATIAL + RANK) x = wgnn_view_insert_axis(&x, WGNN_SPLIT_SPATIAL);
    const wgnn_window window = wgnn_window_widen(&op->window, RANK);
    return plan_gather(plan, &x, &window, output, &sink, false, err);
}
