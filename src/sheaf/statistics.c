// Questions about all the edge energies together. They stay on the device; only the answers come back.
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/sheaf/gate.h"
#include "sheaf/compact.h"
#include "sheaf/state.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static wgnn_buffer *energies_of(wgnn_sheaf *s) { return *wgnn_sheaf_buffer(s, WGNN_SHEAF_EDGE_ENERGY); }

// The key of the energy that has `rank` smaller ones before it, found a byte at a time.
static wgnn_status select_key(wgnn_sheaf *s, int64_t rank, uint32_t *key, wgnn_error *err) {
    wgnn_status st = WGNN_OK;
    *key = 0;
    for (int shift = 24; shift >= 0 && !st; shift -= 8) {
        uint32_t counts[256] = {0}, digit = 0;
        wgnn_read read = {.data = counts, .bytes = sizeof counts};
        wgnn_plan *plan = NULL;
        st = wgnn_buffer_upload(s->dev, counts, sizeof counts, &read.buffer, err);
        if (!st) st = wgnn_plan_create(s->dev, &plan, err);
        if (!st)
            st = wgnn_plan_histogram(plan, energies_of(s), s->graph.on_device.edges, *key, shift, read.buffer, err);
        st = wgnn_plan_run_once(plan, st, err);
        if (!st) st = wgnn_buffers_read(s->dev, &read, 1, err);
        wgnn_buffer_release(read.buffer);
        while (digit < 255 && rank >= counts[digit]) rank -= counts[digit++];
        *key = *key << 8 | digit;
    }
    return st;
}

// The first `capacity` edges whose keys are from low to high, and how many there are in all.
static wgnn_status find_edges(wgnn_sheaf *s, uint32_t low, uint32_t high, wgnn_kept *kept, size_t capacity,
                              size_t *count, wgnn_error *err) {
    uint32_t row_starts[2] = {0};
    const wgnn_compaction compaction = {.energies = energies_of(s),
                                        .batch = 1,
                                        .rows = 1,
                                        .columns = s->graph.on_device.edges,
                                        .capacity = (int64_t)capacity,
                                        .low = low,
                                        .high = high};
    if (compaction.columns) WGNN_TRY(wgnn_compact(s->dev, compaction, NULL, row_starts, kept, err));
    *count = row_starts[1];
    return WGNN_OK;
}

static size_t at_most_edges(const wgnn_sheaf *s, size_t count) {
    return count < (size_t)s->graph.on_device.edges ? count : (size_t)s->graph.on_device.edges;
}

static wgnn_status above(wgnn_sheaf *s, float threshold, uint32_t *edges, size_t capacity, size_t *count,
                         wgnn_error *err) {
    if (!count || (capacity && !edges)) return wgnn_fail(err, WGNN_INVALID, "edges or count is NULL");
    if (isnan(threshold)) return wgnn_fail(err, WGNN_INVALID, "the threshold is NaN");
    WGNN_TRY(wgnn_sheaf_refresh(s, WGNN_SHEAF_EDGE_ENERGY, err));
    wgnn_kept *kept = wgnn_alloc(capacity, sizeof *kept);
    if (!kept) return wgnn_fail_memory(err);
    const wgnn_status st =
        find_edges(s, wgnn_threshold_key(threshold) + 1, WGNN_KEY_NOT_FINITE, kept, capacity, count, err);
    for (size_t i = 0; !st && i < capacity && i < *count; i++) edges[i] = kept[i].index;
    wgnn_free(kept);
    return st;
}

wgnn_status wgnn_sheaf_above(wgnn_sheaf *sheaf, float threshold, uint32_t *edges, size_t capacity, size_t *count,
                             wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, above(sheaf, threshold, edges, at_most_edges(sheaf, capacity), count, err), err);
}

static int worst_first(const void *left, const void *right) {
    const wgnn_kept *a = left, *b = right;
    const uint32_t x = wgnn_energy_key(a->energy), y = wgnn_energy_key(b->energy);
    return x != y ? (x < y) - (x > y) : (a->index > b->index) - (a->index < b->index);
}

