// Sampling an image between its pixels: on a regular grid, or on one that is data.
#include "ops/op.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, ASYMMETRIC, ALIGN_CORNERS, PYTORCH_HALF_PIXEL, SYMMETRIC, HALF_PIXEL_FOR_NEAREST, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };

typedef struct resizing {
    int mode, mapping, rounding;
    bool antialias, exclude_outside, legacy_nearest, whole_size;
    double cubic;
    struct resized_axis {
        int64_t from, to;
        double scale, start, end;
    } axis[WGNN_MAX_RANK];
} resizing;

// Where in the input a position of the output lies.
static double source_of(const resizing *r, const struct resized_axis *a, int64_t position) {
    const double x = (double)position, from = (double)a->from, exact = a->scale * from;
    const double to = r->whole_size || fabs(exact - (double)a->to) < 1e-4 ? (double)a->to : exact;
    // Which pixel is nearest can turn on the last bit, and the models were made with f32 here.
    const double shifted = r->mapping == ASYMMETRIC ? x : x + 0.5;
    const double scaled = r->mode == NEAREST ? (float)shifted / (float)a->scale : shifted / a->scale;
    switch (r->mapping) {
    case ASYMMETRIC:
    case HALF_PIXEL_FOR_NEAREST: return scaled;
    case ALIGN_CORNERS: return a->to > 1 ? x * (from - 1) / (to - 1) : 0;
    case PYTORCH_HALF_PIXEL: return a->to > 1 ? scaled - 0.5 : 0;
    case SYMMETRIC: return from / 2 * (1 - (double)a->to / exact) + scaled - 0.5;
    case CROP: return (from - 1) * (a->start + (a->end - a->start) * (a->to > 1 ? x / (to - 1) : 0.5));
    default: return scaled - 0.5;
    }
}

static int32_t clamped(double position, int64_t size) { return (int32_t)fmin(fmax(position, 0), (double)size - 1); }

static int32_t nearest(const resizing *r, const struct resized_axis *a, int64_t position) {
    const double x = source_of(r, a, position);
    const int rounding = !r->legacy_nearest ? r->rounding : a->scale < 1 ? CEIL : FLOOR;
    if (rounding >= FLOOR) return clamped(rounding == FLOOR ? floor(x) : ceil(x), a->from);
    return clamped(rounding == PREFER_FLOOR ? ceil(x - 0.5) : floor(x + 0.5), a->from);
}

