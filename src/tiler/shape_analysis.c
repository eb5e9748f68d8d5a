// Shape analysis. The receptive field is found for one input size, but a model may compute anything from that size:
// its padding, a resize, a branch. So the model is traced, without running, at several sizes, one axis at a time:
//
// 1. find_size: the declared size or 512, or the nearest at which the trace succeeds.
// 2. find_form: which axes of the output are rows and columns, or whether it is one pixel, as a classifier's is.
// 3. try_resizing: the least growth of the input, the alignment, after which the trace is more of the same: equal
//    fingerprints, equal margins, and an output that is longer by the growth over the stride.
//
// The tiling then asks about the sizes that it means to use: that of a window (shrinks) and that of the whole raster
// (grows). Where a trace disagrees, the model is held to the one size that is known, or its windows are blended.
#include "tiler/shape_analysis.h"
#include "tiler/meaning.h"
#include <inttypes.h>
#include <stdlib.h>

enum { USUAL_SIZE = 512, SIZES_TRIED = 64, LARGEST_ALIGNMENT_TRIED = 256 };
enum { SMALLEST_SIZE_TRIED = 64, LARGEST_SIZE_TRIED = 1 << 15, WIDEST_TRIED = 2048 };

// One trace, with the receptive field along the rows, the columns and the batch.
typedef struct sample {
    int64_t batch, size[2];
    bool describes; // Measuring it also notes what the outputs' numbers are.
    wgnn_shape shape;
    wgnn_receptive_field field[3];
    uint32_t feature_axes; // Bit i is set if axis i of the output holds features.
} sample;

static wgnn_status describe_outputs(wgnn_shape_analysis *s, const wgnn_traced *traced) {
    s->discrete = s->wide_integers = false;
    for (size_t i = 0; i < s->harness.output_count; i++) {
        const wgnn_lazy *y = traced->given[i];
        const bool integer = !wgnn_dtype_is_float(y->type);
        s->discrete |= integer || wgnn_count_classes(y);
        s->wide_integers |= integer && wgnn_dtype_size(y->type) >= 4;
    }
    s->classes = wgnn_count_classes(traced->output);
    s->fractions = wgnn_holds_fractions(traced->output);
    return traced->trace.status;
}

static wgnn_status measure(wgnn_shape_analysis *s, sample *x, wgnn_error *err) {
    wgnn_traced traced;
    wgnn_status st = wgnn_harness_trace(&s->harness, x->batch, x->size, NULL, &traced, err);
    for (int i = 0; i < 3 && !st; i++) st = wgnn_receptive_field_find(&traced, i < 2 ? 2 + i : 0, &x->field[i]);
    if (!st) {
        x->shape = traced.output->shape;
        x->feature_axes = 0;
        for (int axis = 0; axis < x->shape.rank; axis++)
            x->feature_axes |= (uint32_t)wgnn_axis_holds_features(traced.output, axis) << axis;
        if (x->describes) st = describe_outputs(s, &traced);
    }
    wgnn_arena_free(&traced.trace.arena);
    if (st == WGNN_OUT_OF_MEMORY) s->status = st;
    return st;
}

static bool measure_axis(wgnn_shape_analysis *s, int axis, int64_t size, wgnn_axis_traits *out) {
    sample x = {.batch = s->batch, .size = {s->traits[0].size, s->traits[1].size}};
    x.size[axis] = size;
    if (measure(s, &x, NULL) || x.shape.dim[1] != s->bands) return false;
    *out = (wgnn_axis_traits){.size = size, .output = x.shape.dim[2 + axis], .resizable = true, .field = x.field[axis]};
    return true;
}

int64_t wgnn_analysis_output(wgnn_shape_analysis *s, int axis, int64_t size) {
    wgnn_axis_traits t;
    return measure_axis(s, axis, size, &t) ? t.output : 0;
}

// Whether the images of a batch, along which this field lies, do not affect each other.
static bool keeps_apart(const wgnn_receptive_field *r) {
    return !r->obstacle && r->axis == 0 && !r->before && !r->after;
}

static bool gives(wgnn_shape_analysis *s, sample *x, const int64_t *output) {
    return !measure(s, x, NULL) && wgnn_shape_equal(&x->shape, &WGNN_SHAPE(x->batch, s->bands, output[0], output[1])) &&
           (x->batch == 1 || keeps_apart(&x->field[2]));
}

bool wgnn_analysis_confirm(wgnn_shape_analysis *s, int64_t batch, const int64_t *window, const int64_t *output) {
    return gives(s, &(sample){.batch = batch, .size = {window[0], window[1]}}, output);
}

