// The elementwise primitive, with the rules for its types.
#include "graph/fold.h"
#include <math.h>
#include <string.h>

wgnn_lazy *wgnn_lazy_call(const char *function, wgnn_dtype type, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    wgnn_trace *t = a->trace;
    wgnn_lazy *args[] = {a, b, c};
    size_t count = 1;
    while (count < WGNN_COUNT(args) && args[count]) count++;
    // What is only repeated is computed once, and repeated afterwards.
    wgnn_shape full = {0}, shape = {0};
    for (size_t i = 0; i < count; i++) {
        if (!wgnn_shape_broadcast(&full, &args[i]->shape, &full))
            return wgnn_trace_fail(t, WGNN_INVALID, "the shapes %s and %s do not broadcast",
                                   wgnn_shape_text(&full).text, wgnn_shape_text(&args[i]->shape).text);
        if (args[i]->kind == WGNN_LAZY_EXPAND) args[i] = args[i]->arg[0];
        wgnn_shape_broadcast(&shape, &args[i]->shape, &shape);
    }
    wgnn_lazy *y = wgnn_lazy_new(t, WGNN_LAZY_CALL, type, &shape, args, count);
    if (!y) return &t->failed;
    y->function = function;
    return wgnn_lazy_expand(wgnn_lazy_done(y), &full);
}

bool wgnn_lazy_need_float(wgnn_lazy *x) {
    if (!wgnn_dtype_is_native_float(x->type))
        wgnn_trace_refuse(x->trace, "it takes floats of up to 32 bits, not %s", wgnn_dtype_name(x->type));
    return !x->trace->status;
}

// The type of the larger argument, so that a float32 number does not widen a float16 tensor.
static wgnn_dtype common_type(const wgnn_lazy *a, const wgnn_lazy *b) {
    if (a->type == b->type) return a->type;
    if (wgnn_dtype_is_float(a->type) && wgnn_dtype_is_float(b->type)) {
        const bool is_f32_number = a->type == WGNN_F32 && a->kind == WGNN_LAZY_HOST && !a->shape.rank;
        return is_f32_number || b->type == WGNN_F64 ? b->type : a->type;
    }
    wgnn_trace_fail(a->trace, WGNN_INVALID, "its inputs have the different types %s and %s", wgnn_dtype_name(a->type),
                    wgnn_dtype_name(b->type));
    return a->type;
}

// The other floats mix freely, since the GPU computes them all in f32.
static wgnn_lazy *matching(wgnn_lazy *x, wgnn_dtype type) {
    return x && type == WGNN_F64 ? wgnn_lazy_cast(x, type) : x;
}

// The type that holds integers of this type on the device.
static wgnn_dtype carrier(wgnn_dtype type) {
    if (wgnn_dtype_size(type) == sizeof(int64_t)) return type;
    return type == WGNN_U32 ? WGNN_I64 : WGNN_I32;
}

static bool is_narrow(wgnn_dtype type) {
    return !wgnn_dtype_is_float(type) && type != WGNN_BOOL && wgnn_dtype_size(type) < wgnn_dtype_size(carrier(type));
}

static wgnn_lazy *wrap(wgnn_lazy *x, wgnn_dtype type) {
    const double range = ldexp(1, (int)wgnn_dtype_size(type) * 8);
    return wgnn_lazy_call(
        "wrap", type, x, wgnn_lazy_scalar(x->trace, carrier(type), range - 1),
        wgnn_lazy_scalar(x->trace, carrier(type), type == WGNN_I8 || type == WGNN_I16 ? range / 2 : 0));
}

static bool listed(const char *function, const char *const *names) {
    while (*names && strcmp(*names, function) != 0) names++;
    return *names;
}

