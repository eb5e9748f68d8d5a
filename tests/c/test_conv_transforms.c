// Winograd and FFT convolution against the float64 oracle, and when `auto` takes them.
#include "kernels/conv/fft/fft.h"
#include "kernels/conv/winograd/winograd.h"
#include "support/conv_oracle.h"
#include <math.h>
#include <string.h>

static const double UNIT = 0x1p-24; // The relative error of one rounding.

// The sum of the magnitudes of the coefficients of the product of (x - point) over all the points but one.
static double weight_of_product(const double *points, int count, int except) {
    double coefficient[8] = {1}, sum = 0;
    for (int i = 0; i < count; i++)
        for (int k = 7; k >= 0 && i != except; k--)
            coefficient[k] = (k ? coefficient[k - 1] : 0) - points[i] * coefficient[k];
    for (int k = 0; k < 8; k++) sum += fabs(coefficient[k]);
    return sum;
}

// Toom-Cook with magnitudes throughout: how much one tap can add to the terms of one of a tile's outputs, along one
// axis, when no input is above 1. The point at infinity carries the last tap to the last output.
static double growth(int tile, int64_t taps, int64_t output, int64_t tap) {
    if (taps == 1) return 1;
    const double *points = tile == 2 ? (const double[]){0, 1, -1} : (const double[]){0, 0.625, -0.625, 1.5, -1.5};
    double sum = output % tile == tile - 1 && tap == 2 ? weight_of_product(points, tile + 1, -1) : 0;
    for (int i = 0; i <= tile; i++) {
        double term = pow(fabs(points[i]), (double)(output % tile + tap)) * weight_of_product(points, tile + 1, i);
        for (int j = 0; j <= tile; j++) term /= j == i ? 1 : fabs(points[i] - points[j]);
        sum += term;
    }
    return sum;
}

// A norm of each of the `planes` runs of a tensor: the largest magnitude, or the Euclidean one.
static double *norms_of(const test_tensor *t, int64_t planes, bool euclidean) {
    double *norms = test_doubles(planes);
    for (int64_t i = 0, size = t->count / planes; i < t->count; i++)
        norms[i / size] = euclidean ? hypot(norms[i / size], t->values[i]) : fmax(norms[i / size], fabs(t->values[i]));
    return norms;
}

// The first channel of x that a plane of y reads.
static int64_t first_plane(const conv_run *r, int64_t plane) {
    const int64_t channels = r->x.view.shape.dim[1], filters = r->w.view.shape.dim[0], each = r->w.view.shape.dim[1];
    return plane / filters * channels + plane % filters / (filters / (channels / each)) * each;
}

// A term passes through a rounding for each channel, and through at most 4 in each of the six one-axis transforms.
static double *winograd_bounds(const conv_run *r, int tile) {
    const wgnn_shape *x = &r->x.view.shape, *w = &r->w.view.shape, *y = &r->y.view.shape;
    const int64_t wide = w->dim[w->rank - 1], tall = w->rank == 4 ? w->dim[2] : 1, width = y->dim[y->rank - 1];
    const int64_t planes = y->dim[0] * y->dim[1], pixels = r->y.count / planes, each = w->dim[1] * tall * wide;
    const double *largest = norms_of(&r->x, x->dim[0] * x->dim[1], false);
    double *bounds = test_doubles(r->y.count);
    for (int64_t plane = 0; plane < planes; plane++) {
        double by_tap[9] = {0}, by_place[16] = {0};
        for (int64_t i = 0; i < each; i++)
            by_tap[i % (tall * wide)] +=
                fabs(r->w.values[plane % y->dim[1] * each + i]) * largest[first_plane(r, plane) + i / (tall * wide)];
        for (int64_t place = 0; place < 16; place++)
            for (int64_t tap = 0; tap < tall * wide; tap++)
                by_place[place] +=
                    by_tap[tap] * growth(tile, tall, place / 4, tap / wide) * growth(tile, wide, place % 4, tap % wide);
        for (int64_t i = 0; i < pixels; i++)
            bounds[plane * pixels + i] = (double)(w->dim[1] + 24) * UNIT * by_place[i / width % 4 * 4 + i % width % 4];
    }
    return bounds;
}

