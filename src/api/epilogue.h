// Turning the fields that descriptors share into the terms of an expression. Each step goes on from the last term.
#ifndef WGNN_API_EPILOGUE_H
#define WGNN_API_EPILOGUE_H

#include "api/call.h"
#include "kernels/tensor/expr.h"

// A tensor of `channels` values as an operand along axis 1 of an output of that rank. No buffer if it is absent.
wgnn_status wgnn_per_channel(const char *name, const wgnn_tensor *t, int64_t channels, int rank, wgnn_view *out,
                             wgnn_error *err);

// last = function(last, operand), unless the operand has no buffer.
void wgnn_epilogue_apply(wgnn_expr *e, const char *function, const wgnn_view *operand);
// last = last * factor, unless that is 1.
void wgnn_epilogue_scale(wgnn_expr *e, float factor);
// last = last / sqrt(variance + epsilon).
void wgnn_epilogue_standardise(wgnn_expr *e, const wgnn_view *variance, float epsilon);
wgnn_status wgnn_epilogue_activate(wgnn_expr *e, wgnn_activation activation, float alpha, wgnn_error *err);
// last = dy f'(last). There has to be an activation.
wgnn_status wgnn_epilogue_gradient(wgnn_expr *e, wgnn_activation activation, float alpha, const wgnn_view *dy,
                                   wgnn_error *err);
// The activation and an optional residual of the sink's shape.
wgnn_status wgnn_epilogue_finish(wgnn_sink *sink, wgnn_activation activation, float alpha, const wgnn_tensor *residual,
                                 wgnn_residual_order order, wgnn_error *err);

#endif
