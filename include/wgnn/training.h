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

// The gradient of pooling. Of equal maxima in a window, the first gets it.
typedef struct wgnn_pool_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x; // An average does not need it.
    const wgnn_tensor *dy;
    wgnn_tensor *dx;
    int64_t kernel[3], stride[3], dilation[3];
    int64_t pad_before[3], pad_after[3];
    wgnn_padding padding;
    wgnn_pooling pooling;
    uint32_t ceil_mode, exclude_padding;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_pool_backward_desc;
#define WGNN_POOL_BACKWARD_DESC(...) WGNN_DESC(wgnn_pool_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_pool_backward(wgnn_device *dev, const wgnn_pool_backward_desc *desc, wgnn_error *err);

// dx = dy f'(x). For ReLU, the forward output serves as x too.
typedef struct wgnn_activate_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x, *dy;
    wgnn_tensor *dx; // May be x or dy.
    wgnn_activation activation;
    float alpha;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_activate_backward_desc;
#define WGNN_ACTIVATE_BACKWARD_DESC(...) WGNN_DESC(wgnn_activate_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_activate_backward(wgnn_device *dev, const wgnn_activate_backward_desc *desc, wgnn_error *err);

// The gradients of batch norm with its activation.
typedef struct wgnn_batch_norm_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x, *scale, *shift;
    const wgnn_tensor *running_mean, *running_variance; // Not read in training.
    const wgnn_tensor *dy;
    wgnn_tensor *dx; // May be dy.
    wgnn_tensor *dscale, *dshift;
    uint32_t training;
    float epsilon;
    wgnn_activation activation;
    float alpha;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_batch_norm_backward_desc;
#define WGNN_BATCH_NORM_BACKWARD_DESC(...) WGNN_DESC(wgnn_batch_norm_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_batch_norm_backward(wgnn_device *dev, const wgnn_batch_norm_backward_desc *desc,
                                              wgnn_error *err);

// The gradients of layer norm.
typedef struct wgnn_layer_norm_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x, *scale, *dy;
    wgnn_tensor *dx; // May be dy.
    wgnn_tensor *dscale, *dshift;
    uint32_t axes;
    float epsilon;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_layer_norm_backward_desc;
#define WGNN_LAYER_NORM_BACKWARD_DESC(...) WGNN_DESC(wgnn_layer_norm_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_layer_norm_backward(wgnn_device *dev, const wgnn_layer_norm_backward_desc *desc,
                                              wgnn_error *err);

// The gradient of softmax, from its output.
typedef struct wgnn_softmax_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *y, *dy;
    wgnn_tensor *dx; // May be y or dy.
    int32_t axis;
    uint32_t logarithm;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_softmax_backward_desc;
#define WGNN_SOFTMAX_BACKWARD_DESC(...) WGNN_DESC(wgnn_softmax_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_softmax_backward(wgnn_device *dev, const wgnn_softmax_backward_desc *desc, wgnn_error *err);

// The gradients of a recurrent layer through time. For a layer norm of its output, make calls of their own.
typedef struct wgnn_rnn_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    const wgnn_tensor *input_weights[2], *hidden_weights[2], *input_bias[2], *hidden_bias[2];
    const wgnn_tensor *lengths;
    const wgnn_tensor *initial_h, *initial_c;
    const wgnn_tensor *dy, *dfinal_h, *dfinal_c; // Zero if absent, but one has to be there.
    wgnn_tensor *dx;
    wgnn_tensor *dinput_weights[2], *dhidden_weights[2], *dinput_bias[2], *dhidden_bias[2];
    wgnn_tensor *dinitial_h, *dinitial_c; // Each may be the gradient of its final state.
    wgnn_cell cell;
    wgnn_direction direction;
    uint32_t batch_first, onnx_order;
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_rnn_backward_desc;
#define WGNN_RNN_BACKWARD_DESC(...) WGNN_DESC(wgnn_rnn_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_rnn_backward(wgnn_device *dev, const wgnn_rnn_backward_desc *desc, wgnn_error *err);

// The cross-entropy between softmax(x) along axis 1 and the labels, and its gradient.
typedef struct wgnn_cross_entropy_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x; // [N, C, ...]
    // [N, ...], I32. An item with a negative label does not count. A label of C or more makes the loss NaN.
    const wgnn_tensor *labels;
    wgnn_tensor *loss; // One element, optional: the mean over the items that count.
    wgnn_tensor *dx;   // Optional. May be x.
    uint32_t sum;      // Rather than the mean.
    float label_smoothing;
    float scale;         // Of dx alone, which can keep F16 gradients from underflowing. 0: 1.
    uint32_t accumulate; // Into both outputs.
} wgnn_cross_entropy_desc;
#define WGNN_CROSS_ENTROPY_DESC(...) WGNN_DESC(wgnn_cross_entropy_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_cross_entropy(wgnn_device *dev, const wgnn_cross_entropy_desc *desc, wgnn_error *err);

