// Tensors that have a type and a shape and are yet to be computed. Operators are written in the few primitives here
// and in graph/kernels.h; graph/lower.h turns the result into dispatches.
//
// A failure sticks to the trace. From then on every function gives a harmless scalar, never NULL, so an operator
// only has to check the trace's status before it relies on a shape or on host data.
#ifndef WGNN_GRAPH_LAZY_H
#define WGNN_GRAPH_LAZY_H

#include "graph/network.h"
#include "kernels/elementwise/host_types.h"

typedef enum wgnn_lazy_kind {
    WGNN_LAZY_HOST,   // Its values are known now.
    WGNN_LAZY_DEVICE, // An input, or a result of an earlier plan.
    WGNN_LAZY_RESHAPE,
    WGNN_LAZY_PERMUTE,
    WGNN_LAZY_SLICE,
    WGNN_LAZY_EXPAND,
    WGNN_LAZY_CALL, // An elementwise function.
    WGNN_LAZY_CONCAT,
    WGNN_LAZY_KERNEL,
    WGNN_LAZY_RESULT,   // One of the results of a kernel that has several.
    WGNN_LAZY_SEQUENCE, // No tensor, but a list of its arguments. It cannot be an argument, be read or be an output.
} wgnn_lazy_kind;

typedef struct wgnn_lazy {
    struct wgnn_trace *trace;
    wgnn_lazy_kind kind;
    wgnn_dtype type; // The model's. How it is stored is decided later.
    wgnn_shape shape;
    int64_t count;
    uint32_t id;       // Greater than those of its arguments.
    bool input;        // The application gave it, so reading it needs no work on the GPU.
    uint32_t height;   // The longest way from it to a tensor on the host or on the device.
    const char *layer; // The node that made it.
    bool constant;     // It depends on no input.
    bool activation; // It comes from float inputs or from products, unlike a mask or a position. Only these become f16.
    bool keep_f32;   // The user asked for that.
    bool shared;     // More than one node reads it.
    bool is_int8;    // A float that is a whole number from -128 to 127, and may be stored as a byte: see graph/int8.c.
    bool is_value;   // A node has given it, or it is an input.
    bool in_place;   // DEVICE: a cache that wgnn_lazy_append may write where it is.
    bool high_rank;  // A SEQUENCE that stands for a tensor of too many axes: see ops/high_rank.c.
    size_t arg_count;
    struct wgnn_lazy **arg;
    const void *data;                       // HOST: dense, row-major and not aligned.
    const wgnn_key *key;                    // HOST: names the data, if that belongs to the network.
    const struct wgnn_quantized *quantized; // If it is a dequantised constant, its parts.
    const struct wgnn_quantized *folded;    // The same, if it was so small that it is HOST now.
    union {
        struct { // DEVICE: dense and row-major, in a buffer or else in a slot of the run.
            wgnn_buffer *buffer;
            size_t slot;
            wgnn_dtype stored; // Its own type, laid out as on the host, unless it is changed to one that kernels keep.
        };
        int axes[WGNN_MAX_RANK]; // PERMUTE
        const char *function;    // CALL
        size_t room;             // SEQUENCE: the length of `arg`, which longer sequences may share.
        struct {
            int axis; // SLICE and CONCAT; for RESULT, which one it is.
            int64_t start, step;
        };
        struct {
            const struct wgnn_kernel *kernel;
            const void *params;
        };
    };
    const struct wgnn_symbolic *symbolic; // NULL, or how it depends on a cache's length: see ops/symbolic.h.
    struct wgnn_lowering *lowering;       // While it is being lowered.
} wgnn_lazy;

// Whether the host may look at its data. Ask before reading floats that may be large weights: see base/paged.h.
static inline bool wgnn_lazy_is_readable(const wgnn_lazy *x) {
    return x->kind == WGNN_LAZY_HOST && !wgnn_is_paged(x->data);
}

// Names a tensor by how it is made. `purpose` is the address of any static object.
typedef struct wgnn_memo_key {
    const void *purpose;
    const wgnn_lazy *first, *second;
    int64_t number;
} wgnn_memo_key;

typedef struct wgnn_trace {
    wgnn_arena arena;
    wgnn_status status;
    bool refused; // The failure is wgnn_trace_refuse's.
    wgnn_error *err;
    const wgnn_caps *caps;
    wgnn_precision precision;
    bool rewrites;
    bool decodes; // The model has a KV cache, so its prompts and its tokens have to share one copy of the weights.
    const struct wgnn_promotions *promotions; // NULL if nothing is watched for f16 overflow.
    int rewrite_depth;
    const wgnn_node *node; // That is being traced, or NULL.
    bool keep_f32;         // Of that node.
    uint32_t count;
    int64_t host_bytes, host_work;
    // Gives the values of an input, or runs what is needed to learn those of any other tensor. They last as long as
    // the trace. The plan that results is good for these values only.
    wgnn_status (*read_back)(void *context, wgnn_lazy *x, const void **data);
    void *context;
    // If the network is random: two int32 on the device, the number of this pass over a graph and the model's seed.
    wgnn_lazy *random_state;
    uint32_t random_draws;
    wgnn_lazy *held; // NULL, or a tensor that the operator will still need after its readback.
    struct wgnn_memo {
        wgnn_memo_key key;
        wgnn_lazy *tensor;
    } memos[32];
    uint32_t memo_count;
    wgnn_lazy failed;
} wgnn_trace;

