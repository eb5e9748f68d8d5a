// Small shaders that find out what a driver does not say.
#ifndef WGNN_GPU_PROBE_H
#define WGNN_GPU_PROBE_H

#include "gpu/device.h"

// Fails on older lavapipes, which silently stop a shader's loops after 65535 trips in all.
wgnn_status wgnn_probe_loops(wgnn_device *dev, wgnn_error *err);
// Operations a second in pure arithmetic, timed for some milliseconds. Delays can only make it lower.
wgnn_status wgnn_probe_speed(wgnn_device *dev, double *speed, wgnn_error *err);

#endif
