// Finding out what a Vulkan adapter offers, and asking for the part of it that kernels use.
#include "base/shape.h"
#include "gpu/pipeline.h"
#include "gpu/vulkan/traits.h"
#include <stdio.h>
#include <string.h>

enum {
    DRIVER,
    FLOAT16,
    STORAGE8,
    FLOAT_CONTROLS,
    SUBGROUP_SIZE,
    COOPMAT,
    MEMORY_MODEL,
    PORTABILITY,
    STATISTICS,
    ROBUSTNESS,
    INTEGER_DOTS,
    // These are only asked about, and never enabled.
    NVIDIA_CORES,
    AMD_CORES,
    BUFFER_SIZE,
    EXTENSIONS
};
static const char *const extension_names[EXTENSIONS] = {
    [DRIVER] = "VK_KHR_driver_properties",
    [FLOAT16] = "VK_KHR_shader_float16_int8",
    [STORAGE8] = "VK_KHR_8bit_storage",
    [FLOAT_CONTROLS] = "VK_KHR_shader_float_controls",
    [SUBGROUP_SIZE] = "VK_EXT_subgroup_size_control",
    [COOPMAT] = "VK_KHR_cooperative_matrix",
    [MEMORY_MODEL] = "VK_KHR_vulkan_memory_model",
    [PORTABILITY] = "VK_KHR_portability_subset",
    [STATISTICS] = "VK_KHR_pipeline_executable_properties",
    [ROBUSTNESS] = "VK_EXT_pipeline_robustness",
    [INTEGER_DOTS] = "VK_KHR_shader_integer_dot_product",
    [NVIDIA_CORES] = "VK_NV_shader_sm_builtins",
    [AMD_CORES] = "VK_AMD_shader_core_properties",
    [BUFFER_SIZE] = "VK_KHR_maintenance4",
};

// All that we ask about a physical device. It points into itself.
typedef struct device_report {
    bool has[EXTENSIONS];
    wgnn_vk_traits traits;
    VkPhysicalDeviceSubgroupProperties subgroup;
    VkPhysicalDeviceShaderCorePropertiesAMD amd;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceShaderFloat16Int8Features float16;
    VkPhysicalDeviceSubgroupSizeControlFeatures size_control;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics;
    VkPhysicalDevicePipelineRobustnessFeaturesEXT robustness;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dots;
    uint32_t family, transfer_family, timestamp_bits;
    bool computes, compute_only;
} device_report;

static void chain(void *head, void *link, VkStructureType type, bool wanted) {
    // By memcpy, since these structs only look like one another.
    VkBaseOutStructure first, added = {.sType = type};
    memcpy(&first, head, sizeof first);
    if (!wanted) return;
    added.pNext = first.pNext;
    first.pNext = link;
    memcpy(link, &added, sizeof added);
    memcpy(head, &first, sizeof first);
}

static wgnn_status find_extensions(const wgnn_vk_instance *in, VkPhysicalDevice gpu, bool *has, wgnn_error *err) {
    uint32_t count = 0;
    WGNN_TRY(wgnn_vk_check(in->EnumerateDeviceExtensionProperties(gpu, NULL, &count, NULL), "listing extensions", err));
    VkExtensionProperties *all = wgnn_alloc(count, sizeof *all);
    if (!all) return wgnn_fail_memory(err);
    const VkResult result = in->EnumerateDeviceExtensionProperties(gpu, NULL, &count, all);
    for (uint32_t i = 0; i < count && result >= 0; i++)
        for (int e = 0; e < EXTENSIONS; e++) has[e] |= strcmp(all[i].extensionName, extension_names[e]) == 0;
    wgnn_free(all);
    return result < 0 ? wgnn_vk_check(result, "listing extensions", err) : WGNN_OK;
}

#define DEVICE_TYPE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

