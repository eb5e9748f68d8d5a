// Statically quantised layers on int8 tensor cores or by packed dot products, with bytes between them.
//
// Tracing leaves both the QDQ and the QOperator form as float arithmetic. A layer and the quantisation after it,
//     saturate(round(conv((x - x_zero) * x_scale, (w - w_zero) * w_scale) / y_scale) + y_zero)
// become
//     requantize(int8_conv(x, w) * (x_scale * w_scale), 1 / y_scale, y_zero)
// The activations x and the result are *signed codes*: floats that are whole numbers from -128 to 127, which fusion
// stores as bytes. Those of uint8 are lowered by 128, like their zero point. Any other reader of a quantised tensor,
// such as a residual connection, then gets dequantize(signed codes, zero, scale) as a part of its own dispatch.
//
// Whatever does not match is left as it is, for graph/weights.c.
#include "base/platform.h"
#include "graph/fuse.h"
#include "graph/patterns.h"
#include "graph/weights.h"
#include "kernels/conv/conv.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/tensor/sink.h"
#include "selftest/proof.h"

enum {
    MOST_TERMS = 1 << 16, // Of a sum, which then fits 32 bits.
    FEW_ROWS = 8          // For these the matrix-vector kernel is faster.
};

typedef struct int8_params {
    wgnn_stored_codes weights;
    int zero;
    wgnn_conv_params conv;
} int8_params;

static wgnn_status prepare_operands(wgnn_emission *e, wgnn_order order, wgnn_view *weights) {
    const int8_params *p = e->self->params;
    wgnn_sink_take_integers(&e->out);
    if (e->in[0].type != WGNN_I8) WGNN_TRY(wgnn_plan_dense(e->plan, &e->in[0], WGNN_I8, order, &e->in[0], e->err));
    return wgnn_emission_upload_codes(e, &p->weights, true, weights);
}

static wgnn_status emit_matmul(wgnn_emission *e) {
    const int8_params *p = e->self->params;
    wgnn_view w;
    WGNN_TRY(prepare_operands(e, WGNN_ROW_MAJOR, &w));
    const wgnn_gemm_op op = {.a = e->in[0], .b = w, .out = e->out, .int8 = {.on = true, .a_zero = p->zero}};
    return wgnn_plan_gemm(e->plan, &op, e->err);
}

static wgnn_status emit_conv(wgnn_emission *e) {
    const int8_params *p = e->self->params;
    wgnn_view w;
    WGNN_TRY(prepare_operands(e, WGNN_CHANNELS_LAST, &w));
    const wgnn_conv_op op = {.x = e->in[0],
                             .w = w,
                             .out = e->out,
                             .window = p->conv.window,
                             .groups = 1,
                             .algorithm = "implicit_gemm",
                             .int8 = {.on = true, .a_zero = p->zero}};
    return wgnn_plan_conv(e->plan, &op, e->err);
}

static const wgnn_kernel int8_matmul = {.layout = WGNN_LAYOUT_ROW_MAJOR, .stores_int8 = true, .emit = emit_matmul};
static const wgnn_kernel int8_conv = {.layout = WGNN_LAYOUT_CHANNELS_LAST, .stores_int8 = true, .emit = emit_conv};

static bool is_int8_kernel(const wgnn_lazy *x) { return is_kernel(x, &int8_matmul) || is_kernel(x, &int8_conv); }

// A new step on the way to x, with its shape, its name and its place in the order.
static wgnn_lazy *step_before(wgnn_lazy *x) {
    wgnn_lazy *step = wgnn_trace_alloc(x->trace, 1, sizeof *step);
    if (!step) return &x->trace->failed;
    *step = *x;
    step->type = WGNN_F32;
    step->activation = false; // Never f16.
    step->lowering = NULL;
    return step;
}

// Makes x function(a, b, c), where c may be NULL.
static void become_call(wgnn_lazy *x, const char *function, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c) {
    wgnn_lazy **args = wgnn_trace_list(x->trace, 3);
    if (x->trace->status) return;
    args[0] = a;
    args[1] = b;
    args[2] = c;
    x->kind = WGNN_LAZY_CALL;
    x->function = function;
    x->arg = args;
    x->arg_count = c ? 3 : 2;
}

static wgnn_lazy *number(const wgnn_lazy *x, double value) { return wgnn_lazy_scalar(x->trace, WGNN_F32, value); }

// If *x is function(y, number), and no larger than y, makes it y and gives the number.
static bool peel(wgnn_lazy **x, const char *function, double *value) {
    if (!is_call(*x, function) || !wgnn_shape_equal(&(*x)->shape, &(*x)->arg[0]->shape)) return false;
    if (!wgnn_lazy_is_number((*x)->arg[1], value)) return false;
    *x = (*x)->arg[0];
    return true;
}

