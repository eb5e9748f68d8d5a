#include "gpu/shader/template.h"
#include "gpu/shader/declare.h"
#include "gpu/shader/evaluate.h"
#include "gpu/shader/prune.h"
#include "gpu/sources.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { DEEPEST = 40 }; // Of blocks and includes together.

typedef struct expander {
    wgnn_template_scope scope;
    wgnn_declarations declarations;
    wgnn_text body;
    wgnn_arena arena;                 // Directives after substitution: variables point into them.
    WGNN_LIST(const char *) included; // The files that were included without arguments.
    int depth;
    bool located; // The error names its line already.
    wgnn_error *err;
} expander;

const char *wgnn_source_find(const char *path, const char *extension) {
    const size_t length = strlen(path);
    for (size_t i = 0; i < wgnn_source_count; i++)
        if (strncmp(wgnn_sources[i].path, path, length) == 0 && strcmp(wgnn_sources[i].path + length, extension) == 0)
            return wgnn_sources[i].text;
    return NULL;
}

static const char *end_of_line(const char *line) { return line + strcspn(line, "\n"); }

static const char *next_line(const char *line) {
    const char *end = end_of_line(line);
    return *end ? end + 1 : end;
}

// The word after a line's leading '#'; a token of kind END if the line is no directive.
static wgnn_token directive_of(const char *line) {
    line += strspn(line, " ");
    return wgnn_token_first(*line == '#' ? line + 1 : "");
}

static bool opens_block(wgnn_token directive) {
    return wgnn_token_is(directive, "if") || wgnn_token_is(directive, "for");
}

// The line with the #elif, #else or #end that closes the branch which starts at `line`.
static const char *end_of_branch(const char *line) {
    for (int depth = 0; *line; line = next_line(line)) {
        const wgnn_token d = directive_of(line);
        if (opens_block(d)) depth++;
        if (wgnn_token_is(d, "end") && depth-- == 0) break;
        if (depth == 0 && (wgnn_token_is(d, "elif") || wgnn_token_is(d, "else"))) break;
    }
    return line;
}

static wgnn_status evaluate_all(expander *x, wgnn_token first, wgnn_template_value *out) {
    WGNN_TRY(wgnn_template_evaluate(&x->scope, &first, out, x->err));
    return first.kind ? wgnn_fail(x->err, WGNN_INTERNAL, "stray '%s'", first.at) : WGNN_OK;
}

// Appends the text from `at` to `end`, with each ${expression} replaced by its value, the innermost first.
static wgnn_status substitute(expander *x, const char *at, const char *end, wgnn_text *out) {
    size_t open[8]; // Where in `out` the unfinished expressions start.
    size_t depth = 0;
    for (const char *c = at; c < end; c++) {
        const bool opens = c[0] == '$' && c[1] == '{' && depth < WGNN_COUNT(open), closes = *c == '}' && depth;
        if (!opens && !closes) continue;
        wgnn_text_append(out, at, (size_t)(c - at));
        at = c + 1 + opens;
        if (opens) {
            open[depth++] = out->length;
            continue;
        }
        if (out->failed) return wgnn_fail_memory(x->err);
        wgnn_template_value v;
        WGNN_TRY(evaluate_all(x, wgnn_token_first(out->data + open[--depth]), &v));
        char value[512]; // The value may be a piece of the expression that it replaces.
        const int length = v.text ? snprintf(value, sizeof value, "%.*s", (int)v.length, v.text)
                                  : snprintf(value, sizeof value, "%" PRId64, v.number);
        if (length >= (int)sizeof value) return wgnn_fail(x->err, WGNN_INTERNAL, "a value is too long");
        out->length = open[depth];
        wgnn_text_add(out, value);
    }
    if (depth) return wgnn_fail(x->err, WGNN_INTERNAL, "an expression is not closed");
    wgnn_text_append(out, at, (size_t)(end - at));
    return out->failed ? wgnn_fail_memory(x->err) : WGNN_OK;
}