static wgnn_status query_device(const wgnn_vk_instance *in, VkPhysicalDevice gpu, bool baseline, device_report *s,
                                wgnn_error *err) {
    *s = (device_report){.traits.properties = {.sType = DEVICE_TYPE(PROPERTIES_2)},
                         .features = {.sType = DEVICE_TYPE(FEATURES_2)}};
    WGNN_TRY(find_extensions(in, gpu, s->has, err));
    // Portability has to be enabled, and float controls decide what results are rather than how soon they come.
    for (int e = 0; e < EXTENSIONS && baseline; e++) s->has[e] &= e == PORTABILITY || e == FLOAT_CONTROLS;
    chain(&s->traits.properties, &s->subgroup, DEVICE_TYPE(SUBGROUP_PROPERTIES), true);
    chain(&s->traits.properties, &s->traits.allocation, DEVICE_TYPE(MAINTENANCE_3_PROPERTIES), true);
    chain(&s->traits.properties, &s->traits.driver, DEVICE_TYPE(DRIVER_PROPERTIES), s->has[DRIVER]);
    chain(&s->traits.properties, &s->traits.sizes, DEVICE_TYPE(SUBGROUP_SIZE_CONTROL_PROPERTIES),
          s->has[SUBGROUP_SIZE]);
    chain(&s->traits.properties, &s->traits.nvidia, DEVICE_TYPE(SHADER_SM_BUILTINS_PROPERTIES_NV),
          s->has[NVIDIA_CORES]);
    chain(&s->traits.properties, &s->amd, DEVICE_TYPE(SHADER_CORE_PROPERTIES_AMD), s->has[AMD_CORES]);
    chain(&s->traits.properties, &s->traits.buffers, DEVICE_TYPE(MAINTENANCE_4_PROPERTIES), s->has[BUFFER_SIZE]);
    chain(&s->traits.properties, &s->traits.floats, DEVICE_TYPE(FLOAT_CONTROLS_PROPERTIES), s->has[FLOAT_CONTROLS]);
    chain(&s->traits.properties, &s->traits.dots, DEVICE_TYPE(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES),
          s->has[INTEGER_DOTS]);
    in->GetPhysicalDeviceProperties2(gpu, &s->traits.properties);
    chain(&s->features, &s->storage16, DEVICE_TYPE(16BIT_STORAGE_FEATURES), true);
    chain(&s->features, &s->storage8, DEVICE_TYPE(8BIT_STORAGE_FEATURES), s->has[STORAGE8]);
    chain(&s->features, &s->float16, DEVICE_TYPE(SHADER_FLOAT16_INT8_FEATURES), s->has[FLOAT16]);
    chain(&s->features, &s->size_control, DEVICE_TYPE(SUBGROUP_SIZE_CONTROL_FEATURES), s->has[SUBGROUP_SIZE]);
    chain(&s->features, &s->matrix, DEVICE_TYPE(COOPERATIVE_MATRIX_FEATURES_KHR), s->has[COOPMAT]);
    chain(&s->features, &s->memory_model, DEVICE_TYPE(VULKAN_MEMORY_MODEL_FEATURES), s->has[MEMORY_MODEL]);
    chain(&s->features, &s->robustness, DEVICE_TYPE(PIPELINE_ROBUSTNESS_FEATURES_EXT), s->has[ROBUSTNESS]);
    chain(&s->features, &s->dots, DEVICE_TYPE(SHADER_INTEGER_DOT_PRODUCT_FEATURES), s->has[INTEGER_DOTS]);
    s->has[STATISTICS] &= wgnn_dump_folder() != NULL;
    chain(&s->features, &s->statistics, DEVICE_TYPE(PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR), s->has[STATISTICS]);
    in->GetPhysicalDeviceFeatures2(gpu, &s->features);

    VkQueueFamilyProperties families[16];
    uint32_t count = WGNN_COUNT(families);
    in->GetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
    // A queue without graphics is preferred. On one with graphics, NVIDIA's driver gives a compute unit 48 KiB of
    // workgroup memory in all, which halves the speed of a large GEMM.
    s->family = count;
    for (uint32_t i = count; i-- > 0;) {
        const bool graphics = families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT;
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) || (graphics && s->compute_only)) continue;
        s->family = i;
        s->compute_only = !graphics;
    }
    // A queue that can only copy is a DMA engine.
    const VkQueueFlags abilities = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT;
    s->transfer_family = s->family;
    for (uint32_t i = count; i-- > 0;)
        if ((families[i].queueFlags & abilities) == VK_QUEUE_TRANSFER_BIT) s->transfer_family = i;
    s->computes = s->family < count;
    if (s->computes) s->timestamp_bits = families[s->family].timestampValidBits;
    return WGNN_OK;
}

