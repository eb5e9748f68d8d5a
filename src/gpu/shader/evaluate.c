#include "gpu/shader/evaluate.h"
#include "base/shape.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef wgnn_template_value value;

typedef struct parser {
    const wgnn_template_scope *scope;
    wgnn_token token;
    int skipping; // Inside a branch that is not taken, where an unknown name or a zero divisor is no fault.
    wgnn_status status;
    wgnn_error *err;
} parser;

static value number(int64_t n) { return (value){.number = n}; }
static value text(const char *at, size_t length) { return (value){at, length, length > 0}; }

static value complain(parser *p, const char *what) {
    if (!p->status) p->status = wgnn_fail(p->err, WGNN_INTERNAL, "%s at '%.40s'", what, p->token.at);
    return number(0);
}

static bool take(parser *p, const char *symbols) {
    const size_t length = strlen(symbols);
    if (p->token.kind != WGNN_TOKEN_SYMBOL || strncmp(p->token.at, symbols, length) != 0) return false;
    p->token.length = length;
    p->token = wgnn_token_after(p->token);
    return true;
}

static void expect(parser *p, const char *symbol) {
    if (!take(p, symbol)) complain(p, "a bracket, comma or colon is missing");
}

static value look_up(parser *p) {
    const wgnn_token name = p->token;
    for (size_t i = p->scope->variables.count; i-- > 0;) {
        const wgnn_template_variable *v = &p->scope->variables.at[i];
        if (v->name.length == name.length && memcmp(v->name.at, name.at, name.length) == 0) return v->value;
    }
    char whole[64];
    snprintf(whole, sizeof whole, "%.*s", (int)name.length, name.at);
    const wgnn_launch_value *v = wgnn_launch_find(p->scope->launch, WGNN_VALUE_DEFINE, whole);
    if (v) return v->text ? text(v->text, strlen(v->text)) : number(v->number);
    return p->skipping ? number(0) : complain(p, "unknown name");
}

static value conditional(parser *p);

static value call(parser *p, wgnn_token name) {
    const int64_t a = conditional(p).number;
    expect(p, ",");
    const int64_t b = conditional(p).number;
    expect(p, ")");
    if (wgnn_token_is(name, "min")) return number(wgnn_min(a, b));
    if (wgnn_token_is(name, "max")) return number(wgnn_max(a, b));
    if (wgnn_token_is(name, "ceil_div") && b > 0) return number(wgnn_ceil_div(a, b));
    return p->skipping ? number(0) : complain(p, "unknown function or zero divisor");
}

static value operand(parser *p) {
    if (take(p, "-")) return number(-operand(p).number);
    if (take(p, "!")) return number(!operand(p).number);
    if (take(p, "(")) {
        const value inner = conditional(p);
        expect(p, ")");
        return inner;
    }
    const wgnn_token first = p->token;
    const bool is_call = first.kind == WGNN_TOKEN_WORD && first.at[first.length] == '(';
    value v = number(0);
    if (first.kind == WGNN_TOKEN_NUMBER) {
        v = number(strtoll(first.at, NULL, 10));
    } else if (*first.at == '"' && strchr(first.at + 1, '"')) {
        v = text(first.at + 1, strcspn(first.at + 1, "\""));
        p->token.length = v.length + 2;
    } else if (first.kind != WGNN_TOKEN_WORD) {
        return complain(p, "a value is missing");
    } else if (!is_call) {
        v = look_up(p);
    }
    p->token = wgnn_token_after(p->token);
    return is_call && take(p, "(") ? call(p, first) : v;
}

static bool equal(value a, value b) {
    if (a.text && b.text) return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
    return !a.text && !b.text && a.number == b.number;
}

static value apply(parser *p, const char *op, value left, value right) {
    const int64_t a = left.number, b = right.number;
    switch (op[0]) {
    case '|': return number(a || b);
    case '&': return number(a && b);
    case '=': return number(equal(left, right));
    case '!': return number(!equal(left, right));
    case '<': return number(op[1] ? a <= b : a < b);
    case '>': return number(op[1] ? a >= b : a > b);
    case '+': return number(a + b);
    case '-': return number(a - b);
    case '*': return number(a * b);
    default:
        if (b) return number(op[0] == '/' ? a / b : a % b);
        return p->skipping ? number(0) : complain(p, "division by zero");
    }
}

// Parses the operators that bind at least as tightly as `level`.
static value binary(parser *p, int level) {
    static const struct {
        const char *symbol;
        int level;
    } operators[] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<=", 4}, {">=", 4}, {"<", 4},
                     {">", 4},  {"+", 5},  {"-", 5},  {"*", 6},  {"/", 6},  {"%", 6}};
    value left = operand(p);
    for (size_t i = 0; i < WGNN_COUNT(operators) && !p->status;) {
        const char *op = operators[i].symbol;
        if (operators[i].level < level || !take(p, op)) {
            i++;
            continue;
        }
        const int decided = (op[0] == '|' && left.number) || (op[0] == '&' && !left.number);
        p->skipping += decided;
        const value right = binary(p, operators[i].level + 1);
        p->skipping -= decided;
        left = apply(p, op, left, right);
        i = 0;
    }
    return left;
}

static value branch(parser *p, bool taken) {
    p->skipping += !taken;
    const value v = conditional(p);
    p->skipping -= !taken;
    return v;
}

static value conditional(parser *p) {
    const value condition = binary(p, 1);
    if (!take(p, "?")) return condition;
    const value yes = branch(p, condition.number != 0);
    expect(p, ":");
    const value no = branch(p, condition.number == 0);
    return condition.number ? yes : no;
}

wgnn_status wgnn_template_evaluate(const wgnn_template_scope *scope, wgnn_token *token, wgnn_template_value *out,
                                   wgnn_error *err) {
    parser p = {.scope = scope, .token = *token, .err = err};
    *out = conditional(&p);
    *token = p.token;
    return p.status;
}
