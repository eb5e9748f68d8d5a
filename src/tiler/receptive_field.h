// The receptive field and the stride of a traced model's output, along one axis of its input.
#ifndef WGNN_TILER_RECEPTIVE_FIELD_H
#define WGNN_TILER_RECEPTIVE_FIELD_H

#include "tiler/harness.h"
#include "tiler/ratio.h"

typedef struct wgnn_receptive_field {
    int axis;          // Of the output, on which it ends up; -1 if it is lost on the way.
    wgnn_ratio stride; // Input pixels for each position there.
    // The positions at each end that differ from those of a larger image. They may be more than there are.
    int64_t before, after;
    int64_t shortest;  // Below this size, an input's ends come out differently from those of a larger one.
    int64_t alignment; // Moving the input by a multiple of this moves every tensor by whole positions.
    // NULL, or what a layer does that makes the output depend on more than nearby pixels. The other fields then
    // describe the rest of the model.
    const char *obstacle, *layer;
    // A model may derive anything from the input's size. These two fingerprints are the same at two sizes only if the
    // tensors lie alike along the axis, and if the same layers run with the same numbers.
    wgnn_key geometry, arithmetic;
    int64_t largest; // The elements of the largest tensor that depends on the input.
} wgnn_receptive_field;

// `axis` is one of traced->input's. Fails only for lack of memory.
wgnn_status wgnn_receptive_field_find(wgnn_traced *traced, int axis, wgnn_receptive_field *out);

#endif
