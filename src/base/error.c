#include "base/error.h"
#include "base/memory.h"
#include <stdio.h>
#include <string.h>

const char *wgnn_version(void) { return WGNN_VERSION; }

const char *wgnn_status_name(wgnn_status status) {
    static const char *const names[] = {"ok",        "invalid",       "unsupported", "input/output",
                                        "no device", "out of memory", "device lost", "internal"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown";
}

// The length of the UTF-8 character at text. 0 if it is malformed, a control, or would rearrange a line.
static size_t printable_length(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (text[0] < 0xc0 || text[0] >= 0xf8) return text[0] >= 0x20 && text[0] < 0x7f;
    const size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    const bool malformed = code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000);
    const bool rearranges = code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                            (code >= 0x2066 && code <= 0x2069);
    return malformed || rearranges ? 0 : length;
}

// Writes the character at *text as it may be shown, steps over it, and returns the bytes written: at most four.
static size_t show(const char **text, char to[5]) {
    const size_t length = printable_length((const unsigned char *)*text);
    const char *from = *text;
    *text += length ? length : 1;
    if (length) return (size_t)snprintf(to, 5, "%.*s", (int)length, from);
    return (size_t)snprintf(to, 5, *from == '\n' ? " " : "\\x%02x", (unsigned char)*from);
}

// A text that is too long loses its middle: what makes it so is a name, and the cause may come after that.
static void show_within(char *to, size_t size, const char *text) {
    const size_t half = (size - sizeof "...") / 2;
    char piece[5];
    size_t left = 0, used = 0;
    for (const char *at = text; *at;) left += show(&at, piece);
    bool whole = left < size;
    for (*to = '\0'; *text;) {
        const size_t length = show(&text, piece);
        left -= length;
        if (whole || used + length <= half) {
            memcpy(to + used, piece, length + 1);
            used += length;
        } else {
            while (left > half) left -= show(&text, piece);
            memcpy(to + used, "...", sizeof "...");
            used += strlen("...");
            whole = true;
        }
    }
}

static void format_within(char *to, size_t size, const char *format, va_list args) {
    char start[2 * sizeof(wgnn_error)]; // An argument may point into `to`.
    va_list again;
    va_copy(again, args);
    const int length = vsnprintf(start, sizeof start, format, args);
    char *whole = length >= (int)sizeof start ? wgnn_alloc_raw((size_t)length + 1) : NULL;
    if (whole) vsnprintf(whole, (size_t)length + 1, format, again);
    va_end(again);
    show_within(to, size, whole ? whole : length < 0 ? format : start);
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
