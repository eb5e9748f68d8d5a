#include "pose/pose_sheaf.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum sheaf_kind {
    POSES,     // A state is the transposed rotation, with the position as one more row.
    ROTATIONS, // Only the former.
    POSITIONS, // A correction to the latter, as a column. What each edge misses by so far is its bias.
} sheaf_kind;

// The arrays of a descriptor, large enough for any kind.
typedef struct parts {
    uint32_t *ends; // Sources, targets, source maps, target maps.
    wgnn_sheaf_map *maps;
    float *states, *values, *weights;
} parts;

static size_t put_states(const pose_graph *g, sheaf_kind kind, float *out) {
    double centre[3] = {0}; // Floats are finest near 0, and an energy does not depend on where the map lies.
    for (size_t i = 0; i < 3 * g->node_count; i++) centre[i % 3] += g->nodes[i / 3].pose.position[i % 3];
    float *at = out;
    for (const pose_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
        for (int row = 0; row < g->dimension; row++)
            for (int c = 0; c < g->dimension; c++) *at++ = (float)node->pose.rotation.at[c][row];
        for (int c = 0; c < g->dimension && kind == POSES; c++)
            *at++ = (float)(node->pose.position[c] - round(centre[c] / (double)g->node_count));
    }
    return (size_t)(at - out);
}

static double miss_of(const pose_graph *g, const pose_edge *e, int axis) {
    const pose *from = &g->nodes[e->node[0]].pose, *to = &g->nodes[e->node[1]].pose;
    double miss = from->position[axis] - to->position[axis];
    for (int i = 0; i < 3; i++) miss += from->rotation.at[axis][i] * e->measured.position[i];
    return miss;
}

static size_t put_values(const pose_graph *g, sheaf_kind kind, float *out) {
    const int p = g->dimension;
    float *at = out;
    for (const pose_edge *e = g->edges; e < g->edges + g->edge_count; e++) {
        const double *step = e->measured.position;
        // The weight is the position's precision, so that positions, the large numbers, pass through unrounded.
        const double scale = kind == POSES ? sqrt(e->rotation_precision / e->position_precision) : 1;
        for (int row = 0; row < p; row++) {
            if (kind == POSITIONS) *at++ = (float)miss_of(g, e, row);
            for (int c = 0; c < p && kind != POSITIONS; c++) *at++ = (float)(scale * e->measured.rotation.at[c][row]);
            if (kind == POSES) *at++ = 0;
        }
        for (int c = 0; c <= p && kind == POSES; c++) *at++ = c < p ? (float)step[c] : 1;
        for (int c = 0; c <= p && kind == POSES; c++) *at++ = c < p ? (float)scale : 1;
    }
    return (size_t)(at - out);
}

static void put_weights(const pose_graph *g, sheaf_kind kind, const float *factors, float *out) {
    for (size_t e = 0; e < g->edge_count; e++)
        out[e] = (float)((kind == ROTATIONS ? g->edges[e].rotation_precision : g->edges[e].position_precision) *
                         (factors ? factors[e] : 1));
}

static wgnn_status parts_create(const pose_graph *g, parts *out, wgnn_error *err) {
    const size_t edges = g->edge_count + 1;
    *out = (parts){calloc(edges, 4 * sizeof *out->ends), calloc(edges, 2 * sizeof *out->maps),
                   calloc(g->node_count, sizeof(float[12])), calloc(edges, sizeof(float[20])),
                   calloc(edges, sizeof(float))};
    if (out->ends && out->maps && out->states && out->values && out->weights) return WGNN_OK;
    return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
}

static void parts_free(parts *all) {
    free(all->ends);
    free(all->maps);
    free(all->states);
    free(all->values);
    free(all->weights);
}

