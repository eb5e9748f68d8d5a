// Device memory, and moving data to and from it.
#ifndef WGNN_GPU_BUFFER_H
#define WGNN_GPU_BUFFER_H

#include "gpu/device.h"

// Reference counted. A plan also makes buffers that have no memory until it is finished: see gpu/plan.h.
typedef struct wgnn_buffer wgnn_buffer;

// The contents start undefined. The size is rounded up to a multiple of 16, and is never 0. If memory is
// short, caches give theirs back: a buffer that the caller has not retained may be gone afterwards.
wgnn_status wgnn_buffer_create(wgnn_device *dev, uint64_t bytes, wgnn_buffer **out, wgnn_error *err);
// Creates a buffer and writes all of it. Release *out after a failure too.
wgnn_status wgnn_buffer_upload(wgnn_device *dev, const void *data, size_t bytes, wgnn_buffer **out, wgnn_error *err);
// Refuses, before any of it is taken, memory that could not be had even on an idle device.
wgnn_status wgnn_buffers_expect(const wgnn_device *dev, uint64_t device_bytes, uint64_t host_bytes, wgnn_error *err);
// Wraps an application's WGPUBuffer.
wgnn_status wgnn_buffer_import(wgnn_device *dev, void *webgpu_buffer, wgnn_buffer **out, wgnn_error *err);
wgnn_buffer *wgnn_buffer_retain(wgnn_buffer *buffer);
void wgnn_buffer_release(wgnn_buffer *buffer);         // NULL is allowed. Work in flight may still be using it.
bool wgnn_buffer_is_shared(const wgnn_buffer *buffer); // It has more than one reference.

uint64_t wgnn_buffer_size(const wgnn_buffer *buffer);
// Whether two buffers are the same memory, as two imports of one WGPUBuffer are.
bool wgnn_buffer_same(const wgnn_buffer *a, const wgnn_buffer *b);

// Promises that the contents never change again, so that plans compute what depends only on them just once.
void wgnn_buffer_freeze(wgnn_buffer *buffer);
// Also true of a temporary that has so far been computed from constants alone, which is good for choosing kernels.
bool wgnn_buffer_is_constant(const wgnn_buffer *buffer);

// A spoiled buffer holds what a failed run left, and the application is refused its contents.
void wgnn_buffer_spoil(wgnn_buffer *buffer, bool spoiled);
wgnn_status wgnn_buffer_check_unspoiled(const wgnn_buffer *buffer, wgnn_error *err);

// How many entries of the KV cache in it have been handed out.
int64_t wgnn_buffer_filled(const wgnn_buffer *buffer);
void wgnn_buffer_set_filled(wgnn_buffer *buffer, int64_t entries);

// Transfers and plans take effect in the order of the calls. Offsets are multiples of 4. A write of another size
// than a multiple of 4 fills the rest of the last word with zeros.
// The data is copied before this returns; the transfer itself does not block. After a failure any part of it may land.
wgnn_status wgnn_buffer_write(wgnn_buffer *buffer, uint64_t offset, const void *data, size_t bytes, wgnn_error *err);
// Between two buffers. The size is a multiple of 4 too.
wgnn_status wgnn_buffer_copy(wgnn_buffer *from, uint64_t from_offset, wgnn_buffer *to, uint64_t to_offset,
                             uint64_t bytes, wgnn_error *err);

typedef struct wgnn_read {
    wgnn_buffer *buffer;
    uint64_t offset;
    void *data;
    size_t bytes;
} wgnn_read;
// Several reads share one wait.
wgnn_status wgnn_buffers_read(wgnn_device *dev, const wgnn_read *reads, size_t count, wgnn_error *err);

// The same in two halves. The buffers have to stay alive and unwritten until it is done: what staging memory has no
// room for is read only at the end. Free it after a failure too.
typedef struct wgnn_readback wgnn_readback;
wgnn_status wgnn_readback_start(wgnn_device *dev, const wgnn_read *reads, size_t count, wgnn_readback **out,
                                wgnn_error *err);
// Waits up to `seconds` for the work before it, and if that has ended delivers the data.
wgnn_status wgnn_readback_finish(wgnn_readback *readback, double seconds, bool *done, wgnn_error *err);
void wgnn_readback_free(wgnn_readback *readback); // NULL is allowed.

#endif
