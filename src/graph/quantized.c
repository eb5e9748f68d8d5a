// Making quantised tensors, and packing those that are constants.
#include "graph/quantized.h"
#include "graph/patterns.h"
#include <assert.h>

static bool find_codes(const wgnn_lazy *x, int depth, wgnn_stored_codes *out) {
    enum { MOST_VIEWS = 8 };
    if (x->type != WGNN_U8 && x->type != WGNN_I8) return false;
    if (x->kind == WGNN_LAZY_RESHAPE || x->kind == WGNN_LAZY_PERMUTE || x->kind == WGNN_LAZY_SLICE)
        return depth < MOST_VIEWS && find_codes(x->arg[0], depth + 1, out) && wgnn_lazy_view(x, &out->view, &out->view);
    double bits = 8;
    const bool fields = is_call(x, "field_of") || is_call(x, "signed_field_of");
    if (fields) wgnn_lazy_is_number(x->arg[2], &bits);
    *out = (wgnn_stored_codes){.host = fields ? x->arg[0] : x,
                               .bits = (int)bits,
                               .is_signed = x->type == WGNN_I8,
                               .view = wgnn_view_dense(NULL, x->type, &x->shape, WGNN_ROW_MAJOR)};
    return x->count && out->host->kind == WGNN_LAZY_HOST;
}

wgnn_lazy *wgnn_lazy_fields(wgnn_lazy *x, int bits, bool is_signed) {
    wgnn_trace *t = x->trace;
    // Bytes that are themselves all the fields of some words give way to those.
    const wgnn_lazy *bytes = x->kind == WGNN_LAZY_RESHAPE ? x->arg[0] : x;
    if (is_call(bytes, "field_of") && is_about(bytes->arg[2], 8)) x = bytes->arg[0];
    wgnn_lazy *place = wgnn_lazy_iota(t, WGNN_I32, (int64_t)wgnn_dtype_size(x->type) * 8 / bits, 1, 2);
    return wgnn_lazy_flat(wgnn_lazy_call(is_signed ? "signed_field_of" : "field_of", is_signed ? WGNN_I8 : WGNN_U8,
                                         wgnn_lazy_reshape(x, &WGNN_SHAPE(x->count, 1)), place,
                                         wgnn_lazy_scalar(t, WGNN_I32, bits)));
}

wgnn_lazy *wgnn_lazy_to_codes(wgnn_lazy *x, wgnn_dtype type) {
    if (wgnn_dtype_size(type) > 2 || wgnn_dtype_is_float(type)) return wgnn_lazy_saturate(x, type);
    const double range = ldexp(1, (int)wgnn_dtype_size(type) * 8);
    const double low = type == WGNN_I8 || type == WGNN_I16 ? -range / 2 : 0;
    x = wgnn_lazy_call("saturate", WGNN_F32, x, wgnn_lazy_like(x, low), wgnn_lazy_like(x, low + range - 1));
    x->activation = false; // f16 would round the codes of 16 bits.
    return wgnn_lazy_call("to_i32", type, x, NULL, NULL);
}

wgnn_lazy *wgnn_lazy_from_codes(wgnn_lazy *codes) {
    if (is_call(codes, "to_i32") && is_call(codes->arg[0], "saturate")) return codes->arg[0];
    return wgnn_lazy_cast(codes, WGNN_F32);
}

wgnn_lazy *wgnn_lazy_repeat_blocks(wgnn_lazy *values, int axis, int64_t block, int64_t length) {
    if (values->trace->status || values->shape.dim[axis] == 1) return values;
    values = wgnn_lazy_unsqueeze(values, axis + 1);
    wgnn_shape repeated = values->shape;
    repeated.dim[axis + 1] = block;
    return wgnn_lazy_slice(wgnn_lazy_merge(wgnn_lazy_expand(values, &repeated), axis, 2), axis, 0, length, 1);
}

static wgnn_lazy *per_position(const wgnn_quantized *q, wgnn_lazy *values) {
    values = wgnn_lazy_from_codes(values);
    return q->block ? wgnn_lazy_repeat_blocks(values, q->axis, q->block, q->codes->shape.dim[q->axis]) : values;
}

wgnn_lazy *wgnn_lazy_dequantize(const wgnn_quantized *q) {
    wgnn_trace *t = q->codes->trace;
    wgnn_lazy *y = wgnn_lazy_from_codes(q->codes);
    if (q->zero) y = wgnn_lazy_sub(y, per_position(q, q->zero));
    double scale = 0;
    // Rewrites move scales about, and an integer matmul has to stay as it is made.
    if (!y->constant && wgnn_lazy_is_number(q->scale, &scale) && scale == 1) return y;
    y = wgnn_lazy_mul(y, per_position(q, q->scale));
    wgnn_stored_codes stored;
    const bool folded = y->kind == WGNN_LAZY_HOST;
    if (!y->constant || !(folded || is_call(y, "mul")) || !find_codes(q->codes, 0, &stored)) return y;
    wgnn_quantized *parts = wgnn_trace_alloc(t, 1, sizeof *parts);
    if (!parts) return &t->failed;
    *parts = *q;
    *(folded ? &y->folded : &y->quantized) = parts;
    return y;
}

