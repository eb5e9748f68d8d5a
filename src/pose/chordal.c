// Chordal initialisation: two harmonic extensions that find poses from the edges alone.
//
// The first relaxes each rotation to any matrix, which makes R_source R_edge = R_target linear; a state is the
// transposed matrix. The results are rounded to rotations. The second then finds positions; its states are corrections,
// and its biases what each edge misses by so far, so that large coordinates never reach the device.
#include "pose/solver.h"
#include <float.h>
#include <math.h>
#include <string.h>

typedef enum stage { ROTATIONS, POSITIONS, STAGES } stage;

typedef struct chordal {
    wgnn_pose_solver *solver;
    wgnn_pose_graph *graph;
    size_t dimension;
    bool anchored; // Priors count, and fixed vertices are held.
    wgnn_sheaf *sheaves[STAGES];
    uint8_t *pinned[STAGES], *odometry;
    uint32_t *parents;
    float *states, *values, *weights, *factors;
} chordal;

// An edge that measures only some axes has no weight in the energy, but is a better start than nothing.
static double base_weight(const chordal *c, const wgnn_constraint *e, stage which) {
    if (wgnn_is_prior(e) && !c->anchored) return 0;
    const double precision = which == ROTATIONS ? e->rotation_precision : e->position_precision;
    if (precision > 0) return precision;
    const size_t begin = which == ROTATIONS ? c->dimension : 0, end = which == ROTATIONS ? WGNN_POSE_DOF : c->dimension;
    double trace = 0;
    for (size_t row = 0; row < WGNN_POSE_DOF; row++)
        for (size_t column = begin; column < end; column++) trace += pow(e->whitening.at[row][column], 2);
    return 1e-3 * trace;
}

// The edge's rotation, between the nodes rather than their sensors, transposed.
static float *put_rotation(const chordal *c, const wgnn_constraint *e, float *at) {
    const wgnn_se3 unoffset =
        e->target_offset ? wgnn_se3_between(e->target_offset, &WGNN_SE3_IDENTITY) : WGNN_SE3_IDENTITY;
    const wgnn_se3 step = wgnn_se3_compose(&e->measured, &unoffset);
    for (size_t row = 0; row < c->dimension; row++)
        for (size_t column = 0; column < c->dimension; column++) *at++ = (float)step.rotation.at[column][row];
    return at;
}

static float *put_miss(const chordal *c, const wgnn_constraint *e, float *at) {
    const wgnn_vec3 miss =
        wgnn_vec3_add(wgnn_pose_predicted(c->graph, e).position, -1, wgnn_pose_actual(c->graph, e).position);
    const bool counts = base_weight(c, e, POSITIONS) > 0;
    for (size_t i = 0; i < c->dimension; i++) *at++ = counts ? (float)miss.at[i] : 0;
    return at;
}

static size_t put_values(const chordal *c, stage which) {
    float *at = c->values;
    for (size_t i = 0; i < c->graph->edges.count; i++)
        at = which == ROTATIONS ? put_rotation(c, &c->graph->edges.at[i], at) : put_miss(c, &c->graph->edges.at[i], at);
    return (size_t)(at - c->values);
}

static wgnn_status create_sheaves(chordal *c, wgnn_error *err) {
    const wgnn_pose_graph *g = c->graph;
    wgnn_arena *arena = &c->solver->arena;
    const size_t edges = g->edges.count;
    const uint32_t size = (uint32_t)c->dimension;
    uint32_t *sources = wgnn_arena_alloc(arena, edges, 3 * sizeof *sources);
    wgnn_sheaf_map *maps = wgnn_arena_alloc(arena, edges, sizeof *maps);
    if (!sources || !maps) return wgnn_fail_memory(err);
    uint32_t *targets = sources + edges, *source_maps = targets + edges;
    for (uint32_t i = 0; i < edges; i++) {
        sources[i] = g->edges.at[i].shown.source;
        targets[i] = g->edges.at[i].shown.target;
        source_maps[i] = i;
        c->odometry[i] = g->edges.at[i].shown.kind == WGNN_POSE_ODOMETRY;
    }
    const wgnn_sheaf_map forms[] = {
        [ROTATIONS] = {.kind = WGNN_SHEAF_MAP_DENSE, .rows = size, .columns = size},
        [POSITIONS] = {.kind = WGNN_SHEAF_MAP_IDENTITY, .rows = size, .columns = size, .has_bias = 1}};
    for (stage which = ROTATIONS; which < STAGES; which++) {
        for (size_t i = 0; i < edges; i++) maps[i] = forms[which];
        const wgnn_sheaf_desc *desc =
            WGNN_SHEAF_DESC(.node_count = g->nodes.count, .dimension = size, .channels = which == ROTATIONS ? size : 1,
                            .edge_count = edges, .sources = sources, .targets = targets, .source_maps = source_maps,
                            .map_count = edges, .maps = maps, .value_count = put_values(c, which), .values = c->values);
        WGNN_TRY(wgnn_sheaf_create(c->solver->dev, desc, &c->sheaves[which], err));
    }
    return WGNN_OK;
}

