// Replacing states, weights and map values, and noting which edges that makes dirty.
#include "sheaf/state.h"
#include <string.h>

void wgnn_sheaf_mark_edge(wgnn_sheaf *s, uint32_t edge) {
    if (s->all_dirty || s->is_dirty[edge]) return;
    s->is_dirty[edge] = 1;
    s->dirty[s->dirty_count++] = edge;
    s->all_dirty = (int64_t)s->dirty_count * 10 > s->graph.on_device.edges * 3;
}

void wgnn_sheaf_states_changed(wgnn_sheaf *s) { s->fresh &= WGNN_SHEAF_DEGREES | WGNN_SHEAF_AUGMENTED_DEGREES; }

static void operator_changed(wgnn_sheaf *s) {
    s->fresh = 0;
    s->spectral_bound = 0;
}

static size_t node_holding(const wgnn_sheaf_graph *g, size_t element) {
    const size_t row = element / (size_t)g->on_device.channels;
    size_t low = 0, high = (size_t)g->on_device.nodes;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        if (g->node_starts[middle] <= row) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

static wgnn_status write_states(wgnn_sheaf *s, size_t first, const float *data, size_t count, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &s->graph;
    const uint32_t end = g->end_starts[node_holding(g, first + count - 1) + 1];
    wgnn_sheaf_states_changed(s);
    s->all_dirty |= count == wgnn_sheaf_count(s, WGNN_SHEAF_STATES);
    for (uint32_t i = g->end_starts[node_holding(g, first)]; i < end && !s->all_dirty; i++)
        wgnn_sheaf_mark_edge(s, g->end_edges[i]);
    return wgnn_buffer_write(*wgnn_sheaf_buffer(s, WGNN_SHEAF_STATES), 4 * first, data, 4 * count, err);
}

static wgnn_status write_weights(wgnn_sheaf *s, size_t first, const float *data, size_t count, wgnn_error *err) {
    WGNN_TRY(wgnn_sheaf_check_weights(data, first, count, err));
    operator_changed(s);
    for (size_t e = first; e < first + count && !s->all_dirty; e++) wgnn_sheaf_mark_edge(s, (uint32_t)e);
    WGNN_TRY(wgnn_buffer_write(s->graph.on_device.weights, 4 * first, data, 4 * count, err));
    memcpy(s->graph.weights + first, data, count * sizeof *data);
    return WGNN_OK;
}

static wgnn_status write_values(wgnn_sheaf *s, size_t first, const float *data, size_t count, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &s->graph;
    WGNN_TRY(wgnn_sheaf_check_values(g, data, first, count, err));
    operator_changed(s);
    const size_t low = wgnn_sheaf_map_holding(g, first), high = wgnn_sheaf_map_holding(g, first + count - 1);
    for (int64_t i = 0; i < 2 * g->on_device.edges && !s->all_dirty; i++) {
        const size_t map = g->edges[i / 2].map[i % 2];
        const bool between = map >= low && map < high;
        const bool has_values = between && g->map_rows[map].values < g->map_rows[map + 1].values;
        if (map == high || has_values) wgnn_sheaf_mark_edge(s, (uint32_t)(i / 2));
    }
    return wgnn_sheaf_values_write(g, first, data, count, err);
}

static wgnn_status write_field(wgnn_sheaf *s, wgnn_sheaf_field field, size_t first, const float *data, size_t count,
                               wgnn_error *err) {
    if (field != WGNN_SHEAF_STATES && field != WGNN_SHEAF_WEIGHTS && field != WGNN_SHEAF_MAP_VALUES)
        return wgnn_fail(err, WGNN_INVALID, "only the states, the weights and the map values can be written");
    WGNN_TRY(wgnn_sheaf_check_range(s, field, first, data, count, err));
    if (!count) return WGNN_OK;
    if (field == WGNN_SHEAF_STATES) return write_states(s, first, data, count, err);
    return (field == WGNN_SHEAF_WEIGHTS ? write_weights : write_values)(s, first, data, count, err);
}

wgnn_status wgnn_sheaf_write(wgnn_sheaf *sheaf, wgnn_sheaf_field field, size_t first, const float *data, size_t count,
                             wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, write_field(sheaf, field, first, data, count, err), err);
}
