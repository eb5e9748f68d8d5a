// Lowering, in four steps:
//  1. Collect the tensors that the roots depend on, and sort them so that arguments come first.
//  2. Fuse them into groups of one dispatch each (graph/fuse.c).
//  3. Offer places, from the roots backwards: a root's memory to the group that computes it, and each part of a
//     concatenation to its producer. In
//         y = concat(conv(x), pool(x))
//     both kernels write straight into y, and the concatenation costs nothing. An offer that is declined becomes a
//     copy. A concatenation whose parts have such places side by side, as in a DenseNet, takes those.
//  4. Emit each tensor in order. A group calls its kernel, with its epilogue as an expression; a view only changes
//     strides; a host tensor becomes a constant when a dispatch first reads it.
#include "graph/lower.h"
#include "graph/describe.h"
#include "graph/fuse.h"
#include "graph/split.h"
#include "graph/weights.h"
#include "kernels/elementwise/elementwise.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct lowerer {
    wgnn_trace *trace;
    wgnn_plan *plan;
    wgnn_error *err;
    wgnn_lowered *out;
    const wgnn_lazy *current; // That the dispatches are being added for.
    WGNN_LIST(wgnn_lazy *) order;
} lowerer;

wgnn_status wgnn_check_tensor_size(const wgnn_caps *caps, wgnn_dtype storage, const wgnn_shape *shape,
                                   wgnn_error *err) {
    const int64_t count = wgnn_shape_count(shape);
    const uint64_t bytes = (uint64_t)count * wgnn_dtype_size(storage);
    if (count <= WGNN_MAX_ELEMENTS && bytes <= caps->adapter.max_tensor_bytes) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED,
                     "a tensor of shape %s takes %" PRIu64 " bytes, over this adapter's limit of %" PRIu64
                     " for one binding",
                     wgnn_shape_text(shape).text, bytes, caps->adapter.max_tensor_bytes);
}

// Gives a dense view a temporary of its own.
static wgnn_status allocate(lowerer *l, wgnn_view *v) {
    WGNN_TRY(wgnn_check_tensor_size(l->trace->caps, v->type, &v->shape, l->err));
    return wgnn_plan_temporary(l->plan, (uint64_t)wgnn_view_count(v) * wgnn_dtype_size(v->type), &v->buffer, l->err);
}

static wgnn_status make_constant(lowerer *l, const wgnn_lazy *x, wgnn_view *v) {
    v->type = wgnn_dtype_storage(l->trace->caps, x->type);
    WGNN_TRY(wgnn_check_tensor_size(l->trace->caps, v->type, &x->shape, l->err));
    const size_t size = wgnn_dtype_size(v->type), bytes = (size_t)x->count * size;
    const void *data = x->data;
    if (v->type != x->type) {
        void *wider = wgnn_trace_table(l->trace, x->count, size, WGNN_WORK_LIST);
        if (!wider) return l->trace->status;
        WGNN_TRY(wgnn_convert(wider, v->type, data, x->type, (size_t)x->count, l->err));
        data = wider;
    }
    if (x->key) return wgnn_plan_constant(l->plan, data, bytes, x->key, &v->buffer, l->err);
    if (!wgnn_trace_work(l->trace, x->count, WGNN_WORK_LIST)) return l->trace->status;
    wgnn_key contents = {0}; // With a key, the plan makes no copy.
    wgnn_key_add(&contents, data, bytes);
    return wgnn_plan_constant(l->plan, data, bytes, &contents, &v->buffer, l->err);
}

// Host tensors become constants only when a dispatch reads them, since most numbers end up as parameters.
static wgnn_status view_of(lowerer *l, const wgnn_lazy *x, wgnn_view *out) {
    wgnn_view *v = &x->lowering->view;
    if (x->kind == WGNN_LAZY_HOST && !v->buffer) WGNN_TRY(make_constant(l, x, v));
    *out = *v;
    return WGNN_OK;
}

static bool reads_own_output(const wgnn_emission *e) {
    for (size_t i = 0; e->self && i < e->self->arg_count; i++)
        if (e->in[i].buffer == e->out.view.buffer) return true;
    for (int i = 0; i < e->out.epilogue.operand_count; i++)
        if (e->out.epilogue.operands[i].buffer == e->out.view.buffer) return true;
    return false;
}

