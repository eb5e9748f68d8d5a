#include "kernels/reduce/walk.h"
#include "kernels/tensor/sink.h"
#include <stdlib.h>

enum { THREADS = 256, LONE_THREADS = 64, EACH = 4, MOST_HELD = 8 };

// An axis that is broadcast or has one element is never the one to load vectors along.
static int64_t pace_of(const wgnn_view *x, int axis) {
    return x->shape.dim[axis] > 1 && x->stride[axis] ? llabs(x->stride[axis]) : INT64_MAX;
}

// Kept axes first, and within each class the slowest in memory first. Returns how many are kept.
static int sort_axes(const wgnn_view *x, uint32_t reduced, int *axes) {
    int kept = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        const uint32_t mine = reduced >> i & 1;
        int place = i;
        for (; place > 0; place--) {
            const uint32_t other = reduced >> axes[place - 1] & 1;
            if (other != mine ? other < mine : pace_of(x, axes[place - 1]) >= pace_of(x, i)) break;
            axes[place] = axes[place - 1];
        }
        axes[place] = i;
        kept += !mine;
    }
    return kept;
}

static wgnn_shape joined(wgnn_shape shape, int axis) {
    shape.dim[axis - 1] *= shape.dim[axis];
    for (shape.rank--; axis < shape.rank; axis++) shape.dim[axis] = shape.dim[axis + 1];
    return shape;
}

static void join_axes(wgnn_walk *w) {
    for (int axis = w->x.shape.rank - 1; axis > 0; axis--) {
        if (axis == w->kept) continue;
        const wgnn_shape from = joined(w->x.shape, axis), to = joined(w->out.view.shape, axis);
        wgnn_view x;
        if (!wgnn_view_reshape(&w->x, &from, &x) || !wgnn_sink_reshape(&w->out, &to)) continue;
        w->x = x;
        w->kept -= axis < w->kept;
    }
}

void wgnn_walk_arrange(wgnn_walk *w, const wgnn_view *x, const wgnn_sink *out, uint32_t axes) {
    int order[WGNN_MAX_RANK] = {0};
    w->kept = sort_axes(x, axes, order);
    w->results = 1;
    w->result_order = (wgnn_view){.type = WGNN_F32, .shape = x->shape};
    for (int place = x->shape.rank - 1; place >= 0; place--) {
        if (place >= w->kept) w->result_order.shape.dim[order[place]] = 1;
        w->result_order.stride[order[place]] = w->results;
        w->results *= w->result_order.shape.dim[order[place]];
    }
    w->count = wgnn_view_count(x) / w->results;
    w->x = wgnn_view_permute(x, order);
    w->out = *out;
    wgnn_sink_permute(&w->out, order);
    if (x->shape.rank == 0) {
        w->x = wgnn_view_insert_axis(x, 0);
        wgnn_sink_reshape(&w->out, &w->x.shape);
    }
    join_axes(w);

    const int last = w->x.shape.rank - 1;
    w->along = w->kept == 0 || (w->kept <= last && pace_of(&w->x, last) < pace_of(&w->x, w->kept - 1));
    if (!w->along) {
        w->kept--;
        w->x = wgnn_view_move_axis(&w->x, w->kept, last);
        wgnn_sink_move_axis(&w->out, w->kept, last);
    }
    const int64_t lanes = w->x.shape.dim[last], vectors = wgnn_ceil_div(lanes, 4);
    w->problems = w->along ? w->results : w->results / lanes * vectors;
    w->items = w->along ? w->count / lanes * vectors : w->count;
}

// The first power of two that reaches n, or `most`.
static int power_of_two(int64_t n, int most) {
    int power = 1;
    while (power < n && power < most) power *= 2;
    return power;
}

// Across the vectors, `side` neighbouring problems are what makes loads contiguous.
static int largest_team(const wgnn_walk *w, int side) {
    return w->along ? THREADS : THREADS / power_of_two(w->problems, side);
}

static wgnn_crew crew_of(int team, int each, int64_t items, int64_t rounds, bool alone) {
    const int64_t share = (int64_t)team * each * rounds;
    const int side = alone ? LONE_THREADS : (int)wgnn_max(THREADS / team, 1);
    return (wgnn_crew){team, side, each, wgnn_ceil_div(items, share), share};
}

