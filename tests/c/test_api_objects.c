// Tensors, recordings and the cache of plans, through the public interface. tests/kernels checks the kernels' numbers.
#include "api/plan_cache.h"
#include "support/harness.h"
#include "wgnn/wgnn.h"
#include <string.h>

#define TENSOR(...) make(test_device(), WGNN_TENSOR_DESC(__VA_ARGS__))
#define E (&test_error)

static const float ramp[8] = {-4, -3, -2, -1, 1, 2, 3, 4};

static wgnn_tensor *make(wgnn_device *dev, const wgnn_tensor_desc *desc) {
    wgnn_tensor *t = NULL;
    ASSERT_OK(wgnn_tensor_create(dev, desc, &t, E));
    return t;
}

static void free_all(wgnn_tensor *const *tensors) {
    while (*tensors) wgnn_tensor_free(*tensors++);
}
#define FREE(...) free_all((wgnn_tensor *[]){__VA_ARGS__, NULL})

static float element(const wgnn_tensor *t, size_t index) {
    float *values = (float *)test_doubles((int64_t)wgnn_tensor_bytes(t) / 8 + 1);
    ASSERT_OK(wgnn_tensor_download(t, values, wgnn_tensor_bytes(t), E));
    return values[index];
}

static wgnn_tensor *filled(float value, const wgnn_tensor_desc *desc) {
    wgnn_tensor *t = make(test_device(), desc);
    float *values = (float *)test_doubles((int64_t)wgnn_tensor_bytes(t) / 8 + 1);
    for (size_t i = 0; i < wgnn_tensor_bytes(t) / 4; i++) values[i] = value;
    ASSERT_OK(wgnn_tensor_upload(t, values, wgnn_tensor_bytes(t), E));
    return t;
}

static uint64_t counter(wgnn_counter which) { return wgnn_device_counter(test_device(), which); }

static wgnn_status leaky(wgnn_recording *recording, const wgnn_tensor *x, wgnn_tensor *y, float alpha) {
    return wgnn_activate(test_device(), WGNN_ACTIVATE_DESC(recording, x, y, WGNN_ACTIVATION_LEAKY_RELU, alpha), E);
}

// Eight channels of 6x6 through 3x3 filters, which this algorithm has to transform.
static wgnn_status convolve(wgnn_recording *recording, const wgnn_tensor *x, const wgnn_tensor *w, wgnn_tensor *y) {
    char name[] = "winograd_2x2"; // A call is known by the text, not by its address.
    return wgnn_conv(test_device(), WGNN_CONV_DESC(recording, x, w, .y = y, .algorithm = name), E);
}
#define IMAGE(size) WGNN_TENSOR_DESC(.rank = 4, .dim = {1, 8, size, size})
#define FILTERS WGNN_TENSOR_DESC(.rank = 4, .dim = {8, 8, 3, 3})

static void a_repeated_call_only_replays(void **state) {
    (void)state;
    wgnn_tensor *x = filled(1, IMAGE(6)), *w = filled(1, FILTERS), *y = filled(0, IMAGE(4)), *two = filled(2, FILTERS);
    ASSERT_OK(convolve(NULL, x, w, y));
    assert_true(element(y, 127) == 72);
    ASSERT_OK(leaky(NULL, two, w, 1));
    const wgnn_counter still[] = {WGNN_COUNTER_PIPELINES, WGNN_COUNTER_BUFFERS, WGNN_COUNTER_READBACKS};
    const uint64_t before[] = {counter(still[0]), counter(still[1]), counter(still[2])};
    for (int i = 0; i < 50; i++) ASSERT_OK(convolve(NULL, x, w, y));
    for (int i = 0; i < 3; i++) assert_int_equal(counter(still[i]), before[i]);
    assert_true(element(y, 127) == 144);
    FREE(x, w, y, two);
    assert_int_equal(counter(WGNN_COUNTER_BYTES), 0);
}

static size_t dispatches(const wgnn_tensor *x, const wgnn_tensor *w, wgnn_tensor *y) {
    wgnn_recording *r = NULL;
    size_t count = 0;
    ASSERT_OK(wgnn_recording_create(test_device(), &r, E));
    ASSERT_OK(convolve(r, x, w, y));
    ASSERT_OK(wgnn_recording_profile(r, 3, E));
    for (const wgnn_timing *row; (row = wgnn_recording_timing(r, count)); count++)
        assert_true(strcmp(row->layer, "conv 0") == 0 && row->ms >= 0);
    wgnn_recording_free(r);
    return count;
}

