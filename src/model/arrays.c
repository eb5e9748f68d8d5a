// Lists of arrays that own their data.
#include "model/model.h"
#include "onnx/onnx.h"
#include <string.h>

struct wgnn_arrays {
    size_t count;
    struct {
        wgnn_array array;
        void *block; // The data, then the name.
    } items[];
};

wgnn_arrays *wgnn_arrays_create(size_t count) {
    wgnn_arrays *list = wgnn_alloc(1, sizeof *list + count * sizeof *list->items);
    if (list) list->count = count;
    return list;
}

bool wgnn_arrays_set(wgnn_arrays *list, size_t index, const char *name, wgnn_dtype type, const wgnn_shape *shape,
                     void **data) {
    const size_t bytes = data ? (size_t)wgnn_shape_count(shape) * wgnn_dtype_size(type) : 0, length = strlen(name) + 1;
    char *block = wgnn_alloc_raw(bytes + length);
    if (!block) return false;
    memcpy(block + bytes, name, length);
    wgnn_array *array = &list->items[index].array;
    *array =
        (wgnn_array){.name = block + bytes, .data = data ? block : NULL, .type = type, .rank = (uint32_t)shape->rank};
    memcpy(array->dim, shape->dim, (size_t)shape->rank * sizeof *array->dim);
    list->items[index].block = block;
    if (data) *data = block;
    return true;
}

size_t wgnn_arrays_count(const wgnn_arrays *list) { return list ? list->count : 0; }

const wgnn_array *wgnn_arrays_get(const wgnn_arrays *list, size_t index) {
    return index < wgnn_arrays_count(list) ? &list->items[index].array : NULL;
}

void wgnn_arrays_discard(wgnn_arrays *list, size_t index) {
    if (index >= wgnn_arrays_count(list)) return;
    wgnn_free(list->items[index].block);
    list->items[index].block = NULL;
    list->items[index].array.data = list->items[index].array.name = NULL;
}

void wgnn_arrays_free(wgnn_arrays *list) {
    for (size_t i = 0; i < wgnn_arrays_count(list); i++) wgnn_free(list->items[i].block);
    wgnn_free(list);
}

wgnn_status wgnn_arrays_read_pb(const char *path, wgnn_arrays **out, wgnn_error *err) {
    if (out) *out = NULL;
    if (!path || !out) return wgnn_fail(err, WGNN_INVALID, "wgnn_arrays_read_pb: an argument is NULL");
    wgnn_network owner = {0};
    const char *name = NULL;
    const wgnn_constant *c = NULL;
    wgnn_status st = wgnn_onnx_read_tensor(path, &owner, &name, &c, err);
    wgnn_arrays *list = st ? NULL : wgnn_arrays_create(1);
    void *data = NULL;
    if (!st && (!list || !wgnn_arrays_set(list, 0, name, c->type, &c->shape, &data))) st = wgnn_fail_memory(err);
    if (!st) st = wgnn_convert(data, c->type, c->data, c->type, (size_t)wgnn_shape_count(&c->shape), err);
    if (st) wgnn_arrays_free(list);
    *out = st ? NULL : list;
    wgnn_network_free(&owner);
    return st;
}
