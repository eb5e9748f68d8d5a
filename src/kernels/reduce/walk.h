// How the threads of a reducing kernel walk over a tensor.
//
// A thread loads vectors of four along the axis that is fastest in memory. If that axis is reduced, the walk is
// `along` it and the four belong to one result; otherwise they belong to four results. A problem is one result, or
// such a four, and its items are the vectors that go into it.
#ifndef WGNN_KERNELS_WALK_H
#define WGNN_KERNELS_WALK_H

#include "gpu/launch.h"
#include "kernels/tensor/expr.h"

typedef struct wgnn_walk {
    wgnn_view x;   // [kept axes..., reduced axes..., the axis of the vectors]
    wgnn_sink out; // In step with x.
    int kept;      // Not counting the last axis.
    bool along;
    int64_t problems, items;
    int64_t results, count; // The number of results, and of the elements that go into each.
    wgnn_view result_order; // The results, packed in the order of the problems, under the caller's axes. No buffer.
} wgnn_walk;

// x is not empty, and `out` is prepared. On each of the reduced `axes` it has either the size of x or size 1.
void wgnn_walk_arrange(wgnn_walk *w, const wgnn_view *x, const wgnn_sink *out, uint32_t axes);

// A workgroup takes `side` problems with a team of threads for each. The items of a problem are cut into `parts` of
// `share` items, one for a workgroup, and a thread has `each` loads in flight.
typedef struct wgnn_crew {
    int team, side, each;
    int64_t parts, share;
} wgnn_crew;

// For a loop that gathers all the items.
wgnn_crew wgnn_crew_to_gather(const wgnn_walk *w, const wgnn_caps *caps, bool alone);
// For one that merges the `parts` results of that loop.
wgnn_crew wgnn_crew_to_merge(int64_t parts, bool alone);
// For a kernel that holds its items in registers. It has one part if a team can hold a whole problem.
wgnn_crew wgnn_crew_to_hold(const wgnn_walk *w, const wgnn_caps *caps, bool alone);
// The same, where teams need not see a whole problem.
wgnn_crew wgnn_crew_to_apply(const wgnn_walk *w, bool alone);

// Describes the walk to kernels/reduce/walk.wgsl and appends the dispatch. The caller binds x.
wgnn_status wgnn_walk_launch(wgnn_launch *l, wgnn_plan *plan, const wgnn_walk *w, wgnn_crew crew, wgnn_error *err);

#endif
