// The public calls that rescale a tensor by its statistics.
#include "api/axes.h"
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"

// The vectors of a batch norm, along the channels of x.
typedef struct channels {
    wgnn_view scale, shift, running_mean, running_variance, batch_mean, batch_variance;
    float epsilon;
} channels;

static wgnn_status read_channels(const wgnn_batch_norm_desc *d, channels *c, wgnn_error *err) {
    const wgnn_shape *x = &d->x->view.shape;
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, WGNN_MAX_RANK, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, x, err));
    WGNN_TRY(wgnn_per_channel("scale", d->scale, x->dim[1], x->rank, &c->scale, err));
    WGNN_TRY(wgnn_per_channel("shift", d->shift, x->dim[1], x->rank, &c->shift, err));
    WGNN_TRY(wgnn_per_channel("running_mean", d->running_mean, x->dim[1], x->rank, &c->running_mean, err));
    WGNN_TRY(wgnn_per_channel("running_variance", d->running_variance, x->dim[1], x->rank, &c->running_variance, err));
    WGNN_TRY(wgnn_per_channel("batch_mean", d->batch_mean, x->dim[1], x->rank, &c->batch_mean, err));
    WGNN_TRY(wgnn_per_channel("batch_variance", d->batch_variance, x->dim[1], x->rank, &c->batch_variance, err));
    return wgnn_field_epsilon(d->epsilon, &c->epsilon, err);
}

static wgnn_status add_affine(const wgnn_batch_norm_desc *d, const channels *c, wgnn_expr *e, wgnn_error *err) {
    wgnn_epilogue_apply(e, "mul", &c->scale);
    wgnn_epilogue_apply(e, "add", &c->shift);
    return wgnn_epilogue_activate(e, d->activation, d->alpha, err);
}

static wgnn_status plan_inference(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_batch_norm_desc *d = desc;
    channels c;
    WGNN_TRY(read_channels(d, &c, err));
    if (d->batch_mean || d->batch_variance)
        return wgnn_fail(err, WGNN_INVALID, "batch_mean and batch_variance are outputs of training only");
    // The mean is subtracted first: folded into the shift, a large one would cancel the digits of the result.
    wgnn_sink out = {.view = d->y->view};
    wgnn_expr_load(&out.epilogue, &d->x->view);
    wgnn_epilogue_apply(&out.epilogue, "sub", &c.running_mean);
    wgnn_epilogue_standardise(&out.epilogue, &c.running_variance, c.epsilon);
    WGNN_TRY(add_affine(d, &c, &out.epilogue, err));
    return wgnn_plan_elementwise(plan, &out, err);
}

// Where a statistic is computed: in the caller's tensor, unless a running one needs more than that holds.
static wgnn_status place_statistic(wgnn_plan *plan, const wgnn_view *batch, const wgnn_view *running, wgnn_view *out,
                                   wgnn_error *err) {
    *out = *batch;
    if (!running->buffer || batch->type == WGNN_F32) return WGNN_OK;
    return wgnn_view_temporary(plan, WGNN_F32, &running->shape, WGNN_ROW_MAJOR, out, err);
}

// running = keep running + take statistic.
static wgnn_status publish(wgnn_plan *plan, const wgnn_view *statistic, const wgnn_view *batch,
                           const wgnn_view *running, double keep, double take, wgnn_error *err) {
    if (batch->buffer) WGNN_TRY(wgnn_plan_copy(plan, statistic, batch, err));
    if (!running->buffer) return WGNN_OK;
    wgnn_sink out = {.view = *running};
    wgnn_expr *e = &out.epilogue;
    wgnn_expr_float(e, (float)keep);
    wgnn_epilogue_apply(e, "mul", running);
    const wgnn_term kept = e->last;
    wgnn_expr_float(e, (float)take);
    wgnn_epilogue_apply(e, "mul", statistic);
    wgnn_expr_binary(e, "add", kept, e->last);
    return wgnn_plan_elementwise(plan, &out, err);
}