// One part of a concatenation may be computed from another. No element is then both read and written, which is enough
// for Vulkan. WebGPU forbids bindings that overlap, and a constant is named by what it is made from.
static wgnn_status dispatch(lowerer *l, wgnn_emission *e) {
    const wgnn_view target = e->out.view;
    const bool may_share = l->trace->caps->adapter.backend == WGNN_BACKEND_VULKAN && !l->current->constant;
    const bool detour = !may_share && reads_own_output(e);
    if (detour) {
        e->out.view = wgnn_view_in_order_of(&target, &target.shape);
        WGNN_TRY(allocate(l, &e->out.view));
    }
    const wgnn_view written = e->out.view; // A kernel may rearrange its sink.
    WGNN_TRY(e->self ? e->self->kernel->emit(e) : wgnn_plan_elementwise(l->plan, &e->out, l->err));
    return detour ? wgnn_plan_copy(l->plan, &written, &target, l->err) : WGNN_OK;
}

// The number that x repeats, as a term, or WGNN_NO_TERM.
static wgnn_term number_term(wgnn_expr *e, const wgnn_lazy *x) {
    if (x->kind == WGNN_LAZY_EXPAND) x = x->arg[0];
    if (x->kind != WGNN_LAZY_HOST || x->count != 1) return WGNN_NO_TERM;
    if (x->type == WGNN_F64) return wgnn_expr_int(e, WGNN_F64, wgnn_element_int(x->data, WGNN_I64, 0)); // Its bits.
    if (wgnn_dtype_is_float(x->type)) return wgnn_expr_float(e, (float)wgnn_element_float(x->data, x->type, 0));
    return wgnn_expr_int(e, wgnn_dtype_storage(x->trace->caps, x->type), wgnn_element_int(x->data, x->type, 0));
}

static wgnn_status copy_to(lowerer *l, const wgnn_lazy *x, const wgnn_view *target) {
    wgnn_emission e = {.out = {.view = *target}};
    if (number_term(&e.out.epilogue, x) == WGNN_NO_TERM) {
        wgnn_view from;
        WGNN_TRY(view_of(l, x, &from));
        if (wgnn_view_equal(&from, target)) return WGNN_OK;
        wgnn_expr_load(&e.out.epilogue, &from);
    }
    return dispatch(l, &e);
}

static wgnn_status load_operand(lowerer *l, const wgnn_group *g, const wgnn_lazy *x, int depth, wgnn_expr *e,
                                wgnn_term *out) {
    *out = number_term(e, x);
    if (*out != WGNN_NO_TERM) return WGNN_OK;
    wgnn_view v;
    WGNN_TRY(view_of(l, x, &v));
    wgnn_view_broadcast(&v, depth ? &g->views[depth - 1]->arg[0]->shape : &g->root->shape, &v);
    wgnn_view inner = v;
    if (!wgnn_group_inward(g, depth, &inner)) {
        // Each view is undone in turn, on a copy wherever strides cannot do it.
        wgnn_group step = *g;
        inner = v;
        for (step.view_count = depth + 1; step.view_count <= g->view_count; step.view_count++) {
            v = inner;
            if (wgnn_group_inward(&step, step.view_count - 1, &inner)) continue;
            WGNN_TRY(wgnn_plan_dense(l->plan, &v, v.type, WGNN_ROW_MAJOR, &inner, l->err));
            wgnn_group_inward(&step, step.view_count - 1, &inner);
        }
    }
    *out = wgnn_expr_load(e, &inner);
    return WGNN_OK;
}

static wgnn_status build_term(lowerer *l, const wgnn_group *g, const wgnn_lazy *x, int depth, wgnn_expr *e,
                              wgnn_term *out) {
    wgnn_lowering *s = x->lowering;
    if (s->group != g) return load_operand(l, g, x, depth, e, out);
    if (wgnn_lazy_is_view(x)) return build_term(l, g, x->arg[0], depth + 1, e, out);
    if (x->kind == WGNN_LAZY_CALL && !s->term) {
        wgnn_term args[3] = {WGNN_NO_TERM, WGNN_NO_TERM, WGNN_NO_TERM};
        for (size_t i = 0; i < x->arg_count; i++) WGNN_TRY(build_term(l, g, x->arg[i], depth, e, &args[i]));
        const wgnn_dtype type = wgnn_dtype_storage(l->trace->caps, x->type == WGNN_F16 ? WGNN_F32 : x->type);
        s->term =
            !strcmp(x->function, "same") ? args[0] : wgnn_expr_call(e, x->function, type, args[0], args[1], args[2]);
    }
    *out = s->term;
    return WGNN_OK;
}

