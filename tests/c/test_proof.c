// The proof of the fast paths as a device opens, against a driver that is made to miscompile one of them.
#include "gpu/backend.h"
#include "gpu/fast_paths.h"
#include "selftest/proof.h"
#include "support/harness.h"
#include "wgnn/selftest.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const wgnn_backend_ops *backend;
static wgnn_backend_ops faulty_backend;
static struct fault {
    const char *word, *replacement; // In every shader; of one length. With no replacement, the compiler refuses.
    wgnn_status refusal;
    bool misguessed; // The fragment layout is not the one that was expected.
} fault;
static int compiled, batches;
static uint32_t offered, lanes;
static wgnn_fragment_layout probed;
static char folder[96];

static wgnn_status miscompile(wgnn_device *dev, wgnn_pipeline *const *pipelines, size_t count, wgnn_error *err) {
    batches++;
    for (size_t i = 0; i < count; i++, compiled++) {
        wgnn_shader *shader = &pipelines[i]->shader;
        for (char *at = shader->source.data; fault.word && (at = strstr(at, fault.word)); at++) {
            if (fault.refusal) return wgnn_fail(err, fault.refusal, "refused");
            memcpy(at, fault.replacement, strlen(fault.word)); // NOLINT(bugprone-not-null-terminated-result)
            wgnn_key_add_string(&shader->key, fault.replacement);
        }
    }
    return backend->compile(dev, pipelines, count, err);
}

static wgnn_status prove_with_fault(wgnn_device *dev, wgnn_error *err) {
    backend = dev->ops;
    faulty_backend = *backend;
    faulty_backend.compile = miscompile;
    dev->ops = &faulty_backend;
    uint8_t *elements = dev->self.caps.fragments.elements[0];
    if (fault.misguessed) elements[0] = 1, elements[1] = 0;
    return wgnn_prove_fast_paths(dev, err);
}

static wgnn_status open_with(struct fault wanted, const char *cache, wgnn_device **dev) {
    fault = wanted;
    compiled = batches = 0;
    return wgnn_device_create(WGNN_DEVICE_DESC(.cache_dir = cache), prove_with_fault, dev, &test_error);
}

static void expect_off(struct fault wanted, const char *cache, uint32_t off, const char *words) {
    wgnn_device *dev = NULL;
    ASSERT_OK(open_with(wanted, cache, &dev));
    assert_int_equal(wgnn_fast_paths_on(wgnn_device_caps(dev)), offered & ~off);
    if (!strstr(wgnn_device_adapter(dev)->switched_off, words)) fail_msg("%s", wgnn_device_adapter(dev)->switched_off);
    ASSERT_OK(wgnn_device_wait(dev, &test_error));
    for (wgnn_counter c = WGNN_COUNTER_BYTES; c <= WGNN_COUNTER_TRACES; c++)
        assert_int_equal(wgnn_device_counter(dev, c), 0);
    wgnn_device_close(dev);
}

static const uint32_t above_both = WGNN_PATH_TENSOR_CORES | WGNN_PATH_FRAGMENT_LAYOUT | WGNN_PATH_INT8,
                      above_subgroups = WGNN_PATH_SUBGROUPS | above_both;
static const struct fault sound = {0};

static void remove_file(void *path, const wgnn_file_info *file) {
    char name[256];
    snprintf(name, sizeof name, "%s/%s", (const char *)path, file->name);
    wgnn_file_remove(name);
}

// Each test starts with no verdict. Compiled shaders stay, to save time.
static int forget_verdicts(void **state) {
    (void)state;
    char path[128];
    snprintf(path, sizeof path, "%s/verdicts", folder);
    wgnn_folder_visit(path, remove_file, path);
    return 0;
}

static void a_sound_driver_keeps_every_path_and_is_proved_once(void **state) {
    (void)state;
    expect_off(sound, folder, 0, "");
    assert_int_equal(batches, offered != 0);
    expect_off(sound, folder, 0, "");
    assert_int_equal(compiled, 0);
}

