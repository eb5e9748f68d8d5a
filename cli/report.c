#include "report.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A text that is too long loses its middle: what makes it so is a name, and the cause may come after that.
static void format_within(char *to, size_t size, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const int length = vsnprintf(to, size, format, arguments);
    char *whole = length >= (int)size ? malloc((size_t)length + 1) : NULL;
    if (whole) {
        const size_t head = size / 2, tail = size - head - sizeof "...";
        vsnprintf(whole, (size_t)length + 1, format, again);
        snprintf(to + head, size - head, "...%s", whole + length - tail);
    }
    free(whole);
    va_end(again);
}

void set_error(wgnn_error *err, wgnn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_within(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
}

int utf8_decode(const unsigned char *text, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = text[0];
    if (text[0] < 0x80) return 1;
    const int length = text[0] >= 0xf8 ? 0 : text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : text[0] >= 0xc0 ? 2 : 0;
    *code &= 0x7fu >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (text[i] & 0x3fu);
    }
    return *code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000) ? 0 : length;
}

// Controls, and the separators and direction overrides that would rearrange a line.
static bool is_hidden(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void print_line(FILE *to, const char *format, ...) {
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    format_within(line, sizeof line, format, arguments);
    va_end(arguments);
    for (const unsigned char *at = (const unsigned char *)line; *at;) {
        uint32_t code;
        const int length = utf8_decode(at, &code);
        if (length && !is_hidden(code)) {
            fprintf(to, "%.*s", length, at);
            at += length;
        } else {
            fprintf(to, "\\x%02x", *at++);
        }
    }
    fputc('\n', to);
    fflush(to);
}

void print_json_string(const char *text) {
    putchar('"');
    for (const unsigned char *at = (const unsigned char *)(text ? text : ""); *at;) {
        uint32_t code;
        const int length = utf8_decode(at, &code);
        if (length && !is_hidden(code) && code != '"' && code != '\\') {
            printf("%.*s", length, at);
        } else {
            printf("\\u%04" PRIx32, length ? code : 0xfffd);
        }
        at += length ? length : 1;
    }
    putchar('"');
}

static char notes[8][512];
static size_t note_count;

void note(const char *format, ...) {
    if (note_count == COUNT(notes)) return;
    va_list arguments;
    va_start(arguments, format);
    format_within(notes[note_count++], sizeof notes[0], format, arguments);
    va_end(arguments);
    if (isatty(STDERR_FILENO)) print_notes();
}

void print_notes(void) {
    for (size_t i = 0; i < note_count; i++) print_line(stderr, "wgnn: %s", notes[i]);
    note_count = 0;
}
