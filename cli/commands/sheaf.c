// wgnn sheaf: finds the edges of a pose graph that disagree with the rest.
#include "formats/text.h"
#include "output.h"
#include "pose/pose_sheaf.h"
#include "pose/pose_svg.h"
#include "runtime.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool solve, robust, json, overwrite;
static uint32_t top = 10;
static double ceiling = 10;
static const char *svg;

static const command_option options[] = {
    {"solve", NULL, parse_flag, &solve, "find poses by chordal initialisation, rather than take the file's"},
    {"robust", NULL, parse_flag, &robust, "solve repeatedly, discounting the loop closures that disagree"},
    {"ceiling", "ENERGY", parse_number, &ceiling, "for --robust, the most expected of a good edge (default 10)"},
    {"top", "K", parse_count, &top, "how many of the worst edges to list (default 10)"},
    {"json", NULL, parse_flag, &json, "print one JSON object"},
    {"svg", "OUT", parse_text, &svg, "draw the map from above, with the worst edges marked"},
    {"overwrite", NULL, parse_flag, &overwrite, "replace an existing file; never the input"},
    {0},
};

typedef struct findings {
    pose_graph graph;
    pose_solution solution; // No rounds: the poses are the file's.
    float energy;
    wgnn_sheaf_lanes lanes; // With a token on each node.
    wgnn_sheaf_rank *worst;
    size_t worst_count;
} findings;

static wgnn_status examine(wgnn_sheaf *sheaf, findings *f, wgnn_error *err) {
    TRY(wgnn_sheaf_read(sheaf, WGNN_SHEAF_ENERGY, 0, &f->energy, 1, err));
    if (!isfinite(f->energy)) return FAIL(err, WGNN_UNSUPPORTED, "the energy is too large for a 32-bit float");
    wgnn_sheaf_token *tokens = calloc(f->graph.node_count, sizeof *tokens);
    if (!tokens) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    for (uint32_t v = 0; v < f->graph.node_count; v++) tokens[v].node = v;
    const wgnn_status st = wgnn_sheaf_set_tokens(sheaf, tokens, f->graph.node_count, err);
    free(tokens);
    TRY(st);
    TRY(wgnn_sheaf_read(sheaf, WGNN_SHEAF_LANES, 0, &f->lanes, 1, err));
    if (!(f->worst = calloc(top, sizeof *f->worst))) return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    return wgnn_sheaf_top(sheaf, f->worst, top, &f->worst_count, err);
}

static wgnn_status find(findings *f, wgnn_error *err) {
    size_t unplaced = 0;
    for (size_t v = 0; v < f->graph.node_count; v++) unplaced += !f->graph.nodes[v].line;
    if (unplaced && !solve && !robust)
        note("%zu of the %zu nodes have no vertex, so all the poses are solved for", unplaced, f->graph.node_count);
    if (chosen_precision() == WGNN_PRECISION_F16) note("sheaves are always computed in f32");
    wgnn_device *dev = NULL;
    wgnn_sheaf *sheaf = NULL;
    wgnn_status st = open_device(&dev, err);
    if (!st && (solve || robust || unplaced))
        st = pose_graph_solve(dev, &f->graph, robust ? (float)ceiling : 0, &f->solution, err);
    if (!st && f->solution.rounds && !f->solution.converged) note("the solver stopped before it had converged");
    if (!st) st = pose_sheaf_create(dev, &f->graph, &sheaf, err);
    if (!st) st = examine(sheaf, f, err);
    wgnn_sheaf_free(sheaf);
    wgnn_device_close(dev);
    return st;
}

