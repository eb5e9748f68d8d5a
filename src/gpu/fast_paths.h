// The optional features that kernels use where a device has them, and switching them off.
#ifndef WGNN_GPU_FAST_PATHS_H
#define WGNN_GPU_FAST_PATHS_H

#include "gpu/device.h"

// A set of them is these bits. Each builds only on those before it.
typedef enum wgnn_fast_path {
    WGNN_PATH_F16 = 1,
    WGNN_PATH_SUBGROUPS = 2,
    WGNN_PATH_TENSOR_CORES = 4,
    WGNN_PATH_FRAGMENT_LAYOUT = 8,
    WGNN_PATH_INT8 = 16,
    WGNN_PATH_INT8_DOTS = 32,
} wgnn_fast_path;

uint32_t wgnn_fast_paths_on(const wgnn_caps *caps);
// Switches off a path that is on, and those that build on it. The adapter's `switched_off` gets the reason.
void wgnn_fast_path_switch_off(wgnn_device *dev, wgnn_fast_path path, const char *reason);
// The same for each path that WGNN_DISABLE names.
wgnn_status wgnn_fast_paths_obey_environment(wgnn_device *dev, wgnn_error *err);

// Whether a failure says nothing about the path that was being tried.
static inline bool wgnn_is_no_verdict(wgnn_status st) { return st == WGNN_OUT_OF_MEMORY || st == WGNN_DEVICE_LOST; }

#endif
