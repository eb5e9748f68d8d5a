// Making lazy tensors, within the limits of a trace.
#include "graph/fold.h"
#include "graph/quantized.h"
#include "graph/rewrite.h"

enum { MOST_TENSORS = 500000, MOST_HOST_MEGABYTES = 256 };

bool wgnn_trace_try(wgnn_trace *t, wgnn_status status) {
    if (status && !t->status) {
        t->status = status;
        t->failed = (wgnn_lazy){.trace = t, .type = WGNN_F32, .count = 1, .data = "\0\0\0", .constant = true};
        if (t->node) wgnn_error_prefix(t->err, "%s '%s'", t->node->type, t->node->name);
    }
    return !t->status;
}

wgnn_lazy *wgnn_trace_fail(wgnn_trace *t, wgnn_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!t->status) wgnn_error_vset(t->err, status, format, args);
    va_end(args);
    wgnn_trace_try(t, status);
    return &t->failed;
}

wgnn_lazy *wgnn_trace_refuse(wgnn_trace *t, const char *format, ...) {
    if (t->status) return &t->failed;
    va_list args;
    va_start(args, format);
    wgnn_error_vset(t->err, WGNN_UNSUPPORTED, format, args);
    va_end(args);
    t->refused = true;
    wgnn_trace_try(t, WGNN_UNSUPPORTED);
    return &t->failed;
}

void *wgnn_trace_alloc(wgnn_trace *t, int64_t count, size_t size) {
    const int64_t left = ((int64_t)MOST_HOST_MEGABYTES << 20) - t->host_bytes;
    if (count < 0 || count > left / (int64_t)size)
        wgnn_trace_fail(t, WGNN_UNSUPPORTED, "planning would pass the limit of %d MiB of host memory",
                        MOST_HOST_MEGABYTES);
    if (t->status) return NULL;
    t->host_bytes += count * (int64_t)size;
    void *block = wgnn_arena_alloc(&t->arena, (size_t)count, size);
    if (!block) wgnn_trace_fail(t, WGNN_OUT_OF_MEMORY, "out of host memory");
    return block;
}

void wgnn_trace_count(wgnn_trace *t, int64_t operations) {
    if (operations > MOST_TENSORS - (int64_t)t->count)
        wgnn_trace_fail(t, WGNN_UNSUPPORTED, "the run is over the limit of %d operations", MOST_TENSORS);
    if (!t->status) t->count += (uint32_t)operations;
}

bool wgnn_trace_work(wgnn_trace *t, int64_t count, wgnn_work cost) {
    enum { MOST_FOLDED = 1 << 24 };
    if (count > ((int64_t)MOST_FOLDED * WGNN_WORK_FOLD - t->host_work) / cost)
        wgnn_trace_fail(t, WGNN_UNSUPPORTED, "planning would pass the limit of %d values computed on the host",
                        MOST_FOLDED);
    if (!t->status && count > 0) t->host_work += count * cost;
    return !t->status;
}

wgnn_lazy **wgnn_trace_memo(wgnn_trace *t, wgnn_memo_key key) {
    for (struct wgnn_memo *m = t->memos; m < t->memos + WGNN_COUNT(t->memos); m++) {
        const bool same_tensors = m->key.first == key.first && m->key.second == key.second;
        if (m->key.purpose == key.purpose && same_tensors && m->key.number == key.number) return &m->tensor;
    }
    struct wgnn_memo *oldest = &t->memos[t->memo_count++ % WGNN_COUNT(t->memos)];
    *oldest = (struct wgnn_memo){.key = key};
    return &oldest->tensor;
}

bool wgnn_trace_need_axes(wgnn_trace *t, int rank) {
    if (rank > WGNN_MAX_RANK)
        wgnn_trace_fail(t, WGNN_UNSUPPORTED, "it needs %d axes, over the limit of %d", rank, WGNN_MAX_RANK);
    return !t->status;
}

