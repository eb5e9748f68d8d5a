// From WGSL to SPIR-V, by way of GLSL.
#ifndef WGNN_GPU_VULKAN_SPIRV_H
#define WGNN_GPU_VULKAN_SPIRV_H

#include "gpu/shader/template.h"

// What Vulkan leaves open unless a module asks. Each is a set of widths: 16, 32 and 64 as bits.
typedef struct wgnn_float_controls {
    uint32_t round_to_nearest, keep_denormals, keep_nan_and_infinity;
} wgnn_float_controls;

// Rewrites the subset of WGSL that docs/shaders.md describes as GLSL, with the same line numbers.
// With `push`, the parameters become push constants.
wgnn_status wgnn_translate(const wgnn_shader *shader, bool push, wgnn_text *glsl, wgnn_error *err);
// Appends the words of the module to `spirv`. Any thread may call this.
wgnn_status wgnn_spirv_compile(const wgnn_shader *shader, bool push, const wgnn_float_controls *controls,
                               wgnn_text *spirv, wgnn_error *err);
// Has glslang make its tables of built-in functions, which the first compilation would otherwise wait for.
void wgnn_spirv_warm_up(void *unused);

#endif
