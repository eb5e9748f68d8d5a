// Choosing kernels by their weights, once it is known what reads each tensor: the step of lowering before fusion.
#ifndef WGNN_GRAPH_WEIGHTS_H
#define WGNN_GRAPH_WEIGHTS_H

#include "graph/quantized.h"

// All five take tensors as wgnn_fuse does, with `uses` and `reader` set, and change some in place into others of the
// same value. They return true if they did: what the roots depend on then has to be listed afresh.
// Gives matmuls and convolutions of 8-bit activations and weights to the int8 loops, where the device has one.
bool wgnn_use_int8(wgnn_lazy *const *order, size_t count, wgnn_device *dev);
// Gives the other matmuls, convolutions and gathers of quantised constants their packed weights, and integer ones exact
// sums.
bool wgnn_use_packed_weights(wgnn_lazy *const *order, size_t count);
// Turns matmuls of a few rows into matrix-vector kernels, and merges those. It follows wgnn_use_packed_weights.
bool wgnn_use_matvec(wgnn_lazy *const *order, size_t count);
// Merges the other matmuls that share an input, and convolutions that are added. It follows all the rest.
bool wgnn_merge_products(wgnn_lazy *const *order, size_t count);
// Gives 1x1 convolutions the batch norm or depthwise convolution before them, with its activation.
bool wgnn_use_prologues(wgnn_lazy *const *order, size_t count);

// The parameters of the kernels that wgnn_use_packed_weights makes.
typedef struct wgnn_weights_params {
    wgnn_packing packing;
    bool exact;
    wgnn_conv_params conv;
} wgnn_weights_params;
extern const wgnn_kernel wgnn_kernel_quantized_matmul;

// Makes x that kernel, of the same type and shape. The arguments and the parameters are copied.
void wgnn_lazy_become_kernel(wgnn_lazy *x, const wgnn_kernel *kernel, wgnn_lazy *const *args, size_t arg_count,
                             const void *params, size_t params_size);

#endif
