// Direct and im2col convolution, and unfold, against float64 oracles.
#include "kernels/conv/im2col/im2col.h"
#include "kernels/conv/unfold.h"
#include "kernels/tensor/sink.h"
#include "support/conv_oracle.h"

static const conv_setup SETUPS[] = {
    {.algorithm = "direct", .order = WGNN_CHANNELS_LAST},
    {.algorithm = "direct", .order = WGNN_ROW_MAJOR},
    {.algorithm = "im2col", .order = WGNN_CHANNELS_LAST},
    {.algorithm = "im2col", .order = WGNN_ROW_MAJOR},
};

static void both_take_awkward_shapes(void **state) {
    (void)state;
    const conv_case cases[] = {
        {1, 1, 1, {1, 1}, {1, 1}},
        {2, 8, 20, {17, 17}, {3, 3}, .before = {1, 1}, .after = {1, 1}},
        {2, 3, 17, {37, 41}, {7, 7}, .stride = {2, 2}, .before = {3, 3}, .after = {3, 2}},
        {2, 3, 2, {2, 3}, {5, 4}, .before = {20, 0}, .after = {3, 19}},
        {2, 6, 9, {29, 31}, {3, 4}, .stride = {2, 6}, .dilation = {3, 4}, .before = {5, 1}, .groups = 3},
        {2, 5, 10, {75, 90}, {3, 5}, .stride = {21, 1}, .dilation = {1, 19}, .groups = 5},
        {2, 2, 3, {53, 50}, {47, 47}},
        {2, 3, 2, {3, 3}, {2, 2}, .stride = {1, 1 << 29}, .dilation = {1 << 29, 1}, .before = {1 << 29, 1 << 30}},
        {2, 5, 3, {261}, {5}},
        {2, 5, 3, {261, 1}, {5, 1}, .mean = 1e3},
        {2, 5, 3, {13, 17}, {5, 7}, .spread = 1e4},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases) * 4; i++) conv_check(&cases[i / 4], &SETUPS[i % 4]);
    for (size_t i = 0; i < 4 && test_adapter()->has_f16; i += 2) {
        conv_setup half = SETUPS[i];
        half.type = WGNN_F16;
        conv_check(&cases[1], &half);
    }
}

static conv_case random_case(int rank) {
    conv_case c = {.n = test_between(2, 3), .groups = test_between(1, 2)};
    c.c = c.groups * test_between(1, 6);
    c.m = c.groups * test_between(1, 18);
    for (int axis = 0; axis < rank; axis++) {
        c.kernel[axis] = test_between(1, 6 - rank);
        c.stride[axis] = test_between(1, 3);
        c.dilation[axis] = test_between(1, 3);
        c.before[axis] = test_between(0, 3);
        c.after[axis] = test_between(0, 3);
        c.input[axis] = (c.kernel[axis] - 1) * c.dilation[axis] + test_between(1, rank == 3 ? 4 : 20);
    }
    return c;
}

static void both_take_random_shapes(void **state) {
    (void)state;
    test_seed(41);
    for (int i = 0; i < 48; i++) {
        const conv_case c = random_case((int)test_between(1, i % 4 < 2 ? 2 : 3));
        conv_check(&c, &SETUPS[i % 4]);
    }
}

static void direct_takes_many_groups_but_no_volumes(void **state) {
    (void)state;
    conv_check(&(conv_case){65537, 1, 1, {1}, {1}}, &SETUPS[1]);
    conv_run r;
    ASSERT_FAILS(conv_try(&(conv_case){1, 2, 2, {4, 4, 4}, {3, 3, 3}}, &SETUPS[0], &r), WGNN_UNSUPPORTED,
                 "one or two spatial axes");
    test_reset();
}

static int64_t windows_at_once;

static wgnn_status plan_in_chunks(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const int64_t window_bytes = wgnn_view_count(&op->w) / op->w.shape.dim[0] * op->groups * 4;
    return wgnn_plan_im2col(plan, op, windows_at_once * window_bytes, err);
}

// The output is 3 images of 3 x 2 x 3, so these cut it along each axis in turn.
static void im2col_works_in_chunks(void **state) {
    (void)state;
    const conv_case c = {3, 6, 10, {3, 4, 5}, {2, 3, 2}, .stride = {1, 2, 2}, .before = {1, 1, 1}, .groups = 2};
    const int64_t sizes[] = {40, 13, 4, 2, 0};
    for (size_t i = 0; i < WGNN_COUNT(sizes); i++) {
        windows_at_once = sizes[i];
        conv_check(&c, &(conv_setup){.algorithm = "im2col", .plan = plan_in_chunks});
    }
}

// Two columns and then the rest, so that neither output has rows that follow one another in memory.
static wgnn_status plan_in_strips(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    wgnn_conv_op left = *op, right = *op;
    wgnn_sink_slice(&left.out, 3, 0, 2, 1);
    wgnn_sink_slice(&right.out, 3, 2, op->out.view.shape.dim[3] - 2, 1);
    right.x = wgnn_view_slice(&op->x, 3, 2, op->x.shape.dim[3] - 2, 1);
    WGNN_TRY(wgnn_plan_conv(plan, &left, err));
    return wgnn_plan_conv(plan, &right, err);
}

