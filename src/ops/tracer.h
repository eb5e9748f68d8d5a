// Tracing a network: calling each node's operator on the lazy tensors that its inputs stand for.
#ifndef WGNN_OPS_WALK_H
#define WGNN_OPS_WALK_H

#include "graph/lazy.h"

typedef struct wgnn_walk {
    wgnn_trace *trace;
    const wgnn_network *network;
    const bool *keep_f32; // For each node.
    struct wgnn_walk_value {
        wgnn_lazy *tensor;
        uint32_t readers; // That have yet to finish.
        int depth;        // Of the graph that defines it.
        bool recent;
    } *values;
    uint32_t *recent; // The values that wgnn_walk_take_pending has not looked at since they were set.
    size_t recent_count;
    uint8_t *progress; // For each node.
    int depth;
} wgnn_walk;

// The walk's memory belongs to the trace, as do its failures.
void wgnn_walk_begin(wgnn_walk *w, wgnn_trace *trace, const wgnn_network *network, const bool *keep_f32);
// Gives a graph its inputs; one that is NULL takes its default. Then wgnn_walk_graph traces it.
void wgnn_walk_bind(wgnn_walk *w, const wgnn_graph *graph, wgnn_lazy *const *in);
void wgnn_walk_graph(wgnn_walk *w, const wgnn_graph *graph, wgnn_lazy **out);
// Gives the tensors that a node has yet to read, each once for every time that it became a value, and then NULL.
wgnn_lazy *wgnn_walk_take_pending(wgnn_walk *w);

#endif
