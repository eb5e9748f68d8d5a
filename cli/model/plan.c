#include "model/plan.h"
#include <inttypes.h>

void print_plan(const wgnn_model *model) {
    const wgnn_dispatch_info *d;
    for (size_t i = 0; (d = wgnn_model_dispatch(model, i)); i++) {
        char result[16] = "out";
        if (d->tensor) snprintf(result, sizeof result, "%%%" PRIu32, d->tensor);
        print_line(stdout, "%4zu  %s %s = %s(%s)%s%s  # %s", i + 1, result, d->output, d->kernel, d->inputs,
                   *d->epilogue ? " | " : "", d->epilogue, d->layer);
    }
}

// A layer's name comes from the file. Graphviz would read a quote, a backslash or an entity in it as its own.
static void print_label_line(const char *text) {
    char safe[2048];
    wgnn_escape(safe, sizeof safe, text, WGNN_ESCAPE_TERMINAL);
    for (const char *c = safe; *c; c++) {
        if (*c == '"' || *c == '\\') putchar('\\');
        putchar(*c);
        if (*c == '&') fputs("amp;", stdout);
    }
    fputs("\\n", stdout);
}

// The dispatches of one tensor, such as the two of a split-K GEMM, share a box.
void draw_plan(const wgnn_model *model) {
    puts("digraph plan {\n  node [fontname=\"sans-serif\", fontsize=10];");
    const wgnn_dispatch_info *d;
    for (size_t i = 0; (d = wgnn_model_dispatch(model, i));) {
        char node[32];
        snprintf(node, sizeof node, "\"%s%zu\"", d->tensor ? "t" : "out", d->tensor ? (size_t)d->tensor : i);
        printf("  %s [shape=box, label=\"", node);
        print_label_line(d->layer);
        const wgnn_dispatch_info *next = d;
        do {
            print_label_line(next->kernel);
            next = wgnn_model_dispatch(model, ++i);
        } while (next && d->tensor && next->tensor == d->tensor);
        if (*d->epilogue) print_label_line(d->epilogue);
        print_label_line(d->output);
        puts("\"];");
        for (uint32_t s = 0; s < d->source_count; s++) printf("  \"t%" PRIu32 "\" -> %s;\n", d->sources[s], node);
    }
    puts("}");
}
