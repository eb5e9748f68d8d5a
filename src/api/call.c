#include "api/call.h"
#include "api/plan_cache.h"
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// Our own copy of a caller's descriptor.
typedef union any_desc {
    struct {
        size_t struct_size;
        wgnn_recording *recording;
    } head;
    _Alignas(int64_t) char bytes[512];
} any_desc;

static wgnn_status read_desc(const wgnn_api_kernel *k, const void *theirs, any_desc *d, wgnn_call_identity *call,
                             wgnn_error *err) {
    assert(k->desc_size <= sizeof *d);
    WGNN_TRY(wgnn_desc_copy(d, k->desc_size, theirs, err));
    *call = (wgnn_call_identity){0};
    for (size_t i = 0; k->fields[i].name; i++) {
        assert(i < WGNN_CALL_TENSORS);
        memcpy((void *)&call->tensors[i], d->bytes + k->fields[i].offset, sizeof(wgnn_tensor *));
    }
    const char *text = NULL;
    const size_t before = k->text_offset, after = before ? before + sizeof text : 0;
    if (before) memcpy((void *)&text, d->bytes + before, sizeof text);
    wgnn_key_add_string(&call->key, k->name);
    wgnn_key_add(&call->key, d->bytes, before);
    wgnn_key_add(&call->key, d->bytes + after, k->desc_size - after);
    if (text) wgnn_key_add_string(&call->key, text);
    return WGNN_OK;
}

static wgnn_status check_output(const wgnn_api_kernel *k, wgnn_tensor *const *tensors, size_t index, wgnn_error *err) {
    const wgnn_tensor_field *field = &k->fields[index];
    if (wgnn_buffer_is_constant(tensors[index]->view.buffer))
        return wgnn_fail(err, WGNN_INVALID, "%s is packed, so it cannot be written", field->name);
    for (size_t i = 0; k->fields[i].name; i++) {
        if (i == index || !tensors[i] || !wgnn_view_overlaps(&tensors[index]->view, &tensors[i]->view)) continue;
        bool may_be = false;
        for (size_t n = 0; n < WGNN_COUNT(field->may_be) && field->may_be[n]; n++)
            may_be |= strcmp(field->may_be[n], k->fields[i].name) == 0;
        if (may_be && wgnn_view_equal(&tensors[index]->view, &tensors[i]->view)) continue;
        return wgnn_fail(err, WGNN_INVALID, "%s overlaps %s%s", field->name, k->fields[i].name,
                         may_be ? " without being the same elements in the same layout" : "");
    }
    return WGNN_OK;
}

static wgnn_status check_tensor(const wgnn_tensor_field *field, const wgnn_tensor *t, wgnn_error *err) {
    if (!t)
        return field->flags & WGNN_FIELD_REQUIRED ? wgnn_fail(err, WGNN_INVALID, "%s is NULL", field->name) : WGNN_OK;
    const bool integers = field->flags & WGNN_FIELD_INTEGERS;
    const wgnn_dtype type = t->view.type;
    if (integers ? type == WGNN_I32 : type == WGNN_F32 || type == WGNN_F16) return WGNN_OK;
    return wgnn_fail(err, WGNN_UNSUPPORTED, "%s is %s, and has to be %s", field->name, wgnn_dtype_name(t->view.type),
                     integers ? "int32" : "float32 or float16");
}

static wgnn_status check_tensors(const wgnn_api_kernel *k, const wgnn_device *dev, wgnn_tensor *const *tensors,
                                 wgnn_error *err) {
    for (size_t i = 0; k->fields[i].name; i++) {
        WGNN_TRY(check_tensor(&k->fields[i], tensors[i], err));
        if (tensors[i] && tensors[i]->dev != dev)
            return wgnn_fail(err, WGNN_INVALID, "%s belongs to another device", k->fields[i].name);
    }
    bool has_output = false;
    for (size_t i = 0; k->fields[i].name; i++) {
        if (!tensors[i] || !(k->fields[i].flags & WGNN_FIELD_WRITTEN)) continue;
        WGNN_TRY(check_output(k, tensors, i, err));
        has_output = true;
    }
    return has_output ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "every output is NULL");
}

