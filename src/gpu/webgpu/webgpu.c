// The WebGPU back end. wgpu-native aborts the process on many faults, so every call is in this file, where:
//  - creation and encoding happen inside an error scope, and nothing is submitted after an error;
//  - objects are released, never destroyed, and never while NULL;
//  - only the functions that it really implements are called.
#include "base/shape.h"
#include "gpu/backend.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wgpu.h>

enum { WGPU_MAJOR_VERSION = 27, QUERIES_IN_A_SET = 4096 };

#define RELEASE(Type, object) ((object) ? wgpu##Type##Release(object) : (void)0)
#define TEXT(view) (int)((view).data ? (view).length : 0), (view).data ? (view).data : ""

typedef struct state {
    WGPUDevice device;
    WGPUQueue queue;
    wgnn_error fatal; // Once it is set, nothing more is submitted.
} state;

typedef struct pipeline {
    WGPUComputePipeline pipeline;
    WGPUBindGroupLayout layout;
} pipeline;

typedef struct recording {
    WGPUBindGroup *groups;
    WGPUQuerySet *queries;
    size_t query_sets;
    WGPUBuffer resolved, ticks;
} recording;

static void on_error(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message, void *caught,
                     void *unused) {
    (void)status, (void)unused;
    wgnn_error *e = caught;
    if (type == WGPUErrorType_NoError || e->status) return;
    wgnn_error_set(e, WGNN_INTERNAL, "%.*s", TEXT(message));
    // Exhausted memory and a lost device both arrive as validation errors.
    if (type == WGPUErrorType_OutOfMemory || strstr(e->message, "ot enough memory")) e->status = WGNN_OUT_OF_MEMORY;
    if (strstr(e->message, "evice is lost")) e->status = WGNN_DEVICE_LOST;
}

static void scope_begin(const state *s) {
    wgpuDevicePushErrorScope(s->device, WGPUErrorFilter_OutOfMemory);
    wgpuDevicePushErrorScope(s->device, WGPUErrorFilter_Validation);
}

static wgnn_status scope_end(state *s, const char *doing, wgnn_error *err) {
    wgnn_error caught;
    caught.status = WGNN_OK;
    const WGPUPopErrorScopeCallbackInfo info = {
        .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_error, .userdata1 = &caught};
    wgpuDevicePopErrorScope(s->device, info);
    wgpuDevicePopErrorScope(s->device, info);
    if (caught.status == WGNN_DEVICE_LOST && !s->fatal.status) s->fatal = caught;
    if (s->fatal.status) return wgnn_fail(err, WGNN_DEVICE_LOST, "the GPU was lost: %s", s->fatal.message);
    if (caught.status == WGNN_OUT_OF_MEMORY)
        return wgnn_fail(err, caught.status, "out of device memory while %s", doing);
    return caught.status ? wgnn_fail(err, caught.status, "WebGPU failed while %s: %s", doing, caught.message) : WGNN_OK;
}

static void on_uncaptured(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message, void *s, void *unused) {
    (void)device, (void)type, (void)unused;
    wgnn_error_set(&((state *)s)->fatal, WGNN_DEVICE_LOST, "%.*s", TEXT(message));
}

static void on_lost(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message, void *s,
                    void *unused) {
    (void)reason;
    on_uncaptured(device, WGPUErrorType_Unknown, message, s, unused);
}

static void describe_limits(const WGPULimits *limits, wgnn_caps *caps) {
    caps->adapter.workgroup_bytes = limits->maxComputeWorkgroupStorageSize;
    const uint64_t range = limits->maxStorageBufferBindingSize, size = limits->maxBufferSize;
    caps->adapter.max_tensor_bytes = (range < size ? range : size) / 16 * 16;
    caps->workgroup_threads =
        (uint32_t)wgnn_min(limits->maxComputeInvocationsPerWorkgroup, limits->maxComputeWorkgroupSizeX);
    caps->bindings = (uint32_t)wgnn_min(limits->maxStorageBuffersPerShaderStage, WGNN_MAX_BINDINGS);
}

