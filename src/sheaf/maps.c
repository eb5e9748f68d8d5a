// Checking restriction maps, and giving the three sparse kinds one form.
#include "sheaf/graph.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_SIDE = 1 << 28 };

static bool is_sparse(const wgnn_sheaf_map *m) {
    return m->kind == WGNN_SHEAF_MAP_CSR || m->kind == WGNN_SHEAF_MAP_TRIPLES;
}

// Not counting the bias.
static uint64_t values_of(const wgnn_sheaf_map *m) {
    if (m->kind == WGNN_SHEAF_MAP_DENSE) return (uint64_t)m->rows * m->columns;
    if (m->kind == WGNN_SHEAF_MAP_DIAGONAL) return m->rows;
    return is_sparse(m) ? m->entries : 0;
}

static uint64_t indices_of(const wgnn_sheaf_map *m) {
    if (m->kind == WGNN_SHEAF_MAP_CSR) return (uint64_t)m->rows + 1 + m->entries;
    if (m->kind == WGNN_SHEAF_MAP_TRIPLES) return 2 * (uint64_t)m->entries;
    return m->kind == WGNN_SHEAF_MAP_PROJECTION ? m->rows : 0;
}

// Puts the map, and the first edge that uses it, before a message.
static wgnn_status blame(const wgnn_sheaf_graph *g, size_t map, wgnn_status st, wgnn_error *err) {
    wgnn_error_prefix(err, "map %zu", map);
    for (int64_t e = 0; e < g->on_device.edges; e++) {
        if (g->edges[e].map[0] != map && g->edges[e].map[1] != map) continue;
        wgnn_error_prefix(err, "edge %" PRId64, e);
        break;
    }
    return st;
}

static wgnn_status check_shape(const wgnn_sheaf_map *m, wgnn_error *err) {
    if (m->kind > WGNN_SHEAF_MAP_TRIPLES) return wgnn_fail(err, WGNN_INVALID, "unknown kind %" PRIu32, m->kind);
    if (!m->rows || !m->columns || m->rows > MOST_SIDE || m->columns > MOST_SIDE)
        return wgnn_fail(err, WGNN_INVALID, "it is %" PRIu32 " by %" PRIu32 ", expected sides from 1 to %d", m->rows,
                         m->columns, MOST_SIDE);
    if (m->kind <= WGNN_SHEAF_MAP_DIAGONAL && m->rows != m->columns)
        return wgnn_fail(err, WGNN_INVALID, "it is %" PRIu32 " by %" PRIu32 ", but its kind is square", m->rows,
                         m->columns);
    return WGNN_OK;
}

static int by_words(const void *left, const void *right) {
    const uint32_t *a = left, *b = right;
    int i = 0;
    while (i < 2 && a[i] == b[i]) i++;
    return (a[i] > b[i]) - (a[i] < b[i]);
}

static wgnn_status check_row_pointers(const wgnn_sheaf_map *m, const uint32_t *pointers, wgnn_error *err) {
    bool rising = pointers[0] == 0 && pointers[m->rows] == m->entries;
    for (uint32_t row = 0; row < m->rows; row++) rising &= pointers[row] <= pointers[row + 1];
    if (rising) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "its row pointers do not rise from 0 to its %" PRIu32 " entries", m->entries);
}

// Appends the two lists that wgnn_map_row describes.
static wgnn_status add_entries(const wgnn_sheaf_map *m, const uint32_t *indices, wgnn_sheaf_graph *g, wgnn_error *err) {
    const size_t count = is_sparse(m) ? m->entries : m->rows, words = g->tables.count + 1 + 6 * count;
    if (m->kind == WGNN_SHEAF_MAP_CSR) WGNN_TRY(check_row_pointers(m, indices, err));
    if (words > WGNN_MAX_ELEMENTS) return wgnn_fail(err, WGNN_UNSUPPORTED, "the sparse maps have too many entries");
    if (!wgnn_list_reserve((void *)&g->tables.at, &g->tables.capacity, words, 4)) return wgnn_fail_memory(err);
    g->tables.at[g->tables.count] = (uint32_t)count;
    uint32_t *by_row = g->tables.at + g->tables.count + 1, *by_column = by_row + 3 * count, row = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t column = indices[i];
        if (m->kind == WGNN_SHEAF_MAP_CSR) {
            while (indices[row + 1] <= i) row++;
            column = indices[m->rows + 1 + i];
        } else if (m->kind == WGNN_SHEAF_MAP_TRIPLES) {
            row = indices[2 * i];
            column = indices[2 * i + 1];
        } else {
            row = (uint32_t)i;
        }
        if (row >= m->rows || column >= m->columns)
            return wgnn_fail(err, WGNN_INVALID,
                             "the entry at (%" PRIu32 ", %" PRIu32 ") is out of range for %" PRIu32 " by %" PRIu32, row,
                             column, m->rows, m->columns);
        by_row[3 * i] = by_column[3 * i + 1] = row;
        by_row[3 * i + 1] = by_column[3 * i] = column;
        by_row[3 * i + 2] = by_column[3 * i + 2] = (uint32_t)i;
    }
    qsort(by_row, count, 3 * sizeof *by_row, by_words);
    qsort(by_column, count, 3 * sizeof *by_column, by_words);
    g->tables.count = words;
    return WGNN_OK;
}

