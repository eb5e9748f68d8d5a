// Turning lazy tensors into the dispatches of a plan.
#ifndef WGNN_GRAPH_LOWER_H
#define WGNN_GRAPH_LOWER_H

#include "graph/lazy.h"

typedef struct wgnn_root {
    wgnn_lazy *tensor;
    wgnn_buffer *buffer; // Receives it dense and row-major, in the type that wgnn_dtype_storage gives.
} wgnn_root;

// A copy, in f32, of a tensor that a dispatch stores.
typedef struct wgnn_probe {
    uint32_t id;
    const char *layer;
    int64_t count;
    wgnn_buffer *buffer;
} wgnn_probe;

// A layer that can fail a run, and what that would mean.
typedef struct wgnn_checker {
    const char *layer, *fault;
} wgnn_checker;

// What a lowering leaves for its owner to release, even after a failure. It starts as all zeros but for `probing`.
typedef struct wgnn_lowered {
    bool probing;
    WGNN_LIST(wgnn_probe) probes;
    // If a kernel checks indices: one word, zero until it is 1 + the place of a layer in `checkers`.
    wgnn_buffer *fault;
    WGNN_LIST(wgnn_checker) checkers;
} wgnn_lowered;

// Adds what the roots depend on. Host data is read when the plan is finished, so the trace has to last until then.
wgnn_status wgnn_lower(wgnn_trace *t, wgnn_plan *plan, const wgnn_root *roots, size_t count, wgnn_lowered *out);
// Given the fault word that a run left, fails in the name of its layer and clears it for the next run.
wgnn_status wgnn_lowered_report(const wgnn_lowered *lowered, uint32_t fault, wgnn_error *err);
void wgnn_lowered_release(wgnn_lowered *lowered);

// Refuses a tensor that the device cannot hold.
wgnn_status wgnn_check_tensor_size(const wgnn_caps *caps, wgnn_dtype storage, const wgnn_shape *shape, wgnn_error *err);

#endif
