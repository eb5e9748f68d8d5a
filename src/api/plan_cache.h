// The plans of a device's most recent calls, so that repeating a call only replays it.
#ifndef WGNN_API_PLAN_CACHE_H
#define WGNN_API_PLAN_CACHE_H

#include "gpu/plan.h"
#include "wgnn/tensor.h"

enum { WGNN_CACHED_PLANS = 512, WGNN_CALL_TENSORS = 26 };

// What tells one call from another. The key covers the tensors' addresses.
typedef struct wgnn_call_identity {
    wgnn_key key;
    wgnn_tensor *tensors[WGNN_CALL_TENSORS]; // May be NULL.
} wgnn_call_identity;

wgnn_plan *wgnn_plan_cache_find(wgnn_device *dev, wgnn_key key); // NULL if there is none.
// The cache owns the plan, unless this fails.
wgnn_status wgnn_plan_cache_add(wgnn_device *dev, const wgnn_call_identity *call, wgnn_plan *plan, wgnn_error *err);
// Drops the plans that use the tensor. All of them go by themselves when device memory is short.
void wgnn_plan_cache_purge(wgnn_device *dev, const wgnn_tensor *tensor);

#endif
