// The table of GEMM variants, and fitting a row of it to a device.
#include "kernels/gemm/variant.h"
#include "base/shape.h"
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNIT_BYTES = 16 };

// Out of some 300 that were timed on an H100 or H200, these are the ones that some common layer would miss.
// clang-format off
const wgnn_variant wgnn_variants[] = {
    {.loop = WGNN_LOOP_DIRECT, .tile = {64, 32, 4}, .thread_tile = {8, 8}, .cost = 2.00},
    {.loop = WGNN_LOOP_DIRECT, .tile = {16, 16, 4}, .thread_tile = {2, 4}, .cost = 2.00},
    {.loop = WGNN_LOOP_DIRECT, .tile = {64, 32, 8}, .thread_tile = {4, 4}, .cost = 1.12},
    {.loop = WGNN_LOOP_DIRECT, .tile = {1, 16, 256}, .thread_tile = {1, 4}, .local_split_k = 64, .cost = 0.93},
    {.loop = WGNN_LOOP_TILED, .tile = {64, 128, 16}, .thread_tile = {8, 8}, .cost = 1.02},
    {.loop = WGNN_LOOP_TILED, .tile = {128, 64, 16}, .thread_tile = {8, 8}, .buffers = 2, .cost = 1.06},
    {.loop = WGNN_LOOP_TILED, .tile = {64, 64, 16}, .thread_tile = {4, 8}, .cost = 1.01},
    {.loop = WGNN_LOOP_TILED, .tile = {64, 64, 16}, .thread_tile = {8, 8}, .cost = 1.04},
    {.loop = WGNN_LOOP_TILED, .tile = {64, 32, 16}, .thread_tile = {4, 4}, .cost = 0.89},
    {.loop = WGNN_LOOP_TILED, .tile = {32, 32, 64}, .thread_tile = {4, 4}, .local_split_k = 4, .cost = 0.91},
    {.loop = WGNN_LOOP_TILED, .tile = {16, 16, 128}, .thread_tile = {4, 4}, .local_split_k = 16, .buffers = 2,
     .prefetch_depth = 2, .cost = 1.10},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {256, 128, 32}, .subgroup_tile = {64, 64}, .taps = 3, .cost = 0.95},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {128, 128, 64}, .subgroup_tile = {64, 64}, .fetch = WGNN_FETCH_LATE,
     .cost = 0.83},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {256, 64, 32}, .subgroup_tile = {64, 64}, .taps = 3, .cost = 1.06},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {64, 64, 32}, .subgroup_tile = {32, 32}, .fetch = WGNN_FETCH_GUARDED,
     .cost = 0.86},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {64, 64, 128}, .subgroup_tile = {32, 32}, .local_split_k = 2, .cost = 0.90},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {32, 64, 128}, .subgroup_tile = {32, 32}, .local_split_k = 4,
     .prefetch_depth = 2, .cost = 0.94},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {64, 32, 16}, .subgroup_tile = {32, 32}, .fetch = WGNN_FETCH_GUARDED,
     .cost = 1.17},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {64, 32, 32}, .subgroup_tile = {32, 16}, .cost = 1.04},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {32, 32, 128}, .subgroup_tile = {32, 32}, .local_split_k = 4, .buffers = 2,
     .prefetch_depth = 3, .cost = 1.20},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {16, 32, 256}, .subgroup_tile = {16, 32}, .local_split_k = 8,
     .fetch = WGNN_FETCH_GUARDED, .cost = 0.98},
    {.loop = WGNN_LOOP_COOPMAT, .tile = {16, 16, 256}, .subgroup_tile = {16, 16}, .local_split_k = 8, .buffers = 2,
     .prefetch_depth = 3, .cost = 1.39},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 256, 64}, .subgroup_tile = {128, 32}, .buffers = 2,
     .taps = 3, .cost = 0.98, .latency = 0.89},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 128, 64}, .subgroup_tile = {128, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 1.02, .latency = 1.08},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {96, 128, 64}, .subgroup_tile = {96, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 0.89, .latency = 1.15},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {256, 64, 32}, .subgroup_tile = {128, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 1.23, .latency = 1.08},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 128, 64}, .subgroup_tile = {64, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 0.79, .latency = 1.07},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 64, 64}, .subgroup_tile = {64, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 0.94, .latency = 1.21},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {256, 32, 32}, .subgroup_tile = {64, 32}, .buffers = 2,
     .taps = 3, .fetch = WGNN_FETCH_LATE, .cost = 1.49, .latency = 0.85},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {96, 384, 64}, .subgroup_tile = {96, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_AMID, .cost = 1.09, .latency = 0.52},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {80, 384, 64}, .subgroup_tile = {80, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_AMID, .cost = 0.94, .latency = 0.55},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {48, 384, 128}, .subgroup_tile = {48, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_AMID, .cost = 0.82, .latency = 0.65},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 256, 64}, .subgroup_tile = {128, 32}, .buffers = 2,
     .cost = 1.12, .latency = 0.60},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 256, 64}, .subgroup_tile = {64, 32}, .buffers = 2,
     .cost = 0.94, .latency = 0.74},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 128, 64}, .subgroup_tile = {128, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.98, .latency = 0.88},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {112, 128, 64}, .subgroup_tile = {112, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.98, .latency = 0.73},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {96, 128, 64}, .subgroup_tile = {96, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.91, .latency = 0.74},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {80, 128, 64}, .subgroup_tile = {80, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.88, .latency = 0.74},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 128, 64}, .subgroup_tile = {64, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.91, .latency = 0.64},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {48, 128, 64}, .subgroup_tile = {48, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.77, .latency = 0.72},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {48, 128, 128}, .subgroup_tile = {48, 32}, .local_split_k = 2, .buffers = 2,
     .fetch = WGNN_FETCH_AMID, .cost = 1.09, .latency = 0.78},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {32, 128, 128}, .subgroup_tile = {32, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.81, .latency = 0.78},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 128, 32}, .subgroup_tile = {64, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.90, .latency = 0.68},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {96, 96, 64}, .subgroup_tile = {96, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 1.02, .latency = 0.84},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 96, 32}, .subgroup_tile = {64, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.99, .latency = 0.65},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 64, 32}, .subgroup_tile = {64, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 1.30, .latency = 0.59},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {96, 64, 64}, .subgroup_tile = {96, 32}, .local_split_k = 2, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.80, .latency = 0.93},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {128, 32, 32}, .subgroup_tile = {32, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 1.33, .latency = 0.64},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {32, 32, 256}, .subgroup_tile = {32, 32}, .local_split_k = 4, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 1.01, .latency = 1.02},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {32, 64, 128}, .subgroup_tile = {32, 32}, .local_split_k = 2, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.95, .latency = 0.76},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 64, 64}, .subgroup_tile = {32, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 0.97, .latency = 0.67},
    {.loop = WGNN_LOOP_REGISTERS, .tile = {64, 64, 32}, .subgroup_tile = {32, 32}, .buffers = 2,
     .fetch = WGNN_FETCH_LATE, .cost = 1.11, .latency = 0.63},
    {0},
};
// clang-format on

