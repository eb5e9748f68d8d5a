// Turning a list of dispatches into something that a back end replays: its submissions, barriers, directions and
// parameters.
#include "base/shape.h"
#include "gpu/mappings.h"
#include "gpu/plan_parts.h"
#include "gpu/transfer.h"
#include <string.h>

void wgnn_dispatch_resolve(wgnn_dispatch *d) {
    for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
        const wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
        if (s) d->bindings[b].buffer = s->real;
    }
}

static bool overlap(const wgnn_binding *a, const wgnn_binding *b) {
    return wgnn_buffer_same(a->buffer, b->buffer) && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

static bool conflict(const wgnn_dispatch *first, const wgnn_dispatch *second) {
    const wgnn_shader *s = &first->pipeline->shader, *t = &second->pipeline->shader;
    for (size_t i = 0; i < s->buffer_count; i++)
        for (size_t j = 0; j < t->buffer_count; j++)
            if ((s->buffers[i].written || t->buffers[j].written) && overlap(&first->bindings[i], &second->bindings[j]))
                return true;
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

static bool reads_output_of(const wgnn_dispatch *reader, const wgnn_dispatch *writer) {
    const wgnn_shader *r = &reader->pipeline->shader, *w = &writer->pipeline->shader;
    for (size_t i = 0; i < r->buffer_count; i++)
        for (size_t j = 0; j < w->buffer_count; j++)
            if (!r->buffers[i].written && w->buffers[j].written && overlap(&reader->bindings[i], &writer->bindings[j]))
                return true;
    return false;
}

// A dispatch takes its workgroups in the opposite order to the one that has just written its input, and so starts on
// the part that is still in the cache.
static void choose_directions(wgnn_dispatch *dispatches, size_t count) {
    for (wgnn_dispatch *d = dispatches + 1; d < dispatches + count; d++)
        if (!d->one_way && !(d[-1].params[0] & WGNN_BACKWARDS) && reads_output_of(d, d - 1))
            d->params[0] |= WGNN_BACKWARDS;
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
    const wgnn_status st = wgnn_buffer_upload(dev, all, bytes, out, err);
    wgnn_free(all);
    return st;
}

// How many of the dispatches go in the next submission.
static size_t count_fitting(const wgnn_budget *budget, const wgnn_dispatch *dispatches, size_t count) {
    double seconds = 0;
    for (size_t i = 0; i < count; i++) {
        seconds += wgnn_budget_estimate(budget, dispatches[i].effort);
        if (i && seconds > budget->seconds) return i;
    }
    return count;
}

wgnn_status wgnn_program_create(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, bool timed,
                                wgnn_program *out, wgnn_error *err) {
    *out = (wgnn_program){0};
    if (!count) return WGNN_OK;
    WGNN_TRY(wgnn_mappings_take(dev, count, &out->mappings, err));
    choose_directions(dispatches, count);
    WGNN_TRY(upload_params(dev, dispatches, count, &out->params, err));
    for (wgnn_program *part = out;; part = part->next) {
        part->dispatches = dispatches;
        part->count = count_fitting(&dev->budget, dispatches, count);
        part->timed = timed;
        place_barriers(dispatches, part->count); // Each submission waits for those before it.
        WGNN_TRY(dev->ops->program_create(dev, part, err));
        dispatches += part->count;
        count -= part->count;
        if (!count) return WGNN_OK;
        part->next = wgnn_alloc(1, sizeof *part);
        if (!part->next) return wgnn_fail_memory(err);
        part->next->params = out->params;
    }
}

wgnn_status wgnn_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    WGNN_TRY(wgnn_staging_flush(dev, err));
    for (; program && program->count; program = program->next) WGNN_TRY(dev->ops->program_submit(dev, program, err));
    return WGNN_OK;
}

wgnn_status wgnn_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err) {
    for (; program && program->count; ms += program->count, program = program->next)
        WGNN_TRY(dev->ops->program_times(dev, program, ms, err));
    return WGNN_OK;
}

void wgnn_program_free(wgnn_device *dev, wgnn_program *program) {
    if (program->mappings) dev->ops->wait(dev, NULL); // The driver keeps them while the work runs.
    if (program->handle) dev->ops->program_free(dev, program);
    while (program->next) {
        wgnn_program *part = program->next;
        program->next = part->next;
        if (part->handle) dev->ops->program_free(dev, part);
        wgnn_free(part);
    }
    wgnn_mappings_give_back(program->mappings);
    wgnn_buffer_release(program->params);
    *program = (wgnn_program){0};
}
