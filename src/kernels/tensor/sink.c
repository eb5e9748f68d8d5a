// Checking a sink, and applying one change to all its views.
#include "kernels/tensor/sink.h"

// View 0 is the output, and the operands follow.
static wgnn_view *view_at(wgnn_sink *sink, int i) { return i ? &sink->epilogue.operands[i - 1] : &sink->view; }
#define FOR_VIEWS(i, sink) for (int i = 0; (i) <= (sink)->epilogue.operand_count; (i)++)

wgnn_status wgnn_sink_prepare(const wgnn_sink *sink, wgnn_sink *out, wgnn_error *err) {
    const wgnn_shape shape = sink->view.shape;
    const int64_t count = wgnn_shape_count(&shape);
    if (count < 0 || count > WGNN_MAX_ELEMENTS)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "an output of shape %s is over the limit of %d elements",
                         wgnn_shape_text(&shape).text, WGNN_MAX_ELEMENTS);
    if (sink->epilogue.full) return wgnn_fail(err, WGNN_INTERNAL, "an epilogue is too long");
    const wgnn_dtype made = wgnn_expr_type(&sink->epilogue, sink->epilogue.last);
    if (made != wgnn_loaded_type(sink->view.type))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "this kernel gives %s, but its output is %s", wgnn_dtype_name(made),
                         wgnn_dtype_name(sink->view.type));
    if (out != sink) *out = *sink;
    for (wgnn_view *v = out->epilogue.operands; v < out->epilogue.operands + out->epilogue.operand_count; v++)
        if (!wgnn_view_broadcast(v, &shape, v))
            return wgnn_fail(err, WGNN_INVALID, "an operand of shape %s does not broadcast to the output's %s",
                             wgnn_shape_text(&v->shape).text, wgnn_shape_text(&shape).text);
    return WGNN_OK;
}

void wgnn_sink_accumulate(wgnn_sink *sink, bool really) {
    const wgnn_term value = sink->epilogue.last;
    if (really) wgnn_expr_binary(&sink->epilogue, "add", value, wgnn_expr_load(&sink->epilogue, &sink->view));
}

wgnn_sink wgnn_sink_of(const wgnn_view *view, bool accumulate) {
    wgnn_sink sink = {.view = *view};
    wgnn_sink_accumulate(&sink, accumulate);
    return sink;
}

void wgnn_sink_take_integers(wgnn_sink *sink) {
    const wgnn_dtype type = sink->view.type;
    if (wgnn_loaded_type(type) != WGNN_F32) wgnn_expr_int(&sink->epilogue, type, 0); // Only its type matters.
}

void wgnn_sink_permute(wgnn_sink *sink, const int *axes) {
    FOR_VIEWS(i, sink) * view_at(sink, i) = wgnn_view_permute(view_at(sink, i), axes);
}

void wgnn_sink_move_axis(wgnn_sink *sink, int from, int to) {
    FOR_VIEWS(i, sink) * view_at(sink, i) = wgnn_view_move_axis(view_at(sink, i), from, to);
}

void wgnn_sink_slice(wgnn_sink *sink, int axis, int64_t start, int64_t count, int64_t step) {
    FOR_VIEWS(i, sink) * view_at(sink, i) = wgnn_view_slice(view_at(sink, i), axis, start, count, step);
}

void wgnn_sink_split(wgnn_sink *sink, int axis, int64_t outer) {
    FOR_VIEWS(i, sink) * view_at(sink, i) = wgnn_view_split(view_at(sink, i), axis, outer);
}

bool wgnn_sink_reshape(wgnn_sink *sink, const wgnn_shape *shape) {
    wgnn_view shaped[WGNN_EXPR_ROOM + 1];
    FOR_VIEWS(i, sink) {
        if (!wgnn_view_reshape(view_at(sink, i), shape, &shaped[i])) return false;
    }
    FOR_VIEWS(i, sink) * view_at(sink, i) = shaped[i];
    return true;
}

void wgnn_sink_merge_axes(wgnn_sink *sink, int axes) {
    if (axes == 0 && sink->view.shape.rank < WGNN_MAX_RANK)
        FOR_VIEWS(i, sink) * view_at(sink, i) = wgnn_view_insert_axis(view_at(sink, i), 0);
    for (int axis = axes - 1; axis > 0; axis--) {
        wgnn_shape merged = sink->view.shape;
        merged.dim[axis - 1] *= merged.dim[axis];
        merged.rank--;
        for (int i = axis; i < merged.rank; i++) merged.dim[i] = merged.dim[i + 1];
        wgnn_sink_reshape(sink, &merged);
    }
}

void wgnn_key_add_layout(wgnn_key *key, const wgnn_view *v) {
    wgnn_key_add_int(key, v->type);
    wgnn_key_add_int(key, v->offset % 8);
    for (int i = 0; i < v->shape.rank; i++) {
        wgnn_key_add_int(key, v->shape.dim[i]);
        wgnn_key_add_int(key, v->shape.dim[i] > 1 ? v->stride[i] : 0);
    }
}

void wgnn_key_add_sink(wgnn_key *key, const wgnn_sink *sink) {
    const wgnn_expr *e = &sink->epilogue;
    wgnn_key_add_layout(key, &sink->view);
    for (int i = 0; i < e->operand_count; i++) wgnn_key_add_layout(key, &e->operands[i]);
    for (int i = 1; i <= e->last; i++)
        if (e->terms[i].kind == WGNN_TERM_CALL) wgnn_key_add_string(key, e->terms[i].function);
}
