// wgnn run: runs a model on files.
#include "array.h"
#include "formats/npy.h"
#include "model/job.h"
#include "model/labels.h"
#include "output.h"
#include "system.h"
#include <math.h>

#define OUTPUT_PATH "%s/output_%zu.npy"

static const char *folder, *labels_path;
static uint32_t top = 5, runs = 1;

static const command_option options[] = {
    {"output", "DIR", parse_text, &folder, "write DIR/output_0.npy, DIR/output_1.npy and so on", .letter = 'o'},
    {"labels", "FILE", parse_text, &labels_path, "print the best classes; the file has a label on each line"},
    {"top", "N", parse_count, &top, "how many classes (default 5)"},
    {"runs", "N", parse_count, &runs, "run N times, to see the time without compiling (default 1)"},
    {0},
};

static void print_output(size_t index, const wgnn_array *output) {
    const size_t count = array_count(output);
    double least = INFINITY, most = -INFINITY;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = array_value(output, i);
        if (value < least) least = value;
        if (value > most) most = value;
        nans += isnan(value) != 0;
    }
    char range[64] = "", invalid[40] = "";
    if (count > nans) snprintf(range, sizeof range, least == most ? ", %g" : ", from %g to %g", least, most);
    if (nans) snprintf(invalid, sizeof invalid, ", %zu NaN", nans);
    print_line(stdout, "output %zu '%s': %s %s%s%s", index, output->name, wgnn_dtype_name(output->type),
               array_shape(output).text, range, invalid);
}

// Before anything is written, so that a refusal leaves the folder as it was.
static wgnn_status prepare_folder(const wgnn_model *model, wgnn_error *err) {
    TRY(make_folder(folder, err));
    for (size_t i = 0; wgnn_model_output(model, i); i++) {
        path_text path;
        TRY(make_path(&path, err, OUTPUT_PATH, folder, i));
        TRY(check_output(path.text, true, err));
    }
    return WGNN_OK;
}

static wgnn_status report_outputs(const wgnn_arrays *outputs, const labels *names, wgnn_error *err) {
    for (size_t i = 0; folder && i < wgnn_arrays_count(outputs); i++) {
        path_text path;
        TRY(make_path(&path, err, OUTPUT_PATH, folder, i));
        TRY(npy_write(path.text, wgnn_arrays_get(outputs, i), err));
    }
    if (labels_path) return labels_print_top(names, outputs, top, err);
    for (size_t i = 0; i < wgnn_arrays_count(outputs); i++) print_output(i, wgnn_arrays_get(outputs, i));
    return WGNN_OK;
}

static wgnn_status run_and_report(const job *j, const labels *names, wgnn_error *err) {
    double first = 0, last = 0;
    for (uint32_t i = 0; i < runs; i++) {
        wgnn_arrays *outputs;
        const double start = process_seconds();
        TRY(wgnn_model_run(j->model, j->in.array, j->in.count, &outputs, err));
        last = process_seconds() - start;
        if (i == 0) first = last;
        const wgnn_status st = i == 0 ? report_outputs(outputs, names, err) : WGNN_OK;
        wgnn_arrays_free(outputs);
        TRY(st);
    }
    const wgnn_adapter *adapter = wgnn_device_adapter(j->dev);
    char later[48] = "";
    if (runs > 1) snprintf(later, sizeof later, "%.2f ms a run, after ", 1e3 * last);
    print_line(stdout, "%s%.0f ms for the first run, which plans and compiles, on %s through %s", later, 1e3 * first,
               adapter->name, wgnn_backend_name(adapter->backend));
    return WGNN_OK;
}

static wgnn_status run(words operands, wgnn_error *err) {
    job j = {0};
    labels names = {0};
    wgnn_status st = labels_path ? labels_read(labels_path, &names, err) : WGNN_OK;
    if (!st) st = job_open(operands.item[0], &j, err);
    if (!st && folder) st = prepare_folder(j.model, err);
    if (!st) st = run_and_report(&j, &names, err);
    labels_free(&names);
    job_close(&j);
    return st;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL -i [NAME=]FILE... [-o DIR]",
    .summary = "Run a model on arrays or photos",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, text_options, JOB_OPTIONS},
    .run = run,
};
