// Elementwise work over strided, broadcast tensors, copies and conversions included.
#ifndef WGNN_KERNELS_ELEMENTWISE_H
#define WGNN_KERNELS_ELEMENTWISE_H

#include "kernels/tensor/expr.h"

// Evaluates the sink's expression for each of its elements. WGNN_RESULT is zero, so an empty expression clears it.
wgnn_status wgnn_plan_elementwise(wgnn_plan *plan, const wgnn_sink *out, wgnn_error *err);
// The same into a new F32 temporary like `like`, which out may be.
wgnn_status wgnn_plan_evaluate(wgnn_plan *plan, const wgnn_expr *e, const wgnn_view *like, wgnn_view *out,
                               wgnn_error *err);
// `from` broadcasts to the shape of `to`. The types are equal, or F32 and F16.
wgnn_status wgnn_plan_copy(wgnn_plan *plan, const wgnn_view *from, const wgnn_view *to, wgnn_error *err);
// The same, or with `accumulate` to += from.
wgnn_status wgnn_plan_store(wgnn_plan *plan, const wgnn_view *from, const wgnn_view *to, bool accumulate,
                            wgnn_error *err);
// Gives v itself if it is dense in that order and of that type already, and otherwise a copy in a temporary.
wgnn_status wgnn_plan_dense(wgnn_plan *plan, const wgnn_view *v, wgnn_dtype type, wgnn_order order, wgnn_view *out,
                            wgnn_error *err);

#endif
