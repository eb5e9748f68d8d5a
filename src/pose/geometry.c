#include "pose/geometry.h"
#include <math.h>

// Below this angle the closed forms cancel, and the first terms of their series are exact enough.
static const double small_angle = 1e-4;

wgnn_vec3 wgnn_rotate(const wgnn_mat3 *rotation, wgnn_vec3 v) {
    wgnn_vec3 out = {0};
    for (int i = 0; i < 3; i++)
        for (int k = 0; k < 3; k++) out.at[i] += rotation->at[i][k] * v.at[k];
    return out;
}

wgnn_vec3 wgnn_unrotate(const wgnn_mat3 *rotation, wgnn_vec3 v) {
    wgnn_vec3 out = {0};
    for (int i = 0; i < 3; i++)
        for (int k = 0; k < 3; k++) out.at[i] += rotation->at[k][i] * v.at[k];
    return out;
}

wgnn_mat3 wgnn_rotation_about_z(double angle) {
    const double c = cos(angle), s = sin(angle);
    return (wgnn_mat3){{{c, -s, 0}, {s, c, 0}, {0, 0, 1}}};
}

wgnn_mat3 wgnn_rotation_of_euler(const double roll_pitch_yaw[3]) {
    wgnn_se3 all = WGNN_SE3_IDENTITY;
    for (int axis = 0; axis < 3; axis++) {
        wgnn_twist turn = {0};
        turn.angular.at[axis] = roll_pitch_yaw[axis];
        const wgnn_se3 next = wgnn_se3_exp(turn);
        all = wgnn_se3_compose(&next, &all);
    }
    return all.rotation;
}

wgnn_mat3 wgnn_rotation_of_quaternion(const double xyzw[4]) {
    const double length = hypot(hypot(xyzw[0], xyzw[1]), hypot(xyzw[2], xyzw[3]));
    const double x = xyzw[0] / length, y = xyzw[1] / length, z = xyzw[2] / length, w = xyzw[3] / length;
    return (wgnn_mat3){{{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)},
                        {2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)},
                        {2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)}}};
}

typedef struct mat4 {
    double at[4][4];
} mat4;

// trace(m' R) as a quadratic form in R's quaternion q, plus `shift` along the diagonal. Where m is R and the shift is
// 1, this is 4 q q'.
static mat4 quaternion_form(const wgnn_mat3 *m, double shift) {
    const double (*a)[3] = m->at;
    return (mat4){{
        {shift + a[0][0] - a[1][1] - a[2][2], a[0][1] + a[1][0], a[0][2] + a[2][0], a[2][1] - a[1][2]},
        {a[0][1] + a[1][0], shift - a[0][0] + a[1][1] - a[2][2], a[1][2] + a[2][1], a[0][2] - a[2][0]},
        {a[0][2] + a[2][0], a[1][2] + a[2][1], shift - a[0][0] - a[1][1] + a[2][2], a[1][0] - a[0][1]},
        {a[2][1] - a[1][2], a[0][2] - a[2][0], a[1][0] - a[0][1], shift + a[0][0] + a[1][1] + a[2][2]},
    }};
}

// Every row of a multiple of q q' is a multiple of q, and the longest is the most exact.
static int longest_row(const mat4 *form) {
    int longest = 0;
    for (int i = 1; i < 4; i++)
        if (form->at[i][i] > form->at[longest][longest]) longest = i;
    return longest;
}

void wgnn_quaternion_of(const wgnn_mat3 *rotation, double xyzw[4]) {
    const mat4 form = quaternion_form(rotation, 1);
    const int row = longest_row(&form);
    const double length = 2 * sqrt(form.at[row][row]), sign = form.at[row][3] < 0 ? -1 : 1;
    for (int i = 0; i < 4; i++) xyzw[i] = sign * form.at[row][i] / length;
}

// Squares a symmetric matrix and scales it to a trace of 1.
static mat4 squared(const mat4 *m) {
    mat4 product = {0};
    double trace = 0;
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++)
            for (int k = 0; k < 4; k++) product.at[i][j] += m->at[i][k] * m->at[k][j];
        trace += product.at[i][i];
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) product.at[i][j] /= trace;
    return product;
}

