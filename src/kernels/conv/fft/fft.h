// Convolution by fast Fourier transforms of overlapping tiles.
#ifndef WGNN_KERNELS_CONV_FFT_H
#define WGNN_KERNELS_CONV_FFT_H

#include "kernels/conv/transform/transform.h"

// A variant is one of the GEMM's.
extern const wgnn_conv_algorithm wgnn_conv_fft;

// A transform is as long as a power of two in this range. The longest fills WebGPU's least workgroup memory.
enum { WGNN_FFT_SHORTEST = 8, WGNN_FFT_LONGEST = 512 };

// The lengths are at least the window's sizes. Where that is one tap high, `height` may be 1.
wgnn_tiles wgnn_fft_tiles(const wgnn_conv_op *op, int64_t height, int64_t width);

#endif
