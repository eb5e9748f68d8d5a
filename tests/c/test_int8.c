// Every variant of the main loop for int8, against sums in 64 bits.
#include "kernels/conv/conv.h"
#include "kernels/gemm/variant.h"
#include "kernels/tensor/sink.h"
#include "selftest/fixture.h"
#include "support/harness.h"

typedef struct layer {
    int images, height, width, channels, filters, size, zero;
} layer;

static wgnn_known bytes(wgnn_fixture *f, wgnn_shape shape) {
    const wgnn_known k = wgnn_fixture_input(f, WGNN_I8, shape);
    for (int64_t i = 0; i < wgnn_shape_count(&shape); i++) {
        f->seed = f->seed * 22695477U + 1;
        k.at[i] = (f->seed >> 20) % 256 - 128.0;
    }
    return k;
}

static int64_t sum_at(const layer *c, const double *x, const double *w, int pixel, int filter) {
    int64_t sum = 0;
    for (int tap = 0; tap < c->size * c->size; tap++) {
        const int down = tap / c->size - c->size / 2, across = tap % c->size - c->size / 2;
        const int row = pixel / c->width % c->height + down, column = pixel % c->width + across;
        if (row < 0 || row >= c->height || column < 0 || column >= c->width) continue;
        for (int i = 0; i < c->channels; i++)
            sum += ((int64_t)x[(pixel + down * c->width + across) * c->channels + i] - c->zero) *
                   (int64_t)w[(filter * c->channels + i) * c->size * c->size + tap];
    }
    return sum;
}

static void check(const layer *c, const char *variant) {
    wgnn_fixture *f = NULL;
    ASSERT_OK(wgnn_fixture_create(test_device(), &f, &test_error));
    f->label = variant;
    const wgnn_known x = bytes(f, WGNN_SHAPE(c->images, c->height, c->width, c->channels));
    const wgnn_known w = bytes(f, WGNN_SHAPE(c->filters, c->channels, c->size, c->size));
    const wgnn_known y = wgnn_fixture_output(f, WGNN_I32, WGNN_SHAPE(c->images, c->height, c->width, c->filters), 0);
    for (int i = 0; i < wgnn_view_count(&y.view); i++)
        y.at[i] = (double)sum_at(c, x.at, w.at, i / c->filters, i % c->filters);
    const wgnn_window_axis axis = {.size = c->size, .stride = 1, .dilation = 1, .pad_before = c->size / 2};
    wgnn_conv_op op = {.x = wgnn_view_move_axis(&x.view, 3, 1),
                       .w = w.view,
                       .out.view = wgnn_view_move_axis(&y.view, 3, 1),
                       .window = {2, {axis, axis}},
                       .groups = 1,
                       .algorithm = "implicit_gemm",
                       .variant = variant,
                       .int8 = {.on = true, .a_zero = c->zero}};
    wgnn_sink_take_integers(&op.out);
    ASSERT_OK(wgnn_plan_conv(f->plan, &op, &test_error));
    ASSERT_OK(wgnn_fixture_verify(f, &test_error));
    wgnn_fixture_free(f);
}

static void every_variant(void **state) {
    (void)state;
    const wgnn_caps *caps = wgnn_device_caps(test_device());
    if (!caps->int8_matrix_k && !caps->int8_dots) skip();
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_variant v = *row;
        v.int8 = true;
        // A software adapter takes long to compile large tiles, which differ from the others only in their counts.
        if (test_adapter()->kind == WGNN_ADAPTER_SOFTWARE && v.subgroup_tile.m * v.tile.k * (v.taps + 1) > 2048)
            continue;
        if (wgnn_variant_fit(caps, &v, false, &(wgnn_tiling){0}))
            check(&(layer){2, 13, 11, 48, 268, 3, -91}, wgnn_variant_name(&v).name);
    }
}

static void splits_chunks_and_odd_channels(void **state) {
    (void)state;
    if (!wgnn_device_caps(test_device())->int8_matrix_k) skip();
    check(&(layer){1, 5, 7, 256, 40, 3, 127}, "registers-256x32x32-64x32-taps/2");
    check(&(layer){1, 5, 7, 256, 13, 3, -128}, "registers-64x64x32-32x32/3");
    check(&(layer){2, 9, 8, 3, 16, 7, 14}, "registers-64x64x32-32x32");
    check(&(layer){1, 6, 5, 20, 9, 3, -5}, "registers-256x32x32-64x32-taps");
    check(&(layer){1, 6, 5, 77, 24, 1, 60}, "registers-64x64x32-32x32");
}

static void dot_products_with_splits_chunks_and_odd_channels(void **state) {
    (void)state;
    if (!wgnn_device_caps(test_device())->int8_dots) skip();
    check(&(layer){1, 5, 7, 256, 13, 3, -128}, "tiled-64x32x16-4x4/3");
    check(&(layer){2, 9, 8, 3, 16, 7, 14}, "tiled-64x32x16-4x4");
    check(&(layer){1, 6, 5, 77, 24, 1, 60}, "tiled-64x32x16-4x4");
    check(&(layer){1, 6, 5, 148, 9, 3, 127}, "tiled-32x32x64-4x4/2");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_variant),
                                       cmocka_unit_test(splits_chunks_and_odd_channels),
                                       cmocka_unit_test(dot_products_with_splits_chunks_and_odd_channels)};
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
