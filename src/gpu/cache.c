#include "gpu/cache.h"
#include "gpu/backend.h"
#include "gpu/cache_trim.h"
#include <inttypes.h>
#include <string.h>

// A file is this header, in the host's byte order, and then the contents.
typedef struct header {
    char magic[4];
    uint32_t version;
    wgnn_key checksum; // Of the contents, continued from the entry's key.
} header;

static header header_for(wgnn_key key, const void *data, size_t bytes) {
    wgnn_key_add(&key, data, bytes);
    return (header){{'w', 'g', 'n', 'n'}, 1, key};
}

static bool locate(const wgnn_device *dev, const char *kind, wgnn_key *key, wgnn_text *path) {
    if (!dev->cache_folder.length) return false;
    wgnn_key_add_int(key, dev->ops->id);
    wgnn_key_add_string(key, dev->self.name);
    wgnn_key_add_string(key, dev->self.driver);
    wgnn_key_add_int(key, (int64_t)dev->self.driver_version);
    wgnn_text_format(path, "%s/%s/%016" PRIx64 "%016" PRIx64, dev->cache_folder.data, kind, key->high, key->low);
    return !path->failed;
}

void *wgnn_cache_load(const wgnn_device *dev, const char *kind, wgnn_key key, size_t *bytes) {
    wgnn_text path = {0};
    wgnn_file file = {0};
    void *contents = NULL;
    if (locate(dev, kind, &key, &path) && !wgnn_file_read(path.data, &file, NULL) && file.size >= sizeof(header)) {
        *bytes = file.size - sizeof(header);
        const header expected = header_for(key, file.data + sizeof(header), *bytes);
        if (memcmp(&expected, file.data, sizeof expected) == 0) contents = wgnn_alloc_raw(*bytes);
        if (contents) memcpy(contents, file.data + sizeof(header), *bytes);
    }
    wgnn_file_free(&file);
    wgnn_text_free(&path);
    return contents;
}

static void note_entry(void *found, const wgnn_file_info *file) {
    (void)file;
    *(bool *)found = true;
}

bool wgnn_cache_has_any(const wgnn_device *dev, const char *kind) {
    if (!dev->cache_folder.length) return false;
    bool found = false;
    wgnn_text path = {0};
    wgnn_text_format(&path, "%s/%s", dev->cache_folder.data, kind);
    if (!path.failed) wgnn_folder_visit(path.data, note_entry, &found);
    wgnn_text_free(&path);
    return found;
}

bool wgnn_cache_store(const wgnn_device *dev, const char *kind, wgnn_key key, const void *data, size_t bytes) {
    wgnn_text path = {0}, file = {0};
    bool stored = locate(dev, kind, &key, &path);
    if (stored) {
        const header first = header_for(key, data, bytes);
        wgnn_text_append(&file, (const char *)&first, sizeof first);
        wgnn_text_append(&file, data, bytes);
        stored = !file.failed && wgnn_file_replace(path.data, file.data, file.length);
    }
    if (stored) {
        *strrchr(path.data, '/') = '\0';
        wgnn_cache_trim(path.data, dev->cache_limit, key, file.length);
    }
    wgnn_text_free(&file);
    wgnn_text_free(&path);
    return stored;
}
