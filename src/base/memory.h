// Host memory. Every allocation in the library passes through here, so that tests can make any one of them fail.
#ifndef WGNN_BASE_MEMORY_H
#define WGNN_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WGNN_COUNT(array) (sizeof(array) / sizeof *(array))

// These return NULL only on failure: a size of zero is allowed, and a product that overflows fails.
void *wgnn_alloc(size_t count, size_t size); // Zeroed.
void *wgnn_alloc_raw(size_t bytes);          // Not zeroed.
void wgnn_free(void *block);

// Makes the nth allocation from now fail (1 is the next; 0 switches this off). Returns how many were still to go.
int64_t wgnn_alloc_fail_after(int64_t n);
int64_t wgnn_alloc_live(void); // How many blocks have not been freed.

// Tells the address sanitizer about bytes that belong to no object, inside memory that it takes for one.
#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define WGNN_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(WGNN_ADDRESS_SANITIZER)
#include <sanitizer/asan_interface.h>
#define WGNN_FORBID(data, bytes) __asan_poison_memory_region(data, bytes)
#define WGNN_PERMIT(data, bytes) __asan_unpoison_memory_region(data, bytes)
enum { WGNN_GUARD_BYTES = 16 };
#else
#define WGNN_FORBID(data, bytes) ((void)(data), (void)(bytes))
#define WGNN_PERMIT(data, bytes) ((void)(data), (void)(bytes))
enum { WGNN_GUARD_BYTES = 0 };
#endif

// A growable array. All zeros is an empty one; release it with wgnn_free(list.at).
#define WGNN_LIST(type)                                                                                                \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        size_t count, capacity;                                                                                        \
    }
// Appends a value. False if there is no memory, and the list is then unchanged.
#define WGNN_LIST_PUSH(list, ...)                                                                                      \
    (wgnn_list_reserve((void *)&(list).at, &(list).capacity, (list).count + 1, sizeof *(list).at) &&                   \
     ((list).at[(list).count] = (__VA_ARGS__), ++(list).count))
bool wgnn_list_reserve(void *at, size_t *capacity, size_t wanted, size_t size);

// Many allocations that are freed together. All zeros is an empty arena.
typedef struct wgnn_arena {
    struct wgnn_arena_block *blocks;
} wgnn_arena;

void *wgnn_arena_alloc(wgnn_arena *arena, size_t count, size_t size); // Zeroed, and aligned as int64_t is.
void *wgnn_arena_copy(wgnn_arena *arena, const void *data, size_t bytes);
char *wgnn_arena_string(wgnn_arena *arena, const char *text, size_t length); // Adds the terminator.
void wgnn_arena_free(wgnn_arena *arena);

#endif
