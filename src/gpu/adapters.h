// Finding the adapters of each back end, and choosing one.
#ifndef WGNN_GPU_ADAPTERS_H
#define WGNN_GPU_ADAPTERS_H

#include "gpu/backend.h"

// Connects the device to a back end and sets dev->ops and dev->self, as the descriptor and the environment ask.
wgnn_status wgnn_adapter_choose(wgnn_device *dev, const wgnn_device_desc *desc, wgnn_error *err);
void wgnn_connection_close(wgnn_connection *c);
// Points the public description at the candidate's own strings.
void wgnn_candidate_settle(wgnn_candidate *c);

// The back end, or NULL if this build lacks it.
const wgnn_backend_ops *wgnn_backend_find(wgnn_backend id);

#endif
