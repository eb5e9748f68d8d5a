// Recognising what exporters spell out. A rule only offers a shorter way to a tensor: whatever else reads the long
// way's steps still gets them, and the steps that nothing reads are never computed.
#ifndef WGNN_GRAPH_REWRITE_H
#define WGNN_GRAPH_REWRITE_H

#include "graph/lazy.h"

// A tensor that equals x, which has just been made: x itself if no rule applies.
wgnn_lazy *wgnn_rewrite(wgnn_lazy *x);
// x * scale + shift with the scale in the weights, if x is a convolution that nothing else reads and the other two
// are constants for each channel. Otherwise NULL.
wgnn_lazy *wgnn_rewrite_scaled_conv(wgnn_lazy *x, wgnn_lazy *scale, wgnn_lazy *shift);

#endif