// Only a sheaf of poses starts from the graph's; the others start from zero.
static wgnn_status create(wgnn_device *dev, const pose_graph *g, sheaf_kind kind, const parts *all, wgnn_sheaf **out,
                          wgnn_error *err) {
    const size_t m = g->edge_count, each = kind == POSES ? 2 : 1;
    const uint32_t d = (uint32_t)g->dimension + (kind == POSES);
    for (size_t e = 0; e < m; e++) {
        const uint32_t row[] = {g->edges[e].node[0], g->edges[e].node[1], (uint32_t)(each * e),
                                kind == POSES ? (uint32_t)(2 * e + 1) : WGNN_SHEAF_NO_MAP};
        for (size_t i = 0; i < COUNT(row); i++) all->ends[i * m + e] = row[i];
        all->maps[each * e] = kind == POSITIONS ? (wgnn_sheaf_map){WGNN_SHEAF_MAP_IDENTITY, d, d, .has_bias = 1}
                                                : (wgnn_sheaf_map){WGNN_SHEAF_MAP_DENSE, d, d};
        if (kind == POSES) all->maps[2 * e + 1] = (wgnn_sheaf_map){WGNN_SHEAF_MAP_DIAGONAL, d, d};
    }
    if (kind == POSES) put_states(g, kind, all->states);
    put_weights(g, kind, NULL, all->weights);
    const wgnn_sheaf_desc *desc =
        WGNN_SHEAF_DESC(.node_count = g->node_count, .dimension = d,
                        .channels = kind == POSITIONS ? 1 : (uint32_t)g->dimension,
                        .states = kind == POSES ? all->states : NULL, .edge_count = m, .sources = all->ends,
                        .targets = all->ends + m, .source_maps = all->ends + 2 * m, .target_maps = all->ends + 3 * m,
                        .weights = all->weights, .map_count = each * m, .maps = all->maps,
                        .value_count = put_values(g, kind, all->values), .values = all->values);
    return wgnn_sheaf_create(dev, desc, out, err);
}

wgnn_status pose_sheaf_create(wgnn_device *dev, const pose_graph *graph, wgnn_sheaf **out, wgnn_error *err) {
    parts all;
    wgnn_status st = parts_create(graph, &all, err);
    if (!st) st = create(dev, graph, POSES, &all, out, err);
    parts_free(&all);
    return st;
}

typedef struct solver {
    pose_graph *graph;
    parts all;
    wgnn_sheaf *sheaves[3];
    uint8_t *anchors, *odometry;
    uint32_t *parents;
    float *factors;
    pose_solution *solution;
} solver;

static uint32_t root_of(uint32_t *parents, uint32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
}

// The first node of each connected part is pinned at the origin.
static wgnn_status set_anchors(solver *s, wgnn_error *err) {
    const pose_graph *g = s->graph;
    const size_t p = (size_t)g->dimension;
    for (uint32_t v = 0; v < g->node_count; v++) s->parents[v] = v;
    for (size_t e = 0; e < g->edge_count; e++) {
        const uint32_t a = root_of(s->parents, g->edges[e].node[0]), b = root_of(s->parents, g->edges[e].node[1]);
        s->parents[a > b ? a : b] = a > b ? b : a;
        s->odometry[e] = is_odometry(&g->edges[e]);
    }
    for (size_t v = 0; v < g->node_count; v++) {
        memset(g->nodes[v].pose.position, 0, sizeof g->nodes[v].pose.position);
        s->anchors[v] = s->parents[v] == v;
        for (size_t i = 0; i < p * p; i++) s->all.states[v * p * p + i] = s->anchors[v] && i / p == i % p ? 1 : 0;
    }
    return wgnn_sheaf_write(s->sheaves[ROTATIONS], WGNN_SHEAF_STATES, 0, s->all.states, g->node_count * p * p, err);
}

// Leaves the result in all.states.
static wgnn_status extend(solver *s, sheaf_kind kind, float tolerance, wgnn_error *err) {
    wgnn_sheaf *sheaf = s->sheaves[kind];
    wgnn_sheaf_solution found;
    put_weights(s->graph, kind, s->solution->rounds ? s->factors : NULL, s->all.weights);
    TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_WEIGHTS, 0, s->all.weights, s->graph->edge_count, err));
    TRY(wgnn_sheaf_extend(sheaf, WGNN_SHEAF_SOLVE_DESC(.pinned = s->anchors, .tolerance = tolerance), &found, err));
    s->solution->iterations += found.iterations;
    s->solution->converged &= found.converged != 0;
    if (kind == ROTATIONS) s->solution->relaxed_energy = found.energy;
    return wgnn_sheaf_read(sheaf, WGNN_SHEAF_STATES, 0, s->all.states, wgnn_sheaf_count(sheaf, WGNN_SHEAF_STATES), err);
}

