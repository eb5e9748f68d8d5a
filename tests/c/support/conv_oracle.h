// Convolution in float64, straight from its definition, and a check of the product's against it.
#ifndef WGNN_TESTS_CONV_ORACLE_H
#define WGNN_TESTS_CONV_ORACLE_H

#include "kernels/conv/conv.h"
#include "support/harness.h"

// Zeros mean the usual: one group, and strides and dilations of 1. The rank is the number of input sizes.
typedef struct conv_case {
    int64_t n, c, m, input[3], kernel[3], stride[3], dilation[3], before[3], after[3], groups;
    bool transposed;
    int64_t extra[3];    // Output padding.
    double mean, spread; // Of the input; a spread of 0 means 1.
} conv_case;

// How to run a case.
typedef struct conv_setup {
    const char *algorithm, *variant;
    wgnn_dtype type; // Of the input and the output; 0 means F32.
    wgnn_order order;
    bool plain; // Without the usual epilogue of bias, residual and ReLU.
    // Called in place of wgnn_plan_conv, with the sink prepared, to reach what an algorithm chooses for itself.
    wgnn_status (*plan)(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err);
    const conv_case *prologue; // A depthwise case, whose output is the input.
} conv_setup;

typedef struct conv_run {
    test_tensor x, w, y;
    double *want;      // The exact result.
    double *magnitude; // For each output, the sum of the magnitudes of all its terms.
    int64_t terms;     // In an output.
} conv_run;

// Runs a case on random data, unless the product refuses it, and works out the exact result.
wgnn_status conv_try(const conv_case *c, const conv_setup *setup, conv_run *out);
// Also checks the result against the rounding bound of a plain sum, and then resets the harness.
void conv_check(const conv_case *c, const conv_setup *setup);

#endif
