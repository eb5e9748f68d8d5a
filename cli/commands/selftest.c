// wgnn selftest: checks the kernels on one adapter, and prints what a bug report needs.
#include "adapter.h"
#include "rates.h"
#include "runtime.h"
#include <inttypes.h>

static bool as_json;

static const command_option options[] = {
    {"json", NULL, parse_flag, &as_json, "print one JSON object"},
    {0},
};

enum { PASSED, FAILED, SKIPPED, OUTCOMES };
static const char *const outcomes[OUTCOMES] = {"passed", "failed", "skipped"};

static void print_text_field(const char *name, const char *text) {
    printf("\"%s\": ", name);
    print_json_string(text);
    fputs(", ", stdout);
}

static void print_heading(const wgnn_adapter *a) {
    if (!as_json) {
        printf("wgnn %s\n", wgnn_version());
        print_adapter_name(a);
        printf("  id        %04" PRIx32 ":%04" PRIx32 "\n", a->vendor_id, a->device_id);
        print_adapter_features(a);
        return;
    }
    putchar('{');
    print_text_field("version", wgnn_version());
    print_text_field("adapter", a->name);
    print_text_field("driver", a->driver);
    print_text_field("backend", wgnn_backend_name(a->backend));
    print_text_field("kind", adapter_kind_name(a));
    print_text_field("switched_off", a->switched_off);
    printf("\"vendor_id\": %" PRIu32 ", \"device_id\": %" PRIu32 ", \"f16\": %s, \"subgroup_size\": %" PRIu32
           ", \"tensor_cores\": %s, \"checks\": [",
           a->vendor_id, a->device_id, a->has_f16 ? "true" : "false", a->subgroup_size, a->matrix_m ? "true" : "false");
}

static int run_check(wgnn_device *dev, size_t index) {
    fflush(stdout); // If the driver hangs or crashes, the output shows how far it came.
    wgnn_error why = {0};
    const wgnn_status st = wgnn_selftest_run(dev, index, &why);
    const int outcome = !st ? PASSED : st == WGNN_UNSUPPORTED ? SKIPPED : FAILED;
    if (as_json) {
        fputs(index ? ", {" : "{", stdout);
        print_text_field("name", wgnn_selftest_name(index));
        if (st) print_text_field("message", why.message);
        printf("\"result\": \"%s\"}", outcomes[outcome]);
    } else {
        print_line(stdout, "%-8s %s%s%s", outcomes[outcome], wgnn_selftest_name(index), st ? ": " : "",
                   st ? why.message : "");
    }
    return outcome;
}

// A rate that could not be measured is 0.
static void print_rate(const char *key, const char *name, const char *unit, double rate) {
    if (as_json && rate == 0) printf(", \"%s\": null", key);
    if (as_json && rate > 0) printf(", \"%s\": %.6g", key, rate * 1e-9);
    if (!as_json && rate > 0) printf("%-10s %9.*f %s\n", name, rate < 1e11 ? 2 : 0, rate * 1e-9, unit);
}

static wgnn_status report_rates(wgnn_device *dev, wgnn_error *err) {
    double bandwidth = 0, f32 = 0, f16 = 0;
    wgnn_status st = measure_bandwidth(dev, &bandwidth, err);
    if (!st) st = measure_gemm(dev, WGNN_F32, &f32, err);
    if (!st && wgnn_device_adapter(dev)->has_f16) st = measure_gemm(dev, WGNN_F16, &f16, err);
    print_rate("bandwidth_gbps", "bandwidth", "GB/s", bandwidth);
    print_rate("gemm_f32_gflops", "GEMM f32", "GFLOP/s", f32);
    print_rate("gemm_f16_gflops", "GEMM f16", "GFLOP/s", f16);
    return st;
}

static wgnn_status selftest(words operands, wgnn_error *err) {
    (void)operands;
    wgnn_device *dev;
    TRY(open_device(&dev, err));
    print_heading(wgnn_device_adapter(dev));
    int counts[OUTCOMES] = {0};
    for (size_t i = 0; wgnn_selftest_name(i); i++) counts[run_check(dev, i)]++;
    if (as_json) putchar(']');
    const wgnn_status st = report_rates(dev, err);
    wgnn_device_close(dev);
    printf(as_json ? ", \"passed\": %d, \"failed\": %d, \"skipped\": %d}\n" : "%d passed, %d failed, %d skipped\n",
           counts[PASSED], counts[FAILED], counts[SKIPPED]);
    return counts[FAILED] ? FAIL(err, WGNN_INTERNAL, "%d of the checks failed", counts[FAILED]) : st;
}

const command selftest_command = {
    .name = "selftest",
    .operands = "",
    .summary = "Check every kernel family against known answers, and measure bandwidth and GEMM rate",
    .options = {options, DEVICE_OPTIONS},
    .run = selftest,
};