static wgnn_candidate describe(WGPUAdapter adapter) {
    wgnn_candidate c = {.handle = adapter};
    WGPUAdapterInfo info = {0};
    WGPULimits limits = {0};
    wgpuAdapterGetInfo(adapter, &info);
    wgpuAdapterGetLimits(adapter, &limits);
    snprintf(c.name, sizeof c.name, "%.*s", TEXT(info.device));
    snprintf(c.driver, sizeof c.driver, "%.*s %.*s", TEXT(info.vendor), TEXT(info.description));
    const char *mesa = strstr(c.driver, "Mesa "); // The only version that decides anything.
    if (mesa) c.driver_version = strtoul(mesa + 5, NULL, 10);
    c.caps.adapter =
        (wgnn_adapter){.vendor_id = info.vendorID,
                       .device_id = info.deviceID,
                       .has_f16 = wgpuAdapterHasFeature(adapter, WGPUFeatureName_ShaderF16) & 1U,
                       .has_timestamps = wgpuAdapterHasFeature(adapter, WGPUFeatureName_TimestampQuery) & 1U};
    if (info.adapterType == WGPUAdapterType_DiscreteGPU) c.caps.adapter.kind = WGNN_ADAPTER_DISCRETE;
    if (info.adapterType == WGPUAdapterType_IntegratedGPU) c.caps.adapter.kind = WGNN_ADAPTER_INTEGRATED;
    if (info.adapterType == WGPUAdapterType_CPU) c.caps.adapter.kind = WGNN_ADAPTER_SOFTWARE;
    describe_limits(&limits, &c.caps);
    wgpuAdapterInfoFreeMembers(info);
    return c;
}

// Its structs and constants change from one major version to the next, and its file name does not.
static wgnn_status check_version(wgnn_error *err) {
    const uint32_t major = wgpuGetVersion() >> 24;
    if (major == WGPU_MAJOR_VERSION) return WGNN_OK;
    return wgnn_fail(err, WGNN_NO_DEVICE, "wgpu-native is version %u, not %d", major, WGPU_MAJOR_VERSION);
}

static wgnn_status webgpu_connect(wgnn_connection *c, wgnn_error *err) {
    WGNN_TRY(check_version(err));
    wgnn_vulkan_loader_symbol("vkGetInstanceProcAddr"); // wgpu then finds the same loader already open.
    // Not GL, to which a default instance would silently fall back.
    const WGPUInstanceBackend backends =
        WGPUInstanceBackend_Vulkan | WGPUInstanceBackend_Metal | WGPUInstanceBackend_DX12;
    const WGPUInstanceExtras extras = {.chain = {.sType = (WGPUSType)WGPUSType_InstanceExtras},
                                       .backends = backends,
                                       .flags = WGPUInstanceFlag_DiscardHalLabels};
    c->handle = wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain});
    if (!c->handle) return wgnn_fail(err, WGNN_NO_DEVICE, "WebGPU could not start");
    const WGPUInstanceEnumerateAdapterOptions options = {.backends = backends};
    const size_t room = wgpuInstanceEnumerateAdapters(c->handle, &options, NULL);
    WGPUAdapter *adapters = (WGPUAdapter *)wgnn_alloc(room, sizeof *adapters);
    const bool ready = adapters && wgnn_list_reserve((void *)&c->candidates.at, &c->candidates.capacity, room,
                                                     sizeof *c->candidates.at);
    if (ready && room) c->candidates.count = wgpuInstanceEnumerateAdapters(c->handle, &options, adapters);
    for (size_t i = 0; ready && i < c->candidates.count; i++) c->candidates.at[i] = describe(adapters[i]);
    wgnn_free((void *)adapters);
    return ready ? WGNN_OK : wgnn_fail_memory(err);
}

static void webgpu_disconnect(wgnn_connection *c) {
    for (size_t i = 0; i < c->candidates.count; i++) RELEASE(Adapter, c->candidates.at[i].handle);
    RELEASE(Instance, c->handle);
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *s,
                      void *unused) {
    if (status == WGPURequestDeviceStatus_Success) ((state *)s)->device = device;
    if (status != WGPURequestDeviceStatus_Success) on_uncaptured(NULL, WGPUErrorType_Unknown, message, s, unused);
}

