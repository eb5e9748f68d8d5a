// Running the part of a plan that depends only on constants, once, and sharing its results between plans.
#include "gpu/plan_parts.h"
#include <string.h>

// Reporting an overflow is no part of what a dispatch computes, so that binding is left out.
#define FOR_BINDINGS(b, d)                                                                                             \
    for (size_t b = (d)->watch == 1; (b) < (d)->pipeline->shader.buffer_count; (b) += 1 + ((b) + 2 == (d)->watch))

static bool is_written(const wgnn_dispatch *d, size_t b) { return d->pipeline->shader.buffers[b].written; }

static bool is_fixed(const wgnn_dispatch *d) {
    FOR_BINDINGS(b, d) {
        const wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
        if (s ? !s->fixed : !d->bindings[b].buffer->constant) return false;
    }
    return true;
}

// A temporary is fixed if all its writers are, and if it is not written again once it has been read.
static void find_fixed(wgnn_plan *plan) {
    const wgnn_dispatch *all = plan->dispatches.at, *end = all + plan->dispatches.count;
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s; s = s->next) s->fixed = !s->port;
    for (const wgnn_dispatch *d = all; d < end; d++) {
        FOR_BINDINGS(b, d) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (s && !is_written(d, b)) s->read = true;
            if (s && is_written(d, b) && s->read) s->fixed = false;
        }
    }
    for (bool changed = true; changed;) {
        changed = false;
        for (const wgnn_dispatch *d = all; d < end; d++) {
            if (is_fixed(d)) continue;
            FOR_BINDINGS(b, d) {
                wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
                if (!s || !is_written(d, b) || !s->fixed) continue;
                s->fixed = false;
                changed = true;
            }
        }
    }
}

// Names what a fixed dispatch writes by everything that went into it.
static void name_results(const wgnn_dispatch *d) {
    wgnn_key recipe = d->pipeline->shader.key;
    const wgnn_shader *shader = &d->pipeline->shader;
    const uint32_t *words = d->params;
    for (const wgnn_shader_param *p = shader->params.at; p < shader->params.at + shader->params.count; p++) {
        if (strcmp(p->name, "watch_code") != 0) wgnn_key_add_int(&recipe, *words);
        words += wgnn_param_words(p);
    }
    FOR_BINDINGS(b, d) {
        const wgnn_binding *binding = &d->bindings[b];
        wgnn_key_add(&recipe, &binding->buffer->key, sizeof(wgnn_key));
        wgnn_key_add_int(&recipe, (int64_t)binding->offset);
        wgnn_key_add_int(&recipe, (int64_t)binding->buffer->size);
    }
    FOR_BINDINGS(b, d) {
        if (!is_written(d, b)) continue;
        wgnn_key *key = &d->bindings[b].buffer->key;
        *key = recipe;
        wgnn_key_add_int(key, (int64_t)b);
    }
}

// Layers that share their weights each ask for them packed. The dispatches that replay all read the first of such equal
// constants, so that the others are never computed.
static wgnn_status read_first_of_equals(const wgnn_plan *plan, wgnn_error *err) {
    wgnn_map firsts = {0};
    bool has_memory = true;
    for (size_t i = 0; i < plan->dispatches.count && has_memory; i++) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        if (is_fixed(d)) continue;
        FOR_BINDINGS(b, d) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (!s || !s->fixed) continue;
            wgnn_buffer *first = wgnn_map_get(&firsts, s->buffer.key);
            if (first) d->bindings[b].buffer = first;
            if (!first) has_memory &= wgnn_map_put(&firsts, s->buffer.key, &s->buffer);
        }
    }
    wgnn_map_free(&firsts);
    return has_memory ? WGNN_OK : wgnn_fail_memory(err);
}

// Whether a fixed dispatch writes something that is wanted and that the device does not have.
static bool is_needed(const wgnn_dispatch *d) {
    FOR_BINDINGS(b, d) {
        const wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
        if (is_written(d, b) && !s->real && (s->kept || s->last_use)) return true;
    }
    return false;
}

// Walks backwards from the dispatches that replay, and marks what each virtual buffer is wanted for. True if it has to
// be called again: a dispatch that runs for one of its results must not write to a shared copy of another, which is
// then wanted afresh too.
static bool find_needed(const wgnn_plan *plan, bool *needed) {
    bool again = false;
    for (size_t i = plan->dispatches.count; i-- > 0;) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        const bool fixed = is_fixed(d);
        needed[i] = fixed && is_needed(d);
        FOR_BINDINGS(b, d) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (!s || !s->fixed) continue;
            if (!fixed) s->kept = true;
            if (needed[i] && s->last_use <= i) s->last_use = i + 1;
            if (needed[i] && is_written(d, b) && s->real) {
                s->real = NULL;
                again = true;
            }
        }
    }
    return again;
}

// The most memory that running the needed dispatches will add.
static uint64_t peak_bytes(const wgnn_plan *plan, const bool *needed) {
    uint64_t bytes = 0, peak = 0;
    for (size_t i = 0; i < plan->dispatches.count; i++) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        if (!needed[i]) continue;
        FOR_BINDINGS(b, d) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (!s || s->real || s->counted) continue;
            s->counted = true;
            bytes += s->buffer.size;
        }
        if (bytes > peak) peak = bytes;
        FOR_BINDINGS(b, d) {
            wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
            if (!s || !s->counted || s->kept || s->last_use != i + 1) continue;
            s->counted = false;
            bytes -= s->buffer.size;
        }
    }
    return peak;
}

