// Known answers for the kernels that are made of matrix multiplications.
#include "kernels/attention/attention.h"
#include "kernels/conv/conv.h"
#include "kernels/conv/weight_gradient.h"
#include "kernels/gemm/gemm.h"
#include "kernels/gemm/matvec.h"
#include "kernels/gemm/variant.h"
#include "kernels/rnn/rnn.h"
#include "kernels/tensor/sink.h"
#include "selftest/checks.h"
#include <math.h>
#include <string.h>

enum { M = 70, N = 72, K = 136 }; // No tile divides them.

static wgnn_known product(wgnn_fixture *f, const wgnn_known *a, const double *b, int64_t n) {
    const int64_t m = a->view.shape.dim[0], k = a->view.shape.dim[1];
    const double one_rounding = a->view.type == WGNN_F16 ? 1e-3 : 1e-6;
    const wgnn_known y = wgnn_fixture_output(f, a->view.type, WGNN_SHAPE(m, n), one_rounding);
    for (int64_t i = 0; i < m; i++)
        for (int64_t d = 0; d < k; d++)
            for (int64_t j = 0; j < n; j++) y.at[i * n + j] += a->at[i * k + d] * b[d * n + j];
    return y;
}

static wgnn_status multiply(wgnn_fixture *f, const wgnn_known *a, const wgnn_known *b, const char *variant,
                            wgnn_error *err) {
    const wgnn_gemm_op op = {.a = a->view, .b = b->view, .out.view = product(f, a, b->at, N).view, .variant = variant};
    return wgnn_plan_gemm(f->plan, &op, err);
}

wgnn_status wgnn_check_gemm(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    const wgnn_known a = wgnn_fixture_input(f, wgnn_check_type(check), WGNN_SHAPE(M, K));
    const wgnn_known b = wgnn_fixture_input(f, wgnn_check_type(check), WGNN_SHAPE(K, N));
    return multiply(f, &a, &b, check->form, err);
}

// Every variant that the built-in rule may pick on this device. The first also has split-K.
wgnn_status wgnn_check_gemm_variants(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    const wgnn_caps *caps = wgnn_plan_caps(f->plan);
    const wgnn_dtype type = wgnn_check_type(check);
    const wgnn_known a = wgnn_fixture_input(f, type, WGNN_SHAPE(M, K)),
                     b = wgnn_fixture_input(f, type, WGNN_SHAPE(K, N));
    wgnn_choice name;
    f->label = name.name;
    wgnn_status st = WGNN_OK;
    for (const wgnn_variant *row = wgnn_variants; row->tile.m && !st; row++) {
        if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE && row >= wgnn_variants + 2) break;
        wgnn_variant v = *row;
        if (v.taps > 1 || !wgnn_variant_fit(caps, &v, type == WGNN_F16, &(wgnn_tiling){0})) continue;
        v.split_k = row == wgnn_variants ? 2 : 1;
        name = wgnn_variant_name(&v);
        st = multiply(f, &a, &b, name.name, err);
    }
    f->label = NULL;
    return st;
}

wgnn_status wgnn_check_matvec(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(1, K));
    const wgnn_known w = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(K, N));
    const wgnn_matvec_op op = {
        .x = x.view, .count = 1, .weights = {{w.view}}, .out.view = product(f, &x, w.at, N).view};
    return wgnn_plan_matvec(f->plan, &op, err);
}

// Packs weights, and multiplies by them in the matrix-vector kernel and in the main loop.
wgnn_status wgnn_check_quantized(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    (void)check;
    enum { DEPTH = 128, BLOCK = 32, ZERO = 8 };
    const wgnn_known scales = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(N, DEPTH / BLOCK));
    const wgnn_known weights = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(DEPTH, N));
    uint8_t codes[DEPTH * N / 2] = {0};
    for (int i = 0; i < DEPTH * N; i++) {
        const int code = (int)(8 * weights.at[i] + 8) % 16;
        codes[i / 2] |= (uint8_t)(code << i % 2 * 4);
        weights.at[i] = (code - ZERO) * scales.at[i % N * (DEPTH / BLOCK) + i / N / BLOCK];
    }
    wgnn_pack_op pack = {.packing = {.bits = 4, .k = DEPTH, .n = N, .block = BLOCK, .zero = ZERO},
                         .codes = {.shape = WGNN_SHAPE(N, 1, DEPTH), .stride = {1, 0, N}},
                         .scales = scales.view};
    const wgnn_shape words = wgnn_packed_shape(&pack.packing);
    WGNN_TRY(wgnn_plan_constant(f->plan, codes, sizeof codes, NULL, &pack.codes.buffer, err));
    WGNN_TRY(wgnn_view_temporary(f->plan, WGNN_I32, &words, WGNN_ROW_MAJOR, &pack.out, err));
    WGNN_TRY(wgnn_plan_pack(f->plan, &pack, err));

    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(1, DEPTH));
    const wgnn_known a = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(M, DEPTH));
    f->label = "the matrix-vector product";
    const wgnn_matvec_op matvec = {
        .x = x.view, .count = 1, .weights = {{pack.out, pack.packing}}, .out.view = product(f, &x, weights.at, N).view};
    WGNN_TRY(wgnn_plan_matvec(f->plan, &matvec, err));
    f->label = "the GEMM";
    const wgnn_gemm_op gemm = {
        .a = a.view, .b = pack.out, .packing = pack.packing, .out.view = product(f, &a, weights.at, N).view};
    return wgnn_plan_gemm(f->plan, &gemm, err);
}

