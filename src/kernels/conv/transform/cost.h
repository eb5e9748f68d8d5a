// Estimates of how long a convolution takes, by which a tile is chosen and `auto` decides whether to transform at all.
#ifndef WGNN_KERNELS_CONV_COST_H
#define WGNN_KERNELS_CONV_COST_H

#include "kernels/conv/transform/transform.h"

// In microseconds.
double wgnn_tiles_cost(const wgnn_caps *caps, const wgnn_tiles *t);
// Whether it is expected to be clearly faster than implicit GEMM, and by enough to be worth its memory.
bool wgnn_tiles_wins(const wgnn_caps *caps, const wgnn_tiles *t);

#endif
