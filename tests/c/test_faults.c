// Fails each allocation of a model, of kernel calls and of a sheaf in turn, and loses the device at each moment.
#include "gpu/pipeline.h"
#include "gpu/staging.h"
#include "support/faults.h"
#include "support/harness.h"
#include "support/jobs.h"
#include <string.h>

static void needs_vulkan(void) {
    if (test_adapter()->backend != WGNN_BACKEND_VULKAN) skip();
}

static void run_unharmed(const test_job_kind *kind) {
    test_job job = {test_device(), .seed = 7};
    if (kind->run(&job)) fail_msg("%s, with no fault: %s", kind->name, job.error.message);
}

// Has the device give up its staging buffers, and if `cold` its shaders too, so that making them can fail. Returns the
// number of host blocks that are left.
static int64_t strip_device(bool cold) {
    wgnn_device *dev = test_device();
    ASSERT_OK(wgnn_device_wait(dev, &test_error));
    wgnn_staging_free(dev);
    if (cold) wgnn_pipelines_free(dev);
    assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_BYTES), 0);
    assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_HELD_BYTES), 0);
    return wgnn_alloc_live();
}

// A job that gives up has to report the lack of memory, and one that tries again has to get the right answers.
static void sweep(const test_job_kind *kind, test_fault fault) {
    run_unharmed(kind);
    const int64_t blocks = strip_device(false);
    int64_t n = 0, reported = 0;
    for (bool struck = true; struck;) {
        n++;
        for (int retries = 0; retries < 2; retries++) {
            // The seed changes, so that an answer left in memory by the last job is a wrong one.
            test_job job = {test_device(), .seed = (float)(2 + retries + n % 2 * 2), .retries = retries};
            test_fault_arm(job.dev, fault, n);
            const wgnn_status st = kind->run(&job);
            struck = test_fault_disarm(job.dev);
            if (st && (retries || !struck || st != WGNN_OUT_OF_MEMORY || !strstr(job.error.message, "memory")))
                fail_msg("%s, fault %d%s: %s", kind->name, (int)n, retries ? ", retried" : "", job.error.message);
            if (strip_device(false) != blocks) fail_msg("%s, fault %d: host memory leaks", kind->name, (int)n);
            reported += job.error.status == WGNN_OUT_OF_MEMORY;
        }
    }
    print_message("%s: %d faults\n", kind->name, (int)n - 1);
    assert_true(n > 10 && reported > n / 2);
}

static void sweep_all(test_fault fault) {
    for (size_t i = 0; i < TEST_JOB_KINDS; i++) sweep(&test_jobs[i], fault);
}

static void any_host_allocation_may_fail(void **state) {
    (void)state;
    sweep_all(TEST_FAULT_HOST);
}

static void any_device_allocation_may_fail(void **state) {
    (void)state;
    sweep_all(TEST_FAULT_BACKEND);
}

static void any_vulkan_call_may_lack_memory(void **state) {
    (void)state;
    needs_vulkan();
    sweep_all(TEST_FAULT_DRIVER);
}

// On a software adapter, opening also makes and runs a shader. test_proof.c has the proof of the fast paths.
static void opening_a_device_may_fail_at_any_allocation(void **state) {
    (void)state;
    const int64_t blocks = wgnn_alloc_live();
    int64_t n = 0;
    for (bool struck = true; struck;) {
        wgnn_device *dev = NULL;
        test_fault_arm(NULL, TEST_FAULT_HOST, ++n);
        const wgnn_status st = wgnn_device_create(WGNN_DEVICE_DESC(.cache_dir = ""), NULL, &dev, &test_error);
        struck = test_fault_disarm(NULL);
        if (st && (!struck || dev || st != WGNN_OUT_OF_MEMORY)) fail_msg("fault %d: %s", (int)n, test_error.message);
        wgnn_device_close(dev);
        assert_int_equal(wgnn_alloc_live(), blocks);
    }
    assert_true(n > 5);
}