// A padded window along a line of pixels, whose sums are stored as they are, and then requantised into bytes.
wgnn_status wgnn_check_int8(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { CHANNELS = 80, TAPS = 3, X_ZERO = -37, Y_ZERO = 5, STEP = 1024 };
    const wgnn_known x = wgnn_fixture_input(f, WGNN_I8, WGNN_SHAPE(1, M, CHANNELS)),
                     w = wgnn_fixture_input(f, WGNN_I8, WGNN_SHAPE(N, CHANNELS, TAPS));
    const wgnn_known sums = wgnn_fixture_output(f, WGNN_I32, WGNN_SHAPE(1, M, N), 0);
    const wgnn_known codes = wgnn_fixture_output(f, WGNN_I8, WGNN_SHAPE(1, M, N), 0);
    for (int i = 0; i < M * N; i++) {
        for (int j = 0; j < CHANNELS * TAPS; j++) {
            const int pixel = i / N + j % TAPS - 1;
            if (pixel < 0 || pixel >= M) continue;
            sums.at[i] += (x.at[pixel * CHANNELS + j / TAPS] - X_ZERO) * w.at[i % N * CHANNELS * TAPS + j];
        }
        codes.at[i] = fmin(fmax(nearbyint(sums.at[i] / STEP) + Y_ZERO, INT8_MIN), INT8_MAX);
    }
    wgnn_conv_op op = {.x = wgnn_view_move_axis(&x.view, 2, 1),
                       .w = w.view,
                       .out.view = wgnn_view_move_axis(&sums.view, 2, 1),
                       .window = {1, {{.size = TAPS, .stride = 1, .dilation = 1, .pad_before = 1, .pad_after = 1}}},
                       .groups = 1,
                       .algorithm = "implicit_gemm",
                       .variant = check->form,
                       .int8 = {.on = true, .a_zero = X_ZERO}};
    wgnn_sink_take_integers(&op.out);
    WGNN_TRY(wgnn_plan_conv(f->plan, &op, err));
    op.out = (wgnn_sink){.view = wgnn_view_move_axis(&codes.view, 2, 1)};
    wgnn_expr *e = &op.out.epilogue;
    const wgnn_term factor = wgnn_expr_float(e, 1.0F / STEP), zero = wgnn_expr_float(e, Y_ZERO);
    wgnn_expr_call(e, "requantize", WGNN_F32, WGNN_RESULT, factor, zero);
    return wgnn_plan_conv(f->plan, &op, err);
}

// A padded 3x3 window, on an image that is stored channels-last.
wgnn_status wgnn_check_conv(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { SIDE = 13, CHANNELS = 32, TAPS = 9 };
    const wgnn_dtype type = wgnn_check_type(check);
    const int depth = strcmp(check->form, "depthwise") == 0 ? 1 : CHANNELS;
    const wgnn_shape image = WGNN_SHAPE(1, SIDE, SIDE, CHANNELS);
    const wgnn_known x = wgnn_fixture_input(f, type, image);
    const wgnn_known w = wgnn_fixture_input(f, type, WGNN_SHAPE(CHANNELS, depth, 3, 3));
    // The transforms' errors follow the size of the whole sum's terms, which is some 80.
    const wgnn_known y = wgnn_fixture_output(f, type, image, fmax(wgnn_check_tolerance(check), 5e-4));
    for (int i = 0; i < SIDE * SIDE * CHANNELS; i++) {
        const int filter = i % CHANNELS;
        for (int j = 0; j < depth * TAPS; j++) {
            const int row = i / CHANNELS / SIDE + j % TAPS / 3 - 1, column = i / CHANNELS % SIDE + j % 3 - 1;
            if (row < 0 || row >= SIDE || column < 0 || column >= SIDE) continue;
            const int channel = depth == 1 ? filter : j / TAPS;
            y.at[i] += x.at[(row * SIDE + column) * CHANNELS + channel] * w.at[filter * depth * TAPS + j];
        }
    }
    const wgnn_window_axis axis = {.size = 3, .stride = 1, .dilation = 1, .pad_before = 1, .pad_after = 1};
    const wgnn_conv_op op = {.x = wgnn_view_move_axis(&x.view, 3, 1),
                             .w = w.view,
                             .out.view = wgnn_view_move_axis(&y.view, 3, 1),
                             .window = {2, {axis, axis}},
                             .groups = CHANNELS / depth,
                             .algorithm = check->form};
    return wgnn_plan_conv(f->plan, &op, err);
}