// Its tensors may be too small to show their geometry.
bool wgnn_analysis_shrinks(wgnn_shape_analysis *s, int axis, const wgnn_axis_traits *t, int64_t size) {
    wgnn_axis_traits small;
    return measure_axis(s, axis, size, &small) && small.output == wgnn_traits_output(t, size) &&
           (t->field.obstacle || wgnn_key_equal(t->field.arithmetic, small.field.arithmetic));
}

static bool is_alike(const wgnn_axis_traits *a, const wgnn_axis_traits *b) {
    return b->output == wgnn_traits_output(a, b->size) && !b->field.obstacle &&
           wgnn_key_equal(a->field.geometry, b->field.geometry) &&
           wgnn_key_equal(a->field.arithmetic, b->field.arithmetic);
}

// Whether a larger window is treated as more of the same.
static bool continues(const wgnn_axis_traits *a, const wgnn_axis_traits *b) {
    return is_alike(a, b) && a->field.before == b->field.before && a->field.after == b->field.after;
}

// The first size from the analysed one on that differs from this one by a multiple of the alignment.
static int64_t size_like(const wgnn_axis_traits *t, int64_t size) {
    return size - wgnn_div_down(size - t->size, t->field.alignment) * t->field.alignment;
}

bool wgnn_analysis_stretches(wgnn_shape_analysis *s, int axis, int64_t size) {
    wgnn_axis_traits t;
    return measure_axis(s, axis, size_like(&s->traits[axis], size), &t) && t.field.obstacle;
}

bool wgnn_analysis_near(wgnn_shape_analysis *s, int axis, int64_t size, wgnn_axis_traits *out) {
    const wgnn_axis_traits *usual = &s->traits[axis];
    const int64_t alignment = usual->field.alignment;
    const int64_t near = size_like(usual, size);
    wgnn_axis_traits larger;
    if (!wgnn_traits_are_local(usual) || !measure_axis(s, axis, near, out) || out->field.obstacle ||
        !wgnn_ratio_equal(out->field.stride, usual->field.stride) || alignment % out->field.alignment)
        return false;
    out->field.alignment = alignment;
    return measure_axis(s, axis, near + alignment, &larger) && continues(out, &larger);
}

// Past an obstacle the stride that was followed may be meaningless, and the sizes have to tell.
static void settle_stride(wgnn_axis_traits *t) {
    wgnn_receptive_field *r = &t->field;
    if (!r->obstacle) return;
    const bool is_whole_factor = r->axis >= 0 && (r->stride.num == 1 || r->stride.den == 1);
    const int64_t input = t->size * r->stride.den, covered = t->output * r->stride.num;
    const bool explains_sizes = 2 * llabs(input - covered) < input;
    if (!is_whole_factor || !explains_sizes) r->stride = wgnn_ratio_of(t->size, t->output);
    r->alignment = wgnn_lcm(r->alignment, r->stride.num);
    if (4 * r->alignment > t->size) r->alignment = r->stride.num;
}

static void obstruct(wgnn_axis_traits *t, const char *obstacle) {
    t->field.obstacle = obstacle;
    t->field.layer = NULL;
    settle_stride(t);
}

// For a model that runs at other sizes but does something else there. A size that it declares is the one that it means.
static void hold_to_size(wgnn_shape_analysis *s, int axis, bool runs) {
    wgnn_axis_traits *t = &s->traits[axis];
    if (runs && s->harness.inputs.declared[axis] < 1) {
        obstruct(t, "computes something from the image's size");
        return;
    }
    t->resizable = false;
    if (4 * t->field.alignment > t->size) obstruct(t, "has strides nearly as large as its input");
}

// Traces the largest size up to that one at which the tensors are not too large. False if there is none.
static bool measure_large(wgnn_shape_analysis *s, int axis, const wgnn_axis_traits *t, int64_t size,
                          wgnn_axis_traits *out) {
    const int64_t alignment = t->field.alignment;
    for (int64_t times = (wgnn_min(size, LARGEST_SIZE_TRIED) - t->size) / alignment; times > 1; times /= 2)
        if (measure_axis(s, axis, t->size + times * alignment, out)) return true;
    return false;
}

