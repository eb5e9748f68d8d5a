// Gauss-Newton with damping (Levenberg-Marquardt), whose linear systems are solved on the device as sheaves.
//
// A node's state is its step, in its own frame. An edge's two maps are its whitened Jacobians and its bias is the
// whitened error, so the sheaf's energy is the linearised chi2, and harmonic extension finds the step. The host keeps
// the poses and evaluates the errors in double precision; the device sees only differences, for which f32 is enough.
//
// Each node's step is taken in a basis in which its diagonal block of the normal equations is the identity. That makes
// plain conjugate gradient block-Jacobi preconditioned, and Marquardt's damping a self loop with the weight lambda. A
// node that is held, or a direction that nothing measures, has no vector in that basis.
#include "pose/solver.h"
#include <math.h>
#include <string.h>

enum { MOST_STEPS = 100, MOST_HALVINGS = 5, MOST_REWEIGHTED_STEPS = 10, MOST_REJECTION_ROUNDS = 10 };
enum { LONG_SOLVE = 1000 }; // In iterations.

// A floating component makes the system singular. This keeps rounding noise from moving it without bound.
static const double least_damping = 1e-8;
static const double negligible_chi2 = 1e-10;

typedef struct optimizer {
    wgnn_pose_solver *solver;
    wgnn_pose_graph *graph;
    int dof;
    size_t side; // Of the maps: dof, padded with zeros to a size that has a vectorised kernel.
    double damping;
    wgnn_sheaf *sheaf;
    double *factors;   // On each edge's information.
    wgnn_block *bases; // Of each node.
    wgnn_se3 *before;  // The poses at which the edges are linearised.
    float *values, *weights, *states;
} optimizer;

static size_t values_per_edge(const optimizer *o) { return o->side * (2 * o->side + 1); }

// Edge i has the maps 2i, with the bias, and 2i + 1. Then comes a loop on each node, from the identity to zero.
static wgnn_status create_sheaf(optimizer *o, wgnn_error *err) {
    const wgnn_pose_graph *g = o->graph;
    const size_t edges = g->edges.count, all = edges + g->nodes.count, map_count = 2 * edges + 2;
    uint32_t *sources = wgnn_arena_alloc(&o->solver->arena, all, 4 * sizeof *sources);
    wgnn_sheaf_map *maps = wgnn_arena_alloc(&o->solver->arena, map_count, sizeof *maps);
    if (!sources || !maps) return wgnn_fail_memory(err);
    uint32_t *targets = sources + all, *source_maps = targets + all, *target_maps = source_maps + all;
    for (size_t i = 0; i < all; i++) {
        const bool is_loop = i >= edges;
        sources[i] = is_loop ? (uint32_t)(i - edges) : g->edges.at[i].shown.source;
        targets[i] = is_loop ? (uint32_t)(i - edges) : g->edges.at[i].shown.target;
        source_maps[i] = (uint32_t)(2 * (is_loop ? edges : i));
        target_maps[i] = source_maps[i] + 1;
    }
    const uint32_t side = (uint32_t)o->side;
    for (size_t i = 0; i < map_count; i++)
        maps[i] = (wgnn_sheaf_map){.kind = WGNN_SHEAF_MAP_DENSE, .rows = side, .columns = side, .has_bias = i % 2 == 0};
    for (size_t i = 0; i < side; i++) o->values[edges * values_per_edge(o) + i * side + i] = 1;
    const wgnn_sheaf_desc *desc = WGNN_SHEAF_DESC(.node_count = g->nodes.count, .dimension = side, .edge_count = all,
                                                  .sources = sources, .targets = targets, .source_maps = source_maps,
                                                  .target_maps = target_maps, .map_count = map_count, .maps = maps,
                                                  .value_count = (edges + 1) * values_per_edge(o), .values = o->values);
    return wgnn_sheaf_create(o->solver->dev, desc, &o->sheaf, err);
}

static double cost_of(const optimizer *o) {
    double sum = 0;
    for (size_t i = 0; i < o->graph->edges.count; i++)
        if (o->factors[i] > 0) sum += o->factors[i] * wgnn_pose_chi2(o->graph, &o->graph->edges.at[i]);
    return sum;
}

static bool is_held(const optimizer *o, uint32_t node) {
    const bool is_world = node == o->graph->summary.node_count;
    return is_world || (o->graph->nodes.at[node].shown.is_fixed && !wgnn_pose_floats(o->solver, node));
}

