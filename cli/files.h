// Paths, folders and reading whole files.
#ifndef WGNN_CLI_FILES_H
#define WGNN_CLI_FILES_H

#include "report.h"

typedef struct file_bytes {
    const char *path;
    unsigned char *data; // For free. A zero follows the last byte.
    size_t size;
} file_bytes;

typedef struct path_text {
    char text[4096];
} path_text;

// "-" is standard input.
wgnn_status read_file(const char *path, file_bytes *out, wgnn_error *err);
wgnn_status make_folder(const char *path, wgnn_error *err); // With its parents.
wgnn_status make_path(path_text *out, wgnn_error *err, const char *format, ...) PRINTF_LIKE(3);
bool is_standard_stream(const char *path);                   // "-".
const char *file_name_of(const char *path);                  // What follows its folders.
bool has_extension(const char *path, const char *extension); // In any case. It is given as ".png".
bool path_exists(const char *path);
bool is_folder(const char *path);

#endif
