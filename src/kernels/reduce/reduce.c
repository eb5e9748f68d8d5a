// A reduction is one dispatch, or two where there are too few results to fill the card.
// Softmax and normalisation are one dispatch if a problem fits in registers; otherwise they accumulate their statistics
// and then apply them.
//
// A group norm with channels last would read a few channels of each pixel at a time. It accumulates each channel by
// itself instead, and the channels of a group meet only as the parts are merged.
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/axis_op.h"
#include "kernels/reduce/layout.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <math.h>

// `state` is how kernels/reduce/states.wgsl knows the reduction.
static const struct {
    const char *state;
    float of_nothing;
} reductions[] = {
    [WGNN_REDUCE_SUM] = {"sum", 0},
    [WGNN_REDUCE_MEAN] = {"mean", NAN},
    [WGNN_REDUCE_MAX] = {"max", -INFINITY},
    [WGNN_REDUCE_MIN] = {"min", INFINITY},
    [WGNN_REDUCE_PRODUCT] = {"product", 1},
    [WGNN_REDUCE_SUM_ABS] = {"sum_abs", 0},
    [WGNN_REDUCE_SUM_SQUARES] = {"sum_squares", 0},
    [WGNN_REDUCE_LOG_SUM_EXP] = {"exponentials", -INFINITY},
};

enum { STATE_BYTES = 64 };

typedef struct job {
    wgnn_plan *plan;
    const wgnn_axis_op *task;
    wgnn_reduce_layout layout;
    bool serial;
    // Planes of results: the mean, the factor that normalises and the variance; or the maximum and the sum.
    wgnn_buffer *statistics;
    int64_t members; // If not 0, the parts to merge and the statistics are those of so many channels for each result.
} job;

static const char *state_of(const wgnn_axis_op *f) {
    if (f->kind == WGNN_AXIS_OP_REDUCE) return reductions[f->how].state;
    if (f->kind != WGNN_AXIS_OP_NORMALIZE) return "exponentials";
    return f->op.uncentred ? "sum_squares" : "moments";
}

static void begin(wgnn_launch *l, const job *j, const char *shader, const char *step, wgnn_reduce_config config) {
    wgnn_launch_begin(l, shader);
    wgnn_launch_label(l, "%s %s %s %dx%dx%d", step, state_of(j->task), j->layout.inner ? "inner" : "outer",
                      config.problems_per_workgroup, config.width, config.items_per_thread);
    wgnn_launch_define_text(l, "STATE", state_of(j->task));
    wgnn_launch_define(l, "NARROW", j->layout.x.type == WGNN_F16);
    wgnn_launch_define(l, "STATISTICS", j->statistics != NULL);
    wgnn_launch_param_float(l, "shrink", (float)exp2(-ceil(log2((double)j->layout.count))));
    wgnn_launch_param_float(l, "epsilon", j->task->op.epsilon);
    if (j->statistics) wgnn_launch_whole(l, "statistics", j->statistics);
}

// Reads x, or with `merged` parts the buffer of parts. Writes that buffer unless this is the last step.
static wgnn_status accumulate_once(const job *j, wgnn_reduce_config config, wgnn_buffer *parts, int64_t merged,
                                   wgnn_error *err) {
    wgnn_launch l;
    begin(&l, j, "kernels/reduce/accumulate", merged ? "merge" : "accumulate", config);
    wgnn_launch_define(&l, "MERGING", merged != 0);
    wgnn_launch_define(&l, "SPLIT", parts && !merged);
    wgnn_launch_define(&l, "GROUPED", merged && j->members);
    wgnn_launch_param(&l, "members", j->members);
    wgnn_launch_param(&l, "merged", merged);
    if (parts) wgnn_launch_whole(&l, "parts", parts);
    if (!merged) wgnn_launch_view(&l, "x", &j->layout.x, j->layout.x.shape.rank - 1);
    if (config.splits == 1 && !j->statistics) WGNN_TRY(wgnn_launch_sink(&l, &j->layout.out, err));
    return wgnn_reduce_launch(&l, j->plan, &j->layout, config, err);
}

static wgnn_status accumulate(const job *j, wgnn_error *err) {
    const wgnn_reduce_config config =
        wgnn_reduce_config_to_accumulate(&j->layout, wgnn_plan_caps(j->plan), j->serial, false);
    if (config.splits == 1) return accumulate_once(j, config, NULL, 0, err);
    wgnn_buffer *parts = NULL;
    WGNN_TRY(wgnn_plan_temporary(j->plan, (uint64_t)(config.splits * j->layout.problems) * STATE_BYTES, &parts, err));
    WGNN_TRY(accumulate_once(j, config, parts, 0, err));
    return accumulate_once(j, wgnn_reduce_config_to_merge(config.splits, j->serial), parts, config.splits, err);
}

