// Expanding a template into WGSL. docs/shaders.md describes the language.
#ifndef WGNN_GPU_SHADER_TEMPLATE_H
#define WGNN_GPU_SHADER_TEMPLATE_H

#include "base/memory.h"
#include "base/text.h"
#include "gpu/launch.h"

enum { WGNN_SHADER_NAME = 32 };

typedef struct wgnn_shader_buffer {
    char name[WGNN_SHADER_NAME];
    bool written;
    bool writable; // Declared read_write, though it may only be read.
} wgnn_shader_buffer;

typedef struct wgnn_shader_param {
    char name[WGNN_SHADER_NAME];
    char type[4];
    bool divisor;
} wgnn_shader_param;

static inline size_t wgnn_param_words(const wgnn_shader_param *p) { return p->divisor ? 3 : 1; }

typedef struct wgnn_shader {
    char name[WGNN_SHADER_NAME];
    wgnn_text source;
    wgnn_key key; // Of the source.
    wgnn_shader_buffer buffers[WGNN_MAX_BINDINGS];
    size_t buffer_count;
    WGNN_LIST(wgnn_shader_param) params;
    size_t param_bytes; // A multiple of 16.
    size_t shared_bytes;
    double inlined_tokens; // Its size once every call is inlined, as drivers compile it.
    bool uses_f16, uses_subgroups, uses_matrices, uses_int8;
} wgnn_shader;

// `out` starts as all zeros, and is to be freed after a failure too. Bit i of `writable` declares input i read_write.
wgnn_status wgnn_shader_expand(const wgnn_launch *l, uint32_t writable, wgnn_shader *out, wgnn_error *err);
void wgnn_shader_free(wgnn_shader *shader);

// An embedded file by its path below src/, or NULL.
const char *wgnn_source_find(const char *path, const char *extension);

#endif