static wgnn_status watch_indices(lowerer *l, wgnn_emission *e) {
    wgnn_buffer *report = NULL;
    WGNN_TRY(wgnn_plan_report_port(l->plan, &report, l->err));
    const char *fault = e->self->kernel->fault;
    l->out->layers.at[l->out->layers.count - 1].fault = fault ? fault : "an index is out of range";
    e->fault = wgnn_view_dense(report, WGNN_I32, &WGNN_SHAPE(1), WGNN_ROW_MAJOR);
    e->fault_code = (int32_t)l->out->layers.count;
    return WGNN_OK;
}

static wgnn_status prepare_kernel(lowerer *l, const wgnn_lazy *x, wgnn_emission *e) {
    e->plan = l->plan;
    e->err = l->err;
    e->self = x;
    e->half = wgnn_lowering_is_half(x);
    for (size_t i = 0; i < x->arg_count; i++) WGNN_TRY(view_of(l, x->arg[i], &e->in[i]));
    return x->kernel->checks_indices ? watch_indices(l, e) : WGNN_OK;
}

static wgnn_status emit_group(lowerer *l, const wgnn_group *g) {
    wgnn_lowering *s = g->root->lowering;
    wgnn_emission e = {.out = {.view = s->view}};
    if (!s->placed || !wgnn_group_inward(g, 0, &e.out.view)) {
        s->view = g->layout;
        s->view.type = wgnn_lowering_storage(g->root);
        WGNN_TRY(allocate(l, &s->view));
        e.out.view = s->view;
        wgnn_group_inward(g, 0, &e.out.view);
    }
    wgnn_term result = WGNN_RESULT;
    WGNN_TRY(build_term(l, g, g->root, 0, &e.out.epilogue, &result));
    if (g->kernel) WGNN_TRY(prepare_kernel(l, g->kernel, &e));
    return dispatch(l, &e);
}

static wgnn_status emit_view(lowerer *l, const wgnn_lazy *x) {
    wgnn_view of, dense;
    WGNN_TRY(view_of(l, x->arg[0], &of));
    if (wgnn_lazy_view(x, &of, &x->lowering->view)) return WGNN_OK;
    WGNN_TRY(wgnn_check_tensor_size(l->trace->caps, of.type, &of.shape, l->err));
    WGNN_TRY(wgnn_plan_dense(l->plan, &of, of.type, WGNN_ROW_MAJOR, &dense, l->err));
    wgnn_lazy_view(x, &dense, &x->lowering->view);
    return WGNN_OK;
}

static wgnn_status emit_own(lowerer *l, const wgnn_lazy *x) {
    wgnn_emission e = {.out = {.view = {.type = wgnn_lowering_storage(x)}}};
    WGNN_TRY(wgnn_check_tensor_size(l->trace->caps, e.out.view.type, &x->shape, l->err));
    WGNN_TRY(prepare_kernel(l, x, &e));
    WGNN_TRY(x->kernel->emit(&e));
    x->lowering->view = e.results[0];
    x->lowering->results = wgnn_arena_copy(&l->trace->arena, e.results, sizeof e.results);
    return x->lowering->results ? WGNN_OK : wgnn_fail_memory(l->err);
}

static wgnn_view part_of(const wgnn_lazy *concat, const wgnn_lazy *part, int64_t *start) {
    const int64_t length = part->shape.dim[concat->axis];
    *start += length;
    return wgnn_view_slice(&concat->lowering->view, concat->axis, *start - length, length, 1);
}

static wgnn_status probe(lowerer *l, const wgnn_lazy *x, const char *layer) {
    wgnn_probe p = {.id = x->id, .layer = layer, .count = x->count};
    WGNN_TRY(wgnn_buffer_create(wgnn_plan_device(l->plan), (uint64_t)x->count * sizeof(float), &p.buffer, l->err));
    if (!WGNN_LIST_PUSH(l->out->probes, p)) {
        wgnn_buffer_release(p.buffer);
        return wgnn_fail_memory(l->err);
    }
    const wgnn_view copy = wgnn_view_dense(p.buffer, WGNN_F32, &x->shape, WGNN_ROW_MAJOR);
    return copy_to(l, x, &copy);
}

