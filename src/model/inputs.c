// The start of a run: matching the caller's arrays to the model's inputs, and getting them onto the device.
#include "kernels/elementwise/elementwise.h"
#include "model/model.h"
#include <inttypes.h>
#include <string.h>

static wgnn_shape shape_of(const int64_t *dim, int64_t rank) {
    wgnn_shape shape = {.rank = (int)rank};
    memcpy(shape.dim, dim, (size_t)rank * sizeof *dim);
    return shape;
}

static wgnn_status check_sizes(const wgnn_port *port, const wgnn_shape *shape, wgnn_error *err) {
    wgnn_text axes = {0};
    for (int i = 0; i < port->rank; i++)
        if (port->dim[i] >= 0 && port->dim[i] != shape->dim[i])
            wgnn_text_format(&axes, "%saxis %d is %" PRId64 ", not %" PRId64, axes.length ? "; " : "", i, shape->dim[i],
                             port->dim[i]);
    wgnn_status st = axes.failed ? wgnn_fail_memory(err) : WGNN_OK;
    if (!st && axes.length)
        st = wgnn_fail(err, WGNN_INVALID,
                       "input '%s' has the shape %s, but the model declares other sizes: %s. The option any_size "
                       "(--any-size) runs it all the same",
                       port->name, wgnn_shape_text(shape).text, axes.data);
    wgnn_text_free(&axes);
    return st;
}

static wgnn_status check_input(const wgnn_port *port, const wgnn_array *array, bool any_size, wgnn_error *err) {
    if (array->rank > WGNN_MAX_RANK)
        return wgnn_fail(err, WGNN_INVALID, "input '%s' has %u axes, over the limit of %d", port->name, array->rank,
                         WGNN_MAX_RANK);
    const wgnn_shape shape = shape_of(array->dim, array->rank);
    const int64_t count = wgnn_shape_count(&shape);
    if (count < 0)
        return wgnn_fail(err, WGNN_INVALID, "input '%s' has the impossible shape %s", port->name,
                         wgnn_shape_text(&shape).text);
    if (count && !array->data) return wgnn_fail(err, WGNN_INVALID, "input '%s' has NULL for its data", port->name);
    if (port->type ? array->type != port->type : !wgnn_dtype_runs(array->type))
        return wgnn_fail(err, WGNN_INVALID, "input '%s' is %s but the model takes %s", port->name,
                         wgnn_dtype_name(array->type), port->type ? wgnn_dtype_name(port->type) : "another type");
    if (port->rank == shape.rank) return any_size ? WGNN_OK : check_sizes(port, &shape, err);
    const bool scalar_with_axis = count == 1 && port->rank + shape.rank == 1;
    const bool declares_one = port->rank < 1 || port->dim[0] < 0 || port->dim[0] == 1;
    if (port->rank < 0 || (scalar_with_axis && declares_one)) return WGNN_OK;
    const wgnn_shape declared = shape_of(port->dim, port->rank);
    return wgnn_fail(err, WGNN_INVALID, "input '%s' has the shape %s but the model takes %d axes, %s", port->name,
                     wgnn_shape_text(&shape).text, port->rank, wgnn_shape_text(&declared).text);
}

void wgnn_run_blame_inputs(const wgnn_run *run) {
    for (size_t i = 0; i < run->model->network.graph.in_count; i++) {
        const wgnn_port *port = &run->model->network.inputs[i];
        const wgnn_array *array = run->given[i];
        for (int axis = 0; array && axis < port->rank && axis < (int)array->rank; axis++) {
            if (port->dim[axis] < 0 || port->dim[axis] == array->dim[axis]) continue;
            const wgnn_shape shape = shape_of(array->dim, array->rank), declared = shape_of(port->dim, port->rank);
            wgnn_error_prefix(run->err, "input '%s' has the shape %s where the model declares %s", port->name,
                              wgnn_shape_text(&shape).text, wgnn_shape_text(&declared).text);
            return;
        }
    }
}

static wgnn_status unknown_input(const wgnn_network *net, const char *name, wgnn_error *err) {
    wgnn_text names = {0};
    for (size_t i = 0; i < net->graph.in_count && !net->inputs[i].optional; i++)
        wgnn_text_format(&names, "%s'%s'", i ? ", " : "", net->inputs[i].name);
    wgnn_error_set(err, WGNN_INVALID, "the model has no input '%s'; it takes %s", name,
                   names.data ? names.data : "none");
    wgnn_text_free(&names);
    return WGNN_INVALID;
}

