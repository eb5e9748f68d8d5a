// Making any bytes, such as a name from a model, safe to show.
#include "wgnn/core.h"
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_PIECE = sizeof "\\u0000", REPLACEMENT_CHARACTER = 0xfffd };

// The length of the UTF-8 character at text, or 0 if it is malformed.
static int decode(const unsigned char *text, uint32_t *code) {
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code = text[0];
    if (text[0] < 0x80) return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8) return 0;
    const int length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    *code &= 0x7fu >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3fu);
    }
    const bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_printable(uint32_t code) {
    const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    const bool rearranges_line = code == 0x61c || code == 0x200e || code == 0x200f ||
                                 (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return !control && !rearranges_line;
}

// Writes the character at *text as it may be shown, steps over it, and returns the bytes written.
static size_t show(const char **text, wgnn_escape_style style, char to[LONGEST_PIECE]) {
    const char *from = *text;
    uint32_t code;
    const int length = decode((const unsigned char *)from, &code);
    const bool json = style == WGNN_ESCAPE_JSON, json_syntax = json && (code == '"' || code == '\\');
    if (length && is_printable(code) && !json_syntax) {
        *text += length;
        return (size_t)snprintf(to, LONGEST_PIECE, "%.*s", length, from);
    }
    *text += json && length ? length : 1;
    if (json) return (size_t)snprintf(to, LONGEST_PIECE, "\\u%04" PRIx32, length ? code : REPLACEMENT_CHARACTER);
    return (size_t)snprintf(to, LONGEST_PIECE, *from == '\n' ? " " : "\\x%02x", (unsigned char)*from);
}

// What makes a text too long is a name, and the cause may come after that. So it is the middle that goes.
size_t wgnn_escape(char *to, size_t size, const char *text, wgnn_escape_style style) {
    char piece[LONGEST_PIECE];
    size_t total = 0, used = 0;
    if (!text) text = "";
    for (const char *at = text; *at;) total += show(&at, style, piece);
    if (!to || !size) return total;
    *to = '\0';
    bool rest_fits = total < size;
    if (!rest_fits && size < sizeof "...") return total;
    const size_t half = rest_fits ? 0 : (size - sizeof "...") / 2;
    for (size_t left = total; *text;) {
        const size_t length = show(&text, style, piece);
        left -= length;
        if (rest_fits || used + length <= half) {
            memcpy(to + used, piece, length + 1);
            used += length;
        } else {
            while (left > half) left -= show(&text, style, piece);
            memcpy(to + used, "...", sizeof "...");
            used += strlen("...");
            rest_fits = true;
        }
    }
    return total;
}
