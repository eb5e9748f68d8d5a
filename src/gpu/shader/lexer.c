#include "gpu/shader/lexer.h"
#include <string.h>

// Not <ctype.h>, whose answers follow the application's locale.
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

static const char *end_of_number(const char *c) {
    const bool hex = c[0] == '0' && c[1] == 'x';
    for (c++;; c++) {
        const bool exponent_sign = !hex && (*c == '-' || *c == '+') && c[-1] == 'e';
        const bool point = *c == '.' && c[1] != '.'; // Two make a range in a template.
        if (!is_digit(*c) && !is_letter(*c) && !point && !exponent_sign) return c;
    }
}

wgnn_token wgnn_token_after(wgnn_token token) {
    const char *c = token.at + token.length;
    for (;; c++) {
        if (c[0] == '/' && c[1] == '/') c += strcspn(c, "\n");
        if (*c == '\n') token.line++;
        if (*c != ' ' && *c != '\n' && *c != '\t' && *c != '\r') break;
    }
    token.at = c;
    if (!*c) {
        token.kind = WGNN_TOKEN_END;
    } else if (is_letter(*c)) {
        token.kind = WGNN_TOKEN_WORD;
        while (is_letter(*c) || is_digit(*c)) c++;
    } else if (is_digit(*c)) {
        token.kind = WGNN_TOKEN_NUMBER;
        c = end_of_number(c);
    } else {
        token.kind = WGNN_TOKEN_SYMBOL;
        c++;
    }
    token.length = (size_t)(c - token.at);
    return token;
}

wgnn_token wgnn_token_first(const char *text) { return wgnn_token_after((wgnn_token){.at = text, .line = 1}); }

bool wgnn_token_is(wgnn_token token, const char *text) {
    return token.at[0] == text[0] && strncmp(token.at, text, token.length) == 0 && text[token.length] == '\0';
}
