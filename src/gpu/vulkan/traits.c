// What is known of each vendor's GPUs and drivers.
#include "gpu/vulkan/traits.h"
#include "gpu/families.h"

static uint32_t widths(VkBool32 f16, VkBool32 f32, VkBool32 f64) {
    return (f16 ? 16U : 0) | (f32 ? 32U : 0) | (f64 ? 64U : 0);
}

// Widths that a driver cannot set apart get a mode together or not at all. No shader has f64, so that width is named
// only to keep another company.
static uint32_t widths_to_ask(uint32_t wanted, uint32_t offered, VkShaderFloatControlsIndependence independence) {
    wanted &= offered;
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) return wanted;
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY)
        return wanted & 16U ? wanted | (offered & 64U) : wanted;
    const bool offers_both = (offered & 16U) && (offered & 32U);
    return offers_both ? offered : 0;
}

wgnn_float_controls wgnn_vk_float_controls(const wgnn_vk_traits *t) {
    const VkPhysicalDeviceFloatControlsProperties *f = &t->floats;
    const uint32_t nearest =
        widths(f->shaderRoundingModeRTEFloat16, f->shaderRoundingModeRTEFloat32, f->shaderRoundingModeRTEFloat64);
    const uint32_t denormals =
        widths(f->shaderDenormPreserveFloat16, f->shaderDenormPreserveFloat32, f->shaderDenormPreserveFloat64);
    return (wgnn_float_controls){.round_to_nearest = widths_to_ask(16, nearest, f->roundingModeIndependence),
                                 .keep_denormals = widths_to_ask(16 | 32, denormals, f->denormBehaviorIndependence),
                                 .keep_nan_and_infinity = widths(f->shaderSignedZeroInfNanPreserveFloat16,
                                                                 f->shaderSignedZeroInfNanPreserveFloat32, VK_FALSE)};
}

bool wgnn_vk_trusts_matrices(const wgnn_vk_traits *t) {
    const uint32_t vendor = t->properties.properties.vendorID;
    // Mesa emulates them on HD, UHD, Iris Xe and Meteor Lake, where a small model then takes minutes to compile, and
    // they are reported to be slower than plain arithmetic on Arc A. Xe2 is the first with no subgroups of 8.
    if (vendor == WGNN_VENDOR_INTEL) return t->sizes.minSubgroupSize >= 16;
    // AMD's own drivers list them on GPUs that have none. RDNA3 brought them, and dot products of mixed signs too.
    if (vendor == WGNN_VENDOR_AMD && t->driver.driverID != VK_DRIVER_ID_MESA_RADV)
        return t->dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
    // With subgroups of 16, Mesa 26.2's lavapipe crashes as it compiles a multiplication, which no proof survives.
    if (t->driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE) return t->sizes.minSubgroupSize <= 8;
    return true;
}

uint64_t wgnn_vk_largest_tensor(const wgnn_vk_traits *t) {
    uint64_t bytes = t->properties.properties.limits.maxStorageBufferRange;
    if (t->allocation.maxMemoryAllocationSize < bytes) bytes = t->allocation.maxMemoryAllocationSize;
    if (t->buffers.maxBufferSize && t->buffers.maxBufferSize < bytes) bytes = t->buffers.maxBufferSize;
    return bytes / 16 * 16;
}

// Vulkan does not report it, but the warps of an SM and the age of the device's id tell the families apart.
uint32_t wgnn_vk_sm_shared_bytes(const wgnn_vk_traits *t) {
    enum { FIRST_A100 = 0x2080, FIRST_H100 = 0x2300 };
    const uint32_t warps = t->nvidia.shaderWarpsPerSM, id = t->properties.properties.deviceID;
    if (!warps) return 0;
    if (warps == 48) return 100 << 10;                  // GeForce from RTX 30 on, and their professional kin.
    if (warps < 48 || id < FIRST_A100) return 64 << 10; // Turing, and the least of older ones.
    return id < FIRST_H100 ? 164 << 10 : 200000;        // The cost model was fitted with the second.
}
