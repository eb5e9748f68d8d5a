// The recurrent kernels against a float64 oracle.
#include "gpu/backend.h"
#include "kernels/rnn/rnn.h"
#include "support/harness.h"
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    ONNX_ORDER = 1 << 0,
    NO_INPUT_BIAS = 1 << 1,
    NO_INITIAL = 1 << 2,
    NO_FINAL = 1 << 3,
    REVERSE = 1 << 4,
    BOTH_WAYS = 1 << 5,
    BATCH_FIRST = 1 << 6, // With transposed weights too.
    COUPLED = 1 << 7,
    CONSTANT = 1 << 8,
    FREE_OPTIONS = (1 << 9) - 1, // Those above need no other recurrent shader.
    NO_HIDDEN_BIAS = 1 << 9,
    NO_OUTPUT = 1 << 10,
    LENGTHS = 1 << 11,
    PEEPHOLES = 1 << 12,
    CLIP = 1 << 13,
    HALF = 1 << 14,
    NORMALIZE = 1 << 15,
    HUGE_INPUT = 1 << 16,
    IN_PLACE = 1 << 17,
};

typedef struct rnn_case {
    wgnn_recurrence cell;
    int64_t steps, batch, features, size;
    unsigned options;
} rnn_case;

typedef struct layer {
    rnn_case c;
    wgnn_rnn_op op;
    int64_t gates, directions;
    test_tensor input[2], hidden[2], input_bias[2], hidden_bias[2], peephole[2];
    test_tensor x, lengths, h0, c0, y, hn, cn, scale, shift;
} layer;

static test_tensor make(const rnn_case *c, bool wanted, wgnn_shape shape, double range) {
    if (!wanted) return (test_tensor){0};
    const wgnn_dtype type = c->options & HALF && test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32;
    test_tensor t = test_input(type, shape, WGNN_ROW_MAJOR, -range, range);
    if (c->options & BATCH_FIRST && shape.rank > 1) {
        t.view.stride[0] = t.view.stride[1];
        t.view.stride[1] = t.view.stride[0] * shape.dim[0];
        test_upload(&t);
    }
    return t;
}

static void make_pass(layer *l, int d) {
    const rnn_case *c = &l->c;
    const int64_t rows = l->gates * c->size;
    const double range = 1 / sqrt((double)c->size);
    l->input[d] = make(c, true, WGNN_SHAPE(rows, c->features), 2 / sqrt((double)c->features + 1));
    l->hidden[d] = make(c, true, WGNN_SHAPE(rows, c->size), range);
    l->input_bias[d] = make(c, !(c->options & NO_INPUT_BIAS), WGNN_SHAPE(rows), 0.5);
    l->hidden_bias[d] = make(c, !(c->options & NO_HIDDEN_BIAS), WGNN_SHAPE(rows), 0.5);
    l->peephole[d] = make(c, c->options & PEEPHOLES, WGNN_SHAPE(3 * c->size), 0.5);
    if (c->options & CONSTANT) wgnn_buffer_freeze(l->input[d].view.buffer);
    if (c->options & CONSTANT) wgnn_buffer_freeze(l->hidden[d].view.buffer);
    l->op.passes[d] = (wgnn_rnn_pass){l->input[d].view,       l->hidden[d].view,   l->input_bias[d].view,
                                      l->hidden_bias[d].view, l->peephole[d].view, d != !!(c->options & REVERSE)};
}

static void make_lengths(layer *l) {
    const rnn_case *c = &l->c;
    l->lengths = test_input(WGNN_I32, WGNN_SHAPE(c->batch), WGNN_ROW_MAJOR, 0, (double)c->steps + 1);
    const double edges[] = {(double)c->steps - 1, 0, (double)c->steps + 5, -3};
    for (int64_t b = 0; b < l->lengths.count && b < (int64_t)WGNN_COUNT(edges); b++) l->lengths.values[b] = edges[b];
    test_upload(&l->lengths);
}

