#include "system.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void system_start(void) {
    process_seconds();
    // With no desktop session, Mesa's device-select layer has nothing to select by, and says so on stderr.
    if (!getenv("XDG_RUNTIME_DIR")) setenv("NODEVICE_SELECT", "1", 0);
}

static double clock_seconds(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double process_seconds(void) {
    static double start; // Before main there is one busy thread, so its processor time stands in for wall time.
    if (start == 0) start = clock_seconds(CLOCK_MONOTONIC) - clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    return clock_seconds(CLOCK_MONOTONIC) - start;
}

long process_id(void) { return getpid(); }

static file_facts facts_from(const struct stat *about) {
    file_facts facts = {FILE_OTHER, (uint64_t)about->st_size, about->st_dev, about->st_ino, about->st_mode & 0777};
    if (S_ISREG(about->st_mode)) facts.kind = FILE_REGULAR;
    if (S_ISDIR(about->st_mode)) facts.kind = FILE_FOLDER;
    if (S_ISCHR(about->st_mode)) facts.kind = FILE_DEVICE;
    return facts;
}

bool facts_of_path(const char *path, file_facts *out) {
    struct stat about;
    if (stat(path, &about)) return false;
    *out = facts_from(&about);
    return true;
}

bool facts_of_stream(FILE *stream, file_facts *out) {
    struct stat about;
    if (fstat(fileno(stream), &about)) return false;
    *out = facts_from(&about);
    if (isatty(fileno(stream))) out->kind = FILE_TERMINAL;
    return true;
}

bool is_writable(const char *path) { return access(path, W_OK) == 0; }

bool create_folder(const char *path) { return mkdir(path, 0777) == 0; }

FILE *create_file(const char *path, unsigned permissions) {
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, permissions);
    return descriptor < 0 ? NULL : fdopen(descriptor, "wb");
}

bool rename_over(const char *from, const char *to) { return rename(from, to) == 0; }

bool list_folder(const char *path, bool (*visit)(void *context, const char *name), void *context) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    const struct dirent *entry;
    while ((entry = readdir(folder)) && visit(context, entry->d_name)) continue;
    closedir(folder);
    return !entry;
}

decoding decode_text(const char *encoding, const unsigned char *from, size_t size, char *to, size_t *length) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) return UNKNOWN_ENCODING;
    char *next = (char *)from, *end = to;
    const bool whole = iconv(converter, &next, &size, &end, length) != (size_t)-1;
    iconv(converter, NULL, NULL, &end, length); // Some encodings hold a character back in case an accent follows.
    iconv_close(converter);
    *length = (size_t)(end - to);
    return whole ? DECODED : UNDECODABLE;
}
