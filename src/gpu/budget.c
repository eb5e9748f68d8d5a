#include "gpu/budget.h"
#include "gpu/backend.h"
#include "gpu/probe.h"
#include <math.h>

static const double budget_seconds = 0.5;
static const double dispatch_seconds = 20e-6, iteration_seconds = 0.25e-6;
// Low guesses for one compute unit, for an old discrete card, and for an old integrated one.
static const double unit_speed = 25e9, discrete_speed = 60e9, weakest_speed = 20e9;
// Kernels are taken to reach this share of the speed of pure arithmetic.
static const double share_of_peak = 0.125;
// What a byte and an iteration count as, in operations. Every thread is taken to make some iterations.
enum { BYTE = 16, ITERATION = 32, LEAST_ITERATIONS = 16 };

wgnn_budget wgnn_budget_guess(const wgnn_caps *caps) {
    const wgnn_adapter_kind kind = caps->adapter.kind;
    if (kind == WGNN_ADAPTER_SOFTWARE) return (wgnn_budget){INFINITY, weakest_speed, true};
    const double unit = caps->adapter.matrix_m ? 2 * unit_speed : unit_speed; // Only recent cards have tensor cores.
    if (caps->compute_units) return (wgnn_budget){budget_seconds, caps->compute_units * unit, true};
    return (wgnn_budget){budget_seconds, kind == WGNN_ADAPTER_DISCRETE ? discrete_speed : weakest_speed, false};
}

wgnn_status wgnn_budget_expect(wgnn_device *dev, double operations, wgnn_error *err) {
    wgnn_budget *budget = &dev->budget;
    if (budget->settled || wgnn_budget_slices(budget, operations) <= 1) return WGNN_OK;
    budget->settled = true; // The probe is a plan too.
    double peak = 0;
    const wgnn_status st = wgnn_probe_speed(dev, &peak, err);
    budget->speed = fmax(budget->speed, share_of_peak * peak);
    budget->settled = !st;
    return st;
}

wgnn_effort wgnn_effort_of(const wgnn_launch *l, double threads) {
    return (wgnn_effort){fmax(l->flops + BYTE * l->bytes, threads * ITERATION * fmax(l->iterations, LEAST_ITERATIONS)),
                         l->iterations};
}

double wgnn_budget_estimate(const wgnn_budget *budget, wgnn_effort effort) {
    return dispatch_seconds + fmax(effort.operations / budget->speed, effort.iterations * iteration_seconds);
}

double wgnn_budget_slices(const wgnn_budget *budget, double operations) {
    return fmax(ceil(operations / budget->speed / budget->seconds), 1);
}

double wgnn_budget_stages(const wgnn_budget *budget, double iterations) {
    return fmax(ceil(iterations * iteration_seconds / budget->seconds), 1);
}
