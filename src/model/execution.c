#include "model/model.h"
#include <assert.h>

wgnn_execution *wgnn_execution_create(const wgnn_execution *options) {
    wgnn_execution *e = wgnn_alloc(1, sizeof *e);
    if (!e) return NULL;
    *e = (wgnn_execution){.model = options->model,
                          .loop = options->loop,
                          .precision = options->precision,
                          .probing = options->probing,
                          .describing = options->describing,
                          .paced = options->paced,
                          .err = options->err};
    e->graph = e->loop ? e->loop->loop.body : &e->model->network.graph;
    e->input_count = e->graph->in_count + (e->loop ? e->loop->loop.captured : 0);
    e->requests = wgnn_alloc(e->graph->out_count, sizeof *e->requests);
    e->slots.at = wgnn_alloc(e->input_count + 1, sizeof *e->slots.at);
    if (e->requests && e->slots.at) {
        e->slots.count = e->slots.capacity = e->input_count + 1;
        return e;
    }
    wgnn_execution_free(e);
    return NULL;
}

// Leaves only the inputs and the parameters.
static void unwind(wgnn_execution *e) {
    if (e->stage == WGNN_SENDING) wgnn_device_cancel(e->model->dev, e->submission);
    wgnn_readback_free(e->readback);
    wgnn_arrays_free(e->arrays);
    e->readback = NULL;
    e->arrays = NULL;
    while (e->slots.count > e->input_count + 1) wgnn_slot_release(&e->slots.at[--e->slots.count]);
    for (size_t i = 0; i < e->path.count; i++) {
        wgnn_execution_free(e->path.at[i].body);
        wgnn_buffer_release(e->path.at[i].report);
        wgnn_segment_release(e->path.at[i].segment);
    }
    e->path.count = 0;
    e->stage = WGNN_BETWEEN_SEGMENTS;
}

void wgnn_execution_free(wgnn_execution *e) {
    if (!e) return;
    unwind(e);
    for (size_t i = 0; i < e->slots.count; i++) wgnn_slot_release(&e->slots.at[i]);
    for (size_t i = 0; e->requests && i < e->graph->out_count; i++) {
        wgnn_buffer_release(e->requests[i].tensor.buffer);
        wgnn_slot_release(&e->requests[i].target);
    }
    wgnn_free(e->requests);
    wgnn_free(e->slots.at);
    wgnn_free(e->path.at);
    wgnn_arena_free(&e->arena);
    wgnn_free(e);
}

static wgnn_key start_key(const wgnn_execution *e) {
    wgnn_key key = e->loop ? e->loop->key : e->model->identity;
    wgnn_key_add_int(&key, e->precision | e->probing << 2 | e->describing << 3);
    wgnn_key_add_int(&key, wgnn_promotions_version(&e->model->promotions));
    wgnn_key_add_int(&key, e->range.least);
    wgnn_key_add_int(&key, e->range.most);
    for (size_t i = 0; i <= e->input_count; i++) wgnn_key_add_slot(&key, &e->slots.at[i], e->range.n);
    for (const wgnn_request *r = e->requests; r < e->requests + e->graph->out_count; r++) {
        const bool exports_state = r->feeds && r->exported;
        const bool may_need_room = e->range.n && r->place == WGNN_ON_DEVICE; // Which not every type can have there.
        wgnn_key_add_int(&key,
                         r->place ? (int64_t)r->feeds << 3 | may_need_room << 2 | exports_state << 1 | r->sampled : -1);
    }
    return key;
}

static wgnn_status push_entry(wgnn_execution *e, wgnn_segment *segment) {
    if (WGNN_LIST_PUSH(e->path, (wgnn_path_entry){segment, e->slots.count})) return WGNN_OK;
    wgnn_segment_release(segment);
    return wgnn_fail_memory(e->err);
}

static void choose_next(wgnn_execution *e, const void *answer, size_t bytes) {
    e->next = e->path.at[e->path.count - 1].segment->key;
    wgnn_key_add(&e->next, answer, bytes);
    e->stage = WGNN_BETWEEN_SEGMENTS;
}

