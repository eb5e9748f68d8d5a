// Operator fusion. A group is one dispatch: at most one kernel, and the elementwise calls after it as its epilogue. So
//     y = relu(conv(x, w) + skip)
// is the convolution, with add and relu as its epilogue and `skip` as an operand. Only a group's root, y, is stored.
//
// A pass from the inputs forwards gives each tensor the layout that it would have by itself, and its `source`: the
// kernel in whose epilogue it could be computed. Above, that is the convolution for all of conv, add and relu.
//
// A pass from the outputs backwards then makes the groups. Each tensor tells its arguments which group it is in. An
// argument joins that group if all of its readers are in it (otherwise it is `alone`), if its source is the one that
// the group wants, and if the expression has room for its operands. Otherwise it is stored, as the root of a new group.
// A reshape or transpose between the kernel and the root joins too, if strides can undo it: the kernel then writes
// through it, and `depth` counts how many such views lie between a tensor and its root.
//
// To fuse a pattern that is not "kernel, then elementwise", rewrite it into a primitive: see graph/rewrite.c.
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "graph/promotions.h"
#include <assert.h>

static bool is_invertible(const wgnn_lazy *x) { return x->kind == WGNN_LAZY_RESHAPE || x->kind == WGNN_LAZY_PERMUTE; }

static bool takes_sink(const wgnn_lazy *x) {
    return x->kind == WGNN_LAZY_KERNEL && x->kernel->layout != WGNN_LAYOUT_OWN;
}

wgnn_view wgnn_view_in_order_of(const wgnn_view *model, const wgnn_shape *shape) {
    // An axis with no stride to speak of stays just inside the one before it. Channels stay innermost, though.
    int64_t weight[WGNN_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++) {
        const int64_t stride = model->stride[i] < 0 ? -model->stride[i] : model->stride[i];
        weight[i] = model->shape.dim[i] > 1 && stride ? stride : i ? weight[i - 1] : INT64_MAX;
    }
    wgnn_view v = {.type = model->type, .shape = *shape};
    for (int i = 0; i < shape->rank; i++) {
        v.stride[i] = 1;
        for (int j = 0; j < shape->rank; j++)
            if (weight[j] < weight[i] || (weight[j] == weight[i] && j > i)) v.stride[i] *= wgnn_max(shape->dim[j], 1);
    }
    return v;
}

bool wgnn_group_inward(const wgnn_group *g, int depth, wgnn_view *v) {
    for (int d = depth; d < g->view_count; d++) {
        const wgnn_lazy *x = g->views[d];
        if (x->kind == WGNN_LAZY_RESHAPE) {
            if (!wgnn_view_reshape(v, &x->arg[0]->shape, v)) return false;
            continue;
        }
        int back[WGNN_MAX_RANK] = {0};
        for (int i = 0; i < x->shape.rank; i++) back[x->axes[i]] = i;
        *v = wgnn_view_permute(v, back);
    }
    return true;
}

void wgnn_restore_height(wgnn_lazy *x) {
    for (size_t i = 0; i < x->arg_count; i++) {
        if (!x->arg[i]->lowering && !x->arg[i]->constant) wgnn_restore_height(x->arg[i]);
        if (x->arg[i]->height >= x->height) x->height = x->arg[i]->height + 1;
    }
}

bool wgnn_lowering_is_half(const wgnn_lazy *x) {
    const wgnn_trace *t = x->trace;
    const wgnn_lowering *s = x->lowering;
    if (!t->caps->adapter.has_f16 || !x->activation || x->keep_f32 || (s->group && s->group->wide)) return false;
    return t->precision == WGNN_PRECISION_F16 || (t->precision == WGNN_PRECISION_DEFAULT && x->type == WGNN_F16);
}

