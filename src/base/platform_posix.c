#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for dladdr and sched_getaffinity.
#include "base/memory.h"
#include "base/platform.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif
#ifdef __APPLE__
#define st_mtim st_mtimespec
#define CACHE_IN_HOME "Library/Caches"
#else
#define CACHE_IN_HOME ".cache"
#endif

static double read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double wgnn_seconds(void) { return read_clock(CLOCK_MONOTONIC); }

double wgnn_thread_seconds(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

void wgnn_sleep(double seconds) { nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL); }

int64_t wgnn_process_id(void) { return getpid(); }

static atomic_int guarding_process;

#ifdef __GLIBC__
static void finish_exit_in_child(int status, void *unused) {
    (void)unused;
    if (guarding_process == getpid()) return;
    fcloseall(); // Flushes as exit does. fflush would wait for a thread that is reading.
    _exit(status);
}
#endif

bool wgnn_guard_exit(void) {
    guarding_process = getpid();
#ifdef __GLIBC__ // Only it tells a handler the status, and the one driver that needs a guard needs it too.
    if (on_exit(finish_exit_in_child, NULL)) return false; // Every time, since the newest handler runs first.
#endif
    return true;
}

// 0 if the file is missing or starts with something else, such as "max".
static uint64_t number_in(const char *path) {
    char text[32] = "";
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    const uint64_t number = read(file, text, sizeof text - 1) > 0 ? strtoull(text, NULL, 10) : 0;
    close(file);
    return number;
}

size_t wgnn_host_cores(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (size_t)CPU_COUNT(&allowed);
#endif
    const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return cores > 0 ? (size_t)cores : 1;
}

uint64_t wgnn_host_mappings(void) { return number_in("/proc/sys/vm/max_map_count"); }

uint64_t wgnn_host_memory(void) {
    static const char *const groups[] = {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    const long pages = sysconf(_SC_PHYS_PAGES), page = sysconf(_SC_PAGESIZE);
    uint64_t bytes = pages > 0 && page > 0 ? (uint64_t)pages * (uint64_t)page : UINT64_MAX;
    for (size_t i = 0; i < WGNN_COUNT(groups); i++) {
        const uint64_t limit = number_in(groups[i]);
        if (limit && limit < bytes) bytes = limit;
    }
    return bytes;
}

void wgnn_copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes) {
    size_t done = 0;
#ifdef __SSE2__
    enum { LINE = 64 };
    if (bytes >= LINE) {
        done = (0 - (uintptr_t)to) % LINE;
        memcpy(to, from, done);
        for (; bytes - done >= LINE; done += LINE)
            for (size_t i = done; i < done + LINE; i += sizeof(__m128i))
                _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
        _mm_sfence();
    }
#endif
    memcpy(to + done, from + done, bytes - done);
}

struct wgnn_mutex {
    pthread_mutex_t handle;
};

wgnn_mutex *wgnn_mutex_create(void) {
    wgnn_mutex *mutex = wgnn_alloc(1, sizeof *mutex);
    if (!mutex) return NULL;
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&mutex->handle, &kind);
    pthread_mutexattr_destroy(&kind);
    return mutex;
}

void wgnn_mutex_lock(wgnn_mutex *mutex) { pthread_mutex_lock(&mutex->handle); }

void wgnn_mutex_unlock(wgnn_mutex *mutex) { pthread_mutex_unlock(&mutex->handle); }

void wgnn_mutex_free(wgnn_mutex *mutex) {
    if (mutex) pthread_mutex_destroy(&mutex->handle);
    wgnn_free(mutex);
}

struct wgnn_monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

wgnn_monitor *wgnn_monitor_create(void) {
    wgnn_monitor *monitor = wgnn_alloc(1, sizeof *monitor);
    if (!monitor) return NULL;
    pthread_mutex_init(&monitor->lock, NULL);
    pthread_cond_init(&monitor->changed, NULL);
    return monitor;
}

void wgnn_monitor_enter(wgnn_monitor *monitor) { pthread_mutex_lock(&monitor->lock); }

void wgnn_monitor_wait(wgnn_monitor *monitor) { pthread_cond_wait(&monitor->changed, &monitor->lock); }