wgnn_choice wgnn_variant_name(const wgnn_variant *v) {
    static const char *const loops[] = {"direct", "tiled", "coopmat", "registers"};
    wgnn_choice c;
    const int length = snprintf(c.name, sizeof c.name, "%s-%dx%dx%d-%dx%d%s", loops[v->loop], v->tile.m, v->tile.n,
                                v->tile.k, v->thread_tile.m, v->thread_tile.n, v->taps > 1 ? "-taps" : "");
    if (v->split_k > 1) snprintf(c.name + length, sizeof c.name - (size_t)length, "/%d", v->split_k);
    return c;
}

bool wgnn_variant_find(const char *name, wgnn_variant *out) {
    const char *slash = strchr(name, '/');
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        *out = *row;
        out->split_k = slash ? (int)strtol(slash + 1, NULL, 10) : 1;
        if (strcmp(name, wgnn_variant_name(out).name) == 0) return true;
    }
    return false;
}

static wgnn_shared_layout shared_layout(const wgnn_variant *v, int fragment_m) {
    const int m = v->tile.m, n = v->tile.n;
    const int k = v->int8 && v->loop == WGNN_LOOP_TILED ? v->tile.k / 4 : v->tile.k; // There a word is a float's size.
    wgnn_shared_layout s = {.sum_pitch = n / 4};
    int sum_rows = v->local_split_k > 1 ? m : 0; // Without split-K, sums go from registers to the sink.
    if (v->loop == WGNN_LOOP_TILED) { // Rows of A that a subgroup reads together have to lie in different banks.
        s.a_pitch = k > 16 ? k / 4 + 1 : k / 4;
        s.b_pitch = n / 4;
    } else if (v->loop == WGNN_LOOP_COOPMAT) { // A unit of padding puts the rows of a fragment in different banks.
        s.a_pitch = k / 8 + 1;
        s.b_pitch = n / 8 + 1;
        s.sum_pitch += 2;
        sum_rows = m / v->subgroup_tile.m * fragment_m; // One row of fragments from each subgroup at a time.
    }
    if (v->loop == WGNN_LOOP_REGISTERS) {
        s.a_pitch = k / (v->int8 ? 16 : 8) + 1;
        sum_rows = v->local_split_k > 1 ? m / v->subgroup_tile.m * fragment_m : 0;
    }
    if (v->transposed_a && s.a_pitch) s.a_pitch = v->loop == WGNN_LOOP_TILED ? m / 4 : m / 8 + 1;
    // Later taps read past A's tile, for rows that are dropped. Without a tile of B, that takes padding.
    s.b_start = (v->transposed_a ? k : m + (s.b_pitch ? 0 : v->taps - 1)) * s.a_pitch;
    s.step = s.b_start + v->taps * k * s.b_pitch;
    s.size = (int)wgnn_max((int64_t)v->buffers * s.step, (int64_t)v->local_split_k * sum_rows * s.sum_pitch);
    return s;
}

