// The public calls for convolution, its gradients and unfolding.
#include "kernels/conv/conv.h"
#include "api/epilogue.h"
#include "api/sliding.h"
#include "kernels/conv/unfold.h"
#include "kernels/conv/weight_gradient.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/sink.h"
#include <inttypes.h>
#include <string.h>

static wgnn_status resolve_conv(const wgnn_conv_desc *d, wgnn_conv_op *op, wgnn_shape *y, wgnn_error *err) {
    const wgnn_shape *x = &d->x->view.shape, *w = &d->w->view.shape;
    WGNN_TRY(wgnn_expect_rank("x", d->x, 3, 2 + WGNN_MAX_SPATIAL, err));
    WGNN_TRY(wgnn_expect_rank("w", d->w, x->rank, x->rank, err));
    const int64_t groups = d->groups ? d->groups : 1, channels = x->dim[1];
    if (groups < 1 || groups > WGNN_MAX_ELEMENTS || channels % groups || w->dim[0] % groups)
        return wgnn_fail(err, WGNN_INVALID,
                         "%" PRId64 " groups do not divide the %" PRId64 " channels of x and the %" PRId64
                         " filters of w",
                         groups, channels, w->dim[0]);
    if (d->transposed ? w->dim[0] != channels : w->dim[1] != channels / groups)
        return wgnn_fail(err, WGNN_INVALID, "x has %" PRId64 " channels in %" PRId64 " groups, but w has the shape %s",
                         channels, groups, wgnn_shape_text(w).text);
    if (w->dim[1] > WGNN_MAX_ELEMENTS) return wgnn_fail(err, WGNN_UNSUPPORTED, "w has too many channels");
    *op = (wgnn_conv_op){.x = d->x->view, .w = d->w->view, .groups = groups};
    if (d->algorithm && strcmp(d->algorithm, "auto") != 0) op->algorithm = d->algorithm;
    WGNN_TRY(wgnn_sliding_resolve(WGNN_SLIDING(d, .kernel = w->dim + 2, .output_padding = d->output_padding,
                                               .padding = d->padding, .transposed = d->transposed),
                                  d->x, &op->window, y, err));
    y->dim[1] = d->transposed ? w->dim[1] * groups : w->dim[0];
    return WGNN_OK;
}

// The bias and the batch norm. Together they become (result + offset) gain + shift, which leaves a binding for the
// residual.
static wgnn_status add_channel_terms(wgnn_plan *plan, const wgnn_conv_desc *d, wgnn_expr *e, wgnn_error *err) {
    const wgnn_shape *y = &d->y->view.shape;
    wgnn_view bias, mean, variance, scale, shift;
    float epsilon = 0;
    WGNN_TRY(wgnn_per_channel("bias", d->bias, y->dim[1], y->rank, &bias, err));
    WGNN_TRY(wgnn_per_channel("mean", d->mean, y->dim[1], y->rank, &mean, err));
    WGNN_TRY(wgnn_per_channel("variance", d->variance, y->dim[1], y->rank, &variance, err));
    WGNN_TRY(wgnn_per_channel("scale", d->scale, y->dim[1], y->rank, &scale, err));
    WGNN_TRY(wgnn_per_channel("shift", d->shift, y->dim[1], y->rank, &shift, err));
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &epsilon, err));
    if (!d->mean && !d->variance && !d->scale && !d->shift) {
        wgnn_epilogue_apply(e, "add", &bias);
        return WGNN_OK;
    }
    if (!d->mean || !d->variance) return wgnn_fail(err, WGNN_INVALID, "batch norm needs both a mean and a variance");

    wgnn_sink offset = {0}, gain = {0};
    wgnn_epilogue_apply(&offset.epilogue, "add", &bias);
    wgnn_epilogue_apply(&offset.epilogue, "sub", &mean);
    wgnn_expr_float(&gain.epilogue, 1);
    wgnn_epilogue_apply(&gain.epilogue, "mul", &scale);
    wgnn_epilogue_standardise(&gain.epilogue, &variance, epsilon);
    // If the vectors are packed, these are evaluated only once.
    WGNN_TRY(wgnn_plan_evaluate(plan, &offset.epilogue, &mean, &offset.view, err));
    WGNN_TRY(wgnn_plan_evaluate(plan, &gain.epilogue, &mean, &gain.view, err));
    wgnn_epilogue_apply(e, "add", &offset.view);
    wgnn_epilogue_apply(e, "mul", &gain.view);
    wgnn_epilogue_apply(e, "add", &shift);
    return WGNN_OK;
}