static void find_bases(const optimizer *o) {
    const wgnn_pose_graph *g = o->graph;
    memset(o->bases, 0, g->nodes.count * sizeof *o->bases);
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        const uint32_t ends[] = {e->shown.source, e->shown.target};
        double error[WGNN_POSE_DOF];
        wgnn_block jacobians[2];
        wgnn_pose_linearize(g, e, error, jacobians);
        for (int end = 0; end < 2; end++) {
            if (is_held(o, ends[end])) continue;
            const wgnn_block square = wgnn_block_inner(&jacobians[end], &jacobians[end], o->dof);
            for (int row = 0; row < o->dof; row++)
                for (int column = 0; column < o->dof; column++)
                    o->bases[ends[end]].at[row][column] += o->factors[i] * square.at[row][column];
        }
    }
    for (size_t v = 0; v < g->nodes.count; v++) o->bases[v] = wgnn_block_inverse_root(&o->bases[v], o->dof, &(int){0});
}

static void put_map(const optimizer *o, const wgnn_block *jacobian, uint32_t node, double factor, float *out) {
    const wgnn_block map = wgnn_block_product(jacobian, &o->bases[node], o->dof);
    for (int row = 0; row < o->dof; row++)
        for (int column = 0; column < o->dof; column++)
            out[row * o->side + column] = (float)(factor * map.at[row][column]);
}

// The errors are given in `unit`s, so that no information matrix can take them out of f32's range.
static wgnn_status linearize(const optimizer *o, double unit, wgnn_error *err) {
    const wgnn_pose_graph *g = o->graph;
    find_bases(o);
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        const double root = sqrt(o->factors[i]);
        float *source_map = o->values + i * values_per_edge(o), *bias = source_map + o->side * o->side;
        double error[WGNN_POSE_DOF];
        wgnn_block jacobians[2];
        wgnn_pose_linearize(g, e, error, jacobians);
        put_map(o, &jacobians[0], e->shown.source, root, source_map);
        for (int row = 0; row < o->dof; row++) bias[row] = (float)(root * error[row] / unit);
        put_map(o, &jacobians[1], e->shown.target, -root, bias + o->side); // A residual subtracts the target's image.
    }
    wgnn_pose_save(g, o->before);
    return wgnn_sheaf_write(o->sheaf, WGNN_SHEAF_MAP_VALUES, 0, o->values, g->edges.count * values_per_edge(o), err);
}

// Leaves the step in o->states.
static wgnn_status find_step(const optimizer *o, wgnn_sheaf_solution *found, wgnn_error *err) {
    const size_t nodes = o->graph->nodes.count, count = nodes * o->side;
    for (size_t v = 0; v < nodes; v++) o->weights[v] = (float)o->damping;
    memset(o->states, 0, count * sizeof *o->states);
    WGNN_TRY(wgnn_sheaf_write(o->sheaf, WGNN_SHEAF_WEIGHTS, o->graph->edges.count, o->weights, nodes, err));
    WGNN_TRY(wgnn_sheaf_write(o->sheaf, WGNN_SHEAF_STATES, 0, o->states, count, err));
    // Each iteration carries news one edge further, so a graph that is one long chain needs as many as it has nodes.
    const wgnn_sheaf_solve_desc *desc =
        WGNN_SHEAF_SOLVE_DESC(.tolerance = 1e-3F, .max_iterations = (uint32_t)(LONG_SOLVE + nodes),
                              .no_preconditioner = 1);
    WGNN_TRY(wgnn_sheaf_extend(o->sheaf, desc, found, err));
    o->solver->summary.steps++;
    o->solver->summary.step_iterations += found->iterations;
    return wgnn_sheaf_read(o->sheaf, WGNN_SHEAF_STATES, 0, o->states, count, err);
}

// The exponential keeps a step that is rigid to first order exactly so, however far it swings a part of the map.
static void take_step(const optimizer *o, double length) {
    for (size_t v = 0; v < o->graph->summary.node_count; v++) {
        double step[WGNN_POSE_DOF] = {0};
        for (int row = 0; row < o->dof; row++)
            for (int k = 0; k < o->dof; k++) step[row] += length * o->bases[v].at[row][k] * o->states[v * o->side + k];
        const wgnn_se3 motion = wgnn_se3_exp(wgnn_pose_twist(o->graph, step));
        o->graph->nodes.at[v].pose = wgnn_se3_compose(&o->before[v], &motion);
    }
}