static wgnn_status record(const wgnn_api_kernel *k, const wgnn_device *dev, const any_desc *d, wgnn_error *err) {
    wgnn_recording *r = d->head.recording;
    if (r->dev != dev) return wgnn_fail(err, WGNN_INVALID, "the recording belongs to another device");
    if (r->closed) return wgnn_fail(err, WGNN_INVALID, "the recording is finished, and takes no more calls");
    char layer[64];
    snprintf(layer, sizeof layer, "%s %zu", k->name, r->calls);
    WGNN_TRY(wgnn_plan_layer(r->plan, layer, err));
    wgnn_plan_begin_call(r->plan);
    const size_t length = wgnn_plan_length(r->plan);
    const wgnn_status st = k->plan(r->plan, d, err);
    if (st) wgnn_plan_truncate(r->plan, length);
    r->calls += !st;
    return st;
}

static wgnn_status plan_and_cache(const wgnn_api_kernel *k, wgnn_device *dev, const any_desc *d,
                                  const wgnn_call_identity *call, wgnn_plan **plan, wgnn_error *err) {
    wgnn_status st = wgnn_plan_create(dev, plan, err);
    if (!st) st = k->plan(*plan, d, err);
    if (!st) st = wgnn_plan_finish(*plan, err);
    if (!st) st = wgnn_plan_cache_add(dev, call, *plan, err);
    if (st) wgnn_plan_destroy(*plan);
    for (size_t i = 0; i < WGNN_CALL_TENSORS && !st; i++)
        if (call->tensors[i] && wgnn_buffer_is_constant(call->tensors[i]->view.buffer))
            wgnn_tensor_keep_forms(call->tensors[i], *plan);
    return st;
}

static wgnn_status run(const wgnn_api_kernel *k, wgnn_device *dev, const void *desc, wgnn_error *err) {
    any_desc d;
    wgnn_call_identity call;
    WGNN_TRY(read_desc(k, desc, &d, &call, err));
    for (size_t i = 0; k->fields[i].name; i++) {
        const wgnn_tensor *t = call.tensors[i];
        const wgnn_use use = k->fields[i].flags & WGNN_FIELD_WRITTEN ? WGNN_USE_WRITE : WGNN_USE_READ;
        if (t && t->dev == dev)
            WGNN_TRY(d.head.recording ? wgnn_tensor_make_dense(t, err) : wgnn_tensor_prepare(t, use, err));
    }
    wgnn_plan *plan = d.head.recording ? NULL : wgnn_plan_cache_find(dev, call.key);
    if (plan) return wgnn_plan_submit(plan, err);
    WGNN_TRY(check_tensors(k, dev, call.tensors, err));
    if (d.head.recording) return record(k, dev, &d, err);
    WGNN_TRY(plan_and_cache(k, dev, &d, &call, &plan, err));
    return wgnn_plan_submit(plan, err);
}

wgnn_status wgnn_api_call(const wgnn_api_kernel *kernel, wgnn_device *dev, const void *desc, wgnn_error *err) {
    wgnn_status st = wgnn_device_enter(dev, err);
    if (!st) {
        st = run(kernel, dev, desc, err);
        wgnn_device_leave(dev);
    }
    if (st) wgnn_error_prefix(err, "wgnn_%s", kernel->name);
    return st;
}