// Memory that outlives the plan: the buffer, or without one a port for the slot.
static wgnn_status outside_view(lowerer *l, wgnn_buffer *buffer, size_t slot, wgnn_dtype stored,
                                const wgnn_shape *shape, wgnn_view *out) {
    WGNN_TRY(wgnn_check_tensor_size(l->trace->caps, wgnn_dtype_storage(l->trace->caps, stored), shape, l->err));
    *out = wgnn_view_dense(buffer, stored, shape, WGNN_ROW_MAJOR);
    if (buffer) return WGNN_OK;
    WGNN_TRY(wgnn_plan_port(l->plan, (uint64_t)wgnn_view_count(out) * wgnn_dtype_size(stored), &out->buffer, l->err));
    return WGNN_LIST_PUSH(l->out->ports, (wgnn_slot_port){slot, out->buffer}) ? WGNN_OK : wgnn_fail_memory(l->err);
}

static wgnn_status emit_device(lowerer *l, const wgnn_lazy *x) {
    if (x->lowering->placed) return WGNN_OK;
    wgnn_view given;
    WGNN_TRY(outside_view(l, x->buffer, x->slot, x->stored, &x->shape, &given));
    return wgnn_plan_widen(l->plan, &given, &x->lowering->view, l->err);
}

// The dispatches that follow belong to this layer, and compute x or, if `copy`, move it to where a root has to be.
static wgnn_status begin_layer(lowerer *l, const char *name, const wgnn_lazy *x, bool copy) {
    const wgnn_trace *t = l->trace;
    wgnn_lowered_layer layer = {.name = name};
    l->current = x;
    if (l->out->describing) WGNN_TRY(wgnn_describe_layer(x, copy, &l->out->descriptions, &layer.about, l->err));
    if (!WGNN_LIST_PUSH(l->out->layers, layer)) return wgnn_fail_memory(l->err);
    const bool watched = t->promotions && t->caps->adapter.has_f16 && t->precision != WGNN_PRECISION_F32 &&
                         wgnn_promotion_of(t->promotions, name) != WGNN_COMPUTES_F32;
    wgnn_plan_tag(l->plan, (uint32_t)l->out->layers.count, watched);
    return wgnn_plan_layer(l->plan, name, l->err);
}

static wgnn_status compute(lowerer *l, const wgnn_lazy *x) {
    wgnn_lowering *s = x->lowering;
    if (s->group) return emit_group(l, s->group);
    if (wgnn_lazy_is_view(x)) return emit_view(l, x);
    if (x->kind == WGNN_LAZY_KERNEL) return emit_own(l, x);
    if (x->kind == WGNN_LAZY_RESULT) s->view = x->arg[0]->lowering->results[x->axis];
    if (x->kind == WGNN_LAZY_DEVICE) return emit_device(l, x);
    int64_t start = 0;
    for (size_t i = 0; x->kind == WGNN_LAZY_CONCAT && i < x->arg_count; i++) {
        const wgnn_view part = part_of(x, x->arg[i], &start);
        WGNN_TRY(copy_to(l, x->arg[i], &part));
    }
    return WGNN_OK;
}

static wgnn_status emit(lowerer *l, const wgnn_lazy *x) {
    const wgnn_group *g = x->lowering->group;
    if (x->kind == WGNN_LAZY_HOST || (g && g->root != x)) return WGNN_OK;
    const char *layer = g && g->kernel ? g->kernel->layer : x->layer;
    wgnn_status st = begin_layer(l, layer, x, false);
    if (!st) st = compute(l, x);
    if (!st && l->out->probing && x->activation && (g || x->kind == WGNN_LAZY_KERNEL)) st = probe(l, x, layer);
    if (st) wgnn_error_prefix(l->err, "layer '%s'", layer);
    return st;
}