// Whether x holds 8-bit codes as tracing makes them. *offset is what takes them to signed ones.
static bool is_traced_codes(const wgnn_lazy *x, double *offset) {
    double low = 0, high = 0;
    if (is_call(x, "to_f32")) {
        *offset = x->arg[0]->type == WGNN_U8 ? 128 : 0;
        return x->arg[0]->type == WGNN_U8 || x->arg[0]->type == WGNN_I8;
    }
    if (!is_call(x, "saturate") || !wgnn_lazy_is_number(x->arg[1], &low) || !wgnn_lazy_is_number(x->arg[2], &high))
        return false;
    *offset = low + 128;
    return high - low == 255;
}

// (signed codes - zero) * scale.
typedef struct dequantized {
    wgnn_lazy *codes; // The signed codes, or traced ones that have yet to be made so.
    double zero, scale;
} dequantized;

static bool is_int8_value(double x) { return x == floor(x) && x >= INT8_MIN && x <= INT8_MAX; }

static bool find_dequantized(wgnn_lazy *x, dequantized *out) {
    double zero = 0, scale = 1, inner_zero = 0, inner_scale = 1, offset = 0;
    if (x->constant || !wgnn_dtype_is_native_float(x->type)) return false;
    peel(&x, "mul", &scale);
    peel(&x, "sub", &zero);
    if (is_call(x, "dequantize")) {
        wgnn_lazy_is_number(x->arg[1], &inner_zero);
        wgnn_lazy_is_number(x->arg[2], &inner_scale);
        x = x->arg[0];
        const bool one_scale = inner_scale == 1 || (zero == 0 && scale == 1);
        if (!one_scale || !x->is_int8) return false;
    } else if (!is_traced_codes(x, &offset)) {
        return false;
    }
    *out = (dequantized){x, zero + inner_zero - offset, scale * inner_scale};
    return is_int8_value(out->zero);
}

static void become_dequantized(wgnn_lazy *x, const dequantized *d) {
    become_call(x, "dequantize", d->codes, number(x, d->zero), number(x, d->scale));
}

// The signed form of traced codes, which are then derived from it.
static wgnn_lazy *signed_codes(wgnn_lazy *x) {
    double offset = 0;
    if (!is_traced_codes(x, &offset)) return x;
    wgnn_lazy *codes = step_before(x);
    become_call(codes, "signed_code", x->arg[0], number(x, offset), NULL);
    codes->is_int8 = true;
    become_dequantized(x, &(dequantized){codes, -offset, 1});
    return codes;
}

// With K = 64, a true division, a rounding and the checks for NaN would take several times as long as the products. So
// after an int8 kernel, where runtimes differ in the last bit anyway, quantising multiplies by the reciprocal.
static void requantize(wgnn_lazy *x) {
    double offset = 0, zero = 0, scale = 1;
    if (!is_call(x, "saturate") || !is_traced_codes(x, &offset)) return;
    wgnn_lazy *value = x->arg[0];
    peel(&value, "add", &zero);
    if (!is_call(value, "round") || !is_int8_value(zero - offset)) return;
    value = value->arg[0];
    peel(&value, "div", &scale);
    if (!isnormal((float)(1 / scale))) return;
    become_call(signed_codes(x), "requantize", value, number(x, 1 / scale), number(x, zero - offset));
}

static bool has_suitable_shape(const wgnn_lazy *x) {
    const wgnn_lazy *w = x->arg[1];
    const wgnn_conv_params *conv = x->params;
    const bool is_conv = is_kernel(x, &wgnn_kernel_conv);
    if (is_conv ? conv->transposed || conv->groups != 1 : w->shape.rank != 2) return false;
    const int64_t columns = w->shape.dim[is_conv ? 0 : 1], channels = w->shape.dim[is_conv ? 1 : 0];
    const int64_t terms = wgnn_round_up(channels, 4) * wgnn_shape_product(&w->shape, 2, w->shape.rank);
    // A bound on the weights with their padding, as they are on the way to being packed.
    const uint64_t bytes = 2 * (uint64_t)(terms + 1024) * (uint64_t)(columns + 64);
    const bool fits = bytes <= x->trace->caps->adapter.max_tensor_bytes && bytes <= WGNN_MAX_ELEMENTS;
    return terms <= MOST_TERMS && fits && (is_conv || x->count / columns > FEW_ROWS);
}

