// The tuner's judgement, on an operation whose choices are made to be slow, wrong or broken.
#include "kernels/elementwise/elementwise.h"
#include "kernels/tuner/trial.h"
#include "support/harness.h"
#include "wgnn/wgnn.h"
#include <string.h>

typedef struct sum_op {
    wgnn_view a, b;
    wgnn_sink out;
} sum_op;

static wgnn_status plan_sum(wgnn_plan *plan, const void *given, const char *choice, wgnn_error *err) {
    if (!strcmp(choice, "broken")) return wgnn_fail(err, WGNN_UNSUPPORTED, "broken");
    sum_op op = *(const sum_op *)given;
    const int64_t count = op.a.shape.dim[0] - (strcmp(choice, "short") ? 0 : 4);
    op.a.shape.dim[0] = op.b.shape.dim[0] = op.out.view.shape.dim[0] = count;
    wgnn_expr *e = &op.out.epilogue;
    const wgnn_term a = wgnn_expr_load(e, &op.a);
    wgnn_expr_binary(e, strcmp(choice, "wrong") ? "add" : "sub", a, wgnn_expr_load(e, &op.b));
    for (int i = strcmp(choice, "slow") ? 1 : 300; i > 0; i--) WGNN_TRY(wgnn_plan_elementwise(plan, &op.out, err));
    return WGNN_OK;
}

static size_t winner_of(const wgnn_choice *choices, size_t count) {
    static const wgnn_tunable kind = {
        sizeof(sum_op), {offsetof(sum_op, a), offsetof(sum_op, b)}, offsetof(sum_op, out), .plan = plan_sum};
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(20000), WGNN_ROW_MAJOR, -1, 1);
    const uint64_t bytes = wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES);
    size_t winner = count;
    ASSERT_OK(wgnn_trial_run(test_device(), &kind, &(sum_op){x.view, x.view, {x.view}}, choices, count, &winner,
                             &test_error));
    assert_int_equal(wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES), bytes);
    double *before = test_doubles(x.count);
    memcpy(before, x.values, (size_t)x.count * sizeof *before);
    test_expect(&x, before, NULL, "the caller's tensor");
    test_reset();
    return winner;
}

static void a_fast_choice_has_to_be_right_too(void **state) {
    (void)state;
    const wgnn_choice choices[] = {{"slow"}, {"wrong"}, {"short"}, {"broken"}, {"right"}};
    assert_int_equal(winner_of(choices, 4), 0);
    assert_int_equal(winner_of(choices, 5), 4);
}

// Other weights are rearranged on every call, which can make another choice the fastest.
static void packed_weights_have_a_winner_of_their_own(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    ASSERT_OK(wgnn_device_open(WGNN_DEVICE_DESC(.cache_dir = ""), &dev, &test_error));
    ASSERT_OK(wgnn_device_set_tuning(dev, WGNN_TUNING_MEASURE, &test_error));
    const wgnn_tensor_desc *square = WGNN_TENSOR_DESC(.rank = 2, .dim = {32, 32}, .data = test_doubles(512));
    wgnn_tensor *t[4] = {0}; // An output, two plain matrices and a packed one.
    for (int i = 0; i < 3; i++) ASSERT_OK(wgnn_tensor_create(dev, square, &t[i], &test_error));
    ASSERT_OK(wgnn_tensor_pack(t[1], &t[3], &test_error));
    for (int i = 1; i < 4; i++) {
        ASSERT_OK(wgnn_gemm(dev, WGNN_GEMM_DESC(.a = t[1], .b = t[i], .y = t[0]), &test_error));
        assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_TUNED), i < 3 ? 1 : 2);
    }
    for (int i = 0; i < 4; i++) wgnn_tensor_free(t[i]);
    wgnn_device_close(dev);
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_fast_choice_has_to_be_right_too),
                                       cmocka_unit_test(packed_weights_have_a_winner_of_their_own)};
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
