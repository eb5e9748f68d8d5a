#include "api/plan_cache.h"
#include "base/memory.h"

typedef struct entry {
    wgnn_call_identity call;
    wgnn_plan *plan;
    uint64_t last_use;
} entry;

typedef struct cache {
    WGNN_LIST(entry) entries;
    uint64_t clock;
} cache;

static void drop(cache *c, entry *e) {
    wgnn_plan_destroy(e->plan);
    *e = c->entries.at[--c->entries.count];
}

// Tensors keep their device open, and each has taken its plans with it.
static void release(void *state) { wgnn_free(((cache *)state)->entries.at); }

static void reclaim(void *state) {
    cache *c = state;
    while (c->entries.count) drop(c, c->entries.at);
}

static cache *cache_of(wgnn_device *dev) {
    static const wgnn_attachment kind = {sizeof(cache), release, reclaim};
    return wgnn_device_attachment(dev, &kind);
}

wgnn_plan *wgnn_plan_cache_find(wgnn_device *dev, wgnn_key key) {
    cache *c = cache_of(dev);
    for (size_t i = 0; c && i < c->entries.count; i++) {
        entry *e = &c->entries.at[i];
        if (!wgnn_key_equal(e->call.key, key)) continue;
        e->last_use = ++c->clock;
        return e->plan;
    }
    return NULL;
}

wgnn_status wgnn_plan_cache_add(wgnn_device *dev, const wgnn_call_identity *call, wgnn_plan *plan, wgnn_error *err) {
    cache *c = cache_of(dev);
    if (!c) return wgnn_fail_memory(err);
    if (c->entries.count == WGNN_CACHED_PLANS) {
        entry *oldest = c->entries.at;
        for (entry *e = oldest; e < c->entries.at + c->entries.count; e++)
            if (e->last_use < oldest->last_use) oldest = e;
        drop(c, oldest);
    }
    return WGNN_LIST_PUSH(c->entries, (entry){*call, plan, ++c->clock}) ? WGNN_OK : wgnn_fail_memory(err);
}

static bool uses(const entry *e, const wgnn_tensor *tensor) {
    for (size_t i = 0; i < WGNN_CALL_TENSORS; i++)
        if (e->call.tensors[i] == tensor) return true;
    return false;
}

void wgnn_plan_cache_purge(wgnn_device *dev, const wgnn_tensor *tensor) {
    cache *c = cache_of(dev);
    for (size_t i = c ? c->entries.count : 0; i-- > 0;)
        if (uses(&c->entries.at[i], tensor)) drop(c, &c->entries.at[i]);
}