typedef struct wgnn_ints {
    int count;
    const int64_t *at;
} wgnn_ints;

// The message follows the type and name of the current node.
wgnn_lazy *wgnn_trace_fail(wgnn_trace *t, wgnn_status status, const char *format, ...) WGNN_PRINTF(3, 4);
// Fails as unsupported, for a reason that no other sizes or values would take away. Loading a model reports these.
wgnn_lazy *wgnn_trace_refuse(wgnn_trace *t, const char *format, ...) WGNN_PRINTF(2, 3);
// For a status whose message is in t->err already. False if it is a failure.
bool wgnn_trace_try(wgnn_trace *t, wgnn_status status);
// Zeroed memory that lasts as long as the trace, which has a limit on it. NULL on failure.
void *wgnn_trace_alloc(wgnn_trace *t, int64_t count, size_t size);
// Counts operations toward the limit on a run. Each tensor counts as one by itself.
void wgnn_trace_count(wgnn_trace *t, int64_t operations);
// The host's work has a limit too, so any loop whose length a model chooses is announced first. The cost is that of one
// value: one that is only listed, copied or checked, or one that takes arithmetic. False on failure.
typedef enum wgnn_work { WGNN_WORK_LIST = 1, WGNN_WORK_FOLD = 8 } wgnn_work;
bool wgnn_trace_work(wgnn_trace *t, int64_t count, wgnn_work cost);
// Memory for values that the caller is about to work out.
static inline void *wgnn_trace_table(wgnn_trace *t, int64_t count, size_t size, wgnn_work cost) {
    return wgnn_trace_work(t, count, cost) ? wgnn_trace_alloc(t, count, size) : NULL;
}
static inline wgnn_lazy **wgnn_trace_list(wgnn_trace *t, int64_t count) {
    return (wgnn_lazy **)wgnn_trace_alloc(t, count, sizeof(wgnn_lazy *));
}
// A place for a tensor that every layer would otherwise make again. It holds NULL until the caller fills it. Only the
// latest few are remembered.
wgnn_lazy **wgnn_trace_memo(wgnn_trace *t, wgnn_memo_key key);
// False, after failing the trace, unless a tensor can have that many axes.
bool wgnn_trace_need_axes(wgnn_trace *t, int rank);

// For the files that define primitives. wgnn_lazy_new gives NULL on failure; the caller fills in the rest, and
// wgnn_lazy_done then folds or rewrites it.
wgnn_lazy *wgnn_lazy_new(wgnn_trace *t, wgnn_lazy_kind kind, wgnn_dtype type, const wgnn_shape *shape,
                         wgnn_lazy *const *args, size_t arg_count);
wgnn_lazy *wgnn_lazy_done(wgnn_lazy *x);

// Values on the host. `data` has to last as long as the trace.
wgnn_lazy *wgnn_lazy_host(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, const void *data);
wgnn_lazy *wgnn_lazy_constant(wgnn_trace *t, const wgnn_constant *constant);
wgnn_lazy *wgnn_lazy_device(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, wgnn_buffer *buffer);
wgnn_lazy *wgnn_lazy_scalar(wgnn_trace *t, wgnn_dtype type, double value);
wgnn_lazy *wgnn_lazy_like(wgnn_lazy *x, double value); // A scalar to combine with x.
wgnn_lazy *wgnn_lazy_full(wgnn_trace *t, wgnn_dtype type, const wgnn_shape *shape, double value);
// 0, 1, ... along one axis of a tensor whose other sizes are 1.
wgnn_lazy *wgnn_lazy_iota(wgnn_trace *t, wgnn_dtype type, int64_t count, int axis, int rank);

// These make the plan depend on the values of x. NULL, no numbers and 0 on failure.
const void *wgnn_lazy_read(wgnn_lazy *x);
wgnn_ints wgnn_lazy_ints(wgnn_lazy *x);       // x may be NULL, for none.
double wgnn_lazy_number(wgnn_lazy *x);        // x has one element.
bool wgnn_lazy_needs_gpu(const wgnn_lazy *x); // Whether reading x would end a plan and wait for it.
// Whether x is known, without a readback, to be a single number.
bool wgnn_lazy_is_number(const wgnn_lazy *x, double *value);

