// The built-in rule: an estimate of how long each variant would take on a GEMM.
#ifndef WGNN_KERNELS_GEMM_COST_MODEL_H
#define WGNN_KERNELS_GEMM_COST_MODEL_H

#include "kernels/gemm/variant.h"

typedef struct wgnn_gemm_size {
    int64_t batch, m, n, k;
    int64_t line; // The length of a line of outputs if neighbouring taps along it can share rows of A, else 0.
    int64_t prologue_taps;
    bool half;      // The multiplications may be f16.
    bool exact;     // The sums are integers.
    bool int8;      // So are the multiplications.
    bool windowed;  // A is seen through a window of several taps.
    bool scattered; // A has no vectors.
    bool transposed_a;
    bool transposed_out; // Only with that: the result lies by columns.
    bool quantised_b;
    bool packs_b;    // B may be copied into the order of its fragments.
    bool constant_b; // Only once.
    bool residual;   // The epilogue reads a tensor as large as the output.
} wgnn_gemm_size;

// wgnn_variant_fit for this GEMM, which the variant may not be able to do.
bool wgnn_variant_suits(const wgnn_caps *caps, const wgnn_variant *v, const wgnn_gemm_size *size, wgnn_tiling *out);

// The most promising variants that the device can run, with their split-K, best first. Returns their number: at
// least 1.
size_t wgnn_variants_rank(const wgnn_caps *caps, const wgnn_gemm_size *size, wgnn_variant *out, size_t room);

#endif
