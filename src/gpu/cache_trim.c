#include "gpu/cache_trim.h"
#include "base/memory.h"
#include "base/platform.h"
#include "base/shape.h"
#include <stdlib.h>
#include <string.h>

enum { KEY_DIGITS = 32, DRAFT_SUFFIX = 7, DISK_BLOCK = 4096 };

typedef struct entry {
    char name[KEY_DIGITS + DRAFT_SUFFIX + 1];
    uint64_t size;
    int64_t last_use;
} entry;

typedef struct listing {
    WGNN_LIST(entry) entries;
    uint64_t size;
} listing;

static uint64_t on_disk(uint64_t bytes) { return (uint64_t)wgnn_round_up(wgnn_max((int64_t)bytes, 1), DISK_BLOCK); }

// A process that is killed inside wgnn_file_replace leaves a draft behind, which counts too.
static void note(void *context, const wgnn_file_info *file) {
    listing *all = context;
    const size_t length = strlen(file->name);
    const bool draft = length == KEY_DIGITS + DRAFT_SUFFIX && file->name[KEY_DIGITS] == '.';
    if (strspn(file->name, "0123456789abcdef") != KEY_DIGITS || (length != KEY_DIGITS && !draft)) return;
    entry e = {.size = on_disk(file->size), .last_use = file->last_use};
    memcpy(e.name, file->name, length);
    if (WGNN_LIST_PUSH(all->entries, e)) all->size += e.size;
}

static int oldest_first(const void *a, const void *b) {
    const int64_t x = ((const entry *)a)->last_use, y = ((const entry *)b)->last_use;
    return (x > y) - (x < y);
}

void wgnn_cache_trim(const char *folder, uint64_t limit, wgnn_key key, size_t bytes) {
    // Listing a folder is slow, and the processes that share it share no count. So the key serves as a lottery ticket:
    // on average a trim follows each 64th of the limit that is stored, and leaves room for sixteen times as much.
    if (!limit || key.low % (limit / 64 + 1) >= on_disk(bytes)) return;
    const uint64_t kept = limit / 4 * 3;
    listing all = {0};
    wgnn_folder_visit(folder, note, &all);
    if (all.size > kept) qsort(all.entries.at, all.entries.count, sizeof(entry), oldest_first);
    for (size_t i = 0; i < all.entries.count && all.size > kept; i++) {
        wgnn_text path = {0};
        wgnn_text_format(&path, "%s/%s", folder, all.entries.at[i].name);
        if (!path.failed) wgnn_file_remove(path.data);
        wgnn_text_free(&path);
        all.size -= all.entries.at[i].size; // Even if another process was first to remove it.
    }
    wgnn_free(all.entries.at);
}
