// wgnn sheaf: measures a pose graph, optimises it and writes it back.
#include "formats/pose_report.h"
#include "formats/pose_svg.h"
#include "formats/text.h"
#include "output.h"
#include "runtime.h"
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool optimize, solve, robust, drop_rejected, json, overwrite;
static uint32_t top = 10;
static double ceiling = NAN;
static const char *output, *svg;

static const command_option options[] = {
    {"optimize", NULL, parse_flag, &optimize, "find the poses of least chi2, by Gauss-Newton from the chordal start"},
    {"solve", NULL, parse_flag, &solve, "find poses by chordal initialisation alone"},
    {"robust", NULL, parse_flag, &robust, "reject the loop closures and other measurements that disagree"},
    {"ceiling", "C", parse_number, &ceiling, "for --robust, the most chi2 or energy expected of a good edge"},
    {"output", "OUT", parse_text, &output, "write the graph (.g2o or -), or a TUM trajectory (.tum or .txt)",
     .letter = 'o'},
    {"drop-rejected", NULL, parse_flag, &drop_rejected, "leave the edges that --robust rejects out of it"},
    {"top", "K", parse_count, &top, "how many of the worst edges to list (default 10)"},
    {"json", NULL, parse_flag, &json, "print one JSON object"},
    {"svg", "OUT", parse_text, &svg, "draw the map from above, with the worst edges marked"},
    {"overwrite", NULL, parse_flag, &overwrite, "replace an existing file; never the input"},
    {0},
};

static bool output_is_tum(void) { return has_extension(output, ".tum") || has_extension(output, ".txt"); }

static void check_usage(void) {
    if (!isnan(ceiling) && !((float)ceiling > 0)) usage_error("--ceiling is %g, expected a positive one", ceiling);
    if (drop_rejected && !(robust && output)) usage_error("--drop-rejected needs --robust and --output");
    if (!output) return;
    if (strchr(file_name_of(output), '.') && !has_extension(output, ".g2o") && !output_is_tum())
        usage_error("--output is '%s', expected a name that ends in .g2o, .tum or .txt", output);
    if (svg && !strcmp(svg, output)) usage_error("--output and --svg are both '%s'", output);
    if (json && is_standard_stream(output)) usage_error("--json and --output cannot share standard output");
}

static wgnn_status read_graph(const char *path, wgnn_pose_graph **out, wgnn_error *err) {
    char *text;
    TRY(text_read(path, &text, err));
    wgnn_error cause;
    const wgnn_status st = wgnn_pose_graph_parse(text, strlen(text), out, &cause);
    free(text);
    return st ? FAIL(err, st, "'%s': %s", path, cause.message) : WGNN_OK;
}

static wgnn_status find_poses(wgnn_pose_graph *graph, wgnn_error *err) {
    const wgnn_pose_summary *summary = wgnn_pose_graph_summary(graph);
    const bool asked = optimize || solve || robust;
    if (!asked && !summary->unplaced_count) return WGNN_OK;
    if (!asked)
        note("%" PRIu32 " of the %" PRIu32 " nodes have no vertex, so all the poses are solved for",
             summary->unplaced_count, summary->node_count);
    if (chosen_precision() == WGNN_PRECISION_F16) note("sheaves are always computed in f32");
    wgnn_device *dev;
    TRY(open_device(&dev, err));
    const wgnn_status st = wgnn_pose_graph_solve(
        graph, dev,
        WGNN_POSE_SOLVE_DESC(.chordal_only = !optimize, .robust = robust, .ceiling = isnan(ceiling) ? 0 : ceiling),
        err);
    wgnn_device_close(dev);
    if (!st && !summary->converged) note("the solver stopped before it had converged");
    return st;
}

static wgnn_status write_graph(wgnn_pose_graph *graph, wgnn_error *err) {
    const wgnn_pose_format as_g2o = drop_rejected ? WGNN_POSE_G2O_INLIERS : WGNN_POSE_G2O;
    const char *text;
    TRY(wgnn_pose_graph_format(graph, output_is_tum() ? WGNN_POSE_TUM : as_g2o, &text, err));
    TRY(write_file(output, text, strlen(text), NULL, 0, err));
    return is_standard_stream(output) ? WGNN_OK : protect_file(output, err);
}

static wgnn_status process(wgnn_pose_graph *graph, wgnn_error *err) {
    const wgnn_pose_summary *summary = wgnn_pose_graph_summary(graph);
    if (output) TRY(check_output(output, overwrite, err));
    if (svg) TRY(check_output(svg, overwrite || has_extension(svg, ".svg"), err));
    TRY(find_poses(graph, err));
    if (!(summary->energy <= FLT_MAX)) return FAIL(err, WGNN_UNSUPPORTED, "the energy is too large for a 32-bit float");
    const size_t worst = top < summary->edge_count ? top : summary->edge_count;
    if (output) TRY(write_graph(graph, err));
    if (svg) TRY(pose_svg_write(svg, graph, worst, err));
    const bool output_is_taken = (output && is_standard_stream(output)) || (svg && is_standard_stream(svg));
    if (!output_is_taken) (json ? pose_report_json : pose_report_text)(graph, worst, optimize);
    return WGNN_OK;
}

static wgnn_status run_sheaf(words operands, wgnn_error *err) {
    check_usage();
    wgnn_pose_graph *graph;
    TRY(read_graph(operands.item[0], &graph, err));
    const wgnn_status st = process(graph, err);
    wgnn_pose_graph_free(graph);
    return st;
}

const command sheaf_command = {
    .name = "sheaf",
    .operands = "FILE.g2o [--optimize] [--robust] [--output OUT.g2o]",
    .summary = "Measure or optimise a g2o or TORO pose graph, and list its worst edges",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, text_options, runtime_options},
    .run = run_sheaf,
};
