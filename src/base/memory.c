#include "base/memory.h"
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic int64_t countdown, live;

int64_t wgnn_alloc_fail_after(int64_t n) { return atomic_exchange(&countdown, n); }

int64_t wgnn_alloc_live(void) { return atomic_load(&live); }

static void *counted(void *block) {
    if (block) atomic_fetch_add_explicit(&live, 1, memory_order_relaxed);
    return block;
}

static bool refuse(size_t count, size_t size) {
    if (size && count > (size_t)PTRDIFF_MAX / size) return true;
    return atomic_load_explicit(&countdown, memory_order_relaxed) > 0 && atomic_fetch_sub(&countdown, 1) == 1;
}

static size_t at_least_one(size_t bytes) { return bytes ? bytes : 1; }

void *wgnn_alloc(size_t count, size_t size) {
    return refuse(count, size) ? NULL : counted(calloc(1, at_least_one(count * size)));
}

void *wgnn_alloc_raw(size_t bytes) { return refuse(bytes, 1) ? NULL : counted(malloc(at_least_one(bytes))); }

static void *resize(void *block, size_t count, size_t size) {
    if (refuse(count, size)) return NULL;
    return block ? realloc(block, at_least_one(count * size)) : counted(malloc(at_least_one(count * size)));
}

void wgnn_free(void *block) {
    if (block) atomic_fetch_sub_explicit(&live, 1, memory_order_relaxed);
    free(block);
}

bool wgnn_list_reserve(void *at, size_t *capacity, size_t wanted, size_t size) {
    if (wanted <= *capacity) return true;
    size_t grown = *capacity ? *capacity * 2 : 8;
    if (grown < wanted) grown = wanted;
    void *items = NULL;
    memcpy((void *)&items, at, sizeof items);
    items = resize(items, grown, size);
    if (!items) return false;
    memcpy(at, (const void *)&items, sizeof items);
    *capacity = grown;
    return true;
}

struct wgnn_arena_block {
    struct wgnn_arena_block *next;
    size_t used, size;
    alignas(int64_t) char data[];
};

enum { BLOCK_BYTES = 16 << 10 };

void *wgnn_arena_alloc(wgnn_arena *arena, size_t count, size_t size) {
    if (size && count > (size_t)PTRDIFF_MAX / 2 / size) return NULL;
    const size_t align = alignof(int64_t), bytes = (count * size + WGNN_GUARD_BYTES + align - 1) / align * align;
    struct wgnn_arena_block *block = arena->blocks;
    if (!block || block->size - block->used < bytes) {
        const bool large = bytes > BLOCK_BYTES / 4;
        block = wgnn_alloc(1, sizeof *block + (large ? bytes : BLOCK_BYTES));
        if (!block) return NULL;
        block->size = large ? bytes : BLOCK_BYTES;
        WGNN_FORBID(block->data, block->size);
        // A large block goes second, so that the first one's free space stays in use.
        struct wgnn_arena_block **place = large && arena->blocks ? &arena->blocks->next : &arena->blocks;
        block->next = *place;
        *place = block;
    }
    WGNN_PERMIT(block->data + block->used, count * size);
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *wgnn_arena_copy(wgnn_arena *arena, const void *data, size_t bytes) {
    void *copy = wgnn_arena_alloc(arena, bytes, 1);
    if (copy && bytes) memcpy(copy, data, bytes);
    return copy;
}

char *wgnn_arena_string(wgnn_arena *arena, const char *text, size_t length) {
    char *copy = wgnn_arena_alloc(arena, length + 1, 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

void wgnn_arena_free(wgnn_arena *arena) {
    while (arena->blocks) {
        struct wgnn_arena_block *next = arena->blocks->next;
        wgnn_free(arena->blocks);
        arena->blocks = next;
    }
}