static void packed_weights_are_a_snapshot_that_is_rearranged_once(void **state) {
    (void)state;
    wgnn_tensor *raw = filled(1, FILTERS), *w = NULL, *zeros = filled(0, FILTERS);
    ASSERT_OK(wgnn_tensor_pack(raw, &w, E));
    ASSERT_OK(leaky(NULL, zeros, raw, 1));
    ASSERT_FAILS(wgnn_tensor_upload(w, test_doubles(288), 2304, E), WGNN_INVALID, "packed");
    uint64_t created[3];
    for (int round = 0; round < 3; round++) { // Freeing x and y takes the plan away, but not what it made of w.
        wgnn_tensor *x = filled(1, IMAGE(6)), *y = filled(0, IMAGE(4));
        const uint64_t before = counter(WGNN_COUNTER_BUFFERS);
        ASSERT_OK(convolve(NULL, x, w, y));
        created[round] = counter(WGNN_COUNTER_BUFFERS) - before;
        assert_true(element(y, 0) == 72);
        if (round == 2 && test_adapter()->has_timestamps) assert_true(dispatches(x, w, y) < dispatches(x, raw, y));
        FREE(x, y);
    }
    assert_true(created[1] < created[0] && created[2] == created[1]);
    FREE(raw, w, zeros);
    assert_int_equal(counter(WGNN_COUNTER_BYTES), 0);
}

static void the_cache_is_bounded_and_forgets_freed_tensors(void **state) {
    (void)state;
    wgnn_tensor *x = TENSOR(.rank = 1, .dim = {8}, .data = ramp), *y = TENSOR(.rank = 1, .dim = {8});
    uint64_t full = 0;
    for (int i = 1; i <= WGNN_CACHED_PLANS + 50; i++) {
        ASSERT_OK(leaky(NULL, x, y, (float)i));
        if (i == WGNN_CACHED_PLANS) full = counter(WGNN_COUNTER_BYTES);
    }
    assert_int_equal(counter(WGNN_COUNTER_BYTES), full);
    for (int i = 1; i < 20; i++) { // The allocator gives a new tensor the address of the old one.
        wgnn_tensor_free(x);
        x = filled((float)-i, wgnn_tensor_describe(y));
        ASSERT_OK(leaky(NULL, x, y, 2));
        assert_true(element(y, 0) == (float)(-2 * i));
    }
    FREE(x, y);
}

static void a_recording_runs_only_when_replayed(void **state) {
    (void)state;
    wgnn_tensor *x = TENSOR(.rank = 1, .dim = {8}, .data = ramp),
                *between = make(test_device(), wgnn_tensor_describe(x));
    wgnn_tensor *other = TENSOR(.rank = 1, .dim = {9});
    wgnn_recording *r = NULL;
    ASSERT_OK(wgnn_recording_create(test_device(), &r, E));
    ASSERT_OK(leaky(r, x, between, 2));
    ASSERT_FAILS(leaky(r, x, other, 2), WGNN_INVALID, "y has the shape [9]");
    ASSERT_OK(leaky(r, between, x, 3));
    FREE(between, other);
    ASSERT_OK(wgnn_recording_finish(r, E));
    assert_true(element(x, 0) == -4);
    for (int i = 0; i < 2; i++) ASSERT_OK(wgnn_recording_replay(r, E));
    assert_true(element(x, 0) == -4 * 36 && element(x, 7) == 4);
    ASSERT_FAILS(leaky(r, x, x, 2), WGNN_INVALID, "the recording is finished");
    ASSERT_FAILS(wgnn_recording_replay(NULL, E), WGNN_INVALID, "NULL");
    FREE(x);
    wgnn_recording_free(r);
    assert_int_equal(counter(WGNN_COUNTER_BYTES), 0);
}

