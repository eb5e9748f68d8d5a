// The order of work on a device, and the lifetime of what that work uses.
//
// Submissions are numbered from 1 and end in order, so two counters say what is in flight. Whatever a submission uses
// carries its number. An object that is freed before that number has been reached is retired instead, and a later poll
// frees it: freeing never waits.
//
// A number may be promised before its submission is made: to the rest of a paced plan, or to an upload on the transfer
// queue, which counts as part of the next submission. Waiting for such a number makes the submissions that it lacks.
#ifndef WGNN_GPU_SUBMISSION_H
#define WGNN_GPU_SUBMISSION_H

#include "gpu/backend.h"

// The programs of one plan with one binding of its ports.
typedef struct wgnn_commands {
    struct wgnn_commands *next; // Among the retired.
    uint64_t last_use;
    size_t mappings;
    wgnn_binding *ports; // What they were bound to. These buffers are not owned.
    size_t sent, count;
    wgnn_program programs[];
} wgnn_commands;

// Records dispatches whose pipelines are compiled and whose virtual buffers have memory.
wgnn_status wgnn_commands_create(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, wgnn_buffer *params,
                                 bool timed, wgnn_commands **out, wgnn_error *err);
// Paced commands keep only two programs in flight. The rest go as the device is polled, or before any other work.
wgnn_status wgnn_commands_submit(wgnn_device *dev, wgnn_commands *commands, bool paced, wgnn_error *err);
void wgnn_commands_free(wgnn_device *dev, wgnn_commands *commands); // NULL is allowed.
// Submits what paced commands have left. Anything else that submits work calls this first.
wgnn_status wgnn_send_unsent(wgnn_device *dev, wgnn_error *err);

uint64_t wgnn_promise(wgnn_device *dev, uint64_t ahead); // The number of a submission that is yet to be made.
void wgnn_buffer_retire(wgnn_buffer *buffer);
void wgnn_free_retired(wgnn_device *dev, bool all);
// Waits for all work, and so frees all that is retired.
wgnn_status wgnn_device_drain(wgnn_device *dev, wgnn_error *err);

#endif