static void make_layer(layer *l, const rnn_case *c) {
    const unsigned o = c->options;
    const bool lstm = c->cell == WGNN_RECUR_LSTM;
    *l = (layer){.c = *c, .directions = o & BOTH_WAYS ? 2 : 1, .gates = c->cell >= WGNN_RECUR_TANH ? 1 : 3 + lstm};
    const wgnn_shape state = WGNN_SHAPE(l->directions, c->batch, c->size);
    l->x = make(c, true, WGNN_SHAPE(c->steps, c->batch, c->features), o & HUGE_INPUT ? 1e4 : 1);
    l->h0 = make(c, !(o & NO_INITIAL), state, 1);
    l->c0 = make(c, lstm && !(o & NO_INITIAL), state, 2);
    l->y = make(c, !(o & NO_OUTPUT), WGNN_SHAPE(c->steps, c->batch, l->directions, c->size), NAN);
    l->hn = o & IN_PLACE ? l->h0 : make(c, !(o & NO_FINAL), state, NAN);
    l->cn = o & IN_PLACE ? l->c0 : make(c, lstm && !(o & NO_FINAL), state, NAN);
    l->scale = make(c, o & NORMALIZE, WGNN_SHAPE(l->directions * c->size), 1);
    l->shift = make(c, o & NORMALIZE, WGNN_SHAPE(l->directions * c->size), 1);
    if (o & LENGTHS) make_lengths(l);
    l->op = (wgnn_rnn_op){.cell = c->cell,
                          .onnx_order = o & ONNX_ORDER,
                          .coupled = lstm && o & COUPLED,
                          .clip = o & CLIP ? 0.75F : 0,
                          .directions = (int)l->directions,
                          .x = l->x.view,
                          .lengths = l->lengths.view,
                          .initial_h = l->h0.view,
                          .initial_c = l->c0.view,
                          .y = l->y.view,
                          .final_h = l->hn.view,
                          .final_c = l->cn.view,
                          .normalize = o & NORMALIZE,
                          .epsilon = 0x1p-10F,
                          .scale = l->scale.view,
                          .shift = l->shift.view};
    for (int d = 0; d < l->directions; d++) make_pass(l, d);
}

static double at(const test_tensor *t, int64_t index) { return t->values ? t->values[index] : 0; }

// Row `row` of w v + bias.
static double affine(const test_tensor *w, const test_tensor *bias, int64_t row, const double *v) {
    const int64_t count = w->view.shape.dim[1];
    double sum = at(bias, row);
    for (int64_t k = 0; k < count; k++) sum += at(w, row * count + k) * v[k];
    return sum;
}

static double clipped(const layer *l, double x) { return l->op.clip > 0 ? fmin(fmax(x, -l->op.clip), l->op.clip) : x; }

static double sigmoid(const layer *l, double x) { return 1 / (1 + exp(-clipped(l, x))); }

// The row of the weights for a gate, by its letter.
static int64_t row_of(const layer *l, char gate, int64_t unit) {
    const char *order = l->gates == 4 ? "ifgo" : "rzn";
    if (l->op.onnx_order) order = l->gates == 4 ? "iofg" : "zrn";
    return l->gates == 1 ? unit : (strchr(order, gate) - order) * l->c.size + unit;
}

static double both(const layer *l, int d, char gate, int64_t unit, const double *x, const double *h) {
    const int64_t row = row_of(l, gate, unit);
    return affine(&l->input[d], &l->input_bias[d], row, x) + affine(&l->hidden[d], &l->hidden_bias[d], row, h);
}