// Tensor cores that take only f16 are still as fast as dot products, or faster.
static wgnn_fast_path path_for(const wgnn_caps *caps) {
    return caps->adapter.matrix_m ? WGNN_PATH_INT8 : WGNN_PATH_INT8_DOTS;
}

static bool multiply_bytes(wgnn_lazy *x, wgnn_device *dev) {
    const bool is_conv = is_kernel(x, &wgnn_kernel_conv);
    if (!is_conv && !is_kernel(x, &wgnn_kernel_matmul)) return false;
    wgnn_lazy *input = x->arg[0], *scale = NULL;
    while (is_float_cast(input)) input = input->arg[0];
    dequantized a;
    int8_params p = {0};
    if (!find_dequantized(input, &a) || !has_suitable_shape(x)) return false;
    if (!wgnn_lazy_find_symmetric(x->arg[1], is_conv ? 0 : 1, &p.weights, &scale)) return false;
    const wgnn_caps *caps = x->trace->caps;
    if (!wgnn_trace_try(x->trace, wgnn_prove_before_use(dev, path_for(caps), x->trace->err))) return false;
    if (!(wgnn_fast_paths_on(caps) & path_for(caps))) return false;

    p.zero = (int)a.zero;
    if (is_conv) p.conv = *(const wgnn_conv_params *)x->params;
    wgnn_lazy *codes = signed_codes(a.codes);
    const bool unscaled = x->type == WGNN_I32;
    wgnn_lazy *sums = unscaled ? x : step_before(x);
    wgnn_lazy_become_kernel(sums, is_conv ? &int8_conv : &int8_matmul, &codes, 1, &p, sizeof p);
    if (unscaled) return true;
    scale = wgnn_lazy_binary_scalar("mul", wgnn_lazy_cast(wgnn_lazy_flat(scale), WGNN_F32), a.scale);
    become_call(x, "rescale", sums, wgnn_lazy_align(scale, is_conv ? 1 : x->shape.rank - 1, x->shape.rank), NULL);
    return true;
}

// Sums that are only wanted as floats are converted by their kernel, which can then have an epilogue.
static void convert_in_kernel(wgnn_lazy *x) {
    if (!is_call(x, "to_f32") || !is_int8_kernel(x->arg[0]) || x->arg[0]->lowering->uses > 1) return;
    const wgnn_lazy *sums = x->arg[0];
    wgnn_lazy_become_kernel(x, sums->kernel, sums->arg, 1, sums->params, sizeof(int8_params));
    x->layer = sums->layer;
}

// Gives the other readers of signed codes a short way to them. A maximum can be taken of the codes themselves.
static void read_signed_codes(wgnn_lazy *x) {
    dequantized d;
    const bool is_max_pool = is_kernel(x, &wgnn_kernel_pool) && !((const wgnn_pool_params *)x->params)->average;
    if (!find_dequantized(is_max_pool ? x->arg[0] : x, &d) || !d.codes->is_int8 || !(d.scale > 0)) return;
    if (is_max_pool) {
        wgnn_lazy *pooled = step_before(x);
        wgnn_lazy_become_kernel(pooled, x->kernel, &d.codes, 1, x->params, sizeof(wgnn_pool_params));
        d.codes = pooled;
    }
    become_dequantized(x, &d);
}

// A software adapter's emulation is slower than its floats, and only of use to tests.
static bool is_worthwhile(const wgnn_caps *caps) {
    return wgnn_fast_paths_on(caps) & path_for(caps) &&
           (caps->adapter.kind != WGNN_ADAPTER_SOFTWARE || wgnn_getenv("WGNN_EMULATE_INT8"));
}

bool wgnn_use_int8(wgnn_lazy *const *order, size_t count, wgnn_device *dev) {
    const wgnn_trace *t = count ? order[0]->trace : NULL;
    if (!t || !is_worthwhile(t->caps) || !t->rewrites || t->decodes) return false;
    bool changed = false;
    for (size_t i = 0; i < count && !t->status; i++) {
        wgnn_lazy *x = order[i];
        wgnn_lowering *s = x->lowering;
        for (size_t a = 0; a < x->arg_count; a++)
            s->after_int8 |= x->arg[a]->lowering && x->arg[a]->lowering->after_int8;
        s->after_int8 |= multiply_bytes(x, dev);
        changed |= s->after_int8;
        if (!s->after_int8) continue;
        convert_in_kernel(x);
        requantize(x);
    }
    for (size_t i = 0; changed && i < count && !t->status; i++) {
        read_signed_codes(order[i]);
        wgnn_restore_height(order[i]);
    }
    return changed;
}
