// Everything that the command prints. Names come from model files, so no text reaches the terminal unescaped.
#ifndef WGNN_CLI_REPORT_H
#define WGNN_CLI_REPORT_H

#include "wgnn/wgnn.h"
#include <stdbool.h>
#include <stdio.h>

#ifdef __MINGW32__
#define PRINTF_LIKE(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#elif defined(__GNUC__)
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#else
#define PRINTF_LIKE(index)
#endif
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        const wgnn_status tried = (call);                                                                              \
        if (tried) return tried;                                                                                       \
    } while (0)

// Fills err and gives status. A macro, so that the analyser sees which status comes back.
#define FAIL(err, status, ...) (set_error(err, status, __VA_ARGS__), status)
void set_error(wgnn_error *err, wgnn_status status, const char *format, ...) PRINTF_LIKE(3);

// One line, escaped for a terminal.
void print_line(FILE *to, const char *format, ...) PRINTF_LIKE(2);
void print_json_string(const char *text);

// A remark for stderr. Unless that is a terminal it waits for print_notes, so that a failure leaves one line there.
void note(const char *format, ...) PRINTF_LIKE(1);
void print_notes(void);

#endif
