#include "base/map.h"
#include "base/memory.h"
#include <stdatomic.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A key is the hash of the key before it beside the hash of what is added.
static void chain(wgnn_key *key, uint64_t low, uint64_t high) {
    const uint64_t words[] = {key->low, key->high, low, high};
    const XXH128_hash_t hash = XXH3_128bits(words, sizeof words);
    *key = (wgnn_key){hash.low64, hash.high64};
}

void wgnn_key_add_int(wgnn_key *key, int64_t value) { chain(key, (uint64_t)value, 0); }

void wgnn_key_add(wgnn_key *key, const void *data, size_t bytes) {
    const XXH128_hash_t hash = XXH3_128bits(data, bytes);
    chain(key, hash.low64, hash.high64);
}

void wgnn_key_add_string(wgnn_key *key, const char *text) { wgnn_key_add(key, text, strlen(text)); }

wgnn_key wgnn_key_unique(void) {
    static _Atomic int64_t serial;
    wgnn_key key = {.high = 1};
    wgnn_key_add_int(&key, atomic_fetch_add(&serial, 1));
    return key;
}

// Open addressing with linear probing. The capacity is a power of two, and at most half of it is used.
static struct wgnn_map_slot *find(const wgnn_map *map, wgnn_key key) {
    size_t i = key.low & (map->capacity - 1);
    while (map->slots[i].value && !wgnn_key_equal(map->slots[i].key, key)) i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

void *wgnn_map_get(const wgnn_map *map, wgnn_key key) { return map->count ? find(map, key)->value : NULL; }

static bool grow(wgnn_map *map) {
    wgnn_map grown = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = wgnn_alloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value) *find(&grown, map->slots[i].key) = map->slots[i];
    wgnn_free(map->slots);
    *map = grown;
    return true;
}

bool wgnn_map_put(wgnn_map *map, wgnn_key key, void *value) {
    if (2 * (map->count + 1) > map->capacity && !grow(map)) return false;
    struct wgnn_map_slot *slot = find(map, key);
    map->count += !slot->value;
    *slot = (struct wgnn_map_slot){key, value};
    return true;
}

void wgnn_map_remove(wgnn_map *map, wgnn_key key) {
    if (!wgnn_map_get(map, key)) return;
    struct wgnn_map_slot *hole = find(map, key);
    hole->value = NULL;
    map->count--;
    // The entries behind the hole may have probed past it, so each is placed again.
    const size_t mask = map->capacity - 1;
    for (size_t i = ((size_t)(hole - map->slots) + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        const struct wgnn_map_slot moved = map->slots[i];
        map->slots[i].value = NULL;
        *find(map, moved.key) = moved;
    }
}

void wgnn_map_free(wgnn_map *map) {
    wgnn_free(map->slots);
    *map = (wgnn_map){0};
}
