// Opening a device, its caches, and surviving failures.
#include "base/platform.h"
#include "gpu/cache.h"
#include "kernels/gemm/gemm.h"
#include "support/harness.h"
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 24 };
static char folder[64];

static int make_folder(void **state) {
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/wgnn-test-XXXXXX");
    return mkdtemp(folder) ? 0 : -1;
}

static size_t for_cached_files(const char *kind, int (*visit)(const char *path)) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "%s/%s", folder, kind);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    const size_t count = found.gl_pathc;
    for (size_t i = 0; i < count && visit; i++) visit(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static int remove_folder(void **state) {
    (void)state;
    for_cached_files("*/*", remove);
    for_cached_files("*", remove);
    return remove(folder);
}

static int damage(const char *path) {
    FILE *file = fopen(path, "r+b");
    assert_non_null(file);
    fseek(file, -2, SEEK_END);
    fputc('#', file);
    return fclose(file);
}

// Multiplies a matrix of ones by a transposed constant one, which has to be packed, and checks what comes back.
static wgnn_status multiply(wgnn_device *dev) {
    float ones[SIDE * SIDE], weights[SIDE * SIDE], result[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
        weights[i] = (float)(int)(i / SIDE);
    }
    const wgnn_view square = wgnn_view_dense(NULL, WGNN_F32, &WGNN_SHAPE(SIDE, SIDE), WGNN_ROW_MAJOR);
    wgnn_gemm_op op = {.a = square, .b = wgnn_view_move_axis(&square, 0, 1), .out = {.view = square}};
    wgnn_plan *plan = NULL;
    wgnn_error *err = &test_error;
    wgnn_status st = wgnn_buffer_create(dev, sizeof ones, &op.a.buffer, err);
    if (!st) st = wgnn_buffer_create(dev, sizeof result, &op.out.view.buffer, err);
    if (!st) st = wgnn_buffer_write(op.a.buffer, 0, ones, sizeof ones, err);
    if (!st) st = wgnn_plan_create(dev, &plan, err);
    if (!st) st = wgnn_plan_constant(plan, weights, sizeof weights, NULL, &op.b.buffer, err);
    if (!st) st = wgnn_plan_gemm(plan, &op, err);
    if (!st) st = wgnn_plan_finish(plan, err);
    if (!st) st = wgnn_plan_submit(plan, err);
    if (!st) st = wgnn_buffers_read(dev, &(wgnn_read){op.out.view.buffer, 0, result, sizeof result}, 1, err);
    wgnn_plan_destroy(plan);
    wgnn_buffer_release(op.a.buffer);
    wgnn_buffer_release(op.out.view.buffer);
    for (int i = 0; i < SIDE * SIDE && !st; i++) assert_true(result[i] == (float)(i % SIDE * SIDE));
    return st;
}

static wgnn_device *open_device(const wgnn_device_desc *desc) {
    wgnn_device *dev = NULL;
    ASSERT_OK(wgnn_device_open(desc, &dev, &test_error));
    return dev;
}

static void adapters_are_listed_and_chosen(void **state) {
    (void)state;
    wgnn_adapters *list = NULL;
    ASSERT_OK(wgnn_adapters_list(WGNN_BACKEND_DEFAULT, &list, &test_error));
    assert_null(wgnn_adapters_get(list, wgnn_adapters_count(list)));
    const wgnn_adapter *first = wgnn_adapters_get(list, 0);
    wgnn_device *dev =
        open_device(WGNN_DEVICE_DESC(.backend = first->backend, .adapter = first->name + 1, .baseline = 1));
    assert_string_equal(wgnn_device_adapter(dev)->name, first->name);
    assert_int_equal(wgnn_device_adapter(dev)->workgroup_bytes, 16384);
    ASSERT_OK(multiply(dev));
    wgnn_device_close(dev);
    ASSERT_FAILS(wgnn_device_open(WGNN_DEVICE_DESC(.adapter = "abacus"), &dev, &test_error), WGNN_NO_DEVICE,
                 first->name);
    assert_null(dev);
    ASSERT_FAILS(wgnn_device_open(WGNN_DEVICE_DESC(.backend = (wgnn_backend)9), &dev, &test_error), WGNN_INVALID, "9");
    ASSERT_FAILS(wgnn_device_open(&(wgnn_device_desc){0}, &dev, &test_error), WGNN_INVALID, "struct_size");
    wgnn_adapters_free(list);
}

static void running_out_of_device_memory_leaves_it_usable(void **state) {
    (void)state;
    wgnn_device *dev = open_device(WGNN_DEVICE_DESC(.memory_limit = 1 << 20));
    wgnn_buffer *hog = NULL;
    size_t failures = 0;
    for (uint64_t room = 0; failures == room / 1024; room += 1024) { // Each allocation fails in its turn.
        ASSERT_OK(wgnn_buffer_create(dev, (1 << 20) - room, &hog, &test_error));
        const wgnn_status st = multiply(dev);
        if (st) ASSERT_FAILS(st, WGNN_OUT_OF_MEMORY, "out of device memory");
        failures += st != WGNN_OK;
        wgnn_buffer_release(hog);
        ASSERT_OK(wgnn_device_wait(dev, &test_error));
        assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_BYTES), 0);
    }
    assert_true(failures >= 4);
    ASSERT_FAILS(wgnn_buffer_create(dev, UINT64_C(1) << 50, &hog, &test_error), WGNN_UNSUPPORTED, "limit");
    wgnn_device_close(dev);
}

