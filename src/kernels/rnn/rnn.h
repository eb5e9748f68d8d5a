// Recurrent layers over whole sequences. A cell is a sequence of one step.
#ifndef WGNN_KERNELS_RNN_H
#define WGNN_KERNELS_RNN_H

#include "kernels/tensor/expr.h"

typedef enum wgnn_recurrence {
    WGNN_RECUR_LSTM,
    WGNN_RECUR_GRU,             // The reset gate scales the recurrent product: PyTorch, ONNX's linear_before_reset = 1.
    WGNN_RECUR_GRU_RESET_FIRST, // It scales h before the product: ONNX's default.
    WGNN_RECUR_TANH,
    WGNN_RECUR_RELU,
} wgnn_recurrence;

// The number of blocks of H rows in the weights.
static inline int wgnn_recurrence_gates(wgnn_recurrence cell) {
    if (cell == WGNN_RECUR_LSTM) return 4;
    return cell == WGNN_RECUR_GRU || cell == WGNN_RECUR_GRU_RESET_FIRST ? 3 : 1;
}

// One direction's weights.
typedef struct wgnn_rnn_pass {
    wgnn_view input;                   // [gates H, I]
    wgnn_view hidden;                  // [gates H, H]
    wgnn_view input_bias, hidden_bias; // [gates H], each optional.
    wgnn_view peephole;                // [3 H] in the order i, o, f. Optional, and for the LSTM only.
    bool reverse;                      // Starts at each sequence's own last step.
} wgnn_rnn_pass;

// For T steps of B sequences. Float views are F32 or F16, each by itself, with any strides; the arithmetic and the
// carried state are f32. An optional view is absent if it has no buffer. A final state may be the very view that holds
// the initial one; no other output may overlap anything.
typedef struct wgnn_rnn_op {
    wgnn_recurrence cell;
    bool onnx_order; // The blocks are i, o, f, g and z, r, n, rather than PyTorch's i, f, g, o and r, z, n.
    bool coupled;    // The LSTM's forget gate is 1 - i: ONNX's input_forget.
    float clip;      // If above 0, bounds the argument of every gate's activation.
    // Of the gates, of the candidate (a plain cell's only one), and of the LSTM's cell. With no function, the usual
    // one.
    wgnn_activation_call activations[3];
    int directions; // D, which is 1 or 2.
    wgnn_rnn_pass passes[2];

    wgnn_view x;                    // [T, B, I]
    wgnn_view lengths;              // [B], I32, optional. Values are clamped to 0...T.
    wgnn_view initial_h, initial_c; // [D, B, H], optional: zero. c is for the LSTM only.
    wgnn_view y;                    // [T, B, D, H], optional. Zero past a sequence's length.
    wgnn_view final_h, final_c;     // [D, B, H], optional. For a length of 0, the initial state.
    // In place of y, for the backward pass: [T, B, D, gates + 2, H], dense and F32. It gets the arguments of the gates,
    // then the LSTM's old c, and then the old h. Where the reset gate scales the recurrent product, the two parts of
    // the candidate's argument stay apart, and that product takes the place of c.
    wgnn_view tape;

    // Layer norm of y over its D H features. It does not feed back, and the final states do not have it.
    bool normalize;
    float epsilon;
    wgnn_view scale, shift; // [D H], each optional.

    const char *variant; // For tests and measurements. NULL: the fastest.
} wgnn_rnn_op;

// Checks every shape and type before it adds anything.
wgnn_status wgnn_plan_rnn(wgnn_plan *plan, const wgnn_rnn_op *op, wgnn_error *err);

// Each has the shape of its namesake in wgnn_rnn_op, and is optional.
typedef struct wgnn_rnn_gradients {
    wgnn_view y, final_h, final_c; // These are given, and the rest are computed.
    wgnn_view x, initial_h, initial_c;
    wgnn_rnn_pass passes[2];
    bool accumulate;
} wgnn_rnn_gradients;

// For an op with no outputs, no layer norm and none of ONNX's additions to a cell. The caller has checked the shapes.
wgnn_status wgnn_plan_rnn_backward(wgnn_plan *plan, const wgnn_rnn_op *op, const wgnn_rnn_gradients *gradients,
                                   wgnn_error *err);

// The names that `variant` can take; NULL past the last. One that does not suit the hidden size is refused
// with WGNN_UNSUPPORTED.
const char *wgnn_rnn_variant(size_t index);

#endif
