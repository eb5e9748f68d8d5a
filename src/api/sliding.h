// Reading the fields of a descriptor that place a sliding window.
#ifndef WGNN_API_SLIDING_H
#define WGNN_API_SLIDING_H

#include "api/call.h"
#include "kernels/tensor/window.h"

// The arrays have three entries.
typedef struct wgnn_sliding {
    const int64_t *kernel, *stride, *dilation, *pad_before, *pad_after;
    const int64_t *output_padding; // May be NULL.
    wgnn_padding padding;
    bool transposed, ceil_mode;
    bool steps_by_kernel; // That is the default stride, rather than 1.
} wgnn_sliding;
#define WGNN_SLIDING(d, ...)                                                                                           \
    (&(wgnn_sliding){.stride = (d)->stride,                                                                            \
                     .dilation = (d)->dilation,                                                                        \
                     .pad_before = (d)->pad_before,                                                                    \
                     .pad_after = (d)->pad_after,                                                                      \
                     __VA_ARGS__})

// Gives the window over x, and x's shape with the spatial sizes of the output.
wgnn_status wgnn_sliding_resolve(const wgnn_sliding *s, const wgnn_tensor *x, wgnn_window *window, wgnn_shape *out,
                                 wgnn_error *err);

#endif
