// Decimal numbers in files, which take a point whatever the application's locale says.
#ifndef WGNN_BASE_DECIMAL_H
#define WGNN_BASE_DECIMAL_H

#include "base/text.h"

// False unless all of the text, which need not be terminated, is one number such as -1.5e3.
bool wgnn_decimal_parse(const char *text, size_t length, double *out);
// Appends a finite number with 15 significant digits.
void wgnn_decimal_append(wgnn_text *text, double value);

#endif
