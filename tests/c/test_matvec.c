// The matrix-vector kernel and the GEMM's packed loader, as a GPU would launch them. Models reach only the
// configurations of the adapter at hand, which for a software one are few.
#include "gpu/backend.h"
#include "kernels/gemm/cost_model.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "support/harness.h"
#include <float.h>
#include <math.h>

typedef struct matrix {
    wgnn_matvec_weights weights;
    double *values; // [K, N]
} matrix;

// With 0 bits, floats. Otherwise random codes in blocks of 16, with their own zero points.
static matrix random_matrix(int bits, int64_t k, int64_t n) {
    if (!bits) {
        const test_tensor w = test_input(WGNN_F32, WGNN_SHAPE(k, n), WGNN_ROW_MAJOR, -1, 1);
        return (matrix){{.view = w.view}, w.values};
    }
    const int64_t blocks = wgnn_ceil_div(k, 16), range = 1 << bits, per_byte = 8 / bits;
    const test_tensor scales =
        test_input(WGNN_F32, WGNN_SHAPE(n, blocks), WGNN_ROW_MAJOR, -1.0 / (double)range, 1.0 / (double)range);
    const test_tensor zeros = test_input(WGNN_F32, WGNN_SHAPE(n, blocks), WGNN_ROW_MAJOR, 0, 1);
    for (int64_t i = 0; i < zeros.count; i++) zeros.values[i] = (double)test_between(0, range - 1);
    test_upload(&zeros);
    matrix m = {.values = test_doubles(k * n)};
    uint8_t *bytes = (uint8_t *)test_doubles(k * n);
    for (int64_t i = 0; i < k * n; i++) {
        const int64_t code = test_between(0, range - 1), block = i % n * blocks + i / n / 16;
        bytes[i / per_byte] |= (uint8_t)(code << i % per_byte * bits);
        m.values[i] = ((double)code - zeros.values[block]) * scales.values[block];
    }
    wgnn_pack_op op = {.packing = {.bits = bits, .k = k, .n = n, .block = 16, .zeros = WGNN_ZEROS_BYTES},
                       .codes = {.shape = WGNN_SHAPE(n, 1, k), .stride = {1, 0, n}},
                       .scales = scales.view,
                       .zeros = zeros.view};
    const wgnn_shape words = wgnn_packed_shape(&op.packing);
    ASSERT_OK(wgnn_plan_constant(test_plan(), bytes, (size_t)(k * n), NULL, &op.codes.buffer, &test_error));
    ASSERT_OK(wgnn_view_temporary(test_plan(), WGNN_I32, &words, WGNN_ROW_MAJOR, &op.out, &test_error));
    ASSERT_OK(wgnn_plan_pack(test_plan(), &op, &test_error));
    m.weights = (wgnn_matvec_weights){op.out, op.packing};
    return m;
}

// One output, and the sum of the magnitudes of its terms.
static double product(const double *row, const double *column, int64_t k, int64_t n, double *magnitude) {
    double sum = *magnitude = 0;
    for (int64_t i = 0; i < k; i++) {
        sum += row[i] * column[i * n];
        *magnitude += fabs(row[i] * column[i * n]);
    }
    return sum;
}

typedef struct matvec_case {
    int bits, count;
    int64_t m, k, n;
    uint32_t compute_units;
    bool normalize, gated;
} matvec_case;

static void check_matvec(const matvec_case *c) {
    const int64_t columns = c->gated ? c->n : c->count * c->n;
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(c->m, c->k), WGNN_ROW_MAJOR, -3, 3);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(c->m, columns), WGNN_ROW_MAJOR);
    wgnn_matvec_op op = {.x = x.view,
                         .normalize = c->normalize,
                         .count = c->count,
                         .gate = c->gated ? "relu" : NULL,
                         .out.view = y.view};
    matrix w[WGNN_MATVEC_MATRICES] = {0};
    for (int i = 0; i < c->count; i++) op.weights[i] = (w[i] = random_matrix(c->bits, c->k, c->n)).weights;
    wgnn_caps *caps = &test_device()->self.caps;
    const wgnn_caps real = *caps;
    caps->adapter.kind = WGNN_ADAPTER_DISCRETE;
    caps->compute_units = c->compute_units;
    const wgnn_status st = wgnn_plan_matvec(test_plan(), &op, &test_error);
    *caps = real;
    ASSERT_OK(st);
    test_run();

    double *want = test_doubles(y.count), *bounds = test_doubles(y.count);
    for (int64_t i = 0; i < y.count; i++) {
        const double *row = x.values + i / columns * c->k;
        double magnitude = 0, other = 0;
        const double scale = c->normalize ? sqrt((double)c->k / product(row, row, c->k, 1, &magnitude)) : 1;
        want[i] = scale * product(row, w[i % columns / c->n].values + i % c->n, c->k, c->n, &magnitude);
        if (c->gated) want[i] = fmax(want[i], 0) * scale * product(row, w[1].values + i % c->n, c->k, c->n, &other);
        bounds[i] = (double)(c->k + 8) * FLT_EPSILON * scale * magnitude * (c->gated ? scale * other : 1);
    }
    test_expect(&y, want, bounds, "the matrix-vector kernel");
    test_reset();
}

