// Encoding commands, submitting them and waiting for them.
#include "base/shape.h"
#include "gpu/webgpu/webgpu.h"
#include <string.h>

enum { QUERIES_IN_A_SET = 4096 };

typedef struct recording {
    WGPUBindGroup *groups;
    WGPUQuerySet *queries;
    size_t query_sets;
    WGPUBuffer resolved, ticks;
} recording;

wgnn_status wgnn_wg_poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    const wgnn_wg *s = dev->handle;
    WGNN_TRY(wgnn_wg_check_alive(s, err));
    const uint64_t known = dev->submitted - submission < WGNN_WG_RECENT ? submission : dev->submitted + 1;
    if (s->finished < submission) wgpuDevicePoll(s->device, block, block ? &s->recent[known % WGNN_WG_RECENT] : NULL);
    dev->finished = s->finished;
    return wgnn_wg_check_alive(s, err);
}

static WGPUCommandEncoder start_encoding(const wgnn_wg *s) {
    wgnn_wg_scope_begin(s);
    return wgpuDeviceCreateCommandEncoder(s->device, NULL);
}

static wgnn_status submit(wgnn_device *dev, WGPUCommandEncoder encoder, WGPUBuffer mapped, wgnn_error *err) {
    wgnn_wg *s = dev->handle;
    WGPUCommandBuffer commands = wgpuCommandEncoderFinish(encoder, NULL);
    const wgnn_status st = wgnn_wg_scope_end(s, "encoding commands", err);
    if (!st && mapped) wgpuBufferUnmap(mapped);
    if (!st) s->recent[(dev->submitted + 1) % WGNN_WG_RECENT] = wgpuQueueSubmitForIndex(s->queue, 1, &commands);
    WGNN_WG_RELEASE(CommandBuffer, commands);
    WGNN_WG_RELEASE(CommandEncoder, encoder);
    return st;
}

static void on_done(WGPUQueueWorkDoneStatus status, void *state, void *unused) {
    (void)status, (void)unused;
    wgnn_wg *s = state;
    s->finished++;
    s->callbacks--;
}

// Gives what has just been submitted its number. Mappings that were asked for before this are done before it ends.
static void count_submission(wgnn_device *dev) {
    wgnn_wg *s = dev->handle;
    dev->submitted++;
    s->callbacks++;
    wgpuQueueOnSubmittedWorkDone(s->queue, (WGPUQueueWorkDoneCallbackInfo){.mode = WGPUCallbackMode_AllowSpontaneous,
                                                                           .callback = on_done,
                                                                           .userdata1 = s});
}

// A staging buffer is mapped except while a copy uses it, or for a download until its first.
wgnn_status wgnn_wg_copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    const wgnn_buffer *staging = NULL;
    for (size_t i = 0; i < count; i++) { // An application's buffer may lack these.
        if (!(wgpuBufferGetUsage(copies[i].from->handle) & WGPUBufferUsage_CopySrc))
            return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_CopySrc");
        if (!(wgpuBufferGetUsage(copies[i].to->handle) & WGPUBufferUsage_CopyDst))
            return wgnn_fail(err, WGNN_INVALID, "the WGPUBuffer was not created with WGPUBufferUsage_CopyDst");
        if (copies[i].from->kind == WGNN_BUFFER_UPLOAD) staging = copies[i].from;
        if (copies[i].to->kind == WGNN_BUFFER_DOWNLOAD) staging = copies[i].to;
    }
    WGPUCommandEncoder encoder = start_encoding(dev->handle);
    for (size_t i = 0; i < count; i++)
        wgpuCommandEncoderCopyBufferToBuffer(encoder, copies[i].from->handle, copies[i].from_offset,
                                             copies[i].to->handle, copies[i].to_offset, copies[i].bytes);
    const bool uploads = staging && staging->kind == WGNN_BUFFER_UPLOAD;
    WGNN_TRY(submit(dev, encoder, uploads || (staging && staging->last_use) ? staging->handle : NULL, err));
    if (staging) wgnn_wg_request_mapping(dev->handle, staging->handle, uploads ? WGPUMapMode_Write : WGPUMapMode_Read);
    count_submission(dev);
    return WGNN_OK;
}

static WGPUBindGroup bind(const wgnn_wg *s, const wgnn_program *program, const wgnn_dispatch *d) {
    const wgnn_shader *shader = &d->pipeline->shader;
    WGPUBindGroupEntry entries[WGNN_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= shader->buffer_count; i++) {
        const wgnn_binding b = i ? wgnn_binding_resolve(&d->bindings[i - 1])
                                 : (wgnn_binding){program->params, d->params_offset, shader->param_bytes};
        entries[i] =
            (WGPUBindGroupEntry){.binding = i, .buffer = b.buffer->handle, .offset = b.offset, .size = b.bytes};
    }
    return wgpuDeviceCreateBindGroup(
        s->device, &(WGPUBindGroupDescriptor){.layout = ((wgnn_wg_pipeline *)d->pipeline->handle)->layout,
                                              .entryCount = shader->buffer_count + 1,
                                              .entries = entries});
}

