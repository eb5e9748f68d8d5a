// Tiling, one axis at a time. A window is a cell of the output with a margin on either side:
//
//     raster     |-------------------------------------|
//     window 0   |== cell 0 ==|halo|                         at an end, the model's own padding is the halo
//     window 1           |halo|== cell 1 ==|halo|
//     window 2                      |halo..|= cell 2 ==|     the last moves inwards rather than overhang
//
// pad mirrors the raster to a size that the model takes. overlap sets the margins: the receptive field if that is
// bounded, else a share of the window, over which neighbours are blended. usual_tile picks the window's side from the
// device's memory, and divide makes the cells. The shape analysis then confirms the sizes; each time that it does not,
// it withdraws something that it had assumed, and the tiling starts again.
#include "tiler/tiling.h"
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// Files keep pixels in blocks whose sides are multiples of the first of these, and usually are the second.
enum { SMALL_BLOCK = 16, BLOCK = 256 };
enum { HOST_BYTES = 32 << 20, LARGEST_BATCH = 256 };

// One axis while it is being decided.
typedef struct side {
    wgnn_axis_traits traits;
    wgnn_grid *grid;
    int64_t alignment, unit; // In input and in output pixels.
    int64_t after;           // Output pixels at a window's end that are not its cell's.
    int64_t needed, halo;    // In input pixels.
    bool blended;
} side;

typedef struct planner {
    wgnn_shape_analysis *analysis;
    const wgnn_tiler_desc *desc;
    wgnn_tiling *out;
    side sides[2];
} planner;

static WGNN_PRINTF(2, 3) void warn(planner *c, const char *format, ...) {
    char *text = c->out->warning;
    wgnn_error escaped;
    va_list args;
    va_start(args, format);
    wgnn_error_vset(&escaped, WGNN_INVALID, format, args);
    va_end(args);
    const size_t used = strlen(text);
    snprintf(text + used, sizeof c->out->warning - used, "%s%.250s", used ? "; " : "", escaped.message);
}

static int64_t in_input(const side *s, int64_t output) {
    return wgnn_div_up(output * s->grid->stride.num, s->grid->stride.den);
}

static int64_t whole_outputs(const wgnn_grid *g, int64_t input) { return input * g->stride.den / g->stride.num; }

static bool is_local(const side *s) { return wgnn_traits_are_local(&s->traits); }

// The smallest size from `least` on that the model takes. Only those below the analysed one are in doubt.
static int64_t workable(planner *c, int axis, int64_t least) {
    const side *s = &c->sides[axis];
    const wgnn_axis_traits *t = &s->traits;
    int64_t size = t->size + wgnn_div_up(least - t->size, s->alignment) * s->alignment;
    while (size < t->size && (!t->resizable || size < 1 || wgnn_traits_output(t, size) < 1 ||
                              !wgnn_analysis_shrinks(c->analysis, axis, t, size)))
        size += s->alignment;
    return size;
}

// Whether a run on the raster as it is, whose output is that long, covers it.
static bool take_as_it_is(wgnn_grid *g, int64_t output) {
    if (g->pad_before || output - g->skip < wgnn_max(whole_outputs(g, g->size), 1)) return false;
    g->padded = g->size;
    g->length = wgnn_min(g->length, output - g->skip);
    return true;
}

// A model that gives fewer pixels than it gets, or more, is taken to lose or add them at both ends alike.
static void pad(planner *c, int axis) {
    side *s = &c->sides[axis];
    wgnn_grid *g = s->grid;
    const wgnn_axis_traits *t = &s->traits;
    const int64_t lost = (whole_outputs(g, t->size) - t->output) / 2;
    g->pad_before = wgnn_round_up(wgnn_max(in_input(s, lost), 0), g->stride.num);
    g->skip = whole_outputs(g, g->pad_before) - lost;
    g->length = wgnn_ceil_div(g->size * g->stride.den, g->stride.num);
    wgnn_axis_traits near;
    if (wgnn_analysis_near(c->analysis, axis, g->size, &near)) {
        const int64_t output = wgnn_traits_output(&near, g->size);
        if ((g->size >= near.size || wgnn_analysis_output(c->analysis, axis, g->size) == output) &&
            take_as_it_is(g, output)) {
            s->traits = near;
            return;
        }
    }
    const int64_t enough = t->size + wgnn_div_up(g->skip + g->length - t->output, s->unit) * s->alignment;
    g->padded = workable(c, axis, wgnn_max(enough, g->pad_before + g->size));
}