// Those above the kth largest, and then the first of those that equal it.
static wgnn_status find_worst(wgnn_sheaf *s, wgnn_kept *kept, size_t k, wgnn_error *err) {
    uint32_t key = 0;
    size_t higher = 0, equal = 0;
    WGNN_TRY(select_key(s, s->graph.on_device.edges - (int64_t)k, &key, err));
    if (key != WGNN_KEY_NOT_FINITE) WGNN_TRY(find_edges(s, key + 1, WGNN_KEY_NOT_FINITE, kept, k, &higher, err));
    qsort(kept, higher, sizeof *kept, worst_first);
    return find_edges(s, key, key, kept + higher, k - higher, &equal, err);
}

static wgnn_status top(wgnn_sheaf *s, wgnn_sheaf_rank *out, size_t k, size_t *count, wgnn_error *err) {
    if (!count || (k && !out)) return wgnn_fail(err, WGNN_INVALID, "out or count is NULL");
    *count = 0;
    if (!k) return WGNN_OK;
    float total = 0;
    WGNN_TRY(wgnn_sheaf_read(s, WGNN_SHEAF_ENERGY, 0, &total, 1, err));
    wgnn_kept *kept = wgnn_alloc(k, sizeof *kept);
    const wgnn_status st = kept ? find_worst(s, kept, k, err) : wgnn_fail_memory(err);
    for (; !st && *count < k; ++*count) {
        const wgnn_kept e = kept[*count];
        const uint32_t *nodes = s->graph.edges[e.index].node;
        out[*count] = (wgnn_sheaf_rank){.edge = e.index,
                                        .source = nodes[0],
                                        .target = nodes[1],
                                        .rank = (uint32_t)*count + 1,
                                        .energy = e.energy,
                                        .share = total == 0 ? 0 : e.energy / total};
    }
    wgnn_free(kept);
    return st;
}

wgnn_status wgnn_sheaf_top(wgnn_sheaf *sheaf, wgnn_sheaf_rank *out, size_t k, size_t *count, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, top(sheaf, out, at_most_edges(sheaf, k), count, err), err);
}

// The sum of the squares of (energy - mean) / unit.
static wgnn_status plan_spread(wgnn_sheaf *s, wgnn_plan *plan, float mean, float unit, wgnn_buffer *out,
                               wgnn_error *err) {
    const wgnn_view all = wgnn_view_floats(energies_of(s), 0, s->graph.on_device.edges, 1);
    wgnn_sink centred = {0};
    wgnn_expr *e = &centred.epilogue;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &all.shape, WGNN_ROW_MAJOR, &centred.view, err));
    const wgnn_term energy = wgnn_expr_load(e, &all);
    const wgnn_term difference = wgnn_expr_binary(e, "sub", energy, wgnn_expr_float(e, mean));
    wgnn_expr_binary(e, "mul", difference, wgnn_expr_float(e, 1 / unit));
    WGNN_TRY(wgnn_plan_elementwise(plan, &centred, err));
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM_SQUARES, &centred.view, &(wgnn_sink){wgnn_view_floats(out, 0, 1, 1)},
                            err);
}

static wgnn_status measure_deviation(wgnn_sheaf *s, wgnn_sheaf_summary *out, wgnn_error *err) {
    const float unit = fminf(fmaxf(out->maximum, 1e-30F), 1e30F); // So that no square overflows.
    float squares = 0;
    wgnn_read read = {.data = &squares, .bytes = sizeof squares};
    wgnn_plan *plan = NULL;
    wgnn_status st = wgnn_buffer_create(s->dev, sizeof squares, &read.buffer, err);
    if (!st) st = wgnn_plan_create(s->dev, &plan, err);
    if (!st) st = wgnn_plan_run_once(plan, plan_spread(s, plan, out->mean, unit, read.buffer, err), err);
    if (!st) st = wgnn_buffers_read(s->dev, &read, 1, err);
    wgnn_buffer_release(read.buffer);
    out->deviation = unit * sqrtf(squares / (float)s->graph.on_device.edges);
    return st;
}

