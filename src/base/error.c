#include "base/error.h"
#include "base/memory.h"
#include <stdio.h>
#include <string.h>

const char *wgnn_version(void) { return WGNN_VERSION; }

const char *wgnn_status_name(wgnn_status status) {
    static const char *const names[] = {"ok",           "invalid",   "unsupported",
                                        "input/output", "no device", "out of memory",
                                        "device lost",  "internal",  "cancelled"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

static void format_within(char *to, size_t size, const char *format, va_list args) {
    char start[2 * sizeof(wgnn_error)]; // An argument may point into `to`.
    va_list again;
    va_copy(again, args);
    const int length = vsnprintf(start, sizeof start, format, args);
    char *whole = length >= (int)sizeof start ? wgnn_alloc_raw((size_t)length + 1) : NULL;
    if (whole) vsnprintf(whole, (size_t)length + 1, format, again);
    va_end(again);
    const char *fallback = length < 0 ? format : start;
    wgnn_escape(to, size, whole ? whole : fallback, WGNN_ESCAPE_TERMINAL);
    wgnn_free(whole);
}

void wgnn_error_vset(wgnn_error *err, wgnn_status status, const char *format, va_list args) {
    if (!err) return;
    format_within(err->message, sizeof err->message, format, args);
    err->status = status;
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
    format_within(context, sizeof context, format, args);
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