static void tensors_share_storage_but_outputs_do_not_overlap(void **state) {
    (void)state;
    wgnn_tensor *whole = TENSOR(.rank = 1, .dim = {8}, .data = ramp);
    wgnn_tensor *first = TENSOR(.storage = whole, .rank = 3, .dim = {1, 2, 2});
    wgnn_tensor *turned = TENSOR(.storage = first, .layout = WGNN_LAYOUT_NHWC, .rank = 3, .dim = {1, 2, 2});
    wgnn_tensor *middle = TENSOR(.storage = whole, .offset = 12, .rank = 3, .dim = {1, 2, 2});
    wgnn_tensor *last = TENSOR(.storage = whole, .offset = 16, .rank = 3, .dim = {1, 2, 2});
    ASSERT_FAILS(leaky(NULL, first, middle, 2), WGNN_INVALID, "y overlaps x without being the same");
    ASSERT_FAILS(leaky(NULL, first, turned, 2), WGNN_INVALID, "y overlaps x without being the same");
    ASSERT_OK(leaky(NULL, turned, last, 2));
    assert_true(element(whole, 3) == -1 && element(whole, 4) == -8 && element(whole, 5) == -4);
    if (test_adapter()->has_f16) { // The low half of a word, which leaves the high half of -4 alone.
        wgnn_tensor *half = TENSOR(.storage = whole, .type = WGNN_F16, .data = &(uint16_t){1});
        assert_true(element(whole, 0) == -4 - 0x1p-21F);
        FREE(half);
    }
    FREE(whole, first, turned, middle, last);
}

static void wrong_tensors_are_refused(void **state) {
    (void)state;
    wgnn_tensor *x = TENSOR(.rank = 1, .dim = {8}), *t = x;
    const struct {
        const wgnn_tensor_desc *desc;
        wgnn_status status;
        const char *words;
    } cases[] = {
        {NULL, WGNN_INVALID, "the descriptor is NULL"},
        {&(wgnn_tensor_desc){0}, WGNN_INVALID, "struct_size"},
        {WGNN_TENSOR_DESC(.type = (wgnn_dtype)99), WGNN_INVALID, "no element type 99"},
        {WGNN_TENSOR_DESC(.layout = WGNN_LAYOUT_NHWC + 1), WGNN_INVALID, "no layout 2"},
        {WGNN_TENSOR_DESC(.rank = 9), WGNN_INVALID, "the rank is 9"},
        {WGNN_TENSOR_DESC(.dim = {3}), WGNN_INVALID, "dim[0] is set, but the rank is 0"},
        {WGNN_TENSOR_DESC(.rank = 2, .dim = {0, -1}), WGNN_INVALID, "negative"},
        {WGNN_TENSOR_DESC(.rank = 2, .dim = {INT64_C(1) << 32, INT64_C(1) << 32}), WGNN_INVALID, "overflows"},
        {WGNN_TENSOR_DESC(.rank = 2, .dim = {1 << 16, 1 << 15}), WGNN_UNSUPPORTED, "over the limit"},
        {WGNN_TENSOR_DESC(.offset = 4), WGNN_INVALID, "an offset needs"},
        {WGNN_TENSOR_DESC(.storage = x, .offset = 2), WGNN_INVALID, "no multiple of 4"},
        {WGNN_TENSOR_DESC(.storage = x, .offset = 32), WGNN_INVALID, "do not fit"},
        {WGNN_TENSOR_DESC(.storage = x, .offset = UINT64_MAX - 3), WGNN_INVALID, "do not fit"},
    };
    for (size_t i = 0; i < WGNN_COUNT(cases); i++) {
        ASSERT_FAILS(wgnn_tensor_create(test_device(), cases[i].desc, &t, E), cases[i].status, cases[i].words);
        assert_null(t);
    }
    ASSERT_FAILS(wgnn_tensor_create(NULL, WGNN_TENSOR_DESC(.rank = 0), &t, E), WGNN_INVALID, "the device is NULL");
    ASSERT_FAILS(wgnn_tensor_pack(NULL, &t, E), WGNN_INVALID, "the tensor is NULL");
    ASSERT_FAILS(wgnn_tensor_upload(x, ramp, 28, E), WGNN_INVALID, "the data has 28 bytes");
    ASSERT_FAILS(wgnn_tensor_download(x, NULL, 32, E), WGNN_INVALID, "the data is NULL");
    ASSERT_FAILS(wgnn_gemm(test_device(), NULL, E), WGNN_INVALID, "wgnn_gemm: the descriptor is NULL");
    ASSERT_FAILS(wgnn_pool_output(WGNN_POOL_DESC(.x = x), NULL, E), WGNN_INVALID, "y is NULL");
    assert_int_equal(wgnn_batch_norm(NULL, NULL, NULL), WGNN_INVALID);
    FREE(x);
}

