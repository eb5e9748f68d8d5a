// What surrounds the recurrence itself: checks, the input projection, the states and layer norm.
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/reduce/reduce.h"
#include "kernels/rnn/recur.h"
#include "kernels/tensor/bind.h"

static wgnn_status check_view(const char *name, const wgnn_view *v, const wgnn_shape *shape, wgnn_error *err) {
    if (!v->buffer) return WGNN_OK;
    if (v->type != WGNN_F32 && v->type != WGNN_F16)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "the type of %s is %s, expected float32 or float16", name,
                         wgnn_dtype_name(v->type));
    if (wgnn_shape_equal(&v->shape, shape)) return WGNN_OK;
    return wgnn_fail(err, WGNN_INVALID, "the shape of %s is %s, expected %s", name, wgnn_shape_text(&v->shape).text,
                     wgnn_shape_text(shape).text);
}

static wgnn_status check_pass(const wgnn_recursion *r, const wgnn_rnn_pass *pass, wgnn_error *err) {
    const int64_t rows = r->gates * r->size;
    if (!pass->input.buffer || !pass->hidden.buffer) return wgnn_fail(err, WGNN_INVALID, "weights are missing");
    if (pass->peephole.buffer && r->op->cell != WGNN_RECUR_LSTM)
        return wgnn_fail(err, WGNN_INVALID, "only an LSTM has peepholes");
    WGNN_TRY(check_view("the hidden weights", &pass->hidden, &WGNN_SHAPE(rows, r->size), err));
    WGNN_TRY(check_view("the input weights", &pass->input, &WGNN_SHAPE(rows, r->op->x.shape.dim[2]), err));
    WGNN_TRY(check_view("the input bias", &pass->input_bias, &WGNN_SHAPE(rows), err));
    WGNN_TRY(check_view("the hidden bias", &pass->hidden_bias, &WGNN_SHAPE(rows), err));
    return check_view("the peepholes", &pass->peephole, &WGNN_SHAPE(3 * r->size), err);
}

static wgnn_status check_sequences(const wgnn_recursion *r, wgnn_error *err) {
    const wgnn_rnn_op *op = r->op;
    const wgnn_shape state = WGNN_SHAPE(op->directions, r->batch, r->size);
    if (op->cell != WGNN_RECUR_LSTM && (op->initial_c.buffer || op->final_c.buffer))
        return wgnn_fail(err, WGNN_INVALID, "only an LSTM has a cell state");
    if (op->lengths.buffer &&
        (op->lengths.type != WGNN_I32 || !wgnn_shape_equal(&op->lengths.shape, &WGNN_SHAPE(r->batch))))
        return wgnn_fail(err, WGNN_INVALID, "the lengths are %s %s, expected int32 %s",
                         wgnn_dtype_name(op->lengths.type), wgnn_shape_text(&op->lengths.shape).text,
                         wgnn_shape_text(&WGNN_SHAPE(r->batch)).text);
    WGNN_TRY(check_view("the input", &op->x, &op->x.shape, err));
    WGNN_TRY(check_view("the initial h", &op->initial_h, &state, err));
    WGNN_TRY(check_view("the initial c", &op->initial_c, &state, err));
    WGNN_TRY(check_view("the final h", &op->final_h, &state, err));
    WGNN_TRY(check_view("the final c", &op->final_c, &state, err));
    WGNN_TRY(check_view("the scale", &op->scale, &WGNN_SHAPE(op->directions * r->size), err));
    WGNN_TRY(check_view("the shift", &op->shift, &WGNN_SHAPE(op->directions * r->size), err));
    return check_view("the output", &op->y, &WGNN_SHAPE(r->steps, r->batch, op->directions, r->size), err);
}

static wgnn_status measure(const wgnn_rnn_op *op, wgnn_recursion *r, wgnn_error *err) {
    const wgnn_shape *x = &op->x.shape, *hidden = &op->passes[0].hidden.shape;
    if ((unsigned)op->cell > WGNN_RECUR_RELU) return wgnn_fail(err, WGNN_INVALID, "unknown cell %d", (int)op->cell);
    if (op->directions < 1 || op->directions > 2)
        return wgnn_fail(err, WGNN_INVALID, "%d directions, expected 1 or 2", op->directions);
    if (!op->x.buffer || x->rank != 3)
        return wgnn_fail(err, WGNN_INVALID, "the input is %s, expected [steps, batch, features]",
                         wgnn_shape_text(x).text);
    if (hidden->rank != 2 || hidden->dim[1] < 1)
        return wgnn_fail(err, WGNN_INVALID, "the hidden weights are %s, expected a matrix with at least one column",
                         wgnn_shape_text(hidden).text);
    *r = (wgnn_recursion){.op = op, .steps = x->dim[0], .batch = x->dim[1], .size = hidden->dim[1]};
    r->gates = wgnn_recurrence_gates(op->cell);
    for (int d = 0; d < op->directions; d++) WGNN_TRY(check_pass(r, &op->passes[d], err));
    return check_sequences(r, err);
}