// Gives a fixed virtual buffer memory, of which it then owns one reference.
static wgnn_status materialise(wgnn_plan *plan, wgnn_virtual_buffer *s, wgnn_error *err) {
    if (s->real) return WGNN_OK;
    WGNN_TRY(wgnn_buffer_create(plan->dev, s->buffer.size, &s->real, err));
    return s->data ? wgnn_buffer_write(s->real, 0, s->data, s->bytes, err) : WGNN_OK;
}

static wgnn_status prepare_report(wgnn_plan *plan, wgnn_error *err) {
    static const wgnn_plan_report clean;
    wgnn_virtual_buffer *report = (wgnn_virtual_buffer *)plan->report;
    return report->real ? WGNN_OK : wgnn_buffer_upload(plan->dev, &clean, sizeof clean, &report->real, err);
}

// Constants that have overflowed are not shared, or the next plan would take them without hearing of it.
static wgnn_status read_report(wgnn_plan *plan, wgnn_error *err) {
    const wgnn_virtual_buffer *port = (const wgnn_virtual_buffer *)plan->report;
    if (!port || !port->real) return WGNN_OK;
    wgnn_plan_report report;
    WGNN_TRY(wgnn_buffers_read(plan->dev, &(wgnn_read){port->real, 0, &report, sizeof report}, 1, err));
    plan->constant_overflow = wgnn_plan_overflow(plan, &report);
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s && plan->constant_overflow; s = s->next)
        if (s->real && !s->real->cache) s->buffer.key = wgnn_key_unique();
    return WGNN_OK;
}

static wgnn_status run_once(wgnn_plan *plan, size_t index, wgnn_error *err) {
    wgnn_dispatch *d = &plan->dispatches.at[index];
    FOR_BINDINGS(b, d) {
        if (wgnn_virtual_buffer_of(&d->bindings[b]))
            WGNN_TRY(materialise(plan, wgnn_virtual_buffer_of(&d->bindings[b]), err));
    }
    if (d->watch) WGNN_TRY(prepare_report(plan, err));
    wgnn_buffer *params = NULL;
    wgnn_commands *commands = NULL;
    wgnn_status st = wgnn_dispatches_prepare(plan->dev, d, 1, &params, err);
    if (!st) st = wgnn_commands_create(plan->dev, d, 1, params, false, &commands, err);
    if (!st) st = wgnn_plan_submit_commands(plan, commands, false, err);
    for (size_t b = 0; !st && b < d->pipeline->shader.buffer_count; b++)
        wgnn_binding_resolve(&d->bindings[b]).buffer->last_use = commands->last_use;
    if (!st && params) params->last_use = commands->last_use;
    if (!st) st = wgnn_device_drain(plan->dev, err);
    wgnn_commands_free(plan->dev, commands);
    wgnn_buffer_release(params);
    // Raw weights go as soon as they are packed, so that a model never needs room for both.
    FOR_BINDINGS(b, d) {
        wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[b]);
        if (!s || s->kept || s->last_use != index + 1) continue;
        wgnn_buffer_release(s->real);
        s->real = NULL;
    }
    return st;
}

// The plan holds the constant from here on, and other plans can find it. An equal one that is there already wins.
static wgnn_status keep(wgnn_plan *plan, wgnn_virtual_buffer *s, wgnn_error *err) {
    wgnn_map *cache = &plan->dev->constants;
    wgnn_buffer *shared = wgnn_map_get(cache, s->buffer.key);
    if (!shared) {
        WGNN_TRY(materialise(plan, s, err));
        if (!wgnn_map_put(cache, s->buffer.key, s->real)) return wgnn_fail_memory(err);
        shared = s->real;
        shared->cache = cache;
        shared->key = s->buffer.key;
        shared->constant = true;
    }
    return wgnn_plan_hold(plan, wgnn_buffer_retain(shared), err);
}

wgnn_status wgnn_plan_hoist_constants(wgnn_plan *plan, wgnn_error *err) {
    wgnn_dispatch *all = plan->dispatches.at;
    const size_t count = plan->dispatches.count;
    find_fixed(plan);
    for (size_t i = 0; i < count; i++)
        if (is_fixed(&all[i])) name_results(&all[i]);
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s; s = s->next) {
        if (wgnn_key_equal(s->buffer.key, (wgnn_key){0})) s->buffer.key = wgnn_key_unique(); // Nothing writes it.
        if (s->fixed) s->real = wgnn_map_get(&plan->dev->constants, s->buffer.key);
    }
    WGNN_TRY(read_first_of_equals(plan, err));
    bool *needed = wgnn_alloc(count, sizeof *needed);
    if (!needed) return wgnn_fail_memory(err);
    while (find_needed(plan, needed)) continue;
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s; s = s->next)
        if (s->real) wgnn_buffer_retain(s->real);

    wgnn_status st = wgnn_buffers_expect(plan->dev, peak_bytes(plan, needed), 0, err);
    for (size_t i = 0; i < count && !st; i++)
        if (needed[i]) st = run_once(plan, i, err);
    if (!st) st = read_report(plan, err);
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s; s = s->next) {
        if (!st && s->kept) st = keep(plan, s, err);
        wgnn_buffer_release(s->real);
        s->real = s->kept ? wgnn_map_get(&plan->dev->constants, s->buffer.key) : NULL;
    }
    wgnn_free(needed);

    plan->dispatches.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_fixed(&all[i])) all[plan->dispatches.count++] = all[i];
    return st;
}
