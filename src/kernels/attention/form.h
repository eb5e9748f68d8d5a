// Choosing the shader for a case of attention, and how it shares out the work.
#ifndef WGNN_KERNELS_ATTENTION_FORM_H
#define WGNN_KERNELS_ATTENTION_FORM_H

#include "gpu/device.h"

typedef struct wgnn_attention_sizes {
    int64_t batches, queries, features, values;
    int64_t keys;  // The most that one query can see.
    int64_t group; // Neighbouring heads that share their keys and values.
    bool half, biased;
} wgnn_attention_sizes;

typedef struct wgnn_attention_form {
    const char *shader;
    int threads, queries, heads; // Of a workgroup.
    int keys;                    // That it stages at a time, on tensor cores.
    int splits;                  // Workgroups that share a query's keys.
    int lanes;                   // Threads that share a key, in decode.wgsl.
    bool shuffles;               // They are in one subgroup.
    bool tensor_cores;
    bool peeled; // The keys are so many that a second copy of the loop pays.
    bool lean;   // Registers are short, so loops stay rolled and nothing is fetched ahead.
} wgnn_attention_form;

wgnn_attention_form wgnn_attention_choose(const wgnn_caps *caps, const wgnn_attention_sizes *sizes);
// The most values of a head that one dispatch should take.
int64_t wgnn_attention_most_values(const wgnn_caps *caps, int64_t queries);

#endif
