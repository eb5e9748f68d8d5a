// Winograd's minimal filtering, F(2x2, 3x3) and F(4x4, 3x3).
#ifndef WGNN_KERNELS_CONV_WINOGRAD_H
#define WGNN_KERNELS_CONV_WINOGRAD_H

#include "kernels/conv/transform/transform.h"

// The last takes whichever of the two is expected to be faster. A variant is one of the GEMM's.
extern const wgnn_conv_algorithm wgnn_conv_winograd_2x2, wgnn_conv_winograd_4x4, wgnn_conv_winograd;

// `size` is 2 or 4, and the operation is in the domain.
wgnn_tiles wgnn_winograd_tiles(const wgnn_conv_op *op, int size);

#endif
