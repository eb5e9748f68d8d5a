#include "graph/kernels.h"
#include "graph/indexing.h"
#include "kernels/conv/conv.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/pool/pool.h"
#include "kernels/tensor/sink.h"
#include <float.h>
#include <math.h>
#include <string.h>

wgnn_lazy *wgnn_lazy_kernel(const wgnn_kernel *kernel, wgnn_dtype type, const wgnn_shape *shape, wgnn_lazy *const *args,
                            size_t arg_count, const void *params, size_t params_size) {
    wgnn_trace *t = args[0]->trace;
    for (size_t i = 0; i < arg_count; i++)
        if (!args[i]->count) return wgnn_lazy_full(t, type, shape, 0);
    void *copy = wgnn_trace_alloc(t, (int64_t)params_size, 1);
    wgnn_lazy *y = wgnn_lazy_new(t, WGNN_LAZY_KERNEL, type, shape, args, arg_count);
    if (!y || !copy) return &t->failed;
    if (params_size) memcpy(copy, params, params_size);
    y->kernel = kernel;
    y->params = copy;
    y->activation |= kernel->makes_activation && !y->constant;
    return wgnn_lazy_done(y);
}

wgnn_lazy *wgnn_lazy_result(wgnn_lazy *kernel, int index, wgnn_dtype type, const wgnn_shape *shape) {
    wgnn_trace *t = kernel->trace;
    if (kernel->kind != WGNN_LAZY_KERNEL) return wgnn_lazy_full(t, type, shape, 0);
    wgnn_lazy *y = wgnn_lazy_new(t, WGNN_LAZY_RESULT, type, shape, &kernel, 1);
    if (!y) return &t->failed;
    y->axis = index;
    return wgnn_lazy_done(y);
}

wgnn_status wgnn_emission_give_precision(wgnn_emission *e, wgnn_order order) {
    const wgnn_dtype type = e->half ? WGNN_F16 : WGNN_F32;
    const wgnn_view given = e->in[0];
    return given.type == type ? WGNN_OK : wgnn_plan_dense(e->plan, &given, type, order, &e->in[0], e->err);
}