// Pins what is held, and the first node of each part that no edge ties to such a node.
static void choose_pins(chordal *c, stage which) {
    const wgnn_pose_graph *g = c->graph;
    const uint32_t world = g->summary.node_count;
    wgnn_sets_reset(c->parents, g->nodes.count);
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        if (base_weight(c, e, which) > 0) wgnn_sets_join(c->parents, e->shown.source, e->shown.target);
    }
    for (uint32_t v = 0; v <= world; v++) {
        c->pinned[which][v] = v == world || (c->anchored && g->nodes.at[v].shown.is_fixed);
        if (c->pinned[which][v]) wgnn_sets_join(c->parents, v, world);
    }
    const uint32_t held = wgnn_sets_root(c->parents, world);
    for (uint32_t v = 0; v < world; v++) c->pinned[which][v] |= c->parents[v] == v && v != held;
}

// Each component is solved in the frame of its first node, so that the result does not depend on where the map lies.
// The given poses serve only for the nodes that have to be pinned.
static void move_to_origin(const chordal *c) {
    const wgnn_pose_solver *s = c->solver;
    for (uint32_t v = 0; v < c->graph->summary.node_count; v++) {
        wgnn_vertex *node = &c->graph->nodes.at[v];
        const bool is_known = !s->summary.unplaced_count || (node->line && c->graph->nodes.at[s->first[v]].line);
        node->pose = WGNN_SE3_IDENTITY;
        if (s->first[v] == v || !is_known) continue;
        const wgnn_se3 relative = wgnn_se3_between(&s->given[s->first[v]], &s->given[v]);
        if (c->pinned[ROTATIONS][v]) node->pose.rotation = relative.rotation;
        if (c->pinned[POSITIONS][v]) node->pose.position = relative.position;
    }
}

static wgnn_status write_rotations(const chordal *c, bool only_pinned, wgnn_error *err) {
    float *at = c->states;
    for (size_t v = 0; v < c->graph->nodes.count; v++) {
        const bool wanted = !only_pinned || c->pinned[ROTATIONS][v];
        for (size_t row = 0; row < c->dimension; row++)
            for (size_t column = 0; column < c->dimension; column++)
                *at++ = wanted ? (float)c->graph->nodes.at[v].pose.rotation.at[column][row] : 0;
    }
    return wgnn_sheaf_write(c->sheaves[ROTATIONS], WGNN_SHEAF_STATES, 0, c->states, (size_t)(at - c->states), err);
}

// Leaves the result in c->states.
static wgnn_status extend(const chordal *c, stage which, float tolerance, wgnn_error *err) {
    wgnn_sheaf *sheaf = c->sheaves[which];
    wgnn_pose_summary *summary = &c->solver->summary;
    const size_t edges = c->graph->edges.count;
    wgnn_sheaf_solution found;
    for (size_t i = 0; i < edges; i++)
        c->weights[i] = (float)(base_weight(c, &c->graph->edges.at[i], which) * c->factors[i]);
    WGNN_TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_WEIGHTS, 0, c->weights, edges, err));
    WGNN_TRY(wgnn_sheaf_extend(sheaf, WGNN_SHEAF_SOLVE_DESC(.pinned = c->pinned[which], .tolerance = tolerance), &found,
                               err));
    if (!isfinite(found.energy) || !isfinite(found.residual))
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "the measurements or their information are too large for 32-bit floats");
    summary->chordal_iterations += found.iterations;
    summary->chordal_converged &= found.converged != 0;
    if (which == ROTATIONS) summary->relaxed_rotation_energy = found.energy;
    return wgnn_sheaf_read(sheaf, WGNN_SHEAF_STATES, 0, c->states, wgnn_sheaf_count(sheaf, WGNN_SHEAF_STATES), err);
}

static wgnn_status improve_rotations(const chordal *c, float tolerance, wgnn_error *err) {
    WGNN_TRY(extend(c, ROTATIONS, tolerance, err));
    const float *at = c->states;
    for (size_t v = 0; v < c->graph->nodes.count; v++) {
        wgnn_mat3 relaxed = {0};
        for (size_t row = 0; row < c->dimension; row++)
            for (size_t column = 0; column < c->dimension; column++) relaxed.at[column][row] = *at++;
        if (!c->pinned[ROTATIONS][v])
            c->graph->nodes.at[v].pose.rotation = wgnn_nearest_rotation(&relaxed, (int)c->dimension);
    }
    return WGNN_OK;
}

