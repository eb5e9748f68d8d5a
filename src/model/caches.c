#include "model/model.h"
#include "ops/op.h"
#include <string.h>

enum {
    LEAST_ROOM = 256,
    MOST_NEW_TOKENS = 16, // In one step of a plan for many lengths.
    NARROW_RANGE = 32,
};

static size_t index_of(wgnn_value *const *values, size_t count, const wgnn_value *value) {
    size_t i = 0;
    while (i < count && values[i] != value) i++;
    return i;
}

static size_t input_index(const wgnn_network *net, const wgnn_value *value) {
    const size_t none = net->graph.in_count,
                 i = value && !value->producer ? wgnn_network_input(net, value->name) : none;
    return i < none && net->graph.in[i] == value ? i : none;
}

static size_t output_index(const wgnn_network *net, const wgnn_node *node, size_t out) {
    return index_of(net->graph.out, net->graph.out_count, out < node->out_count ? node->out[out] : NULL);
}

static const wgnn_value *argument(const wgnn_node *node, size_t in) {
    return in < node->in_count ? node->in[in] : NULL;
}

// Some exporters stack the keys and values in one input, or keep them in another type.
static const wgnn_value *source_of(const wgnn_value *value) {
    for (int steps = 0; steps < 4 && value && value->producer; steps++)
        if (wgnn_word_index("Cast Gather Identity Split Squeeze Transpose", value->producer->type) >= 0)
            value = argument(value->producer, 0);
    return value;
}

static bool note_growing(wgnn_model *model, const wgnn_node *node, size_t in, size_t out) {
    const wgnn_network *net = &model->network;
    const size_t i = input_index(net, source_of(argument(node, in)));
    if (i == net->graph.in_count) return false;
    const wgnn_port *port = &net->inputs[i];
    int axis = port->rank - 1;
    while (axis > 0 && port->dim[axis] >= 0) axis--;
    if (port->rank == 4 && port->dim[2] < 0) axis = 2;
    if (axis < 1 || port->rank < 3 || !wgnn_dtype_is_float(port->type)) return false;
    // In a merged decoder the present leaves through an If.
    if (!strstr(port->name, "past") && output_index(net, node, out) == net->graph.out_count) return false;
    model->roles[i].grows = true;
    model->roles[i].axis = axis;
    model->roles[i].window = wgnn_node_sliding_window(node);
    return true;
}

static bool note_fixed(wgnn_model *model, const wgnn_node *node, size_t in, size_t out) {
    const wgnn_network *net = &model->network;
    const wgnn_value *past = argument(node, in);
    const size_t i = input_index(net, past);
    if (i == net->graph.in_count || past->uses - past->shape_uses != 1) return false;
    const size_t present = output_index(net, node, out);
    if (present < net->graph.out_count) model->roles[i].present = present + 1;
    return model->roles[i].present;
}

static bool note_scattered(wgnn_model *model, const wgnn_value *keys) {
    const wgnn_node *node = keys ? keys->producer : NULL;
    if (!node || strcmp(node->type, "TensorScatter") != 0) return false;
    const wgnn_attribute *mode = wgnn_node_attribute(node, "mode");
    const bool linear =
        !mode || (mode->kind == WGNN_ATTRIBUTE_STRINGS && mode->count && !strcmp(mode->strings[0], "linear"));
    return linear && note_fixed(model, node, 0, 0);
}

static bool note_node(wgnn_model *model, const wgnn_node *node) {
    enum { KEY = 1, GROUP_QUERY_PAST = 3, ATTENTION_PAST, TOTAL_LENGTH = 6, MULTI_HEAD_PAST = 6 };
    bool found = !strcmp(node->type, "Concat") && note_growing(model, node, 0, 0);
    for (size_t i = 0; i < 2; i++) { // Keys, then values.
        if (!strcmp(node->type, "Attention")) {
            found |= note_growing(model, node, ATTENTION_PAST + i, 1 + i);
            found |= note_scattered(model, argument(node, KEY + i));
        } else if (!strcmp(node->type, "com.microsoft.MultiHeadAttention")) {
            found |= note_growing(model, node, MULTI_HEAD_PAST + i, 1 + i);
        } else if (!strcmp(node->type, "com.microsoft.GroupQueryAttention")) {
            found |= note_growing(model, node, GROUP_QUERY_PAST + i, 1 + i);
            found |= !wgnn_node_sliding_window(node) && note_fixed(model, node, GROUP_QUERY_PAST + i, 1 + i);
            const size_t total = input_index(&model->network, argument(node, TOTAL_LENGTH));
            if (total < model->network.graph.in_count) model->roles[total].counts_keys = true;
        }
    }
    return found;
}