static wgnn_status webgpu_open(wgnn_device *dev, wgnn_error *err) {
    state *s = wgnn_alloc(1, sizeof *s);
    if (!s) return wgnn_fail_memory(err);
    WGPULimits limits = {0};
    wgpuAdapterGetLimits(dev->self.handle, &limits);
    WGPUFeatureName features[2];
    WGPUDeviceDescriptor desc = {
        .requiredFeatures = features,
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_lost, .userdata1 = s},
        .uncapturedErrorCallbackInfo = {.callback = on_uncaptured, .userdata1 = s}};
    if (dev->self.caps.adapter.has_f16) features[desc.requiredFeatureCount++] = WGPUFeatureName_ShaderF16;
    if (dev->self.caps.adapter.has_timestamps) features[desc.requiredFeatureCount++] = WGPUFeatureName_TimestampQuery;
    wgpuAdapterRequestDevice(dev->self.handle, &desc,
                             (WGPURequestDeviceCallbackInfo){
                                 .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_device, .userdata1 = s});
    if (!s->device) {
        wgnn_error_set(err, WGNN_NO_DEVICE, "WebGPU cannot open %s: %s", dev->self.name, s->fatal.message);
        wgnn_free(s);
        return WGNN_NO_DEVICE;
    }
    s->queue = wgpuDeviceGetQueue(s->device);
    dev->handle = s;
    return WGNN_OK;
}

static wgnn_status webgpu_adopt(wgnn_device *dev, void *foreign, wgnn_error *err) {
    WGNN_TRY(check_version(err));
    state *s = dev->handle = wgnn_alloc(1, sizeof *s);
    if (!s) return wgnn_fail_memory(err);
    wgpuDeviceAddRef(foreign);
    *s = (state){.device = foreign, .queue = wgpuDeviceGetQueue(foreign)};
    dev->self = (wgnn_candidate){.name = "the application's WGPUDevice", .driver = "unknown"};
    dev->self.caps.adapter =
        (wgnn_adapter){.backend = WGNN_BACKEND_WEBGPU,
                       .has_f16 = wgpuDeviceHasFeature(s->device, WGPUFeatureName_ShaderF16) & 1U,
                       .has_timestamps = wgpuDeviceHasFeature(s->device, WGPUFeatureName_TimestampQuery) & 1U};
    WGPULimits limits = {0};
    wgpuDeviceGetLimits(s->device, &limits);
    describe_limits(&limits, &dev->self.caps);
    return WGNN_OK;
}

static void webgpu_close(wgnn_device *dev) {
    state *s = dev->handle;
    RELEASE(Queue, s->queue);
    RELEASE(Device, s->device);
    wgnn_free(s);
}

static wgnn_status check_alive(const state *s, wgnn_error *err) {
    return s->fatal.status ? wgnn_fail(err, WGNN_DEVICE_LOST, "the GPU was lost: %s", s->fatal.message) : WGNN_OK;
}

static wgnn_status webgpu_wait(wgnn_device *dev, wgnn_error *err) {
    const state *s = dev->handle;
    WGNN_TRY(check_alive(s, err));
    const double give_up = wgnn_polling_deadline(dev);
    bool idle = false;
    while (!idle && wgnn_seconds() < give_up)
        idle = wgpuDevicePoll(s->device, false, NULL) & 1U; // The rest is garbage.
    if (!idle) wgpuDevicePoll(s->device, true, NULL);
    return check_alive(s, err);
}

