// LSTM, GRU and RNN.
#include "graph/decoding.h"
#include "kernels/rnn/rnn.h"
#include "ops/op.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLE, INPUTS };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct recurrent_params {
    wgnn_recurrence cell;
    int direction;
    bool coupled, wanted[WGNN_KERNEL_RESULTS];
    float clip;
    wgnn_activation_call activations[3];
    int place[INPUTS]; // Of each input among the kernel's arguments, or -1.
} recurrent_params;

static wgnn_view input(const wgnn_emission *e, int which) {
    const recurrent_params *p = e->self->params;
    return p->place[which] < 0 ? (wgnn_view){0} : e->in[p->place[which]];
}

static wgnn_view of_direction(const wgnn_emission *e, int which, int direction) {
    wgnn_view v = input(e, which);
    if (!v.buffer) return v;
    v = wgnn_view_slice(&v, 0, direction, 1, 1);
    v = wgnn_view_move_axis(&v, 0, v.shape.rank - 1);
    v.shape.rank--;
    return v;
}

static wgnn_status emit_recurrent(wgnn_emission *e) {
    const recurrent_params *p = e->self->params;
    const int64_t *size = e->self->shape.dim;
    for (int i = 0; i < WGNN_KERNEL_RESULTS; i++) {
        if (!p->wanted[i]) continue;
        // A final state is carried on, so it stays in f32.
        WGNN_TRY(i ? wgnn_emission_result(e, i, WGNN_F32, &WGNN_SHAPE(size[2], size[1], size[3]))
                   : wgnn_emission_result(e, i, e->out.view.type, &e->self->shape));
    }
    wgnn_rnn_op op = {.cell = p->cell,
                      .onnx_order = true,
                      .coupled = p->coupled,
                      .clip = p->clip,
                      .directions = (int)size[2],
                      .x = input(e, X),
                      .lengths = input(e, LENGTHS),
                      .initial_h = input(e, INITIAL_H),
                      .initial_c = input(e, INITIAL_C),
                      .y = e->results[0],
                      .final_h = e->results[1],
                      .final_c = e->results[2]};
    memcpy(op.activations, p->activations, sizeof op.activations);
    for (int d = 0; d < op.directions; d++) {
        wgnn_rnn_pass *pass = &op.passes[d];
        *pass = (wgnn_rnn_pass){.input = of_direction(e, W, d),
                                .hidden = of_direction(e, R, d),
                                .peephole = of_direction(e, PEEPHOLE, d),
                                .reverse = d || p->direction == REVERSE};
        const wgnn_view biases = of_direction(e, B, d);
        const int64_t rows = pass->input.shape.dim[0];
        if (biases.buffer) pass->input_bias = wgnn_view_slice(&biases, 0, 0, rows, 1);
        if (biases.buffer) pass->hidden_bias = wgnn_view_slice(&biases, 0, rows, rows, 1);
    }
    return wgnn_plan_rnn(e->plan, &op, e->err);
}

// Those of one direction. The lists of alphas and betas have an entry for each activation that takes one.
static void read_activations(wgnn_call *c, int direction, recurrent_params *p) {
    const wgnn_attribute *names = wgnn_call_attribute(c, "activations", WGNN_ATTRIBUTE_STRINGS);
    const wgnn_attribute *lists[] = {wgnn_call_attribute(c, "activation_alpha", WGNN_ATTRIBUTE_FLOATS),
                                     wgnn_call_attribute(c, "activation_beta", WGNN_ATTRIBUTE_FLOATS)};
    const size_t each = (size_t)c->node->op->number[1];
    if (!names) return;
    if (names->count % each) wgnn_call_invalid(c, "each direction needs %zu activations", each);
    size_t taken[2] = {0};
    for (size_t i = 0; i < names->count && i < each * (size_t)(direction + 1); i++) {
        wgnn_activation_call f = wgnn_call_activation(c, names->strings[i]);
        for (int n = 0; n < 2 && n < f.count; n++)
            if (lists[n] && taken[n] < lists[n]->count) f.numbers[n] = lists[n]->floats[taken[n]++];
        p->activations[each == 1 ? 1 : i % each] = f;
    }
}

static bool same_activations(const recurrent_params *a, const recurrent_params *b) {
    for (size_t i = 0; i < WGNN_COUNT(a->activations); i++) {
        const wgnn_activation_call *f = &a->activations[i], *g = &b->activations[i];
        if (f->function != g->function || f->numbers[0] != g->numbers[0] || f->numbers[1] != g->numbers[1])
            return false;
    }
    return true;
}

// Gives the kernel's shape, [steps, batch, directions, hidden].
static wgnn_shape check_shapes(wgnn_call *c, const recurrent_params *p) {
    static const char *const names[INPUTS] = {"X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"};
    const int64_t *x = c->in[X]->shape.dim, directions = p->direction == BIDIRECTIONAL ? 2 : 1;
    const int64_t hidden = c->in[R]->shape.dim[2], rows = wgnn_recurrence_gates(p->cell) * hidden;
    if (wgnn_call_int(c, "hidden_size", hidden) != hidden)
        wgnn_call_invalid(c, "hidden_size differs from the %" PRId64 " columns of R", hidden);
    const wgnn_shape state = WGNN_SHAPE(directions, x[1], hidden);
    const wgnn_shape shapes[INPUTS] = {WGNN_SHAPE(x[0], x[1], x[2]),
                                       WGNN_SHAPE(directions, rows, x[2]),
                                       WGNN_SHAPE(directions, rows, hidden),
                                       WGNN_SHAPE(directions, 2 * rows),
                                       WGNN_SHAPE(x[1]),
                                       state,
                                       state,
                                       WGNN_SHAPE(directions, 3 * hidden)};
    for (int i = 0; i < INPUTS; i++) {
        if (!c->in[i]) continue;
        wgnn_call_need_shape(c, names[i], c->in[i], &shapes[i]);
        if (i != LENGTHS) wgnn_lazy_need_float(c->in[i]);
    }
    return WGNN_SHAPE(x[0], x[1], directions, hidden);
}

