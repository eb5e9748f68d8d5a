// Control flow. It is resolved while planning: a branch is chosen, and a loop is unrolled until its
// condition comes from the GPU.
#include "ops/op.h"
#include "ops/tracer.h"

static const wgnn_graph *subgraph(wgnn_call *c, const char *name, size_t inputs, size_t least_outputs) {
    const wgnn_attribute *a = wgnn_call_attribute(c, name, WGNN_ATTRIBUTE_GRAPH);
    if (!a) {
        wgnn_call_invalid(c, "it has no %s", name);
    } else if (a->graph->in_count != inputs || a->graph->out_count < least_outputs) {
        wgnn_call_invalid(c, "its %s has %zu inputs and %zu outputs, but needs %zu and %zu", name, a->graph->in_count,
                          a->graph->out_count, inputs, least_outputs);
    }
    return a && !c->trace->status ? a->graph : NULL;
}

static wgnn_lazy **tensors(wgnn_call *c, size_t count) { return wgnn_trace_list(c->trace, (int64_t)count + 1); }

static wgnn_lazy *branch(wgnn_call *c) {
    const bool taken = wgnn_lazy_number(c->in[0]) != 0;
    const wgnn_graph *graph = subgraph(c, taken ? "then_branch" : "else_branch", 0, c->node->out_count);
    wgnn_lazy **out = graph ? tensors(c, graph->out_count) : NULL;
    if (!out) return &c->trace->failed;
    wgnn_tracer_graph(c->tracer, graph, out);
    for (size_t i = 0; i < c->node->out_count; i++) c->out[i] = out[i];
    return c->out[0];
}

// What a loop's body gave on each iteration.
typedef struct iteration {
    struct iteration *earlier;
    wgnn_lazy **out;
} iteration;

static bool trace_iteration(wgnn_call *c, const wgnn_graph *body, iteration **last) {
    iteration *now = wgnn_trace_alloc(c->trace, 1, sizeof *now);
    wgnn_lazy **out = tensors(c, body->out_count);
    if (!now || !out) return false;
    *now = (iteration){*last, out};
    *last = now;
    wgnn_tracer_graph(c->tracer, body, out);
    return !c->trace->status;
}

// With no iterations, only the file can say what each would have given. A size that it leaves open is 0.
static wgnn_lazy *empty_stack(wgnn_call *c, const wgnn_port *declared) {
    wgnn_shape shape = {.rank = 1};
    if (declared && wgnn_trace_need_axes(c->trace, declared->rank + 1))
        for (int i = 0; i < declared->rank; i++) shape.dim[shape.rank++] = wgnn_max(declared->dim[i], 0);
    return wgnn_lazy_full(c->trace, declared ? declared->type : WGNN_F32, &shape, 0);
}

// One of the body's outputs from every iteration, along a new first axis.
static wgnn_lazy *stack(wgnn_call *c, const wgnn_graph *body, const iteration *last, int64_t iterations,
                        size_t output) {
    if (!iterations) return empty_stack(c, body->out[output]->declared);
    wgnn_lazy **parts = tensors(c, (size_t)iterations);
    if (!parts) return &c->trace->failed;
    for (int64_t i = iterations; last; last = last->earlier) parts[--i] = wgnn_lazy_unsqueeze(last->out[output], 0);
    return wgnn_lazy_concat(parts, (size_t)iterations, 0);
}

static wgnn_lazy *too_many_iterations(wgnn_call *c) {
    return wgnn_call_unsupported(c, "it is over the limit of %d iterations", WGNN_MOST_ITERATIONS);
}

static bool are_tensors(wgnn_lazy *const *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (list[i]->kind == WGNN_LAZY_SEQUENCE) return false;
    return true;
}

// Has the remaining iterations run without being unrolled, and gives their results. `in` has the condition and the
// carried tensors. NULL if they cannot be, because a list is carried or captured.
static wgnn_lazy **hand_over(wgnn_call *c, wgnn_loop loop, wgnn_lazy *const *in) {
    wgnn_trace *t = c->trace;
    wgnn_lazy **captured = NULL;
    if (!are_tensors(in, 1 + loop.carried)) return NULL;
    loop.captured = wgnn_tracer_find_captures(c->tracer, loop.body, &loop.captures, &captured);
    wgnn_lazy **all = tensors(c, loop.carried + loop.captured), **out = tensors(c, loop.carried + loop.scanned);
    if (!all || !out || !are_tensors(captured, loop.captured)) return NULL;
    for (size_t i = 0; i <= loop.carried + loop.captured; i++)
        all[i] = i <= loop.carried ? in[i] : captured[i - 1 - loop.carried];
    t->node = NULL; // A message names the layer that it is about.
    const bool ran = wgnn_trace_try(t, c->tracer->run_loop(t->context, &loop, all, out));
    t->node = c->node;
    return ran ? out : NULL;
}

