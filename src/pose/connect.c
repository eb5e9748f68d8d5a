// Resolving the ids in a file. Poses, landmarks and sensor offsets each have their own, and lines come in any order.
#include "pose/graph.h"
#include <inttypes.h>
#include <stdlib.h>

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_node_id(const void *left, const void *right) {
    const wgnn_pose_node *a = &((const wgnn_vertex *)left)->shown, *b = &((const wgnn_vertex *)right)->shown;
    return a->is_landmark != b->is_landmark ? compare(a->is_landmark, b->is_landmark) : compare(a->id, b->id);
}

static int by_node_id_and_line(const void *left, const void *right) {
    const int order = by_node_id(left, right);
    const wgnn_vertex *a = left, *b = right;
    return order ? order : compare((int64_t)a->line, (int64_t)b->line);
}

static int by_offset_id(const void *a, const void *b) {
    return compare(((const wgnn_sensor_offset *)a)->id, ((const wgnn_sensor_offset *)b)->id);
}

static bool same_pose(const wgnn_se3 *a, const wgnn_se3 *b) {
    bool same = true;
    for (int i = 0; i < 3; i++) {
        same &= a->position.at[i] == b->position.at[i];
        for (int j = 0; j < 3; j++) same &= a->rotation.at[i][j] == b->rotation.at[i][j];
    }
    return same;
}

// Drops repeats.
static wgnn_status sort_nodes(wgnn_pose_graph *g, wgnn_error *err) {
    wgnn_vertex *nodes = g->nodes.at;
    size_t kept = 0;
    if (g->nodes.count) qsort(nodes, g->nodes.count, sizeof *nodes, by_node_id_and_line);
    for (size_t v = 0; v < g->nodes.count; v++) {
        if (!kept || by_node_id(&nodes[kept - 1], &nodes[v])) {
            nodes[kept++] = nodes[v];
        } else if (!same_pose(&nodes[kept - 1].pose, &nodes[v].pose)) {
            return wgnn_fail(err, WGNN_INVALID, "line %zu: vertex %" PRId64 " has another pose on line %zu",
                             nodes[v].line, nodes[v].shown.id, nodes[kept - 1].line);
        }
    }
    g->nodes.count = kept;
    g->summary.node_count = (uint32_t)kept;
    return WGNN_OK;
}

static wgnn_status sort_offsets(wgnn_pose_graph *g, wgnn_error *err) {
    if (g->offsets.count) qsort(g->offsets.at, g->offsets.count, sizeof *g->offsets.at, by_offset_id);
    for (size_t i = 1; i < g->offsets.count; i++) {
        const wgnn_sensor_offset *a = &g->offsets.at[i - 1], *b = &g->offsets.at[i];
        if (a->id == b->id && !same_pose(&a->pose, &b->pose))
            return wgnn_fail(err, WGNN_INVALID, "line %zu: sensor offset %" PRId64 " has another pose on line %zu",
                             b->line, b->id, a->line);
    }
    return WGNN_OK;
}

wgnn_vertex *wgnn_pose_find(const wgnn_pose_graph *g, int64_t id, bool is_landmark) {
    const wgnn_vertex key = {.shown = {.id = id, .is_landmark = is_landmark}};
    return g->summary.node_count ? bsearch(&key, g->nodes.at, g->summary.node_count, sizeof key, by_node_id) : NULL;
}

static wgnn_status add_if_missing(wgnn_pose_graph *g, int64_t id, bool is_landmark, size_t line, wgnn_error *err) {
    if (wgnn_pose_find(g, id, is_landmark)) return WGNN_OK;
    if (!is_landmark && wgnn_pose_find(g, id, true))
        return wgnn_fail(err, WGNN_INVALID, "line %zu: vertex %" PRId64 " is a landmark, where a pose is expected",
                         line, id);
    const wgnn_vertex node = {.shown = {.id = id, .is_landmark = is_landmark}, .pose = WGNN_SE3_IDENTITY};
    return WGNN_LIST_PUSH(g->nodes, node) ? WGNN_OK : wgnn_fail_memory(err);
}

