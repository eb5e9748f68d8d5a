// What operators share in reading a node's attributes and inputs.
#include "ops/high_rank.h"

// What a node costs before it computes anything. A loop can repeat it millions of times.
static int64_t reading_work(const wgnn_node *node) {
    int64_t work = 32;
    for (const wgnn_attribute *a = node->attributes; a; a = a->next) {
        work += 8 + (int64_t)a->count;
        if (a->kind == WGNN_ATTRIBUTE_STRINGS) work += (int64_t)strlen(a->strings[0]);
    }
    return work;
}

bool wgnn_call_begin(wgnn_call *c, wgnn_trace *t, const wgnn_node *node) {
    const int64_t allowed = node->op->most_inputs == WGNN_ANY_COUNT ? (int64_t)node->in_count : node->op->most_inputs;
    const int64_t in_count = wgnn_max(allowed, WGNN_CALL_SLOTS);
    wgnn_lazy **slots = wgnn_trace_list(t, in_count + wgnn_max((int64_t)node->out_count, WGNN_CALL_SLOTS));
    *c = (wgnn_call){.trace = t, .node = node, .in = slots, .out = slots ? slots + in_count : NULL};
    return slots && wgnn_trace_work(t, reading_work(node), WGNN_WORK_LIST);
}

void wgnn_call_run(wgnn_call *c) {
    if (!c->trace->status) c->out[0] = wgnn_call_high_rank(c);
    if (!c->trace->status && !c->out[0]) c->out[0] = c->node->op->run(c);
    for (size_t i = 0; i < c->node->out_count; i++)
        if (!c->out[i] && wgnn_call_wants(c, i)) wgnn_call_unsupported(c, "its output %zu is not supported", i);
}

wgnn_lazy *wgnn_call_as(wgnn_call *c, const char *name, wgnn_lazy *const *inputs, size_t count) {
    wgnn_node node = *c->node;
    node.op = wgnn_op_find(name);
    node.in_count = count;
    wgnn_call inner = *c;
    inner.node = &node;
    inner.in = wgnn_trace_list(c->trace, (int64_t)count + WGNN_CALL_SLOTS);
    WGNN_CALL_CHECK(c);
    memcpy((void *)inner.in, (const void *)inputs, count * sizeof *inputs);
    return node.op->run(&inner);
}

wgnn_lazy *wgnn_call_too_long(wgnn_call *c, const char *what, double length) {
    return wgnn_trace_fail(c->trace, WGNN_UNSUPPORTED, "%s would be %.15g long, over the limit of %d elements", what,
                           length, WGNN_MAX_ELEMENTS);
}

const wgnn_attribute *wgnn_call_attribute(wgnn_call *c, const char *name, wgnn_attribute_kind kind) {
    static const char *const kinds[] = {"", "integers", "floats", "text", "a tensor", "a graph"};
    const wgnn_attribute *a = wgnn_node_attribute(c->node, name);
    if (!a || a->kind == kind) return a && a->count ? a : NULL;
    wgnn_call_invalid(c, "the attribute %s has to hold %s", name, kinds[kind]);
    return NULL;
}

int64_t wgnn_call_int(wgnn_call *c, const char *name, int64_t otherwise) {
    const wgnn_attribute *a = wgnn_call_attribute(c, name, WGNN_ATTRIBUTE_INTS);
    return a ? a->ints[0] : otherwise;
}

double wgnn_call_float(wgnn_call *c, const char *name, double otherwise) {
    const wgnn_attribute *a = wgnn_call_attribute(c, name, WGNN_ATTRIBUTE_FLOATS);
    return a ? a->floats[0] : otherwise;
}

wgnn_ints wgnn_call_ints(wgnn_call *c, const char *name) {
    const wgnn_attribute *a = wgnn_call_attribute(c, name, WGNN_ATTRIBUTE_INTS);
    return a ? (wgnn_ints){(int)wgnn_min((int64_t)a->count, INT32_MAX), a->ints} : (wgnn_ints){0};
}

