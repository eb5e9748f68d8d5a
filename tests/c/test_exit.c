// The guard between a forked child's exit and a driver's exit handler.
#include "base/platform.h"
#include "support/harness.h"
#include <stdio.h>
#include <stdlib.h>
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

static void fork_and_exit(void) {
    const pid_t child = fork();
    if (child == 0) {
        FILE *stream = fdopen(channel[1], "w");
        if (stream) fputs("B", stream); // It stays in the buffer.
        exit(STATUS);
    }
    say(ends_with_status(child) ? "." : "!");
}

// Runs a script in a new process, which then exits, and checks what it and its children said.
static void check(const char *script, const char *expected) {
    assert_int_equal(pipe(channel), 0);
    fflush(NULL);
    const pid_t process = fork();
    if (process == 0) {
        for (; *script; script++) {
            if (*script == 'd') atexit(driver_handler);
            if (*script == 'l') atexit(later_handler);
            if (*script == '(' && !wgnn_exit_guard_begin()) say("!");
            if (*script == ')') wgnn_exit_guard_end();
            if (*script == 'f') fork_and_exit();
        }
        exit(STATUS);
    }
    close(channel[1]);
    assert_true(ends_with_status(process));
    char said[32] = "";
    assert_true(read(channel[0], said, sizeof said - 1) > 0);
    close(channel[0]);
    assert_string_equal(said, expected);
}

static void a_child_skips_the_earlier_handlers_and_its_parent_does_not(void **state) {
    (void)state;
    check("d(f", "B.D");
    check("d(lf", "LB.LD");
}

static void the_guard_lasts_until_the_last_end(void **state) {
    (void)state;
    check("d(()f)f", "B.D.D");
}

static void a_driver_that_is_loaded_again_is_guarded_again(void **state) {
    (void)state;
    check("()d(f", "B.D");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_skips_the_earlier_handlers_and_its_parent_does_not),
        cmocka_unit_test(the_guard_lasts_until_the_last_end),
        cmocka_unit_test(a_driver_that_is_loaded_again_is_guarded_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
