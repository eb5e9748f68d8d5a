#include "gpu/mappings.h"
#include "gpu/submission.h"
#include <inttypes.h>

static _Atomic uint64_t in_use;

static bool reserve(uint64_t count, uint64_t limit) {
    uint64_t used = atomic_load(&in_use);
    while (used + count <= limit)
        if (atomic_compare_exchange_weak(&in_use, &used, used + count)) return true;
    return false;
}

wgnn_status wgnn_mappings_take(wgnn_device *dev, size_t dispatches, size_t *taken, wgnn_error *err) {
    *taken = 0;
    if (!dev->mapping_limit) return WGNN_OK;
    // Those that only wait for their last work come back first, and then those of cached plans.
    for (int attempt = 0; !reserve(dispatches, dev->mapping_limit); attempt++) {
        if (attempt == 1) wgnn_device_reclaim(dev);
        WGNN_TRY(wgnn_device_drain(dev, err));
        if (attempt == 2)
            return wgnn_fail(err, WGNN_OUT_OF_MEMORY,
                             "a plan of %zu dispatches, with %" PRIu64 " in other plans, is over the limit of %" PRIu64
                             " on software adapters; it follows from the system's vm.max_map_count",
                             dispatches, atomic_load(&in_use), dev->mapping_limit);
    }
    *taken = dispatches;
    return WGNN_OK;
}

void wgnn_mappings_give_back(size_t taken) { atomic_fetch_sub(&in_use, taken); }
