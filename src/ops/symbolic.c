#include "ops/symbolic.h"
#include "graph/fold.h"

struct wgnn_length {
    struct wgnn_length *next;
    int64_t least, most;
    wgnn_lazy *tensor;
};

uint32_t wgnn_variable_axes(const wgnn_lazy *x) {
    uint32_t axes = 0;
    for (int i = 0; x && i < x->shape.rank; i++) axes |= (uint32_t)wgnn_axis_varies(x, i) << i;
    return axes;
}

static bool is_linear(const wgnn_lazy *x) { return x && x->symbolic && x->symbolic->values[0]; }

wgnn_lazy *wgnn_values_at(wgnn_lazy *x, int end) { return is_linear(x) ? x->symbolic->values[end] : x; }

wgnn_lazy *wgnn_symbolic_refuse(wgnn_call *c) {
    return wgnn_call_unsupported(c, "it depends on the length of a cache");
}

wgnn_lazy *wgnn_symbolic_mark(wgnn_lazy *x, wgnn_symbolic s) {
    wgnn_trace *t = x->trace;
    const bool varies = s.values[0] || !wgnn_shape_equal(&s.least, &x->shape);
    const bool same = x->symbolic ? wgnn_shape_equal(&x->symbolic->least, &s.least) && !s.values[0] : !varies;
    if (t->status || same) return x;
    // An operator that had nothing to do at n = most has given back a tensor that stands for something else.
    if (x->symbolic || x->is_value) x = wgnn_lazy_new(t, WGNN_LAZY_RESHAPE, x->type, &x->shape, &x, 1);
    wgnn_symbolic *kept = wgnn_trace_alloc(t, 1, sizeof *kept);
    if (!x || !kept) return &t->failed;
    *kept = s;
    if (varies) x->symbolic = kept;
    return x;
}

wgnn_lazy *wgnn_symbolic_linear(const wgnn_symbol *n, wgnn_lazy *least, wgnn_lazy *most) {
    wgnn_trace *t = most->trace;
    if (t->status || !memcmp(least->data, most->data, (size_t)most->count * wgnn_dtype_size(most->type))) return most;
    wgnn_lazy *slope =
        wgnn_lazy_binary_scalar("div", wgnn_lazy_sub(most, least), (double)(n->at[WGNN_MOST] - n->at[WGNN_LEAST]));
    wgnn_lazy *base = wgnn_lazy_sub(most, wgnn_lazy_binary_scalar("mul", slope, (double)n->at[WGNN_MOST]));
    wgnn_lazy *y = wgnn_lazy_add(wgnn_lazy_mul(wgnn_lazy_cast(n->value, most->type), slope), base);
    return wgnn_symbolic_mark(y, (wgnn_symbolic){.least = y->shape, .values = {least, most}});
}

wgnn_lazy *wgnn_symbol_length(wgnn_symbol *n, int64_t least, int64_t most) {
    wgnn_trace *t = n->value->trace;
    if (least == n->at[WGNN_LEAST] && most == n->at[WGNN_MOST]) return n->value;
    for (const struct wgnn_length *known = n->lengths; known; known = known->next)
        if (known->least == least && known->most == most) return known->tensor;
    struct wgnn_length *added = wgnn_trace_alloc(t, 1, sizeof *added);
    if (!added) return &t->failed;
    wgnn_lazy *x = wgnn_symbolic_linear(n, wgnn_lazy_scalar(t, WGNN_I32, (double)least),
                                        wgnn_lazy_scalar(t, WGNN_I32, (double)most));
    *added = (struct wgnn_length){n->lengths, least, most, x};
    n->lengths = added;
    return x;
}

void wgnn_symbolic_run_padded(wgnn_call *c, const wgnn_symbol *n) {
    wgnn_trace *t = c->trace;
    wgnn_call shadow;
    if (!wgnn_call_begin(&shadow, t, c->node)) return;
    for (size_t i = 0; i < c->node->in_count; i++) {
        wgnn_lazy *x = shadow.in[i] = c->in[i];
        if (wgnn_variable_axes(x)) {
            if (wgnn_op_reads_on_host(c->node->op, i)) wgnn_symbolic_refuse(c);
            shadow.in[i] = wgnn_lazy_device(t, x->type, &x->symbolic->least, NULL);
        } else if (wgnn_op_reads_on_host(c->node->op, i)) {
            shadow.in[i] = wgnn_values_at(x, WGNN_LEAST);
            c->in[i] = wgnn_values_at(x, WGNN_MOST);
        }
    }
    wgnn_call_run(&shadow);
    wgnn_call_run(c);
    for (size_t i = 0; i < c->node->out_count && !t->status; i++) {
        if (!c->out[i]) continue;
        const wgnn_shape *least = &shadow.out[i]->shape, *most = &c->out[i]->shape;
        bool linear = least->rank == most->rank;
        for (int axis = 0; linear && axis < most->rank; axis++) {
            const int64_t growth = most->dim[axis] - least->dim[axis];
            linear =
                !growth || (growth > 0 && least->dim[axis] > 0 && growth % (n->at[WGNN_MOST] - n->at[WGNN_LEAST]) == 0);
        }
        c->out[i] = linear ? wgnn_symbolic_mark(c->out[i], (wgnn_symbolic){.least = *least}) : wgnn_symbolic_refuse(c);
    }
}

