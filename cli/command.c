#include "command.h"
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
    *(bool *)to = true;
    return text ? "no value" : NULL;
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

static void store(const option *opt, const char *text) {
    const char *expected = NULL;
    if (opt->parse) {
        expected = opt->parse(text, opt->to);
    } else if (!text || !(*(int *)opt->to = place_among(opt->value, text))) {
        expected = opt->value;
    }
    if (expected) usage_error("--%s is '%s', expected %s", opt->name, text, expected);
}

static void print_help(const command *cmd) {
    printf("usage: wgnn %s %s\n\n%s.\n\n", cmd->name, cmd->operands, cmd->summary);
    for (size_t table = 0; table < COUNT(cmd->options) && cmd->options[table]; table++) {
        for (const option *opt = cmd->options[table]; opt->name; opt++) {
            char letter[] = {'-', opt->letter, ',', 0}, form[64];
            snprintf(form, sizeof form, "--%s %s", opt->name, opt->value ? opt->value : "");
            printf("  %3s %-26s %s\n", opt->letter ? letter : "", form, opt->help);
        }
    }
}

// Takes "--name", "--name=value", "-x" and "-xvalue".
static const option *find_option(const command *cmd, const char *word, const char **value) {
    const bool is_long = word[1] == '-';
    const size_t length = is_long ? strcspn(word + 2, "=") : 0;
    *value = word[2 + length] ? word + 2 + length + is_long : NULL;
    for (size_t table = 0; table < COUNT(cmd->options) && cmd->options[table]; table++)
        for (const option *opt = cmd->options[table]; opt->name; opt++)
            if (is_long ? strlen(opt->name) == length && !strncmp(opt->name, word + 2, length) : opt->letter == word[1])
                return opt;
    usage_error("%s has no option '%s'", cmd->name, word);
}

words parse_arguments(const command *cmd, int argc, char **argv) {
    current = cmd;
    words operands = {(const char **)argv, 0};
    const option *open_list = NULL; // Takes bare words once the operands are all there.
    bool options_ended = false;
    for (int i = 0; i < argc; i++) {
        const char *word = argv[i], *value = NULL;
        if (options_ended || word[0] != '-' || !word[1]) {
            if (operands.count < cmd->most_operands) {
                operands.item[operands.count++] = word;
            } else if (open_list) {
                store(open_list, word);
            } else {
                usage_error("unexpected argument '%s'", word);
            }
        } else if (!strcmp(word, "--")) {
            options_ended = true;
        } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
            print_help(cmd);
            exit(0);
        } else {
            const option *opt = find_option(cmd, word, &value);
            if (!value && opt->parse != parse_flag) {
                if (++i == argc) usage_error("--%s needs a value: %s", opt->name, opt->value);
                value = argv[i];
            }
            store(opt, value);
            open_list = opt->parse == parse_words ? opt : NULL;
        }
    }
    if (operands.count < cmd->least_operands) usage_error("%s needs %s", cmd->name, cmd->operands);
    return operands;
}
