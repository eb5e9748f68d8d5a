#include "formats/pose_report.h"
#include <inttypes.h>
#include <math.h>

static const char *const edge_kinds[] = {[WGNN_POSE_ODOMETRY] = "odometry",
                                         [WGNN_POSE_LOOP_CLOSURE] = "loop closure",
                                         [WGNN_POSE_LANDMARK] = "landmark",
                                         [WGNN_POSE_PRIOR] = "prior"};

// The nodes by their local energy, as a sheaf routes them by default.
static const struct {
    const char *name;
    double below;
} lanes[] = {{"reflex, below 0.01", 0.01}, {"retrieval, below 0.1", 0.1}, {"heavy, below 1", 1}, {"human", INFINITY}};

typedef struct lane_totals {
    uint32_t count[COUNT(lanes)];
    double energy[COUNT(lanes)];
} lane_totals;

static lane_totals total_by_lane(const wgnn_pose_graph *graph) {
    lane_totals totals = {0};
    const wgnn_pose_node *node;
    for (size_t v = 0; (node = wgnn_pose_graph_node(graph, v)); v++) {
        size_t lane = 0;
        while (lane + 1 < COUNT(lanes) && node->local_energy >= lanes[lane].below) lane++;
        totals.count[lane]++;
        totals.energy[lane] += node->local_energy;
    }
    return totals;
}

typedef struct id_text {
    char text[24];
} id_text;

static id_text id_of(const wgnn_pose_graph *graph, uint32_t index, const char *none) {
    const wgnn_pose_node *node = wgnn_pose_graph_node(graph, index);
    id_text id;
    snprintf(id.text, sizeof id.text, "%s", none);
    if (node) snprintf(id.text, sizeof id.text, "%" PRId64, node->id);
    return id;
}

static const char *boolean(uint32_t flag) { return flag ? "true" : "false"; }

static void print_rejected(const wgnn_pose_graph *graph) {
    const char *separator = "";
    const wgnn_pose_edge *e;
    for (size_t i = 0; (e = wgnn_pose_graph_edge(graph, i)); i++) {
        if (!e->is_rejected) continue;
        printf("%s%zu", separator, i);
        separator = ", ";
    }
}

void pose_report_json(const wgnn_pose_graph *graph, size_t worst, bool optimized) {
    const wgnn_pose_summary *s = wgnn_pose_graph_summary(graph);
    const lane_totals by_lane = total_by_lane(graph);
    const uint32_t *count = by_lane.count;
    const double *energy = by_lane.energy;
    printf("{\"version\": 1, \"nodes\": %" PRIu32 ", \"landmarks\": %" PRIu32 ", \"edges\": %" PRIu32
           ", \"dimension\": %" PRIu32 ", \"skipped_lines\": %zu,\n",
           s->node_count, s->landmark_count, s->edge_count, s->dimension, s->skipped_lines);
    printf(" \"chi2\": %.7g, \"inlier_chi2\": %.7g, \"energy\": %.7g,\n", s->chi2, s->inlier_chi2, s->energy);
    printf(" \"lanes\": [%" PRIu32 ", %" PRIu32 ", %" PRIu32 ", %" PRIu32 "],\n", count[0], count[1], count[2],
           count[3]);
    printf(" \"lane_energy\": [%.7g, %.7g, %.7g, %.7g],\n", energy[0], energy[1], energy[2], energy[3]);
    if (s->chordal_rounds && isfinite(s->rotation_energy))
        printf(" \"solve\": {\"rounds\": %" PRIu32 ", \"iterations\": %" PRIu32
               ", \"converged\": %s, \"relaxed_rotation_energy\": %.7g, \"rotation_energy\": %.7g},\n",
               s->chordal_rounds, s->chordal_iterations, boolean(s->chordal_converged), s->relaxed_rotation_energy,
               s->rotation_energy);
    if (optimized)
        printf(" \"optimize\": {\"steps\": %" PRIu32 ", \"iterations\": %" PRIu32 ", \"converged\": %s},\n", s->steps,
               s->step_iterations, boolean(s->converged));
    printf(" \"rejected\": [");
    print_rejected(graph);
    printf("],\n \"top\": [");
    for (size_t rank = 0; rank < worst; rank++) {
        const wgnn_pose_edge *e = wgnn_pose_graph_worst(graph, rank);
        printf("%s\n  {\"edge\": %" PRIu32 ", \"source\": %s, \"target\": %s, \"chi2\": %.7g, \"energy\": %.7g}",
               rank ? "," : "", e->index, id_of(graph, e->source, "null").text, id_of(graph, e->target, "null").text,
               e->chi2, e->energy);
    }
    printf("]}\n");
}

static void print_totals(const wgnn_pose_summary *s, bool optimized) {
    printf("%" PRIu32 " nodes", s->node_count);
    if (s->landmark_count) printf(" (%" PRIu32 " of them landmarks)", s->landmark_count);
    printf(" and %" PRIu32 " edges in %" PRIu32 " dimensions", s->edge_count, s->dimension);
    if (s->skipped_lines) printf("; %zu lines carry no constraint", s->skipped_lines);
    printf("\nchi2 %.6g and energy %.6g ", s->chi2, s->energy);
    if (optimized) {
        printf("after Gauss-Newton (steps %" PRIu32 ", iterations %" PRIu32 ")\n", s->steps, s->step_iterations);
    } else if (s->chordal_rounds) {
        printf("after chordal initialisation (rounds %" PRIu32 ", iterations %" PRIu32 ")\n", s->chordal_rounds,
               s->chordal_iterations);
    } else {
        printf("at the file's vertices\n");
    }
    if (s->rejected_count)
        printf("chi2 %.6g without the rejected edges (%" PRIu32 ")\n", s->inlier_chi2, s->rejected_count);
}

void pose_report_text(const wgnn_pose_graph *graph, size_t worst, bool optimized) {
    const wgnn_pose_summary *s = wgnn_pose_graph_summary(graph);
    const lane_totals by_lane = total_by_lane(graph);
    print_totals(s, optimized);
    printf("\n%-22s %9s %12s\n", "lane, by local energy", "nodes", "energy");
    for (size_t i = 0; i < COUNT(lanes); i++)
        printf("%-22s %9" PRIu32 " %12.6g\n", lanes[i].name, by_lane.count[i], by_lane.energy[i]);
    if (worst) printf("\n%4s %8s %8s %8s %8s %12s %7s\n", "rank", "edge", "source", "target", "line", "chi2", "share");
    for (size_t rank = 0; rank < worst; rank++) {
        const wgnn_pose_edge *e = wgnn_pose_graph_worst(graph, rank);
        printf("%4zu %8" PRIu32 " %8s %8s %8zu %12.6g %6.1f%%  %s%s\n", rank + 1, e->index,
               id_of(graph, e->source, "-").text, id_of(graph, e->target, "-").text, e->line, e->chi2,
               s->chi2 > 0 ? 100 * e->chi2 / s->chi2 : 0, edge_kinds[e->kind], e->is_rejected ? ", rejected" : "");
    }
}
