// GEMM, on every variant of the main loop.
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/variant.h"
#include "support/harness.h"
#include <float.h>
#include <math.h>

typedef struct gemm_case {
    int64_t m, k, n;
    int64_t a_batch[3], b_batch[3]; // 0 means 1.
    bool transpose_a, transpose_b;  // In memory.
    bool read_transposed;           // The main loop is told of transpose_a.
    bool transpose_out;             // In memory, for one matrix.
    bool constant_b;
    double mean, spread;
} gemm_case;

static test_tensor operand(const gemm_case *c, wgnn_dtype type, const int64_t *batch, int64_t rows, int64_t columns,
                           bool transposed, wgnn_view *view) {
    const wgnn_shape shape = WGNN_SHAPE(wgnn_max(batch[0], 1), wgnn_max(batch[1], 1), wgnn_max(batch[2], 1),
                                        transposed ? columns : rows, transposed ? rows : columns);
    const double spread = c->spread == 0 ? 1 : c->spread;
    const test_tensor t = test_input(type, shape, WGNN_ROW_MAJOR, c->mean - spread, c->mean + spread);
    *view = wgnn_view_move_axis(&t.view, 3, transposed ? 4 : 3);
    return t;
}

static double element(const test_tensor *t, bool transposed, const int64_t *batch, int64_t row, int64_t column) {
    const int64_t *dim = t->view.shape.dim;
    const int64_t matrix = (batch[0] % dim[0] * dim[1] + batch[1] % dim[1]) * dim[2] + batch[2] % dim[2];
    return t->values[(matrix * dim[3] + (transposed ? column : row)) * dim[4] + (transposed ? row : column)];
}

static void check(const gemm_case *c, wgnn_dtype type, const char *variant) {
    wgnn_gemm_op op = {.variant = variant, .transposed_a = c->read_transposed};
    const test_tensor a = operand(c, type, c->a_batch, c->m, c->k, c->transpose_a, &op.a);
    const test_tensor b = operand(c, type, c->b_batch, c->k, c->n, c->transpose_b, &op.b);
    if (c->constant_b) wgnn_buffer_freeze(b.view.buffer);
    wgnn_shape shape = WGNN_SHAPE(1, 1, 1, c->m, c->n);
    for (int i = 0; i < 3; i++) shape.dim[i] = wgnn_max(a.view.shape.dim[i], b.view.shape.dim[i]);
    const test_tensor bias = test_input(WGNN_F32, WGNN_SHAPE(c->n), WGNN_ROW_MAJOR, -1, 1);
    const test_tensor y = test_output(type, c->transpose_out ? WGNN_SHAPE(1, 1, 1, c->n, c->m) : shape, WGNN_ROW_MAJOR);
    op.out.view = wgnn_view_move_axis(&y.view, 3, c->transpose_out ? 4 : 3);
    wgnn_expr_binary(&op.out.epilogue, "add", WGNN_RESULT, wgnn_expr_load(&op.out.epilogue, &bias.view));
    ASSERT_OK(wgnn_plan_gemm(test_plan(), &op, &test_error));
    test_run();

    double *want = test_doubles(y.count), *bounds = test_doubles(y.count);
    for (int64_t i = 0; i < y.count; i++) {
        const int64_t matrix = i / c->n / c->m;
        const int64_t batch[] = {matrix / shape.dim[2] / shape.dim[1], matrix / shape.dim[2] % shape.dim[1],
                                 matrix % shape.dim[2]};
        const int64_t at = c->transpose_out ? i % c->n * c->m + i / c->n : i;
        double magnitude = fabs(want[at] = bias.values[i % c->n]);
        for (int64_t k = 0; k < c->k; k++) {
            const double term = element(&a, c->transpose_a, batch, i / c->n % c->m, k) *
                                element(&b, c->transpose_b, batch, k, i % c->n);
            want[at] += term;
            magnitude += fabs(term);
        }
        bounds[at] = (double)(c->k + 1) * FLT_EPSILON * magnitude; // For f32 sums in any order.
    }
    test_expect(&y, want, bounds, variant ? variant : "the chosen variant");
    test_reset();
}

