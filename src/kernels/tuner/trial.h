// Timing the choices for an operation on random data of its shapes.
#ifndef WGNN_KERNELS_TUNER_TRIAL_H
#define WGNN_KERNELS_TUNER_TRIAL_H

#include "kernels/tuner/tuner.h"

// Finds the fastest of the choices whose whole output agrees with the first one's. Any other that fails is passed over.
wgnn_status wgnn_trial_run(wgnn_device *dev, const wgnn_tunable *kind, const void *op, const wgnn_choice *choices,
                           size_t count, size_t *winner, wgnn_error *err);

#endif
