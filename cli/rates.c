// Each rate is that of the largest square, up to a limit, that the device gets through in good time.
#include "rates.h"
#include "system.h"
#include <math.h>
#include <stdlib.h>

typedef struct square_job {
    wgnn_device *dev;
    wgnn_tensor *x, *y;
    bool multiplies;
} square_job;

static wgnn_status call(const square_job *job, wgnn_error *err) {
    if (job->multiplies) return wgnn_gemm(job->dev, WGNN_GEMM_DESC(.a = job->x, .b = job->x, .y = job->y), err);
    return wgnn_activate(job->dev, WGNN_ACTIVATE_DESC(.x = job->x, .y = job->y), err);
}

// The least time of a call, among batches that grow until they hide the round trip.
static wgnn_status time_calls(const square_job *job, double budget, double *seconds, wgnn_error *err) {
    TRY(call(job, err)); // This one compiles.
    TRY(wgnn_device_wait(job->dev, err));
    *seconds = INFINITY;
    const double end = process_seconds() + budget;
    int calls = 1;
    do {
        const double start = process_seconds();
        for (int i = 0; i < calls; i++) TRY(call(job, err));
        TRY(wgnn_device_wait(job->dev, err));
        *seconds = fmin(*seconds, (process_seconds() - start) / calls);
        if (*seconds * calls < 0.005) calls *= 2;
    } while (process_seconds() < end);
    return WGNN_OK;
}

// Zeros would flatter a GPU, which draws less power on them and may compress them.
static void *random_floats(wgnn_dtype type, size_t count) {
    const size_t size = wgnn_dtype_size(type);
    unsigned char *bytes = malloc(count * size);
    uint32_t state = 1;
    for (size_t i = 0; bytes && i < count * size; i++) {
        state = state * 1664525U + 1013904223U;
        const bool holds_exponent = i % size == size - 1;
        bytes[i] = (unsigned char)(holds_exponent ? (state >> 24 & 0x83) | 0x38 : state >> 24);
    }
    return bytes;
}

static wgnn_status time_square(square_job job, wgnn_dtype type, int64_t side, double budget, double *seconds,
                               wgnn_error *err) {
    wgnn_tensor_desc *desc = WGNN_TENSOR_DESC(.type = type, .rank = 2, .dim = {side, side});
    void *values = random_floats(type, (size_t)(side * side));
    if (!values) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    wgnn_status st = wgnn_tensor_create(job.dev, desc, &job.y, err);
    desc->data = values;
    if (!st) st = wgnn_tensor_create(job.dev, desc, &job.x, err);
    if (!st) st = time_calls(&job, budget, seconds, err);
    free(values);
    wgnn_tensor_free(job.x);
    wgnn_tensor_free(job.y);
    return st;
}

static wgnn_status measure(square_job job, wgnn_dtype type, double *rate, wgnn_error *err) {
    const wgnn_adapter *a = wgnn_device_adapter(job.dev);
    const bool software = a->kind == WGNN_ADAPTER_SOFTWARE;
    int64_t side = job.multiplies ? 1024 : 4096;
    if (software) side /= 4;
    double seconds;
    TRY(time_square(job, type, side, software ? 0.05 : 0.3, &seconds, err)); // Long enough for the clocks to rise.
    // A fast card needs more work to fill it, and more bytes than its cache holds.
    const int64_t larger = job.multiplies ? 4096 : 8192;
    const bool fits = (uint64_t)(larger * larger) * wgnn_dtype_size(type) <= a->max_tensor_bytes;
    if (!software && seconds < 1e-3 && fits) TRY(time_square(job, type, side = larger, 0.2, &seconds, err));
    *rate = 2.0 * (double)(side * side) * (double)(job.multiplies ? side : (int64_t)wgnn_dtype_size(type)) / seconds;
    return WGNN_OK;
}

wgnn_status measure_bandwidth(wgnn_device *dev, double *rate, wgnn_error *err) {
    return measure((square_job){.dev = dev}, WGNN_F32, rate, err);
}

wgnn_status measure_gemm(wgnn_device *dev, wgnn_dtype type, double *rate, wgnn_error *err) {
    return measure((square_job){.dev = dev, .multiplies = true}, type, rate, err);
}
