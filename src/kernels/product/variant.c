#include "kernels/product/variant.h"
#include "base/shape.h"
#include <stdio.h>
#include <string.h>

const wgnn_variant wgnn_variants[] = {
    {WGNN_LOOP_DIRECT, 64, 32, 4, 8, 8, 1, 1, 0, 2.00},
    {WGNN_LOOP_DIRECT, 16, 16, 4, 2, 4, 1, 1, 0, 2.00},
    {WGNN_LOOP_DIRECT, 64, 32, 8, 4, 4, 1, 1, 0, 1.12},
    {WGNN_LOOP_DIRECT, 1, 16, 256, 1, 4, 64, 1, 0, 0.93},
    {WGNN_LOOP_TILED, 64, 128, 16, 8, 8, 1, 1, 0, 1.02},
    {WGNN_LOOP_TILED, 128, 64, 16, 8, 8, 1, 2, 0, 1.06},
    {WGNN_LOOP_TILED, 64, 64, 16, 4, 8, 1, 1, 0, 1.01},
    {WGNN_LOOP_TILED, 64, 64, 16, 8, 8, 1, 1, 0, 1.04},
    {WGNN_LOOP_TILED, 64, 32, 16, 4, 4, 1, 1, 0, 0.89},
    {WGNN_LOOP_TILED, 32, 32, 64, 4, 4, 4, 1, 0, 0.91},
    {WGNN_LOOP_TILED, 16, 16, 128, 4, 4, 16, 2, 100, 1.10},
    {WGNN_LOOP_MATRIX, 256, 128, 32, 64, 64, 1, 1, 64, 0.95},
    {WGNN_LOOP_MATRIX, 128, 128, 32, 64, 64, 1, 1, 1, 1.04},
    {WGNN_LOOP_MATRIX, 128, 128, 64, 64, 64, 1, 1, 2, 0.83},
    {WGNN_LOOP_MATRIX, 256, 64, 32, 64, 64, 1, 1, 64, 1.06},
    {WGNN_LOOP_MATRIX, 128, 64, 64, 64, 32, 1, 1, 0, 0.92},
    {WGNN_LOOP_MATRIX, 64, 64, 32, 32, 32, 1, 1, 1, 0.86},
    {WGNN_LOOP_MATRIX, 64, 64, 128, 32, 32, 2, 1, 0, 0.90},
    {WGNN_LOOP_MATRIX, 32, 64, 128, 32, 32, 4, 1, 100, 0.94},
    {WGNN_LOOP_MATRIX, 64, 32, 16, 32, 32, 1, 1, 1, 1.17},
    {WGNN_LOOP_MATRIX, 64, 32, 32, 32, 16, 1, 1, 0, 1.04},
    {WGNN_LOOP_MATRIX, 32, 32, 128, 32, 32, 4, 2, 200, 1.20},
    {WGNN_LOOP_MATRIX, 16, 32, 256, 16, 32, 8, 1, 1, 0.98},
    {WGNN_LOOP_MATRIX, 16, 16, 256, 16, 16, 8, 2, 200, 1.39},
    {0},
};

const char *wgnn_loop_name(wgnn_loop loop) {
    static const char *const names[] = {"direct", "tiled", "matrix"};
    return names[loop];
}

wgnn_choice wgnn_variant_name(const wgnn_variant *v) {
    wgnn_choice name;
    snprintf(name.name, sizeof name.name, "%s-%dx%dx%d-%dx%d-%d-%d-%d/%d", wgnn_loop_name(v->loop), v->m, v->n, v->k,
             v->own_m, v->own_n, v->slices, v->buffers, v->option, v->splits ? v->splits : 1);
    return name;
}

bool wgnn_variant_parse(const char *name, wgnn_variant *v) {
    char loop[8];
    v->splits = 1;
    if (sscanf(name, "%7[a-z]-%dx%dx%d-%dx%d-%d-%d-%d/%d", loop, &v->m, &v->n, &v->k, &v->own_m, &v->own_n, &v->slices,
               &v->buffers, &v->option, &v->splits) < 9)
        return false;
    for (v->loop = 0; v->loop <= WGNN_LOOP_MATRIX; v->loop++)
        if (!strcmp(loop, wgnn_loop_name(v->loop))) return true;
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
    if (a->backend == WGNN_BACKEND_WEBGPU && v.loop == WGNN_LOOP_TILED) v.option |= 1;
    v.ahead = v.option / 100 + 1;
    v.taps = v.option % 100 & 64 ? 3 : 1;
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