// `reset` holds r h.
static double next_h(const layer *l, int d, int64_t j, const double *x, const double *h, const double *reset,
                     double *c) {
    const wgnn_recurrence cell = l->c.cell;
    if (cell == WGNN_RECUR_TANH) return tanh(clipped(l, both(l, d, 0, j, x, h)));
    if (cell == WGNN_RECUR_RELU) return fmax(clipped(l, both(l, d, 0, j, x, h)), 0);
    if (cell == WGNN_RECUR_LSTM) {
        const test_tensor *p = &l->peephole[d];
        const double i = sigmoid(l, both(l, d, 'i', j, x, h) + at(p, j) * *c);
        const double f = l->op.coupled ? 1 - i : sigmoid(l, both(l, d, 'f', j, x, h) + at(p, 2 * l->c.size + j) * *c);
        *c = f * *c + i * tanh(clipped(l, both(l, d, 'g', j, x, h)));
        return sigmoid(l, both(l, d, 'o', j, x, h) + at(p, l->c.size + j) * *c) * tanh(*c);
    }
    const int64_t row = row_of(l, 'n', j);
    const double z = sigmoid(l, both(l, d, 'z', j, x, h)), r = sigmoid(l, both(l, d, 'r', j, x, h));
    const double n = cell == WGNN_RECUR_GRU_RESET_FIRST ? both(l, d, 'n', j, x, reset)
                                                        : affine(&l->input[d], &l->input_bias[d], row, x) +
                                                              r * affine(&l->hidden[d], &l->hidden_bias[d], row, h);
    return (1 - z) * tanh(clipped(l, n)) + z * h[j];
}

static int64_t length_of(const layer *l, int64_t b) {
    return l->lengths.values ? wgnn_max(wgnn_min((int64_t)l->lengths.values[b], l->c.steps), 0) : l->c.steps;
}

static void run_sequence(const layer *l, int d, int64_t b, double *y, double *hn, double *cn) {
    const int64_t size = l->c.size, first = (d * l->c.batch + b) * size, length = length_of(l, b);
    double *h = hn + first, *c = cn + first, *reset = test_doubles(size);
    for (int64_t j = 0; j < size; j++) {
        h[j] = at(&l->h0, first + j);
        c[j] = at(&l->c0, first + j);
    }
    for (int64_t i = 0; i < length; i++) {
        const int64_t row = (l->op.passes[d].reverse ? length - 1 - i : i) * l->c.batch + b;
        const double *x = l->x.values + row * l->c.features;
        double *out = y + (row * l->directions + d) * size;
        for (int64_t j = 0; j < size && l->gates == 3; j++) reset[j] = sigmoid(l, both(l, d, 'r', j, x, h)) * h[j];
        for (int64_t j = 0; j < size; j++) out[j] = next_h(l, d, j, x, h, reset, &c[j]);
        memcpy(h, out, (size_t)size * sizeof *h);
    }
}

static void normalize(const layer *l, double *y) {
    const int64_t width = l->directions * l->c.size;
    for (int64_t row = 0; row < l->c.steps * l->c.batch; row++, y += width) {
        if (row / l->c.batch >= length_of(l, row % l->c.batch)) continue;
        double mean = 0, variance = 0;
        for (int64_t j = 0; j < width; j++) mean += y[j] / (double)width;
        for (int64_t j = 0; j < width; j++) variance += (y[j] - mean) * (y[j] - mean) / (double)width;
        for (int64_t j = 0; j < width; j++)
            y[j] = (y[j] - mean) / sqrt(variance + l->op.epsilon) * at(&l->scale, j) + at(&l->shift, j);
    }
}

static void expect(const test_tensor *got, const double *want, double bound, const char *what) {
    if (!got->values) return;
    double *bounds = test_doubles(got->count);
    for (int64_t i = 0; i < got->count; i++) bounds[i] = bound;
    test_expect(got, want, bounds, what);
}

// False if the variant does not suit the case.
static bool check(const rnn_case *c, const char *variant) {
    static layer l;
    make_layer(&l, c);
    l.op.variant = variant;
    const wgnn_status st = wgnn_plan_rnn(test_plan(), &l.op, &test_error);
    if (variant && st == WGNN_UNSUPPORTED && strstr(test_error.message, variant)) {
        test_reset();
        return false;
    }
    ASSERT_OK(st);
    test_run();
    const int64_t count = l.directions * c->batch * c->size;
    double *y = test_doubles(c->steps * count), *hn = test_doubles(count), *cn = test_doubles(count);
    for (int d = 0; d < l.directions; d++)
        for (int64_t b = 0; b < c->batch; b++) run_sequence(&l, d, b, y, hn, cn);
    if (l.op.normalize) normalize(&l, y);
    // These weights contract, so rounding does not pile up: it stays within 32 units in the last place of an input.
    const double bound = 0x1p-18 * (c->options & HUGE_INPUT ? 1e4 : 1);
    char what[160];
    snprintf(what, sizeof what, "%s, cell %d, %d x %d x %d to %d, options %#x", variant ? variant : "auto",
             (int)c->cell, (int)c->steps, (int)c->batch, (int)c->features, (int)c->size, c->options);
    expect(&l.y, y, l.op.normalize ? bound / sqrt((double)l.op.epsilon) : bound, what);
    expect(&l.hn, hn, bound, what);
    expect(&l.cn, cn, bound, what);
    test_reset();
    return true;
}

