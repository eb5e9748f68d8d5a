#include "kernels/attention/attention.h"
#include "kernels/attention/form.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"
#include <math.h>
#include <string.h>

// Gives a view the output's batch axes. One that is absent stays so.
static wgnn_status widen(const char *name, wgnn_view *v, wgnn_shape shape, int64_t rows, int64_t columns,
                         wgnn_error *err) {
    shape.dim[shape.rank - 2] = rows;
    shape.dim[shape.rank - 1] = columns;
    const wgnn_shape given = v->shape;
    if (!v->buffer || wgnn_view_broadcast(v, &shape, v)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "attention's %s has the shape %s, which does not broadcast to %s", name,
                     wgnn_shape_text(&given).text, wgnn_shape_text(&shape).text);
}

static int64_t group_size(const wgnn_attention_op *op) {
    const int axis = op->k.shape.rank - 3;
    if (axis < 0 || op->k.stride[axis] || op->v.stride[axis] || op->key_count.stride[axis]) return 1;
    return op->k.shape.dim[axis];
}

static void bind_input(wgnn_launch *l, const char *name, const wgnn_view *v, bool takes_f16x8) {
    const int last = v->shape.rank - 1;
    (takes_f16x8 && wgnn_view_has_f16x8(v, last) ? wgnn_launch_f16x8 : wgnn_launch_view)(l, name, v, last);
}

static void define_form(wgnn_launch *l, const wgnn_attention_form *f, const wgnn_caps *caps) {
    wgnn_launch_define(l, "QUERIES", f->queries);
    wgnn_launch_define(l, "HEADS", f->heads);
    wgnn_launch_define(l, "SPLITS", f->splits);
    wgnn_launch_define(l, "LANES", f->lanes);
    wgnn_launch_define(l, "SHUFFLES", f->shuffles);
    wgnn_launch_define(l, "LEAN", f->lean);
    wgnn_launch_define(l, "PEELED", f->peeled);
    wgnn_launch_define(l, "KEYS", f->keys);
    if (f->tensor_cores) wgnn_launch_fragments(l, caps);
}

static void set_scoring(wgnn_launch *l, const wgnn_attention_op *op, bool tensor_cores) {
    const wgnn_attention_params *p = &op->params;
    // A power of two, which changes no rounding. Products of f16 cannot overflow f32.
    const bool scales_early = !tensor_cores && isnormal(p->scale) && fabsf(p->scale) < 1;
    const float query_scale = scales_early ? ldexpf(1, ilogbf(p->scale)) : 1;
    wgnn_launch_param_float(l, "query_scale", query_scale);
    wgnn_launch_param_float(l, "scale", p->scale / query_scale);
    wgnn_launch_param_float(l, "softcap", p->softcap);
    // Such a scale changes neither which product is the largest, nor whether any is finite.
    const bool only_shrinks = isnormal(p->scale) && p->scale > 0 && p->scale <= 1;
    wgnn_launch_define(l, "SCALES_LATE", only_shrinks && p->softcap == 0 && !op->bias.buffer);
    wgnn_launch_define(l, "CAPPED", p->softcap != 0);
    wgnn_launch_define(l, "MASK_REPLACES", p->mask_replaces);
}

static void set_undefined(wgnn_launch *l, const wgnn_attention_params *p) {
    wgnn_launch_param(l, "zero_if_masked", p->zero_if_masked);
    wgnn_launch_param(l, "zero_if_nan", p->zero_if_nan);
}

// Query i sees the keys from count + i + first_seen up to, but not including, count + i + end_seen.
static void set_visibility(wgnn_launch *l, const wgnn_attention_op *op, int64_t queries, int64_t keys) {
    const wgnn_attention_params *p = &op->params;
    const int64_t after_place = p->shift - queries + 1;
    wgnn_launch_define(l, "COUNTED", op->key_count.buffer != NULL);
    wgnn_launch_define(l, "RULED", op->key_count.buffer || p->causal || p->window);
    wgnn_launch_param(l, "first_seen", p->window ? after_place - p->window : -keys - queries);
    wgnn_launch_param(l, "end_seen", p->causal ? after_place : 0);
}

static wgnn_status add_combining(wgnn_plan *plan, const wgnn_attention_op *op, const wgnn_view *parts, int splits,
                                 wgnn_error *err) {
    enum { ACROSS = 8 };
    const int64_t vectors = parts->shape.dim[1] / 4 - 1, rows = parts->shape.dim[0] / splits;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/attention/combine");
    wgnn_launch_label(&l, "attention-combine");
    wgnn_launch_view(&l, "parts", parts, 1);
    WGNN_TRY(wgnn_launch_sink(&l, &op->out, err));
    wgnn_launch_define(&l, "SPLITS", splits);
    wgnn_launch_define(&l, "EV", vectors);
    set_undefined(&l, &op->params);
    return wgnn_launch_add(&l, plan, rows * wgnn_ceil_div(vectors, ACROSS), ACROSS * splits, err);
}

