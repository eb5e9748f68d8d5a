#include "base/error.h"
#include <stdio.h>
#include <string.h>

const char *wgnn_version(void) { return WGNN_VERSION; }

const char *wgnn_status_name(wgnn_status status) {
    static const char *const names[] = {"ok",        "invalid",       "unsupported", "input/output",
                                        "no device", "out of memory", "device lost", "internal"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

void wgnn_error_vset(wgnn_error *err, wgnn_status status, const char *format, va_list args) {
    if (!err) return;
    char text[sizeof err->message]; // An argument may point into err->message.
    if (vsnprintf(text, sizeof text, format, args) >= (int)sizeof text) memcpy(text + sizeof text - 4, "...", 4);
    for (char *c = text; *c; c++) {
        if (*c == '\n') *c = ' ';
        if ((unsigned char)*c < 0x20 || *c == 0x7f) *c = '?';
    }
    err->status = status;
    memcpy(err->message, text, strlen(text) + 1);
}

void wgnn_error_set(wgnn_error *err, wgnn_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    wgnn_error_vset(err, status, format, args);
    va_end(args);
}

void wgnn_error_prefix(wgnn_error *err, const char *format, ...) {
    if (!err) return;
    char context[256];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    wgnn_error_set(err, err->status, "%s: %s", context, err->message);
}

wgnn_status wgnn_desc_copy(void *ours, size_t our_size, const void *theirs, wgnn_error *err) {
    enum { LARGEST_DESCRIPTOR = 4096 };
    memset(ours, 0, our_size);
    if (!theirs) return wgnn_fail(err, WGNN_INVALID, "the descriptor is NULL");
    size_t size = 0;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > LARGEST_DESCRIPTOR)
        return wgnn_fail(err, WGNN_INVALID, "the descriptor's struct_size is %zu; set it to the descriptor's size",
                         size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return wgnn_fail(err, WGNN_UNSUPPORTED, "the descriptor sets a field that wgnn %s lacks", WGNN_VERSION);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return WGNN_OK;
}