// Gives the directive's first word, in a copy of its line that has been substituted and terminated.
static wgnn_status read_directive(expander *x, const char *line, wgnn_token *directive) {
    wgnn_text text = {0};
    const wgnn_status st = substitute(x, line, end_of_line(line), &text);
    const char *copy = st ? NULL : wgnn_arena_string(&x->arena, text.data, text.length);
    wgnn_text_free(&text);
    if (!copy) return st ? st : wgnn_fail_memory(x->err);
    *directive = directive_of(copy);
    return WGNN_OK;
}

// Reads "NAME = expression" any number of times, with commas between them.
static wgnn_status bind_variables(expander *x, wgnn_token t) {
    while (t.kind) {
        wgnn_template_variable v = {.name = t};
        t = wgnn_token_after(t);
        if (v.name.kind != WGNN_TOKEN_WORD || !wgnn_token_is(t, "="))
            return wgnn_fail(x->err, WGNN_INTERNAL, "expected NAME = value");
        t = wgnn_token_after(t);
        WGNN_TRY(wgnn_template_evaluate(&x->scope, &t, &v.value, x->err));
        if (!WGNN_LIST_PUSH(x->scope.variables, v)) return wgnn_fail_memory(x->err);
        if (wgnn_token_is(t, ",")) t = wgnn_token_after(t);
    }
    return WGNN_OK;
}

static wgnn_status expand_lines(expander *x, const char *line, const char *end);

static wgnn_status include(expander *x, const char *path, wgnn_token arguments) {
    const char *text = wgnn_source_find(path, ".wgsl");
    if (!text) return wgnn_fail(x->err, WGNN_INTERNAL, "there is no shader '%s'", path);
    if (!arguments.kind) {
        for (size_t i = 0; i < x->included.count; i++)
            if (x->included.at[i] == text) return WGNN_OK;
        if (!WGNN_LIST_PUSH(x->included, text)) return wgnn_fail_memory(x->err);
    }
    const size_t outer = x->scope.variables.count;
    WGNN_TRY(bind_variables(x, arguments));
    WGNN_TRY(expand_lines(x, text, text + strlen(text)));
    x->scope.variables.count = outer;
    return WGNN_OK;
}

static wgnn_status expand_include(expander *x, wgnn_token first) {
    first.length = strcspn(first.at, " ");
    const char *path = wgnn_arena_string(&x->arena, first.at, first.length);
    return path ? include(x, path, wgnn_token_after(first)) : wgnn_fail_memory(x->err);
}

// These two move *line from the directive that opens the block to its #end.
static wgnn_status expand_for(expander *x, wgnn_token name, const char **line) {
    wgnn_template_value from, to;
    wgnn_token t = wgnn_token_after(wgnn_token_after(name));
    WGNN_TRY(wgnn_template_evaluate(&x->scope, &t, &from, x->err));
    if (strncmp(t.at, "..", 2) != 0) return wgnn_fail(x->err, WGNN_INTERNAL, "expected #for NAME in FROM..TO");
    WGNN_TRY(evaluate_all(x, wgnn_token_first(t.at + 2), &to));
    const char *body = next_line(*line), *end = end_of_branch(body);
    if (!*end) return wgnn_fail(x->err, WGNN_INTERNAL, "#end is missing");
    const size_t outer = x->scope.variables.count;
    for (int64_t i = from.number; i < to.number; i++) {
        if (!WGNN_LIST_PUSH(x->scope.variables, (wgnn_template_variable){name, {.number = i}}))
            return wgnn_fail_memory(x->err);
        WGNN_TRY(expand_lines(x, body, end));
        x->scope.variables.count = outer;
    }
    *line = end;
    return WGNN_OK;
}

