// Names a classifier's best classes from a text file with one label on each line.
#ifndef WGNN_CLI_LABELS_H
#define WGNN_CLI_LABELS_H

#include "formats/text.h"

typedef struct labels {
    const char *path;
    char *text; // Holds the names.
    char **name;
    size_t count;
} labels;

wgnn_status labels_read(const char *path, labels *out, wgnn_error *err); // Call labels_free after a failure too.
// Uses the first output that has as many classes as there are labels.
wgnn_status labels_print_top(const labels *list, const wgnn_arrays *outputs, size_t top, wgnn_error *err);
void labels_free(labels *list);

#endif
