// The cost model that ranks the GEMM variants where the tuner has not timed them.
#include "kernels/gemm/cost_model.h"
#include "base/memory.h"
#include "base/shape.h"
#include <math.h>

enum { INT8 = WGNN_LOOP_REGISTERS + 1 }; // That loop has costs of its own for int8.

// Cycles of one compute unit. They were fitted by least squares to the times of every variant and split on the layers
// of ResNet-50, MobileNetV2, a U-Net and a transformer on an H100, and they only have to get the order right.
// bench/fit_cost_model.py fits the last two rows, to the layers of bench/suites/architectures.py on an H200.
static const struct costs {
    double multiply, read; // For each multiplication, and for each element that a thread or subgroup reads for them.
    double fetch, window;  // For each element of a step's tiles, and more for each of A's if it is behind a window.
    double scatter;        // More again if A has no vectors.
    double decode;         // For each quantised weight, each time that it is decoded.
    double finish;         // For each output.
    double start, wait;    // Latencies: of a workgroup, and of a step's fetch.
    double alone;          // The share of a step's work that a workgroup cannot overlap with its own waiting.
    double pass, operand;  // Latencies: of a trip through the epilogue, and more if that reads a whole tensor.
    double sum, sum_each;  // For the dispatch that adds up splits, and for each element that it reads.
} costs_of[] = {
    [WGNN_LOOP_DIRECT] = {.multiply = 0.0167,
                          .read = 0.00901,
                          .fetch = 0.0147,
                          .window = 0.165,
                          .scatter = 0.495,
                          .finish = 0.0579,
                          .start = 1270,
                          .wait = 258,
                          .alone = 2.34,
                          .pass = 289,
                          .operand = 629,
                          .sum = 5970,
                          .sum_each = 0.126},
    [WGNN_LOOP_TILED] = {.multiply = 0.00627,
                         .read = 0.00603,
                         .fetch = 0.129,
                         .window = 0.0501,
                         .scatter = 0.15,
                         .finish = 0.192,
                         .start = 1000,
                         .wait = 418,
                         .alone = 0.291,
                         .pass = 906,
                         .operand = 446,
                         .sum = 5750,
                         .sum_each = 0.255},
    [WGNN_LOOP_COOPMAT] = {.multiply = 0.000381,
                           .read = 0.00603,
                           .fetch = 0.0794,
                           .window = 0.0165,
                           .scatter = 0.0495,
                           .decode = 0.15,
                           .finish = 0.217,
                           .start = 1180,
                           .wait = 341,
                           .alone = 0.4,
                           .pass = 207,
                           .operand = 170,
                           .sum = 5400,
                           .sum_each = 0.261},
    [WGNN_LOOP_REGISTERS] = {.multiply = 0.000288,
                             .read = 0.00143,
                             .fetch = 0.0292,
                             .window = 0.000424,
                             .scatter = 0.0782,
                             .decode = 0.0293,
                             .finish = 0.13,
                             .start = 3300,
                             .wait = 561,
                             .alone = 0.659,
                             .pass = 14.9,
                             .operand = 27.3,
                             .sum = 7310,
                             .sum_each = 0.378},
    [INT8] = {.multiply = 0.000103,
              .read = 0.00781,
              .fetch = 0.0335,
              .window = 0.000613,
              .scatter = 0.0302,
              .finish = 0.153,
              .start = 3630,
              .wait = 413,
              .alone = 0.861,
              .pass = 232,
              .operand = 218,
              .sum = 6550,
              .sum_each = 0.275},
};

static const double DEPTHWISE = 0.025;            // For each tap of each element of A that a prologue computes.
static const double PACK = 5400, PACK_EACH = 0.6; // For the dispatch that packs B, and for each of its elements.
static const double TRANSPOSE = 2.3;              // For each output that threads along a row store down a column.
static const double TRANSPOSED_WINDOW = 0.06;     // In `registers`, for `window`: a row's place is new at each step.
static const double COLD = 3000;                  // For a shader that few of a model's layers will share.

