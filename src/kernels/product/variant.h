// The variants of the main loop.
#ifndef WGNN_KERNELS_PRODUCT_VARIANT_H
#define WGNN_KERNELS_PRODUCT_VARIANT_H

#include "kernels/tuner/tuner.h"

typedef enum wgnn_loop { WGNN_LOOP_DIRECT, WGNN_LOOP_TILED, WGNN_LOOP_MATRIX } wgnn_loop;

// Where the loop asks for a later step. Without a branch the compiler can mix the loads with the arithmetic, at the
// price of fetching the last step twice, which a short sum notices.
typedef enum wgnn_fetch {
    WGNN_FETCH_EARLY,   // Before the barrier, always.
    WGNN_FETCH_GUARDED, // Before the barrier, if there is such a step.
    WGNN_FETCH_LATE,    // After the barrier, always.
} wgnn_fetch;

enum { WGNN_SHARED_TAPS = 3 };

typedef struct wgnn_variant {
    wgnn_loop loop;
    int m, n, k;      // A workgroup's tile, and the depth of a step.
    int own_m, own_n; // The part of the tile that a thread has, or on the matrix units a subgroup.
    int slices;       // Of the workgroup, which share a step's depth.
    int buffers;      // In workgroup memory.
    int ahead;        // Steps that are being fetched into registers.
    int taps;         // 1, or WGNN_SHARED_TAPS neighbours in a window that share a tile of A.
    wgnn_fetch fetch;
    double effort; // How its steps compare with what the estimate expects of their shape.
    int splits;    // Workgroups that share a tile's K; with more than one, a second dispatch sums their results.
} wgnn_variant;

// Ends with a row of zeros. The first two are for software adapters, the larger first. Rows for the matrix units are
// written for fragments of 16 a side.
extern const wgnn_variant wgnn_variants[];

// A variant as a device runs it.
typedef struct wgnn_tiling {
    wgnn_variant v;
    int threads, shared_bytes;
} wgnn_tiling;

// False if the device cannot run it. `half` says whether products may be f16.
bool wgnn_variant_fit(const wgnn_caps *caps, const wgnn_variant *v, bool half, wgnn_tiling *out);

// A name reads "tiled-64x64x16-4x8/3": the loop, the tile, a thread's part, and any splits.
wgnn_choice wgnn_variant_name(const wgnn_variant *v);
bool wgnn_variant_find(const char *name, wgnn_variant *out);

#endif