// An FFT of N points errs by at most 6.7 log2(N) roundings in the Euclidean norm (Higham, Accuracy and Stability of
// Numerical Algorithms). By Cauchy and Schwarz each of the three then adds at most that times |x| |w| to an output, and
// the complex sum over C channels adds 3 C roundings more. No tile is larger than its plane of x.
static double *fft_bounds(const conv_run *r, double log2_points) {
    const wgnn_shape *x = &r->x.view.shape, *w = &r->w.view.shape;
    const int64_t planes = x->dim[0] * w->dim[0], pixels = r->y.count / planes;
    const double *of_x = norms_of(&r->x, x->dim[0] * x->dim[1], true),
                 *of_w = norms_of(&r->w, w->dim[0] * w->dim[1], true);
    double *bounds = test_doubles(r->y.count);
    for (int64_t plane = 0; plane < planes; plane++) {
        double sum = 0;
        for (int64_t c = 0; c < w->dim[1]; c++)
            sum += of_x[first_plane(r, plane) + c] * of_w[plane % w->dim[0] * w->dim[1] + c];
        for (int64_t i = 0; i < pixels; i++)
            bounds[plane * pixels + i] = (3 * 6.7 * log2_points + 3 * (double)w->dim[1]) * UNIT * sum;
    }
    return bounds;
}

// What a test overrides: the tile, as Winograd's size or the FFT's lengths, and the workspace in transformed filters.
static struct {
    int tile;
    int64_t height, width, filters;
} forced;

static wgnn_status plan_forced(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const wgnn_tiles t =
        forced.tile ? wgnn_winograd_tiles(op, forced.tile) : wgnn_fft_tiles(op, forced.height, forced.width);
    const int64_t filter = t.points * wgnn_tiles_width(&t, op->w.shape.dim[1]) * wgnn_tiles_width(&t, 4);
    return wgnn_plan_tiles(plan, &t, forced.filters ? forced.filters * filter : INT64_C(1) << 26, err);
}

// `tile` is 0 for the FFT.
static void check(const conv_case *c, const conv_setup *setup, int tile) {
    conv_run r;
    ASSERT_OK(conv_try(c, setup, &r));
    double *bounds = tile ? winograd_bounds(&r, tile) : fft_bounds(&r, c->input[1] ? 18 : 9);
    for (int64_t i = 0; i < r.y.count; i++) bounds[i] += 2 * UNIT * r.magnitude[i]; // The epilogue's two additions.
    test_expect(&r.y, r.want, bounds, setup->algorithm);
    test_reset();
}

static const conv_setup WINOGRAD[] = {
    {.algorithm = "winograd_2x2", .order = WGNN_CHANNELS_LAST},
    {.algorithm = "winograd_2x2", .order = WGNN_ROW_MAJOR},
    {.algorithm = "winograd_4x4", .order = WGNN_CHANNELS_LAST},
    {.algorithm = "winograd_4x4", .order = WGNN_ROW_MAJOR},
};

static void winograd_takes_awkward_shapes(void **state) {
    (void)state;
    const conv_case cases[] = {
        {1, 1, 1, {1, 1}, {3, 3}, .before = {1, 1}, .after = {1, 1}},
        {2, 8, 12, {8, 8}, {3, 3}, .before = {1, 1}, .after = {1, 1}},
        {3, 5, 7, {11, 7}, {3, 3}},
        {2, 68, 36, {5, 6}, {3, 3}, .before = {0, 2}, .after = {2, 0}},
        {2, 3, 5, {2, 3}, {3, 3}, .before = {7, 0}, .after = {3, 8}},
        {2, 9, 15, {6, 9}, {3, 3}, .before = {1, 1}, .after = {1, 1}, .groups = 3},
        {2, 16, 8, {6, 6}, {3, 3}, .groups = 2, .mean = 1e3},
        {2, 7, 5, {13, 5}, {3, 3}, .before = {1, 1}, .after = {1, 1}, .spread = 1e4},
        {2, 5, 3, {23}, {3}, .before = {2}},
        {2, 5, 3, {5, 9}, {1, 3}, .before = {1, 1}, .after = {0, 1}},
        {2, 5, 3, {9, 5}, {3, 1}, .before = {1, 0}, .after = {1, 2}},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases) * 4; i++) check(&cases[i / 4], &WINOGRAD[i % 4], i % 4 < 2 ? 2 : 4);
    check(&cases[1], &(conv_setup){.algorithm = "winograd", .order = WGNN_CHANNELS_LAST}, 4);
    if (!test_adapter()->has_f16) return;
    check(&cases[1], &(conv_setup){.algorithm = "winograd_4x4", .type = WGNN_F16, .order = WGNN_CHANNELS_LAST}, 4);
    check(&cases[2], &(conv_setup){.algorithm = "winograd_2x2", .type = WGNN_F16}, 2);
}

