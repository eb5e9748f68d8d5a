// Everything that the library asks of the operating system. A port supplies these in one file.
#ifndef WGNN_BASE_PLATFORM_H
#define WGNN_BASE_PLATFORM_H

#include "base/text.h"
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define WGNN_PATH_SEPARATORS "/\\:"
const char *wgnn_getenv(const char *name); // As getenv, but in UTF-8, and it sees what other C libraries have set.
#else
#define WGNN_PATH_SEPARATORS "/"
#define wgnn_getenv getenv
#endif

// The length of a path up to the name of its file.
static inline size_t wgnn_folder_length(const char *path) {
    size_t length = strlen(path);
    while (length && !strchr(WGNN_PATH_SEPARATORS, path[length - 1])) length--;
    return length;
}

double wgnn_seconds(void);        // From a monotonic clock.
double wgnn_thread_seconds(void); // The CPU time that this thread has had.
void wgnn_sleep(double seconds);  // Less than one.
int64_t wgnn_process_id(void);
size_t wgnn_host_cores(void);      // Those that this thread may run on; at least 1.
uint64_t wgnn_host_memory(void);   // In bytes: the machine's, or a container's share of it. UINT64_MAX if unknown.
uint64_t wgnn_host_mappings(void); // How many ranges of memory a process may map. 0 if no limit is known.

// As memcpy, but where the processor can, without first reading each cache line that it replaces.
void wgnn_copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes);

// A child that is forked after this, and that later calls exit, runs only the exit handlers that were registered after
// it, and no library's destructors. Its stdio streams are flushed and its status is kept. Each call keeps a few bytes
// until the process ends, and is false if there are none.
bool wgnn_guard_exit(void);

typedef struct wgnn_mutex wgnn_mutex;
wgnn_mutex *wgnn_mutex_create(void); // Recursive. NULL if there is no memory.
void wgnn_mutex_lock(wgnn_mutex *mutex);
void wgnn_mutex_unlock(wgnn_mutex *mutex);
void wgnn_mutex_free(wgnn_mutex *mutex);

// A lock, not recursive, whose holder can wait for another to announce a change.
typedef struct wgnn_monitor wgnn_monitor;
wgnn_monitor *wgnn_monitor_create(void); // NULL if there is no memory.
void wgnn_monitor_enter(wgnn_monitor *monitor);
void wgnn_monitor_wait(wgnn_monitor *monitor); // May also return for no reason.
void wgnn_monitor_announce(wgnn_monitor *monitor);
void wgnn_monitor_leave(wgnn_monitor *monitor);
void wgnn_monitor_free(wgnn_monitor *monitor);

typedef struct wgnn_thread wgnn_thread;
wgnn_thread *wgnn_thread_start(void (*job)(void *context), void *context); // NULL if the system has none to give.
void wgnn_thread_join(wgnn_thread *thread);                                // Frees it. NULL is allowed.

// Calls job(context, i) for every i below count, on as many threads as there are cores, and waits. Even a single
// job gets a thread with a large stack, because shader compilers recurse deeply.
void wgnn_parallel(size_t count, void (*job)(void *context, size_t index), void *context);

// A copy of a whole file. It is not mapped, because a mapping follows later writes and faults once the file is cut.
typedef struct wgnn_file {
    const uint8_t *data;
    size_t size;
} wgnn_file;
wgnn_status wgnn_file_read(const char *path, wgnn_file *out, wgnn_error *err);
void wgnn_file_free(wgnn_file *file);
// Creates the folders above path, and replaces the file in one step: a reader sees all of the old or all of the new.
bool wgnn_file_replace(const char *path, const void *data, size_t size);
void wgnn_file_remove(const char *path);
typedef struct wgnn_file_info {
    const char *name;
    uint64_t size;
    int64_t last_use; // In seconds. Most systems note a read only once a day.
} wgnn_file_info;
// Calls `visit` for each regular file in a folder, without following links.
void wgnn_folder_visit(const char *path, void (*visit)(void *context, const wgnn_file_info *file), void *context);
// Whether links lead from `path` out of the folder of `sibling`. If that is a link too, its target's folder also counts
// as inside. False if `path` does not exist.
bool wgnn_path_escapes(const char *path, const char *sibling);

// Appends the user's cache folder. False if there is none.
bool wgnn_user_cache_folder(wgnn_text *path);

// Opens the Vulkan loader and keeps it open for the life of the process. Returns the symbol, or NULL with no loader.
void *wgnn_vulkan_loader_symbol(const char *name);

#endif
