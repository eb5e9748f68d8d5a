#include "kernels/attention/attention.h"
#include "kernels/tensor/bind.h"
#include <math.h>
#include <string.h>

typedef struct form {
    const char *shader;
    int threads, queries; // Of a workgroup.
    bool matrix;
} form;

// matrix.wgsl shares a fragment's rows out among a subgroup, and its tiles take at most 28 KiB.
static bool suits_matrix_units(const wgnn_adapter *a) {
    return a->matrix_m && a->subgroup_size % a->matrix_m == 0 && a->subgroup_size / a->matrix_m <= 4 &&
           a->matrix_n % 8 == 0 && a->matrix_k % 8 == 0 && a->workgroup_bytes >= 28 << 10;
}

// As tiled.wgsl lays it out.
static int64_t tiled_bytes(int64_t features, int64_t values) {
    const int64_t pitch = wgnn_ceil_div(features, 4) / 2 * 2 + 1;
    return 32L * 16 * (pitch + wgnn_max(pitch, wgnn_ceil_div(values, 4)) + 11);
}

// A software adapter is better off with a thread for each query, but f16 is no use to it anyway: it runs the GPUs'
// forms then, so that they get tested.
static form choose_form(const wgnn_adapter *a, bool half, int64_t features, int64_t values) {
    if (half && suits_matrix_units(a))
        return (form){"kernels/attention/matrix", 4 * (int)a->subgroup_size, 4 * (int)a->matrix_m, true};
    if (a->kind == WGNN_ADAPTER_SOFTWARE && !half) return (form){"kernels/attention/rows", 32, 32};
    if (tiled_bytes(features, values) <= a->workgroup_bytes) return (form){"kernels/attention/tiled", 64, 32};
    return (form){"kernels/attention/rows", 128, 32};
}

static wgnn_status bind_input(wgnn_launch *l, const char *name, const wgnn_view *v, wgnn_shape shape, int64_t rows,
                              int64_t columns, bool f16x8, wgnn_error *err) {
    const int last = shape.rank - 1;
    shape.dim[last - 1] = rows;
    shape.dim[last] = columns;
    wgnn_view wide;
    if (!wgnn_view_broadcast(v, &shape, &wide))
        return wgnn_fail(err, WGNN_INVALID, "attention's %s has the shape %s, which does not broadcast to %s", name,
                         wgnn_shape_text(&v->shape).text, wgnn_shape_text(&shape).text);
    f16x8 = f16x8 && wgnn_view_has_f16x8(&wide, last);
    (f16x8 ? wgnn_launch_f16x8 : wgnn_launch_view)(l, name, &wide, last);
    return WGNN_OK;
}

wgnn_status wgnn_plan_attention(wgnn_plan *plan, const wgnn_attention_op *op, wgnn_error *err) {
    const wgnn_adapter *adapter = &wgnn_plan_caps(plan)->adapter;
    const wgnn_shape shape = op->out.view.shape;
    const int batch_axes = shape.rank - 2;
    const int64_t queries = shape.dim[batch_axes], values = shape.dim[batch_axes + 1];
    const int64_t keys = op->k.shape.dim[op->k.shape.rank - 2], features = op->k.shape.dim[op->k.shape.rank - 1];
    if (!keys || !features || wgnn_max(features, values) > WGNN_ATTENTION_FEATURES)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "attention takes a key or more, and 1 to %d features",
                         WGNN_ATTENTION_FEATURES);
    if (!wgnn_view_count(&op->out.view)) return WGNN_OK;
    const form f = choose_form(adapter, op->half, features, values);

    wgnn_launch l;
    wgnn_launch_begin(&l, f.shader);
    wgnn_launch_label(&l, "attention-%s", strrchr(f.shader, '/') + 1);
    WGNN_TRY(bind_input(&l, "q", &op->q, shape, queries, features, f.matrix, err));
    WGNN_TRY(bind_input(&l, "k", &op->k, shape, keys, features, f.matrix, err));
    WGNN_TRY(bind_input(&l, "v", &op->v, shape, keys, values, f.matrix, err));
    if (op->bias.buffer) WGNN_TRY(bind_input(&l, "bias", &op->bias, shape, queries, keys, false, err));
    WGNN_TRY(wgnn_launch_sink(&l, &op->out, err));
    wgnn_launch_define(&l, "BATCH_AXES", batch_axes);
    wgnn_launch_define(&l, "BIASED", op->bias.buffer != NULL);
    wgnn_launch_define(&l, "D", features);
    wgnn_launch_define(&l, "E", values);
    wgnn_launch_define(&l, "QUERIES", f.queries);
    wgnn_launch_define(&l, "FM", adapter->matrix_m);
    wgnn_launch_define(&l, "FN", adapter->matrix_n);
    wgnn_launch_define(&l, "FK", adapter->matrix_k);
    for (int i = 0; i < batch_axes; i++) wgnn_launch_param(&l, wgnn_launch_text(&l, "batch%d", i), shape.dim[i]);
    const int64_t blocks = wgnn_ceil_div(queries, f.queries),
                  batches = wgnn_view_count(&op->out.view) / (queries * values);
    wgnn_launch_param(&l, "blocks", blocks);
    wgnn_launch_param(&l, "queries", queries);
    wgnn_launch_param(&l, "keys", keys);
    wgnn_launch_param(&l, "zero_if_masked", op->zero_if_masked);
    wgnn_launch_define(&l, "MASK_REPLACES", op->mask_replaces);
    // A power of two, which changes no rounding. Products of f16 cannot overflow f32.
    const bool scales_early = !f.matrix && isnormal(op->scale) && fabsf(op->scale) < 1;
    const float query_scale = scales_early ? ldexpf(1, ilogbf(op->scale)) : 1;
    wgnn_launch_param_float(&l, "query_scale", query_scale);
    wgnn_launch_param_float(&l, "scale", op->scale / query_scale);
    l.flops = 2 * (double)(batches * queries) * (double)(keys * (features + values));
    return wgnn_launch_add(&l, plan, batches * blocks, f.threads, err);
}
