// A trial copies the operation onto buffers of noise, compiles all its choices at once, and times each. The built-in
// choice and those that came close are then timed again. The fastest wins if its whole output agrees with that of the
// built-in choice; otherwise the next fastest is tried.
#include "kernels/tuner/trial.h"
#include "base/dtype.h"
#include "base/memory.h"
#include "base/platform.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/bind.h"
#include <math.h>
#include <string.h>

enum { THREADS = 128, MOST_REPEATS = 16, TIMINGS = 4 };

typedef struct trial {
    wgnn_device *dev;
    const wgnn_tunable *kind;
    char *op; // A copy whose views are on the buffers below.
    wgnn_view *out;
    wgnn_view want, got; // All of each output buffer. The first choice's output is the one that is wanted.
    wgnn_buffer *buffers[WGNN_EXPR_OPERANDS + 5], *largest;
    size_t buffer_count;
    bool half;
    int repeats;
    wgnn_plan *last; // Kept until the next is made, so that they share packed weights and scratch memory.
} trial;

// Moves a view, with the same strides and alignment, to a new buffer, all of which is *whole.
static wgnn_status move(trial *t, wgnn_view *v, wgnn_view *whole, wgnn_error *err) {
    int64_t first = 0, end = 0;
    wgnn_view_span(v, &first, &end);
    first -= first % 8;
    v->offset -= first;
    WGNN_TRY(wgnn_buffer_create(t->dev, (uint64_t)(end - first) * wgnn_dtype_size(v->type), &v->buffer, err));
    t->buffers[t->buffer_count++] = v->buffer;
    t->half |= v->type == WGNN_F16;
    *whole = wgnn_view_dense(v->buffer, v->type, &WGNN_SHAPE(end - first), WGNN_ROW_MAJOR);
    return WGNN_OK;
}

