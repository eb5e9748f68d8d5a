// The start of a run: matching the application's arrays and tensors to the model's inputs.
#include "api/objects.h"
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

// One input as the application gave it.
typedef struct given {
    const char *name;
    const wgnn_array *array;
    const wgnn_tensor *tensor;
} given;

static wgnn_status describe_array(const wgnn_port *port, const wgnn_array *array, wgnn_slot *slot, wgnn_error *err) {
    if (array->rank > WGNN_MAX_RANK)
        return wgnn_fail(err, WGNN_INVALID, "input '%s' has %u axes, over the limit of %d", port->name, array->rank,
                         WGNN_MAX_RANK);
    const wgnn_shape shape = shape_of(array->dim, array->rank);
    const int64_t count = wgnn_shape_count(&shape);
    if (count < 0)
        return wgnn_fail(err, WGNN_INVALID, "input '%s' has the impossible shape %s", port->name,
                         wgnn_shape_text(&shape).text);
    if (count && !array->data) return wgnn_fail(err, WGNN_INVALID, "input '%s' has NULL for its data", port->name);
    *slot = (wgnn_slot){.type = array->type, .stored = array->type, .shape = shape, .data = count ? array->data : NULL};
    return WGNN_OK;
}

static wgnn_status describe_tensor(const wgnn_execution *e, size_t index, const wgnn_tensor *t, wgnn_slot *slot) {
    const char *name = e->model->network.inputs[index].name;
    if (!t) return wgnn_fail(e->err, WGNN_INVALID, "input '%s' has NULL for its tensor", name);
    if (t->dev != e->model->dev) return wgnn_fail(e->err, WGNN_INVALID, "input '%s' belongs to another device", name);
    *slot = (wgnn_slot){.type = t->view.type, .stored = t->view.type, .shape = t->view.shape};
    if (!t->bytes) return WGNN_OK;
    slot->in_place = wgnn_execution_shares_cache(e, index, &t->view);
    const bool direct =
        slot->in_place || t->room || (wgnn_view_can_be_port(&t->view) && !wgnn_execution_writes(e, t->view.buffer));
    const wgnn_status st = wgnn_runs_prepare_input(e->model, t->view.buffer, direct, e->err);
    if (st) wgnn_error_prefix(e->err, "input '%s'", name);
    if (!st && direct) {
        slot->buffer = wgnn_buffer_retain(t->view.buffer);
        slot->offset = (uint64_t)t->view.offset * wgnn_dtype_size(t->view.type);
        slot->axis = t->axis;
        slot->room = t->room;
    }
    return st;
}

static wgnn_status check_input(const wgnn_port *port, const wgnn_slot *slot, bool any_size, wgnn_error *err) {
    const wgnn_shape shape = slot->shape;
    const int64_t count = wgnn_shape_count(&shape);
    if (port->type ? slot->type != port->type : !wgnn_dtype_size(slot->type))
        return wgnn_fail(err, WGNN_INVALID, "input '%s' is %s but the model takes %s", port->name,
                         wgnn_dtype_name(slot->type), port->type ? wgnn_dtype_name(port->type) : "another type");
    if (port->rank == shape.rank) return any_size ? WGNN_OK : check_sizes(port, &shape, err);
    const bool scalar_with_axis = count == 1 && port->rank + shape.rank == 1;
    const bool declares_one = port->rank < 1 || port->dim[0] < 0 || port->dim[0] == 1;
    if (port->rank < 0 || (scalar_with_axis && declares_one)) return WGNN_OK;
    const wgnn_shape declared = shape_of(port->dim, port->rank);
    return wgnn_fail(err, WGNN_INVALID, "input '%s' has the shape %s but the model takes %d axes, %s", port->name,
                     wgnn_shape_text(&shape).text, port->rank, wgnn_shape_text(&declared).text);
}

