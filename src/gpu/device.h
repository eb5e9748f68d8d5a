// A device as the layers above see it: what it can do, and the rules for using it.
#ifndef WGNN_GPU_DEVICE_H
#define WGNN_GPU_DEVICE_H

#include "base/error.h"
#include "base/map.h"
#include "gpu/families.h"
#include "wgnn/device.h"

// Where the elements of a square fragment are, if it is dealt out to the lanes in strips of 8 columns, row by row. With
// `sharing` 4, lane 5 has columns 2 and 3 of every strip, in row 1 and every eighth after it. A lane's slots are its
// elements in row-major order, where A is [M, K], B is [N, K] and a sum is [M, N].
enum { WGNN_FRAGMENT_SLOTS = 8 };
typedef struct wgnn_fragment_layout {
    uint8_t sharing;                          // Neighbouring lanes that share a row. 0: the layout is another.
    uint8_t elements[3][WGNN_FRAGMENT_SLOTS]; // Of A, B and a sum: the element that each slot is.
} wgnn_fragment_layout;

// What kernels may count on, beyond the public wgnn_adapter.
typedef struct wgnn_caps {
    wgnn_adapter adapter;
    wgnn_family family;
    uint32_t workgroup_threads;
    uint32_t bindings;          // Storage buffers in one dispatch.
    uint32_t compute_units;     // An estimate where the driver does not say.
    uint32_t unit_shared_bytes; // Workgroup memory for all the workgroups on one compute unit; an estimate too.
    bool rounds_to_nearest_f16; // Otherwise a conversion may give either neighbour, and shaders round first.
    wgnn_fragment_layout fragments;
    // With either of these two, tensors can be I8.
    uint32_t int8_matrix_k; // The depth of int8 fragments, whose sums are as large as those of f16. 0: none.
    bool int8_dots;         // It has an instruction for the dot product of four signed bytes.
} wgnn_caps;

// wgnn_device_open is this with the proof of the fast paths, which takes kernels. `prove` may be NULL;
// otherwise it also has to settle the fragment layout, which is only a guess when it is called.
typedef wgnn_status wgnn_device_proof(wgnn_device *dev, wgnn_error *err);
wgnn_status wgnn_device_create(const wgnn_device_desc *desc, wgnn_device_proof *prove, wgnn_device **out,
                               wgnn_error *err);

const wgnn_caps *wgnn_device_caps(const wgnn_device *dev);

// Every public entry point brackets its work with these two; all other calls in this layer assume that it has.
// Entering fails for a NULL device and in a forked child, which has to leave the device's objects alone: it cannot
// even release them. A thread may enter again while it is inside.
wgnn_status wgnn_device_enter(wgnn_device *dev, wgnn_error *err);
void wgnn_device_leave(wgnn_device *dev);

// A public object holds a reference, and gives it up with wgnn_device_close after it has left the device.
wgnn_device *wgnn_device_retain(wgnn_device *dev);

void wgnn_device_count(wgnn_device *dev, wgnn_counter counter); // Adds one.

// The number of the last submission so far, which is not made yet if it belongs to a paced plan.
uint64_t wgnn_device_latest(const wgnn_device *dev);
bool wgnn_device_has_sent(const wgnn_device *dev, uint64_t submission);
// If a paced plan ends with this submission, drops what the GPU has not been given of it.
void wgnn_device_cancel(wgnn_device *dev, uint64_t submission);
// The one place where the host waits for the GPU: for up to `seconds`, which may be 0 or INFINITY. `ended` may be NULL.
wgnn_status wgnn_device_await(wgnn_device *dev, uint64_t submission, double seconds, bool *ended, wgnn_error *err);
// What to do between two polls, after waiting that long already. It may be called from outside the device.
void wgnn_device_pause(const wgnn_device *dev, double waited);

struct wgnn_buffer;
typedef enum wgnn_use { WGNN_USE_READ, WGNN_USE_WRITE, WGNN_USE_DOWNLOAD } wgnn_use;

// State that a higher layer keeps for each device. `kind` is a static object whose address names the state.
typedef struct wgnn_attachment {
    size_t size;
    void (*release)(void *state); // Optional. As the device closes, frees what the state holds, not the state.
    void (*reclaim)(void *state); // Optional. Gives back the device memory that it only keeps for speed.
    // Optional. Completes any work of its own that could still disturb this use of the buffer, or be disturbed by it.
    void (*settle)(void *state, const struct wgnn_buffer *buffer, wgnn_use use);
} wgnn_attachment;
// The state is all zeros at first. NULL if there is no memory.
void *wgnn_device_attachment(wgnn_device *dev, const wgnn_attachment *kind);
void wgnn_device_reclaim(wgnn_device *dev); // Calls `reclaim` on every state.
// Calls `settle` on every state, before a buffer that the application knows is used. NULL stands for any buffer.
void wgnn_device_settle(wgnn_device *dev, const struct wgnn_buffer *buffer, wgnn_use use);

#endif
