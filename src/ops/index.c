// Operators that address elements by number.
#include "graph/decoding.h"
#include "ops/op.h"

static wgnn_lazy *gather(wgnn_call *c) { return wgnn_lazy_gather(c->in[0], wgnn_call_axis_attribute(c, 0), c->in[1]); }

static wgnn_lazy *gather_elements(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *index = c->in[1];
    const int axis = wgnn_call_axis_attribute(c, 0);
    if (!wgnn_call_need_rank(c, "indices", index, x->shape.rank, x->shape.rank)) return x;
    for (int i = 0; i < x->shape.rank; i++)
        if (i != axis) x = wgnn_lazy_slice(x, i, 0, wgnn_min(index->shape.dim[i], x->shape.dim[i]), 1);
    return wgnn_lazy_take(x, axis, index);
}

static const char *reduction(wgnn_call *c) {
    static const char *const functions[] = {NULL, "add", "mul", "max", "min"};
    return functions[wgnn_call_choice(c, "reduction", "none add mul max min")];
}

static wgnn_lazy *scatter_elements(wgnn_call *c) {
    wgnn_call_need_shape(c, "indices", c->in[1], &c->in[2]->shape);
    return wgnn_lazy_put(c->in[0], wgnn_call_axis_attribute(c, 0), c->in[1], c->in[2], reduction(c));
}

// The last axis of the indices holds coordinates on the axes of the data from `first`. Gives the data as
// [batch, those axes, the rest], and the positions on its middle axis as [batch, count, 1].
static wgnn_lazy *address(wgnn_call *c, int64_t first, wgnn_lazy **data, wgnn_shape *selected) {
    const wgnn_shape *shape = &c->in[0]->shape, *given = &c->in[1]->shape;
    const int last = given->rank - 1;
    bool fits = first >= 0 && first <= last && given->dim[last] <= shape->rank - first &&
                last + shape->rank - first - given->dim[last] <= WGNN_MAX_RANK;
    for (int i = 0; fits && i < first; i++) fits = given->dim[i] == shape->dim[i];
    if (!fits)
        return wgnn_call_invalid(c, "indices of shape %s do not fit data of shape %s", wgnn_shape_text(given).text,
                                 wgnn_shape_text(shape).text);
    const int start = (int)first, end = start + (int)given->dim[last];
    *selected = *given;
    selected->rank = last;
    for (int i = end; i < shape->rank; i++) selected->dim[selected->rank++] = shape->dim[i];
    const int64_t batch = wgnn_shape_product(shape, 0, start), places = wgnn_shape_product(shape, start, end);
    *data = wgnn_lazy_reshape(c->in[0], &WGNN_SHAPE(batch, places, wgnn_shape_product(shape, end, shape->rank)));
    wgnn_lazy *all =
        wgnn_lazy_reshape(c->in[1], &WGNN_SHAPE(batch, wgnn_shape_product(given, start, last), end - start));
    if (end - start == 1) return all;

    wgnn_lazy *place = wgnn_lazy_full(c->trace, all->type, &WGNN_SHAPE(batch, all->shape.dim[1], 1), 0);
    wgnn_lazy *inside = wgnn_lazy_scalar(c->trace, WGNN_BOOL, 1);
    for (int i = start; i < end; i++) {
        const double size = (double)shape->dim[i];
        wgnn_lazy *at = wgnn_lazy_from_end(wgnn_lazy_slice(all, 2, i - start, 1, 1), shape->dim[i]);
        inside = wgnn_lazy_binary("and", inside, wgnn_lazy_compare("equal", at, wgnn_lazy_clip(at, 0, size - 1)));
        place = wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", place, size), at);
    }
    return wgnn_lazy_where(inside, place, wgnn_lazy_like(place, (double)places));
}

static wgnn_lazy *gather_nd(wgnn_call *c) {
    wgnn_lazy *data = c->in[0];
    wgnn_shape shape = {0};
    wgnn_lazy *place = address(c, wgnn_call_int(c, "batch_dims", 0), &data, &shape);
    return wgnn_lazy_reshape(wgnn_lazy_take(data, 1, place), &shape);
}

