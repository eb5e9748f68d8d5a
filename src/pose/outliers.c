// What counts as an outlier.
#include "pose/solver.h"
#include <math.h>

double wgnn_pose_energy_ceiling(const wgnn_pose_solver *s) { return s->desc.ceiling > 0 ? s->desc.ceiling : 10; }

double wgnn_pose_ceiling(const wgnn_pose_solver *s, const wgnn_constraint *e) {
    // Of the chi-squared distribution at 0.999, by its degrees of freedom.
    static const double quantiles[WGNN_POSE_DOF + 1] = {INFINITY, 10.83, 13.82, 16.27, 18.47, 20.52, 22.46};
    const bool trusted = !s->desc.robust || e->shown.kind == WGNN_POSE_ODOMETRY || wgnn_pose_is_gauge(s, e);
    if (trusted) return INFINITY;
    return s->desc.ceiling > 0 ? s->desc.ceiling : quantiles[e->rank];
}

wgnn_pose_fit wgnn_pose_score(const wgnn_pose_solver *s) {
    wgnn_pose_fit fit = {0};
    for (size_t i = 0; i < s->graph->edges.count; i++) {
        const wgnn_constraint *e = &s->graph->edges.at[i];
        if (wgnn_pose_is_gauge(s, e)) continue;
        const double chi2 = wgnn_pose_chi2(s->graph, e), ceiling = wgnn_pose_ceiling(s, e);
        fit.cost += fmin(chi2, ceiling);
        fit.inliers += chi2 <= ceiling;
    }
    return fit;
}
