// Trains an LSTM to say, at each step of a random sequence, which symbol it saw three steps before. Every batch is new.
// A whole step is one recording: the forward pass, the loss, backpropagation through time and AdamW.
#include "training.h"

enum {
    TIME = 12,
    BATCH = 16,
    ITEMS = TIME * BATCH,
    SYMBOLS = 8,
    DELAY = 3,
    HIDDEN = 32,
    GATES = 4 * HIDDEN,
    STEPS = 400
};

// x -> LSTM -> linear layer
typedef struct network {
    progress progress;
    wgnn_tensor *x, *labels, *loss;
    variable input_weights, hidden_weights, bias, output_weights;
    variable states, rows, scores;
} network;

static network make_network(void) {
    network n = {.x = TENSOR(.rank = 3, .dim = {TIME, BATCH, SYMBOLS}),
                 .labels = TENSOR(.type = WGNN_I32, .rank = 1, .dim = {ITEMS}),
                 .progress = {.step = TENSOR(.type = WGNN_I32), .schedule = TENSOR(.rank = 0)},
                 .loss = TENSOR(.rank = 0)};
    n.input_weights = with_gradient(filled(TENSOR(.rank = 2, .dim = {GATES, SYMBOLS}), 0, 0.5F));
    n.hidden_weights = with_gradient(filled(TENSOR(.rank = 2, .dim = {GATES, HIDDEN}), 0, 0.2F));
    n.bias = with_gradient(filled(TENSOR(.rank = 1, .dim = {GATES}), 0, 0));
    n.output_weights = with_gradient(filled(TENSOR(.rank = 2, .dim = {HIDDEN, SYMBOLS}), 0, 0.2F));
    n.states = with_gradient(TENSOR(.rank = 3, .dim = {TIME, BATCH, HIDDEN}));
    n.rows.value = TENSOR(.storage = n.states.value, .rank = 2, .dim = {ITEMS, HIDDEN});
    n.rows.gradient = TENSOR(.storage = n.states.gradient, .rank = 2, .dim = {ITEMS, HIDDEN});
    n.scores = with_gradient(TENSOR(.rank = 2, .dim = {ITEMS, SYMBOLS}));
    return n;
}

static void record_step(const network *n, wgnn_recording *r) {
    CALL(rnn, r, .x = n->x, .input_weights = {n->input_weights.value}, .hidden_weights = {n->hidden_weights.value},
         .input_bias = {n->bias.value}, .y = n->states.value, .cell = WGNN_CELL_LSTM);
    CALL(gemm, r, .a = n->rows.value, .b = n->output_weights.value, .y = n->scores.value);
    CALL(cross_entropy, r, .x = n->scores.value, .labels = n->labels, .loss = n->loss, .dx = n->scores.gradient);
    CALL(gemm_backward, r, .a = n->rows.value, .b = n->output_weights.value, .dy = n->scores.gradient,
         .da = n->rows.gradient, .db = n->output_weights.gradient);
    CALL(rnn_backward, r, .x = n->x, .input_weights = {n->input_weights.value},
         .hidden_weights = {n->hidden_weights.value}, .input_bias = {n->bias.value}, .dy = n->states.gradient,
         .dinput_weights = {n->input_weights.gradient}, .dhidden_weights = {n->hidden_weights.gradient},
         .dinput_bias = {n->bias.gradient}, .cell = WGNN_CELL_LSTM);
    const variable weights[] = {n->input_weights, n->hidden_weights, n->bias, n->output_weights};
    for (size_t i = 0; i < sizeof weights / sizeof *weights; i++) record_adamw(r, weights[i], n->progress, 0.05F);
}

// The first steps have nothing to recall, and a label of -1 leaves them out of the loss.
static void upload_batch(const network *n, int32_t *labels) {
    float x[ITEMS][SYMBOLS] = {0};
    int32_t symbols[ITEMS];
    for (int i = 0; i < ITEMS; i++) {
        symbols[i] = random_below(SYMBOLS);
        x[i][symbols[i]] = 1;
        labels[i] = i < DELAY * BATCH ? -1 : symbols[i - DELAY * BATCH];
    }
    check(wgnn_tensor_upload(n->x, x, sizeof x, &err));
    check(wgnn_tensor_upload(n->labels, labels, ITEMS * sizeof *labels, &err));
}

int main(void) {
    check(wgnn_device_open(NULL, &dev, &err));
    const network n = make_network();
    wgnn_recording *recording = NULL;
    check(wgnn_recording_create(dev, &recording, &err));
    record_step(&n, recording);

    for (int32_t step = 1; step <= STEPS; step++) {
        int32_t labels[ITEMS];
        upload_batch(&n, labels);
        take_step(recording, n.progress, step, STEPS);
        if (step % 50) continue;
        float loss = 0, scores[ITEMS * SYMBOLS];
        check(wgnn_tensor_download(n.loss, &loss, sizeof loss, &err));
        check(wgnn_tensor_download(n.scores.value, scores, sizeof scores, &err));
        printf("step %d: loss %.6f, %d of %d symbols right\n", (int)step, (double)loss,
               count_right(scores, labels, ITEMS, SYMBOLS), ITEMS - DELAY * BATCH);
        fflush(stdout);
    }
    wgnn_recording_free(recording);
    close_device();
    return 0;
}
