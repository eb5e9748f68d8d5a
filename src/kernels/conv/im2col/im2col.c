// Unfolding the input in chunks, and multiplying each.
#include "kernels/conv/im2col/im2col.h"
#include "kernels/conv/split.h"
#include "kernels/conv/unfold.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/tensor/sink.h"

enum { RANK = WGNN_MAX_SPATIAL };

// `op` is split, with three spatial axes, and `filters` is [G, taps * C, M].
static wgnn_status plan_chunk(wgnn_plan *plan, const wgnn_conv_op *op, const wgnn_view *filters, wgnn_error *err) {
    const int64_t *out = op->out.view.shape.dim, channels = op->x.shape.dim[2], depth = filters->shape.dim[1];
    const wgnn_shape windows = WGNN_SHAPE(op->groups, out[0], out[3], out[4], out[5], depth / channels, channels);
    wgnn_view rows;
    WGNN_TRY(wgnn_view_temporary(plan, op->x.type, &windows, WGNN_ROW_MAJOR, &rows, err));
    WGNN_TRY(wgnn_plan_unfold_rows(plan, &op->x, &op->window, &rows, err));

    // The rows of the GEMM are as many of the output's last axes as its strides allow, and the rest are batches.
    wgnn_gemm_op gemm = {.b = *filters, .out = op->out, .variant = op->variant};
    wgnn_sink_permute(&gemm.out, (const int[]){0, 3, 4, 5, 1, 2});
    wgnn_sink_merge_axes(&gemm.out, 1 + RANK);
    wgnn_sink_move_axis(&gemm.out, gemm.out.view.shape.rank - 2, 0);
    wgnn_shape matrices = gemm.out.view.shape;
    matrices.dim[matrices.rank - 1] = depth;
    wgnn_view_reshape(&rows, &matrices, &gemm.a);
    while (gemm.b.shape.rank < matrices.rank) gemm.b = wgnn_view_insert_axis(&gemm.b, 1);
    return wgnn_plan_gemm(plan, &gemm, err);
}

// Cuts the output along the slowest of its axes that is still longer than 1, until at most `most` windows are left.
static wgnn_status plan_chunks(wgnn_plan *plan, const wgnn_conv_op *op, const wgnn_view *filters, int64_t most,
                               wgnn_error *err) {
    const int64_t *out = op->out.view.shape.dim, windows = wgnn_view_count(&op->out.view) / (out[1] * out[2]);
    if (windows <= most) return plan_chunk(plan, op, filters, err);
    int axis = out[0] > 1 ? 0 : WGNN_SPLIT_SPATIAL;
    while (out[axis] == 1) axis++;
    const int64_t longest = wgnn_max(most / (windows / out[axis]), 1);
    const int64_t even = wgnn_ceil_div(out[axis], wgnn_ceil_div(out[axis], longest));
    for (int64_t first = 0; first < out[axis]; first += even) {
        const int64_t count = wgnn_min(even, out[axis] - first);
        wgnn_conv_op part = *op;
        wgnn_sink_slice(&part.out, axis, first, count, 1);
        if (axis == 0) {
            part.x = wgnn_view_slice(&op->x, 0, first, count, 1);
        } else {
            wgnn_window_axis *a = &part.window.axis[axis - WGNN_SPLIT_SPATIAL];
            a->pad_before -= first * a->stride;
        }
        WGNN_TRY(plan_chunks(plan, &part, filters, most, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_im2col(wgnn_plan *plan, const wgnn_conv_op *whole, int64_t workspace, wgnn_error *err) {
    const wgnn_conv_op op = wgnn_conv_split(whole, RANK);
    wgnn_view filters = wgnn_view_permute(&op.w, (const int[]){0, 3, 4, 5, 2, 1});
    WGNN_TRY(wgnn_plan_dense(plan, &filters, filters.type, WGNN_ROW_MAJOR, &filters, err));
    const int64_t count = op.w.shape.dim[1], window = wgnn_view_count(&filters) / count; // Of all the groups.
    wgnn_view_reshape(&filters, &WGNN_SHAPE(op.groups, window / op.groups, count), &filters);
    const int64_t most = workspace / (window * (int64_t)wgnn_dtype_size(op.x.type));
    return plan_chunks(plan, &op, &filters, wgnn_max(most, 1), err);
}

static const char *refuses(const wgnn_caps *caps, const wgnn_conv_op *op) {
    (void)caps;
    (void)op;
    return NULL;
}

static wgnn_status plan_im2col(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    return wgnn_plan_im2col(plan, op, wgnn_conv_workspace(wgnn_plan_caps(plan)), err);
}

const wgnn_conv_algorithm wgnn_conv_im2col = {.name = "im2col", .refuses = refuses, .plan = plan_im2col};