const char *wgnn_conv_algorithm_name(size_t index) {
    const char *name = "auto";
    for (size_t i = 0; i < index && name; i++) name = wgnn_conv_algorithms[i] ? wgnn_conv_algorithms[i]->name : NULL;
    return name;
}

static wgnn_status check_algorithm(const char *wanted, wgnn_error *err) {
    for (size_t i = 0; wanted && wgnn_conv_algorithm_name(i); i++)
        if (strcmp(wanted, wgnn_conv_algorithm_name(i)) == 0) return WGNN_OK;
    return wanted ? wgnn_fail(err, WGNN_INVALID, "there is no algorithm '%s'", wanted) : WGNN_OK;
}

static wgnn_status plan_conv(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_conv_desc *d = desc;
    wgnn_conv_op op;
    wgnn_shape y;
    WGNN_TRY(check_algorithm(d->algorithm, err));
    WGNN_TRY(resolve_conv(d, &op, &y, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &y, err));
    op.out.view = d->y->view;
    WGNN_TRY(add_channel_terms(plan, d, &op.out.epilogue, err));
    WGNN_TRY(wgnn_epilogue_finish(&op.out, d->activation, d->alpha, d->residual, d->residual_order, err));
    return d->transposed ? wgnn_plan_conv_transposed(plan, &op, err) : wgnn_plan_conv(plan, &op, err);
}

static wgnn_status conv_shape(const void *desc, wgnn_shape *y, wgnn_error *err) {
    wgnn_conv_op op;
    return resolve_conv(desc, &op, y, err);
}

static const wgnn_tensor_field conv_fields[] = {
    WGNN_TENSOR_FIELD(wgnn_conv_desc, x, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, w, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, bias, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, mean, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, variance, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, scale, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, shift, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, residual, 0),
    WGNN_TENSOR_FIELD(wgnn_conv_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"residual"}),
    {0},
};
static const wgnn_api_kernel conv = {
    "conv", sizeof(wgnn_conv_desc), conv_fields, plan_conv, conv_shape, offsetof(wgnn_conv_desc, algorithm)};

wgnn_status wgnn_conv(wgnn_device *dev, const wgnn_conv_desc *desc, wgnn_error *err) {
    return wgnn_api_call(&conv, dev, desc, err);
}

wgnn_status wgnn_conv_output(const wgnn_conv_desc *desc, wgnn_tensor_desc *y, wgnn_error *err) {
    return wgnn_api_output(&conv, desc, true, y, err);
}

// Checks the shapes against the forward call's, in which a gradient stands in for a tensor that is absent.
static wgnn_status resolve_backward(const wgnn_conv_backward_desc *d, wgnn_conv_op *op, wgnn_error *err) {
    if (d->dx && !d->w) return wgnn_fail(err, WGNN_INVALID, "dx needs w, which is NULL");
    if (d->dw && !d->x) return wgnn_fail(err, WGNN_INVALID, "dw needs x, which is NULL");
    wgnn_conv_desc forward = {.x = d->x ? d->x : d->dx,
                              .w = d->w ? d->w : d->dw,
                              .groups = d->groups,
                              .padding = d->padding,
                              .transposed = d->transposed};
    for (int i = 0; i < WGNN_MAX_SPATIAL; i++) {
        forward.stride[i] = d->stride[i];
        forward.dilation[i] = d->dilation[i];
        forward.pad_before[i] = d->pad_before[i];
        forward.pad_after[i] = d->pad_after[i];
        forward.output_padding[i] = d->output_padding[i];
    }
    if (!forward.x || !forward.w) return WGNN_OK; // There is only dbias.
    wgnn_shape y;
    WGNN_TRY(resolve_conv(&forward, op, &y, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &op->x.shape, err));
    WGNN_TRY(wgnn_expect_shape("dw", d->dw, &op->w.shape, err));
    return wgnn_expect_shape("dy", d->dy, &y, err);
}

