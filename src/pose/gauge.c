// Finding the connected components and their anchors, and moving each component onto them.
#include "pose/solver.h"
#include <math.h>

void wgnn_sets_reset(uint32_t *parents, size_t count) {
    for (uint32_t i = 0; i < count; i++) parents[i] = i;
}

uint32_t wgnn_sets_root(uint32_t *parents, uint32_t member) {
    while (parents[member] != member) {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    return member;
}

void wgnn_sets_join(uint32_t *parents, uint32_t a, uint32_t b) {
    const uint32_t x = wgnn_sets_root(parents, a), y = wgnn_sets_root(parents, b);
    if (x < y) parents[y] = x;
    if (y < x) parents[x] = y;
}

// The sums of the orthogonal Procrustes problem, over pairs of where an anchor is and where it should be. Positions
// count from the first pair's, so that map coordinates cancel.
typedef struct wgnn_rigid_fit {
    double count;
    wgnn_vec3 from_origin, to_origin, from_sum, to_sum;
    wgnn_mat3 products;
    bool has_rotation;
    wgnn_se3 motion; // The result, between the two origins.
} rigid_fit;

static bool is_anchor(const wgnn_constraint *e) { return wgnn_is_prior(e) && e->rank; }

wgnn_status wgnn_pose_find_anchors(wgnn_pose_solver *s, wgnn_error *err) {
    const wgnn_pose_graph *g = s->graph;
    s->first = wgnn_arena_alloc(&s->arena, g->nodes.count, sizeof *s->first);
    s->anchors = wgnn_arena_alloc(&s->arena, g->nodes.count, sizeof *s->anchors);
    s->keeper = wgnn_arena_alloc(&s->arena, g->nodes.count, sizeof *s->keeper);
    s->fits = wgnn_arena_alloc(&s->arena, g->nodes.count, sizeof *s->fits);
    if (!s->first || !s->anchors || !s->keeper || !s->fits) return wgnn_fail_memory(err);
    wgnn_sets_reset(s->first, g->nodes.count);
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        if (!wgnn_is_prior(e) && e->rank) wgnn_sets_join(s->first, e->shown.source, e->shown.target);
    }
    for (uint32_t v = 0; v < g->summary.node_count; v++) {
        s->first[v] = wgnn_sets_root(s->first, v);
        uint32_t *keeper = &s->keeper[s->first[v]];
        if (s->first[v] == v || (g->nodes.at[v].line && !g->nodes.at[*keeper].line)) *keeper = v;
        s->anchors[s->first[v]] += g->nodes.at[v].shown.is_fixed;
    }
    for (size_t i = 0; i < g->edges.count; i++)
        s->anchors[s->first[g->edges.at[i].shown.target]] += is_anchor(&g->edges.at[i]);
    for (uint32_t v = 0; v < g->summary.node_count; v++) s->any_overdetermined |= s->anchors[v] > 1;
    return WGNN_OK;
}

static void add_outer(wgnn_mat3 *sum, double factor, wgnn_vec3 to, wgnn_vec3 from) {
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) sum->at[i][j] += factor * to.at[i] * from.at[j];
}

static void add_rotations(wgnn_mat3 *sum, double factor, const wgnn_mat3 *from, const wgnn_mat3 *to) {
    for (int axis = 0; axis < 3; axis++) {
        wgnn_vec3 unit = {0};
        unit.at[axis] = 1;
        add_outer(sum, factor, wgnn_rotate(to, unit), wgnn_rotate(from, unit));
    }
}

static void add_pair(rigid_fit *fit, const wgnn_se3 *from, const wgnn_se3 *to, bool with_rotation) {
    if (fit->count++ == 0) {
        fit->from_origin = from->position;
        fit->to_origin = to->position;
    }
    const wgnn_vec3 p = wgnn_vec3_add(from->position, -1, fit->from_origin);
    const wgnn_vec3 q = wgnn_vec3_add(to->position, -1, fit->to_origin);
    fit->from_sum = wgnn_vec3_add(fit->from_sum, 1, p);
    fit->to_sum = wgnn_vec3_add(fit->to_sum, 1, q);
    add_outer(&fit->products, 1, q, p);
    if (with_rotation) add_rotations(&fit->products, 1, &from->rotation, &to->rotation);
    fit->has_rotation |= with_rotation;
}

// Whatever the anchors leave open, the first vertex keeps as it was given.
static void solve_fit(rigid_fit *fit, const wgnn_se3 *first, const wgnn_se3 *given, int dimension) {
    if (fit->count == 0) add_pair(fit, first, given, true);
    add_outer(&fit->products, -1 / fit->count, fit->to_sum, fit->from_sum);
    if (!fit->has_rotation) {
        double size = 0;
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 3; j++) size += fabs(fit->products.at[i][j]);
        add_rotations(&fit->products, size > 0 ? 1e-8 * size : 1, &first->rotation, &given->rotation);
    }
    fit->motion.rotation = wgnn_nearest_rotation(&fit->products, dimension);
    const wgnn_vec3 shift_sum = wgnn_vec3_add(fit->to_sum, -1, wgnn_rotate(&fit->motion.rotation, fit->from_sum));
    fit->motion.position = wgnn_vec3_add(fit->to_origin, 1 / fit->count, shift_sum);
}

void wgnn_pose_align(wgnn_pose_solver *s, bool only_floating) {
    wgnn_pose_graph *g = s->graph;
    wgnn_vertex *nodes = g->nodes.at;
    const uint32_t count = g->summary.node_count;
    for (uint32_t v = 0; v < count; v++) s->fits[v] = (rigid_fit){0};
    for (uint32_t v = 0; v < count; v++)
        if (nodes[v].shown.is_fixed)
            add_pair(&s->fits[s->first[v]], &nodes[v].pose, &s->given[v], !nodes[v].shown.is_landmark);
    for (size_t i = 0; i < g->edges.count; i++) {
        const wgnn_constraint *e = &g->edges.at[i];
        if (!is_anchor(e)) continue;
        const wgnn_se3 actual = wgnn_pose_actual(g, e);
        const bool only_position = e->rank == (int)g->summary.dimension && e->position_precision > 0;
        add_pair(&s->fits[s->first[e->shown.target]], &actual, &e->measured,
                 e->record->value == WGNN_VALUE_POSE && !only_position);
    }
    for (uint32_t v = 0; v < count; v++) {
        rigid_fit *fit = &s->fits[s->first[v]];
        if (only_floating && !wgnn_pose_floats(s, v)) continue;
        const uint32_t keeper = s->keeper[s->first[v]];
        if (s->first[v] == v) solve_fit(fit, &nodes[keeper].pose, &s->given[keeper], (int)g->summary.dimension);
        wgnn_se3 *pose = &nodes[v].pose;
        pose->position = wgnn_vec3_add(pose->position, -1, fit->from_origin);
        *pose = wgnn_se3_compose(&fit->motion, pose);
        if (nodes[v].shown.is_landmark) pose->rotation = WGNN_SE3_IDENTITY.rotation;
        const bool holds_gauge = v == keeper && !s->anchors[s->first[v]];
        if (nodes[v].shown.is_fixed || holds_gauge) *pose = s->given[v]; // Without rounding.
    }
}
