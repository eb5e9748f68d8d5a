// Transposed convolution without its inserted zeros. The outputs whose positions agree modulo the stride, a phase,
// are reached by the same few taps, and form an ordinary convolution with those taps in reverse order.
#include "kernels/conv/depthwise.h"
#include "kernels/conv/implicit_gemm.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include <inttypes.h>
#include <string.h>

enum { MOST_PHASES = 4096 };

static int64_t phases_along(const wgnn_conv_op *op, int axis) {
    return wgnn_min(op->window.axis[axis].stride, op->out.view.shape.dim[2 + axis]);
}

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
    const int64_t last = first + (taps - 1) * step;
    op->w = wgnn_view_slice(&op->w, 2 + axis, last, taps, -step);
    *w = (wgnn_window_axis){.size = taps,
                            .stride = 1,
                            .dilation = taps > 1 ? step * w->dilation / w->stride : 1,
                            .pad_before = (last * w->dilation - phase - w->pad_before) / w->stride};
    return true;
}

// Only implicit GEMM and the depthwise kernel take negative padding, and only they suit the few taps of one of several
// phases.
static wgnn_status plan_phase(wgnn_plan *plan, const wgnn_conv_op *op, bool only_phase, wgnn_error *err) {
    if (op->algorithm || op->variant) return wgnn_conv_implicit_gemm.plan(plan, op, err);
    bool cropped = false;
    for (int i = 0; i < op->window.rank; i++) cropped |= op->window.axis[i].pad_before < 0;
    if (only_phase && !cropped) return wgnn_plan_conv(plan, op, err);
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    const bool depthwise = !wgnn_conv_depthwise.refuses(caps, op) && wgnn_conv_depthwise.is_preferred(caps, op);
    return (depthwise ? &wgnn_conv_depthwise : &wgnn_conv_implicit_gemm)->plan(plan, op, err);
}

static wgnn_status plan_phases(wgnn_plan *plan, const wgnn_conv_op *op, int64_t phases, wgnn_error *err) {
    for (int64_t index = 0; index < phases; index++) {
        wgnn_conv_op part = *op;
        bool reached = true;
        int64_t rest = index;
        for (int axis = op->window.rank - 1; axis >= 0; axis--) {
            reached &= take_phase(&part, axis, rest % phases_along(op, axis));
            rest /= phases_along(op, axis);
        }
        WGNN_TRY(reached ? plan_phase(plan, &part, phases == 1, err) : wgnn_plan_elementwise(plan, &part.out, err));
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
    for (int i = 0; i < op->window.rank; i++) phases *= phases_along(op, i);
    if (phases > MOST_PHASES)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the strides multiply to %" PRId64 ", and the limit is %d", phases,
                         MOST_PHASES);
    WGNN_TRY(swap_channels(plan, &prepared, err));
    return plan_phases(plan, &prepared, phases, err);
}
