// Data crosses in chunks that take turns, so the host fills or drains one while the device copies another.
#include "gpu/transfer.h"
#include "base/copier.h"
#include "base/shape.h"
#include <inttypes.h>
#include <string.h>

enum { CHUNKS = 4, CHUNK_BYTES = 2 << 20, CHUNK_COPIES = 64 };

typedef struct chunk {
    wgnn_buffer *buffer; // Made on first use.
    size_t used, count;
    wgnn_copy copies[CHUNK_COPIES];
    wgnn_read targets[CHUNK_COPIES]; // Of a download: where in the host's memory each copy goes.
} chunk;

typedef struct wgnn_staging {
    chunk up[CHUNKS], down[CHUNKS];
    size_t filling;  // The upload chunk in use,
    uint8_t *mapped; // and its memory once it is mapped.
} staging;

static size_t whole_words(size_t bytes) { return (bytes + 3) / 4 * 4; }

static wgnn_status prepare(wgnn_device *dev, const wgnn_buffer *buffer, uint64_t offset, size_t bytes,
                           wgnn_error *err) {
    if (offset % 4 || offset > buffer->size || bytes > buffer->size || whole_words(bytes) > buffer->size - offset)
        return wgnn_fail(err, WGNN_INVALID,
                         "%zu bytes at offset %" PRIu64 " are unaligned or do not fit a buffer of %" PRIu64 " bytes",
                         bytes, offset, buffer->size);
    if (!dev->staging) dev->staging = wgnn_alloc(1, sizeof *dev->staging);
    return dev->staging ? WGNN_OK : wgnn_fail_memory(err);
}

static bool is_full(const chunk *c) { return c->used == CHUNK_BYTES || c->count == CHUNK_COPIES; }

static void stop_filling(wgnn_device *dev, const chunk *c) {
    if (dev->staging->mapped) dev->ops->unmap(c->buffer);
    dev->staging->mapped = NULL;
}

static void forget_uploads(chunk *c) {
    for (size_t i = 0; i < c->count; i++) wgnn_buffer_release(c->copies[i].to);
    c->used = c->count = 0;
}

wgnn_status wgnn_staging_flush(wgnn_device *dev, wgnn_error *err) {
    staging *s = dev->staging;
    if (!s || !s->up[s->filling].count) return WGNN_OK;
    chunk *c = &s->up[s->filling];
    stop_filling(dev, c);
    const wgnn_status st = dev->ops->copy(dev, c->copies, c->count, &c->buffer->last_use, err);
    // Writes that have already been reported as done wait for the next try. One to an application's buffer is alone
    // in its chunk, and hears of the failure itself.
    if (st == WGNN_OUT_OF_MEMORY && c->copies->to->kind != WGNN_BUFFER_IMPORTED) return st;
    forget_uploads(c);
    s->filling = (s->filling + 1) % CHUNKS;
    return st;
}

// Copies in one submission may run in any order.
static bool overwrites(const chunk *c, const wgnn_buffer *buffer, uint64_t offset, size_t bytes) {
    for (const wgnn_copy *old = c->copies; old < c->copies + c->count; old++)
        if (wgnn_buffer_same(old->to, buffer) && old->to_offset < offset + bytes &&
            offset < old->to_offset + old->bytes)
            return true;
    return false;
}