static void every_variant_runs_awkward_and_random_shapes(void **state) {
    (void)state;
    static const int64_t shapes[][4] = {{1, 1, 1, 1}, {3, 33, 5, 31}, {4, 2, 7, 127}, {2, 17, 3, 128}, {2, 5, 3, 601}};
    test_seed(3);
    for (size_t v = 0; wgnn_rnn_variant(v); v++) {
        int ran = 0;
        for (size_t i = 0; i < WGNN_COUNT(shapes) + 4; i++) {
            const int64_t random[] = {test_between(1, 6), test_between(1, 20), test_between(1, 9),
                                      test_between(1, 32) + (i % 2 ? 96 : 0)};
            const int64_t *s = i < WGNN_COUNT(shapes) ? shapes[i] : random;
            const unsigned options = (unsigned)test_between(0, FREE_OPTIONS) | LENGTHS | (i == 6 ? HUGE_INPUT : 0);
            const wgnn_recurrence cell = i % 4 == 3 ? WGNN_RECUR_GRU : WGNN_RECUR_LSTM;
            ran += check(&(rnn_case){cell, s[0], s[1], s[2], s[3], options}, wgnn_rnn_variant(v));
        }
        assert_true(ran >= 8);
    }
}

static void every_cell_and_option_runs_on_both_kernels(void **state) {
    (void)state;
    static const rnn_case cases[] = {
        {WGNN_RECUR_LSTM, 5, 5, 3, 7, PEEPHOLES | CLIP | ONNX_ORDER | BOTH_WAYS | LENGTHS},
        {WGNN_RECUR_LSTM, 4, 5, 3, 9, HALF | BATCH_FIRST | REVERSE | NO_HIDDEN_BIAS},
        {WGNN_RECUR_LSTM, 5, 6, 4, 12, NORMALIZE | LENGTHS | BOTH_WAYS},
        {WGNN_RECUR_LSTM, 1, 3, 4, 8, IN_PLACE | NO_OUTPUT},
        {WGNN_RECUR_LSTM, 3, 2, 4, 161, 0},
        {WGNN_RECUR_TANH, 3, 2, 4, 256, 0},
        {WGNN_RECUR_LSTM, 300, 1, 4, 20, LENGTHS},
        {WGNN_RECUR_GRU, 5, 5, 3, 7, NO_HIDDEN_BIAS | CLIP | BOTH_WAYS},
        {WGNN_RECUR_GRU, 5, 5, 3, 7, HUGE_INPUT | LENGTHS | NO_INPUT_BIAS},
        {WGNN_RECUR_GRU, 4, 5, 3, 8, ONNX_ORDER | LENGTHS | BOTH_WAYS},
        {WGNN_RECUR_GRU_RESET_FIRST, 5, 5, 3, 7, ONNX_ORDER | LENGTHS | BOTH_WAYS},
        {WGNN_RECUR_GRU_RESET_FIRST, 4, 5, 3, 70, LENGTHS | HUGE_INPUT},
        {WGNN_RECUR_TANH, 5, 5, 3, 7, ONNX_ORDER | LENGTHS | BOTH_WAYS},
        {WGNN_RECUR_RELU, 4, 3, 3, 33, REVERSE},
        {WGNN_RECUR_RELU, 4, 3, 3, 33, HUGE_INPUT},
        {WGNN_RECUR_LSTM, 0, 3, 4, 5, 0},
        {WGNN_RECUR_LSTM, 3, 0, 4, 5, 0},
        {WGNN_RECUR_LSTM, 3, 2, 0, 5, LENGTHS | BOTH_WAYS},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        assert_true(check(&cases[i], "resident"));
        assert_true(check(&cases[i], i % 2 ? "step-8x4" : "step-4x1"));
    }
}

