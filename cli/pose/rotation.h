// Rotations in three dimensions, as matrices.
#ifndef WGNN_CLI_ROTATION_H
#define WGNN_CLI_ROTATION_H

typedef struct matrix3 {
    double at[3][3]; // Row, then column.
} matrix3;

matrix3 rotation_about_z(double angle);
matrix3 rotation_of_quaternion(const double *xyzw); // Of any length but 0.
// The one nearest to the top left `dimension` rows and columns of m. In two dimensions it is about z.
matrix3 nearest_rotation(const matrix3 *m, int dimension);

#endif
