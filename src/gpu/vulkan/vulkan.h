// What the files of the Vulkan back end share.
#ifndef WGNN_GPU_VULKAN_VULKAN_H
#define WGNN_GPU_VULKAN_VULKAN_H

#define VK_NO_PROTOTYPES
#include "gpu/backend.h"
#include "gpu/vulkan/spirv.h"
#include <vulkan/vulkan_core.h>

// clang-format off
#define WGNN_VK_INSTANCE_CALLS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) X(CreateDevice) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(GetDeviceProcAddr)
#define WGNN_VK_DEVICE_CALLS(X) \
    X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateBuffer) \
    X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) X(CreateFence) X(DestroyFence) X(ResetFences) \
    X(GetFenceStatus) X(WaitForFences) X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
    X(FreeCommandBuffers) X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdCopyBuffer) X(CmdPipelineBarrier) \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) X(CmdDispatch) X(CmdResetQueryPool) \
    X(CmdWriteTimestamp) X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) X(CreateDescriptorPool) \
    X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) X(CreateDescriptorSetLayout) \
    X(DestroyDescriptorSetLayout) X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateShaderModule) \
    X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline) X(CreatePipelineCache) \
    X(DestroyPipelineCache) X(GetPipelineCacheData) X(DeviceWaitIdle) X(CreateSemaphore) X(DestroySemaphore) \
    X(GetPipelineExecutablePropertiesKHR) X(GetPipelineExecutableStatisticsKHR)
// clang-format on
#define WGNN_VK_MEMBER(name) PFN_vk##name name;

typedef struct wgnn_vk_instance {
    VkInstance instance;
    WGNN_VK_INSTANCE_CALLS(WGNN_VK_MEMBER)
} wgnn_vk_instance;

enum { WGNN_VK_IN_FLIGHT = 32 };

typedef struct wgnn_vk {
    VkDevice device;
    // Uploads can overlap the computing only on a queue of their own. Where there is none, the two are the same.
    uint32_t family, transfer_family;
    VkQueue queue, transfer_queue;
    VkCommandPool pool, transfer_pool;
    VkPhysicalDeviceMemoryProperties memory;
    struct wgnn_vk_block *blocks;
    wgnn_float_controls float_controls;
    bool sets_subgroup_size;
    bool sets_robustness, dumps_statistics;
    double tick_ms;
    uint64_t tick_mask;
    // Submission n uses slot n modulo their number.
    struct {
        VkFence fence;
        VkCommandBuffer copies;
        VkSemaphore uploaded; // Signalled by the transfer queue.
    } slots[WGNN_VK_IN_FLIGHT];
    enum { WGNN_VK_NO_UPLOADS, WGNN_VK_UPLOADING, WGNN_VK_SIGNALLING } uploads; // That the next submission waits for.
    bool lost;
    WGNN_VK_DEVICE_CALLS(WGNN_VK_MEMBER)
} wgnn_vk;

typedef struct wgnn_vk_buffer {
    VkBuffer buffer;
    struct wgnn_vk_block *block;
    uint64_t offset;
    uint8_t *mapped;
    VkCommandBuffer upload; // Of a staging buffer, for the transfer queue.
} wgnn_vk_buffer;

typedef struct wgnn_vk_pipeline {
    VkPipeline pipeline;
    VkPipelineLayout layout;
    VkDescriptorSetLayout set_layout;
    bool pushes; // Its parameters are push constants.
} wgnn_vk_pipeline;

// Turns a result into a status. `doing` continues "Vulkan failed while ...".
wgnn_status wgnn_vk_check(VkResult result, const char *doing, wgnn_error *err);

// Calls vkCreate<Type>. A failed call leaves its output undefined, so this clears it for whoever cleans up.
#define WGNN_VK_CREATE(vk, Type, info, out, err)                                                                       \
    wgnn_vk_created((vk)->Create##Type((vk)->device, info, NULL, out), (void *)(out), "creating a Vk" #Type, err)
wgnn_status wgnn_vk_created(VkResult result, void *handle, const char *doing, wgnn_error *err);

// features.c
// Adds the adapter to the candidates, if it can run kernels.
wgnn_status wgnn_vk_add_candidate(wgnn_connection *c, VkPhysicalDevice gpu, wgnn_error *err);
// Creates vk->device, and notes what the other files have to know of the adapter.
wgnn_status wgnn_vk_device_create(const wgnn_device *dev, wgnn_vk *vk, wgnn_error *err);

// memory.c
wgnn_status wgnn_vk_buffer_create(wgnn_buffer *buffer, wgnn_error *err);
void wgnn_vk_buffer_free(wgnn_buffer *buffer);
wgnn_status wgnn_vk_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err);

// queue.c
wgnn_status wgnn_vk_queue_open(wgnn_vk *vk, wgnn_error *err);
void wgnn_vk_queue_close(wgnn_vk *vk);
wgnn_status wgnn_vk_poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err);
wgnn_status wgnn_vk_copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err);
wgnn_status wgnn_vk_copy_aside(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err);
wgnn_status wgnn_vk_program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err);
wgnn_status wgnn_vk_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err);
wgnn_status wgnn_vk_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err);
void wgnn_vk_program_free(wgnn_device *dev, wgnn_program *program);

// statistics.c
void wgnn_vk_dump_statistics(const wgnn_vk *vk, const wgnn_pipeline *pipeline, double seconds);

// pipeline.c
wgnn_status wgnn_vk_compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err);
void wgnn_vk_pipeline_free(wgnn_device *dev, wgnn_pipeline *pipeline);

#endif