// With the other axis held, a model that goes by the shorter side would never show it.
static bool grows_when_wider(wgnn_shape_analysis *s, int axis, const int64_t *whole) {
    const wgnn_axis_traits *usual = &s->traits[axis], *other = &s->traits[1 - axis];
    const int64_t times = (wgnn_min(whole[1 - axis], WIDEST_TRIED) - other->size) / other->field.alignment;
    if (!other->resizable || times < 1) return true;
    wgnn_shape_analysis wider = *s;
    wider.traits[1 - axis].size += times * other->field.alignment;
    wgnn_axis_traits start, large;
    bool grows = true;
    if (measure_axis(&wider, axis, usual->size, &start))
        grows = start.field.before == usual->field.before && start.field.after == usual->field.after &&
                (!measure_large(&wider, axis, usual, whole[axis], &large) || continues(&start, &large));
    s->status = wider.status;
    return grows;
}

bool wgnn_analysis_grows(wgnn_shape_analysis *s, int axis, const wgnn_axis_traits *t, const int64_t *whole) {
    const int64_t size = whole[axis];
    const wgnn_axis_traits *usual = &s->traits[axis];
    wgnn_axis_traits large;
    bool grows = !measure_large(s, axis, usual, size, &large) || continues(usual, &large);
    // At other sizes the margins may differ: resizing 4097 pixels to 8193 picks the last few by the rounding of an f32.
    if (grows && t->size != usual->size) grows = !measure_large(s, axis, t, size, &large) || is_alike(t, &large);
    grows = grows && grows_when_wider(s, axis, whole);
    if (!grows) hold_to_size(s, axis, true);
    return grows;
}

// A model may pad to a multiple of more than its strides need, so larger alignments are tried too.
static void try_resizing(wgnn_shape_analysis *s, int axis) {
    wgnn_axis_traits *t = &s->traits[axis], larger;
    wgnn_receptive_field *r = &t->field;
    int64_t loose = 0; // The first at which the output's size, at least, is right.
    bool runs = false;
    for (int64_t odd = 1; odd == 1 || (loose && odd <= 7); odd += 2)
        for (int64_t by = odd * r->alignment; by <= wgnn_max(r->alignment, LARGEST_ALIGNMENT_TRIED); by *= 2) {
            if (!measure_axis(s, axis, t->size + by, &larger)) continue;
            runs = true;
            if (larger.output != wgnn_traits_output(t, larger.size)) continue;
            if (!loose) loose = by;
            if (!r->obstacle && !continues(t, &larger)) continue;
            t->resizable = true;
            r->alignment = by;
            return;
        }
    if (r->obstacle) return;
    t->resizable = loose;
    hold_to_size(s, axis, runs);
    if (t->resizable) r->alignment = wgnn_lcm(r->alignment, loose);
}

static wgnn_status find_form(wgnn_shape_analysis *s, const sample *x, wgnn_error *err) {
    wgnn_harness *h = &s->harness;
    const int rank = x->shape.rank;
    wgnn_harness_output *o = &h->outputs[h->probed];
    o->form = WGNN_OUTPUT_IMAGE;
    for (int i = 0; i < 2; i++) o->axis[i] = x->field[i].axis;
    if (o->axis[0] >= 0 && o->axis[0] < o->axis[1]) return WGNN_OK;
    // The axes were lost on the way. Two neighbours in the window's proportions will do, the likelier pair first.
    const bool channels_last = h->inputs.at[0].channels_last && rank == 3 + h->inputs.batched;
    const int candidates[] = {channels_last ? rank - 3 : rank - 2, channels_last ? rank - 2 : rank - 3};
    for (int i = 0; i < 2 && rank > 2; i++) {
        const int rows = o->axis[0] = candidates[i], columns = o->axis[1] = rows + 1;
        const bool holds_features = x->feature_axes >> rows & 3;
        if (!holds_features && x->shape.dim[rows] * x->size[1] == x->shape.dim[columns] * x->size[0]) return WGNN_OK;
    }
    o->form = WGNN_OUTPUT_ONE_PIXEL;
    if (rank <= 2 || wgnn_shape_product(&x->shape, 2, rank) == 1) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED,
                     "output '%s' has the shape %s for a window of %" PRId64 " x %" PRId64 ", which is no image of it",
                     h->model->network.outputs[o->index].name, wgnn_shape_text(&x->shape).text, x->size[0], x->size[1]);
}

static wgnn_status try_side(wgnn_shape_analysis *s, int64_t side, sample *x, wgnn_error *err) {
    const wgnn_harness *h = &s->harness;
    *x = (sample){.batch = 1,
                  .size = {h->inputs.declared[0] > 0 ? h->inputs.declared[0] : side,
                           h->inputs.declared[1] > 0 ? h->inputs.declared[1] : side}};
    const wgnn_status st = measure(s, x, h->inputs.declared_batch > 1 ? NULL : err);
    if (!st || h->inputs.declared_batch <= 1) return st;
    x->batch = h->inputs.declared_batch;
    return measure(s, x, err);
}

