// The directives that declare a shader's interface: #input, #output, #param and #shared.
#ifndef WGNN_GPU_SHADER_DECLARE_H
#define WGNN_GPU_SHADER_DECLARE_H

#include "gpu/shader/lexer.h"
#include "gpu/shader/template.h"

typedef struct wgnn_declarations {
    wgnn_shader *shader;
    uint32_t writable;
    wgnn_text *body; // The WGSL so far.
} wgnn_declarations;

// `directive` is the word after '#', in a terminated line.
wgnn_status wgnn_declare(wgnn_declarations *d, wgnn_token directive, wgnn_error *err);
// Adds the parameter struct, once all of its members are known.
void wgnn_declarations_finish(wgnn_declarations *d);

#endif
