// Convolution in which each output channel reads a single input channel.
#ifndef WGNN_KERNELS_CONV_DEPTHWISE_H
#define WGNN_KERNELS_CONV_DEPTHWISE_H

#include "kernels/conv/conv.h"

extern const wgnn_conv_algorithm wgnn_conv_depthwise;
// A variant is named for the rows and columns of outputs that a thread has. Ends with NULL.
extern const char *const wgnn_depthwise_variants[];

#endif
