// Prints what is known of a pose graph, with its `worst` edges, as text or as JSON.
#ifndef WGNN_CLI_POSE_REPORT_H
#define WGNN_CLI_POSE_REPORT_H

#include "report.h"

void pose_report_text(const wgnn_pose_graph *graph, size_t worst, bool optimized);
void pose_report_json(const wgnn_pose_graph *graph, size_t worst, bool optimized);

#endif
