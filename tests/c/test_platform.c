// The calls that each operating system's file supplies.
#include "base/platform.h"
#include "support/harness.h"
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

// Beyond ASCII and the basic plane, and in all longer than Windows' 260 characters.
#define NAME "caf\xc3\xa9 \xe6\xa8\xa1\xe5\x9e\x8b \xf0\x9f\x99\x82"
#define LONG                                                                                                           \
    NAME " 0123456789012345678901234567890123456789012345678901234567890123456789012345678901234567890123456789"
#define FOLDER "build/platform-test/" LONG "/" LONG "/" LONG

static char path[512];

static void note_size(void *size, const wgnn_file_info *file) {
    if (strcmp(file->name, path + wgnn_folder_length(path)) == 0) *(uint64_t *)size = file->size;
}

static void files_have_any_name_and_are_replaced_whole(void **state) {
    (void)state;
    snprintf(path, sizeof path, FOLDER "/" NAME "%d", (int)wgnn_process_id());
    assert_true(wgnn_file_replace(path, "the first", 9));
    assert_true(wgnn_file_replace(path, "a\r\n\x1a", 5));
    wgnn_file file;
    ASSERT_OK(wgnn_file_read(path, &file, &test_error));
    assert_int_equal(file.size, 5);
    assert_memory_equal(file.data, "a\r\n\x1a", 5);
    wgnn_file_free(&file);
    uint64_t size = 0;
    wgnn_folder_visit(FOLDER, note_size, &size);
    assert_int_equal(size, 5);

    assert_false(wgnn_path_escapes(path, FOLDER "/model.onnx"));
    assert_false(wgnn_path_escapes(path, "model.onnx"));
    assert_true(wgnn_path_escapes("build/platform-test", path));
    ASSERT_FAILS(wgnn_file_read(FOLDER, &file, &test_error), WGNN_IO, "is a folder");
    wgnn_file_remove(path);
    ASSERT_FAILS(wgnn_file_read(path, &file, &test_error), WGNN_IO, "cannot open");
}

static void variables_are_read_as_they_are_now(void **state) {
    (void)state;
    assert_null(wgnn_getenv("WGNN_TEST_VARIABLE"));
    setenv("WGNN_TEST_VARIABLE", "set", 1);
    const char *value = wgnn_getenv("WGNN_TEST_VARIABLE");
    assert_non_null(wgnn_getenv("PATH"));
    assert_string_equal(value, "set");
}

typedef struct meeting {
    wgnn_monitor *monitor;
    bool arrived;
} meeting;

static void arrive(void *context) {
    meeting *m = context;
    wgnn_sleep(0.002);
    wgnn_monitor_enter(m->monitor);
    m->arrived = true;
    wgnn_monitor_announce(m->monitor);
    wgnn_monitor_leave(m->monitor);
}

static void add_index(void *total, size_t index) { atomic_fetch_add((atomic_size_t *)total, index); }

static void threads_meet_and_share_work(void **state) {
    (void)state;
    meeting m = {wgnn_monitor_create()};
    const double start = wgnn_seconds();
    wgnn_thread *thread = wgnn_thread_start(arrive, &m);
    assert_non_null(thread);
    wgnn_monitor_enter(m.monitor);
    while (!m.arrived) wgnn_monitor_wait(m.monitor);
    wgnn_monitor_leave(m.monitor);
    wgnn_thread_join(thread);
    wgnn_monitor_free(m.monitor);
    assert_true(wgnn_seconds() > start);
    atomic_size_t total = 0;
    wgnn_parallel(1000, add_index, &total);
    assert_int_equal(total, 499500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_have_any_name_and_are_replaced_whole),
        cmocka_unit_test(variables_are_read_as_they_are_now),
        cmocka_unit_test(threads_meet_and_share_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
