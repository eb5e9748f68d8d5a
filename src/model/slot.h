// A tensor of a run.
#ifndef WGNN_MODEL_SLOT_H
#define WGNN_MODEL_SLOT_H

#include "kernels/tensor/view.h"

// It is row-major, and dense but for any room. It has a buffer or host data or both; neither if it is empty or absent.
typedef struct wgnn_slot {
    wgnn_dtype type;   // 0 if it is absent.
    wgnn_dtype stored; // In the buffer. It differs from the type only between segments.
    wgnn_shape shape;
    int axis;
    int64_t room;        // 0, or the size that this axis has in the buffer: see model/caches.h.
    bool variable;       // That axis, or without room its one number, is the run's n and a fixed number more.
    bool in_place;       // A cache of fixed capacity that the run may write.
    wgnn_buffer *buffer; // Whoever holds the slot holds a reference.
    uint64_t offset;
    const void *data;    // Dense.
    const wgnn_key *key; // Names the data, if that belongs to the network.
    enum {
        WGNN_SLOT_COMPUTED,
        WGNN_SLOT_GIVEN,    // By the application, or a loop's count.
        WGNN_SLOT_CONSTANT, // The keys so far determine its data.
    } origin;
} wgnn_slot;

wgnn_slot wgnn_slot_retain(const wgnn_slot *slot);
void wgnn_slot_release(wgnn_slot *slot); // Leaves it absent.
// These two count the room,
wgnn_shape wgnn_slot_whole_shape(const wgnn_slot *slot);
uint64_t wgnn_slot_bytes(const wgnn_slot *slot);
// and this leaves it out.
wgnn_view wgnn_slot_view(const wgnn_slot *slot);
// With an n that is not 0, what is variable counts by its distance from n.
void wgnn_key_add_slot(wgnn_key *key, const wgnn_slot *slot, int64_t n);

// These two fill the buffer, from the slot's data or from a tensor of its shape. Any room becomes zeros.
wgnn_status wgnn_slot_upload(const wgnn_slot *slot, wgnn_error *err);
wgnn_status wgnn_slot_copy_from(const wgnn_slot *slot, wgnn_device *dev, const wgnn_view *from, wgnn_error *err);
// From a copy of its buffer on the host, to dense data.
void wgnn_slot_compact(const wgnn_slot *slot, const void *whole, void *dense);

#endif
