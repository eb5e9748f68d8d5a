#include "pose/block.h"
#include <math.h>

wgnn_block wgnn_block_product(const wgnn_block *a, const wgnn_block *b, int size) {
    wgnn_block out = {0};
    for (int i = 0; i < size; i++)
        for (int k = 0; k < size; k++)
            for (int j = 0; j < size; j++) out.at[i][j] += a->at[i][k] * b->at[k][j];
    return out;
}

wgnn_block wgnn_block_transposed(const wgnn_block *a, int size) {
    wgnn_block out = {0};
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) out.at[i][j] = a->at[j][i];
    return out;
}

wgnn_block wgnn_block_inner(const wgnn_block *a, const wgnn_block *b, int size) {
    const wgnn_block transposed = wgnn_block_transposed(a, size);
    return wgnn_block_product(&transposed, b, size);
}

// Cholesky's factorisation with diagonal pivoting, done as Gram-Schmidt on the columns of `basis`. `gram` holds their
// inner products under h. It starts with a unit diagonal, so that the rank does not depend on the units.
wgnn_block wgnn_block_inverse_root(const wgnn_block *h, int size, int *rank) {
    const double least_pivot = 1e-10;
    wgnn_block basis = {0}, gram = {0}, out = {0};
    for (int i = 0; i < size; i++) basis.at[i][i] = h->at[i][i] > 0 ? 1 / sqrt(h->at[i][i]) : 0;
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++) gram.at[i][j] = basis.at[i][i] * h->at[i][j] * basis.at[j][j];
    for (*rank = 0; *rank < size; ++*rank) {
        int pivot = 0;
        for (int i = 1; i < size; i++)
            if (gram.at[i][i] > gram.at[pivot][pivot]) pivot = i;
        if (!(gram.at[pivot][pivot] > least_pivot)) break;
        const double length = sqrt(gram.at[pivot][pivot]);
        double overlap[WGNN_POSE_DOF];
        for (int i = 0; i < size; i++) {
            out.at[i][*rank] = basis.at[i][pivot] / length;
            overlap[i] = gram.at[pivot][i] / length;
        }
        for (int i = 0; i < size; i++) {
            for (int j = 0; j < size; j++) {
                basis.at[i][j] -= out.at[i][*rank] * overlap[j];
                gram.at[i][j] -= overlap[i] * overlap[j];
            }
        }
    }
    return out;
}