static void print_json(const findings *f) {
    const uint32_t *count = f->lanes.count;
    const float *energy = f->lanes.energy;
    const pose_solution *s = &f->solution;
    printf("{\"version\": 1, \"nodes\": %zu, \"edges\": %zu, \"dimension\": %d, \"energy\": %.9g,\n",
           f->graph.node_count, f->graph.edge_count, f->graph.dimension, f->energy);
    printf(" \"lanes\": [%" PRIu32 ", %" PRIu32 ", %" PRIu32 ", %" PRIu32 "],\n", count[0], count[1], count[2],
           count[3]);
    if (isfinite(energy[3]))
        printf(" \"lane_energy\": [%.9g, %.9g, %.9g, %.9g],\n", energy[0], energy[1], energy[2], energy[3]);
    if (s->rounds && isfinite(s->relaxed_energy + s->rounded_energy))
        printf(" \"solve\": {\"rounds\": %" PRIu32 ", \"iterations\": %" PRIu32
               ", \"converged\": %s, \"relaxed_rotation_energy\": %.9g, \"rotation_energy\": %.9g},\n",
               s->rounds, s->iterations, s->converged ? "true" : "false", s->relaxed_energy, s->rounded_energy);
    printf(" \"top\": [");
    for (const wgnn_sheaf_rank *r = f->worst; r < f->worst + f->worst_count; r++)
        printf("%s\n  {\"edge\": %" PRIu32 ", \"source\": %" PRId64 ", \"target\": %" PRId64 ", \"energy\": %.9g}",
               r == f->worst ? "" : ",", r->edge, f->graph.edges[r->edge].id[0], f->graph.edges[r->edge].id[1],
               r->energy);
    printf("]}\n");
}

static void print_text(const findings *f) {
    static const char *const lanes[] = {"reflex, below 0.01", "retrieval, below 0.1", "heavy, below 1", "human"};
    printf("%zu nodes and %zu edges in %d dimensions\n", f->graph.node_count, f->graph.edge_count, f->graph.dimension);
    printf("energy %.6g ", f->energy);
    if (!f->solution.rounds) printf("at the file's vertices\n");
    if (f->solution.rounds)
        printf("after chordal initialisation (rounds %" PRIu32 ", iterations %" PRIu32 ")\n", f->solution.rounds,
               f->solution.iterations);
    printf("\n%-22s %9s %12s\n", "lane, by local energy", "nodes", "energy");
    for (int i = 0; i < 4; i++) printf("%-22s %9" PRIu32 " %12.6g\n", lanes[i], f->lanes.count[i], f->lanes.energy[i]);
    if (f->worst_count) printf("\n%4s %8s %8s %9s %12s %7s\n", "rank", "edge", "source", "target", "energy", "share");
    for (const wgnn_sheaf_rank *r = f->worst; r < f->worst + f->worst_count; r++) {
        const pose_edge *e = &f->graph.edges[r->edge];
        printf("%4" PRIu32 " %8" PRIu32 " %8" PRId64 " %9" PRId64 " %12.6g %6.1f%%  %s\n", r->rank, r->edge, e->id[0],
               e->id[1], r->energy, 100 * r->share, is_odometry(e) ? "odometry" : "loop closure");
    }
}

static wgnn_status run_sheaf(words operands, wgnn_error *err) {
    if (!((float)ceiling > 0)) usage_error("--ceiling is %g, expected a positive energy", ceiling);
    findings f = {0};
    wgnn_status st = g2o_read(operands.item[0], &f.graph, err);
    if (!st && svg) st = check_output(svg, overwrite || has_extension(svg, ".svg"), err);
    if (!st) st = find(&f, err);
    if (!st && svg) st = pose_svg_write(svg, &f.graph, f.energy, f.worst, f.worst_count, err);
    if (!st) (json ? print_json : print_text)(&f);
    free(f.worst);
    pose_graph_free(&f.graph);
    return st;
}

const command sheaf_command = {
    .name = "sheaf",
    .operands = "FILE.g2o",
    .summary = "Measure how well a pose graph agrees with itself, and list its worst edges",
    .least_operands = 1,
    .most_operands = 1,
    .options = {options, text_options, runtime_options},
    .run = run_sheaf,
};