// Of the same convolution. Its main loop reads A transposed.
wgnn_status wgnn_check_weight_gradient(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { SIDE = 13, CHANNELS = 32, TAPS = 9 };
    const int depth = check->form ? 1 : CHANNELS;
    const wgnn_shape image = WGNN_SHAPE(1, SIDE, SIDE, CHANNELS);
    const wgnn_known x = wgnn_fixture_input(f, wgnn_check_type(check), image);
    const wgnn_known dy = wgnn_fixture_input(f, wgnn_check_type(check), image);
    const wgnn_known dw = wgnn_fixture_output(f, WGNN_F32, WGNN_SHAPE(CHANNELS, depth, 3, 3), 1e-6);
    for (int i = 0; i < CHANNELS * depth * TAPS; i++) {
        const int filter = i / TAPS / depth, channel = depth == 1 ? filter : i / TAPS % depth;
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
            const int row = pixel / SIDE + i % TAPS / 3 - 1, column = pixel % SIDE + i % 3 - 1;
            if (row < 0 || row >= SIDE || column < 0 || column >= SIDE) continue;
            dw.at[i] += x.at[(row * SIDE + column) * CHANNELS + channel] * dy.at[pixel * CHANNELS + filter];
        }
    }
    const wgnn_window_axis axis = {.size = 3, .stride = 1, .dilation = 1, .pad_before = 1, .pad_after = 1};
    const wgnn_weight_gradient_op op = {.x = wgnn_view_move_axis(&x.view, 3, 1),
                                        .dy = wgnn_view_move_axis(&dy.view, 3, 1),
                                        .dw = dw.view,
                                        .window = {2, {axis, axis}},
                                        .groups = CHANNELS / depth};
    return wgnn_plan_weight_gradient(f->plan, &op, err);
}

// The scale is large, so that a few keys decide each result and a wrong score shows.
wgnn_status wgnn_check_attention(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { KEYS = 75 };
    const int features = check->features ? check->features : 32;
    const wgnn_dtype type = wgnn_check_type(check);
    const wgnn_shape queries = WGNN_SHAPE(1, check->rows, features), keys = WGNN_SHAPE(1, KEYS, features);
    const wgnn_known q = wgnn_fixture_input(f, type, queries), k = wgnn_fixture_input(f, type, keys);
    const wgnn_known v = wgnn_fixture_input(f, type, keys);
    const wgnn_known y = wgnn_fixture_output(f, type, queries, wgnn_check_tolerance(check));
    for (int i = 0; i < check->rows * features; i += features) {
        double total = 0;
        for (int j = 0; j < KEYS * features; j += features) {
            double score = 0;
            for (int d = 0; d < features; d++) score += q.at[i + d] * k.at[j + d];
            const double weight = exp(score);
            total += weight;
            for (int d = 0; d < features; d++) y.at[i + d] += weight * v.at[j + d];
        }
        for (int d = 0; d < features; d++) y.at[i + d] /= total;
    }
    const wgnn_attention_op op = {
        .q = q.view, .k = k.view, .v = v.view, .out.view = y.view, .params.scale = 1, .half = type == WGNN_F16};
    return wgnn_plan_attention(f->plan, &op, err);
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

wgnn_status wgnn_check_lstm(wgnn_fixture *f, const wgnn_check *check, wgnn_error *err) {
    enum { STEPS = 4, SIZE = 12, ROWS = 4 * SIZE };
    const wgnn_known x = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(STEPS, 1, SIZE));
    const wgnn_known w = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(ROWS, SIZE));
    const wgnn_known r = wgnn_fixture_input(f, WGNN_F32, WGNN_SHAPE(ROWS, SIZE));
    const wgnn_known y = wgnn_fixture_output(f, WGNN_F32, WGNN_SHAPE(STEPS, 1, 1, SIZE), wgnn_check_tolerance(check));
    double cell[SIZE] = {0};
    for (int t = 0; t < STEPS * SIZE; t += SIZE) {
        double z[ROWS] = {0};
        for (int i = 0; i < ROWS * SIZE; i++)
            z[i / SIZE] += w.at[i] * x.at[t + i % SIZE] + (t ? r.at[i] * y.at[t - SIZE + i % SIZE] : 0);
        for (int i = 0; i < SIZE; i++) {
            cell[i] = sigmoid(z[SIZE + i]) * cell[i] + sigmoid(z[i]) * tanh(z[2 * SIZE + i]);
            y.at[t + i] = sigmoid(z[3 * SIZE + i]) * tanh(cell[i]);
        }
    }
    const wgnn_rnn_op op = {.directions = 1, .passes = {{.input = w.view, .hidden = r.view}}, .x = x.view, .y = y.view};
    return wgnn_plan_rnn(f->plan, &op, err);
}
