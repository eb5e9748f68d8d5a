// Exporters cut patches out of a video, or repeat a tensor, by a Reshape to nine or ten axes, a Transpose or an Expand,
// and a Reshape back. In between, the tensor is kept as a pair: its elements in one row-major axis, and its shape. Each
// operator here works on a view of the elements in which the axes that it need not tell apart are merged.
#include "ops/high_rank.h"

enum { MOST_AXES = 32 };

typedef struct sizes {
    int rank;
    int64_t dim[MOST_AXES];
} sizes;

static sizes from_list(wgnn_call *c, wgnn_ints list) {
    sizes s = {0};
    if (list.count > MOST_AXES)
        wgnn_trace_fail(c->trace, WGNN_UNSUPPORTED, "it needs %d axes, over the limit of %d", list.count, MOST_AXES);
    for (; s.rank < list.count && !c->trace->status; s.rank++) s.dim[s.rank] = list.at[s.rank];
    return s;
}

static sizes sizes_of(wgnn_call *c, const wgnn_lazy *x) {
    return from_list(c, x->high_rank ? (wgnn_ints){(int)x->arg[1]->count, x->arg[1]->data}
                                     : (wgnn_ints){x->shape.rank, x->shape.dim});
}

// -1 if a size is negative, or if the product is too large for any tensor.
static int64_t product(const sizes *s, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++) count = wgnn_shape_count(&WGNN_SHAPE(count, s->dim[i]));
    return count;
}

static wgnn_lazy *elements_of(wgnn_lazy *x) { return x->high_rank ? x->arg[0] : wgnn_lazy_flat(x); }

static wgnn_lazy *as_tensor(wgnn_call *c, const int64_t *numbers, int count) {
    int64_t *copy = wgnn_trace_alloc(c->trace, count, sizeof *copy);
    if (copy) memcpy(copy, numbers, (size_t)count * sizeof *copy);
    return wgnn_lazy_host(c->trace, WGNN_I64, &WGNN_SHAPE(count), copy);
}

static wgnn_lazy *shaped(wgnn_call *c, wgnn_lazy *elements, const sizes *s) {
    if (s->rank <= WGNN_MAX_RANK) {
        const wgnn_shape shape = wgnn_call_shape(c, (wgnn_ints){s->rank, s->dim});
        return wgnn_lazy_reshape(elements, &shape);
    }
    wgnn_lazy *pair[] = {wgnn_lazy_reshape(elements, &WGNN_SHAPE(product(s, 0, s->rank))),
                         as_tensor(c, s->dim, s->rank)};
    wgnn_lazy *y = wgnn_lazy_new(c->trace, WGNN_LAZY_SEQUENCE, elements->type, &(wgnn_shape){0}, pair, 2);
    if (!y) return &c->trace->failed;
    y->high_rank = elements->shared = pair[0]->shared = true; // The pair may have any number of readers.
    return y;
}

// Marks the named axes, none of which may repeat.
static uint64_t axis_bits(wgnn_call *c, wgnn_ints axes, int rank) {
    uint64_t bits = 0;
    for (int i = 0; i < axes.count && !c->trace->status; i++) {
        const uint64_t bit = UINT64_C(1) << wgnn_call_axis(c, axes.at[i], rank);
        if (bits & bit) wgnn_call_invalid(c, "axis %" PRId64 " is named twice", axes.at[i]);
        bits |= bit;
    }
    return bits;
}

static wgnn_lazy *reshape(wgnn_call *c) {
    const sizes from = sizes_of(c, c->in[0]);
    sizes to = from_list(c, wgnn_lazy_ints(c->in[1]));
    int open = -1;
    for (int i = 0; i < to.rank; i++) {
        if (to.dim[i] == 0 && !wgnn_call_int(c, "allowzero", 0) && i < from.rank) to.dim[i] = from.dim[i];
        if (to.dim[i] == -1 && open < 0) to.dim[open = i] = 1;
    }
    const int64_t known = product(&to, 0, to.rank);
    if (open >= 0 && known > 0) to.dim[open] = product(&from, 0, from.rank) / known;
    return shaped(c, elements_of(c->in[0]), &to);
}

static wgnn_lazy *flatten(wgnn_call *c) {
    const sizes s = sizes_of(c, c->in[0]);
    const int64_t given = wgnn_call_int(c, "axis", 1);
    const int axis = given == s.rank ? s.rank : wgnn_call_axis(c, given, s.rank);
    return wgnn_lazy_reshape(elements_of(c->in[0]), &WGNN_SHAPE(product(&s, 0, axis), product(&s, axis, s.rank)));
}

