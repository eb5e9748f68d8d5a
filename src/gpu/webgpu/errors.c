// Catching WebGPU's errors, and turning them into statuses.
#include "gpu/webgpu/webgpu.h"
#include <string.h>

wgnn_status wgnn_wg_check_alive(const wgnn_wg *s, wgnn_error *err) {
    return s->fatal.status ? wgnn_fail(err, WGNN_DEVICE_LOST, "the GPU was lost: %s", s->fatal.message) : WGNN_OK;
}

static void on_error(WGPUPopErrorScopeStatus status, WGPUErrorType type, WGPUStringView message, void *s,
                     void *unused) {
    (void)status, (void)unused;
    wgnn_error *e = &((wgnn_wg *)s)->caught;
    if (type == WGPUErrorType_NoError || e->status) return;
    wgnn_error_set(e, WGNN_INTERNAL, "%.*s", WGNN_WG_TEXT(message));
    // Exhausted memory and a lost device both arrive as validation errors.
    if (type == WGPUErrorType_OutOfMemory || strstr(e->message, "ot enough memory")) e->status = WGNN_OUT_OF_MEMORY;
    if (strstr(e->message, "evice is lost")) e->status = WGNN_DEVICE_LOST;
}

void wgnn_wg_scope_begin(const wgnn_wg *s) {
    wgpuDevicePushErrorScope(s->device, WGPUErrorFilter_OutOfMemory);
    wgpuDevicePushErrorScope(s->device, WGPUErrorFilter_Validation);
}

wgnn_status wgnn_wg_scope_end(wgnn_wg *s, const char *doing, wgnn_error *err) {
    wgnn_error *caught = &s->caught;
    caught->status = WGNN_OK;
    const WGPUPopErrorScopeCallbackInfo info = {
        .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_error, .userdata1 = s};
    wgpuDevicePopErrorScope(s->device, info);
    wgpuDevicePopErrorScope(s->device, info);
    if (caught->status == WGNN_DEVICE_LOST && !s->fatal.status) s->fatal = *caught;
    WGNN_TRY(wgnn_wg_check_alive(s, err));
    if (caught->status == WGNN_OUT_OF_MEMORY)
        return wgnn_fail(err, caught->status, "out of device memory while %s", doing);
    return caught->status ? wgnn_fail(err, caught->status, "WebGPU failed while %s: %s", doing, caught->message)
                          : WGNN_OK;
}
