// Comparing a run in f16 with one in f32, layer by layer.
#include "model/model.h"
#include <math.h>
#include <string.h>

static wgnn_status run_probed(wgnn_model *model, wgnn_precision precision, const wgnn_array *inputs, size_t count,
                              wgnn_execution **out, wgnn_error *err) {
    const wgnn_execution options = {.model = model, .precision = precision, .probing = true, .err = err};
    return wgnn_model_run_aside(&options, inputs, count, out);
}

static wgnn_layer_check measure(const char *layer, const void *full, const void *half, wgnn_dtype type, size_t count) {
    wgnn_layer_check row = {.layer = layer};
    for (size_t i = 0; i < count; i++) {
        const double wanted = wgnn_element_float(full, type, i), got = wgnn_element_float(half, type, i);
        if (!isfinite(wanted)) continue;
        row.largest = fmax(row.largest, fabs(wanted));
        if (isfinite(got)) row.error = fmax(row.error, fabs(got - wanted));
        row.overflows += !isfinite(got);
    }
    if (row.largest > 0) row.error /= row.largest;
    return row;
}

static wgnn_status compare(wgnn_model *model, const wgnn_probe *full, const wgnn_probe *half, wgnn_error *err) {
    const size_t count = (size_t)full->count, bytes = count * sizeof(float);
    float *values = wgnn_alloc_raw(2 * bytes);
    if (!values) return wgnn_fail_memory(err);
    const wgnn_read reads[] = {{full->buffer, 0, values, bytes}, {half->buffer, 0, values + count, bytes}};
    wgnn_status st = wgnn_buffers_read(model->dev, reads, 2, err);
    if (!st && !WGNN_LIST_PUSH(model->checks, measure(half->layer, values, values + count, WGNN_F32, count)))
        st = wgnn_fail_memory(err);
    wgnn_free(values);
    return st;
}

// Both runs store the same tensors in the same order, unless rounding changes a branch or a size. The rows end there.
static wgnn_status compare_runs(wgnn_model *model, const wgnn_execution *full, const wgnn_execution *half,
                                wgnn_error *err) {
    for (size_t s = 0; s < full->path.count && s < half->path.count; s++) {
        const wgnn_lowered *a = &full->path.at[s].segment->lowered, *b = &half->path.at[s].segment->lowered;
        for (size_t i = 0; i < a->probes.count && i < b->probes.count; i++) {
            const wgnn_probe *x = &a->probes.at[i], *y = &b->probes.at[i];
            if (x->id != y->id || x->count != y->count || x->layer != y->layer) return WGNN_OK;
            WGNN_TRY(compare(model, x, y, err));
        }
    }
    return WGNN_OK;
}

static wgnn_status compare_outputs(wgnn_model *model, const wgnn_arrays *full, const wgnn_arrays *half,
                                   wgnn_error *err) {
    for (size_t i = 0; i < wgnn_arrays_count(full); i++) {
        const wgnn_array *a = wgnn_arrays_get(full, i), *b = wgnn_arrays_get(half, i);
        if (!a->data || !wgnn_dtype_is_float(a->type)) continue;
        size_t count = 1;
        for (uint32_t axis = 0; axis < a->rank; axis++) count *= (size_t)a->dim[axis];
        const bool alike = a->type == b->type && a->rank == b->rank && !memcmp(a->dim, b->dim, sizeof a->dim);
        wgnn_layer_check row = measure(model->network.outputs[i].name, a->data, b->data, a->type, alike ? count : 0);
        if (!alike) row.error = INFINITY;
        row.output = true;
        if (!WGNN_LIST_PUSH(model->checks, row)) return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

wgnn_status wgnn_model_check(wgnn_model *model, const wgnn_array *inputs, size_t input_count, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    const wgnn_adapter *adapter = &wgnn_device_caps(model->dev)->adapter;
    wgnn_execution *full = NULL, *half = NULL;
    wgnn_error failure;
    model->checks.count = 0;
    wgnn_status st = WGNN_OK;
    if (!adapter->has_f16) st = wgnn_fail(&failure, WGNN_UNSUPPORTED, "%s has no f16 to check", adapter->name);
    if (!st) st = run_probed(model, WGNN_PRECISION_F32, inputs, input_count, &full, &failure);
    if (!st) st = run_probed(model, WGNN_PRECISION_F16, inputs, input_count, &half, &failure);
    if (!st) st = compare_runs(model, full, half, &failure);
    if (!st) st = compare_outputs(model, full->arrays, half->arrays, &failure);
    if (st) model->checks.count = 0;
    if (st && err) *err = failure;
    wgnn_execution_free(full);
    wgnn_execution_free(half);
    wgnn_segments_evict(model, model->dev); // These hold a copy of every layer.
    wgnn_device_leave(model->dev);
    return st;
}

const wgnn_layer_check *wgnn_model_checked_layer(const wgnn_model *model, size_t index) {
    return model && index < model->checks.count ? &model->checks.at[index] : NULL;
}
