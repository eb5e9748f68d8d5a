// The elementwise kernel, and through it views, sinks and expressions.
#include "kernels/elementwise/elementwise.h"
#include "support/harness.h"
#include <math.h>

static void run(const wgnn_sink *sink) {
    ASSERT_OK(wgnn_plan_elementwise(test_plan(), sink, &test_error));
    test_run();
}

// The row-major index into an operand that is broadcast to `shape`.
static int64_t broadcast_index(const wgnn_shape *operand, const wgnn_shape *shape, int64_t index) {
    int64_t result = 0, stride = 1;
    for (int back = 1; back <= operand->rank; back++) {
        const int64_t size = wgnn_max(operand->dim[operand->rank - back], 1);
        const int64_t full = wgnn_max(shape->dim[shape->rank - back], 1);
        result += index % full % size * stride;
        stride *= size;
        index /= full;
    }
    return result;
}

static void broadcasts_across_layouts(void **state) {
    (void)state;
    const struct {
        wgnn_shape a, b, out;
    } cases[] = {
        {{0}, {0}, {0}},
        {WGNN_SHAPE(1027), WGNN_SHAPE(1), WGNN_SHAPE(1027)},
        {WGNN_SHAPE(2, 8, 5, 12), WGNN_SHAPE(8, 1, 1), WGNN_SHAPE(2, 8, 5, 12)},
        {WGNN_SHAPE(2, 3, 1, 7), WGNN_SHAPE(3, 5, 1), WGNN_SHAPE(2, 3, 5, 7)},
        {WGNN_SHAPE(2, 1, 2, 1, 2, 1, 2, 1), WGNN_SHAPE(3, 1, 3, 1, 3, 1, 3), WGNN_SHAPE(2, 3, 2, 3, 2, 3, 2, 3)},
        {WGNN_SHAPE(3, 0, 2), WGNN_SHAPE(2), WGNN_SHAPE(3, 0, 2)},
    };
    for (size_t c = 0; c < WGNN_COUNT(cases) * 4; c++) {
        const wgnn_shape shape = cases[c / 4].out;
        const wgnn_dtype type = c % 4 == 3 && test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32;
        const test_tensor a = test_input(type, cases[c / 4].a, (wgnn_order)(c & 1), -4, 4);
        const test_tensor b = test_input(WGNN_F32, cases[c / 4].b, WGNN_ROW_MAJOR, -4, 4);
        const test_tensor out = test_output(type, shape, (wgnn_order)(c >> 1 & 1));
        wgnn_sink sink = {.view = out.view};
        const wgnn_term left = wgnn_expr_load(&sink.epilogue, &a.view), right = wgnn_expr_load(&sink.epilogue, &b.view);
        const wgnn_term difference = wgnn_expr_binary(&sink.epilogue, "sub", left, right);
        wgnn_expr_binary(&sink.epilogue, "mul", difference, wgnn_expr_float(&sink.epilogue, 2));
        run(&sink);
        double *want = test_doubles(out.count);
        for (int64_t i = 0; i < out.count; i++)
            want[i] = 2 * (a.values[broadcast_index(&a.view.shape, &shape, i)] -
                           b.values[broadcast_index(&b.view.shape, &shape, i)]);
        test_expect(&out, want, NULL, "2 (a - b)");
        test_reset();
    }
}

static void gelu_is_right_to_the_last_bit_of_f16(void **state) {
    (void)state;
    if (!test_adapter()->has_f16) skip();
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(4096), WGNN_ROW_MAJOR, -9, 9);
    const double special[] = {0, 1e-3, -1e-3, -25, 6e4, -1e30, INFINITY, NAN};
    for (size_t i = 0; i < WGNN_COUNT(special); i++) x.values[i] = special[i];
    test_upload(&x);
    const test_tensor y = test_output(WGNN_F16, x.view.shape, WGNN_ROW_MAJOR);
    wgnn_sink sink = {.view = y.view};
    wgnn_expr_unary(&sink.epilogue, "gelu", wgnn_expr_load(&sink.epilogue, &x.view));
    run(&sink);
    double *want = test_doubles(x.count);
    for (int64_t i = 0; i < x.count; i++) want[i] = x.values[i] * erfc(-x.values[i] / sqrt(2)) / 2;
    test_expect(&y, want, NULL, "gelu");
    test_reset();
}

static void copies_backwards_in_every_type(void **state) {
    (void)state;
    const wgnn_dtype types[] = {WGNN_F32, WGNN_I32, WGNN_I64};
    for (size_t t = 0; t < WGNN_COUNT(types); t++) {
        const double range = types[t] == WGNN_I64 ? 1e15 : 1e9;
        const test_tensor from = test_input(types[t], WGNN_SHAPE(5, 21), WGNN_ROW_MAJOR, -range, range);
        const test_tensor to = test_output(types[t], WGNN_SHAPE(5, 7), WGNN_ROW_MAJOR);
        const wgnn_view slice = wgnn_view_slice(&from.view, 1, 19, 7, -3);
        ASSERT_OK(wgnn_plan_copy(test_plan(), &slice, &to.view, &test_error));
        test_run();
        double *want = test_doubles(to.count);
        for (int64_t i = 0; i < to.count; i++) want[i] = from.values[i / 7 * 21 + 19 - 3 * (i % 7)];
        test_expect(&to, want, NULL, wgnn_dtype_name(types[t]));
    }
    test_reset();
}

static void works_in_place_and_within_one_buffer(void **state) {
    (void)state;
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(2, 300), WGNN_ROW_MAJOR, -1, 1);
    const wgnn_view first = wgnn_view_slice(&x.view, 0, 0, 1, 1), second = wgnn_view_slice(&x.view, 0, 1, 1, 1);
    wgnn_sink sink = {.view = second};
    const wgnn_term own = wgnn_expr_load(&sink.epilogue, &second);
    wgnn_expr_binary(&sink.epilogue, "add", own, wgnn_expr_load(&sink.epilogue, &first));
    run(&sink);
    double *want = test_doubles(x.count);
    for (int64_t i = 0; i < x.count; i++) want[i] = x.values[i] + (i < 300 ? 0 : x.values[i - 300]);
    test_expect(&x, want, NULL, "in place");
    test_reset();
}

static void refuses_an_operand_of_another_shape(void **state) {
    (void)state;
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(3), WGNN_ROW_MAJOR, -1, 1);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(3, 4), WGNN_ROW_MAJOR);
    ASSERT_FAILS(wgnn_plan_copy(test_plan(), &x.view, &y.view, &test_error), WGNN_INVALID, "[3] does not broadcast");
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(broadcasts_across_layouts),           cmocka_unit_test(gelu_is_right_to_the_last_bit_of_f16),
        cmocka_unit_test(copies_backwards_in_every_type),      cmocka_unit_test(works_in_place_and_within_one_buffer),
        cmocka_unit_test(refuses_an_operand_of_another_shape),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
