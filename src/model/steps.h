// The plans of a model, and the cache that keeps them.
//
// A run is a path of steps. The first is chosen by the inputs' shapes, and holds the inputs. Each step in the middle
// asks for the values of one tensor, and those choose the next. The last computes the outputs. Most models need only
// the first and the last.
#ifndef WGNN_MODEL_STEPS_H
#define WGNN_MODEL_STEPS_H

#include "graph/lower.h"

// A dense tensor that outlives a plan. It has a buffer or host data, or neither if it is empty or absent.
typedef struct wgnn_slot {
    wgnn_dtype type;
    wgnn_shape shape;
    wgnn_buffer *buffer;
    void *data;
} wgnn_slot;

typedef struct wgnn_step {
    enum { WGNN_STEP_START, WGNN_STEP_ASK_INPUT, WGNN_STEP_ASK_DEVICE, WGNN_STEP_FINISH } kind;
    wgnn_key key;      // Finds it in the cache.
    wgnn_key identity; // Unique, and part of the keys of the steps that follow, since their plans read its slots.
    uint64_t last_used;
    wgnn_plan *plan; // May be NULL. A first step's copies the states that `origin` left into its slots.
    wgnn_key origin;
    wgnn_lowered lowered;
    size_t input; // That it asks for.
    // The inputs; or the tensor that it asks for, then those that later steps need; or the outputs.
    size_t slot_count;
    wgnn_slot slots[];
} wgnn_step;

// All zeros is an empty cache.
typedef struct wgnn_steps {
    wgnn_map by_key;
    uint64_t clock;
    WGNN_LIST(wgnn_step *) path; // Of the last run.
} wgnn_steps;

wgnn_step *wgnn_step_create(size_t slot_count); // NULL if there is no memory.
void wgnn_step_free(wgnn_step *step);           // NULL is allowed.
// Gives a slot its buffer. `what` and `name` are for the message.
wgnn_status wgnn_slot_allocate(wgnn_slot *slot, wgnn_device *dev, const char *what, const char *name, wgnn_error *err);

// Takes over a step that was built with the status `st`: keeps it, or frees it if that or this is a failure.
wgnn_status wgnn_steps_add(wgnn_steps *steps, wgnn_key key, wgnn_step *step, wgnn_status st, wgnn_error *err);
// Drops the steps that have been idle longest, until those off the path are few and small, or with `all` gone.
void wgnn_steps_trim(wgnn_steps *steps, bool all);
void wgnn_steps_free(wgnn_steps *steps);

#endif
