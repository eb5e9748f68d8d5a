// wgnn tune: finds the fastest kernels for a model's layers, and stores them for later runs.
#include "inputs.h"
#include "photo.h"
#include "runtime.h"
#include <inttypes.h>

static words shapes;

static const option options[] = {
    {"shape", "[NAME=]1x3x224x224", parse_words, &shapes, "of an input to tune for; an open first size defaults to 1"},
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
    wgnn_device *dev = NULL;
    wgnn_model *model = NULL;
    wgnn_arrays *outputs = NULL;
    inputs in = {0};
    wgnn_status st = open_device(&dev, err);
    if (!st) st = wgnn_device_set_tuning(dev, WGNN_TUNING_MEASURE, err);
    if (!st) st = load_model(dev, operands.item[0], &model, err);
    if (!st) st = inputs_read(model, &in, err);
    if (!st) st = inputs_invent(model, shapes, &in, err);
    if (!st) st = wgnn_model_run(model, in.array, in.count, &outputs, err);
    if (!st) st = report(dev, err);
    wgnn_arrays_free(outputs);
    inputs_free(&in);
    wgnn_model_free(model);
    wgnn_device_close(dev);
    return st;
}

const command tune_command = {
    .name = "tune",
    .operands = "MODEL [--shape NAME=1x3x224x224]",
    .summary = "Time the kernels for each layer on this GPU, and store the fastest for later runs",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, input_options, photo_options, runtime_options, model_options},
    .run = tune,
};
