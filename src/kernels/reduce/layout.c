// Choosing the layout and the launch configuration of a reduction.
#include "kernels/reduce/layout.h"
#include "kernels/tensor/sink.h"
#include <assert.h>
#include <stdlib.h>

enum { THREADS = 256, SERIAL_THREADS = 64, EACH = 4, MOST_HELD = 8 };

// An axis that is broadcast or has one element is never the one to load vectors along.
static int64_t stride_magnitude(const wgnn_view *x, int axis) {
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
            const bool other_is_slower = stride_magnitude(x, axes[place - 1]) >= stride_magnitude(x, i);
            const bool other_comes_first = other == mine ? other_is_slower : !other;
            if (other_comes_first) break;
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

static void join_axes(wgnn_reduce_layout *w) {
    for (int axis = w->x.shape.rank - 1; axis > 0; axis--) {
        if (axis == w->kept) continue;
        const wgnn_shape from = joined(w->x.shape, axis), to = joined(w->out.view.shape, axis);
        wgnn_view x;
        if (!wgnn_view_reshape(&w->x, &from, &x) || !wgnn_sink_reshape(&w->out, &to)) continue;
        w->x = x;
        w->kept -= axis < w->kept;
    }
}

void wgnn_reduce_layout_init(wgnn_reduce_layout *w, const wgnn_view *x, const wgnn_sink *out, uint32_t axes) {
    assert(wgnn_view_count(x) > 0);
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
    const bool keeps_nothing = w->kept == 0, reduces_something = w->kept <= last;
    w->inner =
        keeps_nothing || (reduces_something && stride_magnitude(&w->x, last) < stride_magnitude(&w->x, w->kept - 1));
    if (!w->inner) {
        w->kept--;
        w->x = wgnn_view_move_axis(&w->x, w->kept, last);
        wgnn_sink_move_axis(&w->out, w->kept, last);
    }
    const int64_t lanes = w->x.shape.dim[last], vectors = wgnn_ceil_div(lanes, 4);
    w->problems = w->inner ? w->results : w->results / lanes * vectors;
    w->items = w->inner ? w->count / lanes * vectors : w->count;
}

// The first power of two that reaches n, or `most`.
static int power_of_two(int64_t n, int most) {
    int power = 1;
    while (power < n && power < most) power *= 2;
    return power;
}

// In an outer reduction, `side` neighbouring problems are what makes loads contiguous.
static int largest_width(const wgnn_reduce_layout *w, int side) {
    return w->inner ? THREADS : THREADS / power_of_two(w->problems, side);
}

static wgnn_reduce_config config_of(int width, int each, int64_t items, int64_t rounds, bool serial) {
    const int64_t share = (int64_t)width * each * rounds;
    const int side = serial ? SERIAL_THREADS : (int)wgnn_max(THREADS / width, 1);
    return (wgnn_reduce_config){.width = width,
                                .problems_per_workgroup = side,
                                .items_per_thread = each,
                                .splits = wgnn_ceil_div(items, share),
                                .items_per_split = share};
}

wgnn_reduce_config wgnn_reduce_config_to_accumulate(const wgnn_reduce_layout *w, const wgnn_caps *caps, bool serial,
                                                    bool dear_merges) {
    const int each = dear_merges && !serial && w->x.type == WGNN_F16 ? 2 * EACH : EACH;
    // Enough threads to fill the card twice over. Beyond that a greater width only has more to merge.
    const int64_t wanted = wgnn_ceil_div(caps->compute_units, dear_merges ? 4 : 1) * (serial ? SERIAL_THREADS : 4096);
    const int64_t filling = wgnn_max(wgnn_ceil_div(wanted, w->problems), w->inner ? 32 : 1);
    const int width = serial ? 1 : power_of_two(wgnn_min(wgnn_ceil_div(w->items, each), filling), largest_width(w, 8));
    int64_t rounds = wgnn_ceil_div(w->items, (int64_t)width * each);
    // A second dispatch takes as long as about eight rounds. The upper limit bounds the rounding error of a sum.
    if (rounds > (serial ? 64 : 8)) {
        const int64_t parts = wgnn_ceil_div(wanted, w->problems * width);
        rounds = wgnn_min(wgnn_max(wgnn_ceil_div(rounds, parts), serial ? 16 : 2), 512);
    }
    return config_of(width, each, w->items, rounds, serial);
}

wgnn_reduce_config wgnn_reduce_config_to_merge(int64_t parts, bool serial) {
    const int width = serial ? 1 : power_of_two(wgnn_ceil_div(parts, EACH), THREADS);
    return config_of(width, EACH, parts, wgnn_ceil_div(parts, (int64_t)width * EACH), serial);
}

wgnn_reduce_config wgnn_reduce_config_to_hold(const wgnn_reduce_layout *w, const wgnn_caps *caps, bool serial) {
    int width = serial ? 1 : power_of_two(wgnn_ceil_div(w->items, EACH), largest_width(w, 8));
    // Vulkan also limits the subgroups in a workgroup, on some drivers to 32.
    const int64_t allowed = caps->adapter.subgroup_size ? 32 * caps->adapter.subgroup_size : 1024;
    const int64_t most = w->inner ? wgnn_min(wgnn_min(caps->workgroup_threads, 1024), allowed) : largest_width(w, 4);
    while (!serial && (int64_t)width * MOST_HELD < w->items && width * 2 <= most) width *= 2;
    const int64_t each = wgnn_ceil_div(w->items, width);
    return config_of(width, serial ? power_of_two(each, EACH) : (int)wgnn_min(each, MOST_HELD), w->items, 1, serial);
}

wgnn_reduce_config wgnn_reduce_config_to_apply(const wgnn_reduce_layout *w, bool serial) {
    const int width = power_of_two(wgnn_ceil_div(w->items, EACH), serial ? 1 : largest_width(w, 64));
    return config_of(width, EACH, w->items, 1, serial);
}

wgnn_status wgnn_reduce_launch(wgnn_launch *l, wgnn_plan *plan, const wgnn_reduce_layout *w, wgnn_reduce_config config,
                               wgnn_error *err) {
    const int last = w->x.shape.rank - 1;
    const int64_t lanes = w->x.shape.dim[last], blocks = wgnn_ceil_div(w->problems, config.problems_per_workgroup);
    wgnn_launch_define(l, "INNER", w->inner);
    wgnn_launch_define(l, "KEPT", w->kept);
    wgnn_launch_define(l, "AXES", last);
    wgnn_launch_define(l, "WIDTH", config.width);
    wgnn_launch_define(l, "EACH", config.items_per_thread);
    wgnn_launch_param(l, "problems", w->problems);
    wgnn_launch_param(l, "items", w->items);
    wgnn_launch_param(l, "results", w->results);
    wgnn_launch_param(l, "lanes", lanes);
    wgnn_launch_param(l, "vectors", wgnn_ceil_div(lanes, 4));
    wgnn_launch_param(l, "reduced_rows", w->inner ? w->count / lanes : w->count);
    wgnn_launch_param(l, "blocks", blocks);
    wgnn_launch_param(l, "share", wgnn_min(config.items_per_split, INT32_MAX));
    wgnn_launch_param_float(l, "count", (float)w->count);
    return wgnn_launch_add(l, plan, blocks * config.splits, config.width * config.problems_per_workgroup, err);
}
