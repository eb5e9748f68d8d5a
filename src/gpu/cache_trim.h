// Keeping a folder of the cache within its limit.
#ifndef WGNN_GPU_CACHE_TRIM_H
#define WGNN_GPU_CACHE_TRIM_H

#include "base/map.h"

// Call this after storing an entry of `bytes` under `key`. Now and then it removes the entries that have gone unused
// for longest. It never removes a file that is not named like an entry.
void wgnn_cache_trim(const char *folder, uint64_t limit, wgnn_key key, size_t bytes);

#endif