wgnn_status wgnn_model_find_caches(wgnn_model *model, wgnn_error *err) {
    wgnn_network *net = &model->network;
    model->roles = wgnn_arena_alloc(&net->arena, net->graph.in_count, sizeof *model->roles);
    if (!model->roles) return wgnn_fail_memory(err);
    bool found = false;
    for (size_t i = 0; i < net->nodes.count; i++) found |= note_node(model, net->nodes.at[i]);
    if (!found) model->roles = NULL;
    return WGNN_OK;
}

static bool is_native(const wgnn_execution *e, const wgnn_slot *slot) {
    return wgnn_dtype_storage(wgnn_device_caps(e->model->dev), slot->type) == slot->type;
}

bool wgnn_execution_shares_cache(const wgnn_execution *e, size_t input, const wgnn_view *tensor) {
    const size_t present = e->model->roles ? e->model->roles[input].present : 0;
    const wgnn_request *request = present ? &e->requests[present - 1] : NULL;
    return request && request->target.buffer && wgnn_view_equal(&request->tensor, tensor) &&
           is_native(e, &(wgnn_slot){.type = tensor->type});
}

// A state of fixed capacity is written in place only if this run hands it on, and reads it nowhere else.
static void check_fixed_state(wgnn_execution *e, size_t input) {
    wgnn_slot *slot = &e->slots.at[input];
    if (!slot->in_place || slot->origin != WGNN_SLOT_COMPUTED) return;
    const size_t present = e->model->roles[input].present;
    const wgnn_request *request = present && !e->probing && !e->describing ? &e->requests[present - 1] : NULL;
    slot->in_place = request && request->feeds == input + 1 && !request->exported;
    for (size_t i = 0; i < e->input_count; i++) slot->in_place &= i == input || e->slots.at[i].buffer != slot->buffer;
}

static int64_t count_of_keys(const wgnn_slot *slot) {
    const bool given = slot->data && slot->type == WGNN_I32 && wgnn_shape_count(&slot->shape) == 1;
    return given ? wgnn_element_int(slot->data, slot->type, 0) : 0;
}

// While the past is short, a size that counts the new tokens could be taken for a mask's.
static int64_t new_tokens(const wgnn_execution *e) {
    const size_t ids = wgnn_network_input(&e->model->network, "input_ids");
    return ids < e->input_count && e->slots.at[ids].shape.rank == 2 ? e->slots.at[ids].shape.dim[1] : 1;
}

static bool slides(const wgnn_input_role *role, const wgnn_slot *slot) {
    return role->window && slot->shape.dim[role->axis] >= role->window;
}

// The length of the caches that grow. Where they are fixed or all slide, one less than that of a mask that grows.
static int64_t past_length(const wgnn_execution *e) {
    const int64_t tokens = new_tokens(e);
    int64_t past = 0, mask = 0;
    bool fixed = false, sliding = false;
    for (size_t i = 0; i < e->input_count; i++) {
        const wgnn_input_role *role = &e->model->roles[i];
        const wgnn_slot *slot = &e->slots.at[i];
        fixed |= slot->in_place;
        sliding |= slides(role, slot);
        if (slot->in_place || !slot->type || slides(role, slot)) continue;
        if (role->grows && wgnn_shape_count(&slot->shape)) past = wgnn_max(past, slot->shape.dim[role->axis]);
        if (slot->shape.rank < 2) continue;
        const int64_t size = slot->shape.dim[slot->shape.rank - 1];
        if (size != tokens && size > role->last_size && size <= role->last_size + MOST_NEW_TOKENS && role->last_size)
            mask = wgnn_max(mask, size);
    }
    const bool all_slide = past ? mask > past + MOST_NEW_TOKENS : sliding;
    return fixed || all_slide ? wgnn_max(mask - 1, 0) : past;
}

