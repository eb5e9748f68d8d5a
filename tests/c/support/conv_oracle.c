#include "support/conv_oracle.h"
#include "kernels/tensor/sink.h"
#include <float.h>
#include <math.h>
#include <stdio.h>

// With every case in three dimensions, the missing ones of size 1.
typedef struct geometry {
    conv_case c;
    int rank;
    int64_t output[3];
} geometry;

static geometry complete(const conv_case *given) {
    geometry g = {.c = *given};
    conv_case *c = &g.c;
    if (!c->groups) c->groups = 1;
    if (c->spread == 0) c->spread = 1;
    for (int i = 0; i < 3; i++) {
        g.rank += c->input[i] != 0;
        int64_t *ones[] = {&c->input[i], &c->kernel[i], &c->stride[i], &c->dilation[i]};
        for (size_t f = 0; f < WGNN_COUNT(ones); f++) *ones[f] += !*ones[f];
        const int64_t span = c->dilation[i] * (c->kernel[i] - 1) + 1, padding = c->before[i] + c->after[i];
        g.output[i] = c->transposed ? (c->input[i] - 1) * c->stride[i] - padding + span + c->extra[i]
                                    : (c->input[i] + padding - span) / c->stride[i] + 1;
    }
    return g;
}

static int64_t volume(const int64_t *size) { return size[0] * size[1] * size[2]; }

// The position in one channel of the input that a tap brings to an output, or -1 if there is none.
static int64_t source_of(const geometry *g, int64_t position, int64_t tap) {
    const conv_case *c = &g->c;
    int64_t source = 0, scale = 1;
    for (int i = 2; i >= 0; i--) {
        const int64_t o = position % g->output[i], k = tap % c->kernel[i];
        int64_t at = o * c->stride[i] + k * c->dilation[i] - c->before[i];
        if (c->transposed) {
            at = o + c->before[i] - k * c->dilation[i];
            if (at % c->stride[i]) return -1;
            at /= c->stride[i];
        }
        if (at < 0 || at >= c->input[i]) return -1;
        source += at * scale;
        scale *= c->input[i];
        position /= g->output[i];
        tap /= c->kernel[i];
    }
    return source;
}

static void convolve(const geometry *g, const conv_run *r) {
    const conv_case *c = &g->c;
    const int64_t positions = volume(g->output), taps = volume(c->kernel), ins = c->c / c->groups,
                  outs = c->m / c->groups;
    for (int64_t pair = 0; pair < positions * taps; pair++) {
        const int64_t position = pair / taps, tap = pair % taps, source = source_of(g, position, tap);
        for (int64_t plane = 0; source >= 0 && plane < c->n * c->m; plane++) {
            const int64_t n = plane / c->m, m = plane % c->m, y = plane * positions + position;
            for (int64_t i = 0, channel = m / outs * ins; i < ins; i++, channel++) {
                const int64_t filter = c->transposed ? channel * outs + m % outs : m * ins + i;
                const double term =
                    r->w.values[filter * taps + tap] * r->x.values[(n * c->c + channel) * volume(c->input) + source];
                r->want[y] += term;
                r->magnitude[y] += fabs(term);
            }
        }
    }
}

static wgnn_shape shape_of(int64_t first, int64_t second, const int64_t *spatial, int rank) {
    return (wgnn_shape){rank + 2, {first, second, spatial[0], spatial[1], spatial[2]}};
}

static void add_epilogue(const geometry *g, const conv_setup *setup, const conv_run *r, wgnn_expr *e) {
    const test_tensor bias =
        test_input(WGNN_F32, shape_of(1, g->c.m, (const int64_t[]){1, 1, 1}, g->rank), WGNN_ROW_MAJOR, -1, 1);
    const test_tensor residual = test_input(r->y.view.type, r->y.view.shape, setup->order, -1, 1);
    wgnn_term sum = wgnn_expr_binary(e, "add", WGNN_RESULT, wgnn_expr_load(e, &bias.view));
    sum = wgnn_expr_binary(e, "add", sum, wgnn_expr_load(e, &residual.view));
    wgnn_expr_unary(e, "relu", sum);
    for (int64_t i = 0; i < r->y.count; i++) {
        r->want[i] = fmax(r->want[i] + bias.values[i / volume(g->output) % g->c.m] + residual.values[i], 0);
        r->magnitude[i] += 2;
    }
}