// An int8 step is costed as the loop's step of as many bytes of floats.
static int depth_in_floats(const wgnn_variant *v) {
    return !v->int8 ? v->tile.k : v->tile.k / (v->loop == WGNN_LOOP_TILED ? 4 : 2);
}

// In the `registers` loop, as NVIDIA's compiler has it: two sets of B, and a squeeze to fit a second large workgroup.
static double thread_registers(const wgnn_tiling *t) {
    const wgnn_variant *v = &t->v;
    const double parts = v->taps * depth_in_floats(v) / 16.0 / v->local_split_k;
    const double wanted = 40 + v->subgroup_tile.m * v->subgroup_tile.n / 32.0 + 16 * fmin(parts, 4) +
                          v->tile.m * depth_in_floats(v) / 2.0 / t->threads;
    return t->threads == 256 && wanted <= 180 ? fmin(wanted, 128) : wanted;
}

static double workgroup_registers(const wgnn_tiling *t, bool exact) {
    const wgnn_variant *v = &t->v;
    if (v->loop == WGNN_LOOP_REGISTERS) return t->threads * thread_registers(t);
    const double per_register = wgnn_loop_uses_tensor_cores(v->loop) ? 2 : 1;
    const double sums = (double)v->tile.m * v->tile.n * v->local_split_k * (exact && !v->int8 ? 2 : 1),
                 fetched = v->prefetch_depth * (v->tile.m + v->taps * v->tile.n) * depth_in_floats(v) / per_register;
    return 40.0 * t->threads + 1.4 * sums + fetched;
}

// Mesa's compilers take up to a third more than the estimate, which is for NVIDIA's.
static bool would_spill(const wgnn_caps *caps, const wgnn_tiling *t, bool exact) {
    return !wgnn_family_has_registers(&caps->family, 1.3 * workgroup_registers(t, exact) / t->threads);
}

// Registers and workgroup memory decide how many workgroups can hide one another's latency.
static double resident_groups(const wgnn_caps *caps, const wgnn_tiling *t, bool exact) {
    const double by_registers = caps->family.unit_registers / fmin(255.0 * t->threads, workgroup_registers(t, exact));
    return fmax(1, floor(fmin(fmin(by_registers, 32), caps->unit_shared_bytes / fmax(t->shared_bytes, 1))));
}

// The time is bound by throughput or by latency, and by both where they are close.
static double soft_maximum(double busy, double waiting) {
    return cbrt(busy * busy * busy + waiting * waiting * waiting);
}

// The time of a compute unit's `groups`. Each keeps it busy for `work`, and would take `life` by itself.
static double overlapping_waves(double groups, double resident, double work, double life) {
    const double waves = groups / resident;
    return soft_maximum(groups * work, fmax(1, (ceil(waves) + waves) / 2) * life);
}

// The same where so few are resident that they stay in step, and a last wave that is not full has nothing to overlap.
static double wave_by_wave(double groups, double resident, double work, double life) {
    const double full = floor(groups / resident), rest = groups - full * resident;
    return full * soft_maximum(resident * work, life) + (rest > 0 ? soft_maximum(rest * work, life) : 0);
}

// The `registers` loop has a dispatch that packs B, unless that is constant. Then most of a model's layers take that
// loop, and another has to be worth a shader more: weights push code out of the cache, so that in each run a shader's
// first dispatch takes some 2.8 us longer.
static double overhead(const wgnn_caps *caps, const wgnn_gemm_size *s, wgnn_loop loop) {
    const double elements_of_b = (double)s->batch * (double)s->k * (double)s->n / caps->compute_units;
    if (loop == WGNN_LOOP_REGISTERS) return s->packs_b && !s->constant_b ? PACK + PACK_EACH * elements_of_b : 0;
    const bool fills_a_tile = s->m > 32 && s->n >= 64 && s->k >= 64 && s->prologue_taps <= 1;
    return caps->fragments.sharing && s->half && s->constant_b && fills_a_tile ? COLD : 0;
}

