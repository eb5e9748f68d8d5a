// The inside of a plan, shared by the files that record it and finish it.
#ifndef WGNN_GPU_PLAN_PARTS_H
#define WGNN_GPU_PLAN_PARTS_H

#include "gpu/plan.h"
#include "gpu/submission.h"

// A buffer of kind WGNN_BUFFER_VIRTUAL. Its `constant` and `key` say what it holds.
typedef struct wgnn_virtual_buffer {
    wgnn_buffer buffer;
    struct wgnn_virtual_buffer *next;
    const void *data; // A constant from the host; NULL for a temporary.
    size_t bytes;
    wgnn_buffer *real; // Not owned: the plan holds it, or for a port its caller.
    bool port;
    uint64_t offset; // Of a port, in `real`.
    bool varies;     // One of its writers so far reads something other than constants.
    bool fixed;      // Its contents follow from constants alone.
    bool read, kept; // By any dispatch so far; by one that replays.
    bool counted;    // In the memory that computing the constants will take.
    size_t last_use; // One more than the index of the last dispatch that needs it; 0 if none does.
    size_t slot;     // One more than the index of the scratch buffer that it lives in.
} wgnn_virtual_buffer;

static inline wgnn_virtual_buffer *wgnn_virtual_buffer_of(const wgnn_binding *b) {
    return b->buffer->kind == WGNN_BUFFER_VIRTUAL ? (wgnn_virtual_buffer *)b->buffer : NULL;
}

enum { WGNN_KEPT_BINDINGS = 8 };

struct wgnn_plan {
    wgnn_device *dev;
    wgnn_arena arena;
    WGNN_LIST(wgnn_dispatch) dispatches;
    WGNN_LIST(wgnn_buffer *) held;
    wgnn_virtual_buffer *virtual_buffers;
    const char *layer;
    double operations; // Of all that has been added.
    enum { WGNN_PLAN_OPEN, WGNN_PLAN_FINISHED, WGNN_PLAN_BROKEN } state;
    WGNN_LIST(wgnn_pipeline *) pipelines;   // That it counts as a user of.
    WGNN_LIST(wgnn_virtual_buffer *) ports; // Once it is finished, only those that a dispatch uses.
    wgnn_buffer *report, *params;
    uint32_t code, call, constant_overflow;
    bool watched;
    uint64_t scratch_bytes;
    wgnn_commands *commands[WGNN_KEPT_BINDINGS]; // The most recently used come first. Any may be NULL.
    uint64_t last_use;
    wgnn_timing *timings;
};

// Dispatches take turns at the places in the report, so that neighbours need no barrier for its sake.
static inline uint64_t wgnn_overflow_report_offset(size_t dispatch) {
    return offsetof(wgnn_plan_report, overflow) + dispatch % WGNN_OVERFLOW_REPORTS * WGNN_BINDING_ALIGN;
}

// The plan takes over one reference to the buffer, also when this fails.
wgnn_status wgnn_plan_hold(wgnn_plan *plan, wgnn_buffer *buffer, wgnn_error *err);

// The steps of finishing, in order. The first runs what depends only on constants and drops those dispatches.
wgnn_status wgnn_plan_hoist_constants(wgnn_plan *plan, wgnn_error *err);
void wgnn_plan_schedule(wgnn_plan *plan); // Leaves `barrier` set on the first dispatch of each wave.
wgnn_status wgnn_plan_place_temporaries(wgnn_plan *plan, wgnn_error *err);

// Whether one of the two writes what the other reads or writes, reports of overflows aside.
bool wgnn_dispatches_conflict(const wgnn_dispatch *first, const wgnn_dispatch *second);
// Whether a tensor is too small for the dispatch that writes it to fill the GPU.
bool wgnn_plan_is_small(const wgnn_plan *plan, uint64_t bytes);

// The bit of a dispatch's first parameter, the prelude's `launch`, that reverses the order of its groups.
enum { WGNN_BACKWARDS = 1 << 30 };

// Chooses the directions of dispatches, and uploads the parameters that are too many to push. *params may stay NULL.
wgnn_status wgnn_dispatches_prepare(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, wgnn_buffer **params,
                                    wgnn_error *err);
// Records the commands of a plan that has no ports, and otherwise prepares it for binding.
wgnn_status wgnn_plan_prepare_ports(wgnn_plan *plan, wgnn_error *err);
wgnn_status wgnn_plan_submit_commands(wgnn_plan *plan, wgnn_commands *commands, bool paced, wgnn_error *err);
void wgnn_plan_drop_commands(wgnn_plan *plan);
void wgnn_plans_forget(const wgnn_buffer *buffer); // Drops the commands that have it in a port.

#endif
