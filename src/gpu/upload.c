// Writing the host's data to a buffer. Small writes gather in one chunk, and go with the next submission.
#include "base/copier.h"
#include "base/paged.h"
#include "base/shape.h"
#include "gpu/staging.h"
#include <string.h>

static wgnn_status send(wgnn_device *dev, bool aside, wgnn_error *err) {
    WGNN_TRY(wgnn_send_unsent(dev, err));
    wgnn_chunk *c = dev->staging ? dev->staging->filling : NULL;
    if (!c || !c->count) return WGNN_OK;
    const wgnn_status st = wgnn_submit_copies(dev, c->copies, c->count, aside, err);
    // Writes that have already been reported as done wait for the next try. One to an application's buffer is alone
    // in its chunk, and hears of the failure itself.
    if (st == WGNN_OUT_OF_MEMORY && c->copies->to->kind != WGNN_BUFFER_IMPORTED) return st;
    for (size_t i = 0; i < c->count; i++) wgnn_buffer_release(c->copies[i].to);
    dev->staging->filling = NULL;
    wgnn_chunk_give_back(c);
    return st;
}

wgnn_status wgnn_staging_flush(wgnn_device *dev, wgnn_error *err) { return send(dev, false, err); }

static bool writes_to(const wgnn_chunk *c, const wgnn_buffer *buffer, uint64_t offset, uint64_t bytes) {
    for (size_t i = 0; c && i < c->count; i++) {
        const wgnn_copy *old = &c->copies[i];
        if (wgnn_buffer_same(old->to, buffer) && old->to_offset < offset + bytes &&
            offset < old->to_offset + old->bytes)
            return true;
    }
    return false;
}

static wgnn_status start_chunk(wgnn_device *dev, wgnn_error *err) {
    wgnn_staging *s = dev->staging;
    wgnn_chunk *c = NULL;
    const bool computing = dev->last_program > dev->finished;
    WGNN_TRY(wgnn_chunk_take(dev, WGNN_BUFFER_UPLOAD, computing ? WGNN_MOST_CHUNKS : WGNN_FEW_CHUNKS, &c, err));
    const wgnn_status st = dev->ops->map(c->buffer, &s->mapped, err);
    if (st) wgnn_chunk_give_back(c);
    if (!st) s->filling = c;
    return st;
}

static wgnn_status upload(wgnn_copier *copier, wgnn_buffer *buffer, uint64_t offset, const void *data, size_t bytes,
                          bool aside, wgnn_error *err) {
    wgnn_device *dev = buffer->dev;
    wgnn_staging *s = dev->staging;
    for (size_t done = 0; done < bytes;) {
        if (!s->filling) WGNN_TRY(start_chunk(dev, err));
        wgnn_chunk *c = s->filling;
        const size_t piece = (size_t)wgnn_min((int64_t)(bytes - done), (int64_t)(WGNN_CHUNK_BYTES - c->used));
        const size_t padded = wgnn_whole_words(piece);
        if (wgnn_is_paged(data)) {
            WGNN_TRY(wgnn_paged_copy(s->mapped + c->used, (const uint8_t *)data + done, piece, err));
        } else {
            wgnn_copier_copy(copier, s->mapped + c->used, (const uint8_t *)data + done, piece);
        }
        memset(s->mapped + c->used + piece, 0, padded - piece);
        c->copies[c->count++] = (wgnn_copy){c->buffer, wgnn_buffer_retain(buffer), c->used, offset + done, padded};
        c->used += padded;
        done += piece;
        // The application may submit work on its own buffer at any moment after this call.
        if (wgnn_chunk_is_full(c) || aside || buffer->kind == WGNN_BUFFER_IMPORTED) WGNN_TRY(send(dev, aside, err));
    }
    return WGNN_OK;
}

// Whether a write can cross the bus while the GPU is still computing.
static wgnn_status can_go_aside(const wgnn_buffer *buffer, size_t bytes, bool *aside, wgnn_error *err) {
    enum { WORTH_A_SEMAPHORE = 1 << 20 };
    wgnn_device *dev = buffer->dev;
    *aside = dev->ops->copy_aside && bytes >= WORTH_A_SEMAPHORE && dev->last_program > dev->finished &&
             !writes_to(dev->staging->filling, buffer, 0, buffer->size);
    if (*aside) WGNN_TRY(wgnn_device_await(dev, dev->submitted, 0, NULL, err));
    *aside = *aside && dev->last_program > dev->finished && buffer->last_use <= dev->finished;
    return WGNN_OK;
}

wgnn_status wgnn_buffer_write(wgnn_buffer *buffer, uint64_t offset, const void *data, size_t bytes, wgnn_error *err) {
    wgnn_device *dev = buffer->dev;
    bool aside = false;
    WGNN_TRY(wgnn_staging_prepare(buffer, offset, bytes, err));
    WGNN_TRY(can_go_aside(buffer, bytes, &aside, err));
    // Copies in one submission run in any order. One to an application's buffer may be refused, and must not take
    // others with it.
    const wgnn_chunk *c = dev->staging->filling;
    const bool alone = aside || buffer->kind == WGNN_BUFFER_IMPORTED;
    if (c && (alone || wgnn_chunk_is_full(c) || writes_to(c, buffer, offset, bytes)))
        WGNN_TRY(wgnn_staging_flush(dev, err));
    wgnn_copier *copier = wgnn_copier_start(wgnn_copier_helpers(bytes));
    const wgnn_status st = upload(copier, buffer, offset, data, bytes, aside, err);
    wgnn_copier_stop(copier);
    return st;
}
