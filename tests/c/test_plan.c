// What a plan does for whoever records it: constants, temporaries, ordering and timing.
#include "gpu/plan_parts.h"
#include "kernels/elementwise/elementwise.h"
#include "support/harness.h"

enum { COUNT = 4096, BYTES = COUNT * sizeof(float) };

static uint64_t counter(wgnn_counter which) { return wgnn_device_counter(test_device(), which); }

static wgnn_plan *new_plan(void) {
    wgnn_plan *plan = NULL;
    ASSERT_OK(wgnn_plan_create(test_device(), &plan, &test_error));
    return plan;
}

static wgnn_view temporary(wgnn_plan *plan) {
    wgnn_view v;
    ASSERT_OK(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(COUNT), WGNN_ROW_MAJOR, &v, &test_error));
    return v;
}

static wgnn_view constant(wgnn_plan *plan, float value) {
    float data[COUNT];
    for (int i = 0; i < COUNT; i++) data[i] = value;
    wgnn_buffer *buffer = NULL;
    ASSERT_OK(wgnn_plan_constant(plan, data, sizeof data, NULL, &buffer, &test_error));
    return wgnn_view_dense(buffer, WGNN_F32, &WGNN_SHAPE(COUNT), WGNN_ROW_MAJOR);
}

static wgnn_view add(wgnn_plan *plan, wgnn_view a, wgnn_view b, wgnn_view out) {
    wgnn_sink sink = {.view = out};
    const wgnn_term left = wgnn_expr_load(&sink.epilogue, &a);
    wgnn_expr_binary(&sink.epilogue, "add", left, wgnn_expr_load(&sink.epilogue, &b));
    ASSERT_OK(wgnn_plan_elementwise(plan, &sink, &test_error));
    return out;
}

static test_tensor whole_numbers(void) {
    const test_tensor x = test_output(WGNN_F32, WGNN_SHAPE(COUNT), WGNN_ROW_MAJOR);
    for (int i = 0; i < COUNT; i++) x.values[i] = i;
    test_upload(&x);
    return x;
}

static void expect_line(wgnn_plan *plan, const test_tensor *y, double slope, double intercept) {
    ASSERT_OK(wgnn_plan_submit(plan, &test_error));
    double *want = test_doubles(COUNT);
    for (int i = 0; i < COUNT; i++) want[i] = slope * i + intercept;
    test_expect(y, want, NULL, "a line");
}

