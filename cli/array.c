#include "array.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

// SIZE_MAX on overflow.
static size_t product(const wgnn_array *array, size_t total) {
    for (uint32_t i = 0; i < array->rank; i++)
        if (!array->dim[i]) return 0;
    for (uint32_t i = 0; i < array->rank; i++) {
        if (array->dim[i] < 0 || total > SIZE_MAX / (uint64_t)array->dim[i]) return SIZE_MAX;
        total *= (size_t)array->dim[i];
    }
    return total;
}

size_t array_count(const wgnn_array *array) { return product(array, 1); }

size_t array_bytes(const wgnn_array *array) { return product(array, wgnn_dtype_size(array->type)); }

bool is_float(wgnn_dtype type) { return type == WGNN_F16 || type == WGNN_BF16 || type == WGNN_F32 || type == WGNN_F64; }

double array_value(const wgnn_array *array, size_t index) {
    if (array->type == WGNN_F32) return ((const float *)array->data)[index];
    double value = 0;
    const char *element = (const char *)array->data + index * wgnn_dtype_size(array->type);
    wgnn_convert(&value, WGNN_F64, element, array->type, 1, NULL);
    return value;
}

PRINTF_LIKE(2) static void append(shape_text *shape, const char *format, ...) {
    const size_t used = strlen(shape->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(shape->text + used, sizeof shape->text - used, format, arguments);
    va_end(arguments);
}

shape_text array_shape(const wgnn_array *array) {
    shape_text shape = {""};
    if (!array->rank) append(&shape, "scalar");
    for (uint32_t i = 0; i < array->rank; i++) append(&shape, "%s%" PRId64, i ? "x" : "", array->dim[i]);
    return shape;
}

shape_text port_shape(const wgnn_port *port) {
    if (port->rank < 0) return (shape_text){"of any shape"};
    shape_text shape = {"["};
    for (int32_t i = 0; i < port->rank; i++) {
        if (i) append(&shape, ", ");
        if (port->dim[i] >= 0) {
            append(&shape, "%" PRId64, port->dim[i]);
        } else {
            append(&shape, "%.28s", port->dim_name[i] && *port->dim_name[i] ? port->dim_name[i] : "?");
        }
    }
    append(&shape, "]");
    return shape;
}

wgnn_status array_allocate(wgnn_array *array, const char *what, wgnn_error *err) {
    const size_t bytes = array_bytes(array);
    array->data = bytes < PTRDIFF_MAX ? calloc(bytes + 1, 1) : NULL;
    if (array->data) return WGNN_OK;
    return FAIL(err, WGNN_OUT_OF_MEMORY, "out of host memory for '%s', which is %s", what, array_shape(array).text);
}

wgnn_status array_convert(wgnn_array *array, wgnn_dtype type, wgnn_error *err) {
    if (array->type == type) return WGNN_OK;
    wgnn_array old = *array;
    array->type = type;
    wgnn_status st = array_allocate(array, array->name ? array->name : "an input", err);
    if (!st) st = wgnn_convert((void *)array->data, type, old.data, old.type, array_count(array), err);
    array_free(&old);
    return st;
}

wgnn_status array_read_pb(const char *path, wgnn_array *out, wgnn_error *err) {
    wgnn_arrays *list;
    TRY(wgnn_arrays_read_pb(path, &list, err));
    const wgnn_array *read = wgnn_arrays_get(list, 0);
    *out = *read;
    out->name = NULL;
    const wgnn_status st = array_allocate(out, path, err);
    if (!st && array_bytes(read)) memcpy((void *)out->data, read->data, array_bytes(read));
    wgnn_arrays_free(list);
    return st;
}

void array_free(wgnn_array *array) {
    free((void *)array->data);
    array->data = NULL;
}
