// Recording commands, submitting them and waiting for them.
#include "gpu/vulkan/vulkan.h"

typedef struct recording {
    VkCommandBuffer commands;
    VkDescriptorPool descriptors;
    VkQueryPool timestamps;
} recording;

static VkBuffer handle_of(const wgnn_buffer *buffer) { return ((const wgnn_vk_buffer *)buffer->handle)->buffer; }

static wgnn_status allocate_commands(const wgnn_vk *vk, VkCommandPool pool, VkCommandBuffer *out, wgnn_error *err) {
    const VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    return wgnn_vk_check(vk->AllocateCommandBuffers(vk->device, &info, out), "allocating commands", err);
}

wgnn_status wgnn_vk_queue_open(wgnn_vk *vk, wgnn_error *err) {
    vk->GetDeviceQueue(vk->device, vk->family, 0, &vk->queue);
    vk->GetDeviceQueue(vk->device, vk->transfer_family, 0, &vk->transfer_queue);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = vk->family};
    WGNN_TRY(WGNN_VK_CREATE(vk, CommandPool, &pool, &vk->pool, err));
    pool.queueFamilyIndex = vk->transfer_family;
    WGNN_TRY(WGNN_VK_CREATE(vk, CommandPool, &pool, &vk->transfer_pool, err));
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (size_t i = 0; i < WGNN_VK_IN_FLIGHT; i++) {
        WGNN_TRY(WGNN_VK_CREATE(vk, Fence, &fence, &vk->slots[i].fence, err));
        WGNN_TRY(allocate_commands(vk, vk->pool, &vk->slots[i].copies, err));
    }
    return WGNN_OK;
}

void wgnn_vk_queue_close(wgnn_vk *vk) {
    for (size_t i = 0; i < WGNN_VK_IN_FLIGHT; i++) {
        vk->DestroyFence(vk->device, vk->slots[i].fence, NULL);
        vk->DestroySemaphore(vk->device, vk->slots[i].uploaded, NULL);
    }
    vk->DestroyCommandPool(vk->device, vk->pool, NULL);
    vk->DestroyCommandPool(vk->device, vk->transfer_pool, NULL);
}

static wgnn_status note(wgnn_vk *vk, VkResult result, const char *doing, wgnn_error *err) {
    if (result == VK_ERROR_DEVICE_LOST && !vk->lost) {
        vk->lost = true;
        vk->DeviceWaitIdle(vk->device); // Work counts as pending, and its objects as in use, until a wait has returned.
    }
    return wgnn_vk_check(vk->lost ? VK_ERROR_DEVICE_LOST : result, doing, err);
}

wgnn_status wgnn_vk_poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    wgnn_vk *vk = dev->handle;
    VkResult result = VK_SUCCESS;
    while (!vk->lost && dev->finished < submission && result == VK_SUCCESS) {
        const uint64_t next = block ? submission : dev->finished + 1;
        VkFence fence = vk->slots[next % WGNN_VK_IN_FLIGHT].fence;
        result = vk->GetFenceStatus(vk->device, fence);
        if (result == VK_NOT_READY && !block) return WGNN_OK;
        if (result == VK_NOT_READY) result = vk->WaitForFences(vk->device, 1, &fence, VK_TRUE, UINT64_MAX);
        // A wait can fail for lack of memory, and the device may be about to close.
        if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST) result = vk->DeviceWaitIdle(vk->device);
        if (result == VK_SUCCESS) dev->finished = next;
    }
    return note(vk, result, "waiting for its work", err);
}

static size_t next_slot(const wgnn_device *dev) { return (dev->submitted + 1) % WGNN_VK_IN_FLIGHT; }

static wgnn_status free_next_slot(wgnn_device *dev, wgnn_error *err) {
    const uint64_t next = dev->submitted + 1;
    return wgnn_vk_poll(dev, next > WGNN_VK_IN_FLIGHT ? next - WGNN_VK_IN_FLIGHT : 0, true, err);
}

// One signal covers all that the transfer queue was given before it.
static wgnn_status signal_uploads(wgnn_vk *vk, VkSemaphore *semaphore, wgnn_error *err) {
    const VkSemaphoreCreateInfo create = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    if (!*semaphore) WGNN_TRY(WGNN_VK_CREATE(vk, Semaphore, &create, semaphore, err));
    const VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .signalSemaphoreCount = 1, .pSignalSemaphores = semaphore};
    WGNN_TRY(note(vk, vk->QueueSubmit(vk->transfer_queue, 1, &info, VK_NULL_HANDLE), "submitting work", err));
    vk->uploads = WGNN_VK_SIGNALLING;
    return WGNN_OK;
}

