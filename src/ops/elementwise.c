// Operators that work on each element by itself.
#include "ops/op.h"
#include <ctype.h>

static wgnn_lazy *identity(wgnn_call *c) { return c->in[0]; }

static wgnn_lazy *unary(wgnn_call *c) { return wgnn_lazy_unary(c->node->op->function, c->in[0]); }

// Before opset 7, `axis` said where the second input's axes lie among the first one's.
static wgnn_lazy *second(wgnn_call *c) {
    if (!wgnn_node_attribute(c->node, "axis")) return c->in[1];
    return wgnn_lazy_align(c->in[1], wgnn_call_axis_attribute(c, 0), c->in[0]->shape.rank);
}

static wgnn_lazy *binary(wgnn_call *c) { return wgnn_lazy_binary(c->node->op->function, c->in[0], second(c)); }

static wgnn_lazy *variadic(wgnn_call *c) {
    wgnn_lazy *y = c->in[0];
    for (size_t i = 1; i < c->node->in_count; i++) y = wgnn_lazy_binary(c->node->op->function, y, c->in[i]);
    return y;
}

static wgnn_lazy *mean(wgnn_call *c) { return wgnn_lazy_binary_scalar("div", variadic(c), (double)c->node->in_count); }

static wgnn_lazy *parameter(wgnn_call *c, const char *name, int index) {
    return wgnn_lazy_like(c->in[0], wgnn_call_float(c, name, c->node->op->number[index]));
}

// The row lists one attribute or two, which are the function's further arguments; its numbers are their defaults.
static wgnn_lazy *parametric(wgnn_call *c) {
    const wgnn_op *op = c->node->op;
    const char *other = strchr(op->attributes, ' ');
    if (!other) return wgnn_lazy_binary(op->function, c->in[0], parameter(c, op->attributes, 0));
    char first[16] = "";
    memcpy(first, op->attributes, (size_t)(other - op->attributes));
    return wgnn_lazy_ternary(op->function, c->in[0], parameter(c, first, 0), parameter(c, other + 1, 1));
}

static wgnn_lazy *gelu(wgnn_call *c) {
    return wgnn_lazy_unary(wgnn_call_choice(c, "approximate", "none tanh") ? "gelu_tanh" : "gelu", c->in[0]);
}

static wgnn_lazy *prelu(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *slope = c->in[1];
    if (wgnn_call_int(c, "per_channel", 0) && slope->shape.rank == 1)
        slope = wgnn_call_per_channel(c, "slope", slope, x);
    if (wgnn_dtype_is_float(x->type)) return wgnn_lazy_binary("leaky_relu", x, slope);
    return wgnn_lazy_where(wgnn_lazy_compare_scalar("less", x, 0), wgnn_lazy_mul(x, slope), x);
}

static wgnn_lazy *clip(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *bounds[2] = {NULL};
    for (int i = 0; i < 2; i++)
        if (c->in[i + 1]) bounds[i] = wgnn_lazy_reshape(c->in[i + 1], &(wgnn_shape){0});
    if (bounds[0] && bounds[1]) return wgnn_lazy_ternary("clip", x, bounds[0], bounds[1]);
    if (bounds[0]) return wgnn_lazy_binary("max", x, bounds[0]);
    return bounds[1] ? wgnn_lazy_binary("min", x, bounds[1]) : x;
}

static wgnn_lazy *cast(wgnn_call *c) {
    return wgnn_lazy_cast(c->in[0], c->in[1] ? c->in[1]->type : wgnn_call_type(c, "to", WGNN_DTYPE_NONE));
}

static wgnn_lazy *bit_cast(wgnn_call *c) {
    return wgnn_lazy_bit_cast(c->in[0], wgnn_call_type(c, "to", WGNN_DTYPE_NONE));
}

static wgnn_lazy *compare(wgnn_call *c) { return wgnn_lazy_compare(c->node->op->function, c->in[0], second(c)); }

static wgnn_lazy *shrink(wgnn_call *c) {
    wgnn_lazy *x = wgnn_dtype_is_float(c->in[0]->type) ? c->in[0] : wgnn_lazy_cast(c->in[0], WGNN_F64);
    const double limit = wgnn_call_float(c, "lambd", 0.5), bias = wgnn_call_float(c, "bias", 0);
    wgnn_lazy *y = wgnn_lazy_where(wgnn_lazy_compare_scalar("greater", x, limit),
                                   wgnn_lazy_binary_scalar("sub", x, bias), wgnn_lazy_like(x, 0));
    y = wgnn_lazy_where(wgnn_lazy_compare_scalar("less", x, -limit), wgnn_lazy_binary_scalar("add", x, bias), y);
    return wgnn_lazy_cast(y, c->in[0]->type);
}

static wgnn_lazy *swish(wgnn_call *c) {
    const double alpha = wgnn_call_float(c, "alpha", c->node->op->number[0]);
    if (alpha == 1) return wgnn_lazy_unary("silu", c->in[0]);
    return wgnn_lazy_mul(c->in[0], wgnn_lazy_unary("sigmoid", wgnn_lazy_binary_scalar("mul", c->in[0], alpha)));
}

