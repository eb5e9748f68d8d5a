// The plan cache: the segments of every model on a device.
//
// A model's control flow and sizes are resolved while it is traced, so a plan is good only for the values that were
// read then. A run is therefore a path of segments, each found by a key that sums up all before it:
//
//     START               the inputs' types and shapes, and which outputs are wanted
//     READBACK of cond    hash(START's key)
//     FINISH, for true    hash(READBACK's key, true)
//     FINISH, for false   hash(READBACK's key, false)
//
// Most models need only START and FINISH. A segment owns no tensors: its plan reads and writes the numbered slots of
// whichever run is passing through it. Tracing is deterministic, so any segment can be evicted and planned again.
#ifndef WGNN_MODEL_SEGMENT_H
#define WGNN_MODEL_SEGMENT_H

#include "graph/lower.h"
#include "model/slot.h"
#include "ops/tracer.h"

// The buffers that one tensor takes turns in. One is free when nothing else holds it, so runs that follow each other
// get the same few, and their commands need no recording.
typedef struct wgnn_buffer_pool {
    wgnn_buffer *buffers[8];
} wgnn_buffer_pool;

typedef struct wgnn_result {
    wgnn_slot slot; // Without a buffer. If it is variable, as it is at the end of the range.
    size_t alias;   // 1 + an earlier slot whose memory it has, or 0.
    const char *name;
    wgnn_buffer_pool pool;
} wgnn_result;

typedef struct wgnn_segment {
    enum {
        WGNN_SEGMENT_START,      // Its results are the inputs.
        WGNN_SEGMENT_READ_INPUT, // Needs the values of the slot `input`. It has no plan and no results.
        WGNN_SEGMENT_READBACK,   // Needs those of its first result. Later segments need the other results.
        WGNN_SEGMENT_LOOP,       // The same, and its first results go to `loop`, whose own get the slots after them.
        WGNN_SEGMENT_FINISH,     // Its results are the outputs.
    } kind;
    wgnn_model *model;
    wgnn_key key;
    size_t users;                       // Runs that have it on their path.
    struct wgnn_segment *older, *newer; // Among those with none.
    wgnn_plan *plan;                    // May be NULL.
    wgnn_lowered lowered;
    bool may_overflow;
    bool unprovable; // START: no one plan serves its range of lengths.
    wgnn_buffer_pool reports;
    size_t input;
    wgnn_loop loop;
    wgnn_arena arena;
    size_t result_count;
    wgnn_result results[];
} wgnn_segment;

// Gives a reference to a free buffer. A new one counts as spoiled.
wgnn_status wgnn_buffer_pool_take(wgnn_buffer_pool *pool, wgnn_device *dev, uint64_t bytes, wgnn_buffer **out,
                                  wgnn_error *err);

// These two give the caller a use of the segment, or NULL. A new one is not in the cache until it is published.
wgnn_segment *wgnn_segment_find(wgnn_model *model, wgnn_key key);
wgnn_segment *wgnn_segment_create(wgnn_model *model, wgnn_key key, size_t result_count);
// Takes over a segment that was built with the status `st`, and frees it if that or this is a failure.
wgnn_status wgnn_segment_publish(wgnn_segment *segment, wgnn_status st, wgnn_error *err);
void wgnn_segment_release(wgnn_segment *segment);

// Evicts the segments that have been idle longest, until the rest are few and small.
void wgnn_segments_trim(wgnn_model *model);
void wgnn_segments_evict(wgnn_model *model, wgnn_device *dev); // All that are idle, of the model or with NULL of any.

#endif