static void a_second_device_is_kept_apart_and_within_its_limit(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    ASSERT_OK(wgnn_device_open(WGNN_DEVICE_DESC(.memory_limit = 1 << 20), &dev, E));
    const wgnn_tensor_desc *matrix = WGNN_TENSOR_DESC(.rank = 2, .dim = {256, 256}, .data = test_doubles(1 << 15));
    wgnn_tensor *a = make(dev, matrix), *foreign = make(test_device(), matrix), *none = NULL;
    wgnn_tensor *sums = make(dev, WGNN_TENSOR_DESC(.rank = 1, .dim = {256}));
    ASSERT_FAILS(leaky(NULL, a, foreign, 1), WGNN_INVALID, "x belongs to another device");
    // The cached plan holds at least 256 KiB for dz, which has to make way for the third matrix.
    wgnn_tensor *thin = make(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {256, 0}));
    ASSERT_OK(wgnn_gemm_backward(dev,
                                 WGNN_GEMM_BACKWARD_DESC(.a = thin, .b = thin, .transpose_b = 1, .dy = a, .dbias = sums,
                                                         .activation = WGNN_ACTIVATION_TANH),
                                 E));
    assert_true(wgnn_device_counter(dev, WGNN_COUNTER_BYTES) > 1 << 19);
    wgnn_tensor *b = make(dev, matrix), *c = make(dev, matrix);
    ASSERT_FAILS(wgnn_tensor_create(dev, matrix, &none, E), WGNN_OUT_OF_MEMORY, "out of device memory");
    wgnn_device_close(dev);
    assert_true(element(sums, 255) == 0);
    FREE(a, b, c, sums, thin, foreign);
}

// Neither an upload that is still gathering nor a cached plan may keep memory from those who need it.
static void idle_memory_makes_way(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    ASSERT_OK(wgnn_device_open(WGNN_DEVICE_DESC(.memory_limit = 1 << 20), &dev, E));
    const wgnn_tensor_desc *most = WGNN_TENSOR_DESC(.rank = 1, .dim = {200000}, .data = test_doubles(100000));
    for (int i = 0; i < 2; i++) wgnn_tensor_free(make(dev, most));

    // Each gradient needs scratch memory as large as its dy. There is room for the second only without the first.
    wgnn_tensor *dy = make(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {400, 256}, .data = most->data));
    wgnn_tensor *part = make(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {256, 256}, .storage = dy));
    wgnn_tensor *tall = make(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {400, 0}));
    wgnn_tensor *thin = make(dev, WGNN_TENSOR_DESC(.rank = 2, .dim = {256, 0}));
    wgnn_tensor *sums = make(dev, WGNN_TENSOR_DESC(.rank = 1, .dim = {256}));
    wgnn_gemm_backward_desc *gradient = WGNN_GEMM_BACKWARD_DESC(.a = thin, .b = thin, .transpose_b = 1, .dy = part,
                                                                .dbias = sums, .activation = WGNN_ACTIVATION_TANH);
    ASSERT_OK(wgnn_gemm_backward(dev, gradient, E));
    gradient->a = tall;
    gradient->dy = dy;
    ASSERT_OK(wgnn_recording_create(dev, &gradient->recording, E));
    ASSERT_OK(wgnn_gemm_backward(dev, gradient, E));
    ASSERT_OK(wgnn_recording_replay(gradient->recording, E));
    assert_true(element(sums, 255) == 0);
    wgnn_recording_free(gradient->recording);
    FREE(dy, part, tall, thin, sums);
    wgnn_device_close(dev);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_repeated_call_only_replays),
        cmocka_unit_test(packed_weights_are_a_snapshot_that_is_rearranged_once),
        cmocka_unit_test(the_cache_is_bounded_and_forgets_freed_tensors),
        cmocka_unit_test(a_recording_runs_only_when_replayed),
        cmocka_unit_test(tensors_share_storage_but_outputs_do_not_overlap),
        cmocka_unit_test(wrong_tensors_are_refused),
        cmocka_unit_test(a_second_device_is_kept_apart_and_within_its_limit),
        cmocka_unit_test(idle_memory_makes_way),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
