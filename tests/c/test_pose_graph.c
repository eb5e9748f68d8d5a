// What only C can do to a pose graph: wrong pointers, and running out of memory. tests/sheaf checks the numbers.
#include "support/harness.h"
#include "wgnn/pose_graph.h"
#include <math.h>
#include <string.h>

#define E (&test_error)

// The loop misses by 0.3, which three equal edges share at the optimum.
static const char triangle[] = "\xef\xbb\xbfVERTEX_SE2 0 0 0 0\r\nVERTEX_SE2 1 1 0 0\r\nVERTEX_SE2 2 2 0 0\rFIX 0\n"
                               "EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1\nEDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\n"
                               "EDGE_SE2 0 2 2.3 0 0 1 0 0 1 0 1";

static void wrong_arguments_are_refused(void **state) {
    (void)state;
    wgnn_pose_graph *g = NULL;
    const char *text = NULL;
    ASSERT_FAILS(wgnn_pose_graph_parse(NULL, 1, &g, E), WGNN_INVALID, "NULL");
    ASSERT_FAILS(wgnn_pose_graph_parse(NULL, 0, &g, E), WGNN_INVALID, "no vertices");
    ASSERT_FAILS(wgnn_pose_graph_parse(triangle, sizeof triangle, &g, E), WGNN_INVALID, "line 7: this is not UTF-8");
    ASSERT_FAILS(wgnn_pose_graph_solve(NULL, test_device(), NULL, E), WGNN_INVALID, "NULL");
    ASSERT_OK(wgnn_pose_graph_parse(triangle, strlen(triangle), &g, E));
    ASSERT_FAILS(wgnn_pose_graph_solve(g, NULL, NULL, E), WGNN_INVALID, "NULL");
    ASSERT_FAILS(wgnn_pose_graph_solve(g, test_device(), WGNN_POSE_SOLVE_DESC(.ceiling = NAN), E), WGNN_INVALID,
                 "ceiling");
    ASSERT_FAILS(wgnn_pose_graph_format(g, (wgnn_pose_format)9, &text, E), WGNN_INVALID, "unknown format");
    assert_null(wgnn_pose_graph_node(g, 3));
    assert_null(wgnn_pose_graph_worst(g, 3));
    wgnn_pose_graph_free(g);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    // With n = 0 nothing fails, and the shaders are compiled. Past the reader, a sample of the allocations will do.
    for (int64_t n = 0, to_go = 0; to_go <= 0; n += 1 + n / 16) {
        wgnn_pose_graph *g = NULL;
        const char *text = NULL;
        wgnn_alloc_fail_after(n);
        wgnn_status st = wgnn_pose_graph_parse(triangle, strlen(triangle), &g, E);
        if (!st) st = wgnn_pose_graph_format(g, WGNN_POSE_G2O, &text, E);
        if (!st) st = wgnn_pose_graph_solve(g, test_device(), NULL, E);
        to_go = wgnn_alloc_fail_after(0);
        if (st && (!n || st != WGNN_OUT_OF_MEMORY)) fail_msg("allocation %d: %s", (int)n, test_error.message);
        if (g) {
            assert_true(fabs(wgnn_pose_graph_summary(g)->chi2 - (st ? 0.09 : 0.03)) < 1e-7);
            ASSERT_OK(wgnn_pose_graph_format(g, WGNN_POSE_TUM, &text, E));
            assert_true(!st || strstr(text, "\n2 2 0 0 0 0 0 1\n"));
        }
        wgnn_pose_graph_free(g);
        ASSERT_OK(wgnn_device_wait(test_device(), E));
        assert_int_equal(wgnn_device_counter(test_device(), WGNN_COUNTER_BYTES), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