static wgnn_status expand_if(expander *x, const char **line) {
    for (bool taken = false; !wgnn_token_is(directive_of(*line), "end");) {
        const char *body = next_line(*line), *end = end_of_branch(body);
        if (!*end) return wgnn_fail(x->err, WGNN_INTERNAL, "#end is missing");
        wgnn_template_value condition = {.number = !taken};
        if (!taken && !wgnn_token_is(directive_of(*line), "else")) {
            wgnn_token directive;
            WGNN_TRY(read_directive(x, *line, &directive));
            WGNN_TRY(evaluate_all(x, wgnn_token_after(directive), &condition));
        }
        if (condition.number) WGNN_TRY(expand_lines(x, body, end));
        taken |= condition.number != 0;
        *line = end;
    }
    return WGNN_OK;
}

static wgnn_status expand_line(expander *x, const char **line) {
    wgnn_token directive = directive_of(*line);
    if (!directive.kind) {
        const char *first = *line + strspn(*line, " ");
        const bool says_nothing = *first == '\n' || strncmp(first, "//", 2) == 0;
        return says_nothing ? WGNN_OK : substitute(x, *line, next_line(*line), &x->body);
    }
    if (wgnn_token_is(directive, "if")) return expand_if(x, line);
    WGNN_TRY(read_directive(x, *line, &directive));
    const wgnn_token first = wgnn_token_after(directive);
    if (wgnn_token_is(directive, "for")) return expand_for(x, first, line);
    if (wgnn_token_is(directive, "let")) return bind_variables(x, first);
    if (wgnn_token_is(directive, "include")) return expand_include(x, first);
    return wgnn_declare(&x->declarations, directive, x->err);
}

static wgnn_status expand_lines(expander *x, const char *line, const char *end) {
    if (++x->depth > DEEPEST) return wgnn_fail(x->err, WGNN_INTERNAL, "blocks nest too deeply");
    for (; line < end; line = next_line(line)) {
        const wgnn_status st = expand_line(x, &line);
        if (st == WGNN_INTERNAL && !x->located) wgnn_error_prefix(x->err, "in '%.*s'", (int)strcspn(line, "\n"), line);
        x->located = st != WGNN_OK;
        if (st) return st;
    }
    x->depth--;
    return WGNN_OK;
}

static bool is_watched(const wgnn_shader *shader) {
    for (size_t i = 0; i < shader->buffer_count; i++)
        if (strcmp(shader->buffers[i].name, "watch") == 0) return true;
    return false;
}

wgnn_status wgnn_shader_expand(const wgnn_launch *l, uint32_t writable, wgnn_shader *out, wgnn_error *err) {
    expander x = {.scope = {.launch = l}, .declarations = {out, writable, &x.body}, .err = err};
    const char *slash = strrchr(l->shader, '/');
    snprintf(out->name, sizeof out->name, "%s", slash ? slash + 1 : l->shader);
    wgnn_status st = include(&x, "gpu/shader/prelude", wgnn_token_first(""));
    if (!st) st = include(&x, l->shader, wgnn_token_first(""));
    if (!st) st = include(&x, "gpu/shader/entry", wgnn_token_first(is_watched(out) ? "WATCHED = 1" : "WATCHED = 0"));
    if (!st) wgnn_declarations_finish(&x.declarations);
    if (!st) st = x.body.failed ? wgnn_fail_memory(err) : wgnn_shader_prune(x.body.data, out, err);
    if (!st) wgnn_key_add(&out->key, out->source.data, out->source.length);
    if (st == WGNN_INTERNAL) wgnn_error_prefix(err, "shader %s", l->shader);
    wgnn_text_free(&x.body);
    wgnn_arena_free(&x.arena);
    wgnn_free(x.scope.variables.at);
    wgnn_free((void *)x.included.at);
    return st;
}

void wgnn_shader_free(wgnn_shader *shader) {
    wgnn_text_free(&shader->source);
    wgnn_free(shader->params.at);
}
