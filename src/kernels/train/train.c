// Launching dropout and the optimisers.
#include "kernels/train/train.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <math.h>

enum { THREADS = 128 };

// Binds a view that may be absent, and says in HAS_name whether it is there.
static void bind_optional(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis) {
    wgnn_launch_define(l, wgnn_launch_text(l, "HAS_%s", name), v->buffer != NULL);
    if (v->buffer) wgnn_launch_view(l, name, v, lane_axis);
}

wgnn_status wgnn_plan_dropout(wgnn_plan *plan, const wgnn_dropout_op *op, wgnn_error *err) {
    const int64_t count = wgnn_view_count(&op->y);
    if (!count) return WGNN_OK;
    // The kernel's result is a factor, 0 for an element that is dropped.
    wgnn_sink out = {.view = op->y};
    wgnn_expr_binary(&out.epilogue, "mul", WGNN_RESULT, wgnn_expr_load(&out.epilogue, &op->x));
    wgnn_sink_accumulate(&out, op->accumulate);
    WGNN_TRY(wgnn_sink_prepare(&out, &out, err));
    const wgnn_shape *shape = &op->y.shape;
    const bool channels_last = !wgnn_view_is_dense(&op->y, WGNN_ROW_MAJOR);
    if (channels_last) wgnn_sink_move_axis(&out, 1, shape->rank - 1);
    if (!channels_last) wgnn_sink_merge_axes(&out, shape->rank);
    const int64_t columns = out.view.shape.dim[out.view.shape.rank - 1], vectors = wgnn_ceil_div(columns, 4);
    const int64_t items = count / columns * vectors;

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/train/dropout");
    WGNN_TRY(wgnn_launch_sink(&l, &out, err));
    bind_optional(&l, "counter", &op->step, WGNN_NO_LANES);
    wgnn_launch_param(&l, "pixels", channels_last ? count / shape->dim[0] / columns : 1);
    wgnn_launch_param(&l, "columns", columns);
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "seed", op->seed);
    wgnn_launch_param_float(&l, "probability", op->probability);
    wgnn_launch_param_float(&l, "gain", op->probability < 1 ? 1 / (1 - op->probability) : 0);
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}

// The elements of a dense view, in the order in which they lie.
static void bind_flat(wgnn_launch *l, const char *name, const wgnn_view *v) {
    wgnn_view flat = wgnn_view_dense(v->buffer, v->type, &WGNN_SHAPE(wgnn_view_count(v)), WGNN_ROW_MAJOR);
    flat.offset = v->offset;
    bind_optional(l, name, &flat, 0);
}

wgnn_status wgnn_plan_optimizer(wgnn_plan *plan, const wgnn_optimizer_op *op, wgnn_error *err) {
    const int64_t items = wgnn_ceil_div(wgnn_view_count(&op->w), 4);
    const wgnn_order order = wgnn_view_is_dense(&op->w, WGNN_ROW_MAJOR) ? WGNN_ROW_MAJOR : WGNN_CHANNELS_LAST;
    wgnn_view dw;
    WGNN_TRY(wgnn_plan_dense(plan, &op->dw, op->dw.type, order, &dw, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/train/optimizer");
    wgnn_launch_label(&l, "%s", op->second_moment.buffer ? "adamw" : "sgd");
    bind_flat(&l, "w", &op->w);
    bind_flat(&l, "dw", &dw);
    bind_flat(&l, "first", &op->first_moment);
    bind_flat(&l, "second", &op->second_moment);
    bind_optional(&l, "counter", &op->step, WGNN_NO_LANES);
    bind_optional(&l, "schedule", &op->schedule, WGNN_NO_LANES);
    bind_optional(&l, "gradient_scale", &op->gradient_scale, WGNN_NO_LANES);
    wgnn_launch_define(&l, "NESTEROV", op->nesterov);
    wgnn_launch_param_float(&l, "learning_rate", op->learning_rate);
    wgnn_launch_param_float(&l, "weight_decay", op->weight_decay);
    wgnn_launch_param_float(&l, "epsilon", op->epsilon);
    for (int i = 1; i <= 2; i++) {
        const float beta = i == 1 ? op->beta1 : op->beta2;
        wgnn_launch_param_float(&l, wgnn_launch_text(&l, "beta%d", i), beta);
        wgnn_launch_param_float(&l, wgnn_launch_text(&l, "rest%d", i), 1 - beta);
        wgnn_launch_param_float(&l, wgnn_launch_text(&l, "log_beta%d", i), fmaxf(logf(beta), -100));
    }
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}
