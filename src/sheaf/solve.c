// Lowering the energy: diffusion, harmonic extension and its robust form.
#include "kernels/sheaf/solver.h"
#include "sheaf/state.h"
#include <float.h>
#include <math.h>
#include <string.h>

enum { BATCH = 32 }; // Iterations between two looks at the status.
static const float USUAL_TOLERANCE = 1e-6F;

typedef struct solver {
    wgnn_sheaf *sheaf;
    const wgnn_sheaf_solve_desc *desc;
    wgnn_solver on_device;
    wgnn_solver_status status;
    wgnn_plan *start, *batch, *end;
} solver;

typedef wgnn_status method(solver *v, wgnn_sheaf_solution *out, wgnn_error *err);

static wgnn_status upload_pins(solver *v, wgnn_error *err) {
    const wgnn_sheaf_graph *g = &v->sheaf->graph;
    const size_t words = (size_t)wgnn_ceil_div(g->on_device.state_rows, 32);
    uint32_t *bits = wgnn_alloc(words, sizeof *bits);
    if (!bits) return wgnn_fail_memory(err);
    for (int64_t node = 0; node < g->on_device.nodes && v->desc->pinned; node++)
        for (uint32_t row = g->node_starts[node]; row < g->node_starts[node + 1] && v->desc->pinned[node]; row++)
            bits[row / 32] |= 1U << row % 32;
    const wgnn_status st = wgnn_buffer_upload(v->sheaf->dev, bits, words * sizeof *bits, &v->on_device.pinned, err);
    wgnn_free(bits);
    return st;
}

static wgnn_status floats(const solver *v, int64_t count, wgnn_buffer **out, wgnn_error *err) {
    return wgnn_buffer_create(v->sheaf->dev, (uint64_t)count * 4, out, err);
}

// Submits the plan and waits for the status.
static wgnn_status advance(solver *v, wgnn_plan *plan, wgnn_error *err) {
    wgnn_sheaf_states_changed(v->sheaf);
    v->sheaf->all_dirty = true;
    WGNN_TRY(wgnn_plan_submit(plan, err));
    return wgnn_buffers_read(v->sheaf->dev, &(wgnn_read){v->on_device.status, 0, &v->status, sizeof v->status}, 1, err);
}

static float tolerance_of(const wgnn_sheaf_solve_desc *desc) {
    return desc->tolerance == 0 ? USUAL_TOLERANCE : fmaxf(desc->tolerance, 0);
}

static wgnn_status send_status(solver *v, int64_t usual_iterations, wgnn_error *err) {
    const int64_t most = v->desc->max_iterations ? v->desc->max_iterations : usual_iterations;
    v->status.max_iterations = (float)wgnn_min(most, WGNN_SOLVER_MOST_ITERATIONS);
    v->status.tolerance = tolerance_of(v->desc);
    return wgnn_buffer_upload(v->sheaf->dev, &v->status, sizeof v->status, &v->on_device.status, err);
}

static wgnn_status diffuse(solver *v, wgnn_sheaf_solution *out, wgnn_error *err) {
    wgnn_sheaf *s = v->sheaf;
    float step = v->desc->step;
    if (!isfinite(step) || step < 0)
        return wgnn_fail(err, WGNN_INVALID, "the step is %g, expected a positive one", step);
    if (step == 0 && s->spectral_bound == 0)
        WGNN_TRY(wgnn_sheaf_spectral_bound(s->dev, &s->graph, &s->spectral_bound, err));
    if (step == 0) step = s->spectral_bound > 0 ? (float)fmin(1 / s->spectral_bound, FLT_MAX) : 1;
    out->step = v->status.alpha = step;
    WGNN_TRY(send_status(v, 100, err));
    // The decision to stop comes at the start of one more step.
    for (int i = 0; i < BATCH && (float)i <= v->status.max_iterations; i++)
        WGNN_TRY(wgnn_plan_diffusion_step(v->batch, &v->on_device, v->status.tolerance > 0, err));
    WGNN_TRY(wgnn_plan_finish(v->batch, err));
    while (v->status.stopped == WGNN_SOLVER_RUNNING) WGNN_TRY(advance(v, v->batch, err));
    return WGNN_OK;
}