static void only_a_first_start_warms_the_compiler_up(void **state) {
    (void)state;
    for (int earlier = 0; earlier < 2; earlier++) {
        wgnn_device *dev = NULL;
        ASSERT_OK(open_with(sound, folder, &dev));
        assert_int_equal(dev->first_start, !earlier);
        wgnn_device_close(dev);
    }
}

static void wrong_subgroups_go_with_what_builds_on_them_and_stay_off(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_SUBGROUPS)) skip();
    // Subgroups of 4 are so narrow that the kernels only shuffle.
    const struct fault sums = {"subgroupAdd(", "subgroupMax("}, shuffles = {"ShuffleXor(", "Shuffle   ("};
    expect_off(lanes > 4 ? sums : shuffles, folder, above_subgroups, "subgroups: failed the check");
    expect_off(sound, folder, above_subgroups, "subgroups: failed the check");
    assert_int_equal(compiled, 0);
}

static void wrong_tensor_cores_go_alone(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_TENSOR_CORES)) skip();
    const struct fault uncleared = {"fragment_sum(0.0)", "fragment_sum(0.5)"};
    expect_off(uncleared, folder, above_both, "tensor_cores: failed the check 'GEMM on tensor cores'");
}

static void a_wrong_fragment_layout_leaves_the_tensor_cores_on(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_FRAGMENT_LAYOUT)) skip();
    expect_off((struct fault){"= pair1.x", "= pair1.y"}, folder, WGNN_PATH_FRAGMENT_LAYOUT | WGNN_PATH_INT8,
               "fragment_layout: failed the check 'GEMM in registers'");
}

static void the_probe_corrects_a_wrong_guess_of_the_layout_for_good(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_FRAGMENT_LAYOUT)) skip();
    for (int again = 0; again < 2; again++) {
        wgnn_device *dev = NULL;
        ASSERT_OK(open_with((struct fault){.misguessed = true}, folder, &dev));
        assert_int_equal(wgnn_fast_paths_on(wgnn_device_caps(dev)), offered);
        assert_memory_equal(&wgnn_device_caps(dev)->fragments, &probed, sizeof probed);
        assert_int_equal(batches, again ? 0 : 2);
        wgnn_device_close(dev);
    }
}

static void a_layout_that_the_probe_cannot_find_is_not_used(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_FRAGMENT_LAYOUT)) skip();
    const uint32_t off = WGNN_PATH_FRAGMENT_LAYOUT | WGNN_PATH_INT8;
    expect_off((struct fault){"% 13u", "% 12u"}, folder, off, "");
    expect_off(sound, folder, off, "");
    assert_int_equal(compiled, 0);
}

static void expect_off_when_wanted(wgnn_fast_path path, const char *words) {
    if (!(offered & path)) skip();
    for (int again = 0; again < 2; again++) {
        wgnn_device *dev = NULL;
        ASSERT_OK(open_with(again ? sound : (struct fault){"-p.a_zero", " p.a_zero"}, folder, &dev));
        assert_int_equal(wgnn_fast_paths_on(wgnn_device_caps(dev)), offered);
        ASSERT_OK(wgnn_prove_before_use(dev, path, &test_error));
        assert_int_equal(wgnn_fast_paths_on(wgnn_device_caps(dev)), offered & ~(uint32_t)path);
        assert_non_null(strstr(wgnn_device_adapter(dev)->switched_off, words));
        assert_int_equal(compiled == 0, again);
        wgnn_device_close(dev);
    }
}

static void wrong_int8_goes_when_it_is_first_wanted_and_stays_off(void **state) {
    (void)state;
    expect_off_when_wanted(WGNN_PATH_INT8, "int8: failed the check");
}

static void so_do_wrong_dot_products(void **state) {
    (void)state;
    expect_off_when_wanted(WGNN_PATH_INT8_DOTS, "int8_dots: failed the check");
}

