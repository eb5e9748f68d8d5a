// wgnn bench: times a model.
#include "array.h"
#include "model/job.h"
#include "model/profile.h"
#include "system.h"
#include <inttypes.h>
#include <stdlib.h>

static words shapes;
static uint32_t runs;
static bool as_json, with_profile;
static profile dispatches;

static const command_option options[] = {
    {"shape", "[NAME=]1x3x224x224", parse_shapes, &shapes, "of a random input; an open first size defaults to 1"},
    {"runs", "N", parse_count, &runs, "timed runs of each kind (default 50; 5 on a software adapter)"},
    {"json", NULL, parse_flag, &as_json, "print one JSON object"},
    {"profile", NULL, parse_flag, &with_profile, "show each dispatch's time and rate"},
    {"peak-tflops", "T", parse_number, &dispatches.peak_tflops, "the card's arithmetic peak, for the floors"},
    {"peak-gbps", "B", parse_number, &dispatches.peak_gbps, "its memory bandwidth in GB/s, likewise"},
    {0},
};

typedef struct benchmark {
    job job;
    double first_result_ms; // Since the process started.
    double resident_ms, host_ms;
    uint64_t bytes, held_bytes, pipelines;
    bool profiled;
} benchmark;

static wgnn_status run_once(const job *j, bool resident, wgnn_error *err) {
    return resident ? wgnn_model_replay(j->model, err) : job_run(j, err);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static wgnn_status median_ms(const job *j, bool resident, double *out, wgnn_error *err) {
    const double warm_until = process_seconds() + 0.4; // An idle H100 takes 0.2 to 0.3 s to raise its clocks.
    while (process_seconds() < warm_until) TRY(run_once(j, resident, err));
    double *times = calloc(runs, sizeof *times);
    if (!times) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    wgnn_status st = WGNN_OK;
    for (uint32_t i = 0; i < runs && !st; i++) {
        const double start = process_seconds();
        st = run_once(j, resident, err);
        times[i] = 1e3 * (process_seconds() - start);
    }
    qsort(times, runs, sizeof *times, ascending);
    *out = (times[(runs - 1) / 2] + times[runs / 2]) / 2;
    free(times);
    return st;
}

static wgnn_status measure(benchmark *b, const char *path, wgnn_error *err) {
    TRY(job_open(path, &b->job, err));
    TRY(inputs_invent(b->job.model, shapes, &b->job.in, err));
    TRY(job_run(&b->job, err));
    b->first_result_ms = 1e3 * process_seconds();

    const wgnn_adapter *adapter = wgnn_device_adapter(b->job.dev);
    if (!runs) runs = adapter->kind == WGNN_ADAPTER_SOFTWARE ? 5 : 50;
    TRY(median_ms(&b->job, true, &b->resident_ms, err));
    TRY(median_ms(&b->job, false, &b->host_ms, err));
    b->bytes = wgnn_device_counter(b->job.dev, WGNN_COUNTER_BYTES);
    b->held_bytes = wgnn_device_counter(b->job.dev, WGNN_COUNTER_HELD_BYTES);
    b->pipelines = wgnn_device_counter(b->job.dev, WGNN_COUNTER_PIPELINES);
    b->profiled = with_profile || adapter->has_timestamps; // The profile is also what counts the dispatches.
    return b->profiled ? profile_take(&dispatches, b->job.model, err) : WGNN_OK;
}

static void print_text(const benchmark *b) {
    const wgnn_adapter *adapter = wgnn_device_adapter(b->job.dev);
    print_line(stdout, "device        %s through %s", adapter->name, wgnn_backend_name(adapter->backend));
    for (const wgnn_array *input = b->job.in.array; input < b->job.in.array + b->job.in.count; input++)
        print_line(stdout, "input         %s: %s %s", input->name, wgnn_dtype_name(input->type),
                   array_shape(input).text);
    print_line(stdout, "resident      %.3f ms (median of %" PRIu32 ")", b->resident_ms, runs);
    print_line(stdout, "host to host  %.3f ms", b->host_ms);
    print_line(stdout, "first result  %.0f ms after process start (device open at %.0f, model loaded at %.0f)",
               b->first_result_ms, b->job.opened_ms, b->job.loaded_ms);
    if (b->profiled) print_line(stdout, "dispatches    %zu (%" PRIu64 " shaders)", dispatches.count, b->pipelines);
    print_line(stdout, "GPU memory    %.1f MB in buffers, %.1f MB held", 1e-6 * b->bytes, 1e-6 * b->held_bytes);
    if (with_profile) profile_print(&dispatches);
}

static void print_json(const benchmark *b) {
    static const char *const precisions[] = {"default", "f32", "f16"};
    const wgnn_adapter *adapter = wgnn_device_adapter(b->job.dev);
    printf("{\n  \"version\": 1,\n  \"device\": ");
    print_json_string(adapter->name);
    printf(",\n  \"backend\": \"%s\",\n  \"precision\": \"%s\",\n  \"inputs\": {", wgnn_backend_name(adapter->backend),
           precisions[chosen_precision()]);
    for (size_t i = 0; i < b->job.in.count; i++) {
        if (i) printf(", ");
        print_json_string(b->job.in.array[i].name);
        printf(": \"%s\"", array_shape(&b->job.in.array[i]).text);
    }
    printf("},\n  \"runs\": %" PRIu32 ",\n  \"resident_ms\": %.6g,\n  \"host_ms\": %.6g,\n", runs, b->resident_ms,
           b->host_ms);
    printf("  \"device_open_ms\": %.1f,\n  \"model_loaded_ms\": %.1f,\n  \"first_result_ms\": %.1f,\n",
           b->job.opened_ms, b->job.loaded_ms, b->first_result_ms);
    if (b->profiled) printf("  \"dispatches\": %zu,\n", dispatches.count);
    printf("  \"shaders\": %" PRIu64 ",\n  \"gpu_bytes\": %" PRIu64 ",\n  \"gpu_held_bytes\": %" PRIu64, b->pipelines,
           b->bytes, b->held_bytes);
    if (with_profile) {
        printf(",\n  \"profile\": ");
        profile_print_json(&dispatches);
    }
    printf("\n}\n");
}

static wgnn_status bench(words operands, wgnn_error *err) {
    benchmark b = {0};
    const wgnn_status st = measure(&b, operands.item[0], err);
    if (!st) (as_json ? print_json : print_text)(&b);
    job_close(&b.job);
    return st;
}

const command bench_command = {
    .name = "bench",
    .operands = "MODEL [--shape NAME=1x3x224x224] [--profile] [--json]",
    .summary = "Time a model, with its data resident on the GPU and from host to host",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, JOB_OPTIONS},
    .run = bench,
};
