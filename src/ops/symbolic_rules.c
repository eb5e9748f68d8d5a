// How operators treat variable axes. ops/symbolic.h has the idea, and symbolic_cache.c the rules for the caches.
#include "graph/decoding.h"
#include "ops/symbolic.h"

// Whether padding meets only padding as x is broadcast to y, on all but the last `skipped` axes.
static bool lines_up(const wgnn_lazy *x, const wgnn_lazy *y, int skipped) {
    const int shift = y->shape.rank - x->shape.rank;
    for (int i = 0; i < x->shape.rank - skipped; i++)
        if (x->shape.dim[i] != 1 &&
            (shift < 0 || wgnn_shape_at(x, WGNN_LEAST)->dim[i] != wgnn_shape_at(y, WGNN_LEAST)->dim[shift + i]))
            return false;
    return true;
}

// x with a harmless number for the padding of these axes.
static wgnn_lazy *masked(wgnn_symbol *n, wgnn_lazy *x, uint32_t axes, double fill) {
    wgnn_lazy *y = x;
    for (int i = 0; i < x->shape.rank; i++)
        if (axes >> i & 1 && wgnn_axis_varies(x, i)) y = wgnn_lazy_limit(y, i, wgnn_axis_length(n, x, i), fill);
    return y == x ? x : wgnn_symbolic_mark(y, (wgnn_symbolic){.least = x->symbolic->least});
}

static void as_it_is(wgnn_call *c, wgnn_symbol *n) { wgnn_symbolic_run_padded(c, n); }

static void elementwise(wgnn_call *c, wgnn_symbol *n) {
    const char *name = c->node->op->name;
    if (wgnn_node_attribute(c->node, "axis") || wgnn_word_index("Dropout PRelu", name) >= 0) wgnn_symbolic_refuse(c);
    if (wgnn_word_index("Div Mod", name) >= 0 && !wgnn_dtype_is_float(c->in[1]->type))
        c->in[1] = masked(n, c->in[1], UINT32_MAX, 1);
    wgnn_symbolic_run_padded(c, n);
    for (size_t i = 0; i < (strcmp(name, "CastLike") ? c->node->in_count : 1) && !c->trace->status; i++)
        if (c->in[i] && !lines_up(c->in[i], c->out[0], 0)) wgnn_symbolic_refuse(c);
}

// A size that varies has to stay clear of 0 and -1, which mean something else.
static void need_plain_sizes(wgnn_call *c, wgnn_lazy *sizes) {
    const wgnn_ints least = wgnn_lazy_ints(wgnn_values_at(sizes, WGNN_LEAST));
    const wgnn_ints most = wgnn_lazy_ints(wgnn_values_at(sizes, WGNN_MOST));
    for (int i = 0; i < least.count && i < most.count; i++)
        if (least.at[i] != most.at[i] && (least.at[i] < 1 || most.at[i] < least.at[i])) wgnn_symbolic_refuse(c);
}

static void expand(wgnn_call *c, wgnn_symbol *n) {
    wgnn_lazy *sizes = c->in[1];
    need_plain_sizes(c, sizes);
    wgnn_symbolic_run_padded(c, n);
    const wgnn_ints least = wgnn_lazy_ints(wgnn_values_at(sizes, WGNN_LEAST)), most = wgnn_lazy_ints(c->in[1]);
    if (c->trace->status) return;
    const wgnn_shape *got = wgnn_shape_at(c->out[0], WGNN_LEAST);
    bool fits = lines_up(c->in[0], c->out[0], 0);
    for (int i = 0; i < most.count; i++) fits &= most.at[i] == 1 || least.at[i] == got->dim[got->rank - most.count + i];
    if (!fits) wgnn_symbolic_refuse(c);
}

