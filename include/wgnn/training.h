// Gradients, and what else a training loop needs, as calls like those of kernels.h. docs/training.md is their
// reference.
//
// A backward call takes the inputs of the forward call and dy, the gradient of its output. It works out again whatever
// else it needs, so a forward call saves nothing. A gradient has the shape of its tensor. Each is optional, but one has
// to be there. It is overwritten, or with `accumulate` added to. Fields that the forward call has too mean the same.
#ifndef WGNN_TRAINING_H
#define WGNN_TRAINING_H

#include "wgnn/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

// The gradients of y = conv(x, w) + bias.
typedef struct wgnn_conv_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x, *w; // Only dw needs x, and only dx needs w.
    const wgnn_tensor *dy;
    wgnn_tensor *dx, *dw, *dbias;
    int64_t stride[3], dilation[3];
    int64_t pad_before[3], pad_after[3];
    int64_t output_padding[3];
    int64_t groups;
    wgnn_padding padding;
    uint32_t transposed;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_conv_backward_desc;
#define WGNN_CONV_BACKWARD_DESC(...) WGNN_DESC(wgnn_conv_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_conv_backward(wgnn_device *dev, const wgnn_conv_backward_desc *desc, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
