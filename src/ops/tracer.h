// Tracing a network: calling each node's operator on the lazy tensors that its inputs stand for.
#ifndef WGNN_OPS_TRACER_H
#define WGNN_OPS_TRACER_H

#include "graph/lazy.h"

// The rest of a Loop whose condition comes from the GPU. It is not unrolled: whoever runs the model runs its body again
// and again, as a graph of its own.
typedef struct wgnn_loop {
    const wgnn_graph *body;
    int64_t first, end; // The iterations that are left, unless the condition ends it sooner.
    size_t carried, scanned, captured;
    const wgnn_value **captures; // What the body reads from the graphs around it.
    bool keep_f32;
    const wgnn_node *node;
} wgnn_loop;
enum { WGNN_MOST_ITERATIONS = 10000 };

typedef struct wgnn_tracer {
    wgnn_trace *trace;
    const wgnn_network *network;
    const bool *keep_f32; // For each node.
    struct wgnn_tracer_value {
        wgnn_lazy *tensor;
        uint32_t readers; // That have yet to finish.
        int depth;        // Of the graph that defines it.
        bool recent;
        bool is_default; // The tensor is the file's constant.
        uint32_t mark;   // The last search that came by.
    } *values;
    uint32_t *recent; // The values that wgnn_tracer_take_pending has not looked at since they were set.
    size_t recent_count;
    uint8_t *progress; // For each node.
    int depth;
    uint32_t searches;
    struct wgnn_symbol *symbol; // NULL unless the inputs have a symbolic size.
    const bool *wanted;         // For each output of the outermost graph; NULL for all.
    // Optional. `in` has the condition, the carried tensors and the captured ones. `out` gets the carried ones and then
    // the scanned ones, stacked, which stay NULL if there was no iteration. It is given the trace's context.
    wgnn_status (*run_loop)(void *context, const wgnn_loop *loop, wgnn_lazy *const *in, wgnn_lazy **out);
} wgnn_tracer;

// The tracer's memory belongs to the trace, as do its failures.
void wgnn_tracer_begin(wgnn_tracer *w, wgnn_trace *trace, const wgnn_network *network, const bool *keep_f32);
// Gives a graph its inputs; one that is NULL takes its default. Then wgnn_tracer_graph traces it.
void wgnn_tracer_bind(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy *const *in);
void wgnn_tracer_graph(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy **out);
// Before that: leaves out the nodes that none of the wanted outputs needs. The other outputs become NULL.
void wgnn_tracer_prune(wgnn_tracer *w, const wgnn_graph *graph, const bool *wanted);
// The values that a subgraph reads from outside, but for the file's constants. Their tensors are in *tensors.
size_t wgnn_tracer_find_captures(wgnn_tracer *w, const wgnn_graph *graph, const wgnn_value ***values,
                                 wgnn_lazy ***tensors);
// Gives such a value its tensor, for tracing the subgraph by itself.
void wgnn_tracer_capture(wgnn_tracer *w, const wgnn_value *value, wgnn_lazy *x);
// Gives the tensors that a node has yet to read, each once for every time that it became a value, and then NULL.
wgnn_lazy *wgnn_tracer_take_pending(wgnn_tracer *w);

#endif
