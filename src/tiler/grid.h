// Where the windows and cells lie along one axis.
//
// The raster is mirrored at its ends to `padded` pixels, and the model's output for all of those, less `skip` pixels at
// its start, is the result. Window i starts `lead` pixels before cell i, but never leaves the padded raster: at an end
// the model pads for itself, as it would on the whole.
#ifndef WGNN_TILER_GRID_H
#define WGNN_TILER_GRID_H

#include "tiler/ratio.h"

typedef struct wgnn_grid {
    wgnn_ratio stride;
    int64_t size, pad_before, padded, window, lead; // In input pixels.
    int64_t length, skip, output, cell, cells;      // In output pixels; `output` is one window's.
    int64_t ramp; // Over this much of its start, a cell fades in from the window before.
} wgnn_grid;

typedef struct wgnn_interval {
    int64_t start, size;
} wgnn_interval;

// The raster's pixel at the start of window i. It is negative in the padding.
int64_t wgnn_grid_origin(const wgnn_grid *g, int64_t i);
wgnn_interval wgnn_grid_cell(const wgnn_grid *g, int64_t i);
// Where cell i starts in the output of window `of`.
int64_t wgnn_grid_offset(const wgnn_grid *g, int64_t i, int64_t of);
// The pixels of the raster that window i is made from,
wgnn_interval wgnn_grid_read(const wgnn_grid *g, int64_t i);
// and those among them that lie under its cell and `beyond` more output pixels.
wgnn_interval wgnn_grid_under(const wgnn_grid *g, int64_t i, int64_t beyond);
int64_t wgnn_grid_largest_cell(const wgnn_grid *g);

#endif
