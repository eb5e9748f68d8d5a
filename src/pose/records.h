// The kinds of line in g2o and TORO files.
#ifndef WGNN_POSE_RECORDS_H
#define WGNN_POSE_RECORDS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum wgnn_record_role {
    WGNN_RECORD_VERTEX,
    WGNN_RECORD_EDGE,
    WGNN_RECORD_PRIOR,
    WGNN_RECORD_OFFSET,
    WGNN_RECORD_FIX,
    WGNN_RECORD_DATA, // It carries no constraint.
} wgnn_record_role;

// How the numbers after the ids give a pose.
typedef enum wgnn_record_value {
    WGNN_VALUE_POSE, // A position, then an angle or a quaternion.
    WGNN_VALUE_POSITION,
    WGNN_VALUE_EULER, // A position, then roll, pitch and yaw.
    WGNN_VALUE_BEARING_RANGE,
} wgnn_record_value;

// How those after that give an edge's information matrix.
typedef enum wgnn_record_noise {
    WGNN_NOISE_INFORMATION, // Its upper triangle, row by row.
    WGNN_NOISE_COVARIANCE,  // The same of its inverse.
    WGNN_NOISE_TORO,        // xx xy yy tt xt yt.
    WGNN_NOISE_DEVIATIONS,  // Of the bearing and of the range.
} wgnn_record_noise;

typedef struct wgnn_pose_record {
    const char *tag;
    const char *g2o_tag; // What it is written as, if it is no tag of g2o's.
    wgnn_record_role role;
    wgnn_record_value value;
    wgnn_record_noise noise;
    int dimension;
    bool landmark;                     // Its last node is one.
    bool source_offset, target_offset; // The ids of these follow those of the nodes.
    bool noise_optional;               // Without it, the identity.
} wgnn_pose_record;

const wgnn_pose_record *wgnn_pose_record_named(const char *tag, size_t length); // In any case. NULL if there is none.

#endif