// Views. Axes are in range already.
wgnn_lazy *wgnn_lazy_reshape(wgnn_lazy *x, const wgnn_shape *shape);
wgnn_lazy *wgnn_lazy_permute(wgnn_lazy *x, const int *axes);
wgnn_lazy *wgnn_lazy_slice(wgnn_lazy *x, int axis, int64_t start, int64_t count, int64_t step);
wgnn_lazy *wgnn_lazy_expand(wgnn_lazy *x, const wgnn_shape *shape);
wgnn_lazy *wgnn_lazy_move_axis(wgnn_lazy *x, int from, int to);
// Replaces `count` axes from `first` by those of `with`, which hold as many elements.
wgnn_lazy *wgnn_lazy_regroup(wgnn_lazy *x, int first, int count, const wgnn_shape *with);
wgnn_lazy *wgnn_lazy_merge(wgnn_lazy *x, int first, int count);
static inline wgnn_lazy *wgnn_lazy_unsqueeze(wgnn_lazy *x, int axis) { return wgnn_lazy_merge(x, axis, 0); }
static inline wgnn_lazy *wgnn_lazy_flat(wgnn_lazy *x) { return wgnn_lazy_merge(x, 0, x->shape.rank); }
wgnn_lazy *wgnn_lazy_squeeze(wgnn_lazy *x, int axis);
// Surrounds the axes of x with ones of size 1, so that they start at `axis` of `rank`.
wgnn_lazy *wgnn_lazy_align(wgnn_lazy *x, int axis, int rank);
wgnn_lazy *wgnn_lazy_concat(wgnn_lazy *const *parts, size_t count, int axis);
wgnn_lazy *wgnn_lazy_pad(wgnn_lazy *x, int axis, int64_t before, int64_t after, wgnn_lazy *value);
int64_t wgnn_shape_product(const wgnn_shape *shape, int first, int end);
// Applies the view that x is to a view of its argument. False for a reshape that strides cannot express.
bool wgnn_lazy_view(const wgnn_lazy *x, const wgnn_view *of, wgnn_view *out);

// A function from kernels/tensor/functions*.wgsl. The arguments broadcast; b and c may be NULL.
wgnn_lazy *wgnn_lazy_call(const char *function, wgnn_dtype type, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c);
// The arguments and the result have one type, though floats may differ in width. Narrow integers wrap.
wgnn_lazy *wgnn_lazy_unary(const char *function, wgnn_lazy *a);
wgnn_lazy *wgnn_lazy_binary(const char *function, wgnn_lazy *a, wgnn_lazy *b);
wgnn_lazy *wgnn_lazy_ternary(const char *function, wgnn_lazy *a, wgnn_lazy *b, wgnn_lazy *c);
wgnn_lazy *wgnn_lazy_compare(const char *function, wgnn_lazy *a, wgnn_lazy *b);
wgnn_lazy *wgnn_lazy_where(wgnn_lazy *condition, wgnn_lazy *a, wgnn_lazy *b);
wgnn_lazy *wgnn_lazy_cast(wgnn_lazy *x, wgnn_dtype type);
wgnn_lazy *wgnn_lazy_bit_cast(wgnn_lazy *x, wgnn_dtype type);
// In float32, unless it is float64.
static inline wgnn_lazy *wgnn_lazy_widen(wgnn_lazy *x) { return x->type == WGNN_F64 ? x : wgnn_lazy_cast(x, WGNN_F32); }
wgnn_lazy *wgnn_lazy_saturate(wgnn_lazy *x, wgnn_dtype type); // From floats to the nearest integers of the type.
// False, after failing the trace, unless x is a tensor, and unless it is a float that every kernel takes.
bool wgnn_lazy_need_tensor(const wgnn_lazy *x);
bool wgnn_lazy_need_float(wgnn_lazy *x);

static inline wgnn_lazy *wgnn_lazy_add(wgnn_lazy *a, wgnn_lazy *b) { return wgnn_lazy_binary("add", a, b); }
static inline wgnn_lazy *wgnn_lazy_sub(wgnn_lazy *a, wgnn_lazy *b) { return wgnn_lazy_binary("sub", a, b); }
static inline wgnn_lazy *wgnn_lazy_mul(wgnn_lazy *a, wgnn_lazy *b) { return wgnn_lazy_binary("mul", a, b); }
static inline wgnn_lazy *wgnn_lazy_div(wgnn_lazy *a, wgnn_lazy *b) { return wgnn_lazy_binary("div", a, b); }
static inline wgnn_lazy *wgnn_lazy_add_optional(wgnn_lazy *a, wgnn_lazy *b) { return b ? wgnn_lazy_add(a, b) : a; }
// With a number as the second argument.
static inline wgnn_lazy *wgnn_lazy_binary_scalar(const char *function, wgnn_lazy *a, double b) {
    return wgnn_lazy_binary(function, a, wgnn_lazy_like(a, b));
}
static inline wgnn_lazy *wgnn_lazy_compare_scalar(const char *function, wgnn_lazy *a, double b) {
    return wgnn_lazy_compare(function, a, wgnn_lazy_like(a, b));
}
static inline wgnn_lazy *wgnn_lazy_clip(wgnn_lazy *x, double low, double high) {
    return wgnn_lazy_ternary("clip", x, wgnn_lazy_like(x, low), wgnn_lazy_like(x, high));
}

#endif
