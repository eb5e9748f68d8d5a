// The guard between a forked child's exit and a driver's exit handler.
#include "base/platform.h"
#include "support/harness.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS = 7 };
static int channel[2];

static void say(const char *letter) {
    if (write(channel[1], letter, 1) != 1) _exit(1);
}

// It ends the process, so that the sanitizer does not look for leaks in a copy of cmocka.
static void driver_handler(void) {
    say("D");
    _exit(STATUS);
}

static void later_handler(void) { say("L"); }

static bool ends_with_status(pid_t process) {
    int status = 0;
    return waitpid(process, &status, 0) == process && WIFEXITED(status) && WEXITSTATUS(status) == STATUS;
}

static void keep_locked(void *stream) { flockfile(stream); }

// With `reading`, another thread has the lock of the child's input, as one that waits for a line would.
static void fork_and_exit(bool reading) {
    const pid_t child = fork();
    if (child == 0) {
        FILE *stream = fdopen(channel[1], "w");
        if (stream) fputs("B", stream); // It stays in the buffer.
        if (reading) wgnn_thread_join(wgnn_thread_start(keep_locked, stdin));
        alarm(reading ? 3 : 60);
        exit(STATUS);
    }
    say(ends_with_status(child) ? "." : "!");
}

static wgnn_device *open_and_name_driver(void) {
    wgnn_device *dev = NULL;
    if (wgnn_device_open(NULL, &dev, NULL)) _exit(1);
    say(strstr(wgnn_device_adapter(dev)->driver, "NVIDIA") ? "n" : "o");
    return dev;
}

// Runs a script in a new process, which then exits. Gives what it and its children said: D and L from the two
// handlers, B from a child's buffer, and for each child a dot if it ended with its status.
static const char *perform(const char *script) {
    assert_int_equal(pipe(channel), 0);
    fflush(NULL);
    const pid_t process = fork();
    if (process == 0) {
        for (wgnn_device *dev = NULL; *script; script++) {
            if (*script == 'd') atexit(driver_handler);
            if (*script == 'l') atexit(later_handler);
            if (*script == 'g' && !wgnn_guard_exit()) say("!");
            if (*script == '[') dev = open_and_name_driver();
            if (*script == ']') wgnn_device_close(dev);
            if (*script == 'f' || *script == 'r') fork_and_exit(*script == 'r');
        }
        exit(STATUS);
    }
    close(channel[1]);
    assert_true(ends_with_status(process));
    static char said[64];
    memset(said, 0, sizeof said);
    assert_true(read(channel[0], said, sizeof said - 1) > 0);
    close(channel[0]);
    return said;
}

static void a_child_skips_the_earlier_handlers_and_its_parent_does_not(void **state) {
    (void)state;
    assert_string_equal(perform("dgf"), "B.D");
    assert_string_equal(perform("dglf"), "LB.LD");
}

static void a_second_guard_covers_the_handlers_since_the_first(void **state) {
    (void)state;
    assert_string_equal(perform("gdgf"), "B.D");
}

// Some versions of glibc wait for the reader in any case.
static void a_reader_holds_up_a_child_no_more_than_without_the_guard(void **state) {
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip(); // The unguarded child would reach the search for leaks.
#endif
    const bool ends = strchr(perform("r"), '.');
    assert_int_equal(strchr(perform("dgr"), '.') != NULL, ends);
}

static void only_the_driver_of_nvidia_is_guarded(void **state) {
    (void)state;
    if (getenv("VK_INSTANCE_LAYERS")) skip(); // At exit the validation layer joins its lost thread.
    const char *said = perform("d[f]f");
    assert_string_equal(said, said[0] == 'n' ? "nB.B.D" : "oD.D.D");
}

// NVIDIA's driver would not start again if it were unloaded each time.
static void a_process_can_open_its_only_device_again_and_again(void **state) {
    (void)state;
    enum { TIMES = 48 };
    char script[2 * TIMES + 1] = {0};
    for (int i = 0; i < 2 * TIMES; i++) script[i] = "[]"[i % 2];
    assert_int_equal(strlen(perform(script)), TIMES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_skips_the_earlier_handlers_and_its_parent_does_not),
        cmocka_unit_test(a_second_guard_covers_the_handlers_since_the_first),
        cmocka_unit_test(a_reader_holds_up_a_child_no_more_than_without_the_guard),
        cmocka_unit_test(only_the_driver_of_nvidia_is_guarded),
        cmocka_unit_test(a_process_can_open_its_only_device_again_and_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
