// A reduction gathers a tensor into results, in two dispatches where there are too few of them to fill the card.
// Softmax and normalisation are one dispatch if a problem fits in registers; otherwise they gather their statistics
// and then apply them.
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/fold.h"
#include "kernels/reduce/walk.h"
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

typedef struct job {
    wgnn_plan *plan;
    const wgnn_fold *fold;
    wgnn_walk walk;
    bool alone;
    wgnn_buffer *statistics; // Two planes of results: the mean and the variance, or the maximum and the sum.
} job;

static const char *state_of(const wgnn_fold *f) {
    if (f->kind == WGNN_FOLD_REDUCE) return reductions[f->how].state;
    if (f->kind != WGNN_FOLD_NORMALIZE) return "exponentials";
    return f->op.uncentred ? "sum_squares" : "moments";
}

static void begin(wgnn_launch *l, const job *j, const char *shader, const char *step, wgnn_crew crew) {
    wgnn_launch_begin(l, shader);
    wgnn_launch_label(l, "%s %s %s %dx%dx%d", step, state_of(j->fold), j->walk.along ? "along" : "across", crew.side,
                      crew.team, crew.each);
    wgnn_launch_define_text(l, "STATE", state_of(j->fold));
    wgnn_launch_define(l, "STATISTICS", j->statistics != NULL);
    if (j->statistics) wgnn_launch_buffer(l, "statistics", j->statistics, 0, wgnn_buffer_size(j->statistics));
}

// Reads x, or with `merged` parts the buffer of parts. Writes that buffer if the crew has several parts.
static wgnn_status gather_once(const job *j, wgnn_crew crew, wgnn_buffer *parts, int64_t merged, wgnn_error *err) {
    wgnn_launch l;
    begin(&l, j, "kernels/reduce/gather", merged ? "merge" : "gather", crew);
    wgnn_launch_define(&l, "MERGING", merged != 0);
    wgnn_launch_define(&l, "SPLIT", crew.parts > 1);
    wgnn_launch_param(&l, "merged", merged);
    wgnn_launch_param_float(&l, "shrink", (float)exp2(-ceil(log2((double)j->walk.count))));
    if (parts) wgnn_launch_buffer(&l, "parts", parts, 0, wgnn_buffer_size(parts));
    if (!merged) wgnn_launch_view(&l, "x", &j->walk.x, j->walk.x.shape.rank - 1);
    if (crew.parts == 1 && !j->statistics) WGNN_TRY(wgnn_launch_sink(&l, &j->walk.out, err));
    return wgnn_walk_launch(&l, j->plan, &j->walk, crew, err);
}

static wgnn_status gather(const job *j, wgnn_error *err) {
    enum { STATE_BYTES = 48 };
    const wgnn_crew crew = wgnn_crew_to_gather(&j->walk, wgnn_plan_caps(j->plan), j->alone);
    if (crew.parts == 1) return gather_once(j, crew, NULL, 0, err);
    wgnn_buffer *parts = NULL;
    WGNN_TRY(wgnn_plan_temporary(j->plan, (uint64_t)(crew.parts * j->walk.problems) * STATE_BYTES, &parts, err));
    WGNN_TRY(gather_once(j, crew, parts, 0, err));
    return gather_once(j, wgnn_crew_to_merge(crew.parts, j->alone), parts, crew.parts, err);
}

static wgnn_status rescale(const job *j, wgnn_crew crew, wgnn_error *err) {
    wgnn_launch l;
    begin(&l, j, "kernels/reduce/rescale", j->statistics ? "apply" : "hold", crew);
    wgnn_launch_define(&l, "LOGARITHM", j->fold->kind == WGNN_FOLD_LOG_SOFTMAX);
    wgnn_launch_define(&l, "IN_PLACE", wgnn_view_equal(&j->walk.x, &j->walk.out.view));
    wgnn_launch_param_float(&l, "epsilon", j->fold->op.epsilon);
    wgnn_launch_view(&l, "x", &j->walk.x, j->walk.x.shape.rank - 1);
    WGNN_TRY(wgnn_launch_sink(&l, &j->walk.out, err));
    return wgnn_walk_launch(&l, j->plan, &j->walk, crew, err);
}

static wgnn_status copy_statistic(const job *j, int plane, const wgnn_view *to, wgnn_error *err) {
    wgnn_view from = j->walk.result_order;
    from.buffer = j->statistics;
    from.offset = plane * j->walk.results;
    return to->buffer ? wgnn_plan_copy(j->plan, &from, to, err) : WGNN_OK;
}