bool wgnn_lazy_need_tensor(const wgnn_lazy *x) {
    if (x->high_rank)
        wgnn_trace_fail(x->trace, WGNN_UNSUPPORTED, "a tensor is over the limit of %d axes", WGNN_MAX_RANK);
    if (x->kind == WGNN_LAZY_SEQUENCE)
        wgnn_trace_fail(x->trace, WGNN_UNSUPPORTED, "a sequence stands where a tensor is needed");
    return !x->trace->status;
}

wgnn_lazy *wgnn_lazy_new(wgnn_trace *t, wgnn_lazy_kind kind, wgnn_dtype type, const wgnn_shape *shape,
                         wgnn_lazy *const *args, size_t arg_count) {
    const int64_t count = wgnn_shape_count(shape);
    if (count < 0) wgnn_trace_fail(t, WGNN_INVALID, "the shape %s is impossible", wgnn_shape_text(shape).text);
    if (count > WGNN_MAX_ELEMENTS)
        wgnn_trace_fail(t, WGNN_UNSUPPORTED, "a tensor of shape %s is over the limit of %d elements",
                        wgnn_shape_text(shape).text, WGNN_MAX_ELEMENTS);
    wgnn_trace_count(t, 1);
    for (size_t i = 0; i < arg_count; i++) wgnn_lazy_need_tensor(args[i]);
    wgnn_lazy *x = wgnn_trace_alloc(t, 1, sizeof *x + arg_count * sizeof(wgnn_lazy *));
    if (!x) return NULL;
    *x = (wgnn_lazy){.trace = t,
                     .kind = kind,
                     .type = type,
                     .shape = *shape,
                     .count = count,
                     .id = t->count,
                     .layer = t->node ? t->node->name : "",
                     .constant = kind != WGNN_LAZY_DEVICE,
                     .activation = kind == WGNN_LAZY_DEVICE && wgnn_dtype_is_native_float(type),
                     .keep_f32 = t->keep_f32,
                     .arg_count = arg_count,
                     .arg = (wgnn_lazy **)(x + 1)};
    for (size_t i = 0; i < arg_count; i++) {
        x->arg[i] = args[i];
        if (args[i]->height >= x->height) x->height = args[i]->height + 1;
        x->constant &= args[i]->constant;
        x->activation |= args[i]->activation && wgnn_dtype_is_native_float(type);
    }
    return x;
}

static bool is_known(const wgnn_lazy *x) {
    return x->kind == WGNN_LAZY_HOST ||
           (x->kind == WGNN_LAZY_EXPAND && x->arg[0]->kind == WGNN_LAZY_HOST && wgnn_fold_possible(x));
}

// A copy, because others may still want a filled tensor as one number.
static wgnn_lazy *spelled_out(wgnn_lazy *x) {
    if (x->kind == WGNN_LAZY_HOST) return x;
    wgnn_lazy *copy = wgnn_lazy_new(x->trace, x->kind, x->type, &x->shape, x->arg, 1);
    if (copy) wgnn_fold(copy);
    return copy ? copy : x;
}

wgnn_lazy *wgnn_lazy_done(wgnn_lazy *x) {
    wgnn_trace *t = x->trace;
    bool known = true;
    for (size_t i = 0; i < x->arg_count; i++) known &= is_known(x->arg[i]);
    if (x->count == 0) {
        wgnn_fold_to(x, "");
    } else if (known && wgnn_fold_possible(x)) {
        for (size_t i = 0; i < x->arg_count; i++) x->arg[i] = spelled_out(x->arg[i]);
        if (!t->status) wgnn_fold(x);
    } else if (t->rewrites) {
        x = wgnn_rewrite(x);
    }
    return t->status ? &t->failed : x;
}

wgnn_lazy *wgnn_lazy_host(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, const void *data) {
    wgnn_lazy *x = wgnn_lazy_new(t, WGNN_LAZY_HOST, type, shape, NULL, 0);
    if (!x) return &t->failed;
    x->data = data;
    return x;
}

