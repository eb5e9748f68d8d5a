// The public call for reductions.
#include "kernels/reduce/reduce.h"
#include "api/call.h"
#include "kernels/tensor/sink.h"

static wgnn_status plan_reduce(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    static const wgnn_reduction reductions[] = {
        [WGNN_REDUCER_SUM] = WGNN_REDUCE_SUM,         [WGNN_REDUCER_MEAN] = WGNN_REDUCE_MEAN,
        [WGNN_REDUCER_MAX] = WGNN_REDUCE_MAX,         [WGNN_REDUCER_MIN] = WGNN_REDUCE_MIN,
        [WGNN_REDUCER_SUM_ABS] = WGNN_REDUCE_SUM_ABS, [WGNN_REDUCER_SUM_SQUARES] = WGNN_REDUCE_SUM_SQUARES,
    };
    const wgnn_reduce_desc *d = desc;
    WGNN_TRY(wgnn_expect_choice("reducer", (int)d->reducer, (int)WGNN_COUNT(reductions) - 1, err));
    WGNN_TRY(wgnn_expect_broadcast("y", d->y, &d->x->view.shape, err));
    wgnn_view y = d->y->view;
    while (y.shape.rank < d->x->view.shape.rank) y = wgnn_view_insert_axis(&y, 0);
    const wgnn_sink out = wgnn_sink_of(&y, d->accumulate);
    return wgnn_plan_reduce(plan, reductions[d->reducer], &d->x->view, &out, err);
}

wgnn_status wgnn_reduce(wgnn_device *dev, const wgnn_reduce_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_reduce_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_reduce_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"reduce", sizeof *desc, fields, plan_reduce}, dev, desc, err);
}
