// Long use holds memory level, and threads that share a device get their own answers.
#include "support/harness.h"
#include "support/jobs.h"
#include <malloc.h>
#include <pthread.h>

typedef struct usage {
    int64_t blocks;
    uint64_t held, pipelines;
    size_t heap; // Of the whole process, and so of the driver too.
} usage;

static usage usage_now(void) {
    wgnn_device *dev = test_device();
    ASSERT_OK(wgnn_device_wait(dev, &test_error));
    const struct mallinfo2 heap = mallinfo2();
    return (usage){wgnn_alloc_live(), wgnn_device_counter(dev, WGNN_COUNTER_HELD_BYTES),
                   wgnn_device_counter(dev, WGNN_COUNTER_PIPELINES), heap.uordblks + heap.hblkhd};
}

static void repeat(const test_job_kind *kind, int cycles, int runs) {
    for (int i = 0; i < cycles; i++) {
        test_job job = {test_device(), .seed = (float)(1 + i % 5), .runs = runs};
        if (kind->run(&job)) fail_msg("%s, cycle %d: %s", kind->name, i, job.error.message);
    }
}

static void assert_level(const char *name, usage before) {
    enum { SLACK = 128 << 10 }; // For the driver's pools. The smallest block, leaked in each of 10,000 runs, is more.
    const usage after = usage_now();
    print_message("%s: the heap grew by %ld bytes\n", name, (long)after.heap - (long)before.heap);
    assert_int_equal(after.blocks, before.blocks);
    assert_int_equal(after.held, before.held);
    assert_int_equal(after.pipelines, before.pipelines);
    assert_true(after.heap <= before.heap + SLACK);
}

static void loading_and_freeing_200_times_holds_memory_level(void **state) {
    (void)state;
    for (const test_job_kind *kind = test_jobs; kind < test_jobs + TEST_JOB_KINDS; kind++) {
        repeat(kind, test_adapter()->kind == WGNN_ADAPTER_SOFTWARE ? 20 : 300, 3); // A card's pools fill slowly.
        const usage before = usage_now();
        repeat(kind, 200, 1);
        assert_level(kind->name, before);
    }
}

// The model stays loaded while memory is measured, so that what it gathers would show.
static void running_10000_times_holds_memory_level(void **state) {
    (void)state;
    test_job job = {test_device(), .seed = 1, .runs = 100};
    assert_int_equal(test_job_load_model(&job, &job.shared), WGNN_OK);
    assert_int_equal(test_jobs[TEST_MODEL_JOB].run(&job), WGNN_OK);
    const usage before = usage_now();
    const uint64_t buffers = wgnn_device_counter(job.dev, WGNN_COUNTER_BUFFERS);
    job.runs = 10000;
    if (test_jobs[TEST_MODEL_JOB].run(&job)) fail_msg("%s", job.error.message);
    assert_level("model", before);
    assert_int_equal(wgnn_device_counter(job.dev, WGNN_COUNTER_BUFFERS), buffers);
    wgnn_model_free(job.shared);
}

static void *work(void *argument) {
    test_job *job = argument;
    wgnn_model *shared = job->shared;
    for (int i = 0; i < 12; i++) {
        job->shared = i % 2 ? shared : NULL;
        if (test_jobs[(i + (int)job->seed) % TEST_JOB_KINDS].run(job)) break;
    }
    return NULL;
}

// This comes first, so that the threads also race to compile the shaders.
static void eight_threads_share_a_device_and_a_model(void **state) {
    (void)state;
    enum { THREADS = 8 };
    test_job loader = {test_device()}, jobs[THREADS];
    pthread_t threads[THREADS];
    assert_int_equal(test_job_load_model(&loader, &loader.shared), WGNN_OK);
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (test_job){loader.dev, .seed = (float)(1 + 5 * i), .runs = 5, .shared = loader.shared};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &jobs[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    wgnn_model_free(loader.shared);
    for (int i = 0; i < THREADS; i++)
        if (jobs[i].error.status) fail_msg("thread %d: %s", i, jobs[i].error.message);
    assert_int_equal(usage_now().held, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_threads_share_a_device_and_a_model),
        cmocka_unit_test(loading_and_freeing_200_times_holds_memory_level),
        cmocka_unit_test(running_10000_times_holds_memory_level),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
