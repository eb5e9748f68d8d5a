// Tracing a model on a batch of windows: they go in, and come out, as f32 [batch, band, row, column].
#ifndef WGNN_TILER_HARNESS_H
#define WGNN_TILER_HARNESS_H

#include "tiler/inputs.h"

typedef struct wgnn_harness_output {
    size_t index;
    enum { WGNN_OUTPUT_IMAGE, WGNN_OUTPUT_ONE_PIXEL } form;
    int axis[2]; // Of an image's rows and columns.
} wgnn_harness_output;

typedef struct wgnn_harness {
    const wgnn_model *model;
    wgnn_caps caps;
    wgnn_tiler_inputs inputs;
    size_t output_count;
    wgnn_harness_output outputs[WGNN_TILER_MOST_PORTS]; // Their bands follow each other.
    // While this is below output_count, a trace gives that output alone and as the model does, to learn its form.
    size_t probed;
} wgnn_harness;

// Finds the model's inputs and outputs, and checks that the inputs take the raster's bands.
wgnn_status wgnn_harness_open(wgnn_harness *h, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err);

// It points into itself, so it cannot be copied.
typedef struct wgnn_traced {
    wgnn_trace trace;
    wgnn_lazy *input, *output;
    wgnn_lazy *given[WGNN_TILER_MOST_PORTS]; // The outputs in the model's own types and shapes.
} wgnn_traced;

// With NULL for the buffer, the graph stays as it is written and is only to be looked at. Even after a failure, free
// out->trace.arena.
wgnn_status wgnn_harness_trace(const wgnn_harness *h, int64_t batch, const int64_t *size, wgnn_buffer *input,
                               wgnn_traced *out, wgnn_error *err);

// The tensors that y depends on, itself included, by their ids; the other places are NULL. NULL for lack of memory.
const wgnn_lazy **wgnn_ancestors_of(const wgnn_lazy *y);

#endif