// Every input has the output's batch axes.
static wgnn_status add_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err) {
    const wgnn_caps *caps = wgnn_plan_caps(plan);
    const wgnn_shape *shape = &op->out.view.shape;
    const int batch_axes = shape->rank - 2;
    const int64_t queries = shape->dim[batch_axes], values = shape->dim[batch_axes + 1];
    const int64_t keys = op->k.shape.dim[batch_axes], rows = wgnn_view_count(&op->out.view) / values;
    const bool bounded = op->params.causal && op->params.window;
    const wgnn_attention_sizes sizes = {.batches = rows / queries,
                                        .queries = queries,
                                        .features = op->k.shape.dim[batch_axes + 1],
                                        .values = values,
                                        .keys = bounded ? wgnn_min(keys, op->params.window) : keys,
                                        .group = group_size(op),
                                        .half = op->half,
                                        .biased = op->bias.buffer != NULL};
    const wgnn_attention_form f = wgnn_attention_choose(caps, &sizes);
    // A split's part is its sums, and then a vector with its largest score and its total weight.
    wgnn_sink parts = {0};
    const wgnn_shape parts_shape = WGNN_SHAPE(rows * f.splits, wgnn_round_up(values, 4) + 4);
    if (f.splits > 1) WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &parts_shape, WGNN_ROW_MAJOR, &parts.view, err));

    wgnn_launch l;
    wgnn_launch_begin(&l, f.shader);
    wgnn_launch_label(&l, "attention-%s", strrchr(f.shader, '/') + 1);
    const bool takes_f16x8 = f.tensor_cores || f.lanes;
    bind_input(&l, "q", &op->q, takes_f16x8);
    bind_input(&l, "k", &op->k, takes_f16x8);
    bind_input(&l, "v", &op->v, takes_f16x8);
    if (op->bias.buffer) bind_input(&l, "bias", &op->bias, false);
    if (op->key_count.buffer) wgnn_launch_view(&l, "count", &op->key_count, WGNN_NO_LANES);
    WGNN_TRY(wgnn_launch_sink(&l, f.splits > 1 ? &parts : &op->out, err));
    define_form(&l, &f, caps);
    wgnn_launch_define(&l, "BATCH_AXES", batch_axes);
    wgnn_launch_define(&l, "BIASED", op->bias.buffer != NULL);
    wgnn_launch_define(&l, "D", sizes.features);
    wgnn_launch_define(&l, "E", values);
    for (int i = 0; i < batch_axes; i++) wgnn_launch_param(&l, wgnn_launch_text(&l, "batch%d", i), shape->dim[i]);
    const int64_t blocks = wgnn_ceil_div(queries, f.queries);
    wgnn_launch_param(&l, "blocks", blocks);
    wgnn_launch_param(&l, "queries", queries);
    wgnn_launch_param(&l, "keys", keys);
    set_scoring(&l, op, f.tensor_cores);
    set_undefined(&l, &op->params);
    set_visibility(&l, op, queries, keys);
    l.one_way = f.splits > 1;
    l.flops = 2 * (double)rows * (double)(sizes.keys * (sizes.features + values));
    WGNN_TRY(wgnn_launch_add(&l, plan, sizes.batches / f.heads * blocks * f.splits, f.threads, err));
    return f.splits > 1 ? add_combining(plan, op, &parts.view, f.splits, err) : WGNN_OK;
}

// Where the sums of a wide head would spill, each pass computes the scores again for a part of the values.
static wgnn_status add_in_passes(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err) {
    const int last = op->out.view.shape.rank - 1;
    const int64_t values = op->out.view.shape.dim[last];
    const int64_t most = wgnn_attention_most_values(wgnn_plan_caps(plan), op->out.view.shape.dim[last - 1]);
    if (values <= most) return add_attention(plan, op, err);
    wgnn_sink whole;
    WGNN_TRY(wgnn_sink_prepare(&op->out, &whole, err));
    for (int64_t first = 0; first < values; first += most) {
        const int64_t count = wgnn_min(most, values - first);
        wgnn_attention_op part = *op;
        part.v = wgnn_view_slice(&op->v, last, first, count, 1);
        part.out = whole;
        wgnn_sink_slice(&part.out, last, first, count, 1);
        WGNN_TRY(add_attention(plan, &part, err));
    }
    return WGNN_OK;
}

wgnn_status wgnn_plan_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err) {
    enum { MOST_PLACES = 1 << 28 }; // Sums of a few of them have to fit an i32.
    const wgnn_shape shape = op->out.view.shape;
    const int64_t queries = shape.dim[shape.rank - 2], values = shape.dim[shape.rank - 1];
    const int64_t keys = op->k.shape.dim[op->k.shape.rank - 2], features = op->k.shape.dim[op->k.shape.rank - 1];
    if (!keys || !features || wgnn_max(features, values) > WGNN_ATTENTION_FEATURES || keys + queries > MOST_PLACES)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "attention takes a key or more, 1 to %d features, and %d tokens at most",
                         WGNN_ATTENTION_FEATURES, MOST_PLACES);
    if (!wgnn_view_count(&op->out.view)) return WGNN_OK;
    wgnn_attention_op wide = *op;
    WGNN_TRY(widen("q", &wide.q, shape, queries, features, err));
    WGNN_TRY(widen("k", &wide.k, shape, keys, features, err));
    WGNN_TRY(widen("v", &wide.v, shape, keys, values, err));
    WGNN_TRY(widen("bias", &wide.bias, shape, queries, keys, err));
    WGNN_TRY(widen("key count", &wide.key_count, shape, 1, 1, err));
    return add_in_passes(plan, &wide, err);
}
