// Pose graphs in g2o's text format, in two or three dimensions.
#ifndef WGNN_CLI_G2O_H
#define WGNN_CLI_G2O_H

#include "files.h"
#include "pose/rotation.h"

// In two dimensions it turns about z and leaves z at 0.
typedef struct pose {
    matrix3 rotation;
    double position[3];
} pose;

typedef struct pose_node {
    int64_t id;
    size_t line; // Of its vertex; 0 if only edges name it.
    pose pose;
} pose_node;

typedef struct pose_edge {
    int64_t id[2];    // The source's, then the target's,
    uint32_t node[2]; // and their places among the nodes.
    pose measured;    // The target, as seen from the source.
    double rotation_precision, position_precision;
} pose_edge;

typedef struct pose_graph {
    int dimension;
    pose_node *nodes; // In the order of their ids.
    pose_edge *edges; // In the order of the file.
    size_t node_count, edge_count;
} pose_graph;

wgnn_status g2o_read(const char *path, pose_graph *out, wgnn_error *err); // Call pose_graph_free after a failure too.
void pose_graph_free(pose_graph *graph);

// Otherwise it closes a loop.
static inline bool is_odometry(const pose_edge *e) {
    return e->node[0] + 1 == e->node[1] || e->node[1] + 1 == e->node[0];
}

#endif