static void awkward_shapes(void **state) {
    (void)state;
    static const gemm_case cases[] = {
        {1, 1, 1},
        {3, 0, 5},
        {0, 4, 4},
        {17, 33, 15, .spread = 1e4},
        {1, 257, 36, .transpose_b = true},
        {33, 64, 20, .transpose_a = true, .transpose_b = true, .constant_b = true, .mean = 1000},
        {5, 8, 12, .a_batch = {2, 3}},
        {5, 8, 12, .a_batch = {1, 2, 1}, .b_batch = {1, 2, 3}},
        {5, 8, 12, .a_batch = {2, 1, 3}, .b_batch = {1, 2, 1}},
        {260, 128, 132},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) check(&cases[i], WGNN_F32, NULL);
    if (test_adapter()->has_f16) check(&cases[4], WGNN_F16, NULL);
}

static void more_workgroups_than_one_axis_holds(void **state) {
    (void)state;
    check(&(gemm_case){1, 4, 4, .a_batch = {66000}, .b_batch = {66000}}, WGNN_F32, "direct-16x16x4-2x4");
}

// One past the tile on both sides and a ragged last step, and then with the same shader, sizes at random.
static void every_variant(void **state) {
    (void)state;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_tiling t;
        if (!wgnn_variant_fit(wgnn_device_caps(test_device()), row, true, &t) || t.v.taps > 1) continue;
        if (!test_is_affordable(row)) continue;
        const wgnn_dtype type = wgnn_loop_uses_tensor_cores(row->loop) ? WGNN_F16 : WGNN_F32;
        const int64_t tail = t.v.tile.k > 8 ? 8 : 4;
        check(&(gemm_case){t.v.tile.m + 1, 3L * t.v.tile.k + tail, t.v.tile.n + 8}, type, wgnn_variant_name(row).name);
        for (int i = 0; i < 3; i++)
            check(&(gemm_case){test_between(2, 2L * t.v.tile.m), i * t.v.tile.k + tail,
                               8 * test_between(1, t.v.tile.n / 4)},
                  type, wgnn_variant_name(row).name);
        if (row->loop == WGNN_LOOP_TILED && test_adapter()->has_f16) // It fetches eight of these at a time.
            check(&(gemm_case){t.v.tile.m + 1, 3L * t.v.tile.k + tail, t.v.tile.n + 8}, WGNN_F16,
                  wgnn_variant_name(row).name);
    }
}

static void every_variant_with_a_transposed(void **state) {
    (void)state;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_variant v = *row;
        wgnn_tiling t;
        v.transposed_a = true;
        if (!wgnn_variant_fit(wgnn_device_caps(test_device()), &v, true, &t)) continue;
        const bool first = row == wgnn_variants || row[-1].loop != row->loop, last = row[1].loop != row->loop;
        gemm_case c = {t.v.tile.m + 8, 3L * t.v.tile.k + 3, t.v.tile.n + 8, .transpose_a = true,
                       .read_transposed = true};
        const wgnn_dtype type = wgnn_loop_uses_tensor_cores(row->loop) ? WGNN_F16 : WGNN_F32;
        const bool is_small = test_is_affordable(row) && row->fetch != WGNN_FETCH_AMID;
        const bool affordable = row->loop == WGNN_LOOP_REGISTERS ? is_small : first || last;
        if (test_adapter()->kind == WGNN_ADAPTER_SOFTWARE && !affordable) continue; // Compiling takes too long.
        check(&c, type, wgnn_variant_name(row).name);
        if (row->loop == WGNN_LOOP_TILED && test_adapter()->has_f16) check(&c, WGNN_F16, wgnn_variant_name(row).name);
        c.m -= 5; // No vectors.
        if (last) check(&c, type, wgnn_variant_name(row).name);
    }
}