static void narrow_and_wide_strips(void **state) {
    (void)state;
    static const matvec_case cases[] = {
        {0, 1, 1, 2100, 21, 132},
        {0, 3, 2, 300, 72, 1, .normalize = true},
        {0, 2, 5, 130, 56, 2, .normalize = true, .gated = true},
        {0, 1, 3, 3, 21, 132},
        {8, 1, 1, 7, 21, 132},
        {4, 1, 1, 2100, 21, 132},
        {2, 3, 3, 301, 200, 1, .normalize = true},
        {8, 2, 1, 520, 24, 132, .normalize = true, .gated = true},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) check_matvec(&cases[i]);
}

static void every_gemm_variant_reads_packed_weights(void **state) {
    (void)state;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m; row++) {
        wgnn_tiling t;
        const wgnn_gemm_size kind = {.half = true, .quantised_b = true};
        if (!wgnn_variant_suits(wgnn_device_caps(test_device()), row, &kind, &t) || !test_is_affordable(row)) continue;
        const bool half = wgnn_loop_uses_tensor_cores(row->loop);
        const int64_t m = 3, k = 2L * t.v.tile.k + 5, n = t.v.tile.n + 5;
        const test_tensor a = test_input(half ? WGNN_F16 : WGNN_F32, WGNN_SHAPE(m, k), WGNN_ROW_MAJOR, -1, 1);
        const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(m, n), WGNN_ROW_MAJOR);
        const matrix w = random_matrix(2 << (row - wgnn_variants) % 3, k, n);
        const wgnn_choice name = wgnn_variant_name(row);
        const wgnn_gemm_op op = {
            .a = a.view, .b = w.weights.view, .out.view = y.view, .variant = name.name, .packing = w.weights.packing};
        ASSERT_OK(wgnn_plan_gemm(test_plan(), &op, &test_error));
        test_run();
        double *want = test_doubles(y.count), *bounds = test_doubles(y.count);
        for (int64_t i = 0; i < y.count; i++) {
            want[i] = product(a.values + i / n * k, w.values + i % n, k, n, &bounds[i]);
            bounds[i] *= (double)(k + 1) * FLT_EPSILON + (half ? 0x1p-11 : 0); // Tensor cores take weights as f16.
        }
        test_expect(&y, want, bounds, name.name);
        test_reset();
    }
}

static void exact_sums_pass_through_both_kinds_of_split_k(void **state) {
    (void)state;
    static const char *const variants[] = {"tiled-64x32x16-4x4", "tiled-16x16x128-4x4/3", "direct-1x16x256-1x4/2"};
    const int64_t m = 3, k = 1500, n = 9;
    for (size_t v = 0; v < WGNN_COUNT(variants); v++) {
        wgnn_variant variant;
        wgnn_tiling t;
        assert_true(wgnn_variant_find(variants[v], &variant));
        if (!wgnn_variant_fit(wgnn_device_caps(test_device()), &variant, false, &t)) continue;
        const test_tensor a = test_input(WGNN_F32, WGNN_SHAPE(m, k), WGNN_ROW_MAJOR, 200, 255);
        const test_tensor b = test_input(WGNN_F32, WGNN_SHAPE(k, n), WGNN_ROW_MAJOR, -255, -200);
        for (int64_t i = 0; i < a.count; i++) a.values[i] = round(a.values[i]);
        for (int64_t i = 0; i < b.count; i++) b.values[i] = round(b.values[i]);
        test_upload(&a);
        test_upload(&b);
        const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(m, n), WGNN_ROW_MAJOR);
        const wgnn_gemm_op op = {.a = a.view, .b = b.view, .out.view = y.view, .variant = variants[v], .exact = true};
        ASSERT_OK(wgnn_plan_gemm(test_plan(), &op, &test_error));
        test_run();
        test_download(&y);
        double magnitude = 0;
        for (int64_t i = 0; i < y.count; i++)
            assert_true(y.values[i] == (float)product(a.values + i / n * k, b.values + i % n, k, n, &magnitude));
        test_reset();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrow_and_wide_strips),
        cmocka_unit_test(every_gemm_variant_reads_packed_weights),
        cmocka_unit_test(exact_sums_pass_through_both_kinds_of_split_k),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
