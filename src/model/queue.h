// The runs in flight on a device.
//
// A run's outputs may be used before the host has seen how it went, as the state or the input of a later run. So runs
// are settled strictly in order. Settling looks at a run that has ended, and:
//  - if it went well, makes its state the model's;
//  - if it overflowed f16, promotes the layer and repeats it into the same outputs. Later runs that read those are
//    stale, and are repeated in their turn;
//  - if it failed, leaves the state as it was, and fails the later runs that read its outputs.
// Kernel calls and transfers cannot be repeated, so they first settle any run that could still change what they use,
// or whose failure would make nonsense of what they read.
#ifndef WGNN_MODEL_QUEUE_H
#define WGNN_MODEL_QUEUE_H

#include "model/execution.h"

// What is left of an output once its run is settled.
typedef struct wgnn_run_tensor_view {
    wgnn_view view; // Holds a reference to its buffer. It has no type unless the output is on the device.
    bool borrowed;
    bool is_state;
    int axis; // As in a slot.
    int64_t room;
} wgnn_run_tensor_view;

struct wgnn_run {
    wgnn_model *model;
    wgnn_run *next;            // In the queue.
    wgnn_execution *execution; // NULL once it is settled.
    bool tentative;            // It, or a run before it, may have to be repeated.
    bool fallible;             // The GPU may yet fail it, or a run before it.
    bool stale, doomed;
    int promotions;
    wgnn_error error;         // Its status is the run's; before settling, that of the latest attempt.
    uint64_t seen_submission; // The latest that a poll has seen, and when it first did.
    double seen_at;
    wgnn_arrays *arrays;
    size_t output_count;
    wgnn_run_tensor_view *outputs; // In the order of the descriptor.
};

// The caller is inside the device for all of these.
// A model that can run is listed, so that its last run can be dropped when memory is short.
wgnn_status wgnn_runs_add_model(wgnn_model *model, wgnn_error *err);
void wgnn_runs_remove_model(wgnn_model *model);

// Takes a run whose execution has started as far as it goes without waiting, and queues it unless it fails at once.
wgnn_status wgnn_runs_add(wgnn_run *run);
// Moves every run on, without waiting.
void wgnn_runs_poll(wgnn_device *dev);
void wgnn_runs_settle(wgnn_run *run);
// Settles it as a failure at once.
void wgnn_runs_cancel(wgnn_run *run);
// Whether all of it has been submitted, and a repeat would write the same buffers.
bool wgnn_run_has_outputs(const wgnn_run *run);
void wgnn_run_keep_outputs(wgnn_run *run); // Fills in run->outputs, if that has not been done.

// Before a run reads an application's buffer, in place or to copy it.
wgnn_status wgnn_runs_prepare_input(wgnn_model *model, const wgnn_buffer *buffer, bool in_place, wgnn_error *err);
// A reference to the value that an input will have once the runs in flight have ended. Absent if it is no state.
wgnn_slot wgnn_runs_latest_state(wgnn_model *model, size_t input);

#endif