static wgnn_status submit(wgnn_device *dev, VkCommandBuffer commands, wgnn_error *err) {
    wgnn_vk *vk = dev->handle;
    VkFence fence = vk->slots[next_slot(dev)].fence;
    VkSemaphore *uploaded = &vk->slots[next_slot(dev)].uploaded;
    if (vk->uploads == WGNN_VK_UPLOADING) WGNN_TRY(signal_uploads(vk, uploaded, err));
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .waitSemaphoreCount = vk->uploads == WGNN_VK_SIGNALLING,
                               .pWaitSemaphores = uploaded,
                               .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
                               .commandBufferCount = 1,
                               .pCommandBuffers = &commands};
    VkResult result = vk->ResetFences(vk->device, 1, &fence);
    if (!result) result = vk->QueueSubmit(vk->queue, 1, &info, fence);
    if (!result) {
        dev->submitted++;
        vk->uploads = WGNN_VK_NO_UPLOADS;
    }
    return note(vk, result, "submitting work", err);
}

static VkAccessFlags access_of(VkPipelineStageFlags stages, bool reads) {
    VkAccessFlags access = stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0;
    if (stages & VK_PIPELINE_STAGE_TRANSFER_BIT)
        access |= VK_ACCESS_TRANSFER_WRITE_BIT | (reads ? VK_ACCESS_TRANSFER_READ_BIT : 0);
    if (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        access |= VK_ACCESS_SHADER_WRITE_BIT | (reads ? VK_ACCESS_SHADER_READ_BIT : 0);
    return access;
}

static void barrier(const wgnn_vk *vk, VkCommandBuffer commands, VkPipelineStageFlags before,
                    VkPipelineStageFlags after) {
    VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                              .srcAccessMask = access_of(before, false),
                              .dstAccessMask = access_of(after, true)};
    if (before & VK_PIPELINE_STAGE_TRANSFER_BIT && after & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        memory.dstAccessMask |= VK_ACCESS_UNIFORM_READ_BIT; // Only a transfer writes parameters.
    vk->CmdPipelineBarrier(commands, before, after, 0, 1, &memory, 0, NULL, 0, NULL);
}

// A command buffer that is given a stage starts by waiting for all those before it.
static wgnn_status begin(const wgnn_vk *vk, VkCommandBuffer commands, VkCommandBufferUsageFlags usage,
                         VkPipelineStageFlags stage, wgnn_error *err) {
    const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    WGNN_TRY(wgnn_vk_check(vk->BeginCommandBuffer(commands, &info), "recording commands", err));
    if (stage) barrier(vk, commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT, stage);
    return WGNN_OK;
}

static wgnn_status record_copies(const wgnn_vk *vk, VkCommandBuffer commands, VkPipelineStageFlags stage,
                                 const wgnn_copy *copies, size_t count, wgnn_error *err) {
    WGNN_TRY(begin(vk, commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, stage, err));
    for (size_t i = 0; i < count; i++)
        vk->CmdCopyBuffer(commands, handle_of(copies[i].from), handle_of(copies[i].to), 1,
                          &(VkBufferCopy){copies[i].from_offset, copies[i].to_offset, copies[i].bytes});
    if (count && copies->to->kind == WGNN_BUFFER_DOWNLOAD)
        barrier(vk, commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
    return wgnn_vk_check(vk->EndCommandBuffer(commands), "recording commands", err);
}

wgnn_status wgnn_vk_copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    const wgnn_vk *vk = dev->handle;
    WGNN_TRY(free_next_slot(dev, err));
    VkCommandBuffer commands = vk->slots[next_slot(dev)].copies;
    WGNN_TRY(record_copies(vk, commands, VK_PIPELINE_STAGE_TRANSFER_BIT, copies, count, err));
    return submit(dev, commands, err);
}

wgnn_status wgnn_vk_copy_aside(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    wgnn_vk *vk = dev->handle;
    if (vk->uploads == WGNN_VK_SIGNALLING) WGNN_TRY(wgnn_vk_copy(dev, NULL, 0, err)); // A failure has left a signal.
    VkCommandBuffer *commands = &((wgnn_vk_buffer *)copies->from->handle)->upload;
    if (!*commands) WGNN_TRY(allocate_commands(vk, vk->transfer_pool, commands, err));
    WGNN_TRY(record_copies(vk, *commands, 0, copies, count, err));
    const VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = commands};
    WGNN_TRY(note(vk, vk->QueueSubmit(vk->transfer_queue, 1, &info, VK_NULL_HANDLE), "submitting work", err));
    vk->uploads = WGNN_VK_UPLOADING;
    return WGNN_OK;
}

