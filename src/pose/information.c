#include "pose/information.h"
#include <float.h>
#include <math.h>

static int turns_in(int dimension) { return dimension == 2 ? 1 : 3; }

int wgnn_pose_measured_dof(const wgnn_pose_record *record) {
    const bool has_rotation = record->value == WGNN_VALUE_POSE || record->value == WGNN_VALUE_EULER;
    return record->dimension + (has_rotation ? turns_in(record->dimension) : 0);
}

int wgnn_pose_noise_count(const wgnn_pose_record *record) {
    const int side = wgnn_pose_measured_dof(record);
    return record->noise == WGNN_NOISE_DEVIATIONS ? side : side * (side + 1) / 2;
}

static wgnn_block of_upper_triangle(const double *numbers, int side) {
    wgnn_block m = {0};
    for (int i = 0; i < side; i++)
        for (int j = i; j < side; j++) m.at[i][j] = m.at[j][i] = *numbers++;
    return m;
}

static wgnn_block identity(int side) {
    wgnn_block m = {0};
    for (int i = 0; i < side; i++) m.at[i][i] = 1;
    return m;
}

static wgnn_status invert_covariance(wgnn_block *m, int side, wgnn_error *err) {
    int rank;
    const wgnn_block root = wgnn_block_inverse_root(m, side, &rank), transposed = wgnn_block_transposed(&root, side);
    *m = wgnn_block_product(&root, &transposed, side);
    bool invertible = rank == side;
    for (int i = 0; i < side; i++) invertible &= m->at[i][i] <= FLT_MAX;
    return invertible ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "the covariance is not positive definite");
}

// Other programs use TORO's tag with the numbers row by row, and take them for information, for its square root or for
// covariances. Only on the identity do those agree.
static wgnn_status of_toro_order(const double *v, wgnn_block *out, wgnn_error *err) {
    const bool row_by_row =
        v[2] == 0 && v[5] != 0; // In TORO's order y would have no information, and yet a correlation.
    const bool is_identity = v[0] == 1 && v[1] == 0 && v[3] == 1 && v[4] == 0 && v[5] == 1;
    if (row_by_row && !is_identity)
        return wgnn_fail(err, WGNN_INVALID,
                         "the last six numbers are not in TORO's order, xx xy yy tt xt yt. If they go row by row, "
                         "change the tag to EDGE_SE2 for an information matrix, or to ODOMETRY for a covariance");
    *out = row_by_row ? identity(3) : of_upper_triangle((double[]){v[0], v[1], v[4], v[2], v[5], v[3]}, 3);
    return WGNN_OK;
}

static wgnn_status read_matrix(const wgnn_constraint *e, const double *numbers, wgnn_block *out, wgnn_error *err) {
    const int side = wgnn_pose_measured_dof(e->record);
    if (!numbers) {
        *out = identity(side);
        return WGNN_OK;
    }
    switch (e->record->noise) {
    case WGNN_NOISE_TORO: return of_toro_order(numbers, out, err);
    case WGNN_NOISE_DEVIATIONS: {
        const double of_arc = numbers[0] * e->range, of_range = numbers[1];
        *out = (wgnn_block){{{of_range * of_range, 0}, {0, of_arc * of_arc}}};
        return invert_covariance(out, side, err);
    }
    default:
        *out = of_upper_triangle(numbers, side);
        return e->record->noise == WGNN_NOISE_COVARIANCE ? invert_covariance(out, side, err) : WGNN_OK;
    }
}

// `size` over the trace of the inverse of a diagonal block. 0 if the block is singular.
static double precision_of(const wgnn_block *information, int first, int size) {
    wgnn_block part = {0};
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) part.at[i][j] = information->at[first + i][first + j];
    int rank;
    const wgnn_block root = wgnn_block_inverse_root(&part, size, &rank);
    double trace = 0;
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) trace += root.at[i][j] * root.at[i][j];
    return rank == size ? size / trace : 0;
}

// A root gives a matrix back only if that is positive semidefinite. A singular one that was printed with six digits is
// so only nearly.
static bool is_root_of(const wgnn_block *root, const wgnn_block *m, int side) {
    const wgnn_block square = wgnn_block_inner(root, root, side);
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++)
            if (!(fabs(square.at[i][j] - m->at[i][j]) <= 1e-4 * sqrt(m->at[i][i]) * sqrt(m->at[j][j]))) return false;
    return true;
}

wgnn_status wgnn_pose_set_information(wgnn_constraint *e, const double *numbers, wgnn_error *err) {
    const int dimension = e->record->dimension, side = wgnn_pose_measured_dof(e->record);
    wgnn_block information;
    WGNN_TRY(read_matrix(e, numbers, &information, err));
    const wgnn_block inverse_root = wgnn_block_inverse_root(&information, side, &e->rank);
    e->whitening = wgnn_block_inner(&inverse_root, &information, side);
    if (!is_root_of(&e->whitening, &information, side))
        return wgnn_fail(err, WGNN_INVALID, "the information matrix is not positive definite or semidefinite");
    e->position_precision = precision_of(&information, 0, dimension);
    e->rotation_precision = precision_of(&information, dimension, turns_in(dimension)) / (dimension - 1);
    return WGNN_OK;
}
