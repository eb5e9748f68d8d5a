// Matrix-vector products: a few rows times weights, in one dispatch that is bound by reading the weights.
#ifndef WGNN_KERNELS_GEMM_MATVEC_H
#define WGNN_KERNELS_GEMM_MATVEC_H

#include "kernels/quantized/packed.h"

enum { WGNN_MATVEC_ROWS = 8, WGNN_MATVEC_MATRICES = 3 };

typedef struct wgnn_matvec_weights {
    wgnn_view view; // [K, N] floats with any strides, which are copied unless rows are contiguous; or packed words.
    wgnn_packing packing;
} wgnn_matvec_weights;

// The arithmetic is f32. The matrices are all packed or all floats, and if there are several their widths are multiples
// of WGNN_PANEL.
typedef struct wgnn_matvec_op {
    wgnn_view x; // [M, K]
    // With `normalize`, the rows of x first go through an RMS norm, and then through `gain` ([K]) if it has a buffer.
    bool normalize;
    float epsilon;
    wgnn_view gain;
    int count;
    wgnn_matvec_weights weights[WGNN_MATVEC_MATRICES];
    // NULL: the products lie side by side. Otherwise a unary function of the epilogue's, and the result is
    // gate(first product) * second product.
    const char *gate;
    bool half;     // Float weights are to be kept as f16.
    wgnn_sink out; // Its rows are those of x.
} wgnn_matvec_op;

// Whether this kernel is faster than the GEMM main loop at that size.
bool wgnn_matvec_suits(int64_t m, int64_t k, int64_t n);
wgnn_status wgnn_plan_matvec(wgnn_plan *plan, const wgnn_matvec_op *op, wgnn_error *err);

#endif
