// Transposed convolution without its inserted zeros. The outputs whose positions agree modulo the stride, a phase,
// are reached by the same few taps, and form an ordinary convolution that walks the input backwards.
#include "kernels/conv/implicit_gemm.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include <inttypes.h>
#include <string.h>

enum { MOST_PHASES = 4096 };

// Narrows one axis of the operation to the outputs phase, phase + stride and so on. False if no tap reaches them.
static bool take_phase(wgnn_conv_op *op, int axis, int64_t phase) {
    wgnn_window_axis *w = &op->window.axis[axis];
    wgnn_sink_slice(&op->out, 2 + axis, phase, wgnn_ceil_div(op->out.view.shape.dim[2 + axis] - phase, w->stride),
                    w->stride);
    // Tap k takes input (output + padding - k dilation) / stride, where that divides. Such taps are `step` apart.
    int64_t first = 0, step = 1;
    while (first < w->size && (phase + w->pad_before - first * w->dilation) % w->stride) first++;
    if (first == w->size) return false;
    while (step < w->size && step * w->dilation % w->stride) step++;
    const int64_t taps = wgnn_ceil_div(w->size - first, step);
    op->w = wgnn_view_slice(&op->w, 2 + axis, first, taps, step);
    *w = (wgnn_window_axis){.size = taps,
                            .stride = 1,
                            .dilation = -step * w->dilation / w->stride,
                            .pad_before = -(phase + w->pad_before - first * w->dilation) / w->stride};
    return true;
}

static wgnn_status plan_phases(wgnn_plan *plan, const wgnn_conv_op *op, int axis, bool reached, wgnn_error *err) {
    if (axis == op->window.rank)
        return reached ? wgnn_conv_implicit_gemm.plan(plan, op, err) : wgnn_plan_elementwise(plan, &op->out, err);
    const int64_t phases = wgnn_min(op->window.axis[axis].stride, op->out.view.shape.dim[2 + axis]);
    for (int64_t phase = 0; phase < phases; phase++) {
        wgnn_conv_op part = *op;
        const bool taps = take_phase(&part, axis, phase);
        WGNN_TRY(plan_phases(plan, &part, axis + 1, reached && taps, err));
    }
    return WGNN_OK;
}

// From [C, M / groups, window...] to an ordinary convolution's [M, C / groups, window...].
static wgnn_status swap_channels(wgnn_plan *plan, wgnn_conv_op *op, wgnn_error *err) {
    wgnn_shape shape = op->w.shape;
    shape.dim[0] = op->out.view.shape.dim[1];
    shape.dim[1] = op->x.shape.dim[1] / op->groups;
    wgnn_view w = wgnn_view_split(&op->w, 0, op->groups);
    w = wgnn_view_move_axis(&w, 2, 1);
    if (wgnn_view_reshape(&w, &shape, &op->w)) return WGNN_OK;
    WGNN_TRY(wgnn_plan_dense(plan, &w, w.type, WGNN_ROW_MAJOR, &w, err));
    wgnn_view_reshape(&w, &shape, &op->w);
    return WGNN_OK;
}

wgnn_status wgnn_plan_conv_transposed(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    if (op->algorithm && strcmp(op->algorithm, wgnn_conv_implicit_gemm.name) != 0)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the %s algorithm does not do transposed convolution", op->algorithm);
    wgnn_conv_op prepared = *op;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &prepared.out, err));
    if (!wgnn_view_count(&op->out.view) || !wgnn_view_count(&op->x))
        return wgnn_plan_elementwise(plan, &prepared.out, err);
    int64_t phases = 1;
    for (int i = 0; i < op->window.rank; i++)
        phases *= wgnn_min(op->window.axis[i].stride, op->out.view.shape.dim[2 + i]);
    if (phases > MOST_PHASES)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the strides multiply to %" PRId64 ", and the limit is %d", phases,
                         MOST_PHASES);
    WGNN_TRY(swap_channels(plan, &prepared, err));
    return plan_phases(plan, &prepared, 0, true, err);
}
