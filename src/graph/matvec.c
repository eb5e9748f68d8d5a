// Matmuls of a few rows by constant weights, as in decoding. Each takes about as long as any other dispatch does, so
// what counts is how few there are. Three rules each save some:
//     matmul(rms_norm(x) * gain, W)              the kernel normalises x as it reads it
//     f(matmul(x, W1)) * matmul(x, W2)           one kernel computes both, as in a gated MLP
//     matmul(x, Wq), matmul(x, Wk), ...          one kernel computes them side by side, and each is a slice of that
// The weights stay apart, so a plan for many rows, which gains little from any of this, shares them.
#include "kernels/gemm/matvec.h"
#include "graph/patterns.h"
#include "graph/siblings.h"
#include "graph/weights.h"
#include "kernels/elementwise/elementwise.h"
#include <assert.h>

// The arguments are x, the matrices, and any gain.
typedef struct matvec_params {
    bool normalize;
    float epsilon;
    int count;
    wgnn_packing packings[WGNN_MATVEC_MATRICES];
    const char *gate;
} matvec_params;

static_assert((int)WGNN_MOST_SIBLINGS <= (int)WGNN_MATVEC_MATRICES, "one kernel takes all the siblings");
enum { MOST_ARGS = WGNN_MATVEC_MATRICES + 2 };

static wgnn_status reshaped(wgnn_emission *e, wgnn_view v, wgnn_shape shape, wgnn_view *out) {
    if (wgnn_view_reshape(&v, &shape, out)) return WGNN_OK;
    WGNN_TRY(wgnn_plan_dense(e->plan, &v, v.type, WGNN_ROW_MAJOR, &v, e->err));
    wgnn_view_reshape(&v, &shape, out);
    return WGNN_OK;
}

static wgnn_status emit_matvec(wgnn_emission *e) {
    const matvec_params *p = e->self->params;
    const wgnn_lazy *x = e->self->arg[0];
    wgnn_matvec_op op = {.normalize = p->normalize,
                         .epsilon = p->epsilon,
                         .count = p->count,
                         .gate = p->gate,
                         .half = e->half,
                         .out = e->out};
    WGNN_TRY(reshaped(e, e->in[0], WGNN_SHAPE(x->count / row_length(x), row_length(x)), &op.x));
    if (e->in[1 + p->count].buffer) WGNN_TRY(reshaped(e, e->in[1 + p->count], WGNN_SHAPE(row_length(x)), &op.gain));
    for (int i = 0; i < p->count; i++) op.weights[i] = (wgnn_matvec_weights){e->in[1 + i], p->packings[i]};
    return wgnn_plan_matvec(e->plan, &op, e->err);
}

static const wgnn_kernel matvec_kernel = {.layout = WGNN_LAYOUT_ROW_MAJOR, .emit = emit_matvec};

// Looks through what leaves the rows as they are, up to rounding.
static wgnn_lazy *same_rows(wgnn_lazy *x) {
    while (is_float_cast(x) || (x->kind == WGNN_LAZY_RESHAPE && row_length(x) == row_length(x->arg[0]))) x = x->arg[0];
    return x;
}

// If x is an RMS norm of rows, perhaps times a gain, gives what it is the norm of; otherwise x.
static wgnn_lazy *before_norm(wgnn_lazy *x, matvec_params *p, wgnn_lazy **gain) {
    wgnn_lazy *norm = same_rows(x), *factor = NULL;
    for (int side = 0; side < 2 && !factor && is_call(norm, "mul"); side++) {
        if (!is_per_column(norm->arg[side], x) || norm->arg[1 - side]->count != x->count) continue;
        factor = norm->arg[side];
        norm = same_rows(norm->arg[1 - side]);
    }
    if (!is_kernel(norm, &wgnn_kernel_normalize) || norm->keep_f32 || !norm->shape.rank) return x;
    const wgnn_axes_params *how = norm->params;
    if (!how->uncentred || how->axes != wgnn_axes_from(norm, norm->shape.rank - 1)) return x;
    p->normalize = true;
    p->epsilon = how->epsilon;
    *gain = factor;
    wgnn_lazy *input = norm->arg[0];
    return is_call(input, "same") ? input->arg[0] : input; // The kernel widens f16 by itself.
}

