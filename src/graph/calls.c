// The elementwise primitive, with the rules for its types.
#include "graph/fold.h"
#include <math.h>
#include <string.h>

wgnn_lazy *wgnn_lazy_call(const char *function, wgnn_dtype type, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    wgnn_trace *t = a->trace;
    wgnn_lazy *args[] = {a, b, c};
    const size_t count = c ? 3 : b ? 2 : 1;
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
    if (!wgnn_dtype_is_float(x->type)) wgnn_trace_refuse(x->trace, "it takes floats, not %s", wgnn_dtype_name(x->type));
    return !x->trace->status;
}

// The type of the larger argument, so that a float32 number does not widen a float16 tensor.
static wgnn_dtype common_type(const wgnn_lazy *a, const wgnn_lazy *b) {
    if (a->type == b->type) return a->type;
    if (wgnn_dtype_is_float(a->type) && wgnn_dtype_is_float(b->type))
        return a->type == WGNN_F32 && a->kind == WGNN_LAZY_HOST && !a->shape.rank ? b->type : a->type;
    wgnn_trace_fail(a->trace, WGNN_INVALID, "its inputs have the different types %s and %s", wgnn_dtype_name(a->type),
                    wgnn_dtype_name(b->type));
    return a->type;
}

// The type that holds integers of this type on the device.
static wgnn_dtype carrier(wgnn_dtype type) {
    return type == WGNN_U32 || wgnn_dtype_size(type) == sizeof(int64_t) ? WGNN_I64 : WGNN_I32;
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
    const bool real = wgnn_dtype_is_float(type), bitwise = listed(function, on_bits);
    if (real && bitwise) return wgnn_trace_fail(a->trace, WGNN_INVALID, "it does not take %s", wgnn_dtype_name(type));
    if (!real && !bitwise && !listed(function, may_overflow) && !listed(function, stay_in_range))
        return wgnn_trace_refuse(a->trace, "it does not take %s", wgnn_dtype_name(type));
    if (!is_narrow(type) || !listed(function, may_overflow)) return wgnn_lazy_call(function, type, a, b, c);
    return wrap(wgnn_lazy_call(function, carrier(type), a, b, c), type);
}

wgnn_lazy *wgnn_lazy_unary(const char *function, wgnn_lazy *a) { return arithmetic(function, a->type, a, NULL, NULL); }

wgnn_lazy *wgnn_lazy_binary(const char *function, wgnn_lazy *a, wgnn_lazy *b) {
    return arithmetic(function, common_type(a, b), a, b, NULL);
}

wgnn_lazy *wgnn_lazy_ternary(const char *function, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    common_type(a, c);
    return arithmetic(function, common_type(a, b), a, b, c);
}

wgnn_lazy *wgnn_lazy_compare(const char *function, wgnn_lazy *a, wgnn_lazy *b) {
    common_type(a, b);
    return wgnn_lazy_call(function, WGNN_BOOL, a, b, NULL);
}

wgnn_lazy *wgnn_lazy_where(wgnn_lazy *condition, wgnn_lazy *a, wgnn_lazy *b) {
    if (condition->type != WGNN_BOOL)
        return wgnn_trace_fail(a->trace, WGNN_INVALID, "the condition is %s, not bool",
                               wgnn_dtype_name(condition->type));
    return wgnn_lazy_call("where", common_type(a, b), a, b, condition);
}

static wgnn_lazy *cast_on_host(wgnn_lazy *x, wgnn_dtype type) {
    void *data = wgnn_trace_table(x->trace, x->count, wgnn_dtype_size(type), WGNN_WORK_LIST);
    if (data) wgnn_convert(data, type, x->data, x->type, (size_t)x->count, NULL);
    return wgnn_lazy_host(x->trace, type, &x->shape, data);
}

wgnn_lazy *wgnn_lazy_cast(wgnn_lazy *x, wgnn_dtype type) {
    if (!wgnn_dtype_size(type)) return wgnn_trace_fail(x->trace, WGNN_INVALID, "%d is no element type", (int)type);
    if (x->type == type) return x;
    if (x->kind == WGNN_LAZY_HOST && (x->count <= WGNN_FOLD_ELEMENTS || !wgnn_dtype_runs(x->type)))
        return cast_on_host(x, type);
    if (type == WGNN_BOOL) return wgnn_lazy_compare_scalar("not_equal", x, 0);
    const bool real = wgnn_dtype_is_float(x->type);
    if (wgnn_dtype_is_float(type)) {
        wgnn_lazy *y = real && type == WGNN_F16 ? x
                                                : wgnn_lazy_call(real ? "same" : "to_f32",
                                                                 type == WGNN_F16 ? WGNN_F32 : type, x, NULL, NULL);
        return type == WGNN_F16 ? wgnn_lazy_call("round_half", type, y, NULL, NULL) : y;
    }
    const char *function = carrier(type) == WGNN_I64 ? "to_i64" : "to_i32";
    if (!real && carrier(x->type) == carrier(type)) function = "same";
    if (!is_narrow(type)) return wgnn_lazy_call(function, type, x, NULL, NULL);
    return wrap(wgnn_lazy_call(function, carrier(type), x, NULL, NULL), type);
}

wgnn_lazy *wgnn_lazy_saturate(wgnn_lazy *x, wgnn_dtype type) {
    if (!is_narrow(type)) return wgnn_lazy_cast(x, type);
    const double range = ldexp(1, (int)wgnn_dtype_size(type) * 8),
                 low = type == WGNN_I8 || type == WGNN_I16 ? -range / 2 : 0;
    wgnn_lazy *whole = wgnn_lazy_cast(x, carrier(type));
    return wgnn_lazy_call("clip", type, whole, wgnn_lazy_like(whole, low), wgnn_lazy_like(whole, low + range - 1));
}