static wgnn_status rescale(const job *j, wgnn_reduce_config config, wgnn_error *err) {
    wgnn_launch l;
    begin(&l, j, "kernels/reduce/rescale", j->statistics ? "apply" : "hold", config);
    wgnn_launch_define(&l, "LOGARITHM", j->task->kind == WGNN_AXIS_OP_LOG_SOFTMAX);
    wgnn_launch_define(&l, "IN_PLACE", wgnn_view_equal(&j->layout.x, &j->layout.out.view));
    wgnn_launch_view(&l, "x", &j->layout.x, j->layout.x.shape.rank - 1);
    WGNN_TRY(wgnn_launch_sink(&l, &j->layout.out, err));
    return wgnn_reduce_launch(&l, j->plan, &j->layout, config, err);
}

static wgnn_status copy_statistic(const job *j, int plane, const wgnn_view *to, float scale, wgnn_error *err) {
    wgnn_view from = j->layout.result_order;
    from.buffer = j->statistics;
    from.offset = plane * j->layout.results;
    wgnn_sink sink = {.view = *to};
    const wgnn_term value = wgnn_expr_load(&sink.epilogue, &from);
    if (scale != 1) wgnn_expr_binary(&sink.epilogue, "mul", value, wgnn_expr_float(&sink.epilogue, scale));
    return to->buffer ? wgnn_plan_elementwise(j->plan, &sink, err) : WGNN_OK;
}

static wgnn_status accumulate_and_rescale(job *j, wgnn_error *err) {
    const wgnn_normalize_op *op = &j->task->op;
    const wgnn_reduce_config config = wgnn_reduce_config_to_hold(&j->layout, wgnn_plan_caps(j->plan), j->serial);
    if (config.splits == 1 && op->out.view.buffer && !op->mean.buffer && !op->variance.buffer)
        return rescale(j, config, err);
    WGNN_TRY(wgnn_plan_temporary(j->plan, (uint64_t)j->layout.results * 3 * sizeof(float), &j->statistics, err));
    WGNN_TRY(accumulate(j, err));
    WGNN_TRY(copy_statistic(j, 0, &op->mean, 1, err));
    WGNN_TRY(copy_statistic(j, 1, &op->factor, 0.125F, err)); // The kernels' is for an eighth of x.
    WGNN_TRY(copy_statistic(j, 2, &op->variance, 1, err));
    return op->out.view.buffer ? rescale(j, wgnn_reduce_config_to_apply(&j->layout, j->serial), err) : WGNN_OK;
}

// If j is a group norm whose channels lie side by side, gives the job that has each channel as a result of its own.
static bool split_into_channels(job *j, const wgnn_sink *out, uint32_t axes, job *channels) {
    enum { WHOLE_SECTOR = 16 };
    const wgnn_normalize_op *op = &j->task->op;
    const wgnn_shape *shape = &op->x.shape;
    const bool wants_statistics = op->mean.buffer || op->variance.buffer || !op->out.view.buffer;
    if (j->task->kind != WGNN_AXIS_OP_NORMALIZE || wants_statistics || shape->rank < 4) return false;
    const int64_t groups = shape->dim[1], members = shape->dim[2];
    const bool channels_last = members > 1 && op->x.stride[2] == 1 && op->x.stride[1] == members;
    const bool images_apart = shape->dim[0] == 1 || op->x.stride[0] >= groups * members;
    if (axes != (1U << shape->rank) - 4 || !channels_last || !images_apart || groups * members % 4) return false;
    const bool held = wgnn_reduce_config_to_hold(&j->layout, wgnn_plan_caps(j->plan), j->serial).splits == 1;
    if (groups == 1 || (held && members >= WHOLE_SECTOR && members % 4 == 0)) return false;

    wgnn_shape merged = {.rank = shape->rank - 1, .dim = {shape->dim[0], groups * members}};
    for (int i = 2; i < merged.rank; i++) merged.dim[i] = shape->dim[i + 1];
    wgnn_view x;
    wgnn_sink sink = *out;
    if (!wgnn_view_reshape(&op->x, &merged, &x) || !wgnn_sink_reshape(&sink, &merged)) return false;
    *channels = *j;
    wgnn_reduce_layout_init(&channels->layout, &x, &sink, (1U << merged.rank) - 4);
    if (channels->layout.inner || !j->layout.inner) return false;
    j->members = members;
    return true;
}

static wgnn_status normalize_by_channel(job *groups, job *channels, wgnn_error *err) {
    const wgnn_reduce_layout *layout = &channels->layout;
    wgnn_plan *plan = groups->plan;
    const wgnn_reduce_config config =
        wgnn_reduce_config_to_accumulate(layout, wgnn_plan_caps(plan), groups->serial, true);
    const int64_t merged = config.splits * groups->members;
    wgnn_buffer *parts = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)(config.splits * layout->problems) * STATE_BYTES, &parts, err));
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)layout->results * 3 * sizeof(float), &groups->statistics, err));
    channels->statistics = groups->statistics;
    WGNN_TRY(accumulate_once(channels, config, parts, 0, err));
    WGNN_TRY(accumulate_once(groups, wgnn_reduce_config_to_merge(merged, groups->serial), parts, merged, err));
    return rescale(channels, wgnn_reduce_config_to_apply(layout, groups->serial), err);
}