static double filter(const resizing *r, double distance) {
    const double d = fabs(distance), a = r->cubic;
    if (r->mode == LINEAR) return fmax(1 - d, 0);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static bool changes(const resizing *r, const struct resized_axis *a) {
    return a->from != a->to || (r->mapping == CROP ? a->start != 0 || a->end != 1 : a->scale != 1);
}

static double narrowing(const resizing *r, const struct resized_axis *a) {
    return r->antialias ? fmin(a->scale, 1) : 1;
}

static int64_t tap_count(const resizing *r, const struct resized_axis *a) {
    return r->mode == NEAREST || !changes(r, a) ? 1 : 2 * (int64_t)fmin(ceil(r->mode / narrowing(r, a)), 1 << 28);
}

typedef struct tap {
    int32_t position;
    float weight;
} tap;

static void fill_taps(const resizing *r, const struct resized_axis *a, tap *taps) {
    const int64_t count = tap_count(r, a), before = count / 2 - 1;
    for (int64_t i = 0; i < a->to; i++, taps += count) {
        if (count == 1) {
            *taps = (tap){changes(r, a) ? nearest(r, a, i) : (int32_t)i, 1};
            continue;
        }
        const double x = source_of(r, a, i);
        double sum = 0;
        for (int64_t t = 0; t < count; t++) {
            const double at = floor(x) + (double)(t - before);
            const bool excluded = r->exclude_outside && (at < 0 || at >= (double)a->from);
            taps[t] = (tap){clamped(at, a->from), excluded ? 0 : (float)filter(r, (at - x) * narrowing(r, a))};
            sum += taps[t].weight;
        }
        for (int64_t t = 0; t < count && sum != 0; t++) taps[t].weight = (float)(taps[t].weight / sum);
    }
}

static wgnn_lazy *resample(const resizing *r, wgnn_lazy *x, int first, int second) {
    const struct resized_axis *a = &r->axis[first], *b = &r->axis[second];
    const wgnn_resampling how = {{first, second}, {tap_count(r, a), tap_count(r, b)}};
    const int64_t count = a->to * how.taps[0] + b->to * how.taps[1];
    tap *taps = wgnn_trace_alloc(x->trace, count, sizeof *taps);
    if (!taps) return x;
    fill_taps(r, a, taps);
    fill_taps(r, b, taps + a->to * how.taps[0]);
    wgnn_shape shape = x->shape;
    shape.dim[first] = a->to;
    shape.dim[second] = b->to;
    return wgnn_lazy_resample(x, &how, wgnn_lazy_host(x->trace, WGNN_I32, &WGNN_SHAPE(2 * count), taps), &shape);
}

// Two axes at a time, from the last. An odd one is paired with an axis that needs nothing more.
static wgnn_lazy *resample_all(resizing r, wgnn_lazy *x) {
    for (int second = x->shape.rank - 1; second >= 0 && !x->trace->status; second--) {
        if (!changes(&r, &r.axis[second])) continue;
        int first = second - 1;
        while (first > 0 && !changes(&r, &r.axis[first])) first--;
        if (first < 0) first = 1;
        x = resample(&r, x, first, second);
        r.axis[first] = (struct resized_axis){r.axis[first].to, r.axis[first].to, 1, 0, 1};
        r.axis[second] = (struct resized_axis){r.axis[second].to, r.axis[second].to, 1, 0, 1};
    }
    return x;
}

static wgnn_lazy *gather_nearest(const resizing *r, wgnn_lazy *x) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const struct resized_axis *a = &r->axis[axis];
        int32_t *from = changes(r, a) ? wgnn_trace_alloc(x->trace, a->to, sizeof *from) : NULL;
        for (int64_t i = 0; from && i < a->to; i++) from[i] = nearest(r, a, i);
        if (from) x = wgnn_lazy_gather(x, axis, wgnn_lazy_host(x->trace, WGNN_I32, &WGNN_SHAPE(a->to), from));
    }
    return x;
}

static wgnn_lazy *extrapolate(const resizing *r, wgnn_lazy *y, double value) {
    for (int axis = 0; axis < y->shape.rank; axis++) {
        const struct resized_axis *a = &r->axis[axis];
        bool *inside = changes(r, a) ? wgnn_trace_alloc(y->trace, a->to, sizeof *inside) : NULL;
        if (!inside) continue;
        for (int64_t i = 0; i < a->to; i++)
            inside[i] = source_of(r, a, i) >= 0 && source_of(r, a, i) <= (double)a->from - 1;
        wgnn_lazy *mask = wgnn_lazy_host(y->trace, WGNN_BOOL, &WGNN_SHAPE(a->to), inside);
        y = wgnn_lazy_where(wgnn_lazy_align(mask, axis, y->shape.rank), y, wgnn_lazy_like(y, value));
    }
    return y;
}

static double element(wgnn_lazy *x, int index) {
    const void *data = wgnn_lazy_read(x);
    return data ? wgnn_element_float(data, x->type, (size_t)index) : 1;
}