static wgnn_status temporary(wgnn_plan *plan, wgnn_shape shape, wgnn_view *out, wgnn_error *err) {
    return wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err);
}

static wgnn_view range(const wgnn_view *v, int64_t start, int64_t count) {
    return v->buffer ? wgnn_view_slice(v, 0, start, count, 1) : *v;
}

// An absent view counts as zero.
static wgnn_status store_sum(wgnn_plan *plan, wgnn_view to, wgnn_view a, wgnn_view b, wgnn_error *err) {
    wgnn_sink sink = {.view = to};
    const wgnn_term first = a.buffer ? wgnn_expr_load(&sink.epilogue, &a) : WGNN_RESULT;
    if (b.buffer) wgnn_expr_binary(&sink.epilogue, "add", first, wgnn_expr_load(&sink.epilogue, &b));
    return wgnn_plan_elementwise(plan, &sink, err);
}

static wgnn_status store(wgnn_plan *plan, wgnn_view to, wgnn_view from, wgnn_error *err) {
    return store_sum(plan, to, from, (wgnn_view){0}, err);
}

// Both biases of every direction, save the block that the GRU's reset gate scales.
static wgnn_status join_biases(wgnn_plan *plan, const wgnn_recursion *r, wgnn_view *out, wgnn_error *err) {
    const int64_t rows = r->gates * r->size, joint = r->op->cell == WGNN_RECUR_GRU ? 2 * r->size : rows;
    WGNN_TRY(temporary(plan, WGNN_SHAPE(r->op->directions * rows), out, err));
    for (int d = 0; d < r->op->directions; d++) {
        const wgnn_view *input = &r->op->passes[d].input_bias, *hidden = &r->op->passes[d].hidden_bias;
        WGNN_TRY(store_sum(plan, range(out, d * rows, joint), range(input, 0, joint), range(hidden, 0, joint), err));
        WGNN_TRY(store(plan, range(out, d * rows + joint, rows - joint), range(input, joint, rows - joint), err));
    }
    return WGNN_OK;
}

static wgnn_status gather_extras(wgnn_plan *plan, wgnn_recursion *r, wgnn_error *err) {
    const bool gru = r->op->cell == WGNN_RECUR_GRU;
    wgnn_view parts[2] = {0};
    for (int d = 0; d < r->op->directions; d++)
        parts[d] = gru ? range(&r->op->passes[d].hidden_bias, 2 * r->size, r->size) : r->op->passes[d].peephole;
    if (!parts[0].buffer && !parts[1].buffer) return WGNN_OK;
    WGNN_TRY(temporary(plan, WGNN_SHAPE(r->op->directions, (gru ? 1 : 3) * r->size), &r->extras, err));
    for (int d = 0; d < r->op->directions; d++) WGNN_TRY(store(plan, range(&r->extras, d, 1), parts[d], err));
    return WGNN_OK;
}

// One GEMM for all steps and directions.
static wgnn_status project(wgnn_plan *plan, wgnn_recursion *r, wgnn_error *err) {
    const wgnn_rnn_op *op = r->op;
    const int64_t rows = r->gates * r->size, columns = op->directions * rows, features = op->x.shape.dim[2];
    wgnn_view weights = op->passes[0].input, bias;
    WGNN_TRY(temporary(plan, WGNN_SHAPE(r->steps, r->batch, columns), &r->projected, err));
    if (op->directions == 2) {
        WGNN_TRY(temporary(plan, WGNN_SHAPE(columns, features), &weights, err));
        for (int d = 0; d < 2; d++) WGNN_TRY(store(plan, range(&weights, d * rows, rows), op->passes[d].input, err));
    }
    WGNN_TRY(join_biases(plan, r, &bias, err));

    wgnn_gemm_op gemm = {.b = wgnn_view_move_axis(&weights, 0, 1)};
    const wgnn_shape matrix = WGNN_SHAPE(r->steps * r->batch, features);
    // A copy costs far less than a GEMM for each step would, and an F16 input must not make the products F16.
    if (op->x.type != WGNN_F32 || !wgnn_view_reshape(&op->x, &matrix, &gemm.a)) {
        WGNN_TRY(wgnn_plan_dense(plan, &op->x, WGNN_F32, WGNN_ROW_MAJOR, &gemm.a, err));
        wgnn_view_reshape(&gemm.a, &matrix, &gemm.a);
    }
    wgnn_view_reshape(&r->projected, &WGNN_SHAPE(matrix.dim[0], columns), &gemm.out.view);
    wgnn_expr_binary(&gemm.out.epilogue, "add", WGNN_RESULT, wgnn_expr_load(&gemm.out.epilogue, &bias));
    return wgnn_plan_gemm(plan, &gemm, err);
}