void wgnn_monitor_announce(wgnn_monitor *monitor) { pthread_cond_broadcast(&monitor->changed); }

void wgnn_monitor_leave(wgnn_monitor *monitor) { pthread_mutex_unlock(&monitor->lock); }

void wgnn_monitor_free(wgnn_monitor *monitor) {
    if (!monitor) return;
    pthread_cond_destroy(&monitor->changed);
    pthread_mutex_destroy(&monitor->lock);
    wgnn_free(monitor);
}

struct wgnn_thread {
    pthread_t handle;
    void (*job)(void *context);
    void *context;
};

static void *do_job(void *argument) {
    const wgnn_thread *thread = argument;
    thread->job(thread->context);
    return NULL;
}

// macOS would give a thread half a MiB of stack.
static bool spawn(pthread_t *thread, void *(*run)(void *), void *argument) {
    enum { STACK_BYTES = 16 << 20 };
    pthread_attr_t options;
    pthread_attr_init(&options);
    pthread_attr_setstacksize(&options, STACK_BYTES);
    const bool started = pthread_create(thread, &options, run, argument) == 0;
    pthread_attr_destroy(&options);
    return started;
}

wgnn_thread *wgnn_thread_start(void (*job)(void *context), void *context) {
    wgnn_thread *thread = wgnn_alloc(1, sizeof *thread);
    if (!thread) return NULL;
    *thread = (wgnn_thread){.job = job, .context = context};
    if (spawn(&thread->handle, do_job, thread)) return thread;
    wgnn_free(thread);
    return NULL;
}

void wgnn_thread_join(wgnn_thread *thread) {
    if (thread) pthread_join(thread->handle, NULL);
    wgnn_free(thread);
}

typedef struct batch {
    void (*job)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
} batch;

static void *take_jobs(void *argument) {
    batch *b = argument;
    for (size_t i = atomic_fetch_add(&b->next, 1); i < b->count; i = atomic_fetch_add(&b->next, 1))
        b->job(b->context, i);
    return NULL;
}

void wgnn_parallel(size_t count, void (*job)(void *context, size_t index), void *context) {
    enum { MOST_THREADS = 32 };
    batch b = {.job = job, .context = context, .count = count};
    const size_t cores = wgnn_host_cores();
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started < count && started < MOST_THREADS && started < cores && spawn(&threads[started], take_jobs, &b))
        started++;
    if (!started) take_jobs(&b);
    while (started) pthread_join(threads[--started], NULL);
}

// Huge pages take a tenth of the time to fault in.
static void prefer_huge_pages(uint8_t *data, size_t size) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    const size_t before = (0 - (uintptr_t)data) % HUGE_PAGE;
    if (size > before + HUGE_PAGE) madvise(data + before, size - before, MADV_HUGEPAGE);
#else
    (void)data, (void)size;
#endif
}

static wgnn_status read_file(int descriptor, const char *path, wgnn_file *out, wgnn_error *err) {
    struct stat before, after;
    if (descriptor < 0 || fstat(descriptor, &before) != 0)
        return wgnn_fail(err, WGNN_IO, "cannot open '%s': %s", path, strerror(errno));
    if (!S_ISREG(before.st_mode))
        return wgnn_fail(err, WGNN_IO, "'%s' is %s", path, S_ISDIR(before.st_mode) ? "a folder" : "not a regular file");
    enum { ALWAYS_FITS = 64 << 20 };
    const uint64_t size = (uint64_t)before.st_size;
    const bool fits = size <= ALWAYS_FITS || (size <= SIZE_MAX && size <= wgnn_host_memory() / 4 * 3);
    uint8_t *data = fits ? wgnn_alloc_raw((size_t)size) : NULL;
    if (!data) return wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", path);
    out->data = data;
    prefer_huge_pages(data, (size_t)size);
    while (out->size < size) {
        const ssize_t got = read(descriptor, data + out->size, (size_t)size - out->size);
        if (got < 0 && errno != EINTR) return wgnn_fail(err, WGNN_IO, "cannot read '%s': %s", path, strerror(errno));
        if (got == 0) break;
        if (got > 0) out->size += (size_t)got;
    }
    const bool unchanged = out->size == size && fstat(descriptor, &after) == 0 && after.st_size == before.st_size &&
                           !memcmp(&after.st_mtim, &before.st_mtim, sizeof after.st_mtim);
    return unchanged ? WGNN_OK : wgnn_fail(err, WGNN_IO, "'%s' changed while it was being read", path);
}

