#include "base/decimal.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char plain[] = "0123456789+-eE";

// strtod knows only the locale's separator. printf shows which that is, and unlike localeconv is safe among threads.
bool wgnn_decimal_parse(const char *text, size_t length, double *out) {
    char copy[400], half[16], *end = NULL; // DBL_MAX in full has 309 digits.
    if (!length || length >= sizeof copy - sizeof half) return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    const size_t head = strspn(copy, plain);
    const bool has_point = copy[head] == '.';
    if (head + (has_point ? 1 + strspn(copy + head + 1, plain) : 0) != length) return false;
    *out = strtod(copy, &end);
    if (*end && has_point) {
        const int separator = snprintf(half, sizeof half, "%.1f", 0.5) - 2;
        snprintf(copy + head, sizeof copy - head, "%.*s%.*s", separator, half + 1, (int)(length - head - 1),
                 text + head + 1);
        *out = strtod(copy, &end);
    }
    return !*end;
}

void wgnn_decimal_append(wgnn_text *text, double value) {
    char printed[48];
    snprintf(printed, sizeof printed, "%.15g", value == 0 ? 0 : value);
    const size_t head = strspn(printed, plain);
    wgnn_text_append(text, printed, head);
    if (!printed[head]) return;
    wgnn_text_add(text, ".");
    wgnn_text_add(text, printed + head + strcspn(printed + head, plain));
}
