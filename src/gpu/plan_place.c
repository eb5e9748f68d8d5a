// Placing a plan's temporaries. Each gets a whole scratch buffer for as long as it lives: WebGPU tracks hazards by the
// buffer and forbids reading and writing one in the same dispatch, and no buffer has to be larger than a tensor.
#include "gpu/plan_parts.h"

typedef struct slot {
    uint64_t size;
    size_t busy_until; // As wgnn_stand_in.last_use.
    wgnn_buffer *buffer;
} slot;

typedef WGNN_LIST(slot) slots;

// The smallest that fits, or failing that the largest, which then has to grow least.
static bool fits_better(uint64_t size, uint64_t rival, uint64_t wanted) {
    return rival >= wanted ? size >= wanted && size < rival : size > rival;
}

static bool assign(slots *all, wgnn_stand_in *s, size_t now) {
    slot *best = NULL;
    for (slot *free = all->at; free < all->at + all->count; free++)
        if (free->busy_until <= now && (!best || fits_better(free->size, best->size, s->buffer.size))) best = free;
    if (!best) {
        if (!WGNN_LIST_PUSH(*all, (slot){0})) return false;
        best = &all->at[all->count - 1];
    }
    if (best->size < s->buffer.size) best->size = s->buffer.size;
    best->busy_until = s->last_use;
    s->slot = (size_t)(best - all->at) + 1;
    return true;
}

static bool assign_all(const wgnn_plan *plan, slots *all) {
    for (int pass = 0; pass < 2; pass++) { // The first finds how long each temporary lives.
        for (size_t i = 0; i < plan->dispatches.count; i++) {
            const wgnn_dispatch *d = &plan->dispatches.at[i];
            for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
                wgnn_stand_in *s = wgnn_stand_in_of(&d->bindings[b]);
                if (!s || s->fixed) continue;
                if (pass == 0) s->last_use = i + 1;
                if (pass == 1 && !s->slot && !assign(all, s, i)) return false;
            }
        }
    }
    return true;
}

// The smallest of the device's scratch buffers that is large enough and that this plan has not taken yet.
static wgnn_buffer *find_shared(const wgnn_map *scratch, const slots *all, uint64_t size) {
    wgnn_buffer *best = NULL;
    for (size_t i = 0; i < scratch->capacity; i++) {
        wgnn_buffer *buffer = scratch->slots[i].value;
        if (!buffer || buffer->size < size || (best && best->size <= buffer->size)) continue;
        size_t taken = 0;
        while (taken < all->count && all->at[taken].buffer != buffer) taken++;
        if (taken == all->count) best = buffer;
    }
    return best;
}

static wgnn_status provide(wgnn_plan *plan, const slots *all, slot *s, wgnn_error *err) {
    wgnn_map *scratch = &plan->dev->scratch;
    s->buffer = find_shared(scratch, all, s->size);
    if (s->buffer) return wgnn_plan_hold(plan, wgnn_buffer_retain(s->buffer), err);
    WGNN_TRY(wgnn_buffer_create(plan->dev, s->size, &s->buffer, err));
    WGNN_TRY(wgnn_plan_hold(plan, s->buffer, err));
    s->buffer->key = wgnn_key_unique();
    if (!wgnn_map_put(scratch, s->buffer->key, s->buffer)) return wgnn_fail_memory(err);
    s->buffer->shelf = scratch;
    return WGNN_OK;
}

wgnn_status wgnn_plan_place_temporaries(wgnn_plan *plan, wgnn_error *err) {
    slots all = {0};
    wgnn_status st = assign_all(plan, &all) ? WGNN_OK : wgnn_fail_memory(err);
    for (size_t done = 0; done < all.count && !st; done++) { // Largest first: a small one could take any buffer.
        slot *largest = NULL;
        for (slot *s = all.at; s < all.at + all.count; s++)
            if (!s->buffer && (!largest || s->size > largest->size)) largest = s;
        if (largest) st = provide(plan, &all, largest, err);
    }
    for (wgnn_stand_in *s = plan->stand_ins; s && all.at && !st; s = s->next)
        if (s->slot) s->real = all.at[s->slot - 1].buffer;
    wgnn_free(all.at);
    return st;
}
