// Running a Loop whose condition comes from the GPU. Each iteration is an execution of the body, so the body is planned
// once for each set of shapes, and what it carries takes turns in two buffers.
//
// The loop's segment has the results [condition, carried..., captured..., others]. After them come the loop's own
// slots, [carried..., stacks...], which every iteration brings up to date.
#include "model/model.h"
#include <string.h>

static wgnn_slot *own_slots(const wgnn_execution *e, const wgnn_path_entry *entry) {
    return &e->slots.at[entry->first_result + entry->segment->result_count];
}

static wgnn_status add_own_slots(wgnn_execution *e, const wgnn_path_entry *entry) {
    const wgnn_loop *loop = &entry->segment->loop;
    for (size_t i = 0; i < loop->carried + loop->scanned; i++) {
        if (!WGNN_LIST_PUSH(e->slots, (wgnn_slot){0})) return wgnn_fail_memory(e->err);
        if (i < loop->carried) own_slots(e, entry)[i] = wgnn_slot_retain(&e->slots.at[entry->first_result + 1 + i]);
    }
    return WGNN_OK;
}

static wgnn_status start_iteration(wgnn_execution *e, wgnn_path_entry *entry) {
    static const uint8_t yes = 1;
    const wgnn_loop *loop = &entry->segment->loop;
    const int64_t number = loop->first + entry->iterations;
    if (number == WGNN_MOST_ITERATIONS)
        return wgnn_fail(e->err, WGNN_UNSUPPORTED, "%s '%s': it is over the limit of %d iterations", loop->node->type,
                         loop->node->name, WGNN_MOST_ITERATIONS);
    wgnn_execution options = {.model = e->model,
                              .loop = entry->segment,
                              .precision = e->precision,
                              .describing = e->describing,
                              .paced = e->paced,
                              .err = e->err};
    wgnn_execution_free(entry->body);
    wgnn_execution *body = entry->body = wgnn_execution_create(&options);
    if (!body) return wgnn_fail_memory(e->err);
    wgnn_slot *in = body->slots.at;
    in[0] = (wgnn_slot){.type = WGNN_I64, .stored = WGNN_I64, .data = &number, .origin = WGNN_SLOT_GIVEN};
    in[1] = (wgnn_slot){.type = WGNN_BOOL, .stored = WGNN_BOOL, .data = &yes, .origin = WGNN_SLOT_CONSTANT};
    in[1].shape = e->slots.at[entry->first_result].shape;
    for (size_t i = 0; i < loop->carried; i++) {
        in[2 + i] = wgnn_slot_retain(&own_slots(e, entry)[i]);
        in[2 + i].origin = WGNN_SLOT_COMPUTED; // Or the body would be planned for each of its values.
    }
    for (size_t i = loop->carried; i < loop->carried + loop->captured; i++)
        in[2 + i] = wgnn_slot_retain(&e->slots.at[entry->first_result + 1 + i]);
    body->requests[0] = (wgnn_request){.place = WGNN_TO_HOST, .position = 1};
    body->array_count = 1;
    for (size_t i = 0; i < loop->carried + loop->scanned; i++)
        body->requests[1 + i] = (wgnn_request){.place = WGNN_ON_DEVICE, .feeds = i < loop->carried ? 3 + i : 0};
    return wgnn_execution_start(body);
}