static wgnn_status improve_positions(const chordal *c, float tolerance, wgnn_error *err) {
    wgnn_sheaf *sheaf = c->sheaves[POSITIONS];
    const size_t count = c->graph->nodes.count * c->dimension;
    memset(c->states, 0, count * sizeof *c->states);
    WGNN_TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_STATES, 0, c->states, count, err));
    WGNN_TRY(wgnn_sheaf_write(sheaf, WGNN_SHEAF_MAP_VALUES, 0, c->values, put_values(c, POSITIONS), err));
    WGNN_TRY(extend(c, POSITIONS, tolerance, err));
    for (size_t i = 0; i < count; i++)
        c->graph->nodes.at[i / c->dimension].pose.position.at[i % c->dimension] += c->states[i];
    return WGNN_OK;
}

// A round starts from the one before. A long chain of poses is so ill-conditioned that one solve in f32 falls short, so
// a final result is refined by a second, from errors that are computed afresh.
static wgnn_status run_round(const chordal *c, float tolerance, bool last, wgnn_error *err) {
    const int passes = last && c->solver->desc.chordal_only ? 2 : 1;
    c->solver->summary.chordal_converged = 1;
    for (int pass = 0; pass < passes; pass++) WGNN_TRY(improve_rotations(c, tolerance, err));
    for (int pass = 0; pass < passes; pass++) WGNN_TRY(improve_positions(c, tolerance, err));
    c->solver->summary.chordal_rounds++;
    return WGNN_OK;
}

// One round, or with graduated non-convexity as many as its schedule has.
static wgnn_status run_rounds(chordal *c, wgnn_error *err) {
    const float fine = 1e-5F, coarse = 1e-3F;
    const size_t edges = c->graph->edges.count;
    const bool robust = c->solver->desc.robust;
    for (stage which = ROTATIONS; which < STAGES; which++) choose_pins(c, which);
    if (!c->anchored) move_to_origin(c);
    WGNN_TRY(write_rotations(c, !c->anchored, err));
    for (size_t i = 0; i < edges; i++) c->factors[i] = 1;
    WGNN_TRY(run_round(c, fine, !robust, err));
    for (double mu = 0; robust && mu != 1;) {
        for (size_t i = 0; i < edges; i++) {
            const wgnn_constraint *e = &c->graph->edges.at[i];
            c->factors[i] = wgnn_is_prior(e) && !c->anchored ? 0 : (float)fmin(wgnn_pose_energy(c->graph, e), FLT_MAX);
        }
        WGNN_TRY(wgnn_sheaf_reweight(c->factors, c->odometry, edges, (float)wgnn_pose_energy_ceiling(c->solver), &mu,
                                     c->factors, err));
        WGNN_TRY(run_round(c, mu == 1 ? fine : coarse, mu == 1, err));
    }
    float rounded_energy = 0;
    WGNN_TRY(write_rotations(c, false, err));
    WGNN_TRY(wgnn_sheaf_read(c->sheaves[ROTATIONS], WGNN_SHEAF_ENERGY, 0, &rounded_energy, 1, err));
    c->solver->summary.rotation_energy = rounded_energy;
    return WGNN_OK;
}

// The shape comes first, because anchors that give only positions say nothing to the relaxed rotations.
static wgnn_status initialise(chordal *c, wgnn_error *err) {
    wgnn_pose_solver *s = c->solver;
    WGNN_TRY(create_sheaves(c, err));
    WGNN_TRY(run_rounds(c, err));
    wgnn_pose_align(s, false);
    c->anchored = s->any_overdetermined;
    return c->anchored ? run_rounds(c, err) : WGNN_OK;
}

wgnn_status wgnn_pose_chordal(wgnn_pose_solver *s, wgnn_error *err) {
    const size_t nodes = s->graph->nodes.count, edges = s->graph->edges.count;
    wgnn_arena *arena = &s->arena;
    chordal c = {.solver = s,
                 .graph = s->graph,
                 .dimension = s->summary.dimension,
                 .pinned = {wgnn_arena_alloc(arena, nodes, 1), wgnn_arena_alloc(arena, nodes, 1)},
                 .odometry = wgnn_arena_alloc(arena, edges, 1),
                 .parents = wgnn_arena_alloc(arena, nodes, sizeof *c.parents),
                 .states = wgnn_arena_alloc(arena, nodes, sizeof(float[3][3])),
                 .values = wgnn_arena_alloc(arena, edges, sizeof(float[3][3])),
                 .weights = wgnn_arena_alloc(arena, edges, sizeof *c.weights),
                 .factors = wgnn_arena_alloc(arena, edges, sizeof *c.factors)};
    const bool has_memory = c.pinned[ROTATIONS] && c.pinned[POSITIONS] && c.odometry && c.parents && c.states &&
                            c.values && c.weights && c.factors;
    const wgnn_status st = has_memory ? initialise(&c, err) : wgnn_fail_memory(err);
    for (stage which = ROTATIONS; which < STAGES; which++) wgnn_sheaf_free(c.sheaves[which]);
    return st;
}
