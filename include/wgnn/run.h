// Running a model without waiting for it, on tensors that stay on the device.
#ifndef WGNN_RUN_H
#define WGNN_RUN_H

#include "wgnn/model.h"
#include "wgnn/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

// One run of a model. The runs on a device end in the order in which they were submitted.
typedef struct wgnn_run wgnn_run;

// Callers pass arrays of the next two, so their layouts are fixed.
typedef struct wgnn_run_input {
    const char *name; // NULL: the next required input, after those that arrays without a name have taken.
    const wgnn_tensor *tensor;
} wgnn_run_input;

typedef struct wgnn_run_output {
    const char *name;
    wgnn_tensor *tensor; // NULL, or a tensor of the output's type and shape that receives it.
    uint32_t on_device;  // Without a tensor: keep it on the device, for wgnn_run_tensor, rather than read it back.
    uint32_t reserved;   // Zero.
} wgnn_run_output;

// Draws a language model's next tokens on the GPU. All zeros takes the likeliest.
typedef struct wgnn_sampling {
    size_t struct_size; // Set by WGNN_SAMPLING.
    // The output, [batch, tokens, vocabulary] or [batch, vocabulary]; NULL for "logits". In its place the run gives
    // int64 [batch, 1], drawn from the last position. That has host data even if it also stays on the device.
    const char *logits;
    float temperature;
    uint32_t top_k; // Only so many of the likeliest. 0: all.
    float top_p;    // Of those, only the fewest that have this share of the probability. 0: all.
    uint32_t step;  // The random numbers depend on the seed, the step and the row of the batch alone.
    uint64_t seed;
} wgnn_sampling;
#define WGNN_SAMPLING(...) WGNN_DESC(wgnn_sampling, __VA_ARGS__)

typedef struct wgnn_run_desc {
    size_t struct_size;       // Set by WGNN_RUN_DESC.
    const wgnn_array *arrays; // Inputs on the host, which are copied before wgnn_model_submit returns,
    size_t array_count;
    const wgnn_run_input *tensors; // and inputs on the device.
    size_t tensor_count;
    const wgnn_run_output *outputs; // Only these and the bound states are computed. None: all, for the host.
    size_t output_count;
    // Give long work to the GPU a part at a time, so that wgnn_run_cancel can stop it. It then needs polls or a wait.
    uint32_t cancellable;
    uint32_t reserved;             // Zero.
    const wgnn_sampling *sampling; // May be NULL.
} wgnn_run_desc;
#define WGNN_RUN_DESC(...) WGNN_DESC(wgnn_run_desc, __VA_ARGS__)

// Starts a run. On shapes seen before, this only uploads and submits. Tensors may be written or freed afterwards: like
// transfers and kernel calls, runs take effect in the order of the calls. On failure *out is NULL.
WGNN_API wgnn_status wgnn_model_submit(wgnn_model *model, const wgnn_run_desc *desc, wgnn_run **out, wgnn_error *err);
// Waits up to `seconds`, which may be 0, and sets *ended. If the run has ended, the status is the run's own. Where a
// size or a branch depends on the GPU's results, it is polls and waits that move a run on.
WGNN_API wgnn_status wgnn_run_poll(wgnn_run *run, double seconds, uint32_t *ended, wgnn_error *err);
// Other threads can use the device meanwhile.
WGNN_API wgnn_status wgnn_run_wait(wgnn_run *run, wgnn_error *err);
// Waits, and hands over one array for each output of the descriptor, once. Those on the device have NULL for their
// data.
WGNN_API wgnn_status wgnn_run_arrays(wgnn_run *run, wgnn_arrays **out, wgnn_error *err);
// An output that is on the device, by its place in the descriptor. Free it with wgnn_tensor_free. It can go to another
// run or a kernel at once: this waits only for a KV cache or a state, or if the run's course depends on the GPU's
// results.
WGNN_API wgnn_status wgnn_run_tensor(wgnn_run *run, size_t index, wgnn_tensor **out, wgnn_error *err);
// Makes a run that has not ended fail with WGNN_CANCELLED, and submits no more of it. Any thread may call this.
WGNN_API void wgnn_run_cancel(wgnn_run *run);
// NULL is allowed. A run that leaves a state or tensors behind is first waited for, unless it was cancelled.
WGNN_API void wgnn_run_free(wgnn_run *run);

#ifdef __cplusplus
}
#endif
#endif