static wgnn_lazy *arithmetic(const char *function, wgnn_dtype type, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    static const char *const may_overflow[] = {"add", "sub", "mul",        "div", "neg",
                                               "abs", "pow", "shift_left", "not", NULL};
    static const char *const stay_in_range[] = {"min", "max",  "clip",        "relu", "sign",
                                                "mod", "fmod", "shift_right", NULL};
    static const char *const on_bits[] = {"and", "or", "xor", "not", "shift_left", "shift_right", NULL};
    static const char *const on_doubles[] = {"fma", "reciprocal", "sqrt", "floor", "ceil", "round", "leaky_relu", "exp",
                                             "log", "sigmoid",    "tanh", "erf",   "sin",  "cos",   NULL};
    const bool real = wgnn_dtype_is_float(type), bitwise = listed(function, on_bits);
    if (real && bitwise) return wgnn_trace_fail(a->trace, WGNN_INVALID, "it does not take %s", wgnn_dtype_name(type));
    const bool on_any_type = bitwise || listed(function, may_overflow) || listed(function, stay_in_range);
    if (!wgnn_dtype_is_native_float(type) && !on_any_type && !(real && listed(function, on_doubles)))
        return wgnn_trace_refuse(a->trace, "it does not take %s", wgnn_dtype_name(type));
    if (!is_narrow(type) || !listed(function, may_overflow))
        return wgnn_lazy_call(function, type, matching(a, type), matching(b, type), matching(c, type));
    return wrap(wgnn_lazy_call(function, carrier(type), a, b, c), type);
}

wgnn_lazy *wgnn_lazy_unary(const char *function, wgnn_lazy *a) { return arithmetic(function, a->type, a, NULL, NULL); }

wgnn_lazy *wgnn_lazy_binary(const char *function, wgnn_lazy *a, wgnn_lazy *b) {
    return arithmetic(function, common_type(a, b), a, b, NULL);
}

wgnn_lazy *wgnn_lazy_ternary(const char *function, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    const wgnn_dtype type = common_type(a, b);
    return arithmetic(function, common_type(a, c) == WGNN_F64 ? WGNN_F64 : type, a, b, c);
}

wgnn_lazy *wgnn_lazy_compare(const char *function, wgnn_lazy *a, wgnn_lazy *b) {
    const wgnn_dtype type = common_type(a, b);
    return wgnn_lazy_call(function, WGNN_BOOL, matching(a, type), matching(b, type), NULL);
}

wgnn_lazy *wgnn_lazy_where(wgnn_lazy *condition, wgnn_lazy *a, wgnn_lazy *b) {
    if (condition->type != WGNN_BOOL)
        return wgnn_trace_fail(a->trace, WGNN_INVALID, "the condition is %s, not bool",
                               wgnn_dtype_name(condition->type));
    const wgnn_dtype type = common_type(a, b);
    return wgnn_lazy_call("where", type, matching(a, type), matching(b, type), condition);
}

static wgnn_lazy *cast_on_host(wgnn_lazy *x, wgnn_dtype type) {
    void *data = wgnn_trace_table(x->trace, x->count, wgnn_dtype_size(type), WGNN_WORK_LIST);
    if (data) wgnn_convert(data, type, x->data, x->type, (size_t)x->count, NULL);
    return wgnn_lazy_host(x->trace, type, &x->shape, data);
}

static wgnn_lazy *converted(const char *function, wgnn_lazy *x, wgnn_dtype type) {
    return wgnn_lazy_call(function, type, x, NULL, NULL);
}

static wgnn_lazy *cast_to_native_float(wgnn_lazy *x, wgnn_dtype type) {
    if (x->type == WGNN_U64) x = wgnn_lazy_cast(x, WGNN_F64);
    const bool native = wgnn_dtype_is_native_float(x->type);
    if (type == WGNN_F32) return converted(native ? "same" : "to_f32", x, type);
    return converted(type == WGNN_F16 ? "round_half" : "round_bfloat", native ? x : converted("to_f32", x, WGNN_F32),
                     type);
}

