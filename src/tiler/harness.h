// Tracing a model on a batch of windows: they go in, and come out, as f32 [batch, band, row, column].
#ifndef WGNN_TILER_HARNESS_H
#define WGNN_TILER_HARNESS_H

#include "model/model.h"
#include "wgnn/tiler.h"

typedef struct wgnn_harness {
    const wgnn_model *model;
    wgnn_caps caps;
    int64_t bands;
    bool batched, channels_last;         // Of the model's input.
    int64_t declared_batch, declared[2]; // Below 1 where the file leaves them open.
    size_t output;
    // Until it is known where the output has its rows and columns, it is left as the model gives it.
    enum { WGNN_OUTPUT_UNKNOWN, WGNN_OUTPUT_IMAGE, WGNN_OUTPUT_ONE_PIXEL } form;
    int output_axis[2];
} wgnn_harness;

// Finds the model's input and output, and checks that the input is an image with the raster's bands.
wgnn_status wgnn_harness_open(wgnn_harness *h, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err);

// It points into itself, so it cannot be copied.
typedef struct wgnn_traced {
    wgnn_trace trace;
    wgnn_lazy *input, *output;
    bool whole_numbers; // The model's output is of an integer type.
} wgnn_traced;

// With NULL for the buffer, the graph stays as it is written and is only to be looked at. Even after a failure, free
// out->trace.arena.
wgnn_status wgnn_harness_trace(const wgnn_harness *h, int64_t batch, const int64_t *size, wgnn_buffer *input,
                               wgnn_traced *out, wgnn_error *err);

#endif
