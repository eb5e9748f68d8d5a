#include "kernels/index/index.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

enum { THREADS = 128 };

void wgnn_launch_indices(wgnn_launch *l, const wgnn_indices *index, const wgnn_view *view, int64_t size) {
    wgnn_launch_view(l, "index", view, WGNN_NO_LANES);
    wgnn_launch_param(l, "limit", size);
    wgnn_launch_define(l, "REPORTS", index->fault.buffer != NULL);
    if (!index->fault.buffer) return;
    wgnn_launch_view(l, "fault", &index->fault, WGNN_NO_LANES);
    wgnn_launch_param(l, "code", index->code);
}

// For spread.wgsl: a sink whose axes are in the order of its memory, and where each old axis went.
typedef struct spread {
    wgnn_sink sink;
    int axes[WGNN_MAX_RANK], place[WGNN_MAX_RANK];
    int last;
    int64_t items;
} spread;

static wgnn_status bind_spread(wgnn_launch *l, const wgnn_sink *out, spread *s, wgnn_error *err) {
    s->sink = *out;
    wgnn_sink_take_integers(&s->sink);
    WGNN_TRY(wgnn_sink_prepare(&s->sink, &s->sink, err));
    wgnn_view_memory_order(&out->view, s->axes);
    wgnn_sink_permute(&s->sink, s->axes);
    const wgnn_shape *shape = &s->sink.view.shape;
    s->last = shape->rank - 1;
    for (int i = 0; i < shape->rank; i++) {
        s->place[s->axes[i]] = i;
        wgnn_launch_param(l, wgnn_launch_text(l, "size%d", i), shape->dim[i]);
    }
    const int64_t vectors = wgnn_ceil_div(shape->dim[s->last], 4);
    s->items = wgnn_shape_count(shape) / shape->dim[s->last] * vectors;
    wgnn_launch_define(l, "LAST", s->last);
    wgnn_launch_param(l, "vectors", vectors);
    return wgnn_launch_sink(l, &s->sink, err);
}

wgnn_status wgnn_plan_take(wgnn_plan *plan, const wgnn_view *x, int axis, const wgnn_indices *index,
                           const wgnn_sink *out, wgnn_error *err) {
    wgnn_launch l;
    spread s;
    wgnn_launch_begin(&l, "kernels/index/take");
    WGNN_TRY(bind_spread(&l, out, &s, err));
    const wgnn_view from = wgnn_view_permute(x, s.axes), positions = wgnn_view_permute(&index->view, s.axes);
    const bool one_index = positions.shape.dim[s.last] == 1 || !positions.stride[s.last];
    const bool vectors =
        s.place[axis] != s.last && one_index && wgnn_dtype_size(x->type) < 8 && wgnn_view_has_vectors(&from, s.last, 4);
    wgnn_launch_view(&l, "x", &from, vectors ? s.last : WGNN_NO_LANES);
    wgnn_launch_indices(&l, index, &positions, x->shape.dim[axis]);
    wgnn_launch_param(&l, wgnn_launch_text(&l, "x_stride%d", s.place[axis]), 0);
    wgnn_launch_param(&l, "axis_stride", x->shape.dim[axis] > 1 ? x->stride[axis] : 0);
    l.bytes = 2 * wgnn_view_bytes(&out->view);
    return wgnn_launch_add_items(&l, plan, s.items, THREADS, err);
}

wgnn_status wgnn_plan_resample(wgnn_plan *plan, const wgnn_view *x, const wgnn_resampling *how, const wgnn_view *table,
                               const wgnn_sink *out, wgnn_error *err) {
    wgnn_launch l;
    spread s;
    wgnn_launch_begin(&l, "kernels/index/resample");
    WGNN_TRY(bind_spread(&l, out, &s, err));
    const wgnn_view from = wgnn_view_permute(x, s.axes);
    const int a = s.place[how->axis[0]], b = s.place[how->axis[1]];
    wgnn_launch_view(&l, "x", &from, a == s.last || b == s.last ? WGNN_NO_LANES : s.last);
    wgnn_launch_view(&l, "table", table, WGNN_NO_LANES);
    wgnn_launch_define(&l, "A", a);
    wgnn_launch_define(&l, "B", b);
    wgnn_launch_param(&l, "a_taps", how->taps[0]);
    wgnn_launch_param(&l, "b_taps", how->taps[1]);
    wgnn_launch_param(&l, "b_start", out->view.shape.dim[how->axis[0]] * how->taps[0]);
    l.flops = 2 * (double)(wgnn_view_count(&out->view) * how->taps[0]) * (double)how->taps[1];
    return wgnn_launch_add_items(&l, plan, s.items, THREADS, err);
}

