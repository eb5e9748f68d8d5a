#include "model/slot.h"
#include "graph/lazy.h"
#include "kernels/elementwise/elementwise.h"
#include <string.h>

wgnn_slot wgnn_slot_retain(const wgnn_slot *slot) {
    if (slot->buffer) wgnn_buffer_retain(slot->buffer);
    return *slot;
}

void wgnn_slot_release(wgnn_slot *slot) {
    wgnn_buffer_release(slot->buffer);
    *slot = (wgnn_slot){0};
}

wgnn_shape wgnn_slot_whole_shape(const wgnn_slot *slot) {
    wgnn_shape shape = slot->shape;
    if (slot->room) shape.dim[slot->axis] = slot->room;
    return shape;
}

uint64_t wgnn_slot_bytes(const wgnn_slot *slot) {
    const wgnn_shape shape = wgnn_slot_whole_shape(slot);
    return (uint64_t)wgnn_shape_count(&shape) * wgnn_dtype_size(slot->stored);
}

static wgnn_view whole_view(const wgnn_slot *slot) {
    const wgnn_shape shape = wgnn_slot_whole_shape(slot);
    wgnn_view view = wgnn_view_dense(slot->buffer, slot->stored, &shape, WGNN_ROW_MAJOR);
    view.offset = slot->offset ? (int64_t)(slot->offset / wgnn_dtype_size(slot->stored)) : 0;
    return view;
}

wgnn_view wgnn_slot_view(const wgnn_slot *slot) {
    const wgnn_view whole = whole_view(slot);
    return slot->room ? wgnn_view_slice(&whole, slot->axis, 0, slot->shape.dim[slot->axis], 1) : whole;
}

void wgnn_key_add_slot(wgnn_key *key, const wgnn_slot *slot, int64_t n) {
    enum { FORM, ROOM, SIZES };
    const bool variable = n && slot->variable;
    int64_t facts[SIZES + WGNN_MAX_RANK] = {slot->type | slot->stored << 8 | slot->origin << 16 | slot->axis << 20 |
                                                variable << 24 | slot->in_place << 25,
                                            slot->room};
    for (int i = 0; i < slot->shape.rank; i++) facts[SIZES + i] = slot->shape.dim[i];
    if (variable && slot->room) facts[SIZES + slot->axis] -= n;
    if (variable && !slot->room) facts[ROOM] = n - wgnn_element_int(slot->data, slot->type, 0) - 1;
    wgnn_key_add(key, facts, (size_t)(SIZES + slot->shape.rank) * sizeof *facts);
}

// A slot with room, as rows of bytes.
typedef struct rows {
    size_t count, length, pitch;
} rows;

static rows rows_of(const wgnn_slot *slot) {
    const wgnn_shape *shape = &slot->shape;
    const size_t entry = (size_t)wgnn_shape_product(shape, slot->axis + 1, shape->rank) * wgnn_dtype_size(slot->stored);
    return (rows){(size_t)wgnn_shape_product(shape, 0, slot->axis), entry * (size_t)shape->dim[slot->axis],
                  entry * (size_t)slot->room};
}

wgnn_status wgnn_slot_upload(const wgnn_slot *slot, wgnn_error *err) {
    const size_t bytes = (size_t)wgnn_slot_bytes(slot);
    if (!slot->room) return wgnn_buffer_write(slot->buffer, slot->offset, slot->data, bytes, err);
    char *whole = wgnn_alloc(bytes, 1);
    if (!whole) return wgnn_fail_memory(err);
    const rows r = rows_of(slot);
    for (size_t i = 0; i < r.count; i++) memcpy(whole + i * r.pitch, (const char *)slot->data + i * r.length, r.length);
    const wgnn_status st = wgnn_buffer_write(slot->buffer, slot->offset, whole, bytes, err);
    wgnn_free(whole);
    return st;
}

void wgnn_slot_compact(const wgnn_slot *slot, const void *whole, void *dense) {
    const rows r = rows_of(slot);
    for (size_t i = 0; i < r.count; i++)
        memcpy((char *)dense + i * r.length, (const char *)whole + i * r.pitch, r.length);
}

wgnn_status wgnn_slot_copy_from(const wgnn_slot *slot, wgnn_device *dev, const wgnn_view *from, wgnn_error *err) {
    const wgnn_view to = wgnn_slot_view(slot);
    if (!slot->room) return wgnn_copy_host_view(dev, from, &to, err);
    // Nothing uses the room's values, but a stray large one could pass for an f16 overflow.
    wgnn_plan *plan = NULL;
    WGNN_TRY(wgnn_plan_create(dev, &plan, err));
    wgnn_status st = wgnn_plan_elementwise(plan, &(wgnn_sink){.view = whole_view(slot)}, err);
    if (!st) st = wgnn_plan_copy(plan, from, &to, err);
    return wgnn_plan_run_once(plan, st, err);
}
