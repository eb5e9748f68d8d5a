// Convolution in a transformed domain, which is what Winograd's algorithm and the FFT have in common.
//
// The output is cut into tiles. Each tile's patch of the input is transformed, and so is each filter. At each point
// of the transform the sum over channels is then a GEMM, whose result is transformed back.
#ifndef WGNN_KERNELS_CONV_TRANSFORM_H
#define WGNN_KERNELS_CONV_TRANSFORM_H

#include "kernels/conv/split.h"

// A dilated convolution is several undilated ones, its phases, each over every dilation-th sample of the input.
typedef struct wgnn_tile_axis {
    int64_t samples; // Of the input in a tile.
    int64_t outputs; // That those samples are enough for.
    int64_t hop;     // In samples, from one of those outputs to the next.
    int64_t phases;  // Also the distance between those outputs in the output tensor.
    int64_t tiles;
} wgnn_tile_axis;

typedef struct wgnn_tiles wgnn_tiles;

// A transform moves rows of one of three dense F32 tensors, whose channels are padded with zeros to a multiple of 4.
// A complex row holds its real parts and then its imaginary parts.
typedef struct wgnn_transform {
    int parts; // 1 for real numbers, 2 for complex ones.
    // Writes [points, G, parts * C, parts * M].
    wgnn_status (*filters)(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err);
    // Writes [points, G, tiles, parts * C] for the tiles from t->first_tile on.
    wgnn_status (*inputs)(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err);
    // Reads [points, G, tiles, parts * M] likewise, and ends in the sink.
    wgnn_status (*outputs)(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *from, wgnn_error *err);
} wgnn_transform;

struct wgnn_tiles {
    const wgnn_transform *transform;
    wgnn_conv_op op; // Split, with two spatial axes.
    wgnn_tile_axis axis[2];
    int64_t points;
    int64_t first_tile; // Tiles count row-major over the batch and the two axes.
};

// Tiles with that many samples along each axis, which are at least the window's size.
wgnn_tiles wgnn_tiles_make(const wgnn_transform *transform, const wgnn_conv_op *op, int64_t height, int64_t width);
int64_t wgnn_tiles_count(const wgnn_tiles *t);
// The numbers in a transformed row of that many channels.
int64_t wgnn_tiles_width(const wgnn_tiles *t, int64_t channels);
// Whether the least that can be done at once, a tile and four filters, fits in temporaries of `workspace` bytes.
bool wgnn_tiles_fits(const wgnn_tiles *t, int64_t workspace);
wgnn_status wgnn_plan_tiles(wgnn_plan *plan, const wgnn_tiles *t, int64_t workspace, wgnn_error *err);

// For tiles.wgsl. The items are `layers` times the groups times `rows` times `channels` in fours; gives their number.
// With `across`, neighbouring threads take neighbouring rows rather than channels.
int64_t wgnn_launch_tiles(wgnn_launch *l, const wgnn_tiles *t, int64_t layers, int64_t rows, int64_t channels,
                          bool across);

#endif
