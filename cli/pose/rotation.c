#include "pose/rotation.h"
#include <math.h>

matrix3 rotation_about_z(double angle) {
    const double c = cos(angle), s = sin(angle);
    return (matrix3){{{c, -s, 0}, {s, c, 0}, {0, 0, 1}}};
}

matrix3 rotation_of_quaternion(const double *xyzw) {
    const double length = hypot(hypot(xyzw[0], xyzw[1]), hypot(xyzw[2], xyzw[3]));
    const double x = xyzw[0] / length, y = xyzw[1] / length, z = xyzw[2] / length, w = xyzw[3] / length;
    return (matrix3){{{1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)},
                      {2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)},
                      {2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)}}};
}

// Squares a symmetric matrix and scales it to a trace of 1.
static void square(double k[4][4]) {
    double product[4][4] = {0}, trace = 0;
    for (int i = 0; i < 64; i++) product[i / 16][i / 4 % 4] += k[i / 16][i % 4] * k[i % 4][i / 4 % 4];
    for (int i = 0; i < 4; i++) trace += product[i][i];
    for (int i = 0; i < 16; i++) k[i / 4][i % 4] = product[i / 4][i % 4] / trace;
}

// trace(m' R) is a quadratic form in R's quaternion, so the best R belongs to the form's top eigenvector. Unlike the
// factors of an SVD, that is never a reflection.
matrix3 nearest_rotation(const matrix3 *m, int dimension) {
    const double (*a)[3] = m->at;
    if (dimension == 2) return rotation_about_z(atan2(a[1][0] - a[0][1], a[0][0] + a[1][1]));
    double size = 0;
    for (int i = 0; i < 9; i++) size += fabs(a[i / 3][i % 3]);
    if (size == 0) return rotation_about_z(0);
    // Adding `size` along the diagonal leaves no eigenvalue negative.
    double k[4][4] = {
        {size + a[0][0] - a[1][1] - a[2][2], a[0][1] + a[1][0], a[0][2] + a[2][0], a[2][1] - a[1][2]},
        {a[0][1] + a[1][0], size - a[0][0] + a[1][1] - a[2][2], a[1][2] + a[2][1], a[0][2] - a[2][0]},
        {a[0][2] + a[2][0], a[1][2] + a[2][1], size - a[0][0] - a[1][1] + a[2][2], a[1][0] - a[0][1]},
        {a[2][1] - a[1][2], a[0][2] - a[2][0], a[1][0] - a[0][1], size + a[0][0] + a[1][1] + a[2][2]},
    };
    for (int i = 0; i < 40; i++) square(k);
    int longest = 0;
    for (int i = 1; i < 4; i++)
        if (k[i][i] > k[longest][longest]) longest = i;
    return rotation_of_quaternion(k[longest]);
}
