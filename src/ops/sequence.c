// Sequences of tensors, which exporters use for Python's lists. They exist only while planning.
#include "ops/op.h"

static wgnn_lazy *sequence_of(wgnn_call *c, wgnn_lazy *const *items, size_t count) {
    wgnn_lazy *y = wgnn_lazy_new(c->trace, WGNN_LAZY_SEQUENCE, WGNN_F32, &(wgnn_shape){0}, items, count);
    for (size_t i = 0; y && i < count; i++) items[i]->shared = true;
    return y ? y : &c->trace->failed;
}

static int64_t length_of(wgnn_call *c) {
    if (c->in[0]->kind == WGNN_LAZY_SEQUENCE) return (int64_t)c->in[0]->arg_count;
    wgnn_call_invalid(c, "its first input is not a sequence");
    return 0;
}

// One of `places` positions, from an input that may count from the end. The default is the last.
static size_t position(wgnn_call *c, wgnn_lazy *given, int64_t places) {
    double at = given ? wgnn_lazy_number(given) : (double)places - 1;
    if (given && at < 0) at += (double)length_of(c);
    if (at >= 0 && at < (double)places) return (size_t)at;
    wgnn_call_invalid(c, "the position is out of range for a sequence of %" PRId64, length_of(c));
    return 0;
}

static wgnn_lazy *construct(wgnn_call *c) { return sequence_of(c, c->in, c->node->in_count); }

static wgnn_lazy *length(wgnn_call *c) { return wgnn_lazy_scalar(c->trace, WGNN_I64, (double)length_of(c)); }

static wgnn_lazy *element(wgnn_call *c) {
    const size_t at = position(c, c->in[1], length_of(c));
    WGNN_CALL_CHECK(c);
    return c->in[0]->arg[at];
}

// Inserts the item, or with NULL erases one.
static wgnn_lazy *edited(wgnn_call *c, wgnn_lazy *item, wgnn_lazy *where) {
    const int64_t count = length_of(c);
    const size_t at = position(c, where, count + (item != NULL));
    wgnn_lazy **items = wgnn_trace_list(c->trace, count + 1);
    if (!items) return &c->trace->failed;
    size_t used = 0;
    for (size_t i = 0; i <= (size_t)count; i++) {
        if (i == at && item) items[used++] = item;
        if (i < (size_t)count && (i != at || item)) items[used++] = c->in[0]->arg[i];
    }
    return sequence_of(c, items, used);
}

// The longer sequence shares the list of the shorter one, so that a loop which appends takes linear time.
static wgnn_lazy *appended(wgnn_call *c, wgnn_lazy *item) {
    const wgnn_lazy *old = c->in[0];
    const size_t count = (size_t)length_of(c);
    wgnn_lazy *y = sequence_of(c, &item, 1);
    WGNN_CALL_CHECK(c);
    const bool shares = count < old->room && !old->arg[count];
    wgnn_lazy **items = shares ? old->arg : wgnn_trace_list(c->trace, 2 * (int64_t)count + 1);
    if (!items) return &c->trace->failed;
    for (size_t i = 0; !shares && i < count; i++) items[i] = old->arg[i];
    items[count] = item;
    y->arg = items;
    y->arg_count = count + 1;
    y->room = shares ? old->room : 2 * count + 1;
    y->constant &= old->constant;
    y->activation |= old->activation;
    return y;
}

static wgnn_lazy *insert(wgnn_call *c) { return c->in[2] ? edited(c, c->in[1], c->in[2]) : appended(c, c->in[1]); }

static wgnn_lazy *erase(wgnn_call *c) { return edited(c, NULL, c->in[1]); }

static wgnn_lazy *split(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, 0);
    const wgnn_ints sizes = c->in[1] ? wgnn_lazy_ints(c->in[1]) : (wgnn_ints){1, (int64_t[]){1}};
    const bool even = !c->in[1] || !c->in[1]->shape.rank, squeezed = !c->in[1] && !wgnn_call_int(c, "keepdims", 1);
    WGNN_CALL_CHECK(c);
    if (even && sizes.at[0] < 1) return wgnn_call_invalid(c, "the size of a part is %" PRId64, sizes.at[0]);
    const int64_t size = c->in[0]->shape.dim[axis];
    const int64_t count = even ? size / sizes.at[0] + (size % sizes.at[0] != 0) : sizes.count;
    wgnn_lazy **items = wgnn_trace_list(c->trace, count);
    int64_t start = 0;
    for (int64_t i = 0; items && i < count && !c->trace->status; i++) {
        const int64_t part = even ? wgnn_min(sizes.at[0], size - start) : sizes.at[i];
        items[i] = wgnn_call_part(c, axis, &start, part, i == count - 1);
        if (squeezed) items[i] = wgnn_lazy_squeeze(items[i], axis);
    }
    return items && !c->trace->status ? sequence_of(c, items, (size_t)count) : &c->trace->failed;
}

static wgnn_lazy *concat(wgnn_call *c) {
    const int64_t count = length_of(c);
    wgnn_lazy **items = wgnn_trace_list(c->trace, count);
    if (!items || !count) return wgnn_call_invalid(c, "the sequence is empty");
    const bool stacked = wgnn_call_int(c, "new_axis", 0);
    const int rank = c->in[0]->arg[0]->shape.rank,
              axis = wgnn_call_axis(c, wgnn_call_int(c, "axis", 0), rank + stacked);
    for (int64_t i = 0; i < count; i++) {
        items[i] = c->in[0]->arg[i];
        if (stacked && wgnn_call_need_rank(c, "an element", items[i], rank, rank))
            items[i] = wgnn_lazy_unsqueeze(items[i], axis);
    }
    return wgnn_lazy_concat(items, (size_t)count, axis);
}

// These also take a plain tensor or sequence, or nothing. No operator here makes an optional.
static wgnn_lazy *has_element(wgnn_call *c) { return wgnn_lazy_scalar(c->trace, WGNN_BOOL, c->in[0] != NULL); }

static wgnn_lazy *get_element(wgnn_call *c) { return c->in[0]; }

const wgnn_op wgnn_ops_sequence[] = {
    {"SequenceEmpty", 0, 0, "dtype", construct},
    {"SequenceConstruct", 1, WGNN_ANY_COUNT, "", construct},
    {"SequenceLength", 1, 1, "", length},
    {"SequenceAt", 2, 2, "", element, .host_inputs = "1"},
    {"SequenceInsert", 2, 3, "", insert, .host_inputs = "2"},
    {"SequenceErase", 1, 2, "", erase, .host_inputs = "1"},
    {"SplitToSequence", 1, 2, "axis keepdims", split, .host_inputs = "1"},
    {"ConcatFromSequence", 1, 1, "axis new_axis", concat},
    {"OptionalHasElement", 0, 1, "", has_element},
    {"OptionalGetElement", 1, 1, "", get_element},
    {0},
};
