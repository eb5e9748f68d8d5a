// A tiler, as the files of this folder share it.
#ifndef WGNN_TILER_STATE_H
#define WGNN_TILER_STATE_H

#include "tiler/program.h"
#include "tiler/tiling.h"

struct wgnn_tiler {
    wgnn_model *model;
    wgnn_device *dev;     // NULL if the model is only being inspected.
    wgnn_tiler_desc desc; // With its defaults filled in, and without its pointers.
    float *factors;       // NULL, or for each band its scale, its mean and the reciprocal of its std.
    wgnn_shape_analysis analysis;
    wgnn_tiling tiling;
    wgnn_tiler_layout layout;
    wgnn_mutex *running;
    wgnn_tiler_program program; // Made by the first run.
};

// Refuses a rectangle that is empty or not inside the grid of cells.
wgnn_status wgnn_tiler_check_cells(const wgnn_tiler *t, const wgnn_rect *cells, wgnn_error *err);

#endif
