// Convolution as a GEMM with the unfolded input.
#ifndef WGNN_KERNELS_CONV_IM2COL_H
#define WGNN_KERNELS_CONV_IM2COL_H

#include "kernels/conv/conv.h"

// A variant is one of the GEMM's.
extern const wgnn_conv_algorithm wgnn_conv_im2col;

// Unfolds at most `workspace` bytes at a time, or one window if that is larger. The input is not empty.
wgnn_status wgnn_plan_im2col(wgnn_plan *plan, const wgnn_conv_op *op, int64_t workspace, wgnn_error *err);

#endif
