// KV caches: finding them among a model's inputs, and arranging a run so that its plan is good for the next token too.
//
// A cache either grows, as in present = Concat(past, new), or has a fixed capacity and is told where to write. One that
// grows is given room: it becomes the start of a longer tensor, whose size is a power of two. So do the inputs that
// grow with it, such as the mask. The run is then planned for every length n that the room allows (ops/symbolic.h),
// and the present is the past's own memory with one more entry. For a past of 300:
//
//     past    [1, 8, 300, 64]   in [1, 8, 512, 64]    n
//     mask    [1, 301]          in [1, 512]           n + 1
//     present [1, 8, 301, 64]   in the past's buffer  n + 1       for all n from 241 to 496
//
// Appending changes nothing that an older present can see. Two runs may not both append to one past, though, so the
// buffer records how far it is filled, and a past that is shorter than that is copied first.
//
// Which inputs grow is a guess, from the run before. A wrong guess costs a trace, and cannot change a result.
#ifndef WGNN_MODEL_CACHES_H
#define WGNN_MODEL_CACHES_H

#include "model/execution.h"

// What one input has to do with decoding.
typedef struct wgnn_input_role {
    bool grows; // A cache, along `axis`.
    int axis;
    int64_t window;      // Unless it is 0, the length at which it stops growing and slides.
    size_t present;      // 1 + the output that may be written over it, if it is a cache whose capacity can be fixed.
    bool counts_keys;    // GroupQueryAttention's total_sequence_length.
    int64_t last_size;   // Of its last axis, in the run before.
    int64_t varied_with; // That run's n, if the input was variable in it.
} wgnn_input_role;

// Gives model->roles, which stays NULL if there is no cache.
wgnn_status wgnn_model_find_caches(wgnn_model *model, wgnn_error *err);

// Whether the application has given one tensor as both a past and its present.
bool wgnn_execution_shares_cache(const wgnn_execution *e, size_t input, const wgnn_view *tensor);
// Once the inputs are described: chooses the range of lengths, and which inputs vary. True if one of those will have to
// move on the device.
bool wgnn_execution_choose_range(wgnn_execution *e);
// Then gives those inputs room. One that has to move leaves its buffer, with the reference, to its entry in `moved`.
void wgnn_execution_make_room(wgnn_execution *e, wgnn_view *moved);
// After a range that could not be planned: a shorter one, or none.
void wgnn_range_narrow(wgnn_range *range);

#endif