// For lines.wgsl: a thread for each element of the shape, or for each line.
static wgnn_status launch_lines(wgnn_launch *l, wgnn_plan *plan, const wgnn_shape *shape, bool whole_lines,
                                wgnn_error *err) {
    const int64_t along = whole_lines ? 1 : shape->dim[1];
    wgnn_launch_param(l, "length", shape->dim[1]);
    wgnn_launch_param(l, "along", along);
    wgnn_launch_param(l, "inner", shape->dim[2]);
    const int64_t items = shape->dim[0] * along * shape->dim[2];
    wgnn_launch_param(l, "items", items);
    l->iterations = 4; // A step waits for memory that no cache holds.
    return wgnn_launch_add_serial(l, plan, wgnn_ceil_div(items, THREADS), THREADS, whole_lines ? shape->dim[1] : 1,
                                  err);
}

wgnn_status wgnn_plan_put(wgnn_plan *plan, const wgnn_view *updates, const wgnn_indices *index, const char *combine,
                          const wgnn_view *target, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/index/put");
    wgnn_launch_view(&l, "x", updates, WGNN_NO_LANES);
    wgnn_launch_view(&l, "out", target, WGNN_NO_LANES);
    wgnn_launch_indices(&l, index, &index->view, target->shape.dim[1]);
    wgnn_launch_define_text(&l, "COMBINE", combine ? combine : "");
    return launch_lines(&l, plan, &updates->shape, combine != NULL, err);
}

wgnn_status wgnn_plan_scan(wgnn_plan *plan, const wgnn_view *x, const char *combine, const wgnn_view *out,
                           wgnn_error *err) {
    wgnn_buffer *totals = NULL; // Between the stages of a very long line.
    const uint64_t bytes = (uint64_t)(x->shape.dim[0] * x->shape.dim[2]) * 8;
    WGNN_TRY(wgnn_plan_temporary(plan, bytes, &totals, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/index/scan");
    wgnn_launch_buffer(&l, "totals", totals, 0, bytes);
    wgnn_launch_view(&l, "x", x, WGNN_NO_LANES);
    wgnn_launch_view(&l, "out", out, WGNN_NO_LANES);
    wgnn_launch_define_text(&l, "COMBINE", combine);
    return launch_lines(&l, plan, &x->shape, true, err);
}

wgnn_status wgnn_plan_total(wgnn_plan *plan, const wgnn_view *x, const char *combine, const wgnn_view *out,
                            wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/index/total");
    wgnn_launch_view(&l, "x", x, WGNN_NO_LANES);
    wgnn_launch_view(&l, "out", out, WGNN_NO_LANES);
    wgnn_launch_define_text(&l, "COMBINE", combine);
    wgnn_launch_param(&l, "inner", x->shape.dim[2]);
    return wgnn_launch_add(&l, plan, wgnn_view_count(out), 2 * THREADS, err);
}

wgnn_status wgnn_plan_sort(wgnn_plan *plan, const wgnn_view *keys, wgnn_view *order, wgnn_error *err) {
    for (int64_t run = 1; run == 1 || run < keys->shape.dim[1]; run *= 2) {
        wgnn_launch l;
        wgnn_launch_begin(&l, "kernels/index/merge");
        wgnn_launch_view(&l, "x", keys, WGNN_NO_LANES);
        if (run > 1) wgnn_launch_view(&l, "order", order, WGNN_NO_LANES);
        WGNN_TRY(wgnn_view_temporary(plan, WGNN_I32, &keys->shape, WGNN_ROW_MAJOR, order, err));
        wgnn_launch_view(&l, "out", order, WGNN_NO_LANES);
        wgnn_launch_define(&l, "FIRST", run == 1);
        wgnn_launch_param(&l, "span", run);
        WGNN_TRY(launch_lines(&l, plan, &keys->shape, false, err));
    }
    return WGNN_OK;
}
