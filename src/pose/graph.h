// A pose graph, as the files of this folder share it.
//
// Every edge is one kind of thing: it says where its target lies as seen from its source. A landmark is a node whose
// rotation no edge measures, and a prior is an edge from the world, an extra node that stays at the identity. With
// poses X, a sensor offset O on the target and a measurement Z, which includes any offset on the source, the
// discrepancy is E = (X_source Z)^-1 X_target O. The error is E's position followed by the logarithm of its rotation:
// three numbers in two dimensions, and six in three.
#ifndef WGNN_POSE_GRAPH_INTERNAL_H
#define WGNN_POSE_GRAPH_INTERNAL_H

#include "base/memory.h"
#include "base/text.h"
#include "pose/block.h"
#include "pose/geometry.h"
#include "pose/records.h"
#include "wgnn/pose_graph.h"

typedef struct wgnn_vertex {
    wgnn_pose_node shown;
    wgnn_se3 pose;
    size_t line; // 0 if only edges name it.
} wgnn_vertex;

typedef struct wgnn_constraint {
    wgnn_pose_edge shown;
    const wgnn_pose_record *record;
    int64_t id[2], offset_id[2]; // The source's, then the target's.
    wgnn_se3 measured;
    const wgnn_se3 *target_offset; // NULL: none.
    double range;                  // Above 0 if the error is in range and arc, for a bearing and a range.
    wgnn_block whitening;          // W' W is the information matrix.
    int rank;
    double rotation_precision, position_precision; // The weights of the chordal energy.
} wgnn_constraint;

typedef struct wgnn_sensor_offset {
    int64_t id;
    wgnn_se3 pose;
    size_t line;
} wgnn_sensor_offset;

typedef struct wgnn_pose_line {
    const char *text, *values; // Without its end. `values` follows the tag.
    size_t length;
    const wgnn_pose_record *record; // NULL for a comment or a blank line.
    int64_t id;                     // Of a vertex.
} wgnn_pose_line;

struct wgnn_pose_graph {
    wgnn_pose_summary summary;
    WGNN_LIST(wgnn_vertex) nodes; // The last is the world.
    WGNN_LIST(wgnn_constraint) edges;
    WGNN_LIST(wgnn_sensor_offset) offsets;
    WGNN_LIST(wgnn_pose_line) lines;
    wgnn_text input, output;
    const wgnn_pose_edge **ranked;
};

static inline int wgnn_pose_dof(const wgnn_pose_graph *g) { return g->summary.dimension == 2 ? 3 : 6; }
static inline bool wgnn_is_prior(const wgnn_constraint *e) { return e->shown.kind == WGNN_POSE_PRIOR; }

// Fills a graph that is all zeros but for `input`. Its edges have ids, but no nodes yet.
wgnn_status wgnn_pose_read(wgnn_pose_graph *g, wgnn_error *err);
// Sorts the nodes, adds those that only edges name and the world, and resolves the ids of edges and FIX lines.
typedef WGNN_LIST(int64_t) wgnn_id_list;
wgnn_status wgnn_pose_connect(wgnn_pose_graph *g, const wgnn_id_list *fixed, wgnn_error *err);
wgnn_vertex *wgnn_pose_find(const wgnn_pose_graph *g, int64_t id, bool is_landmark); // Among summary.node_count.

// Where the edge puts its target's sensor, and where that is.
wgnn_se3 wgnn_pose_predicted(const wgnn_pose_graph *g, const wgnn_constraint *e);
wgnn_se3 wgnn_pose_actual(const wgnn_pose_graph *g, const wgnn_constraint *e);
double wgnn_pose_energy(const wgnn_pose_graph *g, const wgnn_constraint *e);
double wgnn_pose_chi2(const wgnn_pose_graph *g, const wgnn_constraint *e);
// The whitened error, and its Jacobians by a motion of the source and of the target, each in its own frame.
void wgnn_pose_linearize(const wgnn_pose_graph *g, const wgnn_constraint *e, double error[WGNN_POSE_DOF],
                         wgnn_block jacobians[2]);
wgnn_twist wgnn_pose_twist(const wgnn_pose_graph *g, const double coordinates[WGNN_POSE_DOF]);
void wgnn_pose_save(const wgnn_pose_graph *g, wgnn_se3 *poses); // Of all the nodes.
void wgnn_pose_restore(wgnn_pose_graph *g, const wgnn_se3 *poses);
// Brings all that the graph shows up to date with its poses.
void wgnn_pose_measure(wgnn_pose_graph *g);

#endif
