// The kernels that object detectors end in.
#ifndef WGNN_KERNELS_DETECT_H
#define WGNN_KERNELS_DETECT_H

#include "kernels/tensor/view.h"

// Greedy non-maximum suppression within each of L lists of N boxes, which are sorted by falling score.
typedef struct wgnn_suppression {
    int64_t most;  // To keep in each list.
    float overlap; // A box is dropped if its intersection over union with one that is kept is above this.
    bool centred;  // A box is a centre and a size, rather than two opposite corners.
} wgnn_suppression;
// boxes is [L, N, 4]. eligible is [L, N] and I32, with its zeros last. kept is the same, and has to start as zeros.
wgnn_status wgnn_plan_suppress(wgnn_plan *plan, const wgnn_view *boxes, const wgnn_view *eligible,
                               const wgnn_suppression *how, const wgnn_view *kept, wgnn_error *err);

typedef struct wgnn_region_pooling {
    float scale;     // From the regions' coordinates to pixels.
    int64_t samples; // Along each side of a bin. 0: about one for each pixel.
    bool half_pixel, maximum;
} wgnn_region_pooling;
// RoiAlign. x is [N, C, H, W], regions [R, 4], images [R] and I32, out [R, C, h, w].
wgnn_status wgnn_plan_pool_regions(wgnn_plan *plan, const wgnn_view *x, const wgnn_view *regions,
                                   const wgnn_view *images, const wgnn_region_pooling *how, const wgnn_view *out,
                                   wgnn_error *err);

#endif
