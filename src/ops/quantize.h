// What the operators on quantised tensors share.
#ifndef WGNN_OPS_QUANTIZE_H
#define WGNN_OPS_QUANTIZE_H

#include "graph/quantized.h"
#include "ops/op.h"

// A quantised input, with its scale and zero point as the node gives them. Either may be NULL.
typedef struct wgnn_operand {
    const char *name;
    wgnn_lazy *codes, *scale, *zero;
} wgnn_operand;

// Checks a scale or a zero point of x, and gives it the rank of x. It has one value, or one for each position or each
// `block` of positions on the axis. NULL stays NULL.
wgnn_lazy *wgnn_call_spread(wgnn_call *c, const char *what, const wgnn_operand *x, wgnn_lazy *values, int axis,
                            int64_t block);
// Checks an operand, whose scale and zero point are along the axis, and gives its values in f32.
wgnn_lazy *wgnn_call_dequantize(wgnn_call *c, const wgnn_operand *x, int axis, int64_t block);
// round(x) + zero, in the zero point's type or without one in `type`.
wgnn_lazy *wgnn_round_to_codes(wgnn_lazy *x, wgnn_lazy *zero, wgnn_dtype type);
// A scale or a zero point that has to be one number; NULL stays NULL.
wgnn_lazy *wgnn_call_single(wgnn_call *c, const char *name, wgnn_lazy *values);
wgnn_operand wgnn_quantize_dynamically(wgnn_lazy *x);

#endif
