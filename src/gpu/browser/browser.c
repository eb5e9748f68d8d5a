// The back end over a page's WebGPU, which takes the place of wgpu-native's in the browser's build. The objects live in
// web/src/gpu.ts, and a handle here is a number in its table. An import whose name starts with "wait" may suspend the
// whole call. Sizes and submission numbers cross as doubles.
//
// Staging memory is in the heap: an upload is a writeBuffer from it, and a download is copied there once it is mapped.
#include "base/shape.h"
#include "gpu/backend.h"

#define IMPORT(name) __attribute__((import_module("gpu"), import_name(name)))

typedef struct facts {
    double kind, vendor_id, has_f16, has_timestamps, subgroup_size;
    double workgroup_bytes, max_tensor_bytes, workgroup_threads, bindings;
} facts;

typedef struct range {
    double buffer, offset, bytes;
} range;

IMPORT("describe") void host_describe(facts *out, char *name, char *driver, size_t room);
IMPORT("waitPoll") wgnn_status host_poll(double submission, bool block, double *finished, wgnn_error *err);
IMPORT("waitBuffer") wgnn_status host_buffer(double bytes, bool download, void **out, wgnn_error *err);
IMPORT("sizeOf") double host_size_of(void *buffer);
IMPORT("free") void host_free(void *handle);
IMPORT("write") wgnn_status host_write(void *to, double offset, const void *data, double bytes, wgnn_error *err);
IMPORT("copy")
wgnn_status host_copy(void *from, double from_offset, void *to, double to_offset, double bytes, wgnn_error *err);
IMPORT("submitCopies") wgnn_status host_submit_copies(void *download, double bytes, wgnn_error *err);
IMPORT("read") wgnn_status host_read(void *download, void *to, wgnn_error *err);
IMPORT("compile")
void *host_compile(const char *name, const char *source, size_t buffers, uint32_t writable, bool uses_subgroups);
IMPORT("waitCompiled") wgnn_status host_compiled(wgnn_error *err);
IMPORT("program") void *host_program(bool timed);
IMPORT("dispatch")
void host_dispatch(void *program, void *pipeline, const range *at, size_t count, uint32_t x, uint32_t y);
IMPORT("submitProgram") wgnn_status host_submit_program(void *program, wgnn_error *err);
IMPORT("times") wgnn_status host_times(void *program, double *ms, wgnn_error *err);

typedef struct staging {
    void *download; // The GPUBuffer, unless it is for uploads.
    uint8_t memory[];
} staging;

static bool is_staging(const wgnn_buffer *b) {
    return b->kind == WGNN_BUFFER_UPLOAD || b->kind == WGNN_BUFFER_DOWNLOAD;
}

static wgnn_status adopt(wgnn_device *dev, void *foreign, wgnn_error *err) {
    facts f;
    host_describe(&f, dev->self.name, dev->self.driver, sizeof dev->self.name);
    dev->handle = foreign;
    dev->self.doubt_subgroups = true;
    dev->self.caps = (wgnn_caps){.adapter = {.backend = WGNN_BACKEND_WEBGPU,
                                             .kind = (wgnn_adapter_kind)f.kind,
                                             .vendor_id = (uint32_t)f.vendor_id,
                                             .has_f16 = (uint32_t)f.has_f16,
                                             .has_timestamps = (uint32_t)f.has_timestamps,
                                             .subgroup_size = (uint32_t)f.subgroup_size,
                                             .workgroup_bytes = (uint32_t)f.workgroup_bytes,
                                             .max_tensor_bytes = (uint64_t)f.max_tensor_bytes / 16 * 16},
                                 .workgroup_threads = (uint32_t)f.workgroup_threads,
                                 .bindings = (uint32_t)wgnn_min((int64_t)f.bindings, WGNN_MAX_BINDINGS)};
    return WGNN_OK;
}

static void close_device(wgnn_device *dev) {} // The GPUDevice is shared, and outlives us.

static wgnn_status poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    double finished = 0;
    WGNN_TRY(host_poll((double)submission, block, &finished, err));
    dev->finished = (uint64_t)finished;
    return WGNN_OK;
}

static wgnn_status buffer_create(wgnn_buffer *b, wgnn_error *err) {
    if (!is_staging(b)) return host_buffer((double)b->size, false, &b->handle, err);
    staging *s = b->handle = wgnn_alloc_raw(sizeof *s + (size_t)b->size);
    if (!s) return wgnn_fail_memory(err);
    s->download = NULL;
    return b->kind == WGNN_BUFFER_DOWNLOAD ? host_buffer((double)b->size, true, &s->download, err) : WGNN_OK;
}