static wgnn_status upload(wgnn_copier *copier, wgnn_buffer *buffer, uint64_t offset, const void *data, size_t bytes,
                          wgnn_error *err) {
    wgnn_device *dev = buffer->dev;
    staging *s = dev->staging;
    for (size_t done = 0; done < bytes;) {
        chunk *c = &s->up[s->filling];
        if (!c->buffer) WGNN_TRY(wgnn_buffer_allocate(dev, WGNN_BUFFER_UPLOAD, CHUNK_BYTES, &c->buffer, err));
        if (!s->mapped) WGNN_TRY(dev->ops->map(c->buffer, &s->mapped, err));
        const size_t piece = (size_t)wgnn_min((int64_t)(bytes - done), (int64_t)(CHUNK_BYTES - c->used));
        wgnn_copier_copy(copier, s->mapped + c->used, (const uint8_t *)data + done, piece);
        memset(s->mapped + c->used + piece, 0, whole_words(piece) - piece);
        c->copies[c->count++] =
            (wgnn_copy){c->buffer, wgnn_buffer_retain(buffer), c->used, offset + done, whole_words(piece)};
        c->used += whole_words(piece);
        done += piece;
        // The application may submit work on its own buffer at any moment after this call.
        if (is_full(c) || buffer->kind == WGNN_BUFFER_IMPORTED) WGNN_TRY(wgnn_staging_flush(dev, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_buffer_write(wgnn_buffer *buffer, uint64_t offset, const void *data, size_t bytes, wgnn_error *err) {
    wgnn_device *dev = buffer->dev;
    WGNN_TRY(prepare(dev, buffer, offset, bytes, err));
    // A copy to an application's buffer may be refused, and must not take others with it.
    const chunk *gathering = &dev->staging->up[dev->staging->filling];
    if (buffer->kind == WGNN_BUFFER_IMPORTED || is_full(gathering) || overwrites(gathering, buffer, offset, bytes))
        WGNN_TRY(wgnn_staging_flush(dev, err));
    wgnn_copier *copier = wgnn_copier_start(wgnn_copier_helpers(bytes));
    const wgnn_status st = upload(copier, buffer, offset, data, bytes, err);
    wgnn_copier_stop(copier);
    return st;
}

static wgnn_status drain(wgnn_copier *copier, wgnn_device *dev, chunk *c, wgnn_error *err) {
    if (!c->count) return WGNN_OK;
    uint8_t *mapped = NULL;
    WGNN_TRY(dev->ops->map(c->buffer, &mapped, err));
    for (size_t i = 0; i < c->count; i++)
        wgnn_copier_copy(copier, c->targets[i].data, mapped + c->copies[i].to_offset, c->targets[i].bytes);
    dev->ops->unmap(c->buffer);
    c->used = c->count = 0;
    return WGNN_OK;
}

// Submits the chunk whose turn it is, and empties the next.
static wgnn_status request(wgnn_copier *copier, wgnn_device *dev, size_t *turn, wgnn_error *err) {
    chunk *c = &dev->staging->down[*turn];
    WGNN_TRY(dev->ops->copy(dev, c->copies, c->count, &c->buffer->last_use, err));
    *turn = (*turn + 1) % CHUNKS;
    return drain(copier, dev, &dev->staging->down[*turn], err);
}

static wgnn_status download(wgnn_copier *copier, wgnn_device *dev, const wgnn_read *reads, size_t count,
                            wgnn_error *err) {
    chunk *chunks = dev->staging->down;
    for (size_t i = 0; i < CHUNKS; i++) chunks[i].used = chunks[i].count = 0; // A failed read may have left some.
    size_t turn = 0;
    for (const wgnn_read *r = reads; r < reads + count; r++) {
        for (size_t done = 0; done < r->bytes;) {
            chunk *c = &chunks[turn];
            if (!c->buffer) WGNN_TRY(wgnn_buffer_allocate(dev, WGNN_BUFFER_DOWNLOAD, CHUNK_BYTES, &c->buffer, err));
            const size_t piece = (size_t)wgnn_min((int64_t)(r->bytes - done), (int64_t)(CHUNK_BYTES - c->used));
            c->targets[c->count] = (wgnn_read){.data = (uint8_t *)r->data + done, .bytes = piece};
            c->copies[c->count++] = (wgnn_copy){r->buffer, c->buffer, r->offset + done, c->used, whole_words(piece)};
            c->used += whole_words(piece);
            done += piece;
            if (is_full(c)) WGNN_TRY(request(copier, dev, &turn, err));
        }
    }
    if (chunks[turn].count) WGNN_TRY(request(copier, dev, &turn, err));
    for (size_t i = 0; i < CHUNKS; i++) WGNN_TRY(drain(copier, dev, &chunks[(turn + i) % CHUNKS], err));
    return WGNN_OK;
}

wgnn_status wgnn_buffers_read(wgnn_device *dev, const wgnn_read *reads, size_t count, wgnn_error *err) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        WGNN_TRY(prepare(dev, reads[i].buffer, reads[i].offset, reads[i].bytes, err));
        bytes += reads[i].bytes;
    }
    if (!count) return WGNN_OK;
    WGNN_TRY(wgnn_staging_flush(dev, err));
    dev->counters[WGNN_COUNTER_READBACKS]++;
    wgnn_copier *copier = wgnn_copier_start(wgnn_copier_helpers(bytes));
    const wgnn_status st = download(copier, dev, reads, count, err);
    wgnn_copier_stop(copier);
    return st;
}

void wgnn_staging_free(wgnn_device *dev) {
    staging *s = dev->staging;
    if (!s) return;
    stop_filling(dev, &s->up[s->filling]);
    forget_uploads(&s->up[s->filling]);
    for (size_t i = 0; i < CHUNKS; i++) {
        wgnn_buffer_release(s->up[i].buffer);
        wgnn_buffer_release(s->down[i].buffer);
    }
    wgnn_free(s);
    dev->staging = NULL;
}