// A convolution and its transpose give each other's dx, and the same dw with x and dy exchanged.
static wgnn_status plan_conv_backward(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_conv_backward_desc *d = desc;
    const wgnn_view *dy = &d->dy->view;
    wgnn_conv_op op = {0};
    wgnn_view dbias;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_rank("dy", d->dy, 3, 2 + WGNN_MAX_SPATIAL, err));
    WGNN_TRY(resolve_backward(d, &op, err));
    WGNN_TRY(wgnn_per_channel("dbias", d->dbias, dy->shape.dim[1], dy->shape.rank, &dbias, err));
    if (d->dw) {
        const wgnn_weight_gradient_op gradient = {.x = d->transposed ? *dy : op.x,
                                                  .dy = d->transposed ? op.x : *dy,
                                                  .dw = d->dw->view,
                                                  .window = op.window,
                                                  .groups = op.groups,
                                                  .accumulate = d->accumulate};
        WGNN_TRY(wgnn_plan_weight_gradient(plan, &gradient, err));
    }
    WGNN_TRY(wgnn_plan_sum(plan, dy, &dbias, d->accumulate, err));
    if (!d->dx) return WGNN_OK;
    op.x = *dy;
    op.out = wgnn_sink_of(&d->dx->view, d->accumulate);
    return d->transposed ? wgnn_plan_conv(plan, &op, err) : wgnn_plan_conv_transposed(plan, &op, err);
}

wgnn_status wgnn_conv_backward(wgnn_device *dev, const wgnn_conv_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, x, 0),
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, w, 0),
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, dx, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, dw, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_conv_backward_desc, dbias, WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"conv_backward", sizeof *desc, fields, plan_conv_backward}, dev, desc, err);
}

static wgnn_status resolve_unfold(const wgnn_unfold_desc *d, wgnn_window *window, wgnn_shape *y, wgnn_error *err) {
    wgnn_shape positions;
    WGNN_TRY(wgnn_sliding_resolve(WGNN_SLIDING(d, .kernel = d->kernel), d->x, window, &positions, err));
    wgnn_shape rows = {1 + window->rank, {positions.dim[1], d->kernel[0], d->kernel[1], d->kernel[2]}};
    positions.dim[0] = positions.dim[1] = 1;
    *y = WGNN_SHAPE(d->x->view.shape.dim[0], wgnn_shape_count(&rows), wgnn_shape_count(&positions));
    return wgnn_shape_count(y) < 0 ? wgnn_fail(err, WGNN_INVALID, "the size of the output overflows") : WGNN_OK;
}

static wgnn_status plan_unfold(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_unfold_desc *d = desc;
    wgnn_unfold_op op = {.x = d->x->view, .out = {.view = d->y->view}};
    wgnn_shape y;
    WGNN_TRY(resolve_unfold(d, &op.window, &y, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &y, err));
    return wgnn_plan_unfold(plan, &op, err);
}

static wgnn_status unfold_shape(const void *desc, wgnn_shape *y, wgnn_error *err) {
    wgnn_window window;
    return resolve_unfold(desc, &window, y, err);
}

static const wgnn_tensor_field unfold_fields[] = {
    WGNN_TENSOR_FIELD(wgnn_unfold_desc, x, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_unfold_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
    {0},
};
static const wgnn_api_kernel unfold = {"unfold", sizeof(wgnn_unfold_desc), unfold_fields, plan_unfold, unfold_shape};

wgnn_status wgnn_unfold(wgnn_device *dev, const wgnn_unfold_desc *desc, wgnn_error *err) {
    return wgnn_api_call(&unfold, dev, desc, err);
}

wgnn_status wgnn_unfold_output(const wgnn_unfold_desc *desc, wgnn_tensor_desc *y, wgnn_error *err) {
    return wgnn_api_output(&unfold, desc, false, y, err);
}