static void read_sizes(wgnn_call *c, resizing *r) {
    const wgnn_shape *shape = &c->in[0]->shape;
    const wgnn_ints axes = wgnn_call_ints(c, "axes");
    const int count = axes.count ? axes.count : shape->rank;
    const bool by_size = c->in[3] && c->in[3]->count, cropped = r->mapping == CROP && c->in[1];
    wgnn_lazy *target = c->in[by_size ? 3 : 2];
    for (int i = 0; i < shape->rank; i++) r->axis[i] = (struct resized_axis){shape->dim[i], shape->dim[i], 1, 0, 1};
    wgnn_call_axes(c, axes, shape->rank);
    if (!target || target->count != count || (cropped && c->in[1]->count != 2 * (int64_t)count))
        wgnn_call_invalid(c, "it needs a scale or a size for each of %d axes", count);
    if (!target || c->trace->status) return;
    const int policy = by_size ? wgnn_call_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller") : 0;
    struct resized_axis *named[WGNN_MAX_RANK];
    double common = policy == 1 ? INFINITY : 0;
    for (int i = 0; i < count; i++) {
        struct resized_axis *a = named[i] = &r->axis[axes.count ? wgnn_call_axis(c, axes.at[i], shape->rank) : i];
        a->scale = !by_size ? element(target, i) : a->from ? element(target, i) / (double)a->from : 1;
        common = policy == 1 ? fmin(common, a->scale) : fmax(common, a->scale);
        if (cropped) a->start = element(c->in[1], i);
        if (cropped) a->end = element(c->in[1], count + i);
    }
    for (int i = 0; i < count; i++) {
        struct resized_axis *a = named[i];
        if (policy) a->scale = common;
        const double size = by_size ? round(a->scale * (double)a->from) : floorf((float)a->scale * (float)a->from);
        if (!(a->scale >= 0 && size <= WGNN_MAX_ELEMENTS))
            wgnn_call_invalid(c, "a scale of %g is out of range", a->scale);
        if (!c->trace->status && a->scale != 1) a->to = (int64_t)size;
    }
}

static wgnn_lazy *resize(wgnn_call *c) {
    static const int modes[] = {NEAREST, LINEAR, CUBIC, LINEAR};
    wgnn_lazy *x = c->in[0];
    resizing r = {.mode = modes[wgnn_call_choice(c, "mode", "nearest linear cubic bilinear")],
                  .mapping =
                      wgnn_call_choice(c, "coordinate_transformation_mode",
                                       "half_pixel asymmetric align_corners pytorch_half_pixel half_pixel_symmetric "
                                       "tf_half_pixel_for_nn tf_crop_and_resize"),
                  .rounding = wgnn_call_choice(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
                  .antialias = wgnn_call_int(c, "antialias", 0),
                  .exclude_outside = wgnn_call_int(c, "exclude_outside", 0),
                  .legacy_nearest = wgnn_call_int(c, "legacy_nearest", 0),
                  .whole_size = wgnn_call_int(c, "whole_size", 0),
                  .cubic = wgnn_call_float(c, "cubic_coeff_a", -0.75)};
    read_sizes(c, &r);
    wgnn_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++) shape.dim[i] = r.axis[i].to;
    wgnn_lazy *y = wgnn_lazy_full(c->trace, x->type, &shape, 0); // Refuses a size that is too large.
    if (c->trace->status || !y->count) return y;
    const bool real = wgnn_dtype_is_float(x->type);
    if (r.mode == NEAREST && !real) {
        y = gather_nearest(&r, x);
    } else {
        if (shape.rank == 1) r.axis[1] = (struct resized_axis){1, 1, 1, 0, 1};
        y = wgnn_lazy_align(real ? x : wgnn_lazy_cast(x, WGNN_F32), 0,
                            (int)wgnn_max(shape.rank, 2 * (int64_t)(shape.rank > 0)));
        y = wgnn_lazy_reshape(resample_all(r, y), &shape);
        if (!real) y = wgnn_lazy_saturate(wgnn_lazy_unary("round", y), x->type);
    }
    return r.mapping == CROP ? extrapolate(&r, y, wgnn_call_float(c, "extrapolation_value", 0)) : y;
}

enum { ZEROS, BORDER, REFLECTION };

typedef struct sampling {
    int mode, padding;
    bool corners;
} sampling;

