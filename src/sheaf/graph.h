// The host's copy of a sheaf's structure: checked, and in the form that the kernels read.
#ifndef WGNN_SHEAF_GRAPH_H
#define WGNN_SHEAF_GRAPH_H

#include "base/memory.h"
#include "kernels/sheaf/sheaf.h"
#include "wgnn/sheaf.h"

// States and map values are not here: they are the bulk, and live on the device alone.
typedef struct wgnn_sheaf_graph {
    wgnn_sheaf_tables on_device;
    wgnn_arena arena;
    size_t map_count, value_count, index_count;
    uint32_t *node_starts; // The first row of each state, and one more.
    uint32_t *end_starts;  // Likewise for each node's part of
    uint32_t *end_edges;   // the edges at all the nodes.
    wgnn_edge_row *edges;
    float *weights;
    wgnn_sheaf_map *maps; // With `indices`, as they were given.
    uint32_t *indices;
    wgnn_map_row *map_rows;
    WGNN_LIST(uint32_t) tables;
} wgnn_sheaf_graph;

// Whether the counts are within limits and the arrays that they need are there.
wgnn_status wgnn_sheaf_desc_check(const wgnn_sheaf_desc *d, wgnn_error *err);
// Call wgnn_sheaf_graph_free after a failure too.
wgnn_status wgnn_sheaf_graph_build(wgnn_device *dev, const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err);
void wgnn_sheaf_graph_free(wgnn_sheaf_graph *g);

// `first` is the number of the first weight or value given, for the message.
wgnn_status wgnn_sheaf_check_weights(const float *weights, size_t first, size_t count, wgnn_error *err);
wgnn_status wgnn_sheaf_check_values(const wgnn_sheaf_graph *g, const float *values, size_t first, size_t count,
                                    wgnn_error *err);
// Checks the maps and adds their rows and entries. The edges are in place already, so that a message can name one.
wgnn_status wgnn_sheaf_maps_build(const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err);
size_t wgnn_sheaf_map_holding(const wgnn_sheaf_graph *g, size_t value);

// These move map values, whichever banks they lie in.
wgnn_status wgnn_sheaf_values_write(const wgnn_sheaf_graph *g, size_t first, const float *values, size_t count,
                                    wgnn_error *err);
wgnn_status wgnn_sheaf_values_read(wgnn_device *dev, const wgnn_sheaf_graph *g, size_t first, float *values,
                                   size_t count, wgnn_error *err);

// An upper bound on the largest eigenvalue of the Laplacian.
wgnn_status wgnn_sheaf_spectral_bound(wgnn_device *dev, const wgnn_sheaf_graph *g, double *out, wgnn_error *err);

#endif