static int at_least_one(int count) { return count ? count : 1; }

static void adapt_to_webgpu(const wgnn_adapter *a, bool half, wgnn_variant *v) {
    // Through wgpu, whose index checks change what the driver makes of the loop, this is up to a quarter faster.
    v->fetch = WGNN_FETCH_GUARDED;
    // There a second buffer also hides the widening of f16 in the largest tiles, for a gain of 8%.
    const bool large_tile = v->loop == WGNN_LOOP_TILED && v->tile.m * v->tile.n >= 64 * 128;
    const bool room_for_two = 2 * shared_layout(v, 0).size * UNIT_BYTES <= (int)a->workgroup_bytes;
    if (half && large_tile && room_for_two) v->buffers = 2;
}

bool wgnn_variant_fit(const wgnn_caps *caps, const wgnn_variant *variant, bool half, wgnn_tiling *out) {
    const wgnn_adapter *a = &caps->adapter;
    wgnn_variant v = *variant;
    assert(v.tile.m % v.thread_tile.m == 0 && v.tile.n % v.thread_tile.n == 0 && v.thread_tile.n % 4 == 0);
    v.local_split_k = at_least_one(v.local_split_k);
    v.buffers = at_least_one(v.buffers);
    v.prefetch_depth = at_least_one(v.prefetch_depth);
    v.taps = at_least_one(v.taps);
    v.split_k = at_least_one(v.split_k);
    if (v.transposed_a && (v.taps > 1 || v.thread_tile.m % 4)) return false;
    const bool by_dots = v.int8 && v.loop == WGNN_LOOP_TILED && caps->int8_dots;
    if (v.int8 && !by_dots && (v.loop != WGNN_LOOP_REGISTERS || !caps->int8_matrix_k)) return false;
    if (by_dots) v.tile.k *= 4;
    if (a->backend == WGNN_BACKEND_WEBGPU) adapt_to_webgpu(a, half, &v);
    int threads = v.tile.m / v.thread_tile.m * (v.tile.n / v.thread_tile.n) * v.local_split_k;
    if (v.loop == WGNN_LOOP_COOPMAT) {
        if (!half || !a->matrix_m) return false;
        // Smaller fragments come with smaller subgroups, so the same number of them suits the registers.
        const int m = (int)a->matrix_m, n = (int)a->matrix_n, k = (int)a->matrix_k;
        v.tile.m = v.tile.m * m / 16;
        v.tile.n = v.tile.n * n / 16;
        v.tile.k = v.tile.k * k / 16;
        v.subgroup_tile.m = v.subgroup_tile.m * m / 16;
        v.subgroup_tile.n = v.subgroup_tile.n * n / 16;
        threads *= (int)a->subgroup_size;
        const bool threads_cover_whole_rows = threads % (v.tile.n / 4) == 0 && threads % (v.tile.k / 8) == 0;
        if (!threads_cover_whole_rows || (v.transposed_a && threads % (v.tile.m / 8))) return false;
    }
    if (v.loop == WGNN_LOOP_REGISTERS) {
        if (!(half || v.int8) || !caps->fragments.sharing) return false;
        // Rows are written for panels of 32 columns. Where a panel has more fragments, a subgroup has fewer rows of
        // them.
        const int side = (int)a->matrix_m, panel = 8 * caps->fragments.sharing, down = v.tile.m / v.subgroup_tile.m;
        v.subgroup_tile.m = (int)wgnn_ceil_div(v.subgroup_tile.m / 16 * 2, panel / side) * side;
        v.subgroup_tile.n = v.subgroup_tile.n * panel / 32;
        v.tile.m = v.subgroup_tile.m * down;
        v.tile.n = v.tile.n * panel / 32;
        v.tile.k = v.tile.k * (v.int8 ? (int)caps->int8_matrix_k : side) / 16;
        threads *= (int)a->subgroup_size;
        if (v.local_split_k > 1 && v.int8 && caps->int8_matrix_k < 16) return false; // Its tile is in halves of units.
    }
    const wgnn_shared_layout shared = shared_layout(&v, (int)a->matrix_m);
    *out = (wgnn_tiling){.v = v, .shared = shared, .threads = threads, .shared_bytes = shared.size * UNIT_BYTES};
    return threads <= (int)caps->workgroup_threads && out->shared_bytes <= (int)a->workgroup_bytes;
}
