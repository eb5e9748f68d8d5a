// Choosing and launching a variant of the depthwise kernel.
#include "kernels/conv/depthwise.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <string.h>

const char *const wgnn_depthwise_variants[] = {"1x1", "1x4", "2x2", "4x2", "2x4", "2x7", NULL};

enum { THREADS = 128, WIDEST = 64, LARGEST_MULTIPLIER = 64 };

static int64_t multiplier_of(const wgnn_conv_op *op) { return op->w.shape.dim[0] / op->groups; }

static const char *refuses(const wgnn_caps *caps, const wgnn_conv_op *op) {
    (void)caps;
    if (op->groups != op->x.shape.dim[1]) return "needs one input channel to a group";
    if (op->window.rank > 2) return "needs one or two spatial axes";
    if (op->window.axis[op->window.rank - 1].size > WIDEST) return "needs a kernel at most 64 wide";
    return multiplier_of(op) > LARGEST_MULTIPLIER ? "needs a multiplier of at most 64" : NULL;
}

static bool is_preferred(const wgnn_caps *caps, const wgnn_conv_op *op) {
    (void)caps;
    return multiplier_of(op) < 8 && multiplier_of(op) <= op->groups;
}

// A block of outputs pays where its windows overlap and enough threads are left to fill the device (measured on an
// H200).
static const char *choose(const wgnn_caps *caps, const wgnn_conv_op *op) {
    const int64_t *out = op->out.view.shape.dim; // [N, H, W, C]
    const int64_t vectors = wgnn_view_count(&op->out.view) / 4 / caps->compute_units;
    const wgnn_window_axis *down = &op->window.axis[0], *across = &op->window.axis[1];
    if (vectors < 700) return "1x1";
    if (across->size > 15) return across->stride > 1 || across->dilation > 1 ? "1x1" : "1x4";
    if (out[1] == 1 || (down->dilation > 1 && down->size * across->size > 25)) return "1x4";
    if (across->stride > 1 || across->dilation > 1) return "2x2";
    if (across->size <= 3) return "4x2";
    return out[2] % 7 == 0 && vectors >= 4000 ? "2x7" : "2x4";
}

// Here the sink is [N, H, W, C] and the weights are [KH, KW, C].
static wgnn_status launch(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const char *variant = op->variant ? op->variant : choose(wgnn_plan_caps(plan), op);
    const char *const *known = wgnn_depthwise_variants;
    while (*known && strcmp(*known, variant) != 0) known++;
    if (!*known) return wgnn_fail(err, WGNN_INVALID, "there is no depthwise variant '%s'", variant);
    const int64_t own[2] = {variant[0] - '0', variant[2] - '0'}, *out = op->out.view.shape.dim;
    const int64_t vectors = wgnn_ceil_div(out[3], 4), line = op->x.type == WGNN_F16 ? 16 : 8;
    const int64_t chunk = vectors % line == 0 ? line : (vectors % 8 == 0 ? 8 : vectors);
    int64_t items = out[0] * vectors;

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/depthwise");
    wgnn_launch_label(&l, "depthwise-%s", variant);
    l.flops = 2.0 * (double)wgnn_view_count(&op->out.view) * (double)(op->w.shape.dim[0] * op->w.shape.dim[1]);
    wgnn_launch_view(&l, "x", &op->x, 1);
    wgnn_launch_view(&l, "taps", &op->w, 2);
    WGNN_TRY(wgnn_launch_sink(&l, &op->out, err));
    for (int i = 0; i < 2; i++) {
        const wgnn_window_axis *w = &op->window.axis[i];
        wgnn_launch_define(&l, i ? "TW" : "TH", own[i]);
        wgnn_launch_define(&l, i ? "KW" : "KH", w->size);
        wgnn_launch_define(&l, i ? "SW" : "SH", w->stride);
        wgnn_launch_define(&l, i ? "DW" : "DH", w->dilation);
        wgnn_launch_param(&l, i ? "pad_x" : "pad_y", w->pad_before);
        wgnn_launch_param(&l, i ? "width" : "height", out[1 + i]);
        wgnn_launch_param(&l, i ? "blocks_x" : "blocks_y", wgnn_ceil_div(out[1 + i], own[i]));
        items *= wgnn_ceil_div(out[1 + i], own[i]);
    }
    wgnn_launch_define(&l, "LOOPED", wgnn_plan_caps(plan)->adapter.backend == WGNN_BACKEND_VULKAN);
    wgnn_launch_param(&l, "chunk", chunk);
    wgnn_launch_param(&l, "chunks", vectors / chunk);
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}

// One dimension is two, with a single row.
static void add_rows(wgnn_conv_op *op) {
    op->x = wgnn_view_insert_axis(&op->x, 2);
    op->w = wgnn_view_insert_axis(&op->w, 2);
    wgnn_sink_split(&op->out, 2, 1);
    op->window = wgnn_window_widen(&op->window, 2);
}

static wgnn_status plan(wgnn_plan *plan, const wgnn_conv_op *given, wgnn_error *err) {
    wgnn_conv_op op = *given;
    if (op.window.rank == 1) add_rows(&op);
    if (op.x.stride[1] != 1 && op.groups >= 4 && wgnn_view_count(&op.x) > 1 << 18)
        WGNN_TRY(wgnn_plan_dense(plan, &op.x, op.x.type, WGNN_CHANNELS_LAST, &op.x, err));
    const int64_t multiplier = multiplier_of(&op);
    wgnn_sink_move_axis(&op.out, 1, 3);
    for (int64_t copy = 0; copy < multiplier; copy++) { // Each gives every channel one of its outputs.
        wgnn_conv_op part = op;
        wgnn_sink_slice(&part.out, 3, copy, op.groups, multiplier);
        part.w = wgnn_view_slice(&op.w, 0, copy, op.groups, multiplier);
        part.w = wgnn_view_permute(&part.w, (const int[]){2, 3, 0, 1});
        part.w.shape.rank = 3;
        WGNN_TRY(wgnn_plan_dense(plan, &part.w, WGNN_F32, WGNN_ROW_MAJOR, &part.w, err));
        WGNN_TRY(launch(plan, &part, err));
    }
    return WGNN_OK;
}

const wgnn_conv_algorithm wgnn_conv_depthwise = {"depthwise", refuses, is_preferred, plan};
