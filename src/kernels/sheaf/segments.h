// Segmented reduction over CSR rows of very different lengths, such as the edges at each node. No thread walks more
// than one short piece of a row, so a hub costs no more than its edges would anywhere else.
#ifndef WGNN_KERNELS_SHEAF_SEGMENTS_H
#define WGNN_KERNELS_SHEAF_SEGMENTS_H

#include "gpu/launch.h"
#include "kernels/tensor/view.h"

#define WGNN_SHEAF_NONE UINT32_MAX
enum { WGNN_SEGMENT_PIECE = 64, WGNN_SEGMENT_LEVELS = 6, WGNN_SHEAF_THREADS = 256 };
enum { WGNN_END_TARGET = 1, WGNN_END_LOOP = 2, WGNN_END_EDGE = 4 };

typedef struct wgnn_edge_end {
    uint32_t code; // The edge times WGNN_END_EDGE, plus the flags.
    uint32_t other;
} wgnn_edge_end;

typedef struct wgnn_segments {
    wgnn_buffer *ends, *pieces;
    int64_t count, slots;
    int64_t level_start[WGNN_SEGMENT_LEVELS + 1]; // In `pieces`.
} wgnn_segments;

// Row r has the ends from starts[r] up to starts[r + 1]. Call wgnn_segments_free after a failure too.
wgnn_status wgnn_segments_create(wgnn_device *dev, const uint32_t *starts, int64_t count, const wgnn_edge_end *ends,
                                 wgnn_segments *out, wgnn_error *err);
void wgnn_segments_free(wgnn_segments *rows);

// Adds every level of a launch whose template includes segments.wgsl. In values, the results of all the rows take
// `size`, and `out` has room after them for the slots, of `slot_size` each.
wgnn_status wgnn_launch_segmented_reduce(wgnn_launch *l, wgnn_plan *plan, const wgnn_segments *rows, int lanes,
                                         wgnn_buffer *out, int64_t size, int64_t slot_size, wgnn_error *err);

static inline wgnn_view wgnn_view_floats(wgnn_buffer *buffer, int64_t first, int64_t count, int64_t step) {
    return (wgnn_view){.buffer = buffer, .type = WGNN_F32, .shape = {1, {count}}, .offset = first, .stride = {step}};
}

// With `lanes` threads for each of `count` things.
static inline wgnn_status wgnn_launch_each(wgnn_launch *l, wgnn_plan *plan, int64_t count, int lanes, wgnn_error *err) {
    wgnn_launch_define(l, "LANES", lanes);
    wgnn_launch_param(l, "count", count);
    l->one_way = true; // Gathers gain nothing from reversal, and through WebGPU its code costs the dense Laplacian 5%.
    return wgnn_launch_add(l, plan, wgnn_ceil_div(count * lanes, WGNN_SHEAF_THREADS), WGNN_SHEAF_THREADS, err);
}

#endif
