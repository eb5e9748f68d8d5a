// Building a network from one of ONNX Runtime's graphs.
#ifndef WGNN_ORT_IMPORT_H
#define WGNN_ORT_IMPORT_H

#include "graph/network.h"
#include "ort/api.h"

// A node of the outermost graph.
typedef struct wgnn_ort_node {
    const OrtNode *theirs;
    wgnn_node *node;
    uint32_t first;     // The nodes of its subgraphs have the ids from this up to its own.
    wgnn_value **reads; // Its inputs, of which some may be NULL, and then what its subgraphs capture.
    size_t read_count;
} wgnn_ort_node;

typedef struct wgnn_ort_graph {
    wgnn_network network; // Its inputs are the values that are neither computed nor constant, in the order of use.
    wgnn_ort_node *nodes; // In an order in which they can run.
    size_t count;
} wgnn_ort_graph;

// Without `copy_weights` the network lasts no longer than the graph. A value is `declared` if it is a tensor of a type
// and a rank that wgnn can take or give. *out starts as all zeros; free its network after a failure too.
wgnn_status wgnn_ort_import(const OrtGraph *graph, bool copy_weights, wgnn_ort_graph *out, wgnn_error *err);

#endif