wgnn_status wgnn_file_read(const char *path, wgnn_file *out, wgnn_error *err) {
    *out = (wgnn_file){0};
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // Opening a pipe would otherwise hang.
    const wgnn_status st = read_file(descriptor, path, out, err);
    if (descriptor >= 0) close(descriptor);
    if (st) wgnn_file_free(out);
    return st;
}

void wgnn_file_free(wgnn_file *file) {
    wgnn_free((void *)file->data);
    *file = (wgnn_file){0};
}

bool wgnn_file_replace(const char *path, const void *data, size_t size) {
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.XXXXXX", path) >= (int)sizeof draft) return false;
    for (char *slash = strchr(draft + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(draft, 0777); // Most exist already, and mkstemp reports any that could not be made.
        *slash = '/';
    }
    const int descriptor = mkstemp(draft);
    if (descriptor < 0) return false;
    size_t written = 0;
    for (ssize_t n = 1; written < size && n > 0; written += n > 0 ? (size_t)n : 0)
        n = write(descriptor, (const char *)data + written, size - written);
    const bool done = close(descriptor) == 0 && written == size && rename(draft, path) == 0;
    if (!done) unlink(draft);
    return done;
}

void wgnn_file_remove(const char *path) { unlink(path); }

void wgnn_folder_visit(const char *path, void (*visit)(void *context, const wgnn_file_info *file), void *context) {
    DIR *folder = opendir(path);
    if (!folder) return;
    const int descriptor = dirfd(folder);
    for (const struct dirent *entry = NULL; descriptor >= 0 && (entry = readdir(folder));) {
        struct stat about;
        if (fstatat(descriptor, entry->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(about.st_mode)) continue;
        const time_t last_use = about.st_atime > about.st_mtime ? about.st_atime : about.st_mtime;
        visit(context, &(wgnn_file_info){entry->d_name, (uint64_t)about.st_size, last_use});
    }
    closedir(folder);
}

bool wgnn_path_escapes(const char *path, const char *sibling) {
    char target[PATH_MAX], folder[PATH_MAX], real[PATH_MAX];
    if (!realpath(path, target)) return false;
    snprintf(folder, sizeof folder, "%.*s.", (int)wgnn_folder_length(sibling), sibling);
    if (realpath(folder, real)) {
        const size_t length = strlen(real);
        if (!strncmp(target, real, length) && (target[length] == '/' || length == 1)) return false;
    }
    const char *slash = realpath(sibling, real) ? strrchr(real, '/') : NULL;
    return !slash || strncmp(target, real, (size_t)(slash + 1 - real)) != 0;
}

bool wgnn_user_cache_folder(wgnn_text *path) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache) {
        wgnn_text_add(path, cache);
    } else if (home && *home) {
        wgnn_text_format(path, "%s/" CACHE_IN_HOME, home);
    } else {
        return false;
    }
    return true;
}

static void *loader;

// The usual search comes first. A distribution keeps a spare loader in fallback/ beside the library, outside its
// run path, so that it never hides the system's.
static void open_loader(void) {
    static const char *const names[] = {"libvulkan.so.1", "libvulkan.so", "libvulkan.1.dylib"};
    for (size_t i = 0; i < WGNN_COUNT(names) && !loader; i++) loader = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    Dl_info self;
    if (loader || !dladdr((const void *)&loader, &self) || !self.dli_fname) return;
    const char *slash = strrchr(self.dli_fname, '/');
    if (!slash) return;
    char spare[PATH_MAX];
    snprintf(spare, sizeof spare, "%.*s/fallback/%s", (int)(slash - self.dli_fname), self.dli_fname, names[0]);
    loader = dlopen(spare, RTLD_NOW | RTLD_LOCAL);
}

void *wgnn_vulkan_loader_symbol(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_loader);
    return loader ? dlsym(loader, name) : NULL;
}
