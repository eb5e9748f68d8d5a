// Saying what a layer's dispatches compute, for `wgnn info --plan`.
#ifndef WGNN_GRAPH_DESCRIBE_H
#define WGNN_GRAPH_DESCRIBE_H

#include "graph/lazy.h"

// While x is being lowered: describes computing it or, if `copy`, copying it. The layer and the kernel are left NULL.
wgnn_status wgnn_describe_layer(const wgnn_lazy *x, bool copy, wgnn_arena *arena, const wgnn_dispatch_info **out,
                                wgnn_error *err);

#endif