static wgnn_lazy *reflect(const sampling *s, wgnn_lazy *at, double size) {
    const double low = s->corners ? 0 : -0.5, span = s->corners ? size - 1 : size;
    if (span == 0) return wgnn_lazy_full(at->trace, WGNN_F32, &at->shape, 0);
    wgnn_lazy *phase = wgnn_lazy_with("mod", wgnn_lazy_with("sub", at, low), 2 * span);
    return wgnn_lazy_sub(wgnn_lazy_like(at, low + span), wgnn_lazy_unary("abs", wgnn_lazy_with("sub", phase, span)));
}

static wgnn_lazy *cubic_weight(wgnn_lazy *d) {
    wgnn_lazy *near = wgnn_lazy_mul(wgnn_lazy_with("sub", wgnn_lazy_with("mul", d, 1.25), 2.25), wgnn_lazy_mul(d, d));
    wgnn_lazy *beyond = wgnn_lazy_with("sub", d, 2);
    wgnn_lazy *far =
        wgnn_lazy_mul(wgnn_lazy_mul(beyond, beyond), wgnn_lazy_with("mul", wgnn_lazy_with("sub", d, 1), -0.75));
    return wgnn_lazy_where(wgnn_lazy_test("less_equal", d, 1), wgnn_lazy_with("add", near, 1), far);
}

// The pixels around each point along one axis, which lie along `tap_axis`, and their weights.
static wgnn_lazy *neighbours(const sampling *s, wgnn_lazy *point, double size, int tap_axis, wgnn_lazy **weight) {
    wgnn_lazy *at = wgnn_lazy_with("mul", wgnn_lazy_with("add", point, 1), s->corners ? (size - 1) / 2 : size / 2);
    if (!s->corners) at = wgnn_lazy_with("sub", at, 0.5);
    wgnn_lazy *pixel = wgnn_lazy_unary(s->mode == NEAREST ? "round" : "floor", at);
    *weight = wgnn_lazy_like(at, 1);
    if (s->mode != NEAREST) {
        wgnn_lazy *offset = wgnn_lazy_iota(at->trace, WGNN_F32, 2 * (int64_t)s->mode, tap_axis, at->shape.rank);
        pixel = wgnn_lazy_add(pixel, wgnn_lazy_with("sub", offset, s->mode - 1));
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
    grid = wgnn_lazy_merge(wgnn_lazy_merge(wgnn_lazy_cast(grid, WGNN_F32), 1, spatial), 1, 0);
    wgnn_lazy *place = wgnn_lazy_scalar(c->trace, WGNN_I32, 0), *weight = wgnn_lazy_like(grid, 1);
    for (int i = 0; i < spatial; i++) {
        const double size = (double)x->shape.dim[2 + i];
        wgnn_lazy *point = wgnn_lazy_align(wgnn_lazy_slice(grid, 3, spatial - 1 - i, 1, 1), 0, 3 + spatial),
                  *share = NULL;
        point->activation = false; // f16 cannot tell the pixels of a large image apart.
        place = wgnn_lazy_add(wgnn_lazy_with("mul", place, size), neighbours(&s, point, size, 3 + i, &share));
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
        at = wgnn_lazy_with("div", wgnn_lazy_with("sub", at, (size - 1) / 2), fmax(span, 1) / 2);
        y = wgnn_lazy_add(y, wgnn_lazy_mul(wgnn_lazy_slice(theta, image.rank, spatial - 1 - i, 1, 1), at));
    }
    y->activation = false; // As for the grid that is sampled.
    return wgnn_lazy_squeeze(y, image.rank);
}

const wgnn_op wgnn_ops_resize[] = {
    {"Resize", 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode legacy_nearest whole_size",
     resize, .steering = "123"},
    {"GridSample", 2, 2, "align_corners mode padding_mode", grid_sample},
    {"AffineGrid", 2, 2, "align_corners", affine_grid, .steering = "1"},
    {0},
};