static void set_margins(side *s, int64_t before, int64_t after, int64_t ramp) {
    s->grid->lead = wgnn_round_up(wgnn_max(in_input(s, before - s->grid->skip), 0), s->alignment);
    s->grid->ramp = ramp;
    s->after = after + ramp;
}

// The longest cell that a window of the analysed size has room for. It may be negative.
static int64_t analysed_room(const side *s) {
    const wgnn_grid *g = s->grid;
    return wgnn_min(s->traits.output - s->after - g->skip - whole_outputs(g, g->lead),
                    wgnn_div_down((s->traits.size - g->lead - g->pad_before) * g->stride.den, g->stride.num) - g->ramp);
}

static int64_t largest_window(const side *s, int64_t tile) {
    const int64_t size = s->traits.size;
    return s->traits.resizable ? size + wgnn_div_down(tile - size, s->alignment) * s->alignment : size;
}

static int64_t room(const side *s, int64_t window) {
    return analysed_room(s) + (window - s->traits.size) / s->alignment * s->unit;
}

static int64_t window_for(const side *s, int64_t cell) {
    return s->traits.size + wgnn_div_up(cell - analysed_room(s), s->unit) * s->alignment;
}

// Neighbours overlap by twice the halo. They are mixed over the middle half of that, or if they cannot be, cut there.
static void blend(const planner *c, side *s, int64_t halo) {
    const int64_t h = whole_outputs(s->grid, halo), margin = c->analysis->discrete ? h : h / 2;
    set_margins(s, margin, margin, c->analysis->discrete ? 0 : h);
    s->halo = in_input(s, h);
    s->blended = true;
}

// `tile` is 0 only if the side is local.
static void overlap(const planner *c, side *s, int64_t tile) {
    const wgnn_receptive_field *r = &s->traits.field;
    const int64_t given = c->desc->halo, asked = wgnn_max(given, 0), skip = s->grid->skip;
    const int64_t least_room = wgnn_max(s->unit, s->traits.output / 4);
    const int64_t oversize = wgnn_max(s->traits.output - skip - whole_outputs(s->grid, s->traits.size), 0);
    s->needed = in_input(s, wgnn_max(wgnn_max(r->before - skip, r->after - oversize), 0));
    if (!r->obstacle && (!given || asked >= s->needed)) {
        const int64_t h = whole_outputs(s->grid, asked);
        s->halo = wgnn_max(asked, s->needed);
        set_margins(s, wgnn_max(r->before, h), wgnn_max(r->after, h), 0);
        if (s->traits.resizable || analysed_room(s) >= least_room) return;
        s->halo = s->needed;
        set_margins(s, r->before, r->after, 0);
        // Where a fixed window would be nearly all halo, exactness has to be asked for.
        if (analysed_room(s) >= (given ? s->unit : least_room)) return;
    }
    blend(c, s, given ? asked : largest_window(s, tile) / 8);
    while (!s->traits.resizable && s->halo && analysed_room(s) < wgnn_max(least_room, s->grid->ramp))
        blend(c, s, s->halo / 2);
}

static bool is_software(const planner *c) { return c->analysis->harness.caps.adapter.kind == WGNN_ADAPTER_SOFTWARE; }

// How many windows fit in that much of the device's memory for a tensor, and in the host's buffers.
static int64_t windows_that_fit(const planner *c, int64_t pixels, int64_t cell_pixels, int64_t budget) {
    const wgnn_shape_analysis *s = c->analysis;
    const wgnn_tiler_desc *d = c->desc;
    const bool half = s->harness.model->precision == WGNN_PRECISION_F16 && s->harness.caps.adapter.has_f16;
    const int64_t bands = d->result == WGNN_TILER_ARGMAX ? 1 : s->bands;
    const double in = (double)pixels * d->bands * (double)wgnn_dtype_size(d->type),
                 out = (double)cell_pixels * (double)bands * (double)wgnn_dtype_size(d->output_type);
    const int64_t on_device = (int64_t)((double)budget / ((double)pixels * s->elements * (half ? 2 : 4)));
    return wgnn_min(on_device, (int64_t)(HOST_BYTES / (in > out ? in : out)));
}

