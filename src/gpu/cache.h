// Files in the cache folder. A missing, damaged or unwritable one costs time and nothing else.
#ifndef WGNN_GPU_CACHE_H
#define WGNN_GPU_CACHE_H

#include "gpu/device.h"

// An entry is found by its kind, which is a subfolder, and its key. The device and the driver are part of every key.
// Any thread may call these, and processes may share the folder.

// Returns the contents, to be released with wgnn_free, or NULL.
void *wgnn_cache_load(const wgnn_device *dev, const char *kind, wgnn_key key, size_t *bytes);
bool wgnn_cache_store(const wgnn_device *dev, const char *kind, wgnn_key key, const void *data, size_t bytes);
// Whether any device has stored an entry of this kind. It needs only the device's cache folder.
bool wgnn_cache_has_any(const wgnn_device *dev, const char *kind);

#endif
