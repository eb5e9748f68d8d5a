// Lavapipe maps a range of memory for each dispatch of a finished plan, and crashes once the system refuses one. The
// system's limit is for the process, so all its software adapters share one count.
#ifndef WGNN_GPU_MAPPINGS_H
#define WGNN_GPU_MAPPINGS_H

#include "gpu/device.h"

// *taken is what has to be given back: 0 after a failure, and on other adapters.
wgnn_status wgnn_mappings_take(wgnn_device *dev, size_t dispatches, size_t *taken, wgnn_error *err);
void wgnn_mappings_give_back(size_t taken);

#endif
