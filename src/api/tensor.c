// Making public tensors, and moving data to and from them.
#include "api/objects.h"
#include "api/plan_cache.h"
#include "kernels/elementwise/host_types.h"
#include <inttypes.h>
#include <string.h>

// Fills in all but the tensor's memory.
static wgnn_status describe(wgnn_tensor *t, const wgnn_tensor_desc *d, wgnn_error *err) {
    const wgnn_dtype type = d->type ? d->type : WGNN_F32;
    if (!wgnn_dtype_size(type)) return wgnn_fail(err, WGNN_INVALID, "there is no element type %d", (int)type);
    if (d->layout != WGNN_LAYOUT_NCHW && d->layout != WGNN_LAYOUT_NHWC)
        return wgnn_fail(err, WGNN_INVALID, "there is no layout %d", (int)d->layout);
    if (d->rank < 0 || d->rank > WGNN_MAX_RANK)
        return wgnn_fail(err, WGNN_INVALID, "the rank is %" PRId64 "; it has to be from 0 to %d", d->rank,
                         WGNN_MAX_RANK);
    for (int64_t i = d->rank; i < WGNN_MAX_RANK; i++)
        if (d->dim[i])
            return wgnn_fail(err, WGNN_INVALID, "dim[%" PRId64 "] is set, but the rank is %" PRId64, i, d->rank);
    wgnn_shape shape = {.rank = (int)d->rank};
    memcpy(shape.dim, d->dim, sizeof shape.dim);
    const int64_t count = wgnn_shape_count(&shape);
    if (count < 0)
        return wgnn_fail(err, WGNN_INVALID, "the shape %s has a negative size, or overflows",
                         wgnn_shape_text(&shape).text);
    if (count > WGNN_MAX_ELEMENTS || (uint64_t)count > SIZE_MAX / sizeof(int64_t))
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the shape %s is over the limit of %d elements",
                         wgnn_shape_text(&shape).text, WGNN_MAX_ELEMENTS);
    t->desc = *WGNN_TENSOR_DESC(.type = type, .layout = d->layout, .rank = d->rank);
    memcpy(t->desc.dim, d->dim, sizeof d->dim);
    t->view = wgnn_view_dense(NULL, type, &shape, d->layout == WGNN_LAYOUT_NHWC ? WGNN_CHANNELS_LAST : WGNN_ROW_MAJOR);
    t->bytes = (size_t)count * wgnn_dtype_size(type);
    return WGNN_OK;
}

static uint64_t start_of(const wgnn_tensor *t) { return (uint64_t)t->view.offset * wgnn_dtype_size(t->view.type); }

static wgnn_status borrow(wgnn_tensor *t, const wgnn_tensor_desc *d, wgnn_error *err) {
    if (d->storage && d->webgpu_buffer) return wgnn_fail(err, WGNN_INVALID, "both storage and webgpu_buffer are set");
    if (d->storage && d->storage->dev != t->dev)
        return wgnn_fail(err, WGNN_INVALID, "the storage belongs to another device");
    if (d->storage) WGNN_TRY(wgnn_tensor_make_dense(d->storage, err));
    if (d->storage) t->view.buffer = wgnn_buffer_retain(d->storage->view.buffer);
    if (d->webgpu_buffer) WGNN_TRY(wgnn_buffer_import(t->dev, d->webgpu_buffer, &t->view.buffer, err));
    const uint64_t room = d->storage ? d->storage->bytes : wgnn_buffer_size(t->view.buffer) / 4 * 4;
    if (d->offset > room || t->bytes > room - d->offset)
        return wgnn_fail(err, WGNN_INVALID, "%zu bytes at offset %" PRIu64 " do not fit the %" PRIu64 " that there are",
                         t->bytes, d->offset, room);
    const uint64_t start = (d->storage ? start_of(d->storage) : 0) + d->offset;
    const size_t unit = wgnn_dtype_size(t->view.type) > 4 ? 8 : 4;
    if (start % unit) return wgnn_fail(err, WGNN_INVALID, "the offset %" PRIu64 " is no multiple of %zu", start, unit);
    t->view.offset = t->bytes ? (int64_t)(start / wgnn_dtype_size(t->view.type)) : 0;
    t->borrowed = true;
    return WGNN_OK;
}

static wgnn_status allocate(wgnn_tensor *t, const wgnn_tensor_desc *d, wgnn_error *err) {
    if (d->storage || d->webgpu_buffer) return borrow(t, d, err);
    if (d->offset) return wgnn_fail(err, WGNN_INVALID, "an offset needs storage or a webgpu_buffer");
    return wgnn_buffer_create(t->dev, t->bytes, &t->view.buffer, err);
}