static wgnn_status begin_state(wgnn_plan *plan, const wgnn_recursion *r, const wgnn_view *initial, wgnn_view *state,
                               wgnn_error *err) {
    WGNN_TRY(temporary(plan, WGNN_SHAPE(r->op->directions, r->batch, wgnn_round_up(r->size, 4)), state, err));
    if (!initial->buffer || r->size % 4) WGNN_TRY(store(plan, *state, (wgnn_view){0}, err));
    return initial->buffer ? store(plan, wgnn_view_slice(state, 2, 0, r->size, 1), *initial, err) : WGNN_OK;
}

static wgnn_status end_state(wgnn_plan *plan, const wgnn_recursion *r, const wgnn_view *state, const wgnn_view *final,
                             wgnn_error *err) {
    return final->buffer ? store(plan, *final, wgnn_view_slice(state, 2, 0, r->size, 1), err) : WGNN_OK;
}

wgnn_status wgnn_plan_blank(wgnn_plan *plan, const wgnn_view *lengths, const wgnn_view *y, wgnn_error *err) {
    enum { THREADS = 128 };
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/rnn/blank");
    wgnn_launch_label(&l, "rnn blank");
    wgnn_launch_view(&l, "lengths", lengths, WGNN_NO_LANES);
    wgnn_launch_view(&l, "y", y, WGNN_NO_LANES);
    return wgnn_launch_add_items(&l, plan, wgnn_view_count(y), THREADS, err);
}

static wgnn_status normalize(wgnn_plan *plan, const wgnn_recursion *r, wgnn_error *err) {
    const wgnn_rnn_op *op = r->op;
    wgnn_normalize_op norm = {.x = r->y, .out.view = op->y, .axes = 1U << 2 | 1U << 3, .epsilon = op->epsilon};
    wgnn_expr *e = &norm.out.epilogue;
    for (int i = 0; i < 2; i++) {
        wgnn_view operand = i ? op->shift : op->scale;
        if (!operand.buffer) continue;
        wgnn_view_reshape(&operand, &WGNN_SHAPE(op->directions, r->size), &operand);
        const wgnn_term so_far = e->last;
        wgnn_expr_binary(e, i ? "add" : "mul", so_far, wgnn_expr_load(e, &operand));
    }
    WGNN_TRY(wgnn_plan_normalize(plan, &norm, err));
    return op->lengths.buffer ? wgnn_plan_blank(plan, &op->lengths, &op->y, err) : WGNN_OK;
}

static wgnn_status run_steps(wgnn_plan *plan, const wgnn_recur_variant *variant, wgnn_recursion *r, wgnn_error *err) {
    const bool normalizes = r->op->normalize && r->op->y.buffer;
    r->y = r->op->y;
    if (normalizes) WGNN_TRY(temporary(plan, r->y.shape, &r->y, err));
    WGNN_TRY(gather_extras(plan, r, err));
    WGNN_TRY(project(plan, r, err));
    WGNN_TRY(wgnn_recur_plan(plan, variant, r, err));
    return normalizes ? normalize(plan, r, err) : WGNN_OK;
}

wgnn_status wgnn_plan_rnn(wgnn_plan *plan, const wgnn_rnn_op *op, wgnn_error *err) {
    wgnn_recursion r;
    const wgnn_recur_variant *variant = NULL;
    WGNN_TRY(measure(op, &r, err));
    WGNN_TRY(wgnn_recur_choose(wgnn_plan_caps(plan), &r, &variant, err));
    if (!r.batch) return WGNN_OK;
    WGNN_TRY(begin_state(plan, &r, &op->initial_h, &r.h, err));
    if (op->cell == WGNN_RECUR_LSTM) WGNN_TRY(begin_state(plan, &r, &op->initial_c, &r.c, err));
    if (r.steps) WGNN_TRY(run_steps(plan, variant, &r, err));
    WGNN_TRY(end_state(plan, &r, &r.h, &op->final_h, err));
    return end_state(plan, &r, &r.c, &op->final_c, err);
}
