// Sampling an image on a grid that is data.
#include "ops/op.h"

enum { NEAREST, LINEAR, CUBIC }; // Each takes twice its number of pixels along an axis, or one.
enum { ZEROS, BORDER, REFLECTION };

typedef struct sampling {
    int mode, padding;
    bool corners;
} sampling;

static wgnn_lazy *reflect(const sampling *s, wgnn_lazy *at, double size) {
    const double low = s->corners ? 0 : -0.5, span = s->corners ? size - 1 : size;
    if (span == 0) return wgnn_lazy_full(at->trace, WGNN_F32, &at->shape, 0);
    wgnn_lazy *phase = wgnn_lazy_binary_scalar("mod", wgnn_lazy_binary_scalar("sub", at, low), 2 * span);
    return wgnn_lazy_sub(wgnn_lazy_like(at, low + span),
                         wgnn_lazy_unary("abs", wgnn_lazy_binary_scalar("sub", phase, span)));
}

static wgnn_lazy *cubic_weight(wgnn_lazy *d) {
    wgnn_lazy *near = wgnn_lazy_mul(wgnn_lazy_binary_scalar("sub", wgnn_lazy_binary_scalar("mul", d, 1.25), 2.25),
                                    wgnn_lazy_mul(d, d));
    wgnn_lazy *beyond = wgnn_lazy_binary_scalar("sub", d, 2);
    wgnn_lazy *far = wgnn_lazy_mul(wgnn_lazy_mul(beyond, beyond),
                                   wgnn_lazy_binary_scalar("mul", wgnn_lazy_binary_scalar("sub", d, 1), -0.75));
    return wgnn_lazy_where(wgnn_lazy_compare_scalar("less_equal", d, 1), wgnn_lazy_binary_scalar("add", near, 1), far);
}

// The pixels around each point along one axis, which lie along `tap_axis`, and their weights.
static wgnn_lazy *neighbours(const sampling *s, wgnn_lazy *point, double size, int tap_axis, wgnn_lazy **weight) {
    wgnn_lazy *at = wgnn_lazy_binary_scalar("mul", wgnn_lazy_binary_scalar("add", point, 1),
                                            s->corners ? (size - 1) / 2 : size / 2);
    if (!s->corners) at = wgnn_lazy_binary_scalar("sub", at, 0.5);
    wgnn_lazy *pixel = wgnn_lazy_unary(s->mode == NEAREST ? "round" : "floor", at);
    *weight = wgnn_lazy_like(at, 1);
    if (s->mode != NEAREST) {
        wgnn_lazy *offset = wgnn_lazy_iota(at->trace, WGNN_F32, 2 * (int64_t)s->mode, tap_axis, at->shape.rank);
        pixel = wgnn_lazy_add(pixel, wgnn_lazy_binary_scalar("sub", offset, s->mode - 1));
        wgnn_lazy *distance = wgnn_lazy_unary("abs", wgnn_lazy_sub(at, pixel));
        *weight = s->mode == LINEAR ? wgnn_lazy_sub(*weight, distance) : cubic_weight(distance);
    }
    wgnn_lazy *inside = wgnn_lazy_clip(s->padding == REFLECTION ? reflect(s, pixel, size) : pixel, 0, size - 1);
    if (s->padding == ZEROS)
        *weight = wgnn_lazy_where(wgnn_lazy_compare("equal", inside, pixel), *weight, wgnn_lazy_like(at, 0));
    return wgnn_lazy_cast(inside, WGNN_I32);
}

