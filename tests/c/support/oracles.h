// Pooling and the operations along axes, straight from their definitions, on row-major float64 arrays.
#ifndef WGNN_TESTS_ORACLES_H
#define WGNN_TESTS_ORACLES_H

#include "kernels/reduce/reduce.h"
#include "kernels/tensor/window.h"

// The exact values, and how far from each of them f32 arithmetic may land. Both last until test_reset.
typedef struct oracle_result {
    double *values, *bounds;
} oracle_result;

oracle_result oracle_blank(int64_t count); // Zeros.

// The row-major index into `part`, which has size 1 on some axes, of element `index` of `whole`.
int64_t oracle_project(const wgnn_shape *whole, const wgnn_shape *part, int64_t index);
// The shape with size 1 on the axes whose bits are set.
wgnn_shape oracle_collapse(wgnn_shape shape, uint32_t axes);

oracle_result oracle_pool(const double *x, wgnn_shape in, wgnn_shape out, const wgnn_window *window, bool average,
                          bool count_padding);
oracle_result oracle_reduce(const double *x, wgnn_shape shape, uint32_t axes, wgnn_reduction how);
oracle_result oracle_softmax(const double *x, wgnn_shape shape, uint32_t axes, bool logarithm);

typedef struct oracle_normalized {
    oracle_result y, mean, variance;
} oracle_normalized;
oracle_normalized oracle_normalize(const double *x, wgnn_shape shape, uint32_t axes, double epsilon, bool uncentred);

#endif