static wgnn_lazy *swiglu(wgnn_call *c) { return wgnn_lazy_mul(swish(c), c->in[1]); }

// f32 would round a large power, so a whole exponent is taken as an integer.
static wgnn_lazy *integer_to_float_power(wgnn_lazy *x, wgnn_lazy *exponent) {
    wgnn_lazy *whole = wgnn_lazy_cast(exponent, x->type);
    wgnn_lazy *rounded = wgnn_lazy_cast(wgnn_lazy_binary("pow", wgnn_lazy_cast(x, WGNN_F32), exponent), x->type);
    return wgnn_lazy_where(wgnn_lazy_compare("equal", wgnn_lazy_cast(whole, WGNN_F32), exponent),
                           wgnn_lazy_binary("pow", x, whole), rounded);
}

static wgnn_lazy *power(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *exponent = second(c);
    double n = 0;
    if (wgnn_lazy_is_number(exponent, &n) && exponent->shape.rank <= x->shape.rank) {
        if (n == 1) return x;
        if (n == 2) return wgnn_lazy_mul(x, x);
        if (n == 3) return wgnn_lazy_mul(wgnn_lazy_mul(x, x), x);
        if (n == 0.5 && wgnn_dtype_is_float(x->type)) return wgnn_lazy_unary("sqrt", x);
    }
    if (wgnn_dtype_is_float(exponent->type) && !wgnn_dtype_is_float(x->type))
        return integer_to_float_power(x, exponent);
    return wgnn_lazy_binary("pow", x,
                            wgnn_lazy_cast(exponent, wgnn_dtype_is_native_float(x->type) ? WGNN_F32 : x->type));
}

static wgnn_lazy *divide(wgnn_call *c) {
    wgnn_lazy *x = c->in[0], *divisor = second(c);
    if (!wgnn_dtype_is_float(divisor->type) && x->count) divisor = wgnn_lazy_divisor(divisor);
    return wgnn_lazy_binary(wgnn_call_int(c, "fmod", 0) ? "fmod" : c->node->op->function, x, divisor);
}

static wgnn_lazy *bit_shift(wgnn_call *c) {
    return wgnn_lazy_binary(wgnn_call_choice(c, "direction", "LEFT RIGHT") ? "shift_right" : "shift_left", c->in[0],
                            c->in[1]);
}

static wgnn_lazy *negation(wgnn_call *c) { return wgnn_lazy_compare_scalar("equal", c->in[0], 0); }

static wgnn_lazy *is_nan(wgnn_call *c) { return wgnn_lazy_compare("not_equal", c->in[0], c->in[0]); }

static wgnn_lazy *is_inf(wgnn_call *c) {
    const bool positive = wgnn_call_int(c, "detect_positive", 1), negative = wgnn_call_int(c, "detect_negative", 1);
    if (!positive && !negative) return wgnn_lazy_full(c->trace, WGNN_BOOL, &c->in[0]->shape, 0);
    return wgnn_lazy_compare_scalar("equal", positive && negative ? wgnn_lazy_unary("abs", c->in[0]) : c->in[0],
                                    positive ? INFINITY : -INFINITY);
}

static wgnn_lazy *where(wgnn_call *c) { return wgnn_lazy_where(c->in[0], c->in[1], c->in[2]); }