// The tensor with its values on the host, or NULL if that would take the GPU.
static wgnn_lazy *on_host(wgnn_lazy *x) {
    if (x->kind == WGNN_LAZY_EXPAND && x->arg[0]->kind == WGNN_LAZY_HOST && wgnn_fold_possible(x)) {
        x = wgnn_lazy_new(x->trace, x->kind, x->type, &x->shape, x->arg, 1);
        if (x) wgnn_fold(x);
    }
    return x && x->kind == WGNN_LAZY_HOST && !x->trace->status ? x : NULL;
}

// Whether one of two tensors is never below the other, element by element.
static bool never_cross(wgnn_lazy *a, wgnn_lazy *b) {
    wgnn_lazy *difference[WGNN_ENDS];
    for (int end = 0; end < WGNN_ENDS; end++)
        difference[end] = on_host(wgnn_lazy_sub(wgnn_values_at(a, end), wgnn_values_at(b, end)));
    for (int64_t i = 0; difference[0] && difference[1] && i < difference[0]->count; i++) {
        const double first = wgnn_element_float(difference[0]->data, a->type, (size_t)i);
        if (first * wgnn_element_float(difference[1]->data, a->type, (size_t)i) < 0) return false;
    }
    return difference[0] && difference[1];
}

// Whether the operator, given inputs that are linear in n, gives a result that is, or else a bool that is monotonic.
static bool keeps_linear(const wgnn_call *c) {
    const char *name = c->node->op->name;
    size_t linear = 0;
    for (size_t i = 0; i < c->node->in_count; i++) {
        if (c->in[i] && (wgnn_variable_axes(c->in[i]) || !on_host(wgnn_values_at(c->in[i], WGNN_MOST)))) return false;
        linear += is_linear(c->in[i]);
    }
    if (wgnn_word_index("Add Sub Neg Sum Concat Where Identity", name) >= 0) return true;
    if (wgnn_word_index("Cast Gather Slice Split Reshape Flatten Squeeze Unsqueeze Expand Tile Transpose", name) >= 0)
        return linear == 1 && is_linear(c->in[0]);
    if (wgnn_word_index("Equal Less LessOrEqual Greater GreaterOrEqual Min Max", name) >= 0)
        return c->node->in_count == 2 && never_cross(c->in[0], c->in[1]);
    return !strcmp(name, "Mul") && linear == 1;
}

// Computes the operator on the host at both ends. False if that does not tell its values in between.
static bool run_at_ends(wgnn_call *c, const wgnn_symbol *n) {
    wgnn_call at[WGNN_ENDS];
    for (int end = 0; end < WGNN_ENDS; end++) {
        if (!wgnn_call_begin(&at[end], c->trace, c->node)) return false;
        for (size_t i = 0; i < c->node->in_count; i++) at[end].in[i] = wgnn_values_at(c->in[i], end);
        wgnn_call_run(&at[end]);
    }
    for (size_t i = 0; i < c->node->out_count && at[WGNN_MOST].out[i]; i++) {
        wgnn_lazy *least = on_host(at[WGNN_LEAST].out[i]), *most = on_host(at[WGNN_MOST].out[i]);
        if (!least || !most) return false;
        const bool compares = most->type == WGNN_BOOL && strcmp(c->node->op->name, "Cast") != 0;
        if (compares ? memcmp(least->data, most->data, (size_t)most->count) != 0
                     : most->type != WGNN_I32 && most->type != WGNN_I64)
            return false;
        c->out[i] = wgnn_symbolic_linear(n, least, most);
    }
    return true;
}

void wgnn_symbolic_run(wgnn_call *c, wgnn_symbol *n) {
    bool variable = false, linear = false, linear_on_host = false;
    for (size_t i = 0; i < c->node->in_count; i++) {
        variable |= wgnn_variable_axes(c->in[i]) != 0;
        linear |= is_linear(c->in[i]);
        linear_on_host |= is_linear(c->in[i]) && wgnn_op_reads_on_host(c->node->op, i);
    }
    const bool loops = wgnn_node_has_subgraph(c->node) && strcmp(c->node->op->name, "If") != 0;
    if (linear && keeps_linear(c) && run_at_ends(c, n)) return;
    // Otherwise values that are linear in n are ordinary numbers on the device.
    const bool needs_rule = variable || linear_on_host || loops;
    wgnn_symbolic_rule *rule = needs_rule ? wgnn_symbolic_rule_for(c->node->op) : NULL;
    if (needs_rule && !rule) wgnn_symbolic_refuse(c);
    if (rule && !c->trace->status) rule(c, n);
    if (!needs_rule) wgnn_call_run(c);
}