// Summing a node's terms leaves an error that no change of state can remove. Where the system is singular, conjugate
// gradient would chase it without bound. Over the diagonal, the terms' squares add up to at most the local energy.
static wgnn_status estimate_noise(solver *v, wgnn_error *err) {
    const size_t nodes = (size_t)v->on_device.tables->nodes;
    float *local = wgnn_alloc(nodes, sizeof *local);
    if (!local) return wgnn_fail_memory(err);
    const wgnn_status st = wgnn_sheaf_read(v->sheaf, WGNN_SHEAF_LOCAL_ENERGY, 0, local, nodes, err);
    double sum = 0;
    for (size_t node = 0; node < nodes; node++)
        if (!v->desc->pinned || !v->desc->pinned[node]) sum += local[node];
    v->status.noise = isfinite(sum) ? (float)(sum * FLT_EPSILON * FLT_EPSILON) : 0;
    wgnn_free(local);
    return st;
}

// Leaves the states as they are, and what is to be added to them in `correction`.
static wgnn_status run_conjugate_gradient(solver *v, wgnn_error *err) {
    wgnn_solver *d = &v->on_device;
    const wgnn_sheaf_tables *t = d->tables;
    WGNN_TRY(send_status(v, wgnn_min(wgnn_max(10 * t->state_rows, 1000), 100000), err));
    WGNN_TRY(floats(v, wgnn_sheaf_degree_room(t, false), &d->diagonal, err));
    WGNN_TRY(floats(v, t->state_rows * t->channels, &d->residual, err));
    WGNN_TRY(floats(v, t->state_rows * t->channels, &d->direction, err));
    WGNN_TRY(floats(v, t->state_rows * t->channels, &d->correction, err));
    WGNN_TRY(wgnn_plan_sheaf_diagonal(v->start, t, d->diagonal, err));
    WGNN_TRY(wgnn_plan_conjugate_start(v->start, d, err));
    for (int i = 0; i < BATCH && (float)i < v->status.max_iterations; i++)
        WGNN_TRY(wgnn_plan_conjugate_step(v->batch, d, err));
    WGNN_TRY(wgnn_plan_conjugate_end(v->end, d, err));
    WGNN_TRY(wgnn_plan_finish(v->start, err));
    WGNN_TRY(wgnn_plan_finish(v->batch, err));
    WGNN_TRY(wgnn_plan_finish(v->end, err));

    WGNN_TRY(advance(v, v->start, err));
    while (v->status.stopped == WGNN_SOLVER_RUNNING) WGNN_TRY(advance(v, v->batch, err));
    return WGNN_OK;
}

static wgnn_status apply_correction(solver *v, wgnn_sheaf_solution *out, wgnn_error *err) {
    WGNN_TRY(advance(v, v->end, err));
    out->residual = v->status.first_squares == 0 ? 0 : sqrtf(v->status.squares) / sqrtf(v->status.first_squares);
    return WGNN_OK;
}

static wgnn_status extend(solver *v, wgnn_sheaf_solution *out, wgnn_error *err) {
    WGNN_TRY(estimate_noise(v, err));
    WGNN_TRY(run_conjugate_gradient(v, err));
    return apply_correction(v, out, err);
}

// A smooth error leaves so small a gradient that it hides in the noise, so this goes on to a tenth of that. A singular
// system may never get there, and then the states stay as they were.
static wgnn_status extend_below_noise(solver *v, wgnn_sheaf_solution *out, wgnn_error *err) {
    WGNN_TRY(estimate_noise(v, err));
    v->status.noise /= 100; // It is a sum of squares.
    WGNN_TRY(run_conjugate_gradient(v, err));
    return v->status.stopped == WGNN_SOLVER_CONVERGED ? apply_correction(v, out, err) : WGNN_OK;
}

