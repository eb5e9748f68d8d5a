// A command is a row: its name, its options and the function that runs it. main.c lists the rows.
#ifndef WGNN_CLI_COMMAND_H
#define WGNN_CLI_COMMAND_H

#include "report.h"

typedef struct words {
    const char **item;
    size_t count;
} words;

// Stores the value of an option. Returns NULL, or what was expected instead of this text.
typedef const char *option_parser(const char *text, void *to);
option_parser parse_flag;   // bool; the option takes no value.
option_parser parse_text;   // const char *.
option_parser parse_words;  // words; the option may be repeated, or followed by several values.
option_parser parse_count;  // uint32_t, at least 1.
option_parser parse_number; // double, at least 0; "1/255" is allowed.

// Reads a finite number or a fraction, and returns what follows it; NULL if there is none.
const char *read_number(const char *text, double *out);

typedef struct command_option {
    const char *name;
    const char *value;    // As help shows it.
    option_parser *parse; // NULL: value lists choices ("a|b"), and the int at to becomes 1 for a, 2 for b.
    void *to;
    const char *help;
    char letter;
} command_option;

typedef struct command {
    const char *name;
    const char *operands; // As help shows them.
    const char *summary;
    size_t least_operands, most_operands;
    // With any number of operands: whether a word that follows a list of values is an operand, and so ends the list.
    bool (*is_operand)(const char *word);
    const command_option *options[6]; // Tables that end in {0}.
    wgnn_status (*run)(words operands, wgnn_error *err);
} command;

extern const command devices_command, info_command, run_command, test_command, bench_command, sheaf_command,
    tune_command, check_command, selftest_command;

// Stores the options and returns the operands, which reuse argv. argv[0] is the command's name. Exits on wrong usage,
// and after --help.
words parse_arguments(const command *cmd, int argc, char **argv);
_Noreturn void usage_error(const char *format, ...) PRINTF_LIKE(1);

#endif
