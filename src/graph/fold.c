// Constant folding: small tensors whose arguments the host knows are computed there, in double or int64.
#include "graph/fold.h"
#include "graph/kernels.h"
#include <math.h>
#include <string.h>

// The functions that shape arithmetic and batch norm use. Others run on the GPU, constant or not.
// clang-format off
enum function { SAME, TO_F32, TO_I32, TO_I64, ROUND_HALF, ADD, SUB, MUL, DIV, MOD, FMOD, MIN, MAX, CLIP, NEG, ABS, WHERE,
                EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, AND, OR, XOR, WRAP,
                SQRT, RECIPROCAL, FLOOR, CEIL, ROUND, POW, FUNCTIONS };
static const char *const names[FUNCTIONS] = {
    "same", "to_f32", "to_i32", "to_i64", "round_half", "add", "sub", "mul", "div", "mod", "fmod", "min", "max", "clip",
    "neg", "abs", "where", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "and", "or", "xor",
    "wrap", "sqrt", "reciprocal", "floor", "ceil", "round", "pow"};
// clang-format on

static enum function find(const char *name, wgnn_dtype type) {
    int f = 0;
    while (f < FUNCTIONS && strcmp(names[f], name) != 0) f++;
    return f >= SQRT && !wgnn_dtype_is_float(type) ? FUNCTIONS : (enum function)f;
}

static bool holds(enum function f, bool less, bool equal, bool greater) {
    switch (f) {
    case EQUAL: return equal;
    case NOT_EQUAL: return !equal;
    case LESS: return less;
    case LESS_EQUAL: return less || equal;
    case GREATER: return greater;
    default: return greater || equal;
    }
}

static double floored_remainder(double a, double b) {
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double on_floats(enum function f, double a, double b, double c) {
    if (f >= EQUAL && f <= GREATER_EQUAL) return holds(f, (a < b), (a == b), (a > b));
    switch (f) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case MOD: return floored_remainder(a, b);
    case FMOD: return fmod(a, b);
    case MIN: return a < b || isnan(a) ? a : b;
    case MAX: return a > b || isnan(a) ? a : b;
    case CLIP: return on_floats(MIN, on_floats(MAX, a, b, 0), c, 0);
    case NEG: return -a;
    case ABS: return fabs(a);
    case WHERE: return c != 0 ? a : b;
    case SQRT: return sqrt(a);
    case RECIPROCAL: return 1 / a;
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case ROUND: return nearbyint(a);
    case POW: return pow(a, b);
    default: return a;
    }
}

// As on the GPU: the one quotient that overflows wraps.
static int64_t quotient(int64_t a, int64_t b) {
    if (b == -1) return (int64_t)(0 - (uint64_t)a);
    return b ? a / b : 0;
}

static int64_t on_integers(enum function f, int64_t a, int64_t b, int64_t c) {
    if (f >= EQUAL && f <= GREATER_EQUAL) return holds(f, (a < b), (a == b), (a > b));
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    const int64_t rest = b ? (int64_t)(x - y * (uint64_t)quotient(a, b)) : 0;
    switch (f) {
    case ADD: return (int64_t)(x + y);
    case SUB: return (int64_t)(x - y);
    case MUL: return (int64_t)(x * y);
    case DIV: return quotient(a, b);
    case MOD: return rest && (rest < 0) != (b < 0) ? rest + b : rest;
    case FMOD: return rest;
    case MIN: return wgnn_min(a, b);
    case MAX: return wgnn_max(a, b);
    case CLIP: return wgnn_min(wgnn_max(a, b), c);
    case NEG: return (int64_t)(0 - x);
    case ABS: return (int64_t)(a < 0 ? 0 - x : x);
    case WHERE: return c ? a : b;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case WRAP: return ((a & b) ^ c) - c;
    default: return a;
    }
}

void wgnn_fold_combine(const char *function, void *data, wgnn_dtype type, size_t into, size_t other) {
    const enum function f = find(function, type);
    if (wgnn_dtype_is_float(type)) {
        const double a = wgnn_element_float(data, type, other), b = wgnn_element_float(data, type, into);
        wgnn_element_set_float(data, type, into, on_floats(f, a, b, 0));
    } else {
        const int64_t a = wgnn_element_int(data, type, other), b = wgnn_element_int(data, type, into);
        wgnn_element_set_int(data, type, into, on_integers(f, a, b, 0));
    }
}

