// Rearranging a sink, so that its output and the operands of its epilogue stay in step.
#ifndef WGNN_KERNELS_SINK_H
#define WGNN_KERNELS_SINK_H

#include "kernels/tensor/expr.h"

// Checks a sink and copies it with every operand broadcast to the output's shape. Rearranging it needs that done first.
wgnn_status wgnn_sink_prepare(const wgnn_sink *sink, wgnn_sink *out, wgnn_error *err);

// If `really`, ends the epilogue by adding what the output holds already. That takes one of its operands.
void wgnn_sink_accumulate(wgnn_sink *sink, bool really);
// A sink with no other epilogue than that.
wgnn_sink wgnn_sink_of(const wgnn_view *view, bool accumulate);

// For a kernel that stores integers as they are, with no epilogue: lets an integer output pass wgnn_sink_prepare.
void wgnn_sink_take_integers(wgnn_sink *sink);

// These change the sink in place, as their namesakes in view.h would change each of its views.
void wgnn_sink_permute(wgnn_sink *sink, const int *axes);
void wgnn_sink_move_axis(wgnn_sink *sink, int from, int to);
void wgnn_sink_slice(wgnn_sink *sink, int axis, int64_t start, int64_t count, int64_t step);
void wgnn_sink_split(wgnn_sink *sink, int axis, int64_t outer);
// False, with the sink unchanged, if any of its views cannot take the shape.
bool wgnn_sink_reshape(wgnn_sink *sink, const wgnn_shape *shape);
// Drops axes of size 1 and joins neighbours where every view allows, among the first `axes`. One of them remains.
void wgnn_sink_merge_axes(wgnn_sink *sink, int axes);

// Adds to a key all that decides how fast a kernel can read the view or write the sink: not where they are.
void wgnn_key_add_layout(wgnn_key *key, const wgnn_view *v);
void wgnn_key_add_sink(wgnn_key *key, const wgnn_sink *sink);

#endif