// Sends one value through the sink's epilogue, as the sum of itself alone.
static wgnn_status fill(wgnn_plan *plan, float value, const wgnn_sink *out, wgnn_error *err) {
    if (!out->view.buffer || !wgnn_view_count(&out->view)) return WGNN_OK;
    wgnn_view x = {.type = WGNN_F32, .shape = out->view.shape};
    WGNN_TRY(wgnn_plan_constant(plan, &value, sizeof value, NULL, &x.buffer, err));
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &x, out, err);
}

static wgnn_status plan_empty(wgnn_plan *plan, const wgnn_axis_op *f, wgnn_error *err) {
    if (f->kind == WGNN_AXIS_OP_REDUCE) return fill(plan, reductions[f->how].of_nothing, &f->op.out, err);
    WGNN_TRY(fill(plan, NAN, &(wgnn_sink){.view = f->op.mean}, err));
    WGNN_TRY(fill(plan, NAN, &(wgnn_sink){.view = f->op.factor}, err));
    return fill(plan, NAN, &(wgnn_sink){.view = f->op.variance}, err);
}

static wgnn_status find_axes(const wgnn_axis_op *f, const wgnn_shape *out, uint32_t *axes, wgnn_error *err) {
    const wgnn_shape *x = &f->op.x.shape;
    const bool reduces = f->kind == WGNN_AXIS_OP_REDUCE;
    bool fits = out->rank == x->rank;
    *axes = reduces ? 0 : f->op.axes;
    for (int i = 0; i < x->rank && fits; i++) {
        if (out->dim[i] == x->dim[i]) continue;
        fits = reduces && out->dim[i] == 1;
        *axes |= 1U << i;
    }
    if (fits) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "an input of shape %s cannot give an output of shape %s",
                     wgnn_shape_text(x).text, wgnn_shape_text(out).text);
}

wgnn_status wgnn_plan_axis_op(wgnn_plan *plan, const wgnn_axis_op *task, wgnn_error *err) {
    const wgnn_view *x = &task->op.x;
    if (x->type != WGNN_F32 && x->type != WGNN_F16)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "this kernel reads floats, not %s", wgnn_dtype_name(x->type));
    if (wgnn_view_count(x) < 0 || wgnn_view_count(x) > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "an input of shape %s is over the limit of %d elements",
                         wgnn_shape_text(&x->shape).text, WGNN_MAX_ELEMENTS);
    wgnn_sink out = {.view = *x};
    if (task->op.out.view.buffer) WGNN_TRY(wgnn_sink_prepare(&task->op.out, &out, err));
    uint32_t axes = 0;
    WGNN_TRY(find_axes(task, &out.view.shape, &axes, err));
    if (!wgnn_view_count(x)) return plan_empty(plan, task, err);

    const bool software = wgnn_plan_caps(plan)->adapter.kind == WGNN_ADAPTER_SOFTWARE;
    job j = {.plan = plan, .task = task, .serial = task->variant ? task->variant == WGNN_AXIS_OP_SERIAL : software};
    wgnn_reduce_layout_init(&j.layout, x, &out, axes);
    job channels;
    if (split_into_channels(&j, &out, axes, &channels)) return normalize_by_channel(&j, &channels, err);
    return task->kind == WGNN_AXIS_OP_REDUCE ? accumulate(&j, err) : accumulate_and_rescale(&j, err);
}

wgnn_status wgnn_plan_reduce(wgnn_plan *plan, wgnn_reduction how, const wgnn_view *x, const wgnn_sink *out,
                             wgnn_error *err) {
    return wgnn_plan_axis_op(
        plan, &(wgnn_axis_op){.kind = WGNN_AXIS_OP_REDUCE, .how = how, .op = {.x = *x, .out = *out}}, err);
}

wgnn_status wgnn_plan_softmax(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, bool logarithm, const wgnn_sink *out,
                              wgnn_error *err) {
    const wgnn_axis_op_kind kind = logarithm ? WGNN_AXIS_OP_LOG_SOFTMAX : WGNN_AXIS_OP_SOFTMAX;
    return wgnn_plan_axis_op(plan, &(wgnn_axis_op){.kind = kind, .op = {.x = *x, .out = *out, .axes = axes}}, err);
}

wgnn_status wgnn_plan_normalize(wgnn_plan *plan, const wgnn_normalize_op *op, wgnn_error *err) {
    return wgnn_plan_axis_op(plan, &(wgnn_axis_op){.kind = WGNN_AXIS_OP_NORMALIZE, .op = *op}, err);
}
