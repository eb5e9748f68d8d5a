// Tracing with one symbolic size, so that a decoder's step is one plan for a whole range of cache lengths.
//
// The size n is known to lie in [least, most], and is a number on the device. The graph is traced for n = most, and a
// tensor that depends on n says how:
//  - An axis may be variable: its true size is a + b n. The valid elements come first, and the rest is padding that
//    holds anything. Since the size is linear, the shape at n = least tells a and b.
//  - A small integer tensor, such as a Shape, may have values that are linear in n. The host knows them at both ends.
//
// An operator with such an input goes through a rule, which has to prove the result right for every n in the range.
// Most rules run the operator itself a second time, on the shapes at n = least, and check that padding only meets
// padding. Those that look along a variable axis mask it first. So
//     softmax(q k') with k = Concat(past, new)
// becomes an append to the cache and a softmax limited to n + 1 keys. A comparison that comes out the same at both ends
// is a constant. Where there is no rule, or a rule cannot prove its case, the trace fails, and the caller plans for the
// one length instead. Nothing is ever inferred from the lengths seen so far.
#ifndef WGNN_OPS_SYMBOLIC_H
#define WGNN_OPS_SYMBOLIC_H

#include "ops/op.h"

enum { WGNN_LEAST, WGNN_MOST, WGNN_ENDS };

typedef struct wgnn_symbol {
    int64_t at[WGNN_ENDS]; // The two differ.
    wgnn_lazy *value;      // An int32 scalar.
    struct wgnn_length *lengths;
} wgnn_symbol;

typedef struct wgnn_symbolic {
    wgnn_shape least;             // Its shape at n = least.
    wgnn_lazy *values[WGNN_ENDS]; // Host tensors, if its values are linear in n. Its shape is then fixed.
    wgnn_lazy *cache;             // If it is the start of a cache with room to append to.
} wgnn_symbolic;

// Gives x with that dependence on n, or with none if `s` shows none.
wgnn_lazy *wgnn_symbolic_mark(wgnn_lazy *x, wgnn_symbolic s);
// A tensor whose values go from one host tensor to the other.
wgnn_lazy *wgnn_symbolic_linear(const wgnn_symbol *n, wgnn_lazy *least, wgnn_lazy *most);
// In place of wgnn_call_run.
void wgnn_symbolic_run(wgnn_call *c, wgnn_symbol *n);

// For the rules.
static inline const wgnn_shape *wgnn_shape_at(const wgnn_lazy *x, int end) {
    return end == WGNN_LEAST && x->symbolic ? &x->symbolic->least : &x->shape;
}
static inline bool wgnn_axis_varies(const wgnn_lazy *x, int axis) {
    return x->symbolic && x->symbolic->least.dim[axis] != x->shape.dim[axis];
}
uint32_t wgnn_variable_axes(const wgnn_lazy *x);  // As bits. x may be NULL.
wgnn_lazy *wgnn_values_at(wgnn_lazy *x, int end); // x itself unless its values are linear.
// The int32 scalar that goes from one number to the other. Equal arguments give the same tensor.
wgnn_lazy *wgnn_symbol_length(wgnn_symbol *n, int64_t least, int64_t most);
static inline wgnn_lazy *wgnn_axis_length(wgnn_symbol *n, const wgnn_lazy *x, int axis) {
    return wgnn_symbol_length(n, wgnn_shape_at(x, WGNN_LEAST)->dim[axis], x->shape.dim[axis]);
}
wgnn_lazy *wgnn_symbolic_refuse(wgnn_call *c);
// Runs the operator on padded tensors, and marks its outputs with the shapes that it gives at n = least.
void wgnn_symbolic_run_padded(wgnn_call *c, const wgnn_symbol *n);

typedef void wgnn_symbolic_rule(wgnn_call *c, wgnn_symbol *n);
wgnn_symbolic_rule *wgnn_symbolic_rule_for(const wgnn_op *op); // NULL if there is none.
wgnn_symbolic_rule wgnn_symbolic_concat, wgnn_symbolic_attention, wgnn_symbolic_group_query, wgnn_symbolic_multi_head;

#endif
