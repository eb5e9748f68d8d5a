// The built-in rule: an estimate of how long each variant would take on a product.
#ifndef WGNN_KERNELS_PRODUCT_ESTIMATE_H
#define WGNN_KERNELS_PRODUCT_ESTIMATE_H

#include "kernels/product/variant.h"

typedef struct wgnn_product_size {
    int64_t batch, m, n, k;
    bool half; // The products may be f16.
} wgnn_product_size;

// The most promising variants that the device can run, with their splits, best first. Returns their number: at least 1.
size_t wgnn_variants_rank(const wgnn_caps *caps, const wgnn_product_size *size, wgnn_variant *out, size_t room);

#endif
