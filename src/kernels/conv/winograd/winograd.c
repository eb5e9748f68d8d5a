// Winograd's algorithm as a transform of tiles.
#include "kernels/conv/winograd/winograd.h"
#include "kernels/conv/transform/cost.h"
#include "kernels/tensor/bind.h"

// A thread holds a whole tile of four channels, so small groups spread the work best.
enum { THREADS = 64 };

static bool is_planar(const wgnn_view *v) { return v->stride[2] != 1 && v->stride[4] == 1; }

static wgnn_status add(wgnn_launch *l, wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *points, int64_t channels,
                       bool across, wgnn_error *err) {
    const int64_t items = wgnn_launch_tiles(l, t, 1, points->shape.dim[2], channels, across);
    wgnn_launch_view(l, "points", points, 3);
    wgnn_launch_param(l, "point_stride", points->stride[0] / 4);
    for (int i = 0; i < 2; i++) {
        wgnn_launch_define(l, wgnn_launch_text(l, "TILE%d", i), t->axis[i].outputs);
        wgnn_launch_define(l, wgnn_launch_text(l, "SPAN%d", i), t->axis[i].samples);
    }
    return wgnn_launch_add(l, plan, wgnn_ceil_div(items, THREADS), THREADS, err);
}

static wgnn_status transform_filters(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/winograd/winograd_filters");
    wgnn_launch_view(&l, "w", &t->op.w, 1);
    return add(&l, plan, t, to, t->op.w.shape.dim[1], true, err);
}

static wgnn_status transform_inputs(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/winograd/winograd_inputs");
    wgnn_launch_view(&l, "x", &t->op.x, 2);
    return add(&l, plan, t, to, t->op.x.shape.dim[2], is_planar(&t->op.x), err);
}

static wgnn_status transform_outputs(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *from, wgnn_error *err) {
    const bool planar = is_planar(&t->op.out.view), by_rows = planar && t->axis[1].outputs == 4;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/winograd/winograd_outputs");
    wgnn_launch_define(&l, "BY_ROWS", by_rows);
    WGNN_TRY(by_rows ? wgnn_launch_sink(&l, &t->op.out, err) : wgnn_launch_pixels(&l, &t->op, err));
    return add(&l, plan, t, from, t->op.w.shape.dim[1], planar, err);
}

wgnn_tiles wgnn_winograd_tiles(const wgnn_conv_op *op, int size) {
    static const wgnn_transform transform = {1, transform_filters, transform_inputs, transform_outputs};
    const wgnn_window *w = &op->window;
    const bool tall = w->rank == 2 && w->axis[0].size == 3, wide = w->axis[w->rank - 1].size == 3;
    return wgnn_tiles_make(&transform, op, tall ? size + 2 : 1, wide ? size + 2 : 1);
}

static const char *refuses(const wgnn_caps *caps, const wgnn_conv_op *op) {
    const char *reason = wgnn_conv_refuses_volumes(caps, op);
    if (reason) return reason;
    const wgnn_window_axis *first = op->window.axis, *last = first + op->window.rank - 1;
    if (wgnn_max(first->size, last->size) != 3 || wgnn_min(first->size, last->size) == 2)
        return "needs a 3x3, 1x3 or 3x1 kernel";
    if (first->stride != 1 || last->stride != 1) return "needs a stride of 1";
    if (first->dilation != 1 || last->dilation != 1) return "needs a dilation of 1";
    const wgnn_tiles largest = wgnn_winograd_tiles(op, 4);
    return wgnn_tiles_fits(&largest, wgnn_conv_workspace(caps)) ? NULL : "needs fewer input channels";
}

static wgnn_tiles faster_tiling(const wgnn_caps *caps, const wgnn_conv_op *op) {
    const wgnn_tiles small = wgnn_winograd_tiles(op, 2), large = wgnn_winograd_tiles(op, 4);
    enum { BESIDE_THE_TILE = 40 };
    const int64_t registers = 4 * large.axis[0].samples * large.axis[1].samples + BESIDE_THE_TILE;
    if (!wgnn_family_has_registers(&caps->family, (double)registers)) return small;
    return wgnn_tiles_cost(caps, &small) <= wgnn_tiles_cost(caps, &large) ? small : large;
}

static bool is_preferred(const wgnn_caps *caps, const wgnn_conv_op *op) {
    const wgnn_tiles t = faster_tiling(caps, op);
    return wgnn_tiles_wins(caps, &t);
}

static wgnn_status plan_tiling(wgnn_plan *plan, wgnn_tiles t, wgnn_error *err) {
    return wgnn_plan_tiles(plan, &t, wgnn_conv_workspace(wgnn_plan_caps(plan)), err);
}

static wgnn_status plan_2x2(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    return plan_tiling(plan, wgnn_winograd_tiles(op, 2), err);
}

static wgnn_status plan_4x4(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    return plan_tiling(plan, wgnn_winograd_tiles(op, 4), err);
}

static wgnn_status plan_faster(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    return plan_tiling(plan, faster_tiling(wgnn_plan_caps(plan), op), err);
}

const wgnn_conv_algorithm wgnn_conv_winograd_2x2 = {
    .name = "winograd_2x2", .refuses = refuses, .plan = plan_2x2, .mixes_windows = true};
const wgnn_conv_algorithm wgnn_conv_winograd_4x4 = {
    .name = "winograd_4x4", .refuses = refuses, .plan = plan_4x4, .mixes_windows = true};
const wgnn_conv_algorithm wgnn_conv_winograd = {
    .name = "winograd", .refuses = refuses, .is_preferred = is_preferred, .plan = plan_faster, .mixes_windows = true};
