// Turning a list of dispatches into something that a back end replays: its barriers and its parameter buffer.
#include "base/shape.h"
#include "gpu/plan_parts.h"
#include "gpu/transfer.h"
#include <string.h>

void wgnn_dispatch_resolve(wgnn_dispatch *d) {
    for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
        const wgnn_stand_in *s = wgnn_stand_in_of(&d->bindings[b]);
        if (s) d->bindings[b].buffer = s->real;
    }
}

static bool conflict(const wgnn_dispatch *first, const wgnn_dispatch *second) {
    const wgnn_shader *s = &first->pipeline->shader, *t = &second->pipeline->shader;
    for (size_t i = 0; i < s->buffer_count; i++) {
        for (size_t j = 0; j < t->buffer_count; j++) {
            const wgnn_binding *a = &first->bindings[i], *b = &second->bindings[j];
            if ((s->buffers[i].written || t->buffers[j].written) && wgnn_buffer_same(a->buffer, b->buffer) &&
                a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes)
                return true;
        }
    }
    return false;
}

static void place_barriers(wgnn_dispatch *dispatches, size_t count) {
    enum { MOST_TOGETHER = 32 }; // Keeps the search linear.
    for (size_t i = 0, since = 0; i < count; i++) {
        bool waits = i - since == MOST_TOGETHER;
        for (size_t earlier = since; earlier < i && !waits; earlier++)
            waits = conflict(&dispatches[earlier], &dispatches[i]);
        dispatches[i].barrier = waits;
        if (waits) since = i;
    }
}

static wgnn_status upload_params(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, wgnn_buffer **out,
                                 wgnn_error *err) {
    size_t bytes = 0;
    for (wgnn_dispatch *d = dispatches; d < dispatches + count; d++) {
        d->params_offset = bytes;
        if (d->pipeline->shader.param_bytes > dev->self.push_bytes)
            bytes += (size_t)wgnn_round_up((int64_t)d->pipeline->shader.param_bytes, WGNN_BINDING_ALIGN);
    }
    if (!bytes) return WGNN_OK;
    uint8_t *all = wgnn_alloc(bytes, 1);
    if (!all) return wgnn_fail_memory(err);
    for (const wgnn_dispatch *d = dispatches; d < dispatches + count; d++)
        if (d->pipeline->shader.param_bytes > dev->self.push_bytes)
            memcpy(all + d->params_offset, d->params, d->pipeline->shader.param_bytes);
    wgnn_status st = wgnn_buffer_create(dev, bytes, out, err);
    if (!st) st = wgnn_buffer_write(*out, 0, all, bytes, err);
    wgnn_free(all);
    return st;
}

wgnn_status wgnn_program_create(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, bool timed,
                                wgnn_program *out, wgnn_error *err) {
    *out = (wgnn_program){.dispatches = dispatches, .count = count, .timed = timed};
    if (!count) return WGNN_OK;
    place_barriers(dispatches, count);
    WGNN_TRY(upload_params(dev, dispatches, count, &out->params, err));
    return dev->ops->program_create(dev, out, err);
}

wgnn_status wgnn_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    WGNN_TRY(wgnn_staging_flush(dev, err));
    return program->count ? dev->ops->program_submit(dev, program, err) : WGNN_OK;
}

void wgnn_program_free(wgnn_device *dev, wgnn_program *program) {
    if (program->handle) dev->ops->program_free(dev, program);
    wgnn_buffer_release(program->params);
    *program = (wgnn_program){0};
}
