#include "gpu/pace.h"
#include "gpu/backend.h"
#include "gpu/probe.h"
#include <math.h>

static const double budget_seconds = 0.5;
static const double dispatch_seconds = 20e-6, trip_seconds = 0.25e-6;
// Low guesses for one compute unit, for an old discrete card, and for an old integrated one.
static const double unit_speed = 25e9, discrete_speed = 60e9, weakest_speed = 20e9;
// Kernels are taken to reach this share of the speed of pure arithmetic.
static const double share_of_peak = 0.125;
// What a byte and a trip count as, in operations. Every thread is taken to make some trips.
enum { BYTE = 16, TRIP = 32, LEAST_TRIPS = 16 };

wgnn_pace wgnn_pace_guess(const wgnn_caps *caps) {
    const wgnn_adapter_kind kind = caps->adapter.kind;
    if (kind == WGNN_ADAPTER_SOFTWARE) return (wgnn_pace){INFINITY, weakest_speed, true};
    const double unit = caps->adapter.matrix_m ? 2 * unit_speed : unit_speed; // Only recent cards have matrix units.
    if (caps->compute_units) return (wgnn_pace){budget_seconds, caps->compute_units * unit, true};
    return (wgnn_pace){budget_seconds, kind == WGNN_ADAPTER_DISCRETE ? discrete_speed : weakest_speed, false};
}

wgnn_status wgnn_pace_expect(wgnn_device *dev, double operations, wgnn_error *err) {
    wgnn_pace *pace = &dev->pace;
    if (pace->settled || wgnn_pace_slices(pace, operations) <= 1) return WGNN_OK;
    pace->settled = true; // The probe is a plan too.
    double peak = 0;
    const wgnn_status st = wgnn_probe_speed(dev, &peak, err);
    pace->speed = fmax(pace->speed, share_of_peak * peak);
    pace->settled = !st;
    return st;
}

wgnn_effort wgnn_effort_of(const wgnn_launch *l, double threads) {
    return (wgnn_effort){fmax(l->flops + BYTE * l->bytes, threads * TRIP * fmax(l->trips, LEAST_TRIPS)), l->trips};
}

double wgnn_pace_seconds(const wgnn_pace *pace, wgnn_effort effort) {
    return dispatch_seconds + fmax(effort.operations / pace->speed, effort.trips * trip_seconds);
}

double wgnn_pace_slices(const wgnn_pace *pace, double operations) {
    return fmax(ceil(operations / pace->speed / pace->budget), 1);
}

double wgnn_pace_stages(const wgnn_pace *pace, double trips) {
    return fmax(ceil(trips * trip_seconds / pace->budget), 1);
}
