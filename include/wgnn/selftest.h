// Checking a device's kernels against known answers.
#ifndef WGNN_SELFTEST_H
#define WGNN_SELFTEST_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

// The checks, such as "GEMM on tensor cores"; NULL past the last. Their names and order may change between versions.
WGNN_API const char *wgnn_selftest_name(size_t index);
// Runs one, and compares its results with the host's in float64. A wrong result is WGNN_INTERNAL, and a check of a
// feature that the device lacks is WGNN_UNSUPPORTED.
WGNN_API wgnn_status wgnn_selftest_run(wgnn_device *dev, size_t index, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
