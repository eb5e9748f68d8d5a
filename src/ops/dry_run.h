// Finding, without a device or inputs, the nodes that would fail a model's first run.
#ifndef WGNN_OPS_DRY_RUN_H
#define WGNN_OPS_DRY_RUN_H

#include "graph/network.h"

// Gives each such node its reason in `unsupported`. With `fixed_sizes`, the sizes that the inputs declare are binding,
// and a network that is invalid at those sizes fails.
wgnn_status wgnn_dry_run(wgnn_network *network, bool fixed_sizes, wgnn_error *err);

#endif