wgnn_lazy *wgnn_lazy_exact(wgnn_lazy *product) {
    if (!is_kernel(product, &wgnn_kernel_matmul) && !is_kernel(product, &wgnn_kernel_conv))
        return wgnn_lazy_cast(product, WGNN_I32); // It is empty, or has failed.
    product->type = WGNN_I32;
    product->activation = false;
    return product;
}

bool wgnn_lazy_find_quantized(wgnn_lazy *x, wgnn_quantized *out, bool *transposed) {
    enum { MOST_STEPS = 8 };
    *transposed = false;
    wgnn_stored_codes stored;
    if (x->shape.rank < 2 || !x->constant) return false;
    if (find_codes(x, 0, &stored)) {
        *out = (wgnn_quantized){.codes = x};
        return true;
    }
    for (int step = 0; step < MOST_STEPS && !x->quantized; step++) {
        const bool transposes = x->kind == WGNN_LAZY_PERMUTE && x->shape.rank == 2;
        if (!transposes && !is_float_cast(x)) return false;
        *transposed ^= transposes;
        x = x->arg[0];
    }
    if (x->quantized) *out = *x->quantized;
    return x->quantized != NULL;
}

// The parameters of the kernel that packs. Its arguments are the scales, and any zero points.
typedef struct pack_params {
    wgnn_packing packing;
    wgnn_stored_codes codes; // [N, taps, channels]
    int column_axis;
} pack_params;

// Whether a scale or a zero point is the same all along each column, or within blocks that a panel can have.
static bool suits_columns(const wgnn_quantized *q, const wgnn_lazy *values, int column_axis) {
    for (int axis = 0; values && axis < values->shape.rank; axis++) {
        if (axis == column_axis && q->block > 1 && q->axis == axis && values->shape.dim[axis] > 1) return false;
        if (axis == column_axis || values->shape.dim[axis] == 1) continue;
        if (values->shape.rank > 2 || q->axis != axis || !q->block || q->block % WGNN_PANEL) return false;
    }
    return true;
}

static bool plan_packing(wgnn_lazy *x, int column_axis, wgnn_quantized *q, pack_params *p) {
    bool transposed = false;
    if (!wgnn_lazy_find_quantized(x, q, &transposed)) return false;
    *p = (pack_params){.column_axis = transposed ? 1 - column_axis : column_axis};
    if (!suits_columns(q, q->scale, p->column_axis) || !suits_columns(q, q->zero, p->column_axis)) return false;
    find_codes(q->codes, 0, &p->codes);
    const int rank = q->codes->shape.rank, row_axis = 1 - p->column_axis;
    const wgnn_shape *shape = &q->codes->shape;
    const int64_t columns = shape->dim[p->column_axis], channels = shape->dim[row_axis];
    const int64_t taps = wgnn_shape_product(shape, 2, rank);
    const wgnn_view channels_last = wgnn_view_move_axis(&p->codes.view, row_axis, rank - 1);
    if (!wgnn_view_reshape(&channels_last, &WGNN_SHAPE(columns, taps, channels), &p->codes.view)) return false;

    const bool float_zeros = q->zero && wgnn_dtype_is_float(q->zero->type);
    const bool in_blocks = q->block && q->axis == row_axis && q->block < channels;
    double zero = 0;
    const bool uniform = !q->zero || (!float_zeros && wgnn_lazy_is_number(q->zero, &zero));
    p->packing = (wgnn_packing){.bits = p->codes.bits,
                                .k = rank > 2 ? taps * wgnn_round_up(channels, 4) : channels,
                                .n = columns,
                                .block = in_blocks ? q->block : 0,
                                .half_scales = q->scale && q->scale->type == WGNN_F16 &&
                                               (!float_zeros || q->zero->type == WGNN_F16),
                                .zeros = uniform       ? WGNN_ZEROS_UNIFORM
                                         : float_zeros ? WGNN_ZEROS_FLOATS
                                                       : WGNN_ZEROS_BYTES,
                                .zero = (int)zero + (p->codes.is_signed ? 1 << (p->codes.bits - 1) : 0)};
    return p->packing.block % WGNN_PANEL == 0;
}

