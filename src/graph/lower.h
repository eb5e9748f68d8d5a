// Turning lazy tensors into the dispatches of a plan.
#ifndef WGNN_GRAPH_LOWER_H
#define WGNN_GRAPH_LOWER_H

#include "graph/lazy.h"
#include "graph/promotions.h"

// A tensor to compute. It is stored dense and row-major, in a buffer or else in a slot of the run.
typedef struct wgnn_root {
    wgnn_lazy *tensor;
    wgnn_buffer *buffer;
    size_t slot;
    wgnn_dtype stored; // As for a WGNN_LAZY_DEVICE. 0: its own type.
    bool in_place;     // It is an append, and the slot is that of its cache.
} wgnn_root;

// A copy, in f32, of a tensor that a dispatch stores.
typedef struct wgnn_probe {
    uint32_t id;
    const char *layer;
    int64_t count;
    wgnn_buffer *buffer;
} wgnn_probe;

// What the dispatches with one code do.
typedef struct wgnn_lowered_layer {
    const char *name;
    const char *fault;               // What it means if they report one.
    const wgnn_dispatch_info *about; // If it is being described; without the kernel.
} wgnn_lowered_layer;

typedef struct wgnn_slot_port {
    size_t slot;
    wgnn_buffer *port;
} wgnn_slot_port;

// What a lowering leaves for its owner to release, even after a failure. It starts as all zeros but for the first two.
typedef struct wgnn_lowered {
    bool probing, describing;
    WGNN_LIST(wgnn_probe) probes;
    WGNN_LIST(wgnn_lowered_layer) layers; // The first has the code 1.
    WGNN_LIST(wgnn_slot_port) ports;
    wgnn_arena descriptions;
} wgnn_lowered;

// Adds what the roots depend on. Host data is read when the plan is finished, so the trace has to last until then.
wgnn_status wgnn_lower(wgnn_trace *t, wgnn_plan *plan, const wgnn_root *roots, size_t count, wgnn_lowered *out);
// Fails if the plan has reported anything. *overflowed is the layer to promote, or NULL if that would not help.
wgnn_status wgnn_lowered_check(const wgnn_lowered *lowered, const wgnn_plan *plan, const wgnn_plan_report *report,
                               const char **overflowed, wgnn_error *err);
void wgnn_lowered_release(wgnn_lowered *lowered);

// Refuses a tensor that the device cannot hold.
wgnn_status wgnn_check_tensor_size(const wgnn_caps *caps, wgnn_dtype storage, const wgnn_shape *shape, wgnn_error *err);

#endif
