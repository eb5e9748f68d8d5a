// Judges an output against the one expected.
#ifndef WGNN_CLI_COMPARE_H
#define WGNN_CLI_COMPARE_H

#include "report.h"

typedef struct tolerance {
    double relative, absolute;
    bool elementwise; // relative scales each expected value, rather than the largest finite one.
} tolerance;

// Types, shapes, integers, infinities and the places of NaNs have to be equal. Raises *share to the largest error as
// a part of what is allowed.
wgnn_status compare_arrays(const wgnn_array *got, const wgnn_array *want, tolerance rule, double *share,
                           wgnn_error *err);

#endif