static wgnn_status describe_output(const wgnn_api_kernel *k, const void *desc, bool image, wgnn_tensor_desc *out,
                                   wgnn_error *err) {
    if (!out || out->struct_size < offsetof(wgnn_tensor_desc, dim) + sizeof out->dim)
        return wgnn_fail(err, WGNN_INVALID, "y is NULL, or its struct_size is not set");
    any_desc d;
    wgnn_call_identity call;
    WGNN_TRY(read_desc(k, desc, &d, &call, err));
    for (size_t i = 0; k->fields[i].name; i++)
        if (!(k->fields[i].flags & WGNN_FIELD_WRITTEN)) WGNN_TRY(check_tensor(&k->fields[i], call.tensors[i], err));
    wgnn_shape shape = {0};
    WGNN_TRY(k->output_shape(&d, &shape, err));
    assert(call.tensors[0]);
    out->type = call.tensors[0]->desc.type;
    out->layout = image ? call.tensors[0]->desc.layout : WGNN_LAYOUT_NCHW;
    out->rank = shape.rank;
    for (int i = 0; i < WGNN_MAX_RANK; i++) out->dim[i] = i < shape.rank ? shape.dim[i] : 0;
    return WGNN_OK;
}

wgnn_status wgnn_api_output(const wgnn_api_kernel *kernel, const void *desc, bool image, wgnn_tensor_desc *out,
                            wgnn_error *err) {
    const wgnn_status st = describe_output(kernel, desc, image, out, err);
    if (st) wgnn_error_prefix(err, "wgnn_%s_output", kernel->name);
    return st;
}

wgnn_status wgnn_expect_shape(const char *name, const wgnn_tensor *t, const wgnn_shape *shape, wgnn_error *err) {
    if (!t || wgnn_shape_equal(&t->view.shape, shape)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, expected %s", name, wgnn_shape_text(&t->view.shape).text,
                     wgnn_shape_text(shape).text);
}

wgnn_status wgnn_expect_rank(const char *name, const wgnn_tensor *t, int least, int most, wgnn_error *err) {
    if (!t || (t->view.shape.rank >= least && t->view.shape.rank <= most)) return WGNN_OK;
    const wgnn_shape_string shape = wgnn_shape_text(&t->view.shape);
    if (least == most)
        return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, expected %d axes", name, shape.text, most);
    return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, expected %d to %d axes", name, shape.text, least, most);
}

wgnn_status wgnn_expect_choice(const char *name, int value, int last, wgnn_error *err) {
    if (value >= 0 && value <= last) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "there is no %s %d", name, value);
}

wgnn_status wgnn_expect_range(const char *name, float value, float least, float most, wgnn_error *err) {
    if (value >= least && value <= most) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s is %g; it has to be from %.8g to %.8g", name, (double)value, (double)least,
                     (double)most);
}

wgnn_status wgnn_expect_scalar(const char *name, const wgnn_tensor *t, wgnn_view *out, wgnn_error *err) {
    *out = wgnn_tensor_view(t);
    out->shape.rank = 0;
    if (!t || wgnn_view_count(&t->view) == 1) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, expected one element", name,
                     wgnn_shape_text(&t->view.shape).text);
}

wgnn_status wgnn_expect_broadcast(const char *name, const wgnn_tensor *t, const wgnn_shape *shape, wgnn_error *err) {
    wgnn_view wide;
    if (!t || wgnn_view_broadcast(&t->view, shape, &wide)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, which does not broadcast to %s", name,
                     wgnn_shape_text(&t->view.shape).text, wgnn_shape_text(shape).text);
}

wgnn_status wgnn_expect_reserved(uint32_t value, wgnn_error *err) {
    return value ? wgnn_fail(err, WGNN_UNSUPPORTED, "the reserved field is set") : WGNN_OK;
}

float wgnn_field_or(float value, float fallback) { return value == 0 && !signbit(value) ? fallback : value; }

wgnn_status wgnn_field_epsilon(float value, float *epsilon, wgnn_error *err) {
    *epsilon = wgnn_field_or(value, 1e-5F);
    if (*epsilon >= 0 && isfinite(*epsilon)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "epsilon is %g; it has to be finite and not negative", (double)value);
}
