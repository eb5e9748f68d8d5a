// Deciding what to rely on from what a driver reports. These call nothing, so tests can put any GPU to them.
#ifndef WGNN_GPU_VULKAN_TRAITS_H
#define WGNN_GPU_VULKAN_TRAITS_H

#include "gpu/vulkan/spirv.h"
#include "gpu/vulkan/vulkan.h"

// What the driver does not report is zero.
typedef struct wgnn_vk_traits {
    VkPhysicalDeviceProperties2 properties;
    VkPhysicalDeviceDriverProperties driver;
    VkPhysicalDeviceMaintenance3Properties allocation;
    VkPhysicalDeviceMaintenance4Properties buffers;
    VkPhysicalDeviceFloatControlsProperties floats;
    VkPhysicalDeviceSubgroupSizeControlProperties sizes;
    VkPhysicalDeviceShaderIntegerDotProductProperties dots;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
} wgnn_vk_traits;

wgnn_float_controls wgnn_vk_float_controls(const wgnn_vk_traits *t);
// Whether the cooperative matrices that it lists are tensor cores that work.
bool wgnn_vk_trusts_matrices(const wgnn_vk_traits *t);
uint64_t wgnn_vk_largest_tensor(const wgnn_vk_traits *t);
// The workgroup memory of one of NVIDIA's SMs, on a queue without graphics. 0 for other GPUs.
uint32_t wgnn_vk_sm_shared_bytes(const wgnn_vk_traits *t);

#endif
