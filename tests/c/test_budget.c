// Where work is cut for the watchdog. tests/models/test_cut_work.py checks that cutting changes no result.
#include "gpu/launch.h"
#include "gpu/plan_parts.h"
#include "kernels/gemm/gemm.h"
#include "support/harness.h"
#include <math.h>
#include <stdlib.h>

static void pretend(wgnn_adapter_kind kind, uint32_t compute_units) {
    test_device()->budget = wgnn_budget_guess(&(wgnn_caps){.adapter.kind = kind, .compute_units = compute_units});
}

// Records a product without finishing the plan, and so without memory or a compiler.
static size_t dispatches_of_product(int64_t side) {
    wgnn_gemm_op op = {0};
    wgnn_view *const views[] = {&op.a, &op.b, &op.out.view};
    for (size_t i = 0; i < WGNN_COUNT(views); i++)
        ASSERT_OK(
            wgnn_view_temporary(test_plan(), WGNN_F32, &WGNN_SHAPE(side, side), WGNN_ROW_MAJOR, views[i], &test_error));
    ASSERT_OK(wgnn_plan_gemm(test_plan(), &op, &test_error));
    const size_t count = wgnn_plan_length(test_plan());
    test_reset();
    return count;
}

static void only_a_small_gpu_has_a_large_product_cut(void **state) {
    (void)state;
    pretend(WGNN_ADAPTER_SOFTWARE, 0);
    const size_t whole = dispatches_of_product(5000);
    pretend(WGNN_ADAPTER_DISCRETE, 132);
    assert_int_equal(dispatches_of_product(5000), whole);
    pretend(WGNN_ADAPTER_INTEGRATED, 2); // 250 GFLOP are five seconds' work at 50 GFLOP/s.
    assert_uint_in_range(dispatches_of_product(5000), 10, 12);
}

static void an_unknown_gpu_is_timed_once_and_only_for_long_work(void **state) {
    (void)state;
    wgnn_device *dev = test_device();
    pretend(WGNN_ADAPTER_OTHER, 0);
    dev->budget.speed = 1e7; // Below that of any real adapter.
    dev->budget.seconds = 100;
    const uint64_t reads = wgnn_device_counter(dev, WGNN_COUNTER_READBACKS);
    dispatches_of_product(100);
    assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_READBACKS), reads);
    dispatches_of_product(1000);
    const uint64_t probed = wgnn_device_counter(dev, WGNN_COUNTER_READBACKS);
    assert_true(probed > reads && dev->budget.settled && dev->budget.speed >= 1e7 && isfinite(dev->budget.speed));
    dispatches_of_product(2000);
    assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_READBACKS), probed);
}

// It is only recorded. Its count shares a parameter with the bit that reverses the groups, and must not spill into it.
static void a_launch_of_very_many_groups_keeps_its_count(void **state) {
    (void)state;
    pretend(WGNN_ADAPTER_SOFTWARE, 0);
    wgnn_buffer *result = NULL;
    ASSERT_OK(wgnn_plan_temporary(test_plan(), 4, &result, &test_error));
    wgnn_launch l;
    wgnn_launch_begin(&l, "gpu/speed_probe");
    wgnn_launch_param(&l, "iterations", 0);
    wgnn_launch_buffer(&l, "result", result, 0, 4);
    ASSERT_OK(wgnn_launch_add(&l, test_plan(), WGNN_BACKWARDS + 5, 1, &test_error));
    assert_int_equal(wgnn_plan_length(test_plan()), 1);
    const wgnn_dispatch *d = test_plan()->dispatches.at;
    assert_false(d->params[0] & WGNN_BACKWARDS);
    assert_string_equal(d->pipeline->shader.params.at[2].name, "slice_end");
    assert_int_equal(d->params[2], WGNN_BACKWARDS + 5);
    test_reset();
}

// Multiplies by a matrix that moves each column one place on, 12 times. Returns the number of submissions.
static size_t rotate_columns(void) {
    enum { SIDE = 96, TURNS = 12 };
    const wgnn_shape square = WGNN_SHAPE(SIDE, SIDE);
    const test_tensor x[] = {test_input(WGNN_F32, square, WGNN_ROW_MAJOR, -1, 1),
                             test_output(WGNN_F32, square, WGNN_ROW_MAJOR)};
    const test_tensor shift = test_input(WGNN_F32, square, WGNN_ROW_MAJOR, 0, 0);
    double *want = test_doubles(x->count);
    for (int i = 0; i < SIDE; i++) shift.values[i * SIDE + (i + 1) % SIDE] = 1;
    for (int i = 0; i < SIDE * SIDE; i++) want[i - i % SIDE + (i + TURNS) % SIDE] = x->values[i];
    test_upload(&shift);
    wgnn_plan *plan = test_plan();
    for (int i = 0; i < TURNS; i++)
        ASSERT_OK(wgnn_plan_gemm(plan, &(wgnn_gemm_op){x[i % 2].view, shift.view, {x[1 - i % 2].view}}, &test_error));
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    ASSERT_OK(wgnn_plan_submit(plan, &test_error));
    test_expect(x, want, NULL, "the rotated matrix");

    const wgnn_budget *budget = &test_device()->budget;
    size_t submissions = 0;
    for (; submissions < plan->commands[0]->count; submissions++) {
        const wgnn_program *part = &plan->commands[0]->programs[submissions];
        double seconds = 0;
        for (size_t i = 0; i < part->count; i++) seconds += wgnn_budget_estimate(budget, part->dispatches[i].effort);
        assert_true(seconds <= budget->seconds || part->count == 1);
    }
    test_reset();
    return submissions;
}

static void a_long_plan_becomes_several_submissions(void **state) {
    (void)state;
    wgnn_budget *budget = &test_device()->budget;
    pretend(WGNN_ADAPTER_DISCRETE, 132);
    assert_int_equal(rotate_columns(), 1);
    budget->speed = 2e7; // A product takes a ninth of a second or more.
    assert_uint_in_range(rotate_columns(), 3, 12);
    budget->speed = 2e6;
    assert_true(rotate_columns() >= 24);
}

static void the_environment_sets_the_budget(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    setenv("WGNN_SUBMISSION_US", "0.5", 1);
    ASSERT_FAILS(wgnn_device_open(NULL, &dev, &test_error), WGNN_INVALID, "WGNN_SUBMISSION_US is '0.5'");
    for (int off = 0; off < 2; off++) {
        setenv("WGNN_SUBMISSION_US", off ? "0" : "250000", 1);
        ASSERT_OK(wgnn_device_open(NULL, &dev, &test_error));
        assert_true(off ? isinf(dev->budget.seconds) : fabs(dev->budget.seconds - 0.25) < 1e-9);
        wgnn_device_close(dev);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_small_gpu_has_a_large_product_cut),
        cmocka_unit_test(an_unknown_gpu_is_timed_once_and_only_for_long_work),
        cmocka_unit_test(a_launch_of_very_many_groups_keeps_its_count),
        cmocka_unit_test(a_long_plan_becomes_several_submissions),
        cmocka_unit_test(the_environment_sets_the_budget),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
