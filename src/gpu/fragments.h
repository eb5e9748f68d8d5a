// Finding which lane holds which element of a fragment, which Vulkan leaves open.
#ifndef WGNN_GPU_FRAGMENTS_H
#define WGNN_GPU_FRAGMENTS_H

#include "gpu/plan.h"

// Gives the caps the usual layout for fragments of their shape, if the kernels have one. With it, the shaders that
// depend on the layout need not wait for the probe.
void wgnn_fragments_guess(wgnn_device *dev);
// Replaces the guess by what a shader finds, which may be no layout. That shader is compiled side by side with those of
// `next`, an open plan or NULL.
wgnn_status wgnn_fragments_probe(wgnn_device *dev, wgnn_plan *next, wgnn_error *err);
// Replaces the guess by what an earlier probe found.
void wgnn_fragments_set(wgnn_device *dev, wgnn_fragment_layout layout);

#endif
