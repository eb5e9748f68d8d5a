// The public calls for pooling and its gradient.
#include "kernels/pool/pool.h"
#include "api/sliding.h"
#include <inttypes.h>
#include <string.h>

static wgnn_status resolve(const wgnn_pool_desc *d, wgnn_window *window, wgnn_shape *y, wgnn_error *err) {
    WGNN_TRY(wgnn_expect_choice("pooling", (int)d->pooling, WGNN_POOLING_AVERAGE, err));
    WGNN_TRY(wgnn_sliding_resolve(
        WGNN_SLIDING(d, .kernel = d->kernel, .padding = d->padding, .ceil_mode = d->ceil_mode, .steps_by_kernel = true),
        d->x, window, y, err));
    for (int i = 0; i < window->rank; i++) {
        const wgnn_window_axis *a = &window->axis[i];
        const int64_t padding = wgnn_max(a->pad_before, a->pad_after);
        if (padding > wgnn_window_span(a) / 2)
            return wgnn_fail(err, WGNN_INVALID,
                             "on spatial axis %d the padding of %" PRId64 " is over half of the window of %" PRId64, i,
                             padding, wgnn_window_span(a));
    }
    return WGNN_OK;
}

static wgnn_status plan_pool(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_pool_desc *d = desc;
    wgnn_pool_op op = {.x = d->x->view,
                       .out = {.view = d->y->view},
                       .average = d->pooling == WGNN_POOLING_AVERAGE,
                       .count_padding = !d->exclude_padding};
    wgnn_shape y;
    WGNN_TRY(resolve(d, &op.window, &y, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &y, err));
    return wgnn_plan_pool(plan, &op, err);
}

static wgnn_status pool_shape(const void *desc, wgnn_shape *y, wgnn_error *err) {
    wgnn_window window;
    return resolve(desc, &window, y, err);
}

static const wgnn_tensor_field pool_fields[] = {
    WGNN_TENSOR_FIELD(wgnn_pool_desc, x, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_pool_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
    {0},
};
static const wgnn_api_kernel pool = {"pool", sizeof(wgnn_pool_desc), pool_fields, plan_pool, pool_shape};

wgnn_status wgnn_pool(wgnn_device *dev, const wgnn_pool_desc *desc, wgnn_error *err) {
    return wgnn_api_call(&pool, dev, desc, err);
}

wgnn_status wgnn_pool_output(const wgnn_pool_desc *desc, wgnn_tensor_desc *y, wgnn_error *err) {
    return wgnn_api_output(&pool, desc, true, y, err);
}

static wgnn_status plan_backward(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_pool_backward_desc *d = desc;
    wgnn_pool_desc forward = {
        .x = d->x ? d->x : d->dx, .padding = d->padding, .pooling = d->pooling, .ceil_mode = d->ceil_mode};
    memcpy(forward.kernel, d->kernel, sizeof d->kernel);
    memcpy(forward.stride, d->stride, sizeof d->stride);
    memcpy(forward.dilation, d->dilation, sizeof d->dilation);
    memcpy(forward.pad_before, d->pad_before, sizeof d->pad_before);
    memcpy(forward.pad_after, d->pad_after, sizeof d->pad_after);
    wgnn_pool_op op = {.x = forward.x->view,
                       .out = {.view = d->dy->view},
                       .average = d->pooling == WGNN_POOLING_AVERAGE,
                       .count_padding = !d->exclude_padding};
    wgnn_shape y;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(resolve(&forward, &op.window, &y, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, &y, err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &op.x.shape, err));
    if (!op.average && !d->x) return wgnn_fail(err, WGNN_INVALID, "a maximum needs x, which is NULL");
    return wgnn_plan_pool_gradient(plan, &op, &d->dx->view, d->accumulate, err);
}

wgnn_status wgnn_pool_backward(wgnn_device *dev, const wgnn_pool_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_pool_backward_desc, x, 0),
        WGNN_TENSOR_FIELD(wgnn_pool_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_pool_backward_desc, dx, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"pool_backward", sizeof *desc, fields, plan_backward}, dev, desc, err);
}
