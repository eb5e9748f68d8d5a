#include "support/harness.h"
#include "base/dtype.h"
#include "kernels/gemm/variant.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD = 64, GUARD_BYTE = 0xff }; // In elements. All ones is a NaN, so reading a guard spoils a result.

wgnn_error test_error;
static wgnn_device *device;
static wgnn_plan *plan;
static wgnn_arena arena;
static WGNN_LIST(wgnn_buffer *) buffers;
static uint64_t random_state = 1;

int test_open_device(void **state) {
    (void)state;
    if (!wgnn_device_open(NULL, &device, &test_error)) return 0;
    print_error("%s\n", test_error.message);
    return -1;
}

int test_close_device(void **state) {
    (void)state;
    test_reset();
    wgnn_free((void *)buffers.at);
    memset(&buffers, 0, sizeof buffers);
    wgnn_device_close(device);
    return 0;
}

wgnn_device *test_device(void) { return device; }

const wgnn_adapter *test_adapter(void) { return wgnn_device_adapter(device); }

void test_assert_message_has(const char *words) {
    if (!strstr(test_error.message, words)) fail_msg("'%s' does not say '%s'", test_error.message, words);
}

void test_seed(uint64_t seed) { random_state = seed; }

double test_uniform(double low, double high) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return low + (high - low) * (double)(random_state >> 11) * 0x1p-53;
}

int64_t test_between(int64_t low, int64_t high) { return (int64_t)floor(test_uniform((double)low, (double)high + 1)); }

double *test_doubles(int64_t count) {
    double *values = wgnn_arena_alloc(&arena, (size_t)count, sizeof *values);
    assert_non_null(values);
    return values;
}

static size_t bytes_of(const test_tensor *t) { return (size_t)(t->count + 2L * GUARD) * wgnn_dtype_size(t->view.type); }

static size_t place_of(const wgnn_view *v, int64_t index) {
    int64_t place = v->offset;
    for (int axis = v->shape.rank - 1; axis >= 0; index /= v->shape.dim[axis--])
        place += index % v->shape.dim[axis] * v->stride[axis];
    return (size_t)place;
}

void test_upload(const test_tensor *t) {
    void *raw = malloc(bytes_of(t));
    assert_non_null(raw);
    memset(raw, GUARD_BYTE, bytes_of(t));
    for (int64_t i = 0; i < t->count; i++) {
        const size_t place = place_of(&t->view, i);
        wgnn_element_set_float(raw, t->view.type, place, t->values[i]);
        t->values[i] = wgnn_element_float(raw, t->view.type, place);
    }
    const wgnn_status st = wgnn_buffer_write(t->view.buffer, 0, raw, bytes_of(t), &test_error);
    free(raw);
    ASSERT_OK(st);
}

void test_download(const test_tensor *t) {
    const size_t bytes = bytes_of(t), guard = GUARD * wgnn_dtype_size(t->view.type);
    uint8_t *raw = (uint8_t *)test_doubles((int64_t)bytes / 8 + 1);
    ASSERT_OK(wgnn_buffers_read(device, &(wgnn_read){t->view.buffer, 0, raw, bytes}, 1, &test_error));
    for (size_t i = 0; i < guard; i++)
        if (raw[i] != GUARD_BYTE || raw[bytes - 1 - i] != GUARD_BYTE) fail_msg("a guard word was overwritten");
    for (int64_t i = 0; i < t->count; i++) t->values[i] = wgnn_element_float(raw, t->view.type, place_of(&t->view, i));
}

test_tensor test_input(wgnn_dtype type, wgnn_shape shape, wgnn_order order, double low, double high) {
    test_tensor t = {.view = wgnn_view_dense(NULL, type, &shape, order), .count = wgnn_shape_count(&shape)};
    t.view.offset = GUARD;
    t.values = test_doubles(t.count);
    ASSERT_OK(wgnn_buffer_create(device, bytes_of(&t), &t.view.buffer, &test_error));
    assert_true(WGNN_LIST_PUSH(buffers, t.view.buffer));
    for (int64_t i = 0; i < t.count; i++) t.values[i] = test_uniform(low, high);
    test_upload(&t);
    return t;
}

test_tensor test_output(wgnn_dtype type, wgnn_shape shape, wgnn_order order) {
    return test_input(type, shape, order, NAN, NAN);
}

wgnn_plan *test_plan(void) {
    if (!plan) ASSERT_OK(wgnn_plan_create(device, &plan, &test_error));
    return plan;
}

void test_run(void) {
    wgnn_status st = wgnn_plan_finish(test_plan(), &test_error);
    if (!st) st = wgnn_plan_submit(plan, &test_error);
    wgnn_plan_destroy(plan);
    plan = NULL;
    ASSERT_OK(st);
}

void test_reset(void) {
    wgnn_plan_destroy(plan);
    plan = NULL;
    while (buffers.count) wgnn_buffer_release(buffers.at[--buffers.count]);
    wgnn_arena_free(&arena);
}

void test_expect(const test_tensor *got, const double *want, const double *bounds, const char *what) {
    test_download(got);
    // One unit in the last place, since a driver may round towards zero, and the smallest normal, which it may flush.
    const bool half = got->view.type == WGNN_F16, exact = !wgnn_dtype_is_float(got->view.type);
    const double relative = half ? 0x1p-10 : 0x1p-23, least = half ? 0x1p-14 : 0x1p-126;
    for (int64_t i = 0; i < got->count; i++) {
        const double value = got->values[i];
        const double bound = (bounds ? bounds[i] : 0) + (exact ? 0 : relative * fabs(want[i]) + least);
        const bool right =
            isfinite(want[i]) ? fabs(value - want[i]) <= bound : value == want[i] || (isnan(value) && isnan(want[i]));
        if (!right)
            fail_msg("%s: element %lld of %s is %.9g, expected %.9g within %.3g", what, (long long)i,
                     wgnn_shape_text(&got->view.shape).text, value, want[i], bound);
    }
}

static bool have_the_same_form(const wgnn_variant *a, const wgnn_variant *b) {
    const bool both_amid_or_neither = (a->fetch == WGNN_FETCH_AMID) == (b->fetch == WGNN_FETCH_AMID);
    return a->loop == b->loop && a->taps == b->taps && !a->local_split_k == !b->local_split_k && both_amid_or_neither;
}

bool test_is_affordable(const wgnn_variant *row) {
    if (row->loop != WGNN_LOOP_REGISTERS || test_adapter()->kind != WGNN_ADAPTER_SOFTWARE) return true;
    for (const wgnn_variant *later = row + 1; later->tile.m; later++)
        if (have_the_same_form(row, later)) return false;
    return true;
}
