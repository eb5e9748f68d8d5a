// Trains a small CNN on handwritten digits of 8 by 8 pixels, and tests it on every fifth, which it never trains on.
// A whole step is one recording: the forward pass, the loss, the backward pass and AdamW.
//
//     train_cnn digits.csv
//
// A line of the file has 64 values from 0 to 16 and then the digit, as in scikit-learn's datasets/data/digits.csv.gz.
#include "training.h"

enum { PIXELS = 64, CLASSES = 10, BATCH = 40, EPOCHS = 8, MOST_DIGITS = 4000 };

typedef struct digits {
    float pixels[MOST_DIGITS][PIXELS];
    int32_t labels[MOST_DIGITS];
    int count;
} digits;

static digits training, held_out;

static void read_digits(const char *path) {
    FILE *file = fopen(path, "r");
    char line[512];
    for (int i = 0; file && i < MOST_DIGITS && fgets(line, sizeof line, file); i++) {
        digits *set = i % 5 ? &training : &held_out;
        char *at = line;
        for (int pixel = 0; pixel < PIXELS; pixel++, at += *at == ',')
            set->pixels[set->count][pixel] = strtof(at, &at) / 16;
        set->labels[set->count++] = (int32_t)strtol(at, NULL, 10);
    }
    if (file) fclose(file);
}

// x -> convolution -> batch norm and ReLU -> max pooling -> convolution and ReLU -> dropout -> linear layer
typedef struct network {
    progress progress;
    wgnn_tensor *x, *labels, *loss, *mean, *variance;
    variable w1, scale, shift, w2, bias2, w3, bias3;
    variable sums, normalised, pooled, features, flat, scores;
} network;

static network make_network(void) {
    network n = {.x = TENSOR(.rank = 4, .dim = {BATCH, 1, 8, 8}),
                 .labels = TENSOR(.type = WGNN_I32, .rank = 1, .dim = {BATCH}),
                 .progress = {.step = TENSOR(.type = WGNN_I32), .schedule = TENSOR(.rank = 0)},
                 .loss = TENSOR(.rank = 0)};
    n.mean = filled(TENSOR(.rank = 1, .dim = {16}), 0, 0);
    n.variance = filled(like(n.mean), 1, 0);
    n.w1 = with_gradient(filled(TENSOR(.rank = 4, .dim = {16, 1, 3, 3}), 0, 0.3F));
    n.scale = with_gradient(filled(like(n.mean), 1, 0));
    n.shift = with_gradient(filled(like(n.mean), 0, 0));
    n.w2 = with_gradient(filled(TENSOR(.rank = 4, .dim = {32, 16, 3, 3}), 0, 0.1F));
    n.bias2 = with_gradient(filled(TENSOR(.rank = 1, .dim = {32}), 0, 0));
    n.w3 = with_gradient(filled(TENSOR(.rank = 2, .dim = {512, CLASSES}), 0, 0.05F));
    n.bias3 = with_gradient(filled(TENSOR(.rank = 1, .dim = {CLASSES}), 0, 0));
    n.sums = with_gradient(TENSOR(.layout = WGNN_LAYOUT_NHWC, .rank = 4, .dim = {BATCH, 16, 8, 8}));
    n.normalised = with_gradient(like(n.sums.value));
    n.pooled = with_gradient(TENSOR(.layout = WGNN_LAYOUT_NHWC, .rank = 4, .dim = {BATCH, 16, 4, 4}));
    n.features = with_gradient(TENSOR(.layout = WGNN_LAYOUT_NHWC, .rank = 4, .dim = {BATCH, 32, 4, 4}));
    n.flat.value = TENSOR(.storage = n.features.value, .rank = 2, .dim = {BATCH, 512});
    n.flat.gradient = TENSOR(.storage = n.features.gradient, .rank = 2, .dim = {BATCH, 512});
    n.scores = with_gradient(TENSOR(.rank = 2, .dim = {BATCH, CLASSES}));
    return n;
}

// The same call serves the forward pass and the gradient.
static void dropout(const network *n, wgnn_recording *r, wgnn_tensor *t) {
    CALL(dropout, r, .x = t, .y = t, .step = n->progress.step, .probability = 0.25F);
}

