// Tiled direct convolution: a workgroup computes a tile of the output from a patch of the input in its own memory.
#ifndef WGNN_KERNELS_CONV_DIRECT_H
#define WGNN_KERNELS_CONV_DIRECT_H

#include "kernels/conv/conv.h"

extern const wgnn_conv_algorithm wgnn_conv_direct;

#endif
