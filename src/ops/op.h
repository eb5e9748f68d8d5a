// An operator: one row of a table, and a function that expresses it in the primitives of graph/.
#ifndef WGNN_OPS_OP_H
#define WGNN_OPS_OP_H

#include "graph/indexing.h"
#include "graph/kernels.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { WGNN_ANY_COUNT = INT32_MAX, WGNN_CALL_SLOTS = 8 };

// One node, as it is being traced. Both lists have at least WGNN_CALL_SLOTS entries, and `in` has one for every input
// that the row allows. An absent input is NULL.
typedef struct wgnn_call {
    wgnn_trace *trace;
    struct wgnn_tracer *tracer;
    const wgnn_node *node;
    wgnn_lazy **in, **out;
    // NULL, or for attention whose past keys and values have the shape of their capacity: the int32 count of valid
    // ones.
    wgnn_lazy *past_length;
} wgnn_call;

typedef struct wgnn_op {
    const char *name; // With its domain in front, as in "com.microsoft.FusedConv", unless that is ONNX's own.
    int least_inputs, most_inputs;
    const char *attributes;          // All that it knows, with spaces between. A node that has another is refused.
    wgnn_lazy *(*run)(wgnn_call *c); // Returns the first output, and stores any others in c->out.
    // For a `run` that serves several rows.
    const char *function;
    double number[2];
    const char *host_inputs; // The digits of the inputs whose values the plan depends on, or NULL.
    bool takes_sub_byte;     // Constants of int4 and the like, which it sees as int8 or uint8.
    bool random;             // Given all its inputs, it may use the trace's random_state.
} wgnn_op;

const wgnn_op *wgnn_op_at(size_t index); // NULL past the end.
const wgnn_op *wgnn_op_find(const char *name);
// The window of a GroupQueryAttention whose cache slides, or else 0.
int64_t wgnn_node_sliding_window(const wgnn_node *node);
bool wgnn_node_has_subgraph(const wgnn_node *node);
bool wgnn_op_reads(const wgnn_op *op, const char *attribute);
bool wgnn_op_reads_on_host(const wgnn_op *op, size_t input);
bool wgnn_op_is_elementwise(const wgnn_op *op); // Whether it is a row of ops/elementwise.c.
static inline bool wgnn_op_is_random(const wgnn_node *node) {
    return node->op && node->op->random && node->in_count == (size_t)node->op->most_inputs;
}
wgnn_status wgnn_op_check_inputs(const wgnn_node *node, wgnn_error *err);

// Makes the lists of a call, for the caller to fill in the inputs. False on failure.
bool wgnn_call_begin(wgnn_call *c, wgnn_trace *t, const wgnn_node *node);
void wgnn_call_run(wgnn_call *c); // Fails the trace unless the operator gives every output that is used.

#define wgnn_call_invalid(c, ...) wgnn_trace_fail((c)->trace, WGNN_INVALID, __VA_ARGS__)
// For an attribute, a type or an output that wgnn lacks, whatever the sizes.
#define wgnn_call_unsupported(c, ...) wgnn_trace_refuse((c)->trace, __VA_ARGS__)
// Fails the trace for a length that is over WGNN_MAX_ELEMENTS.
wgnn_lazy *wgnn_call_too_long(wgnn_call *c, const char *what, double length);
// Leaves an operator's function if something has failed.
#define WGNN_CALL_CHECK(c)                                                                                             \
    do {                                                                                                               \
        if ((c)->trace->status) return &(c)->trace->failed;                                                            \
    } while (0)

// An attribute of another kind fails the trace. wgnn_call_attribute gives NULL if it is absent.
const wgnn_attribute *wgnn_call_attribute(wgnn_call *c, const char *name, wgnn_attribute_kind kind);
int64_t wgnn_call_int(wgnn_call *c, const char *name, int64_t otherwise);
double wgnn_call_float(wgnn_call *c, const char *name, double otherwise);
wgnn_ints wgnn_call_ints(wgnn_call *c, const char *name);
// The place of a string attribute among words with spaces between. The first is the default.
int wgnn_call_choice(wgnn_call *c, const char *name, const char *words);
// The place of a word in such a list, or -1.
int wgnn_word_index(const char *words, const char *word);
// An attribute that names an element type.
wgnn_dtype wgnn_call_type(wgnn_call *c, const char *name, wgnn_dtype otherwise);

// An elementwise operator that another one names as its activation, with its default numbers.
wgnn_activation_call wgnn_call_activation(wgnn_call *c, const char *name); // In any case of letters.
// Runs another operator on these inputs, with this node's attributes. It stores any further outputs in c->out.
wgnn_lazy *wgnn_call_as(wgnn_call *c, const char *name, wgnn_lazy *const *inputs, size_t count);

// A negative axis counts from the end. One out of range fails the trace, and gives 0.
int wgnn_call_axis(wgnn_call *c, int64_t axis, int rank);
int wgnn_call_axis_attribute(wgnn_call *c, int64_t otherwise);   // `axis`, of the first input.
uint32_t wgnn_call_axes(wgnn_call *c, wgnn_ints axes, int rank); // As bits; none may repeat.
wgnn_shape wgnn_call_shape(wgnn_call *c, wgnn_ints sizes);
// False, after failing the trace, unless the rank of the named input is within the bounds.
bool wgnn_call_need_rank(wgnn_call *c, const char *name, const wgnn_lazy *x, int least, int most);
bool wgnn_call_need_shape(wgnn_call *c, const char *name, const wgnn_lazy *x, const wgnn_shape *shape);
bool wgnn_call_wants(const wgnn_call *c, size_t output);
// A value for each channel of x, or one for all, shaped to broadcast along axis 1.
wgnn_lazy *wgnn_call_per_channel(wgnn_call *c, const char *name, wgnn_lazy *values, const wgnn_lazy *x);
// Slices the next part from the first input, and moves *start past it. The last has to end the axis.
wgnn_lazy *wgnn_call_part(wgnn_call *c, int axis, int64_t *start, int64_t length, bool last);

#endif