static wgnn_status improve_rotations(solver *s, float tolerance, wgnn_error *err) {
    const size_t p = (size_t)s->graph->dimension;
    TRY(extend(s, ROTATIONS, tolerance, err));
    for (size_t v = 0; v < s->graph->node_count; v++) {
        matrix3 relaxed = {0};
        for (size_t i = 0; i < p * p; i++) relaxed.at[i % p][i / p] = s->all.states[v * p * p + i];
        s->graph->nodes[v].pose.rotation = nearest_rotation(&relaxed, s->graph->dimension);
    }
    return WGNN_OK;
}

static wgnn_status improve_positions(solver *s, float tolerance, wgnn_error *err) {
    pose_graph *g = s->graph;
    wgnn_sheaf *sheaf = s->sheaves[POSITIONS];
    const size_t p = (size_t)g->dimension, count = g->node_count * p;
    memset(s->all.states, 0, count * sizeof *s->all.states);
    TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_STATES, 0, s->all.states, count, err));
    TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_MAP_VALUES, 0, s->all.values, put_values(g, POSITIONS, s->all.values), err));
    TRY(extend(s, POSITIONS, tolerance, err));
    for (size_t i = 0; i < count; i++) g->nodes[i / p].pose.position[i % p] += s->all.states[i];
    return WGNN_OK;
}

// A round starts from the one before. A long chain of poses is so ill-conditioned that one solve in f32 falls short,
// so the last round refines its result with a second, from a gradient computed afresh.
static wgnn_status solve_once(solver *s, bool last, wgnn_error *err) {
    const float tolerance = s->solution->rounds && !last ? 1e-3F : 1e-5F;
    s->solution->converged = true;
    for (int pass = 0; pass <= last; pass++) TRY(improve_rotations(s, tolerance, err));
    for (int pass = 0; pass <= last; pass++) TRY(improve_positions(s, tolerance, err));
    s->solution->rounds++;
    return WGNN_OK;
}

// Gives a sheaf the graph's poses, and reads one of its fields.
static wgnn_status measure(solver *s, sheaf_kind kind, wgnn_sheaf_field field, float *out, wgnn_error *err) {
    wgnn_sheaf *sheaf = s->sheaves[kind];
    TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_STATES, 0, s->all.states, put_states(s->graph, kind, s->all.states), err));
    return wgnn_sheaf_read(sheaf, field, 0, out, wgnn_sheaf_count(sheaf, field), err);
}

static wgnn_status solve(solver *s, float ceiling, wgnn_error *err) {
    TRY(set_anchors(s, err));
    TRY(solve_once(s, ceiling == 0, err));
    for (double mu = 0; ceiling > 0 && mu != 1;) {
        TRY(measure(s, POSES, WGNN_SHEAF_EDGE_ENERGY, s->factors, err));
        TRY(wgnn_sheaf_reweight(s->factors, s->odometry, s->graph->edge_count, ceiling, &mu, s->factors, err));
        TRY(solve_once(s, mu == 1, err));
    }
    return measure(s, ROTATIONS, WGNN_SHEAF_ENERGY, &s->solution->rounded_energy, err);
}

wgnn_status pose_graph_solve(wgnn_device *dev, pose_graph *graph, float ceiling, pose_solution *out, wgnn_error *err) {
    *out = (pose_solution){0};
    solver s = {.graph = graph,
                .anchors = calloc(graph->node_count, 1),
                .odometry = calloc(graph->edge_count + 1, 1),
                .parents = calloc(graph->node_count, sizeof *s.parents),
                .factors = calloc(graph->edge_count + 1, sizeof *s.factors),
                .solution = out};
    wgnn_status st = parts_create(graph, &s.all, err);
    if (!s.anchors || !s.odometry || !s.parents || !s.factors) st = FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory");
    for (sheaf_kind kind = POSES; kind <= POSITIONS && !st; kind++)
        st = create(dev, graph, kind, &s.all, &s.sheaves[kind], err);
    if (!st) st = solve(&s, ceiling, err);
    for (size_t i = 0; i < COUNT(s.sheaves); i++) wgnn_sheaf_free(s.sheaves[i]);
    parts_free(&s.all);
    free(s.anchors);
    free(s.odometry);
    free(s.parents);
    free(s.factors);
    return st;
}
