// A loaded model, as the files of this folder share it.
#ifndef WGNN_MODEL_MODEL_H
#define WGNN_MODEL_MODEL_H

#include "model/caches.h"
#include "model/queue.h"

// An input that an output feeds.
typedef struct wgnn_state {
    size_t output;   // 1 + its index; 0 for an ordinary input.
    wgnn_slot value; // As the last run that was settled left it. Absent before the first.
} wgnn_state;

struct wgnn_model {
    wgnn_device *dev;  // NULL if it is only being inspected.
    size_t references; // The application's, and one for each run.
    wgnn_model *next;  // On the device.
    wgnn_key identity;
    wgnn_network network;
    wgnn_precision precision;
    bool rewrites, any_size;
    uint32_t seed, random_passes;
    bool *keep_f32;         // For each node.
    wgnn_state *states;     // For each input.
    wgnn_input_role *roles; // The same, or NULL.
    wgnn_promotions promotions;
    const wgnn_operator_use *operators;
    size_t operator_count;
    size_t idle_segments;
    wgnn_execution *last_run; // May be NULL.
    WGNN_LIST(wgnn_timing) timings;
    WGNN_LIST(wgnn_dispatch_info) dispatches;
    wgnn_arena timing_text, dispatch_text;
    WGNN_LIST(wgnn_layer_check) checks;
};

// As wgnn_model_load. A network that is `built` already takes the place of the file, and is left empty or as it was.
wgnn_status wgnn_model_create(wgnn_device *dev, const wgnn_model_desc *desc, wgnn_network *built, wgnn_model **out,
                              wgnn_error *err);

// Runs host arrays to the end, outside the queue and without changing any state. Free *out after a failure too.
wgnn_status wgnn_model_run_aside(const wgnn_execution *options, const wgnn_array *inputs, size_t count,
                                 wgnn_execution **out);
void wgnn_model_forget_last_run(wgnn_model *model);

// Fails for a NULL model and for one that is only being inspected; otherwise enters its device.
wgnn_status wgnn_model_enter(wgnn_model *model, wgnn_error *err);
wgnn_status wgnn_model_count_operators(wgnn_model *model, wgnn_error *err);
wgnn_status wgnn_model_refuse_unsupported(const wgnn_model *model, wgnn_error *err);
// The index of the port with that name, or `count`.
size_t wgnn_port_find(const wgnn_port *ports, size_t count, const char *name);

// A list whose arrays are all zeros, or NULL if there is no memory. Then wgnn_arrays_set describes each and, if asked,
// gives it uninitialised data; false if there is no memory.
wgnn_arrays *wgnn_arrays_create(size_t count);
bool wgnn_arrays_set(wgnn_arrays *list, size_t index, const char *name, wgnn_dtype type, const wgnn_shape *shape,
                     void **data);

#endif
