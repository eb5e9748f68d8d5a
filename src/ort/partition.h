// Choosing the groups of a graph's nodes that wgnn runs, each as one model.
#ifndef WGNN_ORT_PARTITION_H
#define WGNN_ORT_PARTITION_H

#include "ort/import.h"

typedef struct wgnn_ort_partition {
    uint32_t *groups; // For each node, a number from 1, or 0 if it is left. Then its `unsupported` says why.
    uint32_t group_count;
    bool whole; // One group has every node.
    bool heavy; // A group has a convolution, a matmul or the like.
} wgnn_ort_partition;

// The result belongs to the graph's network.
wgnn_status wgnn_ort_partition_graph(wgnn_ort_graph *graph, wgnn_ort_partition *out, wgnn_error *err);

#endif