static wgnn_window window_of(const geometry *g) {
    const conv_case *c = &g->c;
    wgnn_window window = {.rank = g->rank};
    for (int i = 0; i < g->rank; i++)
        window.axis[i] = (wgnn_window_axis){c->kernel[i], c->stride[i], c->dilation[i], c->before[i], c->after[i]};
    return window;
}

static test_tensor input_in_eighths(wgnn_dtype type, wgnn_shape shape, wgnn_order order) {
    const test_tensor t = test_input(type, shape, order, -1, 1);
    for (int64_t i = 0; i < t.count; i++) t.values[i] = round(8 * t.values[i]) / 8;
    test_upload(&t);
    return t;
}

// Its numbers are such that f16 holds the result exactly. That goes to x's values, and its own input to x's view.
static wgnn_prologue add_prologue(const conv_setup *setup, test_tensor *x) {
    const geometry g = complete(setup->prologue);
    const int64_t channels = g.c.c, taps = volume(g.c.kernel);
    const test_tensor filters = input_in_eighths(WGNN_F32, WGNN_SHAPE(taps + 1, channels), WGNN_ROW_MAJOR);
    const conv_run r = {.x = input_in_eighths(x->view.type, shape_of(g.c.n, channels, g.c.input, g.rank), setup->order),
                        .w = {.values = test_doubles(channels * taps)},
                        .want = test_doubles(x->count),
                        .magnitude = test_doubles(x->count)};
    for (int64_t i = 0; i < channels * taps; i++) r.w.values[i] = filters.values[i % taps * channels + i / taps];
    convolve(&g, &r);
    for (int64_t i = 0; i < x->count; i++) {
        const double bias = filters.values[taps * channels + i / volume(g.output) % channels];
        x->values[i] = fmin(fmax(r.want[i] + bias, -0.5), 1.5);
    }
    x->view = r.x.view;
    return (wgnn_prologue){filters.view, window_of(&g), "clip", -0.5F, 1.5F};
}

wgnn_status conv_try(const conv_case *given, const conv_setup *setup, conv_run *r) {
    const geometry g = complete(given);
    const conv_case *c = &g.c;
    const wgnn_dtype type = setup->type ? setup->type : WGNN_F32;
    r->x = test_input(type, shape_of(c->n, c->c, c->input, g.rank), setup->order, c->mean - c->spread,
                      c->mean + c->spread);
    r->w = test_input(
        type, shape_of(c->transposed ? c->c : c->m, (c->transposed ? c->m : c->c) / c->groups, c->kernel, g.rank),
        WGNN_ROW_MAJOR, -1, 1);
    r->y = test_output(type, shape_of(c->n, c->m, g.output, g.rank), setup->order);
    r->want = test_doubles(r->y.count);
    r->magnitude = test_doubles(r->y.count);
    r->terms = c->c / c->groups * volume(c->kernel) + 2;
    const wgnn_prologue prologue = setup->prologue ? add_prologue(setup, &r->x) : (wgnn_prologue){0};
    convolve(&g, r);

    wgnn_conv_op op = {.x = r->x.view,
                       .w = r->w.view,
                       .out = {.view = r->y.view},
                       .window = window_of(&g),
                       .groups = c->groups,
                       .prologue = prologue,
                       .algorithm = setup->algorithm,
                       .variant = setup->variant};
    if (!setup->plain) add_epilogue(&g, setup, r, &op.out.epilogue);
    if (setup->plan) {
        WGNN_TRY(wgnn_sink_prepare(&op.out, &op.out, &test_error));
        WGNN_TRY(setup->plan(test_plan(), &op, &test_error));
    } else {
        WGNN_TRY((c->transposed ? wgnn_plan_conv_transposed : wgnn_plan_conv)(test_plan(), &op, &test_error));
    }
    test_run();
    return WGNN_OK;
}

void conv_check(const conv_case *c, const conv_setup *setup) {
    conv_run r;
    ASSERT_OK(conv_try(c, setup, &r));
    for (int64_t i = 0; i < r.y.count; i++) r.magnitude[i] *= (double)r.terms * FLT_EPSILON;
    char what[512];
    snprintf(what, sizeof what, "%s %s, %s %s by %s", setup->algorithm ? setup->algorithm : "auto",
             setup->variant ? setup->variant : "", wgnn_dtype_name(r.x.view.type),
             wgnn_shape_text(&r.x.view.shape).text, wgnn_shape_text(&r.w.view.shape).text);
    test_expect(&r.y, r.want, r.magnitude, what);
    test_reset();
}
