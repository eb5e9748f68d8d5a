// Finding WebGPU's adapters, and opening one.
#include "base/shape.h"
#include "gpu/webgpu/webgpu.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WGPU_MAJOR_VERSION = 27 };

static void on_uncaptured(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message, void *s, void *unused) {
    (void)device, (void)type, (void)unused;
    wgnn_error_set(&((wgnn_wg *)s)->fatal, WGNN_DEVICE_LOST, "%.*s", WGNN_WG_TEXT(message));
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

// wgpu neither reports a subgroup size nor lets one be chosen, so subgroups are used only where a driver has just one.
static uint32_t fixed_subgroup_size(const wgnn_candidate *c) {
    if (!wgpuAdapterHasFeature(c->handle, (WGPUFeatureName)WGPUNativeFeature_Subgroup)) return 0;
    if (strstr(c->name, "llvmpipe") && strstr(c->name, "256 bits")) return 8;
    return c->caps.adapter.vendor_id == WGNN_VENDOR_NVIDIA ? 32 : 0;
}

static wgnn_candidate describe(WGPUAdapter adapter) {
    wgnn_candidate c = {.handle = adapter, .doubt_subgroups = true};
    WGPUAdapterInfo info = {0};
    WGPULimits limits = {0};
    wgpuAdapterGetInfo(adapter, &info);
    wgpuAdapterGetLimits(adapter, &limits);
    snprintf(c.name, sizeof c.name, "%.*s", WGNN_WG_TEXT(info.device));
    snprintf(c.driver, sizeof c.driver, "%.*s %.*s", WGNN_WG_TEXT(info.vendor), WGNN_WG_TEXT(info.description));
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
    c.caps.adapter.subgroup_size = fixed_subgroup_size(&c);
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
    for (size_t i = 0; i < c->candidates.count; i++) WGNN_WG_RELEASE(Adapter, c->candidates.at[i].handle);
    WGNN_WG_RELEASE(Instance, c->handle);
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *s,
                      void *unused) {
    if (status == WGPURequestDeviceStatus_Success) ((wgnn_wg *)s)->device = device;
    if (status != WGPURequestDeviceStatus_Success) on_uncaptured(NULL, WGPUErrorType_Unknown, message, s, unused);
}

static wgnn_status webgpu_open(wgnn_device *dev, wgnn_error *err) {
    wgnn_wg *s = wgnn_alloc(1, sizeof *s);
    if (!s) return wgnn_fail_memory(err);
    WGPULimits limits = {0};
    wgpuAdapterGetLimits(dev->self.handle, &limits);
    WGPUFeatureName features[3];
    WGPUDeviceDescriptor desc = {
        .requiredFeatures = features,
        .requiredLimits = dev->baseline ? NULL : &limits,
        .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_lost, .userdata1 = s},
        .uncapturedErrorCallbackInfo = {.callback = on_uncaptured, .userdata1 = s}};
    if (dev->self.caps.adapter.has_f16) features[desc.requiredFeatureCount++] = WGPUFeatureName_ShaderF16;
    if (dev->self.caps.adapter.has_timestamps) features[desc.requiredFeatureCount++] = WGPUFeatureName_TimestampQuery;
    if (dev->self.caps.adapter.subgroup_size)
        features[desc.requiredFeatureCount++] = (WGPUFeatureName)WGPUNativeFeature_Subgroup;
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
    wgnn_wg *s = dev->handle = wgnn_alloc(1, sizeof *s);
    if (!s) return wgnn_fail_memory(err);
    wgpuDeviceAddRef(foreign);
    *s = (wgnn_wg){.device = foreign, .queue = wgpuDeviceGetQueue(foreign)};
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
    wgnn_wg *s = dev->handle;
    WGNN_WG_RELEASE(Queue, s->queue);
    WGNN_WG_RELEASE(Device, s->device);
    if (!s->callbacks) wgnn_free(s); // An application's device that was lost may still call back.
}

const wgnn_backend_ops wgnn_webgpu = {
    .id = WGNN_BACKEND_WEBGPU,
    .exclusive_writes = true,
    .connect = webgpu_connect,
    .disconnect = webgpu_disconnect,
    .open = webgpu_open,
    .adopt = webgpu_adopt,
    .close = webgpu_close,
    .poll = wgnn_wg_poll,
    .buffer_create = wgnn_wg_buffer_create,
    .buffer_import = wgnn_wg_buffer_import,
    .buffer_free = wgnn_wg_buffer_free,
    .map = wgnn_wg_map,
    .copy = wgnn_wg_copy,
    .compile = wgnn_wg_compile,
    .pipeline_free = wgnn_wg_pipeline_free,
    .program_create = wgnn_wg_program_create,
    .program_submit = wgnn_wg_program_submit,
    .program_times = wgnn_wg_program_times,
    .program_free = wgnn_wg_program_free,
};
