// The pipelines of a device: each is expanded and compiled once, and kept while a plan uses it. So are the last
// few hundred that none does.
#ifndef WGNN_GPU_PIPELINE_H
#define WGNN_GPU_PIPELINE_H

#include "gpu/backend.h"

enum { WGNN_IDLE_PIPELINES = 512 };

// The pipeline for a launch's template and defines. It is not compiled yet if it is new.
// Bit i of `writable` declares input i as read_write.
wgnn_status wgnn_pipeline_get(wgnn_device *dev, const wgnn_launch *l, uint32_t writable, wgnn_pipeline **out,
                              wgnn_error *err);
// Compiles, in parallel, the pipelines that these dispatches still lack.
wgnn_status wgnn_pipelines_compile(wgnn_device *dev, const wgnn_dispatch *dispatches, size_t count, wgnn_error *err);
void wgnn_pipeline_retain(wgnn_device *dev, wgnn_pipeline *pipeline);
// `last_use` is the last submission of the plan that lets go of them.
void wgnn_pipelines_release(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, uint64_t last_use);
void wgnn_pipelines_free(wgnn_device *dev);

const char *wgnn_dump_folder(void); // WGNN_DUMP_SHADERS, or NULL.
// Writes a file about the shader into that folder, if there is one.
void wgnn_shader_dump(const wgnn_shader *shader, const char *extension, const wgnn_text *contents);

#endif
