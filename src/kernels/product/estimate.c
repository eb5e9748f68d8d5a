#include "kernels/product/estimate.h"
#include "base/memory.h"
#include "base/shape.h"
#include <math.h>

// In cycles of one compute unit.
static double estimate(const wgnn_caps *caps, const wgnn_product_size *s, const wgnn_tiling *t, int64_t splits) {
    const wgnn_variant *v = &t->v;
    const bool matrix = v->loop == WGNN_LOOP_MATRIX;
    const double element = s->half ? 2 : 4, volume = (double)v->m * v->n * v->k, edge = 1.0 / v->own_m + 1.0 / v->own_n;
    const double tiles = (double)(s->batch * wgnn_ceil_div(s->m, v->m) * wgnn_ceil_div(s->n, v->n));
    const double groups = ceil(tiles * (double)splits / caps->compute_units);
    const double steps = (double)wgnn_ceil_div(wgnn_ceil_div(s->k, splits), v->k);
    const double maths = matrix ? volume / 1200 : volume / 110 * (1 + edge);
    const double reads = volume * edge * (matrix ? 1.0 / 48 : v->loop == WGNN_LOOP_TILED ? 1.0 / 56 : 1.0 / 24);
    const double step = fmax(fmax(maths, reads), (v->m + v->n) * v->k * element / 24);
    const double registers = fmin(255, 48 + 1.5 * v->own_m * v->own_n / (matrix ? 32 : 1));
    const double resident = floor(fmin(65536 / (registers * t->threads), 49152.0 / (t->shared_bytes + 1)));
    const double busy = groups * (steps * step + v->m * v->n * (v->slices + 2) / 32.0);
    const double waiting = ceil(groups / fmax(resident, 1)) * (steps * 600 + 2500);
    const double sum = splits > 1 ? 6000 + (double)(s->batch * s->m) * (double)(s->n * splits) / 200 : 0;
    return sqrt(busy * busy + waiting * waiting) + sum;
}

// A CPU runs a workgroup's threads in turn, so barriers are dear, and a large tile takes long to compile.
static size_t rank_for_software(const wgnn_product_size *s, wgnn_variant *out) {
    const bool large = s->m >= 16 && (double)s->batch * (double)s->m * (double)s->n * (double)s->k > 4e6;
    out[0] = wgnn_variants[!large];
    out[1] = wgnn_variants[large];
    return 2;
}

size_t wgnn_variants_rank(const wgnn_caps *caps, const wgnn_product_size *s, wgnn_variant *out, size_t room) {
    static const int splits[] = {1, 2, 3, 4, 6, 9, 16, 24, 36, 64, 128, 256};
    enum { LEAST_DEPTH = 64 }; // Of a split.
    if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE) return rank_for_software(s, out);
    double costs[WGNN_MOST_CHOICES];
    size_t count = 0;
    for (const wgnn_variant *row = wgnn_variants; row->m; row++) {
        wgnn_tiling t;
        if (!wgnn_variant_fit(caps, row, s->half, &t)) continue;
        for (size_t i = 0; i < WGNN_COUNT(splits) && (i == 0 || s->k / splits[i] >= wgnn_max(t.v.k, LEAST_DEPTH)); i++) {
            const double cost = estimate(caps, s, &t, splits[i]);
            if (count == room && cost >= costs[count - 1]) continue;
            size_t place = count < room ? count++ : count - 1;
            for (; place > 0 && cost < costs[place - 1]; place--) {
                costs[place] = costs[place - 1];
                out[place] = out[place - 1];
            }
            costs[place] = cost;
            out[place] = *row;
            out[place].splits = splits[i];
        }
    }
    while (count > 1 && costs[count - 1] > 2 * costs[0]) count--;
    return count;
}
