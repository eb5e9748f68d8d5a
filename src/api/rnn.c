// The public calls for recurrent cells and sequences, and for their gradients.
#include "kernels/rnn/rnn.h"
#include "api/call.h"

typedef struct sizes {
    int64_t directions, batch, hidden;
} sizes;

// As [T, B, features].
static wgnn_view steps_first(const wgnn_rnn_desc *d, const wgnn_view *v) {
    if (v->shape.rank == 2) return wgnn_view_insert_axis(v, 0);
    return d->batch_first ? wgnn_view_move_axis(v, 1, 0) : *v;
}

static wgnn_status read_pass(const wgnn_rnn_desc *d, int i, int64_t hidden, wgnn_rnn_op *op, wgnn_error *err) {
    if (i >= op->directions) {
        if (!d->input_weights[i] && !d->hidden_weights[i] && !d->input_bias[i] && !d->hidden_bias[i]) return WGNN_OK;
        return wgnn_fail(err, WGNN_INVALID, "there are weights for a second direction, but there is only one");
    }
    if (!d->input_weights[i] || !d->hidden_weights[i])
        return wgnn_fail(err, WGNN_INVALID, "the weights of the second direction are NULL");
    const int64_t rows = wgnn_recurrence_gates(op->cell) * hidden;
    WGNN_TRY(wgnn_expect_shape("hidden_weights", d->hidden_weights[i], &WGNN_SHAPE(rows, hidden), err));
    WGNN_TRY(wgnn_expect_shape("input_weights", d->input_weights[i], &WGNN_SHAPE(rows, op->x.shape.dim[2]), err));
    WGNN_TRY(wgnn_expect_shape("input_bias", d->input_bias[i], &WGNN_SHAPE(rows), err));
    WGNN_TRY(wgnn_expect_shape("hidden_bias", d->hidden_bias[i], &WGNN_SHAPE(rows), err));
    op->passes[i] = (wgnn_rnn_pass){.input = d->input_weights[i]->view,
                                    .hidden = d->hidden_weights[i]->view,
                                    .input_bias = wgnn_tensor_view(d->input_bias[i]),
                                    .hidden_bias = wgnn_tensor_view(d->hidden_bias[i]),
                                    .reverse = i == 1 || d->direction == WGNN_DIRECTION_REVERSE};
    return WGNN_OK;
}

static wgnn_status read_state(const char *name, const wgnn_tensor *t, sizes n, wgnn_view *out, wgnn_error *err) {
    *out = wgnn_tensor_view(t);
    if (!t || t->view.shape.rank != 2 || n.directions != 1)
        return wgnn_expect_shape(name, t, &WGNN_SHAPE(n.directions, n.batch, n.hidden), err);
    *out = wgnn_view_insert_axis(out, 0);
    return wgnn_expect_shape(name, t, &WGNN_SHAPE(n.batch, n.hidden), err);
}

static wgnn_status read_states(const wgnn_rnn_desc *d, sizes n, wgnn_rnn_op *op, wgnn_error *err) {
    if (d->cell != WGNN_CELL_LSTM && (d->initial_c || d->final_c))
        return wgnn_fail(err, WGNN_INVALID, "only the LSTM has a state c");
    WGNN_TRY(read_state("initial_h", d->initial_h, n, &op->initial_h, err));
    WGNN_TRY(read_state("initial_c", d->initial_c, n, &op->initial_c, err));
    WGNN_TRY(read_state("final_h", d->final_h, n, &op->final_h, err));
    return read_state("final_c", d->final_c, n, &op->final_c, err);
}

// y or its gradient, as [T, B, D, H].
static wgnn_status read_sequences(const char *name, const wgnn_tensor *t, const wgnn_rnn_desc *d, sizes n,
                                  wgnn_view *out, wgnn_error *err) {
    if (!t) return WGNN_OK;
    wgnn_shape shape = d->x->view.shape;
    shape.dim[shape.rank - 1] = n.directions * n.hidden;
    WGNN_TRY(wgnn_expect_shape(name, t, &shape, err));
    *out = steps_first(d, &t->view);
    *out = wgnn_view_split(out, 2, n.directions);
    return WGNN_OK;
}

