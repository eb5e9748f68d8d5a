// Paths and variables are UTF-8 in the library, and UTF-16 to the system, whatever the process's code page.
#define WIN32_LEAN_AND_MEAN
#include "base/memory.h"
#include "base/platform.h"
#include <process.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum { LONGEST_PATH = 4096, SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

static bool widen(const char *text, wchar_t wide[LONGEST_PATH]) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, LONGEST_PATH) > 0;
}

static bool narrow(const wchar_t *wide, char *text, int size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL) > 0;
}

// The absolute path, with backslashes. A long one gets the prefix that lifts the limit of 260 characters.
static bool system_path(const char *path, wchar_t out[LONGEST_PATH]) {
    enum { PREFIX = 8, LONGEST_PLAIN = MAX_PATH - 12 };
    wchar_t given[LONGEST_PATH], full[LONGEST_PATH - PREFIX];
    if (!widen(path, given)) return false;
    const DWORD length = GetFullPathNameW(given, LONGEST_PATH - PREFIX, full, NULL);
    if (length >= LONGEST_PATH - PREFIX) SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (!length || length >= LONGEST_PATH - PREFIX) return false;
    const bool on_network = full[0] == L'\\', has_prefix = on_network && (full[2] == L'?' || full[2] == L'.');
    const bool plain = length < LONGEST_PLAIN || has_prefix;
    wcscpy(out, plain ? L"" : L"\\\\?\\");
    if (!plain && on_network) wcscat(out, L"UNC");
    wcscat(out, full + (!plain && on_network));
    return true;
}

// Keeps one copy of each distinct value until the process ends.
static const char *interned(const char *value) {
    static SRWLOCK lock = SRWLOCK_INIT;
    static struct kept {
        struct kept *next;
        char text[];
    } *all;
    AcquireSRWLockExclusive(&lock);
    struct kept *found = all;
    while (found && strcmp(found->text, value) != 0) found = found->next;
    if (!found && (found = HeapAlloc(GetProcessHeap(), 0, sizeof *found + strlen(value) + 1))) {
        strcpy(found->text, value);
        found->next = all;
        all = found;
    }
    ReleaseSRWLockExclusive(&lock);
    return found ? found->text : NULL;
}

const char *wgnn_getenv(const char *name) {
    char value[3 * LONGEST_PATH];
    wchar_t wide_name[LONGEST_PATH], wide[LONGEST_PATH] = L"";
    SetLastError(ERROR_SUCCESS);
    if (!widen(name, wide_name) || GetEnvironmentVariableW(wide_name, wide, LONGEST_PATH) >= LONGEST_PATH) return NULL;
    return GetLastError() != ERROR_ENVVAR_NOT_FOUND && narrow(wide, value, sizeof value) ? interned(value) : NULL;
}

double wgnn_seconds(void) {
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return (double)now.QuadPart / (double)frequency.QuadPart;
}

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

double wgnn_thread_seconds(void) {
    FILETIME created, ended, kernel, user;
    if (!GetThreadTimes(GetCurrentThread(), &created, &ended, &kernel, &user)) return 0;
    return 1e-7 * (double)(joined(kernel.dwHighDateTime, kernel.dwLowDateTime) +
                           joined(user.dwHighDateTime, user.dwLowDateTime));
}

// Sleep would round up to the scheduler's tick of 16 ms.
void wgnn_sleep(double seconds) {
    enum { HIGH_RESOLUTION = 2 };
    const HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    const LARGE_INTEGER due = {.QuadPart = -(LONGLONG)(seconds * 1e7)};
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE)) {
        WaitForSingleObject(timer, INFINITE);
    } else {
        Sleep((DWORD)(seconds * 1e3));
    }
    if (timer) CloseHandle(timer);
}

int64_t wgnn_process_id(void) { return GetCurrentProcessId(); }

// There is no fork.
bool wgnn_guard_exit(void) { return true; }

size_t wgnn_host_cores(void) {
    DWORD_PTR allowed = 0, all = 0;
    size_t cores = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    for (; allowed; allowed >>= 1) cores += allowed & 1;
    if (!cores) cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); // Its threads are in several groups.
    return cores ? cores : 1;
}

uint64_t wgnn_host_mappings(void) { return 0; }

uint64_t wgnn_host_memory(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : UINT64_MAX;
}

void wgnn_copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes) { memcpy(to, from, bytes); }

struct wgnn_mutex {
    CRITICAL_SECTION handle;
};

wgnn_mutex *wgnn_mutex_create(void) {
    wgnn_mutex *mutex = wgnn_alloc(1, sizeof *mutex);
    if (mutex) InitializeCriticalSection(&mutex->handle);
    return mutex;
}

void wgnn_mutex_lock(wgnn_mutex *mutex) { EnterCriticalSection(&mutex->handle); }

void wgnn_mutex_unlock(wgnn_mutex *mutex) { LeaveCriticalSection(&mutex->handle); }

