// Choosing among the ways to run an operation: by a stored measurement, by measuring now, or by the built-in rule.
#ifndef WGNN_KERNELS_TUNER_H
#define WGNN_KERNELS_TUNER_H

#include "kernels/tensor/expr.h"

enum { WGNN_MOST_CHOICES = 40 };

typedef struct wgnn_choice {
    char name[48];
} wgnn_choice;

// A kind of operation with two inputs and a prepared sink, in a struct that the tuner may copy.
typedef struct wgnn_tunable {
    size_t size, inputs[2], sink; // Of the struct, and the offsets of those members.
    // Adds to the key whatever else tells one operation from another.
    void (*describe)(const void *op, wgnn_key *key);
    // Lists at least one choice, the built-in rule's first, and returns their number.
    size_t (*list)(const wgnn_caps *caps, const void *op, wgnn_choice choices[WGNN_MOST_CHOICES]);
    wgnn_status (*plan)(wgnn_plan *plan, const void *op, const char *choice, wgnn_error *err);
} wgnn_tunable;

wgnn_status wgnn_plan_fastest(wgnn_plan *plan, const wgnn_tunable *kind, const void *op, wgnn_error *err);

#endif