static wgnn_status read_output(const wgnn_rnn_desc *d, sizes n, wgnn_rnn_op *op, wgnn_error *err) {
    if (d->layer_norm ? !d->y : d->scale || d->shift)
        return wgnn_fail(err, WGNN_INVALID, "scale and shift need layer_norm, and layer_norm needs y");
    const int64_t features = n.directions * n.hidden;
    WGNN_TRY(read_sequences("y", d->y, d, n, &op->y, err));
    WGNN_TRY(wgnn_expect_shape("scale", d->scale, &WGNN_SHAPE(features), err));
    WGNN_TRY(wgnn_expect_shape("shift", d->shift, &WGNN_SHAPE(features), err));
    op->normalize = d->layer_norm;
    op->scale = wgnn_tensor_view(d->scale);
    op->shift = wgnn_tensor_view(d->shift);
    return wgnn_field_epsilon(d->epsilon, &op->epsilon, err);
}

// All but y.
static wgnn_status read_layer(const wgnn_rnn_desc *d, wgnn_rnn_op *op, sizes *n, wgnn_error *err) {
    static const wgnn_recurrence cells[] = {
        [WGNN_CELL_LSTM] = WGNN_RECUR_LSTM,
        [WGNN_CELL_GRU] = WGNN_RECUR_GRU,
        [WGNN_CELL_GRU_RESET_FIRST] = WGNN_RECUR_GRU_RESET_FIRST,
        [WGNN_CELL_TANH] = WGNN_RECUR_TANH,
        [WGNN_CELL_RELU] = WGNN_RECUR_RELU,
    };
    WGNN_TRY(wgnn_expect_choice("cell", (int)d->cell, (int)WGNN_COUNT(cells) - 1, err));
    WGNN_TRY(wgnn_expect_choice("direction", (int)d->direction, WGNN_DIRECTION_BOTH, err));
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, 3, err));
    WGNN_TRY(wgnn_expect_rank("hidden_weights", d->hidden_weights[0], 2, 2, err));
    *op = (wgnn_rnn_op){.cell = cells[d->cell],
                        .onnx_order = d->onnx_order,
                        .directions = d->direction == WGNN_DIRECTION_BOTH ? 2 : 1,
                        .x = steps_first(d, &d->x->view),
                        .lengths = wgnn_tensor_view(d->lengths)};
    *n = (sizes){op->directions, op->x.shape.dim[1], d->hidden_weights[0]->view.shape.dim[1]};
    WGNN_TRY(wgnn_expect_shape("lengths", d->lengths, &WGNN_SHAPE(n->batch), err));
    for (int i = 0; i < 2; i++) WGNN_TRY(read_pass(d, i, n->hidden, op, err));
    return read_states(d, *n, op, err);
}

static wgnn_status plan_rnn(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    wgnn_rnn_op op;
    sizes n;
    WGNN_TRY(read_layer(desc, &op, &n, err));
    WGNN_TRY(read_output(desc, n, &op, err));
    return wgnn_plan_rnn(plan, &op, err);
}