void wgnn_mutex_free(wgnn_mutex *mutex) {
    if (mutex) DeleteCriticalSection(&mutex->handle);
    wgnn_free(mutex);
}

// Both start as zeros, and need no freeing.
struct wgnn_monitor {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
};

wgnn_monitor *wgnn_monitor_create(void) { return wgnn_alloc(1, sizeof(wgnn_monitor)); }

void wgnn_monitor_enter(wgnn_monitor *monitor) { AcquireSRWLockExclusive(&monitor->lock); }

void wgnn_monitor_wait(wgnn_monitor *monitor) {
    SleepConditionVariableSRW(&monitor->changed, &monitor->lock, INFINITE, 0);
}

void wgnn_monitor_announce(wgnn_monitor *monitor) { WakeAllConditionVariable(&monitor->changed); }

void wgnn_monitor_leave(wgnn_monitor *monitor) { ReleaseSRWLockExclusive(&monitor->lock); }

void wgnn_monitor_free(wgnn_monitor *monitor) { wgnn_free(monitor); }

struct wgnn_thread {
    HANDLE handle;
    void (*job)(void *context);
    void *context;
};

static unsigned __stdcall do_job(void *argument) {
    const wgnn_thread *thread = argument;
    thread->job(thread->context);
    return 0;
}

wgnn_thread *wgnn_thread_start(void (*job)(void *context), void *context) {
    enum { STACK_BYTES = 16 << 20 };
    wgnn_thread *thread = wgnn_alloc(1, sizeof *thread);
    if (!thread) return NULL;
    *thread = (wgnn_thread){.job = job, .context = context};
    thread->handle = (HANDLE)_beginthreadex(NULL, STACK_BYTES, do_job, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread->handle) return thread;
    wgnn_free(thread);
    return NULL;
}

void wgnn_thread_join(wgnn_thread *thread) {
    if (!thread) return;
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    wgnn_free(thread);
}

typedef struct batch {
    void (*job)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
} batch;

static void take_jobs(void *argument) {
    batch *b = argument;
    for (size_t i = atomic_fetch_add(&b->next, 1); i < b->count; i = atomic_fetch_add(&b->next, 1))
        b->job(b->context, i);
}

void wgnn_parallel(size_t count, void (*job)(void *context, size_t index), void *context) {
    batch b = {.job = job, .context = context, .count = count};
    const size_t cores = wgnn_host_cores();
    wgnn_thread *threads[32];
    size_t started = 0;
    while (started < count && started < WGNN_COUNT(threads) && started < cores &&
           (threads[started] = wgnn_thread_start(take_jobs, &b)))
        started++;
    if (!started) take_jobs(&b);
    while (started) wgnn_thread_join(threads[--started]);
}

static wgnn_status fail_on(const char *verb, const char *path, wgnn_error *err) {
    const DWORD code = GetLastError();
    wchar_t wide[256];
    char cause[768];
    const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    DWORD length = FormatMessageW(flags, NULL, code, 0, wide, WGNN_COUNT(wide), NULL);
    while (length && wcschr(L" .\r\n", wide[length - 1])) wide[--length] = 0;
    if (!length || !narrow(wide, cause, sizeof cause)) snprintf(cause, sizeof cause, "error %lu", code);
    return wgnn_fail(err, WGNN_IO, "cannot %s '%s': %s", verb, path, cause);
}

