// The inside of a plan, shared by the files that record it and finish it.
#ifndef WGNN_GPU_PLAN_PARTS_H
#define WGNN_GPU_PLAN_PARTS_H

#include "gpu/backend.h"
#include "gpu/plan.h"

// A buffer of kind WGNN_BUFFER_VIRTUAL. Its `constant` and `key` say what it holds.
typedef struct wgnn_virtual_buffer {
    wgnn_buffer buffer;
    struct wgnn_virtual_buffer *next;
    const void *data; // A constant from the host; NULL for a temporary.
    size_t bytes;
    wgnn_buffer *real; // Not owned: the plan holds it.
    bool fixed;        // Its contents follow from constants alone.
    bool read, kept;   // By any dispatch so far; by one that replays.
    bool counted;      // In the memory that computing the constants will take.
    size_t last_use;   // One more than the index of the last dispatch that needs it; 0 if none does.
    size_t slot;       // One more than the index of the scratch buffer that it lives in.
} wgnn_virtual_buffer;

static inline wgnn_virtual_buffer *wgnn_virtual_buffer_of(const wgnn_binding *b) {
    return b->buffer->kind == WGNN_BUFFER_VIRTUAL ? (wgnn_virtual_buffer *)b->buffer : NULL;
}

struct wgnn_plan {
    wgnn_device *dev;
    wgnn_arena arena;
    WGNN_LIST(wgnn_dispatch) dispatches;
    WGNN_LIST(wgnn_buffer *) held;
    wgnn_virtual_buffer *virtual_buffers;
    const char *layer;
    double operations; // Of all that has been added.
    enum { WGNN_PLAN_OPEN, WGNN_PLAN_FINISHED, WGNN_PLAN_BROKEN } state;
    wgnn_program program;
    wgnn_timing *timings;
};

// The plan takes over one reference to the buffer, also when this fails.
wgnn_status wgnn_plan_hold(wgnn_plan *plan, wgnn_buffer *buffer, wgnn_error *err);

// The steps of finishing, in order. The first runs what depends only on constants and drops those dispatches.
wgnn_status wgnn_plan_hoist_constants(wgnn_plan *plan, wgnn_error *err);
wgnn_status wgnn_plan_place_temporaries(wgnn_plan *plan, wgnn_error *err);

// The bit of a dispatch's first parameter, the prelude's `launch`, that reverses the order of its groups.
enum { WGNN_BACKWARDS = 1 << 30 };

// Points a dispatch at the memory behind its virtual buffers.
void wgnn_dispatch_resolve(wgnn_dispatch *d);
// Prepares resolved dispatches, whose pipelines are compiled, for replay. Release the program after a failure too.
wgnn_status wgnn_program_create(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, bool timed,
                                wgnn_program *out, wgnn_error *err);
wgnn_status wgnn_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err);
// Waits for a timed program, and gives the milliseconds of each of its dispatches.
wgnn_status wgnn_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err);
void wgnn_program_free(wgnn_device *dev, wgnn_program *program);

#endif
