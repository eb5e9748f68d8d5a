// How far an edge is from the poses: its chordal energy, its error, and the error's Jacobians.
#include "pose/graph.h"
#include <math.h>

static const wgnn_se3 *pose_of(const wgnn_pose_graph *g, uint32_t node) { return &g->nodes.at[node].pose; }

static wgnn_se3 with_offset(const wgnn_se3 *target, const wgnn_constraint *e) {
    return e->target_offset ? wgnn_se3_compose(target, e->target_offset) : *target;
}

wgnn_se3 wgnn_pose_predicted(const wgnn_pose_graph *g, const wgnn_constraint *e) {
    return wgnn_se3_compose(pose_of(g, e->shown.source), &e->measured);
}

wgnn_se3 wgnn_pose_actual(const wgnn_pose_graph *g, const wgnn_constraint *e) {
    return with_offset(pose_of(g, e->shown.target), e);
}

// The target's sensor as seen from the source. Map coordinates cancel here, before anything is rounded.
static wgnn_se3 relative_pose(const wgnn_pose_graph *g, const wgnn_constraint *e) {
    const wgnn_se3 target = wgnn_se3_between(pose_of(g, e->shown.source), pose_of(g, e->shown.target));
    return with_offset(&target, e);
}

double wgnn_pose_energy(const wgnn_pose_graph *g, const wgnn_constraint *e) {
    const wgnn_se3 relative = relative_pose(g, e);
    const wgnn_vec3 miss = wgnn_vec3_add(relative.position, -1, e->measured.position);
    double chord = 0;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            const double difference = relative.rotation.at[i][j] - e->measured.rotation.at[i][j];
            chord += difference * difference;
        }
    }
    return e->rotation_precision * chord + e->position_precision * wgnn_vec3_dot(miss, miss);
}

wgnn_twist wgnn_pose_twist(const wgnn_pose_graph *g, const double coordinates[WGNN_POSE_DOF]) {
    const double *c = coordinates;
    if (g->summary.dimension == 2) return (wgnn_twist){.linear = {{c[0], c[1], 0}}, .angular = {{0, 0, c[2]}}};
    return (wgnn_twist){.linear = {{c[0], c[1], c[2]}}, .angular = {{c[3], c[4], c[5]}}};
}

static void whiten(const wgnn_pose_graph *g, const wgnn_constraint *e, wgnn_twist twist, double out[WGNN_POSE_DOF]) {
    const double *v = twist.linear.at, *w = twist.angular.at;
    const double coordinates[WGNN_POSE_DOF] = {v[0], v[1], g->summary.dimension == 2 ? w[2] : v[2], w[0], w[1], w[2]};
    const int dof = wgnn_pose_dof(g);
    for (int i = 0; i < dof; i++) {
        out[i] = 0;
        for (int k = 0; k < dof; k++) out[i] += e->whitening.at[i][k] * coordinates[k];
    }
}

// For a bearing and a range the measured frame faces away from the source, which therefore lies at (-range, 0).
static wgnn_vec3 ray_to_target(const wgnn_constraint *e, const wgnn_se3 *discrepancy) {
    return (wgnn_vec3){{discrepancy->position.at[0] + e->range, discrepancy->position.at[1], 0}};
}

static wgnn_twist error_of(const wgnn_constraint *e, const wgnn_se3 *discrepancy) {
    if (e->range == 0)
        return (wgnn_twist){.linear = discrepancy->position, .angular = wgnn_rotation_log(&discrepancy->rotation)};
    const wgnn_vec3 ray = ray_to_target(e, discrepancy);
    return (wgnn_twist){
        .linear = {{hypot(ray.at[0], ray.at[1]) - e->range, e->range * atan2(ray.at[1], ray.at[0]), 0}}};
}

// How the error changes as the discrepancy makes a small motion in its own frame.
static wgnn_twist error_change(const wgnn_constraint *e, const wgnn_se3 *discrepancy, wgnn_twist error,
                               wgnn_twist motion) {
    const wgnn_vec3 shift = wgnn_rotate(&discrepancy->rotation, motion.linear);
    const wgnn_vec3 ray = ray_to_target(e, discrepancy);
    const double squared = wgnn_vec3_dot(ray, ray);
    if (e->range == 0 || squared == 0)
        return (wgnn_twist){.linear = shift, .angular = wgnn_rotation_log_derivative(error.angular, motion.angular)};
    const double outward = wgnn_vec3_dot(ray, shift) / sqrt(squared),
                 turn = wgnn_vec3_cross(ray, shift).at[2] / squared;
    return (wgnn_twist){.linear = {{outward, e->range * turn, 0}}};
}

double wgnn_pose_chi2(const wgnn_pose_graph *g, const wgnn_constraint *e) {
    const wgnn_se3 relative = relative_pose(g, e), discrepancy = wgnn_se3_between(&e->measured, &relative);
    double whitened[WGNN_POSE_DOF] = {0}, sum = 0;
    whiten(g, e, error_of(e, &discrepancy), whitened);
    for (int i = 0; i < WGNN_POSE_DOF; i++) sum += whitened[i] * whitened[i];
    return sum;
}

void wgnn_pose_linearize(const wgnn_pose_graph *g, const wgnn_constraint *e, double error[WGNN_POSE_DOF],
                         wgnn_block jacobians[2]) {
    const wgnn_se3 relative = relative_pose(g, e), discrepancy = wgnn_se3_between(&e->measured, &relative);
    const wgnn_se3 sensor_from[] = {relative, with_offset(&WGNN_SE3_IDENTITY, e)};
    const wgnn_twist plain_error = error_of(e, &discrepancy);
    whiten(g, e, plain_error, error);
    for (int side = 0; side < 2; side++) {
        jacobians[side] = (wgnn_block){0};
        for (int column = 0; column < wgnn_pose_dof(g); column++) {
            double unit[WGNN_POSE_DOF] = {0}, change[WGNN_POSE_DOF] = {0};
            unit[column] = side == 0 ? -1 : 1; // Moving the source is moving the target the other way.
            const wgnn_twist motion = wgnn_twist_seen_from(&sensor_from[side], wgnn_pose_twist(g, unit));
            whiten(g, e, error_change(e, &discrepancy, plain_error, motion), change);
            for (int row = 0; row < WGNN_POSE_DOF; row++) jacobians[side].at[row][column] = change[row];
        }
    }
}
