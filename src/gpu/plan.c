#include "base/shape.h"
#include "gpu/pipeline.h"
#include "gpu/plan_parts.h"
#include <stdlib.h>
#include <string.h>

wgnn_status wgnn_plan_create(wgnn_device *dev, wgnn_plan **out, wgnn_error *err) {
    *out = wgnn_alloc(1, sizeof **out);
    if (!*out) return wgnn_fail_memory(err);
    (*out)->dev = dev;
    (*out)->layer = "";
    return WGNN_OK;
}

void wgnn_plan_destroy(wgnn_plan *plan) {
    if (!plan) return;
    wgnn_plan_drop_commands(plan);
    wgnn_pipelines_release(plan->dev, plan->pipelines.at, plan->pipelines.count, plan->last_use);
    wgnn_buffer_release(plan->params);
    wgnn_free((void *)plan->pipelines.at);
    wgnn_free((void *)plan->ports.at);
    for (size_t i = 0; i < plan->held.count; i++) wgnn_buffer_release(plan->held.at[i]);
    wgnn_free((void *)plan->held.at);
    wgnn_free(plan->dispatches.at);
    wgnn_arena_free(&plan->arena);
    wgnn_free(plan);
}

wgnn_device *wgnn_plan_device(const wgnn_plan *plan) { return plan->dev; }

const wgnn_caps *wgnn_plan_caps(const wgnn_plan *plan) { return wgnn_device_caps(plan->dev); }

wgnn_status wgnn_plan_hold(wgnn_plan *plan, wgnn_buffer *buffer, wgnn_error *err) {
    if (WGNN_LIST_PUSH(plan->held, buffer)) return WGNN_OK;
    wgnn_buffer_release(buffer);
    return wgnn_fail_memory(err);
}

wgnn_status wgnn_plan_temporary(wgnn_plan *plan, uint64_t bytes, wgnn_buffer **out, wgnn_error *err) {
    wgnn_virtual_buffer *s = wgnn_arena_alloc(&plan->arena, 1, sizeof *s);
    if (!s) return wgnn_fail_memory(err);
    const uint64_t size = (uint64_t)wgnn_round_up(wgnn_max((int64_t)bytes, 1), 16);
    s->buffer = (wgnn_buffer){.dev = plan->dev, .kind = WGNN_BUFFER_VIRTUAL, .size = size};
    s->next = plan->virtual_buffers;
    plan->virtual_buffers = s;
    *out = &s->buffer;
    return WGNN_OK;
}

wgnn_status wgnn_plan_constant(wgnn_plan *plan, const void *data, size_t bytes, const wgnn_key *key, wgnn_buffer **out,
                               wgnn_error *err) {
    const void *kept = key && bytes ? data : wgnn_arena_copy(&plan->arena, data, bytes);
    if (!kept) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_plan_temporary(plan, bytes, out, err));
    wgnn_virtual_buffer *s = plan->virtual_buffers;
    s->data = kept;
    s->bytes = bytes;
    s->buffer.constant = true;
    if (key) s->buffer.key = *key;
    wgnn_key_add(&s->buffer.key, data, key ? 0 : bytes);
    wgnn_key_add_int(&s->buffer.key, (int64_t)bytes);
    return WGNN_OK;
}

wgnn_status wgnn_plan_layer(wgnn_plan *plan, const char *name, wgnn_error *err) {
    enum { MOST_BYTES = 511 }; // A loop can repeat a name a million times.
    size_t length = 0;
    while (length < MOST_BYTES && name[length]) length++;
    const char *copy = wgnn_arena_string(&plan->arena, name, length);
    if (!copy) return wgnn_fail_memory(err);
    plan->layer = copy;
    return WGNN_OK;
}

void wgnn_plan_begin_call(wgnn_plan *plan) { plan->call++; }

wgnn_status wgnn_plan_expect(const wgnn_plan *plan, int64_t dispatches, wgnn_error *err) {
    enum { MOST_DISPATCHES = 1000000 };
    if (dispatches <= MOST_DISPATCHES - (int64_t)plan->dispatches.count) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED, "the plan would pass the limit of %d dispatches", MOST_DISPATCHES);
}

size_t wgnn_plan_length(const wgnn_plan *plan) { return plan->dispatches.count; }

void wgnn_plan_truncate(wgnn_plan *plan, size_t length) {
    if (plan->state == WGNN_PLAN_OPEN && length < plan->dispatches.count) plan->dispatches.count = length;
}

wgnn_status wgnn_plan_compile(wgnn_plan *plan, wgnn_error *err) {
    return wgnn_pipelines_compile(plan->dev, plan->dispatches.at, plan->dispatches.count, err);
}

