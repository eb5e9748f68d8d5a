// Arrays in host memory: their sizes, their shapes as text, and data that the command owns.
#ifndef WGNN_CLI_ARRAY_H
#define WGNN_CLI_ARRAY_H

#include "report.h"

size_t array_count(const wgnn_array *array);
size_t array_bytes(const wgnn_array *array);
bool is_float(wgnn_dtype type);
double array_value(const wgnn_array *array, size_t index);

typedef struct shape_text {
    char text[256];
} shape_text;
shape_text array_shape(const wgnn_array *array); // "1x3x224x224", or "scalar".
shape_text port_shape(const wgnn_port *port);    // "[batch, 3, ?, ?]".

// Gives zeroed data to an array whose type and shape are set. what names it in an error.
wgnn_status array_allocate(wgnn_array *array, const char *what, wgnn_error *err);
wgnn_status array_convert(wgnn_array *array, wgnn_dtype type, wgnn_error *err);
// The array has no name.
wgnn_status array_read_pb(const char *path, wgnn_array *out, wgnn_error *err);
void array_free(wgnn_array *array);

#endif
