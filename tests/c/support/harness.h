// What the kernel tests share: a device, and tensors that live both on it and, as float64, on the host.
#ifndef WGNN_TESTS_HARNESS_H
#define WGNN_TESTS_HARNESS_H

#include "base/memory.h"
#include "kernels/tensor/expr.h"
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#ifdef _WIN32
#define setenv(name, value, overwrite) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")
#define assert_uint_in_range assert_in_range // Its cmocka is an older one.
#endif

// For cmocka_run_group_tests. The device is the one that the environment chooses.
int test_open_device(void **state);
int test_close_device(void **state);
wgnn_device *test_device(void);
const wgnn_adapter *test_adapter(void);
// Whether to test a row of the table of GEMM variants. Lavapipe takes many seconds to compile one that keeps B in
// registers, so it gets only the last and smallest row of each form.
struct wgnn_variant;
bool test_is_affordable(const struct wgnn_variant *row);

// Pass &test_error as a call's last argument.
extern wgnn_error test_error;
#define ASSERT_OK(call)                                                                                                \
    do {                                                                                                               \
        if (call) fail_msg("%s: %s", #call, test_error.message);                                                       \
    } while (0)
#define ASSERT_FAILS(call, expected_status, words)                                                                     \
    do {                                                                                                               \
        assert_int_equal(call, expected_status);                                                                       \
        test_assert_message_has(words);                                                                                \
    } while (0)
void test_assert_message_has(const char *words);

// A seeded generator, so that a failure repeats.
void test_seed(uint64_t seed);
double test_uniform(double low, double high);
int64_t test_between(int64_t low, int64_t high); // Both included.

// The host's copy is row-major whatever the layout on the device, where guard words lie on both sides of the tensor.
typedef struct test_tensor {
    wgnn_view view;
    double *values;
    int64_t count;
} test_tensor;

// Tensors, and the plan, last until test_reset. An input holds random values in the range, rounded to its type.
test_tensor test_input(wgnn_dtype type, wgnn_shape shape, wgnn_order order, double low, double high);
test_tensor test_output(wgnn_dtype type, wgnn_shape shape, wgnn_order order); // Starts as NaN.
// Sends changed values to the device, and rounds the host's to match.
void test_upload(const test_tensor *t);
// Fetches the values, and fails if anything around the tensor was written.
void test_download(const test_tensor *t);
double *test_doubles(int64_t count); // Zeros.

wgnn_plan *test_plan(void);
void test_run(void); // Finishes and submits the plan. The next test_plan is a new one.
void test_reset(void);

// Downloads the tensor and requires |got - want| <= bound for each element, plus the rounding to its own type.
// Where `want` is NaN or infinite, so must the result be. `bounds` may be NULL for none.
void test_expect(const test_tensor *got, const double *want, const double *bounds, const char *what);

#endif
