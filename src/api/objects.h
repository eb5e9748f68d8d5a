// The insides of the public tensor and recording.
#ifndef WGNN_API_OBJECTS_H
#define WGNN_API_OBJECTS_H

#include "base/memory.h"
#include "kernels/tensor/view.h"
#include "wgnn/training.h"

struct wgnn_tensor {
    wgnn_device *dev;
    wgnn_view view; // Of any element type, as the host lays it out. The tensor holds a reference to its buffer.
    wgnn_tensor_desc desc;
    size_t bytes;
    bool borrowed; // What follows it in the buffer may be another's.
    // A KV cache from a run is the start of a tensor with `room` on that axis, and shares it with the other lengths.
    // Only a run can use it so. For anything else it first gets dense memory of its own.
    int axis;
    int64_t room;
    // Of a packed tensor: the forms into which kernels have rearranged it, the least recently used first.
    WGNN_LIST(wgnn_buffer *) forms;
};

struct wgnn_recording {
    wgnn_device *dev;
    wgnn_plan *plan;
    size_t calls;
    bool closed;
    wgnn_error failure;         // Of finishing.
    const wgnn_timing *timings; // Of the last profile; the plan owns them.
    size_t timing_count;
};

// A view with no buffer for NULL.
static inline wgnn_view wgnn_tensor_view(const wgnn_tensor *t) { return t ? t->view : (wgnn_view){0}; }

// A new tensor for memory that exists already. An empty view needs no buffer.
wgnn_status wgnn_tensor_wrap(wgnn_device *dev, const wgnn_view *view, bool borrowed, wgnn_tensor **out,
                             wgnn_error *err);
// Moves its values to dense memory of its own: always, or only if it has room.
wgnn_status wgnn_tensor_detach(const wgnn_tensor *t, wgnn_error *err);
wgnn_status wgnn_tensor_make_dense(const wgnn_tensor *t, wgnn_error *err);
// Comes before each use of a tensor, since a model's run may still have to write or read it.
wgnn_status wgnn_tensor_prepare(const wgnn_tensor *t, wgnn_use use, wgnn_error *err);

// Has a packed tensor keep the constants of a finished plan that reads it, which then outlast the plan.
void wgnn_tensor_keep_forms(wgnn_tensor *t, const wgnn_plan *plan);

#endif
