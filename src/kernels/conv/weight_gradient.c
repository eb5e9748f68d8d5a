// The gradient of a convolution's weights, as an implicit GEMM.
//
// The forward pass is y = A w, where A has a row for each output pixel, and a column for each tap and channel. So
//     dw = transpose(A) dy
// which is the main loop with the same window on x, read the other way. The sum runs over every pixel of the batch and
// there are few outputs, so it is split-K that fills the GPU.
#include "kernels/conv/weight_gradient.h"
#include "kernels/conv/split.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/main_loop.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

// From [N, G C, spatial...] to [G, N, spatial..., C].
static wgnn_view pixels_by_group(const wgnn_view *v, int64_t groups) {
    wgnn_view split = wgnn_view_split(v, 1, groups);
    split = wgnn_view_move_axis(&split, 2, split.shape.rank - 1);
    return wgnn_view_move_axis(&split, 1, 0);
}

// The same as [G, pixels, C], if its strides allow.
static bool as_matrices(const wgnn_view *v, int64_t groups, wgnn_view *out) {
    const wgnn_view pixels = pixels_by_group(v, groups);
    const int64_t channels = v->shape.dim[1];
    return wgnn_view_reshape(&pixels, &WGNN_SHAPE(groups, wgnn_view_count(v) / channels, channels / groups), out);
}

// With a window of one tap, either tensor can be A. Taking dy gives dw in the order in which it lies.
static bool is_plain_gemm(const wgnn_weight_gradient_op *op, wgnn_gemm_op *gemm) {
    for (int i = 0; i < op->window.rank; i++) {
        const wgnn_window_axis *w = &op->window.axis[i];
        if (w->size != 1 || w->stride != 1 || w->pad_before || op->dy.shape.dim[2 + i] != op->x.shape.dim[2 + i])
            return false;
    }
    *gemm = (wgnn_gemm_op){.out = wgnn_sink_of(&op->dw, op->accumulate), .transposed_a = true};
    if (!as_matrices(&op->dy, op->groups, &gemm->a) || !as_matrices(&op->x, op->groups, &gemm->b)) return false;
    gemm->a = wgnn_view_move_axis(&gemm->a, 2, 1);
    return wgnn_sink_reshape(&gemm->out, &WGNN_SHAPE(op->groups, gemm->a.shape.dim[1], gemm->b.shape.dim[2]));
}

static wgnn_status plan_implicit_gemm(wgnn_plan *plan, const wgnn_weight_gradient_op *op, wgnn_error *err) {
    enum { MOST_SCATTERED = 1 << 18 }; // Past this, a transposing copy costs less than stores with no neighbours.
    const int spatial = op->window.rank, channel_axis = 1 + spatial;
    wgnn_gemm_problem p = {.window = op->window, .transposed_a = true};
    for (int i = 0; i < spatial; i++) p.output[i] = op->dy.shape.dim[2 + i];
    p.a = wgnn_view_split(&op->x, 1, op->groups);
    p.a = wgnn_view_move_axis(&p.a, 1, 0);
    p.a = wgnn_view_insert_axis(&p.a, 0);
    p.b = pixels_by_group(&op->dy, op->groups);
    p.b = wgnn_view_insert_axis(&p.b, 0);
    wgnn_view dw = wgnn_view_split(&op->dw, 0, op->groups); // To [G, window..., C, M].
    dw = wgnn_view_move_axis(&dw, 2, spatial + 2);
    dw = wgnn_view_move_axis(&dw, 1, spatial + 2);
    p.out = wgnn_sink_of(&dw, op->accumulate);
    const int64_t channels = dw.shape.dim[channel_axis];
    const bool worth_a_copy = wgnn_view_count(&dw) > MOST_SCATTERED && dw.stride[channel_axis] != 1;
    if (channels % 4 == 0 && !worth_a_copy) return wgnn_plan_main_loop(plan, &p, err);

    wgnn_shape padded = dw.shape;
    padded.dim[channel_axis] = wgnn_round_up(channels, 4);
    p.out = (wgnn_sink){0};
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &padded, WGNN_ROW_MAJOR, &p.out.view, err));
    WGNN_TRY(wgnn_plan_main_loop(plan, &p, err));
    const wgnn_view sums = wgnn_view_slice(&p.out.view, channel_axis, 0, channels, 1);
    return wgnn_plan_store(plan, &sums, &dw, op->accumulate, err);
}

