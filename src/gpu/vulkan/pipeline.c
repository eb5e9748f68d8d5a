// Making Vulkan pipelines, through the disk cache.
#include "gpu/cache.h"
#include "gpu/vulkan/vulkan.h"
#include <string.h>

// Raise this when the translator's output changes for the same WGSL and the same prelude.
enum { TRANSLATOR_VERSION = 1 };

static wgnn_status create_layouts(const wgnn_vk *vk, const wgnn_shader *shader, wgnn_vk_pipeline *p, wgnn_error *err) {
    VkDescriptorSetLayoutBinding bindings[WGNN_MAX_BINDINGS + 1];
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .pBindings = bindings};
    for (uint32_t i = p->pushes; i <= shader->buffer_count; i++)
        bindings[set.bindingCount++] =
            (VkDescriptorSetLayoutBinding){i, i ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                                           1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    WGNN_TRY(WGNN_VK_CREATE(vk, DescriptorSetLayout, &set, &p->set_layout, err));
    const VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)shader->param_bytes};
    const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .setLayoutCount = 1,
                                               .pSetLayouts = &p->set_layout,
                                               .pushConstantRangeCount = p->pushes,
                                               .pPushConstantRanges = &push};
    return WGNN_VK_CREATE(vk, PipelineLayout, &layout, &p->layout, err);
}

static wgnn_status create_pipeline(const wgnn_device *dev, const wgnn_shader *shader, const wgnn_text *spirv,
                                   VkPipelineCache cache, wgnn_vk_pipeline *p, wgnn_error *err) {
    const wgnn_vk *vk = dev->handle;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = dev->self.caps.adapter.subgroup_size};
    VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                  .pName = "main"},
                                        .layout = p->layout};
    // Unless told so, NVIDIA's driver checks every address though robust access is off, which costs a model 1 to 4%.
    const VkPipelineRobustnessCreateInfoEXT unchecked = {.sType = VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT,
                                                         .storageBuffers =
                                                             VK_PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_DISABLED_EXT};
    if (vk->sets_robustness) info.pNext = &unchecked;
    if (vk->dumps_statistics) info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    if (shader->uses_subgroups) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        info.stage.pNext = vk->sets_subgroup_size ? &size : NULL;
    }
    const VkShaderModuleCreateInfo module = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                             .codeSize = spirv->length,
                                             .pCode = (const void *)spirv->data};
    WGNN_TRY(WGNN_VK_CREATE(vk, ShaderModule, &module, &info.stage.module, err));
    const VkResult result = vk->CreateComputePipelines(vk->device, cache, 1, &info, NULL, &p->pipeline);
    vk->DestroyShaderModule(vk->device, info.stage.module, NULL);
    return wgnn_vk_check(result, "compiling a shader", err);
}

static void store_machine_code(const wgnn_device *dev, wgnn_key key, VkPipelineCache cache) {
    const wgnn_vk *vk = dev->handle;
    size_t bytes = 0;
    if (vk->GetPipelineCacheData(vk->device, cache, &bytes, NULL)) return;
    void *data = wgnn_alloc_raw(bytes);
    if (data && !vk->GetPipelineCacheData(vk->device, cache, &bytes, data))
        wgnn_cache_store(dev, "pipelines", key, data, bytes);
    wgnn_free(data);
}

// Each pipeline has files of its own, so that processes which share the folder never have to merge anything.
static wgnn_status build(const wgnn_device *dev, const wgnn_shader *shader, wgnn_vk_pipeline *p, wgnn_error *err) {
    const wgnn_vk *vk = dev->handle;
    p->pushes = shader->param_bytes <= dev->self.push_bytes;
    WGNN_TRY(create_layouts(vk, shader, p, err));
    wgnn_key key = shader->key;
    wgnn_key_add_string(&key, wgnn_source_find("gpu/vulkan/prelude", ".glsl"));
    wgnn_key_add_int(&key, TRANSLATOR_VERSION * 2 + p->pushes);
    wgnn_key_add(&key, &vk->float_controls, sizeof vk->float_controls);

    wgnn_status st = WGNN_OK;
    wgnn_text spirv = {0};
    spirv.data = wgnn_cache_load(dev, "spirv", key, &spirv.length);
    if (!spirv.data) {
        spirv.length = 0;
        st = wgnn_spirv_compile(shader, p->pushes, &vk->float_controls, &spirv, err);
        if (!st) wgnn_cache_store(dev, "spirv", key, spirv.data, spirv.length);
    }
    VkPipelineCache cache = VK_NULL_HANDLE;
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    void *machine_code = wgnn_cache_load(dev, "pipelines", key, &info.initialDataSize);
    info.pInitialData = machine_code;
    if (!machine_code) info.initialDataSize = 0;
    WGNN_VK_CREATE(vk, PipelineCache, &info, &cache, NULL); // It can do without one.
    if (!st) st = create_pipeline(dev, shader, &spirv, cache, p, err);
    if (!st && cache && !machine_code) store_machine_code(dev, key, cache);
    vk->DestroyPipelineCache(vk->device, cache, NULL);
    wgnn_free(machine_code);
    wgnn_text_free(&spirv);
    return st;
}

typedef struct batch {
    wgnn_device *dev;
    wgnn_pipeline *const *pipelines;
    atomic_flag failed;
    wgnn_error first;
} batch;

static void compile_one(void *context, size_t index) {
    batch *b = context;
    wgnn_pipeline *pipeline = b->pipelines[index];
    wgnn_error why;
    pipeline->handle = wgnn_alloc(1, sizeof(wgnn_vk_pipeline));
    const wgnn_vk *vk = b->dev->handle;
    const double start = wgnn_thread_seconds();
    const wgnn_status st =
        pipeline->handle ? build(b->dev, &pipeline->shader, pipeline->handle, &why) : wgnn_fail_memory(&why);
    if (!st && vk->dumps_statistics) wgnn_vk_dump_statistics(vk, pipeline, wgnn_thread_seconds() - start);
    if (!st) return;
    if (pipeline->handle) wgnn_vk_pipeline_free(b->dev, pipeline);
    if (!atomic_flag_test_and_set(&b->failed)) b->first = why;
}

wgnn_status wgnn_vk_compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    batch b = {.dev = dev, .pipelines = pipelines, .failed = ATOMIC_FLAG_INIT};
    wgnn_parallel(count, compile_one, &b);
    if (b.first.status && err) *err = b.first;
    return b.first.status;
}

void wgnn_vk_pipeline_free(wgnn_device *dev, wgnn_pipeline *pipeline) {
    const wgnn_vk *vk = dev->handle;
    wgnn_vk_pipeline *p = pipeline->handle;
    vk->DestroyPipeline(vk->device, p->pipeline, NULL);
    vk->DestroyPipelineLayout(vk->device, p->layout, NULL);
    vk->DestroyDescriptorSetLayout(vk->device, p->set_layout, NULL);
    wgnn_free(p);
    pipeline->handle = NULL;
}