// y = x + (a + b), where a and b are constants.
static wgnn_plan *plan_with_constants(const test_tensor *x, const test_tensor *y, float a, float b) {
    wgnn_plan *plan = new_plan();
    add(plan, x->view, add(plan, constant(plan, a), constant(plan, b), temporary(plan)), y->view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    return plan;
}

static void constant_work_runs_once_and_is_shared(void **state) {
    (void)state;
    const test_tensor x = whole_numbers(), y = whole_numbers();
    const uint64_t before = counter(WGNN_COUNTER_BYTES);
    wgnn_plan *first = plan_with_constants(&x, &y, 1, 2);
    assert_int_equal(wgnn_plan_length(first), 1);
    assert_uint_in_range(counter(WGNN_COUNTER_BYTES) - before, BYTES, BYTES + 1024); // The sum, and neither term.
    wgnn_plan *same = plan_with_constants(&x, &y, 1, 2);
    assert_uint_in_range(counter(WGNN_COUNTER_BYTES) - before, BYTES, BYTES + 1024);
    wgnn_plan *other = plan_with_constants(&x, &y, 1, 5);
    expect_line(first, &y, 1, 3);
    wgnn_plan_destroy(first);
    expect_line(other, &y, 1, 6);
    expect_line(same, &y, 1, 3);
    wgnn_plan_destroy(same);
    wgnn_plan_destroy(other);
    assert_int_equal(counter(WGNN_COUNTER_BYTES), before);
    test_reset();
}

// A state that starts from constants and is then updated, and a temporary that is refilled, are reset by every run.
static void temporaries_that_change_are_not_constants(void **state) {
    (void)state;
    const test_tensor x = whole_numbers(), y = whole_numbers();
    wgnn_plan *plan = new_plan();
    const wgnn_view one = constant(plan, 1), ten = constant(plan, 10), refilled = temporary(plan);
    const wgnn_view total = add(plan, one, ten, temporary(plan));
    add(plan, total, x.view, total);
    add(plan, total, add(plan, one, ten, refilled), total);
    add(plan, total, add(plan, ten, constant(plan, 90), refilled), y.view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    for (int run = 0; run < 2; run++) expect_line(plan, &y, 1, 122);
    wgnn_plan_destroy(plan);
    test_reset();
}

static void temporaries_take_turns_and_replay_allocates_nothing(void **state) {
    (void)state;
    enum { LINKS = 60 };
    const test_tensor x = whole_numbers(), y = whole_numbers();
    const uint64_t before = counter(WGNN_COUNTER_BYTES);
    wgnn_plan *plans[2];
    for (int p = 0; p < 2; p++) {
        wgnn_plan *plan = plans[p] = new_plan();
        wgnn_view sum = add(plan, x.view, constant(plan, 0), temporary(plan));
        const wgnn_view early = sum; // It has to survive the whole chain.
        for (int i = 0; i < LINKS + p; i++) sum = add(plan, sum, x.view, temporary(plan));
        add(plan, sum, early, y.view);
        ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    }
    assert_true(counter(WGNN_COUNTER_BYTES) - before <= 4 * BYTES + 2 * (LINKS + 3) * 256);
    const uint64_t buffers = counter(WGNN_COUNTER_BUFFERS), pipelines = counter(WGNN_COUNTER_PIPELINES);
    for (int run = 0; run < 50; run++) ASSERT_OK(wgnn_plan_submit(plans[run % 2], &test_error));
    for (int p = 0; p < 2; p++) expect_line(plans[p], &y, LINKS + p + 2, 0);
    assert_int_equal(counter(WGNN_COUNTER_BUFFERS), buffers);
    assert_int_equal(counter(WGNN_COUNTER_PIPELINES), pipelines);
    for (int p = 0; p < 2; p++) wgnn_plan_destroy(plans[p]);
    test_reset();
}

// y = 4 x + 4 x, by two branches of two steps. Gives a letter for each dispatch's branch, and a bar for each barrier.
static void expect_order_of_branches(bool as_calls, const char *wanted) {
    const test_tensor x = whole_numbers(), y = whole_numbers();
    wgnn_plan *plan = new_plan();
    wgnn_view ends[2];
    for (int branch = 0; branch < 2; branch++) {
        ASSERT_OK(wgnn_plan_layer(plan, branch ? "b" : "a", &test_error));
        if (as_calls) wgnn_plan_begin_call(plan);
        const wgnn_view twice = add(plan, x.view, x.view, temporary(plan));
        ends[branch] = add(plan, twice, twice, temporary(plan));
    }
    add(plan, ends[0], ends[1], y.view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    expect_line(plan, &y, 8, 0);
    char order[16] = "", *end = order;
    for (const wgnn_dispatch *d = plan->dispatches.at; d < plan->dispatches.at + plan->dispatches.count; d++) {
        if (d->barrier) *end++ = '|';
        *end++ = d->about.layer[0];
    }
    assert_string_equal(order, wanted);
    wgnn_plan_destroy(plan);
    test_reset();
}

static void independent_branches_run_side_by_side_but_calls_keep_their_order(void **state) {
    (void)state;
    expect_order_of_branches(false, "ab|ab|b");
    expect_order_of_branches(true, "a|a|b|b|b");
}

static void no_dispatch_moves_past_a_reader_of_what_it_writes(void **state) {
    (void)state;
    const test_tensor x = whole_numbers(), y = whole_numbers();
    wgnn_plan *plan = new_plan();
    const wgnn_view t = add(plan, x.view, x.view, temporary(plan)), u = add(plan, t, t, temporary(plan));
    const wgnn_view v = add(plan, u, t, temporary(plan));
    add(plan, x.view, constant(plan, 1), t);
    add(plan, v, t, y.view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    expect_line(plan, &y, 7, 1);
    wgnn_plan_destroy(plan);
    test_reset();
}

static void a_temporary_made_of_constants_counts_as_one_until_something_else_is_added(void **state) {
    (void)state;
    const test_tensor x = whole_numbers();
    wgnn_plan *plan = new_plan();
    const wgnn_view t = add(plan, constant(plan, 1), constant(plan, 2), temporary(plan));
    assert_true(wgnn_buffer_is_constant(add(plan, t, t, temporary(plan)).buffer));
    assert_false(wgnn_buffer_is_constant(add(plan, t, x.view, t).buffer));
    assert_false(wgnn_buffer_is_constant(add(plan, constant(plan, 1), constant(plan, 2), t).buffer));
    wgnn_plan_destroy(plan);
    test_reset();
}

static void a_profile_has_a_row_for_each_dispatch(void **state) {
    (void)state;
    if (!test_adapter()->has_timestamps) skip();
    const test_tensor x = whole_numbers(), y = whole_numbers();
    wgnn_plan *plan = new_plan();
    const wgnn_timing *rows = NULL;
    size_t count = 0;
    ASSERT_FAILS(wgnn_plan_profile(plan, 3, &rows, &count, &test_error), WGNN_INVALID, "not finished");
    const wgnn_view twice = add(plan, x.view, x.view, temporary(plan));
    ASSERT_OK(wgnn_plan_layer(plan, "second", &test_error));
    add(plan, twice, x.view, y.view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    ASSERT_OK(wgnn_plan_profile(plan, 3, &rows, &count, &test_error));
    assert_int_equal(count, 2);
    assert_string_equal(rows[1].layer, "second");
    assert_true(rows[1].ms > 0 && rows[1].bytes == 3.0 * BYTES);
    expect_line(plan, &y, 3, 0);
    wgnn_plan_destroy(plan);
    test_reset();
}

// Calls that only share an input all run forwards, so repeating one in a benchmark gains nothing from the cache.
static void a_reader_runs_against_the_direction_of_its_writer(void **state) {
    (void)state;
    const test_tensor x = whole_numbers(), y = whole_numbers(), other = whole_numbers();
    wgnn_plan *plan = new_plan();
    wgnn_view sum = x.view;
    for (int i = 0; i < 3; i++) sum = add(plan, sum, x.view, temporary(plan));
    wgnn_plan_begin_call(plan);
    for (int i = 0; i < 2; i++) add(plan, x.view, x.view, other.view);
    add(plan, sum, other.view, y.view);
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    static const uint32_t backwards[] = {0, 1, 0, 0, 0, 1};
    assert_int_equal(wgnn_plan_length(plan), WGNN_COUNT(backwards));
    for (size_t i = 0; i < WGNN_COUNT(backwards); i++) {
        const wgnn_dispatch *d = &plan->dispatches.at[i];
        assert_true(d->grid[0] > 1);
        assert_string_equal(d->pipeline->shader.params.at[0].name, "launch");
        assert_int_equal(d->params[0], d->grid[0] + backwards[i] * WGNN_BACKWARDS);
    }
    expect_line(plan, &y, 6, 0);
    wgnn_plan_destroy(plan);
    test_reset();
}

// Its shader would take the bit for a part of its count.
static void a_one_way_dispatch_is_not_reversed(void **state) {
    (void)state;
    const test_tensor x = whole_numbers(), y = whole_numbers();
    wgnn_plan *plan = new_plan();
    const wgnn_view twice = add(plan, x.view, x.view, temporary(plan));
    add(plan, twice, x.view, y.view);
    plan->dispatches.at[1].one_way = true;
    ASSERT_OK(wgnn_plan_finish(plan, &test_error));
    assert_int_equal(plan->dispatches.at[1].params[0], plan->dispatches.at[1].grid[0]);
    expect_line(plan, &y, 3, 0);
    wgnn_plan_destroy(plan);
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_work_runs_once_and_is_shared),
        cmocka_unit_test(temporaries_that_change_are_not_constants),
        cmocka_unit_test(temporaries_take_turns_and_replay_allocates_nothing),
        cmocka_unit_test(independent_branches_run_side_by_side_but_calls_keep_their_order),
        cmocka_unit_test(no_dispatch_moves_past_a_reader_of_what_it_writes),
        cmocka_unit_test(a_temporary_made_of_constants_counts_as_one_until_something_else_is_added),
        cmocka_unit_test(a_profile_has_a_row_for_each_dispatch),
        cmocka_unit_test(a_reader_runs_against_the_direction_of_its_writer),
        cmocka_unit_test(a_one_way_dispatch_is_not_reversed),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