// The budget allows only a few steps of these in a dispatch.
static void a_sequence_that_would_outlast_a_watchdog_runs_in_stages(void **state) {
    (void)state;
    wgnn_budget *budget = &test_device()->budget;
    const wgnn_budget usual = *budget;
    *budget = (wgnn_budget){.seconds = 35e-6, .speed = 1e12, .settled = true};
    assert_true(wgnn_budget_stages(budget, 23 * 16) >= 3);
    assert_true(check(&(rnn_case){WGNN_RECUR_LSTM, 23, 3, 3, 7, BOTH_WAYS | LENGTHS}, "resident"));
    assert_true(check(&(rnn_case){WGNN_RECUR_GRU_RESET_FIRST, 23, 2, 3, 7, REVERSE}, "resident"));
    *budget = usual;
}

static void chooses_a_variant_for_any_size(void **state) {
    (void)state;
    static const int64_t sizes[][2] = {{1, 128}, {1, 300}, {3, 520}, {32, 256}, {700, 160}};
    for (size_t i = 0; i < WGNN_COUNT(sizes); i++)
        assert_true(check(&(rnn_case){WGNN_RECUR_LSTM, 2, sizes[i][0], 3, sizes[i][1], LENGTHS}, NULL));
}

static void runs_more_groups_than_one_axis_holds(void **state) {
    (void)state;
    assert_true(check(&(rnn_case){WGNN_RECUR_TANH, 1, 65537, 1, 1, LENGTHS}, "resident"));
    assert_true(check(&(rnn_case){WGNN_RECUR_TANH, 1, 131075, 1, 1, LENGTHS | BOTH_WAYS}, "step-plain"));
}

static void refuses_what_does_not_fit_together(void **state) {
    (void)state;
    static layer l;
    make_layer(&l, &(rnn_case){WGNN_RECUR_GRU, 2, 3, 4, 5, 0});
#define REFUSES(change, status, words)                                                                                 \
    do {                                                                                                               \
        wgnn_rnn_op op = l.op;                                                                                         \
        (change);                                                                                                      \
        ASSERT_FAILS(wgnn_plan_rnn(test_plan(), &op, &test_error), status, words);                                     \
    } while (0)
    REFUSES(op.cell = WGNN_RECUR_LSTM, WGNN_INVALID, "hidden weights is [15, 5], expected [20, 5]");
    REFUSES(op.x.shape.dim[2] = 3, WGNN_INVALID, "input weights is [15, 4], expected [15, 3]");
    REFUSES(op.directions = 2, WGNN_INVALID, "weights are missing");
    REFUSES(op.final_c = op.final_h, WGNN_INVALID, "only an LSTM");
    REFUSES(op.lengths = op.x, WGNN_INVALID, "expected int32 [3]");
    REFUSES(op.y.type = WGNN_I32, WGNN_UNSUPPORTED, "int32");
    REFUSES(op.variant = "quick", WGNN_INVALID, "'quick'");
    make_layer(&l, &(rnn_case){WGNN_RECUR_LSTM, 2, 1, 1, 200, 0});
    REFUSES(op.variant = "resident", WGNN_UNSUPPORTED, "hidden size of 200");
    assert_int_equal(wgnn_plan_length(test_plan()), 0);
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_runs_awkward_and_random_shapes),
        cmocka_unit_test(every_cell_and_option_runs_on_both_kernels),
        cmocka_unit_test(a_sequence_that_would_outlast_a_watchdog_runs_in_stages),
        cmocka_unit_test(chooses_a_variant_for_any_size),
        cmocka_unit_test(runs_more_groups_than_one_axis_holds),
        cmocka_unit_test(refuses_what_does_not_fit_together),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