static void making_a_pipeline_may_fail_at_any_vulkan_call(void **state) {
    (void)state;
    needs_vulkan();
    const int64_t blocks = strip_device(true);
    int64_t n = 0;
    for (bool struck = true; struck;) {
        wgnn_launch l;
        wgnn_dispatch d = {0};
        wgnn_launch_begin(&l, "gpu/driver_probe");
        wgnn_launch_define(&l, "THREADS", 1);
        wgnn_launch_define(&l, "SUBGROUP", 0);
        wgnn_launch_define(&l, "SLICED", 0);
        wgnn_launch_define(&l, "ONE_WAY", 0);
        ASSERT_OK(wgnn_pipeline_get(test_device(), &l, 0, &d.pipeline, &test_error));
        test_fault_arm(test_device(), TEST_FAULT_DRIVER, ++n);
        const wgnn_status st = wgnn_pipelines_compile(test_device(), &d, 1, &test_error);
        struck = test_fault_disarm(test_device());
        if (st) ASSERT_FAILS(st, WGNN_OUT_OF_MEMORY, "memory");
        ASSERT_OK(wgnn_pipelines_compile(test_device(), &d, 1, &test_error));
        assert_non_null(d.pipeline->handle);
        assert_int_equal(strip_device(true), blocks);
    }
    assert_true(n > 5);
}

static void a_lost_device_is_an_error_from_then_on(void **state) {
    (void)state;
    needs_vulkan();
    wgnn_device *dev = test_device();
    for (const test_job_kind *kind = test_jobs; kind < test_jobs + TEST_JOB_KINDS; kind++) {
        run_unharmed(kind);
        const int64_t blocks = strip_device(false);
        for (int64_t n = 1;; n++) {
            test_job job = {dev, .seed = (float)(1 + n % 2)};
            test_fault_arm(dev, TEST_FAULT_LOSS, n);
            const wgnn_status st = kind->run(&job); // It may get its answers first, and lose the device as it frees.
            if (!test_fault_disarm(dev)) {
                assert_true(!st && n > 4);
                break;
            }
            if (st && st != WGNN_DEVICE_LOST) fail_msg("%s, loss %d: %s", kind->name, (int)n, job.error.message);
            ASSERT_FAILS(wgnn_device_wait(dev, &test_error), WGNN_DEVICE_LOST, "lost");
            assert_int_equal(kind->run(&job), WGNN_DEVICE_LOST);
            test_fault_revive(dev);
            assert_int_equal(strip_device(false), blocks);
        }
    }
}

static void a_lost_device_can_be_closed_and_replaced(void **state) {
    (void)state;
    needs_vulkan();
    const int64_t blocks = wgnn_alloc_live();
    for (int lost = 1; lost >= 0; lost--) {
        test_job job = {.seed = 1};
        ASSERT_OK(wgnn_device_open(NULL, &job.dev, &test_error));
        test_fault_arm(job.dev, TEST_FAULT_LOSS, lost ? 3 : INT64_MAX);
        const wgnn_status st = test_jobs[TEST_KERNEL_JOB].run(&job);
        test_fault_disarm(job.dev);
        assert_int_equal(st, lost ? WGNN_DEVICE_LOST : WGNN_OK);
        wgnn_device_close(job.dev);
    }
    assert_int_equal(wgnn_alloc_live(), blocks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(making_a_pipeline_may_fail_at_any_vulkan_call),
        cmocka_unit_test(any_host_allocation_may_fail),
        cmocka_unit_test(any_device_allocation_may_fail),
        cmocka_unit_test(any_vulkan_call_may_lack_memory),
        cmocka_unit_test(opening_a_device_may_fail_at_any_allocation),
        cmocka_unit_test(a_lost_device_is_an_error_from_then_on),
        cmocka_unit_test(a_lost_device_can_be_closed_and_replaced),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