// Gives a slot a buffer, and writes its data there if it has any.
static wgnn_status put_on_device(wgnn_execution *e, wgnn_slot *slot, wgnn_buffer_pool *pool) {
    const uint64_t bytes = wgnn_slot_bytes(slot);
    if (!bytes) return WGNN_OK;
    if (!slot->buffer) {
        const wgnn_caps *caps = wgnn_device_caps(e->model->dev);
        const wgnn_shape whole = wgnn_slot_whole_shape(slot);
        WGNN_TRY(wgnn_check_tensor_size(caps, slot->stored, &whole, e->err));
        WGNN_TRY(wgnn_buffer_pool_take(pool, e->model->dev, bytes, &slot->buffer, e->err));
        wgnn_buffer_spoil(slot->buffer, false);
        wgnn_buffer_set_filled(slot->buffer, 0);
    }
    return slot->data ? wgnn_slot_upload(slot, e->err) : WGNN_OK;
}

static wgnn_status upload_input(wgnn_execution *e, wgnn_slot *slot, wgnn_buffer_pool *pool) {
    enum { KEPT_BYTES = 1024 }; // Should the plan depend on a larger input, that is read back.
    if (slot->buffer || slot->origin == WGNN_SLOT_CONSTANT) return WGNN_OK;
    WGNN_TRY(put_on_device(e, slot, pool));
    const uint64_t bytes = wgnn_slot_bytes(slot);
    const bool keep = slot->data && !slot->room && bytes <= KEPT_BYTES;
    slot->data = keep ? wgnn_arena_copy(&e->arena, slot->data, (size_t)bytes) : NULL;
    return keep && !slot->data ? wgnn_fail_memory(e->err) : WGNN_OK;
}

static wgnn_status find_start(wgnn_execution *e, wgnn_segment **out) {
    for (;; wgnn_range_narrow(&e->range)) {
        const wgnn_key key = start_key(e);
        *out = wgnn_segment_find(e->model, key);
        if (!*out) {
            *out = wgnn_segment_create(e->model, key, e->input_count + 1);
            return *out ? wgnn_segment_publish(*out, WGNN_OK, e->err) : wgnn_fail_memory(e->err);
        }
        if (!(*out)->unprovable) return WGNN_OK;
        wgnn_segment_release(*out);
    }
}

static void fill_parameters(wgnn_execution *e) {
    wgnn_slot *slot = &e->slots.at[e->input_count];
    if (slot->type || !(e->range.n || e->samples || e->model->network.is_random)) return;
    e->parameters[WGNN_PARAMETER_N] = (int32_t)e->range.n;
    // A check runs twice and compares, so it draws the same numbers both times.
    e->parameters[WGNN_PARAMETER_PASS] = e->probing ? 0 : (int32_t)e->model->random_passes++;
    e->parameters[WGNN_PARAMETER_SEED] = (int32_t)e->model->seed;
    *slot = (wgnn_slot){WGNN_I32, WGNN_I32, WGNN_SHAPE(WGNN_PARAMETERS), .data = e->parameters};
}

wgnn_status wgnn_execution_start(wgnn_execution *e) {
    fill_parameters(e);
    wgnn_segment *start = NULL;
    WGNN_TRY(find_start(e, &start));
    WGNN_TRY(push_entry(e, start));
    for (size_t i = 0; i <= e->input_count; i++) {
        const wgnn_status st = upload_input(e, &e->slots.at[i], &start->results[i].pool);
        if (st && !e->loop && i < e->input_count)
            wgnn_error_prefix(e->err, "input '%s'", e->model->network.inputs[i].name);
        WGNN_TRY(st);
    }
    choose_next(e, NULL, 0);
    return WGNN_OK;
}

wgnn_status wgnn_execution_rewind(wgnn_execution *e) {
    // The application may have been given the outputs' tensors already.
    for (size_t i = 0; !e->data_dependent && i < e->graph->out_count; i++) {
        const wgnn_slot *output = wgnn_execution_output(e, i);
        if (output && !e->requests[i].target.buffer) e->requests[i].target = wgnn_slot_retain(output);
    }
    unwind(e);
    e->overflowed = NULL;
    e->repeated = true;
    return wgnn_execution_start(e);
}

wgnn_status wgnn_execution_give_up_range(wgnn_execution *e) {
    e->path.at[0].segment->unprovable = true;
    unwind(e);
    return wgnn_execution_start(e);
}

const wgnn_slot *wgnn_execution_output(const wgnn_execution *e, size_t index) {
    const wgnn_path_entry *last = e->path.count ? &e->path.at[e->path.count - 1] : NULL;
    if (!last || last->segment->kind != WGNN_SEGMENT_FINISH || e->stage == WGNN_BETWEEN_SEGMENTS) return NULL;
    return &e->slots.at[last->first_result + index];
}

