// WebGPU buffers.
#include "gpu/webgpu/webgpu.h"

WGPUBuffer wgnn_wg_new_buffer(const wgnn_wg *s, WGPUBufferUsage usage, uint64_t size) {
    return wgpuDeviceCreateBuffer(s->device, &(WGPUBufferDescriptor){.usage = usage, .size = size});
}

wgnn_status wgnn_wg_buffer_create(wgnn_buffer *buffer, wgnn_error *err) {
    wgnn_wg *s = buffer->dev->handle;
    WGPUBufferUsage usage =
        WGPUBufferUsage_Storage | WGPUBufferUsage_Uniform | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    if (buffer->kind == WGNN_BUFFER_UPLOAD) usage = WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc;
    if (buffer->kind == WGNN_BUFFER_DOWNLOAD) usage = WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst;
    wgnn_wg_scope_begin(s);
    const WGPUBufferDescriptor desc = {
        .usage = usage, .size = buffer->size, .mappedAtCreation = buffer->kind == WGNN_BUFFER_UPLOAD};
    buffer->handle = wgpuDeviceCreateBuffer(s->device, &desc);
    return wgnn_wg_scope_end(s, "creating a buffer", err);
}

wgnn_status wgnn_wg_buffer_import(wgnn_buffer *buffer, void *foreign, wgnn_error *err) {
    if (!(wgpuBufferGetUsage(foreign) & WGPUBufferUsage_Storage))
        return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_Storage");
    wgpuBufferAddRef(foreign);
    buffer->handle = foreign;
    buffer->size = wgpuBufferGetSize(foreign);
    return WGNN_OK;
}

void wgnn_wg_buffer_free(wgnn_buffer *buffer) { WGNN_WG_RELEASE(Buffer, buffer->handle); }

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *state, void *unused) {
    (void)message, (void)unused;
    wgnn_wg *s = state;
    if (status != WGPUMapAsyncStatus_Success) s->mapping_failed = true;
    s->callbacks--;
}

void wgnn_wg_request_mapping(wgnn_wg *s, WGPUBuffer buffer, WGPUMapMode mode) {
    s->callbacks++;
    wgpuBufferMapAsync(
        buffer, mode, 0, (size_t)wgpuBufferGetSize(buffer),
        (WGPUBufferMapCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = s});
}

wgnn_status wgnn_wg_mapped_range(const wgnn_wg *s, WGPUBuffer buffer, WGPUMapMode mode, uint8_t **data,
                                 wgnn_error *err) {
    WGNN_TRY(wgnn_wg_check_alive(s, err));
    if (s->mapping_failed) return wgnn_fail(err, WGNN_DEVICE_LOST, "WebGPU could not map a buffer");
    const size_t size = (size_t)wgpuBufferGetSize(buffer);
    *data = mode == WGPUMapMode_Write ? wgpuBufferGetMappedRange(buffer, 0, size)
                                      : (void *)wgpuBufferGetConstMappedRange(buffer, 0, size);
    return WGNN_OK;
}

wgnn_status wgnn_wg_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err) {
    const WGPUMapMode mode = buffer->kind == WGNN_BUFFER_UPLOAD ? WGPUMapMode_Write : WGPUMapMode_Read;
    return wgnn_wg_mapped_range(buffer->dev->handle, buffer->handle, mode, data, err);
}