// Works on [N, C, points, taps...].
static wgnn_lazy *grid_sample(wgnn_call *c) {
    static const int modes[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    wgnn_lazy *x = c->in[0], *grid = c->in[1];
    const sampling s = {modes[wgnn_call_choice(c, "mode", "linear nearest cubic bilinear bicubic")],
                        wgnn_call_choice(c, "padding_mode", "zeros border reflection"),
                        wgnn_call_int(c, "align_corners", 0)};
    const int rank = x->shape.rank, spatial = rank - 2;
    if (!wgnn_call_need_rank(c, "the input", x, 3, 5) || !wgnn_lazy_need_float(x)) return x;
    if (grid->shape.rank != rank || grid->shape.dim[rank - 1] != spatial || grid->shape.dim[0] != x->shape.dim[0])
        return wgnn_call_invalid(c, "a grid of shape %s does not fit an input of shape %s",
                                 wgnn_shape_text(&grid->shape).text, wgnn_shape_text(&x->shape).text);
    wgnn_shape shape = x->shape;
    for (int i = 0; i < spatial; i++) shape.dim[2 + i] = grid->shape.dim[1 + i];
    grid = wgnn_lazy_unsqueeze(wgnn_lazy_merge(wgnn_lazy_cast(grid, WGNN_F32), 1, spatial), 1);
    wgnn_lazy *place = wgnn_lazy_scalar(c->trace, WGNN_I32, 0), *weight = wgnn_lazy_like(grid, 1);
    for (int i = 0; i < spatial; i++) {
        const double size = (double)x->shape.dim[2 + i];
        wgnn_lazy *point = wgnn_lazy_align(wgnn_lazy_slice(grid, 3, spatial - 1 - i, 1, 1), 0, 3 + spatial),
                  *share = NULL;
        point->activation = false; // f16 cannot tell the pixels of a large image apart.
        place = wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", place, size), neighbours(&s, point, size, 3 + i, &share));
        weight = wgnn_lazy_mul(weight, share);
    }
    wgnn_lazy *values = wgnn_lazy_pick(wgnn_lazy_align(wgnn_lazy_merge(x, 2, spatial), 0, 3 + spatial), 2, place);
    values = wgnn_lazy_mul(values, weight);
    return wgnn_lazy_reshape(wgnn_lazy_reduce(values, WGNN_REDUCE_SUM, wgnn_axes_from(values, 3)), &shape);
}

// The transform of each pixel's [x, y, 1] or [x, y, z, 1], with coordinates from -1 to 1.
static wgnn_lazy *affine_grid(wgnn_call *c) {
    const wgnn_shape image = wgnn_call_shape(c, wgnn_lazy_ints(c->in[1]));
    const int spatial = image.rank - 2;
    if (spatial != 2 && spatial != 3) return wgnn_call_invalid(c, "the size needs 4 or 5 entries");
    if (!wgnn_call_need_shape(c, "theta", c->in[0], &WGNN_SHAPE(image.dim[0], spatial, spatial + 1))) return c->in[0];
    wgnn_lazy *theta = wgnn_lazy_regroup(c->in[0], 1, 0, spatial == 2 ? &WGNN_SHAPE(1, 1) : &WGNN_SHAPE(1, 1, 1));
    wgnn_lazy *y = wgnn_lazy_slice(theta, image.rank, spatial, 1, 1);
    for (int i = 0; i < spatial; i++) {
        const double size = (double)image.dim[2 + i], span = wgnn_call_int(c, "align_corners", 0) ? size - 1 : size;
        wgnn_lazy *at = wgnn_lazy_iota(c->trace, WGNN_F32, image.dim[2 + i], 1 + i, image.rank + 1);
        at = wgnn_lazy_binary_scalar("div", wgnn_lazy_binary_scalar("sub", at, (size - 1) / 2), fmax(span, 1) / 2);
        y = wgnn_lazy_add(y, wgnn_lazy_mul(wgnn_lazy_slice(theta, image.rank, spatial - 1 - i, 1, 1), at));
    }
    y->activation = false; // As for the grid that is sampled.
    return wgnn_lazy_squeeze(y, image.rank);
}

const wgnn_op wgnn_ops_grid[] = {
    {"GridSample", 2, 2, "align_corners mode padding_mode", grid_sample},
    {"AffineGrid", 2, 2, "align_corners", affine_grid, .host_inputs = "1"},
    {0},
};
