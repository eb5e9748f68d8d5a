#include "sheaf/graph.h"
#include <inttypes.h>
#include <math.h>

enum { MOST_NODES_OR_EDGES = 1 << 29, WIDEST_DENSE_FORM = 32 };

wgnn_status wgnn_sheaf_desc_check(const wgnn_sheaf_desc *d, wgnn_error *err) {
    if (d->node_count > MOST_NODES_OR_EDGES || d->edge_count > MOST_NODES_OR_EDGES)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "%zu nodes and %zu edges, but the limit on each is %d", d->node_count,
                         d->edge_count, MOST_NODES_OR_EDGES);
    if (d->map_count > INT32_MAX || d->index_count > INT32_MAX || d->value_count >= UINT32_MAX)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "%zu maps with %zu values and %zu indices are too many", d->map_count,
                         d->value_count, d->index_count);
    if (d->edge_count && (!d->sources || !d->targets))
        return wgnn_fail(err, WGNN_INVALID, "there are edges, but sources or targets is NULL");
    if ((d->map_count && !d->maps) || (d->value_count && !d->values) || (d->index_count && !d->indices))
        return wgnn_fail(err, WGNN_INVALID, "maps, values or indices is NULL, though its count is not 0");
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_check_weights(const float *weights, size_t first, size_t count, wgnn_error *err) {
    for (size_t e = 0; e < count; e++)
        if (!isfinite(weights[e]) || weights[e] < 0)
            return wgnn_fail(err, WGNN_INVALID,
                             "edge %zu: the weight is %g, expected a finite one that is not negative", first + e,
                             weights[e]);
    return WGNN_OK;
}

static uint32_t dimension_of(const wgnn_sheaf_graph *g, size_t node) {
    return g->node_starts[node + 1] - g->node_starts[node];
}

static uint32_t image_of(const wgnn_sheaf_graph *g, const wgnn_sheaf_desc *d, const wgnn_edge_row *edge, int side) {
    return edge->map[side] == WGNN_SHEAF_NO_MAP ? dimension_of(g, edge->node[side]) : d->maps[edge->map[side]].rows;
}

static wgnn_status add_nodes(const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err) {
    wgnn_sheaf_tables *t = &g->on_device;
    g->node_starts = wgnn_arena_alloc(&g->arena, d->node_count + 1, sizeof *g->node_starts);
    if (!g->node_starts) return wgnn_fail_memory(err);
    for (size_t v = 0; v < d->node_count; v++) {
        const int64_t dimension = d->dimensions ? d->dimensions[v] : d->dimension;
        if (!dimension) return wgnn_fail(err, WGNN_INVALID, "node %zu has dimension 0", v);
        t->state_rows += dimension;
        if (t->state_rows > WGNN_MAX_ELEMENTS / t->channels)
            return wgnn_fail(err, WGNN_UNSUPPORTED, "the states are over the limit of %d floats", WGNN_MAX_ELEMENTS);
        g->node_starts[v + 1] = (uint32_t)t->state_rows;
        t->widest = wgnn_max(t->widest, dimension);
    }
    t->dimension = t->state_rows == t->widest * t->nodes ? wgnn_max(t->widest, 1) : 0;
    return WGNN_OK;
}

static wgnn_status check_end(const wgnn_sheaf_desc *d, const wgnn_sheaf_graph *g, size_t e, int side, wgnn_error *err) {
    const char *name = side ? "target" : "source";
    const uint32_t node = g->edges[e].node[side], map = g->edges[e].map[side];
    if (node >= d->node_count)
        return wgnn_fail(err, WGNN_INVALID, "edge %zu: its %s is node %" PRIu32 ", out of range for %zu nodes", e, name,
                         node, d->node_count);
    if (map == WGNN_SHEAF_NO_MAP) return WGNN_OK;
    if (map >= d->map_count)
        return wgnn_fail(err, WGNN_INVALID, "edge %zu: its %s map is %" PRIu32 ", out of range for %zu maps", e, name,
                         map, d->map_count);
    if (d->maps[map].columns == (g->on_device.dimension ? g->on_device.dimension : dimension_of(g, node)))
        return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID,
                     "edge %zu: its %s map takes dimension %" PRIu32 ", but node %" PRIu32 " has dimension %" PRIu32, e,
                     name, d->maps[map].columns, node, dimension_of(g, node));
}

