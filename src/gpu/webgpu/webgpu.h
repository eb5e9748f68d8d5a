// What the files of the WebGPU back end share. wgpu-native aborts the process on many faults, so every call is in this
// folder, where:
//  - creation and encoding happen inside an error scope, and nothing is submitted after an error;
//  - objects are released, never destroyed, and never while NULL;
//  - only the functions that it really implements are called;
//  - a callback is given nothing but the wgnn_wg, since it may come late, and on a thread of the application's.
#ifndef WGNN_GPU_WEBGPU_WEBGPU_H
#define WGNN_GPU_WEBGPU_WEBGPU_H

#include "gpu/backend.h"
#include <wgpu.h>

#define WGNN_WG_RELEASE(Type, object) ((object) ? wgpu##Type##Release(object) : (void)0)
// The arguments for "%.*s".
#define WGNN_WG_TEXT(view) (int)((view).data ? (view).length : 0), (view).data ? (view).data : ""

enum { WGNN_WG_RECENT = 64 };

typedef struct wgnn_wg {
    WGPUDevice device;
    WGPUQueue queue;
    wgnn_error fatal;  // Once it is set, nothing more is submitted.
    wgnn_error caught; // By the error scope that is closing.
    atomic_bool mapping_failed;
    _Atomic uint64_t finished;                  // How many of our submissions have ended.
    atomic_size_t callbacks;                    // That are yet to come.
    WGPUSubmissionIndex recent[WGNN_WG_RECENT]; // wgpu's own number for submission n is at n modulo their count.
} wgnn_wg;

typedef struct wgnn_wg_pipeline {
    WGPUComputePipeline pipeline;
    WGPUBindGroupLayout layout;
} wgnn_wg_pipeline;

// errors.c
wgnn_status wgnn_wg_check_alive(const wgnn_wg *s, wgnn_error *err);
void wgnn_wg_scope_begin(const wgnn_wg *s);
wgnn_status wgnn_wg_scope_end(wgnn_wg *s, const char *doing, wgnn_error *err);

// memory.c
WGPUBuffer wgnn_wg_new_buffer(const wgnn_wg *s, WGPUBufferUsage usage, uint64_t size);
wgnn_status wgnn_wg_buffer_create(wgnn_buffer *buffer, wgnn_error *err);
wgnn_status wgnn_wg_buffer_import(wgnn_buffer *buffer, void *foreign, wgnn_error *err);
void wgnn_wg_buffer_free(wgnn_buffer *buffer);
// Asks for a buffer to be mapped. That is done once the work submitted so far has ended.
void wgnn_wg_request_mapping(wgnn_wg *s, WGPUBuffer buffer, WGPUMapMode mode);
wgnn_status wgnn_wg_mapped_range(const wgnn_wg *s, WGPUBuffer buffer, WGPUMapMode mode, uint8_t **data,
                                 wgnn_error *err);
wgnn_status wgnn_wg_map(wgnn_buffer *buffer, uint8_t **data, wgnn_error *err);

// queue.c
wgnn_status wgnn_wg_poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err);
wgnn_status wgnn_wg_copy(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err);
wgnn_status wgnn_wg_program_create(wgnn_device *dev, wgnn_program *program, wgnn_error *err);
wgnn_status wgnn_wg_program_submit(wgnn_device *dev, const wgnn_program *program, wgnn_error *err);
wgnn_status wgnn_wg_program_times(wgnn_device *dev, const wgnn_program *program, double *ms, wgnn_error *err);
void wgnn_wg_program_free(wgnn_device *dev, wgnn_program *program);

// pipeline.c
void wgnn_wg_pipeline_free(wgnn_device *dev, wgnn_pipeline *owner);
wgnn_status wgnn_wg_compile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err);

#endif
