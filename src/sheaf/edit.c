// Adding to a sheaf and removing its edges: describes the result in full, builds it, and carries the energies over.
#include "sheaf/state.h"
#include <inttypes.h>
#include <string.h>

typedef struct editor {
    wgnn_sheaf *old;
    const wgnn_sheaf_desc *added;
    wgnn_arena arena;
    uint8_t *removed; // For each old edge.
    size_t survivors;
    wgnn_sheaf_desc whole;
} editor;

static wgnn_status find_survivors(editor *e, const uint32_t *removed, size_t count, wgnn_error *err) {
    const size_t edges = (size_t)e->old->graph.on_device.edges;
    if (count && !removed) return wgnn_fail(err, WGNN_INVALID, "removed is NULL");
    if (!(e->removed = wgnn_arena_alloc(&e->arena, edges, 1))) return wgnn_fail_memory(err);
    e->survivors = edges;
    for (size_t i = 0; i < count; i++) {
        if (removed[i] >= edges)
            return wgnn_fail(err, WGNN_INVALID, "edge %" PRIu32 " is out of range for %zu edges", removed[i], edges);
        e->survivors -= !e->removed[removed[i]];
        e->removed[removed[i]] = 1;
    }
    return WGNN_OK;
}

// Either part may be NULL, for zeros.
static void *join(editor *e, const void *first, size_t first_count, const void *second, size_t second_count,
                  size_t size) {
    char *both = wgnn_arena_alloc(&e->arena, first_count + second_count, size);
    if (both && first) memcpy(both, first, first_count * size);
    if (both && second) memcpy(both + first_count * size, second, second_count * size);
    return both;
}

static wgnn_status join_nodes(editor *e, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &e->old->graph;
    const wgnn_sheaf_desc *added = e->added;
    const size_t nodes = (size_t)g->on_device.nodes, floats = wgnn_sheaf_count(e->old, WGNN_SHEAF_STATES);
    e->whole.channels = (uint32_t)g->on_device.channels;
    e->whole.node_count = nodes + added->node_count;
    if (added->channels && added->channels != e->whole.channels)
        return wgnn_fail(err, WGNN_INVALID, "the new nodes have %" PRIu32 " channels, but the sheaf has %" PRIu32,
                         added->channels, e->whole.channels);
    uint32_t *dimensions = join(e, NULL, nodes, added->dimensions, added->node_count, sizeof *dimensions);
    if (!(e->whole.dimensions = dimensions)) return wgnn_fail_memory(err);
    int64_t rows = 0;
    for (size_t v = 0; v < e->whole.node_count; v++) {
        if (v < nodes) dimensions[v] = g->node_starts[v + 1] - g->node_starts[v];
        if (v >= nodes && !added->dimensions) dimensions[v] = added->dimension;
        rows += dimensions[v];
    }
    if (rows > WGNN_MAX_ELEMENTS / e->whole.channels) return WGNN_OK; // Building it says why.
    float *states = join(e, NULL, floats, added->states, (size_t)rows * e->whole.channels - floats, sizeof *states);
    if (!(e->whole.states = states)) return wgnn_fail_memory(err);
    return wgnn_sheaf_read(e->old, WGNN_SHEAF_STATES, 0, states, floats, err);
}

static wgnn_status join_edges(editor *e, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &e->old->graph;
    const wgnn_sheaf_desc *added = e->added;
    const uint32_t *const given[] = {added->sources, added->targets, added->source_maps, added->target_maps};
    const uint32_t **columns[] = {&e->whole.sources, &e->whole.targets, &e->whole.source_maps, &e->whole.target_maps};
    const size_t count = e->whole.edge_count = e->survivors + added->edge_count;
    float *weights = join(e, NULL, e->survivors, added->weights, added->edge_count, sizeof *weights);
    if (!(e->whole.weights = weights)) return wgnn_fail_memory(err);
    for (size_t i = e->survivors; i < count && !added->weights; i++) weights[i] = 1;
    for (int c = 0; c < 4; c++) {
        uint32_t *column = join(e, NULL, e->survivors, given[c], added->edge_count, sizeof *column);
        if (!(*columns[c] = column)) return wgnn_fail_memory(err);
        for (size_t i = e->survivors; i < count && !given[c]; i++) column[i] = WGNN_SHEAF_NO_MAP;
        for (int64_t from = 0, to = 0; from < g->on_device.edges; from++) {
            if (e->removed[from]) continue;
            weights[to] = g->weights[from];
            column[to++] = c < 2 ? g->edges[from].node[c] : g->edges[from].map[c - 2];
        }
    }
    return WGNN_OK;
}