static void a_path_that_does_not_compile_goes(void **state) {
    (void)state;
    if (!(offered & WGNN_PATH_F16)) skip();
    expect_off((struct fault){"f16", .refusal = WGNN_INTERNAL}, folder, WGNN_PATH_F16 | above_both,
               "f16: failed the check 'f16 rounding'");
}

static void lack_of_memory_is_no_verdict(void **state) {
    (void)state;
    if (!offered) skip();
    const int64_t blocks = wgnn_alloc_live();
    wgnn_device *dev = NULL;
    ASSERT_FAILS(open_with((struct fault){"fn ", .refusal = WGNN_OUT_OF_MEMORY}, folder, &dev), WGNN_OUT_OF_MEMORY, "");
    for (int64_t n = 1, left = 0; left <= 0; n += n / 2 + 1) {
        forget_verdicts(NULL);
        wgnn_alloc_fail_after(n);
        const wgnn_status st = open_with(sound, folder, &dev);
        left = wgnn_alloc_fail_after(0);
        if (st) assert_int_equal(st, WGNN_OUT_OF_MEMORY);
        if (!st && left > 0) assert_int_equal(wgnn_fast_paths_on(wgnn_device_caps(dev)), offered);
        if (!st) assert_null(strstr(wgnn_device_adapter(dev)->switched_off, "failed"));
        wgnn_device_close(dev);
        assert_int_equal(wgnn_alloc_live(), blocks);
    }
}

static void the_selftest_names_a_wrong_element(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    ASSERT_OK(open_with(sound, folder, &dev));
    fault = (struct fault){"exp(", "cos("};
    ASSERT_FAILS(wgnn_selftest_run(dev, 0, &test_error), WGNN_INTERNAL, "and should be");
    ASSERT_FAILS(wgnn_selftest_run(dev, 1000, &test_error), WGNN_INVALID, "no check 1000");
    wgnn_device_close(dev);
}

static int find_paths(void **state) {
    (void)state;
    wgnn_device *dev = NULL;
    if (wgnn_device_create(NULL, NULL, &dev, NULL)) return 1;
    offered = wgnn_fast_paths_on(wgnn_device_caps(dev));
    lanes = wgnn_device_adapter(dev)->subgroup_size;
    probed = wgnn_device_caps(dev)->fragments;
    snprintf(folder, sizeof folder, "build/proof-cache-%s", wgnn_backend_name(wgnn_device_adapter(dev)->backend));
    wgnn_device_close(dev);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_sound_driver_keeps_every_path_and_is_proved_once, forget_verdicts),
        cmocka_unit_test_setup(only_a_first_start_warms_the_compiler_up, forget_verdicts),
        cmocka_unit_test_setup(wrong_subgroups_go_with_what_builds_on_them_and_stay_off, forget_verdicts),
        cmocka_unit_test_setup(wrong_tensor_cores_go_alone, forget_verdicts),
        cmocka_unit_test_setup(a_wrong_fragment_layout_leaves_the_tensor_cores_on, forget_verdicts),
        cmocka_unit_test_setup(the_probe_corrects_a_wrong_guess_of_the_layout_for_good, forget_verdicts),
        cmocka_unit_test_setup(a_layout_that_the_probe_cannot_find_is_not_used, forget_verdicts),
        cmocka_unit_test_setup(wrong_int8_goes_when_it_is_first_wanted_and_stays_off, forget_verdicts),
        cmocka_unit_test_setup(so_do_wrong_dot_products, forget_verdicts),
        cmocka_unit_test_setup(a_path_that_does_not_compile_goes, forget_verdicts),
        cmocka_unit_test_setup(lack_of_memory_is_no_verdict, forget_verdicts),
        cmocka_unit_test(the_selftest_names_a_wrong_element),
    };
    return cmocka_run_group_tests(tests, find_paths, NULL);
}