static int64_t tile_for(const planner *c, int64_t cell) {
    return wgnn_max(window_for(&c->sides[0], cell), window_for(&c->sides[1], cell));
}

// A window that is mostly halo may go over the budget.
static bool affordable(const planner *c, int64_t cell) {
    const int64_t tile = tile_for(c, cell), most = (int64_t)c->analysis->harness.caps.adapter.max_tensor_bytes / 2;
    const bool wasteful = tile > 2 * in_input(c->sides, cell);
    return windows_that_fit(c, tile * tile, cell * cell,
                            wasteful ? wgnn_min(4 * c->out->budget, most) : c->out->budget);
}

// The smallest that fills the device and wastes little on halos. The raster's size plays no part, so that it plays none
// in the memory used either.
static int64_t usual_tile(const planner *c) {
    const int64_t unit = wgnn_lcm(c->sides[0].unit, c->sides[1].unit), least = is_software(c) ? 512 : 1024;
    const int64_t block =
        wgnn_lcm(unit, BLOCK) <= 4 * (int64_t)BLOCK ? wgnn_lcm(unit, BLOCK) : wgnn_round_up(BLOCK, unit);
    int64_t cell = block;
    // Once a window is nearly all halo, a smaller cell saves little memory and multiplies the work.
    while (cell > unit && !affordable(c, cell) && tile_for(c, cell) < 4 * in_input(c->sides, cell))
        cell = wgnn_max(cell / 2 / unit, 1) * unit;
    while (cell >= block && affordable(c, cell + block)) {
        const int64_t pixels = in_input(c->sides, cell), window = tile_for(c, cell);
        const bool fills_device = pixels >= least, wastes_little = 8 * (window - pixels) <= window;
        if (fills_device && wastes_little) break;
        cell += block;
    }
    return tile_for(c, cell);
}

static bool take_whole(planner *c, int axis) {
    const side *s = &c->sides[axis];
    wgnn_grid *g = s->grid;
    g->output = wgnn_traits_output(&s->traits, g->padded);
    if (s->traits.resizable && g->size <= c->out->tile && g->padded > g->size) {
        const int64_t output = wgnn_analysis_output(c->analysis, axis, g->size);
        if (take_as_it_is(g, output)) {
            g->output = output;
            return true;
        }
    }
    return g->padded <= largest_window(s, c->out->tile);
}

static void divide(planner *c, int axis, int64_t cell) {
    const side *s = &c->sides[axis];
    wgnn_grid *g = s->grid;
    const int64_t block = wgnn_lcm(s->unit, SMALL_BLOCK), unit = cell >= 2 * block ? block : s->unit;
    g->cell = wgnn_div_down(cell, unit) * unit;
    g->window = largest_window(s, c->out->tile);
    if (g->cell < wgnn_max(g->ramp, 1) && s->traits.resizable)
        g->cell = wgnn_round_up(wgnn_max(whole_outputs(g, s->halo), 1), s->unit);
    if (s->traits.resizable)
        g->window =
            workable(c, axis, wgnn_max(window_for(s, g->cell), is_local(s) ? s->traits.field.shortest : g->window));
    g->ramp = wgnn_min(g->ramp, g->cell);
    g->window = wgnn_min(g->window, g->padded);
    g->output = wgnn_traits_output(&s->traits, g->window);
    if (g->cell < 1 || g->window == g->padded) return;
    g->cells = wgnn_min(wgnn_ceil_div(g->length, g->cell),
                        wgnn_ceil_div(g->padded - g->window + g->lead, in_input(s, g->cell)) + 1);
}

