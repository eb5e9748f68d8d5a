// The public call for recurrent cells and sequences.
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

static wgnn_status read_output(const wgnn_rnn_desc *d, sizes n, wgnn_rnn_op *op, wgnn_error *err) {
    if (d->layer_norm ? !d->y : d->scale || d->shift)
        return wgnn_fail(err, WGNN_INVALID, "scale and shift need layer_norm, and layer_norm needs y");
    wgnn_shape y = d->x->view.shape;
    const int64_t features = y.dim[y.rank - 1] = n.directions * n.hidden;
    WGNN_TRY(wgnn_expect_shape("y", d->y, &y, err));
    WGNN_TRY(wgnn_expect_shape("scale", d->scale, &WGNN_SHAPE(features), err));
    WGNN_TRY(wgnn_expect_shape("shift", d->shift, &WGNN_SHAPE(features), err));
    op->normalize = d->layer_norm;
    op->scale = wgnn_tensor_view(d->scale);
    op->shift = wgnn_tensor_view(d->shift);
    if (d->y) {
        op->y = steps_first(d, &d->y->view);
        op->y = wgnn_view_split(&op->y, 2, n.directions);
    }
    return wgnn_field_epsilon(d->epsilon, &op->epsilon, err);
}

static wgnn_status plan_rnn(wgnn_plan *plan, const void *desc, wgnn_error *err) {
    static const wgnn_recurrence cells[] = {
        [WGNN_CELL_LSTM] = WGNN_RECUR_LSTM,
        [WGNN_CELL_GRU] = WGNN_RECUR_GRU,
        [WGNN_CELL_GRU_RESET_FIRST] = WGNN_RECUR_GRU_RESET_FIRST,
        [WGNN_CELL_TANH] = WGNN_RECUR_TANH,
        [WGNN_CELL_RELU] = WGNN_RECUR_RELU,
    };
    const wgnn_rnn_desc *d = desc;
    WGNN_TRY(wgnn_expect_choice("cell", (int)d->cell, (int)WGNN_COUNT(cells) - 1, err));
    WGNN_TRY(wgnn_expect_choice("direction", (int)d->direction, WGNN_DIRECTION_BOTH, err));
    WGNN_TRY(wgnn_expect_rank("x", d->x, 2, 3, err));
    WGNN_TRY(wgnn_expect_rank("hidden_weights", d->hidden_weights[0], 2, 2, err));
    wgnn_rnn_op op = {.cell = cells[d->cell],
                      .onnx_order = d->onnx_order,
                      .directions = d->direction == WGNN_DIRECTION_BOTH ? 2 : 1,
                      .x = steps_first(d, &d->x->view),
                      .lengths = wgnn_tensor_view(d->lengths)};
    const sizes n = {op.directions, op.x.shape.dim[1], d->hidden_weights[0]->view.shape.dim[1]};
    WGNN_TRY(wgnn_expect_shape("lengths", d->lengths, &WGNN_SHAPE(n.batch), err));
    for (int i = 0; i < 2; i++) WGNN_TRY(read_pass(d, i, n.hidden, &op, err));
    WGNN_TRY(read_states(d, n, &op, err));
    WGNN_TRY(read_output(d, n, &op, err));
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
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, final_h, WGNN_FIELD_WRITTEN, "initial_h"),
        WGNN_TENSOR_FIELD(wgnn_rnn_desc, final_c, WGNN_FIELD_WRITTEN, "initial_c"),
        {0},
    };
    return wgnn_api_call(&(wgnn_api_kernel){"rnn", sizeof *desc, fields, plan_rnn}, dev, desc, err);
}