typedef enum wgnn_operation {
    WGNN_OPERATION_COPY = 0, // These five have no b.
    WGNN_OPERATION_ABS = 1,
    WGNN_OPERATION_SQRT = 2,
    WGNN_OPERATION_EXP = 3,
    WGNN_OPERATION_LOG = 4,
    WGNN_OPERATION_ADD = 5,
    WGNN_OPERATION_SUBTRACT = 6,
    WGNN_OPERATION_MULTIPLY = 7,
    WGNN_OPERATION_DIVIDE = 8,
    WGNN_OPERATION_MINIMUM = 9,
    WGNN_OPERATION_MAXIMUM = 10,
    WGNN_OPERATION_POWER = 11,
} wgnn_operation;

// y = operation(alpha a, beta b).
typedef struct wgnn_elementwise_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *a, *b; // Each broadcasts to y's shape by NumPy's rule. One that is absent is all ones.
    wgnn_tensor *y;           // May be a or b.
    wgnn_operation operation;
    float alpha, beta; // 0: 1.
    uint32_t accumulate;
} wgnn_elementwise_desc;
#define WGNN_ELEMENTWISE_DESC(...) WGNN_DESC(wgnn_elementwise_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_elementwise(wgnn_device *dev, const wgnn_elementwise_desc *desc, wgnn_error *err);

typedef enum wgnn_reducer {
    WGNN_REDUCER_SUM = 0,
    WGNN_REDUCER_MEAN = 1,
    WGNN_REDUCER_MAX = 2,
    WGNN_REDUCER_MIN = 3,
    WGNN_REDUCER_SUM_ABS = 4,
    WGNN_REDUCER_SUM_SQUARES = 5,
} wgnn_reducer;

// Reduces the axes along which y broadcasts to x's shape: those that it lacks, and those on which it has size 1.
typedef struct wgnn_reduce_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    wgnn_tensor *y;
    wgnn_reducer reducer;
    uint32_t accumulate;
} wgnn_reduce_desc;
#define WGNN_REDUCE_DESC(...) WGNN_DESC(wgnn_reduce_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_reduce(wgnn_device *dev, const wgnn_reduce_desc *desc, wgnn_error *err);

// Zeroes elements at random, and divides the others by 1 - probability. The seed, the step and an element's row-major
// index decide, so the same call on dy gives dx.
typedef struct wgnn_dropout_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    const wgnn_tensor *step; // One I32, optional: 0. Change it between the replays of a recording.
    wgnn_tensor *y;          // May be x.
    float probability;
    uint32_t seed; // Give each layer its own.
    uint32_t accumulate;
    uint32_t reserved; // Zero.
} wgnn_dropout_desc;
#define WGNN_DROPOUT_DESC(...) WGNN_DESC(wgnn_dropout_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_dropout(wgnn_device *dev, const wgnn_dropout_desc *desc, wgnn_error *err);

// One step of PyTorch's SGD: g = dw + weight_decay w, velocity = momentum velocity + g, w -= learning_rate velocity.
typedef struct wgnn_sgd_desc {
    size_t struct_size;
    wgnn_recording *recording;
    wgnn_tensor *w;
    const wgnn_tensor *dw;
    wgnn_tensor *velocity; // F32, of w's shape and layout, and zero at first. Needed only with momentum.
    // One element each, optional: factors of the learning rate and of dw that can change between replays.
    const wgnn_tensor *schedule, *gradient_scale;
    float learning_rate, momentum, weight_decay;
    uint32_t nesterov;
} wgnn_sgd_desc;
#define WGNN_SGD_DESC(...) WGNN_DESC(wgnn_sgd_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_sgd(wgnn_device *dev, const wgnn_sgd_desc *desc, wgnn_error *err);

// One step of PyTorch's AdamW, which with no weight decay is Adam.
typedef struct wgnn_adamw_desc {
    size_t struct_size;
    wgnn_recording *recording;
    wgnn_tensor *w;
    const wgnn_tensor *dw;
    wgnn_tensor *first_moment, *second_moment;    // F32, of w's shape and layout, and zero at first.
    const wgnn_tensor *step;                      // One I32 that the caller counts up from 1. Less is taken as 1.
    const wgnn_tensor *schedule, *gradient_scale; // As for wgnn_sgd.
    float learning_rate, weight_decay;
    float beta1, beta2; // 0: 0.9 and 0.999.
    float epsilon;      // 0: 1e-8.
    uint32_t reserved;  // Zero.
} wgnn_adamw_desc;
#define WGNN_ADAMW_DESC(...) WGNN_DESC(wgnn_adamw_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_adamw(wgnn_device *dev, const wgnn_adamw_desc *desc, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
