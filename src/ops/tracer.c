#include "ops/tracer.h"
#include "ops/symbolic.h"

enum { WAITING, STARTED, FINISHED };
enum { MOST_DEPTH = 64 };

void wgnn_tracer_begin(wgnn_tracer *w, wgnn_trace *trace, const wgnn_network *network, const bool *keep_f32) {
    *w = (wgnn_tracer){.trace = trace, .network = network, .keep_f32 = keep_f32};
    w->values = wgnn_trace_alloc(trace, network->value_count, sizeof *w->values);
    w->recent = wgnn_trace_alloc(trace, network->value_count, sizeof *w->recent);
    w->progress = wgnn_trace_alloc(trace, (int64_t)network->nodes.count, sizeof *w->progress);
}

wgnn_lazy *wgnn_tracer_take_pending(wgnn_tracer *w) {
    while (w->recent_count) {
        struct wgnn_tracer_value *v = &w->values[w->recent[--w->recent_count]];
        v->recent = false;
        if (v->readers && v->tensor) return v->tensor;
    }
    return NULL;
}

static void assign(wgnn_tracer *w, const wgnn_value *value, wgnn_lazy *x, int depth) {
    if (!w->values[value->id].recent) w->recent[w->recent_count++] = value->id;
    w->values[value->id] = (struct wgnn_tracer_value){x, value->uses, depth, true};
    if (!x) return;
    x->shared |= value->uses - value->shape_uses > 1;
    x->is_value = true;
}

void wgnn_tracer_bind(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy *const *in) {
    for (size_t i = 0; i < graph->in_count && !w->trace->status; i++) assign(w, graph->in[i], in[i], w->depth + 1);
}

static wgnn_lazy *tensor_of(wgnn_tracer *w, const wgnn_value *value) {
    struct wgnn_tracer_value *v = &w->values[value->id];
    if (!v->tensor && value->constant) {
        v->tensor = wgnn_lazy_constant(w->trace, value->constant);
        v->is_default = v->tensor->is_value = true;
    }
    return v->tensor ? v->tensor : wgnn_trace_fail(w->trace, WGNN_INVALID, "the tensor '%s' has no value", value->name);
}

static void call(wgnn_tracer *w, const wgnn_node *node) {
    wgnn_trace *t = w->trace;
    const wgnn_node *outer = t->node;
    const bool outer_keeps = t->keep_f32;
    t->node = node;
    t->keep_f32 |= w->keep_f32[node->id];
    wgnn_call c;
    if (!wgnn_call_begin(&c, t, node)) return;
    c.tracer = w;
    for (size_t i = 0; i < node->in_count; i++) c.in[i] = node->in[i] ? tensor_of(w, node->in[i]) : NULL;
    if (w->symbol && !t->status) wgnn_symbolic_run(&c, w->symbol);
    if (!w->symbol) wgnn_call_run(&c);
    for (size_t i = 0; i < node->out_count && !t->status; i++)
        if (node->out[i]) assign(w, node->out[i], c.out[i], w->depth);
    // A subgraph may run again, so it never uses up a value from outside.
    for (size_t i = 0; i < node->in_count; i++) {
        struct wgnn_tracer_value *v = node->in[i] ? &w->values[node->in[i]->id] : NULL;
        if (v && v->readers && v->depth == w->depth) v->readers--;
    }
    t->node = outer;
    t->keep_f32 = outer_keeps;
}

// Calls a node, after those that it waits for. There are none unless the file's nodes are out of order.
static void visit(wgnn_tracer *w, const wgnn_node *first) {
    if (w->progress[first->id] == FINISHED) return;
    struct frame {
        const wgnn_node *node;
        size_t input;
    } now = {first, 0};
    WGNN_LIST(struct frame) stack = {0};
    while (!w->trace->status) {
        if (now.input == 0 && w->progress[now.node->id] == STARTED)
            wgnn_trace_fail(w->trace, WGNN_INVALID, "the graph has a cycle through '%s'", now.node->name);
        w->progress[now.node->id] = STARTED;
        if (now.input == now.node->in_count) {
            call(w, now.node);
            w->progress[now.node->id] = FINISHED;
            if (!stack.count) break;
            now = stack.at[--stack.count];
            continue;
        }
        const wgnn_value *in = now.node->in[now.input++];
        if (!in || !in->producer || w->progress[in->producer->id] == FINISHED) continue;
        if (!WGNN_LIST_PUSH(stack, now)) wgnn_trace_fail(w->trace, WGNN_OUT_OF_MEMORY, "out of host memory");
        now = (struct frame){in->producer, 0};
    }
    wgnn_free(stack.at);
}

