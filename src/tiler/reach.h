// Following one axis of the input through a traced model, to learn how far an output pixel looks along it.
#ifndef WGNN_TILER_REACH_H
#define WGNN_TILER_REACH_H

#include "tiler/harness.h"
#include "tiler/ratio.h"

typedef struct wgnn_reach {
    int axis;        // Of the output, on which it ends up; -1 if it is lost on the way.
    wgnn_ratio step; // Input pixels for each position there.
    // The positions at each end that differ from those of a larger image. They may be more than there are.
    int64_t before, after;
    int64_t shortest;  // Below this size, an input's ends come out differently from those of a larger one.
    int64_t alignment; // Moving the input by a multiple of this moves every tensor by whole positions.
    // NULL, or what a layer does that makes the output depend on more than nearby pixels. The other fields then
    // describe the rest of the model.
    const char *obstacle, *layer;
    // A model may derive anything from the input's size. These two fingerprints are the same at two sizes only if the
    // tensors lie alike along the axis, and if the same layers run with the same numbers.
    wgnn_key geometry, recipe;
    int64_t largest; // The elements of the largest tensor that depends on the input.
} wgnn_reach;

// `axis` is one of traced->input's. Fails only for lack of memory.
wgnn_status wgnn_reach_find(wgnn_traced *traced, int axis, wgnn_reach *out);

#endif
