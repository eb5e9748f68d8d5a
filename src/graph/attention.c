// The attention primitive.
#include "graph/kernels.h"

static wgnn_status emit_attention(wgnn_emission *e) {
    const int last = e->in[1].shape.rank - 1;
    wgnn_attention_op op = {.q = e->in[0],
                            .k = wgnn_view_move_axis(&e->in[1], last, last - 1),
                            .v = e->in[2],
                            .out = e->out,
                            .params = *(const wgnn_attention_params *)e->self->params,
                            .half = e->half};
    for (size_t i = 3; i < e->self->arg_count; i++) *(e->in[i].type == WGNN_I32 ? &op.key_count : &op.bias) = e->in[i];
    return wgnn_plan_attention(e->plan, &op, e->err);
}

const wgnn_kernel wgnn_kernel_attention = {
    .layout = WGNN_LAYOUT_ROW_MAJOR, .makes_activation = true, .emit = emit_attention};

static wgnn_lazy *attention(const wgnn_attention_inputs *in, const wgnn_attention_params *params,
                            const wgnn_shape *shape) {
    wgnn_lazy *args[5] = {in->q, in->k, in->v, in->bias};
    size_t count = in->bias ? 4 : 3;
    if (in->key_count) args[count++] = wgnn_lazy_align(wgnn_lazy_flat(in->key_count), 0, shape->rank);
    return wgnn_lazy_kernel(&wgnn_kernel_attention, in->v->type, shape, args, count, params, sizeof *params);
}

// Splits the axis of heads in two, of which the first has `groups`. An x that broadcasts along it goes on doing so.
static wgnn_lazy *in_groups(wgnn_lazy *x, int64_t groups) {
    if (x->shape.rank < 3) return x;
    const int axis = x->shape.rank - 3;
    const int64_t heads = x->shape.dim[axis], first = wgnn_min(heads, groups);
    return wgnn_lazy_regroup(x, axis, 1, &WGNN_SHAPE(first, heads / first));
}

// How many times a view repeats each head of what it shows, as repeat_kv does.
static int64_t repeats(const wgnn_lazy *x) {
    while (x->kind == WGNN_LAZY_PERMUTE || x->kind == WGNN_LAZY_RESHAPE) {
        const wgnn_lazy *inner = x->arg[0];
        if (x->kind == WGNN_LAZY_RESHAPE && inner->kind == WGNN_LAZY_EXPAND) return inner->count / inner->arg[0]->count;
        x = inner;
    }
    return 1;
}

// How many neighbouring heads share their keys, where broadcasting does not say so already.
static int64_t group_size(const wgnn_attention_inputs *in, const wgnn_shape *shape) {
    const bool counts_by_head = shape->rank == 3 && in->key_count && in->key_count->count > 1;
    if (in->k->shape.rank < 3 || shape->rank == WGNN_MAX_RANK || counts_by_head) return 1;
    const int64_t heads = shape->dim[shape->rank - 3], own = in->k->shape.dim[in->k->shape.rank - 3];
    if (own < 2) return 1;
    if (own < heads) return heads / own;
    return heads % repeats(in->k) ? 1 : repeats(in->k);
}

wgnn_lazy *wgnn_lazy_attention(const wgnn_attention_inputs *in, const wgnn_attention_params *params,
                               const wgnn_shape *shape) {
    if (!wgnn_shape_count(shape) || !in->k->count) return attention(in, params, shape);
    const int64_t group = group_size(in, shape);
    if (group == 1) return attention(in, params, shape);
    const int axis = shape->rank - 3;
    const int64_t groups = shape->dim[axis] / group;
    wgnn_shape split = {.rank = shape->rank + 1};
    for (int i = 0; i < split.rank; i++) split.dim[i] = shape->dim[i > axis ? i - 1 : i];
    split.dim[axis] = groups;
    split.dim[axis + 1] = group;
    const wgnn_attention_inputs grouped = {.q = in_groups(in->q, groups),
                                           .k = in_groups(in->k, groups),
                                           .v = in_groups(in->v, groups),
                                           .bias = in->bias ? in_groups(in->bias, groups) : NULL,
                                           .key_count = in->key_count};
    wgnn_lazy *y = attention(&grouped, params, &split);
    return wgnn_lazy_reshape(y, shape);
}
