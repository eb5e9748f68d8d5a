// Making WebGPU pipelines.
#include "gpu/webgpu/webgpu.h"

void wgnn_wg_pipeline_free(wgnn_device *dev, wgnn_pipeline *owner) {
    (void)dev;
    wgnn_wg_pipeline *p = owner->handle;
    if (p) WGNN_WG_RELEASE(ComputePipeline, p->pipeline);
    if (p) WGNN_WG_RELEASE(BindGroupLayout, p->layout);
    wgnn_free(p);
    owner->handle = NULL;
}

typedef struct batch {
    WGPUDevice device;
    wgnn_pipeline *const *pipelines;
} batch;

static void compile_one(void *context, size_t index) {
    const batch *b = context;
    const wgnn_shader *shader = &b->pipelines[index]->shader;
    wgnn_wg_pipeline *p = b->pipelines[index]->handle;
    // An automatic layout would leave out the bindings that the shader does not use.
    WGPUBindGroupLayoutEntry entries[WGNN_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= shader->buffer_count; i++) {
        entries[i] = (WGPUBindGroupLayoutEntry){
            .binding = i, .visibility = WGPUShaderStage_Compute, .buffer = {.type = WGPUBufferBindingType_Uniform}};
        if (i)
            entries[i].buffer.type =
                shader->buffers[i - 1].writable ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
    }
    p->layout = wgpuDeviceCreateBindGroupLayout(
        b->device, &(WGPUBindGroupLayoutDescriptor){.entryCount = shader->buffer_count + 1, .entries = entries});
    WGPUPipelineLayout layout = wgpuDeviceCreatePipelineLayout(
        b->device, &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1, .bindGroupLayouts = &p->layout});
    const WGPUShaderSourceWGSL source = {.chain = {.sType = WGPUSType_ShaderSourceWGSL},
                                         .code = {shader->source.data, shader->source.length}};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(
        b->device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain, .label = {shader->name, WGPU_STRLEN}});
    p->pipeline = wgpuDeviceCreateComputePipeline(
        b->device,
        &(WGPUComputePipelineDescriptor){.layout = layout, .compute = {.module = module, .entryPoint = {"main", 4}}});
    WGNN_WG_RELEASE(ShaderModule, module);
    WGNN_WG_RELEASE(PipelineLayout, layout);
}

// Error scopes belong to the device and not to a thread, so one covers the batch, which succeeds or fails as a whole.
wgnn_status wgnn_wg_compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    wgnn_wg *s = dev->handle;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; i < count && !st; i++) {
        pipelines[i]->handle = wgnn_alloc(1, sizeof(wgnn_wg_pipeline));
        if (!pipelines[i]->handle) st = wgnn_fail_memory(err);
    }
    if (!st) {
        wgnn_wg_scope_begin(s);
        wgnn_parallel(count, compile_one, &(batch){s->device, pipelines});
        st = wgnn_wg_scope_end(s, "compiling a shader", err);
    }
    for (size_t i = 0; i < count && st; i++) wgnn_wg_pipeline_free(dev, pipelines[i]);
    return st;
}
