// Cutting WGSL, or a template's expressions, into tokens.
#ifndef WGNN_GPU_SHADER_LEXER_H
#define WGNN_GPU_SHADER_LEXER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct wgnn_token {
    enum { WGNN_TOKEN_END, WGNN_TOKEN_WORD, WGNN_TOKEN_NUMBER, WGNN_TOKEN_SYMBOL } kind; // A symbol is one character.
    const char *at;
    size_t length;
    int line; // From 1.
} wgnn_token;

// Both skip white space and // comments. The text has to be terminated.
wgnn_token wgnn_token_first(const char *text);
wgnn_token wgnn_token_after(wgnn_token token);
bool wgnn_token_is(wgnn_token token, const char *text);

#endif
