// Acting on edge energies: local energy, attention and routing.
#ifndef WGNN_KERNELS_SHEAF_GATE_H
#define WGNN_KERNELS_SHEAF_GATE_H

#include "kernels/sheaf/sheaf.h"

// The lane counts are summed as floats, which are exact up to here.
enum { WGNN_SHEAF_MOST_TOKENS = 1 << 24 };

// Gives each row four words in `out`, which has room for the slots too: the sum and the largest of its energies, and
// how many are above `high`. The sums alone go to `sums`.
wgnn_status wgnn_plan_sheaf_local(wgnn_plan *plan, const wgnn_segments *rows, wgnn_buffer *energies, float high,
                                  wgnn_buffer *out, wgnn_buffer *sums, wgnn_error *err);
// A wgnn_sheaf_attention for each edge, and the sum of the weights that leave each node.
wgnn_status wgnn_plan_sheaf_attention(wgnn_plan *plan, const wgnn_sheaf_tables *t, wgnn_buffer *energies, float beta,
                                      float threshold, wgnn_buffer *records, wgnn_buffer *sums, wgnn_error *err);
// `nodes` is from wgnn_plan_sheaf_local. `lanes` receives eight floats: the counts, then the energies.
wgnn_status wgnn_plan_sheaf_route(wgnn_plan *plan, wgnn_buffer *nodes, wgnn_buffer *tokens, int64_t count,
                                  const float *thresholds, wgnn_buffer *decisions, wgnn_buffer *lanes, wgnn_error *err);

#endif