static wgnn_status write_data(const wgnn_tensor *t, const void *data, wgnn_error *err) {
    if (wgnn_buffer_is_constant(t->view.buffer))
        return wgnn_fail(err, WGNN_INVALID, "a packed tensor cannot be written");
    WGNN_TRY(wgnn_tensor_prepare(t, WGNN_USE_WRITE, err));
    if (!t->borrowed) wgnn_buffer_spoil(t->view.buffer, false);
    const size_t rest = t->borrowed ? t->bytes % 4 : 0, most = t->bytes - rest;
    if (most) WGNN_TRY(wgnn_buffer_write(t->view.buffer, start_of(t), data, most, err));
    if (!rest) return WGNN_OK;
    // Transfers move whole words, and part of the last one is not this tensor's.
    uint8_t word[4];
    WGNN_TRY(wgnn_buffers_read(t->dev, &(wgnn_read){t->view.buffer, start_of(t) + most, word, sizeof word}, 1, err));
    memcpy(word, (const uint8_t *)data + most, rest);
    return wgnn_buffer_write(t->view.buffer, start_of(t) + most, word, sizeof word, err);
}

static wgnn_status snapshot(const wgnn_tensor *from, const wgnn_tensor *to, wgnn_error *err) {
    WGNN_TRY(wgnn_tensor_prepare(from, WGNN_USE_DOWNLOAD, err));
    const wgnn_status st = wgnn_copy_host_view(to->dev, &from->view, &to->view, err);
    wgnn_buffer_freeze(to->view.buffer);
    return st;
}

static wgnn_status create(wgnn_device *dev, const wgnn_tensor_desc *desc, const wgnn_tensor *packed, wgnn_tensor **out,
                          wgnn_error *err) {
    wgnn_tensor_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    WGNN_TRY(wgnn_device_enter(dev, err));
    wgnn_tensor *t = wgnn_alloc(1, sizeof *t);
    wgnn_status st = t ? WGNN_OK : wgnn_fail_memory(err);
    if (t) t->dev = wgnn_device_retain(dev);
    if (!st) st = describe(t, &d, err);
    if (!st) st = allocate(t, &d, err);
    if (!st && d.data) st = write_data(t, d.data, err);
    if (!st && packed) st = snapshot(packed, t, err);
    wgnn_device_leave(dev);
    if (st) wgnn_tensor_free(t);
    *out = st ? NULL : t;
    return st;
}

wgnn_status wgnn_tensor_create(wgnn_device *dev, const wgnn_tensor_desc *desc, wgnn_tensor **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "wgnn_tensor_create: out is NULL");
    *out = NULL;
    const wgnn_status st = create(dev, desc, NULL, out, err);
    if (st) wgnn_error_prefix(err, "wgnn_tensor_create");
    return st;
}

wgnn_status wgnn_tensor_wrap(wgnn_device *dev, const wgnn_view *view, bool borrowed, wgnn_tensor **out,
                             wgnn_error *err) {
    wgnn_tensor *t = wgnn_alloc(1, sizeof *t);
    if (!t) return wgnn_fail_memory(err);
    *t = (wgnn_tensor){.dev = wgnn_device_retain(dev), .view = *view, .borrowed = borrowed};
    const wgnn_layout layout = wgnn_view_is_dense(view, WGNN_ROW_MAJOR) ? WGNN_LAYOUT_NCHW : WGNN_LAYOUT_NHWC;
    t->desc = *WGNN_TENSOR_DESC(.type = view->type, .layout = layout, .rank = view->shape.rank);
    memcpy(t->desc.dim, view->shape.dim, (size_t)view->shape.rank * sizeof *t->desc.dim);
    t->bytes = (size_t)wgnn_view_count(view) * wgnn_dtype_size(view->type);
    if (view->buffer) wgnn_buffer_retain(view->buffer);
    const wgnn_status st = view->buffer ? WGNN_OK : wgnn_buffer_create(dev, 0, &t->view.buffer, err);
    if (st) wgnn_tensor_free(t);
    *out = st ? NULL : t;
    return st;
}

wgnn_status wgnn_tensor_detach(const wgnn_tensor *t, wgnn_error *err) {
    wgnn_view dense = wgnn_view_dense(NULL, t->view.type, &t->view.shape, WGNN_ROW_MAJOR);
    WGNN_TRY(wgnn_buffer_create(t->dev, t->bytes, &dense.buffer, err));
    const wgnn_status st = wgnn_copy_host_view(t->dev, &t->view, &dense, err);
    wgnn_buffer_release(st ? dense.buffer : t->view.buffer);
    WGNN_TRY(st);
    wgnn_tensor *changed = (wgnn_tensor *)t; // Its values stay the same.
    changed->view = dense;
    changed->room = changed->axis = 0;
    return WGNN_OK;
}