static wgnn_lazy *scatter_nd(wgnn_call *c) {
    wgnn_lazy *data = c->in[0];
    wgnn_shape shape = {0};
    wgnn_lazy *place = address(c, 0, &data, &shape);
    if (!wgnn_call_need_shape(c, "updates", c->in[2], &shape)) return data;
    wgnn_lazy *updates = wgnn_lazy_reshape(c->in[2], &WGNN_SHAPE(1, place->count, data->shape.dim[2]));
    return wgnn_lazy_reshape(wgnn_lazy_put(data, 1, place, updates, reduction(c)), &c->in[0]->shape);
}

static wgnn_lazy *tensor_scatter(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, -2), rank = c->in[0]->shape.rank;
    if (!wgnn_call_choice(c, "mode", "linear circular"))
        return wgnn_lazy_append(c->in[0], axis, c->in[1],
                                c->in[2] ? c->in[2] : wgnn_lazy_scalar(c->trace, WGNN_I32, 0));
    wgnn_lazy *place = wgnn_lazy_iota(c->trace, WGNN_I64, c->in[1]->shape.dim[axis], axis, rank);
    if (c->in[2]) place = wgnn_lazy_add(place, wgnn_lazy_align(c->in[2], 0, rank));
    place = wgnn_lazy_binary_scalar("mod", place, (double)c->in[0]->shape.dim[axis]);
    return wgnn_lazy_put(c->in[0], axis, place, c->in[1], NULL);
}

static wgnn_lazy *reverse_sequence(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const int rank = x->shape.rank, time = wgnn_call_axis(c, wgnn_call_int(c, "time_axis", 0), rank);
    wgnn_lazy *length = wgnn_lazy_align(c->in[1], wgnn_call_axis(c, wgnn_call_int(c, "batch_axis", 1), rank), rank);
    wgnn_lazy *step = wgnn_lazy_iota(c->trace, length->type, x->shape.dim[time], time, rank);
    wgnn_lazy *mirrored = wgnn_lazy_sub(wgnn_lazy_binary_scalar("sub", length, 1), step);
    return wgnn_lazy_take(x, time, wgnn_lazy_where(wgnn_lazy_compare("less", step, length), mirrored, step));
}

static wgnn_lazy *non_zero(wgnn_call *c) {
    wgnn_lazy *x = c->in[0]->shape.rank ? c->in[0] : wgnn_lazy_flat(c->in[0]);
    wgnn_lazy *positions = wgnn_lazy_positions(wgnn_lazy_cast(x, WGNN_BOOL));
    return wgnn_lazy_cast(wgnn_lazy_coordinates(positions, &x->shape), WGNN_I64);
}

static wgnn_lazy *compress(wgnn_call *c) {
    const bool flat = !wgnn_node_attribute(c->node, "axis");
    return wgnn_lazy_gather(flat ? wgnn_lazy_flat(c->in[0]) : c->in[0], flat ? 0 : wgnn_call_axis_attribute(c, 0),
                            wgnn_lazy_positions(c->in[1]));
}

const wgnn_op wgnn_ops_index[] = {
    {"Gather", 2, 2, "axis", gather},
    {"GatherElements", 2, 2, "axis", gather_elements},
    {"GatherND", 2, 2, "batch_dims", gather_nd},
    {"ScatterElements", 3, 3, "axis reduction", scatter_elements},
    {"ScatterND", 3, 3, "reduction", scatter_nd},
    {"TensorScatter", 2, 3, "axis mode", tensor_scatter},
    {"ReverseSequence", 2, 2, "batch_axis time_axis", reverse_sequence},
    {"NonZero", 1, 1, "", non_zero, .host_inputs = "0"},
    {"Compress", 2, 2, "axis", compress, .host_inputs = "1"},
    {0},
};
