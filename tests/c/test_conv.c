// Implicit-GEMM, depthwise and transposed convolution.
#include "kernels/conv/depthwise.h"
#include "kernels/gemm/variant.h"
#include "support/conv_oracle.h"

static wgnn_dtype half_if_possible(void) { return test_adapter()->has_f16 ? WGNN_F16 : WGNN_F32; }

static void awkward_shapes(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {1, 1, 1, {1}, {1}},
        {2, 5, 7, {31}, {4}, .stride = {3}, .dilation = {2}, .before = {5}, .after = {1}, .spread = 1e4},
        {2, 8, 12, {9, 7}, {1, 1}},
        {1, 8, 8, {9, 7}, {1, 1}, .stride = {2, 2}},
        {1, 3, 17, {13, 11}, {3, 3}, .stride = {2, 1}, .before = {1, 0}, .after = {0, 2}, .mean = 1000},
        {2, 12, 6, {6, 7}, {2, 3}, .dilation = {2, 1}, .before = {4, 1}, .after = {3, 1}, .groups = 3},
        {1, 4, 8, {4, 5, 3}, {3, 2, 3}, .stride = {1, 2, 1}, .before = {1, 0, 1}, .after = {1, 1, 1}},
        {1, 64, 4, {5, 4}, {2, 2}, .before = {1, 0}}, // Several cache lines of channels.
        {0, 4, 4, {3, 3}, {3, 3}},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        conv_check(&cases[i], &(conv_setup){.algorithm = "implicit_gemm", .order = WGNN_CHANNELS_LAST});
        if (i % 2 == 0) conv_check(&cases[i], &(conv_setup){.order = WGNN_ROW_MAJOR});
    }
}

// A padded window, ragged on every axis, with the sum whole and split.
static void every_variant(void **state) {
    (void)state;
    const conv_case c = {2, 24, 136, {9, 15}, {3, 3}, .before = {1, 1}, .after = {1, 1}};
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_tiling tiling;
        if (!wgnn_variant_fit(wgnn_device_caps(test_device()), row, true, &tiling) || !test_is_affordable(row))
            continue;
        const wgnn_choice name = wgnn_variant_name(row);
        conv_check(&c, &(conv_setup){"implicit_gemm", name.name,
                                     wgnn_loop_uses_tensor_cores(row->loop) ? WGNN_F16 : WGNN_F32, WGNN_CHANNELS_LAST});
    }
    conv_check(&c, &(conv_setup){"implicit_gemm", "tiled-64x32x16-4x4", half_if_possible(), WGNN_CHANNELS_LAST});
}

// Each way in which A reaches a loop, with a ragged last step.
static void prologue(void **state) {
    (void)state;
    const conv_case c = {2, 40, 16, {5, 7}, {1, 1}};
    static const conv_case prologues[] = {{2, 40, 40, {5, 7}, {1, 1}, .groups = 40},
                                          {2,
                                           40,
                                           40,
                                           {9, 9},
                                           {3, 3},
                                           .stride = {2, 1},
                                           .dilation = {1, 2},
                                           .before = {1, 0},
                                           .after = {1, 2},
                                           .groups = 40}};
    // WebGPU's default limit of workgroup memory is too little for the deep tile.
    const char *deepest = test_adapter()->workgroup_bytes > 16 << 10 ? "tiled-32x32x64-4x4" : "tiled-64x32x16-4x4";
    const conv_setup setups[] = {
        {.variant = "tiled-64x32x16-4x4", .order = WGNN_ROW_MAJOR},
        {.variant = deepest, .type = half_if_possible(), .order = WGNN_CHANNELS_LAST},
        {.variant = "coopmat-64x32x32-32x16/2", .type = WGNN_F16, .order = WGNN_ROW_MAJOR},
        {.variant = "registers-64x64x32-32x32", .type = WGNN_F16, .order = WGNN_CHANNELS_LAST}};
    const size_t usable =
        2 + (test_adapter()->matrix_m != 0) + (wgnn_device_caps(test_device())->fragments.sharing != 0);
    for (size_t i = 0; i < usable * WGNN_COUNT(prologues); i++) {
        conv_setup setup = setups[i / WGNN_COUNT(prologues)];
        setup.algorithm = "implicit_gemm";
        setup.plain = true;
        setup.prologue = &prologues[i % WGNN_COUNT(prologues)];
        conv_check(&c, &setup);
    }
}

