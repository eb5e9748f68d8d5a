// Dropping the functions that a shader never calls, so that it can include whole libraries at no cost to its compiler.
#ifndef WGNN_GPU_SHADER_PRUNE_H
#define WGNN_GPU_SHADER_PRUNE_H

#include "gpu/shader/template.h"

// Sets the shader's source from `wgsl`, and notes which features what is left of it uses.
wgnn_status wgnn_shader_prune(const char *wgsl, wgnn_shader *shader, wgnn_error *err);

#endif