static wgnn_adapter_kind kind_of(VkPhysicalDeviceType type) {
    if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return WGNN_ADAPTER_DISCRETE;
    if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) return WGNN_ADAPTER_INTEGRATED;
    return type == VK_PHYSICAL_DEVICE_TYPE_CPU ? WGNN_ADAPTER_SOFTWARE : WGNN_ADAPTER_OTHER;
}

static wgnn_family family_of(const device_report *s) {
    const VkPhysicalDeviceProperties *p = &s->traits.properties.properties;
    return wgnn_family_of(p->vendorID, kind_of(p->deviceType), s->traits.sizes.minSubgroupSize);
}

static uint32_t preferred_subgroup_size(const device_report *s) {
    return (uint32_t)wgnn_min(wgnn_max(family_of(s).subgroup_size, s->traits.sizes.minSubgroupSize),
                              s->traits.sizes.maxSubgroupSize);
}

// Asking for a size limits the subgroups in a workgroup. Kernels have up to 256 threads, or up to 32 subgroups.
static bool sets_subgroup_size(const device_report *s) {
    const int64_t size = preferred_subgroup_size(s);
    const int64_t allowed = wgnn_min(s->traits.properties.properties.limits.maxComputeWorkGroupInvocations, 1024);
    return s->size_control.subgroupSizeControl &&
           s->traits.sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
           size * s->traits.sizes.maxComputeWorkgroupSubgroups >= wgnn_min(wgnn_max(256, 32 * size), allowed);
}

// Kernels use subgroups only where a pipeline can count on full ones of a known size.
static uint32_t subgroup_size(const device_report *s) {
    const VkSubgroupFeatureFlags used =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    if ((s->subgroup.supportedOperations & used) != used || !s->size_control.computeFullSubgroups) return 0;
    const uint32_t size = preferred_subgroup_size(s);
    // MoltenVK may report a size of 64, and fill only half of each subgroup.
    const bool fixed = s->traits.sizes.minSubgroupSize == s->traits.sizes.maxSubgroupSize && !s->has[PORTABILITY];
    return size >= 4 && size <= 64 && (fixed || sets_subgroup_size(s)) ? size : 0;
}

// Cooperative matrices need the memory model. Once it is on, atomics on buffers need its device scope.
static bool has_memory_model(const device_report *s) {
    return s->memory_model.vulkanMemoryModel && s->memory_model.vulkanMemoryModelDeviceScope;
}

static bool has_bytes(const device_report *s) { return s->float16.shaderInt8 && s->storage8.storageBuffer8BitAccess; }

// Drivers also list them where they take several instructions, which only a software adapter's tests want.
static bool has_int8_dots(const device_report *s) {
    const bool is_software = s->traits.properties.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    return has_bytes(s) && s->dots.shaderIntegerDotProduct &&
           (s->traits.dots.integerDotProduct4x8BitPackedSignedAccelerated || is_software);
}

// Kernels are written for NVIDIA's 16x16x32 and lavapipe's 8x8x8.
static bool suits_int8_kernels(const VkCooperativeMatrixPropertiesKHR *m, const wgnn_adapter *a) {
    const bool types = m->AType == VK_COMPONENT_TYPE_SINT8_KHR && m->BType == m->AType &&
                       m->CType == VK_COMPONENT_TYPE_SINT32_KHR && m->ResultType == m->CType;
    const bool sizes = m->MSize == a->matrix_m && m->NSize == a->matrix_n && m->KSize == (m->MSize == 16 ? 32 : 8);
    return types && sizes && m->scope == VK_SCOPE_SUBGROUP_KHR && !m->saturatingAccumulation;
}

