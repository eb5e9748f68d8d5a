// The public calls that update weights by their gradients.
#include "api/call.h"
#include "kernels/train/train.h"
#include <float.h>

static wgnn_status read_state(const char *name, const wgnn_tensor *t, const wgnn_tensor *w, wgnn_view *out,
                              wgnn_error *err) {
    *out = wgnn_tensor_view(t);
    if (!t) return WGNN_OK;
    WGNN_TRY(wgnn_expect_shape(name, t, &w->view.shape, err));
    if (out->type != WGNN_F32) return wgnn_fail(err, WGNN_UNSUPPORTED, "%s has to be float32", name);
    if (wgnn_view_is_dense(out, WGNN_ROW_MAJOR) == wgnn_view_is_dense(&w->view, WGNN_ROW_MAJOR)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s has another layout than w", name);
}

// Checks what the two optimisers share.
static wgnn_status plan_step(wgnn_plan *plan, wgnn_optimizer_op *op, const wgnn_tensor *dw, const wgnn_tensor *schedule,
                             const wgnn_tensor *gradient_scale, wgnn_error *err) {
    op->dw = dw->view;
    WGNN_TRY(wgnn_expect_shape("dw", dw, &op->w.shape, err));
    WGNN_TRY(wgnn_expect_scalar("schedule", schedule, &op->schedule, err));
    WGNN_TRY(wgnn_expect_scalar("gradient_scale", gradient_scale, &op->gradient_scale, err));
    WGNN_TRY(wgnn_expect_range("learning_rate", op->learning_rate, 0, FLT_MAX, err));
    WGNN_TRY(wgnn_expect_range("weight_decay", op->weight_decay, 0, FLT_MAX, err));
    return wgnn_plan_optimizer(plan, op, err);
}

static wgnn_status plan_sgd(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_sgd_desc *d = desc;
    wgnn_optimizer_op op = {.w = d->w->view,
                            .learning_rate = d->learning_rate,
                            .weight_decay = d->weight_decay,
                            .beta1 = d->momentum,
                            .nesterov = d->nesterov};
    WGNN_TRY(wgnn_expect_range("momentum", d->momentum, 0, 1, err));
    if (d->momentum > 0 && !d->velocity) return wgnn_fail(err, WGNN_INVALID, "momentum needs velocity, which is NULL");
    WGNN_TRY(read_state("velocity", d->velocity, d->w, &op.first_moment, err));
    return plan_step(plan, &op, d->dw, d->schedule, d->gradient_scale, err);
}

wgnn_status wgnn_sgd(wgnn_device *dev, const wgnn_sgd_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_sgd_desc, w, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_sgd_desc, dw, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_sgd_desc, velocity, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_sgd_desc, schedule, 0),
        WGNN_TENSOR_FIELD(wgnn_sgd_desc, gradient_scale, 0),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"sgd", sizeof *desc, fields, plan_sgd}, dev, desc, err);
}

static wgnn_status plan_adamw(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_adamw_desc *d = desc;
    const float below_one = 1 - FLT_EPSILON / 2;
    wgnn_optimizer_op op = {.w = d->w->view,
                            .learning_rate = d->learning_rate,
                            .weight_decay = d->weight_decay,
                            .beta1 = wgnn_field_or(d->beta1, 0.9F),
                            .beta2 = wgnn_field_or(d->beta2, 0.999F),
                            .epsilon = wgnn_field_or(d->epsilon, 1e-8F)};
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_range("beta1", op.beta1, 0, below_one, err));
    WGNN_TRY(wgnn_expect_range("beta2", op.beta2, 0, below_one, err));
    WGNN_TRY(wgnn_expect_range("epsilon", op.epsilon, 0, FLT_MAX, err));
    WGNN_TRY(wgnn_expect_scalar("step", d->step, &op.step, err));
    WGNN_TRY(read_state("first_moment", d->first_moment, d->w, &op.first_moment, err));
    WGNN_TRY(read_state("second_moment", d->second_moment, d->w, &op.second_moment, err));
    return plan_step(plan, &op, d->dw, d->schedule, d->gradient_scale, err);
}

wgnn_status wgnn_adamw(wgnn_device *dev, const wgnn_adamw_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, w, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, dw, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, first_moment, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, second_moment, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, step, WGNN_FIELD_REQUIRED | WGNN_FIELD_INTEGERS),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, schedule, 0),
        WGNN_TENSOR_FIELD(wgnn_adamw_desc, gradient_scale, 0),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"adamw", sizeof *desc, fields, plan_adamw}, dev, desc, err);
}
