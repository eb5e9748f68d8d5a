// The FFT as a transform of tiles: its passes along each axis, and the choice of a tile.
#include "kernels/conv/fft/fft.h"
#include "kernels/conv/transform/cost.h"
#include "kernels/tensor/bind.h"
#include <math.h>

enum { EACH = 8, THREADS = WGNN_FFT_LONGEST / EACH }; // A thread holds EACH points of four channels.

// Transforms along one axis. The spectra at either end are laid out as [height, half the width + 1, ...].
typedef struct pass {
    int axis;
    const char *from, *to; // As fft.wgsl names them.
    const wgnn_view *source, *target;
    int64_t layers;         // Places along the other axis.
    int64_t rows, channels; // At each point, for each group.
    int64_t read, written;  // Points of a line: those past the first are zero, and those past the second not wanted.
} pass;

static int64_t half_width(const wgnn_tiles *t) { return t->axis[1].samples / 2 + 1; }

// Drivers' sines are too rough for these.
static wgnn_status bind_roots(wgnn_launch *l, wgnn_plan *plan, int64_t length, wgnn_error *err) {
    float roots[WGNN_FFT_LONGEST][2];
    for (int64_t i = 0; i < length; i++) {
        const double angle = -2 * acos(-1) * (double)i / (double)length;
        roots[i][0] = (float)cos(angle);
        roots[i][1] = (float)sin(angle);
    }
    const size_t bytes = (size_t)length * sizeof *roots;
    wgnn_buffer *buffer = NULL;
    WGNN_TRY(wgnn_plan_constant(plan, roots, bytes, NULL, &buffer, err));
    wgnn_launch_buffer(l, "roots", buffer, 0, bytes);
    return WGNN_OK;
}

static wgnn_status plan_pass(wgnn_plan *plan, const wgnn_tiles *t, const pass *p, wgnn_error *err) {
    const int64_t length = t->axis[p->axis].samples;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/conv/fft/fft");
    wgnn_launch_label(&l, "fft %d, %s to %s", (int)length, p->from, p->to);
    WGNN_TRY(bind_roots(&l, plan, length, err));
    if (p->source == &t->op.x) {
        wgnn_launch_view(&l, "x", p->source, 2);
    } else if (p->source == &t->op.w) {
        wgnn_launch_view(&l, "w", p->source, 1);
    } else {
        wgnn_launch_view(&l, "source", p->source, 3);
    }
    if (p->target) {
        wgnn_launch_view(&l, "spectra", p->target, 3);
    } else {
        WGNN_TRY(wgnn_launch_pixels(&l, &t->op, err));
    }
    const int64_t lines = wgnn_launch_tiles(&l, t, p->layers, p->rows, p->channels, false);
    const int64_t point = t->op.groups * p->rows * wgnn_tiles_width(t, p->channels) / 4, row = half_width(t) * point;
    wgnn_launch_define(&l, "LENGTH", length);
    wgnn_launch_define_text(&l, "FROM", p->from);
    wgnn_launch_define_text(&l, "TO", p->to);
    wgnn_launch_param(&l, "point_stride", p->axis ? point : row);
    wgnn_launch_param(&l, "layer_stride", p->axis ? row : point);
    wgnn_launch_param(&l, "points_read", p->read);
    wgnn_launch_param(&l, "points_written", p->written);
    wgnn_launch_param(&l, "hop0", t->axis[0].hop);
    wgnn_launch_param(&l, "hop1", t->axis[1].hop);
    wgnn_launch_param_float(&l, "scale", 1 / (float)(t->axis[0].samples * t->axis[1].samples));
    return wgnn_launch_add(&l, plan, wgnn_ceil_div(lines, WGNN_FFT_LONGEST / length), THREADS, err);
}

// Room for what lies between the two passes: `height` rows of spectra.
static wgnn_status between(wgnn_plan *plan, const wgnn_tiles *t, const pass *p, int64_t height, wgnn_view *out,
                           wgnn_error *err) {
    const wgnn_shape shape =
        WGNN_SHAPE(height * half_width(t), t->op.groups, p->rows, wgnn_tiles_width(t, p->channels));
    return wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err);
}

// `whole` gives the two ends, and as its layers the rows that are not all zero.
static wgnn_status plan_forward(wgnn_plan *plan, const wgnn_tiles *t, const pass *whole, wgnn_error *err) {
    pass along = *whole, down = *whole;
    along.axis = 1;
    along.written = half_width(t);
    if (t->axis[0].samples == 1) return plan_pass(plan, t, &along, err);
    wgnn_view middle;
    WGNN_TRY(between(plan, t, whole, whole->layers, &middle, err));
    along.to = down.from = "spectra";
    along.target = down.source = &middle;
    down.layers = half_width(t);
    down.read = whole->layers;
    down.written = t->axis[0].samples;
    WGNN_TRY(plan_pass(plan, t, &along, err));
    return plan_pass(plan, t, &down, err);
}

