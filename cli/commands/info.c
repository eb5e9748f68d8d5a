// wgnn info: describes a model without a GPU, or on one the plan that it gets.
#include "array.h"
#include "command.h"
#include "model/job.h"
#include "model/plan.h"
#include <inttypes.h>

static bool as_plan, as_dot;
static words shapes;

static const command_option options[] = {
    {"plan", NULL, parse_flag, &as_plan, "show the fused graph instead, one line for each dispatch; this needs a GPU"},
    {"dot", NULL, parse_flag, &as_dot, "the same for Graphviz: wgnn info MODEL --dot | dot -Tsvg > plan.svg"},
    {"shape", "[NAME=]1x3x224x224", parse_shapes, &shapes, "of a random input to plan for"},
    {0},
};

static void print_ports(const wgnn_model *model, const char *title,
                        const wgnn_port *(*get)(const wgnn_model *, size_t)) {
    print_line(stdout, "%s:", title);
    size_t optional = 0; // Old exporters list every weight as an input, which would bury the real ones.
    const wgnn_port *port;
    for (size_t i = 0; (port = get(model, i)); i++)
        if (!port->optional || ++optional <= 8)
            print_line(stdout, "  %s  %s %s%s", port->name, wgnn_dtype_name(port->type), port_shape(port).text,
                       port->optional ? " (optional)" : "");
    if (optional > 8) print_line(stdout, "  and %zu more optional ones", optional - 8);
}

static void print_operators(const wgnn_model *model) {
    const wgnn_operator_use *use;
    size_t unsupported = 0;
    print_line(stdout, "operators:");
    for (size_t i = 0; (use = wgnn_model_operator(model, i)); i++) {
        char planned[48] = "", dynamic[64] = "";
        if (use->planned) snprintf(planned, sizeof planned, "; %" PRIu32 " resolved while planning", use->planned);
        if (use->steered)
            snprintf(dynamic, sizeof dynamic, "; %" PRIu32 " data-dependent, with a readback", use->steered);
        print_line(stdout, "  %5" PRIu32 "  %s%s%s", use->count, use->name, planned, dynamic);
        unsupported += use->unsupported != NULL;
    }
    print_line(stdout, unsupported ? "unsupported:" : "every operator is supported");
    for (size_t i = 0; (use = wgnn_model_operator(model, i)); i++)
        if (use->unsupported) print_line(stdout, "  %s: %s", use->name, use->unsupported);
}

static wgnn_status show_plan(const char *path, wgnn_error *err) {
    job j;
    wgnn_status st = job_open(path, &j, err);
    if (!st) st = inputs_invent(j.model, shapes, &j.in, err);
    if (!st) st = wgnn_model_describe_plan(j.model, j.in.array, j.in.count, err);
    if (!st) (as_dot ? draw_plan : print_plan)(j.model);
    job_close(&j);
    return st;
}

static wgnn_status describe(words operands, wgnn_error *err) {
    if (as_plan || as_dot) return show_plan(operands.item[0], err);
    wgnn_model *model;
    TRY(wgnn_model_inspect(WGNN_MODEL_DESC(.path = operands.item[0]), &model, err));
    print_ports(model, "inputs", wgnn_model_input);
    print_ports(model, "outputs", wgnn_model_output);
    print_line(stdout, "metadata:");
    const wgnn_property *property;
    for (size_t i = 0; (property = wgnn_model_property(model, i)); i++)
        print_line(stdout, "  %s: %s", property->key, property->value);
    print_operators(model);
    wgnn_model_free(model);
    return WGNN_OK;
}

const command info_command = {
    .name = "info",
    .operands = "MODEL [--plan | --dot]",
    .summary = "Show a model's inputs, outputs, metadata and operators, and which are unsupported",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, JOB_OPTIONS},
    .run = describe,
};
