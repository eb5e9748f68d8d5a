// Cutting a transformed convolution into chunks that fit the workspace: by groups, then by filters, then by tiles. Each
// chunk is the transform of its input, one batched GEMM, and the transform back.
#include "kernels/conv/transform/transform.h"
#include "kernels/gemm/gemm.h"
#include "kernels/tensor/sink.h"

static int64_t common_divisor(int64_t a, int64_t b) { return a % b ? common_divisor(b, a % b) : b; }

static wgnn_tile_axis tile_axis(const wgnn_window_axis *window, int64_t output, int64_t samples) {
    const int64_t common = common_divisor(window->stride, window->dilation);
    wgnn_tile_axis a = {.samples = samples, .hop = window->stride / common};
    a.outputs = (samples - window->size) / a.hop + 1;
    a.phases = wgnn_min(window->dilation / common, output);
    a.tiles = a.phases * wgnn_ceil_div(output, a.phases * a.outputs);
    return a;
}

wgnn_tiles wgnn_tiles_make(const wgnn_transform *transform, const wgnn_conv_op *op, int64_t height, int64_t width) {
    wgnn_tiles t = {.transform = transform, .op = wgnn_conv_split(op, 2)};
    const int64_t *output = t.op.out.view.shape.dim + WGNN_SPLIT_SPATIAL;
    // Where the window is one tap wide, any dilation is the same as none.
    for (int i = 0; i < 2; i++)
        if (t.op.window.axis[i].size == 1) t.op.window.axis[i].dilation = t.op.window.axis[i].stride;
    t.axis[0] = tile_axis(&t.op.window.axis[0], output[0], height);
    t.axis[1] = tile_axis(&t.op.window.axis[1], output[1], width);
    // Half of a real signal's spectrum mirrors the other half.
    t.points = height * (transform->parts == 2 ? width / 2 + 1 : width);
    return t;
}

int64_t wgnn_tiles_count(const wgnn_tiles *t) { return t->op.x.shape.dim[0] * t->axis[0].tiles * t->axis[1].tiles; }

int64_t wgnn_tiles_width(const wgnn_tiles *t, int64_t channels) {
    return t->transform->parts * wgnn_round_up(channels, 4);
}

// The transformed size of four filters.
static int64_t least_bytes(const wgnn_tiles *t) {
    return t->points * wgnn_tiles_width(t, t->op.w.shape.dim[2]) * wgnn_tiles_width(t, 4) * (int64_t)sizeof(float);
}

bool wgnn_tiles_fits(const wgnn_tiles *t, int64_t workspace) { return least_bytes(t) <= workspace; }

static wgnn_status temporary(wgnn_plan *plan, const wgnn_tiles *t, int64_t rows, int64_t columns, wgnn_view *out,
                             wgnn_error *err) {
    const wgnn_shape shape = WGNN_SHAPE(t->points, t->op.groups, rows, columns);
    return wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err);
}

// For an operation whose transformed filters fit in the workspace.
static wgnn_status plan_chunks(wgnn_plan *plan, wgnn_tiles *t, int64_t workspace, wgnn_error *err) {
    const int64_t depth = wgnn_tiles_width(t, t->op.w.shape.dim[2]), width = wgnn_tiles_width(t, t->op.w.shape.dim[1]);
    const int64_t tiles = wgnn_tiles_count(t);
    const int64_t most = workspace / (t->points * t->op.groups * wgnn_max(depth, width) * (int64_t)sizeof(float));
    // Equal chunks, and where they can be, whole tiles of the GEMM.
    const int64_t even = wgnn_ceil_div(tiles, wgnn_ceil_div(tiles, most));
    const int64_t chunk = wgnn_min(wgnn_round_up(even, 128), most);

    wgnn_gemm_op gemm = {.variant = t->op.variant};
    WGNN_TRY(temporary(plan, t, depth, width, &gemm.b, err));
    WGNN_TRY(t->transform->filters(plan, t, &gemm.b, err));
    for (t->first_tile = 0; t->first_tile < tiles; t->first_tile += chunk) {
        const int64_t rows = wgnn_min(chunk, tiles - t->first_tile);
        WGNN_TRY(temporary(plan, t, rows, depth, &gemm.a, err));
        WGNN_TRY(temporary(plan, t, rows, width, &gemm.out.view, err));
        WGNN_TRY(t->transform->inputs(plan, t, &gemm.a, err));
        WGNN_TRY(wgnn_plan_gemm(plan, &gemm, err));
        WGNN_TRY(t->transform->outputs(plan, t, &gemm.out.view, err));
    }
    return WGNN_OK;
}

