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
    buffer->handle = wgnn_wg_new_buffer(s, usage, buffer->size);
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

// May be called on another thread that is polling an adopted device.
static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *outcome, void *unused) {
    (void)message, (void)unused;
    atomic_store((atomic_int *)outcome, status == WGPUMapAsyncStatus_Success ? 1 : -1);
}

wgnn_status wgnn_wg_map_handle(wgnn_device *dev, WGPUBuffer buffer, WGPUMapMode mode, uint64_t submission,
                               uint8_t **data, wgnn_error *err) {
    wgnn_wg *s = dev->handle;
    WGNN_TRY(wgnn_wg_check_alive(s, err));
    const size_t size = (size_t)wgpuBufferGetSize(buffer);
    atomic_int outcome = 0;
    wgnn_wg_scope_begin(s);
    wgpuBufferMapAsync(buffer, mode, 0, size,
                       (WGPUBufferMapCallbackInfo){
                           .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = &outcome});
    const double give_up = wgnn_polling_deadline(dev);
    while (!atomic_load(&outcome) && wgnn_seconds() < give_up) wgpuDevicePoll(s->device, false, NULL);
    if (submission && !atomic_load(&outcome)) wgpuDevicePoll(s->device, true, &submission);
    while (!atomic_load(&outcome)) wgpuDevicePoll(s->device, false, NULL);
    WGNN_TRY(wgnn_wg_scope_end(s, "mapping a buffer", err));
    if (outcome < 0) return wgnn_fail(err, WGNN_DEVICE_LOST, "WebGPU could not map a buffer");
    *data = mode == WGPUMapMode_Write ? wgpuBufferGetMappedRange(buffer, 0, size)
                                      : (void *)wgpuBufferGetConstMappedRange(buffer, 0, size);
    return WGNN_OK;
}

wgnn_status wgnn_wg_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err) {
    const WGPUMapMode mode = buffer->kind == WGNN_BUFFER_UPLOAD ? WGPUMapMode_Write : WGPUMapMode_Read;
    return wgnn_wg_map_handle(buffer->dev, buffer->handle, mode, buffer->last_use, data, err);
}

void wgnn_wg_unmap(wgnn_buffer *buffer) { wgpuBufferUnmap(buffer->handle); }