// The best quaternion is the form's top eigenvector, which repeated squaring leaves. Unlike the factors of an SVD, it
// never gives a reflection.
wgnn_mat3 wgnn_nearest_rotation(const wgnn_mat3 *m, int dimension) {
    enum { SQUARINGS = 40 };
    if (dimension == 2) return wgnn_rotation_about_z(atan2(m->at[1][0] - m->at[0][1], m->at[0][0] + m->at[1][1]));
    double size = 0;
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) size += fabs(m->at[i][j]);
    if (size == 0) return wgnn_rotation_about_z(0);
    mat4 form = quaternion_form(m, size); // That shift leaves no eigenvalue negative.
    for (int i = 0; i < SQUARINGS; i++) form = squared(&form);
    return wgnn_rotation_of_quaternion(form.at[longest_row(&form)]);
}

wgnn_vec3 wgnn_rotation_log(const wgnn_mat3 *rotation) {
    double q[4];
    wgnn_quaternion_of(rotation, q);
    const wgnn_vec3 axis = {{q[0], q[1], q[2]}};
    const double half_sine = sqrt(wgnn_vec3_dot(axis, axis));
    return wgnn_vec3_add((wgnn_vec3){0}, half_sine > 0 ? 2 * atan2(half_sine, q[3]) / half_sine : 2, axis);
}

// v + first (w x v) + second (w x (w x v)), the form of every Jacobian of a rotation w.
static wgnn_vec3 cross_series(wgnn_vec3 v, wgnn_vec3 w, double first, double second) {
    const wgnn_vec3 once = wgnn_vec3_cross(w, v);
    return wgnn_vec3_add(wgnn_vec3_add(v, first, once), second, wgnn_vec3_cross(w, once));
}

wgnn_vec3 wgnn_rotation_log_derivative(wgnn_vec3 logarithm, wgnn_vec3 turn) {
    const double angle = sqrt(wgnn_vec3_dot(logarithm, logarithm)), half = angle / 2;
    return cross_series(turn, logarithm, 0.5,
                        angle < small_angle ? 1.0 / 12 : (1 - half / tan(half)) / (angle * angle));
}

wgnn_se3 wgnn_se3_compose(const wgnn_se3 *a, const wgnn_se3 *b) {
    wgnn_se3 out = {.position = wgnn_vec3_add(a->position, 1, wgnn_rotate(&a->rotation, b->position))};
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++) out.rotation.at[i][j] += a->rotation.at[i][k] * b->rotation.at[k][j];
    return out;
}

wgnn_se3 wgnn_se3_between(const wgnn_se3 *a, const wgnn_se3 *b) {
    wgnn_se3 out = {.position = wgnn_unrotate(&a->rotation, wgnn_vec3_add(b->position, -1, a->position))};
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++) out.rotation.at[i][j] += a->rotation.at[k][i] * b->rotation.at[k][j];
    return out;
}

wgnn_se3 wgnn_se3_exp(wgnn_twist twist) {
    const wgnn_vec3 w = twist.angular;
    const double angle = sqrt(wgnn_vec3_dot(w, w)), half_sinc = angle > 0 ? sin(angle / 2) / angle : 0.5;
    const double quaternion[] = {half_sinc * w.at[0], half_sinc * w.at[1], half_sinc * w.at[2], cos(angle / 2)};
    const double second = angle < small_angle ? 1.0 / 6 : (angle - sin(angle)) / (angle * angle * angle);
    return (wgnn_se3){.rotation = wgnn_rotation_of_quaternion(quaternion),
                      .position = cross_series(twist.linear, w, 2 * half_sinc * half_sinc, second)};
}

wgnn_twist wgnn_twist_seen_from(const wgnn_se3 *frame, wgnn_twist twist) {
    const wgnn_vec3 velocity = wgnn_vec3_add(twist.linear, 1, wgnn_vec3_cross(twist.angular, frame->position));
    return (wgnn_twist){.linear = wgnn_unrotate(&frame->rotation, velocity),
                        .angular = wgnn_unrotate(&frame->rotation, twist.angular)};
}
