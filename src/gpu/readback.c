// Reading buffers into the host's memory. The copies into staging chunks are submitted at once, so that they run
// straight after the work that they follow, and not after whatever is submitted while nobody is waiting.
#include "base/copier.h"
#include "base/shape.h"
#include "gpu/staging.h"
#include <math.h>
#include <string.h>

// Of a large read, this much is asked for ahead.
enum { CHUNKS_AHEAD = 8 };

struct wgnn_readback {
    wgnn_device *dev;
    wgnn_chunk *first, *last; // In flight.
    size_t bytes;
    size_t next, count; // The reads before `next` have been asked for. That one is cut down to what has not.
    wgnn_read reads[];
};

static void fill(wgnn_readback *r, wgnn_chunk *c) {
    while (r->next < r->count && !wgnn_chunk_is_full(c)) {
        wgnn_read *read = &r->reads[r->next];
        const size_t piece = (size_t)wgnn_min((int64_t)read->bytes, (int64_t)(WGNN_CHUNK_BYTES - c->used));
        c->targets[c->count] = (wgnn_read){.data = read->data, .bytes = piece};
        c->copies[c->count++] = (wgnn_copy){read->buffer, c->buffer, read->offset, c->used, wgnn_whole_words(piece)};
        c->used += wgnn_whole_words(piece);
        read->data = (uint8_t *)read->data + piece;
        read->offset += piece;
        read->bytes -= piece;
        r->next += !read->bytes;
    }
}

static wgnn_status request_chunk(wgnn_readback *r, wgnn_error *err) {
    wgnn_chunk *c = NULL;
    WGNN_TRY(wgnn_staging_flush(r->dev, err));
    WGNN_TRY(wgnn_chunk_take(r->dev, WGNN_BUFFER_DOWNLOAD, WGNN_MOST_CHUNKS, &c, err));
    *(r->first ? &r->last->next : &r->first) = c;
    r->last = c;
    fill(r, c);
    return wgnn_submit_copies(r->dev, c->copies, c->count, false, err);
}

static void drop_first(wgnn_readback *r) {
    wgnn_chunk *c = r->first;
    r->first = c->next;
    wgnn_chunk_give_back(c);
}

static wgnn_status deliver_first(wgnn_readback *r, wgnn_copier *copier, wgnn_error *err) {
    const wgnn_chunk *c = r->first;
    uint8_t *mapped = NULL;
    if (c->buffer->last_use > r->dev->finished)
        WGNN_TRY(wgnn_device_await(r->dev, c->buffer->last_use, INFINITY, NULL, err));
    WGNN_TRY(r->dev->ops->map(c->buffer, &mapped, err));
    for (size_t i = 0; i < c->count; i++)
        wgnn_copier_copy(copier, c->targets[i].data, mapped + c->copies[i].to_offset, c->targets[i].bytes);
    drop_first(r);
    return WGNN_OK;
}

wgnn_status wgnn_readback_start(wgnn_device *dev, const wgnn_read *reads, size_t count, wgnn_readback **out,
                                wgnn_error *err) {
    wgnn_readback *r = *out = wgnn_alloc(1, sizeof *r + count * sizeof *reads);
    if (!r) return wgnn_fail_memory(err);
    r->dev = dev;
    for (size_t i = 0; i < count; i++) {
        WGNN_TRY(wgnn_staging_prepare(reads[i].buffer, reads[i].offset, reads[i].bytes, err));
        if (reads[i].bytes) r->reads[r->count++] = reads[i];
        r->bytes += reads[i].bytes;
    }
    if (!r->count) return WGNN_OK;
    dev->counters[WGNN_COUNTER_READBACKS]++;
    const wgnn_chunk_pool *pool = &dev->staging->downloads;
    for (int i = 0; i < CHUNKS_AHEAD && r->next < r->count && (pool->idle || pool->count < WGNN_MOST_CHUNKS); i++)
        WGNN_TRY(request_chunk(r, err));
    return WGNN_OK;
}

wgnn_status wgnn_readback_finish(wgnn_readback *r, double seconds, bool *done, wgnn_error *err) {
    *done = true;
    if (!r->first && r->next < r->count) WGNN_TRY(request_chunk(r, err));
    if (r->first) WGNN_TRY(wgnn_device_await(r->dev, r->first->buffer->last_use, seconds, done, err));
    if (!*done) return WGNN_OK;
    wgnn_copier *copier = wgnn_copier_start(wgnn_copier_helpers(r->bytes));
    wgnn_status st = WGNN_OK;
    while (!st && r->first) {
        st = deliver_first(r, copier, err);
        if (!st && r->next < r->count) st = request_chunk(r, err);
    }
    wgnn_copier_stop(copier);
    return st;
}

void wgnn_readback_free(wgnn_readback *r) {
    while (r && r->first) drop_first(r);
    wgnn_free(r);
}

wgnn_status wgnn_buffers_read(wgnn_device *dev, const wgnn_read *reads, size_t count, wgnn_error *err) {
    wgnn_readback *r = NULL;
    wgnn_status st = wgnn_readback_start(dev, reads, count, &r, err);
    if (!st) st = wgnn_readback_finish(r, INFINITY, &(bool){false}, err);
    wgnn_readback_free(r);
    return st;
}
