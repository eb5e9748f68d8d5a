// Dynamic quantisation to uint8, as ONNX's DynamicQuantizeLinear defines it.
#ifndef WGNN_KERNELS_QUANTIZED_DYNAMIC_H
#define WGNN_KERNELS_QUANTIZED_DYNAMIC_H

#include "kernels/tensor/view.h"

typedef struct wgnn_dynamic_quantize_op {
    wgnn_view x;           // [count], floats.
    wgnn_view centred;     // [count], F32: the codes less the zero point.
    wgnn_view scale, zero; // One F32 each.
} wgnn_dynamic_quantize_op;

wgnn_status wgnn_plan_dynamic_quantize(wgnn_plan *plan, const wgnn_dynamic_quantize_op *op, wgnn_error *err);

#endif