int wgnn_call_choice(wgnn_call *c, const char *name, const char *words) {
    const wgnn_attribute *a = wgnn_call_attribute(c, name, WGNN_ATTRIBUTE_STRINGS);
    const int index = a && *a->strings[0] ? wgnn_word_index(words, a->strings[0]) : 0;
    if (index < 0) wgnn_call_unsupported(c, "%s is '%s'; it can be one of: %s", name, a->strings[0], words);
    return index < 0 ? 0 : index;
}

wgnn_dtype wgnn_call_type(wgnn_call *c, const char *name, wgnn_dtype otherwise) {
    const int64_t type = wgnn_call_int(c, name, 0); // The reader has refused those that wgnn lacks.
    return type ? (wgnn_dtype)type : otherwise;
}

int wgnn_call_axis(wgnn_call *c, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    wgnn_call_invalid(c, "axis %" PRId64 " is out of range for %d axes", axis, rank);
    return 0;
}

int wgnn_call_axis_attribute(wgnn_call *c, int64_t otherwise) {
    return wgnn_call_axis(c, wgnn_call_int(c, "axis", otherwise), c->in[0]->shape.rank);
}

uint32_t wgnn_call_axes(wgnn_call *c, wgnn_ints axes, int rank) {
    uint32_t bits = 0;
    wgnn_trace_need_axes(c->trace, rank);
    for (int i = 0; i < axes.count && !c->trace->status; i++) {
        const uint32_t bit = 1U << wgnn_call_axis(c, axes.at[i], rank);
        if (bits & bit) wgnn_call_invalid(c, "axis %" PRId64 " is named twice", axes.at[i]);
        bits |= bit;
    }
    return bits;
}

wgnn_shape wgnn_call_shape(wgnn_call *c, wgnn_ints sizes) {
    wgnn_shape shape = {0};
    wgnn_trace_need_axes(c->trace, sizes.count);
    for (; shape.rank < sizes.count && !c->trace->status; shape.rank++) shape.dim[shape.rank] = sizes.at[shape.rank];
    return shape;
}

bool wgnn_call_need_rank(wgnn_call *c, const char *name, const wgnn_lazy *x, int least, int most) {
    const bool too_few = x->shape.rank < least;
    const char *bound = too_few ? "at least " : "at most ";
    if (too_few || x->shape.rank > most)
        wgnn_call_invalid(c, "%s has the shape %s but needs %s%d axes", name, wgnn_shape_text(&x->shape).text,
                          least == most ? "" : bound, too_few ? least : most);
    return !c->trace->status;
}

bool wgnn_call_need_shape(wgnn_call *c, const char *name, const wgnn_lazy *x, const wgnn_shape *shape) {
    if (!wgnn_shape_equal(&x->shape, shape))
        wgnn_call_invalid(c, "%s has the shape %s but needs %s", name, wgnn_shape_text(&x->shape).text,
                          wgnn_shape_text(shape).text);
    return !c->trace->status;
}

bool wgnn_call_wants(const wgnn_call *c, size_t output) {
    return output < c->node->out_count && c->node->out[output] && c->node->out[output]->uses;
}

wgnn_lazy *wgnn_call_per_channel(wgnn_call *c, const char *name, wgnn_lazy *values, const wgnn_lazy *x) {
    if (values->count == 1) return wgnn_lazy_reshape(values, &(wgnn_shape){0});
    if (x->shape.rank < 2 || values->count != x->shape.dim[1])
        return wgnn_call_invalid(c, "%s has the shape %s but needs one value for each channel of %s", name,
                                 wgnn_shape_text(&values->shape).text, wgnn_shape_text(&x->shape).text);
    return wgnn_lazy_align(wgnn_lazy_reshape(values, &WGNN_SHAPE(values->count)), 1, x->shape.rank);
}

wgnn_lazy *wgnn_call_part(wgnn_call *c, int axis, int64_t *start, int64_t length, bool last) {
    const int64_t size = c->in[0]->shape.dim[axis], left = size - *start;
    if (length < 0 || length > left || (last && length != left))
        return wgnn_call_invalid(c, "the parts do not add up to the size %" PRId64 " of axis %d", size, axis);
    *start += length;
    return wgnn_lazy_slice(c->in[0], axis, *start - length, length, 1);
}
