// One pass over a graph: following the cached segments, and planning those that are missing.
//
// It is a state machine, so that nobody has to wait for the GPU. Entering a segment submits its plan. Completing it
// takes what was read back, and so learns the key of the next. model/run.c keeps several of these in flight.
#ifndef WGNN_MODEL_EXECUTION_H
#define WGNN_MODEL_EXECUTION_H

#include "kernels/sample/sample.h"
#include "model/segment.h"
#include "wgnn/run.h"

// What is to become of one output.
typedef struct wgnn_request {
    enum { WGNN_UNWANTED, WGNN_TO_HOST, WGNN_ON_DEVICE } place;
    size_t feeds;    // 1 + the input that it becomes in the next pass, or 0.
    size_t position; // 1 + its place among the arrays, or 0.
    bool exported;   // The application may keep it as a tensor.
    bool sampled;    // It is logits, and gives way to the tokens drawn from them. Those also go to the host.
    struct {
        void *whole, *dense;
    } read;           // Of one with room, on its way to the host.
    wgnn_view tensor; // The application's, if this has a buffer. The request holds a reference.
    wgnn_slot target; // Where the plan writes it, if this has a buffer; else it is copied to `tensor`.
} wgnn_request;

// The length of a run's caches, and the lengths that its plan has to serve. All zeros: only the inputs as they are.
typedef struct wgnn_range {
    int64_t n, least, most;
} wgnn_range;

// The numbers that a plan reads although they are not the graph's. They are the slot after the inputs.
enum { WGNN_PARAMETER_N = WGNN_SAMPLE_SETTINGS, WGNN_PARAMETER_PASS, WGNN_PARAMETER_SEED, WGNN_PARAMETERS };

typedef struct wgnn_path_entry {
    wgnn_segment *segment;
    size_t first_result; // Among the slots.
    wgnn_buffer *report;
    const void *answer;          // What was read back.
    struct wgnn_execution *body; // Of a loop: its latest iteration,
    int64_t iterations;          // and how many there have been.
} wgnn_path_entry;

typedef struct wgnn_execution {
    wgnn_model *model;
    const wgnn_segment *loop; // Whose body this is; NULL for the model's own graph.
    wgnn_precision precision;
    bool probing, describing, paced;
    wgnn_error *err;

    const wgnn_graph *graph;
    size_t input_count;
    wgnn_request *requests; // For each of the graph's outputs.
    size_t array_count, tensor_count;
    wgnn_arrays *arrays;
    wgnn_range range;
    bool samples, repeated;
    bool shares_tensors; // With the application.
    int32_t parameters[WGNN_PARAMETERS];

    enum {
        WGNN_BETWEEN_SEGMENTS,
        WGNN_SENDING, // The last segment's plan is paced, and not all submitted.
        WGNN_READING,
        WGNN_LOOPING,
        WGNN_FINISHED,
    } stage;
    WGNN_LIST(wgnn_slot) slots;
    WGNN_LIST(wgnn_path_entry) path;
    wgnn_key next;
    uint64_t submission; // The last of the last segment.
    wgnn_readback *readback;
    bool data_dependent; // Its course has depended on what the GPU computed.
    bool may_overflow;   // So far,
    bool may_fail;       // and whether a plan has had anything to report.
    bool outdated;       // The application has since written a tensor of its own or a result, so it cannot be replayed.
    const char *overflowed; // After a failure: the layer whose promotion would mend it, or NULL.
    wgnn_arena arena;
    wgnn_plan_report report;
} wgnn_execution;

// A copy of `options`, of which only the first group of fields is set, with room for its inputs in `slots` and nothing
// requested. NULL if there is no memory.
wgnn_execution *wgnn_execution_create(const wgnn_execution *options);
void wgnn_execution_free(wgnn_execution *e); // NULL is allowed.
// Once the inputs and the requests are filled in. An input without a buffer gets one, and its data is uploaded.
wgnn_status wgnn_execution_start(wgnn_execution *e);
// Goes on until it has finished, or would have to wait for more than `seconds` at a time.
wgnn_status wgnn_execution_advance(wgnn_execution *e, double seconds);
// Back to where it had just started, with the same inputs.
wgnn_status wgnn_execution_rewind(wgnn_execution *e);
// The same for the planner, if the range cannot be planned.
wgnn_status wgnn_execution_give_up_range(wgnn_execution *e);
// The slot of an output, once the last segment has been entered; otherwise NULL.
const wgnn_slot *wgnn_execution_output(const wgnn_execution *e, size_t index);
// Binds the ports of a segment on the path.
void wgnn_execution_bind(const wgnn_execution *e, const wgnn_path_entry *entry);

// For the planner. Entering takes over the caller's use of the segment.
wgnn_status wgnn_execution_enter(wgnn_execution *e, wgnn_segment *segment);
wgnn_status wgnn_execution_complete(wgnn_execution *e, double seconds);
// planner.c: plans and enters at least the next segment.
wgnn_status wgnn_execution_plan(wgnn_execution *e, double seconds);
// loop.c: runs the iterations of the last segment's loop.
wgnn_status wgnn_execution_loop(wgnn_execution *e, double seconds);

// inputs.c: fills in the inputs, and starts it.
wgnn_status wgnn_execution_take_inputs(wgnn_execution *e, const wgnn_run_desc *desc);
// Says so in front of an error, if an input's shape is not the declared one.
void wgnn_execution_blame_inputs(const wgnn_execution *e);

// outputs.c: fills in the requests, before the inputs;
wgnn_status wgnn_execution_request_outputs(wgnn_execution *e, const wgnn_run_desc *desc);
// checks one against its result;
wgnn_status wgnn_execution_check_output(const wgnn_execution *e, size_t index, const wgnn_slot *result);
// after the last plan copies the outputs to the application's tensors, and lists the reads for the rest;
wgnn_status wgnn_execution_deliver(wgnn_execution *e, wgnn_read *reads, size_t *count);
// and follows those reads.
void wgnn_execution_compact_outputs(const wgnn_execution *e);
// Whether a request has a tensor in this buffer.
bool wgnn_execution_writes(const wgnn_execution *e, const wgnn_buffer *buffer);
// Whether a plan can use a tensor where it is. Others are copied.
bool wgnn_view_can_be_port(const wgnn_view *v);

#endif