// Each kind of loop with a split sum, batches, and operands that have no vectors.
static void splits_and_strides(void **state) {
    (void)state;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_variant v = *row;
        wgnn_tiling t;
        if (row[1].tile.m && row[1].loop == row->loop) continue;
        if (!wgnn_variant_fit(wgnn_device_caps(test_device()), row, true, &t)) continue;
        const wgnn_dtype type = wgnn_loop_uses_tensor_cores(v.loop) ? WGNN_F16 : WGNN_F32;
        for (v.split_k = 2; v.split_k < 30; v.split_k += 11)
            check(&(gemm_case){19, 23L * t.v.tile.k + 3, 13, .a_batch = {2}, .b_batch = {2}, .transpose_a = true}, type,
                  wgnn_variant_name(&v).name);
    }
}

// As the gradient of channels-last weights does. An odd number of vectors leaves half of the sum's last pair empty.
static void a_split_sum_that_lies_by_columns(void **state) {
    (void)state;
    check(&(gemm_case){37, 100, 19, .transpose_out = true}, WGNN_F32, "direct-16x16x4-2x4/3");
    check(&(gemm_case){5, 400, 32, .transpose_out = true}, WGNN_F32, "direct-16x16x4-2x4/20");
}

// Constant weights with a long sum are read into the cache first, here by fewer threads than lines and by more.
static void prefetched_weights(void **state) {
    (void)state;
    const wgnn_caps *caps = wgnn_device_caps(test_device());
    const char *const names[] = {"coopmat-64x64x32-32x32", "registers-64x64x32-32x32"};
    for (size_t i = 0; i < (size_t)!!caps->adapter.matrix_m + !!caps->fragments.sharing; i++) {
        check(&(gemm_case){3, 2056, 72, .constant_b = true}, WGNN_F16, names[i]);
        check(&(gemm_case){300, 520, 8, .constant_b = true}, WGNN_F16, names[i]);
    }
    if (caps->adapter.matrix_m) // A small tile does so with any sum.
        check(&(gemm_case){9, 3, 5, .constant_b = true}, WGNN_F16, "coopmat-16x16x256-16x16");
}

static void refusals(void **state) {
    (void)state;
    const test_tensor a = test_input(WGNN_F32, WGNN_SHAPE(2, 3), WGNN_ROW_MAJOR, -1, 1);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(2, 2), WGNN_ROW_MAJOR);
    wgnn_gemm_op op = {.a = a.view, .b = a.view, .out = {.view = y.view}};
    ASSERT_FAILS(wgnn_plan_gemm(test_plan(), &op, &test_error), WGNN_INVALID,
                 "[2, 3] times [2, 3] does not give [2, 2]");
    op.b = wgnn_view_move_axis(&a.view, 0, 1);
    op.variant = "tiled-3x5x7-1x1";
    ASSERT_FAILS(wgnn_plan_gemm(test_plan(), &op, &test_error), WGNN_INVALID, "no variant 'tiled-3x5x7");
    op.variant = "registers-64x64x64-32x32"; // It would keep a second copy of a decoder's weights.
    op.shared_b = true;
    op.a.type = WGNN_F16;
    ASSERT_FAILS(wgnn_plan_gemm(test_plan(), &op, &test_error), WGNN_UNSUPPORTED, "does not suit");
    op.a.type = WGNN_I32;
    ASSERT_FAILS(wgnn_plan_gemm(test_plan(), &op, &test_error), WGNN_UNSUPPORTED, "int32");
    test_reset();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(awkward_shapes),     cmocka_unit_test(more_workgroups_than_one_axis_holds),
        cmocka_unit_test(every_variant),      cmocka_unit_test(splits_and_strides),
        cmocka_unit_test(refusals),           cmocka_unit_test(every_variant_with_a_transposed),
        cmocka_unit_test(prefetched_weights), cmocka_unit_test(a_split_sum_that_lies_by_columns),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
