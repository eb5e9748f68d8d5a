// What a known-answer check works with: a plan, and tensors that live both on the device and, as float64, on the host.
#ifndef WGNN_SELFTEST_FIXTURE_H
#define WGNN_SELFTEST_FIXTURE_H

#include "kernels/tensor/expr.h"

// The host's values are row-major. A check may change an input's, and fills in those that it expects of an output.
typedef struct wgnn_known {
    wgnn_view view;
    double *at;
} wgnn_known;

// All the inputs share one buffer and all the outputs another, so that making a tensor cannot fail.
typedef struct wgnn_fixture {
    wgnn_device *dev;
    wgnn_plan *plan;
    const char *label; // Optional. Names the outputs that follow, in a message.
    struct wgnn_fixture_side {
        wgnn_buffer *buffer;
        uint8_t *bytes;
        size_t used, count;
        struct wgnn_fixture_tensor {
            wgnn_known known;
            double tolerance;
            char label[48];
        } tensors[64];
    } inputs, outputs;
    double *values;
    size_t values_used;
    uint32_t seed;
} wgnn_fixture;

// Free it after a failure too.
wgnn_status wgnn_fixture_create(wgnn_device *dev, wgnn_fixture **out, wgnn_error *err);
void wgnn_fixture_free(wgnn_fixture *f);

// Floats start as eighths from -1 to 1, whose products and sums are exact, int8 as any of its values, and other
// integers as zeros.
wgnn_known wgnn_fixture_input(wgnn_fixture *f, wgnn_dtype type, wgnn_shape shape);
// Its expected values start as zeros. Once they are rounded to the type, a result may be off by `tolerance` times the
// larger of their size and 1. Where NaN or infinity is expected, nothing else will do.
wgnn_known wgnn_fixture_output(wgnn_fixture *f, wgnn_dtype type, wgnn_shape shape, double tolerance);

// Runs the plan. WGNN_INTERNAL names the first wrong element.
wgnn_status wgnn_fixture_verify(wgnn_fixture *f, wgnn_error *err);

#endif
