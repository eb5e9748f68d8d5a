// The public calls for the gradients of the norms and of softmax, made of reductions and elementwise passes.
//
// Where z = (x - mean) / deviation over n values, and g is the gradient of z,
//     dx = (g - (sum(g) + z sum(g z)) / n) / deviation
#include "api/axes.h"
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/sink.h"

// Optional views have no buffer.
typedef struct norm {
    wgnn_view x, dy;
    uint32_t axes;
    wgnn_view mean, factor; // z = (x - mean) factor
    bool fixed;             // They do not depend on x.
    wgnn_view inner_scale;  // Layer norm's, which varies along the axes and so is part of g.
    wgnn_view gain, shift;  // The factor times batch norm's scale, and its shift.
    wgnn_activation activation;
    float alpha;
    wgnn_view sum_g, sum_g_z;
} norm;

// A temporary with size 1 on the axes.
static wgnn_status statistic(wgnn_plan *plan, const wgnn_view *x, uint32_t axes, wgnn_view *out, wgnn_error *err) {
    wgnn_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1) shape.dim[i] = 1;
    return wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err);
}

static wgnn_status measure(wgnn_plan *plan, norm *n, float epsilon, wgnn_error *err) {
    WGNN_TRY(statistic(plan, &n->x, n->axes, &n->mean, err));
    WGNN_TRY(statistic(plan, &n->x, n->axes, &n->factor, err));
    const wgnn_normalize_op op = {.x = n->x, .axes = n->axes, .epsilon = epsilon, .mean = n->mean, .factor = n->factor};
    return wgnn_plan_normalize(plan, &op, err);
}

// (x - mean) times a view.
static wgnn_term centred(wgnn_expr *e, const norm *n, const wgnn_view *times) {
    wgnn_expr_load(e, &n->x);
    wgnn_epilogue_apply(e, "sub", &n->mean);
    wgnn_epilogue_apply(e, "mul", times);
    return e->last;
}

static void times_z(wgnn_expr *e, const norm *n) {
    const wgnn_term value = e->last;
    wgnn_expr_binary(e, "mul", value, centred(e, n, &n->factor));
}

// g, but for batch norm's scale.
static wgnn_status express_g(wgnn_expr *e, const norm *n, wgnn_error *err) {
    if (n->activation == WGNN_ACTIVATION_NONE) {
        wgnn_expr_load(e, &n->dy);
        wgnn_epilogue_apply(e, "mul", &n->inner_scale);
        return WGNN_OK;
    }
    centred(e, n, &n->gain);
    wgnn_epilogue_apply(e, "add", &n->shift);
    return wgnn_epilogue_gradient(e, n->activation, n->alpha, &n->dy, err);
}

static wgnn_status take_sums(wgnn_plan *plan, norm *n, wgnn_error *err) {
    wgnn_expr e = {0};
    WGNN_TRY(statistic(plan, &n->x, n->axes, &n->sum_g, err));
    WGNN_TRY(statistic(plan, &n->x, n->axes, &n->sum_g_z, err));
    WGNN_TRY(express_g(&e, n, err));
    WGNN_TRY(wgnn_plan_sum_of(plan, &e, &n->x, &n->sum_g, false, err));
    times_z(&e, n);
    return wgnn_plan_sum_of(plan, &e, &n->x, &n->sum_g_z, false, err);
}

// out = a b, in a temporary like a. A b that is absent is 1.
static wgnn_status multiply(wgnn_plan *plan, const wgnn_view *a, const wgnn_view *b, wgnn_view *out, wgnn_error *err) {
    wgnn_expr e = {0};
    wgnn_expr_load(&e, a);
    wgnn_epilogue_apply(&e, "mul", b);
    return wgnn_plan_evaluate(plan, &e, a, out, err);
}

static wgnn_status plan_dx(wgnn_plan *plan, const norm *n, const wgnn_tensor *dx, bool accumulate, wgnn_error *err) {
    if (!dx || !wgnn_view_count(&n->x)) return WGNN_OK;
    wgnn_sink out = {.view = dx->view};
    wgnn_expr *e = &out.epilogue;
    WGNN_TRY(express_g(e, n, err));
    if (!n->fixed) {
        const wgnn_term g = e->last;
        wgnn_view slope; // Saves an operand.
        WGNN_TRY(multiply(plan, &n->sum_g_z, &n->factor, &slope, err));
        centred(e, n, &slope);
        wgnn_epilogue_apply(e, "add", &n->sum_g);
        wgnn_epilogue_scale(e, (float)((double)wgnn_view_count(&n->mean) / (double)wgnn_view_count(&n->x)));
        wgnn_expr_binary(e, "sub", g, e->last);
    }
    wgnn_epilogue_apply(e, "mul", &n->gain);
    wgnn_sink_accumulate(&out, accumulate);
    return wgnn_plan_elementwise(plan, &out, err);
}

