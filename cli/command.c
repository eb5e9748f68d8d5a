#include "command.h"
#include <assert.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const command *current;

void usage_error(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_line(stderr, "wgnn: %s (see 'wgnn %s%s--help')", message, current ? current->name : "", current ? " " : "");
    exit(2);
}

const char *parse_flag(const char *text, void *to) {
    (void)text;
    *(bool *)to = true;
    return NULL;
}

const char *parse_text(const char *text, void *to) {
    *(const char **)to = text;
    return *text ? NULL : "a value";
}

const char *parse_words(const char *text, void *to) {
    words *list = to;
    const char **grown = realloc(list->item, (list->count + 1) * sizeof *grown);
    if (!grown) return "fewer values";
    list->item = grown;
    return parse_text(text, &list->item[list->count++]);
}

const char *parse_count(const char *text, void *to) {
    char *end;
    const long count = strtol(text, &end, 10);
    *(uint32_t *)to = (uint32_t)count;
    return *end || count < 1 || count > 10000000 ? "a whole number from 1 to 10000000" : NULL;
}

const char *read_number(const char *text, double *out) {
    char *end;
    *out = strtod(text, &end);
    if (end != text && *end == '/') *out /= strtod(end + 1, &end);
    return end != text && isfinite(*out) ? end : NULL;
}

const char *parse_number(const char *text, void *to) {
    const char *end = read_number(text, to);
    return !end || *end || *(double *)to < 0 ? "a number that is not negative" : NULL;
}

static int place_among(const char *values, const char *text) {
    for (int place = 1; *values; place++) {
        const size_t length = strcspn(values, "|");
        if (strlen(text) == length && !strncmp(values, text, length)) return place;
        values += length + (values[length] == '|');
    }
    return 0;
}

static void store(const command_option *opt, const char *text) {
    const char *expected = NULL;
    if (opt->parse) {
        expected = opt->parse(text, opt->to);
    } else if (!(*(int *)opt->to = place_among(opt->value, text))) {
        expected = opt->value;
    }
    if (expected) usage_error("--%s is '%s', expected %s", opt->name, text, expected);
}

static void print_help(const command *cmd) {
    printf("usage: wgnn %s %s\n\n%s.\n\n", cmd->name, cmd->operands, cmd->summary);
    for (size_t table = 0; table < COUNT(cmd->options) && cmd->options[table]; table++) {
        for (const command_option *opt = cmd->options[table]; opt->name; opt++) {
            char letter[] = {'-', opt->letter, ',', 0}, form[64];
            snprintf(form, sizeof form, "--%s %s", opt->name, opt->value ? opt->value : "");
            printf("  %3s %-26s %s\n", opt->letter ? letter : "", form, opt->help);
        }
    }
}

// getopt_long's codes for a bare word, and for an option with no letter: FIRST_OPTION plus its index.
enum { BARE_WORD = 1, FIRST_OPTION = 256, MOST_OPTIONS = 64 };

// A command's options in the forms that getopt_long takes.
typedef struct option_table {
    const command_option *rows[MOST_OPTIONS];
    struct option long_forms[MOST_OPTIONS + 2];
    char letters[2 * MOST_OPTIONS + 4];
    size_t count;
} option_table;

static void build_table(const command *cmd, option_table *out) {
    *out = (option_table){.letters = "-:h"}; // Bare words come in their places, and we word the errors.
    for (size_t table = 0; table < COUNT(cmd->options) && cmd->options[table]; table++) {
        for (const command_option *opt = cmd->options[table]; opt->name; opt++) {
            assert(out->count < MOST_OPTIONS);
            const bool is_flag = opt->parse == parse_flag;
            out->long_forms[out->count] = (struct option){.name = opt->name,
                                                          .has_arg = is_flag ? no_argument : required_argument,
                                                          .val = FIRST_OPTION + (int)out->count};
            out->rows[out->count++] = opt;
            char *end = strchr(out->letters, '\0');
            if (opt->letter) snprintf(end, 3, is_flag ? "%c" : "%c:", opt->letter);
        }
    }
    out->long_forms[out->count] = (struct option){.name = "help", .val = 'h'};
}

static const command_option *option_of(const option_table *table, int code) {
    if (code >= FIRST_OPTION) return table->rows[code - FIRST_OPTION];
    for (size_t i = 0; code && i < table->count; i++)
        if (table->rows[i]->letter == code) return table->rows[i];
    return NULL;
}

static _Noreturn void refuse_option(const option_table *table, int code, const char *word) {
    const command_option *opt = option_of(table, optopt);
    if (opt && code == ':') usage_error("--%s needs a value: %s", opt->name, opt->value);
    if (opt) usage_error("--%s is '%s', expected no value", opt->name, strchr(word, '=') + 1);
    usage_error("%s has no option '%s'", current->name, word);
}

typedef struct argument {
    const command_option *option; // NULL: an operand.
    const char *text;
    bool continues_list; // A bare word after an option that takes several values.
} argument;

// Fills `out`, which has room for argc, and returns the count.
static size_t scan(const command *cmd, int argc, char **argv, argument *out) {
    option_table table;
    build_table(cmd, &table);
    const command_option *open_list = NULL;
    size_t count = 0;
    for (;;) {
        const char *word = argv[optind];
        const int code = getopt_long(argc, argv, table.letters, table.long_forms, NULL);
        if (code == -1) break;
        if (code == '?' || code == ':') refuse_option(&table, code, word);
        if (code == 'h') {
            print_help(cmd);
            exit(0);
        }
        if (code == BARE_WORD) {
            if (cmd->is_operand && cmd->is_operand(optarg)) open_list = NULL;
            out[count++] = (argument){.option = open_list, .text = optarg, .continues_list = open_list != NULL};
        } else {
            const command_option *opt = option_of(&table, code);
            out[count++] = (argument){.option = opt, .text = optarg};
            open_list = opt->parse == parse_words ? opt : NULL;
        }
    }
    while (optind < argc) out[count++] = (argument){.text = argv[optind++]}; // Those after "--".
    return count;
}

// In "-i a.npy b.npy model.onnx" the list has swallowed the operand, which is its last word.
static void reclaim_operand(argument *arguments, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!arguments[i].option) return;
    for (size_t i = 0; i < count; i++) {
        const bool is_last_word = i + 1 == count || !arguments[i + 1].continues_list;
        if (arguments[i].continues_list && is_last_word) {
            arguments[i].option = NULL;
            return;
        }
    }
}

words parse_arguments(const command *cmd, int argc, char **argv) {
    current = cmd;
    argument *arguments = calloc((size_t)argc, sizeof *arguments);
    if (!arguments) usage_error("there are too many arguments");
    const size_t count = scan(cmd, argc, argv, arguments);
    if (cmd->least_operands && !cmd->is_operand) reclaim_operand(arguments, count);
    words operands = {.item = (const char **)argv};
    for (const argument *arg = arguments; arg < arguments + count; arg++) {
        if (arg->option) {
            store(arg->option, arg->text);
        } else if (operands.count < cmd->most_operands) {
            operands.item[operands.count++] = arg->text;
        } else {
            usage_error("unexpected argument '%s'", arg->text);
        }
    }
    free(arguments);
    if (operands.count < cmd->least_operands) usage_error("%s needs %s", cmd->name, cmd->operands);
    return operands;
}
