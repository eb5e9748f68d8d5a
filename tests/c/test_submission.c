// What is in flight: freeing does not wait for it, uploads pass it, and paced work can be cancelled.
#include "gpu/pipeline.h"
#include "gpu/plan_parts.h"
#include "kernels/elementwise/elementwise.h"
#include "support/harness.h"
#include <math.h>

#define E (&test_error)
enum { COUNT = 1 << 19 };

static const wgnn_backend_ops *real;
static wgnn_backend_ops stalled;
static int blocked, copies_aside;

// As if the GPU were slow: work ends only when it is waited for.
static wgnn_status stalled_poll(wgnn_device *dev, uint64_t submission, bool block, wgnn_error *err) {
    blocked += block;
    return block ? real->poll(dev, submission, true, err) : WGNN_OK;
}

static wgnn_status counted_aside(wgnn_device *dev, const wgnn_copy *copies, size_t count, wgnn_error *err) {
    copies_aside++;
    return real->copy_aside(dev, copies, count, err);
}

static int stall(void **state) {
    (void)state;
    wgnn_device *dev = test_device();
    real = dev->ops;
    stalled = *real;
    stalled.poll = stalled_poll;
    if (real->copy_aside) stalled.copy_aside = counted_aside;
    dev->ops = &stalled;
    blocked = copies_aside = 0;
    return 0;
}

static int resume(void **state) {
    (void)state;
    test_device()->ops = real;
    test_reset();
    return 0;
}

static wgnn_buffer *filled(float value) {
    static float values[COUNT];
    wgnn_buffer *buffer = NULL;
    for (size_t i = 0; i < COUNT; i++) values[i] = value;
    ASSERT_OK(wgnn_buffer_upload(test_device(), values, sizeof values, &buffer, E));
    return buffer;
}

static float last_of(wgnn_buffer *buffer) {
    float value = NAN;
    ASSERT_OK(
        wgnn_buffers_read(test_device(), &(wgnn_read){buffer, (COUNT - 1) * sizeof value, &value, sizeof value}, 1, E));
    return value;
}

// Adds ports[0] to ports[1], `times` times.
static wgnn_plan *adding(wgnn_buffer **ports, int times) {
    wgnn_plan *plan = NULL;
    wgnn_view views[2];
    ASSERT_OK(wgnn_plan_create(test_device(), &plan, E));
    for (size_t i = 0; i < 2; i++) {
        ASSERT_OK(wgnn_plan_port(plan, COUNT * sizeof(float), &ports[i], E));
        views[i] = wgnn_view_dense(ports[i], WGNN_F32, &WGNN_SHAPE(COUNT), WGNN_ROW_MAJOR);
    }
    wgnn_sink sink = {.view = views[1]};
    wgnn_expr_binary(&sink.epilogue, "add", wgnn_expr_load(&sink.epilogue, &views[0]),
                     wgnn_expr_load(&sink.epilogue, &views[1]));
    for (int i = 0; i < times; i++) ASSERT_OK(wgnn_plan_elementwise(plan, &sink, E));
    ASSERT_OK(wgnn_plan_finish(plan, E));
    return plan;
}

static void uploading_and_freeing_do_not_wait_for_work_in_flight(void **state) {
    (void)state;
    wgnn_device *dev = test_device();
    wgnn_buffer *ports[2], *sum = filled(0);
    wgnn_plan *plan = adding(ports, 1);
    wgnn_port_bind(ports[1], sum, 0);
    for (int i = 1; i <= 8; i++) {
        wgnn_buffer *term = filled((float)i);
        wgnn_port_bind(ports[0], term, 0);
        ASSERT_OK(wgnn_plan_submit(plan, E));
        wgnn_buffer_release(term);
    }
    wgnn_plan_destroy(plan);
    assert_int_equal(blocked, 0);
    assert_int_equal(copies_aside, real->copy_aside ? 7 : 0);
    assert_true(dev->retired_bytes >= sizeof(float) * 8 * COUNT);
    assert_float_equal(last_of(sum), 36, 0);
    assert_int_equal(dev->retired_bytes, 0);
    wgnn_buffer_release(sum);
}

static void paced_work_stops_between_submissions(void **state) {
    (void)state;
    wgnn_device *dev = test_device();
    wgnn_buffer *ports[2], *one = filled(1), *sum = filled(0);
    wgnn_plan *plan = adding(ports, 10);
    wgnn_port_bind(ports[0], one, 0);
    wgnn_port_bind(ports[1], sum, 0);
    const wgnn_budget usual = dev->budget;
    dev->budget.seconds = 0; // Each dispatch is a submission.
    ASSERT_OK(wgnn_plan_submit_paced(plan, E));
    dev->budget = usual;
    wgnn_device_cancel(dev, wgnn_device_latest(dev));
    assert_float_equal(last_of(sum), 2, 0);
    ASSERT_OK(wgnn_plan_submit_paced(plan, E));
    assert_float_equal(last_of(sum), 12, 0); // A read comes after all of it.
    wgnn_plan_destroy(plan);
    wgnn_buffer_release(one);
    wgnn_buffer_release(sum);
    ASSERT_OK(wgnn_device_wait(dev, E));
    assert_null(dev->retired_buffers);
}

static void pipelines_that_no_plan_uses_are_bounded(void **state) {
    (void)state;
    wgnn_device *dev = test_device();
    wgnn_buffer *ports[2], *one = filled(1), *sum = filled(0);
    wgnn_plan *kept = adding(ports, 1);
    for (int i = 0; i < 2 * WGNN_IDLE_PIPELINES; i++) {
        wgnn_plan *plan = NULL;
        wgnn_launch l;
        ASSERT_OK(wgnn_plan_create(dev, &plan, E));
        wgnn_launch_begin(&l, "gpu/speed_probe");
        wgnn_launch_define(&l, "DISTINCT", i);
        wgnn_launch_param(&l, "iterations", 1);
        wgnn_launch_buffer(&l, "result", sum, 0, 8);
        ASSERT_OK(wgnn_launch_add(&l, plan, 1, 1, E));
        wgnn_plan_destroy(plan);
    }
    assert_int_equal(dev->pipelines.count, WGNN_IDLE_PIPELINES + 1);
    wgnn_port_bind(ports[0], one, 0);
    wgnn_port_bind(ports[1], sum, 0);
    ASSERT_OK(wgnn_plan_submit(kept, E));
    assert_float_equal(last_of(sum), 1, 0);
    wgnn_plan_destroy(kept);
    wgnn_buffer_release(one);
    wgnn_buffer_release(sum);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(uploading_and_freeing_do_not_wait_for_work_in_flight, stall, resume),
        cmocka_unit_test_setup_teardown(paced_work_stops_between_submissions, stall, resume),
        cmocka_unit_test(pipelines_that_no_plan_uses_are_bounded),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
