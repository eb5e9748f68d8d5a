// The interface between the GPU layer and its back ends. Nothing above src/gpu includes this.
#ifndef WGNN_GPU_BACKEND_H
#define WGNN_GPU_BACKEND_H

#include "base/memory.h"
#include "base/platform.h"
#include "gpu/budget.h"
#include "gpu/buffer.h"
#include "gpu/shader/template.h"
#include <stdatomic.h>

typedef enum wgnn_buffer_kind {
    WGNN_BUFFER_DEVICE,
    WGNN_BUFFER_IMPORTED,
    WGNN_BUFFER_UPLOAD,   // Host memory that the device reads.
    WGNN_BUFFER_DOWNLOAD, // Host memory that the device writes.
    WGNN_BUFFER_VIRTUAL,  // A plan's virtual buffer, which a back end never sees.
} wgnn_buffer_kind;

struct wgnn_buffer {
    wgnn_device *dev;
    wgnn_buffer_kind kind;
    size_t references;
    uint64_t size;
    void *handle;             // The back end's.
    uint64_t last_use;        // The number of the last submission that touches it.
    size_t port_uses;         // By recorded commands, which do not own it.
    struct wgnn_buffer *next; // In the device's list of retired buffers.
    int64_t filled;
    bool spoiled;
    bool constant;
    bool derived;    // A temporary whose writers so far read only constants.
    wgnn_key key;    // Names a constant's contents.
    wgnn_map *cache; // A map that lists this buffer under its key, without owning it.
};

typedef struct wgnn_pipeline {
    wgnn_shader shader;
    char label[WGNN_LABEL]; // Of the launch that it was made for.
    void *handle;           // The back end's; NULL until compiled.
    bool queued;            // For compilation.
    size_t users;           // Plans.
    uint64_t last_use;
} wgnn_pipeline;

typedef struct wgnn_binding {
    wgnn_buffer *buffer;
    uint64_t offset, bytes;
} wgnn_binding;

// The memory behind a binding, for a back end that is recording it.
wgnn_binding wgnn_binding_resolve(const wgnn_binding *binding);

typedef struct wgnn_dispatch {
    wgnn_pipeline *pipeline;
    wgnn_binding *bindings; // One for each of the shader's buffers, which start at binding 1.
    uint32_t *params;
    uint64_t params_offset; // In the program's parameter buffer, if they are too many to push.
    uint32_t grid[2];
    uint32_t code;
    uint32_t call;  // How often wgnn_plan_begin_call came before it.
    uint32_t watch; // 1 + the index of the binding where it reports an f16 overflow, or 0.
    bool barrier;   // It has to wait for the dispatches before it.
    bool one_way;   // As its launch.
    wgnn_effort effort;
    wgnn_timing about;
} wgnn_dispatch;

// Dispatches in the form in which a back end replays them, few enough for one submission.
typedef struct wgnn_program {
    const wgnn_dispatch *dispatches; // Gone by the time that it is freed.
    size_t count;
    wgnn_buffer *params;
    bool timed;
    void *handle; // The back end's.
} wgnn_program;

typedef struct wgnn_copy {
    wgnn_buffer *from, *to;
    uint64_t from_offset, to_offset, bytes;
} wgnn_copy;

typedef struct wgnn_candidate {
    wgnn_caps caps;
    // caps.adapter points at these only once the candidate has stopped moving.
    char name[256], driver[256], switched_off[384];
    uint64_t driver_version;
    uint32_t push_bytes;    // Parameters up to this size need no buffer.
    uint32_t int8_matrix_k; // For the caps, once the fragment layout is known.
    bool doubt_subgroups;   // Their size is to be tried before it is believed.
    void *handle;           // The back end's; lasts as long as the connection.
} wgnn_candidate;

// A back end's view of the system.
typedef struct wgnn_connection {
    const struct wgnn_backend_ops *ops;
    void *handle;
    WGNN_LIST(wgnn_candidate) candidates;
} wgnn_connection;