// Takes the largest fragment, up to 16 a side, that multiplies f16 and sums in f32, and its like for int8.
static void find_fragments(const wgnn_vk_instance *in, VkPhysicalDevice gpu, const device_report *s,
                           wgnn_candidate *c) {
    wgnn_adapter *a = &c->caps.adapter;
    VkCooperativeMatrixPropertiesKHR all[128];
    uint32_t count = WGNN_COUNT(all);
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkCooperativeMatrixPropertiesKHR){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!in->GetPhysicalDeviceCooperativeMatrixPropertiesKHR ||
        in->GetPhysicalDeviceCooperativeMatrixPropertiesKHR(gpu, &count, all) < 0)
        return;
    for (const VkCooperativeMatrixPropertiesKHR *m = all; m < all + count; m++) {
        const bool types = m->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && m->BType == m->AType &&
                           m->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && m->ResultType == m->CType;
        const bool sizes =
            (m->MSize == 8 || m->MSize == 16) && (m->NSize == 8 || m->NSize == 16) && (m->KSize == 8 || m->KSize == 16);
        if (!types || !sizes || m->scope != VK_SCOPE_SUBGROUP_KHR || m->saturatingAccumulation ||
            m->MSize * m->NSize * m->KSize <= a->matrix_m * a->matrix_n * a->matrix_k)
            continue;
        a->matrix_m = m->MSize;
        a->matrix_n = m->NSize;
        a->matrix_k = m->KSize;
    }
    for (const VkCooperativeMatrixPropertiesKHR *m = all; m < all + count && has_bytes(s); m++)
        if (suits_int8_kernels(m, a)) c->int8_matrix_k = m->KSize;
}

static wgnn_candidate describe(const wgnn_vk_instance *in, VkPhysicalDevice gpu, const device_report *s) {
    const VkPhysicalDeviceProperties *p = &s->traits.properties.properties;
    wgnn_candidate c = {
        .handle = gpu, .driver_version = p->driverVersion, .push_bytes = p->limits.maxPushConstantsSize};
    snprintf(c.name, sizeof c.name, "%s", p->deviceName);
    snprintf(c.driver, sizeof c.driver, "%.100s %.150s", s->traits.driver.driverName, s->traits.driver.driverInfo);
    c.caps.adapter = (wgnn_adapter){.kind = kind_of(p->deviceType),
                                    .vendor_id = p->vendorID,
                                    .device_id = p->deviceID,
                                    .has_f16 = s->float16.shaderFloat16 && s->storage16.storageBuffer16BitAccess,
                                    .has_timestamps = s->timestamp_bits > 0,
                                    .subgroup_size = subgroup_size(s),
                                    .workgroup_bytes = p->limits.maxComputeSharedMemorySize,
                                    .max_tensor_bytes = wgnn_vk_largest_tensor(&s->traits)};
    const bool has_matrices = s->matrix.cooperativeMatrix && has_memory_model(s) && wgnn_vk_trusts_matrices(&s->traits);
    if (c.caps.adapter.has_f16 && c.caps.adapter.subgroup_size && has_matrices) find_fragments(in, gpu, s, &c);
    if (s->matrix.cooperativeMatrix && !wgnn_vk_trusts_matrices(&s->traits))
        snprintf(c.switched_off, sizeof c.switched_off, "tensor_cores: emulated or slow on this family of GPUs");
    c.caps.workgroup_threads =
        (uint32_t)wgnn_min(p->limits.maxComputeWorkGroupInvocations, p->limits.maxComputeWorkGroupSize[0]);
    c.caps.bindings = (uint32_t)wgnn_min(p->limits.maxPerStageDescriptorStorageBuffers, WGNN_MAX_BINDINGS);
    c.caps.compute_units = s->traits.nvidia.shaderSMCount + s->amd.shaderEngineCount *
                                                                s->amd.shaderArraysPerEngineCount *
                                                                s->amd.computeUnitsPerShaderArray;
    c.caps.family = family_of(s);
    c.caps.int8_dots = has_int8_dots(s);
    c.doubt_subgroups = !s->has[NVIDIA_CORES];
    if (s->compute_only) c.caps.unit_shared_bytes = wgnn_vk_sm_shared_bytes(&s->traits);
    c.caps.rounds_to_nearest_f16 = (wgnn_vk_float_controls(&s->traits).round_to_nearest & 16U) != 0;
    return c;
}

