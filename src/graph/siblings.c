#include "graph/siblings.h"
#include "graph/patterns.h"

typedef struct wgnn_siblings {
    int count;
    wgnn_lazy *at[WGNN_MOST_SIBLINGS];
} wgnn_siblings;

bool wgnn_can_be_siblings(const wgnn_lazy *a, const wgnn_lazy *b) {
    wgnn_shape rows = a->shape;
    rows.dim[rows.rank - 1] = row_length(b);
    return a->arg[0] == b->arg[0] && wgnn_shape_equal(&rows, &b->shape) && a->type == b->type &&
           a->keep_f32 == b->keep_f32;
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

// Lists y with the others that read its input.
static void add_to_siblings(wgnn_lazy *y, const wgnn_sibling_rule *rule) {
    if (!rule->takes(y) || !y->lowering->uses || has_work_of_its_own(y)) return;
    wgnn_siblings **list = &y->arg[0]->lowering->siblings;
    if (!*list) *list = wgnn_trace_alloc(y->trace, 1, sizeof **list);
    if (!*list || (*list)->count == WGNN_MOST_SIBLINGS) return;
    if (!(*list)->count || rule->match((*list)->at[0], y)) (*list)->at[(*list)->count++] = y;
}

static void join(const wgnn_siblings *s, const wgnn_sibling_rule *rule) {
    const wgnn_lazy *first = s->at[0];
    wgnn_trace *t = first->trace;
    const int last = first->shape.rank - 1;
    wgnn_shape shape = first->shape;
    shape.dim[last] = 0;
    wgnn_lazy *ends[WGNN_MOST_SIBLINGS], *biases[WGNN_MOST_SIBLINGS];
    bool biased = false;
    for (int i = 0; i < s->count; i++) {
        ends[i] = with_its_bias(s->at[i]);
        wgnn_lazy *bias = bias_in(ends[i], s->at[i]);
        biased |= bias != NULL;
        biases[i] = bias ? wgnn_lazy_cast(wgnn_lazy_flat(bias), WGNN_F32)
                         : wgnn_lazy_full(t, WGNN_F32, &WGNN_SHAPE(row_length(ends[i])), 0);
        shape.dim[last] += row_length(ends[i]);
    }
    wgnn_lazy *all = rule->join(s->at, s->count, &shape);
    if (!all) return;
    // They take the first one's place in the order, where a tie goes to the lesser height.
    all->id = first->id;
    all->layer = first->layer;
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
        slice->axis = last;
        slice->start = start;
        slice->step = 1;
        start += row_length(slice);
    }
}

bool wgnn_join_siblings(wgnn_lazy *const *order, size_t count, const wgnn_sibling_rule *rule) {
    bool changed = false;
    for (size_t i = 0; i < count; i++) add_to_siblings(order[i], rule);
    for (size_t i = 0; i < count; i++) {
        const wgnn_siblings *siblings = order[i]->lowering->siblings;
        order[i]->lowering->siblings = NULL;
        if (!siblings || siblings->count < 2) continue;
        join(siblings, rule);
        changed = true;
    }
    for (size_t i = 0; changed && i < count; i++) wgnn_restore_height(order[i]);
    return changed;
}
