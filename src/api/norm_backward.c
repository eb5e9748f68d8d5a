// The public calls for the gradients of the norms and of softmax, made of reductions and elementwise passes.
//
// Where z = (x - mean) / deviation over n values, and g is the gradient of z,
//     dx = (g - (sum(g) + z sum(g z)) / n) / deviation
#include "api/axes.h"
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/sink.h"

typedef struct norm {
    wgnn_normalize_op forward; // Its output is z.
    wgnn_view g, g_z;          // The second is the product.
    wgnn_view sum_g, sum_g_z;
    wgnn_view scale; // What g has yet to be multiplied by: optional, and constant along the axes.
} norm;

// A temporary with size 1 on the axes.
static wgnn_status statistic(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, wgnn_view *out, wgnn_error *err) {
    wgnn_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1) shape.dim[i] = 1;
    return wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err);
}

static wgnn_status sum_over(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, wgnn_view *out, wgnn_error *err) {
    WGNN_TRY(statistic(plan, x, axes, out, err));
    return wgnn_plan_sum(plan, x, out, false, err);
}

// out may be a. A b with no buffer is 1.
static wgnn_status multiply(wgnn_plan *plan, const wgnn_view *a, const wgnn_view *b, wgnn_view *out, wgnn_error *err) {
    wgnn_expr e = {0};
    wgnn_expr_load(&e, a);
    wgnn_epilogue_apply(&e, "mul", b);
    *out = *a;
    return b->buffer ? wgnn_plan_evaluate(plan, &e, a, out, err) : WGNN_OK;
}

// With the statistics of x, unless a mean and a variance are there already.
static wgnn_status standardise(wgnn_plan *plan, wgnn_normalize_op *op, wgnn_error *err) {
    if (op->mean.buffer) {
        wgnn_expr e = {0};
        wgnn_expr_load(&e, &op->x);
        wgnn_epilogue_apply(&e, "sub", &op->mean);
        wgnn_epilogue_standardise(&e, &op->variance, op->epsilon);
        return wgnn_plan_evaluate(plan, &e, &op->x, &op->out.view, err);
    }
    WGNN_TRY(wgnn_view_temporary_like(plan, &op->x, &op->out.view, err));
    WGNN_TRY(statistic(plan, &op->x, op->axes, &op->variance, err));
    return wgnn_plan_normalize(plan, op, err);
}

static wgnn_status take_sums(wgnn_plan *plan, norm *n, wgnn_error *err) {
    WGNN_TRY(sum_over(plan, &n->g, n->forward.axes, &n->sum_g, err));
    return sum_over(plan, &n->g_z, n->forward.axes, &n->sum_g_z, err);
}

static wgnn_status plan_dx(wgnn_plan *plan, const norm *n, const wgnn_view *dx, bool accumulate, wgnn_error *err) {
    const wgnn_normalize_op *f = &n->forward;
    if (!wgnn_view_count(dx)) return WGNN_OK;
    wgnn_sink gain = {0}, out = {.view = *dx};
    wgnn_expr_float(&gain.epilogue, 1);
    wgnn_epilogue_apply(&gain.epilogue, "mul", &n->scale);
    wgnn_epilogue_standardise(&gain.epilogue, &f->variance, f->epsilon);
    WGNN_TRY(wgnn_plan_evaluate(plan, &gain.epilogue, &f->variance, &gain.view, err));

    wgnn_expr *e = &out.epilogue;
    const wgnn_term g = wgnn_expr_load(e, &n->g);
    if (!f->mean.buffer) { // The statistics depend on x.
        wgnn_expr_load(e, &f->out.view);
        wgnn_epilogue_apply(e, "mul", &n->sum_g_z);
        wgnn_epilogue_apply(e, "add", &n->sum_g);
        wgnn_epilogue_scale(e, (float)((double)wgnn_view_count(&f->variance) / (double)wgnn_view_count(dx)));
        wgnn_expr_binary(e, "sub", g, e->last);
    }
    wgnn_epilogue_apply(e, "mul", &gain.view);
    if (!accumulate) return wgnn_plan_elementwise(plan, &out, err);
    WGNN_TRY(wgnn_plan_evaluate(plan, e, dx, &out.view, err)); // The expression has no room for another operand.
    return wgnn_plan_store(plan, &out.view, dx, true, err);
}

static wgnn_status read_statistics(const wgnn_batch_norm_backward_desc *d, wgnn_normalize_op *op, wgnn_error *err) {
    const wgnn_shape *x = &op->x.shape;
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &op->epsilon, err));
    if (d->training) return WGNN_OK;
    if (!d->running_mean || !d->running_variance)
        return wgnn_fail(err, WGNN_INVALID, "without training, running_mean and running_variance are needed");
    WGNN_TRY(wgnn_per_channel("running_mean", d->running_mean, x->dim[1], x->rank, &op->mean, err));
    return wgnn_per_channel("running_variance", d->running_variance, x->dim[1], x->rank, &op->variance, err);
}

