#include "kernels/sheaf/solver.h"
#include "kernels/elementwise/elementwise.h"

typedef enum wgnn_solver_stage { START, CURVATURE, ADVANCE, NEW_DIRECTION, DIFFUSE } stage;

// On a software adapter barriers are slow, so a few small workgroups do it all.
static bool is_software(const wgnn_plan *plan) { return wgnn_plan_caps(plan)->adapter.kind == WGNN_ADAPTER_SOFTWARE; }
static int threads_of(const wgnn_plan *plan) { return is_software(plan) ? 16 : WGNN_SHEAF_THREADS; }

static wgnn_status scalar_pass(wgnn_plan *plan, const wgnn_solver *d, stage which, wgnn_buffer *partials, int64_t count,
                               wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/solver_scalars");
    wgnn_launch_whole(&l, "status", d->status);
    wgnn_launch_whole(&l, "partials", partials);
    wgnn_launch_param(&l, "stage", which);
    wgnn_launch_param(&l, "count", count);
    return wgnn_launch_add(&l, plan, 1, threads_of(plan), err);
}

static wgnn_status vector_pass(wgnn_plan *plan, const wgnn_solver *d, stage which, wgnn_error *err) {
    const int64_t count = d->tables->state_rows * d->tables->channels;
    const int64_t wanted = wgnn_ceil_div(count, (int64_t)threads_of(plan) * (is_software(plan) ? 64 : 2));
    const int64_t groups = wgnn_max(wgnn_min(wanted, 2048), 1);
    wgnn_buffer *partials = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)groups * 16, &partials, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/solver_vectors");
    wgnn_launch_define(&l, "CONJUGATE", which != DIFFUSE);
    wgnn_launch_whole(&l, "status", d->status);
    wgnn_launch_whole(&l, "pinned", d->pinned);
    wgnn_launch_whole(&l, "product", d->product);
    wgnn_launch_whole(&l, "x", which == DIFFUSE ? d->x : d->correction);
    if (which != DIFFUSE) {
        wgnn_launch_whole(&l, "diagonal", d->diagonal);
        wgnn_launch_whole(&l, "residual", d->residual);
        wgnn_launch_whole(&l, "direction", d->direction);
        wgnn_launch_whole(&l, "partials", partials);
    }
    wgnn_launch_param(&l, "stage", which);
    wgnn_launch_param(&l, "count", count);
    wgnn_launch_param(&l, "channels", d->tables->channels);
    wgnn_launch_param(&l, "preconditioned", d->preconditioned);
    WGNN_TRY(wgnn_launch_add(&l, plan, groups, threads_of(plan), err));
    return which < NEW_DIRECTION ? scalar_pass(plan, d, which, partials, groups, err) : WGNN_OK;
}

wgnn_status wgnn_plan_diffusion_step(wgnn_plan *plan, const wgnn_solver *d, bool watched, wgnn_error *err) {
    wgnn_buffer *energies = NULL, *total = d->pinned; // Unwatched, any buffer will do: none of it is read.
    if (watched) {
        WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)d->tables->edges * 4, &energies, err));
        WGNN_TRY(wgnn_plan_temporary(plan, 16, &total, err));
        WGNN_TRY(wgnn_plan_sheaf_energy(plan, d->tables, d->x, NULL, 0, energies, total, err));
    }
    WGNN_TRY(scalar_pass(plan, d, DIFFUSE, total, watched, err));
    WGNN_TRY(wgnn_plan_sheaf_product(plan, d->tables, d->x, true, d->product, err));
    return vector_pass(plan, d, DIFFUSE, err);
}

wgnn_status wgnn_plan_conjugate_start(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err) {
    WGNN_TRY(wgnn_plan_sheaf_product(plan, d->tables, d->x, true, d->product, err));
    return vector_pass(plan, d, START, err);
}

wgnn_status wgnn_plan_conjugate_step(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err) {
    WGNN_TRY(wgnn_plan_sheaf_product(plan, d->tables, d->direction, false, d->product, err));
    for (stage which = CURVATURE; which <= NEW_DIRECTION; which++) WGNN_TRY(vector_pass(plan, d, which, err));
    return WGNN_OK;
}

wgnn_status wgnn_plan_conjugate_end(wgnn_plan *plan, const wgnn_solver *d, wgnn_error *err) {
    const int64_t count = d->tables->state_rows * d->tables->channels;
    const wgnn_view correction = wgnn_view_floats(d->correction, 0, count, 1);
    wgnn_sink sum = {wgnn_view_floats(d->x, 0, count, 1)};
    const wgnn_term before = wgnn_expr_load(&sum.epilogue, &sum.view);
    wgnn_expr_binary(&sum.epilogue, "add", before, wgnn_expr_load(&sum.epilogue, &correction));
    WGNN_TRY(wgnn_plan_elementwise(plan, &sum, err));
    return wgnn_plan_conjugate_start(plan, d, err); // Having stopped, it only measures the gradient.
}
