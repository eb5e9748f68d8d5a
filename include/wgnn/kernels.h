// The kernels, as calls on device tensors. docs/kernels.md is their reference.
//
// Each call takes a descriptor in which zero means absent or the default. It checks everything, then starts the work
// and returns at once; or, if the descriptor names a recording, appends the work to that. Repeating a call compiles,
// allocates and reads back nothing.
//
// Each tensor is F32 or F16, and of either layout, whatever the others are. An output must not overlap any other
// tensor of its call, except where it says "may be": the two are then the same elements in the same layout.
//
// A wgnn_*_output function ignores the descriptor's output and sets the type, layout and shape that suit it in *y,
// whose struct_size the caller has set.
#ifndef WGNN_KERNELS_H
#define WGNN_KERNELS_H

#include "wgnn/recording.h"
#include "wgnn/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// For a float whose default is not zero, this says that zero is meant.
#define WGNN_ZERO (-0.0F)

typedef enum wgnn_activation {
    WGNN_ACTIVATION_NONE = 0,
    WGNN_ACTIVATION_RELU = 1,
    WGNN_ACTIVATION_GELU_TANH = 2,
    WGNN_ACTIVATION_SILU = 3,
    WGNN_ACTIVATION_SIGMOID = 4,
    WGNN_ACTIVATION_TANH = 5,
    WGNN_ACTIVATION_LEAKY_RELU = 6, // The slope below zero is the descriptor's alpha. 0: 0.01.
    WGNN_ACTIVATION_GELU = 7,       // The exact form, with erf.
} wgnn_activation;

typedef enum wgnn_residual_order {
    WGNN_RESIDUAL_BEFORE_ACTIVATION = 0, // f(z + residual), as in ResNet.
    WGNN_RESIDUAL_AFTER_ACTIVATION = 1,  // f(z) + residual, as in a transformer.
} wgnn_residual_order;

typedef enum wgnn_padding {
    WGNN_PADDING_EXPLICIT = 0,   // pad_before and pad_after. With the others, those stay zero.
    WGNN_PADDING_SAME_UPPER = 1, // ceil(input / stride) outputs, and an odd cell goes after. PyTorch's "same".
    WGNN_PADDING_SAME_LOWER = 2, // The odd cell goes before.
} wgnn_padding;

// y = f(x). With no activation, a copy into another type or layout.
typedef struct wgnn_activate_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    wgnn_tensor *y; // May be x.
    wgnn_activation activation;
    float alpha;
} wgnn_activate_desc;
#define WGNN_ACTIVATE_DESC(...) WGNN_DESC(wgnn_activate_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_activate(wgnn_device *dev, const wgnn_activate_desc *desc, wgnn_error *err);

// y = f(x + bias), with one bias for each channel.
typedef struct wgnn_add_bias_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x, *bias; // [N, C, ...] and [C]
    wgnn_tensor *y;              // May be x.
    wgnn_activation activation;
    float alpha;
} wgnn_add_bias_desc;
#define WGNN_ADD_BIAS_DESC(...) WGNN_DESC(wgnn_add_bias_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_add_bias(wgnn_device *dev, const wgnn_add_bias_desc *desc, wgnn_error *err);

// y = f(norm(conv(x, w) + bias)) with a residual, in 1 to 3 dimensions.
typedef struct wgnn_conv_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;    // [N, C, input...]
    const wgnn_tensor *w;    // [M, C / groups, kernel...], or when transposed [C, M / groups, kernel...]
    const wgnn_tensor *bias; // [M], optional.
    // Batch norm, each [M]. It is applied if there are a mean and a variance; the other two are optional.
    const wgnn_tensor *mean, *variance, *scale, *shift;
    const wgnn_tensor *residual; // Of y's shape, optional.
    wgnn_tensor *y;              // [N, M, output...]. May be the residual.
    // "auto", "implicit_gemm", "depthwise", "direct", "im2col", "winograd", "winograd_2x2", "winograd_4x4" or "fft".
    // NULL: "auto". One that does not apply is refused with WGNN_UNSUPPORTED.
    const char *algorithm;
    int64_t stride[3], dilation[3]; // For each spatial axis in order. 0: 1.
    int64_t pad_before[3], pad_after[3];
    int64_t output_padding[3]; // When transposed, lengthens the far end.
    int64_t groups;            // 0: 1. With C groups, the convolution is depthwise.
    wgnn_padding padding;
    uint32_t transposed;
    wgnn_activation activation;
    float alpha;
    wgnn_residual_order residual_order;
    float epsilon; // 0: 1e-5.
} wgnn_conv_desc;
#define WGNN_CONV_DESC(...) WGNN_DESC(wgnn_conv_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_conv(wgnn_device *dev, const wgnn_conv_desc *desc, wgnn_error *err);
WGNN_API wgnn_status wgnn_conv_output(const wgnn_conv_desc *desc, wgnn_tensor_desc *y, wgnn_error *err);
// The names that `algorithm` can take; NULL past the last.
WGNN_API const char *wgnn_conv_algorithm_name(size_t index);

