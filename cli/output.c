#include "output.h"
#include "files.h"
#include "system.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static file_facts *protected_files;
static size_t protected_count;

static bool same_file(const file_facts *a, const file_facts *b) {
    return a->volume == b->volume && a->number == b->number;
}

wgnn_status protect_file(const char *path, wgnn_error *err) {
    file_facts about;
    if (!(is_standard_stream(path) ? facts_of_stream(stdin, &about) : facts_of_path(path, &about))) return WGNN_OK;
    file_facts *grown = realloc(protected_files, (protected_count + 1) * sizeof *grown);
    if (!grown) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    protected_files = grown;
    protected_files[protected_count++] = about;
    return WGNN_OK;
}

static wgnn_status cannot_write(const char *path, int cause, wgnn_error *err) {
    return FAIL(err, WGNN_IO, "cannot write '%s': %s", path, strerror(cause));
}

// As /dev/stdout does, which must not be replaced even where it leads to a regular file.
static bool names_standard_output(const char *path) {
    file_facts about, output;
    return is_standard_stream(path) ||
           (facts_of_path(path, &about) && facts_of_stream(stdout, &output) && same_file(&about, &output));
}

static wgnn_status check_folder_of(const char *path, wgnn_error *err) {
    path_text folder;
    TRY(make_path(&folder, err, "%.*s.", (int)(file_name_of(path) - path), path));
    return is_writable(folder.text) ? WGNN_OK : cannot_write(path, errno, err);
}

wgnn_status check_output(const char *path, bool may_replace, wgnn_error *err) {
    file_facts about;
    if (is_standard_stream(path)) return WGNN_OK;
    if (!facts_of_path(path, &about)) return check_folder_of(path, err);
    if (about.kind == FILE_FOLDER) return cannot_write(path, EISDIR, err);
    if (about.kind != FILE_REGULAR) return WGNN_OK;
    for (size_t i = 0; i < protected_count; i++)
        if (same_file(&about, &protected_files[i]))
            return FAIL(err, WGNN_INVALID, "'%s' is an input or another output of this command; write elsewhere", path);
    if (!is_writable(path)) return cannot_write(path, errno, err);
    if (about.size && !may_replace && !names_standard_output(path))
        return FAIL(err, WGNN_INVALID, "'%s' exists; --overwrite replaces it", path);
    return WGNN_OK;
}

typedef struct contents {
    const void *head, *body;
    size_t head_size, body_size;
} contents;

static bool put(FILE *file, const contents *all) {
    return (!all->head_size || fwrite(all->head, all->head_size, 1, file) == 1) &&
           (!all->body_size || fwrite(all->body, all->body_size, 1, file) == 1);
}

// Closes the file, which may be NULL.
static bool put_and_close(FILE *file, const contents *all) {
    const bool written = file && put(file, all);
    return file && fclose(file) == 0 && written;
}

// A link at `path` is replaced, and what it led to is left alone.
static wgnn_status replace(const char *path, unsigned permissions, const contents *all, wgnn_error *err) {
    path_text draft;
    TRY(make_path(&draft, err, "%s.%ld.part", path, process_id()));
    FILE *file = create_file(draft.text, permissions);
    if (!file) return cannot_write(path, errno, err);
    if (put_and_close(file, all) && rename_over(draft.text, path)) return WGNN_OK;
    const int cause = errno;
    remove(draft.text);
    return cannot_write(path, cause, err);
}

wgnn_status write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size,
                       wgnn_error *err) {
    const contents all = {.head = head, .head_size = head_size, .body = body, .body_size = body_size};
    TRY(check_output(path, true, err));
    if (names_standard_output(path)) return put(stdout, &all) ? WGNN_OK : cannot_write(path, errno, err);
    file_facts about;
    if (!facts_of_path(path, &about)) return replace(path, 0666, &all, err);
    if (about.kind == FILE_REGULAR) return replace(path, about.permissions, &all, err); // A private file stays private.
    return put_and_close(fopen(path, "wb"), &all) ? WGNN_OK : cannot_write(path, errno, err);
}