static wgnn_status invent(trial *t, wgnn_view *v, wgnn_error *err) {
    const bool constant = wgnn_buffer_is_constant(v->buffer);
    wgnn_view whole;
    wgnn_plan *plan = NULL;
    WGNN_TRY(move(t, v, &whole, err));
    WGNN_TRY(wgnn_plan_create(t->dev, &plan, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/tuner/noise");
    wgnn_launch_view(&l, "x", &whole, WGNN_NO_LANES);
    wgnn_launch_param(&l, "seed", (int64_t)t->buffer_count << 27);
    WGNN_TRY(wgnn_plan_run_once(
        plan, wgnn_launch_add(&l, plan, wgnn_ceil_div(whole.shape.dim[0], THREADS), THREADS, err), err));
    if (constant) wgnn_buffer_freeze(v->buffer);
    return WGNN_OK;
}

static wgnn_status set_up(trial *t, wgnn_error *err) {
    wgnn_sink *sink = (wgnn_sink *)(t->op + t->kind->sink);
    for (int i = 0; i < 2; i++) WGNN_TRY(invent(t, (wgnn_view *)(t->op + t->kind->inputs[i]), err));
    for (int i = 0; i < sink->epilogue.operand_count; i++) WGNN_TRY(invent(t, &sink->epilogue.operands[i], err));
    t->out = &sink->view;
    WGNN_TRY(move(t, t->out, &t->want, err));
    WGNN_TRY(move(t, t->out, &t->got, err));
    WGNN_TRY(wgnn_buffer_create(t->dev, 2 * sizeof(float), &t->largest, err));
    t->buffers[t->buffer_count++] = t->largest;
    return WGNN_OK;
}

// Runs a choice over NaNs, so that an element which it leaves unwritten shows.
static wgnn_status plan_output(const trial *t, wgnn_plan *plan, const wgnn_view *whole, const char *choice,
                               wgnn_error *err) {
    wgnn_sink poison = {.view = *whole};
    wgnn_expr_float(&poison.epilogue, NAN);
    WGNN_TRY(wgnn_plan_elementwise(plan, &poison, err));
    t->out->buffer = whole->buffer;
    return t->kind->plan(plan, t->op, choice, err);
}

static wgnn_status check(const trial *t, const char *choice, bool *agrees, wgnn_error *err) {
    float largest[2] = {0}; // Difference and value.
    wgnn_plan *plan = NULL;
    WGNN_TRY(wgnn_buffer_write(t->largest, 0, largest, sizeof largest, err));
    WGNN_TRY(wgnn_plan_create(t->dev, &plan, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/tuner/compare");
    wgnn_launch_view(&l, "want", &t->want, WGNN_NO_LANES);
    wgnn_launch_view(&l, "got", &t->got, WGNN_NO_LANES);
    wgnn_launch_buffer(&l, "largest", t->largest, 0, sizeof largest);
    wgnn_status st = plan_output(t, plan, &t->got, choice, err);
    if (!st) st = wgnn_launch_add(&l, plan, wgnn_min(wgnn_ceil_div(t->got.shape.dim[0], 4096), 1024), THREADS, err);
    WGNN_TRY(wgnn_plan_run_once(plan, st, err));
    WGNN_TRY(wgnn_buffers_read(t->dev, &(wgnn_read){t->largest, 0, largest, sizeof largest}, 1, err));
    *agrees = largest[0] <= (t->half ? 1e-2F : 2e-4F) * largest[1];
    return WGNN_OK;
}

// The best of a few timings of the choice run `repeats` times back to back.
static wgnn_status time_choice(trial *t, const char *choice, double *seconds, wgnn_error *err) {
    wgnn_plan *plan = NULL;
    t->out->buffer = t->got.buffer;
    wgnn_status st = wgnn_plan_create(t->dev, &plan, err);
    for (int i = 0; i < t->repeats && !st; i++) st = t->kind->plan(plan, t->op, choice, err);
    if (!st) st = wgnn_plan_finish(plan, err);
    wgnn_plan_destroy(t->last);
    t->last = plan;
    *seconds = INFINITY;
    for (int i = 0; i < TIMINGS && !st; i++) {
        const double start = wgnn_seconds();
        st = wgnn_plan_submit(plan, err);
        if (!st) st = wgnn_device_wait(t->dev, err);
        *seconds = fmin(*seconds, wgnn_seconds() - start);
    }
    return st;
}

// Compiles every choice at once, which uses all the cores, and runs the first.
static wgnn_status make_reference(trial *t, const wgnn_choice *choices, size_t count, wgnn_error *err) {
    wgnn_plan *plan = NULL;
    WGNN_TRY(wgnn_plan_create(t->dev, &plan, err));
    for (size_t i = 0; i < count; i++) t->kind->plan(plan, t->op, choices[i].name, NULL);
    wgnn_plan_compile(plan, NULL);
    wgnn_plan_truncate(plan, 0);
    return wgnn_plan_run_once(plan, plan_output(t, plan, &t->want, choices[0].name, err), err);
}

// A choice that fails takes for ever.
static wgnn_status time_all(trial *t, const wgnn_choice *choices, size_t count, double *seconds, wgnn_error *err) {
    for (size_t i = 0; i < count; i++) {
        if (isinf(seconds[i])) continue;
        const wgnn_status st = time_choice(t, choices[i].name, &seconds[i], err);
        if (st && (i == 0 || st == WGNN_DEVICE_LOST)) return st;
        if (st) seconds[i] = INFINITY;
    }
    return WGNN_OK;
}

static size_t fastest(const double *seconds, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (seconds[i] < seconds[best]) best = i;
    return best;
}

// The fastest whose output is right.
static wgnn_status find_winner(const trial *t, const wgnn_choice *choices, size_t count, double *seconds,
                               size_t *winner, wgnn_error *err) {
    for (*winner = fastest(seconds, count); *winner; *winner = fastest(seconds, count)) {
        bool agrees = false;
        const wgnn_status st = check(t, choices[*winner].name, &agrees, err);
        if (st == WGNN_DEVICE_LOST) return st;
        if (agrees) break;
        seconds[*winner] = INFINITY;
    }
    return WGNN_OK;
}

static wgnn_status race(trial *t, const wgnn_choice *choices, size_t count, size_t *winner, wgnn_error *err) {
    double seconds[WGNN_MOST_CHOICES] = {0};
    WGNN_TRY(set_up(t, err));
    WGNN_TRY(make_reference(t, choices, count, err));
    t->repeats = 1;
    WGNN_TRY(time_all(t, choices, 1, seconds, err));
    t->repeats = (int)fmin(MOST_REPEATS, ceil(1e-3 / fmax(seconds[0], 1e-6))); // Enough to dwarf the round trip.
    WGNN_TRY(time_all(t, choices, count, seconds, err));

    // The clocks may still have been rising, so the built-in choice and those that came close meet again.
    WGNN_TRY(find_winner(t, choices, count, seconds, winner, err));
    const double close = 1.15 * seconds[*winner];
    for (size_t i = 1; i < count; i++)
        if (seconds[i] > close) seconds[i] = INFINITY;
    WGNN_TRY(time_all(t, choices, count, seconds, err));
    seconds[0] *= 0.99; // Noise alone should not displace it.
    return find_winner(t, choices, count, seconds, winner, err);
}

// Random floats say nothing about an epilogue on integers.
static bool is_all_float(const wgnn_sink *sink) {
    for (int i = 0; i < sink->epilogue.operand_count; i++)
        if (!wgnn_dtype_is_float(sink->epilogue.operands[i].type)) return false;
    return wgnn_dtype_is_float(sink->view.type);
}

wgnn_status wgnn_trial_run(wgnn_device *dev, const wgnn_tunable *kind, const void *op, const wgnn_choice *choices,
                           size_t count, size_t *winner, wgnn_error *err) {
    *winner = 0;
    if (!is_all_float((const wgnn_sink *)((const char *)op + kind->sink))) return WGNN_OK;
    trial t = {.dev = dev, .kind = kind, .op = wgnn_alloc_raw(kind->size)};
    if (!t.op) return wgnn_fail_memory(err);
    memcpy(t.op, op, kind->size);
    const wgnn_status st = race(&t, choices, count, winner, err);
    wgnn_plan_destroy(t.last);
    while (t.buffer_count) wgnn_buffer_release(t.buffers[--t.buffer_count]);
    wgnn_free(t.op);
    return st;
}
