// The expressions of the template language: C's integer operators, and text that can be compared.
#ifndef WGNN_GPU_SHADER_EVALUATE_H
#define WGNN_GPU_SHADER_EVALUATE_H

#include "base/memory.h"
#include "gpu/launch.h"
#include "gpu/shader/lexer.h"

typedef struct wgnn_template_value {
    const char *text; // NULL for a number. Not terminated.
    size_t length;
    int64_t number; // Text counts as 1, or as 0 if it is empty.
} wgnn_template_value;

typedef struct wgnn_template_variable {
    wgnn_token name;
    wgnn_template_value value;
} wgnn_template_variable;

typedef struct wgnn_template_scope {
    const wgnn_launch *launch;                   // Its defines are the outermost variables.
    WGNN_LIST(wgnn_template_variable) variables; // A later one hides an earlier one.
} wgnn_template_scope;

// Evaluates the expression that starts at *token, and leaves *token just past it.
wgnn_status wgnn_template_evaluate(const wgnn_template_scope *scope, wgnn_token *token, wgnn_template_value *out,
                                   wgnn_error *err);

#endif
