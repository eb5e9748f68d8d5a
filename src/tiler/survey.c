#include "tiler/survey.h"
#include <inttypes.h>
#include <stdlib.h>

enum { USUAL_SIZE = 512, SIZES_TRIED = 64, LARGEST_ALIGNMENT_TRIED = 256 };
enum { SMALLEST_SIZE_TRIED = 64, LARGEST_SIZE_TRIED = 1 << 15, WIDEST_TRIED = 2048 };

// One trace, with the reach along the rows, the columns and the batch.
typedef struct sample {
    int64_t batch, size[2];
    wgnn_shape shape;
    wgnn_reach reach[3];
    bool whole_numbers;
} sample;

static wgnn_status measure(wgnn_survey *s, sample *x, wgnn_error *err) {
    wgnn_traced traced;
    wgnn_status st = wgnn_harness_trace(&s->harness, x->batch, x->size, NULL, &traced, err);
    for (int i = 0; i < 3 && !st; i++) st = wgnn_reach_find(&traced, i < 2 ? 2 + i : 0, &x->reach[i]);
    if (!st) {
        x->shape = traced.output->shape;
        x->whole_numbers = traced.whole_numbers;
    }
    wgnn_arena_free(&traced.trace.arena);
    if (st == WGNN_OUT_OF_MEMORY) s->status = st;
    return st;
}

static bool measure_axis(wgnn_survey *s, int axis, int64_t size, wgnn_traits *out) {
    sample x = {s->batch, {s->traits[0].size, s->traits[1].size}};
    x.size[axis] = size;
    if (measure(s, &x, NULL) || x.shape.dim[1] != s->bands) return false;
    *out = (wgnn_traits){size, x.shape.dim[2 + axis], true, x.reach[axis]};
    return true;
}

int64_t wgnn_survey_output(wgnn_survey *s, int axis, int64_t size) {
    wgnn_traits t;
    return measure_axis(s, axis, size, &t) ? t.output : 0;
}

static bool keeps_apart(const wgnn_reach *r) { return !r->obstacle && r->axis == 0 && !r->before && !r->after; }

static bool gives(wgnn_survey *s, sample *x, const int64_t *output) {
    return !measure(s, x, NULL) && wgnn_shape_equal(&x->shape, &WGNN_SHAPE(x->batch, s->bands, output[0], output[1])) &&
           (x->batch == 1 || keeps_apart(&x->reach[2]));
}

bool wgnn_survey_confirm(wgnn_survey *s, int64_t batch, const int64_t *window, const int64_t *output) {
    return gives(s, &(sample){batch, {window[0], window[1]}}, output);
}

// Its tensors may be too small to show their geometry.
bool wgnn_survey_shrinks(wgnn_survey *s, int axis, const wgnn_traits *t, int64_t size) {
    wgnn_traits small;
    return measure_axis(s, axis, size, &small) && small.output == wgnn_traits_output(t, size) &&
           (t->reach.obstacle || wgnn_key_equal(t->reach.recipe, small.reach.recipe));
}

static bool is_alike(const wgnn_traits *a, const wgnn_traits *b) {
    return b->output == wgnn_traits_output(a, b->size) && !b->reach.obstacle &&
           wgnn_key_equal(a->reach.geometry, b->reach.geometry) && wgnn_key_equal(a->reach.recipe, b->reach.recipe);
}

// Whether a larger window is treated as more of the same.
static bool continues(const wgnn_traits *a, const wgnn_traits *b) {
    return is_alike(a, b) && a->reach.before == b->reach.before && a->reach.after == b->reach.after;
}

// The first size from the surveyed one on that differs from this one by a multiple of the alignment.
static int64_t size_like(const wgnn_traits *t, int64_t size) {
    return size - wgnn_div_down(size - t->size, t->reach.alignment) * t->reach.alignment;
}

bool wgnn_survey_stretches(wgnn_survey *s, int axis, int64_t size) {
    wgnn_traits t;
    return measure_axis(s, axis, size_like(&s->traits[axis], size), &t) && t.reach.obstacle;
}

bool wgnn_survey_near(wgnn_survey *s, int axis, int64_t size, wgnn_traits *out) {
    const wgnn_traits *usual = &s->traits[axis];
    const int64_t alignment = usual->reach.alignment;
    const int64_t near = size_like(usual, size);
    wgnn_traits larger;
    if (!wgnn_traits_are_plain(usual) || !measure_axis(s, axis, near, out) || out->reach.obstacle ||
        !wgnn_ratio_equal(out->reach.step, usual->reach.step) || alignment % out->reach.alignment)
        return false;
    out->reach.alignment = alignment;
    return measure_axis(s, axis, near + alignment, &larger) && continues(out, &larger);
}

