// Operators that draw random numbers. Each number is an elementwise function of its place, of the number of the run
// and of a key, so one plan serves every run, and the draw fuses with what reads it.
#include "ops/op.h"

// 0, 1, ... in row-major order, from two short tables.
static wgnn_lazy *places(wgnn_trace *t, const wgnn_shape *shape) {
    enum { ROW = 4096 };
    const int64_t count = wgnn_lazy_full(t, WGNN_I32, shape, 0)->count; // Refuses a shape that is too large.
    if (count <= ROW) return wgnn_lazy_reshape(wgnn_lazy_iota(t, WGNN_I32, count, 0, 1), shape);
    wgnn_lazy *rows = wgnn_lazy_binary_scalar("mul", wgnn_lazy_iota(t, WGNN_I32, wgnn_ceil_div(count, ROW), 0, 2), ROW);
    wgnn_lazy *all = wgnn_lazy_flat(wgnn_lazy_add(rows, wgnn_lazy_iota(t, WGNN_I32, ROW, 1, 2)));
    return wgnn_lazy_reshape(wgnn_lazy_slice(all, 0, 0, count, 1), shape);
}

// float32 from the distribution "uniform" or "normal". A node's own seed takes the place of the model's.
static wgnn_lazy *draw(wgnn_call *c, const char *distribution, const wgnn_shape *shape) {
    wgnn_trace *t = c->trace;
    const wgnn_attribute *own = wgnn_node_attribute(c->node, "seed"); // An integer in Dropout, and else a float.
    const bool is_integer = own && own->kind == WGNN_ATTRIBUTE_INTS;
    const double seed = is_integer ? (double)wgnn_call_int(c, "seed", 0) : wgnn_call_float(c, "seed", 0);
    wgnn_key hash = {0};
    wgnn_key_add(&hash, &seed, sizeof seed);
    wgnn_key_add_int(&hash, t->random_draws++);
    wgnn_lazy *key = wgnn_lazy_scalar(t, WGNN_I32, (int32_t)(uint32_t)hash.low);
    wgnn_lazy *pass = wgnn_lazy_squeeze(wgnn_lazy_slice(t->random_state, 0, 0, 1, 1), 0);
    if (!own) key = wgnn_lazy_binary("xor", key, wgnn_lazy_squeeze(wgnn_lazy_slice(t->random_state, 0, 1, 1, 1), 0));
    return wgnn_lazy_call(distribution, WGNN_F32, places(t, shape), pass, key);
}

static wgnn_lazy *random_tensor(wgnn_call *c) {
    const bool normal = !strcmp(c->node->op->function, "normal");
    const wgnn_shape shape = c->in[0] ? c->in[0]->shape : wgnn_call_shape(c, wgnn_call_ints(c, "shape"));
    const wgnn_dtype type = wgnn_call_type(c, "dtype", c->in[0] ? c->in[0]->type : WGNN_F32);
    if (!wgnn_dtype_is_float(type)) return wgnn_call_invalid(c, "it gives floats, not %s", wgnn_dtype_name(type));
    const double start = wgnn_call_float(c, normal ? "mean" : "low", 0),
                 spread = normal ? wgnn_call_float(c, "scale", 1) : wgnn_call_float(c, "high", 1) - start;
    wgnn_lazy *x = draw(c, c->node->op->function, &shape);
    if (type == WGNN_F64) x = wgnn_lazy_cast(x, type);
    return wgnn_lazy_cast(wgnn_lazy_ternary("fma", x, wgnn_lazy_like(x, spread), wgnn_lazy_like(x, start)), type);
}

static wgnn_lazy *bernoulli(wgnn_call *c) {
    wgnn_lazy *hit = wgnn_lazy_compare("less", draw(c, "uniform", &c->in[0]->shape), c->in[0]);
    return wgnn_lazy_cast(hit, wgnn_call_type(c, "dtype", c->in[0]->type));
}

// A binary search for each uniform number among the running totals of the probabilities.
static wgnn_lazy *multinomial(wgnn_call *c) {
    if (!wgnn_call_need_rank(c, "the input", c->in[0], 2, 2)) return c->in[0];
    const int64_t classes = c->in[0]->shape.dim[1];
    if (!classes) return wgnn_call_invalid(c, "there are no classes");
    const wgnn_shape shape = WGNN_SHAPE(c->in[0]->shape.dim[0], wgnn_call_int(c, "sample_size", 1));
    c->trace->keep_f32 = true;
    wgnn_lazy *totals = wgnn_lazy_scan(wgnn_lazy_softmax(wgnn_lazy_widen(c->in[0]), 1U << 1, false), 1, "add");
    // Above zero and up to the last total, so the first total that reaches it is never that of an impossible class.
    wgnn_lazy *share = wgnn_lazy_sub(wgnn_lazy_scalar(c->trace, WGNN_F32, 1), draw(c, "uniform", &shape));
    wgnn_lazy *target = wgnn_lazy_mul(share, wgnn_lazy_slice(totals, 1, classes - 1, 1, 1));
    wgnn_lazy *found = wgnn_lazy_full(c->trace, WGNN_I32, &shape, 0);
    for (int64_t left = classes; left > 1; left -= left / 2) {
        const int64_t half = left / 2;
        wgnn_lazy *total = wgnn_lazy_pick(totals, 1, wgnn_lazy_binary_scalar("add", found, (double)half - 1));
        found = wgnn_lazy_where(wgnn_lazy_compare("less", total, target),
                                wgnn_lazy_binary_scalar("add", found, (double)half), found);
    }
    return wgnn_lazy_cast(found, wgnn_call_type(c, "dtype", WGNN_I32));
}

static wgnn_lazy *dropout(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const bool training = c->in[2] && wgnn_lazy_number(c->in[2]) != 0;
    double ratio = training ? 0.5 : 0;
    if (training && c->in[1]) ratio = wgnn_lazy_number(c->in[1]);
    if (!(ratio >= 0 && ratio < 1)) return wgnn_call_invalid(c, "the ratio is %g, not from 0 up to 1", ratio);
    c->out[1] = wgnn_lazy_full(c->trace, WGNN_BOOL, &x->shape, 1);
    if (ratio == 0) return x;
    c->out[1] = wgnn_lazy_compare_scalar("greater_equal", draw(c, "uniform", &x->shape), ratio);
    return wgnn_lazy_where(c->out[1], wgnn_lazy_binary_scalar("div", x, 1 - ratio), wgnn_lazy_like(x, 0));
}

const wgnn_op wgnn_ops_random[] = {
    {"RandomNormal", 0, 0, "dtype mean scale seed shape", random_tensor, "normal", .random = true},
    {"RandomNormalLike", 1, 1, "dtype mean scale seed", random_tensor, "normal", .random = true},
    {"RandomUniform", 0, 0, "dtype high low seed shape", random_tensor, "uniform", .random = true},
    {"RandomUniformLike", 1, 1, "dtype high low seed", random_tensor, "uniform", .random = true},
    {"Bernoulli", 1, 1, "dtype seed", bernoulli, .random = true},
    {"Multinomial", 1, 1, "dtype sample_size seed", multinomial, .random = true},
    {"Dropout", 1, 3, "seed", dropout, .host_inputs = "12", .random = true},
    {0},
};
