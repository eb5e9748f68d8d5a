// A plan: dispatches that are recorded once and replayed many times.
//
// Whoever records a plan does not manage its memory. Finishing it does four things:
//  - A dispatch that reads only constants and writes only temporaries runs once, there and then. Its result is a
//    constant too, shared by every plan on the device that computes the same thing. Weights are packed this way.
//  - The other temporaries take turns in a few buffers, which all the plans on the device share. A temporary
//    therefore holds nothing before its first write, and nothing once the plan has run.
//  - Dispatches that do not depend on each other are put side by side, and barriers go between those that do.
//  - A dispatch may have its workgroups reversed, to start on the input that is still in the cache.
//
// A plan need not own its inputs and outputs. They can be ports, which are bound to buffers before each submission.
// The commands for the last few bindings are kept, so that going back to one only replays them.
#ifndef WGNN_GPU_PLAN_H
#define WGNN_GPU_PLAN_H

#include "gpu/buffer.h"

typedef struct wgnn_plan wgnn_plan;

wgnn_status wgnn_plan_create(wgnn_device *dev, wgnn_plan **out, wgnn_error *err);
void wgnn_plan_destroy(wgnn_plan *plan); // NULL is allowed.
wgnn_device *wgnn_plan_device(const wgnn_plan *plan);
const wgnn_caps *wgnn_plan_caps(const wgnn_plan *plan);

// The next two make buffers that belong to the plan and are for its dispatches only. One that no dispatch uses
// costs nothing. Other buffers in a dispatch are retained until the plan is destroyed.
wgnn_status wgnn_plan_temporary(wgnn_plan *plan, uint64_t bytes, wgnn_buffer **out, wgnn_error *err);
// With a key, which has to identify the contents, `data` must last until the plan is finished; it is not even read
// if the device has what the plan needs of it already. With NULL for the key, the data is copied and hashed.
wgnn_status wgnn_plan_constant(wgnn_plan *plan, const void *data, size_t bytes, const wgnn_key *key, wgnn_buffer **out,
                               wgnn_error *err);

wgnn_status wgnn_plan_port(wgnn_plan *plan, uint64_t bytes, wgnn_buffer **out, wgnn_error *err);
// The buffer is not retained, and has to be alive at the next submission. The offset is a multiple of
// WGNN_BINDING_ALIGN. A port that the plan writes must not share its buffer with another.
void wgnn_port_bind(wgnn_buffer *port, wgnn_buffer *buffer, uint64_t offset);

// What dispatches report, in a port that is all zeros unless something is wrong. Each report has a binding of its own,
// so that dispatches need no barrier for its sake.
enum { WGNN_BINDING_ALIGN = 256, WGNN_OVERFLOW_REPORTS = 32 };
typedef struct wgnn_plan_report {
    struct {
        uint32_t code, unused[WGNN_BINDING_ALIGN / 4 - 1];
    } fault, overflow[WGNN_OVERFLOW_REPORTS];
} wgnn_plan_report;
wgnn_status wgnn_plan_report_port(wgnn_plan *plan, wgnn_buffer **out, wgnn_error *err);
wgnn_buffer *wgnn_plan_used_report_port(const wgnn_plan *plan); // NULL if a finished plan reports nothing.
// Gives the dispatches that follow a code, which is not 0. If they are watched, they report it when a finite value
// overflows as they round it to f16.
void wgnn_plan_tag(wgnn_plan *plan, uint32_t code, bool watched);
bool wgnn_plan_may_overflow(const wgnn_plan *plan);
// The lowest such code, from the report or from computing the plan's constants; 0 if there is none.
uint32_t wgnn_plan_overflow(const wgnn_plan *plan, const wgnn_plan_report *report);

// Names the dispatches that follow, in profiles. The text is copied, up to 511 bytes.
wgnn_status wgnn_plan_layer(wgnn_plan *plan, const char *name, wgnn_error *err);

// The dispatches that follow start after all those so far, as the calls of a recording do.
void wgnn_plan_begin_call(wgnn_plan *plan);

// Fails if so many more dispatches would pass the limit on a plan's length. Adding one checks this too.
wgnn_status wgnn_plan_expect(const wgnn_plan *plan, int64_t dispatches, wgnn_error *err);
// To undo a call that failed halfway: the plan forgets the dispatches added since wgnn_plan_length gave `length`.
size_t wgnn_plan_length(const wgnn_plan *plan);
void wgnn_plan_truncate(wgnn_plan *plan, size_t length);

// Compiles the shaders of the dispatches so far, together. Finishing does this too.
wgnn_status wgnn_plan_compile(wgnn_plan *plan, wgnn_error *err);
// Compiles, places and records. Nothing can be added afterwards. After a failure the plan can only be destroyed.
wgnn_status wgnn_plan_finish(wgnn_plan *plan, wgnn_error *err);
// The constants that a finished plan computed or uploaded; NULL past the last. Start with *cursor at 0. Whoever
// retains one saves later plans from making it again.
wgnn_buffer *wgnn_plan_next_constant(const wgnn_plan *plan, size_t *cursor);
// Starts a finished plan and returns at once.
wgnn_status wgnn_plan_submit(wgnn_plan *plan, wgnn_error *err);
// The same, but a plan that needs several submissions can be stopped between them: see wgnn_device_cancel.
wgnn_status wgnn_plan_submit_paced(wgnn_plan *plan, wgnn_error *err);
// Finishes, submits and destroys a plan that is needed once, unless `st` says that making it failed.
wgnn_status wgnn_plan_run_once(wgnn_plan *plan, wgnn_status st, wgnn_error *err);
// What a finished plan's dispatches are, with no times, and their codes; NULL past the last.
const wgnn_timing *wgnn_plan_dispatch(const wgnn_plan *plan, size_t index, uint32_t *code);
// The scratch memory that one plan uses, and that all of a device's do.
uint64_t wgnn_plan_scratch_bytes(const wgnn_plan *plan);
uint64_t wgnn_device_scratch_bytes(const wgnn_device *dev);
// Runs a finished plan `runs` times with timestamps. Gives one row for each dispatch that a run executes, with its
// median time. The rows belong to the plan.
wgnn_status wgnn_plan_profile(wgnn_plan *plan, int runs, const wgnn_timing **rows, size_t *count, wgnn_error *err);

#endif
