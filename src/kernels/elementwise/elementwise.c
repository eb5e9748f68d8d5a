#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <stdlib.h>

// If an operand is contiguous along another axis than the columns, makes that the last of the row axes.
static bool follow_transposed_operand(wgnn_sink *s) {
    const int columns = s->view.shape.rank - 1;
    for (const wgnn_view *v = s->epilogue.operands; v < s->epilogue.operands + s->epilogue.operand_count; v++) {
        for (int axis = 0; axis < columns && llabs(v->stride[columns]) > 1; axis++) {
            if (v->stride[axis] != 1 || v->shape.dim[axis] < 8) continue;
            wgnn_sink_move_axis(s, axis, columns - 1);
            return true;
        }
    }
    return false;
}

wgnn_status wgnn_plan_elementwise(wgnn_plan *plan, const wgnn_sink *out, wgnn_error *err) {
    enum { THREADS = 128 };
    const int each = wgnn_plan_caps(plan)->family.shader_tokens ? 1 : 2; // Each vector has its own copy of the code.
    wgnn_sink s;
    WGNN_TRY(wgnn_sink_prepare(out, &s, err));
    if (!wgnn_view_count(&s.view)) return WGNN_OK;
    int axes[WGNN_MAX_RANK];
    wgnn_view_memory_order(&s.view, axes);
    wgnn_sink_permute(&s, axes);
    wgnn_sink_merge_axes(&s, s.view.shape.rank);
    const int together = follow_transposed_operand(&s) ? 8 : 1;
    const int64_t columns = s.view.shape.dim[s.view.shape.rank - 1], rows = wgnn_view_count(&s.view) / columns;
    const int64_t vectors = wgnn_ceil_div(columns, 4), items = wgnn_round_up(rows, together) * vectors;

    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/elementwise/elementwise");
    WGNN_TRY(wgnn_launch_sink(&l, &s, err));
    wgnn_launch_define(&l, "TOGETHER", together);
    wgnn_launch_define(&l, "EACH", each);
    wgnn_launch_param(&l, "vectors", vectors);
    wgnn_launch_param(&l, "rows", rows);
    wgnn_launch_param(&l, "items", items);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(items, (int64_t)THREADS * each), THREADS, err);
}

wgnn_status wgnn_plan_evaluate(wgnn_plan *plan, const wgnn_expr *e, const wgnn_view *like, wgnn_view *out,
                               wgnn_error *err) {
    WGNN_TRY(wgnn_view_temporary_like(plan, like, out, err));
    return wgnn_plan_elementwise(plan, &(wgnn_sink){*out, *e}, err);
}

wgnn_status wgnn_plan_store(wgnn_plan *plan, const wgnn_view *from, const wgnn_view *to, bool accumulate,
                            wgnn_error *err) {
    wgnn_sink sink = {.view = *to};
    wgnn_expr_load(&sink.epilogue, from);
    wgnn_sink_accumulate(&sink, accumulate);
    return wgnn_plan_elementwise(plan, &sink, err);
}

wgnn_status wgnn_plan_copy(wgnn_plan *plan, const wgnn_view *from, const wgnn_view *to, wgnn_error *err) {
    return wgnn_view_equal(from, to) ? WGNN_OK : wgnn_plan_store(plan, from, to, false, err);
}

wgnn_status wgnn_plan_dense(wgnn_plan *plan, const wgnn_view *v, wgnn_dtype type, wgnn_order order, wgnn_view *out,
                            wgnn_error *err) {
    const wgnn_view from = *v; // out may be v.
    *out = from;
    if (from.type == type && wgnn_view_is_dense(&from, order)) return WGNN_OK;
    WGNN_TRY(wgnn_view_temporary(plan, type, &from.shape, order, out, err));
    return wgnn_plan_copy(plan, &from, out, err);
}