static wgnn_status add_map(const wgnn_sheaf_desc *d, size_t number, wgnn_sheaf_graph *g, wgnn_error *err) {
    const wgnn_sheaf_map *m = &d->maps[number];
    WGNN_TRY(check_shape(m, err));
    const uint64_t bias = g->value_count + values_of(m), values = bias + (m->has_bias ? m->rows : 0);
    const uint64_t indices = g->index_count + indices_of(m);
    if (values > d->value_count || indices > d->index_count)
        return wgnn_fail(err, WGNN_INVALID, "it runs past the %zu values and %zu indices given", d->value_count,
                         d->index_count);
    g->map_rows[number] = (wgnn_map_row){m->kind + 8 * m->columns, (uint32_t)g->value_count,
                                         m->has_bias ? (uint32_t)bias : WGNN_SHEAF_NONE, (uint32_t)g->tables.count};
    if (is_sparse(m) || m->kind == WGNN_SHEAF_MAP_PROJECTION) {
        WGNN_TRY(add_entries(m, g->indices + g->index_count, g, err));
        g->on_device.has_sparse = true;
    }
    g->on_device.has_blocks |= m->kind > WGNN_SHEAF_MAP_DIAGONAL;
    g->on_device.has_bias |= m->has_bias != 0;
    g->value_count = values;
    g->index_count = indices;
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_maps_build(const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err) {
    g->map_count = d->map_count;
    g->maps = wgnn_arena_copy(&g->arena, d->maps, d->map_count * sizeof *d->maps);
    g->indices = wgnn_arena_copy(&g->arena, d->indices, d->index_count * sizeof *d->indices);
    g->map_rows = wgnn_arena_alloc(&g->arena, d->map_count, sizeof *g->map_rows);
    if (!g->maps || !g->indices || !g->map_rows) return wgnn_fail_memory(err);
    for (size_t i = 0; i < d->map_count; i++) {
        const wgnn_status st = add_map(d, i, g, err);
        if (st) return blame(g, i, st, err);
    }
    if (g->value_count != d->value_count || g->index_count != d->index_count)
        return wgnn_fail(err, WGNN_INVALID, "the maps take %zu values and %zu indices, but %zu and %zu are given",
                         g->value_count, g->index_count, d->value_count, d->index_count);
    return wgnn_sheaf_check_values(g, d->values, 0, d->value_count, err);
}

size_t wgnn_sheaf_map_holding(const wgnn_sheaf_graph *g, size_t value) {
    size_t low = 0, high = g->map_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(g->map_rows[middle].values <= value ? &low : &high) = middle;
    }
    return low;
}

wgnn_status wgnn_sheaf_check_values(const wgnn_sheaf_graph *g, const float *values, size_t first, size_t count,
                                    wgnn_error *err) {
    enum { RUN = 1024 }; // A run of fixed length with no exit is checked in vectors.
    size_t i = 0;
    for (int bad = 0; i + RUN <= count; i += RUN) {
        for (size_t j = 0; j < RUN; j++) bad |= !isfinite(values[i + j]);
        if (bad) break;
    }
    while (i < count && isfinite(values[i])) i++;
    if (i == count) return WGNN_OK;
    const size_t map = wgnn_sheaf_map_holding(g, first + i);
    wgnn_error_set(err, WGNN_INVALID, "its value %zu is not finite", first + i - g->map_rows[map].values);
    return blame(g, map, WGNN_INVALID, err);
}

// Copies `from` to the device, or from the device `to`.
static wgnn_status move_values(wgnn_device *dev, const wgnn_sheaf_tables *t, size_t first, size_t count,
                               const float *from, float *to, wgnn_error *err) {
    const size_t bank = (size_t)1 << t->bank_shift;
    for (size_t done = 0, piece = 0; done < count; done += piece) {
        const size_t at = (first + done) % bank;
        wgnn_buffer *buffer = t->banks[(first + done) / bank];
        piece = (size_t)wgnn_min((int64_t)(count - done), (int64_t)(bank - at));
        WGNN_TRY(from ? wgnn_buffer_write(buffer, 4 * at, from + done, 4 * piece, err)
                      : wgnn_buffers_read(dev, &(wgnn_read){buffer, 4 * at, to + done, 4 * piece}, 1, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_values_write(const wgnn_sheaf_graph *g, size_t first, const float *values, size_t count,
                                    wgnn_error *err) {
    return move_values(NULL, &g->on_device, first, count, values, NULL, err);
}

wgnn_status wgnn_sheaf_values_read(wgnn_device *dev, const wgnn_sheaf_graph *g, size_t first, float *values,
                                   size_t count, wgnn_error *err) {
    return move_values(dev, &g->on_device, first, count, NULL, values, err);
}