static bool convert(wgnn_lazy *y) {
    const bool quantized = is_kernel(y, &wgnn_kernel_quantized_matmul);
    if (!quantized && !is_kernel(y, &wgnn_kernel_matmul)) return false;
    const wgnn_weights_params *weights = quantized ? y->params : &(wgnn_weights_params){0};
    wgnn_lazy *x = y->arg[0], *w = y->arg[1];
    if (weights->exact || y->constant || !w->constant || w->shape.rank != 2) return false;
    if (!wgnn_matvec_suits(x->count / row_length(x), row_length(x), row_length(y))) return false;
    matvec_params p = {.count = 1, .packings = {weights->packing}};
    wgnn_lazy *args[] = {x, w, NULL};
    if (y->trace->rewrites) args[0] = before_norm(x, &p, &args[2]);
    wgnn_lazy_become_kernel(y, &matvec_kernel, args, args[2] ? 3 : 2, &p, sizeof p);
    return true;
}

// Whether x is a matvec of one matrix that can share a dispatch with others.
static bool is_single(const wgnn_lazy *x) {
    return is_kernel(x, &matvec_kernel) && ((const matvec_params *)x->params)->count == 1 &&
           row_length(x) % WGNN_PANEL == 0;
}

static bool read_the_same(const wgnn_lazy *a, const wgnn_lazy *b) {
    const matvec_params *p = a->params, *q = b->params;
    const bool same_gain = a->arg_count == b->arg_count && (a->arg_count == 2 || a->arg[2] == b->arg[2]);
    const bool same_norm = p->normalize == q->normalize && p->epsilon == q->epsilon && same_gain;
    const bool same_loop = (p->packings[0].bits != 0) == (q->packings[0].bits != 0);
    return same_norm && same_loop && wgnn_can_be_siblings(a, b);
}

// Makes y the one kernel for several that read the same.
static void join(wgnn_lazy *y, wgnn_lazy *const *parts, int count, const char *gate) {
    matvec_params p = *(const matvec_params *)parts[0]->params;
    p.count = count;
    p.gate = gate;
    wgnn_lazy *args[MOST_ARGS] = {parts[0]->arg[0]};
    for (int i = 0; i < count; i++) {
        args[1 + i] = parts[i]->arg[1];
        p.packings[i] = ((const matvec_params *)parts[i]->params)->packings[0];
    }
    args[1 + count] = parts[0]->arg[parts[0]->arg_count - 1];
    y->layer = parts[0]->layer;
    y->keep_f32 |= parts[0]->keep_f32;
    wgnn_lazy_become_kernel(y, &matvec_kernel, args, parts[0]->arg_count + (size_t)count - 1, &p, sizeof p);
}

static void join_gated(wgnn_lazy *y) {
    for (int side = 0; side < 2 && is_call(y, "mul"); side++) {
        const wgnn_lazy *gate = y->arg[side];
        if (gate->kind != WGNN_LAZY_CALL || gate->arg_count != 1 || !only_reader(gate)) continue;
        wgnn_lazy *parts[] = {gate->arg[0], y->arg[1 - side]};
        if (!is_single(parts[0]) || !is_single(parts[1]) || !only_reader(parts[0]) || !only_reader(parts[1])) continue;
        if (!read_the_same(parts[0], parts[1]) || parts[0]->count != parts[1]->count) continue;
        join(y, parts, 2, gate->function);
        parts[0]->lowering->uses = parts[1]->lowering->uses = 0;
    }
}

static wgnn_lazy *side_by_side(wgnn_lazy *const *parts, int count, const wgnn_shape *shape) {
    wgnn_lazy *all = wgnn_lazy_new(parts[0]->trace, WGNN_LAZY_KERNEL, parts[0]->type, shape, parts[0]->arg, 1);
    if (!all) return NULL;
    all->activation = parts[0]->activation;
    all->keep_f32 = false;
    join(all, parts, count, NULL);
    return all;
}

bool wgnn_use_matvec(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count; i++) changed |= convert(order[i]);
    if (!changed || !order[0]->trace->rewrites) return changed;
    for (size_t i = 0; i < count; i++) join_gated(order[i]);
    wgnn_join_siblings(order, count, &(wgnn_sibling_rule){is_single, read_the_same, side_by_side});
    return true;
}
