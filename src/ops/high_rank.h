// Tensors of more than WGNN_MAX_RANK axes, inside a graph.
#ifndef WGNN_OPS_HIGH_RANK_H
#define WGNN_OPS_HIGH_RANK_H

#include "ops/op.h"

// Runs a node that reads or makes such a tensor, in place of its operator. NULL for any other node.
wgnn_lazy *wgnn_call_high_rank(wgnn_call *c);

#endif
