// Building a string piece by piece.
#ifndef WGNN_BASE_TEXT_H
#define WGNN_BASE_TEXT_H

#include "base/error.h"
#include <stdbool.h>

// All zeros is an empty text. After an allocation fails, appends do nothing: check `failed` once, at the end.
typedef struct wgnn_text {
    char *data; // Terminated; NULL until the first append.
    size_t length, capacity;
    bool failed;
} wgnn_text;

void wgnn_text_append(wgnn_text *text, const char *piece, size_t length);
void wgnn_text_add(wgnn_text *text, const char *piece);
void wgnn_text_format(wgnn_text *text, const char *format, ...) WGNN_PRINTF(2, 3);
void wgnn_text_free(wgnn_text *text);

#endif
