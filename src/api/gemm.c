// The public calls for the matrix product and its gradients.
#include "kernels/gemm/gemm.h"
#include "api/epilogue.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <inttypes.h>
#include <string.h>

static wgnn_view transposed(const wgnn_view *v, bool really) {
    return really ? wgnn_view_move_axis(v, v->shape.rank - 1, v->shape.rank - 2) : *v;
}

// Gives a b + bias with no output yet, and the shape of that.
static wgnn_status resolve(const wgnn_gemm_desc *d, wgnn_gemm_op *op, wgnn_shape *y, wgnn_error *err) {
    WGNN_TRY(wgnn_expect_rank("a", d->a, 2, WGNN_MAX_RANK, err));
    WGNN_TRY(wgnn_expect_rank("b", d->b, 2, WGNN_MAX_RANK, err));
    *op = (wgnn_gemm_op){.a = transposed(&d->a->view, d->transpose_a), .b = transposed(&d->b->view, d->transpose_b)};
    const wgnn_shape *a = &op->a.shape, *b = &op->b.shape;
    if (b->rank > 2 && (b->rank != a->rank || memcmp(a->dim, b->dim, (size_t)(b->rank - 2) * sizeof *b->dim) != 0))
        return wgnn_fail(err, WGNN_INVALID, "a has the shape %s and b has %s, so their batches differ",
                         wgnn_shape_text(&d->a->view.shape).text, wgnn_shape_text(&d->b->view.shape).text);
    if (a->dim[a->rank - 1] != b->dim[b->rank - 2])
        return wgnn_fail(err, WGNN_INVALID, "a has %" PRId64 " %s but b has %" PRId64 " %s", a->dim[a->rank - 1],
                         d->transpose_a ? "rows" : "columns", b->dim[b->rank - 2], d->transpose_b ? "columns" : "rows");
    *y = *a;
    y->dim[y->rank - 1] = b->dim[b->rank - 1];
    WGNN_TRY(wgnn_expect_shape("bias", d->bias, &WGNN_SHAPE(y->dim[y->rank - 1]), err));
    if (d->bias) wgnn_epilogue_apply(&op->out.epilogue, "add", &d->bias->view);
    return WGNN_OK;
}

static wgnn_status plan_gemm(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_gemm_desc *d = desc;
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    wgnn_gemm_op op;
    wgnn_shape y;
    WGNN_TRY(resolve(d, &op, &y, err));
    WGNN_TRY(wgnn_expect_shape("y", d->y, &y, err));
    op.out.view = d->y->view;
    WGNN_TRY(wgnn_epilogue_finish(&op.out, d->activation, d->alpha, d->residual, d->residual_order, err));
    return wgnn_plan_gemm(plan, &op, err);
}

static wgnn_status gemm_shape(const void *desc, wgnn_shape *y, wgnn_error *err) {
    wgnn_gemm_op op;
    return resolve(desc, &op, y, err);
}

static const wgnn_tensor_field gemm_fields[] = {
    WGNN_TENSOR_FIELD(wgnn_gemm_desc, a, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_gemm_desc, b, WGNN_FIELD_REQUIRED),
    WGNN_TENSOR_FIELD(wgnn_gemm_desc, bias, 0),
    WGNN_TENSOR_FIELD(wgnn_gemm_desc, residual, 0),
    WGNN_TENSOR_FIELD(wgnn_gemm_desc, y, WGNN_FIELD_REQUIRED | WGNN_FIELD_WRITTEN, {"residual"}),
    {0},
};
static const wgnn_api_kernel gemm = {"gemm", sizeof(wgnn_gemm_desc), gemm_fields, plan_gemm, gemm_shape};

wgnn_status wgnn_gemm(wgnn_device *dev, const wgnn_gemm_desc *desc, wgnn_error *err) {
    return wgnn_api_call(&gemm, dev, desc, err);
}

wgnn_status wgnn_gemm_output(const wgnn_gemm_desc *desc, wgnn_tensor_desc *y, wgnn_error *err) {
    return wgnn_api_output(&gemm, desc, false, y, err);
}

