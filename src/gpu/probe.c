#include "gpu/probe.h"
#include "gpu/backend.h"
#include "gpu/fast_paths.h"
#include <math.h>

enum { WORDS = 2, BYTES = WORDS * sizeof(uint32_t) };

typedef struct probe {
    const char *shader;
    int groups, threads;
    int runs;
} probe;

// Gives the words that the shader writes, and the shortest run from the host's side. The first run may include earlier
// work and the driver's compiler.
static wgnn_status run(wgnn_device *dev, const probe *how, int64_t iterations, uint32_t *words, double *seconds,
                       wgnn_error *err) {
    wgnn_plan *plan = NULL;
    wgnn_buffer *result = NULL;
    wgnn_status st = wgnn_buffer_create(dev, BYTES, &result, err);
    if (!st) st = wgnn_plan_create(dev, &plan, err);
    if (!st) {
        wgnn_launch l;
        wgnn_launch_begin(&l, how->shader);
        wgnn_launch_param(&l, "iterations", iterations);
        wgnn_launch_buffer(&l, "result", result, 0, BYTES);
        st = wgnn_launch_add(&l, plan, how->groups, how->threads, err);
    }
    if (!st) st = wgnn_plan_finish(plan, err);
    *seconds = INFINITY;
    for (int i = 0; i < how->runs && !st; i++) {
        const double start = wgnn_seconds();
        st = wgnn_plan_submit(plan, err);
        if (!st) st = wgnn_buffers_read(dev, &(wgnn_read){result, 0, words, BYTES}, 1, err);
        *seconds = fmin(*seconds, wgnn_seconds() - start);
    }
    wgnn_plan_destroy(plan);
    wgnn_buffer_release(result);
    return st;
}

wgnn_status wgnn_probe_driver(wgnn_device *dev, wgnn_error *err) {
    enum { ITERATIONS = 70000, LARGEST_SUBGROUP = 64 };
    uint32_t words[WORDS] = {0}, state = 0;
    for (int i = 0; i < ITERATIONS; i++) state = state * 1664525U + 1013904223U;
    WGNN_TRY(run(dev, &(probe){"gpu/driver_probe", 1, LARGEST_SUBGROUP, 1}, ITERATIONS, words, &(double){0}, err));
    const wgnn_adapter *a = &dev->self.caps.adapter;
    if (words[1] != a->subgroup_size * (a->subgroup_size + 1) / 2)
        wgnn_fast_path_switch_off(dev, WGNN_PATH_SUBGROUPS, "not of the size that the driver reports");
    if (words[0] == state) return WGNN_OK;
    return wgnn_fail(err, WGNN_NO_DEVICE,
                     "the driver of %s (%s) cuts long loops short; install a newer Mesa, such as 26", dev->self.name,
                     dev->self.driver);
}

wgnn_status wgnn_probe_speed(wgnn_device *dev, double *speed, wgnn_error *err) {
    enum { OPERATIONS_PER_ITERATION = 32 };
    static const probe how = {"gpu/speed_probe", 2048, 128, 2};
    double seconds = 0;
    *speed = 0;
    for (int64_t iterations = 16; iterations <= 1 << 16 && seconds < 4e-3;
         iterations *= 4) { // Until it dwarfs the round trip.
        WGNN_TRY(run(dev, &how, iterations, (uint32_t[WORDS]){0}, &seconds, err));
        const double operations = (double)iterations * how.groups * how.threads * OPERATIONS_PER_ITERATION;
        if (seconds > 0) *speed = fmax(*speed, operations / seconds);
    }
    return WGNN_OK;
}