// Takes one step, or as much of it as lowers the cost by a fair part of what the linearisation promises. It has
// converged if that promise is under the `worthwhile` part of the cost.
static wgnn_status improve(optimizer *o, double worthwhile, bool *converged, wgnn_error *err) {
    const double cost = cost_of(o), unit = sqrt(cost);
    *converged = cost <= negligible_chi2;
    if (*converged) return WGNN_OK;
    wgnn_sheaf_solution found;
    WGNN_TRY(linearize(o, unit, err));
    WGNN_TRY(find_step(o, &found, err));
    const double promised = cost * (1 - found.energy);
    int halvings = 0;
    for (; halvings < MOST_HALVINGS; halvings++) {
        const double part = ldexp(1, -halvings), promised_for_part = promised * part * (2 - part);
        take_step(o, part * unit);
        if (cost - cost_of(o) > fmax(promised_for_part / 3, 0)) break;
    }
    if (!(cost_of(o) < cost)) wgnn_pose_restore(o->graph, o->before);
    if (found.iterations >= LONG_SOLVE) worthwhile = fmax(worthwhile, 1e-4); // Only cheap steps polish the last digits.
    *converged = promised <= worthwhile * cost + negligible_chi2;
    o->damping = halvings ? ldexp(o->damping, 2 * halvings) : fmax(o->damping / 10, least_damping);
    return WGNN_OK;
}

static wgnn_status converge(optimizer *o, wgnn_error *err) {
    bool converged = false;
    for (int step = 0; step < MOST_STEPS && !converged; step++) WGNN_TRY(improve(o, 1e-6, &converged, err));
    o->solver->summary.converged = converged;
    return WGNN_OK;
}

typedef enum loss { SQUARED, GEMAN_MCCLURE, TRUNCATED } loss;

// Sets the factors from the present errors. True if that changed any.
static bool reweight(const optimizer *o, loss kind) {
    bool changed = false;
    for (size_t i = 0; i < o->graph->edges.count; i++) {
        const wgnn_constraint *e = &o->graph->edges.at[i];
        const double excess = kind == SQUARED ? 0 : wgnn_pose_chi2(o->graph, e) / wgnn_pose_ceiling(o->solver, e);
        double factor = kind == GEMAN_MCCLURE ? 1 / ((1 + excess) * (1 + excess)) : 1;
        if (wgnn_pose_is_gauge(o->solver, e) || (kind == TRUNCATED && excess > 1)) factor = 0;
        changed |= factor != o->factors[i];
        o->factors[i] = factor;
    }
    return changed;
}

// The smooth loss lets good edges that the start left far off pull themselves in. After it each edge is either in, with
// all its information, or out, so that the result is the optimum of the graph without the rejected edges.
static wgnn_status converge_robustly(optimizer *o, wgnn_error *err) {
    bool settled = false;
    for (int step = 0; step < MOST_REWEIGHTED_STEPS && !settled; step++) {
        reweight(o, GEMAN_MCCLURE);
        WGNN_TRY(improve(o, 1e-3, &settled, err));
    }
    reweight(o, TRUNCATED);
    for (int round = 0; round < MOST_REJECTION_ROUNDS; round++) {
        WGNN_TRY(converge(o, err));
        if (!reweight(o, TRUNCATED)) return WGNN_OK;
    }
    o->solver->summary.converged = 0;
    return WGNN_OK;
}

wgnn_status wgnn_pose_optimize(wgnn_pose_solver *s, wgnn_error *err) {
    const size_t nodes = s->graph->nodes.count, edges = s->graph->edges.count;
    optimizer o = {.solver = s, .graph = s->graph, .dof = wgnn_pose_dof(s->graph), .damping = least_damping};
    o.side = (size_t)(o.dof + 3) / 4 * 4;
    o.factors = wgnn_arena_alloc(&s->arena, edges, sizeof *o.factors);
    o.bases = wgnn_arena_alloc(&s->arena, nodes, sizeof *o.bases);
    o.before = wgnn_arena_alloc(&s->arena, nodes, sizeof *o.before);
    o.values = wgnn_arena_alloc(&s->arena, edges + 1, values_per_edge(&o) * sizeof *o.values);
    o.weights = wgnn_arena_alloc(&s->arena, nodes, sizeof *o.weights);
    o.states = wgnn_arena_alloc(&s->arena, nodes, o.side * sizeof *o.states);
    if (!o.factors || !o.bases || !o.before || !o.values || !o.weights || !o.states) return wgnn_fail_memory(err);
    reweight(&o, SQUARED);
    wgnn_status st = create_sheaf(&o, err);
    if (!st) st = s->desc.robust ? converge_robustly(&o, err) : converge(&o, err);
    wgnn_sheaf_free(o.sheaf);
    return st;
}