static wgnn_status gather_and_rescale(job *j, wgnn_error *err) {
    const wgnn_normalize_op *op = &j->fold->op;
    const wgnn_crew crew = wgnn_crew_to_hold(&j->walk, wgnn_plan_caps(j->plan), j->alone);
    if (crew.parts == 1 && op->out.view.buffer && !op->mean.buffer && !op->variance.buffer)
        return rescale(j, crew, err);
    WGNN_TRY(wgnn_plan_temporary(j->plan, (uint64_t)j->walk.results * 2 * sizeof(float), &j->statistics, err));
    WGNN_TRY(gather(j, err));
    WGNN_TRY(copy_statistic(j, 0, &op->mean, err));
    WGNN_TRY(copy_statistic(j, 1, &op->variance, err));
    return op->out.view.buffer ? rescale(j, wgnn_crew_to_apply(&j->walk, j->alone), err) : WGNN_OK;
}

// Sends one value through the sink's epilogue, as the sum of itself alone.
static wgnn_status fill(wgnn_plan *plan, float value, const wgnn_sink *out, wgnn_error *err) {
    if (!out->view.buffer || !wgnn_view_count(&out->view)) return WGNN_OK;
    wgnn_view x = {.type = WGNN_F32, .shape = out->view.shape};
    WGNN_TRY(wgnn_plan_constant(plan, &value, sizeof value, NULL, &x.buffer, err));
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &x, out, err);
}

static wgnn_status fold_nothing(wgnn_plan *plan, const wgnn_fold *f, wgnn_error *err) {
    if (f->kind == WGNN_FOLD_REDUCE) return fill(plan, reductions[f->how].of_nothing, &f->op.out, err);
    WGNN_TRY(fill(plan, NAN, &(wgnn_sink){.view = f->op.mean}, err));
    return fill(plan, NAN, &(wgnn_sink){.view = f->op.variance}, err);
}

static wgnn_status find_axes(const wgnn_fold *f, const wgnn_shape *out, uint32_t *axes, wgnn_error *err) {
    const wgnn_shape *x = &f->op.x.shape;
    const bool reduces = f->kind == WGNN_FOLD_REDUCE;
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

wgnn_status wgnn_plan_fold(wgnn_plan *plan, const wgnn_fold *fold, wgnn_error *err) {
    const wgnn_view *x = &fold->op.x;
    if (x->type != WGNN_F32 && x->type != WGNN_F16)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "this kernel reads floats, not %s", wgnn_dtype_name(x->type));
    if (wgnn_view_count(x) < 0 || wgnn_view_count(x) > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "an input of shape %s is over the limit of %d elements",
                         wgnn_shape_text(&x->shape).text, WGNN_MAX_ELEMENTS);
    wgnn_sink out = {.view = *x};
    if (fold->op.out.view.buffer) WGNN_TRY(wgnn_sink_prepare(&fold->op.out, &out, err));
    uint32_t axes = 0;
    WGNN_TRY(find_axes(fold, &out.view.shape, &axes, err));
    if (!wgnn_view_count(x)) return fold_nothing(plan, fold, err);

    const bool software = wgnn_plan_caps(plan)->adapter.kind == WGNN_ADAPTER_SOFTWARE;
    job j = {.plan = plan, .fold = fold, .alone = fold->variant ? fold->variant == WGNN_FOLD_ALONE : software};
    wgnn_walk_arrange(&j.walk, x, &out, axes);
    return fold->kind == WGNN_FOLD_REDUCE ? gather(&j, err) : gather_and_rescale(&j, err);
}

wgnn_status wgnn_plan_reduce(wgnn_plan *plan, wgnn_reduction how, const wgnn_view *x, const wgnn_sink *out,
                             wgnn_error *err) {
    return wgnn_plan_fold(plan, &(wgnn_fold){.kind = WGNN_FOLD_REDUCE, .how = how, .op = {.x = *x, .out = *out}}, err);
}

wgnn_status wgnn_plan_softmax(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, bool logarithm, const wgnn_sink *out,
                              wgnn_error *err) {
    const wgnn_fold_kind kind = logarithm ? WGNN_FOLD_LOG_SOFTMAX : WGNN_FOLD_SOFTMAX;
    return wgnn_plan_fold(plan, &(wgnn_fold){.kind = kind, .op = {.x = *x, .out = *out, .axes = axes}}, err);
}

wgnn_status wgnn_plan_normalize(wgnn_plan *plan, const wgnn_normalize_op *op, wgnn_error *err) {
    return wgnn_plan_fold(plan, &(wgnn_fold){.kind = WGNN_FOLD_NORMALIZE, .op = *op}, err);
}
