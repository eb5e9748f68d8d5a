// Converting between floats and quantised numbers.
#include "ops/quantize.h"
#include "graph/patterns.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/quantized/dynamic.h"

wgnn_lazy *wgnn_call_spread(wgnn_call *c, const char *what, const wgnn_operand *x, wgnn_lazy *values, int axis,
                            int64_t block) {
    if (!values || c->trace->status) return values;
    const wgnn_shape *shape = &x->codes->shape;
    if (values->count == 1) return wgnn_lazy_align(wgnn_lazy_reshape(values, &(wgnn_shape){0}), 0, shape->rank);
    axis = wgnn_call_axis(c, axis, shape->rank);
    wgnn_shape wanted = block ? *shape : WGNN_SHAPE(shape->dim[axis]);
    if (block) wanted.dim[axis] = shape->dim[axis] ? (shape->dim[axis] - 1) / block + 1 : 0;
    if (wgnn_shape_equal(&values->shape, &wanted)) return block ? values : wgnn_lazy_align(values, axis, shape->rank);
    return wgnn_call_invalid(c,
                             "the %s of %s has the shape %s, but %s needs one value or %s, one for each %s of axis %d",
                             what, x->name, wgnn_shape_text(&values->shape).text, wgnn_shape_text(shape).text,
                             wgnn_shape_text(&wanted).text, block ? "block" : "position", axis);
}

wgnn_lazy *wgnn_call_single(wgnn_call *c, const char *name, wgnn_lazy *values) {
    if (!values || values->count == 1) return values ? wgnn_lazy_reshape(values, &(wgnn_shape){0}) : NULL;
    return wgnn_call_invalid(c, "%s has the shape %s but has to be one number", name,
                             wgnn_shape_text(&values->shape).text);
}

// Types of fewer than 8 bits are traced as int8 and uint8, so only the file tells them apart.
static wgnn_dtype declared_type(const wgnn_call *c, const wgnn_lazy *x) {
    for (size_t i = 0; i < c->node->in_count; i++)
        if (c->in[i] == x && c->node->in[i]->constant) return c->node->in[i]->constant->type;
    return x->type;
}

static const char *type_name(wgnn_dtype type) {
    const wgnn_sub_byte_type *narrow = wgnn_sub_byte_type_of(type);
    return narrow ? narrow->name : wgnn_dtype_name(type);
}

// Whether the codes and the zero point are what dynamic quantisation has just made; it has their difference.
static wgnn_lazy *centred_already(const wgnn_operand *x) {
    if (!is_call(x->codes, "to_i32") || !is_call(x->zero, "to_i32")) return NULL;
    const wgnn_lazy *sum = x->codes->arg[0];
    const bool is_dynamic = is_call(sum, "add") && sum->arg[1] == x->zero->arg[0] && x->codes->type == WGNN_U8;
    return is_dynamic && sum->arg[1]->kind == WGNN_LAZY_RESULT ? sum->arg[0] : NULL;
}

wgnn_lazy *wgnn_call_dequantize(wgnn_call *c, const wgnn_operand *x, int axis, int64_t block) {
    if (x->zero && declared_type(c, x->zero) != declared_type(c, x->codes))
        return wgnn_call_invalid(c, "%s is %s but its zero point is %s", x->name, type_name(declared_type(c, x->codes)),
                                 type_name(declared_type(c, x->zero)));
    if (x->scale && !wgnn_dtype_is_float(x->scale->type))
        return wgnn_call_invalid(c, "the scale of %s is %s, not a float", x->name, wgnn_dtype_name(x->scale->type));
    wgnn_lazy *centred = centred_already(x);
    if (centred && !x->scale) return centred;
    wgnn_lazy *scale = x->scale ? x->scale : wgnn_lazy_scalar(c->trace, WGNN_F32, 1);
    const wgnn_quantized q = {.codes = x->codes,
                              .scale = wgnn_call_spread(c, "scale", x, scale, axis, block),
                              .zero = wgnn_call_spread(c, "zero point", x, x->zero, axis, block),
                              .axis = block ? wgnn_call_axis(c, axis, x->codes->shape.rank) : 0,
                              .block = block};
    WGNN_CALL_CHECK(c);
    return wgnn_lazy_dequantize(&q);
}

wgnn_lazy *wgnn_round_to_codes(wgnn_lazy *x, wgnn_lazy *zero, wgnn_dtype type) {
    x = wgnn_lazy_cast(wgnn_lazy_unary("round", x), WGNN_F32);
    return zero ? wgnn_lazy_to_codes(wgnn_lazy_add(x, wgnn_lazy_cast(zero, WGNN_F32)), zero->type)
                : wgnn_lazy_to_codes(x, type);
}

// An axis is checked only where a scale has several values, so here it is merely kept within an int.
static int read_axis(wgnn_call *c) {
    return (int)wgnn_max(wgnn_min(wgnn_call_int(c, "axis", 1), INT32_MAX), INT32_MIN);
}

static int64_t read_block(wgnn_call *c) {
    const int64_t block = wgnn_call_int(c, "block_size", 0);
    if (block < 0) wgnn_call_invalid(c, "block_size is %" PRId64 ", which is negative", block);
    return block;
}