// Adds one solve to the solution.
static wgnn_status solve(wgnn_sheaf *s, method *how, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                         wgnn_error *err) {
    solver v = {.sheaf = s,
                .desc = desc,
                .on_device = {.tables = &s->graph.on_device, .x = *wgnn_sheaf_buffer(s, WGNN_SHEAF_STATES)}};
    wgnn_solver *d = &v.on_device;
    d->preconditioned = !desc->no_preconditioner;
    wgnn_status st = upload_pins(&v, err);
    if (!st) st = floats(&v, wgnn_sheaf_product_room(d->tables), &d->product, err);
    if (!st) st = wgnn_plan_create(s->dev, &v.start, err);
    if (!st) st = wgnn_plan_create(s->dev, &v.batch, err);
    if (!st) st = wgnn_plan_create(s->dev, &v.end, err);
    if (!st) st = how(&v, out, err);
    wgnn_plan_destroy(v.start);
    wgnn_plan_destroy(v.batch);
    wgnn_plan_destroy(v.end);
    wgnn_buffer *const made[] = {d->status,   d->pinned,    d->product,   d->diagonal,
                                 d->residual, d->direction, d->correction};
    for (size_t i = 0; i < WGNN_COUNT(made); i++) wgnn_buffer_release(made[i]);
    out->iterations += (uint32_t)v.status.iterations;
    out->converged = v.status.stopped == WGNN_SOLVER_CONVERGED;
    out->solves++;
    return st;
}

// Over many iterations the residual that conjugate gradient carries drifts from the true one, and it stops too soon. A
// second solve, from the gradient computed afresh, is a step of iterative refinement.
static wgnn_status extend_and_refine(wgnn_sheaf *s, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                                     wgnn_error *err) {
    enum { ILL_CONDITIONED = 500 }; // Iterations.
    const uint32_t before = out->iterations;
    WGNN_TRY(solve(s, extend, desc, out, err));
    const uint32_t spent = out->iterations - before;
    // At the usual tolerance the residual is mostly the states' rounding, which hides a smooth error far above it.
    const bool strict = tolerance_of(desc) <= USUAL_TOLERANCE;
    const bool drifted = strict || out->residual > 10 * tolerance_of(desc);
    if (!out->converged || !drifted || spent < ILL_CONDITIONED || spent == desc->max_iterations) return WGNN_OK;
    const uint32_t left = desc->max_iterations ? desc->max_iterations - spent : 0;
    wgnn_sheaf_solve_desc rest = *desc;
    wgnn_sheaf_solution second = {0};
    rest.max_iterations = 2 * spent;
    const bool has_time = !left || left > rest.max_iterations;
    if (strict && has_time) WGNN_TRY(solve(s, extend_below_noise, &rest, &second, err));
    rest.max_iterations = left ? left - second.iterations : 0;
    if (!second.converged) WGNN_TRY(solve(s, extend, &rest, &second, err));
    out->iterations += second.iterations;
    out->residual *= second.residual;
    return WGNN_OK;
}

static wgnn_status check_ceiling(float ceiling, wgnn_error *err) {
    if (isfinite(ceiling) && ceiling > 0) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "the ceiling is %g, expected a finite, positive energy", ceiling);
}

// Geman-McClure, made less convex with each round.
wgnn_status wgnn_sheaf_reweight(const float *energies, const uint8_t *trusted, size_t count, float ceiling, double *mu,
                                float *factors, wgnn_error *err) {
    if (!mu || (count && (!energies || !factors)))
        return wgnn_fail(err, WGNN_INVALID, "energies, mu or factors is NULL");
    WGNN_TRY(check_ceiling(ceiling, err));
    double worst = 0;
    for (size_t e = 0; e < count; e++) {
        if (!isfinite(energies[e]) || energies[e] < 0)
            return wgnn_fail(err, WGNN_INVALID, "edge %zu: its energy is %g, so it cannot be reweighted", e,
                             energies[e]);
        if (!trusted || !trusted[e]) worst = fmax(worst, energies[e]);
    }
    *mu = fmax(*mu > 0 && isfinite(*mu) ? *mu / 2 : 2 * worst / ceiling, 1);
    for (size_t e = 0; e < count; e++) {
        const double root = *mu * ceiling / (energies[e] + *mu * ceiling);
        factors[e] = trusted && trusted[e] ? 1 : (float)(root * root);
    }
    return WGNN_OK;
}