// Large weights of a type that the device lacks go there as they are, in words, and are widened once. The host would
// have to do that again for every plan.
static wgnn_lazy *unpacked(wgnn_trace *t, const wgnn_constant *constant, int64_t each) {
    wgnn_lazy *words =
        wgnn_lazy_host(t, WGNN_I32, &WGNN_SHAPE(wgnn_shape_count(&constant->shape) / each, 1), constant->data);
    words->key = &constant->key;
    const char *function = constant->type == WGNN_F16 ? "half_of" : "bfloat_of";
    wgnn_lazy *x = wgnn_dtype_is_float(constant->type)
                       ? wgnn_lazy_call(function, constant->type, words, wgnn_lazy_iota(t, WGNN_I32, each, 1, 2), NULL)
                       : wgnn_lazy_fields(words, 8, constant->type == WGNN_I8);
    return wgnn_lazy_reshape(x, &constant->shape);
}

// Codes of fewer than 8 bits, as int8 or uint8.
static wgnn_lazy *sub_byte(wgnn_trace *t, const wgnn_constant *constant, const wgnn_sub_byte_type *type) {
    const int64_t count = wgnn_shape_count(&constant->shape), bytes = wgnn_ceil_div(count, 8 / type->bits);
    wgnn_lazy *stored = bytes % 4 ? wgnn_lazy_host(t, WGNN_U8, &WGNN_SHAPE(bytes), constant->data)
                                  : wgnn_lazy_host(t, WGNN_I32, &WGNN_SHAPE(bytes / 4), constant->data);
    stored->key = &constant->key;
    wgnn_lazy *codes = wgnn_lazy_fields(stored, type->bits, type->is_signed);
    return wgnn_lazy_reshape(wgnn_lazy_slice(codes, 0, 0, count, 1), &constant->shape);
}

wgnn_lazy *wgnn_lazy_constant(wgnn_trace *t, const wgnn_constant *constant) {
    if (wgnn_sub_byte_type_of(constant->type)) return sub_byte(t, constant, wgnn_sub_byte_type_of(constant->type));
    if (!wgnn_dtype_size(constant->type))
        return wgnn_trace_fail(t, WGNN_UNSUPPORTED, "a constant's type is unsupported");
    const wgnn_dtype type = constant->type;
    const int64_t count = wgnn_shape_count(&constant->shape);
    if (count > WGNN_FOLD_ELEMENTS && count % 4 == 0) {
        if (type == WGNN_U8 || type == WGNN_I8) return unpacked(t, constant, 4);
        if (type == WGNN_BF16 || (type == WGNN_F16 && !t->caps->adapter.has_f16)) return unpacked(t, constant, 2);
    }
    wgnn_lazy *x = wgnn_lazy_host(t, type, &constant->shape, constant->data);
    x->key = &constant->key;
    return x;
}

wgnn_lazy *wgnn_lazy_device(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, wgnn_buffer *buffer) {
    wgnn_lazy *x = wgnn_lazy_new(t, WGNN_LAZY_DEVICE, type, shape, NULL, 0);
    if (!x) return &t->failed;
    x->buffer = buffer;
    x->stored = type;
    if (!x->count) wgnn_fold_to(x, "");
    return x;
}

wgnn_lazy *wgnn_lazy_scalar(wgnn_trace *t, wgnn_dtype type, double value) {
    void *data = wgnn_trace_alloc(t, 1, sizeof(int64_t));
    if (data) wgnn_element_set_float(data, type, 0, value);
    return wgnn_lazy_host(t, type, &(wgnn_shape){0}, data);
}

wgnn_lazy *wgnn_lazy_like(wgnn_lazy *x, double value) {
    return wgnn_lazy_scalar(x->trace, wgnn_dtype_is_native_float(x->type) ? WGNN_F32 : x->type, value);
}

wgnn_lazy *wgnn_lazy_full(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, double value) {
    return wgnn_lazy_expand(wgnn_lazy_scalar(t, type, value), shape);
}

wgnn_lazy *wgnn_lazy_iota(wgnn_trace *t, wgnn_dtype type, int64_t count, int axis, int rank) {
    void *data = wgnn_trace_table(t, count, wgnn_dtype_size(type), WGNN_WORK_LIST);
    for (int64_t i = 0; data && i < count; i++) wgnn_element_set_int(data, type, (size_t)i, i);
    return wgnn_lazy_align(wgnn_lazy_host(t, type, &WGNN_SHAPE(count), data), axis, rank);
}