static bool follows(int64_t size, int64_t n) { return n && size >= n && size <= n + MOST_NEW_TOKENS; }

// The axis of an input that varies with n, or 0.
static int variable_axis(const wgnn_execution *e, size_t input, int64_t n) {
    const wgnn_input_role *role = &e->model->roles[input];
    const wgnn_port *port = &e->model->network.inputs[input];
    const wgnn_slot *slot = &e->slots.at[input];
    if (!slot->type || slot->in_place || !wgnn_shape_count(&slot->shape) || !(slot->data || is_native(e, slot)))
        return 0;
    if (role->grows) return n && !slides(role, slot) && slot->shape.dim[role->axis] == n ? role->axis : 0;
    const int last = slot->shape.rank - 1; // Where a mask has its keys.
    if (last < 1 || (last < port->rank && port->dim[last] >= 0)) return 0;
    const int64_t size = slot->shape.dim[last];
    // With no run before, only integers are taken for a mask.
    const bool changed = role->last_size ? size != role->last_size : !wgnn_dtype_is_float(slot->type);
    return (changed || role->varied_with == n) && follows(size, n) && size != new_tokens(e) ? last : 0;
}

static int64_t room_for(int64_t n) {
    int64_t room = LEAST_ROOM;
    while (n + MOST_NEW_TOKENS > room) room *= 2;
    return room;
}

static bool can_stay(const wgnn_slot *slot, int axis, int64_t room) {
    return slot->room == room && slot->axis == axis && wgnn_buffer_filled(slot->buffer) == slot->shape.dim[axis];
}

bool wgnn_execution_choose_range(wgnn_execution *e) {
    e->range = (wgnn_range){0};
    if (!e->model->roles) return false;
    for (size_t i = 0; i < e->input_count; i++) check_fixed_state(e, i);
    const int64_t n = e->probing ? 0 : past_length(e), room = room_for(n);
    if (!n) return false;
    bool moves = false;
    for (size_t i = 0; i < e->input_count; i++) {
        const wgnn_slot *slot = &e->slots.at[i];
        const int axis = variable_axis(e, i, n);
        wgnn_shape whole = slot->shape;
        whole.dim[axis] = room;
        if (axis && wgnn_check_tensor_size(wgnn_device_caps(e->model->dev), slot->type, &whole, NULL)) return false;
        moves |= axis && slot->buffer && !can_stay(slot, axis, room);
    }
    e->range = (wgnn_range){n, room == LEAST_ROOM ? 1 : room / 2 - MOST_NEW_TOKENS + 1, room - MOST_NEW_TOKENS};
    return moves;
}

void wgnn_execution_make_room(wgnn_execution *e, wgnn_view *moved) {
    const int64_t n = e->range.n, room = room_for(n);
    for (size_t i = 0; e->model->roles && i < e->input_count; i++) {
        wgnn_input_role *role = &e->model->roles[i];
        wgnn_slot *slot = &e->slots.at[i];
        const int axis = variable_axis(e, i, n);
        role->last_size = slot->shape.rank ? slot->shape.dim[slot->shape.rank - 1] : 0;
        role->varied_with = axis ? n : 0;
        slot->variable = axis || (role->counts_keys && follows(count_of_keys(slot), n));
        if (!axis) continue;
        if (slot->buffer && can_stay(slot, axis, room)) {
            wgnn_buffer_set_filled(slot->buffer, INT64_MAX); // Until it is known how much this run appends.
        } else if (slot->buffer) {
            moved[i] = wgnn_slot_view(slot);
            slot->buffer = NULL;
            slot->offset = 0;
        }
        slot->axis = axis;
        slot->room = room;
    }
}

void wgnn_range_narrow(wgnn_range *r) {
    const int64_t start = r->n / NARROW_RANGE * NARROW_RANGE;
    const wgnn_range narrow = {r->n, wgnn_max(r->least, start), wgnn_min(r->most, start + NARROW_RANGE - 1)};
    *r = r->most - r->least >= NARROW_RANGE && narrow.least < narrow.most ? narrow : (wgnn_range){0};
}