static wgnn_status add_edges(const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err) {
    wgnn_sheaf_tables *t = &g->on_device;
    g->edges = wgnn_arena_alloc(&g->arena, d->edge_count, sizeof *g->edges);
    g->weights = wgnn_arena_alloc(&g->arena, d->edge_count, sizeof *g->weights);
    if (!g->edges || !g->weights) return wgnn_fail_memory(err);
    for (size_t e = 0; e < d->edge_count; e++) {
        g->weights[e] = d->weights ? d->weights[e] : 1;
        g->edges[e] = (wgnn_edge_row){{d->sources[e], d->targets[e]},
                                      {d->source_maps ? d->source_maps[e] : WGNN_SHEAF_NO_MAP,
                                       d->target_maps ? d->target_maps[e] : WGNN_SHEAF_NO_MAP}};
        for (int side = 0; side < 2; side++) WGNN_TRY(check_end(d, g, e, side, err));
        const uint32_t rows = image_of(g, d, &g->edges[e], 0), other = image_of(g, d, &g->edges[e], 1);
        if (rows != other)
            return wgnn_fail(err, WGNN_INVALID,
                             "edge %zu: its source maps to dimension %" PRIu32 ", but its target to %" PRIu32, e, rows,
                             other);
        if (rows > WGNN_MAX_ELEMENTS / t->channels)
            return wgnn_fail(err, WGNN_UNSUPPORTED, "edge %zu: its residual is too large", e);
        t->residual_rows += rows;
        if (rows != t->dimension) t->dimension = 0;
    }
    return wgnn_sheaf_check_weights(g->weights, 0, d->edge_count, err);
}

static wgnn_status add_starts(const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err) {
    if (!wgnn_list_reserve((void *)&g->tables.at, &g->tables.capacity, d->node_count + d->edge_count + 2, 4))
        return wgnn_fail_memory(err);
    for (size_t v = 0; v <= d->node_count; v++) g->tables.at[g->tables.count++] = g->node_starts[v];
    uint32_t start = 0; // May wrap. Energies need only the differences, and so many residuals fit no buffer.
    for (size_t e = 0; e <= d->edge_count; e++) {
        g->tables.at[g->tables.count++] = start;
        if (e < d->edge_count) start += image_of(g, d, &g->edges[e], 0);
    }
    return WGNN_OK;
}

static wgnn_sheaf_form form_of(const wgnn_sheaf_graph *g) {
    const wgnn_sheaf_tables *t = &g->on_device;
    if (!t->dimension) return WGNN_FORM_GENERAL;
    bool plain = !t->has_bias, dense = t->channels == 1 && t->dimension % 4 == 0 && t->dimension <= WIDEST_DENSE_FORM;
    for (size_t i = 0; i < g->map_count; i++) {
        plain &= g->maps[i].kind == WGNN_SHEAF_MAP_IDENTITY;
        dense &= g->maps[i].kind == WGNN_SHEAF_MAP_DENSE && g->map_rows[i].values % 4 == 0;
    }
    for (int64_t e = 0; e < t->edges && dense; e++)
        dense = g->edges[e].map[0] != WGNN_SHEAF_NO_MAP && g->edges[e].map[1] != WGNN_SHEAF_NO_MAP;
    if (plain) return WGNN_FORM_PLAIN;
    return dense ? WGNN_FORM_DENSE : WGNN_FORM_GENERAL;
}

// A counting sort of the edges' ends by node.
static wgnn_status add_ends(wgnn_device *dev, wgnn_sheaf_graph *g, wgnn_error *err) {
    wgnn_sheaf_tables *t = &g->on_device;
    uint32_t *starts = g->end_starts = wgnn_arena_alloc(&g->arena, (size_t)t->nodes + 2, sizeof *starts);
    g->end_edges = wgnn_arena_alloc(&g->arena, (size_t)t->edges, 2 * sizeof *g->end_edges);
    wgnn_edge_end *ends = starts && g->end_edges ? wgnn_alloc((size_t)t->edges, 2 * sizeof *ends) : NULL;
    if (!ends) return wgnn_fail_memory(err);
    for (int64_t i = 0; i < 2 * t->edges; i++) starts[g->edges[i / 2].node[i % 2] + 2]++;
    for (int64_t v = 0; v < t->nodes; v++) {
        if (starts[v + 2] > WGNN_SEGMENT_PIECE) t->widest_hub = wgnn_max(t->widest_hub, dimension_of(g, (size_t)v));
        starts[v + 2] += starts[v + 1];
    }
    for (int64_t i = 0; i < 2 * t->edges; i++) {
        const wgnn_edge_row *edge = &g->edges[i / 2];
        const int64_t side = i % 2, loop = edge->node[0] == edge->node[1];
        ends[starts[edge->node[side] + 1]++] =
            (wgnn_edge_end){(uint32_t)(i / 2 * WGNN_END_EDGE + loop * WGNN_END_LOOP + side * WGNN_END_TARGET),
                            t->form == WGNN_FORM_PLAIN ? edge->node[1 - side] : edge->map[side]};
    }
    for (int64_t i = 0; i < 2 * t->edges; i++) g->end_edges[i] = ends[i].code / WGNN_END_EDGE;
    const wgnn_status st = wgnn_segments_create(dev, starts, t->nodes, ends, &t->ends, err);
    wgnn_free(ends);
    return st;
}

