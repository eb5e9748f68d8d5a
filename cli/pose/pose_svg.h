// Draws a pose graph from above, with its worst edges marked.
#ifndef WGNN_CLI_POSE_SVG_H
#define WGNN_CLI_POSE_SVG_H

#include "pose/g2o.h"

wgnn_status pose_svg_write(const char *path, const pose_graph *graph, float energy, const wgnn_sheaf_rank *worst,
                           size_t count, wgnn_error *err);

#endif
