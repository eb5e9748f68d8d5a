// Reductions, softmax and normalisation, by lone threads and by teams.
#include "kernels/reduce/axis_op.h"
#include "support/harness.h"
#include "support/oracles.h"
#include <math.h>

typedef struct axis_case {
    wgnn_shape shape;
    uint32_t axes;
    wgnn_order order;
} axis_case;

#define FOR_VARIANTS(v) for (wgnn_axis_op_variant v = WGNN_AXIS_OP_SERIAL; (v) <= WGNN_AXIS_OP_COOPERATIVE; (v)++)

static void run(const wgnn_axis_op *f) {
    ASSERT_OK(wgnn_plan_axis_op(test_plan(), f, &test_error));
    test_run();
}

static void check_reduce(const axis_case *c, const test_tensor *x, wgnn_reduction how, wgnn_axis_op_variant variant) {
    const test_tensor y = test_output(x->view.type, oracle_collapse(c->shape, c->axes), c->order);
    run(&(wgnn_axis_op){WGNN_AXIS_OP_REDUCE, how, {x->view, {y.view}}, variant});
    const oracle_result want = oracle_reduce(x->values, c->shape, c->axes, how);
    test_expect(&y, want.values, want.bounds, "reduce");
}

static void check_softmax(const axis_case *c, const test_tensor *x, bool logarithm, wgnn_axis_op_variant variant) {
    const test_tensor y = test_output(x->view.type, c->shape, c->order);
    run(&(wgnn_axis_op){
        logarithm ? WGNN_AXIS_OP_LOG_SOFTMAX : WGNN_AXIS_OP_SOFTMAX, 0, {x->view, {y.view}, c->axes}, variant});
    const oracle_result want = oracle_softmax(x->values, c->shape, c->axes, logarithm);
    test_expect(&y, want.values, want.bounds, "softmax");
}

enum { UNCENTRED = 1, STATISTICS = 2, IN_PLACE = 4 };

static void check_normalize(const axis_case *c, const test_tensor *x, int options, wgnn_axis_op_variant variant) {
    const oracle_normalized want = oracle_normalize(x->values, c->shape, c->axes, 1e-5F, options & UNCENTRED);
    const test_tensor y = options & IN_PLACE ? *x : test_output(x->view.type, c->shape, c->order);
    const test_tensor mean = test_output(WGNN_F32, oracle_collapse(c->shape, c->axes), WGNN_ROW_MAJOR);
    const test_tensor variance = test_output(WGNN_F32, mean.view.shape, WGNN_ROW_MAJOR);
    wgnn_axis_op f = {WGNN_AXIS_OP_NORMALIZE, 0, {x->view, {y.view}, c->axes, 1e-5F, options & UNCENTRED}, variant};
    if (options & STATISTICS) f.op.mean = mean.view, f.op.variance = variance.view;
    run(&f);
    test_expect(&y, want.y.values, want.y.bounds, "normalize");
    if (!(options & STATISTICS)) return;
    test_expect(&mean, want.mean.values, want.mean.bounds, "mean");
    test_expect(&variance, want.variance.values, want.variance.bounds, "variance");
}

// Along and across the vectors; whole and ragged ones; teams within a subgroup and of a whole workgroup; in registers,
// looped and split.
static void every_walk_matches(void **state) {
    (void)state;
    const axis_case cases[] = {
        {{0}, 0},
        {WGNN_SHAPE(67, 13), 2},
        {WGNN_SHAPE(5, 768), 2},
        {WGNN_SHAPE(2, 16388), 2},
        {WGNN_SHAPE(2, 70001), 2},
        {WGNN_SHAPE(2, 36, 7, 7), 12, WGNN_CHANNELS_LAST},
        {WGNN_SHAPE(3, 401, 29), 2},
        {WGNN_SHAPE(9, 3, 40, 36), 13},
        {WGNN_SHAPE(9, 12, 40, 37), 13, WGNN_CHANNELS_LAST},
        {WGNN_SHAPE(2, 3, 2, 3, 2, 3, 2, 3), 0x55},
    };
    for (const axis_case *c = cases; c < cases + WGNN_COUNT(cases); c++) {
        FOR_VARIANTS(variant) {
            const test_tensor x = test_input(WGNN_F32, c->shape, c->order, 9997, 10003);
            if ((c - cases) % 2) check_reduce(c, &x, WGNN_REDUCE_MEAN, variant);
            if ((c - cases) % 2 == 0) check_softmax(c, &x, false, variant);
            check_normalize(c, &x, 0, variant);
            test_reset();
        }
    }
}

static void every_reduction_matches(void **state) {
    (void)state;
    const axis_case cases[] = {{WGNN_SHAPE(6, 37), 2}, {WGNN_SHAPE(9001, 6), 1}, {WGNN_SHAPE(3, 0), 2}};
    for (wgnn_reduction how = 0; how <= WGNN_REDUCE_LOG_SUM_EXP; how++) {
        for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
            const axis_case *c = &cases[i];
            const bool product = how == WGNN_REDUCE_PRODUCT;
            const test_tensor x = test_input(WGNN_F32, c->shape, c->order, product ? 0.9 : -1e4, product ? 1.1 : 1e4);
            for (int64_t k = 0; k < x.count && !product; k++) {
                const int64_t result = i ? k % 6 : k / 37, place = i ? k / 6 : k % 37;
                if (result == 0) x.values[k] = -INFINITY;
                if (result < 3 && result && place == 20) x.values[k] = result == 1 ? NAN : INFINITY;
            }
            test_upload(&x);
            check_reduce(c, &x, how, i == 1 ? WGNN_AXIS_OP_COOPERATIVE : WGNN_AXIS_OP_SERIAL);
            test_reset();
        }
    }
}