// The declared size, or else the first that works. The tile comes last, as it may be too small to show a pattern.
static wgnn_status find_size(wgnn_shape_analysis *s, int64_t first, int64_t tile, sample *x, wgnn_error *err) {
    wgnn_error why;
    const wgnn_status st = try_side(s, first, x, &why);
    if (!st) return WGNN_OK;
    wgnn_error_prefix(&why, "on a window of %" PRId64 " x %" PRId64 " pixels", x->size[0], x->size[1]);
    const bool fixed = s->harness.inputs.declared[0] > 0 && s->harness.inputs.declared[1] > 0;
    for (int64_t more = 1; !fixed && more <= SIZES_TRIED && !s->status; more++)
        if (!try_side(s, first + more, x, NULL)) return WGNN_OK;
    for (int64_t side = first / 2; !fixed && first == USUAL_SIZE && side >= SMALLEST_SIZE_TRIED; side /= 2)
        if (!try_side(s, side, x, NULL)) return WGNN_OK;
    if (!fixed && tile && !try_side(s, tile, x, NULL)) return WGNN_OK;
    if (err) *err = why;
    return st;
}

static wgnn_status analyse_at(wgnn_shape_analysis *s, int64_t side, int64_t tile, wgnn_error *err) {
    sample x;
    s->harness.probed = 0;
    WGNN_TRY(find_size(s, side, tile, &x, err));
    while (s->harness.probed < s->harness.output_count) {
        WGNN_TRY(find_form(s, &x, err));
        x.describes = ++s->harness.probed == s->harness.output_count;
        WGNN_TRY(measure(s, &x, err));
    }
    if (x.batch > 1 && !keeps_apart(&x.field[2]))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the model needs a batch of %" PRId64 " images, and mixes them",
                         x.batch);
    s->batch = x.batch;
    s->bands = x.shape.dim[1];

    s->elements = (double)x.field[0].largest / (double)(x.batch * x.size[0] * x.size[1]);
    for (int axis = 0; axis < 2; axis++) {
        s->traits[axis] =
            (wgnn_axis_traits){.size = x.size[axis], .output = x.shape.dim[2 + axis], .field = x.field[axis]};
        if (!x.field[axis].obstacle && x.field[axis].axis != 2 + axis) {
            s->traits[axis].field.axis = -1;
            obstruct(&s->traits[axis], "exchanges rows and columns");
        }
        settle_stride(&s->traits[axis]);
    }
    for (int axis = 0; axis < 2; axis++) try_resizing(s, axis);
    sample more = {.batch = x.batch + 1, .size = {x.size[0], x.size[1]}};
    s->any_batch = s->harness.inputs.batched && gives(s, &more, x.shape.dim + 2) &&
                   wgnn_key_equal(x.field[0].arithmetic, more.field[0].arithmetic);
    return WGNN_OK;
}

// At a small declared size the coarsest tensors have too few positions to show a pattern, which looks like an obstacle.
static void try_larger(wgnn_shape_analysis *s) {
    wgnn_shape_analysis other = *s;
    bool hope = false;
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_axis_traits *t = &s->traits[axis];
        if (!t->resizable || !t->field.obstacle || s->harness.inputs.declared[axis] < 1 || t->size >= USUAL_SIZE)
            continue;
        other.harness.inputs.declared[axis] = wgnn_round_up(USUAL_SIZE, t->size);
        hope = true;
    }
    if (!hope) return;
    if (!analyse_at(&other, USUAL_SIZE, 0, NULL) && wgnn_analysis_is_local(&other)) *s = other;
    s->status = other.status;
}

wgnn_status wgnn_analyse_shapes(wgnn_shape_analysis *s, const wgnn_model *model, const wgnn_tiler_desc *desc,
                                wgnn_error *err) {
    *s = (wgnn_shape_analysis){0};
    WGNN_TRY(wgnn_harness_open(&s->harness, model, desc, err));
    wgnn_status st = analyse_at(s, USUAL_SIZE, desc->tile, err);
    // One whose output does not grow with its input, as a classifier's does not, sees whatever it is given as a whole.
    const bool open = s->harness.inputs.declared[0] < 1 && s->harness.inputs.declared[1] < 1;
    if (!st && open && desc->tile && !s->traits[0].resizable && !s->traits[1].resizable) {
        wgnn_shape_analysis other = *s;
        if (!analyse_at(&other, desc->tile, 0, NULL)) *s = other;
        s->status = other.status;
    }
    if (!st) try_larger(s);
    return s->status ? wgnn_fail_memory(err) : st;
}
