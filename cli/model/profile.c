#include "model/profile.h"
#include <math.h>
#include <string.h>

typedef struct totals {
    double ms, flops, bytes, floor_ms;
    size_t count;
} totals;

static const wgnn_timing *timing(const profile *p, size_t index) { return wgnn_model_timing(p->model, index); }

wgnn_status profile_take(profile *p, wgnn_model *model, wgnn_error *err) {
    TRY(wgnn_model_profile(model, err));
    p->model = model;
    for (p->count = 0; timing(p, p->count);) p->count++;
    return WGNN_OK;
}

static void add(totals *sum, const profile *p, const wgnn_timing *row) {
    sum->ms += row->ms;
    sum->flops += row->flops;
    sum->bytes += row->bytes;
    sum->floor_ms += fmax(p->peak_tflops > 0 ? row->flops / p->peak_tflops * 1e-9 : 0,
                          p->peak_gbps > 0 ? row->bytes / p->peak_gbps * 1e-6 : 0);
    sum->count++;
}

static double per_second(double amount, double ms) { return ms > 0 ? 1e3 * amount / ms : 0; }

static bool has_floor(const profile *p) { return p->peak_tflops > 0 || p->peak_gbps > 0; }

static void print_heading(const profile *p, const char *first, const char *last) {
    print_line(stdout, "%s", "");
    print_line(stdout, "%5s %9s %9s %7s%s  %s", first, "ms", "GFLOP/s", "GB/s",
               has_floor(p) ? "  floor ms    gap ms" : "", last);
}

static void print_row(const profile *p, size_t number, const totals *sum, const char *kernel, const char *layer) {
    char gap[64] = "";
    if (has_floor(p)) snprintf(gap, sizeof gap, " %9.4f %9.4f", sum->floor_ms, sum->ms - sum->floor_ms);
    print_line(stdout, "%5zu %9.4f %9.1f %7.1f%s  %s%s%s", number, sum->ms, per_second(sum->flops, sum->ms) * 1e-9,
               per_second(sum->bytes, sum->ms) * 1e-9, gap, kernel, *layer ? "  " : "", layer);
}

static void print_by_kernel(const profile *p) {
    for (size_t i = 0; i < p->count; i++) {
        size_t first = 0;
        while (strcmp(timing(p, first)->kernel, timing(p, i)->kernel) != 0) first++;
        if (first < i) continue;
        totals sum = {0};
        for (size_t j = i; j < p->count; j++)
            if (!strcmp(timing(p, j)->kernel, timing(p, i)->kernel)) add(&sum, p, timing(p, j));
        print_row(p, sum.count, &sum, timing(p, i)->kernel, "");
    }
}

void profile_print(const profile *p) {
    totals all = {0};
    print_heading(p, "#", "kernel and layer");
    for (size_t i = 0; i < p->count; i++) {
        totals one = {0};
        add(&one, p, timing(p, i));
        add(&all, p, timing(p, i));
        print_row(p, i, &one, timing(p, i)->kernel, timing(p, i)->layer ? timing(p, i)->layer : "");
    }
    print_heading(p, "count", "kernel");
    print_by_kernel(p);
    print_row(p, all.count, &all, "total", "");
    if (!has_floor(p)) print_line(stdout, "Give --peak-tflops and --peak-gbps to see each dispatch's floor.");
}

void profile_print_json(const profile *p) {
    putchar('[');
    for (size_t i = 0; i < p->count; i++) {
        totals one = {0};
        add(&one, p, timing(p, i));
        printf("%s\n    {\"layer\": ", i ? "," : "");
        print_json_string(timing(p, i)->layer);
        printf(", \"kernel\": ");
        print_json_string(timing(p, i)->kernel);
        printf(", \"ms\": %.6g, \"flops\": %.0f, \"bytes\": %.0f, \"gflops\": %.6g, \"gbps\": %.6g", one.ms, one.flops,
               one.bytes, per_second(one.flops, one.ms) * 1e-9, per_second(one.bytes, one.ms) * 1e-9);
        if (has_floor(p)) printf(", \"floor_ms\": %.6g", one.floor_ms);
        putchar('}');
    }
    printf("\n  ]");
}
