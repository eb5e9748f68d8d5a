// A dry run calls every node's operator once, in every subgraph, as tracing would, so no operator describes its limits
// twice. What the file leaves open is guessed: an open size is 1, a value that is read back is 1, and the result of a
// node that failed is as it was declared, or else float32 with sizes of 1.
//
// A guess can make a sound node fail. So from the first guess on, only a refusal counts (wgnn_trace_refuse): by its
// definition no sizes or values avoid one, and float32 never causes one. Until then, every failure is certain.
#include "ops/dry_run.h"
#include "ops/op.h"

enum { GUESSED_RANK = 4 };

typedef struct dry_run {
    wgnn_trace trace;
    wgnn_network *network;
    wgnn_lazy **tensors; // For each value.
    bool guessing;
    wgnn_error *err;
} dry_run;

static wgnn_lazy *guess(dry_run *d, int rank) {
    wgnn_shape shape = {.rank = (int)wgnn_min(rank, GUESSED_RANK)};
    for (int i = 0; i < shape.rank; i++) shape.dim[i] = 1;
    d->guessing = true;
    return wgnn_lazy_device(&d->trace, WGNN_F32, &shape, NULL);
}

static wgnn_status guess_values(void *context, wgnn_lazy *x, const void **data) {
    dry_run *d = context;
    d->guessing = true;
    void *ones = wgnn_trace_table(&d->trace, x->count, wgnn_dtype_size(x->type), WGNN_WORK_LIST);
    for (size_t i = 0; ones && i < (size_t)x->count; i++) wgnn_element_set_int(ones, x->type, i, 1);
    *data = ones;
    return d->trace.status;
}

static wgnn_lazy *declared_input(dry_run *d, const wgnn_port *port) {
    if (!port->type) return guess(d, GUESSED_RANK);
    wgnn_shape shape = {.rank = port->rank < 0 ? GUESSED_RANK : port->rank};
    for (int i = 0; i < shape.rank; i++) {
        const bool open = port->rank < 0 || port->dim[i] < 1;
        shape.dim[i] = open ? 1 : port->dim[i];
        d->guessing |= open;
    }
    return wgnn_lazy_device(&d->trace, port->type, &shape, NULL);
}

// For a value that the dry run has no way to compute.
static wgnn_lazy *guess_value(dry_run *d, const wgnn_value *value, int rank) {
    d->guessing = true;
    return value->declared ? declared_input(d, value->declared) : guess(d, rank);
}

static wgnn_lazy *tensor_of(dry_run *d, const wgnn_value *value) {
    wgnn_lazy **x = &d->tensors[value->id];
    if (!*x && value->constant) *x = wgnn_lazy_constant(&d->trace, value->constant);
    if (*x == &d->trace.failed) *x = NULL;
    return *x ? *x : guess_value(d, value, GUESSED_RANK);
}

// Keeps a failure that is certain, and lets the trace go on.
static wgnn_status settle(dry_run *d, wgnn_node *node) {
    wgnn_trace *t = &d->trace;
    const wgnn_status status = t->status;
    const bool certain = t->refused || !d->guessing;
    t->status = WGNN_OK;
    t->refused = false;
    d->guessing = true;
    if (status == WGNN_OUT_OF_MEMORY && certain) return wgnn_fail_memory(d->err);
    if (!certain) return WGNN_OK;
    if (status != WGNN_UNSUPPORTED)
        return wgnn_fail(d->err, status, "%s '%s': %s", node->type, node->name, t->err->message);
    node->unsupported = wgnn_arena_string(&d->network->arena, t->err->message, strlen(t->err->message));
    return node->unsupported ? WGNN_OK : wgnn_fail_memory(d->err);
}

static wgnn_status run_graph(dry_run *d, const wgnn_graph *graph);

// A body's inputs stand for the node's, place by place.
static wgnn_status run_subgraphs(dry_run *d, const wgnn_node *node) {
    d->guessing = true; // A branch may never be taken.
    for (const wgnn_attribute *a = node->attributes; a; a = a->next) {
        if (a->kind != WGNN_ATTRIBUTE_GRAPH) continue;
        const wgnn_graph *body = a->graph;
        for (size_t i = 0; i < body->in_count && i < node->in_count; i++)
            if (node->in[i]) d->tensors[body->in[i]->id] = tensor_of(d, node->in[i]);
        WGNN_TRY(run_graph(d, body));
    }
    return WGNN_OK;
}

static wgnn_status run_node(dry_run *d, wgnn_node *node) {
    wgnn_trace *t = &d->trace;
    if (wgnn_node_has_subgraph(node)) return run_subgraphs(d, node);
    if (node->unsupported) {
        d->guessing = true;
        return WGNN_OK;
    }
    wgnn_call c;
    if (wgnn_call_begin(&c, t, node)) {
        for (size_t i = 0; i < node->in_count; i++) c.in[i] = node->in[i] ? tensor_of(d, node->in[i]) : NULL;
        wgnn_call_run(&c);
    }
    const bool failed = t->status;
    if (failed) WGNN_TRY(settle(d, node));
    const int rank = c.in && c.in[0] ? c.in[0]->shape.rank : GUESSED_RANK;
    for (size_t i = 0; i < node->out_count; i++)
        if (node->out[i]) d->tensors[node->out[i]->id] = failed ? guess_value(d, node->out[i], rank) : c.out[i];
    return WGNN_OK;
}

// Stops if even a guess fails, which means that the trace has reached its limits. So will a run, and say so.
static wgnn_status run_graph(dry_run *d, const wgnn_graph *graph) {
    for (const wgnn_node *node = graph->first; node && !d->trace.status; node = node->next)
        WGNN_TRY(run_node(d, d->network->nodes.at[node->id]));
    return WGNN_OK;
}

wgnn_status wgnn_dry_run(wgnn_network *network, bool fixed_sizes, wgnn_error *err) {
    static const wgnn_caps caps = {.adapter = {.has_f16 = true}};
    wgnn_error failure = {0};
    dry_run d = {.network = network, .guessing = !fixed_sizes, .err = err};
    d.trace = (wgnn_trace){.err = &failure, .caps = &caps, .read_back = guess_values, .context = &d};
    d.trace.random_state = wgnn_lazy_device(&d.trace, WGNN_I32, &WGNN_SHAPE(2), NULL);
    d.tensors = wgnn_trace_list(&d.trace, network->value_count);
    for (size_t i = 0; d.tensors && i < network->graph.in_count; i++) {
        d.guessing |= network->inputs[i].optional; // It has its default here, which a run may replace.
        if (!network->inputs[i].optional) d.tensors[network->graph.in[i]->id] = declared_input(&d, &network->inputs[i]);
    }
    const wgnn_status st = d.tensors ? run_graph(&d, &network->graph) : wgnn_fail_memory(err);
    wgnn_arena_free(&d.trace.arena);
    return st;
}