static wgnn_status create_pools(const wgnn_vk *vk, const wgnn_program *program, recording *r, wgnn_error *err) {
    const uint32_t count = (uint32_t)program->count;
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count}, {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0}};
    for (uint32_t i = 0; i < count; i++)
        sizes[1].descriptorCount += (uint32_t)program->dispatches[i].pipeline->shader.buffer_count;
    const VkDescriptorPoolCreateInfo descriptors = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                                    .maxSets = count,
                                                    .poolSizeCount = WGNN_COUNT(sizes),
                                                    .pPoolSizes = sizes};
    WGNN_TRY(WGNN_VK_CREATE(vk, DescriptorPool, &descriptors, &r->descriptors, err));
    if (!program->timed) return WGNN_OK;
    const VkQueryPoolCreateInfo queries = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                           .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                           .queryCount = count + 1};
    return WGNN_VK_CREATE(vk, QueryPool, &queries, &r->timestamps, err);
}

static wgnn_status record_dispatch(const wgnn_vk *vk, const wgnn_program *program, const wgnn_dispatch *d,
                                   wgnn_error *err) {
    const recording *r = program->handle;
    const wgnn_vk_pipeline *pipeline = d->pipeline->handle;
    const wgnn_shader *shader = &d->pipeline->shader;
    VkDescriptorSet set = VK_NULL_HANDLE;
    const VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorPool = r->descriptors,
                                              .descriptorSetCount = 1,
                                              .pSetLayouts = &pipeline->set_layout};
    WGNN_TRY(wgnn_vk_check(vk->AllocateDescriptorSets(vk->device, &info, &set), "creating descriptors", err));
    for (uint32_t i = pipeline->pushes; i <= shader->buffer_count; i++) {
        const wgnn_binding b = i ? wgnn_binding_resolve(&d->bindings[i - 1])
                                 : (wgnn_binding){program->params, d->params_offset, shader->param_bytes};
        const VkDescriptorBufferInfo range = {handle_of(b.buffer), b.offset, b.bytes};
        const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                            .dstSet = set,
                                            .dstBinding = i,
                                            .descriptorCount = 1,
                                            .descriptorType = i ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                                                                : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                                            .pBufferInfo = &range};
        vk->UpdateDescriptorSets(vk->device, 1, &write, 0, NULL);
    }
    if (d == program->dispatches || d->pipeline != d[-1].pipeline)
        vk->CmdBindPipeline(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->pipeline);
    vk->CmdBindDescriptorSets(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set, 0, NULL);
    if (pipeline->pushes)
        vk->CmdPushConstants(r->commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             (uint32_t)shader->param_bytes, d->params);
    vk->CmdDispatch(r->commands, d->grid[0], d->grid[1], 1);
    return WGNN_OK;
}

wgnn_status wgnn_vk_program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err) {
    const wgnn_vk *vk = dev->handle;
    const VkPipelineStageFlags compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    recording *r = program->handle = wgnn_alloc(1, sizeof *r);
    if (!r) return wgnn_fail_memory(err);
    WGNN_TRY(create_pools(vk, program, r, err));
    WGNN_TRY(allocate_commands(vk, vk->pool, &r->commands, err));
    WGNN_TRY(begin(vk, r->commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, compute, err));
    if (program->timed) {
        vk->CmdResetQueryPool(r->commands, r->timestamps, 0, (uint32_t)program->count + 1);
        vk->CmdWriteTimestamp(r->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->timestamps, 0);
    }
    for (uint32_t i = 0; i < program->count; i++) {
        if (program->dispatches[i].barrier || program->timed) barrier(vk, r->commands, compute, compute);
        WGNN_TRY(record_dispatch(vk, program, &program->dispatches[i], err));
        if (program->timed)
            vk->CmdWriteTimestamp(r->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->timestamps, i + 1);
    }
    return wgnn_vk_check(vk->EndCommandBuffer(r->commands), "recording commands", err);
}

wgnn_status wgnn_vk_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    WGNN_TRY(free_next_slot(dev, err));
    return submit(dev, ((const recording *)program->handle)->commands, err);
}

wgnn_status wgnn_vk_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err) {
    wgnn_vk *vk = dev->handle;
    const size_t count = program->count + 1;
    uint64_t *ticks = wgnn_alloc(count, sizeof *ticks);
    if (!ticks) return wgnn_fail_memory(err);
    const VkResult result = vk->GetQueryPoolResults(vk->device, ((const recording *)program->handle)->timestamps, 0,
                                                    (uint32_t)count, count * sizeof *ticks, ticks, sizeof *ticks,
                                                    VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    for (size_t i = 0; i < program->count; i++)
        ms[i] = (double)((ticks[i + 1] - ticks[i]) & vk->tick_mask) * vk->tick_ms;
    wgnn_free(ticks);
    return note(vk, result, "reading timestamps", err);
}

void wgnn_vk_program_free(wgnn_device *dev, wgnn_program *program) {
    const wgnn_vk *vk = dev->handle;
    recording *r = program->handle;
    if (r->commands) vk->FreeCommandBuffers(vk->device, vk->pool, 1, &r->commands);
    vk->DestroyDescriptorPool(vk->device, r->descriptors, NULL);
    vk->DestroyQueryPool(vk->device, r->timestamps, NULL);
    wgnn_free(r);
}