wgnn_dtype wgnn_lowering_storage(const wgnn_lazy *x) {
    const wgnn_group *g = x->lowering->group;
    if (x->is_int8 && g && (!g->kernel || g->kernel->kernel->stores_int8)) return WGNN_I8;
    if (x->type != WGNN_F32 && x->type != WGNN_F16) return wgnn_dtype_storage(x->trace->caps, x->type);
    return wgnn_lowering_is_half(x) && !x->lowering->precise ? WGNN_F16 : WGNN_F32;
}

// A computed tensor leads before a constant, then the largest, then the latest.
static bool leads(const wgnn_lazy *a, const wgnn_lazy *b) {
    if (a->constant != b->constant) return b->constant;
    if (a->count != b->count) return a->count > b->count;
    return a->id > b->id;
}

// The argument whose layout an elementwise call or a concatenation follows.
static const wgnn_lazy *leading_argument(const wgnn_lazy *x) {
    const wgnn_lazy *best = NULL;
    for (size_t i = 0; i < x->arg_count; i++)
        if (x->arg[i]->shape.rank == x->shape.rank && (!best || leads(x->arg[i], best))) best = x->arg[i];
    return best;
}

static void apply_promotions(wgnn_lazy *x) {
    wgnn_lowering *s = x->lowering;
    const wgnn_promotion promotion = wgnn_promotion_of(x->trace->promotions, x->layer);
    bool reads_large = false;
    for (size_t i = 0; i < x->arg_count; i++) reads_large |= x->arg[i]->lowering->large;
    const bool kernel = x->kind == WGNN_LAZY_KERNEL;
    x->keep_f32 |= promotion == WGNN_COMPUTES_F32 || (kernel && reads_large);
    s->large = wgnn_dtype_is_native_float(x->type) && (promotion || (reads_large && !kernel));
    s->precise |= s->large;
}

static void choose_layout(wgnn_lazy *x) {
    wgnn_view *v = &x->lowering->view;
    if (wgnn_lazy_is_view(x) && wgnn_lazy_view(x, &x->arg[0]->lowering->view, v)) return;
    const bool kernel = x->kind == WGNN_LAZY_KERNEL;
    const wgnn_lazy *model = x->kind == WGNN_LAZY_CALL || x->kind == WGNN_LAZY_CONCAT ? leading_argument(x) : NULL;
    if (kernel && x->kernel->layout == WGNN_LAYOUT_OF_INPUT) model = x->arg[0];
    const bool channels_last = kernel && x->kernel->layout == WGNN_LAYOUT_CHANNELS_LAST;
    *v = model ? wgnn_view_in_order_of(&model->lowering->view, &x->shape)
               : wgnn_view_dense(NULL, x->type, &x->shape, channels_last ? WGNN_CHANNELS_LAST : WGNN_ROW_MAJOR);
}

static bool is_deeper(const wgnn_lazy *a, const wgnn_lazy *b) {
    return a->height != b->height ? a->height > b->height : a->id > b->id;
}

// Of the kernels that could end in x, the deepest: the others can run beside those that lead up to it.
static void find_source(wgnn_lazy *x) {
    wgnn_lowering *s = x->lowering;
    if (takes_sink(x)) s->source = x;
    if (is_invertible(x)) {
        const wgnn_lazy *a = x->arg[0];
        s->passes = a->lowering->uses == 1 && (a->kind == WGNN_LAZY_CALL || takes_sink(a) || a->lowering->passes);
        if (s->passes) s->source = a->lowering->source;
    }
    for (size_t i = 0; x->kind == WGNN_LAZY_CALL && i < x->arg_count; i++) {
        const wgnn_lazy *a = x->arg[i], *source = a->lowering->source;
        if (!source || a->lowering->feeds_others || a->constant != x->constant) continue;
        if (!wgnn_shape_equal(&a->shape, &x->shape) || !wgnn_dtype_is_native_float(source->type)) continue;
        if (wgnn_dtype_is_native_float(x->type) && (!s->source || is_deeper(source, s->source))) s->source = source;
    }
}

static bool is_number(const wgnn_lazy *x) { return x->kind == WGNN_LAZY_HOST && x->count == 1; }