static wgnn_status summarize(wgnn_sheaf *s, wgnn_sheaf_summary *out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "out is NULL");
    *out = (wgnn_sheaf_summary){0};
    const int64_t edges = s->graph.on_device.edges, ranks[] = {0, edges - 1, (edges - 1) / 2, edges / 2};
    if (!edges) return WGNN_OK;
    float total = 0, found[WGNN_COUNT(ranks)];
    WGNN_TRY(wgnn_sheaf_read(s, WGNN_SHEAF_ENERGY, 0, &total, 1, err));
    uint32_t key = 0;
    for (size_t i = 0; i < WGNN_COUNT(ranks); i++) {
        if (!i || ranks[i] != ranks[i - 1]) WGNN_TRY(select_key(s, ranks[i], &key, err));
        found[i] = wgnn_key_energy(key);
    }
    *out = (wgnn_sheaf_summary){.minimum = found[0],
                                .maximum = found[1],
                                .mean = (float)(total / (double)edges),
                                .median = (float)(((double)found[2] + found[3]) / 2)};
    return measure_deviation(s, out, err);
}

wgnn_status wgnn_sheaf_summarize(wgnn_sheaf *sheaf, wgnn_sheaf_summary *out, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, summarize(sheaf, out, err), err);
}

// A row for each label, which lists its edges.
static wgnn_status sort_by_label(wgnn_sheaf *s, const uint32_t *labels, size_t count, wgnn_segments *out,
                                 wgnn_error *err) {
    const size_t edges = (size_t)s->graph.on_device.edges;
    uint32_t *starts = wgnn_alloc(count + 2, sizeof *starts);
    wgnn_edge_end *ends = wgnn_alloc(edges, sizeof *ends);
    wgnn_status st = starts && ends ? WGNN_OK : wgnn_fail_memory(err);
    if (!st) {
        for (size_t e = 0; e < edges; e++) starts[labels[e] + 2]++;
        for (size_t i = 0; i < count; i++) starts[i + 2] += starts[i + 1];
        for (size_t e = 0; e < edges; e++) ends[starts[labels[e] + 1]++].code = (uint32_t)e * WGNN_END_EDGE;
        st = wgnn_segments_create(s->dev, starts, (int64_t)count, ends, out, err);
    }
    wgnn_free(starts);
    wgnn_free(ends);
    return st;
}

static wgnn_status scope_sums(wgnn_sheaf *s, const uint32_t *labels, float *sums, size_t count, wgnn_error *err) {
    if ((s->graph.on_device.edges && !labels) || (count && !sums))
        return wgnn_fail(err, WGNN_INVALID, "labels or sums is NULL");
    if (count > WGNN_MAX_ELEMENTS / 8) return wgnn_fail(err, WGNN_UNSUPPORTED, "%zu scopes are too many", count);
    for (int64_t e = 0; e < s->graph.on_device.edges; e++)
        if (labels[e] >= count)
            return wgnn_fail(err, WGNN_INVALID,
                             "edge %" PRId64 ": its label is %" PRIu32 ", out of range for %zu scopes", e, labels[e],
                             count);
    WGNN_TRY(wgnn_sheaf_refresh(s, WGNN_SHEAF_EDGE_ENERGY, err));
    wgnn_segments rows = {0};
    wgnn_read read = {.data = sums, .bytes = count * sizeof *sums};
    wgnn_buffer *totals = NULL;
    wgnn_plan *plan = NULL;
    wgnn_status st = sort_by_label(s, labels, count, &rows, err);
    if (!st) st = wgnn_buffer_create(s->dev, read.bytes, &read.buffer, err);
    if (!st) st = wgnn_plan_create(s->dev, &plan, err);
    if (!st) st = wgnn_plan_temporary(plan, (uint64_t)(rows.count + rows.slots) * 16, &totals, err);
    if (!st) st = wgnn_plan_sheaf_local(plan, &rows, energies_of(s), 0, totals, read.buffer, err);
    st = wgnn_plan_run_once(plan, st, err);
    if (!st) st = wgnn_buffers_read(s->dev, &read, 1, err);
    wgnn_buffer_release(read.buffer);
    wgnn_segments_free(&rows);
    return st;
}

wgnn_status wgnn_sheaf_scope_sums(wgnn_sheaf *sheaf, const uint32_t *labels, float *sums, size_t scope_count,
                                  wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, scope_sums(sheaf, labels, sums, scope_count, err), err);
}