static void winograd_takes_random_shapes(void **state) {
    (void)state;
    test_seed(31);
    for (int i = 0; i < 40; i++) {
        conv_case c = {.n = test_between(1, 3), .kernel = {3, 3}, .groups = test_between(1, 2)};
        c.c = c.groups * test_between(1, 9);
        c.m = c.groups * test_between(1, 9);
        for (int axis = 0; axis < 2; axis++) {
            c.before[axis] = test_between(0, 3);
            c.after[axis] = test_between(0, 3);
            c.input[axis] = test_between(3, 14);
        }
        check(&c, &WINOGRAD[i % 4], i % 4 < 2 ? 2 : 4);
    }
}

static const conv_setup FFT[] = {{.algorithm = "fft"}, {.algorithm = "fft", .order = WGNN_CHANNELS_LAST}};

static void check_lengths(const conv_case *c, int64_t height, int64_t width, wgnn_order order) {
    forced.tile = 0;
    forced.height = height;
    forced.width = width;
    check(c, &(conv_setup){.algorithm = "fft", .order = order, .plan = plan_forced}, 0);
}

static void fft_has_every_length(void **state) {
    (void)state;
    for (int64_t length = WGNN_FFT_SHORTEST; length <= WGNN_FFT_LONGEST; length *= 2)
        check_lengths(&(conv_case){2, 3, 5, {length * 3 / 2}, {length / 2 - 1}, .before = {3}}, 1, length,
                      WGNN_ROW_MAJOR);
    check_lengths(&(conv_case){1, 2, 3, {150, 9}, {41, 3}, .after = {5, 1}}, 128, 8, WGNN_ROW_MAJOR);
    check(&(conv_case){1, 2, 3, {515}, {512}}, &FFT[0], 0);
}

static void fft_takes_awkward_shapes(void **state) {
    (void)state;
    const conv_case cases[] = {
        {1, 1, 1, {1, 1}, {1, 1}},
        {2, 4, 8, {23, 19}, {9, 9}, .before = {4, 4}, .after = {4, 4}},
        {2, 3, 5, {17, 17}, {16, 16}},
        {2, 3, 2, {2, 3}, {5, 4}, .before = {20, 0}, .after = {3, 19}},
        {2, 6, 9, {29, 31}, {3, 4}, .stride = {2, 6}, .dilation = {3, 4}, .before = {5, 1}, .groups = 3},
        {1, 5, 5, {45, 40}, {2, 3}, .stride = {21, 1}, .dilation = {1, 19}, .groups = 5},
        {2, 3, 2, {7, 20}, {1, 7}, .stride = {2, 1}, .dilation = {5, 2}, .before = {1, 0}},
        {2, 3, 2, {20, 7}, {7, 1}, .stride = {1, 3}, .dilation = {2, 2}},
        {1, 3, 2, {3, 3}, {2, 2}, .stride = {1, 1 << 29}, .dilation = {1 << 29, 1}, .before = {1 << 29, 1 << 30}},
        {2, 5, 3, {13, 17}, {5, 7}, .before = {2, 3}, .after = {2, 3}, .mean = 1e3},
        {2, 5, 3, {13, 17}, {5, 7}, .spread = 1e4},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) check_lengths(&cases[i], 16, 16, (wgnn_order)(i % 2));
    check(&cases[6], &FFT[0], 0);
    check(&(conv_case){1, 4, 4, {40, 37}, {31, 31}, .before = {15, 15}, .after = {15, 15}}, &FFT[1], 0);
    if (test_adapter()->has_f16) check(&cases[9], &(conv_setup){.algorithm = "fft", .type = WGNN_F16}, 0);
}

static void fft_takes_random_shapes(void **state) {
    (void)state;
    test_seed(37);
    for (int i = 0; i < 30; i++) {
        conv_case c = {.n = test_between(1, 2), .groups = test_between(1, 2)};
        c.c = c.groups * test_between(1, 6);
        c.m = c.groups * test_between(1, 6);
        for (int axis = 0; axis < 2; axis++) {
            c.kernel[axis] = test_between(1, 7);
            c.stride[axis] = test_between(1, 4);
            c.dilation[axis] = test_between(1, 4);
            c.before[axis] = test_between(0, 5);
            c.after[axis] = test_between(0, 5);
            c.input[axis] = (c.kernel[axis] - 1) * c.dilation[axis] + test_between(1, 16);
        }
        check(&c, &FFT[i % 2], 0);
    }
}