static wgnn_status plan_training(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_batch_norm_desc *d = desc;
    channels c;
    WGNN_TRY(read_channels(d, &c, err));
    const double momentum = wgnn_field_or(d->momentum, 0.1F);
    if (!(momentum >= 0 && momentum <= 1))
        return wgnn_fail(err, WGNN_INVALID, "the momentum is %g; it has to be from 0 to 1", momentum);
    const bool trains = d->y || d->running_mean || d->running_variance;
    wgnn_normalize_op op = {
        .x = d->x->view, .out = {.view = wgnn_tensor_view(d->y)}, .axes = ~2U, .epsilon = c.epsilon};
    WGNN_TRY(add_affine(d, &c, &op.out.epilogue, err));
    if (!wgnn_view_count(&op.x)) return WGNN_OK;
    const double n = (double)wgnn_view_count(&op.x) / (double)op.x.shape.dim[1];
    if (n == 1 && trains)
        return wgnn_fail(err, WGNN_INVALID,
                         "training needs more than one value for each channel, and x has the shape %s",
                         wgnn_shape_text(&op.x.shape).text);

    WGNN_TRY(place_statistic(plan, &c.batch_mean, &c.running_mean, &op.mean, err));
    WGNN_TRY(place_statistic(plan, &c.batch_variance, &c.running_variance, &op.variance, err));
    WGNN_TRY(wgnn_plan_normalize(plan, &op, err));
    WGNN_TRY(publish(plan, &op.mean, &c.batch_mean, &c.running_mean, 1 - momentum, momentum, err));
    const double correction = d->biased_running_variance || !trains ? 1 : n / (n - 1);
    return publish(plan, &op.variance, &c.batch_variance, &c.running_variance, 1 - momentum, momentum * correction,
                   err);
}

wgnn_status wgnn_batch_norm(wgnn_device *dev, const wgnn_batch_norm_desc *desc, wgnn_error *err) {
    wgnn_batch_norm_desc d;
    const bool training = !wgnn_desc_copy(&d, sizeof d, desc, NULL) && d.training;
    const int running = training ? WGNN_FIELD_WRITTEN : WGNN_FIELD_REQUIRED;
    const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, scale, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, shift, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, running_mean, running),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, running_variance, running),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, batch_mean, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, batch_variance, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_desc, y, WGNN_FIELD_WRITTEN | running, {"x"}),
        {0},
    };
    const wgnn_api_kernel kernel = {"batch_norm", sizeof d, fields, training ? plan_training : plan_inference};
    return wgnn_api_call(&kernel, dev, desc, err);
}

static wgnn_status plan_layer_norm(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_layer_norm_desc *d = desc;
    wgnn_normalize_op op = {.x = d->x->view, .out = {.view = d->y->view}};
    wgnn_shape features;
    WGNN_TRY(wgnn_field_last_axes(&op.x.shape, d->axes, &op.axes, &features, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &op.x.shape, err));
    WGNN_TRY(wgnn_expect_shape("scale", d->scale, &features, err));
    WGNN_TRY(wgnn_expect_shape("shift", d->shift, &features, err));
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &op.epsilon, err));
    if (d->scale) wgnn_epilogue_apply(&op.out.epilogue, "mul", &d->scale->view);
    if (d->shift) wgnn_epilogue_apply(&op.out.epilogue, "add", &d->shift->view);
    return wgnn_plan_normalize(plan, &op, err);
}

wgnn_status wgnn_layer_norm(wgnn_device *dev, const wgnn_layer_norm_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_layer_norm_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_desc, scale, 0),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_desc, shift, 0),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"layer_norm", sizeof *desc, fields, plan_layer_norm}, dev, desc, err);
}

static wgnn_status plan_softmax(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_softmax_desc *d = desc;
    const wgnn_shape *x = &d->x->view.shape;
    WGNN_TRY(wgnn_expect_shape("y", d->y, x, err));
    uint32_t axes = 0;
    WGNN_TRY(wgnn_field_axis("x", x, d->axis, &axes, err));
    return wgnn_plan_softmax(plan, &d->x->view, axes, d->logarithm, &(wgnn_sink){.view = d->y->view}, err);
}

wgnn_status wgnn_softmax(wgnn_device *dev, const wgnn_softmax_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_softmax_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_softmax_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"softmax", sizeof *desc, fields, plan_softmax}, dev, desc, err);
}
