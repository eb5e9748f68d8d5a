// The traversal order, in which a run visits windows: region by region, each in strips from left to right, each strip
// row by row. With blending, a strip also visits the windows above it and to its left.
#ifndef WGNN_TILER_TRAVERSAL_H
#define WGNN_TILER_TRAVERSAL_H

#include "wgnn/tiler.h"
#include <stdbool.h>

// The caller fills in the first four fields, and leaves the rest zero.
typedef struct wgnn_traversal {
    const wgnn_rect *regions;
    size_t count;
    int64_t strip; // Its width, in cells.
    bool blended[2];
    int64_t across, place; // In the first of the regions that are left: the strip's start, and the visits to it.
} wgnn_traversal;

typedef struct wgnn_visit {
    int64_t cell[2];
    bool wanted;   // Else it only serves its neighbours.
    int64_t width; // The window above was visited this much earlier.
} wgnn_visit;

bool wgnn_traversal_next(wgnn_traversal *order, wgnn_visit *out); // False at the end.

#endif