static WGPUBuffer create_buffer(const state *s, WGPUBufferUsage usage, uint64_t size) {
    return wgpuDeviceCreateBuffer(s->device, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

static wgnn_status webgpu_buffer_create(wgnn_buffer *buffer, wgnn_error *err) {
    state *s = buffer->dev->handle;
    WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    if (buffer->kind == WGNN_BUFFER_UPLOAD) usage = WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc;
    if (buffer->kind == WGNN_BUFFER_DOWNLOAD) usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst;
    scope_begin(s);
    buffer->handle = create_buffer(s, usage, buffer->size);
    return scope_end(s, "creating a buffer", err);
}

static wgnn_status webgpu_buffer_import(wgnn_buffer *buffer, void *foreign, wgnn_error *err) {
    if (!(wgpuBufferGetUsage(foreign) & WGPUBufferUsage_Storage))
        return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_Storage");
    wgpuBufferAddRef(foreign);
    buffer->handle = foreign;
    buffer->size = wgpuBufferGetSize(foreign);
    return WGNN_OK;
}

static void webgpu_buffer_free(wgnn_buffer *buffer) { RELEASE(Buffer, buffer->handle); }

// May be called on another thread that is polling an adopted device.
static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *outcome, void *unused) {
    (void)message, (void)unused;
    atomic_store((atomic_int *)outcome, status == WGPUMapAsyncStatus_Success ? 1 : -1);
}

// Waits for one submission, or with 0 for none in particular.
static wgnn_status map(wgnn_device *dev, WGPUBuffer buffer, WGPUMapMode mode, uint64_t submission, uint8_t **data,
                       wgnn_error *err) {
    state *s = dev->handle;
    WGNN_TRY(check_alive(s, err));
    const size_t size = (size_t)wgpuBufferGetSize(buffer);
    atomic_int outcome = 0;
    scope_begin(s);
    wgpuBufferMapAsync(buffer, mode, 0, size,
                       (WGPUBufferMapCallbackInfo){
                           .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = &outcome});
    const double give_up = wgnn_polling_deadline(dev);
    while (!atomic_load(&outcome) && wgnn_seconds() < give_up) wgpuDevicePoll(s->device, false, NULL);
    if (submission && !atomic_load(&outcome)) wgpuDevicePoll(s->device, true, &submission);
    while (!atomic_load(&outcome)) wgpuDevicePoll(s->device, false, NULL);
    WGNN_TRY(scope_end(s, "mapping a buffer", err));
    if (outcome < 0) return wgnn_fail(err, WGNN_DEVICE_LOST, "WebGPU could not map a buffer");
    *data = mode == WGPUMapMode_Write ? wgpuBufferGetMappedRange(buffer, 0, size)
                                      : (void *)wgpuBufferGetConstMappedRange(buffer, 0, size);
    return WGNN_OK;
}

static wgnn_status webgpu_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err) {
    const WGPUMapMode mode = buffer->kind == WGNN_BUFFER_UPLOAD ? WGPUMapMode_Write : WGPUMapMode_Read;
    return map(buffer->dev, buffer->handle, mode, buffer->last_use, data, err);
}

static void webgpu_unmap(wgnn_buffer *buffer) { wgpuBufferUnmap(buffer->handle); }

static WGPUCommandEncoder start_encoding(const state *s) {
    scope_begin(s);
    return wgpuDeviceCreateCommandEncoder(s->device, NULL);
}

static wgnn_status submit(state *s, WGPUCommandEncoder encoder, uint64_t *number, wgnn_error *err) {
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    const wgnn_status st = scope_end(s, "encoding commands", err);
    if (!st) *number = wgpuQueueSubmitForIndex(s->queue, 1, &commands);
    RELEASE(CommandBuffer, commands);
    RELEASE(CommandEncoder, encoder);
    return st;
}

static wgnn_status webgpu_copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, uint64_t *number,
                               wgnn_error *err) {
    for (const wgnn_copy *c = copies; c < copies + count; c++) { // An application's buffer may lack these.
        if (!(wgpuBufferGetUsage(c->from->handle) & WGPUBufferUsage_CopySrc))
            return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_CopySrc");
        if (!(wgpuBufferGetUsage(c->to->handle) & WGPUBufferUsage_CopyDst))
            return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_CopyDst");
    }
    WGPUCommandEncoder encoder = start_encoding(dev->handle);
    for (const wgnn_copy *c = copies; c < copies + count; c++)
        wgpuCommandEncoderCopyBufferToBuffer(encoder, c->from->handle, c->from_offset, c->to->handle, c->to_offset,
                                             c->bytes);
    return submit(dev->handle, encoder, number, err);
}

static void webgpu_pipeline_free(wgnn_device *dev, wgnn_pipeline *owner) {
    (void)dev;
    pipeline *p = owner->handle;
    if (p) RELEASE(ComputePipeline, p->pipeline);
    if (p) RELEASE(BindGroupLayout, p->layout);
    wgnn_free(p);
    owner->handle = NULL;
}

typedef struct batch {
    WGPUDevice device;
    wgnn_pipeline *const *pipelines;
} batch;

