// The calls that treat each element by itself.
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"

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
        WGNN_TENSOR_FIELD(wgnn_activate_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, "x"),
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
        WGNN_TENSOR_FIELD(wgnn_add_bias_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, "x"),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"add_bias", sizeof *desc, fields, plan_add_bias}, dev, desc, err);
}
