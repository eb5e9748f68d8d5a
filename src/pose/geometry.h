// Rotations and rigid motions in three dimensions. Those in two turn about z and leave z at 0.
#ifndef WGNN_POSE_GEOMETRY_H
#define WGNN_POSE_GEOMETRY_H

typedef struct wgnn_vec3 {
    double at[3];
} wgnn_vec3;

typedef struct wgnn_mat3 {
    double at[3][3]; // Row, then column.
} wgnn_mat3;

typedef struct wgnn_se3 {
    wgnn_mat3 rotation;
    wgnn_vec3 position;
} wgnn_se3;

// An element of the Lie algebra: a small motion, or an error.
typedef struct wgnn_twist {
    wgnn_vec3 linear, angular;
} wgnn_twist;

#define WGNN_SE3_IDENTITY ((wgnn_se3){.rotation = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}})

static inline wgnn_vec3 wgnn_vec3_add(wgnn_vec3 a, double factor, wgnn_vec3 b) {
    return (wgnn_vec3){{a.at[0] + factor * b.at[0], a.at[1] + factor * b.at[1], a.at[2] + factor * b.at[2]}};
}

static inline double wgnn_vec3_dot(wgnn_vec3 a, wgnn_vec3 b) {
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2];
}

static inline wgnn_vec3 wgnn_vec3_cross(wgnn_vec3 a, wgnn_vec3 b) {
    return (wgnn_vec3){{a.at[1] * b.at[2] - a.at[2] * b.at[1], a.at[2] * b.at[0] - a.at[0] * b.at[2],
                        a.at[0] * b.at[1] - a.at[1] * b.at[0]}};
}

wgnn_vec3 wgnn_rotate(const wgnn_mat3 *rotation, wgnn_vec3 v);
wgnn_vec3 wgnn_unrotate(const wgnn_mat3 *rotation, wgnn_vec3 v);

wgnn_mat3 wgnn_rotation_about_z(double angle);
wgnn_mat3 wgnn_rotation_of_euler(const double roll_pitch_yaw[3]);   // Rz(yaw) Ry(pitch) Rx(roll).
wgnn_mat3 wgnn_rotation_of_quaternion(const double xyzw[4]);        // Of any length but 0.
void wgnn_quaternion_of(const wgnn_mat3 *rotation, double xyzw[4]); // w is not negative.
// The one nearest to the top left `dimension` rows and columns of m.
wgnn_mat3 wgnn_nearest_rotation(const wgnn_mat3 *m, int dimension);

wgnn_vec3 wgnn_rotation_log(const wgnn_mat3 *rotation); // The axis times the angle.
// How that logarithm changes as the rotation turns by a small `turn` in its own frame: the inverse right Jacobian.
wgnn_vec3 wgnn_rotation_log_derivative(wgnn_vec3 logarithm, wgnn_vec3 turn);

wgnn_se3 wgnn_se3_compose(const wgnn_se3 *a, const wgnn_se3 *b);
wgnn_se3 wgnn_se3_between(const wgnn_se3 *a, const wgnn_se3 *b); // b as seen from a.
wgnn_se3 wgnn_se3_exp(wgnn_twist twist);
// The same motion, as seen from `frame`: the adjoint of its inverse.
wgnn_twist wgnn_twist_seen_from(const wgnn_se3 *frame, wgnn_twist twist);

#endif
