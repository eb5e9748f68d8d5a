// Dealing a raster's bands out to a model's inputs, in the layout that each declares.
#ifndef WGNN_TILER_INPUTS_H
#define WGNN_TILER_INPUTS_H

#include "graph/lazy.h"
#include "model/model.h"
#include "wgnn/tiler.h"

enum { WGNN_TILER_MOST_PORTS = 32 };

typedef struct wgnn_tiler_input {
    wgnn_dtype type;
    int64_t first_band, dates, channels; // It takes dates * channels bands, date by date.
    int time_axis;                       // 0 if it has none.
    bool batched, channels_last;
} wgnn_tiler_input;

typedef struct wgnn_tiler_inputs {
    size_t count;
    wgnn_tiler_input at[WGNN_TILER_MOST_PORTS];
    int64_t bands;
    bool per_pixel;                      // The model's batch is of pixels rather than of images.
    bool batched;                        // Several windows can go in at once.
    bool wide_integers;                  // An input holds integers that an f32 may not.
    int64_t declared_batch, declared[2]; // Below 1 where the file leaves them open.
} wgnn_tiler_inputs;

wgnn_status wgnn_tiler_inputs_find(wgnn_tiler_inputs *out, const wgnn_network *net, const wgnn_tiler_desc *desc,
                                   wgnn_error *err);
// One of the inputs, from windows that are f32 [batch, band, row, column].
wgnn_lazy *wgnn_tiler_input_from(const wgnn_tiler_inputs *inputs, size_t index, wgnn_lazy *windows);

#endif