static void place_windows(planner *c) {
    wgnn_tiling *out = c->out;
    const wgnn_axis_traits *traits = c->analysis->traits;
    const bool local = wgnn_analysis_is_local(c->analysis);
    out->tile = c->desc->tile || local ? c->desc->tile : wgnn_max(traits[0].size, traits[1].size);
    for (int axis = 0; axis < 2; axis++) {
        side *s = &c->sides[axis];
        const wgnn_axis_traits *t = &traits[axis];
        out->grid[axis] = (wgnn_grid){.stride = t->field.stride, .size = c->desc->size[axis], .cells = 1};
        *s = (side){.traits = *t, .grid = &out->grid[axis]};
        s->alignment = out->alignment[axis] = t->field.alignment;
        s->unit = whole_outputs(s->grid, s->alignment);
        pad(c, axis);
        overlap(c, s, out->tile);
    }
    if (!out->tile) out->tile = usual_tile(c);
    int64_t rooms[2];
    for (int axis = 0; axis < 2; axis++)
        rooms[axis] = room(&c->sides[axis], largest_window(&c->sides[axis], out->tile));
    const bool square = local && c->sides[0].unit == c->sides[1].unit;
    for (int axis = 0; axis < 2; axis++) {
        wgnn_grid *g = &out->grid[axis];
        g->window = 0;
        if (!take_whole(c, axis)) divide(c, axis, square ? wgnn_min(rooms[0], rooms[1]) : rooms[axis]);
        if (!g->window) g->window = g->padded;
        if (g->window == g->padded) g->cell = g->length;
        if (g->cells == 1) g->ramp = 0;
        out->halo[axis] = c->sides[axis].halo;
    }
}

// Whether the model treats the whole raster as it does the size that was analysed.
static bool holds_on_the_whole(planner *c) {
    const int64_t whole[] = {c->out->grid[0].padded, c->out->grid[1].padded};
    bool holds = true;
    for (int axis = 0; axis < 2; axis++) {
        const side *s = &c->sides[axis];
        if (is_local(s)) holds &= wgnn_analysis_grows(c->analysis, axis, &s->traits, whole);
    }
    return holds;
}

static bool confirm(planner *c, int64_t batch) {
    const wgnn_grid *g = c->out->grid;
    return g[0].cell > 0 && g[1].cell > 0 &&
           wgnn_analysis_confirm(c->analysis, batch, (int64_t[]){g[0].window, g[1].window},
                                 (int64_t[]){g[0].output, g[1].output});
}

static void choose_batch(planner *c) {
    const wgnn_grid *g = c->out->grid;
    const int64_t pixels = g[0].window * g[1].window, windows = g[0].cells * g[1].cells;
    int64_t batch = c->desc->batch;
    if (!batch) {
        const int64_t cell_pixels = wgnn_grid_largest_cell(&g[0]) * wgnn_grid_largest_cell(&g[1]);
        batch = wgnn_min((is_software(c) ? 1 << 18 : 1 << 21) / pixels, LARGEST_BATCH);
        batch = wgnn_max(wgnn_min(batch, windows_that_fit(c, pixels, cell_pixels, c->out->budget)), 1);
    }
    batch = wgnn_min(batch, windows);
    c->out->batch = c->analysis->batch;
    if (batch == c->out->batch || (c->analysis->any_batch && confirm(c, batch))) {
        c->out->batch = batch;
    } else if (c->desc->batch && c->desc->batch != c->out->batch) {
        warn(c, "the model takes %" PRId64 " window%s at a time", c->out->batch, c->out->batch == 1 ? "" : "s");
    }
}

