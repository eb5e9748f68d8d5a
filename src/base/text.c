#include "base/text.h"
#include "base/memory.h"
#include <stdio.h>
#include <string.h>

static bool make_room(wgnn_text *text, size_t more) {
    if (!text->failed)
        text->failed = !wgnn_list_reserve((void *)&text->data, &text->capacity, text->length + more + 1, 1);
    return !text->failed;
}

void wgnn_text_append(wgnn_text *text, const char *piece, size_t length) {
    if (!make_room(text, length)) return;
    if (length) memcpy(text->data + text->length, piece, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void wgnn_text_add(wgnn_text *text, const char *piece) { wgnn_text_append(text, piece, strlen(piece)); }

void wgnn_text_format(wgnn_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0 || !make_room(text, (size_t)length)) return;
    va_start(args, format);
    vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
    va_end(args);
    text->length += (size_t)length;
}

void wgnn_text_free(wgnn_text *text) {
    wgnn_free(text->data);
    *text = (wgnn_text){0};
}
