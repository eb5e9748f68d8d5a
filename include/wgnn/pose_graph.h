// Pose graphs in two or three dimensions: read, measured, optimised and written back. See docs/pose-graphs.md.
#ifndef WGNN_POSE_GRAPH_H
#define WGNN_POSE_GRAPH_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

// A graph lives in host memory, in double precision; only solving needs a device. Use one from one thread at a time.
// The structs that it gives out belong to it, are updated by each solve, and may gain fields.
typedef struct wgnn_pose_graph wgnn_pose_graph;

// Reads the UTF-8 text of a g2o or TORO file, and copies it. A message names the line. On failure *out is NULL.
WGNN_API wgnn_status wgnn_pose_graph_parse(const char *text, size_t size, wgnn_pose_graph **out, wgnn_error *err);
WGNN_API void wgnn_pose_graph_free(wgnn_pose_graph *graph);

typedef struct wgnn_pose_summary {
    uint32_t dimension;
    uint32_t node_count, landmark_count; // The poses in the order of their ids, and then the landmarks likewise.
    uint32_t edge_count, rejected_count;
    uint32_t unplaced_count; // Nodes that only edges name. Until a solve has placed them, each chi2 and energy is NaN.
    size_t skipped_lines;    // Those that carry no constraint, such as laser scans.
    double chi2, energy;     // Over all the edges.
    double inlier_chi2;      // Over those that are not rejected.

    // Of the last solve. Each `iterations` counts those of conjugate gradient.
    uint32_t chordal_rounds, chordal_iterations, chordal_converged;
    uint32_t steps, step_iterations; // Of Gauss-Newton.
    uint32_t converged;
    double relaxed_rotation_energy, rotation_energy; // In the last round, before and after rounding to rotations.
} wgnn_pose_summary;
WGNN_API const wgnn_pose_summary *wgnn_pose_graph_summary(const wgnn_pose_graph *graph);

typedef struct wgnn_pose_node {
    int64_t id;
    double position[3];   // z is 0 in two dimensions,
    double quaternion[4]; // and the rotation is about z. x, y, z, w.
    double local_energy;  // The sum over its edges.
    uint32_t is_landmark, is_fixed;
} wgnn_pose_node;
// This and the next two give NULL past the end.
WGNN_API const wgnn_pose_node *wgnn_pose_graph_node(const wgnn_pose_graph *graph, size_t index);

typedef enum wgnn_pose_edge_kind {
    WGNN_POSE_ODOMETRY = 0, // Between poses whose ids follow one another.
    WGNN_POSE_LOOP_CLOSURE = 1,
    WGNN_POSE_LANDMARK = 2,
    WGNN_POSE_PRIOR = 3, // It has a target alone; its source is the number of nodes.
} wgnn_pose_edge_kind;

typedef struct wgnn_pose_edge {
    wgnn_pose_edge_kind kind;
    uint32_t index;          // From 0, in the order of the file.
    uint32_t source, target; // Indices of nodes.
    size_t line;
    double chi2;   // The error, squared under the whole information matrix.
    double energy; // The chordal one, with one weight for the rotation and one for the position.
    uint32_t is_rejected;
} wgnn_pose_edge;
WGNN_API const wgnn_pose_edge *wgnn_pose_graph_edge(const wgnn_pose_graph *graph, size_t index);
// Rank 0 has the highest chi2. Of equal ones the lower index comes first.
WGNN_API const wgnn_pose_edge *wgnn_pose_graph_worst(const wgnn_pose_graph *graph, size_t rank);

typedef struct wgnn_pose_solve_desc {
    size_t struct_size;    // Set by WGNN_POSE_SOLVE_DESC.
    uint32_t chordal_only; // Stop after chordal initialisation.
    uint32_t robust;       // Reject the edges, other than odometry, that stay above the ceiling.
    // The most expected of a good edge. 0: an energy of 10, and the chi2 that one good edge in a thousand exceeds.
    double ceiling;
} wgnn_pose_solve_desc;
#define WGNN_POSE_SOLVE_DESC(...) WGNN_DESC(wgnn_pose_solve_desc, __VA_ARGS__)
// Chordal initialisation, then Gauss-Newton with damping. `desc` may be NULL. A failure changes nothing.
WGNN_API wgnn_status wgnn_pose_graph_solve(wgnn_pose_graph *graph, wgnn_device *dev, const wgnn_pose_solve_desc *desc,
                                           wgnn_error *err);

typedef enum wgnn_pose_format {
    WGNN_POSE_G2O = 0,         // The lines that were read, with the present poses.
    WGNN_POSE_G2O_INLIERS = 1, // The same without the rejected edges.
    WGNN_POSE_TUM = 2,         // A trajectory, with the ids as timestamps.
} wgnn_pose_format;
// *text is terminated. It belongs to the graph, and lasts until the next call of this function.
WGNN_API wgnn_status wgnn_pose_graph_format(wgnn_pose_graph *graph, wgnn_pose_format format, const char **text,
                                            wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
