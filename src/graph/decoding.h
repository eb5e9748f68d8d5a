// The primitives of decoding. A KV cache has the shape of its capacity, and how much of it is valid is a tensor on the
// device, so that one plan serves every length. What lies past that length is garbage, and may be NaN.
#ifndef WGNN_GRAPH_DECODING_H
#define WGNN_GRAPH_DECODING_H

#include "graph/kernels.h"
#include "kernels/cache/cache.h"
#include "kernels/sample/sample.h"

// The cache with `update` written along an axis from `position` on: int32 or int64, one number or one for each index of
// axis 0. A position that does not leave room writes nothing and fails the run. A cache that is `in_place`, and that
// nothing else reads, is written where it is; any other is copied first.
wgnn_lazy *wgnn_lazy_append(wgnn_lazy *cache, int axis, wgnn_lazy *update, wgnn_lazy *position);
// Emits a kernel that copies a list of positions, and fails the run for one outside 0 to its int64 parameter.
wgnn_status wgnn_emit_checked_positions(wgnn_emission *e);
// If x is such an append to a cache that is `in_place`, or the start of one along its axis, gives the append.
wgnn_lazy *wgnn_lazy_append_in_place(wgnn_lazy *x);
// x with `fill` along an axis from `length` on, which is int32: one number, or one for each index of axis 0.
wgnn_lazy *wgnn_lazy_limit(wgnn_lazy *x, int axis, wgnn_lazy *length, double fill);
// If x is such a limit along that axis with that fill, gives what it limits and sets *length. Otherwise gives x.
wgnn_lazy *wgnn_lazy_unlimited(wgnn_lazy *x, int axis, double fill, wgnn_lazy **length);
// Rotary position embedding of [batch, heads, tokens, features]. The angles broadcast to that, but for their last
// axis, which counts the turned features or their pairs.
wgnn_lazy *wgnn_lazy_rotate(wgnn_lazy *x, wgnn_lazy *cosine, wgnn_lazy *sine, const wgnn_rotation *rotation);
extern const wgnn_kernel wgnn_kernel_rotate; // Its parameters are the rotation.
// The last index of an axis, computed alone as far back as elementwise work, norms and matmuls by weights reach.
wgnn_lazy *wgnn_lazy_last(wgnn_lazy *x, int axis);
// From logits [batch, vocabulary] to int64 tokens [batch, 1]. The settings are int32, as sample.h lists them.
wgnn_lazy *wgnn_lazy_sample(wgnn_lazy *logits, wgnn_lazy *settings);

#endif