static wgnn_lazy *squeeze(wgnn_call *c) {
    const sizes from = sizes_of(c, c->in[0]);
    const uint64_t axes = axis_bits(c, wgnn_lazy_ints(c->in[1]), from.rank);
    sizes to = {0};
    for (int i = 0; i < from.rank; i++)
        if (axes ? !(axes >> i & 1) : from.dim[i] != 1) to.dim[to.rank++] = from.dim[i];
    return shaped(c, elements_of(c->in[0]), &to);
}

static wgnn_lazy *unsqueeze(wgnn_call *c) {
    const sizes from = sizes_of(c, c->in[0]);
    const wgnn_ints list = wgnn_lazy_ints(c->in[1]);
    sizes to = from_list(c, (wgnn_ints){from.rank + list.count, from.dim});
    const uint64_t axes = axis_bits(c, list, to.rank);
    WGNN_CALL_CHECK(c);
    for (int i = 0, old = 0; i < to.rank; i++) to.dim[i] = axes >> i & 1 ? 1 : from.dim[old++];
    return shaped(c, elements_of(c->in[0]), &to);
}

// Gives the elements with each axis at its place in `places`, and reorders the sizes to match. Each axis in turn comes
// forward, with those that follow it there. That is a swap in a view of four axes.
static wgnn_lazy *permuted(wgnn_call *c, wgnn_lazy *x, sizes *shape, sizes places) {
    sizes s = *shape;
    for (int to = 0; to < s.rank && !c->trace->status; to++) {
        int from = to;
        while (places.dim[from] != to) from++;
        int end = from + 1;
        while (end < s.rank && places.dim[end] == places.dim[end - 1] + 1) end++;
        const wgnn_shape view =
            WGNN_SHAPE(product(&s, 0, to), product(&s, to, from), product(&s, from, end), product(&s, end, s.rank));
        if (view.dim[1] > 1 && view.dim[2] > 1) x = wgnn_lazy_move_axis(wgnn_lazy_reshape(x, &view), 2, 1);
        const sizes old = s, old_places = places;
        for (int i = to; i < end; i++) {
            const int source = i - to < end - from ? i - to + from : i - (end - from);
            s.dim[i] = old.dim[source];
            places.dim[i] = old_places.dim[source];
        }
    }
    *shape = s;
    return x;
}

static wgnn_lazy *transpose(wgnn_call *c) {
    sizes s = sizes_of(c, c->in[0]), places = {.rank = s.rank};
    const wgnn_ints order = wgnn_call_ints(c, "perm");
    if (order.count && order.count != s.rank)
        return wgnn_call_invalid(c, "perm has %d axes but the input %d", order.count, s.rank);
    axis_bits(c, order, s.rank);
    for (int i = 0; i < s.rank; i++)
        places.dim[order.count ? wgnn_call_axis(c, order.at[i], s.rank) : s.rank - 1 - i] = i;
    wgnn_lazy *y = permuted(c, elements_of(c->in[0]), &s, places);
    return shaped(c, y, &s);
}

// The axes to reduce go last, and make the rows of a matrix.
static wgnn_lazy *reduce(wgnn_call *c) {
    sizes s = sizes_of(c, c->in[0]), places = {.rank = s.rank}, result = {0};
    const wgnn_ints list = wgnn_lazy_ints(c->in[1]);
    const bool all = !list.count && !wgnn_call_int(c, "noop_with_empty_axes", 0);
    const uint64_t axes = all ? UINT64_MAX : axis_bits(c, list, s.rank);
    int kept = 0, first_reduced = s.rank;
    for (int i = 0; i < s.rank; i++) {
        const bool reduced = axes >> i & 1;
        places.dim[i] = reduced ? --first_reduced : kept++;
        if (!reduced || wgnn_call_int(c, "keepdims", 1)) result.dim[result.rank++] = reduced ? 1 : s.dim[i];
    }
    wgnn_lazy *x = permuted(c, elements_of(c->in[0]), &s, places);
    c->in[0] = wgnn_lazy_reshape(x, &WGNN_SHAPE(product(&s, 0, kept), product(&s, kept, s.rank)));
    c->in[1] = as_tensor(c, (int64_t[]){1}, 1);
    WGNN_CALL_CHECK(c);
    return shaped(c, c->node->op->run(c), &result);
}

