// A solve from start to end, which either replaces a graph's poses or leaves it as it was.
#include "pose/solver.h"
#include <float.h>
#include <math.h>

// The given poses can be the better start: they may be optimal already, or know rotations that no edge measures. Raw
// odometry can have a low truncated cost only because it leaves every loop open, so the inliers count too.
static wgnn_status choose_start(wgnn_pose_solver *s, wgnn_error *err) {
    wgnn_se3 *chordal = wgnn_arena_alloc(&s->arena, s->graph->nodes.count, sizeof *chordal);
    if (!chordal) return wgnn_fail_memory(err);
    const wgnn_pose_fit of_chordal = wgnn_pose_score(s);
    wgnn_pose_save(s->graph, chordal);
    wgnn_pose_restore(s->graph, s->given);
    const wgnn_pose_fit of_given = wgnn_pose_score(s);
    if (of_given.cost >= of_chordal.cost || of_given.inliers < of_chordal.inliers) wgnn_pose_restore(s->graph, chordal);
    return WGNN_OK;
}

static wgnn_status run_stages(wgnn_pose_solver *s, wgnn_error *err) {
    WGNN_TRY(wgnn_pose_find_anchors(s, err));
    WGNN_TRY(wgnn_pose_chordal(s, err));
    s->summary.converged = s->summary.chordal_converged;
    if (s->desc.chordal_only) return WGNN_OK;
    if (!s->summary.unplaced_count) WGNN_TRY(choose_start(s, err));
    WGNN_TRY(wgnn_pose_optimize(s, err));
    wgnn_pose_align(s, true);
    return WGNN_OK;
}

static bool is_rejected(const wgnn_pose_solver *s, const wgnn_constraint *e) {
    const double ceiling = wgnn_pose_ceiling(s, e);
    if (isinf(ceiling)) return false;
    if (s->desc.chordal_only) return wgnn_pose_energy(s->graph, e) > wgnn_pose_energy_ceiling(s);
    return wgnn_pose_chi2(s->graph, e) > ceiling;
}

static wgnn_status solve(wgnn_pose_solver *s, wgnn_error *err) {
    wgnn_pose_graph *g = s->graph;
    s->given = wgnn_arena_alloc(&s->arena, g->nodes.count, sizeof *s->given);
    if (!s->given) return wgnn_fail_memory(err);
    wgnn_pose_save(g, s->given);
    s->summary.chordal_rounds = s->summary.chordal_iterations = s->summary.steps = s->summary.step_iterations = 0;
    const wgnn_status st = run_stages(s, err);
    if (st) {
        wgnn_pose_restore(g, s->given);
        return st;
    }
    g->summary = s->summary;
    g->summary.unplaced_count = 0;
    for (size_t i = 0; i < g->edges.count; i++) g->edges.at[i].shown.is_rejected = is_rejected(s, &g->edges.at[i]);
    wgnn_pose_measure(g);
    return WGNN_OK;
}

wgnn_status wgnn_pose_graph_solve(wgnn_pose_graph *graph, wgnn_device *dev, const wgnn_pose_solve_desc *desc,
                                  wgnn_error *err) {
    if (!graph) return wgnn_fail(err, WGNN_INVALID, "wgnn_pose_graph_solve: the graph is NULL");
    wgnn_pose_solver s = {.graph = graph, .dev = dev, .summary = graph->summary};
    if (desc) WGNN_TRY(wgnn_desc_copy(&s.desc, sizeof s.desc, desc, err));
    if (s.desc.ceiling != 0 && !(s.desc.ceiling >= FLT_MIN && s.desc.ceiling <= FLT_MAX))
        return wgnn_fail(err, WGNN_INVALID, "the ceiling is %g, expected a finite, positive one", s.desc.ceiling);
    const wgnn_status st = solve(&s, err);
    wgnn_arena_free(&s.arena);
    return st;
}
