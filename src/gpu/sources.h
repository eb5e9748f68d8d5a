// The shader files under src/, which the build embeds (cmake/embed.cmake).
#ifndef WGNN_GPU_SOURCES_H
#define WGNN_GPU_SOURCES_H

#include <stddef.h>

typedef struct wgnn_source {
    const char *path; // Relative to src/, with its extension.
    const char *text;
} wgnn_source;

extern const wgnn_source wgnn_sources[];
extern const size_t wgnn_source_count;

#endif
