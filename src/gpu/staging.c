#include "gpu/staging.h"
#include <inttypes.h>
#include <math.h>

wgnn_status wgnn_staging_prepare(const wgnn_buffer *buffer, uint64_t offset, size_t bytes, wgnn_error *err) {
    wgnn_device *dev = buffer->dev;
    if (offset % 4 || offset > buffer->size || bytes > buffer->size || wgnn_whole_words(bytes) > buffer->size - offset)
        return wgnn_fail(err, WGNN_INVALID,
                         "%zu bytes at offset %" PRIu64 " are unaligned or do not fit a buffer of %" PRIu64 " bytes",
                         bytes, offset, buffer->size);
    if (!dev->staging) dev->staging = wgnn_alloc(1, sizeof *dev->staging);
    return dev->staging ? WGNN_OK : wgnn_fail_memory(err);
}

static wgnn_chunk_pool *pool_of(wgnn_device *dev, wgnn_buffer_kind kind) {
    return kind == WGNN_BUFFER_UPLOAD ? &dev->staging->uploads : &dev->staging->downloads;
}

static wgnn_status create_chunk(wgnn_device *dev, wgnn_buffer_kind kind, wgnn_chunk **out, wgnn_error *err) {
    wgnn_chunk *c = wgnn_alloc(1, sizeof *c);
    const wgnn_status st =
        c ? wgnn_buffer_allocate(dev, kind, WGNN_CHUNK_BYTES, &c->buffer, err) : wgnn_fail_memory(err);
    if (st) {
        wgnn_free(c);
        return st;
    }
    pool_of(dev, kind)->count++;
    *out = c;
    return WGNN_OK;
}

static void free_chunk(wgnn_chunk *c) {
    pool_of(c->buffer->dev, c->buffer->kind)->count--;
    wgnn_buffer_release(c->buffer);
    wgnn_free(c);
}

wgnn_status wgnn_chunk_take(wgnn_device *dev, wgnn_buffer_kind kind, size_t most, wgnn_chunk **out, wgnn_error *err) {
    wgnn_chunk_pool *pool = pool_of(dev, kind);
    wgnn_chunk *oldest = pool->idle;
    const bool may_grow = pool->count < most;
    bool ready = oldest && oldest->buffer->last_use <= dev->finished;
    if (oldest && !ready && (!may_grow || oldest->buffer->last_use <= dev->submitted))
        WGNN_TRY(wgnn_device_await(dev, oldest->buffer->last_use, may_grow ? 0 : INFINITY, &ready, err));
    if (!ready) return create_chunk(dev, kind, out, err);
    pool->idle = oldest->next;
    oldest->next = NULL;
    *out = oldest;
    return WGNN_OK;
}

void wgnn_chunk_give_back(wgnn_chunk *c) {
    wgnn_chunk_pool *pool = pool_of(c->buffer->dev, c->buffer->kind);
    if (pool->count > WGNN_MOST_CHUNKS) {
        free_chunk(c);
        return;
    }
    wgnn_chunk **link = &pool->idle;
    while (*link && (*link)->buffer->last_use <= c->buffer->last_use) link = &(*link)->next;
    c->used = c->count = 0;
    c->next = *link;
    *link = c;
}

wgnn_status wgnn_submit_copies(wgnn_device *dev, const wgnn_copy *copies, size_t count, bool aside, wgnn_error *err) {
    WGNN_TRY((aside ? dev->ops->copy_aside : dev->ops->copy)(dev, copies, count, err));
    const uint64_t number = aside ? wgnn_promise(dev, 1) : dev->submitted;
    for (size_t i = 0; i < count; i++) copies[i].from->last_use = copies[i].to->last_use = number;
    return WGNN_OK;
}

wgnn_status wgnn_buffer_copy(wgnn_buffer *from, uint64_t from_offset, wgnn_buffer *to, uint64_t to_offset,
                             uint64_t bytes, wgnn_error *err) {
    WGNN_TRY(wgnn_staging_flush(from->dev, err));
    return wgnn_submit_copies(from->dev, &(wgnn_copy){from, to, from_offset, to_offset, bytes}, 1, false, err);
}

void wgnn_staging_free(wgnn_device *dev) {
    wgnn_staging *s = dev->staging;
    if (!s) return;
    for (size_t i = 0; s->filling && i < s->filling->count; i++) wgnn_buffer_release(s->filling->copies[i].to);
    if (s->filling) free_chunk(s->filling);
    wgnn_chunk *lists[] = {s->uploads.idle, s->downloads.idle};
    for (size_t i = 0; i < WGNN_COUNT(lists); i++) {
        for (wgnn_chunk *c = lists[i], *next; c; c = next) {
            next = c->next;
            free_chunk(c);
        }
    }
    wgnn_free(s);
    dev->staging = NULL;
}
