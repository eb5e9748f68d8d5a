// Matmuls of a few rows by constant weights, as in decoding. Each takes about as long as any other dispatch does, so
// what counts is how few there are. Three rules each save some:
//     matmul(rms_norm(x) * gain, W)              the kernel normalises x as it reads it
//     f(matmul(x, W1)) * matmul(x, W2)           one kernel computes both, as in a gated MLP
//     matmul(x, Wq), matmul(x, Wk), ...          one kernel computes them side by side, and each is a slice of that
// The weights stay apart, so a plan for many rows, which gains little from any of this, shares them.
#include "kernels/gemm/matvec.h"
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "graph/weights.h"
#include "kernels/elementwise/elementwise.h"

// The arguments are x, the matrices, and any gain.
typedef struct matvec_params {
    bool normalize;
    float epsilon;
    int count;
    wgnn_packing packings[WGNN_MATVEC_MATRICES];
    const char *gate;
} matvec_params;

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

// Whether `values` is a constant with one element for each column of x.
static bool is_per_column(const wgnn_lazy *values, const wgnn_lazy *x) {
    return values->constant && values->count == row_length(x) && row_length(values) == row_length(x);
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
    wgnn_shape rows = a->shape;
    rows.dim[rows.rank - 1] = row_length(b);
    return a->arg[0] == b->arg[0] && same_norm && same_loop && wgnn_shape_equal(&rows, &b->shape) &&
           a->type == b->type && a->keep_f32 == b->keep_f32;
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

// The one tensor that reads x, or NULL.
static wgnn_lazy *only_reader(const wgnn_lazy *x) { return x->lowering->uses == 1 ? x->lowering->reader : NULL; }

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

// The constant that x adds to each row of y, or NULL.
static wgnn_lazy *bias_in(const wgnn_lazy *x, const wgnn_lazy *y) {
    if (!is_call(x, "add") || x->type != y->type || !wgnn_shape_equal(&x->shape, &y->shape)) return NULL;
    wgnn_lazy *other = x->arg[0] == y ? x->arg[1] : x->arg[0];
    return is_per_column(other, y) ? other : NULL;
}

static wgnn_lazy *with_its_bias(wgnn_lazy *y) { return bias_in(only_reader(y), y) ? only_reader(y) : y; }

// Beyond a bias, an epilogue would have to become a dispatch, and so would the copy into an output.
static bool has_work_of_its_own(wgnn_lazy *y) {
    for (const wgnn_lazy *x = with_its_bias(y); x; x = only_reader(x)) {
        const wgnn_lazy *reader = only_reader(x);
        if (x->lowering->alone || (reader && reader->kind == WGNN_LAZY_CALL)) return true;
        if (reader && reader->kind != WGNN_LAZY_RESHAPE && reader->kind != WGNN_LAZY_PERMUTE) break;
    }
    return false;
}

typedef struct wgnn_siblings {
    int count;
    wgnn_lazy *at[WGNN_MATVEC_MATRICES];
} wgnn_siblings;

// Lists y with the others that read its input.
static void add_to_siblings(wgnn_lazy *y) {
    if (!is_single(y) || !y->lowering->uses || has_work_of_its_own(y)) return;
    wgnn_siblings **list = &y->arg[0]->lowering->siblings;
    if (!*list) *list = wgnn_trace_alloc(y->trace, 1, sizeof **list);
    if (!*list || (*list)->count == WGNN_MATVEC_MATRICES) return;
    if (!(*list)->count || read_the_same((*list)->at[0], y)) (*list)->at[(*list)->count++] = y;
}

static void join_siblings(const wgnn_siblings *s) {
    const wgnn_lazy *first = s->at[0];
    wgnn_trace *t = first->trace;
    const int last = first->shape.rank - 1;
    wgnn_shape shape = first->shape;
    shape.dim[last] = 0;
    wgnn_lazy *ends[WGNN_MATVEC_MATRICES], *biases[WGNN_MATVEC_MATRICES];
    bool biased = false;
    for (int i = 0; i < s->count; i++) {
        ends[i] = with_its_bias(s->at[i]);
        wgnn_lazy *bias = bias_in(ends[i], s->at[i]);
        biased |= bias != NULL;
        biases[i] = bias ? wgnn_lazy_cast(wgnn_lazy_flat(bias), WGNN_F32)
                         : wgnn_lazy_full(t, WGNN_F32, &WGNN_SHAPE(row_length(ends[i])), 0);
        shape.dim[last] += row_length(ends[i]);
    }
    wgnn_lazy *all = wgnn_lazy_new(t, WGNN_LAZY_KERNEL, first->type, &shape, first->arg, 1);
    if (!all) return;
    all->activation = first->activation;
    all->keep_f32 = false;
    join(all, s->at, s->count, NULL);
    // They take the first one's place in the order, where a tie goes to the lesser height.
    all->id = first->id;
    if (biased) all = wgnn_lazy_add(all, wgnn_lazy_concat(biases, (size_t)s->count, 0));
    if (t->status) return;
    all->id = first->id;
    all->layer = first->layer;
    int64_t start = 0;
    for (int i = 0; i < s->count; i++) {
        wgnn_lazy *slice = ends[i];
        slice->kind = WGNN_LAZY_SLICE;
        slice->arg[0] = all;
        slice->arg_count = 1;
        slice->height = all->height + 1;
        slice->axis = last;
        slice->start = start;
        slice->step = 1;
        start += row_length(slice);
    }
}

bool wgnn_use_matvec(wgnn_lazy *const *order, size_t count) {
    bool changed = false;
    for (size_t i = 0; i < count; i++) changed |= convert(order[i]);
    if (!changed || !order[0]->trace->rewrites) return changed;
    for (size_t i = 0; i < count; i++) join_gated(order[i]);
    for (size_t i = 0; i < count; i++) add_to_siblings(order[i]);
    for (size_t i = 0; i < count; i++) {
        const wgnn_siblings *siblings = order[i]->lowering->siblings;
        if (siblings && siblings->count > 1) join_siblings(siblings);
    }
    return true;
}
