// One form for convolutions of every rank and group count, so that an algorithm handles only that.
#ifndef WGNN_KERNELS_CONV_SPLIT_H
#define WGNN_KERNELS_CONV_SPLIT_H

#include "gpu/launch.h"
#include "kernels/conv/conv.h"

// The same operation with `rank` spatial axes, the added ones first and of size 1, and with an axis for the groups:
//   x [N, G, C, input...], w [G, M, C, window...], out [N, G, M, output...], where C and M count one group's channels.
wgnn_conv_op wgnn_conv_split(const wgnn_conv_op *op, int rank);
enum { WGNN_SPLIT_SPATIAL = 3 }; // The first spatial axis of those three.

// Sets the parameters taps0, stride0, dilation0, pad0 and so on, and outputs0 from the sizes at `output`.
void wgnn_launch_window(wgnn_launch *l, const wgnn_window *window, const int64_t *output);

// Binds the sink of a split operation as [N, output..., G, M], so that its columns are a group's channels.
wgnn_status wgnn_launch_pixels(wgnn_launch *l, const wgnn_conv_op *split, wgnn_error *err);

// The `refuses` of an algorithm that takes everything in one or two dimensions.
const char *wgnn_conv_refuses_volumes(const wgnn_caps *caps, const wgnn_conv_op *op);

// The most bytes that an algorithm puts in one temporary. Beyond that it works in chunks.
int64_t wgnn_conv_workspace(const wgnn_caps *caps);

#endif
