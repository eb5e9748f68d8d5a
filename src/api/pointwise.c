// The calls that treat each element by itself.
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include "kernels/train/train.h"
#include <math.h>

static wgnn_status plan_pointwise(wgnn_plan *plan, const wgnn_activate_desc *d, const wgnn_view *bias,
                                  wgnn_error *err) {
    WGNN_TRY(wgnn_expect_shape("y", d->y, &d->x->view.shape, err));
    wgnn_sink out = {.view = d->y->view};
    wgnn_expr_load(&out.epilogue, &d->x->view);
    wgnn_epilogue_apply(&out.epilogue, "add", bias);
    WGNN_TRY(wgnn_epilogue_activate(&out.epilogue, d->activation, d->alpha, err));
    return wgnn_plan_elementwise(plan, &out, err);
}

static wgnn_status plan_activate(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    return plan_pointwise(plan, desc, &(wgnn_view){0}, err);
}

wgnn_status wgnn_activate(wgnn_device *dev, const wgnn_activate_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_activate_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_activate_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"activate", sizeof *desc, fields, plan_activate}, dev, desc, err);
}

static wgnn_status plan_add_bias(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_add_bias_desc *d = desc;
    const wgnn_shape *shape = &d->x->view.shape;
    wgnn_view bias;
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, WGNN_MAX_RANK, err));
    WGNN_TRY(wgnn_per_channel("bias", d->bias, shape->dim[1], shape->rank, &bias, err));
    return plan_pointwise(
        plan, WGNN_ACTIVATE_DESC(.x = d->x, .y = d->y, .activation = d->activation, .alpha = d->alpha), &bias, err);
}

wgnn_status wgnn_add_bias(wgnn_device *dev, const wgnn_add_bias_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_add_bias_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_add_bias_desc, bias, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_add_bias_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"add_bias", sizeof *desc, fields, plan_add_bias}, dev, desc, err);
}

static wgnn_status plan_activate_backward(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_activate_backward_desc *d = desc;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, &d->x->view.shape, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &d->x->view.shape, err));
    if (d->activation == WGNN_ACTIVATION_NONE)
        return wgnn_plan_store(plan, &d->dy->view, &d->dx->view, d->accumulate, err);
    wgnn_sink out = {.view = d->dx->view};
    wgnn_expr_load(&out.epilogue, &d->x->view);
    WGNN_TRY(wgnn_epilogue_gradient(&out.epilogue, d->activation, d->alpha, &d->dy->view, err));
    wgnn_sink_accumulate(&out, d->accumulate);
    return wgnn_plan_elementwise(plan, &out, err);
}

wgnn_status wgnn_activate_backward(wgnn_device *dev, const wgnn_activate_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_activate_backward_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_activate_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_activate_backward_desc, dx, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x", "dy"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"activate_backward", sizeof *desc, fields, plan_activate_backward}, dev,
                         desc, err);
}

static wgnn_term scaled(wgnn_expr *e, const wgnn_tensor *t, float field) {
    const float factor = field == 0 && signbit(field) ? 0 : wgnn_field_or(field, 1); // WGNN_ZERO is +0.
    if (!t) return wgnn_expr_float(e, factor);
    wgnn_expr_load(e, &t->view);
    wgnn_epilogue_scale(e, factor);
    return e->last;
}

static wgnn_status plan_operation(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    static const char *const functions[] = {
        [WGNN_OPERATION_ABS] = "abs",      [WGNN_OPERATION_SQRT] = "sqrt",  [WGNN_OPERATION_EXP] = "exp",
        [WGNN_OPERATION_LOG] = "log",      [WGNN_OPERATION_ADD] = "add",    [WGNN_OPERATION_SUBTRACT] = "sub",
        [WGNN_OPERATION_MULTIPLY] = "mul", [WGNN_OPERATION_DIVIDE] = "div", [WGNN_OPERATION_MINIMUM] = "min",
        [WGNN_OPERATION_MAXIMUM] = "max",  [WGNN_OPERATION_POWER] = "pow",
    };
    const wgnn_elementwise_desc *d = desc;
    WGNN_TRY(wgnn_expect_choice("operation", (int)d->operation, (int)WGNN_COUNT(functions) - 1, err));
    WGNN_TRY(wgnn_expect_broadcast("a", d->a, &d->y->view.shape, err));
    WGNN_TRY(wgnn_expect_broadcast("b", d->b, &d->y->view.shape, err));
    const bool binary = d->operation >= WGNN_OPERATION_ADD;
    if (!binary && (d->b || d->beta != 0))
        return wgnn_fail(err, WGNN_INVALID, "b or beta is set, but the operation takes only a");
    wgnn_sink out = {.view = d->y->view};
    const wgnn_term a = scaled(&out.epilogue, d->a, d->alpha);
    const wgnn_term b = binary ? scaled(&out.epilogue, d->b, d->beta) : WGNN_NO_TERM;
    if (d->operation != WGNN_OPERATION_COPY) wgnn_expr_binary(&out.epilogue, functions[d->operation], a, b);
    wgnn_sink_accumulate(&out, d->accumulate);
    return wgnn_plan_elementwise(plan, &out, err);
}

wgnn_status wgnn_elementwise(wgnn_device *dev, const wgnn_elementwise_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_elementwise_desc, a, 0),
        WGNN_TENSOR_FIELD(wgnn_elementwise_desc, b, 0),
        WGNN_TENSOR_FIELD(wgnn_elementwise_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"a", "b"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"elementwise", sizeof *desc, fields, plan_operation}, dev, desc, err);
}

static wgnn_status plan_dropout(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_dropout_desc *d = desc;
    wgnn_dropout_op op = {
        .x = d->x->view, .y = d->y->view, .probability = d->probability, .seed = d->seed, .accumulate = d->accumulate};
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &op.x.shape, err));
    WGNN_TRY(wgnn_expect_scalar("step", d->step, &op.step, err));
    WGNN_TRY(wgnn_expect_range("probability", d->probability, 0, 1, err));
    return wgnn_plan_dropout(plan, &op, err);
}

wgnn_status wgnn_dropout(wgnn_device *dev, const wgnn_dropout_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_dropout_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_dropout_desc, step, WGNN_FIELD_INTEGERS),
        WGNN_TENSOR_FIELD(wgnn_dropout_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"x"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"dropout", sizeof *desc, fields, plan_dropout}, dev, desc, err);
}
