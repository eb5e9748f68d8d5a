// An application that has its own WGPUDevice and WGPUBuffers.
#include "support/harness.h"
#include "wgnn/wgnn.h"
#include <stdlib.h>

#if WGNN_WEBGPU
#include <string.h>
#include <wgpu.h>

#define E (&test_error)

typedef struct application {
    WGPUInstance instance;
    WGPUDevice device;
    WGPUQueue queue;
} application;

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *app,
                      void *unused) {
    (void)status, (void)message, (void)unused;
    ((application *)app)->device = device;
}

static void on_mapped(WGPUMapAsyncStatus status, WGPUStringView message, void *outcome, void *unused) {
    (void)message, (void)unused;
    *(WGPUMapAsyncStatus *)outcome = status;
}

// With WebGPU's default limits, on the adapter that wgnn chose for the other tests.
static application start(void) {
    const WGPUInstanceBackend backends = WGPUInstanceBackend_Primary;
    const WGPUInstanceExtras extras = {.chain = {.sType = (WGPUSType)WGPUSType_InstanceExtras}, .backends = backends};
    application app = {wgpuCreateInstance(&(WGPUInstanceDescriptor){.nextInChain = &extras.chain})};
    const WGPUInstanceEnumerateAdapterOptions options = {.backends = backends};
    WGPUAdapter adapters[64];
    assert_true(wgpuInstanceEnumerateAdapters(app.instance, &options, NULL) <= WGNN_COUNT(adapters));
    const size_t count = wgpuInstanceEnumerateAdapters(app.instance, &options, adapters);
    for (size_t i = 0; i < count; i++) {
        WGPUAdapterInfo info = {0};
        wgpuAdapterGetInfo(adapters[i], &info);
        const char *name = test_adapter()->name;
        const WGPURequestDeviceCallbackInfo callback = {
            .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_device, .userdata1 = &app};
        if (!app.device && info.device.length == strlen(name) && memcmp(info.device.data, name, strlen(name)) == 0)
            wgpuAdapterRequestDevice(adapters[i], &(WGPUDeviceDescriptor){0}, callback);
        wgpuAdapterInfoFreeMembers(info);
        wgpuAdapterRelease(adapters[i]);
    }
    assert_non_null(app.device);
    app.queue = wgpuDeviceGetQueue(app.device);
    return app;
}

static WGPUBuffer buffer_of(const application *app, WGPUBufferUsage usage, uint64_t bytes) {
    return wgpuDeviceCreateBuffer(app->device, &(WGPUBufferDescriptor){.usage = usage, .size = bytes});
}

// With the application's own commands, and no word to wgnn.
static void read_back(const application *app, WGPUBuffer buffer, void *data, size_t bytes) {
    WGPUBuffer staging = buffer_of(app, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, bytes);
    WGPUCommandEncoder encoder = wgpuDeviceCreateCommandEncoder(app->device, NULL);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, buffer, 0, staging, 0, bytes);
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    wgpuQueueSubmit(app->queue, 1, &commands);
    WGPUMapAsyncStatus outcome = WGPUMapAsyncStatus_Force32;
    const WGPUBufferMapCallbackInfo callback = {
        .mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_mapped, .userdata1 = &outcome};
    wgpuBufferMapAsync(staging, WGPUMapMode_Read, 0, bytes, callback);
    while (outcome == WGPUMapAsyncStatus_Force32) wgpuDevicePoll(app->device, true, NULL);
    assert_int_equal(outcome, WGPUMapAsyncStatus_Success);
    memcpy(data, wgpuBufferGetConstMappedRange(staging, 0, bytes), bytes);
    wgpuCommandBufferRelease(commands);
    wgpuCommandEncoderRelease(encoder);
    wgpuBufferRelease(staging);
}

static wgnn_status wrap(wgnn_device *dev, WGPUBuffer buffer, uint64_t offset, wgnn_tensor **out) {
    return wgnn_tensor_create(
        dev, WGNN_TENSOR_DESC(.webgpu_buffer = buffer, .offset = offset, .rank = 2, .dim = {2, 2}), out, E);
}

