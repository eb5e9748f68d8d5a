// wgnn check: runs a model in f16 and in f32, and names the first layer that f16 spoils.
#include "model/job.h"
#include <inttypes.h>

static double tolerance = 1e-2;
static bool every_layer;

static const command_option options[] = {
    {"tolerance", "T", parse_number, &tolerance, "the error allowed, over a layer's largest value (default 0.01)"},
    {"layers", NULL, parse_flag, &every_layer, "list every layer"},
    {0},
};

typedef struct findings {
    const wgnn_layer_check *overflow, *drift; // The first of each.
    const wgnn_layer_check *output;           // The one that is furthest off.
} findings;

static findings scan_layers(const wgnn_model *model) {
    findings f = {0};
    const wgnn_layer_check *row;
    if (every_layer) print_line(stdout, "%10s %10s %10s  layer", "largest", "error", "overflows");
    for (size_t i = 0; (row = wgnn_model_checked_layer(model, i)); i++) {
        if (every_layer)
            print_line(stdout, "%10.4g %10.2e %10" PRIu64 "  %s%s", row->largest, row->error, row->overflows,
                       row->output ? "output " : "", row->layer);
        if (!f.overflow && row->overflows) f.overflow = row;
        if (!f.drift && row->error > tolerance) f.drift = row;
        if (row->output && (!f.output || row->error > f.output->error)) f.output = row;
    }
    return f;
}

// Layers in the middle of a sound network often drift further than its outputs, which alone decide.
static wgnn_status report(findings f, wgnn_error *err) {
    if (f.overflow)
        return FAIL(err, WGNN_UNSUPPORTED,
                    "layer '%s' overflows in f16: %" PRIu64 " values, where f32 reaches %.4g; try --keep-f32 on it",
                    f.overflow->layer, f.overflow->overflows, f.overflow->largest);
    if (f.drift && (!f.output || f.output->error > tolerance))
        return FAIL(err, WGNN_UNSUPPORTED,
                    "layer '%s' is the first to drift in f16, by %.2g of its largest value; try --keep-f32 on it",
                    f.drift->layer, f.drift->error);
    print_line(stdout, "f16 is sound: nothing overflows, and the outputs are within %.2g of their largest values",
               f.output ? f.output->error : 0);
    if (f.drift)
        print_line(stdout, "layer '%s' is the first to drift, by %.2g, but the outputs recover", f.drift->layer,
                   f.drift->error);
    return WGNN_OK;
}

static wgnn_status check(words operands, wgnn_error *err) {
    job j;
    wgnn_status st = job_open(operands.item[0], &j, err);
    if (!st) st = wgnn_model_check(j.model, j.in.array, j.in.count, err);
    if (!st) st = report(scan_layers(j.model), err);
    job_close(&j);
    return st;
}

const command check_command = {
    .name = "check",
    .operands = "MODEL -i [NAME=]FILE...",
    .summary = "Run a model in f16 and in f32, and name the first layer that overflows or drifts",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, JOB_OPTIONS},
    .run = check,
};
