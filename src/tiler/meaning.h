// Telling from the layers that made an output what its numbers are: classes, fractions or features.
#ifndef WGNN_TILER_MEANING_H
#define WGNN_TILER_MEANING_H

#include "graph/lazy.h"

// As `classes` in wgnn_tiler_layout. A lack of memory sticks to the trace.
int64_t wgnn_count_classes(const wgnn_lazy *y);
// Whether y comes from a sigmoid, a tanh or a softmax.
bool wgnn_holds_fractions(const wgnn_lazy *y);
// Whether an axis is that of a convolution's channels or of a linear layer's features, as the last of tokens is.
bool wgnn_axis_holds_features(const wgnn_lazy *y, int axis);

#endif
