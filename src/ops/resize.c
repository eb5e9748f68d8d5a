// Resize. It is separable, so for each axis the host works out a table in double: for every position of the output, the
// taps that it reads and their weights. Every mode and coordinate mapping differs in that table alone, and one kernel
// applies two axes' tables at a time. Nearest-neighbour resizing of other types than floats is a gather.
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

// Measured from the middle, which often lies just between two pixels and has to be found there exactly.
static double symmetric_source(const struct resized_axis *a, double x) {
    const double from = (double)a->from, to = (double)a->to, offset = x - (to - 1) / 2;
    return (from - 1) / 2 + (a->scale == to / from ? offset * from / to : offset / a->scale);
}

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
    case SYMMETRIC: return symmetric_source(a, x);
    case CROP: return (from - 1) * (a->start + (a->end - a->start) * (a->to > 1 ? x / (to - 1) : 0.5));
    default: return scaled - 0.5;
    }
}

static int32_t clamped(double position, int64_t size) { return (int32_t)fmin(fmax(position, 0), (double)size - 1); }

static int32_t nearest(const resizing *r, const struct resized_axis *a, int64_t position) {
    const double x = source_of(r, a, position);
    const int legacy = a->scale < 1 ? CEIL : FLOOR, rounding = r->legacy_nearest ? legacy : r->rounding;
    if (rounding >= FLOOR) return clamped(rounding == FLOOR ? floor(x) : ceil(x), a->from);
    return clamped(rounding == PREFER_FLOOR ? ceil(x - 0.5) : floor(x + 0.5), a->from);
}

static double filter(const resizing *r, double distance) {
    const double d = fabs(distance), a = r->cubic;
    if (r->mode == LINEAR) return fmax(1 - d, 0);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1; // Keys's cubic convolution.
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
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
    tap *taps = wgnn_trace_table(x->trace, count, sizeof *taps, WGNN_WORK_FOLD);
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
        int32_t *from = changes(r, a) ? wgnn_trace_table(x->trace, a->to, sizeof *from, WGNN_WORK_FOLD) : NULL;
        for (int64_t i = 0; from && i < a->to; i++) from[i] = nearest(r, a, i);
        if (from) x = wgnn_lazy_gather(x, axis, wgnn_lazy_host(x->trace, WGNN_I32, &WGNN_SHAPE(a->to), from));
    }
    return x;
}

static wgnn_lazy *extrapolate(const resizing *r, wgnn_lazy *y, double value) {
    for (int axis = 0; axis < y->shape.rank; axis++) {
        const struct resized_axis *a = &r->axis[axis];
        bool *inside = changes(r, a) ? wgnn_trace_table(y->trace, a->to, sizeof *inside, WGNN_WORK_FOLD) : NULL;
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
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    const int policy = by_size ? wgnn_call_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller") : 0;
    struct resized_axis *named[WGNN_MAX_RANK];
    double common = policy == NOT_LARGER ? INFINITY : 0;
    for (int i = 0; i < count; i++) {
        struct resized_axis *a = named[i] = &r->axis[axes.count ? wgnn_call_axis(c, axes.at[i], shape->rank) : i];
        a->scale = element(target, i);
        if (by_size) a->scale = a->from ? a->scale / (double)a->from : 1;
        common = policy == NOT_LARGER ? fmin(common, a->scale) : fmax(common, a->scale);
        if (cropped) a->start = element(c->in[1], i);
        if (cropped) a->end = element(c->in[1], count + i);
    }
    for (int i = 0; i < count; i++) {
        struct resized_axis *a = named[i];
        if (policy != STRETCH) a->scale = common;
        const double size = by_size ? round(a->scale * (double)a->from) : floorf((float)a->scale * (float)a->from);
        if (!(a->scale >= 0) || isnan(size)) wgnn_call_invalid(c, "a scale of %g is out of range", a->scale);
        if (size > WGNN_MAX_ELEMENTS) wgnn_call_too_long(c, "an axis", size);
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
    if (r.mode == NEAREST && !wgnn_dtype_is_native_float(x->type)) {
        y = gather_nearest(&r, x);
    } else {
        if (shape.rank == 1) r.axis[1] = (struct resized_axis){1, 1, 1, 0, 1};
        y = wgnn_lazy_align(real ? x : wgnn_lazy_cast(x, WGNN_F32), 0, shape.rank == 1 ? 2 : shape.rank);
        y = wgnn_lazy_reshape(resample_all(r, y), &shape);
        if (!real) y = wgnn_lazy_saturate(wgnn_lazy_unary("round", y), x->type);
    }
    return r.mapping == CROP ? extrapolate(&r, y, wgnn_call_float(c, "extrapolation_value", 0)) : y;
}

const wgnn_op wgnn_ops_resize[] = {
    {"Resize", 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode legacy_nearest whole_size",
     resize, .host_inputs = "123"},
    {0},
};