static void shape_of(wgnn_call *c, wgnn_symbol *n) {
    wgnn_lazy *x = c->in[0], *values[WGNN_ENDS];
    const uint32_t axes = wgnn_variable_axes(x);
    if (!strcmp(c->node->op->name, "Size") && axes & (axes - 1)) wgnn_symbolic_refuse(c);
    for (int end = 0; end < WGNN_ENDS; end++) {
        c->in[0] = wgnn_lazy_device(c->trace, x->type, wgnn_shape_at(x, end), NULL);
        wgnn_call_run(c);
        values[end] = c->out[0];
    }
    if (!c->trace->status) c->out[0] = wgnn_symbolic_linear(n, values[WGNN_LEAST], values[WGNN_MOST]);
}

static void range(wgnn_call *c, wgnn_symbol *n) {
    wgnn_lazy *start = c->in[0];
    if (c->in[2]->symbolic || wgnn_lazy_number(c->in[2]) != 1 || wgnn_dtype_is_float(start->type))
        wgnn_symbolic_refuse(c);
    wgnn_symbolic_run_padded(c, n);
    if (!start->symbolic || c->trace->status) return;
    const wgnn_shape least = *wgnn_shape_at(c->out[0], WGNN_LEAST);
    wgnn_lazy *steps = wgnn_lazy_iota(c->trace, start->type, c->out[0]->count, 0, 1);
    c->out[0] = wgnn_symbolic_mark(wgnn_lazy_add(steps, wgnn_lazy_flat(start)), (wgnn_symbolic){.least = least});
}

static int first_axis(uint32_t axes) {
    int axis = 0;
    while (!(axes >> axis & 1)) axis++;
    return axis;
}

// Whether the padding is in the same places in both, element for element: as much comes before each variable axis.
static bool same_padding(const wgnn_lazy *x, const wgnn_lazy *y) {
    uint32_t from = wgnn_variable_axes(x), to = wgnn_variable_axes(y);
    for (; from && to; from &= from - 1, to &= to - 1)
        for (int end = 0; end < WGNN_ENDS; end++)
            if (wgnn_shape_product(wgnn_shape_at(x, end), 0, first_axis(from)) !=
                wgnn_shape_product(wgnn_shape_at(y, end), 0, first_axis(to)))
                return false;
    return !from && !to;
}

// A tensor with one variable axis, as rows that each end in padding.
typedef struct rows {
    int64_t count, pitch;
    wgnn_lazy *length;
} rows;

static rows rows_of(wgnn_symbol *n, const wgnn_lazy *x) {
    const int axis = first_axis(wgnn_variable_axes(x)), rank = x->shape.rank;
    const int64_t pitch = wgnn_shape_product(&x->shape, axis, rank);
    return (rows){x->count / pitch, pitch,
                  wgnn_symbol_length(n, wgnn_shape_product(&x->symbolic->least, axis, rank), pitch)};
}

static void reshape(wgnn_call *c, wgnn_symbol *n) {
    wgnn_trace *t = c->trace;
    if (c->in[1]) need_plain_sizes(c, c->in[1]);
    wgnn_symbolic_run_padded(c, n);
    if (t->status || same_padding(c->in[0], c->out[0])) return;
    const uint32_t before = wgnn_variable_axes(c->in[0]), after = wgnn_variable_axes(c->out[0]);
    if (!before || before & (before - 1) || !after || after & (after - 1)) {
        wgnn_symbolic_refuse(c);
        return;
    }
    // As when a batch of masks is flattened: each element is fetched from where its true index leads.
    const rows from = rows_of(n, c->in[0]), to = rows_of(n, c->out[0]);
    wgnn_lazy *index = wgnn_lazy_add(wgnn_lazy_mul(wgnn_lazy_iota(t, WGNN_I32, to.count, 0, 2), to.length),
                                     wgnn_lazy_iota(t, WGNN_I32, to.pitch, 1, 2));
    wgnn_lazy *row = wgnn_lazy_binary_scalar("min", wgnn_lazy_div(index, from.length), (double)from.count - 1);
    index = wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", row, (double)from.pitch),
                          wgnn_lazy_binary("fmod", index, from.length));
    wgnn_lazy *y = wgnn_lazy_pick(wgnn_lazy_flat(c->in[0]), 0, wgnn_lazy_flat(index));
    c->out[0] = wgnn_symbolic_mark(wgnn_lazy_reshape(y, &c->out[0]->shape), *c->out[0]->symbolic);
}

