// The primitives that are kernels of their own. Each checks its arguments' types and shapes.
#ifndef WGNN_GRAPH_KERNELS_H
#define WGNN_GRAPH_KERNELS_H

#include "graph/lazy.h"
#include "kernels/attention/attention.h"
#include "kernels/reduce/reduce.h"
#include "kernels/tensor/window.h"

enum { WGNN_KERNEL_ARGS = 8, WGNN_KERNEL_RESULTS = 3 };

// What a kernel needs in order to add its dispatches.
typedef struct wgnn_emission {
    wgnn_plan *plan;
    wgnn_error *err;
    const wgnn_lazy *self;
    wgnn_view in[WGNN_KERNEL_ARGS];
    bool half; // Its products should be f16.
    wgnn_sink out;
    wgnn_view results[WGNN_KERNEL_RESULTS]; // Set by a kernel that takes no sink.
    // A kernel that finds an index out of range stores `fault_code` in `fault`, which fails the run.
    wgnn_view fault;
    int32_t fault_code;
} wgnn_emission;

// Makes one of the results a row-major temporary.
static inline wgnn_status wgnn_emission_result(wgnn_emission *e, int index, wgnn_dtype type, const wgnn_shape *shape) {
    return wgnn_view_temporary(e->plan, type, shape, WGNN_ROW_MAJOR, &e->results[index], e->err);
}

// Converts the first argument, whose type sets that of a kernel's multiplications, to the type that `half` asks for.
wgnn_status wgnn_emission_give_precision(wgnn_emission *e, wgnn_order order);

typedef struct wgnn_kernel {
    enum {
        WGNN_LAYOUT_ROW_MAJOR,
        WGNN_LAYOUT_CHANNELS_LAST,
        WGNN_LAYOUT_OF_INPUT,
        WGNN_LAYOUT_OWN, // It takes no sink, and makes its results itself.
    } layout;
    bool makes_activation; // Whatever its arguments are.
    bool stores_int8;      // Its sink may be I8.
    bool checks_indices;
    const char *fault; // What a failed check means, if not that an index is out of range.
    wgnn_status (*emit)(wgnn_emission *e);
    void (*fold)(const wgnn_lazy *x, void *out); // Optional: the same on the host.
} wgnn_kernel;

// The parameters are copied. With an empty argument the result is zero.
wgnn_lazy *wgnn_lazy_kernel(const wgnn_kernel *kernel, wgnn_dtype type, const wgnn_shape *shape, wgnn_lazy *const *args,
                            size_t arg_count, const void *params, size_t params_size);
// One result of a kernel with WGNN_LAYOUT_OWN. If there are several, nothing else may read the kernel's own tensor.
wgnn_lazy *wgnn_lazy_result(wgnn_lazy *kernel, int index, wgnn_dtype type, const wgnn_shape *shape);

extern const wgnn_kernel wgnn_kernel_attention, wgnn_kernel_conv, wgnn_kernel_pool, wgnn_kernel_matmul,
    wgnn_kernel_reduce, wgnn_kernel_softmax, wgnn_kernel_normalize;

typedef struct wgnn_conv_params {
    wgnn_window window;
    int64_t groups;
    bool transposed;
} wgnn_conv_params;

typedef struct wgnn_pool_params {
    wgnn_window window;
    bool average, count_padding;
} wgnn_pool_params;

typedef struct wgnn_axes_params {
    uint32_t axes; // Bit i selects axis i.
    wgnn_reduction reduction;
    bool logarithm, uncentred;
    float epsilon;
} wgnn_axes_params;

// For these two the caller has checked the shapes against each other.
wgnn_lazy *wgnn_lazy_conv(wgnn_lazy *x, wgnn_lazy *w, const wgnn_conv_params *params, const wgnn_shape *shape);
wgnn_lazy *wgnn_lazy_pool(wgnn_lazy *x, const wgnn_pool_params *params, const wgnn_shape *shape);
wgnn_lazy *wgnn_lazy_matmul(wgnn_lazy *a, wgnn_lazy *b); // Both have at least two axes.
// The axes stay, with size 1. Integers are allowed, except in WGNN_REDUCE_LOG_SUM_EXP.
wgnn_lazy *wgnn_lazy_reduce(wgnn_lazy *x, wgnn_reduction how, uint32_t axes);
double wgnn_empty_reduction(wgnn_reduction how, wgnn_dtype type); // The number that changes nothing.
wgnn_lazy *wgnn_lazy_softmax(wgnn_lazy *x, uint32_t axes, bool logarithm);
wgnn_lazy *wgnn_lazy_normalize(wgnn_lazy *x, uint32_t axes, float epsilon, bool uncentred);
// softmax(scale q k + bias) v, of the given shape. The caller has checked the shapes. On the third axis from the end, k
// and v may have fewer heads than q, or be views that repeat theirs: either way they are read where they are.
typedef struct wgnn_attention_inputs {
    wgnn_lazy *q, *k, *v; // k is [..., features, keys].
    wgnn_lazy *bias;      // This and the next may be NULL.
    wgnn_lazy *key_count; // int32: one number, or one for each index of axis 0.
} wgnn_attention_inputs;
wgnn_lazy *wgnn_lazy_attention(const wgnn_attention_inputs *in, const wgnn_attention_params *params,
                               const wgnn_shape *shape);

// The bits of the axes from `first` to the last of x.
static inline uint32_t wgnn_axes_from(const wgnn_lazy *x, int first) {
    return ((1U << x->shape.rank) - 1) >> first << first;
}

#endif