static void compile_one(void *context, size_t index) {
    const batch *b = context;
    const wgnn_shader *shader = &b->pipelines[index]->shader;
    pipeline *p = b->pipelines[index]->handle;
    // An automatic layout would leave out the bindings that the shader does not use.
    WGPUBindGroupLayoutEntry entries[WGNN_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= shader->buffer_count; i++) {
        entries[i] = (WGPUBindGroupLayoutEntry){
            .binding = i, .visibility = WGPUShaderStage_Compute, .buffer = {.type = WGPUBufferBindingType_Uniform}};
        if (i)
            entries[i].buffer.type =
                shader->buffers[i - 1].writable ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
    }
    p->layout = wgpuDeviceCreateBindGroupLayout(
        b->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = shader->buffer_count + 1, .entries = entries});
    WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(
        b->device, &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &p->layout});
    const WGPUShaderSourceWGSL source = {.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                                         .code = {shader->source.data, shader->source.length}};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(
        b->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain, .label = {shader->name, WGPU_STRLEN}});
    p->pipeline = wgpuDeviceCreateComputePipeline(
        b->device,
        &(WGPUComputePipelineDescriptor){.layout = layout, .compute = {.module = module, .entryPoint = {"main", 4}}});
    RELEASE(ShaderModule, module);
    RELEASE(PipelineLayout, layout);
}

// Error scopes belong to the device and not to a thread, so one covers the batch, which succeeds or fails as a whole.
static wgnn_status webgpu_compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    state *s = dev->handle;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; i < count && !st; i++) {
        pipelines[i]->handle = wgnn_alloc(1, sizeof(pipeline));
        if (!pipelines[i]->handle) st = wgnn_fail_memory(err);
    }
    if (!st) {
        scope_begin(s);
        wgnn_parallel(count, compile_one, &(batch){s->device, pipelines});
        st = scope_end(s, "compiling a shader", err);
    }
    for (size_t i = 0; i < count && st; i++) webgpu_pipeline_free(dev, pipelines[i]);
    return st;
}

static WGPUBindGroup bind(const state *s, const wgnn_program *program, const wgnn_dispatch *d) {
    const wgnn_shader *shader = &d->pipeline->shader;
    WGPUBindGroupEntry entries[WGNN_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= shader->buffer_count; i++) {
        const wgnn_binding b =
            i ? d->bindings[i - 1] : (wgnn_binding){program->params, d->params_offset, shader->param_bytes};
        entries[i] =
            (WGPUBindGroupEntry){.binding = i, .buffer = b.buffer->handle, .offset = b.offset, .size = b.bytes};
    }
    return wgpuDeviceCreateBindGroup(s->device,
                                     &(WGPUBindGroupDescriptor){.layout = ((pipeline *)d->pipeline->handle)->layout,
                                                                .entryCount = shader->buffer_count + 1,
                                                                .entries = entries});
}

static wgnn_status webgpu_program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err) {
    state *s = dev->handle;
    recording *r = program->handle = wgnn_alloc(1, sizeof *r);
    if (!r) return wgnn_fail_memory(err);
    const size_t sets = program->timed ? (size_t)wgnn_ceil_div(2 * (int64_t)program->count, QUERIES_IN_A_SET) : 0;
    r->groups = (WGPUBindGroup *)wgnn_alloc(program->count, sizeof *r->groups);
    r->queries = (WGPUQuerySet *)wgnn_alloc(sets, sizeof *r->queries);
    if (!r->groups || !r->queries) return wgnn_fail_memory(err);
    scope_begin(s);
    for (size_t i = 0; i < program->count; i++) r->groups[i] = bind(s, program, &program->dispatches[i]);
    for (; r->query_sets < sets; r->query_sets++)
        r->queries[r->query_sets] = wgpuDeviceCreateQuerySet(
            s->device, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = QUERIES_IN_A_SET});
    if (sets) {
        r->resolved = create_buffer(s, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, 16 * program->count);
        r->ticks = create_buffer(s, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, 16 * program->count);
    }
    return scope_end(s, "binding buffers", err);
}

