// Computing in pieces what would not fit in one of the adapter's bindings: the first step of lowering.
#ifndef WGNN_GRAPH_SPLIT_H
#define WGNN_GRAPH_SPLIT_H

#include "graph/lazy.h"

// Takes and changes tensors as the functions of graph/weights.h do. What it cannot split is refused later.
bool wgnn_split_oversized(wgnn_lazy *const *order, size_t count);

#endif
