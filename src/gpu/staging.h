// Staging memory: chunks of host memory that the device can copy to or from. They take turns, so that the host fills
// or empties one while the device copies another.
#ifndef WGNN_GPU_STAGING_H
#define WGNN_GPU_STAGING_H

#include "gpu/submission.h"

// A few chunks keep the bus busy. More are made only where the host would otherwise wait for the GPU to compute.
enum { WGNN_CHUNK_BYTES = 2 << 20, WGNN_CHUNK_COPIES = 64, WGNN_FEW_CHUNKS = 4, WGNN_MOST_CHUNKS = 32 };

typedef struct wgnn_chunk {
    wgnn_buffer *buffer;
    struct wgnn_chunk *next;
    size_t used, count;
    wgnn_copy copies[WGNN_CHUNK_COPIES];
    wgnn_read targets[WGNN_CHUNK_COPIES]; // Of a download: where in the host's memory each copy goes.
} wgnn_chunk;

typedef struct wgnn_chunk_pool {
    wgnn_chunk *idle; // In the order in which their last copies end.
    size_t count;     // With those that are taken.
} wgnn_chunk_pool;

typedef struct wgnn_staging {
    wgnn_chunk_pool uploads, downloads;
    wgnn_chunk *filling; // Gathers writes until other work is submitted.
    uint8_t *mapped;     // Its memory.
} wgnn_staging;

static inline size_t wgnn_whole_words(size_t bytes) { return (bytes + 3) / 4 * 4; }
static inline bool wgnn_chunk_is_full(const wgnn_chunk *c) {
    return c->used == WGNN_CHUNK_BYTES || c->count == WGNN_CHUNK_COPIES;
}

// Checks the range of a transfer, and makes dev->staging if there is none.
wgnn_status wgnn_staging_prepare(const wgnn_buffer *buffer, uint64_t offset, size_t bytes, wgnn_error *err);
// An empty chunk that no work uses. It is new if none is ready and the pool has fewer than `most`, or none idle.
wgnn_status wgnn_chunk_take(wgnn_device *dev, wgnn_buffer_kind kind, size_t most, wgnn_chunk **out, wgnn_error *err);
void wgnn_chunk_give_back(wgnn_chunk *c);
// Makes a submission of copies, and notes it in their buffers.
wgnn_status wgnn_submit_copies(wgnn_device *dev, const wgnn_copy *copies, size_t count, bool aside, wgnn_error *err);

// Submits the rest of a paced plan, and the writes that are still gathering. Whatever submits work calls this first.
wgnn_status wgnn_staging_flush(wgnn_device *dev, wgnn_error *err);
void wgnn_staging_free(wgnn_device *dev);

// As wgnn_buffer_create, for any kind that has memory.
wgnn_status wgnn_buffer_allocate(wgnn_device *dev, wgnn_buffer_kind kind, uint64_t bytes, wgnn_buffer **out,
                                 wgnn_error *err);

#endif