// The padding decides how long a line of the image is in the tile.
static void check_shared_taps(wgnn_loop loop) {
    static const conv_case cases[] = {
        {3, 64, 8, {5, 37}, {2, 3}, .stride = {2, 1}, .before = {1, 2}, .after = {0, 2}},
        {2, 64, 16, {9, 1}, {2, 3}, .before = {0, 1}, .after = {0, 1}},
        {1, 64, 8, {4, 50}, {2, 3}, .before = {0, 1}},
        {2, 64, 8, {3, 131}, {2, 3}, .after = {0, 1}},
        {5, 10, 6, {67}, {3}, .groups = 2},
    };
    wgnn_variant v = {0};
    wgnn_tiling tiling;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++)
        if (row->loop == loop && row->taps > 1 && wgnn_variant_fit(wgnn_device_caps(test_device()), row, true, &tiling))
            v = *row;
    if (!v.tile.m) skip();
    const bool few = loop == WGNN_LOOP_REGISTERS && test_adapter()->kind == WGNN_ADAPTER_SOFTWARE;
    for (size_t i = few ? 3 : 0; i < WGNN_COUNT(cases); i++) {
        v.split_k = i == 3 ? 2 : 1;
        conv_check(&cases[i],
                   &(conv_setup){"implicit_gemm", wgnn_variant_name(&v).name, WGNN_F16, WGNN_CHANNELS_LAST, true});
    }
    conv_run r;
    ASSERT_FAILS(conv_try(&(conv_case){1, 8, 8, {9}, {5}},
                          &(conv_setup){"implicit_gemm", wgnn_variant_name(&v).name, WGNN_F16}, &r),
                 WGNN_UNSUPPORTED, "does not suit");
    test_reset();
}

static void taps_that_share_a_tile(void **state) {
    (void)state;
    check_shared_taps(WGNN_LOOP_COOPMAT);
}

static void taps_that_share_a_tile_beside_registers(void **state) {
    (void)state;
    check_shared_taps(WGNN_LOOP_REGISTERS);
}

static void large_input_in_another_layout_is_repacked(void **state) {
    (void)state;
    const conv_case c = {2, 3, 8, {150, 150}, {7, 7}, .before = {3, 3}, .after = {3, 3}};
    conv_check(&c, &(conv_setup){.algorithm = "implicit_gemm", .type = half_if_possible(), .plain = true});
}

static void depthwise(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {2, 64, 64, {9, 11}, {3, 3}, .before = {1, 1}, .after = {1, 1}, .groups = 64},
        {1, 12, 12, {13, 17}, {3, 2}, .stride = {2, 3}, .before = {0, 1}, .after = {1, 1}, .groups = 12, .spread = 1e4},
        {1, 8, 8, {9, 10}, {7, 7}, .before = {3, 3}, .after = {3, 3}, .groups = 8},
        {2, 5, 15, {8, 9}, {2, 3}, .dilation = {3, 2}, .stride = {1, 2}, .before = {2, 2}, .groups = 5},
        {3, 7, 7, {29}, {5}, .before = {4}, .groups = 7, .mean = 1000},
    };
    size_t turn = 0;
    for (const char *const *variant = wgnn_depthwise_variants; *variant; variant++) {
        conv_check(&cases[0], &(conv_setup){"depthwise", *variant, half_if_possible(), WGNN_CHANNELS_LAST});
        conv_check(&cases[1 + turn % 4], &(conv_setup){"depthwise", *variant, WGNN_F32, (wgnn_order)(turn % 4 != 3)});
        turn++;
    }
    conv_run r;
    ASSERT_FAILS(conv_try(&(conv_case){1, 4, 4, {5, 5}, {3, 3}}, &(conv_setup){.algorithm = "depthwise"}, &r),
                 WGNN_UNSUPPORTED, "one input channel to a group");
    ASSERT_FAILS(conv_try(&cases[0], &(conv_setup){.algorithm = "magic"}, &r), WGNN_INVALID, "algorithm 'magic'");
    test_reset();
}

