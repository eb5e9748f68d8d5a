// Reading and writing single elements of any type. Arrays need not be aligned.
#ifndef WGNN_BASE_DTYPE_H
#define WGNN_BASE_DTYPE_H

#include "wgnn/core.h"
#include <stdbool.h>

// The floats that the GPU computes in f32, and that every kernel takes. Doubles are emulated.
static inline bool wgnn_dtype_is_native_float(wgnn_dtype t) { return t == WGNN_F32 || t == WGNN_F16 || t == WGNN_BF16; }
static inline bool wgnn_dtype_is_float(wgnn_dtype t) { return wgnn_dtype_is_native_float(t) || t == WGNN_F64; }

// These convert as wgnn_convert does.
double wgnn_element_float(const void *data, wgnn_dtype type, size_t index);
int64_t wgnn_element_int(const void *data, wgnn_dtype type, size_t index);
void wgnn_element_set_float(void *data, wgnn_dtype type, size_t index, double value);
void wgnn_element_set_int(void *data, wgnn_dtype type, size_t index, int64_t value);

#endif
