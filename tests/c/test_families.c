// The table of GPU families, and the forms that kernels take where registers are short.
#include "gpu/backend.h"
#include "kernels/attention/form.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/cost_model.h"
#include "support/harness.h"
#include "wgnn/selftest.h"
#include <string.h>

enum { INTEL = WGNN_VENDOR_INTEL, NVIDIA = WGNN_VENDOR_NVIDIA, UNHEARD_OF = 0x1234 };

static int largest_thread_tile(uint32_t vendor, uint32_t least_subgroup) {
    const wgnn_caps caps = {.adapter = {.kind = WGNN_ADAPTER_DISCRETE, .workgroup_bytes = 48 << 10},
                            .family = wgnn_family_of(vendor, WGNN_ADAPTER_DISCRETE, least_subgroup),
                            .workgroup_threads = 1024,
                            .compute_units = 32,
                            .unit_shared_bytes = 64 << 10};
    wgnn_variant ranked[WGNN_MOST_CHOICES];
    const wgnn_gemm_size size = {.batch = 1, .m = 4096, .n = 4096, .k = 4096};
    const size_t count = wgnn_variants_rank(&caps, &size, ranked, WGNN_MOST_CHOICES);
    int largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = (int)wgnn_max(largest, (int64_t)ranked[i].thread_tile.m * ranked[i].thread_tile.n);
    return largest;
}

static void tiles_keep_to_the_registers_of_a_family(void **state) {
    (void)state;
    assert_int_equal(largest_thread_tile(NVIDIA, 32), 64);
    assert_uint_in_range(largest_thread_tile(INTEL, 8), 16, 32);
    assert_uint_in_range(largest_thread_tile(UNHEARD_OF, 0), 16, 32);
    assert_int_equal(wgnn_family_of(INTEL, WGNN_ADAPTER_INTEGRATED, 8).subgroup_size, 8);
    assert_int_equal(wgnn_family_of(INTEL, WGNN_ADAPTER_INTEGRATED, 16).subgroup_size, 16);
}

static void attention_is_right_with_few_registers(void **state) {
    (void)state;
    wgnn_caps *caps = &test_device()->self.caps;
    caps->adapter.kind = WGNN_ADAPTER_DISCRETE;
    caps->family = wgnn_family_of(UNHEARD_OF, WGNN_ADAPTER_DISCRETE, 0);
    const wgnn_attention_sizes sizes = {.batches = 1, .queries = 40, .features = 32, .values = 32, .keys = 75};
    assert_true(wgnn_attention_choose(caps, &sizes).lean || caps->adapter.workgroup_bytes < 32 << 10);
    for (size_t i = 0; wgnn_selftest_name(i); i++) {
        if (!strstr(wgnn_selftest_name(i), "attention")) continue;
        const wgnn_status st = wgnn_selftest_run(test_device(), i, &test_error);
        if (st && st != WGNN_UNSUPPORTED) fail_msg("%s: %s", wgnn_selftest_name(i), test_error.message);
    }
}

// Adds the kernel that applies `function` to a float64 and itself, `times` over.
static wgnn_status add_chain(wgnn_plan *plan, const char *function, int times) {
    wgnn_sink sink = {0};
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F64, &WGNN_SHAPE(8), WGNN_ROW_MAJOR, &sink.view, &test_error));
    wgnn_term x = wgnn_expr_load(&sink.epilogue, &sink.view);
    while (times--) x = wgnn_expr_binary(&sink.epilogue, function, x, x);
    return wgnn_plan_elementwise(plan, &sink, &test_error);
}

static void swiftshader_is_given_no_shader_that_would_crash_it(void **state) {
    (void)state;
    test_device()->self.caps.family = wgnn_family_of(WGNN_VENDOR_GOOGLE, WGNN_ADAPTER_SOFTWARE, 4);
    wgnn_plan *plan = NULL;
    ASSERT_OK(wgnn_plan_create(test_device(), &plan, &test_error));
    ASSERT_OK(add_chain(plan, "add", 1));
    ASSERT_FAILS(add_chain(plan, "add", 8), WGNN_UNSUPPORTED, "too large for SwiftShader's compiler");
    ASSERT_FAILS(add_chain(plan, "pow", 1), WGNN_UNSUPPORTED, "too large for SwiftShader's compiler");
    wgnn_plan_destroy(plan);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_keep_to_the_registers_of_a_family),
        cmocka_unit_test(attention_is_right_with_few_registers),
        cmocka_unit_test(swiftshader_is_given_no_shader_that_would_crash_it),
    };
    return cmocka_run_group_tests(tests, test_open_device, test_close_device);
}
