#include "kernels/product/estimate.h"
#include "base/memory.h"
#include "base/shape.h"
#include <math.h>

// Cycles of one compute unit. They were fitted by least squares to the times of every variant and split on the layers
// of ResNet-50, MobileNetV2, a U-Net and a transformer on an H100, and they only have to get the order right.
static const struct costs {
    double multiply, read; // For each product, and for each element that a thread or subgroup reads for its products.
    double fetch, window;  // For each element of a step's tiles, and more for each of A's if it is behind a window.
    double finish;         // For each output.
    double start, wait;    // Latencies: of a workgroup, and of a step's fetch.
    double alone;          // The share of a step's work that a workgroup cannot overlap with its own waiting.
    double pass, operand;  // Latencies: of a trip through the epilogue, and more if that reads a whole tensor.
    double sum, sum_each;  // For the dispatch that adds up splits, and for each element that it reads.
} costs_of[] = {
    [WGNN_LOOP_DIRECT] = {0.0167, 0.00901, 0.0147, 0.165, 0.0579, 1270, 258, 2.34, 289, 629, 5970, 0.126},
    [WGNN_LOOP_TILED] = {0.00627, 0.00603, 0.129, 0.0501, 0.192, 1000, 418, 0.291, 906, 446, 5750, 0.255},
    [WGNN_LOOP_MATRIX] = {0.000381, 0.00603, 0.0794, 0.0165, 0.217, 1180, 341, 0.4, 207, 170, 5400, 0.261},
};

// Registers and workgroup memory decide how many workgroups can hide one another's latency.
static double resident_groups(const wgnn_caps *caps, const wgnn_tiling *t) {
    const wgnn_variant *v = &t->v;
    const bool matrix = v->loop == WGNN_LOOP_MATRIX;
    const double sums = (double)v->m * v->n * v->slices,
                 fetched = v->ahead * (v->m + v->taps * v->n) * v->k / (matrix ? 2.0 : 1.0);
    const double registers = fmin(255.0 * t->threads, 40.0 * t->threads + 1.4 * sums + fetched);
    return fmax(1, floor(fmin(fmin(65536 / registers, 32), caps->unit_shared_bytes / fmax(t->shared_bytes, 1))));
}

static double estimate(const wgnn_caps *caps, const wgnn_product_size *s, const wgnn_tiling *t, int64_t wanted_splits) {
    const wgnn_variant *v = &t->v;
    const struct costs *c = &costs_of[v->loop];
    const int64_t steps = wgnn_ceil_div(wgnn_ceil_div(s->k / v->taps, wanted_splits), v->k),
                  splits = wgnn_ceil_div(s->k / v->taps, steps * v->k);
    const int64_t rows = s->m + (v->taps > 1 ? s->m / s->line : 0);
    const double tiles = (double)(s->batch * wgnn_ceil_div(rows, v->m - v->taps + 1) * wgnn_ceil_div(s->n, v->n));
    const double groups = ceil(tiles * (double)splits / caps->compute_units), waves = groups / resident_groups(caps, t);
    const double products = (double)v->taps * v->m * v->n * (c->multiply + c->read / v->own_m + c->read / v->own_n);
    const double fetches = (v->m + v->taps * v->n) * c->fetch + v->m * c->window * (s->windowed + 3 * s->scattered);
    const double step = v->effort * v->k * (products + fetches);
    const bool residual = s->residual && splits == 1;
    const double finish = v->m * v->n * c->finish * (1 + 0.5 * residual + 0.25 * (v->slices - 1));
    double passes = v->slices > 1 ? 1 : fmax(1, v->own_m * v->own_n / 32.0);
    if (v->loop == WGNN_LOOP_MATRIX) passes = (double)v->own_m / caps->adapter.matrix_m;

    const double busy = groups * ((double)steps * step + finish);
    const double life = c->start + (double)steps * (c->wait / v->ahead + c->alone * step) +
                        passes * (c->pass + c->operand * residual) + finish;
    const double waiting = fmax(1, (ceil(waves) + waves) / 2) * life;
    const double partials = (double)(s->batch * s->m) * (double)(s->n * splits) / caps->compute_units;
    return cbrt(busy * busy * busy + waiting * waiting * waiting) + (splits > 1 ? c->sum + c->sum_each * partials : 0);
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
    double costs[WGNN_MOST_CHOICES] = {0};
    size_t count = 0;
    for (const wgnn_variant *row = wgnn_variants; row->m; row++) {
        wgnn_tiling t;
        if (!wgnn_variant_fit(caps, row, s->half, &t) || (t.v.taps > 1 && !s->line)) continue;
        for (size_t i = 0; i < WGNN_COUNT(splits) && (i == 0 || s->k / splits[i] >= wgnn_max(t.v.k, LEAST_DEPTH));
             i++) {
            const double cost = estimate(caps, s, &t, splits[i]);
            if (count == room && count && cost >= costs[count - 1]) continue;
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