// Each function that frees also accepts what a failed creation left behind. Work runs in the order of submission,
// and nothing is freed while work that uses it is in flight. `copy` and `program_submit` add one to dev->submitted.
typedef struct wgnn_backend_ops {
    wgnn_backend id;
    bool exclusive_writes; // A dispatch may not bind a buffer as read-only and as writable.
    bool event_driven;     // Work is only seen to end while the host is waiting, so spinning is of no use.

    // Optional. Does the shader compiler's one-time work, on a thread of its own and with no device.
    void (*warm_up)(void *unused);
    wgnn_status (*connect)(wgnn_connection *c, wgnn_error *err);
    void (*disconnect)(wgnn_connection *c);
    wgnn_status (*open)(wgnn_device *dev, wgnn_error *err);                 // dev->self is the adapter.
    wgnn_status (*adopt)(wgnn_device *dev, void *foreign, wgnn_error *err); // Fills dev->self. Optional.
    void (*close)(wgnn_device *dev);
    // Brings dev->finished up to date, at least as to whether this submission has ended. Only this may block.
    wgnn_status (*poll)(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err);

    wgnn_status (*buffer_create)(wgnn_buffer *buffer, wgnn_error *err);
    wgnn_status (*buffer_import)(wgnn_buffer *buffer, void *foreign, wgnn_error *err); // Sets the size. Optional.
    void (*buffer_free)(wgnn_buffer *buffer);
    // The memory of a staging buffer whose last copy has ended. It lasts until the next copy.
    wgnn_status (*map)(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err);
    // The copies have at most one staging buffer among them. There may be none.
    wgnn_status (*copy)(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err);
    // Optional. An upload to an idle buffer that need not wait for work in flight. The next submission waits for it.
    wgnn_status (*copy_aside)(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err);

    // Sets the handle of each pipeline, or on failure of any number of them.
    wgnn_status (*compile)(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err);
    void (*pipeline_free)(wgnn_device *dev, wgnn_pipeline *pipeline);

    wgnn_status (*program_create)(wgnn_device *dev, wgnn_program *program, wgnn_error *err);
    wgnn_status (*program_submit)(wgnn_device *dev, const wgnn_program *program, wgnn_error *err);
    // Of a timed program that has ended: the milliseconds of each of its dispatches.
    wgnn_status (*program_times)(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err);
    void (*program_free)(wgnn_device *dev, wgnn_program *program);
} wgnn_backend_ops;

extern const wgnn_backend_ops wgnn_vulkan, wgnn_webgpu;

typedef struct wgnn_attached {
    const wgnn_attachment *kind;
    void *state;
} wgnn_attached;

struct wgnn_device {
    const wgnn_backend_ops *ops;
    wgnn_connection connection;
    wgnn_candidate self;
    void *handle; // The back end's.
    wgnn_mutex *mutex;
    int64_t process;
    bool holds_driver;
    atomic_size_t references;
    wgnn_text cache_folder; // Empty: no cache.
    uint64_t cache_limit;   // Bytes of each kind of entry. 0: no limit.
    bool baseline;          // The driver is asked for no optional feature and no raised limit.
    bool first_start;       // Shaders will have to be compiled as it opens.
    wgnn_thread *warming;   // Runs the back end's warm_up until the device is open.
    wgnn_budget budget;
    uint64_t memory_limit;  // 0: the driver's.
    uint64_t host_limit;    // For results, and for buffers too if they are in the host's memory.
    uint64_t mapping_limit; // See gpu/mappings.h. 0: none.
    uint64_t counters[WGNN_COUNTER_TRACES + 1];
    wgnn_map pipelines;
    wgnn_map constants; // Buffers that some plan holds, by their contents.
    wgnn_map scratch;   // Buffers that some plan keeps its temporaries in.
    size_t idle_pipelines;
    WGNN_LIST(struct wgnn_plan *) plans_with_ports;
    struct wgnn_staging *staging;
    // See gpu/submission.h.
    uint64_t submitted, finished, promised, last_program;
    struct wgnn_commands *unsent, *retired_commands;
    wgnn_buffer *retired_buffers;
    uint64_t retired_bytes;
    WGNN_LIST(wgnn_attached) attachments;
};

static inline bool wgnn_device_uses_host_memory(const wgnn_device *dev) {
    const wgnn_adapter_kind kind = dev->self.caps.adapter.kind;
    return kind == WGNN_ADAPTER_SOFTWARE || kind == WGNN_ADAPTER_INTEGRATED;
}

#endif