// With room for 4 filters both the groups and their filters are sliced, and with 24 only the groups are.
static void both_work_in_chunks(void **state) {
    (void)state;
    const conv_case c = {3, 15, 27, {9, 10}, {3, 3}, .before = {1, 1}, .after = {1, 1}, .groups = 3};
    for (int i = 0; i < 4; i++) {
        forced.filters = i % 2 ? 24 : 4;
        check_lengths(&c, 8, 8, (wgnn_order)(i / 2));
        forced.tile = 4;
        check(&c, &(conv_setup){.algorithm = "winograd_4x4", .order = (wgnn_order)(i / 2), .plan = plan_forced}, 4);
    }
    forced.filters = 0;
}

static void winograd_takes_an_input_larger_than_its_workspace(void **state) {
    (void)state;
    check(&(conv_case){1, 1, 1, {4400000}, {3}}, &(conv_setup){.algorithm = "winograd_2x2", .plain = true}, 2);
}

static wgnn_status plan_with_nan(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    WGNN_TRY(
        wgnn_buffer_write(op->x.buffer, (uint64_t)op->x.offset * sizeof(float), &(float){NAN}, sizeof(float), err));
    return wgnn_plan_conv(plan, op, err);
}

static void a_nan_stays_in_its_image_and_group(void **state) {
    (void)state;
    const conv_case c = {2, 6, 6, {6, 7}, {3, 3}, .before = {1, 1}, .after = {1, 1}, .groups = 2};
    for (int i = 0; i < 2; i++) {
        conv_run r;
        ASSERT_OK(conv_try(&c, &(conv_setup){.algorithm = i ? "fft" : "winograd_4x4", .plan = plan_with_nan}, &r));
        test_download(&r.y);
        assert_true(isnan(r.y.values[0]));
        for (int64_t at = r.y.count / 4; at < r.y.count; at++) assert_true(isfinite(r.y.values[at]));
        test_reset();
    }
}

static void both_refuse_what_is_outside_their_domain(void **state) {
    (void)state;
    const struct {
        const char *algorithm, *reason;
        conv_case c;
    } cases[] = {
        {"winograd", "3x3", {1, 2, 2, {8, 8}, {5, 5}}},
        {"winograd", "3x3", {1, 2, 2, {8, 8}, {1, 1}}},
        {"winograd_2x2", "3x3", {1, 2, 2, {8, 8}, {3, 2}}},
        {"winograd_4x4", "stride of 1", {1, 2, 2, {8, 8}, {3, 3}, .stride = {1, 2}}},
        {"winograd_2x2", "dilation of 1", {1, 2, 2, {8, 8}, {3, 3}, .dilation = {2, 1}}},
        {"winograd_4x4", "one or two spatial axes", {1, 2, 2, {4, 4, 4}, {3, 3, 3}}},
        {"fft", "one or two spatial axes", {1, 2, 2, {4, 4, 4}, {3, 3, 3}}},
        {"fft", "at most 512 taps", {1, 1, 1, {513}, {513}}},
        {"fft", "smaller kernel", {1, 13, 1, {257, 257}, {257, 257}}},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        conv_run r;
        ASSERT_FAILS(conv_try(&cases[i].c, &(conv_setup){.algorithm = cases[i].algorithm}, &r), WGNN_UNSUPPORTED,
                     cases[i].reason);
        test_reset();
    }
}

// Whether the algorithm is preferred for a square convolution that keeps its input's shape.
static const wgnn_conv_algorithm *watched_algorithm;

static wgnn_status plan_with_fallback(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    return wgnn_conv_with_fallback(plan, watched_algorithm, op, err);
}

