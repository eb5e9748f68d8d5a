// wgnn tune: finds the fastest kernels for a model's layers, and stores them for later runs.
#include "model/job.h"
#include "system.h"
#include <inttypes.h>

static words shapes;

static const command_option options[] = {
    {"shape", "[NAME=]1x3x224x224", parse_shapes, &shapes, "of an input to tune for; an open first size defaults to 1"},
    {0},
};

static wgnn_status report(wgnn_device *dev, wgnn_error *err) {
    const uint64_t tuned = wgnn_device_counter(dev, WGNN_COUNTER_TUNED);
    if (wgnn_device_counter(dev, WGNN_COUNTER_TUNED_STORED) < tuned)
        return FAIL(err, WGNN_IO,
                    "the winners could not be stored: set WGNN_CACHE_DIR to a folder that can be written");
    if (!tuned) print_line(stdout, "nothing is left to tune for these shapes on %s", wgnn_device_adapter(dev)->name);
    if (tuned)
        print_line(stdout, "tuned %" PRIu64 " operations on %s in %.1f s", tuned, wgnn_device_adapter(dev)->name,
                   process_seconds());
    return WGNN_OK;
}

static wgnn_status tune(words operands, wgnn_error *err) {
    job j;
    wgnn_status st = job_open(operands.item[0], &j, err);
    if (!st) st = inputs_invent(j.model, shapes, &j.in, err);
    if (!st) st = wgnn_device_set_tuning(j.dev, WGNN_TUNING_MEASURE, err);
    if (!st) st = job_run(&j, err);
    if (!st) st = report(j.dev, err);
    job_close(&j);
    return st;
}

const command tune_command = {
    .name = "tune",
    .operands = "MODEL [--shape NAME=1x3x224x224]",
    .summary = "Time the kernels for each layer on this GPU, and store the fastest for later runs",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, JOB_OPTIONS},
    .run = tune,
};
