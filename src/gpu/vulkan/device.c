// Connecting to Vulkan, and opening a device.
#include "gpu/vulkan/vulkan.h"
#include <string.h>

wgnn_status wgnn_vk_check(VkResult result, const char *doing, wgnn_error *err) {
    switch (result) {
    case VK_SUCCESS: return WGNN_OK;
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_OUT_OF_HOST_MEMORY: return wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of host memory while %s", doing);
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return wgnn_fail(err, WGNN_OUT_OF_MEMORY, "out of device memory while %s", doing);
    case VK_ERROR_DEVICE_LOST: return wgnn_fail(err, WGNN_DEVICE_LOST, "the GPU was lost while %s", doing);
    case VK_ERROR_INCOMPATIBLE_DRIVER: return wgnn_fail(err, WGNN_NO_DEVICE, "Vulkan finds no driver");
    case VK_ERROR_INITIALIZATION_FAILED:
        return wgnn_fail(err, WGNN_NO_DEVICE, "Vulkan could not start while %s", doing);
    default: return wgnn_fail(err, WGNN_INTERNAL, "Vulkan failed with code %d while %s", (int)result, doing);
    }
}

wgnn_status wgnn_vk_created(VkResult result, void *handle, const char *doing, wgnn_error *err) {
    if (result) memset(handle, 0, sizeof(uint64_t)); // The size of every such handle, on every platform.
    return wgnn_vk_check(result, doing, err);
}

// The loader hides drivers that lack a few graphics features, such as MoltenVK, from an instance that does not ask for
// them. Asking fails on an old loader; listing its extensions first would load every driver twice.
static VkResult create_instance(PFN_vkGetInstanceProcAddr find, VkInstance *out) {
    const PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    const char *const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    const VkApplicationInfo about = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "wgnn", .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
                                 .pApplicationInfo = &about,
                                 .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames = &portability};
    const VkResult result = create(&info, NULL, out);
    if (result != VK_ERROR_EXTENSION_NOT_PRESENT) return result;
    info.flags = info.enabledExtensionCount = 0;
    return create(&info, NULL, out);
}

static wgnn_status vulkan_connect(wgnn_connection *c, wgnn_error *err) {
    const void *symbol = wgnn_vulkan_loader_symbol("vkGetInstanceProcAddr");
    if (!symbol) return wgnn_fail(err, WGNN_NO_DEVICE, "the Vulkan loader (libvulkan) is not installed");
    PFN_vkGetInstanceProcAddr find = NULL;
    memcpy((void *)&find, (const void *)&symbol, sizeof find);
    wgnn_vk_instance *in = c->handle = wgnn_alloc(1, sizeof *in);
    if (!in) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_vk_check(create_instance(find, &in->instance), "creating an instance", err));
#define LOAD(name) in->name = (PFN_vk##name)find(in->instance, "vk" #name);
    WGNN_VK_INSTANCE_CALLS(LOAD)
#undef LOAD

    VkPhysicalDevice gpus[32];
    uint32_t count = WGNN_COUNT(gpus);
    const VkResult listed = in->EnumeratePhysicalDevices(in->instance, &count, gpus);
    if (listed < 0) return wgnn_vk_check(listed, "listing adapters", err);
    for (uint32_t i = 0; i < count; i++) WGNN_TRY(wgnn_vk_add_candidate(c, gpus[i], err));
    return WGNN_OK;
}

static void vulkan_disconnect(wgnn_connection *c) {
    wgnn_vk_instance *in = c->handle;
    if (in && in->DestroyInstance) in->DestroyInstance(in->instance, NULL);
    wgnn_free(in);
}

static wgnn_status vulkan_open(wgnn_device *dev, wgnn_error *err) {
    const wgnn_vk_instance *in = dev->connection.handle;
    wgnn_vk *vk = wgnn_alloc(1, sizeof *vk);
    if (!vk) return wgnn_fail_memory(err);
    const wgnn_status st = wgnn_vk_device_create(dev, vk, err);
    if (st) {
        wgnn_free(vk);
        return st;
    }
    dev->handle = vk;
#define LOAD(name) vk->name = (PFN_vk##name)in->GetDeviceProcAddr(vk->device, "vk" #name);
    WGNN_VK_DEVICE_CALLS(LOAD)
#undef LOAD
    return wgnn_vk_queue_open(vk, err);
}

static void vulkan_close(wgnn_device *dev) {
    wgnn_vk *vk = dev->handle;
    wgnn_vk_queue_close(vk);
    vk->DestroyDevice(vk->device, NULL);
    wgnn_free(vk);
}

const wgnn_backend_ops wgnn_vulkan = {
    .id = WGNN_BACKEND_VULKAN,
    .warm_up = wgnn_spirv_warm_up,
    .connect = vulkan_connect,
    .disconnect = vulkan_disconnect,
    .open = vulkan_open,
    .close = vulkan_close,
    .poll = wgnn_vk_poll,
    .buffer_create = wgnn_vk_buffer_create,
    .buffer_free = wgnn_vk_buffer_free,
    .map = wgnn_vk_map,
    .copy = wgnn_vk_copy,
    .copy_aside = wgnn_vk_copy_aside,
    .compile = wgnn_vk_compile,
    .pipeline_free = wgnn_vk_pipeline_free,
    .program_create = wgnn_vk_program_create,
    .program_submit = wgnn_vk_program_submit,
    .program_times = wgnn_vk_program_times,
    .program_free = wgnn_vk_program_free,
};