static wgnn_status join_maps(editor *e, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &e->old->graph;
    const wgnn_sheaf_desc *added = e->added;
    float *values = join(e, NULL, g->value_count, added->values, added->value_count, sizeof *values);
    e->whole.values = values;
    e->whole.maps = join(e, g->maps, g->map_count, added->maps, added->map_count, sizeof *g->maps);
    e->whole.indices = join(e, g->indices, g->index_count, added->indices, added->index_count, sizeof *g->indices);
    e->whole.map_count = g->map_count + added->map_count;
    e->whole.value_count = g->value_count + added->value_count;
    e->whole.index_count = g->index_count + added->index_count;
    if (!values || !e->whole.maps || !e->whole.indices) return wgnn_fail_memory(err);
    return wgnn_sheaf_values_read(e->old->dev, g, 0, values, g->value_count, err);
}

static wgnn_status carry_energies(editor *e, wgnn_sheaf *s, wgnn_error *err) {
    wgnn_sheaf *old = e->old;
    const size_t edges = (size_t)old->graph.on_device.edges;
    if (old->all_dirty ||
        !wgnn_sheaf_rounds_alike(wgnn_device_caps(s->dev), &old->graph.on_device, &s->graph.on_device))
        return WGNN_OK;
    float *energies = wgnn_arena_alloc(&e->arena, edges, sizeof *energies);
    if (!energies) return wgnn_fail_memory(err);
    const wgnn_read read = {*wgnn_sheaf_buffer(old, WGNN_SHEAF_EDGE_ENERGY), 0, energies, edges * sizeof *energies};
    WGNN_TRY(wgnn_buffers_read(s->dev, &read, 1, err));
    s->all_dirty = false;
    uint32_t to = 0;
    for (size_t from = 0; from < edges; from++) {
        if (e->removed[from]) continue;
        if (old->is_dirty[from]) wgnn_sheaf_mark_edge(s, to);
        energies[to++] = energies[from];
    }
    while (to < e->whole.edge_count) wgnn_sheaf_mark_edge(s, to++);
    WGNN_TRY(wgnn_sheaf_reserve(s, WGNN_SHEAF_EDGE_ENERGY, (int64_t)e->whole.edge_count, err));
    return wgnn_buffer_write(*wgnn_sheaf_buffer(s, WGNN_SHEAF_EDGE_ENERGY), 0, energies, 4 * e->survivors, err);
}

// The new contents take the place of the old, with their settings, their tokens and their last total.
static void take_over(wgnn_sheaf *old, wgnn_sheaf *s) {
    static const uint32_t kept[] = {WGNN_SHEAF_ENERGY, WGNN_SHEAF_TOKENS};
    s->settings = old->settings;
    for (size_t i = 0; i < WGNN_COUNT(kept); i++) {
        wgnn_buffer *unused = *wgnn_sheaf_buffer(s, kept[i]);
        *wgnn_sheaf_buffer(s, kept[i]) = *wgnn_sheaf_buffer(old, kept[i]);
        *wgnn_sheaf_buffer(old, kept[i]) = unused;
    }
    wgnn_sheaf_clear(old);
    // The device comes first and stays, since other threads read it before they take its lock.
    memcpy(&old->graph, &s->graph, sizeof *s - offsetof(wgnn_sheaf, graph));
}

static wgnn_status edit(wgnn_sheaf *old, const uint32_t *removed, size_t count, const wgnn_sheaf_desc *desc,
                        wgnn_error *err) {
    wgnn_sheaf_desc added = {0};
    if (desc) WGNN_TRY(wgnn_desc_copy(&added, sizeof added, desc, err));
    WGNN_TRY(wgnn_sheaf_desc_check(&added, err));
    editor e = {.old = old, .added = &added};
    wgnn_sheaf s = {.dev = old->dev};
    wgnn_status st = find_survivors(&e, removed, count, err);
    if (!st) st = join_nodes(&e, err);
    if (!st) st = join_edges(&e, err);
    if (!st) st = join_maps(&e, err);
    if (!st) st = wgnn_sheaf_fill(&s, &e.whole, err);
    if (!st) st = carry_energies(&e, &s, err);
    wgnn_arena_free(&e.arena);
    if (st) wgnn_sheaf_clear(&s);
    if (!st) take_over(old, &s);
    return st;
}

wgnn_status wgnn_sheaf_edit(wgnn_sheaf *sheaf, const uint32_t *removed, size_t removed_count,
                            const wgnn_sheaf_desc *added, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, edit(sheaf, removed, removed_count, added, err), err);
}
