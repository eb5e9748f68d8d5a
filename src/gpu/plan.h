// A plan: dispatches that are recorded once and replayed many times.
//
// Whoever records a plan does not manage its memory. Finishing it does four things:
//  - A dispatch that reads only constants and writes only temporaries runs once, there and then. Its result is a
//    constant too, shared by every plan on the device that computes the same thing. Weights are packed this way.
//  - The other temporaries take turns in a few buffers, which all the plans on the device share. A temporary
//    therefore holds nothing before its first write, and nothing once the plan has run.
//  - Barriers go between the dispatches that depend on each other.
//  - A dispatch may have its workgroups reversed, to start on the input that is still in the cache.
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

// Names the dispatches that follow, in profiles. The text is copied, up to 511 bytes.
wgnn_status wgnn_plan_layer(wgnn_plan *plan, const char *name, wgnn_error *err);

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
// Finishes, submits and destroys a plan that is needed once, unless `st` says that making it failed.
wgnn_status wgnn_plan_run_once(wgnn_plan *plan, wgnn_status st, wgnn_error *err);
// Runs a finished plan `runs` times with timestamps. Gives one row for each dispatch that a run executes, with its
// median time. The rows belong to the plan.
wgnn_status wgnn_plan_profile(wgnn_plan *plan, int runs, const wgnn_timing **rows, size_t *count, wgnn_error *err);

#endif
