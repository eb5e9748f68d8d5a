// What the files that hold rewrite rules share. A rule gives a shorter way to a tensor, or NULL.
#ifndef WGNN_GRAPH_PATTERNS_H
#define WGNN_GRAPH_PATTERNS_H

#include "graph/kernels.h"
#include <math.h>
#include <string.h>

static inline bool is_call(const wgnn_lazy *x, const char *function) {
    return x && x->kind == WGNN_LAZY_CALL && !strcmp(x->function, function);
}

static inline bool is_kernel(const wgnn_lazy *x, const wgnn_kernel *kernel) {
    return x && x->kind == WGNN_LAZY_KERNEL && x->kernel == kernel;
}

static inline bool is_float_cast(const wgnn_lazy *x) {
    return wgnn_dtype_is_float(x->type) && (is_call(x, "same") || is_call(x, "round_half"));
}

static inline int64_t row_length(const wgnn_lazy *x) { return x->shape.rank ? x->shape.dim[x->shape.rank - 1] : 1; }

// Whether `values` is a constant with one element for each column of x.
static inline bool is_per_column(const wgnn_lazy *values, const wgnn_lazy *x) {
    return values->constant && values->count == row_length(x) && row_length(values) == row_length(x);
}

// Exporters round their constants to the model's type.
static inline bool is_about(const wgnn_lazy *x, double wanted) {
    double value = 0;
    return wgnn_lazy_is_number(x, &value) && fabs(value - wanted) <= fabs(wanted) * (x->type == WGNN_F16 ? 5e-4 : 1e-6);
}

// Whether x is a computed tensor of its own shape times a number, and has one reader.
static inline bool is_scaled(const wgnn_lazy *x, double *factor) {
    return is_call(x, "mul") && !x->shared && !x->constant && wgnn_lazy_is_number(x->arg[1], factor) &&
           wgnn_shape_equal(&x->arg[0]->shape, &x->shape);
}

wgnn_lazy *wgnn_rewrite_attention(wgnn_lazy *y);
wgnn_lazy *wgnn_rewrite_rotary(wgnn_lazy *y);
wgnn_lazy *wgnn_rewrite_rows(wgnn_lazy *y);

#endif
