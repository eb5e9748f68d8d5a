// A loaded model, as the files of this folder share it.
#ifndef WGNN_MODEL_MODEL_H
#define WGNN_MODEL_MODEL_H

#include "model/steps.h"

// An input that an output feeds.
typedef struct wgnn_state {
    size_t output; // 1 + its index; 0 for an ordinary input.
    bool held;     // A run has left a value.
    wgnn_slot value;
} wgnn_state;

struct wgnn_model {
    wgnn_device *dev; // NULL if it is only being inspected.
    wgnn_network network;
    wgnn_precision precision;
    bool rewrites, any_size;
    bool *keep_f32;        // For each node.
    wgnn_state *states;    // For each input.
    bool *is_state;        // For each output.
    wgnn_key state_origin; // The identity of the step that left the states.
    const wgnn_operator_use *operators;
    size_t operator_count;
    wgnn_steps steps;
    WGNN_LIST(wgnn_timing) timings;
    wgnn_arena timing_text;
    WGNN_LIST(wgnn_layer_check) checks;
};

// One pass over a model. It follows the steps that `steps` has, and plans those that it lacks.
typedef struct wgnn_run {
    wgnn_model *model;
    wgnn_steps *steps;
    wgnn_precision precision;
    bool probing;
    wgnn_error *err;
    const wgnn_array **given; // For each of the model's inputs, or NULL.
    wgnn_arena arena;
    WGNN_LIST(const void *) answers; // For each step of the path, the values that it asked for.
    wgnn_key next;                   // Of the step that follows the path.
    wgnn_arrays *outputs;
} wgnn_run;

// The caller fills in the first five fields, is inside the device, and frees the outputs.
wgnn_status wgnn_run_model(wgnn_run *run, const wgnn_array *inputs, size_t count);
// Checks the inputs, finds or makes the step that holds them, and uploads them.
wgnn_status wgnn_run_start(wgnn_run *run, const wgnn_array *inputs, size_t count, wgnn_step **out);
// Adds a step to the path, runs its plan and reads what it asks for, or the outputs.
wgnn_status wgnn_run_step(wgnn_run *run, wgnn_step *step);
// Plans and runs the rest of the path.
wgnn_status wgnn_run_plan(wgnn_run *run);
// Says so in front of an error, if an input's shape is not the declared one.
void wgnn_run_blame_inputs(const wgnn_run *run);

// Fails for a NULL model and for one that is only being inspected; otherwise enters its device.
wgnn_status wgnn_model_enter(wgnn_model *model, wgnn_error *err);
wgnn_status wgnn_model_count_operators(wgnn_model *model, wgnn_error *err);
wgnn_status wgnn_model_refuse_unsupported(const wgnn_model *model, wgnn_error *err);
void wgnn_model_drop_states(wgnn_model *model);
// The index of the port with that name, or `count`.
size_t wgnn_port_find(const wgnn_port *ports, size_t count, const char *name);

// A list whose arrays are all zeros, or NULL if there is no memory. Then wgnn_arrays_set describes each and, if asked,
// gives it uninitialised data; false if there is no memory.
wgnn_arrays *wgnn_arrays_create(size_t count);
bool wgnn_arrays_set(wgnn_arrays *list, size_t index, const char *name, wgnn_dtype type, const wgnn_shape *shape,
                     void **data);

#endif
