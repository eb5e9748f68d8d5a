// Small, whole uses of the public interface, from creating objects to freeing them, that check their own answers.
// They use no cmocka call, so any thread may run them.
#ifndef WGNN_TESTS_JOBS_H
#define WGNN_TESTS_JOBS_H

#include "wgnn/wgnn.h"
#include <stdbool.h>

typedef struct test_job {
    wgnn_device *dev;
    float seed;         // A small whole number from 1, on which the inputs and the answers depend.
    int runs;           // How often the middle part is repeated. 0: once.
    bool retries;       // A call that lacks memory is made once more, on the same objects.
    wgnn_model *shared; // If set, the model job runs this and loads none.
    wgnn_error error;   // A wrong answer is WGNN_INTERNAL.
} test_job;

typedef struct test_job_kind {
    const char *name;
    wgnn_status (*run)(test_job *job);
} test_job_kind;

enum { TEST_MODEL_JOB, TEST_KERNEL_JOB, TEST_SHEAF_JOB, TEST_TILER_JOB, TEST_RUNS_JOB, TEST_JOB_KINDS };
extern const test_job_kind test_jobs[TEST_JOB_KINDS];

wgnn_status test_job_load_model(test_job *job, wgnn_model **out);

#endif
