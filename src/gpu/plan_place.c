// Placing a plan's temporaries, much as a compiler allocates registers.
//
// The dispatches are walked in order. A temporary takes a slot at its first use, the idle one that fits it best, and
// gives it back after its last. So
//     a = f(x); b = g(a); c = h(b); y = k(c)
// needs two slots, one for a and c and one for b. Each slot then gets a scratch buffer: one that another plan on the
// device has, if that is large enough, or else a new one. Plans run one at a time, so they can all share them.
//
// A slot is a whole buffer rather than a range of an arena: WebGPU tracks hazards by the buffer and forbids reading and
// writing one in the same dispatch, and no buffer has to be larger than a tensor.
#include "gpu/plan_parts.h"
#include <stdlib.h>

typedef struct slot {
    uint64_t size;
    wgnn_buffer *buffer, *offer; // Its own, and one of the device's that it could have.
    // The idle slots form a treap, ordered by size and then by age, since a wide graph has thousands of them.
    uint64_t priority;
    struct slot *less, *more;
} slot;

typedef struct slots {
    slot *at, *idle;
    size_t count;
} slots;

static bool precedes(const slot *a, const slot *b) { return a->size != b->size ? a->size < b->size : a < b; }

static void add_idle(slot **link, slot *s) {
    while (*link && (*link)->priority > s->priority) link = precedes(s, *link) ? &(*link)->less : &(*link)->more;
    slot *rest = *link, **less = &s->less, **more = &s->more;
    *link = s;
    while (rest) {
        if (precedes(rest, s)) {
            *less = rest;
            less = &rest->more;
            rest = rest->more;
        } else {
            *more = rest;
            more = &rest->less;
            rest = rest->less;
        }
    }
    *less = *more = NULL;
}

static slot *remove_idle(slot **link) {
    slot *s = *link, *less = s->less, *more = s->more;
    while (less && more) {
        if (less->priority > more->priority) {
            *link = less;
            link = &less->more;
            less = less->more;
        } else {
            *link = more;
            link = &more->less;
            more = more->less;
        }
    }
    *link = less ? less : more;
    return s;
}

// The smallest that fits, or failing that the largest, which then has to grow least. NULL if none is idle.
static slot *take_idle(slot **link, uint64_t size) {
    const slot *largest = *link;
    while (largest && largest->more) largest = largest->more;
    if (largest && largest->size < size) size = largest->size;
    slot **best = NULL;
    for (; *link; link = (*link)->size >= size ? &(*link)->less : &(*link)->more)
        if ((*link)->size >= size) best = link;
    return best ? remove_idle(best) : NULL;
}

static void assign(slots *all, wgnn_virtual_buffer *s) {
    slot *best = take_idle(&all->idle, s->buffer.size);
    if (!best) {
        wgnn_key scrambled = {0};
        wgnn_key_add_int(&scrambled, (int64_t)all->count);
        best = &all->at[all->count++];
        best->priority = scrambled.low;
    }
    if (best->size < s->buffer.size) best->size = s->buffer.size;
    s->slot = (size_t)(best - all->at) + 1;
}

static wgnn_virtual_buffer *temporary(const wgnn_dispatch *d, size_t binding) {
    wgnn_virtual_buffer *s = wgnn_virtual_buffer_of(&d->bindings[binding]);
    return s && !s->fixed && !s->port ? s : NULL;
}

// Frees the slots of what a dispatch uses and none from `end` on does.
static void release(const wgnn_plan *plan, slots *all, size_t index, size_t end, bool small_too) {
    const wgnn_dispatch *d = &plan->dispatches.at[index];
    for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
        wgnn_virtual_buffer *s = temporary(d, b);
        if (!s || !s->last_use || s->last_use > end) continue;
        if (!small_too && wgnn_plan_is_small(plan, s->buffer.size)) continue;
        add_idle(&all->idle, &all->at[s->slot - 1]);
        s->last_use = 0;
    }
}

// A slot that changed hands within a wave would split it with a barrier, so small ones wait for its end.
static void assign_all(const wgnn_plan *plan, slots *all) {
    for (size_t i = 0; i < plan->dispatches.count; i++) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++)
            if (temporary(d, b)) temporary(d, b)->last_use = i + 1;
    }
    for (size_t i = 0, wave = 0; i < plan->dispatches.count; i++) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        for (; d->barrier && wave < i; wave++) release(plan, all, wave, i, true);
        for (size_t b = 0; b < d->pipeline->shader.buffer_count; b++) {
            wgnn_virtual_buffer *s = temporary(d, b);
            if (s && !s->slot) assign(all, s);
        }
        release(plan, all, i, i + 1, false);
    }
}