static wgnn_status buffer_import(wgnn_buffer *b, void *foreign, wgnn_error *err) {
    b->handle = foreign;
    b->size = (uint64_t)host_size_of(foreign);
    return WGNN_OK;
}

static void buffer_free(wgnn_buffer *b) {
    if (!b->handle) return;
    host_free(is_staging(b) ? ((staging *)b->handle)->download : b->handle);
    if (is_staging(b)) wgnn_free(b->handle);
}

static wgnn_status map(wgnn_buffer *b, uint8_t **data, wgnn_error *err) {
    staging *s = b->handle;
    *data = s->memory;
    return s->download ? host_read(s->download, s->memory, err) : WGNN_OK;
}

static wgnn_status copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    void *download = NULL;
    int64_t downloaded = 0;
    for (const wgnn_copy *c = copies; c < copies + count; c++) {
        void *to = c->to->handle;
        if (is_staging(c->to)) {
            to = download = ((staging *)to)->download;
            downloaded = wgnn_max(downloaded, (int64_t)(c->to_offset + c->bytes));
        }
        const double at = (double)c->to_offset, bytes = (double)c->bytes;
        WGNN_TRY(is_staging(c->from)
                     ? host_write(to, at, ((staging *)c->from->handle)->memory + c->from_offset, bytes, err)
                     : host_copy(c->from->handle, (double)c->from_offset, to, at, bytes, err));
    }
    WGNN_TRY(host_submit_copies(download, (double)downloaded, err));
    dev->submitted++;
    return WGNN_OK;
}

static void pipeline_free(wgnn_device *dev, wgnn_pipeline *pipeline) {
    host_free(pipeline->handle);
    pipeline->handle = NULL;
}

// All are started before any is waited for, so that the browser compiles them side by side.
static wgnn_status compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    for (size_t i = 0; i < count; i++) {
        const wgnn_shader *s = &pipelines[i]->shader;
        uint32_t writable = 0;
        for (size_t b = 0; b < s->buffer_count; b++) writable |= (uint32_t)s->buffers[b].writable << b;
        pipelines[i]->handle = host_compile(s->name, s->source.data, s->buffer_count, writable, s->uses_subgroups);
    }
    const wgnn_status st = host_compiled(err);
    for (size_t i = 0; st && i < count; i++) pipeline_free(dev, pipelines[i]);
    return st;
}

static wgnn_status program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err) {
    program->handle = host_program(program->timed);
    for (const wgnn_dispatch *d = program->dispatches; d < program->dispatches + program->count; d++) {
        const wgnn_shader *shader = &d->pipeline->shader;
        range ranges[WGNN_MAX_BINDINGS + 1];
        for (size_t i = 0; i <= shader->buffer_count; i++) {
            const wgnn_binding b = i ? wgnn_binding_resolve(&d->bindings[i - 1])
                                     : (wgnn_binding){program->params, d->params_offset, shader->param_bytes};
            ranges[i] = (range){(double)(uintptr_t)b.buffer->handle, (double)b.offset, (double)b.bytes};
        }
        host_dispatch(program->handle, d->pipeline->handle, ranges, shader->buffer_count + 1, d->grid[0], d->grid[1]);
    }
    return WGNN_OK;
}

static wgnn_status program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    WGNN_TRY(host_submit_program(program->handle, err));
    dev->submitted++;
    return WGNN_OK;
}

static wgnn_status program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err) {
    return host_times(program->handle, ms, err);
}

static void program_free(wgnn_device *dev, wgnn_program *program) { host_free(program->handle); }

// JavaScript chooses the adapter, so a device is always adopted.
const wgnn_backend_ops wgnn_webgpu = {
    .id = WGNN_BACKEND_WEBGPU,
    .exclusive_writes = true,
    .event_driven = true,
    .adopt = adopt,
    .close = close_device,
    .poll = poll,
    .buffer_create = buffer_create,
    .buffer_import = buffer_import,
    .buffer_free = buffer_free,
    .map = map,
    .copy = copy,
    .compile = compile,
    .pipeline_free = pipeline_free,
    .program_create = program_create,
    .program_submit = program_submit,
    .program_times = program_times,
    .program_free = program_free,
};