wgnn_status wgnn_vk_add_candidate(wgnn_connection *c, VkPhysicalDevice gpu, wgnn_error *err) {
    const wgnn_vk_instance *in = c->handle;
    VkPhysicalDeviceProperties basics;
    in->GetPhysicalDeviceProperties(gpu, &basics);
    if (basics.apiVersion < VK_API_VERSION_1_1) return WGNN_OK; // It would not understand the questions.
    device_report s;
    WGNN_TRY(query_device(in, gpu, false, &s, err));
    return !s.computes || WGNN_LIST_PUSH(c->candidates, describe(in, gpu, &s)) ? WGNN_OK : wgnn_fail_memory(err);
}

// The chained features go back as they came, less those that not every adapter with their neighbours has: the
// validation layer then reports a shader that needs one. The core ones stay off: robust buffer access is among them.
static void drop_unused(device_report *s, bool f16, bool int8) {
    s->features.features = (VkPhysicalDeviceFeatures){0};
    s->storage16.storageBuffer16BitAccess &= f16;
    s->storage16.uniformAndStorageBuffer16BitAccess = s->storage16.storagePushConstant16 = VK_FALSE;
    s->storage16.storageInputOutput16 = VK_FALSE;
    s->float16.shaderInt8 = s->storage8.storageBuffer8BitAccess = int8;
    s->storage8.uniformAndStorageBuffer8BitAccess = s->storage8.storagePushConstant8 = VK_FALSE;
    s->matrix.cooperativeMatrixRobustBufferAccess = VK_FALSE;
    s->memory_model.vulkanMemoryModel = s->memory_model.vulkanMemoryModelDeviceScope = has_memory_model(s);
    s->memory_model.vulkanMemoryModelAvailabilityVisibilityChains &= s->memory_model.vulkanMemoryModel;
    for (int e = NVIDIA_CORES; e < EXTENSIONS; e++) s->has[e] = false;
}

wgnn_status wgnn_vk_device_create(const wgnn_device *dev, wgnn_vk *vk, wgnn_error *err) {
    const wgnn_vk_instance *in = dev->connection.handle;
    VkPhysicalDevice gpu = dev->self.handle;
    device_report s;
    WGNN_TRY(query_device(in, gpu, dev->baseline, &s, err));
    drop_unused(&s, dev->self.caps.adapter.has_f16, dev->self.int8_matrix_k || dev->self.caps.int8_dots);
    const char *extensions[EXTENSIONS];
    const float priority = 1;
    VkDeviceQueueCreateInfo queues[2];
    for (size_t i = 0; i < WGNN_COUNT(queues); i++)
        queues[i] = (VkDeviceQueueCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = i ? s.transfer_family : s.family,
                                              .queueCount = 1,
                                              .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &s.features,
                               .queueCreateInfoCount = s.transfer_family == s.family ? 1 : 2,
                               .pQueueCreateInfos = queues,
                               .ppEnabledExtensionNames = extensions};
    for (int e = 0; e < EXTENSIONS; e++)
        if (s.has[e]) extensions[info.enabledExtensionCount++] = extension_names[e];
    in->GetPhysicalDeviceMemoryProperties(gpu, &vk->memory);
    vk->float_controls = wgnn_vk_float_controls(&s.traits);
    vk->sets_subgroup_size = sets_subgroup_size(&s);
    vk->sets_robustness = s.robustness.pipelineRobustness;
    vk->dumps_statistics = s.statistics.pipelineExecutableInfo;
    vk->tick_ms = s.traits.properties.properties.limits.timestampPeriod * 1e-6;
    vk->tick_mask = s.timestamp_bits < 64 ? (UINT64_C(1) << s.timestamp_bits) - 1 : UINT64_MAX;
    vk->family = s.family;
    vk->transfer_family = s.transfer_family;
    return wgnn_vk_check(in->CreateDevice(gpu, &info, NULL, &vk->device), "opening the device", err);
}
