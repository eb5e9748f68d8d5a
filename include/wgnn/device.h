// Finding and opening a GPU.
#ifndef WGNN_DEVICE_H
#define WGNN_DEVICE_H

#include "wgnn/core.h"

#ifdef __cplusplus
extern "C" {
#endif

// Any thread may use a device and the objects made on it; their calls take turns.
typedef struct wgnn_device wgnn_device;

typedef enum wgnn_backend {
    WGNN_BACKEND_DEFAULT = 0, // The WGNN_BACKEND variable if set, else Vulkan where it works, else WebGPU.
    WGNN_BACKEND_VULKAN = 1,
    WGNN_BACKEND_WEBGPU = 2,
} wgnn_backend;

typedef enum wgnn_adapter_kind {
    WGNN_ADAPTER_OTHER = 0,
    WGNN_ADAPTER_DISCRETE = 1,
    WGNN_ADAPTER_INTEGRATED = 2,
    WGNN_ADAPTER_SOFTWARE = 3, // Runs on the CPU, slowly.
} wgnn_adapter_kind;

// One GPU as one back end sees it. The library owns it, and may append fields.
typedef struct wgnn_adapter {
    const char *name;
    const char *driver;
    wgnn_backend backend;
    wgnn_adapter_kind kind;
    uint32_t index; // Among the adapters of its back end, best first.
    uint32_t vendor_id, device_id;
    uint32_t has_f16;
    uint32_t has_timestamps;
    uint32_t subgroup_size;                // 0: subgroups are not used.
    uint32_t matrix_m, matrix_n, matrix_k; // The f16 fragment of tensor cores; 0 without them.
    uint32_t workgroup_bytes;
    uint64_t max_tensor_bytes;
    // Fast paths that the driver offers and wgnn leaves unused, as "path: reason; path: reason", or "". Only an open
    // device's adapter accounts for WGNN_DISABLE, and for the paths that have failed their proof.
    const char *switched_off;
} wgnn_adapter;

typedef struct wgnn_adapters wgnn_adapters;

// Lists the adapters of one back end, or with WGNN_BACKEND_DEFAULT of all. Fails with WGNN_NO_DEVICE if there is none.
WGNN_API wgnn_status wgnn_adapters_list(wgnn_backend backend, wgnn_adapters **out, wgnn_error *err);
WGNN_API size_t wgnn_adapters_count(const wgnn_adapters *list);
WGNN_API const wgnn_adapter *wgnn_adapters_get(const wgnn_adapters *list, size_t index); // NULL past the end.
WGNN_API void wgnn_adapters_free(wgnn_adapters *list);

typedef struct wgnn_device_desc {
    size_t struct_size;  // Set by WGNN_DEVICE_DESC.
    const char *adapter; // An index ("1") or part of a name ("nvidia"). NULL: the WGNN_DEVICE variable, else the best.
    const char *cache_dir; // For shaders and tuning. NULL: WGNN_CACHE_DIR, else the user's cache folder. "": no cache.
    void *webgpu_device;   // An application's own WGPUDevice, from the wgpu-native that wgnn is linked to.
    // Bytes of device memory past which calls fail with WGNN_OUT_OF_MEMORY. 0: the driver's, or for a software or
    // integrated adapter three quarters of the host's memory.
    uint64_t memory_limit;
    wgnn_backend backend;
    uint32_t baseline; // Keep to WebGPU's default limits and no optional feature. WGNN_BASELINE=1 does the same.
} wgnn_device_desc;
#define WGNN_DEVICE_DESC(...) WGNN_DESC(wgnn_device_desc, __VA_ARGS__)

// desc may be NULL for the defaults. On failure *out is NULL.
WGNN_API wgnn_status wgnn_device_open(const wgnn_device_desc *desc, wgnn_device **out, wgnn_error *err);
// Objects made on the device keep it alive, so they can be freed before or after this call.
WGNN_API void wgnn_device_close(wgnn_device *dev);
WGNN_API const wgnn_adapter *wgnn_device_adapter(const wgnn_device *dev);
// Returns when all work submitted so far has finished.
WGNN_API wgnn_status wgnn_device_wait(wgnn_device *dev, wgnn_error *err);

// How convolutions and matrix products get their algorithm and tiles, when they are first planned for a shape.
typedef enum wgnn_tuning {
    WGNN_TUNING_STORED = 0,  // By an earlier measurement in the cache folder, else by the built-in rule.
    WGNN_TUNING_MEASURE = 1, // Time the candidates where nothing is stored, and store the winners. This takes seconds.
    WGNN_TUNING_OFF = 2,     // By the built-in rule alone.
} wgnn_tuning;
// Until this is called, the WGNN_TUNING variable ("measure" or "off") decides. Plans made already stay as they are.
WGNN_API wgnn_status wgnn_device_set_tuning(wgnn_device *dev, wgnn_tuning mode, wgnn_error *err);

typedef enum wgnn_counter {
    WGNN_COUNTER_BYTES = 0,        // Device memory in live buffers.
    WGNN_COUNTER_PEAK_BYTES = 1,   // The most that has been.
    WGNN_COUNTER_HELD_BYTES = 2,   // Device memory taken from the driver, gaps included. On WebGPU, the same as BYTES.
    WGNN_COUNTER_PIPELINES = 3,    // Shaders compiled or loaded from the disk cache.
    WGNN_COUNTER_BUFFERS = 4,      // Buffers ever created.
    WGNN_COUNTER_READBACKS = 5,    // Reads of device memory by the host.
    WGNN_COUNTER_TUNED = 6,        // Operations whose variants were timed.
    WGNN_COUNTER_TUNED_STORED = 7, // Those whose winner is in the cache folder.
    WGNN_COUNTER_TRACES = 8,       // Times that a model was traced, because a run lacked a plan.
} wgnn_counter;
WGNN_API uint64_t wgnn_device_counter(wgnn_device *dev, wgnn_counter counter);

WGNN_API const char *wgnn_backend_name(wgnn_backend backend); // "vulkan", "webgpu" or "default".

#ifdef __cplusplus
}
#endif
#endif
