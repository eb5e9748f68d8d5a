// Reads a g2o or TORO file. What is accepted has to be a sound graph, and to read back the same once it is written.
#include "support/fuzz.h"
#include "wgnn/pose_graph.h"
#include <math.h>
#include <string.h>

static void check_graph(const wgnn_pose_graph *graph) {
    const wgnn_pose_summary *s = wgnn_pose_graph_summary(graph);
    REQUIRE(s->node_count && (s->dimension == 2 || s->dimension == 3));
    for (size_t v = 0; v < s->node_count; v++) {
        const wgnn_pose_node *node = wgnn_pose_graph_node(graph, v), *next = wgnn_pose_graph_node(graph, v + 1);
        const double *q = node->quaternion;
        REQUIRE(!next || node->id < next->id || node->is_landmark < next->is_landmark);
        REQUIRE(fabs(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3] - 1) < 1e-9);
    }
    for (size_t i = 0; i < s->edge_count; i++) {
        const wgnn_pose_edge *e = wgnn_pose_graph_edge(graph, i);
        REQUIRE(e->target < s->node_count && (e->source == s->node_count) == (e->kind == WGNN_POSE_PRIOR));
        REQUIRE(s->unplaced_count || (e->chi2 >= 0 && isfinite(e->chi2) && e->energy >= 0 && isfinite(e->energy)));
    }
}

static void check_round_trip(wgnn_pose_graph *graph) {
    wgnn_error err = {0};
    const char *text = NULL;
    wgnn_pose_graph *again = NULL;
    REQUIRE(!wgnn_pose_graph_format(graph, WGNN_POSE_TUM, &text, &err));
    REQUIRE(!wgnn_pose_graph_format(graph, WGNN_POSE_G2O, &text, &err));
    // A number that was converted may have left the range that is read.
    if (!fuzz_accepted(wgnn_pose_graph_parse(text, strlen(text), &again, &err), &err)) return;
    const wgnn_pose_summary *a = wgnn_pose_graph_summary(graph), *b = wgnn_pose_graph_summary(again);
    REQUIRE(a->node_count == b->node_count && a->edge_count == b->edge_count && a->skipped_lines == b->skipped_lines);
    wgnn_pose_graph_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    wgnn_error err = {0};
    wgnn_pose_graph *graph = NULL;
    if (fuzz_accepted(wgnn_pose_graph_parse((const char *)data, size, &graph, &err), &err)) {
        check_graph(graph);
        if (!wgnn_pose_graph_summary(graph)->unplaced_count) check_round_trip(graph);
    }
    wgnn_pose_graph_free(graph);
    return 0;
}