// Offers x the place where a reader wants it. If it is not taken, x is copied there later.
static void offer(const wgnn_lazy *x, const wgnn_view *target) {
    wgnn_lowering *s = x->lowering;
    if (s->placed || (!s->group && x->kind != WGNN_LAZY_CONCAT)) return;
    if (target->type == WGNN_F16 && wgnn_lowering_storage(x) != WGNN_F16) return;
    s->placed = true;
    s->view = *target;
}

// Whether the parts of x have been placed side by side already, by a longer concatenation. If so, that is x's place.
static bool adopt_place_of_parts(const wgnn_lazy *x) {
    wgnn_view whole = x->arg[0]->lowering->view;
    whole.shape = x->shape;
    int64_t start = 0;
    for (size_t i = 0; i < x->arg_count; i++) {
        const wgnn_lowering *part = x->arg[i]->lowering;
        const wgnn_view wanted = wgnn_view_slice(&whole, x->axis, start, x->arg[i]->shape.dim[x->axis], 1);
        if (!part->placed || x->arg[i]->constant != x->constant || !wgnn_view_equal(&part->view, &wanted)) return false;
        start += wanted.shape.dim[x->axis];
    }
    if (whole.type != wgnn_lowering_storage(x)) return false;
    x->lowering->view = whole;
    return true;
}

static wgnn_status place_concat(lowerer *l, const wgnn_lazy *x) {
    wgnn_lowering *s = x->lowering;
    if (!s->placed) {
        for (size_t i = 0; i < x->arg_count; i++)
            s->precise |= x->arg[i]->activation && !wgnn_lowering_is_half(x->arg[i]);
        if (adopt_place_of_parts(x)) return WGNN_OK;
        s->view.type = wgnn_lowering_storage(x);
        const wgnn_status st = allocate(l, &s->view);
        if (st) wgnn_error_prefix(l->err, "layer '%s'", x->layer);
        WGNN_TRY(st);
    }
    int64_t start = 0;
    for (size_t i = 0; l->trace->rewrites && i < x->arg_count; i++) {
        const wgnn_view part = part_of(x, x->arg[i], &start);
        if (x->arg[i]->constant == x->constant) offer(x->arg[i], &part);
    }
    return WGNN_OK;
}

static wgnn_status reach(lowerer *l, wgnn_lazy *x) {
    if (x->lowering) return WGNN_OK;
    if (!WGNN_LIST_PUSH(l->order, x)) return wgnn_fail_memory(l->err);
    x->lowering = wgnn_trace_alloc(l->trace, 1, sizeof *x->lowering);
    return l->trace->status;
}

// Arguments come before their readers. Choosing kernels adds constants to tensors that are older than they are, and
// tensors that share an id.
static int by_dependence(const void *a, const void *b) {
    const wgnn_lazy *x = *(wgnn_lazy *const *)a, *y = *(wgnn_lazy *const *)b;
    if (x->constant != y->constant) return x->constant ? -1 : 1;
    if (x->id != y->id) return x->id < y->id ? -1 : 1;
    return (x->height > y->height) - (x->height < y->height);
}

static void forget_order(lowerer *l) {
    for (size_t i = 0; i < l->order.count; i++) l->order.at[i]->lowering = NULL;
    l->order.count = 0;
}

// Lists all that the roots depend on, and counts the uses of each.
static wgnn_status find_order(lowerer *l, const wgnn_root *roots, size_t count) {
    forget_order(l);
    for (size_t i = 0; i < count; i++) {
        WGNN_TRY(reach(l, roots[i].tensor));
        roots[i].tensor->lowering->uses++;
        roots[i].tensor->lowering->alone = true;
    }
    for (size_t i = 0; i < l->order.count; i++) {
        wgnn_lazy *x = l->order.at[i];
        for (size_t a = 0; a < x->arg_count; a++) {
            WGNN_TRY(reach(l, x->arg[a]));
            x->arg[a]->lowering->uses++;
            x->arg[a]->lowering->reader = x;
        }
    }
    if (l->order.at) qsort((void *)l->order.at, l->order.count, sizeof(wgnn_lazy *), by_dependence);
    return l->trace->status;
}

// Where a root has to end, and where kernels write it, which differs for a type that they lack.
typedef struct root_place {
    wgnn_view outside, written;
} root_place;

