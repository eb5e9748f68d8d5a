// Iterations of diffusion and of conjugate gradient that decide on the device when to stop.
#ifndef WGNN_KERNELS_SHEAF_DESCENT_H
#define WGNN_KERNELS_SHEAF_DESCENT_H

#include "kernels/sheaf/sheaf.h"

enum { WGNN_DESCENT_RUNNING, WGNN_DESCENT_CONVERGED, WGNN_DESCENT_GAVE_UP };
enum { WGNN_DESCENT_MOST_ITERATIONS = 1 << 24 }; // They are counted in a float.

// The host sets `most`, `tolerance`, `noise` and for diffusion `along`, and the rest to zero.
typedef struct wgnn_descent_status {
    float stopped, iterations, most, tolerance;
    float noise;       // A gradient is rounding error if its squares, each over the diagonal, sum to no more.
    float along, keep; // The step, and how much of the old direction the new one keeps.
    float last;        // The previous energy, or inner product.
    float first_squares, squares; // Of the gradient, at the start and at the end.
} wgnn_descent_status;

typedef struct wgnn_descent {
    const wgnn_sheaf_tables *tables;
    wgnn_buffer *x, *status;
    wgnn_buffer *pinned;                                        // A bit for each row of the states.
    wgnn_buffer *product;                                       // Of wgnn_sheaf_product_room.
    wgnn_buffer *diagonal, *remainder, *direction, *correction; // For conjugate gradient.
    bool preconditioned;
} wgnn_descent;

// Unless the energy is `watched`, only the cap stops it.
wgnn_status wgnn_plan_diffusion_step(wgnn_plan *plan, const wgnn_descent *d, bool watched, wgnn_error *err);
wgnn_status wgnn_plan_conjugate_start(wgnn_plan *plan, const wgnn_descent *d, wgnn_error *err);
wgnn_status wgnn_plan_conjugate_step(wgnn_plan *plan, const wgnn_descent *d, wgnn_error *err);
// Only this changes the states.
wgnn_status wgnn_plan_conjugate_end(wgnn_plan *plan, const wgnn_descent *d, wgnn_error *err);

#endif
