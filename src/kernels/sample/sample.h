// Drawing the next token from logits, with temperature, top-k and top-p, in two dispatches.
#ifndef WGNN_KERNELS_SAMPLE_H
#define WGNN_KERNELS_SAMPLE_H

#include "kernels/tensor/expr.h"

// The settings are data, so that one plan serves them all. The two floats are given as their bits.
enum {
    WGNN_SAMPLE_TEMPERATURE, // 0 takes the first of the largest logits.
    WGNN_SAMPLE_TOP_K,       // 0 keeps every token.
    WGNN_SAMPLE_TOP_P,       // Keeps the fewest of the top k that have this share of their probability.
    WGNN_SAMPLE_SEED_LOW,
    WGNN_SAMPLE_SEED_HIGH,
    WGNN_SAMPLE_STEP, // The draw depends on the seed, the step and the row alone.
    WGNN_SAMPLE_SETTINGS
};

typedef struct wgnn_sample_op {
    wgnn_view logits;   // [batch, vocabulary]
    wgnn_view settings; // I32 [WGNN_SAMPLE_SETTINGS]
    wgnn_view tokens;   // I64 [batch, 1]
    wgnn_view fault;    // Gets the code if a logit is NaN or a setting is out of range.
    int32_t fault_code;
} wgnn_sample_op;

wgnn_status wgnn_plan_sample(wgnn_plan *plan, const wgnn_sample_op *op, wgnn_error *err);

#endif