static void softmax_takes_masks_and_passes_nan_on(void **state) {
    (void)state;
    const axis_case cases[] = {{WGNN_SHAPE(5, 768), 2}, {WGNN_SHAPE(5, 70001), 2}};
    for (int i = 0; i < 4; i++) {
        const axis_case *c = &cases[i / 2];
        const int64_t n = c->shape.dim[1];
        const test_tensor x = test_input(WGNN_F32, c->shape, c->order, -40, 40);
        for (int64_t k = 0; k < 2 * n - 9; k++) x.values[k] = -INFINITY;
        x.values[2 * n + 100] = NAN, x.values[3 * n + 200] = INFINITY;
        test_upload(&x);
        FOR_VARIANTS(variant) check_softmax(c, &x, i % 2, variant);
        test_reset();
    }
}

static void normalisation_has_its_options(void **state) {
    (void)state;
    const axis_case cases[] = {{WGNN_SHAPE(5, 768), 2}, {WGNN_SHAPE(3, 6, 5, 7), 12, WGNN_CHANNELS_LAST}};
    const int options[] = {0, UNCENTRED, UNCENTRED | STATISTICS, STATISTICS | IN_PLACE, IN_PLACE};
    for (size_t i = 0; i < 2 * WGNN_COUNT(options); i++) {
        const axis_case *c = &cases[i % 2];
        const wgnn_dtype type = i / 2 == 4 && test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32;
        const test_tensor x = test_input(type, c->shape, c->order, -1e4, 1e4);
        const int64_t n = i % 2 ? 35 : 768;
        for (int64_t k = 0; k < n; k++) x.values[k] = 9876.543;
        x.values[n + 3] = NAN;
        test_upload(&x);
        check_normalize(c, &x, options[i / 2], WGNN_AXIS_OP_COOPERATIVE);
        test_reset();
    }
}

// Groups of whole vectors and ragged ones; in one part and in several.
static void groups_of_channels_that_lie_last(void **state) {
    (void)state;
    const wgnn_shape shapes[] = {WGNN_SHAPE(2, 6, 10, 5, 7), WGNN_SHAPE(3, 2, 4, 41, 37)};
    for (int i = 0; i < 4; i++) {
        const wgnn_shape *s = &shapes[i % 2],
                         image = WGNN_SHAPE(s->dim[0], s->dim[1] * s->dim[2], s->dim[3], s->dim[4]);
        const wgnn_dtype type = i % 3 == 0 && test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32;
        const test_tensor x = test_input(type, image, WGNN_CHANNELS_LAST, -1, 1);
        const test_tensor y = test_output(type, image, WGNN_CHANNELS_LAST);
        for (int64_t k = 0; k < x.count; k++) x.values[k] += (double)(k / (s->dim[3] * s->dim[4]) % 7 * 100);
        x.values[x.count - 1] = NAN;
        test_upload(&x);
        const wgnn_normalize_op op = {.x = wgnn_view_split(&x.view, 1, s->dim[1]),
                                      .out = {.view = wgnn_view_split(&y.view, 1, s->dim[1])},
                                      .axes = 28,
                                      .epsilon = 1e-5F};
        run(&(wgnn_axis_op){WGNN_AXIS_OP_NORMALIZE, 0, op, i < 2 ? WGNN_AXIS_OP_SERIAL : WGNN_AXIS_OP_COOPERATIVE});
        const oracle_normalized want = oracle_normalize(x.values, *s, op.axes, op.epsilon, false);
        test_expect(&y, want.y.values, want.y.bounds, "group norm");
        test_reset();
    }
}

static void strides_and_epilogues_stay_in_step(void **state) {
    (void)state;
    FOR_VARIANTS(variant) {
        const wgnn_shape shape = WGNN_SHAPE(3, 5, 22), out = WGNN_SHAPE(3, 5, 1);
        const test_tensor x = test_input(WGNN_F32, shape, WGNN_ROW_MAJOR, -1, 1);
        const test_tensor shift = test_input(WGNN_F32, WGNN_SHAPE(5, 1), WGNN_ROW_MAJOR, -1, 1);
        const test_tensor y = test_output(WGNN_F32, out, WGNN_CHANNELS_LAST);
        wgnn_axis_op f = {
            WGNN_AXIS_OP_REDUCE, WGNN_REDUCE_SUM, {wgnn_view_slice(&x.view, 2, 21, 22, -1), {y.view}}, variant};
        wgnn_expr_binary(&f.op.out.epilogue, "add", WGNN_RESULT, wgnn_expr_load(&f.op.out.epilogue, &shift.view));
        run(&f);
        const oracle_result want = oracle_reduce(x.values, shape, 4, WGNN_REDUCE_SUM);
        for (int i = 0; i < 15; i++) want.values[i] += shift.values[i % 5];
        test_expect(&y, want.values, want.bounds, "a reversed sum and a shift");
        test_reset();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_walk_matches),
        cmocka_unit_test(every_reduction_matches),
        cmocka_unit_test(softmax_takes_masks_and_passes_nan_on),
        cmocka_unit_test(normalisation_has_its_options),
        cmocka_unit_test(groups_of_channels_that_lie_last),
        cmocka_unit_test(strides_and_epilogues_stay_in_step),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