static double estimate(const wgnn_caps *caps, const wgnn_gemm_size *s, const wgnn_tiling *t, int64_t wanted_splits) {
    const wgnn_variant *v = &t->v;
    const struct costs *c = &costs_of[v->int8 && v->loop == WGNN_LOOP_REGISTERS ? INT8 : (int)v->loop];
    const int64_t steps = wgnn_ceil_div(wgnn_ceil_div(s->k / v->taps, wanted_splits), v->tile.k),
                  splits = wgnn_ceil_div(s->k / v->taps, steps * v->tile.k);
    const int64_t rows = s->m + (v->taps > 1 ? s->m / s->line : 0);
    const double tiles =
        (double)(s->batch * wgnn_ceil_div(rows, v->tile.m - v->taps + 1) * wgnn_ceil_div(s->n, v->tile.n));
    const double groups = ceil(tiles * (double)splits / caps->compute_units),
                 resident = resident_groups(caps, t, s->exact);
    const double multiplies = (double)v->taps * v->tile.m * v->tile.n *
                              (c->multiply + c->read / v->thread_tile.m + c->read / v->thread_tile.n);
    const double window = s->transposed_a && v->loop == WGNN_LOOP_REGISTERS ? TRANSPOSED_WINDOW : c->window;
    const double addressing = (s->windowed ? window : 0) + (s->scattered ? c->scatter : 0);
    const double convolving = s->prologue_taps > 1 ? v->tile.m * (double)s->prologue_taps * DEPTHWISE : 0;
    const double fetches = (v->tile.m + v->taps * v->tile.n) * c->fetch + v->tile.m * addressing;
    const int decoders = v->loop == WGNN_LOOP_REGISTERS ? v->tile.m / v->subgroup_tile.m : 1;
    const double decoding = s->quantised_b ? decoders * v->tile.n * c->decode : 0;
    const double step = depth_in_floats(v) * (v->cost * (multiplies + fetches) + decoding + convolving);
    const bool residual = s->residual && splits == 1;
    const bool transposes = s->transposed_out && splits == 1 && v->loop != WGNN_LOOP_REGISTERS;
    const double each = c->finish * (1 + 0.5 * residual + 0.25 * (v->local_split_k - 1)) + TRANSPOSE * transposes;
    const double finish = v->tile.m * v->tile.n * each;
    double passes = v->local_split_k > 1 ? 1 : fmax(1, v->thread_tile.m * v->thread_tile.n / 32.0);
    if (wgnn_loop_uses_tensor_cores(v->loop)) passes = (double)v->thread_tile.m / caps->adapter.matrix_m;

    const double work = (double)steps * step + finish;
    const double life = c->start + (double)steps * (c->wait / v->prefetch_depth + c->alone * step) +
                        passes * (c->pass + c->operand * residual) + finish;
    const double all_waves = v->loop == WGNN_LOOP_REGISTERS ? wave_by_wave(groups, resident, work, v->latency * life)
                                                            : overlapping_waves(groups, resident, work, life);
    const double partials = (double)(s->batch * s->m) * (double)(s->n * splits) / caps->compute_units;
    const double split_k_sum = splits > 1 ? c->sum + c->sum_each * partials : 0;
    return all_waves + split_k_sum + overhead(caps, s, v->loop);
}

// A CPU runs a workgroup's threads in turn, so barriers are dear, and a large tile takes long to compile.
static size_t rank_for_software(const wgnn_caps *caps, const wgnn_gemm_size *s, wgnn_variant *out) {
    if (s->int8) return wgnn_variant_find(caps->int8_matrix_k ? "registers-64x64x32-32x32" : "tiled-64x32x16-4x4", out);
    if (s->prologue_taps > 1) return wgnn_variant_find("tiled-64x32x16-4x4", out);
    const bool large = s->m >= 16 && (double)s->batch * (double)s->m * (double)s->n * (double)s->k > 4e6;
    const wgnn_variant *large_tile = &wgnn_variants[0], *small_tile = &wgnn_variants[s->transposed_a ? 2 : 1];
    out[0] = large ? *large_tile : *small_tile;
    out[1] = large ? *small_tile : *large_tile;
    return 2;
}

