// The platform in a browser: one thread, and the files that web/src/files.ts holds. An import whose name starts with
// "wait" may suspend the whole call, and let the page's event loop run.
#include "base/memory.h"
#include "base/paged.h"
#include "base/platform.h"
#include <string.h>

#define IMPORT(module, name) __attribute__((import_module(module), import_name(name)))

IMPORT("time", "seconds") double host_seconds(void);
IMPORT("time", "waitSleep") void host_sleep(double seconds);
// Sets the size, and the data if the file is paged.
IMPORT("files", "waitOpen") wgnn_status host_open(const char *path, wgnn_file *out, wgnn_error *err);
IMPORT("files", "waitRead") wgnn_status host_read_file(void *to, wgnn_error *err);
IMPORT("files", "store") void host_store(const char *path, const void *data, size_t size);

double wgnn_seconds(void) { return host_seconds(); }
double wgnn_thread_seconds(void) { return host_seconds(); }
void wgnn_sleep(double seconds) { host_sleep(seconds); }
int64_t wgnn_process_id(void) { return 1; }
size_t wgnn_host_cores(void) { return 1; }
uint64_t wgnn_host_memory(void) { return UINT64_MAX; }
uint64_t wgnn_host_mappings(void) { return 0; }
void wgnn_copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes) { memcpy(to, from, bytes); }
bool wgnn_guard_exit(void) { return true; }

// Calls take turns in JavaScript, so a lock has nothing to do.
wgnn_mutex *wgnn_mutex_create(void) { return wgnn_alloc(1, 1); }
void wgnn_mutex_lock(wgnn_mutex *mutex) {}
void wgnn_mutex_unlock(wgnn_mutex *mutex) {}
void wgnn_mutex_free(wgnn_mutex *mutex) { wgnn_free(mutex); }
wgnn_monitor *wgnn_monitor_create(void) { return wgnn_alloc(1, 1); }
void wgnn_monitor_enter(wgnn_monitor *monitor) {}
void wgnn_monitor_wait(wgnn_monitor *monitor) {}
void wgnn_monitor_announce(wgnn_monitor *monitor) {}
void wgnn_monitor_leave(wgnn_monitor *monitor) {}
void wgnn_monitor_free(wgnn_monitor *monitor) { wgnn_free(monitor); }
wgnn_thread *wgnn_thread_start(void (*job)(void *context), void *context) { return NULL; }
void wgnn_thread_join(wgnn_thread *thread) {}

wgnn_status wgnn_file_read(const char *path, wgnn_file *out, wgnn_error *err) {
    *out = (wgnn_file){0};
    WGNN_TRY(host_open(path, out, err));
    if (out->data) return WGNN_OK;
    void *data = wgnn_alloc_raw(out->size);
    out->data = data;
    const wgnn_status st = data ? host_read_file(data, err)
                                : wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", path);
    if (st) wgnn_file_free(out);
    return st;
}

void wgnn_file_free(wgnn_file *file) {
    if (!wgnn_is_paged(file->data)) wgnn_free((void *)file->data);
    *file = (wgnn_file){0};
}

// Only the cache is written. It holds a few small files, and goes with the page.
bool wgnn_file_replace(const char *path, const void *data, size_t size) {
    host_store(path, data, size);
    return true;
}

void wgnn_file_remove(const char *path) {}
void wgnn_folder_visit(const char *path, void (*visit)(void *context, const wgnn_file_info *file), void *context) {}
bool wgnn_path_escapes(const char *path, const char *sibling) { return false; }

bool wgnn_user_cache_folder(wgnn_text *path) {
    wgnn_text_add(path, "/cache");
    return true;
}