static wgnn_status batch_statistics(wgnn_plan *plan, const wgnn_batch_norm_backward_desc *d, norm *n, wgnn_error *err) {
    const wgnn_shape *x = &n->x.shape;
    float epsilon = 0;
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &epsilon, err));
    if (d->training) return measure(plan, n, epsilon, err);
    if (!d->running_mean || !d->running_variance)
        return wgnn_fail(err, WGNN_INVALID, "without training, running_mean and running_variance are needed");
    wgnn_view variance;
    WGNN_TRY(wgnn_per_channel("running_mean", d->running_mean, x->dim[1], x->rank, &n->mean, err));
    WGNN_TRY(wgnn_per_channel("running_variance", d->running_variance, x->dim[1], x->rank, &variance, err));
    wgnn_expr e = {0};
    wgnn_expr_float(&e, 1);
    wgnn_epilogue_standardise(&e, &variance, epsilon);
    return wgnn_plan_evaluate(plan, &e, &variance, &n->factor, err);
}

static wgnn_status plan_batch_norm(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_batch_norm_backward_desc *d = desc;
    const wgnn_shape *x = &d->x->view.shape;
    norm n = {.x = d->x->view,
              .dy = d->dy->view,
              .axes = ~2U,
              .fixed = !d->training,
              .activation = d->activation,
              .alpha = d->alpha};
    wgnn_view scale, dscale, dshift;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, WGNN_MAX_RANK, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, x, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, x, err));
    WGNN_TRY(wgnn_per_channel("scale", d->scale, x->dim[1], x->rank, &scale, err));
    WGNN_TRY(wgnn_per_channel("shift", d->shift, x->dim[1], x->rank, &n.shift, err));
    WGNN_TRY(wgnn_per_channel("dscale", d->dscale, x->dim[1], x->rank, &dscale, err));
    WGNN_TRY(wgnn_per_channel("dshift", d->dshift, x->dim[1], x->rank, &dshift, err));

    WGNN_TRY(batch_statistics(plan, d, &n, err));
    WGNN_TRY(multiply(plan, &n.factor, &scale, &n.gain, err));
    WGNN_TRY(take_sums(plan, &n, err));
    if (d->dscale) WGNN_TRY(wgnn_plan_store(plan, &n.sum_g_z, &dscale, d->accumulate, err));
    if (d->dshift) WGNN_TRY(wgnn_plan_store(plan, &n.sum_g, &dshift, d->accumulate, err));
    return plan_dx(plan, &n, d->dx, d->accumulate, err);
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
    const wgnn_view dscale = wgnn_tensor_view(d->dscale), dshift = wgnn_tensor_view(d->dshift);
    norm n = {.x = d->x->view, .dy = d->dy->view, .inner_scale = wgnn_tensor_view(d->scale)};
    float epsilon = 0;
    wgnn_shape features;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(wgnn_field_last_axes(x, d->axes, &n.axes, &features, err));
    WGNN_TRY(wgnn_field_epsilon(d->epsilon, &epsilon, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, x, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, x, err));
    WGNN_TRY(wgnn_expect_shape("scale", d->scale, &features, err));
    WGNN_TRY(wgnn_expect_shape("dscale", d->dscale, &features, err));
    WGNN_TRY(wgnn_expect_shape("dshift", d->dshift, &features, err));

    WGNN_TRY(measure(plan, &n, epsilon, err));
    n.gain = n.factor;
    wgnn_expr dy_z = {0};
    wgnn_expr_load(&dy_z, &n.dy);
    times_z(&dy_z, &n);
    WGNN_TRY(wgnn_plan_sum_of(plan, &dy_z, &n.x, &dscale, d->accumulate, err));
    WGNN_TRY(wgnn_plan_sum(plan, &n.dy, &dshift, d->accumulate, err));
    if (d->dx) WGNN_TRY(take_sums(plan, &n, err));
    return plan_dx(plan, &n, d->dx, d->accumulate, err);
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
    wgnn_sink out = {.view = d->dx->view};
    wgnn_expr *e = &out.epilogue;
    wgnn_expr_load(e, &d->dy->view);
    if (!d->logarithm) wgnn_epilogue_apply(e, "mul", y);
    wgnn_view sum;
    WGNN_TRY(statistic(plan, y, axes, &sum, err));
    WGNN_TRY(wgnn_plan_sum_of(plan, e, y, &sum, false, err));
    const wgnn_term g = e->last, output = wgnn_expr_load(e, y);
    if (d->logarithm) wgnn_expr_unary(e, "exp", output);
    wgnn_epilogue_apply(e, "mul", &sum);
    wgnn_expr_binary(e, "sub", g, e->last);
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
