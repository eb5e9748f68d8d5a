// Tracing a network: calling each node's operator on the lazy tensors that its inputs stand for.
#ifndef WGNN_OPS_TRACER_H
#define WGNN_OPS_TRACER_H

#include "graph/lazy.h"

typedef struct wgnn_tracer {
    wgnn_trace *trace;
    const wgnn_network *network;
    const bool *keep_f32; // For each node.
    struct wgnn_tracer_value {
        wgnn_lazy *tensor;
        uint32_t readers; // That have yet to finish.
        int depth;        // Of the graph that defines it.
        bool recent;
    } *values;
    uint32_t *recent; // The values that wgnn_tracer_take_pending has not looked at since they were set.
    size_t recent_count;
    uint8_t *progress; // For each node.
    int depth;
} wgnn_tracer;

// The tracer's memory belongs to the trace, as do its failures.
void wgnn_tracer_begin(wgnn_tracer *w, wgnn_trace *trace, const wgnn_network *network, const bool *keep_f32);
// Gives a graph its inputs; one that is NULL takes its default. Then wgnn_tracer_graph traces it.
void wgnn_tracer_bind(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy *const *in);
void wgnn_tracer_graph(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy **out);
// Gives the tensors that a node has yet to read, each once for every time that it became a value, and then NULL.
wgnn_lazy *wgnn_tracer_take_pending(wgnn_tracer *w);

#endif