static void squeeze(wgnn_call *c, wgnn_symbol *n) {
    if (!c->in[1] || c->in[1]->symbolic) wgnn_symbolic_refuse(c);
    wgnn_symbolic_run_padded(c, n);
}

// For an operator whose other inputs are fixed, and which moves nothing along a variable axis if it keeps their sizes.
static void along_fixed_axes(wgnn_call *c, wgnn_symbol *n) {
    const wgnn_lazy *x = c->in[0];
    if ((c->in[1] && c->in[1]->symbolic) || (wgnn_node_attribute(c->node, "reverse") && wgnn_call_int(c, "reverse", 0)))
        wgnn_symbolic_refuse(c);
    wgnn_symbolic_run_padded(c, n);
    for (size_t i = 0; i < c->node->out_count && !c->trace->status; i++)
        for (int axis = 0; c->out[i] && axis < x->shape.rank; axis++)
            if (wgnn_axis_varies(x, axis) && c->out[i]->shape.dim[axis] != x->shape.dim[axis]) wgnn_symbolic_refuse(c);
}

// A start or an end of a slice, at both ends of the range. False if it is not linear, because it crosses 0 or is
// clamped for only some n.
static bool slice_bound(const wgnn_ints *given, int index, const int64_t *size, int64_t *out) {
    bool below = true, inside = true, above = true;
    for (int end = 0; end < WGNN_ENDS; end++) {
        const int64_t place = given[end].at[index] + (given[end].at[index] < 0 ? size[end] : 0);
        below &= place <= 0;
        inside &= place >= 0 && place <= size[end];
        above &= place >= size[end];
        out[end] = wgnn_min(wgnn_max(place, 0), size[end]);
    }
    return (given[WGNN_LEAST].at[index] < 0) == (given[WGNN_MOST].at[index] < 0) && (below || inside || above);
}

static void slice(wgnn_call *c, wgnn_symbol *n) {
    wgnn_lazy *x = c->in[0], *y = x;
    wgnn_ints starts[WGNN_ENDS], ends[WGNN_ENDS];
    for (int end = 0; end < WGNN_ENDS; end++) {
        starts[end] = wgnn_lazy_ints(wgnn_values_at(c->in[1], end));
        ends[end] = wgnn_lazy_ints(wgnn_values_at(c->in[2], end));
    }
    const wgnn_ints axes = wgnn_lazy_ints(c->in[3]), steps = wgnn_lazy_ints(c->in[4]);
    wgnn_symbolic_run_padded(c, n);
    bool start_varies = false, strided = false;
    for (int i = 0; i < starts[0].count && !c->trace->status; i++) {
        const int axis = wgnn_call_axis(c, axes.count ? axes.at[i] : i, x->shape.rank);
        const int64_t size[] = {wgnn_shape_at(x, WGNN_LEAST)->dim[axis], x->shape.dim[axis]},
                      count = c->out[0]->shape.dim[axis];
        const bool fixed = size[0] == size[1] && starts[0].at[i] == starts[1].at[i] && ends[0].at[i] == ends[1].at[i];
        const bool unit_step = !steps.count || steps.at[i] == 1;
        int64_t start[WGNN_ENDS], end[WGNN_ENDS];
        const bool linear = slice_bound(starts, i, size, start) & slice_bound(ends, i, size, end);
        if (!fixed && !(linear && unit_step)) wgnn_symbolic_refuse(c);
        strided |= !unit_step;
        start_varies |= start[0] != start[1];
        if (start[0] == start[1]) {
            if (unit_step) y = wgnn_lazy_slice(y, axis, start[0], count, 1);
            continue;
        }
        wgnn_lazy *index = wgnn_lazy_add(wgnn_lazy_iota(c->trace, WGNN_I32, count, axis, x->shape.rank),
                                         wgnn_symbol_length(n, start[0], start[1]));
        y = wgnn_lazy_pick(y, axis, wgnn_lazy_binary_scalar("min", index, (double)size[1] - 1));
    }
    if (start_varies && strided) wgnn_symbolic_refuse(c);
    if (start_varies && !c->trace->status)
        c->out[0] = wgnn_symbolic_mark(y, (wgnn_symbolic){.least = *wgnn_shape_at(c->out[0], WGNN_LEAST)});
}

