// Broadcasting a matmul's batch axes into the two that the main loop takes.
#include "kernels/gemm/gemm.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/main_loop.h"
#include "kernels/tensor/sink.h"

// Gives a matrix operand the output's batch axes.
static bool spread(const wgnn_view *v, const wgnn_shape *out, int64_t rows, int64_t columns, wgnn_view *wide) {
    wgnn_shape shape = *out;
    shape.dim[shape.rank - 2] = rows;
    shape.dim[shape.rank - 1] = columns;
    return v->shape.dim[v->shape.rank - 2] == rows && v->shape.dim[v->shape.rank - 1] == columns &&
           wgnn_view_broadcast(v, &shape, wide);
}

// Tries to express the batch axes as two: those before `cut`, and the rest.
static bool two_batch_axes(const wgnn_view *a, const wgnn_view *b, int cut, wgnn_gemm_problem *p) {
    const int rows = a->shape.rank - 2;
    int64_t batch[2] = {1, 1};
    for (int i = 0; i < rows; i++) batch[i >= cut] *= a->shape.dim[i];
    return wgnn_view_reshape(a, &WGNN_SHAPE(batch[0], batch[1], a->shape.dim[rows], a->shape.dim[rows + 1]), &p->a) &&
           wgnn_view_reshape(b, &WGNN_SHAPE(batch[0], batch[1], b->shape.dim[rows], b->shape.dim[rows + 1]), &p->b);
}

// With one B for all of them, the batches of A are just more rows.
static void merge_batches(wgnn_gemm_problem *p) {
    const int64_t *dim = p->a.shape.dim;
    if ((dim[0] > 1 && p->b.stride[0]) || (dim[1] > 1 && p->b.stride[1])) return;
    if (wgnn_view_reshape(&p->a, &WGNN_SHAPE(1, 1, dim[0] * dim[1] * dim[2], dim[3]), &p->a))
        p->b.shape.dim[0] = p->b.shape.dim[1] = 1;
}

wgnn_status wgnn_plan_gemm(wgnn_plan *plan, const wgnn_gemm_op *op, wgnn_error *err) {
    wgnn_gemm_problem p = {.variant = op->variant,
                           .packing = op->packing,
                           .words = op->b,
                           .exact = op->exact,
                           .shared_b = op->shared_b,
                           .int8 = op->int8};
    const wgnn_view given_b = op->packing.bits ? wgnn_packed_outline(&WGNN_SHAPE(op->packing.k, op->packing.n)) : op->b;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &p.out, err));
    const wgnn_shape *shape = &p.out.view.shape;
    const int rank = shape->rank;
    const bool matrices = rank >= 2 && op->a.shape.rank >= 2 && given_b.shape.rank >= 2;
    const int64_t k = matrices ? op->a.shape.dim[op->a.shape.rank - 1] : 0;
    wgnn_view a, b;
    if (!matrices || !spread(&op->a, shape, shape->dim[rank - 2], k, &a) ||
        !spread(&given_b, shape, k, shape->dim[rank - 1], &b))
        return wgnn_fail(err, WGNN_INVALID, "%s times %s does not give %s", wgnn_shape_text(&op->a.shape).text,
                         wgnn_shape_text(&given_b.shape).text, wgnn_shape_text(shape).text);
    if (!k || !wgnn_view_count(&p.out.view)) return wgnn_plan_elementwise(plan, &p.out, err);

    int cut = 0;
    while (cut <= rank - 2 && !two_batch_axes(&a, &b, cut, &p)) cut++;
    if (cut > rank - 2) {
        WGNN_TRY(wgnn_plan_dense(plan, &a, a.type, WGNN_ROW_MAJOR, &a, err));
        if (!op->packing.bits) WGNN_TRY(wgnn_plan_dense(plan, &b, b.type, WGNN_ROW_MAJOR, &b, err));
        two_batch_axes(&a, &b, 0, &p);
    }
    merge_batches(&p);
    p.transposed_a = op->transposed_a;
    if (p.transposed_a) p.a = wgnn_view_move_axis(&p.a, 3, 2);
    return wgnn_plan_main_loop(plan, &p, err);
}
