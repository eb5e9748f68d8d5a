// The staging memory behind wgnn_buffer_write and wgnn_buffers_read.
#ifndef WGNN_GPU_TRANSFER_H
#define WGNN_GPU_TRANSFER_H

#include "gpu/backend.h"

// Submits the writes that are still gathering. Anything else that submits work calls this first.
wgnn_status wgnn_staging_flush(wgnn_device *dev, wgnn_error *err);
void wgnn_staging_free(wgnn_device *dev);

// As wgnn_buffer_create, for any kind that has memory.
wgnn_status wgnn_buffer_allocate(wgnn_device *dev, wgnn_buffer_kind kind, uint64_t bytes, wgnn_buffer **out,
                                 wgnn_error *err);

#endif
