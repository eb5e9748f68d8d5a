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

// The pixels that a sample is made of, along the axes so far. `inside` is NULL unless the padding is zeros.
typedef struct taps {
    wgnn_lazy *place, *weight, *inside;
} taps;

// Extends the taps by one axis of the image, where the point lies `at` pixels along. Its own lie along `tap_axis`.
static void add_taps(const sampling *s, wgnn_lazy *at, double size, int tap_axis, taps *all) {
    if (s->padding == BORDER) at = wgnn_lazy_clip(at, -2, size + 1); // Changes nothing, but for an infinity.
    wgnn_lazy *pixel = wgnn_lazy_unary(s->mode == NEAREST ? "round" : "floor", at);
    if (s->mode != NEAREST) {
        wgnn_lazy *offset = wgnn_lazy_iota(at->trace, WGNN_F32, 2 * (int64_t)s->mode, tap_axis, at->shape.rank);
        offset = wgnn_lazy_binary_scalar("sub", offset, s->mode - 1);
        wgnn_lazy *distance = wgnn_lazy_unary("abs", wgnn_lazy_sub(wgnn_lazy_sub(at, pixel), offset));
        wgnn_lazy *weight = s->mode == LINEAR ? wgnn_lazy_sub(wgnn_lazy_like(at, 1), distance) : cubic_weight(distance);
        all->weight = wgnn_lazy_mul(all->weight, weight);
        pixel = wgnn_lazy_add(pixel, offset);
    }
    wgnn_lazy *read = wgnn_lazy_clip(s->padding == REFLECTION ? reflect(s, pixel, size) : pixel, 0, size - 1);
    all->place = wgnn_lazy_add(wgnn_lazy_binary_scalar("mul", all->place, size), wgnn_lazy_cast(read, WGNN_I32));
    if (s->padding != ZEROS) return;
    wgnn_lazy *inside = wgnn_lazy_compare("equal", read, pixel);
    all->inside = all->inside ? wgnn_lazy_binary("and", all->inside, inside) : inside;
}

// Samples x, which is [N, C, spatial...], at points whose pixel coordinates along each axis are [N, 1, points].
static wgnn_lazy *sample(const sampling *s, wgnn_lazy *x, wgnn_lazy *const *coordinates) {
    const int spatial = x->shape.rank - 2, rank = 3 + spatial; // Of [N, C, points, taps...].
    taps all = {.place = wgnn_lazy_scalar(x->trace, WGNN_I32, 0), .weight = wgnn_lazy_scalar(x->trace, WGNN_F32, 1)};
    for (int i = 0; i < spatial; i++)
        add_taps(s, wgnn_lazy_align(coordinates[i], 0, rank), (double)x->shape.dim[2 + i], 3 + i, &all);
    wgnn_lazy *terms = wgnn_lazy_pick(wgnn_lazy_align(wgnn_lazy_merge(x, 2, spatial), 0, rank), 2, all.place);
    terms = wgnn_lazy_mul(terms, all.weight);
    if (all.inside) terms = wgnn_lazy_where(all.inside, terms, wgnn_lazy_like(terms, 0));
    return wgnn_lazy_reduce(terms, WGNN_REDUCE_SUM, wgnn_axes_from(terms, 3));
}

static wgnn_lazy *grid_sample(wgnn_call *c) {
    static const int modes[] = {LINEAR, NEAREST, CUBIC, LINEAR, CUBIC};
    wgnn_lazy *x = c->in[0], *grid = c->in[1];
    const sampling s = {.mode = modes[wgnn_call_choice(c, "mode", "linear nearest cubic bilinear bicubic")],
                        .padding = wgnn_call_choice(c, "padding_mode", "zeros border reflection"),
                        .corners = wgnn_call_int(c, "align_corners", 0)};
    const int rank = x->shape.rank, spatial = rank - 2;
    if (!wgnn_call_need_rank(c, "the input", x, 3, 5) || !wgnn_lazy_need_float(x)) return x;
    if (grid->shape.rank != rank || grid->shape.dim[rank - 1] != spatial || grid->shape.dim[0] != x->shape.dim[0])
        return wgnn_call_invalid(c, "a grid of shape %s does not fit an input of shape %s",
                                 wgnn_shape_text(&grid->shape).text, wgnn_shape_text(&x->shape).text);
    wgnn_shape shape = x->shape;
    for (int i = 0; i < spatial; i++) shape.dim[2 + i] = grid->shape.dim[1 + i];
    grid = wgnn_lazy_unsqueeze(wgnn_lazy_merge(wgnn_lazy_cast(grid, WGNN_F32), 1, spatial), 1);
    wgnn_lazy *coordinates[WGNN_MAX_SPATIAL] = {NULL};
    for (int i = 0; i < spatial; i++) {
        const double size = (double)x->shape.dim[2 + i];
        wgnn_lazy *at = wgnn_lazy_binary_scalar("add", wgnn_lazy_slice(grid, 3, spatial - 1 - i, 1, 1), 1);
        at->activation = false; // f16 cannot tell the pixels of a large image apart.
        at = wgnn_lazy_binary_scalar("mul", at, s.corners ? (size - 1) / 2 : size / 2);
        coordinates[i] = s.corners ? at : wgnn_lazy_binary_scalar("sub", at, 0.5);
    }
    return wgnn_lazy_reshape(sample(&s, x, coordinates), &shape);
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
