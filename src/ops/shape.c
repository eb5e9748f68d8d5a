// Operators that rearrange elements by strides alone.
#include "ops/op.h"

static wgnn_lazy *reshape(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_shape asked = wgnn_call_shape(c, wgnn_lazy_ints(c->in[1]));
    const bool keep_zeros = wgnn_call_int(c, "allowzero", 0);
    wgnn_shape shape = asked;
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dim[i] == 0 && !keep_zeros && i < x->shape.rank) shape.dim[i] = x->shape.dim[i];
        if (shape.dim[i] == -1 && open < 0) shape.dim[open = i] = 1;
    }
    const int64_t known = wgnn_shape_count(&shape);
    if (open >= 0 && known > 0) shape.dim[open] = x->count / known;
    return wgnn_lazy_reshape(x, wgnn_shape_count(&shape) == x->count ? &shape : &asked);
}

static wgnn_lazy *flatten(wgnn_call *c) {
    const int rank = c->in[0]->shape.rank;
    const int axis = wgnn_call_int(c, "axis", 1) == rank ? rank : wgnn_call_axis_attribute(c, 1);
    return wgnn_lazy_reshape(c->in[0], &WGNN_SHAPE(wgnn_shape_product(&c->in[0]->shape, 0, axis),
                                                   wgnn_shape_product(&c->in[0]->shape, axis, rank)));
}

static wgnn_lazy *squeeze(wgnn_call *c) {
    const wgnn_shape *from = &c->in[0]->shape;
    const uint32_t axes = wgnn_call_axes(c, wgnn_lazy_ints(c->in[1]), from->rank);
    wgnn_shape shape = {0};
    for (int i = 0; i < from->rank; i++) {
        if (axes >> i & 1 && from->dim[i] != 1)
            return wgnn_call_invalid(c, "axis %d of %s does not have the size 1", i, wgnn_shape_text(from).text);
        const bool dropped = axes ? axes >> i & 1 : from->dim[i] == 1;
        if (!dropped) shape.dim[shape.rank++] = from->dim[i];
    }
    return wgnn_lazy_reshape(c->in[0], &shape);
}

static wgnn_lazy *unsqueeze(wgnn_call *c) {
    const wgnn_ints list = wgnn_lazy_ints(c->in[1]);
    wgnn_shape shape = {.rank = c->in[0]->shape.rank + list.count};
    const uint32_t axes = wgnn_call_axes(c, list, shape.rank);
    WGNN_CALL_CHECK(c);
    for (int i = 0, old = 0; i < shape.rank; i++) shape.dim[i] = axes >> i & 1 ? 1 : c->in[0]->shape.dim[old++];
    return wgnn_lazy_reshape(c->in[0], &shape);
}

static wgnn_lazy *transpose(wgnn_call *c) {
    const int rank = c->in[0]->shape.rank;
    const wgnn_ints order = wgnn_call_ints(c, "perm");
    if (order.count && order.count != rank)
        return wgnn_call_invalid(c, "perm has %d axes but the input %d", order.count, rank);
    wgnn_call_axes(c, order, rank);
    WGNN_CALL_CHECK(c);
    int axes[WGNN_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) axes[i] = order.count ? wgnn_call_axis(c, order.at[i], rank) : rank - 1 - i;
    return wgnn_lazy_permute(c->in[0], axes);
}

static wgnn_lazy *expand(wgnn_call *c) {
    wgnn_shape shape = wgnn_call_shape(c, wgnn_lazy_ints(c->in[1]));
    wgnn_shape_broadcast(&c->in[0]->shape, &shape, &shape);
    return wgnn_lazy_expand(c->in[0], &shape);
}

static wgnn_lazy *tile(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_ints repeats = wgnn_lazy_ints(c->in[1]);
    if (repeats.count != x->shape.rank)
        return wgnn_call_invalid(c, "there are %d repeats for %d axes", repeats.count, x->shape.rank);
    for (int i = 0; i < repeats.count && !c->trace->status; i++) {
        const int64_t before = wgnn_shape_product(&x->shape, 0, i),
                      after = wgnn_shape_product(&x->shape, i, x->shape.rank);
        if (repeats.at[i] == 1) continue;
        wgnn_shape shape = x->shape;
        x = wgnn_lazy_expand(wgnn_lazy_reshape(x, &WGNN_SHAPE(before, 1, after)),
                             &WGNN_SHAPE(before, repeats.at[i], after));
        WGNN_CALL_CHECK(c);
        if (repeats.at[i] > INT32_MAX || shape.dim[i] > INT32_MAX) return wgnn_call_invalid(c, "a repeat is too large");
        shape.dim[i] *= repeats.at[i];
        x = wgnn_lazy_reshape(x, &shape);
    }
    return x;
}

static int64_t position(int64_t index, int64_t size, int64_t least, int64_t most) {
    return wgnn_min(wgnn_max(index < 0 ? index + size : index, least), most);
}

