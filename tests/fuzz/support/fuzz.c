#define _XOPEN_SOURCE 700 // NOLINT(bugprone-reserved-identifier): for nftw.
#include "support/fuzz.h"
#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <unistd.h>

size_t fuzz_successes, fuzz_refusals;

void fuzz_fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

bool fuzz_accepted(wgnn_status status, const wgnn_error *err) {
    ++*(status ? &fuzz_refusals : &fuzz_successes);
    if (!status) return true;
    if (status == WGNN_INTERNAL) fuzz_fail(__FILE__, __LINE__, err->message);
    REQUIRE(err->status == status && err->message[0]);
    return false;
}

static char folder[1024];

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) { nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

const char *fuzz_folder(void) {
    if (*folder) return folder;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/wgnn-fuzz-XXXXXX", parent ? parent : "/tmp");
    REQUIRE(mkdtemp(folder));
    atexit(remove_folder);
    return folder;
}

const char *fuzz_file(const char *name, const void *data, size_t size) {
    static char path[2048];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    // Emptying the file first would make ext4 write it to the disk each time.
    const int file = open(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE(file >= 0 && write(file, data, size) == (ssize_t)size && !ftruncate(file, (off_t)size) && !close(file));
    return path;
}

void fuzz_touch(const void *data, size_t size) {
    static volatile uint8_t sum;
    for (size_t i = 0; i < size; i++) sum = sum + ((const uint8_t *)data)[i];
}

size_t fuzz_random(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % bound;
}
