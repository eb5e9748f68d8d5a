// What the stages of a solve share.
//
// Edges between nodes fix the shape of each connected component, but not where it lies. That is the gauge, and anchors
// decide it: fixed vertices and priors, or with none the pose that the component's first vertex had. Holding a single
// anchor while solving would make turning the whole map about it the slowest mode of conjugate gradient. So a component
// with at most one floats, and is moved rigidly onto it afterwards.
#ifndef WGNN_POSE_SOLVER_H
#define WGNN_POSE_SOLVER_H

#include "pose/graph.h"
#include "wgnn/sheaf.h"

typedef struct wgnn_pose_solver {
    wgnn_pose_graph *graph;
    wgnn_device *dev;
    wgnn_pose_solve_desc desc;
    wgnn_pose_summary summary; // It replaces the graph's when all has gone well.
    wgnn_arena arena;
    wgnn_se3 *given;         // The poses before the solve.
    uint32_t *first;         // For each node, the first of its component.
    uint32_t *anchors;       // For each first node, how many its component has.
    uint32_t *keeper;        // Likewise, the first that has a vertex, if any has.
    bool any_overdetermined; // Some component has several.
    struct wgnn_rigid_fit *fits;
} wgnn_pose_solver;

// Disjoint sets, in which each set's root is its lowest member.
void wgnn_sets_reset(uint32_t *parents, size_t count);
uint32_t wgnn_sets_root(uint32_t *parents, uint32_t member);
void wgnn_sets_join(uint32_t *parents, uint32_t a, uint32_t b);

wgnn_status wgnn_pose_find_anchors(wgnn_pose_solver *s, wgnn_error *err);
static inline bool wgnn_pose_floats(const wgnn_pose_solver *s, uint32_t node) {
    return s->anchors[s->first[node]] <= 1;
}
static inline bool wgnn_pose_is_gauge(const wgnn_pose_solver *s, const wgnn_constraint *e) {
    return wgnn_is_prior(e) && wgnn_pose_floats(s, e->shown.target);
}
// Moves each component, or each that floats, to fit its anchors best. Fixed vertices return to their given poses.
void wgnn_pose_align(wgnn_pose_solver *s, bool only_floating);

// The most that is expected of a good edge: its energy for the chordal solver, and its chi2 for Gauss-Newton. The
// latter is infinite for an edge that is trusted.
double wgnn_pose_energy_ceiling(const wgnn_pose_solver *s);
double wgnn_pose_ceiling(const wgnn_pose_solver *s, const wgnn_constraint *e);
typedef struct wgnn_pose_fit {
    double cost; // Chi2, with each edge's cut off at its ceiling.
    size_t inliers;
} wgnn_pose_fit;
wgnn_pose_fit wgnn_pose_score(const wgnn_pose_solver *s);

wgnn_status wgnn_pose_chordal(wgnn_pose_solver *s, wgnn_error *err);
wgnn_status wgnn_pose_optimize(wgnn_pose_solver *s, wgnn_error *err);

#endif
