// Reads a g2o file. What is accepted has to be a graph that the rest of the command can rely on.
#include "pose/g2o.h"
#include "support/fuzz.h"
#include <math.h>

static void check_pose(const pose *p) {
    for (int i = 0; i < 9; i++) REQUIRE(fabs(p->rotation.at[i / 3][i % 3]) < 1.001 && isfinite(p->position[i / 3]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    wgnn_error err = {0};
    pose_graph g;
    if (fuzz_accepted(g2o_read(fuzz_file("graph.g2o", data, size), &g, &err), &err)) {
        REQUIRE(g.node_count && (g.dimension == 2 || g.dimension == 3));
        for (size_t i = 0; i < g.node_count; i++) {
            REQUIRE(i == 0 || g.nodes[i - 1].id < g.nodes[i].id);
            check_pose(&g.nodes[i].pose);
        }
        for (const pose_edge *e = g.edges; e && e < g.edges + g.edge_count; e++) {
            for (int end = 0; end < 2; end++)
                REQUIRE(e->node[end] < g.node_count && g.nodes[e->node[end]].id == e->id[end]);
            REQUIRE(e->rotation_precision > 0 && isfinite(e->rotation_precision));
            REQUIRE(e->position_precision > 0 && isfinite(e->position_precision));
            check_pose(&e->measured);
        }
    }
    pose_graph_free(&g);
    return 0;
}