bool wgnn_lazy_find_packing(wgnn_lazy *x, int column_axis, wgnn_packing *out) {
    wgnn_quantized q;
    pack_params p;
    if (!plan_packing(x, column_axis, &q, &p)) return false;
    *out = p.packing;
    return true;
}

static bool is_all(const wgnn_lazy *x, double value) {
    if (!wgnn_lazy_is_readable(x) || !wgnn_trace_work(x->trace, x->count, WGNN_WORK_LIST)) return false;
    for (size_t i = 0; i < (size_t)x->count; i++)
        if (wgnn_element_float(x->data, x->type, i) != value) return false;
    return true;
}

bool wgnn_lazy_find_symmetric(wgnn_lazy *x, int column_axis, wgnn_stored_codes *codes, wgnn_lazy **scale) {
    wgnn_quantized q;
    bool transposed = false;
    if (x->folded) {
        q = *x->folded;
    } else if (!wgnn_lazy_find_quantized(x, &q, &transposed)) {
        return false;
    }
    if (q.block || !q.scale || !find_codes(q.codes, 0, codes) || codes->bits != 8) return false;
    if (!suits_columns(&q, q.scale, transposed ? 1 - column_axis : column_axis)) return false;
    if (transposed) codes->view = wgnn_view_move_axis(&codes->view, 0, 1);
    *scale = q.scale;
    return q.zero ? is_all(q.zero, codes->is_signed ? 0 : 128) : codes->is_signed;
}

// The bytes that hold the codes go to the device as they are, and leave it once they are packed.
wgnn_status wgnn_emission_upload_codes(wgnn_emission *e, const wgnn_stored_codes *codes, bool centred, wgnn_view *out) {
    int64_t first = 0, end = 0;
    wgnn_view_span(&codes->view, &first, &end);
    const int64_t per_byte = 8 / codes->bits, start = first / per_byte;
    wgnn_key key = codes->host->key ? *codes->host->key : (wgnn_key){0};
    wgnn_key_add_int(&key, start);
    *out = codes->view;
    out->offset -= start * per_byte;
    const uint8_t *bytes = (const uint8_t *)codes->host->data + start;
    const int64_t count = wgnn_ceil_div(end, per_byte) - start;
    if (centred && !codes->is_signed) {
        uint8_t *lowered = wgnn_trace_table(e->self->trace, count, 1, WGNN_WORK_LIST);
        if (!lowered) return e->self->trace->status;
        for (int64_t i = 0; i < count; i++) lowered[i] = bytes[i] ^ 0x80U;
        bytes = lowered;
        out->type = WGNN_I8;
        wgnn_key_add_string(&key, "centred");
    }
    return wgnn_plan_constant(e->plan, bytes, (size_t)count, codes->host->key ? &key : NULL, &out->buffer, e->err);
}

// A scale or a zero point as [N, blocks].
static wgnn_view by_column(wgnn_view v, const pack_params *p) {
    v = wgnn_view_move_axis(&v, p->column_axis, 0);
    v.shape.rank = 2;
    return v;
}

static wgnn_status emit_pack(wgnn_emission *e) {
    const pack_params *p = e->self->params;
    wgnn_pack_op op = {.packing = p->packing, .is_signed = p->codes.is_signed, .scales = by_column(e->in[0], p)};
    if (e->in[1].buffer) op.zeros = by_column(e->in[1], p);
    WGNN_TRY(wgnn_emission_upload_codes(e, &p->codes, false, &op.codes));
    WGNN_TRY(wgnn_emission_result(e, 0, WGNN_I32, &e->self->shape));
    op.out = e->results[0];
    return wgnn_plan_pack(e->plan, &op, e->err);
}

wgnn_lazy *wgnn_lazy_pack(wgnn_lazy *x, int column_axis) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_pack};
    wgnn_trace *t = x->trace;
    wgnn_quantized q;
    pack_params p;
    const bool possible = plan_packing(x, column_axis, &q, &p);
    assert(possible);
    if (!possible) return &t->failed;
    // A loop reads the same weights at every iteration.
    wgnn_lazy **known = wgnn_trace_memo(
        t, (wgnn_memo_key){&kernel, q.codes, q.scale, p.column_axis + 2 * (int64_t)(q.zero ? q.zero->id : 0)});
    if (*known) return *known;
    wgnn_lazy *args[2] = {q.scale ? q.scale : wgnn_lazy_full(t, WGNN_F32, &WGNN_SHAPE(1, 1), 1)};
    if (p.packing.zeros != WGNN_ZEROS_UNIFORM) args[1] = wgnn_lazy_cast(q.zero, WGNN_F32);
    const wgnn_shape shape = wgnn_packed_shape(&p.packing);
    return *known = wgnn_lazy_kernel(&kernel, WGNN_I32, &shape, args, args[1] ? 2 : 1, &p, sizeof p);
}
