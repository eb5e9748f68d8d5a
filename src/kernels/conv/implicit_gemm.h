// Convolution as one GEMM, whose left operand is read from the image as it is needed.
#ifndef WGNN_KERNELS_CONV_IMPLICIT_GEMM_H
#define WGNN_KERNELS_CONV_IMPLICIT_GEMM_H

#include "kernels/conv/conv.h"

// Also takes the negative padding that the phases of a transposed convolution have.
extern const wgnn_conv_algorithm wgnn_conv_implicit_gemm;

#endif
