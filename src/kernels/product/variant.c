#include "kernels/product/variant.h"
#include "base/shape.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Out of some 200 that were timed on an H100, these are the ones that some common layer would miss.
// clang-format off
const wgnn_variant wgnn_variants[] = {
    {WGNN_LOOP_DIRECT,  64,  32,   4,  8,  8,  1, 1, 1, 1, WGNN_FETCH_EARLY,   2.00},
    {WGNN_LOOP_DIRECT,  16,  16,   4,  2,  4,  1, 1, 1, 1, WGNN_FETCH_EARLY,   2.00},
    {WGNN_LOOP_DIRECT,  64,  32,   8,  4,  4,  1, 1, 1, 1, WGNN_FETCH_EARLY,   1.12},
    {WGNN_LOOP_DIRECT,   1,  16, 256,  1,  4, 64, 1, 1, 1, WGNN_FETCH_EARLY,   0.93},
    {WGNN_LOOP_TILED,   64, 128,  16,  8,  8,  1, 1, 1, 1, WGNN_FETCH_EARLY,   1.02},
    {WGNN_LOOP_TILED,  128,  64,  16,  8,  8,  1, 2, 1, 1, WGNN_FETCH_EARLY,   1.06},
    {WGNN_LOOP_TILED,   64,  64,  16,  4,  8,  1, 1, 1, 1, WGNN_FETCH_EARLY,   1.01},
    {WGNN_LOOP_TILED,   64,  64,  16,  8,  8,  1, 1, 1, 1, WGNN_FETCH_EARLY,   1.04},
    {WGNN_LOOP_TILED,   64,  32,  16,  4,  4,  1, 1, 1, 1, WGNN_FETCH_EARLY,   0.89},
    {WGNN_LOOP_TILED,   32,  32,  64,  4,  4,  4, 1, 1, 1, WGNN_FETCH_EARLY,   0.91},
    {WGNN_LOOP_TILED,   16,  16, 128,  4,  4, 16, 2, 2, 1, WGNN_FETCH_EARLY,   1.10},
    {WGNN_LOOP_MATRIX, 256, 128,  32, 64, 64,  1, 1, 1, 3, WGNN_FETCH_EARLY,   0.95},
    {WGNN_LOOP_MATRIX, 128, 128,  64, 64, 64,  1, 1, 1, 1, WGNN_FETCH_LATE,    0.83},
    {WGNN_LOOP_MATRIX, 256,  64,  32, 64, 64,  1, 1, 1, 3, WGNN_FETCH_EARLY,   1.06},
    {WGNN_LOOP_MATRIX,  64,  64,  32, 32, 32,  1, 1, 1, 1, WGNN_FETCH_GUARDED, 0.86},
    {WGNN_LOOP_MATRIX,  64,  64, 128, 32, 32,  2, 1, 1, 1, WGNN_FETCH_EARLY,   0.90},
    {WGNN_LOOP_MATRIX,  32,  64, 128, 32, 32,  4, 1, 2, 1, WGNN_FETCH_EARLY,   0.94},
    {WGNN_LOOP_MATRIX,  64,  32,  16, 32, 32,  1, 1, 1, 1, WGNN_FETCH_GUARDED, 1.17},
    {WGNN_LOOP_MATRIX,  64,  32,  32, 32, 16,  1, 1, 1, 1, WGNN_FETCH_EARLY,   1.04},
    {WGNN_LOOP_MATRIX,  32,  32, 128, 32, 32,  4, 2, 3, 1, WGNN_FETCH_EARLY,   1.20},
    {WGNN_LOOP_MATRIX,  16,  32, 256, 16, 32,  8, 1, 1, 1, WGNN_FETCH_GUARDED, 0.98},
    {WGNN_LOOP_MATRIX,  16,  16, 256, 16, 16,  8, 2, 3, 1, WGNN_FETCH_EARLY,   1.39},
    {0},
};
// clang-format on

wgnn_choice wgnn_variant_name(const wgnn_variant *v) {
    static const char *const loops[] = {"direct", "tiled", "matrix"};
    wgnn_choice c;
    const int length = snprintf(c.name, sizeof c.name, "%s-%dx%dx%d-%dx%d%s", loops[v->loop], v->m, v->n, v->k,
                                v->own_m, v->own_n, v->taps > 1 ? "-taps" : "");
    if (v->splits > 1) snprintf(c.name + length, sizeof c.name - (size_t)length, "/%d", v->splits);
    return c;
}

bool wgnn_variant_find(const char *name, wgnn_variant *out) {
    const char *slash = strchr(name, '/');
    for (const wgnn_variant *row = wgnn_variants; row->m; row++) {
        *out = *row;
        out->splits = slash ? (int)strtol(slash + 1, NULL, 10) : 1;
        if (strcmp(name, wgnn_variant_name(out).name) == 0) return true;
    }
    return false;
}

// As the shaders lay it out.
static int64_t shared_bytes(const wgnn_variant *v, int64_t fragment_m) {
    const int64_t m = v->m, n = v->n, k = v->k;
    const int64_t sums = v->slices > 1 ? v->slices * m * n * 4 : 0;
    if (v->loop == WGNN_LOOP_DIRECT) return sums;
    if (v->loop == WGNN_LOOP_TILED) return wgnn_max(sums, v->buffers * (m * (k + (k > 16 ? 4 : 0)) + k * n) * 4);
    return wgnn_max(v->slices * (m / v->own_m * fragment_m) * (n + 8) * 4,
                    v->buffers * (m * (k + 8) + v->taps * k * (n + 8)) * 2);
}

bool wgnn_variant_fit(const wgnn_caps *caps, const wgnn_variant *variant, bool half, wgnn_tiling *out) {
    const wgnn_adapter *a = &caps->adapter;
    wgnn_variant v = *variant;
    // Through wgpu, whose index checks change what the driver makes of the loop, this is up to a quarter faster.
    if (a->backend == WGNN_BACKEND_WEBGPU) v.fetch = WGNN_FETCH_GUARDED;
    // There a second buffer also hides the widening of f16 in the largest tiles, for a gain of 8%.
    if (a->backend == WGNN_BACKEND_WEBGPU && half && v.loop == WGNN_LOOP_TILED && v.m * v.n >= 64 * 128 &&
        v.buffers == 1 && 2 * shared_bytes(&v, 0) <= a->workgroup_bytes)
        v.buffers = 2;
    int threads = v.m / v.own_m * (v.n / v.own_n) * v.slices;
    if (v.loop == WGNN_LOOP_MATRIX) {
        if (!half || !a->matrix_m) return false;
        // Smaller fragments come with smaller subgroups, so the same number of them suits the registers.
        const int m = (int)a->matrix_m, n = (int)a->matrix_n, k = (int)a->matrix_k;
        v.m = v.m * m / 16, v.own_m = v.own_m * m / 16;
        v.n = v.n * n / 16, v.own_n = v.own_n * n / 16;
        v.k = v.k * k / 16;
        threads *= (int)a->subgroup_size;
        if (threads % (v.n / 4) || threads % (v.k / 8)) return false;
    }
    *out = (wgnn_tiling){v, threads, (int)shared_bytes(&v, a->matrix_m)};
    return threads <= (int)caps->workgroup_threads && out->shared_bytes <= (int)a->workgroup_bytes;
}