// Lays the windows of a convolution out as columns: im2col.
typedef struct wgnn_unfold_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x; // [N, C, input...]
    wgnn_tensor *y;       // [N, C * taps, positions]
    int64_t kernel[3];
    int64_t stride[3], dilation[3]; // 0: 1.
    int64_t pad_before[3], pad_after[3];
} wgnn_unfold_desc;
#define WGNN_UNFOLD_DESC(...) WGNN_DESC(wgnn_unfold_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_unfold(wgnn_device *dev, const wgnn_unfold_desc *desc, wgnn_error *err);
WGNN_API wgnn_status wgnn_unfold_output(const wgnn_unfold_desc *desc, wgnn_tensor_desc *y, wgnn_error *err);

typedef enum wgnn_pooling {
    WGNN_POOLING_MAX = 0,
    WGNN_POOLING_AVERAGE = 1,
} wgnn_pooling;

// Pooling in 1 to 3 dimensions.
typedef struct wgnn_pool_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x; // [N, C, input...]
    wgnn_tensor *y;       // [N, C, output...]
    int64_t kernel[3];
    int64_t stride[3];                   // 0: the kernel's size.
    int64_t dilation[3];                 // 0: 1.
    int64_t pad_before[3], pad_after[3]; // Each at most half of the window.
    wgnn_padding padding;
    wgnn_pooling pooling;
    uint32_t ceil_mode;       // Keep a last window that overhangs the padding.
    uint32_t exclude_padding; // An average divides by the cells inside x only.
} wgnn_pool_desc;
#define WGNN_POOL_DESC(...) WGNN_DESC(wgnn_pool_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_pool(wgnn_device *dev, const wgnn_pool_desc *desc, wgnn_error *err);
WGNN_API wgnn_status wgnn_pool_output(const wgnn_pool_desc *desc, wgnn_tensor_desc *y, wgnn_error *err);

// y = f(scale (x - mean) / sqrt(variance + epsilon) + shift), for each channel.
typedef struct wgnn_batch_norm_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;             // [N, C, ...]
    const wgnn_tensor *scale, *shift; // [C], each optional.
    // [C]. Inference reads them. Training updates those that are given: running += momentum (batch - running).
    wgnn_tensor *running_mean, *running_variance;
    wgnn_tensor *batch_mean, *batch_variance; // [C], optional outputs of training. This variance is the biased one.
    wgnn_tensor *y;                           // May be x. Optional in training, for the statistics alone.
    uint32_t training;                        // Normalise by the statistics of x itself.
    uint32_t biased_running_variance;         // As ONNX does; PyTorch keeps the unbiased one.
    float epsilon;                            // 0: 1e-5.
    float momentum;                           // 0: 0.1. ONNX's momentum is 1 minus this.
    wgnn_activation activation;
    float alpha;
} wgnn_batch_norm_desc;
#define WGNN_BATCH_NORM_DESC(...) WGNN_DESC(wgnn_batch_norm_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_batch_norm(wgnn_device *dev, const wgnn_batch_norm_desc *desc, wgnn_error *err);

// y = scale (x - mean) / sqrt(variance + epsilon) + shift, with the statistics of the last axes.
typedef struct wgnn_layer_norm_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    const wgnn_tensor *scale, *shift; // Of the shape of those axes, each optional.
    wgnn_tensor *y;                   // May be x.
    uint32_t axes;                    // How many. 0: 1.
    float epsilon;                    // 0: 1e-5.
} wgnn_layer_norm_desc;
#define WGNN_LAYER_NORM_DESC(...) WGNN_DESC(wgnn_layer_norm_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_layer_norm(wgnn_device *dev, const wgnn_layer_norm_desc *desc, wgnn_error *err);

typedef struct wgnn_softmax_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x;
    wgnn_tensor *y; // May be x.
    int32_t axis;   // A negative one counts from the end.
    uint32_t logarithm;
} wgnn_softmax_desc;
#define WGNN_SOFTMAX_DESC(...) WGNN_DESC(wgnn_softmax_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_softmax(wgnn_device *dev, const wgnn_softmax_desc *desc, wgnn_error *err);