// A slot that needs a buffer, or a scratch buffer that the device has.
typedef struct candidate {
    uint64_t size;
    slot *slot;
    wgnn_buffer *buffer;
} candidate;

static int largest_first(const void *a, const void *b) {
    const candidate *x = a, *y = b;
    if (x->size != y->size) return x->size < y->size ? 1 : -1;
    return (x->slot != NULL) - (y->slot != NULL);
}

// From the largest slot down, each without a buffer is offered the smallest scratch buffer that is large enough and is
// not on offer yet.
static wgnn_status make_offers(const wgnn_plan *plan, const slots *all, wgnn_error *err) {
    const wgnn_map *scratch = &plan->dev->scratch;
    candidate *candidates = wgnn_alloc(all->count + scratch->count, sizeof *candidates);
    if (!candidates) return wgnn_fail_memory(err);
    size_t count = 0, offered = 0;
    for (slot *s = all->at; s < all->at + all->count; s++)
        if (!s->buffer) candidates[count++] = (candidate){s->size, s, NULL};
    for (size_t i = 0; i < scratch->capacity; i++) {
        wgnn_buffer *buffer = scratch->slots[i].value;
        if (buffer) candidates[count++] = (candidate){buffer->size, NULL, buffer};
    }
    qsort(candidates, count, sizeof *candidates, largest_first);
    for (size_t i = 0; i < count; i++) {
        if (!candidates[i].slot) {
            candidates[offered++] = candidates[i];
        } else {
            candidates[i].slot->offer = offered ? candidates[--offered].buffer : NULL;
        }
    }
    wgnn_free(candidates);
    return WGNN_OK;
}

static wgnn_status create_missing(wgnn_plan *plan, const slots *all, wgnn_error *err) {
    for (slot *s = all->at; s < all->at + all->count; s++) {
        if (s->buffer || s->offer) continue;
        WGNN_TRY(wgnn_buffer_create(plan->dev, s->size, &s->buffer, err));
        WGNN_TRY(wgnn_plan_hold(plan, s->buffer, err));
    }
    return WGNN_OK;
}

// No offer is taken before the missing buffers are made: where memory is short, the device's buffers have to be free to
// make way for them. That is also why the offers are made again.
static wgnn_status provide(wgnn_plan *plan, const slots *all, wgnn_error *err) {
    wgnn_map *scratch = &plan->dev->scratch;
    WGNN_TRY(make_offers(plan, all, err));
    WGNN_TRY(create_missing(plan, all, err));
    WGNN_TRY(make_offers(plan, all, err));
    for (slot *s = all->at; s < all->at + all->count; s++) {
        if (!s->offer) continue;
        s->buffer = s->offer;
        WGNN_TRY(wgnn_plan_hold(plan, wgnn_buffer_retain(s->buffer), err));
    }
    WGNN_TRY(create_missing(plan, all, err));
    for (slot *s = all->at; s < all->at + all->count; s++) {
        if (s->offer) continue;
        s->buffer->key = wgnn_key_unique();
        if (!wgnn_map_put(scratch, s->buffer->key, s->buffer)) return wgnn_fail_memory(err);
        s->buffer->cache = scratch;
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_place_temporaries(wgnn_plan *plan, wgnn_error *err) {
    size_t most = 0;
    for (const wgnn_virtual_buffer *s = plan->virtual_buffers; s; s = s->next) most += !s->fixed && !s->port;
    if (!most) return WGNN_OK;
    slots all = {.at = wgnn_alloc(most, sizeof *all.at)};
    if (!all.at) return wgnn_fail_memory(err);
    assign_all(plan, &all);
    uint64_t bytes = 0;
    for (size_t i = 0; i < all.count; i++) bytes += all.at[i].size;
    plan->scratch_bytes = bytes;
    wgnn_status st = wgnn_buffers_expect(plan->dev, bytes, 0, err);
    if (!st) st = provide(plan, &all, err);
    for (wgnn_virtual_buffer *s = plan->virtual_buffers; s && !st; s = s->next)
        if (s->slot) s->real = all.at[s->slot - 1].buffer;
    wgnn_free(all.at);
    return st;
}

uint64_t wgnn_plan_scratch_bytes(const wgnn_plan *plan) { return plan->scratch_bytes; }

uint64_t wgnn_device_scratch_bytes(const wgnn_device *dev) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < dev->scratch.capacity; i++)
        if (dev->scratch.slots[i].value) bytes += ((const wgnn_buffer *)dev->scratch.slots[i].value)->size;
    return bytes;
}
