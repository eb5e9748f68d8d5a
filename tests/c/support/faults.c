#include "support/faults.h"
#include "gpu/backend.h"
#include <string.h>

static test_fault armed;
static _Atomic int64_t countdown; // Shaders compile on several threads.

static bool strikes(test_fault fault) { return armed == fault && atomic_fetch_sub(&countdown, 1) == 1; }

static const wgnn_backend_ops *backend;
static wgnn_backend_ops faulty_backend;

// clang-format off
#define BACKEND_CALLS(X) \
    X(buffer_create, (wgnn_buffer *b, wgnn_error *err), (b, err)) \
    X(map, (wgnn_buffer *b, uint8_t **data, wgnn_error *err), (b, data, err)) \
    X(copy, (wgnn_device *d, const wgnn_copy *c, size_t n, wgnn_error *err), (d, c, n, err)) \
    X(compile, (wgnn_device *d, wgnn_pipeline *const *p, size_t n, wgnn_error *err), (d, p, n, err)) \
    X(program_create, (wgnn_device *d, wgnn_program *p, wgnn_error *err), (d, p, err)) \
    X(program_submit, (wgnn_device *d, const wgnn_program *p, wgnn_error *err), (d, p, err))
#define DEFINE(name, parameters, arguments) \
    static wgnn_status faulty_##name parameters { \
        if (strikes(TEST_FAULT_BACKEND)) return wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of device memory in " #name); \
        return backend->name arguments; \
    }
// clang-format on
BACKEND_CALLS(DEFINE)
#undef DEFINE

#if WGNN_VULKAN
#include "gpu/vulkan/vulkan.h"

static wgnn_vk driver;

static VkResult refuse(void *handle, int filling) {
    if (handle) memset(handle, filling, sizeof(uint64_t));
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

// Or the number of calls would depend on how long the device is polled.
static VkFence awaited(VkDevice device, VkFence fence) {
    driver.WaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX);
    return fence;
}

// Each row ends with what happens in place of the call. Vulkan clears some outputs, and leaves the rest undefined.
// clang-format off
#define CREATION(X, name, Info, Handle) \
    X(name, (VkDevice d, const Info *i, const VkAllocationCallbacks *a, Handle(*out)), (d, i, a, out), \
      refuse((void *)out, 0x5a))
#define ALLOCATING_CALLS(X) \
    CREATION(X, AllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory) \
    CREATION(X, CreateBuffer, VkBufferCreateInfo, VkBuffer) \
    CREATION(X, CreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool) \
    CREATION(X, CreateDescriptorSetLayout, VkDescriptorSetLayoutCreateInfo, VkDescriptorSetLayout) \
    CREATION(X, CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout) \
    CREATION(X, CreatePipelineCache, VkPipelineCacheCreateInfo, VkPipelineCache) \
    CREATION(X, CreateSemaphore, VkSemaphoreCreateInfo, VkSemaphore) \
    CREATION(X, CreateShaderModule, VkShaderModuleCreateInfo, VkShaderModule) \
    X(CreateComputePipelines, (VkDevice d, VkPipelineCache c, uint32_t n, const VkComputePipelineCreateInfo *i, \
      const VkAllocationCallbacks *a, VkPipeline *out), (d, c, n, i, a, out), refuse((void *)out, 0)) \
    X(AllocateCommandBuffers, (VkDevice d, const VkCommandBufferAllocateInfo *i, VkCommandBuffer *out), (d, i, out), \
      refuse((void *)out, 0)) \
    X(AllocateDescriptorSets, (VkDevice d, const VkDescriptorSetAllocateInfo *i, VkDescriptorSet *out), (d, i, out), \
      refuse((void *)out, 0)) \
    X(MapMemory, (VkDevice d, VkDeviceMemory m, VkDeviceSize o, VkDeviceSize s, VkMemoryMapFlags f, void **out), \
      (d, m, o, s, f, out), VK_ERROR_MEMORY_MAP_FAILED) \
    X(BindBufferMemory, (VkDevice d, VkBuffer b, VkDeviceMemory m, VkDeviceSize o), (d, b, m, o), refuse(NULL, 0)) \
    X(BeginCommandBuffer, (VkCommandBuffer c, const VkCommandBufferBeginInfo *i), (c, i), refuse(NULL, 0)) \
    X(EndCommandBuffer, (VkCommandBuffer c), (c), (driver.EndCommandBuffer(c), refuse(NULL, 0))) \
    X(ResetFences, (VkDevice d, uint32_t n, const VkFence *f), (d, n, f), refuse(NULL, 0))
#define QUEUE_CALLS(X) \
    X(QueueSubmit, (VkQueue q, uint32_t n, const VkSubmitInfo *i, VkFence f), (q, n, i, f), refuse(NULL, 0)) \
    X(GetFenceStatus, (VkDevice d, VkFence f), (d, awaited(d, f)), refuse(NULL, 0))
#define DEFINE(name, parameters, arguments, instead) \
    static VKAPI_ATTR VkResult VKAPI_CALL faulty_##name parameters { \
        if (may_lose && strikes(TEST_FAULT_LOSS)) return VK_ERROR_DEVICE_LOST; \
        return strikes(TEST_FAULT_DRIVER) ? (instead) : driver.name arguments; \
    }
// clang-format on
#define may_lose false
ALLOCATING_CALLS(DEFINE)
#undef may_lose
#define may_lose true
QUEUE_CALLS(DEFINE)

static void intercept_driver(wgnn_device *dev, bool on) {
    wgnn_vk *vk = dev->handle;
    if (on) driver = *vk;
#define SWAP(name, ...) vk->name = on ? faulty_##name : driver.name;
    ALLOCATING_CALLS(SWAP)
    QUEUE_CALLS(SWAP)
}

void test_fault_revive(wgnn_device *dev) { ((wgnn_vk *)dev->handle)->lost = false; }
#else
static void intercept_driver(wgnn_device *dev, bool on) { (void)dev, (void)on; }

void test_fault_revive(wgnn_device *dev) { (void)dev; }
#endif

void test_fault_arm(wgnn_device *dev, test_fault fault, int64_t n) {
    armed = fault;
    countdown = n;
    if (fault == TEST_FAULT_HOST) {
        wgnn_alloc_fail_after(n);
    } else if (fault == TEST_FAULT_BACKEND) {
        backend = dev->ops;
        faulty_backend = *backend;
#define REPLACE(name, ...) faulty_backend.name = faulty_##name;
        BACKEND_CALLS(REPLACE)
        dev->ops = &faulty_backend;
    } else {
        intercept_driver(dev, true);
    }
}

bool test_fault_disarm(wgnn_device *dev) {
    if (armed == TEST_FAULT_HOST) return wgnn_alloc_fail_after(0) <= 0;
    if (armed == TEST_FAULT_BACKEND) dev->ops = backend;
    if (armed != TEST_FAULT_BACKEND) intercept_driver(dev, false);
    return countdown <= 0;
}