// uint64 and float64 convert to and from each other and int64. The other types go by way of these.
static wgnn_lazy *cast_to_wide(wgnn_lazy *x, wgnn_dtype type) {
    if (wgnn_dtype_is_native_float(x->type)) x = converted("to_f64", x, WGNN_F64);
    if (wgnn_dtype_size(x->type) < sizeof(int64_t)) x = wgnn_lazy_cast(x, WGNN_I64);
    return x->type == type ? x : converted(type == WGNN_F64 ? "to_f64" : "to_u64", x, type);
}

wgnn_lazy *wgnn_lazy_cast(wgnn_lazy *x, wgnn_dtype type) {
    if (!wgnn_dtype_size(type)) return wgnn_trace_fail(x->trace, WGNN_INVALID, "%d is no element type", (int)type);
    if (x->type == type) return x;
    if (x->kind == WGNN_LAZY_HOST && x->count <= WGNN_FOLD_ELEMENTS) return cast_on_host(x, type);
    if (type == WGNN_BOOL) return wgnn_lazy_compare_scalar("not_equal", x, 0);
    if (wgnn_dtype_is_native_float(type)) return cast_to_native_float(x, type);
    if (type == WGNN_F64 || type == WGNN_U64) return cast_to_wide(x, type);
    if (x->type == WGNN_F64 && type == WGNN_I32) x = wgnn_lazy_clip(x, INT32_MIN, INT32_MAX);
    if (x->type == WGNN_F64 || x->type == WGNN_U64) return wgnn_lazy_cast(converted("to_i64", x, WGNN_I64), type);
    const char *function = carrier(type) == WGNN_I64 ? "to_i64" : "to_i32";
    if (!wgnn_dtype_is_float(x->type) && carrier(x->type) == carrier(type)) function = "same";
    return is_narrow(type) ? wrap(converted(function, x, carrier(type)), type) : converted(function, x, type);
}

// An integer with the bits of x in its lowest places.
static wgnn_lazy *bits_of(wgnn_lazy *x) {
    if (!wgnn_dtype_is_float(x->type)) return x;
    if (x->type == WGNN_F16) return converted("half_bits_of", x, WGNN_I32);
    wgnn_lazy *bits = converted("bits_of", x, x->type == WGNN_F64 ? WGNN_I64 : WGNN_I32);
    return x->type == WGNN_BF16 ? wgnn_lazy_binary_scalar("shift_right", bits, 16) : bits;
}

wgnn_lazy *wgnn_lazy_bit_cast(wgnn_lazy *x, wgnn_dtype type) {
    if (wgnn_dtype_size(type) != wgnn_dtype_size(x->type))
        return wgnn_trace_fail(x->trace, WGNN_INVALID, "%s and %s differ in size", wgnn_dtype_name(x->type),
                               wgnn_dtype_name(type));
    if (!wgnn_dtype_is_float(type)) return wgnn_lazy_cast(bits_of(x), type);
    wgnn_lazy *bits = wgnn_lazy_cast(bits_of(x), type == WGNN_F64 ? WGNN_I64 : WGNN_I32);
    if (wgnn_dtype_size(type) > 2) return converted("from_bits", bits, type);
    return wgnn_lazy_call(type == WGNN_F16 ? "half_of" : "bfloat_of", type, bits, wgnn_lazy_like(bits, 0), NULL);
}

wgnn_lazy *wgnn_lazy_saturate(wgnn_lazy *x, wgnn_dtype type) {
    if (!is_narrow(type)) return wgnn_lazy_cast(x, type);
    const double range = ldexp(1, (int)wgnn_dtype_size(type) * 8),
                 low = type == WGNN_I8 || type == WGNN_I16 ? -range / 2 : 0;
    wgnn_lazy *whole = wgnn_lazy_cast(x, carrier(type));
    return wgnn_lazy_call("clip", type, whole, wgnn_lazy_like(whole, low), wgnn_lazy_like(whole, low + range - 1));
}