void wgnn_tracer_graph(wgnn_tracer *w, const wgnn_graph *graph, wgnn_lazy **out) {
    if (++w->depth > MOST_DEPTH)
        wgnn_trace_fail(w->trace, WGNN_UNSUPPORTED, "subgraphs nest deeper than the limit of %d", MOST_DEPTH);
    for (const wgnn_node *node = graph->first; node && !w->trace->status; node = node->next) visit(w, node);
    for (size_t i = 0; i < graph->out_count; i++) {
        if (w->depth == 1 && w->wanted && !w->wanted[i]) continue;
        if (!w->trace->status && graph->out[i]->producer) visit(w, graph->out[i]->producer);
        out[i] = w->trace->status ? &w->trace->failed : tensor_of(w, graph->out[i]);
    }
    w->depth--;
    if (w->trace->status) return;
    for (size_t i = 0; i < graph->in_count; i++) assign(w, graph->in[i], NULL, 0);
    for (const wgnn_node *node = graph->first; node; node = node->next) {
        w->progress[node->id] = WAITING;
        for (size_t i = 0; i < node->out_count; i++)
            if (node->out[i]) assign(w, node->out[i], NULL, 0);
    }
}

typedef WGNN_LIST(const wgnn_value *) value_list;

static void mark(wgnn_tracer *w, const wgnn_value *value, value_list *found) {
    if (!value || w->values[value->id].mark == w->searches) return;
    w->values[value->id].mark = w->searches;
    if (found && !WGNN_LIST_PUSH(*found, value)) wgnn_trace_fail(w->trace, WGNN_OUT_OF_MEMORY, "out of host memory");
}

static void mark_graph(wgnn_tracer *w, const wgnn_graph *graph, value_list *found);

// With a list these two mark what is read, and list what had no mark. Without one they mark what is defined.
static void mark_node(wgnn_tracer *w, const wgnn_node *node, value_list *found) {
    wgnn_trace_work(w->trace, (int64_t)(node->in_count + node->out_count), WGNN_WORK_LIST);
    for (size_t i = 0; i < (found ? node->in_count : node->out_count); i++)
        mark(w, (found ? node->in : node->out)[i], found);
    for (const wgnn_attribute *a = node->attributes; a; a = a->next)
        if (a->kind == WGNN_ATTRIBUTE_GRAPH) mark_graph(w, a->graph, found);
}

static void mark_graph(wgnn_tracer *w, const wgnn_graph *graph, value_list *found) {
    for (size_t i = 0; i < (found ? graph->out_count : graph->in_count); i++)
        mark(w, (found ? graph->out : graph->in)[i], found);
    for (const wgnn_node *node = graph->first; node; node = node->next) mark_node(w, node, found);
}

void wgnn_tracer_prune(wgnn_tracer *w, const wgnn_graph *graph, const bool *wanted) {
    if (w->trace->status) return;
    value_list needed = {0};
    w->wanted = wanted;
    w->searches++;
    for (const wgnn_node *node = graph->first; node; node = node->next) w->progress[node->id] = FINISHED;
    for (size_t i = 0; i < graph->out_count; i++)
        if (wanted[i]) mark(w, graph->out[i], &needed);
    for (size_t i = 0; i < needed.count; i++) {
        const wgnn_node *producer = needed.at[i]->producer;
        if (!producer || w->progress[producer->id] == WAITING) continue;
        w->progress[producer->id] = WAITING;
        mark_node(w, producer, &needed);
    }
    wgnn_free((void *)needed.at);
}

size_t wgnn_tracer_find_captures(wgnn_tracer *w, const wgnn_graph *graph, const wgnn_value ***values,
                                 wgnn_lazy ***tensors) {
    value_list read = {0};
    w->searches++;
    mark_graph(w, graph, NULL);
    mark_graph(w, graph, &read);
    *values = (const wgnn_value **)wgnn_trace_alloc(w->trace, (int64_t)read.count, sizeof **values);
    *tensors = wgnn_trace_list(w->trace, (int64_t)read.count);
    size_t count = 0;
    for (size_t i = 0; i < read.count && !w->trace->status; i++) {
        if (read.at[i]->producer) visit(w, read.at[i]->producer);
        wgnn_lazy *x = tensor_of(w, read.at[i]);
        if (read.at[i]->constant && w->values[read.at[i]->id].is_default) continue;
        (*values)[count] = read.at[i];
        (*tensors)[count++] = x;
    }
    wgnn_free((void *)read.at);
    return count;
}

void wgnn_tracer_capture(wgnn_tracer *w, const wgnn_value *value, wgnn_lazy *x) {
    if (w->trace->status) return;
    assign(w, value, x, -1);
    if (value->producer) w->progress[value->producer->id] = FINISHED;
}
