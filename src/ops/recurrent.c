// LSTM, GRU and RNN.
#include "kernels/rnn/rnn.h"
#include "ops/op.h"

enum { X, W, R, B, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLE, INPUTS };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct recurrent_params {
    wgnn_recurrence cell;
    int direction;
    bool coupled, wanted[WGNN_KERNEL_RESULTS];
    float clip;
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

static wgnn_recurrence read_cell(wgnn_call *c) {
    wgnn_recurrence cell = (wgnn_recurrence)c->node->op->number[0];
    const wgnn_attribute *a = wgnn_call_attribute(c, "activations", WGNN_ATTRIBUTE_STRINGS);
    if (cell == WGNN_RECUR_TANH && a && !strcmp(a->strings[0], "Relu")) cell = WGNN_RECUR_RELU;
    const size_t each = cell == WGNN_RECUR_LSTM ? 3 : cell == WGNN_RECUR_GRU ? 2 : 1;
    for (size_t i = 0; a && i < a->count; i++) {
        const char *usual = cell == WGNN_RECUR_RELU     ? "Relu"
                            : each > 1 && i % each == 0 ? "Sigmoid sigmoid"
                                                        : "Tanh tanh";
        if (wgnn_word_index(usual, a->strings[i]) < 0)
            wgnn_call_unsupported(c, "the activation %s is not supported in place %zu", a->strings[i], i);
    }
    return cell == WGNN_RECUR_GRU && !wgnn_call_int(c, "linear_before_reset", 0) ? WGNN_RECUR_GRU_RESET_FIRST : cell;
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

static wgnn_lazy *recurrent(wgnn_call *c) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .makes_activation = true, .emit = emit_recurrent};
    recurrent_params p = {.cell = read_cell(c),
                          .direction = wgnn_call_choice(c, "direction", "forward reverse bidirectional"),
                          .coupled = wgnn_call_int(c, "input_forget", 0),
                          .clip = (float)wgnn_call_float(c, "clip", 0)};
    const bool batch_first = wgnn_call_int(c, "layout", 0);
    wgnn_lazy *args[INPUTS] = {c->in[X]};
    size_t count = 0;
    for (int i = 0; i < INPUTS; i++) {
        p.place[i] = c->in[i] ? (int)count : -1;
        if (!c->in[i]) continue;
        if (batch_first && (i == X || i == INITIAL_H || i == INITIAL_C) && c->in[i]->shape.rank == 3)
            c->in[i] = wgnn_lazy_move_axis(c->in[i], 0, 1);
        args[count++] = i == LENGTHS ? wgnn_lazy_cast(c->in[i], WGNN_I32) : c->in[i];
    }
    const int results = p.cell == WGNN_RECUR_LSTM ? 3 : 2;
    for (int i = 0; i < results; i++) p.wanted[i] = wgnn_call_wants(c, (size_t)i);
    const wgnn_shape shape = check_shapes(c, &p), state = WGNN_SHAPE(shape.dim[2], shape.dim[1], shape.dim[3]);
    const wgnn_dtype type = args[0]->type;
    wgnn_lazy *all = wgnn_lazy_kernel(&kernel, type, &shape, args, count, &p, sizeof p);
    for (int i = 1; i < results; i++) {
        wgnn_lazy *initial = c->in[INITIAL_H + i - 1];
        c->out[i] = !shape.dim[0] && initial ? initial : wgnn_lazy_result(all, i, type, &state);
        if (batch_first) c->out[i] = wgnn_lazy_move_axis(c->out[i], 0, 1);
    }
    return wgnn_lazy_move_axis(wgnn_lazy_result(all, 0, type, &shape), 1, batch_first ? 0 : 2);
}

#define RECURRENT "activation_alpha activation_beta activations clip direction hidden_size layout"

const wgnn_op wgnn_ops_recurrent[] = {
    {"LSTM", 3, 8, RECURRENT " input_forget", recurrent, NULL, {WGNN_RECUR_LSTM}},
    {"GRU", 3, 6, RECURRENT " linear_before_reset", recurrent, NULL, {WGNN_RECUR_GRU}},
    {"RNN", 3, 6, RECURRENT, recurrent, NULL, {WGNN_RECUR_TANH}},
    {0},
};