// Folders open too.
static HANDLE open_existing(const char *path, DWORD access) {
    wchar_t wide[LONGEST_PATH];
    if (!system_path(path, wide)) return INVALID_HANDLE_VALUE;
    return CreateFileW(wide, access, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static wgnn_status read_file(HANDLE file, const char *path, wgnn_file *out, wgnn_error *err) {
    BY_HANDLE_FILE_INFORMATION before, after;
    if (GetFileType(file) != FILE_TYPE_DISK) return wgnn_fail(err, WGNN_IO, "'%s' is not a regular file", path);
    if (!GetFileInformationByHandle(file, &before)) return fail_on("open", path, err);
    if (before.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) return wgnn_fail(err, WGNN_IO, "'%s' is a folder", path);
    const uint64_t size = joined(before.nFileSizeHigh, before.nFileSizeLow);
    uint8_t *data = size <= wgnn_host_memory() / 4 * 3 ? wgnn_alloc_raw((size_t)size) : NULL;
    if (!data) return wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", path);
    out->data = data;
    for (DWORD got = 1; out->size < size && got; out->size += got) {
        const uint64_t left = size - out->size, most = 1 << 30;
        if (!ReadFile(file, data + out->size, (DWORD)(left < most ? left : most), &got, NULL))
            return fail_on("read", path, err);
    }
    const bool unchanged = out->size == size && GetFileInformationByHandle(file, &after) &&
                           joined(after.nFileSizeHigh, after.nFileSizeLow) == size &&
                           CompareFileTime(&after.ftLastWriteTime, &before.ftLastWriteTime) == 0;
    return unchanged ? WGNN_OK : wgnn_fail(err, WGNN_IO, "'%s' changed while it was being read", path);
}

wgnn_status wgnn_file_read(const char *path, wgnn_file *out, wgnn_error *err) {
    *out = (wgnn_file){0};
    const HANDLE file = open_existing(path, GENERIC_READ);
    if (file == INVALID_HANDLE_VALUE) return fail_on("open", path, err);
    const wgnn_status st = read_file(file, path, out, err);
    CloseHandle(file);
    if (st) wgnn_file_free(out);
    return st;
}

void wgnn_file_free(wgnn_file *file) {
    wgnn_free((void *)file->data);
    *file = (wgnn_file){0};
}

bool wgnn_file_replace(const char *path, const void *data, size_t size) {
    char name[LONGEST_PATH];
    wchar_t target[LONGEST_PATH], draft[LONGEST_PATH];
    if (snprintf(name, sizeof name, "%s.%06lx", path, GetCurrentThreadId()) >= (int)sizeof name) return false;
    if (size > MAXDWORD || !system_path(path, target) || !system_path(name, draft)) return false;
    for (wchar_t *slash = wcschr(draft + 1, L'\\'); slash; slash = wcschr(slash + 1, L'\\')) {
        *slash = L'\0';
        CreateDirectoryW(draft, NULL); // Most exist already, and CreateFileW reports any that could not be made.
        *slash = L'\\';
    }
    const HANDLE file = CreateFileW(draft, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    if (file == INVALID_HANDLE_VALUE) return false;
    DWORD written = 0;
    const bool whole = WriteFile(file, data, (DWORD)size, &written, NULL) && written == size;
    const bool done = CloseHandle(file) && whole && MoveFileExW(draft, target, MOVEFILE_REPLACE_EXISTING);
    if (!done) DeleteFileW(draft);
    return done;
}

void wgnn_file_remove(const char *path) {
    wchar_t wide[LONGEST_PATH];
    if (system_path(path, wide)) DeleteFileW(wide);
}

static int64_t seconds_of(FILETIME time) {
    return (int64_t)(joined(time.dwHighDateTime, time.dwLowDateTime) / 10000000);
}

void wgnn_folder_visit(const char *path, void (*visit)(void *context, const wgnn_file_info *file), void *context) {
    char pattern[LONGEST_PATH], name[3 * MAX_PATH];
    wchar_t wide[LONGEST_PATH];
    if (snprintf(pattern, sizeof pattern, "%s/*", path) >= (int)sizeof pattern || !system_path(pattern, wide)) return;
    WIN32_FIND_DATAW found;
    const HANDLE search = FindFirstFileW(wide, &found);
    if (search == INVALID_HANDLE_VALUE) return;
    do {
        if (found.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) continue;
        if (!narrow(found.cFileName, name, sizeof name)) continue;
        const int64_t read = seconds_of(found.ftLastAccessTime), written = seconds_of(found.ftLastWriteTime);
        const uint64_t size = joined(found.nFileSizeHigh, found.nFileSizeLow);
        visit(context, &(wgnn_file_info){name, size, read > written ? read : written});
    } while (FindNextFileW(search, &found));
    FindClose(search);
}

// Where links lead. By the volume's own name, since not every volume has a letter.
static bool real_path(const char *path, wchar_t out[LONGEST_PATH]) {
    const HANDLE file = open_existing(path, 0);
    if (file == INVALID_HANDLE_VALUE) return false;
    const DWORD length = GetFinalPathNameByHandleW(file, out, LONGEST_PATH, VOLUME_NAME_NT);
    CloseHandle(file);
    return length && length < LONGEST_PATH;
}

static bool is_inside(const wchar_t *path, const wchar_t *folder, size_t length) {
    length -= length && folder[length - 1] == L'\\';
    return !wcsncmp(path, folder, length) && path[length] == L'\\';
}

bool wgnn_path_escapes(const char *path, const char *sibling) {
    char folder[LONGEST_PATH];
    wchar_t target[LONGEST_PATH], real[LONGEST_PATH];
    if (!real_path(path, target)) return false;
    snprintf(folder, sizeof folder, "%.*s.", (int)wgnn_folder_length(sibling), sibling);
    if (real_path(folder, real) && is_inside(target, real, wcslen(real))) return false;
    const wchar_t *slash = real_path(sibling, real) ? wcsrchr(real, L'\\') : NULL;
    return !slash || !is_inside(target, real, (size_t)(slash - real));
}

bool wgnn_user_cache_folder(wgnn_text *path) {
    const char *folder = wgnn_getenv("LOCALAPPDATA");
    if (folder && *folder) wgnn_text_add(path, folder);
    return folder && *folder;
}

// The GPU's driver installs the loader. The search leaves out the working folder and PATH.
void *wgnn_vulkan_loader_symbol(const char *name) {
    const HMODULE loader = LoadLibraryExW(L"vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return loader ? (void *)(uintptr_t)GetProcAddress(loader, name) : NULL;
}
