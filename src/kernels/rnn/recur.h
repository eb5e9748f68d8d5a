// The part of a recurrent layer that is sequential, between the input projection and the final states.
#ifndef WGNN_KERNELS_RECUR_H
#define WGNN_KERNELS_RECUR_H

#include "gpu/launch.h"
#include "kernels/rnn/rnn.h"

// All the views but `y` are F32 temporaries.
typedef struct wgnn_recursion {
    const wgnn_rnn_op *op;
    int64_t steps, batch, size, gates;
    wgnn_view projected; // [T, B, D gates H], dense, with the biases added and the gates in the caller's order.
    wgnn_view extras;    // [D, n H], optional: the three peepholes, or the GRU's last block of the hidden bias.
    wgnn_view h, c;      // [D, B, H rounded up to 4], dense, padded with zeros. c is for the LSTM only.
    wgnn_view y;         // As in the op.
} wgnn_recursion;

typedef struct wgnn_recur_variant wgnn_recur_variant;

// Needs only the op and the sizes.
wgnn_status wgnn_recur_choose(const wgnn_caps *caps, const wgnn_recursion *r, const wgnn_recur_variant **out,
                              wgnn_error *err);
// Takes the states from their initial to their final values. It may move `h` to another buffer.
wgnn_status wgnn_recur_plan(wgnn_plan *plan, const wgnn_recur_variant *variant, wgnn_recursion *r, wgnn_error *err);
// Everything that sequences.wgsl declares, and CELL. Needs only the op and the sizes.
void wgnn_launch_sequences(wgnn_launch *l, const wgnn_recursion *r);
// Zeroes the steps of y, [T, B, D, H], that lie past their sequences' lengths.
wgnn_status wgnn_plan_blank(wgnn_plan *plan, const wgnn_view *lengths, const wgnn_view *y, wgnn_error *err);

#endif
