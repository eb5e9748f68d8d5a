// Merging products by concatenating their weights, which is done once, as the model loads:
//     matmul(x, Wq), matmul(x, Wk), ...      slices of matmul(x, [Wq Wk ...]), whose tiles fill the GPU better
//     conv1x1(a, U) + conv1x1(b, V)          conv1x1([a b], [U V]), so that neither result is stored
// The second ends the first block of each stage of a ResNet.
#include "graph/patterns.h"
#include "graph/siblings.h"
#include "graph/weights.h"

// Merging comes after oversized tensors have been split, so it must not make one.
static bool has_room(const wgnn_trace *t, int64_t elements) {
    return elements <= WGNN_MAX_ELEMENTS && (uint64_t)elements * sizeof(float) <= t->caps->adapter.max_tensor_bytes;
}

static bool is_product_with_weights(const wgnn_lazy *y) {
    if (!is_kernel(y, &wgnn_kernel_matmul) || y->constant) return false;
    const wgnn_lazy *w = y->arg[1];
    return w->constant && w->shape.rank == 2 && row_length(w) % 8 == 0 &&
           has_room(y->trace, WGNN_MOST_SIBLINGS * wgnn_max(y->count, w->count));
}

static bool match(const wgnn_lazy *a, const wgnn_lazy *b) {
    return wgnn_can_be_siblings(a, b) && a->arg[1]->type == b->arg[1]->type;
}

static wgnn_lazy *side_by_side(wgnn_lazy *const *parts, int count, const wgnn_shape *shape) {
    wgnn_lazy *weights[WGNN_MOST_SIBLINGS] = {0};
    for (int i = 0; i < count; i++) weights[i] = parts[i]->arg[1];
    wgnn_lazy *args[] = {parts[0]->arg[0], wgnn_lazy_concat(weights, (size_t)count, 1)};
    wgnn_lazy *all = wgnn_lazy_new(parts[0]->trace, WGNN_LAZY_KERNEL, parts[0]->type, shape, args, 2);
    if (!all) return NULL;
    all->kernel = &wgnn_kernel_matmul;
    all->activation = true;
    all->keep_f32 = parts[0]->keep_f32;
    return all;
}

// A 1x1 convolution of any stride, and any bias, that nothing but their sum with another reads.
typedef struct summand {
    wgnn_lazy *conv, *bias;
} summand;

static bool is_summand(wgnn_lazy *x, const wgnn_lazy *sum, summand *out) {
    const bool biased = is_call(x, "add") && x->arg[1]->constant;
    *out = (summand){biased ? x->arg[0] : x, biased ? x->arg[1] : NULL};
    const wgnn_lazy *conv = out->conv;
    if (!is_kernel(conv, &wgnn_kernel_conv)) return false;
    const bool merged_already = !conv->lowering;
    if (merged_already || !only_reader(x) || !only_reader(conv)) return false;
    if (conv->constant || !conv->arg[1]->constant || conv->keep_f32 || x->keep_f32) return false;
    const wgnn_conv_params *p = conv->params;
    const wgnn_lazy *input = conv->arg[0];
    bool fits = !p->transposed && p->groups == 1 && input->kind != WGNN_LAZY_DEVICE && input->shape.dim[1] % 8 == 0;
    for (int i = 0; i < p->window.rank; i++) {
        const wgnn_window_axis *a = &p->window.axis[i];
        fits &= a->size == 1 && !a->pad_before && (conv->shape.dim[2 + i] - 1) * a->stride < input->shape.dim[2 + i];
    }
    return fits && conv->type == sum->type && wgnn_shape_equal(&conv->shape, &sum->shape);
}

// The pixels that the convolution reads. Those of a strided one are copied as soon as they can be, beside other work.
static wgnn_lazy *pixels_of(const wgnn_lazy *conv) {
    const wgnn_window *window = &((const wgnn_conv_params *)conv->params)->window;
    wgnn_lazy *input = conv->arg[0], *x = input;
    for (int i = 0; i < window->rank; i++) {
        x = wgnn_lazy_slice(x, 2 + i, 0, conv->shape.dim[2 + i], window->axis[i].stride);
        x->id = input->id;
    }
    if (x == input) return x;
    x = wgnn_lazy_call("same", x->type, x, NULL, NULL);
    x->id = input->id;
    x->layer = conv->layer;
    return x;
}

static bool merge_sum(wgnn_lazy *y) {
    summand s[2];
    if (!is_call(y, "add") || y->keep_f32 || !is_summand(y->arg[0], y, &s[0]) || !is_summand(y->arg[1], y, &s[1]))
        return false;
    wgnn_lazy *weights[] = {s[0].conv->arg[1], s[1].conv->arg[1]};
    // At worst both inputs are copied, which is then no more than storing one result.
    const bool pays = weights[0]->shape.dim[1] + weights[1]->shape.dim[1] <= y->shape.dim[1];
    if (!pays || weights[0]->type != weights[1]->type) return false;
    if (!has_room(y->trace, wgnn_max(y->count, weights[0]->count + weights[1]->count))) return false;

    wgnn_conv_params p = {.window = {.rank = y->shape.rank - 2}, .groups = 1};
    for (int i = 0; i < p.window.rank; i++)
        p.window.axis[i] = (wgnn_window_axis){.size = 1, .stride = 1, .dilation = 1};
    wgnn_lazy *inputs = wgnn_lazy_concat((wgnn_lazy *[]){pixels_of(s[0].conv), pixels_of(s[1].conv)}, 2, 1);
    wgnn_lazy *conv = wgnn_lazy_conv(inputs, wgnn_lazy_concat(weights, 2, 1), &p, &y->shape);
    wgnn_lazy *bias = s[0].bias ? wgnn_lazy_cast(s[0].bias, WGNN_F32) : wgnn_lazy_scalar(y->trace, WGNN_F32, 0);
    if (s[1].bias) bias = wgnn_lazy_add(bias, wgnn_lazy_cast(s[1].bias, WGNN_F32));
    if (y->trace->status) return false;
    inputs->id = conv->id = y->id;
    inputs->layer = conv->layer = s[0].conv->layer;
    y->arg[0] = conv;
    y->arg[1] = bias;
    return true;
}

bool wgnn_merge_products(wgnn_lazy *const *order, size_t count) {
    if (!count || !order[0]->trace->rewrites) return false;
    // What is made here is given an id, so a rewrite must not put an old tensor in its place.
    wgnn_trace *t = order[0]->trace;
    t->rewrites = false;
    // A decoder's prompts share their weights with the matrix-vector kernel.
    const wgnn_sibling_rule rule = {is_product_with_weights, match, side_by_side};
    bool changed = !t->decodes && wgnn_join_siblings(order, count, &rule);
    for (size_t i = 0; i < count; i++) changed |= merge_sum(order[i]);
    for (size_t i = 0; changed && i < count; i++) wgnn_restore_height(order[i]);
    t->rewrites = true;
    return changed;
}