static wgnn_status transform_filters(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err) {
    const int64_t *w = t->op.w.shape.dim;
    const pass whole = {0, "taps", "matrices", &t->op.w, to, w[3], wgnn_round_up(w[2], 4), w[1]};
    return plan_forward(plan, t, &whole, err);
}

static wgnn_status transform_inputs(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *to, wgnn_error *err) {
    const pass whole = {0,  "samples",          "spectra",        &t->op.x,
                        to, t->axis[0].samples, to->shape.dim[2], t->op.x.shape.dim[2]};
    return plan_forward(plan, t, &whole, err);
}

static wgnn_status transform_outputs(wgnn_plan *plan, const wgnn_tiles *t, const wgnn_view *from, wgnn_error *err) {
    const wgnn_tile_axis *vertical = &t->axis[0];
    pass along = {1, "halves", "outputs", from, NULL, vertical->outputs, from->shape.dim[2], t->op.w.shape.dim[1]};
    wgnn_view middle;
    if (vertical->samples > 1) {
        pass down = {0, "spectra", "spectra", from, &middle, half_width(t), along.rows, along.channels};
        down.read = vertical->samples;
        down.written = (vertical->outputs - 1) * vertical->hop + 1;
        WGNN_TRY(between(plan, t, &down, down.written, &middle, err));
        WGNN_TRY(plan_pass(plan, t, &down, err));
        along.source = &middle;
    }
    return plan_pass(plan, t, &along, err);
}

wgnn_tiles wgnn_fft_tiles(const wgnn_conv_op *op, int64_t height, int64_t width) {
    static const wgnn_transform transform = {2, transform_filters, transform_inputs, transform_outputs};
    return wgnn_tiles_make(&transform, op, height, width);
}

static int64_t shortest_length(int64_t taps) {
    int64_t length = WGNN_FFT_SHORTEST;
    while (length < taps) length *= 2;
    return length;
}

static wgnn_tiles smallest_tiling(const wgnn_conv_op *op) {
    const wgnn_window *w = &op->window;
    const int64_t height = w->rank == 1 || w->axis[0].size == 1 ? 1 : shortest_length(w->axis[0].size);
    return wgnn_fft_tiles(op, height, shortest_length(w->axis[w->rank - 1].size));
}

static wgnn_tiles fastest_tiling(const wgnn_caps *caps, const wgnn_conv_op *op) {
    wgnn_tiles best = smallest_tiling(op);
    double least = wgnn_tiles_cost(caps, &best);
    const int64_t lowest = best.axis[0].samples, narrowest = best.axis[1].samples;
    for (int64_t height = lowest; height <= (lowest == 1 ? 1 : WGNN_FFT_LONGEST); height *= 2) {
        for (int64_t width = narrowest; width <= WGNN_FFT_LONGEST; width *= 2) {
            const wgnn_tiles t = wgnn_fft_tiles(op, height, width);
            const double cost = wgnn_tiles_cost(caps, &t);
            if (cost >= least || !wgnn_tiles_fits(&t, wgnn_conv_workspace(caps))) continue;
            best = t;
            least = cost;
        }
    }
    return best;
}

static const char *refuses(const wgnn_caps *caps, const wgnn_conv_op *op) {
    const char *reason = wgnn_conv_refuses_volumes(caps, op);
    if (reason) return reason;
    for (int i = 0; i < op->window.rank; i++)
        if (op->window.axis[i].size > WGNN_FFT_LONGEST) return "needs a kernel of at most 512 taps along each axis";
    const wgnn_tiles t = smallest_tiling(op);
    return wgnn_tiles_fits(&t, wgnn_conv_workspace(caps)) ? NULL : "needs a smaller kernel or fewer input channels";
}

static bool is_preferred(const wgnn_caps *caps, const wgnn_conv_op *op) {
    // Its errors and NaNs spread over a whole tile, which the usual small kernels are spared.
    if (wgnn_max(op->window.axis[0].size, op->window.axis[op->window.rank - 1].size) < 5) return false;
    const wgnn_tiles t = fastest_tiling(caps, op);
    return wgnn_tiles_wins(caps, &t);
}

static wgnn_status plan_fft(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    const wgnn_tiles t = fastest_tiling(caps, op);
    return wgnn_plan_tiles(plan, &t, wgnn_conv_workspace(caps), err);
}

const wgnn_conv_algorithm wgnn_conv_fft = {
    .name = "fft", .refuses = refuses, .is_preferred = is_preferred, .plan = plan_fft, .mixes_windows = true};