// A thread holds the sums of all its elements of A at once. The other forms would compute some of them twice.
static bool can_convolve(const wgnn_tiling *t) {
    const wgnn_variant *v = &t->v;
    const int most = wgnn_loop_uses_tensor_cores(v->loop) ? 32 : 16;
    return v->loop != WGNN_LOOP_DIRECT && v->fetch != WGNN_FETCH_AMID && v->tile.m * v->tile.k <= most * t->threads;
}

bool wgnn_variant_suits(const wgnn_caps *caps, const wgnn_variant *v, const wgnn_gemm_size *s, wgnn_tiling *out) {
    wgnn_variant oriented = *v;
    oriented.transposed_a = s->transposed_a;
    oriented.int8 = s->int8;
    if (!wgnn_variant_fit(caps, &oriented, s->half, out) || (v->taps > 1 && !s->line)) return false;
    if (s->prologue_taps > 1 && !can_convolve(out)) return false;
    const bool leaves_registers_to_decode = v->local_split_k <= 1 && v->fetch != WGNN_FETCH_AMID;
    if (v->loop == WGNN_LOOP_REGISTERS && s->quantised_b && !leaves_registers_to_decode) return false;
    // A bound, since packing pads both sides of each tap.
    const int64_t matrices = s->int8 ? 1 : s->batch;
    const double packed =
        (double)matrices * (double)(s->k + (s->int8 ? 256L : 128L) * out->v.taps) * (double)(s->n + 64);
    const bool has_room = packed <= WGNN_MAX_ELEMENTS && 2 * packed <= (double)caps->adapter.max_tensor_bytes;
    return v->loop != WGNN_LOOP_REGISTERS || s->quantised_b || (s->packs_b && has_room);
}

// The index-th split-K that is worth an estimate. They rise, and end in 0. A transposed A comes with a gradient of
// weights, whose few tiles and long sum leave it to split-K to give every compute unit the same number of workgroups.
static int split_to_try(const wgnn_caps *caps, const wgnn_gemm_size *s, const wgnn_variant *v, int index) {
    static const int usual[] = {1, 2, 3, 4, 6, 9, 16, 24, 36, 64, 128, 256, 0}, to_a_unit[] = {1, 2, 4, 8, 0};
    if (!s->transposed_a || !index) return usual[index];
    const int64_t tiles = s->batch * wgnn_ceil_div(s->m, v->tile.m) * wgnn_ceil_div(s->n, v->tile.n);
    const int64_t groups = (int64_t)to_a_unit[index - 1] * caps->compute_units;
    return groups ? (int)wgnn_max(groups / tiles, 1) : 0;
}

size_t wgnn_variants_rank(const wgnn_caps *caps, const wgnn_gemm_size *s, wgnn_variant *out, size_t room) {
    enum { LEAST_DEPTH = 64 }; // Of a split.
    if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE) return rank_for_software(caps, s, out);
    double costs[WGNN_MOST_CHOICES] = {0};
    size_t count = 0;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_tiling t;
        if (!wgnn_variant_suits(caps, row, s, &t) || would_spill(caps, &t, s->exact)) continue;
        if (s->int8 && caps->int8_matrix_k && row->loop == WGNN_LOOP_TILED) continue; // That path may not be proved.
        for (int i = 0, splits = 0; split_to_try(caps, s, &t.v, i); i++) {
            if (splits == split_to_try(caps, s, &t.v, i)) continue;
            splits = split_to_try(caps, s, &t.v, i);
            if (splits > 1 && s->k / splits < wgnn_max(t.v.tile.k, LEAST_DEPTH)) break;
            const double cost = estimate(caps, s, &t, splits);
            if (count == room && count && cost >= costs[count - 1]) continue;
            size_t place = count < room ? count++ : count - 1;
            for (; place > 0 && cost < costs[place - 1]; place--) {
                costs[place] = costs[place - 1];
                out[place] = out[place - 1];
            }
            costs[place] = cost;
            out[place] = *row;
            out[place].split_k = splits;
        }
    }
    while (count > 1 && costs[count - 1] > 2 * costs[0]) count--;
    return count;
}
