// Iterations of diffusion and of Jacobi-preconditioned conjugate gradient (PCG) that decide on the device when to stop.
#ifndef WGNN_KERNELS_SHEAF_SOLVER_H
#define WGNN_KERNELS_SHEAF_SOLVER_H

#include "kernels/sheaf/sheaf.h"

enum { WGNN_SOLVER_RUNNING, WGNN_SOLVER_CONVERGED, WGNN_SOLVER_GAVE_UP };
enum { WGNN_SOLVER_MOST_ITERATIONS = 1 << 24 }; // They are counted in a float.

// The host sets `max_iterations`, `tolerance`, `noise` and for diffusion `alpha`, and the rest to zero.
typedef struct wgnn_solver_status {
    float stopped, iterations, max_iterations, tolerance;
    float noise;       // A gradient is rounding error if its squares, each over the diagonal, sum to no more.
    float alpha, beta; // The step, and how much of the old direction the new one keeps.
    float last;        // The previous energy, or inner product.
    float first_squares, squares; // Of the gradient, at the start and at the end.
} wgnn_solver_status;

typedef struct wgnn_solver {
    const wgnn_sheaf_tables *tables;
    wgnn_buffer *x, *status;
    wgnn_buffer *pinned;                                       // A bit for each row of the states.
    wgnn_buffer *product;                                      // Of wgnn_sheaf_product_room.
    wgnn_buffer *diagonal, *residual, *direction, *correction; // For conjugate gradient.
    bool preconditioned;
} wgnn_solver;

// Unless the energy is `watched`, only the cap stops it.
wgnn_status wgnn_plan_diffusion_step(wgnn_plan *plan, const wgnn_solver *d, bool watched, wgnn_error *err);
wgnn_status wgnn_plan_conjugate_start(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err);
wgnn_status wgnn_plan_conjugate_step(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err);
// Only this changes the states.
wgnn_status wgnn_plan_conjugate_end(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err);

#endif