static void both_take_slices_of_tensors(void **state) {
    (void)state;
    for (size_t i = 0; i < WGNN_COUNT(SETUPS); i++) {
        conv_setup setup = SETUPS[i];
        setup.plan = plan_in_strips;
        conv_check(&(conv_case){2, 6, 10, {5, 9}, {2, 3}, .groups = 2}, &setup);
    }
}

static void unfolds_as_pytorch_does(void **state) {
    (void)state;
    const test_tensor x = test_input(WGNN_F32, WGNN_SHAPE(1, 1, 3, 3), WGNN_ROW_MAJOR, 0, 0);
    for (int i = 0; i < 9; i++) x.values[i] = i + 1;
    test_upload(&x);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(1, 4, 4), WGNN_ROW_MAJOR);
    wgnn_unfold_op op = {x.view, {.view = y.view}, {2, {{2, 1, 1}, {2, 1, 1}}}};
    ASSERT_OK(wgnn_plan_unfold(test_plan(), &op, &test_error));
    test_run();
    test_expect(&y, (const double[]){1, 2, 4, 5, 2, 3, 5, 6, 4, 5, 7, 8, 5, 6, 8, 9}, NULL, "unfold");

    op.window.axis[1].size = 3;
    ASSERT_FAILS(wgnn_plan_unfold(test_plan(), &op, &test_error), WGNN_INVALID, "unfolds to [1, 6, 2]");
    op.window.axis[1].stride = 0;
    ASSERT_FAILS(wgnn_plan_unfold(test_plan(), &op, &test_error), WGNN_INVALID, "stride");
    op.window.rank = 1;
    ASSERT_FAILS(wgnn_plan_unfold(test_plan(), &op, &test_error), WGNN_INVALID, "along 1 spatial axes");
    test_reset();
}

static void check_unfold(const conv_case *c, int rank, wgnn_order order) {
    wgnn_unfold_op op = {.window = {rank}};
    wgnn_shape shape = WGNN_SHAPE(c->n, c->c);
    int64_t output[3], taps = 1, positions = 1;
    for (int i = 0; i < rank; i++) {
        op.window.axis[i] = (wgnn_window_axis){c->kernel[i], c->stride[i], c->dilation[i], c->before[i], c->after[i]};
        shape.dim[shape.rank++] = c->input[i];
        output[i] =
            (c->input[i] + c->before[i] + c->after[i] - c->dilation[i] * (c->kernel[i] - 1) - 1) / c->stride[i] + 1;
        taps *= c->kernel[i];
        positions *= output[i];
    }
    const test_tensor x = test_input(WGNN_F32, shape, order, -1, 1);
    const test_tensor y = test_output(WGNN_F32, WGNN_SHAPE(c->n, c->c * taps, positions), WGNN_ROW_MAJOR);
    op.x = x.view;
    op.out.view = y.view;
    ASSERT_OK(wgnn_plan_unfold(test_plan(), &op, &test_error));
    test_run();
    double *want = test_doubles(y.count);
    for (int64_t i = 0; i < y.count; i++) {
        int64_t position = i % positions, tap = i / positions % taps, source = 0, scale = 1;
        bool inside = true;
        for (int axis = rank - 1; axis >= 0; axis--) {
            const int64_t at =
                position % output[axis] * c->stride[axis] + tap % c->kernel[axis] * c->dilation[axis] - c->before[axis];
            inside &= at >= 0 && at < c->input[axis];
            source += at * scale;
            scale *= c->input[axis];
            position /= output[axis];
            tap /= c->kernel[axis];
        }
        if (inside) want[i] = x.values[i / positions / taps * scale + source];
    }
    test_expect(&y, want, NULL, "unfold");
    test_reset();
}

static void unfolds_any_shape(void **state) {
    (void)state;
    test_seed(43);
    for (int i = 0; i < 24; i++) {
        const conv_case c = random_case(i % 3 + 1);
        check_unfold(&c, i % 3 + 1, (wgnn_order)(i % 2));
    }
    check_unfold(&(conv_case){2, 3, 0, {0}, {2}, {1}, {1}, .before = {4}}, 1, WGNN_ROW_MAJOR);
    check_unfold(&(conv_case){1, 1, 0, {1}, {8400000}, {1}, {1}, .before = {8399999}}, 1, WGNN_ROW_MAJOR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_take_awkward_shapes),
        cmocka_unit_test(both_take_random_shapes),
        cmocka_unit_test(direct_takes_many_groups_but_no_volumes),
        cmocka_unit_test(im2col_works_in_chunks),
        cmocka_unit_test(both_take_slices_of_tensors),
        cmocka_unit_test(unfolds_as_pytorch_does),
        cmocka_unit_test(unfolds_any_shape),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
