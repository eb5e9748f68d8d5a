#include "support/idle_backend.h"
#include "gpu/backend.h"
#include "support/fuzz.h"
#include <string.h>

enum { MOST_BYTES_AT_WORK = 4 << 20 };

static char token; // A handle for what has no state.

static wgnn_status connect(wgnn_connection *c, wgnn_error *err) {
    static const wgnn_caps all[IDLE_ADAPTERS] = {
        {.adapter = {.has_f16 = 1,
                     .subgroup_size = 32,
                     .matrix_m = 16,
                     .matrix_n = 16,
                     .matrix_k = 16,
                     .workgroup_bytes = 48 << 10,
                     .max_tensor_bytes = UINT32_MAX - 15},
         .workgroup_threads = 1024,
         .bindings = WGNN_MAX_BINDINGS,
         .unit_shared_bytes = 200000},
        {.adapter = {.has_f16 = 1, .subgroup_size = 8, .workgroup_bytes = 32 << 10, .max_tensor_bytes = 128 << 20},
         .workgroup_threads = 1024,
         .bindings = WGNN_MAX_BINDINGS,
         .compute_units = 4},
        {.adapter = {.workgroup_bytes = 16 << 10, .max_tensor_bytes = 128 << 20},
         .workgroup_threads = 256,
         .bindings = 8},
    };
    for (int i = 0; i < IDLE_ADAPTERS; i++) {
        wgnn_candidate candidate = {.caps = all[i], .push_bytes = i == 2 ? 0 : 256};
        candidate.caps.adapter.kind = WGNN_ADAPTER_DISCRETE;
        snprintf(candidate.name, sizeof candidate.name, "idle %d", i);
        if (!WGNN_LIST_PUSH(c->candidates, candidate)) return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

static void disconnect(wgnn_connection *c) { (void)c; }

static wgnn_status succeed(wgnn_device *dev, wgnn_error *err) {
    (void)err;
    dev->handle = &token;
    return WGNN_OK;
}

static void close_device(wgnn_device *dev) { REQUIRE(dev->counters[WGNN_COUNTER_BYTES] == 0); }

static wgnn_status buffer_create(wgnn_buffer *buffer, wgnn_error *err) {
    buffer->handle = wgnn_alloc(buffer->kind == WGNN_BUFFER_DEVICE ? 1 : buffer->size, 1);
    return buffer->handle ? WGNN_OK : wgnn_fail_memory(err);
}

static void buffer_free(wgnn_buffer *buffer) { wgnn_free(buffer->handle); }

static wgnn_status map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err) {
    (void)err;
    *data = buffer->handle;
    return WGNN_OK;
}

static wgnn_status poll_device(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    (void)block, (void)err;
    if (dev->finished < submission) dev->finished = submission;
    return WGNN_OK;
}

static bool is_inside(const wgnn_buffer *buffer, uint64_t offset, uint64_t bytes) {
    return buffer && bytes && offset % 4 == 0 && bytes % 4 == 0 && offset < buffer->size &&
           bytes <= buffer->size - offset;
}

static wgnn_status start_work(wgnn_device *dev, wgnn_error *err) {
    if (dev->counters[WGNN_COUNTER_BYTES] > MOST_BYTES_AT_WORK)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the idle device runs nothing this large");
    dev->submitted++;
    return WGNN_OK;
}

static wgnn_status copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    for (const wgnn_copy *c = copies; count && c < copies + count; c++)
        REQUIRE(is_inside(c->from, c->from_offset, c->bytes) && is_inside(c->to, c->to_offset, c->bytes));
    if (!count) return dev->submitted++, WGNN_OK;
    return start_work(dev, err);
}

static wgnn_status compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    (void)dev, (void)err;
    for (size_t i = 0; i < count; i++) pipelines[i]->handle = &token;
    return WGNN_OK;
}

static void pipeline_free(wgnn_device *dev, wgnn_pipeline *pipeline) { (void)dev, (void)pipeline; }

// Checks what a driver would take on trust.
static wgnn_status program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err) {
    (void)err;
    for (const wgnn_dispatch *d = program->dispatches; d < program->dispatches + program->count; d++) {
        REQUIRE(d->pipeline->handle && d->grid[0] - 1 < 65535 && d->grid[1] - 1 < 65535);
        for (size_t i = 0; i < d->pipeline->shader.buffer_count; i++) {
            const wgnn_binding resolved = wgnn_binding_resolve(&d->bindings[i]), *b = &resolved;
            REQUIRE(b->bytes == d->bindings[i].bytes);
            REQUIRE(is_inside(b->buffer, b->offset, b->bytes) && b->buffer->kind == WGNN_BUFFER_DEVICE);
            REQUIRE(b->offset % WGNN_BINDING_ALIGN == 0 && b->bytes <= dev->self.caps.adapter.max_tensor_bytes);
        }
    }
    program->handle = &token;
    return WGNN_OK;
}

static wgnn_status program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    (void)program;
    return start_work(dev, err);
}

static void program_free(wgnn_device *dev, wgnn_program *program) { (void)dev, (void)program; }

#define IDLE_OPS                                                                                                       \
    .connect = connect, .disconnect = disconnect, .open = succeed, .close = close_device, .poll = poll_device,         \
    .buffer_create = buffer_create, .buffer_free = buffer_free, .map = map, .copy = copy, .compile = compile,          \
    .pipeline_free = pipeline_free, .program_create = program_create, .program_submit = program_submit,                \
    .program_free = program_free

const wgnn_backend_ops wgnn_vulkan = {.id = WGNN_BACKEND_VULKAN, IDLE_OPS};
const wgnn_backend_ops wgnn_webgpu = {.id = WGNN_BACKEND_WEBGPU, .exclusive_writes = true, IDLE_OPS};

wgnn_device *idle_device_open(int adapter, const char *cache_dir) {
    const char name[] = {(char)('0' + adapter), 0};
    const bool webgpu = WGNN_WEBGPU && (adapter == 2 || !WGNN_VULKAN);
    wgnn_device *dev = NULL;
    REQUIRE(!wgnn_device_create(WGNN_DEVICE_DESC(.adapter = name, .cache_dir = cache_dir,
                                                 .backend = webgpu ? WGNN_BACKEND_WEBGPU : WGNN_BACKEND_VULKAN),
                                NULL, &dev, NULL));
    // Only now, since a software adapter has to compute something in order to open.
    if (adapter == 1) dev->self.caps.adapter.kind = WGNN_ADAPTER_SOFTWARE;
    return dev;
}