// y = f(a b + bias) with a residual.
typedef struct wgnn_gemm_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *a;        // [batch..., M, K]
    const wgnn_tensor *b;        // [batch..., K, N], or [K, N] for all the batches.
    const wgnn_tensor *bias;     // [N], optional.
    const wgnn_tensor *residual; // Of y's shape, optional.
    wgnn_tensor *y;              // [batch..., M, N]. May be the residual.
    // The tensor has its last two axes the other way round. For the weight of a linear layer, set transpose_b.
    uint32_t transpose_a, transpose_b;
    wgnn_activation activation;
    float alpha;
    wgnn_residual_order residual_order;
    uint32_t reserved; // Zero.
} wgnn_gemm_desc;
#define WGNN_GEMM_DESC(...) WGNN_DESC(wgnn_gemm_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_gemm(wgnn_device *dev, const wgnn_gemm_desc *desc, wgnn_error *err);
WGNN_API wgnn_status wgnn_gemm_output(const wgnn_gemm_desc *desc, wgnn_tensor_desc *y, wgnn_error *err);

// The gradients of y = f(a b + bias), given that of y.
typedef struct wgnn_gemm_backward_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *a, *b, *bias; // As for wgnn_gemm.
    const wgnn_tensor *dy;
    wgnn_tensor *da, *db, *dbias; // Of the shapes of a, of b and [N]. Each is optional.
    uint32_t transpose_a, transpose_b;
    wgnn_activation activation;
    float alpha;
    uint32_t accumulate; // Add to the gradients rather than overwrite them.
    uint32_t reserved;   // Zero.
} wgnn_gemm_backward_desc;
#define WGNN_GEMM_BACKWARD_DESC(...) WGNN_DESC(wgnn_gemm_backward_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_gemm_backward(wgnn_device *dev, const wgnn_gemm_backward_desc *desc, wgnn_error *err);

typedef enum wgnn_cell {
    WGNN_CELL_LSTM = 0,            // Four blocks of H rows in the weights: i, f, g, o.
    WGNN_CELL_GRU = 1,             // Three: r, z, n. The reset gate scales the recurrent product, as in PyTorch.
    WGNN_CELL_GRU_RESET_FIRST = 2, // It scales h before the product: ONNX's default.
    WGNN_CELL_TANH = 3,            // One block, and no gates.
    WGNN_CELL_RELU = 4,
} wgnn_cell;

typedef enum wgnn_direction {
    WGNN_DIRECTION_FORWARD = 0,
    WGNN_DIRECTION_REVERSE = 1,
    WGNN_DIRECTION_BOTH = 2, // D is 2, and the forward half comes first. Otherwise D is 1.
} wgnn_direction;

// A recurrent layer over T steps of B sequences, or one step of it: a cell.
typedef struct wgnn_rnn_desc {
    size_t struct_size;
    wgnn_recording *recording;
    const wgnn_tensor *x; // [T, B, I], or [B, I] for one step.
    // For each of the D directions: [blocks H, I], [blocks H, H] and two optional [blocks H].
    const wgnn_tensor *input_weights[2], *hidden_weights[2], *input_bias[2], *hidden_bias[2];
    const wgnn_tensor *lengths; // [B], I32, optional. y is zero past a sequence's length, which is clamped to 0...T.
    // States are [D, B, H], or [B, H] if D is 1, and optional. c is for the LSTM only.
    const wgnn_tensor *initial_h, *initial_c; // Zero if absent.
    const wgnn_tensor *scale, *shift;         // [D H], each optional, for the layer norm.
    wgnn_tensor *y;                           // [T, B, D H], or [B, D H] for one step. Optional.
    wgnn_tensor *final_h, *final_c;           // Each may be its initial state.
    wgnn_cell cell;
    wgnn_direction direction;
    uint32_t batch_first; // x and y are [B, T, ...].
    uint32_t onnx_order;  // The blocks are i, o, f, g or z, r, n.
    uint32_t layer_norm;  // Of y's last axis. It does not feed back, and the final states do not have it.
    float epsilon;        // 0: 1e-5.
} wgnn_rnn_desc;
#define WGNN_RNN_DESC(...) WGNN_DESC(wgnn_rnn_desc, __VA_ARGS__)
WGNN_API wgnn_status wgnn_rnn(wgnn_device *dev, const wgnn_rnn_desc *desc, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
