// Known answers for the kernels that compute or move single elements.
#include "base/memory.h"
#include "kernels/cache/cache.h"
#include "kernels/detect/detect.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/sample/sample.h"
#include "selftest/checks.h"
#include <math.h>
#include <string.h>

static wgnn_known given(wgnn_fixture *f, wgnn_dtype type, wgnn_shape shape, const double *values) {
    const wgnn_known x = wgnn_fixture_input(f, type, shape);
    memcpy(x.at, values, (size_t)wgnn_shape_count(&shape) * sizeof *values);
    return x;
}

// y = function(a, b), and b may be NULL.
static wgnn_status apply(wgnn_fixture *f, const char *function, const wgnn_known *a, const wgnn_known *b,
                         const wgnn_known *y, wgnn_error *err) {
    wgnn_sink out = {.view = y->view};
    wgnn_expr *e = &out.epilogue;
    const wgnn_term first = wgnn_expr_load(e, &a->view);
    wgnn_expr_binary(e, function, first, b ? wgnn_expr_load(e, &b->view) : WGNN_NO_TERM);
    return wgnn_plan_elementwise(f->plan, &out, err);
}

// Exact products, ties in both directions, and the two sides of the largest f16.
wgnn_status wgnn_check_f16_rounding(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { COUNT = 256 };
    static const double factors[] = {2049, 2051, -2049, 2049.5, 65519, 65520, -1e6, 1 / 3.0};
    const wgnn_known a = wgnn_fixture_input(f, WGNN_F16, WGNN_SHAPE(COUNT));
    const wgnn_known b = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(COUNT));
    const wgnn_known y = wgnn_fixture_output(f, WGNN_F16, WGNN_SHAPE(COUNT), 0);
    for (size_t i = 0; i < WGNN_COUNT(factors); i++) a.at[i] = 1, b.at[i] = factors[i];
    for (int i = 0; i < COUNT; i++) y.at[i] = a.at[i] * b.at[i];
    return apply(f, "mul", &a, &b, &y, err);
}

static double relu(double x) { return x < 0 ? 0 : x; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

wgnn_status wgnn_check_functions(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { COUNT = 67 };
    static const struct {
        const char *name;
        double (*value)(double);
    } functions[] = {{"relu", relu}, {"sigmoid", sigmoid}, {"tanh", tanh}, {"erf", erf},
                     {"exp", exp},   {"log", log},         {"sin", sin},   {"round", nearbyint}};
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(COUNT));
    for (int i = 0; i < COUNT; i++) x.at[i] *= 4;
    x.at[0] = NAN, x.at[1] = INFINITY, x.at[2] = -INFINITY, x.at[3] = 1e6;
    for (size_t n = 0; n < WGNN_COUNT(functions); n++) {
        f->label = functions[n].name;
        const wgnn_known y = wgnn_fixture_output(f, WGNN_F32, x.view.shape, wgnn_check_tolerance(check));
        for (int i = 0; i < COUNT; i++) y.at[i] = functions[n].value(x.at[i]);
        WGNN_TRY(apply(f, functions[n].name, &x, NULL, &y, err));
    }
    // Exact quotients rest on compensated products, which a compiler that reorders arithmetic undoes.
    f->label = "div";
    const wgnn_known a = wgnn_fixture_input(f, WGNN_F32, x.view.shape),
                     b = wgnn_fixture_input(f, WGNN_F32, x.view.shape);
    const wgnn_known y = wgnn_fixture_output(f, WGNN_F32, x.view.shape, 0);
    for (int i = 0; i < COUNT; i++) y.at[i] = 7 + i, b.at[i] = 167 + 6 * i, a.at[i] = y.at[i] * b.at[i];
    return apply(f, "div", &a, &b, &y, err);
}