// Arithmetic on 64 bits is emulated in up to thousands of instructions. Where a shader's size is limited, it counts for
// so many terms that an expression has one call on float64, or four on integers.
static int bulk_in_terms(const wgnn_lazy *call) {
    const wgnn_dtype from = call->arg[0]->type, to = call->type;
    if (from == WGNN_F64 || to == WGNN_F64) return WGNN_EXPR_TERMS / 2;
    return wgnn_dtype_size(from) == 8 || wgnn_dtype_size(to) == 8 ? WGNN_EXPR_TERMS / 6 : 0;
}

// Replaces the operand x by its own arguments, if the expression has room for them.
static bool absorb(wgnn_group *g, const wgnn_lazy *x, int depth) {
    wgnn_group grown = *g;
    for (int i = 0; i < grown.operand_count; i++)
        if (grown.operands[i].tensor == x) grown.operands[i--] = grown.operands[--grown.operand_count];
    for (size_t a = 0; x->kind != WGNN_LAZY_KERNEL && a < x->arg_count; a++) {
        bool known = is_number(x->arg[a]);
        for (int i = 0; i < grown.operand_count; i++)
            known |= grown.operands[i].tensor == x->arg[a] && grown.operands[i].depth == depth;
        if (!known) grown.operands[grown.operand_count++] = (struct wgnn_group_operand){x->arg[a], depth};
        grown.terms++;
    }
    const wgnn_lazy *kernel = x->kind == WGNN_LAZY_KERNEL ? x : g->kernel;
    // An expression leaves a kernel the bindings for two inputs.
    const int64_t reserved = kernel ? wgnn_max((int64_t)kernel->arg_count + kernel->kernel->checks_indices - 2, 0) : 0;
    const wgnn_caps *caps = x->trace->caps;
    if (caps->family.shader_tokens && x->kind == WGNN_LAZY_CALL) grown.terms += bulk_in_terms(x);
    const bool watch_is_tight = caps->adapter.has_f16 && caps->bindings <= WGNN_EXPR_OPERANDS + 3;
    if (grown.operand_count + reserved + watch_is_tight > WGNN_EXPR_OPERANDS || grown.terms >= WGNN_EXPR_TERMS)
        return false;
    *g = grown;
    return true;
}

// The output and the operands so far have to be expressible in the shape beyond the view.
static bool admit_view(wgnn_group *g, wgnn_lazy *x) {
    if (g->kernel || g->view_count == WGNN_GROUP_VIEWS) return false;
    g->views[g->view_count++] = x;
    wgnn_view layout = g->layout, inner = layout;
    bool fits = wgnn_group_inward(g, 0, &inner);
    if (!fits) {
        inner = layout = wgnn_view_dense(NULL, x->type, &g->root->shape, WGNN_ROW_MAJOR);
        fits = wgnn_group_inward(g, 0, &inner);
    }
    for (int i = 0; fits && i < g->operand_count; i++) {
        const struct wgnn_group_operand *o = &g->operands[i];
        wgnn_view v = o->tensor->lowering->view;
        wgnn_view_broadcast(&v, o->depth ? &g->views[o->depth - 1]->arg[0]->shape : &g->root->shape, &v);
        fits = o->tensor == x || wgnn_group_inward(g, o->depth, &v);
    }
    fits = fits && absorb(g, x, g->view_count);
    if (fits) g->layout = layout;
    if (!fits) g->view_count--;
    return fits;
}

