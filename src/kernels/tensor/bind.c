// Turning views and sinks into the defines, parameters and buffers of a launch.
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <string.h>

static const char *type_name(wgnn_dtype type) {
    switch (type) {
    case WGNN_F32: return "f32";
    case WGNN_F16: return "f16";
    case WGNN_I8: return "i8";
    case WGNN_I32: return "i32";
    case WGNN_I64: return "i64";
    case WGNN_U64: return "u64";
    case WGNN_F64: return "f64";
    default: return "unsupported";
    }
}

// All the types of 64 bits are loaded and stored alike. Only the functions on them differ.
static const char *storage_name(wgnn_dtype type) { return wgnn_dtype_size(type) == 8 ? "i64" : type_name(type); }

bool wgnn_view_has_vectors(const wgnn_view *v, int axis, int width) {
    if (v->stride[axis] != 1 || v->shape.dim[axis] % width || v->offset % width) return false;
    for (int i = 0; i < v->shape.rank; i++)
        if (i != axis && v->shape.dim[i] > 1 && v->stride[i] % width) return false;
    return true;
}

bool wgnn_view_has_f16x8(const wgnn_view *v, int axis) {
    return v->type == WGNN_F16 && wgnn_view_has_vectors(v, axis, 8);
}

// The stride of an axis of size 1 is arbitrary, and could be too large for a parameter.
static int64_t stride_of(const wgnn_view *v, int axis) { return v->shape.dim[axis] > 1 ? v->stride[axis] : 0; }

static void bind(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis, const char *mode) {
    const int64_t size = wgnn_max((int64_t)wgnn_dtype_size(v->type), 1);
    int64_t first = 0, end = 0;
    if (wgnn_view_count(v)) wgnn_view_span(v, &first, &end);
    const int64_t start = first * size / WGNN_BINDING_ALIGN * WGNN_BINDING_ALIGN;
    wgnn_launch_buffer(l, name, v->buffer, (uint64_t)start, (uint64_t)(end * size - start));
    wgnn_launch_define_text(l, wgnn_launch_text(l, "%s_TYPE", name), storage_name(v->type));
    wgnn_launch_define_text(l, wgnn_launch_text(l, "%s_MATHS", name), type_name(wgnn_loaded_type(v->type)));
    wgnn_launch_define_text(l, wgnn_launch_text(l, "%s_MODE", name), mode);
    wgnn_launch_param(l, wgnn_launch_text(l, "%s_origin", name), v->offset - start / size);
    if (lane_axis != WGNN_NO_LANES) {
        wgnn_launch_param(l, wgnn_launch_text(l, "%s_lanes", name), v->shape.dim[lane_axis]);
        wgnn_launch_param(l, wgnn_launch_text(l, "%s_step", name), stride_of(v, lane_axis));
    }
    for (int i = 0; i < v->shape.rank; i++) {
        wgnn_launch_param(l, wgnn_launch_text(l, "%s_size%d", name, i), v->shape.dim[i]);
        wgnn_launch_param(l, wgnn_launch_text(l, "%s_stride%d", name, i), stride_of(v, i));
    }
    l->bytes += wgnn_view_bytes(v);
}

static const char *mode_of(const wgnn_view *v, int lane_axis) {
    if (lane_axis == WGNN_NO_LANES) return "scalar";
    return wgnn_dtype_size(v->type) < 8 && wgnn_view_has_vectors(v, lane_axis, 4) ? "vector" : "strided";
}

void wgnn_launch_view(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis) {
    bind(l, name, v, lane_axis, mode_of(v, lane_axis));
}

void wgnn_launch_f16x8(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis) {
    bind(l, name, v, lane_axis, "f16x8");
}

void wgnn_launch_i8x16(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis) {
    bind(l, name, v, lane_axis, "i8x16");
}

static void bind_operand(wgnn_launch *l, int index, const wgnn_view *v, const wgnn_view *out) {
    const char *name = wgnn_launch_text(l, "e%d", index);
    const int columns = v->shape.rank - 1;
    // WebGPU does not allow two bindings to overlap if one is written, so an operand in place shares the output's.
    const bool in_place = wgnn_view_equal(v, out);
    wgnn_launch_define(l, wgnn_launch_text(l, "%s_IN_PLACE", name), in_place);
    if (in_place) {
        l->bytes += wgnn_view_bytes(v);
        return;
    }
    bind(l, name, v, columns, stride_of(v, columns) ? mode_of(v, columns) : "scalar");
    for (int i = 0; i < columns; i++)
        wgnn_launch_define(l, wgnn_launch_text(l, "%s_USES%d", name, i), stride_of(v, i) != 0);
}

