#include "files.h"
#include "system.h"
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static wgnn_status read_stream(FILE *file, file_bytes *out, wgnn_error *err) {
    file_facts about;
    if (!facts_of_stream(file, &about) || about.kind == FILE_FOLDER || about.kind == FILE_DEVICE) // It may be endless.
        return FAIL(err, WGNN_IO, "'%s' is not a file", out->path);
    for (size_t room = (size_t)about.size + 4096;; room *= 2) { // A pipe does not know its size.
        unsigned char *grown = realloc(out->data, room + 1);
        if (!grown) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory while reading '%s'", out->path);
        out->data = grown;
        out->size += fread(out->data + out->size, 1, room - out->size, file);
        out->data[out->size] = 0;
        if (ferror(file)) return FAIL(err, WGNN_IO, "cannot read '%s': %s", out->path, strerror(errno));
        if (feof(file)) return WGNN_OK;
    }
}

static wgnn_status read_named(file_bytes *out, wgnn_error *err) {
    FILE *file = fopen(out->path, "rb");
    if (!file) return FAIL(err, WGNN_IO, "cannot open '%s': %s", out->path, strerror(errno));
    const wgnn_status st = read_stream(file, out, err);
    fclose(file);
    return st;
}

wgnn_status read_file(const char *path, file_bytes *out, wgnn_error *err) {
    *out = (file_bytes){.path = path};
    const wgnn_status st = is_standard_stream(path) ? read_stream(stdin, out, err) : read_named(out, err);
    if (st) {
        free(out->data);
        *out = (file_bytes){.path = path};
    }
    return st;
}

wgnn_status make_folder(const char *path, wgnn_error *err) {
    path_text part;
    TRY(make_path(&part, err, "%s/", path));
    for (char *slash = part.text; (slash = strpbrk(slash + 1, PATH_SEPARATORS));) {
        const char separator = *slash;
        *slash = '\0';
        const int cause = separator == ':' || create_folder(part.text) ? 0 : errno;
        // What comes before a network share is no folder, so only the last part has to be one.
        if (cause && !is_folder(part.text) && (!slash[1] || part.text[0] != '\\'))
            return FAIL(err, WGNN_IO, "cannot make the folder '%s': %s", part.text, strerror(cause));
        *slash = separator;
    }
    return WGNN_OK;
}

wgnn_status make_path(path_text *out, wgnn_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(out->text, sizeof out->text, format, arguments);
    va_end(arguments);
    return length < (int)sizeof out->text ? WGNN_OK : FAIL(err, WGNN_IO, "the path '%.80s...' is too long", out->text);
}

bool is_standard_stream(const char *path) { return !strcmp(path, "-"); }

const char *file_name_of(const char *path) {
    for (const char *slash; (slash = strpbrk(path, PATH_SEPARATORS));) path = slash + 1;
    return path;
}

bool has_extension(const char *path, const char *extension) {
    const char *at = strrchr(path, '.');
    while (at && *at && tolower((unsigned char)*at) == *extension) at++, extension++;
    return at && !*at && !*extension;
}

bool path_exists(const char *path) { return facts_of_path(path, &(file_facts){0}); }

bool is_folder(const char *path) {
    file_facts about;
    return facts_of_path(path, &about) && about.kind == FILE_FOLDER;
}
