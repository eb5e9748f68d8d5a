// Deciding on the windows: their size, their overlap and how many run at once.
#ifndef WGNN_TILER_CUT_H
#define WGNN_TILER_CUT_H

#include "tiler/grid.h"
#include "tiler/survey.h"

typedef struct wgnn_cut {
    wgnn_grid grid[2];
    int64_t tile, batch, halo[2], alignment[2];
    bool exact;
    int64_t budget; // The bytes that one tensor should keep to on this device.
    char warning[512];
} wgnn_cut;

// `desc` has been checked, and has its output type.
wgnn_status wgnn_cut_raster(wgnn_survey *s, const wgnn_tiler_desc *desc, wgnn_cut *out, wgnn_error *err);

#endif