// Makes the batches more rows of one matrix.
static wgnn_status stack_batches(wgnn_plan *plan, wgnn_view *v, wgnn_error *err) {
    wgnn_shape rows = v->shape;
    const int64_t columns = rows.dim[--rows.rank];
    const wgnn_shape stacked = WGNN_SHAPE(wgnn_shape_count(&rows), columns);
    if (wgnn_view_reshape(v, &stacked, v)) return WGNN_OK;
    WGNN_TRY(wgnn_plan_dense(plan, v, v->type, WGNN_ROW_MAJOR, v, err));
    wgnn_view_reshape(v, &stacked, v);
    return WGNN_OK;
}

// out = left right. A transposed output is written as it lies, by the product of the transposes.
static wgnn_status multiply(wgnn_plan *plan, const wgnn_view *left, const wgnn_view *right, const wgnn_tensor *out,
                            bool flipped, bool accumulate, wgnn_error *err) {
    wgnn_gemm_op op = {.a = transposed(flipped ? right : left, flipped),
                       .b = transposed(flipped ? left : right, flipped),
                       .out = wgnn_sink_of(&out->view, accumulate)};
    op.transposed_a = wgnn_view_has_vectors(&op.a, op.a.shape.rank - 2, 4);
    return wgnn_plan_gemm(plan, &op, err);
}

static wgnn_status plan_gradients(wgnn_plan *plan, const wgnn_gemm_backward_desc *d, const wgnn_gemm_op *forward,
                                  wgnn_view dz, wgnn_error *err) {
    if (d->da) {
        const wgnn_view b = transposed(&forward->b, true);
        WGNN_TRY(multiply(plan, &dz, &b, d->da, d->transpose_a, d->accumulate, err));
    }
    if (d->dbias) WGNN_TRY(wgnn_plan_sum(plan, &dz, &d->dbias->view, d->accumulate, err));
    if (!d->db) return WGNN_OK;
    wgnn_view a = forward->a;
    if (forward->b.shape.rank == 2) {
        WGNN_TRY(stack_batches(plan, &a, err));
        WGNN_TRY(stack_batches(plan, &dz, err));
    }
    a = transposed(&a, true);
    return multiply(plan, &a, &dz, d->db, d->transpose_b, d->accumulate, err);
}

static wgnn_status plan_backward(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_gemm_backward_desc *d = desc;
    wgnn_gemm_op forward;
    wgnn_shape y;
    WGNN_TRY(resolve(WGNN_GEMM_DESC(.a = d->a, .b = d->b, .bias = d->bias, .transpose_a = d->transpose_a,
                                    .transpose_b = d->transpose_b),
                     &forward, &y, err));
    WGNN_TRY(wgnn_expect_shape("dy", d->dy, &y, err));
    WGNN_TRY(wgnn_expect_shape("da", d->da, &d->a->view.shape, err));
    WGNN_TRY(wgnn_expect_shape("db", d->db, &d->b->view.shape, err));
    WGNN_TRY(wgnn_expect_shape("dbias", d->dbias, &WGNN_SHAPE(y.dim[y.rank - 1]), err));
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    if (d->activation == WGNN_ACTIVATION_NONE) return plan_gradients(plan, d, &forward, d->dy->view, err);

    // The forward product again, whose epilogue gives dz = dy f'(z).
    WGNN_TRY(wgnn_epilogue_gradient(&forward.out.epilogue, d->activation, d->alpha, &d->dy->view, err));
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &y, WGNN_ROW_MAJOR, &forward.out.view, err));
    WGNN_TRY(wgnn_plan_gemm(plan, &forward, err));
    return plan_gradients(plan, d, &forward, forward.out.view, err);
}

wgnn_status wgnn_gemm_backward(wgnn_device *dev, const wgnn_gemm_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, a, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, b, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, bias, 0),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, dy, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, da, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, db, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_gemm_backward_desc, dbias, WGNN_FIELD_WRITTEN),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"gemm_backward", sizeof *desc, fields, plan_backward}, dev, desc, err);
}
