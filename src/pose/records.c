#include "pose/records.h"
#include "base/memory.h"

#define VERTEX(name, size) .tag = (name), .role = WGNN_RECORD_VERTEX, .dimension = (size)
#define EDGE(name, size) .tag = (name), .role = WGNN_RECORD_EDGE, .dimension = (size)
#define PRIOR(name, size) .tag = (name), .role = WGNN_RECORD_PRIOR, .dimension = (size)
#define DATA(name) .tag = (name), .role = WGNN_RECORD_DATA
#define LANDMARK .landmark = true, .value = WGNN_VALUE_POSITION

static const wgnn_pose_record records[] = {
    // g2o.
    {VERTEX("VERTEX_SE2", 2)},
    {VERTEX("VERTEX_SE3:QUAT", 3)},
    {VERTEX("VERTEX_XY", 2), LANDMARK},
    {VERTEX("VERTEX_TRACKXYZ", 3), LANDMARK},
    {EDGE("EDGE_SE2", 2)},
    {EDGE("EDGE_SE3:QUAT", 3)},
    {EDGE("EDGE_SE2_OFFSET", 2), .source_offset = true, .target_offset = true},
    {EDGE("EDGE_SE3_OFFSET", 3), .source_offset = true, .target_offset = true},
    {EDGE("EDGE_SE2_XY", 2), LANDMARK},
    {EDGE("EDGE_SE2_POINTXY_OFFSET", 2), LANDMARK, .source_offset = true},
    {EDGE("EDGE_SE3_TRACKXYZ", 3), LANDMARK, .source_offset = true},
    {PRIOR("EDGE_PRIOR_SE2", 2)},
    {PRIOR("EDGE_SE3_PRIOR", 3), .target_offset = true},
    {PRIOR("EDGE_PRIOR_SE2_XY", 2), .value = WGNN_VALUE_POSITION},
    {PRIOR("EDGE_SE3_XYZ_PRIOR", 3), .value = WGNN_VALUE_POSITION, .target_offset = true},
    {PRIOR("EDGE_PRIOR_XY", 2), LANDMARK},
    {PRIOR("EDGE_POINTXYZ_PRIOR", 3), LANDMARK},
    {.tag = "PARAMS_SE2OFFSET", .role = WGNN_RECORD_OFFSET, .dimension = 2},
    {.tag = "PARAMS_SE3OFFSET", .role = WGNN_RECORD_OFFSET, .dimension = 3},
    {.tag = "FIX", .role = WGNN_RECORD_FIX},
    // TORO.
    {VERTEX("VERTEX2", 2)},
    {VERTEX("VERTEX", 2)},
    {VERTEX("VERTEX3", 3), .value = WGNN_VALUE_EULER},
    {EDGE("EDGE2", 2), .noise = WGNN_NOISE_TORO, .g2o_tag = "EDGE_SE2"},
    {EDGE("EDGE", 2), .noise = WGNN_NOISE_TORO, .g2o_tag = "EDGE_SE2"},
    {EDGE("EDGE3", 3), .value = WGNN_VALUE_EULER, .noise_optional = true, .g2o_tag = "EDGE_SE3:QUAT"},
    // GTSAM's samples. g2o has no tag for the last.
    {EDGE("ODOMETRY", 2), .noise = WGNN_NOISE_COVARIANCE, .g2o_tag = "EDGE_SE2"},
    {EDGE("LANDMARK", 2), LANDMARK, .noise = WGNN_NOISE_COVARIANCE, .g2o_tag = "EDGE_SE2_XY"},
    {EDGE("LANDMARK2", 2), LANDMARK, .g2o_tag = "EDGE_SE2_XY"},
    {EDGE("BR", 2), .landmark = true, .value = WGNN_VALUE_BEARING_RANGE, .noise = WGNN_NOISE_DEVIATIONS},
    // Scans and the rest of a CARMEN log, annotations, and cameras that only unsupported edges would use.
    {DATA("ROBOTLASER1")},
    {DATA("ROBOTLASER2")},
    {DATA("RAWLASER1")},
    {DATA("RAWLASER2")},
    {DATA("FLASER")},
    {DATA("RLASER")},
    {DATA("ODOM")},
    {DATA("TRUEPOS")},
    {DATA("PARAM")},
    {DATA("VERTEX_TAG")},
    {DATA("VERTEX_ELLIPSE")},
    {DATA("EQUIV")},
    {DATA("PARAMS_CAMERACALIB")},
    {DATA("PARAMS_STEREOCAMERACALIB")},
};

// Not toupper, whose answers follow the application's locale.
static int upper_case(char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; }

const wgnn_pose_record *wgnn_pose_record_named(const char *tag, size_t length) {
    for (const wgnn_pose_record *record = records; record < records + WGNN_COUNT(records); record++) {
        size_t same = 0;
        while (same < length && record->tag[same] && upper_case(tag[same]) == record->tag[same]) same++;
        if (same == length && !record->tag[same]) return record;
    }
    return NULL;
}
