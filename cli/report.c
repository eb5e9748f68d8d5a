#include "report.h"
#include "system.h"
#include <stdarg.h>
#include <stdlib.h>

// Escapes the text. One that is too long loses its middle.
static void format_within(char *to, size_t size, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    const int length = vsnprintf(NULL, 0, format, arguments);
    char *whole = length < 0 ? NULL : malloc((size_t)length + 1);
    if (whole) vsnprintf(whole, (size_t)length + 1, format, again);
    va_end(again);
    wgnn_escape(to, size, whole ? whole : "out of host memory", WGNN_ESCAPE_TERMINAL);
    free(whole);
}

void set_error(wgnn_error *err, wgnn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    format_within(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    err->status = status;
}

void print_line(FILE *to, const char *format, ...) {
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    format_within(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(to, "%s\n", line);
    fflush(to);
}

void print_json_string(const char *text) {
    const size_t size = wgnn_escape(NULL, 0, text, WGNN_ESCAPE_JSON) + 1;
    char *escaped = malloc(size);
    if (!escaped) {
        fputs("wgnn: out of host memory\n", stderr);
        exit(1);
    }
    wgnn_escape(escaped, size, text, WGNN_ESCAPE_JSON);
    printf("\"%s\"", escaped);
    free(escaped);
}

static char notes[8][512];
static size_t note_count;

void note(const char *format, ...) {
    if (note_count == COUNT(notes)) return;
    va_list arguments;
    va_start(arguments, format);
    format_within(notes[note_count++], sizeof notes[0], format, arguments);
    va_end(arguments);
    file_facts errors;
    if (facts_of_stream(stderr, &errors) && errors.kind == FILE_TERMINAL) print_notes();
}

void print_notes(void) {
    for (size_t i = 0; i < note_count; i++) print_line(stderr, "wgnn: %s", notes[i]);
    note_count = 0;
}