wgnn_crew wgnn_crew_to_gather(const wgnn_walk *w, const wgnn_caps *caps, bool alone) {
    // Enough threads to fill the card twice over. Beyond that a larger team only has more to merge.
    const int64_t wanted = (int64_t)caps->compute_units * (alone ? LONE_THREADS : 4096);
    const int64_t filling = wgnn_max(wgnn_ceil_div(wanted, w->problems), w->along ? 32 : 1);
    const int team = alone ? 1 : power_of_two(wgnn_min(wgnn_ceil_div(w->items, EACH), filling), largest_team(w, 8));
    int64_t rounds = wgnn_ceil_div(w->items, (int64_t)team * EACH);
    // A second dispatch takes as long as about eight rounds. The upper limit bounds the rounding error of a sum.
    if (rounds > (alone ? 64 : 8)) {
        const int64_t parts = wgnn_ceil_div(wanted, w->problems * team);
        rounds = wgnn_min(wgnn_max(wgnn_ceil_div(rounds, parts), alone ? 16 : 2), 512);
    }
    return crew_of(team, EACH, w->items, rounds, alone);
}

wgnn_crew wgnn_crew_to_merge(int64_t parts, bool alone) {
    const int team = alone ? 1 : power_of_two(wgnn_ceil_div(parts, EACH), THREADS);
    return crew_of(team, EACH, parts, wgnn_ceil_div(parts, (int64_t)team * EACH), alone);
}

wgnn_crew wgnn_crew_to_hold(const wgnn_walk *w, const wgnn_caps *caps, bool alone) {
    int team = alone ? 1 : power_of_two(wgnn_ceil_div(w->items, EACH), largest_team(w, 8));
    // Vulkan also limits the subgroups in a workgroup, on some drivers to 32.
    const int64_t allowed = caps->adapter.subgroup_size ? 32 * caps->adapter.subgroup_size : 1024;
    const int64_t most = w->along ? wgnn_min(wgnn_min(caps->workgroup_threads, 1024), allowed) : largest_team(w, 4);
    while (!alone && (int64_t)team * MOST_HELD < w->items && team * 2 <= most) team *= 2;
    return crew_of(team, power_of_two(wgnn_ceil_div(w->items, team), alone ? EACH : MOST_HELD), w->items, 1, alone);
}

wgnn_crew wgnn_crew_to_apply(const wgnn_walk *w, bool alone) {
    const int team = power_of_two(wgnn_ceil_div(w->items, EACH), alone ? 1 : largest_team(w, 64));
    return crew_of(team, EACH, w->items, 1, alone);
}

wgnn_status wgnn_walk_launch(wgnn_launch *l, wgnn_plan *plan, const wgnn_walk *w, wgnn_crew crew, wgnn_error *err) {
    const int last = w->x.shape.rank - 1;
    const int64_t lanes = w->x.shape.dim[last], blocks = wgnn_ceil_div(w->problems, crew.side);
    wgnn_launch_define(l, "ALONG", w->along);
    wgnn_launch_define(l, "KEPT", w->kept);
    wgnn_launch_define(l, "AXES", last);
    wgnn_launch_define(l, "TEAM", crew.team);
    wgnn_launch_define(l, "EACH", crew.each);
    wgnn_launch_param(l, "problems", w->problems);
    wgnn_launch_param(l, "items", w->items);
    wgnn_launch_param(l, "results", w->results);
    wgnn_launch_param(l, "lanes", lanes);
    wgnn_launch_param(l, "vectors", wgnn_ceil_div(lanes, 4));
    wgnn_launch_param(l, "reduced_rows", w->along ? w->count / lanes : w->count);
    wgnn_launch_param(l, "blocks", blocks);
    wgnn_launch_param(l, "share", wgnn_min(crew.share, INT32_MAX));
    wgnn_launch_param_float(l, "count", (float)w->count);
    return wgnn_launch_add(l, plan, blocks * crew.parts, crew.team * crew.side, err);
}