static wgnn_status plan_batch_norm(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_batch_norm_backward_desc *d = desc;
    const wgnn_shape *x = &d->x->view.shape;
    norm n = {.forward = {.x = d->x->view, .axes = ~2U}, .g = d->dy->view};
    wgnn_view shift, dscale, dshift;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, WGNN_MAX_RANK, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, x, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, x, err));
    WGNN_TRY(wgnn_per_channel("scale", d->scale, x->dim[1], x->rank, &n.scale, err));
    WGNN_TRY(wgnn_per_channel("shift", d->shift, x->dim[1], x->rank, &shift, err));
    WGNN_TRY(wgnn_per_channel("dscale", d->dscale, x->dim[1], x->rank, &dscale, err));
    WGNN_TRY(wgnn_per_channel("dshift", d->dshift, x->dim[1], x->rank, &dshift, err));
    WGNN_TRY(read_statistics(d, &n.forward, err));

    WGNN_TRY(standardise(plan, &n.forward, err));
    if (d->activation != WGNN_ACTIVATION_NONE) {
        wgnn_expr e = {0};
        wgnn_expr_load(&e, &n.forward.out.view);
        wgnn_epilogue_apply(&e, "mul", &n.scale);
        wgnn_epilogue_apply(&e, "add", &shift);
        WGNN_TRY(wgnn_epilogue_slope(&e, d->activation, d->alpha, err));
        wgnn_epilogue_apply(&e, "mul", &n.g);
        WGNN_TRY(wgnn_plan_evaluate(plan, &e, &n.g, &n.g, err));
    }
    WGNN_TRY(multiply(plan, &n.g, &n.forward.out.view, &n.g_z, err));
    WGNN_TRY(take_sums(plan, &n, err));
    if (d->dscale) WGNN_TRY(wgnn_plan_store(plan, &n.sum_g_z, &dscale, d->accumulate, err));
    if (d->dshift) WGNN_TRY(wgnn_plan_store(plan, &n.sum_g, &dshift, d->accumulate, err));
    return d->dx ? plan_dx(plan, &n, &d->dx->view, d->accumulate, err) : WGNN_OK;
}

wgnn_status wgnn_batch_norm_backward(wgnn_device *dev, const wgnn_batch_norm_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, scale, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, shift, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, running_mean, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, running_variance, 0),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, dx, WGNN_FIELD_WRITTEN, {"dy"}),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, dscale, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_batch_norm_backward_desc, dshift, WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"batch_norm_backward", sizeof *desc, fields, plan_batch_norm}, dev, desc,
                         err);
}

static wgnn_status plan_layer_norm(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_layer_norm_backward_desc *d = desc;
    const wgnn_shape *x = &d->x->view.shape;
    const wgnn_view scale = wgnn_tensor_view(d->scale), dscale = wgnn_tensor_view(d->dscale),
                    dshift = wgnn_tensor_view(d->dshift);
    norm n = {.forward.x = d->x->view, .g = d->dy->view};
    wgnn_shape features;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_field_last_axes(x, d->axes, &n.forward.axes, &features, err));
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &n.forward.epsilon, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, x, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, x, err));
    WGNN_TRY(wgnn_expect_shape("scale", d->scale, &features, err));
    WGNN_TRY(wgnn_expect_shape("dscale", d->dscale, &features, err));
    WGNN_TRY(wgnn_expect_shape("dshift", d->dshift, &features, err));

    WGNN_TRY(standardise(plan, &n.forward, err));
    WGNN_TRY(multiply(plan, &n.g, &n.forward.out.view, &n.g_z, err));
    WGNN_TRY(wgnn_plan_sum(plan, &n.g_z, &dscale, d->accumulate, err));
    WGNN_TRY(wgnn_plan_sum(plan, &n.g, &dshift, d->accumulate, err));
    if (!d->dx) return WGNN_OK;
    WGNN_TRY(multiply(plan, &n.g, &scale, &n.g, err));
    WGNN_TRY(multiply(plan, &n.g_z, &scale, &n.g_z, err));
    WGNN_TRY(take_sums(plan, &n, err));
    return plan_dx(plan, &n, &d->dx->view, d->accumulate, err);
}

wgnn_status wgnn_layer_norm_backward(wgnn_device *dev, const wgnn_layer_norm_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, scale, 0),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, dx, WGNN_FIELD_WRITTEN, {"dy"}),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, dscale, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_layer_norm_backward_desc, dshift, WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"layer_norm_backward", sizeof *desc, fields, plan_layer_norm}, dev, desc,
                         err);
}

// With p the softmax, dx = g - p sum(g), where g is dy for the logarithm and otherwise p dy.
static wgnn_status plan_softmax(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_softmax_backward_desc *d = desc;
    const wgnn_view *y = &d->y->view;
    uint32_t axes = 0;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, &y->shape, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &y->shape, err));
    WGNN_TRY(wgnn_field_axis("y", &y->shape, d->axis, &axes, err));
    wgnn_view g = d->dy->view, sum;
    if (!d->logarithm) WGNN_TRY(multiply(plan, &g, y, &g, err));
    WGNN_TRY(sum_over(plan, &g, axes, &sum, err));
    wgnn_sink out = {.view = d->dx->view};
    wgnn_expr *e = &out.epilogue;
    const wgnn_term direct = wgnn_expr_load(e, &g), output = wgnn_expr_load(e, y);
    if (d->logarithm) wgnn_expr_unary(e, "exp", output);
    wgnn_epilogue_apply(e, "mul", &sum);
    wgnn_expr_binary(e, "sub", direct, e->last);
    wgnn_sink_accumulate(&out, d->accumulate);
    return wgnn_plan_elementwise(plan, &out, err);
}

wgnn_status wgnn_softmax_backward(wgnn_device *dev, const wgnn_softmax_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_softmax_backward_desc, y, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_softmax_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_softmax_backward_desc, dx, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"y", "dy"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"softmax_backward", sizeof *desc, fields, plan_softmax}, dev, desc, err);
}
