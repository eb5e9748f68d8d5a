// The geometry of a sliding window, which convolution and pooling share.
#ifndef WGNN_KERNELS_WINDOW_H
#define WGNN_KERNELS_WINDOW_H

#include "base/error.h"
#include <stdbool.h>

enum { WGNN_MAX_SPATIAL = 3 };

typedef struct wgnn_window_axis {
    int64_t size, stride, dilation, pad_before, pad_after;
} wgnn_window_axis;

typedef struct wgnn_window {
    int rank; // 1 to WGNN_MAX_SPATIAL.
    wgnn_window_axis axis[WGNN_MAX_SPATIAL];
} wgnn_window;

static inline int64_t wgnn_window_span(const wgnn_window_axis *a) { return a->dilation * (a->size - 1) + 1; }

// The window with axes of size 1 before its own.
wgnn_window wgnn_window_widen(const wgnn_window *window, int rank);

// The output's spatial sizes from the input's. Refuses a window that makes no sense or yields no output.
// Ceil mode rounds up, then drops a last window that would start beyond the input.
wgnn_status wgnn_window_output(const wgnn_window *w, const int64_t *input, bool ceil_mode, int64_t *output,
                               wgnn_error *err);
// The same for a transposed convolution. `extra` lengthens the far end of each axis.
wgnn_status wgnn_window_transposed_output(const wgnn_window *w, const int64_t *input, const int64_t *extra,
                                          int64_t *output, wgnn_error *err);

#endif