static wgnn_status match_inputs(wgnn_run *run, const wgnn_array *inputs, size_t count) {
    const wgnn_network *net = &run->model->network;
    const size_t ports = net->graph.in_count;
    if (count && !inputs) return wgnn_fail(run->err, WGNN_INVALID, "the list of inputs is NULL");
    run->given = (const wgnn_array **)wgnn_arena_alloc(&run->arena, ports, sizeof(wgnn_array *));
    if (!run->given) return wgnn_fail_memory(run->err);
    for (size_t i = 0; i < count; i++) {
        const char *name = inputs[i].name;
        if (!name || !*name) continue;
        const size_t port = wgnn_network_input(net, name);
        if (port == ports) return unknown_input(net, name, run->err);
        if (run->given[port]) return wgnn_fail(run->err, WGNN_INVALID, "input '%s' is given twice", name);
        run->given[port] = &inputs[i];
    }
    for (size_t i = 0, port = 0; i < count; i++) {
        if (inputs[i].name && *inputs[i].name) continue;
        while (port < ports && run->given[port]) port++;
        if (port == ports || net->inputs[port].optional)
            return wgnn_fail(run->err, WGNN_INVALID, "%zu inputs are given but the model takes %zu", count, port);
        run->given[port] = &inputs[i];
    }
    for (size_t i = 0; i < ports; i++) {
        if (run->given[i]) WGNN_TRY(check_input(&net->inputs[i], run->given[i], run->model->any_size, run->err));
        if (!run->given[i] && !net->inputs[i].optional && !run->model->states[i].held)
            return wgnn_fail(run->err, WGNN_INVALID, "input '%s' is missing", net->inputs[i].name);
    }
    return WGNN_OK;
}

// An input that takes its default has no type.
static wgnn_slot describe_input(const wgnn_run *run, size_t index) {
    const wgnn_array *array = run->given[index];
    const wgnn_state *state = &run->model->states[index];
    if (array) return (wgnn_slot){array->type, shape_of(array->dim, array->rank)};
    return state->held ? (wgnn_slot){state->value.type, state->value.shape} : (wgnn_slot){0};
}

static wgnn_status find_start(wgnn_run *run, wgnn_step **out) {
    const wgnn_network *net = &run->model->network;
    wgnn_key key = {0};
    for (size_t i = 0; i < net->graph.in_count; i++) {
        const wgnn_slot slot = describe_input(run, i);
        wgnn_key_add_int(&key, run->given[i] ? slot.type : -(int64_t)slot.type);
        if (slot.type) wgnn_key_add(&key, slot.shape.dim, (size_t)slot.shape.rank * sizeof *slot.shape.dim);
    }
    *out = wgnn_map_get(&run->steps->by_key, key);
    if (*out) return WGNN_OK;
    wgnn_step *step = wgnn_step_create(net->graph.in_count);
    if (!step) return wgnn_fail_memory(run->err);
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; !st && i < step->slot_count; i++) {
        step->slots[i] = describe_input(run, i);
        if (step->slots[i].type)
            st = wgnn_slot_allocate(&step->slots[i], run->model->dev, "input", net->inputs[i].name, run->err);
    }
    WGNN_TRY(wgnn_steps_add(run->steps, key, step, st, run->err));
    *out = step;
    return WGNN_OK;
}

static wgnn_status upload(wgnn_run *run, const wgnn_slot *slot, const void *data) {
    const wgnn_dtype storage = wgnn_dtype_storage(wgnn_device_caps(run->model->dev), slot->type);
    const size_t count = (size_t)wgnn_shape_count(&slot->shape), bytes = count * wgnn_dtype_size(storage);
    if (storage == slot->type) return wgnn_buffer_write(slot->buffer, 0, data, bytes, run->err);
    void *wider = wgnn_alloc_raw(bytes);
    wgnn_status st =
        wider ? wgnn_convert(wider, storage, data, slot->type, count, run->err) : wgnn_fail_memory(run->err);
    if (!st) st = wgnn_buffer_write(slot->buffer, 0, wider, bytes, run->err);
    wgnn_free(wider);
    return st;
}

static wgnn_status plan_state_copies(const wgnn_run *run, wgnn_step *start) {
    const wgnn_model *model = run->model;
    WGNN_TRY(wgnn_plan_create(model->dev, &start->plan, run->err));
    for (size_t i = 0; i < start->slot_count; i++) {
        const wgnn_slot *slot = &start->slots[i];
        if (run->given[i] || !slot->buffer) continue;
        const wgnn_dtype storage = wgnn_dtype_storage(wgnn_device_caps(model->dev), slot->type);
        const wgnn_view from = wgnn_view_dense(model->states[i].value.buffer, storage, &slot->shape, WGNN_ROW_MAJOR);
        const wgnn_view to = wgnn_view_dense(slot->buffer, storage, &slot->shape, WGNN_ROW_MAJOR);
        WGNN_TRY(wgnn_plan_copy(start->plan, &from, &to, run->err));
    }
    return wgnn_plan_finish(start->plan, run->err);
}

wgnn_status wgnn_run_start(wgnn_run *run, const wgnn_array *inputs, size_t count, wgnn_step **out) {
    WGNN_TRY(match_inputs(run, inputs, count));
    WGNN_TRY(find_start(run, out));
    wgnn_step *start = *out;
    bool has_state = false;
    for (size_t i = 0; i < start->slot_count; i++) {
        if (!start->slots[i].buffer) continue;
        if (run->given[i]) WGNN_TRY(upload(run, &start->slots[i], run->given[i]->data));
        has_state |= !run->given[i];
    }
    if (!has_state || wgnn_key_equal(start->origin, run->model->state_origin)) return WGNN_OK;
    wgnn_plan_destroy(start->plan);
    start->plan = NULL;
    start->origin = (wgnn_key){0};
    WGNN_TRY(plan_state_copies(run, start));
    start->origin = run->model->state_origin;
    return WGNN_OK;
}
