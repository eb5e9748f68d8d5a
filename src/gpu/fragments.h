// Finding out which lane of a subgroup holds which element of a fragment. Vulkan leaves that open.
#ifndef WGNN_GPU_FRAGMENTS_H
#define WGNN_GPU_FRAGMENTS_H

#include "gpu/device.h"

// Fills in the device's wgnn_fragment_layout, if it is of that form and a product built on it comes out right.
wgnn_status wgnn_probe_fragments(wgnn_device *dev, wgnn_error *err);

#endif