static wgnn_status add_result(wgnn_execution *e, wgnn_segment *segment, size_t index) {
    wgnn_result *result = &segment->results[index];
    const wgnn_request *request = segment->kind == WGNN_SEGMENT_FINISH ? &e->requests[index] : NULL;
    if (!WGNN_LIST_PUSH(e->slots, result->slot)) return wgnn_fail_memory(e->err);
    wgnn_slot *slot = &e->slots.at[e->slots.count - 1];
    if (result->alias && !request) {
        *slot = wgnn_slot_retain(&e->slots.at[result->alias - 1]);
        return WGNN_OK;
    }
    if (slot->variable) slot->shape.dim[slot->axis] -= e->range.most - e->range.n;
    if (request) WGNN_TRY(wgnn_execution_check_output(e, index, slot));
    const wgnn_slot *memory = result->alias ? &e->slots.at[result->alias - 1] : request ? &request->target : NULL;
    if (slot->data && (!request || request->place != WGNN_ON_DEVICE)) return WGNN_OK;
    if (memory && memory->buffer && (result->alias || memory->room == slot->room)) {
        slot->buffer = wgnn_buffer_retain(memory->buffer);
        slot->offset = memory->offset;
    }
    if (result->alias) return WGNN_OK;
    const wgnn_status st = put_on_device(e, slot, &result->pool);
    if (st) wgnn_error_prefix(e->err, "%s '%s'", request ? "output" : "layer", result->name);
    return st;
}

// A report's buffer counts as spoiled until it has been seen to hold only zeros.
static wgnn_status take_report(wgnn_execution *e, wgnn_path_entry *entry) {
    static const wgnn_plan_report clean;
    WGNN_TRY(wgnn_buffer_pool_take(&entry->segment->reports, e->model->dev, sizeof clean, &entry->report, e->err));
    if (wgnn_buffer_check_unspoiled(entry->report, NULL))
        WGNN_TRY(wgnn_buffer_write(entry->report, 0, &clean, sizeof clean, e->err));
    return WGNN_OK;
}

void wgnn_execution_bind(const wgnn_execution *e, const wgnn_path_entry *entry) {
    const wgnn_segment *segment = entry->segment;
    for (size_t i = 0; i < segment->lowered.ports.count; i++) {
        const wgnn_slot_port *port = &segment->lowered.ports.at[i];
        assert(port->slot < e->slots.count && e->slots.at[port->slot].buffer);
        wgnn_port_bind(port->port, e->slots.at[port->slot].buffer, e->slots.at[port->slot].offset);
    }
    if (!entry->report) return;
    wgnn_port_bind(wgnn_plan_used_report_port(segment->plan), entry->report, 0);
    wgnn_buffer_spoil(entry->report, true);
}

wgnn_status wgnn_execution_enter(wgnn_execution *e, wgnn_segment *segment) {
    assert(e->stage == WGNN_BETWEEN_SEGMENTS && wgnn_key_equal(segment->key, e->next));
    WGNN_TRY(push_entry(e, segment));
    wgnn_path_entry *entry = &e->path.at[e->path.count - 1];
    for (size_t i = 0; i < segment->result_count; i++) {
        WGNN_TRY(add_result(e, segment, i));
        const wgnn_slot *added = &e->slots.at[e->slots.count - 1];
        // By the time of a repeat, later runs may have appended more.
        if (added->room && !e->repeated) wgnn_buffer_set_filled(added->buffer, added->shape.dim[added->axis]);
    }
    if (segment->plan) {
        if (wgnn_plan_used_report_port(segment->plan)) WGNN_TRY(take_report(e, entry));
        wgnn_execution_bind(e, entry);
        WGNN_TRY((e->paced ? wgnn_plan_submit_paced : wgnn_plan_submit)(segment->plan, e->err));
    }
    e->may_overflow |= segment->may_overflow;
    e->may_fail |= entry->report != NULL;
    e->submission = wgnn_device_latest(e->model->dev);
    e->stage = WGNN_SENDING;
    return WGNN_OK;
}

// The slot whose values choose the next segment.
static const wgnn_slot *deciding_slot(const wgnn_execution *e, const wgnn_path_entry *entry) {
    return &e->slots.at[entry->segment->kind == WGNN_SEGMENT_READ_INPUT ? entry->segment->input : entry->first_result];
}

