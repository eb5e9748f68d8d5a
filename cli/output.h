// Writing files without destroying any: an input is never replaced, and a failure leaves an older file as it was.
#ifndef WGNN_CLI_OUTPUT_H
#define WGNN_CLI_OUTPUT_H

#include "report.h"

// From now on this file is never replaced, whichever name or link leads to it. "-" is standard input.
wgnn_status protect_file(const char *path, wgnn_error *err);
// Whether `path` may be written, so that a command can refuse before it works. A file that holds anything needs
// `may_replace`.
wgnn_status check_output(const char *path, bool may_replace, wgnn_error *err);
// Writes head then body under another name and renames it. A pipe or a device is written in place, and
// "-" is standard output.
wgnn_status write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size,
                       wgnn_error *err);

#endif