static void keep_groups(wgnn_conv_op *op, int64_t first, int64_t most) {
    op->groups = wgnn_min(most, op->groups - first);
    op->x = wgnn_view_slice(&op->x, 1, first, op->groups, 1);
    op->w = wgnn_view_slice(&op->w, 0, first, op->groups, 1);
    wgnn_sink_slice(&op->out, 1, first, op->groups, 1);
}

static void keep_filters(wgnn_conv_op *op, int64_t first, int64_t most) {
    const int64_t count = wgnn_min(most, op->w.shape.dim[1] - first);
    op->w = wgnn_view_slice(&op->w, 1, first, count, 1);
    wgnn_sink_slice(&op->out, 2, first, count, 1);
}

wgnn_status wgnn_plan_tiles(wgnn_plan *plan, const wgnn_tiles *t, int64_t workspace, wgnn_error *err) {
    const int64_t filters = t->op.w.shape.dim[1], filters_at_once = workspace / least_bytes(t) * 4;
    if (!filters_at_once) return wgnn_fail(err, WGNN_INTERNAL, "a transformed filter is larger than the workspace");
    const int64_t groups_at_once = wgnn_max(filters_at_once / wgnn_round_up(filters, 4), 1);
    for (int64_t group = 0; group < t->op.groups; group += groups_at_once) {
        for (int64_t filter = 0; filter < filters; filter += filters_at_once) {
            wgnn_tiles part = *t;
            keep_groups(&part.op, group, groups_at_once);
            keep_filters(&part.op, filter, filters_at_once);
            WGNN_TRY(plan_chunks(plan, &part, workspace, err));
        }
    }
    return WGNN_OK;
}

int64_t wgnn_launch_tiles(wgnn_launch *l, const wgnn_tiles *t, int64_t layers, int64_t rows, int64_t channels,
                          bool across) {
    const int64_t together = across ? 8 : 1, bands = wgnn_ceil_div(rows, together);
    const int64_t vectors = wgnn_ceil_div(channels, 4), items = layers * t->op.groups * bands * vectors * together;
    wgnn_launch_window(l, &t->op.window, t->op.out.view.shape.dim + WGNN_SPLIT_SPATIAL);
    for (int i = 0; i < 2; i++) {
        wgnn_launch_param(l, wgnn_launch_text(l, "tiles%d", i), t->axis[i].tiles);
        wgnn_launch_param(l, wgnn_launch_text(l, "phases%d", i), t->axis[i].phases);
        wgnn_launch_param(l, wgnn_launch_text(l, "tile_outputs%d", i), t->axis[i].outputs);
    }
    wgnn_launch_define(l, "TOGETHER", together);
    wgnn_launch_define(l, "REPORTS_EXTREMES", t->op.extreme != NULL);
    if (t->op.extreme) wgnn_launch_buffer(l, "extreme", t->op.extreme, 0, sizeof(uint32_t));
    wgnn_launch_param(l, "first_tile", t->first_tile);
    wgnn_launch_param(l, "channel_groups", t->op.groups);
    wgnn_launch_param(l, "channels", channels);
    wgnn_launch_param(l, "vectors", vectors);
    wgnn_launch_param(l, "bands", bands);
    wgnn_launch_param(l, "rows", rows);
    wgnn_launch_param(l, "items", items);
    return items;
}
