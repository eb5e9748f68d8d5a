// Swin shifts its windows by rolling two axes, each of which is a concatenation of two slices, and cuts the windows out
// with reshapes and a permutation. That is a copy for each step, though every step only moves whole rows of channels.
// So the steps are applied to the rows' numbers instead, once, and a single gather moves the rows.
#include "graph/indexing.h"
#include "graph/patterns.h"

enum { MOST_STEPS = 10 };

// If x is another tensor rolled along an axis but the last, gives that tensor.
static wgnn_lazy *before_roll(const wgnn_lazy *x) {
    if (x->kind != WGNN_LAZY_CONCAT || x->arg_count != 2 || x->axis == x->shape.rank - 1) return NULL;
    const wgnn_lazy *tail = x->arg[0], *head = x->arg[1];
    if (tail->kind != WGNN_LAZY_SLICE || head->kind != WGNN_LAZY_SLICE || tail->arg[0] != head->arg[0]) return NULL;
    const bool along = tail->axis == x->axis && head->axis == x->axis && tail->step == 1 && head->step == 1;
    const bool swapped = head->start == 0 && tail->start == head->shape.dim[x->axis];
    return along && swapped && x->count == tail->arg[0]->count ? tail->arg[0] : NULL;
}

static bool gathers_rows(const wgnn_lazy *x) {
    return is_kernel(x, &wgnn_kernel_take) && x->shape.rank == 2 && *(const int *)x->params == 0 &&
           x->arg[1]->constant && row_length(x->arg[1]) == 1 && row_length(x->arg[0]) == row_length(x);
}

// The tensor whose rows x only rearranges in one step, or NULL.
static wgnn_lazy *before_step(const wgnn_lazy *x) {
    const int last = x->shape.rank - 1;
    if (x->kind == WGNN_LAZY_RESHAPE) return row_length(x->arg[0]) == row_length(x) ? x->arg[0] : NULL;
    if (x->kind == WGNN_LAZY_PERMUTE) return x->axes[last] == last ? x->arg[0] : NULL;
    return gathers_rows(x) ? x->arg[0] : before_roll(x);
}

// Where each row of x is in the tensor `steps` before it, in x's shape with a last axis of 1.
static wgnn_lazy *row_numbers(const wgnn_lazy *x, int steps) {
    wgnn_shape shape = x->shape;
    shape.dim[shape.rank - 1] = 1;
    if (!steps) return wgnn_lazy_reshape(wgnn_lazy_iota(x->trace, WGNN_I32, wgnn_shape_count(&shape), 0, 1), &shape);
    wgnn_lazy *numbers = row_numbers(before_step(x), steps - 1);
    if (x->kind == WGNN_LAZY_RESHAPE) return wgnn_lazy_reshape(numbers, &shape);
    if (x->kind == WGNN_LAZY_PERMUTE) return wgnn_lazy_permute(numbers, x->axes);
    if (x->kind == WGNN_LAZY_KERNEL) return wgnn_lazy_pick(numbers, 0, x->arg[1]);
    wgnn_lazy *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = wgnn_lazy_slice(numbers, x->axis, x->arg[i]->start, x->arg[i]->shape.dim[x->axis], 1);
    return wgnn_lazy_concat(parts, 2, x->axis);
}

wgnn_lazy *wgnn_rewrite_rows(wgnn_lazy *y) {
    enum { SHORTEST_ROW = 8, MOST_ROWS = 1 << 18 }; // The host has to number them.
    // One roll alone may be of an image with its channels first, whose rows do not lie together.
    const wgnn_lazy *rolled = before_roll(y);
    const bool second_roll = rolled && before_roll(rolled);
    const bool after_permuting = y->kind == WGNN_LAZY_RESHAPE && y->arg[0]->kind == WGNN_LAZY_PERMUTE;
    if ((!second_roll && !after_permuting) || y->constant || row_length(y) < SHORTEST_ROW) return NULL;
    if (y->count / row_length(y) > MOST_ROWS) return NULL;
    wgnn_lazy *source = y;
    int steps = 0;
    bool saves_a_copy = second_roll;
    for (; steps < MOST_STEPS && before_step(source); steps++) {
        saves_a_copy |= gathers_rows(source);
        source = before_step(source);
    }
    if (!saves_a_copy || source->count / row_length(y) > MOST_ROWS) return NULL;
    wgnn_lazy *numbers = row_numbers(y, steps);
    numbers = wgnn_lazy_reshape(numbers, &WGNN_SHAPE(numbers->count, 1));
    wgnn_lazy *rows = wgnn_lazy_reshape(source, &WGNN_SHAPE(source->count / row_length(y), row_length(y)));
    return wgnn_lazy_reshape(wgnn_lazy_pick(rows, 0, numbers), &y->shape);
}