static wgnn_status run_rounds(wgnn_sheaf *s, float ceiling, const wgnn_sheaf_solve_desc *d, const float *original,
                              float *weights, wgnn_sheaf_solution *out, wgnn_error *err) {
    const size_t edges = (size_t)s->graph.on_device.edges;
    WGNN_TRY(solve(s, extend, d, out, err));
    for (double mu = 0; mu != 1;) {
        WGNN_TRY(wgnn_sheaf_write(s, WGNN_SHEAF_WEIGHTS, 0, original, edges, err));
        WGNN_TRY(wgnn_sheaf_read(s, WGNN_SHEAF_EDGE_ENERGY, 0, weights, edges, err));
        WGNN_TRY(wgnn_sheaf_reweight(weights, d->trusted, edges, ceiling, &mu, weights, err));
        for (size_t e = 0; e < edges; e++) weights[e] *= original[e];
        WGNN_TRY(wgnn_sheaf_write(s, WGNN_SHEAF_WEIGHTS, 0, weights, edges, err));
        WGNN_TRY(mu == 1 ? extend_and_refine(s, d, out, err) : solve(s, extend, d, out, err));
    }
    if (d->final_weights) memcpy(d->final_weights, weights, edges * sizeof *weights);
    return WGNN_OK;
}

static wgnn_status solve_robustly(wgnn_sheaf *s, float ceiling, const wgnn_sheaf_solve_desc *d,
                                  wgnn_sheaf_solution *out, wgnn_error *err) {
    WGNN_TRY(check_ceiling(ceiling, err));
    const size_t edges = (size_t)s->graph.on_device.edges;
    float *original = wgnn_alloc(edges, 2 * sizeof *original);
    if (!original) return wgnn_fail_memory(err);
    memcpy(original, s->graph.weights, edges * sizeof *original);
    const wgnn_status st = run_rounds(s, ceiling, d, original, original + edges, out, err);
    const wgnn_status restored = wgnn_sheaf_write(s, WGNN_SHEAF_WEIGHTS, 0, original, edges, st ? NULL : err);
    wgnn_free(original);
    return st ? st : restored;
}

typedef enum job { DIFFUSION, EXTENSION, ROBUST_EXTENSION } job;

static wgnn_status lower(wgnn_sheaf *s, job which, float ceiling, const wgnn_sheaf_solve_desc *desc,
                         wgnn_sheaf_solution *out, wgnn_error *err) {
    wgnn_sheaf_solve_desc d = {0};
    wgnn_sheaf_solution solution = {0};
    if (desc) WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    if (!isfinite(d.tolerance)) return wgnn_fail(err, WGNN_INVALID, "the tolerance is not finite");
    switch (which) {
    case DIFFUSION: WGNN_TRY(solve(s, diffuse, &d, &solution, err)); break;
    case EXTENSION: WGNN_TRY(extend_and_refine(s, &d, &solution, err)); break;
    case ROBUST_EXTENSION: WGNN_TRY(solve_robustly(s, ceiling, &d, &solution, err)); break;
    }
    if (!out) return WGNN_OK;
    *out = solution;
    return wgnn_sheaf_read(s, WGNN_SHEAF_ENERGY, 0, &out->energy, 1, err);
}

wgnn_status wgnn_sheaf_diffuse(wgnn_sheaf *sheaf, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                               wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, lower(sheaf, DIFFUSION, 0, desc, out, err), err);
}

wgnn_status wgnn_sheaf_extend(wgnn_sheaf *sheaf, const wgnn_sheaf_solve_desc *desc, wgnn_sheaf_solution *out,
                              wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, lower(sheaf, EXTENSION, 0, desc, out, err), err);
}

wgnn_status wgnn_sheaf_extend_robustly(wgnn_sheaf *sheaf, float ceiling, const wgnn_sheaf_solve_desc *desc,
                                       wgnn_sheaf_solution *out, wgnn_error *err) {
    WGNN_SHEAF_ENTRY(sheaf, lower(sheaf, ROBUST_EXTENSION, ceiling, desc, out, err), err);
}