static void kernels_run_on_the_applications_buffers(void **state) {
    (void)state;
    const application app = start();
    wgnn_device *dev = NULL;
    ASSERT_OK(wgnn_device_open(WGNN_DEVICE_DESC(.webgpu_device = app.device), &dev, E));
    float words[11] = {-1, 1, 2, 3, 4, -1, 0, 0, 0, 0, -1};
    WGPUBuffer arena =
        buffer_of(&app, WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst | WGPUBufferUsage_CopySrc, sizeof words);
    WGPUBuffer bare = buffer_of(&app, WGPUBufferUsage_Storage, 16),
               uniform = buffer_of(&app, WGPUBufferUsage_Uniform, 16);
    wgnn_tensor *a = NULL, *y = NULL, *overlapping = NULL, *hidden = NULL, *none = NULL;
    ASSERT_OK(wrap(dev, arena, 4, &a));
    ASSERT_OK(wrap(dev, arena, 24, &y));
    ASSERT_OK(wrap(dev, arena, 16, &overlapping));
    ASSERT_OK(wrap(dev, bare, 0, &hidden));
    wgpuBufferRelease(bare);

    wgpuQueueWriteBuffer(app.queue, arena, 0, words, sizeof words);
    ASSERT_OK(wgnn_gemm(dev, WGNN_GEMM_DESC(.a = a, .b = a, .y = hidden), E));
    ASSERT_OK(wgnn_activate(dev, WGNN_ACTIVATE_DESC(.x = hidden, .y = y), E));
    ASSERT_OK(wgnn_tensor_upload(a, (const float[]){5, 6, 7, 8}, 16, E));
    read_back(&app, arena, words, sizeof words);
    assert_memory_equal(words, ((const float[]){-1, 5, 6, 7, 8, -1, 7, 10, 15, 22, -1}), sizeof words);

    ASSERT_FAILS(wgnn_gemm(dev, WGNN_GEMM_DESC(.a = a, .b = a, .y = overlapping), E), WGNN_INVALID, "y overlaps a");
    ASSERT_FAILS(wrap(dev, arena, 32, &none), WGNN_INVALID, "do not fit");
    ASSERT_FAILS(wrap(dev, uniform, 0, &none), WGNN_INVALID, "WGPUBufferUsage_Storage");
    wgnn_tensor *own = NULL; // Its upload is still waiting when the next one is refused.
    ASSERT_OK(wgnn_tensor_create(dev, WGNN_TENSOR_DESC(.data = &(float){42}), &own, E));
    ASSERT_FAILS(wgnn_tensor_upload(hidden, words, 16, E), WGNN_INVALID, "WGPUBufferUsage_CopyDst");
    ASSERT_OK(wgnn_tensor_download(own, words, 4, E));
    assert_true(words[0] == 42);
    ASSERT_FAILS(wgnn_tensor_download(hidden, words, 16, E), WGNN_INVALID, "WGPUBufferUsage_CopySrc");
    if (test_adapter()->backend == WGNN_BACKEND_VULKAN)
        ASSERT_FAILS(wrap(test_device(), arena, 0, &none), WGNN_INVALID, "needs the webgpu back end");
    ASSERT_OK(wgnn_tensor_download(y, words, 16, E));
    assert_true(words[0] == 7 && words[3] == 22);

    wgnn_tensor *tensors[] = {a, y, overlapping, hidden, own};
    for (size_t i = 0; i < WGNN_COUNT(tensors); i++) wgnn_tensor_free(tensors[i]);
    wgnn_device_close(dev);
    read_back(&app, arena, words, sizeof words); // The application's objects outlive wgnn's.
    assert_true(words[9] == 22);
    wgpuBufferRelease(arena);
    wgpuBufferRelease(uniform);
    wgpuQueueRelease(app.queue);
    wgpuDeviceRelease(app.device);
    wgpuInstanceRelease(app.instance);
}
#else
static void kernels_run_on_the_applications_buffers(void **state) {
    (void)state;
    skip();
}
#endif

int main(void) {
    unsetenv("VK_INSTANCE_LAYERS"); // The SPIR-V that wgpu writes does not pass the validation layer.
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_run_on_the_applications_buffers)};
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
