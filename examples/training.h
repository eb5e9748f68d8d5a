// What the two training examples share: tensors, weights with their AdamW state, and stopping at the first error.
#ifndef TRAINING_H
#define TRAINING_H

#include <stdio.h>
#include <stdlib.h>
#include <wgnn/wgnn.h>

static wgnn_error err;
static wgnn_device *dev;
static wgnn_tensor *tensors[128];
static size_t tensor_count;

static void check(wgnn_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", err.message);
    exit(1);
}

// CALL(pool, r, .x = x) is wgnn_pool with WGNN_POOL_DESC(.recording = r, .x = x).
#define CALL(kernel, r, ...)                                                                                           \
    check(wgnn_##kernel(dev, WGNN_DESC(wgnn_##kernel##_desc, .recording = (r), __VA_ARGS__), &err))

// From 0 up to `limit`, and the same on every system.
static int random_below(int limit) {
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)limit);
}

#define TENSOR(...) tensor(WGNN_TENSOR_DESC(__VA_ARGS__))
static wgnn_tensor *tensor(const wgnn_tensor_desc *desc) {
    check(wgnn_tensor_create(dev, desc, &tensors[tensor_count], &err));
    return tensors[tensor_count++];
}

static wgnn_tensor *like(const wgnn_tensor *other) { return tensor(wgnn_tensor_describe(other)); }

// Gives the tensor values that lie within `spread` of `centre`.
static wgnn_tensor *filled(wgnn_tensor *t, float centre, float spread) {
    float *values = malloc(wgnn_tensor_bytes(t));
    if (!values) exit(1);
    for (size_t i = 0; i < wgnn_tensor_bytes(t) / sizeof *values; i++)
        values[i] = centre + spread * (float)(random_below(2001) - 1000) / 1000;
    check(wgnn_tensor_upload(t, values, wgnn_tensor_bytes(t), &err));
    free(values);
    return t;
}

// A tensor and its gradient.
typedef struct variable {
    wgnn_tensor *value, *gradient;
} variable;

static variable with_gradient(wgnn_tensor *value) { return (variable){value, like(value)}; }

// What changes between the replays of a step, beside the batch.
typedef struct progress {
    wgnn_tensor *step, *schedule;
} progress;

static void record_adamw(wgnn_recording *r, variable w, progress p, float learning_rate) {
    wgnn_tensor *first = filled(like(w.value), 0, 0), *second = filled(like(w.value), 0, 0);
    CALL(adamw, r, .w = w.value, .dw = w.gradient, .first_moment = first, .second_moment = second, .step = p.step,
         .schedule = p.schedule, .learning_rate = learning_rate, .weight_decay = 0.01F);
}

// Steps count from 1, and the learning rate falls to zero in a straight line.
static void take_step(wgnn_recording *r, progress p, int32_t step, int steps) {
    const float left = 1 - (float)(step - 1) / (float)steps;
    check(wgnn_tensor_upload(p.step, &step, sizeof step, &err));
    check(wgnn_tensor_upload(p.schedule, &left, sizeof left, &err));
    check(wgnn_recording_replay(r, &err));
}

// The items whose highest score is that of their label.
static int count_right(const float *scores, const int32_t *labels, int items, int classes) {
    int right = 0;
    for (int i = 0; i < items; i++, scores += classes) {
        int best = 0;
        for (int c = 1; c < classes; c++) best = scores[c] > scores[best] ? c : best;
        right += best == labels[i];
    }
    return right;
}

static void close_device(void) {
    while (tensor_count) wgnn_tensor_free(tensors[--tensor_count]);
    wgnn_device_close(dev);
}

#endif
