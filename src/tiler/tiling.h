// Tiling, or deciding on the windows: their size, their overlap and how many run at once.
#ifndef WGNN_TILER_TILING_H
#define WGNN_TILER_TILING_H

#include "tiler/grid.h"
#include "tiler/shape_analysis.h"

typedef struct wgnn_tiling {
    wgnn_grid grid[2];
    int64_t tile, batch, halo[2], alignment[2];
    bool exact;
    int64_t budget; // The bytes that one tensor should keep to on this device.
    char warning[512];
} wgnn_tiling;

// `desc` has been checked, and has its output type.
wgnn_status wgnn_tiling_choose(wgnn_shape_analysis *s, const wgnn_tiler_desc *desc, wgnn_tiling *out, wgnn_error *err);

#endif