wgnn_status wgnn_tensor_make_dense(const wgnn_tensor *t, wgnn_error *err) {
    return t->room ? wgnn_tensor_detach(t, err) : WGNN_OK;
}

wgnn_status wgnn_tensor_prepare(const wgnn_tensor *t, wgnn_use use, wgnn_error *err) {
    WGNN_TRY(wgnn_tensor_make_dense(t, err));
    wgnn_device_settle(t->dev, t->view.buffer, use);
    return use == WGNN_USE_WRITE ? WGNN_OK : wgnn_buffer_check_unspoiled(t->view.buffer, err);
}

wgnn_status wgnn_tensor_pack(const wgnn_tensor *weights, wgnn_tensor **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "wgnn_tensor_pack: out is NULL");
    *out = NULL;
    if (!weights) return wgnn_fail(err, WGNN_INVALID, "wgnn_tensor_pack: the tensor is NULL");
    return create(weights->dev, &weights->desc, weights, out, err);
}

void wgnn_tensor_free(wgnn_tensor *tensor) {
    if (!tensor || wgnn_device_enter(tensor->dev, NULL)) return;
    wgnn_device *dev = tensor->dev;
    wgnn_plan_cache_purge(dev, tensor);
    for (size_t i = 0; i < tensor->forms.count; i++) wgnn_buffer_release(tensor->forms.at[i]);
    wgnn_free((void *)tensor->forms.at);
    wgnn_buffer_release(tensor->view.buffer);
    wgnn_free(tensor);
    wgnn_device_leave(dev);
    wgnn_device_close(dev);
}

static void drop_form(wgnn_tensor *t, size_t index) {
    wgnn_buffer_release(t->forms.at[index]);
    memmove((void *)(t->forms.at + index), (void *)(t->forms.at + index + 1),
            (--t->forms.count - index) * sizeof *t->forms.at);
}

void wgnn_tensor_keep_forms(wgnn_tensor *t, const wgnn_plan *plan) {
    enum { OLDER_FORMS = 4 }; // Kept besides this plan's, for calls of other shapes.
    size_t cursor = 0, kept = 0;
    for (wgnn_buffer *form = NULL; (form = wgnn_plan_next_constant(plan, &cursor)); kept++) {
        for (size_t i = t->forms.count; i-- > 0;)
            if (t->forms.at[i] == form) drop_form(t, i);
        if (WGNN_LIST_PUSH(t->forms, form)) wgnn_buffer_retain(form); // Without it, a later call only packs again.
    }
    while (t->forms.count > kept + OLDER_FORMS) drop_form(t, 0);
}

const wgnn_tensor_desc *wgnn_tensor_describe(const wgnn_tensor *tensor) { return tensor ? &tensor->desc : NULL; }

size_t wgnn_tensor_bytes(const wgnn_tensor *tensor) { return tensor ? tensor->bytes : 0; }

static wgnn_status begin_transfer(const wgnn_tensor *t, const void *data, size_t bytes, wgnn_error *err) {
    if (!t) return wgnn_fail(err, WGNN_INVALID, "the tensor is NULL");
    if (bytes != t->bytes)
        return wgnn_fail(err, WGNN_INVALID, "the data has %zu bytes, but a %s tensor of shape %s has %zu", bytes,
                         wgnn_dtype_name(t->view.type), wgnn_shape_text(&t->view.shape).text, t->bytes);
    if (!data && bytes) return wgnn_fail(err, WGNN_INVALID, "the data is NULL");
    return wgnn_device_enter(t->dev, err);
}

wgnn_status wgnn_tensor_upload(wgnn_tensor *tensor, const void *data, size_t bytes, wgnn_error *err) {
    WGNN_TRY(begin_transfer(tensor, data, bytes, err));
    const wgnn_status st = write_data(tensor, data, err);
    wgnn_device_leave(tensor->dev);
    return st;
}

wgnn_status wgnn_tensor_download(const wgnn_tensor *tensor, void *data, size_t bytes, wgnn_error *err) {
    WGNN_TRY(begin_transfer(tensor, data, bytes, err));
    wgnn_status st = wgnn_tensor_prepare(tensor, WGNN_USE_DOWNLOAD, err);
    const wgnn_read read = {tensor->view.buffer, start_of(tensor), data, bytes};
    if (!st) st = wgnn_buffers_read(tensor->dev, &read, bytes ? 1 : 0, err);
    wgnn_device_leave(tensor->dev);
    return st;
}