static wgnn_lazy *loop(wgnn_call *c) {
    const size_t carried = c->node->in_count > 2 ? c->node->in_count - 2 : 0;
    const wgnn_graph *body =
        subgraph(c, "body", carried + 2, 1 + (size_t)wgnn_max((int64_t)carried, (int64_t)c->node->out_count));
    const double most = c->in[0] ? wgnn_lazy_number(c->in[0]) : INFINITY;
    wgnn_lazy **in = tensors(c, carried + 2);
    if (!body || !in) return &c->trace->failed;
    in[1] = c->in[1] ? c->in[1] : wgnn_lazy_scalar(c->trace, WGNN_BOOL, 1);
    for (size_t i = 2; i < carried + 2; i++)
        in[i] = c->in[i] ? c->in[i] : wgnn_call_invalid(c, "it lacks its input %zu", i);
    iteration *last = NULL;
    int64_t iterations = 0;
    wgnn_lazy **rest = NULL;
    bool may_hand_over = c->tracer->run_loop;
    for (; (double)iterations < most; iterations++) {
        if (may_hand_over && in[1]->count == 1 && wgnn_lazy_needs_gpu(in[1])) {
            const wgnn_loop remaining = {.body = body,
                                         .first = iterations,
                                         .end = (int64_t)fmin(most, WGNN_MOST_ITERATIONS + 1),
                                         .carried = carried,
                                         .scanned = body->out_count - 1 - carried,
                                         .keep_f32 = c->trace->keep_f32,
                                         .node = c->node};
            rest = hand_over(c, remaining, in + 1);
            if (rest) break;
            may_hand_over = false;
        }
        in[0] = wgnn_lazy_scalar(c->trace, WGNN_I64, (double)iterations);
        wgnn_tracer_bind(c->tracer, body, in); // Before the readback, so that what is carried outlives this plan.
        if (wgnn_lazy_number(in[1]) == 0) break;
        if (iterations == WGNN_MOST_ITERATIONS) return too_many_iterations(c);
        if (!trace_iteration(c, body, &last)) break;
        for (size_t i = 0; i <= carried; i++) in[i + 1] = last->out[i];
    }
    WGNN_CALL_CHECK(c);
    for (size_t i = 0; i < c->node->out_count; i++) {
        wgnn_lazy *later = rest ? rest[i] : NULL;
        if (i < carried || (later && !iterations)) {
            c->out[i] = later ? later : in[i + 2];
            continue;
        }
        c->out[i] = stack(c, body, last, iterations, i + 1);
        if (later) c->out[i] = wgnn_lazy_concat((wgnn_lazy *[]){c->out[i], later}, 2, 0);
    }
    return c->out[0];
}

static int64_t entry(wgnn_call *c, const char *name, size_t index) {
    const wgnn_ints list = wgnn_call_ints(c, name);
    return index < (size_t)list.count ? list.at[index] : 0;
}

static wgnn_lazy *reversed_if(wgnn_lazy *x, bool reverse) {
    return reverse ? wgnn_lazy_slice(x, 0, x->shape.dim[0] - 1, x->shape.dim[0], -1) : x;
}

// Puts the axis to be scanned first, in the order of the iterations, and gives their number.
static int64_t orient_inputs(wgnn_call *c, size_t carried) {
    for (size_t i = carried; i < c->node->in_count; i++) {
        const int axis = wgnn_call_axis(c, entry(c, "scan_input_axes", i - carried), c->in[i]->shape.rank);
        c->in[i] = reversed_if(wgnn_lazy_move_axis(c->in[i], axis, 0), entry(c, "scan_input_directions", i - carried));
        if (c->in[i]->shape.dim[0] != c->in[carried]->shape.dim[0]) wgnn_call_invalid(c, "its inputs differ in length");
    }
    return c->in[carried]->shape.dim[0];
}

static wgnn_lazy *orient_output(wgnn_call *c, wgnn_lazy *y, size_t index) {
    y = reversed_if(y, entry(c, "scan_output_directions", index));
    return wgnn_lazy_move_axis(y, 0, wgnn_call_axis(c, entry(c, "scan_output_axes", index), y->shape.rank));
}

static wgnn_lazy *scan(wgnn_call *c) {
    const size_t count = c->node->in_count;
    const int64_t scanned = wgnn_call_int(c, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > (int64_t)count) return wgnn_call_invalid(c, "num_scan_inputs is out of range");
    const size_t carried = count - (size_t)scanned;
    const wgnn_graph *body =
        subgraph(c, "body", count, (size_t)wgnn_max((int64_t)carried, (int64_t)c->node->out_count));
    wgnn_lazy **in = tensors(c, count);
    if (!body || !in) return &c->trace->failed;
    const int64_t iterations = orient_inputs(c, carried);
    if (iterations > WGNN_MOST_ITERATIONS) return too_many_iterations(c);
    iteration *last = NULL;
    for (int64_t step = 0; step < iterations; step++) {
        for (size_t i = 0; i < count; i++)
            in[i] = i < carried ? c->in[i] : wgnn_lazy_squeeze(wgnn_lazy_slice(c->in[i], 0, step, 1, 1), 0);
        wgnn_tracer_bind(c->tracer, body, in);
        if (!trace_iteration(c, body, &last)) return &c->trace->failed;
        for (size_t i = 0; i < carried; i++) c->in[i] = last->out[i];
    }
    for (size_t i = 0; i < c->node->out_count; i++)
        c->out[i] = i < carried ? c->in[i] : orient_output(c, stack(c, body, last, iterations, i), i - carried);
    return c->out[0];
}

const wgnn_op wgnn_ops_control[] = {
    {"If", 1, 1, "then_branch else_branch", branch, .host_inputs = "0"},
    {"Loop", 0, WGNN_ANY_COUNT, "body", loop, .host_inputs = "01"},
    {"Scan", 1, WGNN_ANY_COUNT,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions", scan},
    {0},
};
