// Estimating how long work takes, so that no submission outlasts a desktop's watchdog, which resets the GPU after two
// seconds. The estimates are meant to be several times too long. They decide where work is cut, never a result.
#ifndef WGNN_GPU_BUDGET_H
#define WGNN_GPU_BUDGET_H

#include "gpu/launch.h"

typedef struct wgnn_budget {
    double seconds; // Estimated seconds in one submission. Infinite where there is no watchdog.
    double speed;   // Operations a second that any kernel is taken to reach.
    bool settled;   // Measuring would not tell more.
} wgnn_budget;

typedef struct wgnn_effort {
    double operations; // Of all the threads, with memory traffic counted in.
    double iterations; // That one thread makes in order, which a larger card does not shorten.
} wgnn_effort;

// From what the driver says. Compute units are 0 if it does not say.
wgnn_budget wgnn_budget_guess(const wgnn_caps *caps);
// Announces a plan of this many operations. If a guess is all that would cut it, the device is timed first, once.
wgnn_status wgnn_budget_expect(wgnn_device *dev, double operations, wgnn_error *err);

wgnn_effort wgnn_effort_of(const wgnn_launch *l, double threads);
double wgnn_budget_estimate(const wgnn_budget *budget, wgnn_effort effort);
// Into how many parts to cut work so that each fits the budget: by its workgroups, and along its threads' loops.
double wgnn_budget_slices(const wgnn_budget *budget, double operations);
double wgnn_budget_stages(const wgnn_budget *budget, double iterations);

#endif
