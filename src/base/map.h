// Naming things by a hash of their description, and finding them by that name.
#ifndef WGNN_BASE_MAP_H
#define WGNN_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// 128 bits, so that equal keys can be taken to mean equal things. Not cryptographic. Start from all zeros.
typedef struct wgnn_key {
    uint64_t low, high;
} wgnn_key;

// Each call is delimited: adding "ab" and then "c" differs from adding "a" and then "bc".
void wgnn_key_add(wgnn_key *key, const void *data, size_t bytes);
void wgnn_key_add_int(wgnn_key *key, int64_t value);
void wgnn_key_add_string(wgnn_key *key, const char *text);
// A key that this process has not used before, for something known by its identity rather than by its content.
wgnn_key wgnn_key_unique(void);

static inline bool wgnn_key_equal(wgnn_key a, wgnn_key b) { return a.low == b.low && a.high == b.high; }

// From keys to pointers that are not NULL. All zeros is an empty map. To visit it, walk the slots that have a value.
typedef struct wgnn_map {
    struct wgnn_map_slot {
        wgnn_key key;
        void *value;
    } *slots;
    size_t count, capacity;
} wgnn_map;

void *wgnn_map_get(const wgnn_map *map, wgnn_key key);       // NULL if absent.
bool wgnn_map_put(wgnn_map *map, wgnn_key key, void *value); // False if there is no memory.
void wgnn_map_remove(wgnn_map *map, wgnn_key key);
void wgnn_map_free(wgnn_map *map);

#endif
