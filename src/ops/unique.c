// The distinct elements, or slices, of a tensor.
#include "ops/op.h"

// The stable lexicographic order of the rows of a matrix: a sort by each column in turn, from the last.
static wgnn_lazy *row_order(wgnn_lazy *rows) {
    wgnn_lazy *order = wgnn_lazy_iota(rows->trace, WGNN_I32, rows->shape.dim[0], 0, 1);
    for (int64_t i = rows->shape.dim[1] - 1; i >= 0 && !rows->trace->status; i--) {
        wgnn_lazy *column = wgnn_lazy_pick(wgnn_lazy_flat(wgnn_lazy_slice(rows, 1, i, 1, 1)), 0, order);
        order = wgnn_lazy_pick(order, 0, wgnn_lazy_sort(column, 0, false));
    }
    return order;
}

// Whether each row differs from the one before it, as the first does.
static wgnn_lazy *starts_of_runs(wgnn_lazy *sorted) {
    const int64_t count = sorted->shape.dim[0];
    if (!count) return wgnn_lazy_full(sorted->trace, WGNN_BOOL, &WGNN_SHAPE(0), 0);
    wgnn_lazy *differs = wgnn_lazy_compare("not_equal", wgnn_lazy_slice(sorted, 0, 1, count - 1, 1),
                                           wgnn_lazy_slice(sorted, 0, 0, count - 1, 1));
    differs = wgnn_lazy_flat(wgnn_lazy_reduce(differs, WGNN_REDUCE_MAX, 1U << 1));
    return wgnn_lazy_pad(differs, 0, 1, 0, wgnn_lazy_like(differs, 1));
}

// y[order[i]] = values[i], for a permutation.
static wgnn_lazy *unsorted(wgnn_lazy *values, wgnn_lazy *order) {
    return wgnn_lazy_put(values, 0, order, values, NULL);
}

static wgnn_lazy *unique(wgnn_call *c) {
    const bool flat = !wgnn_node_attribute(c->node, "axis");
    const int axis = flat ? 0 : wgnn_call_axis_attribute(c, 0);
    wgnn_lazy *x = flat ? wgnn_lazy_flat(c->in[0]) : c->in[0];
    wgnn_lazy *rows = wgnn_lazy_merge(wgnn_lazy_move_axis(x, axis, 0), 1, x->shape.rank - 1);
    WGNN_CALL_CHECK(c);
    wgnn_lazy *order = row_order(rows),
              *is_start = starts_of_runs(wgnn_lazy_pick(rows, 0, wgnn_lazy_unsqueeze(order, 1)));
    wgnn_lazy *starts = wgnn_lazy_positions(is_start);
    WGNN_CALL_CHECK(c);
    const int64_t count = starts->count;
    wgnn_lazy *ends = wgnn_lazy_pad(starts, 0, 0, 1, wgnn_lazy_like(starts, (double)order->count));
    wgnn_lazy *counts = wgnn_lazy_sub(wgnn_lazy_slice(ends, 0, 1, count, 1), starts);
    wgnn_lazy *first = wgnn_lazy_pick(order, 0, starts);
    wgnn_lazy *run = wgnn_lazy_binary_scalar("sub", wgnn_lazy_scan(wgnn_lazy_cast(is_start, WGNN_I32), 0, "add"), 1);
    if (!wgnn_call_int(c, "sorted", 1)) { // In the order of first appearance.
        wgnn_lazy *appearance = wgnn_lazy_sort(first, 0, false);
        first = wgnn_lazy_pick(first, 0, appearance);
        counts = wgnn_lazy_pick(counts, 0, appearance);
        run = wgnn_lazy_pick(unsorted(wgnn_lazy_iota(c->trace, WGNN_I32, count, 0, 1), appearance), 0, run);
    }
    c->out[1] = wgnn_lazy_cast(first, WGNN_I64);
    c->out[2] = wgnn_lazy_cast(unsorted(run, order), WGNN_I64);
    c->out[3] = wgnn_lazy_cast(counts, WGNN_I64);
    return wgnn_lazy_pick(x, axis, wgnn_lazy_align(first, axis, x->shape.rank));
}

const wgnn_op wgnn_ops_unique[] = {
    {"Unique", 1, 1, "axis sorted", unique, .host_inputs = "0"},
    {0},
};
