// The sums that gradients are made of.
//
// The reduction kernels read a tensor, so an expression has to be stored first. fold.wgsl adds up to 16 of its values
// as it does that, which leaves little to write and to read again.
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

wgnn_status wgnn_plan_sum(wgnn_plan *plan, const wgnn_view *x, const wgnn_view *out, bool accumulate, wgnn_error *err) {
    if (!out->buffer) return WGNN_OK;
    wgnn_view sums = *out;
    while (sums.shape.rank < x->shape.rank) sums = wgnn_view_insert_axis(&sums, 0);
    const wgnn_sink sink = wgnn_sink_of(&sums, accumulate);
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, x, &sink, err);
}

// The most equal parts into which one of the reduced axes divides, leaving enough threads and whole cache lines.
static int64_t choose_fold(const wgnn_view *like, const wgnn_shape *out, int *axis) {
    enum { MOST = 16, LEAST_LEFT = 1 << 15, LINE = 32 };
    const int rank = like->shape.rank, lacking = rank - out->rank;
    const int64_t most = rank < WGNN_MAX_RANK ? wgnn_min(MOST, wgnn_view_count(like) / LEAST_LEFT) : 1;
    for (int64_t parts = most; parts > 1; parts--) {
        for (*axis = 0; *axis < rank; ++*axis) {
            const bool reduced = *axis < lacking || out->dim[*axis - lacking] == 1;
            if (reduced && like->shape.dim[*axis] % (like->stride[*axis] == 1 ? parts * LINE : parts) == 0)
                return parts;
        }
    }
    return 1;
}

// The sink has a stride of 0 along one axis, over whose parts it gets the sums.
static wgnn_status launch_fold(wgnn_plan *plan, wgnn_sink *sink, wgnn_error *err) {
    enum { THREADS = 128 };
    int axes[WGNN_MAX_RANK];
    wgnn_view_memory_order(&sink->view, axes);
    wgnn_sink_permute(sink, axes);
    wgnn_sink_move_axis(sink, sink->view.shape.rank - 1, 0);
    const int64_t parts = sink->view.shape.dim[0];
    wgnn_sink_merge_axes(sink, sink->view.shape.rank);
    const int64_t columns = sink->view.shape.dim[sink->view.shape.rank - 1], vectors = wgnn_ceil_div(columns, 4);
    const int64_t rows = wgnn_view_count(&sink->view) / parts / columns;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/reduce/fold");
    WGNN_TRY(wgnn_launch_sink(&l, sink, err));
    wgnn_launch_param(&l, "parts", parts);
    wgnn_launch_param(&l, "rows", rows);
    wgnn_launch_param(&l, "vectors", vectors);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(rows * vectors, THREADS), THREADS, err);
}

wgnn_status wgnn_plan_sum_of(wgnn_plan *plan, const wgnn_expr *e, const wgnn_view *like, const wgnn_view *out,
                             bool accumulate, wgnn_error *err) {
    if (!out->buffer) return WGNN_OK;
    if (e->last == 1 && e->operand_count == 1 && wgnn_shape_equal(&e->operands[0].shape, &like->shape))
        return wgnn_plan_sum(plan, &e->operands[0], out, accumulate, err);
    int axis = 0;
    const int64_t parts = choose_fold(like, &out->shape, &axis);
    wgnn_view partial;
    if (parts == 1) {
        WGNN_TRY(wgnn_plan_evaluate(plan, e, like, &partial, err));
        return wgnn_plan_sum(plan, &partial, out, accumulate, err);
    }
    wgnn_shape folded = like->shape;
    folded.dim[axis] /= parts;
    const wgnn_order order = wgnn_view_is_dense(like, WGNN_ROW_MAJOR) ? WGNN_ROW_MAJOR : WGNN_CHANNELS_LAST;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &folded, order, &partial, err));
    wgnn_sink sink = {*like, *e};
    WGNN_TRY(wgnn_sink_prepare(&sink, &sink, err));
    wgnn_sink_split(&sink, axis, parts);
    sink.view = wgnn_view_insert_axis(&partial, axis);
    sink.view.shape.dim[axis] = parts;
    WGNN_TRY(launch_fold(plan, &sink, err));
    return wgnn_plan_sum(plan, &partial, out, accumulate, err);
}