static wgnn_status add_banks(wgnn_device *dev, wgnn_sheaf_graph *g, wgnn_error *err) {
    enum { OTHER_BINDINGS = 7 };
    wgnn_sheaf_tables *t = &g->on_device;
    const wgnn_caps *caps = wgnn_device_caps(dev);
    while (t->bank_shift < 29 && UINT64_C(8) << t->bank_shift <= caps->adapter.max_tensor_bytes) t->bank_shift++;
    const int64_t bank = INT64_C(1) << t->bank_shift, count = (int64_t)g->value_count;
    const int64_t most = wgnn_min(WGNN_SHEAF_BANKS, (int64_t)caps->bindings - OTHER_BINDINGS);
    if (count > most * bank)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "the maps have %" PRId64 " values, over this adapter's limit of %" PRId64, count, most * bank);
    t->bank_count = (int)wgnn_max(wgnn_ceil_div(count, bank), 1);
    for (int b = 0; b < t->bank_count; b++)
        WGNN_TRY(wgnn_buffer_create(dev, (uint64_t)wgnn_min(count - b * bank, bank) * 4, &t->banks[b], err));
    return WGNN_OK;
}

wgnn_status wgnn_sheaf_graph_build(wgnn_device *dev, const wgnn_sheaf_desc *d, wgnn_sheaf_graph *g, wgnn_error *err) {
    wgnn_sheaf_tables *t = &g->on_device;
    *g = (wgnn_sheaf_graph){0};
    WGNN_TRY(wgnn_sheaf_desc_check(d, err));
    t->nodes = (int64_t)d->node_count;
    t->edges = (int64_t)d->edge_count;
    t->channels = d->channels ? d->channels : 1;
    WGNN_TRY(add_nodes(d, g, err));
    WGNN_TRY(add_edges(d, g, err));
    if (!t->dimension) WGNN_TRY(add_starts(d, g, err));
    WGNN_TRY(wgnn_sheaf_maps_build(d, g, err));
    t->form = form_of(g);
    WGNN_TRY(add_ends(dev, g, err));
    WGNN_TRY(add_banks(dev, g, err));
    WGNN_TRY(wgnn_sheaf_values_write(g, 0, d->values, d->value_count, err));
    WGNN_TRY(wgnn_buffer_upload(dev, g->edges, d->edge_count * sizeof *g->edges, &t->edge_rows, err));
    WGNN_TRY(wgnn_buffer_upload(dev, g->weights, d->edge_count * sizeof *g->weights, &t->weights, err));
    WGNN_TRY(wgnn_buffer_upload(dev, g->map_rows, d->map_count * sizeof *g->map_rows, &t->map_rows, err));
    return wgnn_buffer_upload(dev, g->tables.at, g->tables.count * sizeof *g->tables.at, &t->tables, err);
}

void wgnn_sheaf_graph_free(wgnn_sheaf_graph *g) {
    wgnn_sheaf_tables *t = &g->on_device;
    wgnn_buffer *const buffers[] = {t->edge_rows, t->map_rows, t->weights, t->tables};
    for (size_t i = 0; i < WGNN_COUNT(buffers); i++) wgnn_buffer_release(buffers[i]);
    for (int b = 0; b < t->bank_count; b++) wgnn_buffer_release(t->banks[b]);
    wgnn_segments_free(&t->ends);
    wgnn_free(g->tables.at);
    wgnn_arena_free(&g->arena);
}