static wgnn_status list_answer(wgnn_execution *e, wgnn_path_entry *entry, wgnn_read *reads, size_t *count) {
    const wgnn_slot *slot = deciding_slot(e, entry);
    entry->answer = slot->data;
    if (slot->data) return WGNN_OK;
    const size_t bytes = (size_t)wgnn_slot_bytes(slot);
    void *values = wgnn_arena_alloc(&e->arena, bytes, 1);
    if (!values) return wgnn_fail_memory(e->err);
    reads[(*count)++] = (wgnn_read){slot->buffer, slot->offset, values, bytes};
    entry->answer = values;
    e->data_dependent = true;
    return WGNN_OK;
}

static wgnn_status start_reading(wgnn_execution *e, wgnn_path_entry *entry) {
    wgnn_read *reads = wgnn_alloc(e->graph->out_count + 2, sizeof *reads);
    if (!reads) return wgnn_fail_memory(e->err);
    size_t count = 0;
    if (entry->report) reads[count++] = (wgnn_read){entry->report, 0, &e->report, sizeof e->report};
    wgnn_status st = entry->segment->kind == WGNN_SEGMENT_FINISH ? wgnn_execution_deliver(e, reads, &count)
                                                                 : list_answer(e, entry, reads, &count);
    if (!st && count) st = wgnn_readback_start(e->model->dev, reads, count, &e->readback, e->err);
    wgnn_free(reads);
    e->submission = wgnn_device_latest(e->model->dev);
    e->stage = WGNN_READING;
    return st;
}

static wgnn_status finish_reading(wgnn_execution *e, wgnn_path_entry *entry, double seconds) {
    static const wgnn_plan_report clean;
    const wgnn_segment *segment = entry->segment;
    bool done = true;
    if (e->readback) {
        WGNN_TRY(wgnn_readback_finish(e->readback, seconds, &done, e->err));
    } else if (segment->kind == WGNN_SEGMENT_FINISH) {
        WGNN_TRY(wgnn_device_await(e->model->dev, e->submission, seconds, &done, e->err));
    }
    if (!done) return WGNN_OK;
    wgnn_readback_free(e->readback);
    e->readback = NULL;
    const wgnn_plan_report *report = entry->report ? &e->report : &clean;
    if (segment->plan) WGNN_TRY(wgnn_lowered_check(&segment->lowered, segment->plan, report, &e->overflowed, e->err));
    if (entry->report) wgnn_buffer_spoil(entry->report, false);
    if (segment->kind == WGNN_SEGMENT_FINISH) {
        wgnn_execution_compact_outputs(e);
        e->stage = WGNN_FINISHED;
    } else if (segment->kind == WGNN_SEGMENT_LOOP) {
        e->stage = WGNN_LOOPING;
    } else {
        choose_next(e, entry->answer, (size_t)wgnn_slot_bytes(deciding_slot(e, entry)));
    }
    return WGNN_OK;
}

wgnn_status wgnn_execution_complete(wgnn_execution *e, double seconds) {
    wgnn_device *dev = e->model->dev;
    wgnn_path_entry *entry = &e->path.at[e->path.count - 1];
    if (e->stage == WGNN_SENDING) {
        if (!wgnn_device_has_sent(dev, e->submission))
            WGNN_TRY(wgnn_device_await(dev, e->submission, seconds, NULL, e->err));
        if (wgnn_device_has_sent(dev, e->submission)) WGNN_TRY(start_reading(e, entry));
    }
    if (e->stage == WGNN_READING) WGNN_TRY(finish_reading(e, entry, seconds));
    return e->stage == WGNN_LOOPING ? wgnn_execution_loop(e, seconds) : WGNN_OK;
}

wgnn_status wgnn_execution_advance(wgnn_execution *e, double seconds) {
    while (e->stage != WGNN_FINISHED) {
        if (e->stage == WGNN_BETWEEN_SEGMENTS) {
            wgnn_segment *segment = wgnn_segment_find(e->model, e->next);
            WGNN_TRY(segment ? wgnn_execution_enter(e, segment) : wgnn_execution_plan(e, seconds));
        }
        if (e->stage != WGNN_BETWEEN_SEGMENTS) WGNN_TRY(wgnn_execution_complete(e, seconds));
        if (e->stage != WGNN_BETWEEN_SEGMENTS) break;
    }
    return WGNN_OK;
}
