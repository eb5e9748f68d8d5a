// The built-in rule: an estimate of how long each variant would take on a product.
#ifndef WGNN_KERNELS_PRODUCT_ESTIMATE_H
#define WGNN_KERNELS_PRODUCT_ESTIMATE_H

#include "kernels/product/variant.h"

typedef struct wgnn_product_size {
    int64_t batch, m, n, k;
    int64_t line;   // The length of a line of outputs if neighbouring taps along it can share rows of A, else 0.
    bool half;      // The products may be f16.
    bool windowed;  // A is seen through a window of several taps.
    bool scattered; // A has no vectors.
    bool residual;  // The epilogue reads a tensor as large as the output.
} wgnn_product_size;

// The most promising variants that the device can run, with their splits, best first. Returns their number: at least 1.
size_t wgnn_variants_rank(const wgnn_caps *caps, const wgnn_product_size *size, wgnn_variant *out, size_t room);

#endif
