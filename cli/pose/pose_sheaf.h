// The sheaves of a pose graph: one that measures how well poses fit the edges, and two that find poses which do.
#ifndef WGNN_CLI_POSE_SHEAF_H
#define WGNN_CLI_POSE_SHEAF_H

#include "pose/g2o.h"

typedef struct pose_solution {
    float relaxed_energy,
        rounded_energy; // Of the rotations in the last round, before and after they are made true ones.
    uint32_t rounds, iterations;
    bool converged; // In the last round.
} pose_solution;

// With the graph's poses as its states.
wgnn_status pose_sheaf_create(wgnn_device *dev, const pose_graph *graph, wgnn_sheaf **out, wgnn_error *err);
// Replaces the poses by chordal initialisation. With a ceiling above 0, it repeats that while discounting the loop
// closures whose energy stays above it.
wgnn_status pose_graph_solve(wgnn_device *dev, pose_graph *graph, float ceiling, pose_solution *out, wgnn_error *err);

#endif
