// Recognising rotary position embedding as Transformers spells it, so that it is one dispatch, or part of an append.
#include "graph/decoding.h"
#include "graph/patterns.h"

// If x is `count` features of a tensor from `start` on, gives that tensor.
static wgnn_lazy *sliced_from(const wgnn_lazy *x, int64_t start, int64_t count) {
    const bool fits = x && x->kind == WGNN_LAZY_SLICE && x->shape.rank == 4 && x->axis == 3 && x->step == 1;
    return fits && x->start == start && x->shape.dim[3] == count ? x->arg[0] : NULL;
}

static bool joins_two_along_features(const wgnn_lazy *x) {
    return x->kind == WGNN_LAZY_CONCAT && x->shape.rank == 4 && x->axis == 3 && x->arg_count == 2;
}

// If y is concat(-second half of x, first half of x), gives x.
static wgnn_lazy *half_turned(const wgnn_lazy *y) {
    if (!joins_two_along_features(y) || !is_call(y->arg[0], "neg")) return NULL;
    const int64_t half = y->shape.dim[3] / 2;
    wgnn_lazy *x = sliced_from(y->arg[1], 0, half);
    return x && x->shape.dim[3] == 2 * half && sliced_from(y->arg[0]->arg[0], half, half) == x ? x : NULL;
}

// x * cosine + half_turned(x) * sine, where `straight` and `across` are the two products.
static wgnn_lazy *rotation(const wgnn_lazy *straight, const wgnn_lazy *across) {
    if (!is_call(straight, "mul") || !is_call(across, "mul")) return NULL;
    for (int side = 0; side < 2; side++) {
        wgnn_lazy *x = half_turned(across->arg[side]), *sine = across->arg[1 - side];
        if (!x || (straight->arg[0] != x && straight->arg[1] != x)) continue;
        wgnn_lazy *cosine = straight->arg[straight->arg[0] == x];
        const bool full_width = sine->shape.rank && sine->shape.dim[sine->shape.rank - 1] == x->shape.dim[3];
        if (!full_width || !wgnn_shape_equal(&cosine->shape, &sine->shape)) continue;
        if (!wgnn_shape_equal(&straight->shape, &x->shape)) continue;
        return wgnn_lazy_rotate(x, cosine, sine, &(wgnn_rotation){.features = x->shape.dim[3]});
    }
    return NULL;
}

// The first features are turned, and joined to the rest again.
static wgnn_lazy *partial_rotation(const wgnn_lazy *y) {
    const wgnn_lazy *turned = y->arg[0];
    if (!is_kernel(turned, &wgnn_kernel_rotate)) return NULL;
    const int64_t first = turned->shape.dim[3];
    wgnn_lazy *x = sliced_from(turned->arg[0], 0, first);
    if (!x || sliced_from(y->arg[1], first, x->shape.dim[3] - first) != x) return NULL;
    return wgnn_lazy_rotate(x, turned->arg[1], turned->arg[2], turned->params);
}

wgnn_lazy *wgnn_rewrite_rotary(wgnn_lazy *y) {
    if (joins_two_along_features(y)) return partial_rotation(y);
    if (is_call(y, "add")) {
        wgnn_lazy *turned = rotation(y->arg[0], y->arg[1]);
        return turned ? turned : rotation(y->arg[1], y->arg[0]);
    }
    // The angles are an outer product of frequencies and positions. As a matmul's result they could be stored in f16.
    const bool of_positions = is_kernel(y, &wgnn_kernel_matmul) && !y->arg[0]->activation && !y->arg[1]->activation;
    const bool outer = of_positions && y->arg[0]->shape.dim[y->arg[0]->shape.rank - 1] == 1;
    return outer ? wgnn_lazy_mul(y->arg[0], y->arg[1]) : NULL;
}
