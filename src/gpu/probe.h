// Small shaders that find out what a driver does not say.
#ifndef WGNN_GPU_PROBE_H
#define WGNN_GPU_PROBE_H

#include "gpu/device.h"

// Checks two things on which drivers give wrong results without a word. Older lavapipes stop a shader's loops after
// 65535 iterations in all, and are refused. A driver whose subgroups are not of the size that it reports has them left
// unused.
wgnn_status wgnn_probe_driver(wgnn_device *dev, wgnn_error *err);
// Operations a second in pure arithmetic, timed for some milliseconds. Delays can only make it lower.
wgnn_status wgnn_probe_speed(wgnn_device *dev, double *speed, wgnn_error *err);

#endif