wgnn_view wgnn_fold_view(const wgnn_lazy *x, const wgnn_shape *shape) {
    wgnn_view v = wgnn_view_dense(NULL, x->type, &x->shape, WGNN_ROW_MAJOR);
    wgnn_view_broadcast(&v, shape, &v);
    return v;
}

size_t wgnn_fold_place(const wgnn_view *v, int64_t index) {
    int64_t place = v->offset;
    for (int i = v->shape.rank - 1; i >= 0; i--) {
        if (v->shape.dim[i] < 2) continue;
        place += index % v->shape.dim[i] * v->stride[i];
        index /= v->shape.dim[i];
    }
    return (size_t)place;
}

static void fold_call(const wgnn_lazy *x, void *out) {
    const enum function f = find(x->function, x->arg[0]->type);
    const bool real = wgnn_dtype_is_float(x->arg[0]->type);
    wgnn_view views[3];
    for (size_t a = 0; a < x->arg_count; a++) views[a] = wgnn_fold_view(x->arg[a], &x->shape);
    for (int64_t i = 0; i < x->count; i++) {
        double floats[3] = {0};
        int64_t ints[3] = {0};
        for (size_t a = 0; a < x->arg_count; a++) {
            const wgnn_lazy *arg = x->arg[a];
            const size_t place = arg->count == x->count ? (size_t)i : wgnn_fold_place(&views[a], i);
            if (real) {
                floats[a] = wgnn_element_float(arg->data, arg->type, place);
            } else {
                ints[a] = wgnn_element_int(arg->data, arg->type, place);
            }
        }
        if (real) {
            wgnn_element_set_float(out, x->type, (size_t)i, on_floats(f, floats[0], floats[1], floats[2]));
        } else {
            wgnn_element_set_int(out, x->type, (size_t)i, on_integers(f, ints[0], ints[1], ints[2]));
        }
    }
}

static void copy(const void *data, const wgnn_view *from, void *out, const wgnn_view *to) {
    const size_t size = wgnn_dtype_size(to->type);
    for (int64_t i = 0, count = wgnn_view_count(to); i < count; i++)
        memcpy((char *)out + wgnn_fold_place(to, i) * size, (const char *)data + wgnn_fold_place(from, i) * size, size);
}

static void fold_rearrangement(const wgnn_lazy *x, void *out) {
    const wgnn_view whole = wgnn_fold_view(x, &x->shape);
    int64_t start = 0;
    for (size_t a = 0; a < x->arg_count; a++) {
        wgnn_view from = wgnn_fold_view(x->arg[a], &x->arg[a]->shape), to = whole;
        if (x->kind == WGNN_LAZY_CONCAT) {
            to = wgnn_view_slice(&whole, x->axis, start, from.shape.dim[x->axis], 1);
            start += from.shape.dim[x->axis];
        } else {
            wgnn_lazy_view(x, &from, &from);
        }
        copy(x->arg[a]->data, &from, out, &to);
    }
}

bool wgnn_fold_possible(const wgnn_lazy *x) {
    if (x->count > WGNN_FOLD_ELEMENTS || x->kind == WGNN_LAZY_RESULT) return false;
    for (size_t i = 0; i < x->arg_count; i++)
        if (wgnn_is_paged(x->arg[i]->data)) return false;
    if (x->kind == WGNN_LAZY_CALL)
        return find(x->function, x->arg[0]->type) != FUNCTIONS && x->arg[0]->type != WGNN_U64;
    return x->kind != WGNN_LAZY_KERNEL || x->kernel->fold;
}

void wgnn_fold_to(wgnn_lazy *x, const void *data) {
    x->kind = WGNN_LAZY_HOST;
    x->data = data;
    x->arg_count = x->height = 0;
    x->constant = true;
    x->activation = false;
}

void wgnn_fold(wgnn_lazy *x) {
    void *out = wgnn_trace_table(x->trace, x->count, wgnn_dtype_size(x->type), WGNN_WORK_FOLD);
    if (!out) return;
    if (x->kind == WGNN_LAZY_CALL) {
        fold_call(x, out);
    } else if (x->kind == WGNN_LAZY_KERNEL) {
        x->kernel->fold(x, out);
    } else {
        fold_rearrangement(x, out);
    }
    wgnn_fold_to(x, out);
}