void wgnn_execution_blame_inputs(const wgnn_execution *e) {
    for (size_t i = 0; i < e->input_count; i++) {
        const wgnn_port *port = &e->model->network.inputs[i];
        const wgnn_slot *slot = &e->slots.at[i];
        if (slot->origin != WGNN_SLOT_GIVEN || port->rank != slot->shape.rank || !check_sizes(port, &slot->shape, NULL))
            continue;
        const wgnn_shape declared = shape_of(port->dim, port->rank);
        wgnn_error_prefix(e->err, "input '%s' has the shape %s where the model declares %s", port->name,
                          wgnn_shape_text(&slot->shape).text, wgnn_shape_text(&declared).text);
        return;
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

static given given_at(const wgnn_run_desc *d, size_t index) {
    given g = {0};
    if (index < d->array_count) {
        g.array = &d->arrays[index];
        g.name = g.array->name;
    } else {
        g.tensor = d->tensors[index - d->array_count].tensor;
        g.name = d->tensors[index - d->array_count].name;
    }
    if (g.name && !*g.name) g.name = NULL;
    return g;
}

// Sets 1 + the index of what was given for each of the model's inputs.
static wgnn_status match(const wgnn_network *net, const wgnn_run_desc *d, size_t *matches, wgnn_error *err) {
    const size_t ports = net->graph.in_count, count = d->array_count + d->tensor_count;
    if ((d->array_count && !d->arrays) || (d->tensor_count && !d->tensors))
        return wgnn_fail(err, WGNN_INVALID, "the list of inputs is NULL");
    for (size_t i = 0; i < count; i++) {
        const char *name = given_at(d, i).name;
        if (!name) continue;
        const size_t port = wgnn_network_input(net, name);
        if (port == ports) return unknown_input(net, name, err);
        if (matches[port]) return wgnn_fail(err, WGNN_INVALID, "input '%s' is given twice", name);
        matches[port] = i + 1;
    }
    for (size_t i = 0, port = 0; i < count; i++) {
        if (given_at(d, i).name) continue;
        while (port < ports && matches[port]) port++;
        if (port == ports || net->inputs[port].optional)
            return wgnn_fail(err, WGNN_INVALID, "%zu inputs are given but the model takes %zu", count, port);
        matches[port] = i + 1;
    }
    return WGNN_OK;
}

static wgnn_status take(wgnn_execution *e, size_t index, given g) {
    const wgnn_port *port = &e->model->network.inputs[index];
    wgnn_slot *slot = &e->slots.at[index];
    WGNN_TRY(g.array ? describe_array(port, g.array, slot, e->err) : describe_tensor(e, index, g.tensor, slot));
    slot->origin = WGNN_SLOT_GIVEN;
    return check_input(port, slot, e->model->any_size, e->err);
}

static wgnn_status describe_inputs(wgnn_execution *e, const wgnn_run_desc *desc, const size_t *matches) {
    for (size_t i = 0; i < e->input_count; i++) {
        const wgnn_port *port = &e->model->network.inputs[i];
        wgnn_slot_release(&e->slots.at[i]);
        if (matches[i]) {
            WGNN_TRY(take(e, i, given_at(desc, matches[i] - 1)));
        } else {
            e->slots.at[i] = wgnn_runs_latest_state(e->model, i);
        }
        if (!e->slots.at[i].type && !port->optional)
            return wgnn_fail(e->err, WGNN_INVALID, "input '%s' is missing", port->name);
    }
    return WGNN_OK;
}

wgnn_status wgnn_execution_take_inputs(wgnn_execution *e, const wgnn_run_desc *desc) {
    size_t *matches = wgnn_arena_alloc(&e->arena, e->input_count, sizeof *matches);
    wgnn_view *moved = wgnn_arena_alloc(&e->arena, e->input_count, sizeof *moved);
    if (!matches || !moved) return wgnn_fail_memory(e->err);
    WGNN_TRY(match(&e->model->network, desc, matches, e->err));
    e->shares_tensors |= desc->tensor_count != 0;
    WGNN_TRY(describe_inputs(e, desc, matches));
    // A cache that moves is copied, and a copy cannot be repeated. So the runs before have to end first, and since that
    // can change the states, the inputs are described again.
    if (wgnn_execution_choose_range(e)) {
        wgnn_device_settle(e->model->dev, NULL, WGNN_USE_DOWNLOAD);
        WGNN_TRY(describe_inputs(e, desc, matches));
        wgnn_execution_choose_range(e);
    }
    for (size_t i = 0; i < e->input_count; i++) {
        const wgnn_tensor *t = matches[i] ? given_at(desc, matches[i] - 1).tensor : NULL;
        if (!t || !t->bytes || e->slots.at[i].buffer) continue;
        moved[i] = t->view;
        wgnn_buffer_retain(t->view.buffer);
    }
    wgnn_execution_make_room(e, moved);
    wgnn_status st = wgnn_execution_start(e);
    for (size_t i = 0; i < e->input_count; i++) {
        if (!st && moved[i].buffer) st = wgnn_slot_copy_from(&e->slots.at[i], e->model->dev, &moved[i], e->err);
        wgnn_buffer_release(moved[i].buffer);
    }
    return st;
}
