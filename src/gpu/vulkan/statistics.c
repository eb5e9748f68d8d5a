// Dumping what the driver says of a compiled shader, such as its registers and spills.
#include "gpu/pipeline.h"
#include "gpu/vulkan/vulkan.h"

static double value_of(const VkPipelineExecutableStatisticKHR *s) {
    switch (s->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return s->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: return (double)s->value.i64;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR: return (double)s->value.u64;
    default: return s->value.f64;
    }
}

// The last executable is the widest, where a driver has made several.
static void add_statistics(const wgnn_vk *vk, VkPipeline pipeline, wgnn_text *text) {
    VkPipelineExecutablePropertiesKHR executables[4];
    VkPipelineExecutableStatisticKHR all[64];
    uint32_t executable_count = WGNN_COUNT(executables), count = WGNN_COUNT(all);
    for (uint32_t i = 0; i < executable_count; i++)
        executables[i] =
            (VkPipelineExecutablePropertiesKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR};
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkPipelineExecutableStatisticKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    const VkPipelineInfoKHR whole = {.sType = VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, .pipeline = pipeline};
    if (vk->GetPipelineExecutablePropertiesKHR(vk->device, &whole, &executable_count, executables) < 0 ||
        !executable_count)
        return;
    const VkPipelineExecutableInfoKHR last = {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                              .pipeline = pipeline,
                                              .executableIndex = executable_count - 1};
    if (vk->GetPipelineExecutableStatisticsKHR(vk->device, &last, &count, all) < 0) return;
    wgnn_text_format(text, "Subgroup size: %u\n", executables[last.executableIndex].subgroupSize);
    for (uint32_t i = 0; i < count; i++) wgnn_text_format(text, "%s: %.0f\n", all[i].name, value_of(&all[i]));
}

void wgnn_vk_dump_statistics(const wgnn_vk *vk, const wgnn_pipeline *pipeline, double seconds) {
    wgnn_text text = {0};
    wgnn_text_format(&text, "Kernel: %s\nCPU milliseconds to compile: %.0f\n", pipeline->label, 1e3 * seconds);
    add_statistics(vk, ((const wgnn_vk_pipeline *)pipeline->handle)->pipeline, &text);
    if (!text.failed) wgnn_shader_dump(&pipeline->shader, "txt", &text);
    wgnn_text_free(&text);
}