wgnn_status wgnn_wg_program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err) {
    wgnn_wg *s = dev->handle;
    recording *r = program->handle = wgnn_alloc(1, sizeof *r);
    if (!r) return wgnn_fail_memory(err);
    const size_t sets = program->timed ? (size_t)wgnn_ceil_div(2 * (int64_t)program->count, QUERIES_IN_A_SET) : 0;
    r->groups = (WGPUBindGroup *)wgnn_alloc(program->count, sizeof *r->groups);
    r->queries = (WGPUQuerySet *)wgnn_alloc(sets, sizeof *r->queries);
    if (!r->groups || !r->queries) return wgnn_fail_memory(err);
    wgnn_wg_scope_begin(s);
    for (size_t i = 0; i < program->count; i++) r->groups[i] = bind(s, program, &program->dispatches[i]);
    for (; r->query_sets < sets; r->query_sets++)
        r->queries[r->query_sets] = wgpuDeviceCreateQuerySet(
            s->device, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp, .count = QUERIES_IN_A_SET});
    if (sets) {
        r->resolved =
            wgnn_wg_new_buffer(s, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc, 16 * program->count);
        r->ticks = wgnn_wg_new_buffer(s, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, 16 * program->count);
    }
    return wgnn_wg_scope_end(s, "binding buffers", err);
}

static void encode_pass(WGPUCommandEncoder encoder, const wgnn_program *program, size_t first, size_t end,
                        const WGPUComputePassTimestampWrites *timestamps) {
    const recording *r = program->handle;
    WGPUComputePassEncoder pass =
        wgpuCommandEncoderBeginComputePass(encoder, &(WGPUComputePassDescriptor){.timestampWrites = timestamps});
    for (size_t i = first; i < end; i++) {
        const wgnn_dispatch *d = &program->dispatches[i];
        wgpuComputePassEncoderSetPipeline(pass, ((wgnn_wg_pipeline *)d->pipeline->handle)->pipeline);
        wgpuComputePassEncoderSetBindGroup(pass, 0, r->groups[i], 0, NULL);
        wgpuComputePassEncoderDispatchWorkgroups(pass, d->grid[0], d->grid[1], 1);
    }
    wgpuComputePassEncoderEnd(pass);
    WGNN_WG_RELEASE(ComputePassEncoder, pass);
}

// Timestamps are written only at the two ends of a pass, so each dispatch gets its own.
static void encode_timed(WGPUCommandEncoder encoder, const wgnn_program *program) {
    const recording *r = program->handle;
    for (size_t i = 0; i < program->count; i++) {
        const uint32_t query = (uint32_t)(2 * i % QUERIES_IN_A_SET);
        encode_pass(encoder, program, i, i + 1,
                    &(WGPUComputePassTimestampWrites){r->queries[2 * i / QUERIES_IN_A_SET], query, query + 1});
    }
    for (size_t first = 0; first < 2 * program->count; first += QUERIES_IN_A_SET)
        wgpuCommandEncoderResolveQuerySet(encoder, r->queries[first / QUERIES_IN_A_SET], 0,
                                          (uint32_t)wgnn_min((int64_t)(2 * program->count - first), QUERIES_IN_A_SET),
                                          r->resolved, 8 * first);
    wgpuCommandEncoderCopyBufferToBuffer(encoder, r->resolved, 0, r->ticks, 0, 16 * program->count);
}

wgnn_status wgnn_wg_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err) {
    // A run is encoded afresh each time. It goes in growing pieces, so that the GPU works while the rest is encoded.
    enum { FIRST_PIECE = 12, GROWTH = 4 };
    for (size_t first = 0, piece = FIRST_PIECE; first < program->count; piece *= GROWTH) {
        const size_t end = program->timed || program->count < first + 2 * piece ? program->count : first + piece;
        WGPUCommandEncoder encoder = start_encoding(dev->handle);
        if (program->timed) encode_timed(encoder, program);
        if (!program->timed) encode_pass(encoder, program, first, end, NULL);
        WGNN_TRY(submit(dev, encoder, NULL, err));
        first = end;
    }
    if (program->timed) wgnn_wg_request_mapping(dev->handle, ((recording *)program->handle)->ticks, WGPUMapMode_Read);
    count_submission(dev);
    return WGNN_OK;
}

wgnn_status wgnn_wg_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err) {
    wgnn_wg *s = dev->handle;
    const recording *r = program->handle;
    uint8_t *data = NULL;
    WGNN_TRY(wgnn_wg_mapped_range(s, r->ticks, WGPUMapMode_Read, &data, err));
    const double tick_ms = wgpuQueueGetTimestampPeriod(s->queue) * 1e-6;
    for (size_t i = 0; i < program->count; i++) {
        uint64_t ticks[2];
        memcpy(ticks, data + i * sizeof ticks, sizeof ticks);
        ms[i] = ticks[1] > ticks[0] ? (double)(ticks[1] - ticks[0]) * tick_ms : 0;
    }
    wgpuBufferUnmap(r->ticks);
    return WGNN_OK;
}

void wgnn_wg_program_free(wgnn_device *dev, wgnn_program *program) {
    (void)dev;
    recording *r = program->handle;
    for (size_t i = 0; r->groups && i < program->count; i++) WGNN_WG_RELEASE(BindGroup, r->groups[i]);
    for (size_t i = 0; i < r->query_sets; i++) WGNN_WG_RELEASE(QuerySet, r->queries[i]);
    WGNN_WG_RELEASE(Buffer, r->resolved);
    WGNN_WG_RELEASE(Buffer, r->ticks);
    wgnn_free((void *)r->groups);
    wgnn_free((void *)r->queries);
    wgnn_free(r);
}