static int64_t size_from_end(const sizes *s, int place) { return place < s->rank ? s->dim[s->rank - 1 - place] : 1; }

// Any sizes that do not broadcast are found by `expanded`.
static sizes broadcast(const sizes *a, const sizes *b) {
    sizes both = {.rank = (int)wgnn_max(a->rank, b->rank)};
    for (int i = 0; i < both.rank; i++)
        both.dim[both.rank - 1 - i] = size_from_end(b, i) == 1 ? size_from_end(a, i) : size_from_end(b, i);
    return both;
}

static wgnn_lazy *expanded(wgnn_call *c, wgnn_lazy *tensor, const sizes *to) {
    const sizes from = sizes_of(c, tensor);
    wgnn_lazy *x = elements_of(tensor);
    for (int i = 0; i < to->rank && !c->trace->status; i++) {
        const int64_t size = size_from_end(&from, i), wanted = size_from_end(to, i),
                      inner = product(to, to->rank - i, to->rank), outer = product(&from, 0, from.rank - 1 - i);
        if (size == wanted) continue;
        x = wgnn_lazy_expand(wgnn_lazy_reshape(x, &WGNN_SHAPE(outer, size, inner)), &WGNN_SHAPE(outer, wanted, inner));
    }
    return wgnn_lazy_flat(x);
}

static wgnn_lazy *expand(wgnn_call *c) {
    const sizes from = sizes_of(c, c->in[0]), asked = from_list(c, wgnn_lazy_ints(c->in[1])),
                to = broadcast(&from, &asked);
    return shaped(c, expanded(c, c->in[0], &to), &to);
}

static wgnn_lazy *shape(wgnn_call *c) {
    const sizes s = sizes_of(c, c->in[0]);
    int64_t bounds[] = {wgnn_call_int(c, "start", 0), wgnn_call_int(c, "end", s.rank)};
    for (int i = 0; i < 2; i++)
        bounds[i] = wgnn_min(wgnn_max(bounds[i] < 0 ? bounds[i] + s.rank : bounds[i], 0), s.rank);
    return as_tensor(c, s.dim + bounds[0], (int)wgnn_max(bounds[1] - bounds[0], 0));
}

static wgnn_lazy *elementwise(wgnn_call *c) {
    sizes all = {0};
    for (size_t i = 0; i < c->node->in_count; i++) {
        const sizes own = c->in[i] ? sizes_of(c, c->in[i]) : (sizes){0};
        all = broadcast(&all, &own);
    }
    for (size_t i = 0; i < c->node->in_count; i++)
        if (c->in[i] && (c->in[i]->high_rank || c->in[i]->shape.rank)) c->in[i] = expanded(c, c->in[i], &all);
    WGNN_CALL_CHECK(c);
    return shaped(c, c->node->op->run(c), &all);
}

static bool is_elementwise(const wgnn_node *node) {
    return wgnn_op_is_elementwise(node->op) && !wgnn_node_attribute(node, "axis") &&
           strcmp(node->op->name, "CastLike") != 0;
}

static bool makes_high_rank(const wgnn_call *c) {
    if (!c->in[0] || !c->in[1] || c->in[0]->shape.rank + c->in[1]->count <= WGNN_MAX_RANK) return false;
    if (!strcmp(c->node->type, "Unsqueeze")) return true;
    return c->in[1]->count > WGNN_MAX_RANK && wgnn_word_index("Reshape Expand", c->node->type) >= 0;
}

wgnn_lazy *wgnn_call_high_rank(wgnn_call *c) {
    static wgnn_lazy *(*const operators[])(wgnn_call *) = {reshape,   flatten, squeeze, unsqueeze,
                                                           transpose, expand,  shape};
    bool involved = makes_high_rank(c);
    for (size_t i = 0; i < c->node->in_count; i++) involved |= c->in[i] && c->in[i]->high_rank;
    if (!involved) return NULL;
    const int index = wgnn_word_index("Reshape Flatten Squeeze Unsqueeze Transpose Expand Shape", c->node->type);
    if (index >= 0) return operators[index](c);
    if (!strncmp(c->node->type, "Reduce", strlen("Reduce"))) return reduce(c);
    if (is_elementwise(c->node)) return elementwise(c);
    return wgnn_trace_fail(c->trace, WGNN_UNSUPPORTED, "an input is over the limit of %d axes", WGNN_MAX_RANK);
}