static wgnn_status place_root(lowerer *l, const wgnn_root *root, root_place *place) {
    const wgnn_lazy *x = root->tensor;
    WGNN_TRY(
        outside_view(l, root->buffer, root->slot, root->stored ? root->stored : x->type, &x->shape, &place->outside));
    WGNN_TRY(wgnn_view_before_narrowing(l->plan, &place->outside, &place->written, l->err));
    offer(x, &place->written);
    if (root->in_place) {
        x->arg[0]->lowering->placed = true;
        x->arg[0]->lowering->view = place->outside;
    }
    return WGNN_OK;
}

static wgnn_status finish_root(lowerer *l, const wgnn_lazy *x, const root_place *place) {
    WGNN_TRY(begin_layer(l, x->layer, x, true));
    WGNN_TRY(copy_to(l, x, &place->written));
    return wgnn_plan_narrow(l->plan, &place->written, &place->outside, l->err);
}

static wgnn_status lower(lowerer *l, const wgnn_root *roots, size_t count) {
    WGNN_TRY(find_order(l, roots, count));
    if (wgnn_split_oversized(l->order.at, l->order.count)) WGNN_TRY(find_order(l, roots, count));
    if (wgnn_use_int8(l->order.at, l->order.count, wgnn_plan_device(l->plan))) WGNN_TRY(find_order(l, roots, count));
    if (wgnn_use_packed_weights(l->order.at, l->order.count)) WGNN_TRY(find_order(l, roots, count));
    if (wgnn_use_prologues(l->order.at, l->order.count)) WGNN_TRY(find_order(l, roots, count));
    if (wgnn_use_matvec(l->order.at, l->order.count)) WGNN_TRY(find_order(l, roots, count));
    if (wgnn_merge_products(l->order.at, l->order.count)) WGNN_TRY(find_order(l, roots, count));
    WGNN_TRY(l->trace->status);
    WGNN_TRY(wgnn_fuse(l->trace, l->order.at, l->order.count));

    root_place *places = wgnn_trace_alloc(l->trace, (int64_t)count, sizeof *places);
    if (!places) return l->trace->status;
    for (size_t i = 0; i < count; i++) WGNN_TRY(place_root(l, &roots[i], &places[i]));
    for (size_t i = l->order.count; i-- > 0;)
        if (l->order.at[i]->kind == WGNN_LAZY_CONCAT) WGNN_TRY(place_concat(l, l->order.at[i]));
    for (size_t i = 0; i < l->order.count; i++) WGNN_TRY(emit(l, l->order.at[i]));
    for (size_t i = 0; i < count; i++) WGNN_TRY(finish_root(l, roots[i].tensor, &places[i]));
    wgnn_plan_tag(l->plan, 0, false);
    return WGNN_OK;
}

wgnn_status wgnn_lower(wgnn_trace *t, wgnn_plan *plan, const wgnn_root *roots, size_t count, wgnn_lowered *out) {
    lowerer l = {.trace = t, .plan = plan, .err = t->err, .out = out};
    const wgnn_status st = lower(&l, roots, count);
    forget_order(&l);
    wgnn_free((void *)l.order.at);
    return st;
}

wgnn_status wgnn_lowered_check(const wgnn_lowered *lowered, const wgnn_plan *plan, const wgnn_plan_report *report,
                               const char **overflowed, wgnn_error *err) {
    // An overflow comes first, since the infinity may be what made an index wrong.
    const uint32_t overflow = wgnn_plan_overflow(plan, report), code = overflow ? overflow : report->fault.code;
    *overflowed = NULL;
    if (!code) return WGNN_OK;
    if (code > lowered->layers.count) return wgnn_fail(err, WGNN_INTERNAL, "a plan reports a layer that it lacks");
    const wgnn_lowered_layer *layer = &lowered->layers.at[code - 1];
    if (overflow) *overflowed = layer->name;
    return wgnn_fail(err, WGNN_INVALID, "layer '%s': %s", layer->name, overflow ? "it overflows f16" : layer->fault);
}

void wgnn_lowered_release(wgnn_lowered *lowered) {
    for (size_t i = 0; i < lowered->probes.count; i++) wgnn_buffer_release(lowered->probes.at[i].buffer);
    wgnn_free(lowered->probes.at);
    wgnn_free(lowered->layers.at);
    wgnn_free(lowered->ports.at);
    wgnn_arena_free(&lowered->descriptions);
}
