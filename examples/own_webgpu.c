// An application with a WGPUDevice of its own has wgnn work on one of its buffers.
//     cc own_webgpu.c $(pkg-config --cflags --libs wgnn-webgpu)
#include <stdio.h>
#include <wgnn/wgnn.h>
#include <wgpu.h>

static void on_adapter(WGPURequestAdapterStatus status, WGPUAdapter adapter, WGPUStringView message, void *out,
                       void *unused) {
    (void)status, (void)message, (void)unused;
    *(WGPUAdapter *)out = adapter;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *out,
                      void *unused) {
    (void)status, (void)message, (void)unused;
    *(WGPUDevice *)out = device;
}

static wgnn_status rectify(WGPUDevice device, WGPUBuffer buffer, float *values, wgnn_error *err) {
    wgnn_device *dev = NULL;
    wgnn_tensor *x = NULL;
    wgnn_status st = wgnn_device_open(WGNN_DEVICE_DESC(.webgpu_device = device), &dev, err);
    if (!st) st = wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.webgpu_buffer = buffer, .rank = 1, .dim = {4}), &x, err);
    if (!st) st = wgnn_activate(dev, WGNN_ACTIVATE_DESC(.x = x, .y = x, .activation = WGNN_ACTIVATION_RELU), err);
    if (!st) st = wgnn_tensor_download(x, values, 4 * sizeof *values, err);
    wgnn_tensor_free(x);
    wgnn_device_close(dev);
    return st;
}

int main(void) {
    const WGPUCallbackMode now = WGPUCallbackMode_AllowSpontaneous; // wgpu-native calls back before it returns.
    WGPUInstance instance = wgpuCreateInstance(NULL);
    WGPUAdapter adapter = NULL;
    WGPUDevice device = NULL;
    wgpuInstanceRequestAdapter(
        instance, NULL,
        (WGPURequestAdapterCallbackInfo){.mode = now, .callback = on_adapter, .userdata1 = (void *)&adapter});
    if (adapter)
        wgpuAdapterRequestDevice(
            adapter, NULL,
            (WGPURequestDeviceCallbackInfo){.mode = now, .callback = on_device, .userdata1 = (void *)&device});
    if (!device) return fputs("WebGPU has no device\n", stderr), 1;

    float values[] = {-1, 2, -3, 4};
    const WGPUBufferUsage usage = WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;
    WGPUBuffer buffer = wgpuDeviceCreateBuffer(device, &(WGPUBufferDescriptor){.usage = usage, .size = sizeof values});
    WGPUQueue queue = wgpuDeviceGetQueue(device);
    wgpuQueueWriteBuffer(queue, buffer, 0, values, sizeof values);
    wgnn_error err;
    const wgnn_status st = rectify(device, buffer, values, &err);
    if (st) fprintf(stderr, "%s\n", err.message);
    if (!st) printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);

    wgpuQueueRelease(queue);
    wgpuBufferRelease(buffer);
    wgpuDeviceRelease(device);
    wgpuAdapterRelease(adapter);
    wgpuInstanceRelease(instance);
    return st ? 1 : 0;
}