// Makes indices into axes of the true sizes `length` mean the same on axes of the padded sizes `padded`. One that is
// out of range stays so. The indices' own padding addresses the last element.
static wgnn_lazy *padded_indices(wgnn_symbol *n, wgnn_lazy *given, wgnn_lazy *length, wgnn_lazy *padded) {
    wgnn_trace *t = given->trace;
    wgnn_lazy *index = given;
    padded = wgnn_lazy_cast(padded, given->type);
    if (length->kind != WGNN_LAZY_HOST) {
        length = wgnn_lazy_cast(length, given->type);
        index = wgnn_lazy_where(wgnn_lazy_compare_scalar("less", index, 0), wgnn_lazy_add(index, length), index);
        wgnn_lazy *inside = wgnn_lazy_binary("and", wgnn_lazy_compare_scalar("greater_equal", index, 0),
                                             wgnn_lazy_compare("less", index, length));
        index = wgnn_lazy_where(inside, index, padded);
    }
    for (int i = 0; i < given->shape.rank; i++) {
        if (!wgnn_axis_varies(given, i)) continue;
        wgnn_lazy *place = wgnn_lazy_iota(t, WGNN_I32, given->shape.dim[i], i, given->shape.rank);
        index = wgnn_lazy_where(wgnn_lazy_compare("less", place, wgnn_axis_length(n, given, i)), index,
                                wgnn_lazy_binary_scalar("sub", padded, 1));
    }
    return index == given ? given
                          : wgnn_symbolic_mark(index, (wgnn_symbolic){.least = *wgnn_shape_at(given, WGNN_LEAST)});
}

static void gather(wgnn_call *c, wgnn_symbol *n) {
    const int axis = wgnn_call_axis_attribute(c, 0);
    wgnn_lazy *padded = wgnn_lazy_scalar(c->trace, WGNN_I32, (double)c->in[0]->shape.dim[axis]);
    c->in[1] = padded_indices(n, c->in[1], wgnn_axis_length(n, c->in[0], axis), padded);
    wgnn_symbolic_run_padded(c, n);
}

// GatherND and ScatterND. Where the indices have padding, so has the data, and its last element is part of that.
static void by_coordinates(wgnn_call *c, wgnn_symbol *n) {
    const wgnn_lazy *data = c->in[0], *index = c->in[1], *updates = c->in[2];
    const int last = index->shape.rank - 1,
              count = last < 0 ? 0 : (int)wgnn_min(index->shape.dim[last], WGNN_MAX_RANK + 1);
    bool fits = count > 0 && count <= data->shape.rank && !wgnn_axis_varies(index, last) &&
                !(wgnn_node_attribute(c->node, "batch_dims") && wgnn_call_int(c, "batch_dims", 0));
    if (fits && updates && wgnn_variable_axes(index)) fits = wgnn_variable_axes(data) & ((1U << count) - 1);
    if (!fits) {
        wgnn_symbolic_refuse(c);
        return;
    }
    wgnn_lazy *lengths[WGNN_MAX_RANK];
    for (int i = 0; i < count; i++) lengths[i] = wgnn_lazy_flat(wgnn_axis_length(n, data, i));
    wgnn_lazy *padded = wgnn_lazy_host(c->trace, WGNN_I64, &WGNN_SHAPE(count), data->shape.dim);
    c->in[1] = padded_indices(n, c->in[1], wgnn_lazy_concat(lengths, (size_t)count, 0), padded);
    wgnn_symbolic_run_padded(c, n);
}