// One plan runs on clean data, then with an extreme value in the last pixel, and then on clean data again.
static void an_extreme_input_reaches_only_its_own_windows(void **state) {
    (void)state;
    const conv_case c = {1, 6, 6, {7, 7}, {3, 3}};
    const double extremes[] = {NAN, INFINITY, -3.4e38, -9999};
    for (int i = 0; i < 2; i++) {
        watched_algorithm = i ? &wgnn_conv_fft : &wgnn_conv_winograd_4x4;
        conv_run r;
        ASSERT_OK(conv_try(&c, &(conv_setup){.plain = true, .plan = plan_with_fallback}, &r));
        test_download(&r.y);
        double *transformed = test_doubles(r.y.count), *last = &r.x.values[r.x.count - 1];
        memcpy(transformed, r.y.values, (size_t)r.y.count * sizeof *transformed);
        const double usual = *last;
        wgnn_conv_op op = {.x = r.x.view, .w = r.w.view, .out.view = r.y.view, .groups = 1};
        op.window = (wgnn_window){2, {{3, 1, 1}, {3, 1, 1}}};
        wgnn_plan *plan = test_plan();
        ASSERT_OK(plan_with_fallback(plan, &op, &test_error));
        ASSERT_OK(wgnn_plan_finish(plan, &test_error));
        for (size_t run = 0; run <= WGNN_COUNT(extremes); run++) {
            const bool clean = run == WGNN_COUNT(extremes);
            *last = clean ? usual : extremes[run];
            test_upload(&r.x);
            ASSERT_OK(wgnn_plan_submit(plan, &test_error));
            test_download(&r.y);
            for (int64_t at = 0; at < r.y.count; at++) {
                const bool sees_it = at % 25 == 24;
                const double error = fabs(r.y.values[at] - r.want[at]);
                if (clean) assert_true(r.y.values[at] == transformed[at]);
                if (!clean) assert_true(sees_it ? !(error < 0.1) : error <= 55 * 0x1p-23 * r.magnitude[at]);
            }
        }
        test_reset();
    }
}

static bool prefers(const wgnn_conv_algorithm *a, const wgnn_caps *caps, wgnn_dtype type, wgnn_shape shape,
                    int64_t taps) {
    const wgnn_window_axis axis = {taps, 1, 1, taps / 2, taps / 2};
    wgnn_conv_op op = {.window = {2, {axis, axis}}, .groups = 1};
    wgnn_buffer *constant = NULL;
    ASSERT_OK(wgnn_plan_constant(test_plan(), "", 1, NULL, &constant, &test_error));
    op.x = op.out.view = wgnn_view_dense(NULL, type, &shape, WGNN_CHANNELS_LAST);
    op.w = wgnn_view_dense(constant, type, &WGNN_SHAPE(shape.dim[1], shape.dim[1], taps, taps), WGNN_ROW_MAJOR);
    return !a->refuses(caps, &op) && a->is_preferred(caps, &op);
}

static void auto_transforms_only_where_that_pays(void **state) {
    (void)state;
    const wgnn_caps gpu = {{.kind = WGNN_ADAPTER_DISCRETE, .matrix_m = 16, .max_tensor_bytes = 1U << 31},
                           .compute_units = 132};
    wgnn_caps software = gpu;
    software.adapter.kind = WGNN_ADAPTER_SOFTWARE;
    for (int64_t channels = 64, size = 56; size >= 7; channels *= 2, size /= 2) { // ResNet-50's stages.
        const wgnn_shape batch = WGNN_SHAPE(32, channels, size, size);
        assert_true(prefers(&wgnn_conv_winograd, &gpu, WGNN_F32, batch, 3));
        assert_false(prefers(&wgnn_conv_winograd, &gpu, WGNN_F16, batch, 3));
        assert_false(prefers(&wgnn_conv_winograd, &software, WGNN_F32, batch, 3));
        assert_false(prefers(&wgnn_conv_winograd, &gpu, WGNN_F32, WGNN_SHAPE(1, channels, size, size), 3));
        assert_false(prefers(&wgnn_conv_fft, &gpu, WGNN_F32, batch, 3));
    }
    assert_true(prefers(&wgnn_conv_fft, &gpu, WGNN_F32, WGNN_SHAPE(8, 32, 128, 128), 31));
    assert_true(prefers(&wgnn_conv_fft, &gpu, WGNN_F32, WGNN_SHAPE(8, 32, 128, 128), 7));
    assert_false(prefers(&wgnn_conv_fft, &software, WGNN_F32, WGNN_SHAPE(8, 32, 128, 128), 31));
    assert_false(prefers(&wgnn_conv_fft, &gpu, WGNN_F32, WGNN_SHAPE(1, 8, 32, 32), 5));
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winograd_takes_awkward_shapes),
        cmocka_unit_test(winograd_takes_random_shapes),
        cmocka_unit_test(fft_has_every_length),
        cmocka_unit_test(fft_takes_awkward_shapes),
        cmocka_unit_test(fft_takes_random_shapes),
        cmocka_unit_test(both_work_in_chunks),
        cmocka_unit_test(winograd_takes_an_input_larger_than_its_workspace),
        cmocka_unit_test(a_nan_stays_in_its_image_and_group),
        cmocka_unit_test(an_extreme_input_reaches_only_its_own_windows),
        cmocka_unit_test(both_refuse_what_is_outside_their_domain),
        cmocka_unit_test(auto_transforms_only_where_that_pays),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
