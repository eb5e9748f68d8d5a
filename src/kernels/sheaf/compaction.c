#include "kernels/sheaf/compaction.h"
#include <math.h>
#include <string.h>

static const uint32_t sign = UINT32_C(1) << 31;

uint32_t wgnn_threshold_key(float threshold) {
    uint32_t bits = 0;
    memcpy(&bits, &threshold, sizeof bits);
    return bits & sign ? sign - (bits & ~sign) : sign + bits;
}

uint32_t wgnn_energy_key(float energy) { return isfinite(energy) ? wgnn_threshold_key(energy) : WGNN_KEY_NOT_FINITE; }

float wgnn_key_energy(uint32_t key) {
    const uint32_t bits = key >= sign ? key - sign : (sign - key) | sign;
    float energy = INFINITY;
    if (key != WGNN_KEY_NOT_FINITE) memcpy(&energy, &bits, sizeof bits);
    return energy;
}

wgnn_status wgnn_plan_histogram(wgnn_plan *plan, wgnn_buffer *energies, int64_t count, uint32_t prefix, int shift,
                                wgnn_buffer *counters, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/histogram");
    wgnn_launch_whole(&l, "energies", energies);
    wgnn_launch_whole(&l, "out", counters);
    wgnn_launch_param(&l, "count", count);
    wgnn_launch_param(&l, "prefix", prefix);
    wgnn_launch_param(&l, "shift", shift);
    return wgnn_launch_add(&l, plan, wgnn_min(wgnn_ceil_div(count, 4096), 1024), 256, err);
}

enum { FAN = 32, MOST_LEVELS = 8 };

// Replaces the first `count` words by the sums of those before them. The rest of the buffer is for the tree.
static wgnn_status plan_scan(wgnn_plan *plan, wgnn_buffer *ranks, int64_t count, wgnn_error *err) {
    int64_t start[MOST_LEVELS + 1] = {0}, size[MOST_LEVELS + 1] = {count};
    int top = 0;
    do {
        start[top + 1] = start[top] + size[top];
        size[top + 1] = wgnn_ceil_div(size[top], FAN);
    } while (size[++top] > 1);
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/scan");
    wgnn_launch_whole(&l, "ranks", ranks);
    for (int i = 0; i < 2 * top - 1; i++) {
        const bool down = i >= top - 1;
        const int level = down ? 2 * top - 2 - i : i;
        wgnn_launch_param(&l, "down", down);
        wgnn_launch_param(&l, "children", start[level]);
        wgnn_launch_param(&l, "child_count", size[level]);
        wgnn_launch_param(&l, "parents", start[level + 1]);
        WGNN_TRY(wgnn_launch_each(&l, plan, size[level + 1], 1, err));
    }
    return WGNN_OK;
}

static void begin(wgnn_launch *l, const char *shader, const wgnn_compaction *s, wgnn_buffer *ranks) {
    wgnn_launch_begin(l, shader);
    wgnn_launch_whole(l, "energies", s->energies);
    wgnn_launch_whole(l, "bits", s->bits);
    wgnn_launch_whole(l, "ranks", ranks);
    wgnn_launch_param(l, "size", s->rows * s->columns);
    wgnn_launch_param(l, "words", wgnn_ceil_div(s->rows * s->columns, 32));
    wgnn_launch_param(l, "columns", s->columns);
}

wgnn_status wgnn_plan_compaction(wgnn_plan *plan, const wgnn_compaction *s, wgnn_error *err) {
    const int64_t words = s->batch * wgnn_ceil_div(s->rows * s->columns, 32), lines = s->batch * (s->rows + 1);
    wgnn_buffer *ranks = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)(words + words / (FAN - 1) + MOST_LEVELS) * 4, &ranks, err));
    wgnn_launch l;
    begin(&l, "kernels/sheaf/mark", s, ranks);
    wgnn_launch_param(&l, "low", s->low);
    wgnn_launch_param(&l, "high", s->high);
    wgnn_launch_param(&l, "causal", s->causal);
    WGNN_TRY(wgnn_launch_each(&l, plan, words, 1, err));
    WGNN_TRY(plan_scan(plan, ranks, words, err));
    begin(&l, "kernels/sheaf/compact", s, ranks);
    wgnn_launch_whole(&l, "kept", s->kept);
    wgnn_launch_whole(&l, "row_starts", s->row_starts);
    wgnn_launch_param(&l, "count", words);
    wgnn_launch_param(&l, "lines", s->rows + 1);
    wgnn_launch_param(&l, "line_count", lines);
    wgnn_launch_param(&l, "capacity", s->capacity);
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(wgnn_max(words, lines), WGNN_SHEAF_THREADS), WGNN_SHEAF_THREADS,
                           err);
}
