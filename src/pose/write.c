// Writing a graph as g2o text or as a TUM trajectory.
//
// g2o text keeps the order of the lines that were read, since a laser scan belongs to the vertex before it. Vertices
// get their present poses, edges of other formats become g2o's, and every other line is copied.
#include "base/decimal.h"
#include "pose/information.h"
#include <inttypes.h>
#include <math.h>

static void put_number(wgnn_text *out, double value) {
    wgnn_text_add(out, " ");
    wgnn_decimal_append(out, value);
}

static void put_pose(wgnn_text *out, const wgnn_se3 *pose, uint32_t dimension, bool position_only) {
    for (uint32_t i = 0; i < dimension; i++) put_number(out, pose->position.at[i]);
    if (position_only) return;
    if (dimension == 2) {
        put_number(out, atan2(pose->rotation.at[1][0], pose->rotation.at[0][0]));
    } else {
        double quaternion[4];
        wgnn_quaternion_of(&pose->rotation, quaternion);
        for (int i = 0; i < 4; i++) put_number(out, quaternion[i]);
    }
}

static void put_vertex(wgnn_pose_graph *g, const wgnn_vertex *node) {
    static const char *const poses[] = {[2] = "VERTEX_SE2", [3] = "VERTEX_SE3:QUAT"};
    static const char *const landmarks[] = {[2] = "VERTEX_XY", [3] = "VERTEX_TRACKXYZ"};
    const uint32_t dimension = g->summary.dimension;
    wgnn_text_format(&g->output, "%s %" PRId64, node->shown.is_landmark ? landmarks[dimension] : poses[dimension],
                     node->shown.id);
    put_pose(&g->output, &node->pose, dimension, node->shown.is_landmark);
}

static void put_as_g2o(wgnn_pose_graph *g, const wgnn_constraint *e) {
    const int side = wgnn_pose_measured_dof(e->record);
    const wgnn_block information = wgnn_block_inner(&e->whitening, &e->whitening, side);
    wgnn_text_format(&g->output, "%s %" PRId64 " %" PRId64, e->record->g2o_tag, e->id[0], e->id[1]);
    put_pose(&g->output, &e->measured, g->summary.dimension, e->record->landmark);
    for (int i = 0; i < side; i++)
        for (int j = i; j < side; j++) put_number(&g->output, information.at[i][j]);
}

// A line that was written afresh keeps its comment.
static void put_comment(wgnn_text *out, const wgnn_pose_line *line) {
    size_t start = 0;
    while (start < line->length && line->text[start] != '#') start++;
    if (start < line->length) wgnn_text_add(out, " ");
    wgnn_text_append(out, line->text + start, line->length - start);
}

static void put_line(wgnn_pose_graph *g, const wgnn_pose_line *line, const wgnn_vertex *node,
                     const wgnn_constraint *e) {
    wgnn_text *out = &g->output;
    if (node) {
        put_vertex(g, node);
        put_comment(out, line);
    } else if (e && e->record->g2o_tag) {
        put_as_g2o(g, e);
        put_comment(out, line);
    } else if (line->record) {
        wgnn_text_add(out, line->record->tag); // Other programs need it in capitals.
        wgnn_text_append(out, line->values, (size_t)(line->text + line->length - line->values));
    } else {
        wgnn_text_append(out, line->text, line->length);
    }
    wgnn_text_add(out, "\n");
}

static void put_g2o(wgnn_pose_graph *g, bool with_rejected) {
    for (const wgnn_vertex *node = g->nodes.at; node < g->nodes.at + g->summary.node_count; node++) {
        if (node->line) continue;
        put_vertex(g, node);
        wgnn_text_add(&g->output, "\n");
    }
    size_t next_edge = 0;
    for (size_t number = 1; number <= g->lines.count; number++) {
        const wgnn_pose_line *line = &g->lines.at[number - 1];
        const bool is_vertex = line->record && line->record->role == WGNN_RECORD_VERTEX;
        const bool is_edge = next_edge < g->edges.count && g->edges.at[next_edge].shown.line == number;
        const wgnn_vertex *node = is_vertex ? wgnn_pose_find(g, line->id, line->record->landmark) : NULL;
        const wgnn_constraint *e = is_edge ? &g->edges.at[next_edge++] : NULL;
        const bool is_repeat = node && node->line != number, is_dropped = e && e->shown.is_rejected && !with_rejected;
        if (!is_repeat && !is_dropped) put_line(g, line, node, e);
    }
}

static void put_tum(wgnn_pose_graph *g) {
    for (size_t v = 0; v < g->summary.node_count - g->summary.landmark_count; v++) {
        wgnn_text_format(&g->output, "%" PRId64, g->nodes.at[v].shown.id);
        put_pose(&g->output, &g->nodes.at[v].pose, 3, false);
        wgnn_text_add(&g->output, "\n");
    }
}

wgnn_status wgnn_pose_graph_format(wgnn_pose_graph *graph, wgnn_pose_format format, const char **text,
                                   wgnn_error *err) {
    if (text) *text = NULL;
    if (!graph || !text) return wgnn_fail(err, WGNN_INVALID, "wgnn_pose_graph_format: graph or text is NULL");
    if ((uint32_t)format > WGNN_POSE_TUM) return wgnn_fail(err, WGNN_INVALID, "unknown format %d", (int)format);
    if (graph->summary.unplaced_count)
        return wgnn_fail(err, WGNN_INVALID, "%" PRIu32 " nodes have no vertex; solve for them first",
                         graph->summary.unplaced_count);
    wgnn_text_free(&graph->output);
    wgnn_text_add(&graph->output, "");
    if (format == WGNN_POSE_TUM) {
        put_tum(graph);
    } else {
        put_g2o(graph, format == WGNN_POSE_G2O);
    }
    if (graph->output.failed) return wgnn_fail_memory(err);
    *text = graph->output.data;
    return WGNN_OK;
}
