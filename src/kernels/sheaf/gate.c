#include "kernels/sheaf/gate.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/reduce/reduce.h"
#include "kernels/sheaf/compaction.h"

// Copies one of the four words of each row.
static wgnn_status extract(wgnn_plan *plan, wgnn_buffer *from, int word, int64_t count, wgnn_buffer *to,
                           wgnn_error *err) {
    const wgnn_view source = wgnn_view_floats(from, word, count, 4), target = wgnn_view_floats(to, 0, count, 1);
    return wgnn_plan_copy(plan, &source, &target, err);
}

wgnn_status wgnn_plan_sheaf_local(wgnn_plan *plan, const wgnn_segments *rows, wgnn_buffer *energies, float high,
                                  wgnn_buffer *out, wgnn_buffer *sums, wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/local");
    wgnn_launch_whole(&l, "energies", energies);
    wgnn_launch_param(&l, "high", wgnn_threshold_key(high));
    WGNN_TRY(wgnn_launch_segmented_reduce(&l, plan, rows, 1, out, rows->count, 1, err));
    return extract(plan, out, 0, rows->count, sums, err);
}

wgnn_status wgnn_plan_sheaf_attention(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *energies, float beta,
                                      float threshold, wgnn_buffer *records, wgnn_buffer *sums, wgnn_error *err) {
    wgnn_buffer *groups = NULL;
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)(t->nodes + t->ends.slots) * 16, &groups, err));
    wgnn_launch l;
    for (int pass = 0; pass < 2; pass++) {
        wgnn_launch_begin(&l, pass ? "kernels/sheaf/attention" : "kernels/sheaf/softmax");
        wgnn_launch_whole(&l, "energies", energies);
        wgnn_launch_param_float(&l, "beta", beta);
        wgnn_launch_param(&l, "limit", wgnn_threshold_key(threshold));
        if (!pass) WGNN_TRY(wgnn_launch_segmented_reduce(&l, plan, &t->ends, 1, groups, t->nodes, 1, err));
    }
    wgnn_launch_whole(&l, "edges", t->edge_rows);
    wgnn_launch_whole(&l, "sums", groups);
    wgnn_launch_whole(&l, "out", records);
    WGNN_TRY(wgnn_launch_each(&l, plan, t->edges, 1, err));
    return extract(plan, groups, 2, t->nodes, sums, err);
}

wgnn_status wgnn_plan_sheaf_route(wgnn_plan *plan, wgnn_buffer *nodes, wgnn_buffer *tokens, int64_t count,
                                  const float *thresholds, wgnn_buffer *decisions, wgnn_buffer *lanes,
                                  wgnn_error *err) {
    const wgnn_sink totals = {wgnn_view_dense(lanes, WGNN_F32, &WGNN_SHAPE(8, 1), WGNN_ROW_MAJOR)};
    if (!count) return wgnn_plan_elementwise(plan, &totals, err);
    wgnn_view tally;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &WGNN_SHAPE(8, count), WGNN_ROW_MAJOR, &tally, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/sheaf/route");
    wgnn_launch_whole(&l, "tokens", tokens);
    wgnn_launch_whole(&l, "nodes", nodes);
    wgnn_launch_whole(&l, "out", decisions);
    wgnn_launch_whole(&l, "tally", tally.buffer);
    for (int i = 0; i < 3; i++) wgnn_launch_param_float(&l, wgnn_launch_text(&l, "threshold%d", i), thresholds[i]);
    WGNN_TRY(wgnn_launch_each(&l, plan, count, 1, err));
    return wgnn_plan_reduce(plan, WGNN_REDUCE_SUM, &tally, &totals, err);
}
