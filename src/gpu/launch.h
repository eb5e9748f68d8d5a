// Describing one dispatch, by name, to a shader template. docs/shaders.md describes the templates.
#ifndef WGNN_GPU_LAUNCH_H
#define WGNN_GPU_LAUNCH_H

#include "gpu/plan.h"

enum { WGNN_LAUNCH_VALUES = 320, WGNN_LAUNCH_TEXT = 6144, WGNN_MAX_BINDINGS = 16, WGNN_LABEL = 64 };

typedef struct wgnn_launch_value {
    const char *name;
    enum { WGNN_VALUE_DEFINE, WGNN_VALUE_PARAM, WGNN_VALUE_BUFFER } kind;
    const char *text; // A define's value, if it is not a number.
    int64_t number;   // A define's or a parameter's value, or the start of a buffer's range.
    uint64_t bytes;
    wgnn_buffer *buffer;
} wgnn_launch_value;

// Lives on the stack and points into itself, so it cannot be copied. The setters copy names and texts, and cannot
// fail: wgnn_launch_add reports any trouble.
typedef struct wgnn_launch {
    const char *shader;
    char label[WGNN_LABEL];
    double flops, bytes; // The least that the job needs, for profiles and for gpu/budget.h.
    double iterations;   // Of one thread's loops, where the two above do not tell how long it takes.
    bool one_way;        // Its groups are never reversed, and its shader has no code for that.
    bool overflowed;
    size_t value_count, text_used;
    wgnn_launch_value values[WGNN_LAUNCH_VALUES];
    char text[WGNN_LAUNCH_TEXT];
} wgnn_launch;

// `shader` is a template's path below src/, without ".wgsl".
void wgnn_launch_begin(wgnn_launch *l, const char *shader);
// Replaces the label in profiles, which starts as the template's file name.
void wgnn_launch_label(wgnn_launch *l, const char *format, ...) WGNN_PRINTF(2, 3);
// Formats a name or a text that lasts as long as the launch.
const char *wgnn_launch_text(wgnn_launch *l, const char *format, ...) WGNN_PRINTF(2, 3);

// Defines are structure: each combination is a pipeline of its own. Setting a name again replaces its value.
void wgnn_launch_define(wgnn_launch *l, const char *name, int64_t value);
void wgnn_launch_define_text(wgnn_launch *l, const char *name, const char *value);

// Parameters and buffers are data. The template takes those that it declares and ignores the rest.
// For u32, i32 and divisor parameters. A negative value wraps, so that u32 index arithmetic can step backwards.
void wgnn_launch_param(wgnn_launch *l, const char *name, int64_t value);
void wgnn_launch_param_float(wgnn_launch *l, const char *name, float value);

// The offset is a multiple of WGNN_BINDING_ALIGN.
void wgnn_launch_buffer(wgnn_launch *l, const char *name, wgnn_buffer *buffer, uint64_t offset, uint64_t bytes);
void wgnn_launch_whole(wgnn_launch *l, const char *name, wgnn_buffer *buffer);

// The value of that kind and name, or NULL.
const wgnn_launch_value *wgnn_launch_find(const wgnn_launch *l, int kind, const char *name);

// Appends the dispatch: the template's `run(group, thread)` is called for every group below `groups` and every thread
// below `threads`, which it sees as THREADS. Groups run in any order. With no groups this does nothing.
// Work that would outlast a watchdog becomes several dispatches, each with a range of the groups.
wgnn_status wgnn_launch_add(wgnn_launch *l, wgnn_plan *plan, int64_t groups, int threads, wgnn_error *err);

// With a thread for each item. The last group may have threads to spare, so the count is also the parameter `items`.
wgnn_status wgnn_launch_add_items(wgnn_launch *l, wgnn_plan *plan, int64_t items, int threads, wgnn_error *err);

// As wgnn_launch_add, for threads that take `steps` steps in order; l->iterations is for one step. If they would
// outlast a watchdog, STAGED is 1, and each of several dispatches takes the steps from the parameter `stage_start` up
// to `stage_end`.
wgnn_status wgnn_launch_add_serial(wgnn_launch *l, wgnn_plan *plan, int64_t groups, int threads, int64_t steps,
                                   wgnn_error *err);

typedef struct wgnn_change {
    const char *name;
    int64_t value; // Below 2^31.
} wgnn_change;

// Adds again what was added between two values of wgnn_plan_length, with new values for some parameters.
wgnn_status wgnn_launch_repeat(wgnn_plan *plan, size_t first, size_t end, const wgnn_change *changes, size_t count,
                               wgnn_error *err);

#endif