const wgnn_op wgnn_ops_elementwise[] = {
    {"Identity", 1, 1, "", identity},
    {"Add", 2, 2, "axis", binary, "add"},
    {"Sub", 2, 2, "axis", binary, "sub"},
    {"Mul", 2, 2, "axis", binary, "mul"},
    {"Div", 2, 2, "axis", divide, "div"},
    {"Pow", 2, 2, "axis", power},
    {"Mod", 2, 2, "fmod", divide, "mod"},
    {"Sum", 1, WGNN_ANY_COUNT, "", variadic, "add"},
    {"Mean", 1, WGNN_ANY_COUNT, "", mean, "add"},
    {"Max", 1, WGNN_ANY_COUNT, "", variadic, "max"},
    {"Min", 1, WGNN_ANY_COUNT, "", variadic, "min"},
    {"Clip", 1, 3, "", clip},

    {"Abs", 1, 1, "", unary, "abs"},
    {"Neg", 1, 1, "", unary, "neg"},
    {"Reciprocal", 1, 1, "", unary, "reciprocal"},
    {"Sqrt", 1, 1, "", unary, "sqrt"},
    {"Exp", 1, 1, "", unary, "exp"},
    {"Log", 1, 1, "", unary, "log"},
    {"Erf", 1, 1, "", unary, "erf"},
    {"Sign", 1, 1, "", unary, "sign"},
    {"Floor", 1, 1, "", unary, "floor"},
    {"Ceil", 1, 1, "", unary, "ceil"},
    {"Round", 1, 1, "", unary, "round"},
    {"Sin", 1, 1, "", unary, "sin"},
    {"Cos", 1, 1, "", unary, "cos"},
    {"Tan", 1, 1, "", unary, "tan"},
    {"Asin", 1, 1, "", unary, "asin"},
    {"Acos", 1, 1, "", unary, "acos"},
    {"Atan", 1, 1, "", unary, "atan"},
    {"Sinh", 1, 1, "", unary, "sinh"},
    {"Cosh", 1, 1, "", unary, "cosh"},
    {"Asinh", 1, 1, "", unary, "asinh"},
    {"Acosh", 1, 1, "", unary, "acosh"},
    {"Atanh", 1, 1, "", unary, "atanh"},
    {"Tanh", 1, 1, "", unary, "tanh"},

    {"Relu", 1, 1, "", unary, "relu"},
    {"Sigmoid", 1, 1, "", unary, "sigmoid"},
    {"HardSwish", 1, 1, "", unary, "hard_swish"},
    {"LeakyRelu", 1, 1, "alpha", parametric, "leaky_relu", {0.01}},
    {"HardSigmoid", 1, 1, "alpha beta", parametric, "hard_sigmoid", {0.2, 0.5}},
    {"Softplus", 1, 1, "", unary, "softplus"},
    {"Softsign", 1, 1, "", unary, "softsign"},
    {"Mish", 1, 1, "", unary, "mish"},
    {"ThresholdedRelu", 1, 1, "alpha", parametric, "thresholded_relu", {1}},
    {"Elu", 1, 1, "alpha", parametric, "elu", {1}},
    {"Celu", 1, 1, "alpha", parametric, "celu", {1}},
    {"Selu", 1, 1, "alpha gamma", parametric, "selu", {1.6732632423543772, 1.0507009873554805}},
    {"Shrink", 1, 1, "lambd bias", shrink},
    {"Swish", 1, 1, "alpha", swish, NULL, {1}},
    {"com.microsoft.QuickGelu", 1, 1, "alpha", swish, NULL, {1.702}},
    {"SwiGLU", 2, 2, "alpha", swiglu, NULL, {1}},
    {"Gelu", 1, 1, "approximate", gelu},
    {"com.microsoft.Gelu", 1, 1, "", unary, "gelu"},
    {"Affine", 1, 1, "alpha beta", parametric, "fma", {1, 0}},
    {"ScaledTanh", 1, 1, "alpha beta", parametric, "scaled_tanh", {1, 1}},
    {"ParametricSoftplus", 1, 1, "alpha beta", parametric, "scaled_softplus", {1, 1}},
    {"PRelu", 2, 2, "per_channel", prelu},

    {"Cast", 1, 1, "to saturate round_mode", cast},
    {"CastLike", 2, 2, "saturate round_mode", cast},
    {"BitCast", 1, 1, "to", bit_cast},
    {"Equal", 2, 2, "axis", compare, "equal"},
    {"Less", 2, 2, "axis", compare, "less"},
    {"Greater", 2, 2, "axis", compare, "greater"},
    {"LessOrEqual", 2, 2, "", compare, "less_equal"},
    {"GreaterOrEqual", 2, 2, "", compare, "greater_equal"},
    {"IsNaN", 1, 1, "", is_nan},
    {"IsInf", 1, 1, "detect_negative detect_positive", is_inf},
    {"Where", 3, 3, "", where},
    {"Not", 1, 1, "", negation},
    {"And", 2, 2, "axis", binary, "and"},
    {"Or", 2, 2, "axis", binary, "or"},
    {"Xor", 2, 2, "axis", binary, "xor"},
    {"BitwiseNot", 1, 1, "", unary, "not"},
    {"BitwiseAnd", 2, 2, "", binary, "and"},
    {"BitwiseOr", 2, 2, "", binary, "or"},
    {"BitwiseXor", 2, 2, "", binary, "xor"},
    {"BitShift", 2, 2, "direction", bit_shift},
    {0},
};

static bool same_letters(const char *a, const char *b) {
    for (; *a && tolower((unsigned char)*a) == tolower((unsigned char)*b); a++) b++;
    return !*a && !*b;
}

wgnn_activation_call wgnn_call_activation(wgnn_call *c, const char *name) {
    if (same_letters(name, "Clip")) return (wgnn_activation_call){"clip", 2, {-INFINITY, INFINITY}};
    for (const wgnn_op *op = wgnn_ops_elementwise; op->name; op++) {
        if (!same_letters(name, op->name)) continue;
        if (op->run == unary && strcmp(op->function, "not") != 0) return (wgnn_activation_call){op->function};
        if (op->run == parametric)
            return (wgnn_activation_call){
                op->function, strchr(op->attributes, ' ') ? 2 : 1, {op->number[0], op->number[1]}};
    }
    wgnn_call_unsupported(c, "the activation %s is not supported", name);
    return (wgnn_activation_call){"relu"};
}
