// Small dense matrices: information matrices, Jacobians and the diagonal blocks of the normal equations.
#ifndef WGNN_POSE_BLOCK_H
#define WGNN_POSE_BLOCK_H

enum { WGNN_POSE_DOF = 6 };

// Each function looks at the top left `size` rows and columns, and leaves zeros in the rest.
typedef struct wgnn_block {
    double at[WGNN_POSE_DOF][WGNN_POSE_DOF];
} wgnn_block;

wgnn_block wgnn_block_product(const wgnn_block *a, const wgnn_block *b, int size);
wgnn_block wgnn_block_inner(const wgnn_block *a, const wgnn_block *b, int size); // a' b
wgnn_block wgnn_block_transposed(const wgnn_block *a, int size);

// For a symmetric h that is positive semidefinite, finds P whose first *rank columns are orthonormal under h, and whose
// others are zero. So P' h is a square root of h, and with full rank P P' is its inverse.
wgnn_block wgnn_block_inverse_root(const wgnn_block *h, int size, int *rank);

#endif