static wgnn_status emit_conv(wgnn_emission *e) {
    const wgnn_conv_params *p = e->self->params;
    // An F16 sink asks for f16 products too.
    if (!e->half || e->out.view.type != WGNN_F16) WGNN_TRY(wgnn_emission_give_precision(e, WGNN_CHANNELS_LAST));
    const wgnn_conv_op op = {.x = e->in[0], .w = e->in[1], .out = e->out, .window = p->window, .groups = p->groups};
    return (p->transposed ? wgnn_plan_conv_transposed : wgnn_plan_conv)(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_conv = {.layout = WGNN_LAYOUT_CHANNELS_LAST, .makes_activation = true, .emit = emit_conv};

wgnn_lazy *wgnn_lazy_conv(wgnn_lazy *x, wgnn_lazy *w, const wgnn_conv_params *params, const wgnn_shape *shape) {
    if (!wgnn_lazy_need_float(x) || !wgnn_lazy_need_float(w)) return &x->trace->failed;
    return wgnn_lazy_kernel(&wgnn_kernel_conv, x->type, shape, (wgnn_lazy *[]){x, w}, 2, params, sizeof *params);
}

static wgnn_status emit_pool(wgnn_emission *e) {
    const wgnn_pool_params *p = e->self->params;
    return wgnn_plan_pool(e->plan, &(wgnn_pool_op){e->in[0], e->out, p->window, p->average, p->count_padding}, e->err);
}

const wgnn_kernel wgnn_kernel_pool = {.layout = WGNN_LAYOUT_OF_INPUT, .stores_int8 = true, .emit = emit_pool};

wgnn_lazy *wgnn_lazy_pool(wgnn_lazy *x, const wgnn_pool_params *params, const wgnn_shape *shape) {
    if (!wgnn_lazy_need_float(x)) return &x->trace->failed;
    return wgnn_lazy_kernel(&wgnn_kernel_pool, x->type, shape, &x, 1, params, sizeof *params);
}

// With one matrix of weights, the rows can be taken in the order in which they lie, and then make one tall matrix.
static wgnn_status sort_rows(wgnn_emission *e) {
    const int last = e->in[0].shape.rank - 1;
    int axes[WGNN_MAX_RANK];
    wgnn_view_memory_order(&e->in[0], axes);
    if (e->in[1].shape.rank != 2 || axes[last] != last) return WGNN_OK;
    WGNN_TRY(wgnn_sink_prepare(&e->out, &e->out, e->err));
    wgnn_sink_permute(&e->out, axes);
    e->in[0] = wgnn_view_permute(&e->in[0], axes);
    return WGNN_OK;
}

static wgnn_status emit_matmul(wgnn_emission *e) {
    WGNN_TRY(sort_rows(e));
    WGNN_TRY(wgnn_emission_give_precision(e, WGNN_ROW_MAJOR));
    const wgnn_gemm_op op = {.a = e->in[0], .b = e->in[1], .out = e->out, .shared_b = e->self->trace->decodes};
    return wgnn_plan_gemm(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_matmul = {.layout = WGNN_LAYOUT_ROW_MAJOR, .makes_activation = true, .emit = emit_matmul};

// For integers and doubles, which the GEMM kernels do not take. The terms are stored, so a long sum goes in pieces.
static wgnn_lazy *elementwise_matmul(wgnn_lazy *a, wgnn_lazy *b, const wgnn_shape *shape) {
    enum { MOST_TERMS = 1 << 22 };
    const int left = a->shape.rank - 1, right = b->shape.rank - 2;
    const int64_t length = a->shape.dim[left], each = wgnn_max(MOST_TERMS / wgnn_max(wgnn_shape_count(shape), 1), 1);
    wgnn_lazy *sum = NULL;
    for (int64_t start = 0; !sum || (start < length && !a->trace->status); start += each) {
        const int64_t count = wgnn_min(each, length - start);
        wgnn_lazy *terms = wgnn_lazy_mul(wgnn_lazy_unsqueeze(wgnn_lazy_slice(a, left, start, count, 1), left + 1),
                                         wgnn_lazy_unsqueeze(wgnn_lazy_slice(b, right, start, count, 1), right));
        wgnn_lazy *piece = wgnn_lazy_reduce(terms, WGNN_REDUCE_SUM, 1U << (shape->rank - 1));
        sum = sum ? wgnn_lazy_add(sum, piece) : piece;
    }
    return wgnn_lazy_reshape(sum, shape);
}

wgnn_lazy *wgnn_lazy_matmul(wgnn_lazy *a, wgnn_lazy *b) {
    if (a->trace->status) return a;
    wgnn_shape left = a->shape, right = b->shape, shape;
    const bool inner_agrees = left.dim[left.rank - 1] == right.dim[right.rank - 2];
    left.dim[left.rank - 1] = right.dim[right.rank - 2] = 1;
    if (!inner_agrees || !wgnn_shape_broadcast(&left, &right, &shape))
        return wgnn_trace_fail(a->trace, WGNN_INVALID, "matrices of shapes %s and %s cannot be multiplied",
                               wgnn_shape_text(&a->shape).text, wgnn_shape_text(&b->shape).text);
    if (!wgnn_dtype_is_native_float(a->type) || !wgnn_dtype_is_native_float(b->type))
        return elementwise_matmul(a, b, &shape);
    return wgnn_lazy_kernel(&wgnn_kernel_matmul, a->type, &shape, (wgnn_lazy *[]){a, b}, 2, NULL, 0);
}

static wgnn_status emit_reduce(wgnn_emission *e) {
    const wgnn_axes_params *p = e->self->params;
    return wgnn_plan_reduce(e->plan, p->reduction, &e->in[0], &e->out, e->err);
}

const wgnn_kernel wgnn_kernel_reduce = {.layout = WGNN_LAYOUT_OF_INPUT, .emit = emit_reduce};

double wgnn_empty_reduction(wgnn_reduction how, wgnn_dtype type) {
    if (how == WGNN_REDUCE_MIN) return INFINITY;
    if (how == WGNN_REDUCE_MAX || how == WGNN_REDUCE_LOG_SUM_EXP) return type == WGNN_BOOL ? 0 : -INFINITY;
    return how == WGNN_REDUCE_PRODUCT;
}

// For integers and doubles, which the reduction kernels do not take.
static wgnn_lazy *reduce_by_scans(wgnn_lazy *x, wgnn_reduction how, uint32_t axes) {
    if (how == WGNN_REDUCE_LOG_SUM_EXP) {
        wgnn_lazy *peak = wgnn_lazy_clip(reduce_by_scans(x, WGNN_REDUCE_MAX, axes), -DBL_MAX, DBL_MAX);
        wgnn_lazy *sum = reduce_by_scans(wgnn_lazy_unary("exp", wgnn_lazy_sub(x, peak)), WGNN_REDUCE_SUM, axes);
        return wgnn_lazy_add(peak, wgnn_lazy_unary("log", sum));
    }
    const int64_t count = x->count;
    if (how == WGNN_REDUCE_SUM_ABS) x = wgnn_lazy_unary("abs", x);
    if (how == WGNN_REDUCE_SUM_SQUARES) x = wgnn_lazy_mul(x, x);
    const char *function = how == WGNN_REDUCE_MAX       ? "max"
                           : how == WGNN_REDUCE_MIN     ? "min"
                           : how == WGNN_REDUCE_PRODUCT ? "mul"
                                                        : "add";
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1) x = wgnn_lazy_total(x, axis, function);
    const int64_t terms = count / x->count;
    return how == WGNN_REDUCE_MEAN ? wgnn_lazy_binary_scalar("div", x, (double)terms) : x;
}

wgnn_lazy *wgnn_lazy_reduce(wgnn_lazy *x, wgnn_reduction how, uint32_t axes) {
    wgnn_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1) shape.dim[i] = 1;
    if (!x->count) return wgnn_lazy_full(x->trace, x->type, &shape, wgnn_empty_reduction(how, x->type));
    if (!wgnn_dtype_is_native_float(x->type)) return reduce_by_scans(x, how, axes);
    const wgnn_axes_params p = {.axes = axes, .reduction = how};
    wgnn_lazy *y = wgnn_lazy_kernel(&wgnn_kernel_reduce, x->type, &shape, &x, 1, &p, sizeof p);
    // Sums and products outgrow f16.
    if (how != WGNN_REDUCE_MEAN && how != WGNN_REDUCE_MAX && how != WGNN_REDUCE_MIN) y->activation = false;
    return y;
}

static wgnn_status emit_softmax(wgnn_emission *e) {
    const wgnn_axes_params *p = e->self->params;
    return wgnn_plan_softmax(e->plan, &e->in[0], p->axes, p->logarithm, &e->out, e->err);
}

const wgnn_kernel wgnn_kernel_softmax = {.layout = WGNN_LAYOUT_OF_INPUT, .emit = emit_softmax};

wgnn_lazy *wgnn_lazy_softmax(wgnn_lazy *x, uint32_t axes, bool logarithm) {
    if (x->type == WGNN_F64) {
        x = wgnn_lazy_sub(x, wgnn_lazy_reduce(x, WGNN_REDUCE_MAX, axes));
        wgnn_lazy *powers = wgnn_lazy_unary("exp", x), *sum = wgnn_lazy_reduce(powers, WGNN_REDUCE_SUM, axes);
        return logarithm ? wgnn_lazy_sub(x, wgnn_lazy_unary("log", sum)) : wgnn_lazy_div(powers, sum);
    }
    if (!wgnn_lazy_need_float(x)) return &x->trace->failed;
    const wgnn_axes_params p = {.axes = axes, .logarithm = logarithm};
    return wgnn_lazy_kernel(&wgnn_kernel_softmax, x->type, &x->shape, &x, 1, &p, sizeof p);
}

static wgnn_status emit_normalize(wgnn_emission *e) {
    const wgnn_axes_params *p = e->self->params;
    const wgnn_normalize_op op = {
        .x = e->in[0], .out = e->out, .axes = p->axes, .epsilon = p->epsilon, .uncentred = p->uncentred};
    return wgnn_plan_normalize(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_normalize = {
    .layout = WGNN_LAYOUT_OF_INPUT, .makes_activation = true, .emit = emit_normalize};

wgnn_lazy *wgnn_lazy_normalize(wgnn_lazy *x, uint32_t axes, float epsilon, bool uncentred) {
    if (x->type == WGNN_F64) {
        if (!uncentred) x = wgnn_lazy_sub(x, wgnn_lazy_reduce(x, WGNN_REDUCE_MEAN, axes));
        wgnn_lazy *variance = wgnn_lazy_reduce(wgnn_lazy_mul(x, x), WGNN_REDUCE_MEAN, axes);
        return wgnn_lazy_div(x, wgnn_lazy_unary("sqrt", wgnn_lazy_binary_scalar("add", variance, epsilon)));
    }
    if (!wgnn_lazy_need_float(x)) return &x->trace->failed;
    const wgnn_axes_params p = {.axes = axes, .uncentred = uncentred, .epsilon = epsilon};
    return wgnn_lazy_kernel(&wgnn_kernel_normalize, x->type, &x->shape, &x, 1, &p, sizeof p);
}
