// Turning the numbers that end an edge's line into its information matrix.
#ifndef WGNN_POSE_INFORMATION_H
#define WGNN_POSE_INFORMATION_H

#include "pose/graph.h"

int wgnn_pose_measured_dof(const wgnn_pose_record *record); // The side of the matrix in the file.
int wgnn_pose_noise_count(const wgnn_pose_record *record);
// Sets the whitening, the rank and the precisions. With no numbers the matrix is the identity.
wgnn_status wgnn_pose_set_information(wgnn_constraint *e, const double *numbers, wgnn_error *err);

#endif
