// Reading the attributes of a sliding window, for convolution and pooling.
#ifndef WGNN_OPS_WINDOW_H
#define WGNN_OPS_WINDOW_H

#include "ops/op.h"

#define WGNN_WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

enum { WGNN_PAD_EXPLICIT, WGNN_PAD_VALID, WGNN_PAD_SAME_UPPER, WGNN_PAD_SAME_LOWER };

int wgnn_call_auto_pad(wgnn_call *c);
// One entry of a list that has `count` of them, or is absent.
int64_t wgnn_call_per_axis(wgnn_call *c, const char *name, int count, int index, int64_t otherwise);
// `sizes` are the weights' spatial ones, if there are weights. SAME padding is left to the caller.
wgnn_window wgnn_call_window(wgnn_call *c, const int64_t *sizes);
// Completes the window's padding, and gives the output's shape but for the channels.
wgnn_shape wgnn_call_slide(wgnn_call *c, wgnn_window *w);
void wgnn_window_share_padding(wgnn_window_axis *a, int64_t total, bool more_after);

#endif