static void reduce(wgnn_call *c, wgnn_symbol *n) {
    const wgnn_reduction how = (wgnn_reduction)c->node->op->number[0];
    uint32_t axes = wgnn_call_axes(c, wgnn_lazy_ints(c->in[1]), c->in[0]->shape.rank);
    if (!axes && !wgnn_call_int(c, "noop_with_empty_axes", 0)) axes = UINT32_MAX;
    if (how == WGNN_REDUCE_MEAN && axes & wgnn_variable_axes(c->in[0])) wgnn_symbolic_refuse(c);
    c->in[0] = masked(n, c->in[0], axes, wgnn_empty_reduction(how, c->in[0]->type));
    wgnn_symbolic_run_padded(c, n);
}

static void softmax(wgnn_call *c, wgnn_symbol *n) {
    const int axis = wgnn_call_axis_attribute(c, -1);
    c->in[0] =
        masked(n, c->in[0], wgnn_call_int(c, "flatten", 0) ? wgnn_axes_from(c->in[0], axis) : 1U << axis, -INFINITY);
    wgnn_symbolic_run_padded(c, n);
}

static void matmul(wgnn_call *c, wgnn_symbol *n) {
    const int left = c->in[0]->shape.rank, right = c->in[1]->shape.rank;
    if (left < 2 || right < 2 || wgnn_call_int(c, "transBatchA", 0) || wgnn_call_int(c, "transBatchB", 0)) {
        wgnn_symbolic_refuse(c);
        return;
    }
    c->in[0] = masked(n, c->in[0], 1U << (wgnn_call_int(c, "transA", 0) ? left - 2 : left - 1), 0);
    c->in[1] = masked(n, c->in[1], 1U << (wgnn_call_int(c, "transB", 0) ? right - 1 : right - 2), 0);
    wgnn_symbolic_run_padded(c, n);
    if (!c->trace->status && !(lines_up(c->in[0], c->out[0], 2) && lines_up(c->in[1], c->out[0], 2)))
        wgnn_symbolic_refuse(c);
}

wgnn_symbolic_rule *wgnn_symbolic_rule_for(const wgnn_op *op) {
    static const struct {
        const char *operators;
        wgnn_symbolic_rule *rule;
    } rules[] = {
        {"Transpose ConstantOfShape Trilu", as_it_is},
        {"Squeeze Unsqueeze", squeeze},
        {"Reshape Flatten", reshape},
        {"Expand", expand},
        {"Shape Size", shape_of},
        {"Range", range},
        {"Slice", slice},
        {"Tile Split CumSum", along_fixed_axes},
        {"Gather", gather},
        {"GatherND ScatterND", by_coordinates},
        {"ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare", reduce},
        {"Softmax LogSoftmax", softmax},
        {"MatMul com.microsoft.FusedMatMul com.microsoft.TransposeMatMul", matmul},
        {"Concat", wgnn_symbolic_concat},
        {"Attention", wgnn_symbolic_attention},
        {"com.microsoft.GroupQueryAttention", wgnn_symbolic_group_query},
        {"com.microsoft.MultiHeadAttention", wgnn_symbolic_multi_head},
    };
    for (size_t i = 0; i < WGNN_COUNT(rules); i++)
        if (wgnn_word_index(rules[i].operators, op->name) >= 0) return rules[i].rule;
    return wgnn_op_is_elementwise(op) ? elementwise : NULL;
}
