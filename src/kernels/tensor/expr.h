// A chain of elementwise operations. Every kernel ends in one, its epilogue; alone, it is the elementwise kernel.
#ifndef WGNN_KERNELS_EXPR_H
#define WGNN_KERNELS_EXPR_H

#include "kernels/tensor/view.h"

// Five operands leave a kernel three of WebGPU's eight bindings for its two inputs and its output.
// The elementwise kernel has no inputs of its own, so an expression has room for seven, and for the output itself.
enum { WGNN_EXPR_OPERANDS = 5, WGNN_EXPR_ROOM = 8, WGNN_EXPR_TERMS = 40 };

// An index into an expression's terms. Term 0 is the f32 result of the kernel that the expression ends.
typedef int wgnn_term;
enum { WGNN_RESULT = 0, WGNN_NO_TERM = -1 };

// The type in which kernels work on a view's elements. An I8 view is a compact way to keep floats that are known to be
// whole numbers from -128 to 127, on a device that has int8 fragments.
static inline wgnn_dtype wgnn_loaded_type(wgnn_dtype stored) {
    return stored == WGNN_F16 || stored == WGNN_I8 ? WGNN_F32 : stored;
}

// All zeros is the expression that passes the result through. The term made last is the one that is stored, converted
// to the output's type if one is F32 and the other F16. No term is F16: such operands widen as they load.
typedef struct wgnn_expr {
    bool full; // Something did not fit. Kernels refuse such an expression.
    int operand_count, last;
    wgnn_view operands[WGNN_EXPR_ROOM]; // Each broadcasts to the output's shape.
    struct wgnn_expr_term {
        enum { WGNN_TERM_RESULT, WGNN_TERM_OPERAND, WGNN_TERM_CONSTANT, WGNN_TERM_CALL } kind;
        wgnn_dtype type;
        const char *function; // A static string.
        int argument[3];      // Terms, or in argument[0] the index of an operand.
        int64_t bits;         // Of a constant.
    } terms[WGNN_EXPR_TERMS];
} wgnn_expr;

// An operand may be the very view that the kernel writes, but must not overlap it in any other way.
wgnn_term wgnn_expr_load(wgnn_expr *e, const wgnn_view *operand);
// Constants are parameters, so expressions that differ only in them share a pipeline.
wgnn_term wgnn_expr_float(wgnn_expr *e, float value);
wgnn_term wgnn_expr_int(wgnn_expr *e, wgnn_dtype type, int64_t value);
wgnn_dtype wgnn_expr_type(const wgnn_expr *e, wgnn_term term);

// Calls a function from kernels/tensor/functions.wgsl, whose name there ends in the first argument's type: "add" on
// F32 terms is add_f32. `type` is that of the result. b and c may be WGNN_NO_TERM.
wgnn_term wgnn_expr_call(wgnn_expr *e, const char *function, wgnn_dtype type, wgnn_term a, wgnn_term b, wgnn_term c);

// Shorthands for calls whose result has the first argument's type.
wgnn_term wgnn_expr_unary(wgnn_expr *e, const char *function, wgnn_term a);
wgnn_term wgnn_expr_binary(wgnn_expr *e, const char *function, wgnn_term a, wgnn_term b);

// One of those functions on F32, with the numbers that it takes after x.
typedef struct wgnn_activation_call {
    const char *function;
    int count;
    double numbers[2];
} wgnn_activation_call;

// Where a kernel's results go.
typedef struct wgnn_sink {
    wgnn_view view;
    wgnn_expr epilogue;
} wgnn_sink;

#endif
