// Whole files and folders.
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

wgnn_status read_file(const char *path, file_bytes *out, wgnn_error *err);
// Writes head then body under another name and renames it, so a failure leaves any older file as it was.
wgnn_status write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size,
                       wgnn_error *err);
wgnn_status make_folder(const char *path, wgnn_error *err); // With its parents.
wgnn_status make_path(path_text *out, wgnn_error *err, const char *format, ...) PRINTF_LIKE(3);
bool path_exists(const char *path);
bool is_folder(const char *path);

#endif
