// The variants of the main loop.
#ifndef WGNN_KERNELS_PRODUCT_VARIANT_H
#define WGNN_KERNELS_PRODUCT_VARIANT_H

#include "kernels/tuner/tuner.h"

typedef enum wgnn_loop { WGNN_LOOP_DIRECT, WGNN_LOOP_TILED, WGNN_LOOP_MATRIX } wgnn_loop;

enum { WGNN_SHARED_TAPS = 3 };

typedef struct wgnn_variant {
    wgnn_loop loop;
    int m, n, k;      // A workgroup's tile, and the depth of a step.
    int own_m, own_n; // The part of the tile that a thread has, or on the matrix units a subgroup.
    int slices;       // Of the workgroup, which share a step's depth.
    int buffers;      // In workgroup memory.
    int option;
    double effort; // How its steps compare with what the estimate expects of their shape.
    int splits;    // Workgroups that share a tile's K; with more than one, a second dispatch sums their results.
    int ahead, taps;
} wgnn_variant;

// Ends with a row of zeros. Rows for the matrix units are written for fragments of 16 a side.
extern const wgnn_variant wgnn_variants[];

// A variant as a device runs it.
typedef struct wgnn_tiling {
    wgnn_variant v;
    int threads, shared_bytes;
} wgnn_tiling;

// False if the device cannot run it. `half` says whether products may be f16.
bool wgnn_variant_fit(const wgnn_caps *caps, const wgnn_variant *v, bool half, wgnn_tiling *out);

// Names read "tiled-128x128x8-8x16-1-2/4": the fields in order.
wgnn_choice wgnn_variant_name(const wgnn_variant *v);
bool wgnn_variant_parse(const char *name, wgnn_variant *out);
const char *wgnn_loop_name(wgnn_loop loop);

#endif