// Here dy and dw have one filter for each channel of x, and there are three spatial axes.
static wgnn_status launch_depthwise(wgnn_plan *plan, const wgnn_weight_gradient_op *op, wgnn_error *err) {
    enum { THREADS = 128, LEAST_PIXELS = 16, THREADS_TO_A_UNIT = 4096 };
    const int64_t channels = op->groups, vectors = wgnn_ceil_div(channels, 4);
    const int64_t taps = wgnn_view_count(&op->dw) / channels, pixels = wgnn_view_count(&op->dy) / channels;
    const int64_t wanted =
        wgnn_ceil_div((int64_t)wgnn_plan_caps(plan)->compute_units * THREADS_TO_A_UNIT, taps * vectors);
    const int64_t share = wgnn_max(wgnn_ceil_div(pixels, wanted), LEAST_PIXELS), parts = wgnn_ceil_div(pixels, share);
    const int64_t *window = op->dw.shape.dim + 2, items = parts * taps * vectors;
    wgnn_sink partial = {0};
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(parts, window[0], window[1], window[2], channels),
                                 WGNN_ROW_MAJOR, &partial.view, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/depthwise_gradient");
    wgnn_launch_view(&l, "x", &op->x, 1);
    wgnn_launch_view(&l, "dy", &op->dy, 1);
    WGNN_TRY(wgnn_launch_sink(&l, &partial, err));
    wgnn_launch_window(&l, &op->window, op->dy.shape.dim + 2);
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "pixels", pixels);
    wgnn_launch_param(&l, "share", share);
    l.flops = 2 * (double)taps * (double)wgnn_view_count(&op->dy);
    l.iterations = (double)share;
    WGNN_TRY(wgnn_launch_add_items(&l, plan, items, THREADS, err));
    wgnn_sink out = wgnn_sink_of(&op->dw, op->accumulate);
    wgnn_sink_move_axis(&out, 0, 4);
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &partial.view, &out, err);
}

static wgnn_status plan_depthwise(wgnn_plan *plan, wgnn_weight_gradient_op op, wgnn_error *err) {
    for (int rank = op.window.rank; rank < WGNN_MAX_SPATIAL; rank++) {
        op.x = wgnn_view_insert_axis(&op.x, 2);
        op.dy = wgnn_view_insert_axis(&op.dy, 2);
        op.dw = wgnn_view_insert_axis(&op.dw, 2);
    }
    op.window = wgnn_window_widen(&op.window, WGNN_MAX_SPATIAL);
    WGNN_TRY(wgnn_plan_dense(plan, &op.x, op.x.type, WGNN_CHANNELS_LAST, &op.x, err));
    WGNN_TRY(wgnn_plan_dense(plan, &op.dy, op.dy.type, WGNN_CHANNELS_LAST, &op.dy, err));
    const int64_t multiplier = op.dy.shape.dim[1] / op.groups;
    for (int64_t copy = 0; copy < multiplier; copy++) {
        wgnn_weight_gradient_op part = op;
        part.dy = wgnn_view_slice(&op.dy, 1, copy, op.groups, multiplier);
        part.dw = wgnn_view_slice(&op.dw, 0, copy, op.groups, multiplier);
        WGNN_TRY(launch_depthwise(plan, &part, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_weight_gradient(wgnn_plan *plan, const wgnn_weight_gradient_op *op, wgnn_error *err) {
    if (!wgnn_view_count(&op->x) || !wgnn_view_count(&op->dy))
        return op->accumulate ? WGNN_OK : wgnn_plan_elementwise(plan, &(wgnn_sink){.view = op->dw}, err);
    const int64_t multiplier = op->dy.shape.dim[1] / op->groups;
    if (op->groups == op->x.shape.dim[1] && multiplier < wgnn_min(op->groups, 8)) return plan_depthwise(plan, *op, err);
    wgnn_gemm_op gemm;
    if (is_plain_gemm(op, &gemm)) return wgnn_plan_gemm(plan, &gemm, err);
    return plan_implicit_gemm(plan, op, err);
}
