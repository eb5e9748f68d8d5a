#include "selftest/checks.h"
#include "wgnn/selftest.h"

enum {
    F16 = WGNN_PATH_F16,
    TENSOR_CORES = WGNN_PATH_F16 | WGNN_PATH_TENSOR_CORES,
    LAYOUT = TENSOR_CORES | WGNN_PATH_FRAGMENT_LAYOUT
};

const wgnn_check wgnn_checks[] = {
    {"elementwise functions", wgnn_check_functions},
    {"int64 and float64", wgnn_check_wide_types},
    {"f16 rounding", wgnn_check_f16_rounding, .needs = F16, .proves = WGNN_PATH_F16},
    {"row sums", wgnn_check_sum, .proves = WGNN_PATH_SUBGROUPS},
    {"softmax and layer norm", wgnn_check_normalization},
    {"pooling", wgnn_check_pooling},
    {"gather, scan and sort", wgnn_check_indexing},
    {"GEMM variants", wgnn_check_gemm_variants},
    {"GEMM variants in f16", wgnn_check_gemm_variants, .needs = F16},
    {"matrix-vector product", wgnn_check_matvec},
    {"int4 weights", wgnn_check_quantized},
    {"convolution by implicit GEMM", wgnn_check_conv, "implicit_gemm"},
    {"convolution by implicit GEMM in f16", wgnn_check_conv, "implicit_gemm", .needs = F16},
    {"depthwise convolution", wgnn_check_conv, "depthwise"},
    {"direct convolution", wgnn_check_conv, "direct"},
    {"convolution by im2col", wgnn_check_conv, "im2col"},
    {"Winograd convolution", wgnn_check_conv, "winograd_2x2"},
    {"Winograd convolution in large tiles", wgnn_check_conv, "winograd_4x4"},
    {"FFT convolution", wgnn_check_conv, "fft"},
    {"attention", wgnn_check_attention, .rows = 40},
    {"attention with wide heads", wgnn_check_attention, .rows = 40, .features = 72},
    {"attention of one query", wgnn_check_attention, .rows = 1, .proves = WGNN_PATH_SUBGROUPS},
    {"GEMM on tensor cores", wgnn_check_gemm, "coopmat-64x64x32-32x32", .needs = TENSOR_CORES,
     .proves = WGNN_PATH_TENSOR_CORES},
    {"GEMM in registers", wgnn_check_gemm, "registers-64x64x32-32x32", .needs = LAYOUT,
     .proves = WGNN_PATH_FRAGMENT_LAYOUT},
    // If this one fails, the next takes the form that needs no layout.
    {"attention in registers", wgnn_check_attention, .rows = 40, .needs = LAYOUT, .proves = WGNN_PATH_FRAGMENT_LAYOUT},
    {"attention on tensor cores", wgnn_check_attention, .rows = 40, .needs = TENSOR_CORES,
     .proves = WGNN_PATH_TENSOR_CORES},
    {"weight gradient", wgnn_check_weight_gradient},
    {"weight gradient in f16", wgnn_check_weight_gradient, .needs = F16},
    {"depthwise weight gradient", wgnn_check_weight_gradient, "depthwise"},
    {"attention with wide heads in f16", wgnn_check_attention, .rows = 40, .features = 72, .needs = F16},
    {"rotary embedding", wgnn_check_rotary},
    {"sampling", wgnn_check_sampling},
    {"LSTM", wgnn_check_lstm},
    {"non-maximum suppression", wgnn_check_suppression},
    {"sheaf energy", wgnn_check_sheaf},
    {"int8 on tensor cores", wgnn_check_int8, "registers-64x64x32-32x32", .needs = LAYOUT | WGNN_PATH_INT8,
     .proves = WGNN_PATH_INT8},
    {"int8 by dot products", wgnn_check_int8, "tiled-64x32x16-4x4", .needs = WGNN_PATH_INT8_DOTS,
     .proves = WGNN_PATH_INT8_DOTS},
    {0},
};

bool wgnn_check_applies(const wgnn_device *dev, const wgnn_check *check) {
    return (wgnn_fast_paths_on(wgnn_device_caps(dev)) & check->needs) == check->needs;
}

static const char *need_of(const wgnn_device *dev, const wgnn_check *check) {
    const uint32_t missing = check->needs & ~wgnn_fast_paths_on(wgnn_device_caps(dev));
    if (missing & WGNN_PATH_TENSOR_CORES) return "tensor cores";
    if (missing & WGNN_PATH_FRAGMENT_LAYOUT) return "tensor cores with a known fragment layout";
    if (missing & WGNN_PATH_INT8_DOTS) return "packed dot products";
    return missing & WGNN_PATH_INT8 ? "int8 tensor cores" : "f16";
}

wgnn_status wgnn_check_run(wgnn_device *dev, const wgnn_check *check, wgnn_error *err) {
    if (!wgnn_check_applies(dev, check)) return wgnn_fail(err, WGNN_UNSUPPORTED, "needs %s", need_of(dev, check));
    wgnn_fixture *f = NULL;
    wgnn_status st = wgnn_fixture_create(dev, &f, err);
    if (!st) st = check->add(f, check, err);
    if (!st) st = wgnn_fixture_verify(f, err);
    wgnn_fixture_free(f);
    return st;
}

const char *wgnn_selftest_name(size_t index) {
    return index < sizeof wgnn_checks / sizeof *wgnn_checks ? wgnn_checks[index].name : NULL;
}

wgnn_status wgnn_selftest_run(wgnn_device *dev, size_t index, wgnn_error *err) {
    if (!wgnn_selftest_name(index)) return wgnn_fail(err, WGNN_INVALID, "there is no check %zu", index);
    WGNN_TRY(wgnn_device_enter(dev, err));
    const wgnn_status st = wgnn_check_run(dev, &wgnn_checks[index], err);
    wgnn_device_leave(dev);
    return st;
}