// A stack's buffer doubles whenever it is full.
static wgnn_status push(wgnn_execution *e, const wgnn_loop *loop, wgnn_slot *stack, const wgnn_slot *item) {
    wgnn_device *dev = e->model->dev;
    wgnn_shape shape = {.rank = item->shape.rank + 1, .dim = {stack->shape.dim[0]}};
    if (shape.rank <= WGNN_MAX_RANK)
        memcpy(shape.dim + 1, item->shape.dim, (size_t)item->shape.rank * sizeof *shape.dim);
    if (shape.rank > WGNN_MAX_RANK ||
        (stack->type && (stack->type != item->type || !wgnn_shape_equal(&stack->shape, &shape))))
        return wgnn_fail(e->err, WGNN_INVALID, "%s '%s': %s %s cannot be stacked on what earlier iterations gave",
                         loop->node->type, loop->node->name, wgnn_dtype_name(item->type),
                         wgnn_shape_text(&item->shape).text);
    const uint64_t bytes = wgnn_slot_bytes(item), used = (uint64_t)shape.dim[0] * bytes;
    shape.dim[0]++;
    *stack = (wgnn_slot){.type = item->type, .stored = item->stored, .shape = shape, .buffer = stack->buffer};
    if (!bytes) return WGNN_OK;
    if (!stack->buffer || used + bytes > wgnn_buffer_size(stack->buffer)) {
        const uint64_t most = wgnn_device_caps(dev)->adapter.max_tensor_bytes;
        wgnn_buffer *larger = NULL;
        wgnn_status st =
            wgnn_buffer_create(dev, 2 * used + bytes <= most ? 2 * used + bytes : used + bytes, &larger, e->err);
        if (!st && used) st = wgnn_buffer_copy(stack->buffer, 0, larger, 0, used, e->err);
        wgnn_buffer_release(stack->buffer);
        stack->buffer = larger;
        WGNN_TRY(st);
    }
    return wgnn_buffer_copy(item->buffer, item->offset, stack->buffer, used, bytes, e->err);
}

static wgnn_status collect(wgnn_execution *e, wgnn_path_entry *entry) {
    const wgnn_loop *loop = &entry->segment->loop;
    wgnn_slot *own = own_slots(e, entry);
    for (size_t i = 0; i < loop->carried; i++) {
        wgnn_slot_release(&own[i]);
        own[i] = wgnn_slot_retain(wgnn_execution_output(entry->body, 1 + i));
        own[i].data = NULL;
        own[i].origin = WGNN_SLOT_COMPUTED;
    }
    for (size_t i = loop->carried; i < loop->carried + loop->scanned; i++)
        WGNN_TRY(push(e, loop, &own[i], wgnn_execution_output(entry->body, 1 + i)));
    entry->iterations++;
    return WGNN_OK;
}

static bool goes_on(const wgnn_execution *e, const wgnn_path_entry *entry) {
    const wgnn_loop *loop = &entry->segment->loop;
    if (loop->first + entry->iterations == loop->end) return false;
    if (!entry->body) return wgnn_element_float(entry->answer, e->slots.at[entry->first_result].type, 0) != 0;
    const wgnn_array *condition = wgnn_arrays_get(entry->body->arrays, 0);
    return wgnn_element_float(condition->data, condition->type, 0) != 0;
}

wgnn_status wgnn_execution_loop(wgnn_execution *e, double seconds) {
    wgnn_path_entry *entry = &e->path.at[e->path.count - 1];
    const size_t first_own = entry->first_result + entry->segment->result_count;
    const double deadline = wgnn_seconds() + seconds;
    if (!entry->body) WGNN_TRY(add_own_slots(e, entry));
    for (;;) {
        if (entry->body) {
            const wgnn_status st = wgnn_execution_advance(entry->body, seconds);
            e->overflowed = entry->body->overflowed;
            e->may_overflow |= entry->body->may_overflow;
            if (st || entry->body->stage != WGNN_FINISHED) return st;
            WGNN_TRY(collect(e, entry));
        }
        if (!goes_on(e, entry)) break;
        WGNN_TRY(start_iteration(e, entry));
        wgnn_segments_trim(e->model); // Where the shapes change, every iteration has a plan of its own.
        if (wgnn_seconds() > deadline) seconds = 0;
    }
    e->next = entry->segment->key;
    for (size_t i = first_own; i < e->slots.count; i++) wgnn_key_add_slot(&e->next, &e->slots.at[i], 0);
    e->stage = WGNN_BETWEEN_SEGMENTS;
    return WGNN_OK;
}
