// The pooling kernel in each of its variants.
#include "kernels/pool/pool.h"
#include "support/harness.h"
#include "support/oracles.h"
#include <math.h>

typedef struct pool_case {
    wgnn_shape x;
    wgnn_window window;
    bool ceil_mode;
} pool_case;

static void check(const pool_case *c, const test_tensor *x, wgnn_order order, int mode, const char *variant) {
    wgnn_shape shape = c->x;
    ASSERT_OK(wgnn_window_output(&c->window, c->x.dim + 2, c->ceil_mode, shape.dim + 2, &test_error));
    const test_tensor y = test_output(x->view.type, shape, order);
    const wgnn_pool_op op = {x->view, {y.view}, c->window, .average = mode > 0, .count_padding = mode == 2, variant};
    ASSERT_OK(wgnn_plan_pool(test_plan(), &op, &test_error));
    test_run();
    const oracle_result want = oracle_pool(x->values, c->x, shape, &c->window, op.average, op.count_padding);
    test_expect(&y, want.values, want.bounds, variant ? variant : "default");
}

static void check_random(const pool_case *c, wgnn_dtype type, wgnn_order order, int mode, const char *variant) {
    const test_tensor x = test_input(type, c->x, order, -1e4, 1e4);
    check(c, &x, order, mode, variant);
    test_reset();
}

static void unrolled_windows_match(void **state) {
    (void)state;
    const pool_case cases[] = {
        {WGNN_SHAPE(2, 8, 13, 16), {2, {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}}},
        {WGNN_SHAPE(2, 5, 11, 7), {2, {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}}},
        {WGNN_SHAPE(1, 4, 9, 12), {2, {{2, 3, 2, 1, 0}, {2, 2, 3, 5, 2}}}, true},
        {WGNN_SHAPE(3, 3, 21), {1, {{4, 3, 1, 2, 2}}}, true},
        {WGNN_SHAPE(2, 4, 5, 6, 8), {3, {{3, 2, 1, 1, 1}, {2, 1, 1, 0, 1}, {2, 2, 1, 0, 0}}}, true},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases) * 2; i++) {
        const wgnn_dtype type = i < 2 && test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32;
        for (int mode = 0; mode < 3; mode++) check_random(&cases[i / 2], WGNN_F32, (wgnn_order)(i % 2), mode, "tiled");
        if (i < 4) check_random(&cases[i / 2], type, (wgnn_order)(i % 2), (int)i / 2, "unrolled");
    }
}

static void random_windows_match(void **state) {
    (void)state;
    test_seed(11);
    for (int i = 0; i < 150; i++) {
        pool_case c = {{3 + i % 3, {test_between(1, 2), test_between(1, 9)}}, {1 + i % 3}, test_between(0, 1)};
        for (int a = 0; a < c.window.rank; a++) {
            wgnn_window_axis *w = &c.window.axis[a];
            *w = (wgnn_window_axis){test_between(1, 5), test_between(1, 3), test_between(1, 2), test_between(0, 3),
                                    test_between(0, 3)};
            c.x.dim[2 + a] = wgnn_max(wgnn_window_span(w) - w->pad_before - w->pad_after, 1) + test_between(0, 8);
        }
        check_random(&c, WGNN_F32, (wgnn_order)test_between(0, 1), (int)test_between(0, 2), i < 6 ? "tiled" : "looped");
    }
}

static void extremes_survive(void **state) {
    (void)state;
    const pool_case c = {WGNN_SHAPE(2, 8, 13, 16), {2, {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}}};
    for (int i = 0; i < 8; i++) {
        const wgnn_order order = (wgnn_order)(i & 1);
        const test_tensor x = test_input(WGNN_F32, c.x, order, 2e38, 3e38);
        for (int k = 0; k < 100; k++) x.values[k] = -INFINITY;
        x.values[500] = NAN, x.values[700] = -NAN, x.values[900] = INFINITY;
        test_upload(&x);
        check(&c, &x, order, i >> 1 & 1, i >> 2 ? "tiled" : "looped");
        test_reset();
    }
}

static void a_global_pool_is_one_dispatch(void **state) {
    (void)state;
    const pool_case c = {WGNN_SHAPE(1, 2048, 7, 7), {2, {{7, 1, 1}, {7, 1, 1}}}};
    const test_tensor x = test_input(WGNN_F32, c.x, WGNN_CHANNELS_LAST, -1, 1);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(1, 2048, 1, 1), WGNN_CHANNELS_LAST);
    ASSERT_OK(wgnn_plan_pool(test_plan(), &(wgnn_pool_op){x.view, {y.view}, c.window, true}, &test_error));
    assert_int_equal(wgnn_plan_length(test_plan()), 1);
    for (int mode = 0; mode < 2; mode++) check(&c, &x, WGNN_ROW_MAJOR, mode, NULL);
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unrolled_windows_match),
        cmocka_unit_test(random_windows_match),
        cmocka_unit_test(extremes_survive),
        cmocka_unit_test(a_global_pool_is_one_dispatch),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
