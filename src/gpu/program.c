// Turning a list of dispatches into something that a back end replays: its submissions, barriers, directions and
// parameters.
#include "base/shape.h"
#include "gpu/mappings.h"
#include "gpu/plan_parts.h"
#include <string.h>

wgnn_binding wgnn_binding_resolve(const wgnn_binding *binding) {
    const wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(binding);
    if (!s) return *binding;
    const uint64_t offset = s->offset + binding->offset; // An application's buffer may end within a vector.
    return (wgnn_binding){s->real, offset,
                          (uint64_t)wgnn_min((int64_t)binding->bytes, (int64_t)(s->real->size - offset) / 4 * 4)};
}

// Each port counts as memory of its own, so that barriers and directions hold for every binding. So does a temporary
// that has no place yet.
static const wgnn_buffer *memory_of(const wgnn_binding *binding) {
    const wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(binding);
    return s && !s->port && s->real ? s->real : binding->buffer;
}

static bool overlap(const wgnn_binding *a, const wgnn_binding *b) {
    return wgnn_buffer_same(memory_of(a), memory_of(b)) && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

bool wgnn_dispatches_conflict(const wgnn_dispatch *first, const wgnn_dispatch *second) {
    const wgnn_shader *s = &first->pipeline->shader, *t = &second->pipeline->shader;
    for (size_t i = 0; i < s->buffer_count; i++)
        for (size_t j = 0; j < t->buffer_count && i + 1 != first->watch; j++)
            if ((s->buffers[i].written || t->buffers[j].written) && overlap(&first->bindings[i], &second->bindings[j]))
                return true;
    return false;
}

static bool report_in_one_place(const wgnn_dispatch *a, const wgnn_dispatch *b) {
    return a->watch && b->watch && overlap(&a->bindings[a->watch - 1], &b->bindings[b->watch - 1]);
}

static void place_barriers(wgnn_dispatch *dispatches, size_t count) {
    enum { MOST_TOGETHER = 32 }; // Keeps the search linear.
    for (size_t i = 0, since = 0; i < count; i++) {
        bool waits = i - since == MOST_TOGETHER;
        for (size_t earlier = since; earlier < i && !waits; earlier++)
            waits = wgnn_dispatches_conflict(&dispatches[earlier], &dispatches[i]) ||
                    report_in_one_place(&dispatches[earlier], &dispatches[i]);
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

wgnn_status wgnn_dispatches_prepare(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, wgnn_buffer **params,
                                    wgnn_error *err) {
    if (!count) return WGNN_OK;
    choose_directions(dispatches, count);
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
    const wgnn_status st = wgnn_buffer_upload(dev, all, bytes, params, err);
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

wgnn_status wgnn_commands_create(wgnn_device *dev, wgnn_dispatch *dispatches, size_t count, wgnn_buffer *params,
                                 bool timed, wgnn_commands **out, wgnn_error *err) {
    size_t programs = 0;
    for (size_t at = 0; at < count; programs++) at += count_fitting(&dev->budget, dispatches + at, count - at);
    wgnn_commands *c = wgnn_alloc(1, sizeof *c + programs * sizeof *c->programs);
    if (!c) return wgnn_fail_memory(err);
    wgnn_status st = wgnn_mappings_take(dev, count, &c->mappings, err);
    for (size_t at = 0; !st && at < count;) {
        wgnn_program *program = &c->programs[c->count++];
        *program =
            (wgnn_program){dispatches + at, count_fitting(&dev->budget, dispatches + at, count - at), params, timed};
        place_barriers(dispatches + at, program->count); // Each submission waits for those before it.
        st = dev->ops->program_create(dev, program, err);
        at += program->count;
    }
    if (st) wgnn_commands_free(dev, c);
    *out = st ? NULL : c;
    return st;
}