wgnn_status wgnn_check_wide_types(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    static const double left[] = {123456789, -987654321, 4294967297, 3}, right[] = {1000003, 65537, -1021, 0};
    for (int i = 0; i < 2; i++) {
        const wgnn_dtype type = i ? WGNN_F64 : WGNN_I64;
        f->label = wgnn_dtype_name(type);
        const wgnn_known a = given(f, type, WGNN_SHAPE(4), left), b = given(f, type, WGNN_SHAPE(4), right);
        const wgnn_known y = wgnn_fixture_output(f, type, WGNN_SHAPE(4), 0);
        for (int j = 0; j < 4; j++) y.at[j] = left[j] * right[j];
        WGNN_TRY(apply(f, "mul", &a, &b, &y, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_check_indexing(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { COUNT = 101, STEP = 37 }; // With no common factor, so that the keys are a permutation.
    const wgnn_shape line = WGNN_SHAPE(1, COUNT, 1);
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, line), keys = wgnn_fixture_input(f, WGNN_I32, line);
    f->label = "the sorted values";
    const wgnn_known sorted = wgnn_fixture_output(f, WGNN_F32, line, 0);
    f->label = "the running total";
    const wgnn_known totals = wgnn_fixture_output(f, WGNN_F32, line, 0);
    for (int i = 0; i < COUNT; i++) {
        keys.at[i] = i * STEP % COUNT;
        sorted.at[i * STEP % COUNT] = x.at[i];
        totals.at[i] = x.at[i] + (i ? totals.at[i - 1] : 0);
    }
    wgnn_indices order = {0};
    WGNN_TRY(wgnn_plan_sort(f->plan, &keys.view, &order.view, err));
    WGNN_TRY(wgnn_plan_take(f->plan, &x.view, 1, &order, &(wgnn_sink){.view = sorted.view}, err));
    return wgnn_plan_scan(f->plan, &x.view, "add", &totals.view, err);
}

wgnn_status wgnn_check_rotary(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { TOKENS = 5, PAIRS = 8 };
    const wgnn_shape shape = WGNN_SHAPE(1, 1, TOKENS, 2L * PAIRS), angles = WGNN_SHAPE(1, 1, TOKENS, PAIRS);
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, shape), y = wgnn_fixture_output(f, WGNN_F32, shape, 0);
    const wgnn_known c = wgnn_fixture_input(f, WGNN_F32, angles), s = wgnn_fixture_input(f, WGNN_F32, angles);
    for (int i = 0; i < TOKENS * PAIRS; i++) {
        const int first = i + i / PAIRS * PAIRS, second = first + PAIRS;
        y.at[first] = x.at[first] * c.at[i] - x.at[second] * s.at[i];
        y.at[second] = x.at[second] * c.at[i] + x.at[first] * s.at[i];
    }
    const wgnn_append_op op = {
        .x = x.view, .out = y.view, .rotation.features = 2L * PAIRS, .cosine = c.view, .sine = s.view};
    return wgnn_plan_append(f->plan, &op, err);
}

// The other tokens together have e^-70 of the chosen one's probability.
wgnn_status wgnn_check_sampling(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { ROWS = 3, VOCABULARY = 1000, BITS_OF_ONE = 0x3f800000 };
    const wgnn_known logits = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(ROWS, VOCABULARY));
    const wgnn_known settings = wgnn_fixture_input(f, WGNN_I32, WGNN_SHAPE(WGNN_SAMPLE_SETTINGS));
    const wgnn_known tokens = wgnn_fixture_output(f, WGNN_I64, WGNN_SHAPE(ROWS, 1), 0);
    settings.at[WGNN_SAMPLE_TEMPERATURE] = settings.at[WGNN_SAMPLE_TOP_P] = BITS_OF_ONE;
    settings.at[WGNN_SAMPLE_TOP_K] = 40;
    for (int row = 0; row < ROWS; row++) {
        tokens.at[row] = 7 + 451 * row;
        logits.at[row * VOCABULARY + 7 + 451 * row] = 80;
    }
    wgnn_sample_op op = {.logits = logits.view, .settings = settings.view, .tokens = tokens.view, .fault_code = 1};
    WGNN_TRY(wgnn_view_temporary(f->plan, WGNN_I32, &WGNN_SHAPE(1), WGNN_ROW_MAJOR, &op.fault, err));
    return wgnn_plan_sample(f->plan, &op, err);
}

wgnn_status wgnn_check_suppression(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    static const double corners[] = {0, 0, 4, 4, 0, 1, 4, 5, 3, 3, 7, 7, 3, 3, 7, 6};
    const wgnn_known boxes = given(f, WGNN_F32, WGNN_SHAPE(1, 4, 4), corners);
    const wgnn_known eligible = given(f, WGNN_I32, WGNN_SHAPE(1, 4), (const double[]){1, 1, 1, 1});
    const wgnn_known kept = wgnn_fixture_output(f, WGNN_I32, WGNN_SHAPE(1, 4), 0);
    kept.at[0] = kept.at[2] = 1;
    const wgnn_known zeros = wgnn_fixture_input(f, WGNN_I32, WGNN_SHAPE(1, 4));
    WGNN_TRY(wgnn_plan_copy(f->plan, &zeros.view, &kept.view, err));
    return wgnn_plan_suppress(f->plan, &boxes.view, &eligible.view, &(wgnn_suppression){.most = 4, .overlap = 0.5F},
                              &kept.view, err);
}
