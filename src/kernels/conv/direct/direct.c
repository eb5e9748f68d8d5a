// Launching the direct convolution.
#include "kernels/conv/direct/direct.h"
#include "kernels/conv/split.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"

// A thread sums EACH pixels of four filters, and ACROSS threads share those pixels.
enum { THREADS = 128, EACH = 8, ACROSS = 4, PIXELS = THREADS / ACROSS * EACH };
enum { PATCH_PIXEL_BYTES = 16, SMALL_PATCH = 1024, LARGE_PATCH = 2048 };

// The outputs of a workgroup, and the taps that it takes at a time.
typedef struct tile {
    int64_t outputs[2], taps[2];
} tile;

static int64_t patch_length(const tile *t, const wgnn_window *w, int axis) {
    return (t->outputs[axis] - 1) * w->axis[axis].stride + (t->taps[axis] - 1) * w->axis[axis].dilation + 1;
}

static bool patch_fits(const tile *t, const wgnn_window *w, int64_t pixels) {
    return patch_length(t, w, 0) <= pixels / patch_length(t, w, 1);
}

// As near to a square of PIXELS as the output allows. Then whatever lengthens the patch most is halved until it fits.
static tile choose_tile(const wgnn_window *w, const int64_t *output, int64_t patch_pixels) {
    tile t = {.taps = {w->axis[0].size, w->axis[1].size}};
    t.outputs[1] = wgnn_min(output[1], PIXELS / wgnn_min(output[0], 16));
    t.outputs[0] = wgnn_min(output[0], PIXELS / t.outputs[1]);
    while (!patch_fits(&t, w, patch_pixels)) {
        const int axis = patch_length(&t, w, 1) > patch_length(&t, w, 0);
        const wgnn_window_axis *a = &w->axis[axis];
        const bool by_taps = (t.taps[axis] - 1) * a->dilation >= (t.outputs[axis] - 1) * a->stride;
        int64_t *count = by_taps ? &t.taps[axis] : &t.outputs[axis];
        *count = wgnn_ceil_div(*count, 2);
    }
    return t;
}

static wgnn_status plan_direct(wgnn_plan *plan, const wgnn_conv_op *whole, wgnn_error *err) {
    if (whole->variant) return wgnn_fail(err, WGNN_INVALID, "direct convolution has no variant '%s'", whole->variant);
    const wgnn_conv_op op = wgnn_conv_split(whole, 2);
    const int64_t *output = op.out.view.shape.dim + WGNN_SPLIT_SPATIAL, *w = op.w.shape.dim;
    const bool roomy = wgnn_plan_caps(plan)->adapter.workgroup_bytes >= LARGE_PATCH * PATCH_PIXEL_BYTES;
    const tile t = choose_tile(&op.window, output, roomy ? LARGE_PATCH : SMALL_PATCH);

    wgnn_view filters = wgnn_view_move_axis(&op.w, 1, 4); // [G, C, height, width, M]
    WGNN_TRY(wgnn_plan_dense(plan, &filters, filters.type, WGNN_ROW_MAJOR, &filters, err));

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/direct/direct");
    l.flops = 2 * (double)wgnn_view_count(&op.out.view) * (double)(w[2] * w[3] * w[4]);
    wgnn_launch_view(&l, "x", &op.x, 2);
    wgnn_launch_view(&l, "w", &filters, 4);
    WGNN_TRY(wgnn_launch_pixels(&l, &op, err));
    wgnn_launch_window(&l, &op.window, output);
    wgnn_launch_define(&l, "EACH", EACH);
    wgnn_launch_define(&l, "ACROSS", ACROSS);
    wgnn_launch_define(&l, "PATCH", patch_fits(&t, &op.window, SMALL_PATCH) ? SMALL_PATCH : LARGE_PATCH);
    const int64_t blocks = wgnn_ceil_div(w[1], 4 * ACROSS);
    int64_t groups = op.x.shape.dim[0] * op.groups * blocks;
    for (int i = 0; i < 2; i++) {
        const int64_t tiles = wgnn_ceil_div(output[i], t.outputs[i]);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "tiles%d", i), tiles);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "tile_outputs%d", i), t.outputs[i]);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "tile_taps%d", i), t.taps[i]);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "patch%d", i), patch_length(&t, &op.window, i));
        groups *= tiles;
    }
    wgnn_launch_param(&l, "blocks", blocks);
    wgnn_launch_param(&l, "channel_groups", op.groups);
    return wgnn_launch_add(&l, plan, groups, THREADS, err);
}

const wgnn_conv_algorithm wgnn_conv_direct = {
    .name = "direct", .refuses = wgnn_conv_refuses_volumes, .plan = plan_direct};