static void explain_seams(planner *c) {
    const wgnn_grid *g = c->out->grid;
    c->out->exact = true;
    for (const side *s = c->sides; s < c->sides + 2 && c->out->exact; s++) {
        const wgnn_receptive_field *r = &s->traits.field;
        if (!s->blended || s->grid->window == s->grid->padded) continue;
        c->out->exact = false;
        if (s->traits.output == 1) {
            warn(c,
                 "the model gives one value for a whole window, so an output pixel stands for %" PRId64 " x %" PRId64
                 " of the input",
                 g[0].window, g[1].window);
            continue;
        }
        const char *remedy = s->grid->ramp ? "overlaps are blended" : "seams may show";
        if (r->obstacle && r->layer)
            warn(c, "layer '%.80s' %s, so windows cannot give the whole image's result; %s", r->layer, r->obstacle,
                 remedy);
        else if (r->obstacle)
            warn(c, "the model %s, so windows cannot give the whole image's result; %s", r->obstacle, remedy);
        else
            warn(c, "the model needs a halo of %" PRId64 " pixels and has %" PRId64 "; %s", s->needed, s->halo, remedy);
    }
}

// Then a run on the raster as it is would work too, and give other numbers everywhere.
static bool avoids_stretch(planner *c, int axis) {
    const wgnn_grid *g = &c->out->grid[axis];
    return is_local(&c->sides[axis]) && g->padded > g->size && !g->pad_before &&
           wgnn_analysis_stretches(c->analysis, axis, g->size);
}

static void explain_sizes(planner *c) {
    const wgnn_grid *g = c->out->grid;
    const int64_t tile = c->out->tile;
    if (avoids_stretch(c, 0) || avoids_stretch(c, 1))
        warn(c,
             "the model would stretch a raster of this size, which windows cannot repeat; the result is that of the "
             "raster mirrored to %" PRId64 " x %" PRId64,
             g[0].padded, g[1].padded);
    const bool rigid = !c->sides[0].traits.resizable || !c->sides[1].traits.resizable;
    const int64_t largest = wgnn_max(g[0].window, g[1].window);
    const bool tile_is_overruled = rigid ? largest != tile : largest > tile;
    if (c->desc->tile && tile_is_overruled)
        warn(c, "the model needs windows of %" PRId64 " x %" PRId64 " pixels rather than %" PRId64, g[0].window,
             g[1].window, tile);
    for (int axis = 0; axis < 2; axis++) {
        const int64_t cell = in_input(&c->sides[axis], g[axis].cell);
        if (rigid || g[axis].cells < 2 || g[axis].window <= 8 * cell) continue;
        warn(c, "of a window's %" PRId64 " pixels all but %" PRId64 " are halo, so a larger tile would be far faster",
             g[axis].window, cell);
        break;
    }
}

wgnn_status wgnn_tiling_choose(wgnn_shape_analysis *s, const wgnn_tiler_desc *desc, wgnn_tiling *out, wgnn_error *err) {
    const wgnn_adapter *adapter = &s->harness.caps.adapter;
    int64_t megabytes = 128;
    if (adapter->kind == WGNN_ADAPTER_DISCRETE) megabytes = 512;
    if (adapter->kind == WGNN_ADAPTER_SOFTWARE) megabytes = 32;
    planner c = {.analysis = s, .desc = desc, .out = out};
    // Each axis was analysed with the other held. If they do not go together, the model is held to the size that works.
    for (int attempt = 0; attempt < 2 && !s->status; attempt++) {
        for (int axis = 0; axis < 2; axis++) s->traits[axis].resizable &= attempt == 0;
        do {
            *out = (wgnn_tiling){.budget = wgnn_min(megabytes << 20, (int64_t)adapter->max_tensor_bytes / 2)};
            place_windows(&c);
        } while (!holds_on_the_whole(&c));
        if (!confirm(&c, s->batch)) continue;
        for (const wgnn_grid *g = out->grid; g < out->grid + 2; g++) {
            assert(g->cells >= 1 && (g->cells - 1) * g->cell < g->length); // The last cell is not empty.
            assert(g->window <= g->padded && g->ramp <= g->cell);
        }
        explain_seams(&c);
        explain_sizes(&c);
        choose_batch(&c);
        if (!s->status) return WGNN_OK;
    }
    if (s->status) return wgnn_fail_memory(err);
    return wgnn_fail(err, WGNN_UNSUPPORTED,
                     "the model's output of %" PRId64 " x %" PRId64 " pixels for %" PRId64 " x %" PRId64
                     " cannot be laid side by side",
                     s->traits[0].output, s->traits[1].output, s->traits[0].size, s->traits[1].size);
}
