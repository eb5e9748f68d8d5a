// The known-answer checks. Each adds a kernel's dispatches to a fixture, and works out on the host what they should
// give.
#ifndef WGNN_SELFTEST_CHECKS_H
#define WGNN_SELFTEST_CHECKS_H

#include "gpu/fast_paths.h"
#include "selftest/fixture.h"

typedef struct wgnn_check {
    const char *name;
    wgnn_status (*add)(wgnn_fixture *f, const struct wgnn_check *check, wgnn_error *err);
    const char *form;   // A variant or an algorithm, for `add`.
    int rows, features; // Or sizes.
    uint32_t needs;     // Fast paths. With WGNN_PATH_F16 among them, its tensors are f16.
    // If set, it is a proof (proof.h), and this path is switched off unless it passes.
    wgnn_fast_path proves;
} wgnn_check;

// Ends with a row of zeros. A path's proofs come before those of the paths that build on it.
extern const wgnn_check wgnn_checks[];

bool wgnn_check_applies(const wgnn_device *dev, const wgnn_check *check);
wgnn_status wgnn_check_run(wgnn_device *dev, const wgnn_check *check, wgnn_error *err);

static inline wgnn_dtype wgnn_check_type(const wgnn_check *c) { return c->needs & WGNN_PATH_F16 ? WGNN_F16 : WGNN_F32; }
// For a few roundings to that type.
static inline double wgnn_check_tolerance(const wgnn_check *c) { return c->needs & WGNN_PATH_F16 ? 4e-3 : 2e-5; }

typedef wgnn_status wgnn_check_add(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err);
// check_elements.c
wgnn_check_add wgnn_check_f16_rounding, wgnn_check_functions, wgnn_check_wide_types, wgnn_check_indexing,
    wgnn_check_rotary, wgnn_check_sampling, wgnn_check_suppression;
// check_matmuls.c
wgnn_check_add wgnn_check_gemm, wgnn_check_gemm_variants, wgnn_check_matvec, wgnn_check_quantized, wgnn_check_int8,
    wgnn_check_conv, wgnn_check_weight_gradient, wgnn_check_attention, wgnn_check_lstm;
// check_reductions.c
wgnn_check_add wgnn_check_sum, wgnn_check_normalization, wgnn_check_pooling, wgnn_check_sheaf;

#endif
