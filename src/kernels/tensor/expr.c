// Building an epilogue, term by term.
#include "kernels/tensor/expr.h"
#include <string.h>

static wgnn_term append(wgnn_expr *e, struct wgnn_expr_term term) {
    if (e->last + 1 == WGNN_EXPR_TERMS) e->full = true;
    if (e->full) return WGNN_RESULT;
    e->terms[++e->last] = term;
    return e->last;
}

wgnn_term wgnn_expr_load(wgnn_expr *e, const wgnn_view *operand) {
    int index = 0;
    while (index < e->operand_count && !wgnn_view_equal(&e->operands[index], operand)) index++;
    if (index == WGNN_EXPR_ROOM) {
        e->full = true;
    } else if (index == e->operand_count) {
        e->operands[e->operand_count++] = *operand;
    }
    const wgnn_dtype type = wgnn_loaded_type(operand->type);
    return append(e, (struct wgnn_expr_term){.kind = WGNN_TERM_OPERAND, .type = type, .argument = {index}});
}

wgnn_term wgnn_expr_float(wgnn_expr *e, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return wgnn_expr_int(e, WGNN_F32, bits);
}

wgnn_term wgnn_expr_int(wgnn_expr *e, wgnn_dtype type, int64_t value) {
    return append(e, (struct wgnn_expr_term){.kind = WGNN_TERM_CONSTANT, .type = type, .bits = value});
}

wgnn_dtype wgnn_expr_type(const wgnn_expr *e, wgnn_term term) {
    return term == WGNN_RESULT ? WGNN_F32 : e->terms[term].type;
}

wgnn_term wgnn_expr_call(wgnn_expr *e, const char *function, wgnn_dtype type, wgnn_term a, wgnn_term b, wgnn_term c) {
    return append(
        e, (struct wgnn_expr_term){.kind = WGNN_TERM_CALL, .type = type, .function = function, .argument = {a, b, c}});
}

wgnn_term wgnn_expr_unary(wgnn_expr *e, const char *function, wgnn_term a) {
    return wgnn_expr_call(e, function, wgnn_expr_type(e, a), a, WGNN_NO_TERM, WGNN_NO_TERM);
}

wgnn_term wgnn_expr_binary(wgnn_expr *e, const char *function, wgnn_term a, wgnn_term b) {
    return wgnn_expr_call(e, function, wgnn_expr_type(e, a), a, b, WGNN_NO_TERM);
}
