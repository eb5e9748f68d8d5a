#include "model/steps.h"

// What may be kept beside the path of the last run. One input shape takes two steps.
enum { SPARE_STEPS = 64, SPARE_BYTES = 256 << 20 };

wgnn_step *wgnn_step_create(size_t slot_count) {
    wgnn_step *step = wgnn_alloc(1, sizeof *step + slot_count * sizeof *step->slots);
    if (!step) return NULL;
    step->identity = wgnn_key_unique();
    step->slot_count = slot_count;
    return step;
}

void wgnn_step_free(wgnn_step *step) {
    if (!step) return;
    wgnn_plan_destroy(step->plan);
    wgnn_lowered_release(&step->lowered);
    for (size_t i = 0; i < step->slot_count; i++) {
        wgnn_buffer_release(step->slots[i].buffer);
        wgnn_free(step->slots[i].data);
    }
    wgnn_free(step);
}

wgnn_status wgnn_slot_allocate(wgnn_slot *slot, wgnn_device *dev, const char *what, const char *name, wgnn_error *err) {
    const wgnn_dtype storage = wgnn_dtype_storage(wgnn_device_caps(dev), slot->type);
    const uint64_t bytes = (uint64_t)wgnn_shape_count(&slot->shape) * wgnn_dtype_size(storage);
    wgnn_status st = wgnn_check_tensor_size(wgnn_device_caps(dev), storage, &slot->shape, err);
    if (!st && bytes) st = wgnn_buffer_create(dev, bytes, &slot->buffer, err);
    if (st) wgnn_error_prefix(err, "%s '%s'", what, name);
    return st;
}

wgnn_status wgnn_steps_add(wgnn_steps *steps, wgnn_key key, wgnn_step *step, wgnn_status st, wgnn_error *err) {
    step->key = key;
    if (!st && !wgnn_map_put(&steps->by_key, key, step)) st = wgnn_fail_memory(err);
    if (st) wgnn_step_free(step);
    return st;
}

static uint64_t bytes_of(const wgnn_step *step) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < step->slot_count; i++)
        if (step->slots[i].buffer) bytes += wgnn_buffer_size(step->slots[i].buffer);
    return bytes;
}

// The steps of one run share a time, and go together: those that follow a step are of no use without it.
void wgnn_steps_trim(wgnn_steps *steps, bool all) {
    while (steps->by_key.count > steps->path.count) {
        uint64_t oldest = steps->clock, bytes = 0;
        for (size_t i = 0; i < steps->by_key.capacity; i++) {
            const wgnn_step *step = steps->by_key.slots[i].value;
            if (!step || step->last_used == steps->clock) continue;
            bytes += bytes_of(step);
            if (step->last_used < oldest) oldest = step->last_used;
        }
        if (oldest == steps->clock) return;
        if (!all && steps->by_key.count - steps->path.count <= SPARE_STEPS && bytes <= SPARE_BYTES) return;
        for (size_t i = 0; i < steps->by_key.capacity; i++) {
            // Removing an entry may move another into its place.
            wgnn_step *step = steps->by_key.slots[i].value;
            for (; step && step->last_used == oldest; step = steps->by_key.slots[i].value) {
                wgnn_map_remove(&steps->by_key, step->key);
                wgnn_step_free(step);
            }
        }
    }
}

void wgnn_steps_free(wgnn_steps *steps) {
    for (size_t i = 0; i < steps->by_key.capacity; i++) wgnn_step_free(steps->by_key.slots[i].value);
    wgnn_map_free(&steps->by_key);
    wgnn_free((void *)steps->path.at);
    *steps = (wgnn_steps){0};
}
