#include "selftest/fixture.h"
#include "base/dtype.h"
#include "base/memory.h"
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { SIDE_BYTES = 1 << 20, MOST_VALUES = SIDE_BYTES };

wgnn_status wgnn_fixture_create(wgnn_device *dev, wgnn_fixture **out, wgnn_error *err) {
    wgnn_fixture *f = *out = wgnn_alloc(1, sizeof *f);
    if (!f) return wgnn_fail_memory(err);
    f->dev = dev;
    f->values = wgnn_alloc(MOST_VALUES, sizeof *f->values);
    f->inputs.bytes = wgnn_alloc(SIDE_BYTES, 1);
    f->outputs.bytes = wgnn_alloc(SIDE_BYTES, 1);
    if (!f->values || !f->inputs.bytes || !f->outputs.bytes) return wgnn_fail_memory(err);
    WGNN_TRY(wgnn_buffer_create(dev, SIDE_BYTES, &f->inputs.buffer, err));
    WGNN_TRY(wgnn_buffer_create(dev, SIDE_BYTES, &f->outputs.buffer, err));
    return wgnn_plan_create(dev, &f->plan, err);
}

void wgnn_fixture_free(wgnn_fixture *f) {
    if (!f) return;
    wgnn_plan_destroy(f->plan);
    wgnn_buffer_release(f->inputs.buffer);
    wgnn_buffer_release(f->outputs.buffer);
    wgnn_free(f->inputs.bytes);
    wgnn_free(f->outputs.bytes);
    wgnn_free(f->values);
    wgnn_free(f);
}

static struct wgnn_fixture_tensor *add(wgnn_fixture *f, struct wgnn_fixture_side *side, wgnn_dtype type,
                                       const wgnn_shape *shape) {
    const int64_t count = wgnn_shape_count(shape), size = (int64_t)wgnn_dtype_size(type);
    assert(side->count < WGNN_COUNT(side->tensors));
    struct wgnn_fixture_tensor *t = &side->tensors[side->count++];
    t->known = (wgnn_known){wgnn_view_dense(side->buffer, type, shape, WGNN_ROW_MAJOR), f->values + f->values_used};
    t->known.view.offset = (int64_t)side->used / size;
    side->used += (size_t)wgnn_round_up(count * size, WGNN_BINDING_ALIGN);
    f->values_used += (size_t)count;
    assert(side->used <= SIDE_BYTES && f->values_used <= MOST_VALUES);
    return t;
}

wgnn_known wgnn_fixture_input(wgnn_fixture *f, wgnn_dtype type, wgnn_shape shape) {
    const wgnn_known k = add(f, &f->inputs, type, &shape)->known;
    const bool is_random = wgnn_dtype_is_float(type) || type == WGNN_I8;
    for (int64_t i = is_random ? wgnn_shape_count(&shape) : 0; i-- > 0;) {
        f->seed = f->seed * 1664525U + 1013904223U;
        k.at[i] = type == WGNN_I8 ? (f->seed >> 24) - 128.0 : (f->seed >> 16) % 17 / 8.0 - 1;
    }
    return k;
}

wgnn_known wgnn_fixture_output(wgnn_fixture *f, wgnn_dtype type, wgnn_shape shape, double tolerance) {
    struct wgnn_fixture_tensor *t = add(f, &f->outputs, type, &shape);
    t->tolerance = tolerance;
    snprintf(t->label, sizeof t->label, "%s", f->label ? f->label : "the output");
    return t->known;
}

static wgnn_status compare(const struct wgnn_fixture_tensor *t, const uint8_t *bytes, wgnn_error *err) {
    const wgnn_view *v = &t->known.view;
    for (size_t i = 0, count = (size_t)wgnn_view_count(v); i < count; i++) {
        uint8_t rounded[sizeof(double)];
        wgnn_element_set_float(rounded, v->type, 0, t->known.at[i]);
        const double want = wgnn_element_float(rounded, v->type, 0);
        const double got = wgnn_element_float(bytes, v->type, (size_t)v->offset + i);
        const bool near = isfinite(want) && fabs(got - want) <= t->tolerance * fmax(fabs(want), 1);
        if (!near && got != want && !(isnan(got) && isnan(want)))
            return wgnn_fail(err, WGNN_INTERNAL, "element %zu of %s is %.9g, and should be %.9g", i, t->label, got,
                             want);
    }
    return WGNN_OK;
}

wgnn_status wgnn_fixture_verify(wgnn_fixture *f, wgnn_error *err) {
    struct wgnn_fixture_side *in = &f->inputs, *out = &f->outputs;
    if (!out->count) return WGNN_OK;
    for (const struct wgnn_fixture_tensor *t = in->tensors; t < in->tensors + in->count; t++) {
        const wgnn_view *v = &t->known.view;
        WGNN_TRY(wgnn_convert(in->bytes + (size_t)v->offset * wgnn_dtype_size(v->type), v->type, t->known.at, WGNN_F64,
                              (size_t)wgnn_view_count(v), err));
    }
    memset(out->bytes, 0x77, out->used); // A large finite number in every type, for what a kernel fails to write.
    WGNN_TRY(wgnn_buffer_write(in->buffer, 0, in->bytes, in->used, err));
    WGNN_TRY(wgnn_buffer_write(out->buffer, 0, out->bytes, out->used, err));
    WGNN_TRY(wgnn_plan_finish(f->plan, err));
    WGNN_TRY(wgnn_plan_submit(f->plan, err));
    WGNN_TRY(wgnn_buffers_read(f->dev, &(wgnn_read){out->buffer, 0, out->bytes, out->used}, 1, err));
    for (size_t i = 0; i < out->count; i++) WGNN_TRY(compare(&out->tensors[i], out->bytes, err));
    return WGNN_OK;
}