static void encode_pass(WGPUCommandEncoder encoder, const wgnn_program *program, size_t first, size_t end,
                        const WGPUComputePassTimestampWrites *timestamps) {
    const recording *r = program->handle;
    WGPUComputePassEncoder pass =
        wgpuCommandEncoderBeginComputePass(encoder, &(WGPUComputePassDescriptor){.timestampWrites = timestamps});
    for (size_t i = first; i < end; i++) {
        const wgnn_dispatch *d = &program->dispatches[i];
        wgpuComputePassEncoderSetPipeline(pass, ((pipeline *)d->pipeline->handle)->pipeline);
        wgpuComputePassEncoderSetBindGroup(pass, 0, r->groups[i], 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(pass, d->grid[0], d->grid[1], 1);
    }
    wgpuComputePassEncoderEnd(pass);
    RELEASE(ComputePassEncoder, pass);
}

// Timestamps are written only at the two ends of a pass, so each dispatch gets its own.
static void encode_timed(WGPUCommandEncoder encoder, const wgnn_program *program) {
    const recording *r = program->handle;
    for (size_t i = 0; i < program->count; i++) {
        const uint32_t query = (uint32_t)(2 * i % QUERIES_IN_A_SET);
        encode_pass(encoder, program, i, i + 1,
                    &(WGPUComputePassTimestampWrites){r->queries[2 * i / QUERIES_IN_A_SET], query, query + 1});
    }
    for (size_t first = 0; first < 2 * program->count; first += QUERIES_IN_A_SET)
        wgpuCommandEncoderResolveQuerySet(encoder, r->queries[first / QUERIES_IN_A_SET], 0,
                                          (uint32_t)wgnn_min((int64_t)(2 * program->count - first), QUERIES_IN_A_SET),
                                          r->resolved, 8 * first);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, r->resolved, 0, r->ticks, 0, 16 * program->count);
}

static wgnn_status webgpu_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    // A run is encoded afresh each time. It goes in growing pieces, so that the GPU works while the rest is encoded.
    enum { FIRST_PIECE = 12, GROWTH = 4 };
    uint64_t number = 0;
    for (size_t first = 0, piece = FIRST_PIECE; first < program->count; piece *= GROWTH) {
        const size_t end = program->timed || program->count < first + 2 * piece ? program->count : first + piece;
        WGPUCommandEncoder encoder = start_encoding(dev->handle);
        if (program->timed) encode_timed(encoder, program);
        if (!program->timed) encode_pass(encoder, program, first, end, NULL);
        WGNN_TRY(submit(dev->handle, encoder, &number, err));
        first = end;
    }
    return WGNN_OK;
}

static wgnn_status webgpu_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err) {
    state *s = dev->handle;
    const recording *r = program->handle;
    uint8_t *data = NULL;
    WGNN_TRY(webgpu_wait(dev, err));
    WGNN_TRY(map(dev, r->ticks, WGPUMapMode_Read, 0, &data, err));
    const double tick_ms = wgpuQueueGetTimestampPeriod(s->queue) * 1e-6;
    for (size_t i = 0; i < program->count; i++) {
        uint64_t ticks[2];
        memcpy(ticks, data + i * sizeof ticks, sizeof ticks);
        ms[i] = ticks[1] > ticks[0] ? (double)(ticks[1] - ticks[0]) * tick_ms : 0;
    }
    wgpuBufferUnmap(r->ticks);
    return WGNN_OK;
}

static void webgpu_program_free(wgnn_device *dev, wgnn_program *program) {
    (void)dev;
    recording *r = program->handle;
    for (size_t i = 0; r->groups && i < program->count; i++) RELEASE(BindGroup, r->groups[i]);
    for (size_t i = 0; i < r->query_sets; i++) RELEASE(QuerySet, r->queries[i]);
    RELEASE(Buffer, r->resolved);
    RELEASE(Buffer, r->ticks);
    wgnn_free((void *)r->groups);
    wgnn_free((void *)r->queries);
    wgnn_free(r);
}

const wgnn_backend_ops wgnn_webgpu = {
    .id = WGNN_BACKEND_WEBGPU,
    .exclusive_writes = true,
    .connect = webgpu_connect,
    .disconnect = webgpu_disconnect,
    .open = webgpu_open,
    .adopt = webgpu_adopt,
    .close = webgpu_close,
    .wait = webgpu_wait,
    .buffer_create = webgpu_buffer_create,
    .buffer_import = webgpu_buffer_import,
    .buffer_free = webgpu_buffer_free,
    .map = webgpu_map,
    .unmap = webgpu_unmap,
    .copy = webgpu_copy,
    .compile = webgpu_compile,
    .pipeline_free = webgpu_pipeline_free,
    .program_create = webgpu_program_create,
    .program_submit = webgpu_program_submit,
    .program_times = webgpu_program_times,
    .program_free = webgpu_program_free,
};