// With a recording this is for training. Without one it runs at once, as inference.
static void forward(const network *n, wgnn_recording *r) {
    CALL(conv, r, .x = n->x, .w = n->w1.value, .y = n->sums.value, .padding = WGNN_PADDING_SAME_UPPER);
    CALL(batch_norm, r, .x = n->sums.value, .scale = n->scale.value, .shift = n->shift.value, .running_mean = n->mean,
         .running_variance = n->variance, .y = n->normalised.value, .training = r != NULL,
         .activation = WGNN_ACTIVATION_RELU);
    CALL(pool, r, .x = n->normalised.value, .y = n->pooled.value, .kernel = {2, 2});
    CALL(conv, r, .x = n->pooled.value, .w = n->w2.value, .bias = n->bias2.value, .y = n->features.value,
         .padding = WGNN_PADDING_SAME_UPPER, .activation = WGNN_ACTIVATION_RELU);
    if (r) dropout(n, r, n->flat.value);
    CALL(gemm, r, .a = n->flat.value, .b = n->w3.value, .bias = n->bias3.value, .y = n->scores.value);
}

static void backward(const network *n, wgnn_recording *r) {
    CALL(cross_entropy, r, .x = n->scores.value, .labels = n->labels, .loss = n->loss, .dx = n->scores.gradient);
    CALL(gemm_backward, r, .a = n->flat.value, .b = n->w3.value, .dy = n->scores.gradient, .da = n->flat.gradient,
         .db = n->w3.gradient, .dbias = n->bias3.gradient);
    dropout(n, r, n->flat.gradient);
    CALL(activate_backward, r, .x = n->flat.value, .dy = n->flat.gradient, .dx = n->flat.gradient,
         .activation = WGNN_ACTIVATION_RELU);
    CALL(conv_backward, r, .x = n->pooled.value, .w = n->w2.value, .dy = n->features.gradient, .dx = n->pooled.gradient,
         .dw = n->w2.gradient, .dbias = n->bias2.gradient, .padding = WGNN_PADDING_SAME_UPPER);
    CALL(pool_backward, r, .x = n->normalised.value, .dy = n->pooled.gradient, .dx = n->normalised.gradient,
         .kernel = {2, 2});
    CALL(batch_norm_backward, r, .x = n->sums.value, .scale = n->scale.value, .shift = n->shift.value,
         .dy = n->normalised.gradient, .dx = n->sums.gradient, .dscale = n->scale.gradient, .dshift = n->shift.gradient,
         .training = 1, .activation = WGNN_ACTIVATION_RELU);
    CALL(conv_backward, r, .x = n->x, .dy = n->sums.gradient, .dw = n->w1.gradient, .padding = WGNN_PADDING_SAME_UPPER);
}

static void upload_random_batch(const network *n) {
    float pixels[BATCH][PIXELS];
    int32_t labels[BATCH];
    for (int i = 0; i < BATCH; i++) {
        const int chosen = random_below(training.count);
        for (int pixel = 0; pixel < PIXELS; pixel++) pixels[i][pixel] = training.pixels[chosen][pixel];
        labels[i] = training.labels[chosen];
    }
    check(wgnn_tensor_upload(n->x, pixels, sizeof pixels, &err));
    check(wgnn_tensor_upload(n->labels, labels, sizeof labels, &err));
}

static int test(const network *n) {
    int right = 0;
    for (int first = 0; first < held_out.count; first += BATCH) {
        float scores[BATCH * CLASSES];
        const int left = held_out.count - first;
        check(wgnn_tensor_upload(n->x, &held_out.pixels[first], wgnn_tensor_bytes(n->x), &err));
        forward(n, NULL);
        check(wgnn_tensor_download(n->scores.value, scores, sizeof scores, &err));
        right += count_right(scores, held_out.labels + first, left < BATCH ? left : BATCH, CLASSES);
    }
    return right;
}

int main(int argc, char **argv) {
    if (argc == 2) read_digits(argv[1]);
    if (training.count < BATCH) {
        fprintf(stderr, "usage: train_cnn digits.csv, a readable file of at least 50 digits\n");
        return 2;
    }
    check(wgnn_device_open(NULL, &dev, &err));
    const network n = make_network();
    wgnn_recording *recording = NULL;
    check(wgnn_recording_create(dev, &recording, &err));
    forward(&n, recording);
    backward(&n, recording);
    const variable weights[] = {n.w1, n.scale, n.shift, n.w2, n.bias2, n.w3, n.bias3};
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++)
        record_adamw(recording, weights[i], n.progress, 0.01F);

    const int steps_in_epoch = training.count / BATCH;
    for (int32_t step = 1; step <= EPOCHS * steps_in_epoch; step++) {
        upload_random_batch(&n);
        take_step(recording, n.progress, step, EPOCHS * steps_in_epoch);
        if (step % steps_in_epoch) continue;
        float loss = 0;
        check(wgnn_tensor_download(n.loss, &loss, sizeof loss, &err));
        printf("epoch %d: loss %.6f, %d of %d held-out digits right\n", (int)step / steps_in_epoch, (double)loss,
               test(&n), held_out.count);
        fflush(stdout);
    }
    wgnn_recording_free(recording);
    close_device();
    return 0;
}