static bool admit(wgnn_group *g, wgnn_lazy *x, int depth) {
    const wgnn_lowering *s = x->lowering;
    const wgnn_lazy *wanted = g->root->lowering->source;
    const wgnn_shape *shape = depth ? &g->views[depth - 1]->arg[0]->shape : &g->root->shape;
    if (x->constant != g->root->constant || !wgnn_shape_equal(&x->shape, shape)) return false;
    if (is_call(x, "dequantize")) return absorb(g, x, depth); // Codes are better stored than what they stand for.
    if (x->kind == WGNN_LAZY_CALL) return (!s->source || s->source == wanted) && absorb(g, x, depth);
    if (s->source != wanted || depth != g->view_count) return false;
    if (is_invertible(x)) return s->passes && x->trace->rewrites && admit_view(g, x);
    if (!takes_sink(x) || !absorb(g, x, depth)) return false;
    g->kernel = x;
    return true;
}

// Rounding a logit of 32 to f16 changes its probability by 1.6%. A classifier's are too few for f32 to cost anything.
static bool takes_logits(const wgnn_lazy *x) {
    enum { FEW = 1 << 18 };
    return x->kind == WGNN_LAZY_KERNEL && x->kernel == &wgnn_kernel_softmax && x->count <= FEW;
}

// Whether the argument may be a mask, or scores that have one. In f16 the lowest f32 would become an infinity, and a
// row that is all masked NaN.
static bool takes_mask(const wgnn_lazy *x, size_t argument) {
    const wgnn_lazy *a = x->arg[argument];
    if (x->kind == WGNN_LAZY_KERNEL && x->kernel == &wgnn_kernel_attention) return argument == 3;
    if (a->kind != WGNN_LAZY_CALL && !wgnn_lazy_is_view(a)) return false;
    return x->kind == WGNN_LAZY_KERNEL ? x->kernel == &wgnn_kernel_softmax : x->lowering->masked;
}

static wgnn_status choose_group(wgnn_trace *t, wgnn_lazy *x) {
    wgnn_lowering *s = x->lowering;
    const bool joins_readers = !s->alone && s->group && t->rewrites && admit(s->group, x, s->depth);
    if (!joins_readers) {
        s->group = NULL;
        s->depth = 0;
        if (x->kind == WGNN_LAZY_CALL || takes_sink(x) || s->passes) {
            wgnn_group *g = wgnn_trace_alloc(t, 1, sizeof *g);
            if (!g) return t->status;
            *g = (wgnn_group){.root = x, .layout = wgnn_view_in_order_of(&s->view, &x->shape), .terms = 1};
            if (admit(g, x, 0)) s->group = g;
        }
    }
    if (s->group) s->group->wide |= x->keep_f32;
    const int depth = s->depth + is_invertible(x);
    for (size_t i = 0; i < x->arg_count; i++) {
        wgnn_lowering *a = x->arg[i]->lowering;
        assert(!a->group || a->group->root != x->arg[i]); // All of a tensor's readers come here before it does.
        const bool must_be_stored = !s->group || x->kind == WGNN_LAZY_KERNEL;
        const bool read_elsewhere = a->group && (a->group != s->group || a->depth != depth);
        a->alone |= must_be_stored || read_elsewhere;
        a->group = s->group;
        a->depth = depth;
        a->masked |= takes_mask(x, i);
        // A layer that is kept in f32 gets its inputs unrounded.
        a->precise |= x->keep_f32 || takes_logits(x) || a->masked ||
                      (s->precise && (wgnn_lazy_is_view(x) || x->kind == WGNN_LAZY_CONCAT));
    }
    return WGNN_OK;
}

wgnn_status wgnn_fuse(wgnn_trace *t, wgnn_lazy *const *order, size_t count) {
    for (size_t i = 0; i < count; i++) {
        order[i]->lowering->feeds_others = order[i]->lowering->alone;
        for (size_t a = 0; a < order[i]->arg_count; a++) {
            order[i]->arg[a]->lowering->feeds_others |= order[i]->kind != WGNN_LAZY_CALL;
        }
    }
    for (size_t i = 0; i < count; i++) {
        apply_promotions(order[i]);
        choose_layout(order[i]);
        find_source(order[i]);
    }
    for (size_t i = count; i-- > 0;) WGNN_TRY(choose_group(t, order[i]));
    return WGNN_OK;
}