wgnn_status wgnn_plan_finish(wgnn_plan *plan, wgnn_error *err) {
    if (plan->state != WGNN_PLAN_OPEN) return wgnn_fail(err, WGNN_INVALID, "the plan is finished already");
    plan->state = WGNN_PLAN_BROKEN;
    WGNN_TRY(wgnn_plan_compile(plan, err));
    WGNN_TRY(wgnn_plan_hoist_constants(plan, err));
    wgnn_plan_schedule(plan);
    WGNN_TRY(wgnn_plan_place_temporaries(plan, err));
    WGNN_TRY(wgnn_dispatches_prepare(plan->dev, plan->dispatches.at, plan->dispatches.count, &plan->params, err));
    WGNN_TRY(wgnn_plan_prepare_ports(plan, err));
    plan->state = WGNN_PLAN_FINISHED;
    return WGNN_OK;
}

wgnn_buffer *wgnn_plan_next_constant(const wgnn_plan *plan, size_t *cursor) {
    while (*cursor < plan->held.count) {
        wgnn_buffer *buffer = plan->held.at[(*cursor)++];
        if (buffer->cache == &plan->dev->constants) return buffer;
    }
    return NULL;
}

void wgnn_plan_tag(wgnn_plan *plan, uint32_t code, bool watched) {
    plan->code = code;
    plan->watched = watched;
}

bool wgnn_plan_may_overflow(const wgnn_plan *plan) {
    for (size_t i = 0; i < plan->dispatches.count; i++)
        if (plan->dispatches.at[i].watch) return true;
    return plan->constant_overflow;
}

uint32_t wgnn_plan_overflow(const wgnn_plan *plan, const wgnn_plan_report *report) {
    uint32_t lowest = plan->constant_overflow;
    for (size_t i = 0; report && i < WGNN_OVERFLOW_REPORTS; i++) {
        const uint32_t code = report->overflow[i].code;
        if (code && (!lowest || code < lowest)) lowest = code;
    }
    return lowest;
}

const wgnn_timing *wgnn_plan_dispatch(const wgnn_plan *plan, size_t index, uint32_t *code) {
    if (index >= plan->dispatches.count) return NULL;
    *code = plan->dispatches.at[index].code;
    return &plan->dispatches.at[index].about;
}

wgnn_status wgnn_plan_run_once(wgnn_plan *plan, wgnn_status st, wgnn_error *err) {
    if (!st) st = wgnn_plan_finish(plan, err);
    if (!st) st = wgnn_plan_submit(plan, err);
    wgnn_plan_destroy(plan);
    return st;
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

// `ms` has room for `runs` rows of the dispatches' times and then for one dispatch's times in all the runs.
static wgnn_status measure(wgnn_plan *plan, wgnn_commands *timed, size_t runs, double *ms, wgnn_error *err) {
    const size_t count = plan->dispatches.count;
    for (size_t run = 0; run < runs; run++) {
        WGNN_TRY(wgnn_plan_submit_commands(plan, timed, false, err));
        WGNN_TRY(wgnn_device_drain(plan->dev, err));
        for (const wgnn_program *p = timed->programs; p < timed->programs + timed->count; p++)
            WGNN_TRY(plan->dev->ops->program_times(plan->dev, p,
                                                   ms + run * count + (p->dispatches - plan->dispatches.at), err));
    }
    double *column = ms + runs * count;
    for (size_t i = 0; i < count; i++) {
        for (size_t run = 0; run < runs; run++) column[run] = ms[run * count + i];
        qsort(column, runs, sizeof *column, ascending);
        plan->timings[i] = plan->dispatches.at[i].about;
        plan->timings[i].ms = column[runs / 2];
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_profile(wgnn_plan *plan, int runs, const wgnn_timing **rows, size_t *count, wgnn_error *err) {
    if (plan->state != WGNN_PLAN_FINISHED) return wgnn_fail(err, WGNN_INVALID, "the plan is not finished");
    if (!wgnn_plan_caps(plan)->adapter.has_timestamps)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "this adapter has no timestamps, so it cannot profile");
    const size_t dispatches = plan->dispatches.count, repeats = (size_t)wgnn_max(runs, 1);
    if (!plan->timings) plan->timings = wgnn_arena_alloc(&plan->arena, dispatches, sizeof *plan->timings);
    double *ms = wgnn_alloc((dispatches + 1) * repeats, sizeof *ms);
    wgnn_commands *timed = NULL;
    wgnn_status st = ms && plan->timings ? WGNN_OK : wgnn_fail_memory(err);
    if (!st) st = wgnn_commands_create(plan->dev, plan->dispatches.at, dispatches, plan->params, true, &timed, err);
    if (!st && dispatches) st = measure(plan, timed, repeats, ms, err);
    wgnn_commands_free(plan->dev, timed);
    wgnn_free(ms);
    *rows = plan->timings;
    *count = st ? 0 : dispatches;
    return st;
}