// Such windows are walked a row at a time. The rows of a block's outputs overlap, touch, lie apart or interleave.
static void depthwise_with_large_windows(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {2, 8, 8, {9, 10}, {7, 7}, .before = {3, 3}, .after = {3, 3}, .groups = 8},
        {1, 5, 5, {19, 17}, {6, 5}, .stride = {2, 3}, .before = {2, 0}, .after = {3, 1}, .groups = 5},
        {1, 4, 4, {22, 21}, {3, 9}, .stride = {4, 1}, .before = {1, 4}, .groups = 4},
        {1, 4, 4, {21, 18}, {7, 4}, .stride = {2, 1}, .dilation = {2, 3}, .before = {5, 2}, .groups = 4},
        {2, 4, 4, {70}, {31}, .before = {15}, .after = {15}, .groups = 4}, // Its one row needs no walk.
    };
    for (const char *const *variant = wgnn_depthwise_variants; *variant; variant++)
        for (size_t i = 0; i < WGNN_COUNT(cases); i++)
            conv_check(&cases[i], &(conv_setup){"depthwise", *variant, WGNN_F32, WGNN_CHANNELS_LAST, true});
}

static void transposed(void **state) {
    (void)state;
    static const conv_case cases[] = {
        {2, 8, 8, {5, 6}, {4, 4}, .stride = {2, 2}, .before = {1, 1}, .after = {1, 1}, .transposed = true},
        {1, 8, 4, {5, 3}, {2, 2}, .stride = {2, 2}, .transposed = true},
        {2,
         6,
         4,
         {7},
         {3},
         .stride = {4},
         .dilation = {2},
         .before = {3},
         .extra = {3},
         .groups = 2,
         .transposed = true},
        {1, 3, 5, {6}, {5}, .stride = {3}, .dilation = {2}, .after = {4}, .extra = {1}, .transposed = true},
        {1, 4, 4, {3, 2, 3}, {2, 3, 1}, .stride = {2, 1, 1}, .before = {0, 1, 0}, .transposed = true, .spread = 1e4},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) conv_check(&cases[i], &(conv_setup){.order = (wgnn_order)(i != 3)});
}

// The kernel sizes repeat, so that the cases share shaders.
static void random_shapes(void **state) {
    (void)state;
    test_seed(2);
    for (int i = 0; i < 40; i++) {
        conv_case c = {test_between(1, 3), .kernel = {3, 2}, .groups = test_between(2, 3), .transposed = i % 4 == 0};
        c.c = c.groups * test_between(2, 3);
        c.m = c.groups * (2 * test_between(1, 20) + 1);
        for (int axis = 0; axis < 2; axis++) {
            c.input[axis] = test_between(7, 19);
            c.stride[axis] = test_between(1, 3);
            c.dilation[axis] = test_between(1, 3);
            c.before[axis] = test_between(1, 3);
            c.after[axis] = test_between(0, 3);
        }
        conv_check(&c, &(conv_setup){.algorithm = "implicit_gemm", .plain = true});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awkward_shapes),
        cmocka_unit_test(every_variant),
        cmocka_unit_test(prologue),
        cmocka_unit_test(taps_that_share_a_tile),
        cmocka_unit_test(taps_that_share_a_tile_beside_registers),
        cmocka_unit_test(large_input_in_another_layout_is_repacked),
        cmocka_unit_test(depthwise),
        cmocka_unit_test(depthwise_with_large_windows),
        cmocka_unit_test(transposed),
        cmocka_unit_test(random_shapes),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
