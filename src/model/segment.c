#include "model/model.h"
#include <assert.h>

// What may be kept beside the paths that runs are using. One set of input shapes takes two segments.
enum { IDLE_PER_MODEL = 64, IDLE_PER_DEVICE = 1024, IDLE_BYTES = 256 << 20 };

typedef struct cache {
    wgnn_map by_key;
    wgnn_segment *oldest, *newest; // The idle ones.
    size_t idle;
    bool grown; // Since it was last trimmed.
} cache;

wgnn_status wgnn_buffer_pool_take(wgnn_buffer_pool *pool, wgnn_device *dev, uint64_t bytes, wgnn_buffer **out,
                                  wgnn_error *err) {
    enum { ROOM = WGNN_COUNT(pool->buffers) };
    size_t at = 0;
    while (at < ROOM && pool->buffers[at] && wgnn_buffer_is_shared(pool->buffers[at])) at++;
    if (at < ROOM && pool->buffers[at]) {
        *out = wgnn_buffer_retain(pool->buffers[at]);
        return WGNN_OK;
    }
    WGNN_TRY(wgnn_buffer_create(dev, bytes, out, err));
    wgnn_buffer_spoil(*out, true);
    if (at == ROOM) { // The application is keeping them all, and probably the oldest for longest.
        wgnn_buffer_release(pool->buffers[0]);
        for (at = 0; at < ROOM - 1; at++) pool->buffers[at] = pool->buffers[at + 1];
    }
    pool->buffers[at] = wgnn_buffer_retain(*out);
    return WGNN_OK;
}

static uint64_t pool_bytes(const wgnn_buffer_pool *pool) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < WGNN_COUNT(pool->buffers) && pool->buffers[i]; i++)
        bytes += wgnn_buffer_size(pool->buffers[i]);
    return bytes;
}

static void free_pool(wgnn_buffer_pool *pool) {
    for (size_t i = 0; i < WGNN_COUNT(pool->buffers); i++) wgnn_buffer_release(pool->buffers[i]);
}

static void free_segment(wgnn_segment *s) {
    wgnn_plan_destroy(s->plan);
    wgnn_lowered_release(&s->lowered);
    free_pool(&s->reports);
    for (size_t i = 0; i < s->result_count; i++) free_pool(&s->results[i].pool);
    wgnn_arena_free(&s->arena);
    wgnn_free(s);
}

// Models keep their device open, and each has taken its segments with it.
static void release_cache(void *state) { wgnn_map_free(&((cache *)state)->by_key); }

static cache *cache_of(wgnn_device *dev) {
    static const wgnn_attachment kind = {sizeof(cache), release_cache};
    return wgnn_device_attachment(dev, &kind);
}

static void leave_idle(cache *c, wgnn_segment *s) {
    *(s->older ? &s->older->newer : &c->oldest) = s->newer;
    *(s->newer ? &s->newer->older : &c->newest) = s->older;
    c->idle--;
    s->model->idle_segments--;
}

wgnn_segment *wgnn_segment_find(wgnn_model *model, wgnn_key key) {
    cache *c = cache_of(model->dev);
    wgnn_segment *s = c ? wgnn_map_get(&c->by_key, key) : NULL;
    if (s && !s->users++) leave_idle(c, s);
    return s;
}

wgnn_segment *wgnn_segment_create(wgnn_model *model, wgnn_key key, size_t result_count) {
    wgnn_segment *s = wgnn_alloc(1, sizeof *s + result_count * sizeof *s->results);
    if (s) *s = (wgnn_segment){.model = model, .key = key, .users = 1, .result_count = result_count};
    return s;
}

wgnn_status wgnn_segment_publish(wgnn_segment *s, wgnn_status st, wgnn_error *err) {
    cache *c = st ? NULL : cache_of(s->model->dev);
    assert(!c || !wgnn_map_get(&c->by_key, s->key));
    if (!st && (!c || !wgnn_map_put(&c->by_key, s->key, s))) st = wgnn_fail_memory(err);
    if (st) free_segment(s);
    if (!st) c->grown = true;
    return st;
}

void wgnn_segment_release(wgnn_segment *s) {
    if (--s->users) return;
    cache *c = cache_of(s->model->dev);
    s->older = c->newest;
    s->newer = NULL;
    *(c->newest ? &c->newest->newer : &c->oldest) = s;
    c->newest = s;
    c->idle++;
    s->model->idle_segments++;
}

static void evict(cache *c, wgnn_segment *s) {
    leave_idle(c, s);
    wgnn_map_remove(&c->by_key, s->key);
    free_segment(s);
}

static void evict_until(cache *c, const wgnn_model *model, size_t kept) {
    for (wgnn_segment *s = c->oldest, *next; s && (model ? model->idle_segments : c->idle) > kept; s = next) {
        next = s->newer;
        if (!model || s->model == model) evict(c, s);
    }
    if (!c->by_key.count) wgnn_map_free(&c->by_key);
}

void wgnn_segments_evict(wgnn_model *model, wgnn_device *dev) {
    cache *c = cache_of(dev);
    if (c) evict_until(c, model, 0);
}

static uint64_t segment_bytes(const wgnn_segment *s) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < s->result_count; i++) bytes += pool_bytes(&s->results[i].pool);
    return bytes;
}

// Plans share scratch memory, but one that needs more than there is adds buffers of its own.
static uint64_t scratch_limit(const cache *c) {
    uint64_t largest = 0;
    for (size_t i = 0; i < c->by_key.capacity; i++) {
        const wgnn_segment *s = c->by_key.slots[i].value;
        if (s && s->plan && wgnn_plan_scratch_bytes(s->plan) > largest) largest = wgnn_plan_scratch_bytes(s->plan);
    }
    return 2 * largest + IDLE_BYTES;
}

void wgnn_segments_trim(wgnn_model *model) {
    cache *c = cache_of(model->dev);
    if (!c || !c->grown) return;
    c->grown = false;
    evict_until(c, model, IDLE_PER_MODEL);
    evict_until(c, NULL, IDLE_PER_DEVICE);
    uint64_t bytes = 0;
    for (const wgnn_segment *s = c->oldest; s; s = s->newer) bytes += segment_bytes(s);
    const uint64_t most_scratch = scratch_limit(c);
    while (c->oldest && (bytes > IDLE_BYTES || wgnn_device_scratch_bytes(model->dev) > most_scratch)) {
        bytes -= segment_bytes(c->oldest);
        evict(c, c->oldest);
    }
}