// Past an obstacle the step that was followed may be meaningless, and the sizes have to tell.
static void settle_step(wgnn_traits *t) {
    wgnn_reach *r = &t->reach;
    if (!r->obstacle) return;
    const bool plain = r->axis >= 0 && (r->step.over == 1 || r->step.under == 1);
    if (!plain || 2 * llabs(t->size * r->step.under - t->output * r->step.over) >= t->size * r->step.under)
        r->step = wgnn_ratio_of(t->size, t->output);
    r->alignment = wgnn_lcm(r->alignment, r->step.over);
    if (4 * r->alignment > t->size) r->alignment = r->step.over;
}

static void obstruct(wgnn_traits *t, const char *obstacle) {
    t->reach.obstacle = obstacle;
    t->reach.layer = NULL;
    settle_step(t);
}

// For a model that runs at other sizes but does something else there. A size that it declares is the one that it means.
static void hold_to_size(wgnn_survey *s, int axis, bool runs) {
    wgnn_traits *t = &s->traits[axis];
    if (runs && s->harness.declared[axis] < 1) {
        obstruct(t, "computes something from the image's size");
        return;
    }
    t->resizable = false;
    if (4 * t->reach.alignment > t->size) obstruct(t, "has strides nearly as large as its input");
}

// Traces the largest size up to that one at which the tensors are not too large. False if there is none.
static bool measure_large(wgnn_survey *s, int axis, const wgnn_traits *t, int64_t size, wgnn_traits *out) {
    const int64_t alignment = t->reach.alignment;
    for (int64_t times = (wgnn_min(size, LARGEST_SIZE_TRIED) - t->size) / alignment; times > 1; times /= 2)
        if (measure_axis(s, axis, t->size + times * alignment, out)) return true;
    return false;
}

// With the other axis held, a model that goes by the shorter side would never show it.
static bool grows_when_wider(wgnn_survey *s, int axis, const int64_t *whole) {
    const wgnn_traits *usual = &s->traits[axis], *other = &s->traits[1 - axis];
    const int64_t times = (wgnn_min(whole[1 - axis], WIDEST_TRIED) - other->size) / other->reach.alignment;
    if (!other->resizable || times < 1) return true;
    wgnn_survey wider = *s;
    wider.traits[1 - axis].size += times * other->reach.alignment;
    wgnn_traits start, large;
    bool grows = true;
    if (measure_axis(&wider, axis, usual->size, &start))
        grows = start.reach.before == usual->reach.before && start.reach.after == usual->reach.after &&
                (!measure_large(&wider, axis, usual, whole[axis], &large) || continues(&start, &large));
    s->status = wider.status;
    return grows;
}

bool wgnn_survey_grows(wgnn_survey *s, int axis, const wgnn_traits *t, const int64_t *whole) {
    const int64_t size = whole[axis];
    const wgnn_traits *usual = &s->traits[axis];
    wgnn_traits large;
    bool grows = !measure_large(s, axis, usual, size, &large) || continues(usual, &large);
    // At other sizes the margins may differ: resizing 4097 pixels to 8193 picks the last few by the rounding of an f32.
    if (grows && t->size != usual->size) grows = !measure_large(s, axis, t, size, &large) || is_alike(t, &large);
    grows = grows && grows_when_wider(s, axis, whole);
    if (!grows) hold_to_size(s, axis, true);
    return grows;
}

// A model may pad to a multiple of more than its strides need, so larger alignments are tried too.
static void try_resizing(wgnn_survey *s, int axis) {
    wgnn_traits *t = &s->traits[axis], larger;
    wgnn_reach *r = &t->reach;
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

static wgnn_status find_form(wgnn_survey *s, const sample *x, wgnn_error *err) {
    wgnn_harness *h = &s->harness;
    const int rank = x->shape.rank;
    h->form = WGNN_OUTPUT_IMAGE;
    for (int i = 0; i < 2; i++) h->output_axis[i] = x->reach[i].axis;
    if (h->output_axis[0] >= 0 && h->output_axis[0] < h->output_axis[1]) return WGNN_OK;
    const bool last = h->channels_last && rank == 3 + h->batched;
    for (int attempt = 0; attempt < 2 && rank > 2; attempt++) {
        const int first = rank - 2 - (attempt != last);
        h->output_axis[0] = first;
        h->output_axis[1] = first + 1;
        if (x->shape.dim[first] * x->size[1] == x->shape.dim[first + 1] * x->size[0]) return WGNN_OK;
    }
    h->form = WGNN_OUTPUT_ONE_PIXEL;
    if (rank <= 2 || wgnn_shape_product(&x->shape, 2, rank) == 1) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED,
                     "output '%s' has the shape %s for a window of %" PRId64 " x %" PRId64 ", which is no image of it",
                     h->model->network.outputs[h->output].name, wgnn_shape_text(&x->shape).text, x->size[0],
                     x->size[1]);
}

