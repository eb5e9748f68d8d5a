// The manifest makes UTF-8 the process's code page, so arguments, fopen and the system's narrow calls all take it.
#define WIN32_LEAN_AND_MEAN
#include "system.h"
#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <windows.h>

static UINT console_page;

static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(console_page);
}

void system_start(void) {
    process_seconds();
    _setmode(_fileno(stdin), _O_BINARY); // They may carry arrays.
    _setmode(_fileno(stdout), _O_BINARY);
    console_page = GetConsoleOutputCP();
    if (console_page && SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
}

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

double process_seconds(void) {
    FILETIME start, now, unused;
    GetProcessTimes(GetCurrentProcess(), &start, &unused, &unused, &unused);
    GetSystemTimePreciseAsFileTime(&now);
    return 1e-7 *
           (double)(joined(now.dwHighDateTime, now.dwLowDateTime) - joined(start.dwHighDateTime, start.dwLowDateTime));
}

long process_id(void) { return (long)GetCurrentProcessId(); }

static bool failed(void) {
    const DWORD code = GetLastError();
    errno = code == ERROR_ACCESS_DENIED || code == ERROR_SHARING_VIOLATION ? EACCES : EIO;
    if (code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND || code == ERROR_INVALID_NAME) errno = ENOENT;
    return false;
}

// The C library's stat gives every file the number 0.
static bool facts_of(HANDLE file, file_facts *out) {
    const DWORD type = GetFileType(file);
    DWORD mode;
    *out = (file_facts){.kind = type == FILE_TYPE_CHAR ? FILE_DEVICE : FILE_OTHER, .number = (uintptr_t)file};
    if (GetConsoleMode(file, &mode)) out->kind = FILE_TERMINAL;
    if (type != FILE_TYPE_DISK) return true;
    BY_HANDLE_FILE_INFORMATION about;
    if (!GetFileInformationByHandle(file, &about)) return failed();
    *out = (file_facts){.kind = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FILE_FOLDER : FILE_REGULAR,
                        .size = joined(about.nFileSizeHigh, about.nFileSizeLow),
                        .volume = about.dwVolumeSerialNumber,
                        .number = joined(about.nFileIndexHigh, about.nFileIndexLow)};
    return true;
}

bool facts_of_path(const char *path, file_facts *out) {
    const HANDLE file = CreateFileA(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                                    OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) return failed();
    const bool known = facts_of(file, out);
    CloseHandle(file);
    return known;
}

bool facts_of_stream(FILE *stream, file_facts *out) { return facts_of((HANDLE)_get_osfhandle(_fileno(stream)), out); }

bool is_writable(const char *path) { return _access(path, 2) == 0; }

bool create_folder(const char *path) { return _mkdir(path) == 0; }

// It inherits its folder's permissions.
FILE *create_file(const char *path, unsigned permissions) {
    (void)permissions;
    const int descriptor = _open(path, _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
    return descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
}

bool rename_over(const char *from, const char *to) {
    return MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING) || failed();
}

// In UTF-16, since the narrow call has no room for a long name in UTF-8.
bool list_folder(const char *path, bool (*visit)(void *context, const char *name), void *context) {
    enum { LONGEST = 4096 };
    wchar_t pattern[LONGEST + 2];
    if (!MultiByteToWideChar(CP_ACP, 0, path, -1, pattern, LONGEST)) return failed();
    WIN32_FIND_DATAW found;
    const HANDLE search = FindFirstFileW(wcscat(pattern, L"/*"), &found);
    if (search == INVALID_HANDLE_VALUE) return failed();
    char name[3 * MAX_PATH];
    bool going;
    do {
        going =
            WideCharToMultiByte(CP_ACP, 0, found.cFileName, -1, name, sizeof name, NULL, NULL) && visit(context, name);
    } while (going && FindNextFileW(search, &found));
    FindClose(search);
    return going;
}

enum { UTF16_LITTLE = 1200, UTF16_BIG = 1201, ISO_8859 = 28590 };

// From iconv's names for the common encodings. 0 for any other.
static UINT code_page_of(const char *encoding) {
    static const struct {
        const char *name;
        UINT page;
        bool numbered; // A number follows, which is added.
    } names[] = {{"UTF-8", CP_UTF8},
                 {"UTF-16", UTF16_LITTLE},
                 {"UTF-16LE", UTF16_LITTLE},
                 {"UTF-16BE", UTF16_BIG},
                 {"LATIN1", ISO_8859 + 1},
                 {"SHIFT_JIS", 932},
                 {"GBK", 936},
                 {"EUC-KR", 949},
                 {"BIG5", 950},
                 {"KOI8-R", 20866},
                 {"ISO-8859-", ISO_8859, true},
                 {"WINDOWS-", 0, true},
                 {"CP", 0, true}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const size_t length = strlen(names[i].name);
        if (_strnicmp(encoding, names[i].name, length)) continue;
        char *end = (char *)encoding + length;
        const UINT page = names[i].page + (names[i].numbered ? strtoul(end, &end, 10) : 0);
        if (!*end && page > CP_THREAD_ACP && (page == UTF16_LITTLE || page == UTF16_BIG || IsValidCodePage(page)))
            return page;
    }
    return 0;
}

// Returns the number of UTF-16 units up to the first line that is not valid.
static size_t to_utf16(UINT page, const unsigned char *from, size_t size, wchar_t *wide, bool *whole) {
    size_t count = 0;
    if (page == UTF16_LITTLE || page == UTF16_BIG) {
        const int big = page == UTF16_BIG || (size >= 2 && from[0] == 0xfe && from[1] == 0xff);
        for (; count < size / 2; count++) wide[count] = (wchar_t)(from[2 * count + big] | from[2 * count + !big] << 8);
        *whole = size % 2 == 0;
        return count;
    }
    *whole = true;
    for (size_t at = 0, length; at < size && *whole; at += length) {
        const unsigned char *end = memchr(from + at, '\n', size - at);
        length = end ? (size_t)(end + 1 - from) - at : size - at;
        const int units = MultiByteToWideChar(page, MB_ERR_INVALID_CHARS, (const char *)from + at, (int)length,
                                              wide + count, (int)length);
        *whole = units > 0;
        count += (size_t)units;
    }
    return count;
}

decoding decode_text(const char *encoding, const unsigned char *from, size_t size, char *to, size_t *length) {
    const UINT page = code_page_of(encoding);
    if (!page) return UNKNOWN_ENCODING;
    wchar_t *wide = size <= INT_MAX / 3 ? malloc((size + 1) * sizeof *wide) : NULL;
    bool whole = false;
    const int count = wide ? (int)to_utf16(page, from, size, wide, &whole) : 0;
    const int room = *length < INT_MAX ? (int)*length : INT_MAX;
    *length = count ? (size_t)WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, wide, count, to, room, NULL, NULL) : 0;
    free(wide);
    return whole && (*length || !count) ? DECODED : UNDECODABLE;
}
