// Computing small tensors on the host: shape arithmetic, and the few numbers that prepare a layer's parameters.
#ifndef WGNN_GRAPH_FOLD_H
#define WGNN_GRAPH_FOLD_H

#include "graph/lazy.h"

// Anything larger is left to the GPU, even if it is constant.
enum { WGNN_FOLD_ELEMENTS = 4096 };

// Whether the host could compute x from the values of its arguments.
bool wgnn_fold_possible(const wgnn_lazy *x);
// Makes x a host tensor. That has to be possible, and its arguments have to be host tensors.
void wgnn_fold(wgnn_lazy *x);
void wgnn_fold_to(wgnn_lazy *x, const void *data);
// In an array, replaces the element `into` by function(the element `other`, itself).
void wgnn_fold_combine(const char *function, void *data, wgnn_dtype type, size_t into, size_t other);

// A dense view of a host tensor, broadcast to a shape, and where it keeps the element with a row-major index.
wgnn_view wgnn_fold_view(const wgnn_lazy *x, const wgnn_shape *shape);
size_t wgnn_fold_place(const wgnn_view *v, int64_t index);

#endif