wgnn_status wgnn_rnn(wgnn_device *dev, const wgnn_rnn_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, input_weights[0], WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, input_weights[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, hidden_weights[0], WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, hidden_weights[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, input_bias[0], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, input_bias[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, hidden_bias[0], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, hidden_bias[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, lengths, WGNN_FIELD_INTEGERS),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, initial_h, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, initial_c, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, scale, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, shift, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, y, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, final_h, WGNN_FIELD_WRITTEN, {"initial_h"}),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, final_c, WGNN_FIELD_WRITTEN, {"initial_c"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"rnn", sizeof *desc, fields, plan_rnn}, dev, desc, err);
}

static wgnn_status read_weight_gradients(const wgnn_rnn_backward_desc *d, int i, const wgnn_rnn_op *op,
                                         wgnn_rnn_pass *out, wgnn_error *err) {
    const wgnn_rnn_pass *pass = &op->passes[i];
    *out = (wgnn_rnn_pass){.input = wgnn_tensor_view(d->dinput_weights[i]),
                           .hidden = wgnn_tensor_view(d->dhidden_weights[i]),
                           .input_bias = wgnn_tensor_view(d->dinput_bias[i]),
                           .hidden_bias = wgnn_tensor_view(d->dhidden_bias[i])};
    if (i >= op->directions &&
        (out->input.buffer || out->hidden.buffer || out->input_bias.buffer || out->hidden_bias.buffer))
        return wgnn_fail(err, WGNN_INVALID, "there are gradients for a second direction, but there is only one");
    const wgnn_shape rows = WGNN_SHAPE(pass->hidden.shape.dim[0]);
    WGNN_TRY(wgnn_expect_shape("dinput_weights", d->dinput_weights[i], &pass->input.shape, err));
    WGNN_TRY(wgnn_expect_shape("dhidden_weights", d->dhidden_weights[i], &pass->hidden.shape, err));
    WGNN_TRY(wgnn_expect_shape("dinput_bias", d->dinput_bias[i], &rows, err));
    return wgnn_expect_shape("dhidden_bias", d->dhidden_bias[i], &rows, err);
}

static wgnn_status read_state_gradients(const wgnn_rnn_backward_desc *d, sizes n, wgnn_rnn_gradients *g,
                                        wgnn_error *err) {
    if (d->cell != WGNN_CELL_LSTM && (d->dinitial_c || d->dfinal_c))
        return wgnn_fail(err, WGNN_INVALID, "only the LSTM has a state c");
    WGNN_TRY(read_state("dinitial_h", d->dinitial_h, n, &g->initial_h, err));
    WGNN_TRY(read_state("dinitial_c", d->dinitial_c, n, &g->initial_c, err));
    WGNN_TRY(read_state("dfinal_h", d->dfinal_h, n, &g->final_h, err));
    return read_state("dfinal_c", d->dfinal_c, n, &g->final_c, err);
}

static wgnn_status plan_backward(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    const wgnn_rnn_backward_desc *d = desc;
    const wgnn_rnn_desc forward = {.x = d->x,
                                   .input_weights = {d->input_weights[0], d->input_weights[1]},
                                   .hidden_weights = {d->hidden_weights[0], d->hidden_weights[1]},
                                   .input_bias = {d->input_bias[0], d->input_bias[1]},
                                   .hidden_bias = {d->hidden_bias[0], d->hidden_bias[1]},
                                   .lengths = d->lengths,
                                   .initial_h = d->initial_h,
                                   .initial_c = d->initial_c,
                                   .cell = d->cell,
                                   .direction = d->direction,
                                   .batch_first = d->batch_first,
                                   .onnx_order = d->onnx_order};
    wgnn_rnn_op op;
    sizes n;
    wgnn_rnn_gradients g = {.accumulate = d->accumulate};
    WGNN_TRY(wgnn_expect_reserved(d->reserved, err));
    WGNN_TRY(read_layer(&forward, &op, &n, err));
    if (!d->dy && !d->dfinal_h && !d->dfinal_c)
        return wgnn_fail(err, WGNN_INVALID, "dy, dfinal_h and dfinal_c are all NULL");
    WGNN_TRY(read_sequences("dy", d->dy, &forward, n, &g.y, err));
    WGNN_TRY(read_state_gradients(d, n, &g, err));
    for (int i = 0; i < 2; i++) WGNN_TRY(read_weight_gradients(d, i, &op, &g.passes[i], err));
    WGNN_TRY(wgnn_expect_shape("dx", d->dx, &d->x->view.shape, err));
    if (d->dx) g.x = steps_first(&forward, &d->dx->view);
    return wgnn_plan_rnn_backward(plan, &op, &g, err);
}

wgnn_status wgnn_rnn_backward(wgnn_device *dev, const wgnn_rnn_backward_desc *desc, wgnn_error *err) {
    static const wgnn_tensor_field fields[] = {
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, x, WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, input_weights[0], WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, input_weights[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, hidden_weights[0], WGNN_FIELD_REQUIRED),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, hidden_weights[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, input_bias[0], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, input_bias[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, hidden_bias[0], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, hidden_bias[1], 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, lengths, WGNN_FIELD_INTEGERS),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, initial_h, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, initial_c, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dy, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dfinal_h, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dfinal_c, 0),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dx, WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinput_weights[0], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinput_weights[1], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dhidden_weights[0], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dhidden_weights[1], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinput_bias[0], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinput_bias[1], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dhidden_bias[0], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dhidden_bias[1], WGNN_FIELD_WRITTEN),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinitial_h, WGNN_FIELD_WRITTEN, {"dfinal_h"}),
        WGNN_TENSOR_FIELD(wgnn_rnn_backward_desc, dinitial_c, WGNN_FIELD_WRITTEN, {"dfinal_c"}),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"rnn_backward", sizeof *desc, fields, plan_backward}, dev, desc, err);
}