static wgnn_status try_side(wgnn_survey *s, int64_t side, sample *x, wgnn_error *err) {
    const wgnn_harness *h = &s->harness;
    *x = (sample){1, {h->declared[0] > 0 ? h->declared[0] : side, h->declared[1] > 0 ? h->declared[1] : side}};
    const wgnn_status st = measure(s, x, h->declared_batch > 1 ? NULL : err);
    if (!st || h->declared_batch <= 1) return st;
    x->batch = h->declared_batch;
    return measure(s, x, err);
}

// The declared size, or else the first that works. The tile comes last, as it may be too small to show a pattern.
static wgnn_status find_size(wgnn_survey *s, int64_t first, int64_t tile, sample *x, wgnn_error *err) {
    wgnn_error why;
    const wgnn_status st = try_side(s, first, x, &why);
    if (!st) return WGNN_OK;
    wgnn_error_prefix(&why, "on a window of %" PRId64 " x %" PRId64 " pixels", x->size[0], x->size[1]);
    const bool fixed = s->harness.declared[0] > 0 && s->harness.declared[1] > 0;
    for (int64_t more = 1; !fixed && more <= SIZES_TRIED && !s->status; more++)
        if (!try_side(s, first + more, x, NULL)) return WGNN_OK;
    for (int64_t side = first / 2; !fixed && first == USUAL_SIZE && side >= SMALLEST_SIZE_TRIED; side /= 2)
        if (!try_side(s, side, x, NULL)) return WGNN_OK;
    if (!fixed && tile && !try_side(s, tile, x, NULL)) return WGNN_OK;
    if (err) *err = why;
    return st;
}

static wgnn_status survey_at(wgnn_survey *s, int64_t side, int64_t tile, wgnn_error *err) {
    sample x;
    s->harness.form = WGNN_OUTPUT_UNKNOWN;
    WGNN_TRY(find_size(s, side, tile, &x, err));
    WGNN_TRY(find_form(s, &x, err));
    WGNN_TRY(measure(s, &x, err));
    if (x.batch > 1 && !keeps_apart(&x.reach[2]))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the model needs a batch of %" PRId64 " images, and mixes them",
                         x.batch);
    s->batch = x.batch;
    s->bands = x.shape.dim[1];
    s->whole_numbers = x.whole_numbers;
    s->elements = (double)x.reach[0].largest / (double)(x.batch * x.size[0] * x.size[1]);
    for (int axis = 0; axis < 2; axis++) {
        s->traits[axis] = (wgnn_traits){x.size[axis], x.shape.dim[2 + axis], false, x.reach[axis]};
        if (!x.reach[axis].obstacle && x.reach[axis].axis != 2 + axis) {
            s->traits[axis].reach.axis = -1;
            obstruct(&s->traits[axis], "exchanges rows and columns");
        }
        settle_step(&s->traits[axis]);
    }
    for (int axis = 0; axis < 2; axis++) try_resizing(s, axis);
    sample more = {x.batch + 1, {x.size[0], x.size[1]}};
    s->any_batch = s->harness.batched && gives(s, &more, x.shape.dim + 2) &&
                   wgnn_key_equal(x.reach[0].recipe, more.reach[0].recipe);
    return WGNN_OK;
}

// At a small declared size the coarsest tensors have too few positions to show a pattern, which looks like an obstacle.
static void try_larger(wgnn_survey *s) {
    wgnn_survey other = *s;
    bool hope = false;
    for (int axis = 0; axis < 2; axis++) {
        const wgnn_traits *t = &s->traits[axis];
        if (!t->resizable || !t->reach.obstacle || s->harness.declared[axis] < 1 || t->size >= USUAL_SIZE) continue;
        other.harness.declared[axis] = wgnn_round_up(USUAL_SIZE, t->size);
        hope = true;
    }
    if (!hope) return;
    if (!survey_at(&other, USUAL_SIZE, 0, NULL) && wgnn_survey_is_plain(&other)) *s = other;
    s->status = other.status;
}

wgnn_status wgnn_survey_model(wgnn_survey *s, const wgnn_model *model, const wgnn_tiler_desc *desc, wgnn_error *err) {
    *s = (wgnn_survey){0};
    WGNN_TRY(wgnn_harness_open(&s->harness, model, desc, err));
    wgnn_status st = survey_at(s, USUAL_SIZE, desc->tile, err);
    // One whose output does not grow with its input, as a classifier's does not, sees whatever it is given as a whole.
    const bool open = s->harness.declared[0] < 1 && s->harness.declared[1] < 1;
    if (!st && open && desc->tile && !s->traits[0].resizable && !s->traits[1].resizable) {
        wgnn_survey other = *s;
        if (!survey_at(&other, desc->tile, 0, NULL)) *s = other;
        s->status = other.status;
    }
    if (!st) try_larger(s);
    return s->status ? wgnn_fail_memory(err) : st;
}
