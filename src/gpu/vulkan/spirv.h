// From WGSL to SPIR-V, by way of GLSL.
#ifndef WGNN_GPU_VULKAN_SPIRV_H
#define WGNN_GPU_VULKAN_SPIRV_H

#include "gpu/shader/template.h"

// Rewrites the subset of WGSL that docs/shaders.md describes as GLSL, with the same line numbers.
// With `push`, the parameters become push constants.
wgnn_status wgnn_translate(const wgnn_shader *shader, bool push, wgnn_text *glsl, wgnn_error *err);
// Appends the words of the module to `spirv`. Any thread may call this.
wgnn_status wgnn_spirv_compile(const wgnn_shader *shader, bool push, wgnn_text *spirv, wgnn_error *err);

#endif