static wgnn_lazy *slice(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_ints starts = wgnn_lazy_ints(c->in[1]), ends = wgnn_lazy_ints(c->in[2]);
    const wgnn_ints axes = wgnn_lazy_ints(c->in[3]), steps = wgnn_lazy_ints(c->in[4]);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        return wgnn_call_invalid(c, "its starts, ends, axes and steps differ in length");
    wgnn_call_axes(c, axes, x->shape.rank);
    for (int i = 0; i < starts.count && !c->trace->status; i++) {
        const int axis = wgnn_call_axis(c, axes.count ? axes.at[i] : i, x->shape.rank);
        const int64_t size = x->shape.dim[axis];
        const int64_t step = steps.count ? wgnn_min(wgnn_max(steps.at[i], -INT32_MAX), INT32_MAX) : 1;
        if (!step) return wgnn_call_invalid(c, "a step is 0");
        const int64_t last = step > 0 ? size : size - 1;
        // Exporters write the largest integer for "no end" in either direction, and ONNX Runtime takes it so.
        const bool to_the_front = step < 0 && (ends.at[i] == INT64_MAX || ends.at[i] == INT32_MAX);
        const int64_t start = position(starts.at[i], size, 0, last),
                      end = to_the_front ? -1 : position(ends.at[i], size, step > 0 ? 0 : -1, last);
        const int64_t length = wgnn_max(step > 0 ? end - start : start - end, 0);
        x = wgnn_lazy_slice(x, axis, start, wgnn_ceil_div(length, step > 0 ? step : -step), step);
    }
    return x;
}

static wgnn_lazy *split(wgnn_call *c) {
    const int axis = wgnn_call_axis_attribute(c, 0);
    const wgnn_ints sizes = wgnn_lazy_ints(c->in[1]);
    const int64_t size = c->in[0]->shape.dim[axis];
    const int64_t parts = sizes.count ? sizes.count : wgnn_call_int(c, "num_outputs", (int64_t)c->node->out_count);
    if (parts < wgnn_max((int64_t)c->node->out_count, 1))
        return wgnn_call_invalid(c, "it has %zu outputs but %" PRId64 " parts", c->node->out_count, parts);
    if (!wgnn_trace_work(c->trace, parts, WGNN_WORK_LIST)) return c->in[0];
    int64_t start = 0;
    for (int64_t i = 0; i < parts; i++) {
        const int64_t length = sizes.count ? sizes.at[i] : wgnn_min(wgnn_ceil_div(size, parts), size - start);
        wgnn_lazy *part = wgnn_call_part(c, axis, &start, length, i == parts - 1);
        WGNN_CALL_CHECK(c);
        if (i < (int64_t)c->node->out_count) c->out[i] = part;
    }
    return c->out[0];
}

static wgnn_lazy *concat(wgnn_call *c) {
    int rank = 0; // Exporters give an empty part one axis, whatever the others have.
    for (size_t i = 0; i < c->node->in_count; i++) rank = (int)wgnn_max(rank, c->in[i]->shape.rank);
    const int axis = wgnn_call_axis(c, wgnn_call_int(c, "axis", 1), rank);
    return wgnn_lazy_concat(c->in, c->node->in_count, axis);
}

static int64_t block_size(wgnn_call *c, bool spatial) {
    const int64_t block = wgnn_call_int(c, "blocksize", 0), *size = c->in[0]->shape.dim;
    if (!wgnn_call_need_rank(c, "the input", c->in[0], 4, 4)) return 1;
    if (block > 0 && block <= INT16_MAX) {
        const bool divides_image = size[2] % block == 0 && size[3] % block == 0;
        if (spatial ? divides_image : size[1] % (block * block) == 0) return block;
    }
    wgnn_call_invalid(c, "blocks of %" PRId64 " do not divide %s", block, wgnn_shape_text(&c->in[0]->shape).text);
    return 1;
}

static wgnn_lazy *depth_to_space(wgnn_call *c) {
    const int64_t b = block_size(c, false), *size = c->in[0]->shape.dim, channels = size[1] / (b * b);
    const bool channels_first = wgnn_call_choice(c, "mode", "DCR CRD");
    wgnn_lazy *y =
        wgnn_lazy_regroup(c->in[0], 1, 1, channels_first ? &WGNN_SHAPE(channels, b, b) : &WGNN_SHAPE(b, b, channels));
    y = wgnn_lazy_permute(y, channels_first ? (int[]){0, 1, 4, 2, 5, 3} : (int[]){0, 3, 4, 1, 5, 2});
    return wgnn_lazy_merge(wgnn_lazy_merge(y, 4, 2), 2, 2);
}

static wgnn_lazy *space_to_depth(wgnn_call *c) {
    const int64_t b = block_size(c, true), *size = c->in[0]->shape.dim;
    wgnn_lazy *y = wgnn_lazy_regroup(c->in[0], 2, 2, &WGNN_SHAPE(size[2] / b, b, size[3] / b, b));
    const bool channels_first = wgnn_call_choice(c, "mode", "DCR CRD");
    y = wgnn_lazy_permute(y, channels_first ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4});
    return wgnn_lazy_merge(y, 1, 3);
}

const wgnn_op wgnn_ops_shape[] = {
    {"Reshape", 2, 2, "allowzero", reshape, .host_inputs = "1"},
    {"Flatten", 1, 1, "axis", flatten},
    {"Squeeze", 1, 2, "", squeeze, .host_inputs = "1"},
    {"Unsqueeze", 2, 2, "", unsqueeze, .host_inputs = "1"},
    {"Transpose", 1, 1, "perm", transpose},
    {"Expand", 2, 2, "", expand, .host_inputs = "1"},
    {"Tile", 2, 2, "", tile, .host_inputs = "1"},
    {"Slice", 3, 5, "", slice, .host_inputs = "1234"},
    {"Split", 1, 2, "axis num_outputs", split, .host_inputs = "1"},
    {"Concat", 1, WGNN_ANY_COUNT, "axis", concat},
    {"DepthToSpace", 1, 1, "blocksize mode", depth_to_space},
    {"SpaceToDepth", 1, 1, "blocksize mode", space_to_depth},
    {0},
};
