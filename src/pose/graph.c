// A pose graph's life, and what it shows of itself.
#include "pose/graph.h"
#include <math.h>
#include <stdlib.h>

static int worst_first(const void *left, const void *right) {
    const wgnn_pose_edge *a = *(const wgnn_pose_edge *const *)left, *b = *(const wgnn_pose_edge *const *)right;
    const int by_chi2 = (a->chi2 < b->chi2) - (a->chi2 > b->chi2);
    return by_chi2 ? by_chi2 : (a->index > b->index) - (a->index < b->index);
}

void wgnn_pose_save(const wgnn_pose_graph *g, wgnn_se3 *poses) {
    for (size_t v = 0; v < g->nodes.count; v++) poses[v] = g->nodes.at[v].pose;
}

void wgnn_pose_restore(wgnn_pose_graph *g, const wgnn_se3 *poses) {
    for (size_t v = 0; v < g->nodes.count; v++) g->nodes.at[v].pose = poses[v];
}

void wgnn_pose_measure(wgnn_pose_graph *g) {
    wgnn_pose_summary *sum = &g->summary;
    for (wgnn_vertex *node = g->nodes.at; node < g->nodes.at + g->nodes.count; node++) {
        for (int i = 0; i < 3; i++) node->shown.position[i] = node->pose.position.at[i];
        wgnn_quaternion_of(&node->pose.rotation, node->shown.quaternion);
        node->shown.local_energy = 0;
    }
    sum->chi2 = sum->inlier_chi2 = sum->energy = 0;
    sum->rejected_count = 0;
    for (size_t i = 0; i < g->edges.count; i++) {
        wgnn_pose_edge *e = &g->edges.at[i].shown;
        e->chi2 = sum->unplaced_count ? NAN : wgnn_pose_chi2(g, &g->edges.at[i]);
        e->energy = sum->unplaced_count ? NAN : wgnn_pose_energy(g, &g->edges.at[i]);
        sum->chi2 += e->chi2;
        sum->inlier_chi2 += e->is_rejected ? 0 : e->chi2;
        sum->energy += e->energy;
        sum->rejected_count += e->is_rejected;
        g->nodes.at[e->target].shown.local_energy += e->energy;
        if (e->source != e->target) g->nodes.at[e->source].shown.local_energy += e->energy;
        g->ranked[i] = e;
    }
    qsort((void *)g->ranked, g->edges.count, sizeof *g->ranked, worst_first);
}

static wgnn_status fill(wgnn_pose_graph *g, const char *text, size_t size, wgnn_error *err) {
    const char *what = wgnn_identify_file(text, size);
    if (what) return wgnn_fail(err, WGNN_INVALID, "it is %s", what);
    wgnn_text_append(&g->input, text, size);
    if (g->input.failed) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_pose_read(g, err));
    g->ranked = (const wgnn_pose_edge **)wgnn_alloc(g->edges.count, sizeof *g->ranked);
    if (!g->ranked) return wgnn_fail_memory(err);
    wgnn_pose_measure(g);
    return WGNN_OK;
}

wgnn_status wgnn_pose_graph_parse(const char *text, size_t size, wgnn_pose_graph **out, wgnn_error *err) {
    if (out) *out = NULL;
    if (!out || (size && !text)) return wgnn_fail(err, WGNN_INVALID, "wgnn_pose_graph_parse: text or out is NULL");
    wgnn_pose_graph *g = wgnn_alloc(1, sizeof *g);
    const wgnn_status st = g ? fill(g, text, size, err) : wgnn_fail_memory(err);
    if (st) wgnn_pose_graph_free(g);
    *out = st ? NULL : g;
    return st;
}

void wgnn_pose_graph_free(wgnn_pose_graph *graph) {
    if (!graph) return;
    wgnn_free(graph->nodes.at);
    wgnn_free(graph->edges.at);
    wgnn_free(graph->offsets.at);
    wgnn_free(graph->lines.at);
    wgnn_free((void *)graph->ranked);
    wgnn_text_free(&graph->input);
    wgnn_text_free(&graph->output);
    wgnn_free(graph);
}

const wgnn_pose_summary *wgnn_pose_graph_summary(const wgnn_pose_graph *graph) {
    return graph ? &graph->summary : NULL;
}

const wgnn_pose_node *wgnn_pose_graph_node(const wgnn_pose_graph *graph, size_t index) {
    return graph && index < graph->summary.node_count ? &graph->nodes.at[index].shown : NULL;
}

const wgnn_pose_edge *wgnn_pose_graph_edge(const wgnn_pose_graph *graph, size_t index) {
    return graph && index < graph->edges.count ? &graph->edges.at[index].shown : NULL;
}

const wgnn_pose_edge *wgnn_pose_graph_worst(const wgnn_pose_graph *graph, size_t rank) {
    return graph && rank < graph->edges.count ? graph->ranked[rank] : NULL;
}
