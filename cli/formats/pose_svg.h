// Draws a pose graph from above, with its worst edges marked.
#ifndef WGNN_CLI_POSE_SVG_H
#define WGNN_CLI_POSE_SVG_H

#include "report.h"

wgnn_status pose_svg_write(const char *path, const wgnn_pose_graph *graph, size_t worst, wgnn_error *err);

#endif
