// The variants of the GEMM main loop.
#ifndef WGNN_KERNELS_GEMM_VARIANT_H
#define WGNN_KERNELS_GEMM_VARIANT_H

#include "kernels/tuner/tuner.h"

typedef enum wgnn_loop { WGNN_LOOP_DIRECT, WGNN_LOOP_TILED, WGNN_LOOP_COOPMAT, WGNN_LOOP_REGISTERS } wgnn_loop;

static inline bool wgnn_loop_uses_tensor_cores(wgnn_loop loop) { return loop >= WGNN_LOOP_COOPMAT; }

// Where the loop asks for a later step. Without a branch the compiler can mix the loads with the arithmetic, at the
// price of fetching the last step twice, which a short sum notices.
typedef enum wgnn_fetch {
    WGNN_FETCH_EARLY,   // Before the barrier, always.
    WGNN_FETCH_GUARDED, // Before the barrier, if there is such a step.
    WGNN_FETCH_LATE,    // After the barrier, always.
    // Amid the multiplications, like the staging and the barrier, for a workgroup that has a compute unit to itself.
    // Only the `registers` loop can.
    WGNN_FETCH_AMID,
} wgnn_fetch;

enum { WGNN_SHARED_TAPS = 3 };

// In the table, a count that is left out is 1.
typedef struct wgnn_variant {
    wgnn_loop loop;
    struct {
        int m, n, k;
    } tile; // A workgroup's outputs, and the depth of one step along K.
    union { // The part of the tile whose sums stay in the registers of one thread, or on tensor cores one subgroup.
        struct {
            int m, n;
        } thread_tile, subgroup_tile;
    };
    int local_split_k;  // Split-K within a workgroup: its threads form this many slices, which share a step's depth.
    int buffers;        // In workgroup memory; 2 is double buffering.
    int prefetch_depth; // Steps that are on their way into registers.
    int taps;           // 1, or WGNN_SHARED_TAPS neighbours in a window that share a tile of A.
    wgnn_fetch fetch;
    double cost;       // Of its steps, relative to what the cost model expects of their shape.
    double latency;    // The same for the life of one workgroup. Only the `registers` loop has it.
    int split_k;       // Split-K across workgroups. With more than one, a second dispatch sums their results.
    bool transposed_a; // Like split_k, not in the table. A's tile then lies with K down and M across.
    bool int8;         // Nor is this. A step keeps its bytes, and so is deeper.
} wgnn_variant;

// Ends with a row of zeros. The first three are for software adapters: a large tile, a small one, and a small one for a
// transposed A. Rows for tensor cores are written for cooperative matrices of 16 a side.
extern const wgnn_variant wgnn_variants[];

// How a variant lays out workgroup memory, in units of 16 bytes. The shaders take all of this from here.
typedef struct wgnn_shared_layout {
    int a_pitch, b_pitch; // From one row of an operand's tile to the next.
    int b_start, step;    // Where B's tile starts, and the size of both tiles.
    int sum_pitch;        // Of the sums, which take the tiles' place at the end.
    int size;
} wgnn_shared_layout;

// A variant as a device runs it.
typedef struct wgnn_tiling {
    wgnn_variant v;
    wgnn_shared_layout shared;
    int threads, shared_bytes;
} wgnn_tiling;

// False if the device cannot run it. `half` says whether multiplications may be f16.
bool wgnn_variant_fit(const wgnn_caps *caps, const wgnn_variant *v, bool half, wgnn_tiling *out);

// A name reads "tiled-64x64x16-4x8/3": the loop, the tile, the thread or subgroup tile, and any split-K.
wgnn_choice wgnn_variant_name(const wgnn_variant *v);
bool wgnn_variant_find(const char *name, wgnn_variant *out);

#endif