static void define_term(wgnn_launch *l, const wgnn_expr *e, int index) {
    const struct wgnn_expr_term *t = &e->terms[index];
    const char *text = "";
    if (t->kind == WGNN_TERM_OPERAND) text = wgnn_launch_text(l, "e%d_read(at, column)", t->argument[0]);
    if (t->kind == WGNN_TERM_CONSTANT) {
        wgnn_launch_param(l, wgnn_launch_text(l, "k%d", index), (uint32_t)t->bits);
        wgnn_launch_param(l, wgnn_launch_text(l, "k%d_high", index), (uint32_t)((uint64_t)t->bits >> 32));
    }
    if (t->kind == WGNN_TERM_CALL) {
        const int *a = t->argument;
        const char *second = a[1] == WGNN_NO_TERM ? "" : wgnn_launch_text(l, ", t%d", a[1]);
        const char *third = a[2] == WGNN_NO_TERM ? "" : wgnn_launch_text(l, ", t%d", a[2]);
        text =
            wgnn_launch_text(l, "%s_%s(t%d%s%s)", t->function, type_name(wgnn_expr_type(e, a[0])), a[0], second, third);
    }
    wgnn_launch_define_text(l, wgnn_launch_text(l, "T%d", index), text);
    wgnn_launch_define_text(l, wgnn_launch_text(l, "T%d_TYPE", index), storage_name(t->type));
}

wgnn_status wgnn_launch_sink(wgnn_launch *l, const wgnn_sink *sink, wgnn_error *err) {
    wgnn_sink s;
    WGNN_TRY(wgnn_sink_prepare(sink, &s, err));
    if (s.view.shape.rank == 0) wgnn_sink_merge_axes(&s, 0);
    wgnn_sink_merge_axes(&s, s.view.shape.rank - 1);
    const int columns = s.view.shape.rank - 1;
    wgnn_launch_view(l, "out", &s.view, columns);
    wgnn_launch_define(l, "ROW_AXES", columns);
    wgnn_launch_define(l, "OPERANDS", s.epilogue.operand_count);
    wgnn_launch_define(l, "TERMS", s.epilogue.last + 1);
    for (int i = 0; i < s.epilogue.operand_count; i++) bind_operand(l, i, &s.epilogue.operands[i], &s.view);
    struct wgnn_expr_term *last = &s.epilogue.terms[s.epilogue.last];
    if (s.view.type == WGNN_F16 && last->kind == WGNN_TERM_CALL && strcmp(last->function, "gelu") == 0)
        last->function = "gelu_for_f16";
    for (int i = 1; i <= s.epilogue.last; i++) define_term(l, &s.epilogue, i);
    return WGNN_OK;
}

static const char *mode_of_pairs(const wgnn_view *v) {
    if (!wgnn_view_has_vectors(v, v->shape.rank - 1, 8)) return NULL;
    return v->type == WGNN_F16 ? "f16x8" : v->type == WGNN_I8 ? "i8x8" : NULL;
}

wgnn_status wgnn_launch_sink_of_pairs(wgnn_launch *l, const wgnn_sink *sink, wgnn_error *err) {
    WGNN_TRY(wgnn_launch_sink(l, sink, err));
    const char *mode = mode_of_pairs(&sink->view);
    if (!mode) return WGNN_OK;
    wgnn_launch_define_text(l, "out_MODE", mode);
    for (int i = 0; i < sink->epilogue.operand_count; i++) {
        wgnn_view operand;
        wgnn_view_broadcast(&sink->epilogue.operands[i], &sink->view.shape, &operand);
        mode = mode_of_pairs(&operand);
        if (mode) wgnn_launch_define_text(l, wgnn_launch_text(l, "e%d_MODE", i), mode);
    }
    return WGNN_OK;
}

void wgnn_launch_fragments(wgnn_launch *l, const wgnn_caps *caps) {
    static const char *const operands[] = {"A", "B", "SUM"};
    const wgnn_adapter *a = &caps->adapter;
    const int sharing = caps->fragments.sharing;
    wgnn_launch_define(l, "FM", a->matrix_m);
    wgnn_launch_define(l, "FN", a->matrix_n);
    wgnn_launch_define(l, "FK", a->matrix_k);
    wgnn_launch_define(l, "SHARING", sharing);
    if (!sharing) return;
    wgnn_launch_define(l, "LANE_RUN", 8 / sharing);
    wgnn_launch_define(l, "LANE_COLUMNS", a->matrix_n / sharing);
    wgnn_launch_define(l, "LANE_ROWS", a->matrix_m * sharing / a->subgroup_size);
    wgnn_launch_define(l, "ROW_STEP", a->subgroup_size / sharing);
    for (int i = 0; i < 3; i++)
        for (int slot = 0; slot < WGNN_FRAGMENT_SLOTS; slot++)
            wgnn_launch_define(l, wgnn_launch_text(l, "%s_AT%d", operands[i], slot), caps->fragments.elements[i][slot]);
}