static wgnn_status find_offset(const wgnn_pose_graph *g, const wgnn_constraint *e, int side, const wgnn_se3 **out,
                               wgnn_error *err) {
    const wgnn_sensor_offset key = {.id = e->offset_id[side]};
    const wgnn_sensor_offset *found =
        g->offsets.count ? bsearch(&key, g->offsets.at, g->offsets.count, sizeof key, by_offset_id) : NULL;
    if (!found)
        return wgnn_fail(err, WGNN_INVALID, "line %zu: no PARAMS_SE%dOFFSET line gives sensor offset %" PRId64,
                         e->shown.line, e->record->dimension, key.id);
    *out = &found->pose;
    return WGNN_OK;
}

static wgnn_pose_edge_kind kind_of(const wgnn_constraint *e) {
    if (e->record->role == WGNN_RECORD_PRIOR) return WGNN_POSE_PRIOR;
    if (e->record->landmark) return WGNN_POSE_LANDMARK;
    const bool consecutive = e->shown.source + 1 == e->shown.target || e->shown.target + 1 == e->shown.source;
    return consecutive ? WGNN_POSE_ODOMETRY : WGNN_POSE_LOOP_CLOSURE;
}

static wgnn_status resolve_edge(const wgnn_pose_graph *g, wgnn_constraint *e, wgnn_error *err) {
    const bool from_world = e->record->role == WGNN_RECORD_PRIOR;
    e->shown.source = from_world ? g->summary.node_count : (uint32_t)(wgnn_pose_find(g, e->id[0], false) - g->nodes.at);
    e->shown.target = (uint32_t)(wgnn_pose_find(g, e->id[1], e->record->landmark) - g->nodes.at);
    e->shown.kind = kind_of(e);
    if (e->record->source_offset) {
        const wgnn_se3 *offset = NULL;
        WGNN_TRY(find_offset(g, e, 0, &offset, err));
        e->measured = wgnn_se3_compose(offset, &e->measured);
    }
    return e->record->target_offset ? find_offset(g, e, 1, &e->target_offset, err) : WGNN_OK;
}

wgnn_status wgnn_pose_connect(wgnn_pose_graph *g, const wgnn_id_list *fixed, wgnn_error *err) {
    WGNN_TRY(sort_nodes(g, err));
    WGNN_TRY(sort_offsets(g, err));
    for (size_t i = 0; i < fixed->count; i++) { // A node with no vertex has no pose to keep.
        wgnn_vertex *node = wgnn_pose_find(g, fixed->at[i], false);
        if (!node) node = wgnn_pose_find(g, fixed->at[i], true);
        if (node) node->shown.is_fixed = 1;
    }
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        if (e->record->role == WGNN_RECORD_EDGE) WGNN_TRY(add_if_missing(g, e->id[0], false, e->shown.line, err));
        WGNN_TRY(add_if_missing(g, e->id[1], e->record->landmark, e->shown.line, err));
    }
    WGNN_TRY(sort_nodes(g, err));
    if (!g->nodes.count) return wgnn_fail(err, WGNN_INVALID, "there are no vertices and no edges");
    for (size_t v = 0; v < g->nodes.count; v++) {
        g->summary.landmark_count += g->nodes.at[v].shown.is_landmark;
        g->summary.unplaced_count += !g->nodes.at[v].line;
    }
    const wgnn_vertex world = {.shown = {.is_fixed = 1}, .pose = WGNN_SE3_IDENTITY};
    if (!WGNN_LIST_PUSH(g->nodes, world)) return wgnn_fail_memory(err);
    g->summary.edge_count = (uint32_t)g->edges.count;
    for (size_t i = 0; i < g->edges.count; i++) WGNN_TRY(resolve_edge(g, &g->edges.at[i], err));
    return WGNN_OK;
}
