// Deciding which tensors share a dispatch, and in what layout and type each one is stored.
#ifndef WGNN_GRAPH_FUSE_H
#define WGNN_GRAPH_FUSE_H

#include "graph/kernels.h"

enum { WGNN_GROUP_VIEWS = 6 };

// One kernel, or none, with the elementwise calls that follow it. Only the root is stored. Reshapes and permutations
// may lie on the way from the kernel to the root: the dispatch undoes them on its output and on its operands.
typedef struct wgnn_group {
    wgnn_lazy *root, *kernel;
    int view_count;
    wgnn_lazy *views[WGNN_GROUP_VIEWS]; // The one nearest to the root comes first.
    wgnn_view layout;                   // A dense one for the root, which they can be undone on.
    int terms, operand_count;
    struct wgnn_group_operand {
        const wgnn_lazy *tensor;
        int depth;
    } operands[WGNN_EXPR_OPERANDS + 3];
    bool wide; // It keeps to f32.
} wgnn_group;

typedef struct wgnn_lowering {
    // Without a buffer, the layout that it would have by itself. In the end, where it is.
    wgnn_view view;
    bool placed; // The view was chosen by a reader: it is part of a concatenation, or an output.
    uint32_t uses;
    double oversize;          // 0 if it fits a binding; else how many times over it, or what it is made from, goes.
    struct wgnn_piece *piece; // The last that was cut from it.
    wgnn_lazy *reader;        // The last that uses it.
    struct wgnn_siblings *siblings; // The matmuls that read it, and could be one.
    bool feeds_others;              // Something that is not an elementwise call reads it.
    bool passes;                    // A reshape or permutation of something that could be computed in its place.
    bool precise;                   // It is stored in f32, whatever its arithmetic.
    bool large;                     // It may be beyond the range of f16, and so is precise. See graph/promotions.h.
    bool masked;                    // It may hold a mask of attention, and so is precise.
    bool after_int8;                // It comes from an int8 kernel.
    const wgnn_lazy *source;        // The kernel that it would like to be the epilogue of.
    wgnn_group *group;              // That it belongs to; before that is decided, that of its readers.
    int depth;                      // How many of the group's views lie between it and the root.
    bool alone;                     // Its readers are not all in one group.
    wgnn_term term;
    const wgnn_view *results; // Of a kernel with several.
} wgnn_lowering;

// `order` lists tensors after their arguments. Each has a lowering with `uses` set, and a root is `alone`.
wgnn_status wgnn_fuse(wgnn_trace *t, wgnn_lazy *const *order, size_t count);

// From a view in the shape of the tensors at `depth` to one in the shape of the deepest. False if strides cannot.
bool wgnn_group_inward(const wgnn_group *g, int depth, wgnn_view *v);
// A dense view of `shape` whose axes are in memory in the same order as those of `model`, which has the same rank.
wgnn_view wgnn_view_in_order_of(const wgnn_view *model, const wgnn_shape *shape);
// Whether arithmetic on x may be f16, and the type in which it is stored.
bool wgnn_lowering_is_half(const wgnn_lazy *x);
wgnn_dtype wgnn_lowering_storage(const wgnn_lazy *x);

// Tensors that a pass adds share the id of an old one, so it is their heights that put them in order. A pass that makes
// any tensor higher ends by calling this for all the old ones, in order.
void wgnn_restore_height(wgnn_lazy *x);

// The one tensor that reads x, or NULL.
static inline wgnn_lazy *only_reader(const wgnn_lazy *x) { return x->lowering->uses == 1 ? x->lowering->reader : NULL; }

static inline bool wgnn_lazy_is_view(const wgnn_lazy *x) {
    return x->kind >= WGNN_LAZY_RESHAPE && x->kind <= WGNN_LAZY_EXPAND;
}

#endif