static wgnn_lazy *spread_to_input(wgnn_call *c, const char *what, wgnn_lazy *values) {
    const wgnn_operand x = {.name = "x", .codes = c->in[0]};
    const int64_t block = read_block(c);
    values = wgnn_call_spread(c, what, &x, values, read_axis(c), block);
    if (!values || !block || values->count == 1) return values;
    const int axis = wgnn_call_axis_attribute(c, 1);
    return wgnn_lazy_repeat_blocks(values, axis, block, x.codes->shape.dim[axis]);
}

static wgnn_lazy *quantize(wgnn_call *c) {
    wgnn_lazy *scale = spread_to_input(c, "scale", c->in[1]), *zero = spread_to_input(c, "zero point", c->in[2]);
    const wgnn_dtype type = wgnn_call_type(c, "output_dtype", zero ? zero->type : WGNN_U8);
    if (zero && zero->type != type)
        return wgnn_call_invalid(c, "output_dtype is %s but the zero point is %s", wgnn_dtype_name(type),
                                 wgnn_dtype_name(zero->type));
    const wgnn_dtype precision = wgnn_call_type(c, "precision", WGNN_F32);
    wgnn_lazy *steps = wgnn_lazy_div(wgnn_lazy_cast(c->in[0], precision), wgnn_lazy_cast(scale, precision));
    if (precision == WGNN_F16) steps = wgnn_lazy_call("round_half", WGNN_F32, steps, NULL, NULL);
    return wgnn_round_to_codes(steps, zero, type);
}

static wgnn_lazy *dequantize(wgnn_call *c) {
    const wgnn_operand x = {.name = "x", .codes = c->in[0], .scale = c->in[1], .zero = c->in[2]};
    return wgnn_lazy_cast(wgnn_call_dequantize(c, &x, read_axis(c), read_block(c)),
                          wgnn_call_type(c, "output_dtype", x.scale->type));
}

// The results are the codes less the zero point, laid out as x is, the scale and the zero point.
static wgnn_status emit_dynamic(wgnn_emission *e) {
    const wgnn_shape flat = WGNN_SHAPE(e->self->count);
    const wgnn_order order = wgnn_view_is_dense(&e->in[0], WGNN_CHANNELS_LAST) ? WGNN_CHANNELS_LAST : WGNN_ROW_MAJOR;
    wgnn_view x;
    WGNN_TRY(wgnn_plan_dense(e->plan, &e->in[0], e->in[0].type, order, &x, e->err));
    WGNN_TRY(wgnn_view_temporary(e->plan, WGNN_F32, &x.shape, order, &e->results[0], e->err));
    for (int i = 1; i < 3; i++) WGNN_TRY(wgnn_emission_result(e, i, WGNN_F32, &(wgnn_shape){0}));
    wgnn_dynamic_quantize_op op = {.x = wgnn_view_dense(x.buffer, x.type, &flat, WGNN_ROW_MAJOR),
                                   .centred = wgnn_view_dense(e->results[0].buffer, WGNN_F32, &flat, WGNN_ROW_MAJOR),
                                   .scale = e->results[1],
                                   .zero = e->results[2]};
    op.x.offset = x.offset;
    return wgnn_plan_dynamic_quantize(e->plan, &op, e->err);
}

wgnn_operand wgnn_quantize_dynamically(wgnn_lazy *x) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_dynamic};
    wgnn_lazy_need_float(x);
    wgnn_lazy *all = wgnn_lazy_kernel(&kernel, WGNN_F32, &x->shape, &x, 1, NULL, 0);
    all->activation = false; // A scale is too small for f16.
    wgnn_lazy *zero = wgnn_lazy_result(all, 2, WGNN_F32, &(wgnn_shape){0});
    wgnn_lazy *codes = wgnn_lazy_add(wgnn_lazy_result(all, 0, WGNN_F32, &x->shape), zero);
    return (wgnn_operand){.name = "the input",
                          .codes = wgnn_lazy_call("to_i32", WGNN_U8, codes, NULL, NULL),
                          .scale =
                              x->count ? wgnn_lazy_result(all, 1, WGNN_F32, &(wgnn_shape){0}) : wgnn_lazy_like(x, 1),
                          .zero = wgnn_lazy_call("to_i32", WGNN_U8, zero, NULL, NULL)};
}

static wgnn_lazy *quantize_dynamically(wgnn_call *c) {
    const wgnn_operand y = wgnn_quantize_dynamically(c->in[0]);
    c->out[1] = y.scale;
    c->out[2] = y.zero;
    return y.codes;
}

const wgnn_op wgnn_ops_quantize[] = {
    {"QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate", quantize},
    {"DequantizeLinear", 2, 3, "axis block_size output_dtype", dequantize, .takes_sub_byte = true},
    {"DynamicQuantizeLinear", 1, 1, "", quantize_dynamically},
    {"com.microsoft.QuantizeLinear", 2, 3, "axis", quantize},
    {"com.microsoft.DequantizeLinear", 2, 3, "axis", dequantize, .takes_sub_byte = true},
    {0},
};
