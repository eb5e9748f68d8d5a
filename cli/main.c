// Picks a command and turns its result into the exit status: 0 success, 1 failure, 2 wrong usage.
#include "command.h"
#include "system.h"
#include <string.h>

static const command *const commands[] = {&devices_command, &info_command,  &run_command,
                                          &test_command,    &bench_command, &sheaf_command,
                                          &tune_command,    &check_command, &selftest_command};

static void print_commands(FILE *to) {
    fputs("usage: wgnn COMMAND [OPTION...]\n\nRuns neural networks on any GPU.\n\n", to);
    for (size_t i = 0; i < COUNT(commands); i++) fprintf(to, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'wgnn COMMAND --help' lists a command's options, and 'wgnn --version' gives the version.\n", to);
}

static const command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(name, commands[i]->name)) return commands[i];
    usage_error("there is no command '%s'", name);
}

int main(int argc, char **argv) {
    system_start();
    if (argc < 2) {
        print_commands(stderr);
        return 2;
    }
    wgnn_error err = {0};
    wgnn_status st = WGNN_OK;
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_commands(stdout);
    } else if (!strcmp(argv[1], "--version")) {
        printf("wgnn %s\n", wgnn_version());
    } else {
        const command *cmd = find_command(argv[1]);
        st = cmd->run(parse_arguments(cmd, argc - 1, argv + 1), &err);
    }
    if (!st && (fflush(stdout) || ferror(stdout))) st = FAIL(&err, WGNN_IO, "cannot write to standard output");
    if (st) {
        print_line(stderr, "wgnn: %s", err.message);
        return 1;
    }
    print_notes();
    return 0;
}