// The kernel would clamp a length that is out of range.
static wgnn_lazy *checked_lengths(wgnn_lazy *lengths, int64_t steps) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN,
                                       .emit = wgnn_emit_checked_positions,
                                       .checks_indices = true,
                                       .fault = "a sequence's length is negative, or more than the input has steps"};
    lengths = wgnn_lazy_flat(lengths->type == WGNN_I64 ? lengths : wgnn_lazy_cast(lengths, WGNN_I32));
    return wgnn_lazy_kernel(&kernel, WGNN_I32, &lengths->shape, &lengths, 1, &steps, sizeof steps);
}

// Gives Y as [steps, batch, directions, hidden], and the final states as [directions, batch, hidden].
static void run_layer(wgnn_lazy *const *in, recurrent_params p, const wgnn_shape *shape, wgnn_lazy **out) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .makes_activation = true, .emit = emit_recurrent};
    wgnn_lazy *args[INPUTS] = {in[X]};
    size_t count = 0;
    for (int i = 0; i < INPUTS; i++) {
        p.place[i] = in[i] ? (int)count : -1;
        if (in[i]) args[count++] = i == LENGTHS ? checked_lengths(in[i], shape->dim[0]) : in[i];
    }
    const wgnn_dtype type = args[0]->type;
    const wgnn_shape state = WGNN_SHAPE(shape->dim[2], shape->dim[1], shape->dim[3]);
    wgnn_lazy *all = wgnn_lazy_kernel(&kernel, type, shape, args, count, &p, sizeof p);
    out[0] = wgnn_lazy_result(all, 0, type, shape);
    for (int i = 1; i < WGNN_KERNEL_RESULTS; i++) {
        wgnn_lazy *initial = in[INITIAL_H + i - 1];
        out[i] = !shape->dim[0] && initial ? initial : wgnn_lazy_result(all, i, type, &state);
    }
}

// The kernel has one set of activations, so directions that differ in them are a layer each.
static void run_directions_apart(wgnn_lazy *const *in, recurrent_params *p, wgnn_shape shape, wgnn_lazy **out) {
    wgnn_lazy *halves[2][WGNN_KERNEL_RESULTS];
    shape.dim[2] = 1;
    for (int d = 0; d < 2; d++) {
        wgnn_lazy *own[INPUTS];
        for (int i = 0; i < INPUTS; i++)
            own[i] = in[i] && i != X && i != LENGTHS ? wgnn_lazy_slice(in[i], 0, d, 1, 1) : in[i];
        p[d].direction = d ? REVERSE : FORWARD;
        run_layer(own, p[d], &shape, halves[d]);
    }
    for (int i = 0; i < WGNN_KERNEL_RESULTS; i++)
        out[i] = wgnn_lazy_concat((wgnn_lazy *[]){halves[0][i], halves[1][i]}, 2, i ? 0 : 2);
}

static wgnn_lazy *recurrent(wgnn_call *c) {
    recurrent_params p[2] = {{.cell = (wgnn_recurrence)c->node->op->number[0],
                              .direction = wgnn_call_choice(c, "direction", "forward reverse bidirectional"),
                              .coupled = wgnn_call_int(c, "input_forget", 0),
                              .clip = (float)wgnn_call_float(c, "clip", 0)}};
    if (p->cell == WGNN_RECUR_GRU && !wgnn_call_int(c, "linear_before_reset", 0)) p->cell = WGNN_RECUR_GRU_RESET_FIRST;
    const int results = p->cell == WGNN_RECUR_LSTM ? 3 : 2;
    for (int i = 0; i < results; i++) p->wanted[i] = wgnn_call_wants(c, (size_t)i);
    p[1] = p[0];
    for (int d = 0; d < 2; d++) read_activations(c, d, &p[d]);
    const bool batch_first = wgnn_call_int(c, "layout", 0);
    for (int i = 0; batch_first && i < INPUTS; i++) {
        const bool has_batch = i == X || i == INITIAL_H || i == INITIAL_C;
        if (has_batch && c->in[i] && c->in[i]->shape.rank == 3) c->in[i] = wgnn_lazy_move_axis(c->in[i], 0, 1);
    }
    const wgnn_shape shape = check_shapes(c, p);
    wgnn_lazy *out[WGNN_KERNEL_RESULTS];
    if (p->direction == BIDIRECTIONAL && !same_activations(&p[0], &p[1])) {
        run_directions_apart(c->in, p, shape, out);
    } else {
        run_layer(c->in, p[0], &shape, out);
    }
    for (int i = 1; i < results; i++) c->out[i] = batch_first ? wgnn_lazy_move_axis(out[i], 0, 1) : out[i];
    return wgnn_lazy_move_axis(out[0], 1, batch_first ? 0 : 2);
}

#define RECURRENT "activation_alpha activation_beta activations clip direction hidden_size layout"

// A row's numbers are the cell, and how many activations a direction has.
const wgnn_op wgnn_ops_recurrent[] = {
    {"LSTM", 3, 8, RECURRENT " input_forget", recurrent, NULL, {WGNN_RECUR_LSTM, 3}},
    {"GRU", 3, 6, RECURRENT " linear_before_reset", recurrent, NULL, {WGNN_RECUR_GRU, 2}},
    {"RNN", 3, 6, RECURRENT, recurrent, NULL, {WGNN_RECUR_TANH, 1}},
    {0},
};
