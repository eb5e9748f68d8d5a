// Sampling an image at points that are data.
#include "ops/window.h"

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

// Where each tap of each window lies along one axis of the image, as [taps, outputs].
static wgnn_lazy *tap_coordinates(wgnn_trace *t, const wgnn_window *w, const wgnn_shape *outputs, int axis) {
    const wgnn_window_axis *a = &w->axis[axis];
    wgnn_shape both = {.rank = 2 * w->rank};
    for (int i = 0; i < w->rank; i++) {
        both.dim[i] = w->axis[i].size;
        both.dim[w->rank + i] = outputs->dim[2 + i];
    }
    wgnn_lazy *tap = wgnn_lazy_iota(t, WGNN_F32, a->size, axis, both.rank);
    wgnn_lazy *start = wgnn_lazy_iota(t, WGNN_F32, outputs->dim[2 + axis], w->rank + axis, both.rank);
    start =
        wgnn_lazy_binary_scalar("sub", wgnn_lazy_binary_scalar("mul", start, (double)a->stride), (double)a->pad_before);
    wgnn_lazy *at = wgnn_lazy_add(start, wgnn_lazy_binary_scalar("mul", tap, (double)a->dilation));
    return wgnn_lazy_merge(wgnn_lazy_merge(wgnn_lazy_expand(at, &both), w->rank, w->rank), 0, w->rank);
}

// Deformable convolution is im2col with a bilinear sample for each tap, and then a GEMM.
static wgnn_lazy *deform_conv(wgnn_call *c) {
    enum { X, W, OFFSET, BIAS, MASK };
    wgnn_lazy *x = c->in[X], *w = c->in[W];
    wgnn_call_need_rank(c, "the input", x, w->shape.rank, w->shape.rank);
    wgnn_window window = wgnn_call_window(c, w->shape.dim + 2);
    wgnn_shape shape = wgnn_call_slide(c, &window);
    if (!wgnn_lazy_need_float(x)) return x;
    const int64_t batch = x->shape.dim[0], channels = x->shape.dim[1], filters = w->shape.dim[0],
                  groups = wgnn_call_int(c, "group", 1), sets = wgnn_call_int(c, "offset_group", 1),
                  cells = wgnn_shape_product(&w->shape, 2, w->shape.rank),
                  points = wgnn_shape_product(&shape, 2, shape.rank);
    const bool groups_fit =
        groups >= 1 && groups <= channels && filters % groups == 0 && channels == groups * w->shape.dim[1];
    if (!groups_fit || sets < 1 || channels % sets)
        return wgnn_call_invalid(c, "group or offset_group does not fit the input %s and the weights %s",
                                 wgnn_shape_text(&x->shape).text, wgnn_shape_text(&w->shape).text);
    shape.dim[1] = sets * cells;
    if (c->in[MASK]) wgnn_call_need_shape(c, "the mask", c->in[MASK], &shape);
    shape.dim[1] *= window.rank;
    if (!wgnn_call_need_shape(c, "the offset", c->in[OFFSET], &shape)) return x;

    wgnn_lazy *offsets = wgnn_lazy_reshape(c->in[OFFSET], &WGNN_SHAPE(batch * sets, cells, window.rank, points));
    wgnn_lazy *coordinates[WGNN_MAX_SPATIAL] = {NULL};
    for (int i = 0; i < window.rank; i++) {
        wgnn_lazy *offset = wgnn_lazy_cast(wgnn_lazy_squeeze(wgnn_lazy_slice(offsets, 2, i, 1, 1), 2), WGNN_F32);
        wgnn_lazy *at = wgnn_lazy_add(offset, tap_coordinates(c->trace, &window, &shape, i));
        at->activation = false; // As in GridSample.
        coordinates[i] = wgnn_lazy_reshape(at, &WGNN_SHAPE(batch * sets, 1, cells * points));
    }
    wgnn_lazy *images = wgnn_lazy_regroup(x, 0, 2, &WGNN_SHAPE(batch * sets, channels / sets));
    WGNN_CALL_CHECK(c);
    wgnn_lazy *columns = sample(&(sampling){.mode = LINEAR, .padding = ZEROS}, images, coordinates);
    columns = wgnn_lazy_reshape(columns, &WGNN_SHAPE(batch * sets, channels / sets, cells * points));
    if (c->in[MASK])
        columns = wgnn_lazy_mul(columns, wgnn_lazy_reshape(c->in[MASK], &WGNN_SHAPE(batch * sets, 1, cells * points)));
    const int64_t terms = channels / groups * cells;
    wgnn_lazy *y = wgnn_lazy_matmul(wgnn_lazy_reshape(w, &WGNN_SHAPE(groups, filters / groups, terms)),
                                    wgnn_lazy_reshape(columns, &WGNN_SHAPE(batch, groups, terms, points)));
    shape.dim[1] = filters;
    y = wgnn_lazy_reshape(y, &shape);
    return c->in[BIAS] ? wgnn_lazy_add(y, wgnn_call_per_channel(c, "the bias", c->in[BIAS], y)) : y;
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
    {"com.microsoft.GridSample", 2, 2, "align_corners mode padding_mode", grid_sample},
    {"DeformConv", 3, 5, "dilations group kernel_shape offset_group pads strides", deform_conv},
    {"AffineGrid", 2, 2, "align_corners", affine_grid, .host_inputs = "1"},
    {0},
};
