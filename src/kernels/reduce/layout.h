// The layout of a reduction over a tensor, and the launch configurations for it.
//
// A thread loads vectors of four along the axis that is fastest in memory. If that axis is reduced, this is an inner
// reduction and the four belong to one result; in an outer reduction they belong to four results. A problem is one
// result, or such a four, and its items are the vectors that go into it. So the row sums of a [100, 64] matrix are 100
// problems of 16 items, and its column sums are 16 problems of 100.
#ifndef WGNN_KERNELS_REDUCE_LAYOUT_H
#define WGNN_KERNELS_REDUCE_LAYOUT_H

#include "gpu/launch.h"
#include "kernels/tensor/expr.h"

typedef struct wgnn_reduce_layout {
    wgnn_view x;   // [kept axes..., reduced axes..., the axis of the vectors]
    wgnn_sink out; // In step with x.
    int kept;      // Not counting the last axis.
    bool inner;
    int64_t problems, items;
    int64_t results, count; // The number of results, and of the elements that go into each.
    wgnn_view result_order; // The results, packed in the order of the problems, under the caller's axes. No buffer.
} wgnn_reduce_layout;

// x is not empty, and `out` is prepared. On each of the reduced `axes` it has either the size of x or size 1.
void wgnn_reduce_layout_init(wgnn_reduce_layout *w, const wgnn_view *x, const wgnn_sink *out, uint32_t axes);

typedef struct wgnn_reduce_config {
    int width; // The threads that share a problem.
    int problems_per_workgroup;
    int items_per_thread;            // Loads that a thread has in flight.
    int64_t splits, items_per_split; // Workgroups that share a problem, and what each takes of it.
} wgnn_reduce_config;

// For a loop that accumulates all the items. Where merges are dear, as those of moments are, it has fewer of them.
wgnn_reduce_config wgnn_reduce_config_to_accumulate(const wgnn_reduce_layout *w, const wgnn_caps *caps, bool serial,
                                                    bool dear_merges);
// For one that merges the `parts` results of that loop.
wgnn_reduce_config wgnn_reduce_config_to_merge(int64_t parts, bool serial);
// For a kernel that holds its items in registers. It has one split if a workgroup can hold a whole problem.
wgnn_reduce_config wgnn_reduce_config_to_hold(const wgnn_reduce_layout *w, const wgnn_caps *caps, bool serial);
// The same, where a workgroup need not see a whole problem.
wgnn_reduce_config wgnn_reduce_config_to_apply(const wgnn_reduce_layout *w, bool serial);

// Describes the layout to kernels/reduce/layout.wgsl and appends the dispatch. The caller binds x.
wgnn_status wgnn_reduce_launch(wgnn_launch *l, wgnn_plan *plan, const wgnn_reduce_layout *w, wgnn_reduce_config config,
                               wgnn_error *err);

#endif