static void running_out_of_host_memory_leaves_it_usable(void **state) {
    (void)state;
    wgnn_device *dev = open_device(NULL);
    int64_t n = 1;
    for (bool failed = true; failed; n++) {
        wgnn_alloc_fail_after(n);
        const wgnn_status st = multiply(dev);
        failed = wgnn_alloc_fail_after(0) == 0;
        if (st) ASSERT_FAILS(st, WGNN_OUT_OF_MEMORY, "out of host memory");
        ASSERT_OK(wgnn_device_wait(dev, &test_error));
        assert_int_equal(wgnn_device_counter(dev, WGNN_COUNTER_BYTES), 0);
    }
    assert_true(n > 20);
    ASSERT_OK(multiply(dev));
    wgnn_device_close(dev);
}

static void a_forked_child_is_refused(void **state) {
    (void)state;
    wgnn_device *dev = open_device(NULL);
    const pid_t child = fork();
    if (child == 0) {
        const wgnn_status st = wgnn_device_wait(dev, NULL);
        wgnn_device_close(dev);
        _exit((int)st);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == WGNN_INVALID);
    wgnn_device_close(dev);
}

// Returns how many operations were timed, and in *stored how many of their winners were written.
static uint64_t multiply_with(const char *cache, wgnn_tuning tuning, uint64_t *stored) {
    wgnn_device *dev = open_device(WGNN_DEVICE_DESC(.cache_dir = cache));
    ASSERT_OK(wgnn_device_set_tuning(dev, tuning, &test_error));
    for (int i = 0; i < 2; i++) ASSERT_OK(multiply(dev));
    const uint64_t tuned = wgnn_device_counter(dev, WGNN_COUNTER_TUNED);
    *stored = wgnn_device_counter(dev, WGNN_COUNTER_TUNED_STORED);
    wgnn_device_close(dev);
    return tuned;
}

static void a_damaged_or_unwritable_cache_costs_only_time(void **state) {
    (void)state;
    uint64_t stored = 0;
    assert_int_equal(multiply_with(folder, WGNN_TUNING_STORED, &stored), 0);
    assert_int_equal(multiply_with(folder, WGNN_TUNING_MEASURE, &stored), 1);
    assert_int_equal(stored, 1);
    assert_int_equal(for_cached_files("tuning/*", NULL), 1);
    assert_int_equal(multiply_with(folder, WGNN_TUNING_MEASURE, &stored), 0);
    for_cached_files("*/*", damage);
    assert_int_equal(multiply_with(folder, WGNN_TUNING_MEASURE, &stored), 1);
    assert_int_equal(multiply_with(folder, WGNN_TUNING_MEASURE, &stored), 0);
    assert_int_equal(multiply_with("/dev/null/cache", WGNN_TUNING_MEASURE, &stored), 1);
    assert_int_equal(stored, 0);
}

static int make_old(const char *path) { return utimes(path, (struct timeval[2]){{.tv_sec = 1}, {.tv_sec = 1}}); }

static bool is_cached(const wgnn_device *dev, int64_t number) {
    wgnn_key key = {0};
    wgnn_key_add_int(&key, number);
    void *contents = wgnn_cache_load(dev, "things", key, &(size_t){0});
    wgnn_free(contents);
    return contents;
}

static void store_things(const wgnn_device *dev, int64_t first, int64_t end) {
    static const char contents[8000]; // Two blocks on disk, so that 128 fill a MiB.
    for (int64_t i = first; i < end; i++) {
        wgnn_key key = {0};
        wgnn_key_add_int(&key, i);
        assert_true(wgnn_cache_store(dev, "things", key, contents, sizeof contents));
        assert_true(for_cached_files("things/[0-9a-f]*", NULL) <= 128);
    }
}

static void the_cache_keeps_to_its_limit_and_to_its_own_files(void **state) {
    (void)state;
    setenv("WGNN_CACHE_MIB", "1", 1);
    wgnn_device *dev = open_device(WGNN_DEVICE_DESC(.cache_dir = folder));
    unsetenv("WGNN_CACHE_MIB");
    char notes[128];
    snprintf(notes, sizeof notes, "%s/things/notes.txt", folder);
    assert_true(wgnn_file_replace(notes, "mine", 4));
    store_things(dev, 0, 90);
    assert_int_equal(for_cached_files("things/*", make_old), 91);
    store_things(dev, 90, 180);
    for (int64_t i = 90; i < 180; i++) assert_true(is_cached(dev, i)); // The old ones made way.
    store_things(dev, 180, 400);
    assert_true(for_cached_files("things/*", NULL) >= 96);
    assert_int_equal(access(notes, F_OK), 0);
    wgnn_device_close(dev);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adapters_are_listed_and_chosen),
        cmocka_unit_test(running_out_of_device_memory_leaves_it_usable),
        cmocka_unit_test(running_out_of_host_memory_leaves_it_usable),
        cmocka_unit_test(a_forked_child_is_refused),
        cmocka_unit_test_setup_teardown(a_damaged_or_unwritable_cache_costs_only_time, make_folder, remove_folder),
        cmocka_unit_test_setup_teardown(the_cache_keeps_to_its_limit_and_to_its_own_files, make_folder, remove_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
