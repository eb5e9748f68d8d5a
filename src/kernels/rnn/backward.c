// Backpropagation through time.
//
// The forward pass runs again and writes a tape. Each step back is then two dispatches:
//     backward.wgsl   turns a step's sums on the tape into their gradients, and copies those into `gates`
//     a GEMM          multiplies each block of `gates` by its block of the hidden weights, into `flow`
// The blocks are the GEMM's batch, which splits its long sum at no cost: the next step adds them up. Two more planes of
// `flow` hold the gradients that reach h and c directly. With the whole tape turned, the gradients of x and of the
// weights are each one large GEMM.
//
// A GRU leaves what the candidate's hidden weights need in the tape's fourth plane: the gradient of the recurrent
// product, or if it resets first, r h.
#include "kernels/elementwise/elementwise.h"
#include "kernels/gemm/gemm.h"
#include "kernels/reduce/reduce.h"
#include "kernels/rnn/recur.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

// These are dense and F32. P is H rounded up to 4, and the padding is zero.
typedef struct job {
    wgnn_plan *plan;
    wgnn_recursion r; // The op and the sizes alone.
    const wgnn_rnn_gradients *g;
    wgnn_view tape;
    wgnn_view weights; // [D, gates, P, P]
    wgnn_view gates;   // [D, gates, B, P]
    wgnn_view flow;    // [D, gates + 2, B, P]
} job;

static wgnn_status temporary(wgnn_plan *plan, wgnn_shape shape, bool clear, wgnn_view *out, wgnn_error *err) {
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_F32, &shape, WGNN_ROW_MAJOR, out, err));
    return clear ? wgnn_plan_elementwise(plan, &(wgnn_sink){.view = *out}, err) : WGNN_OK;
}

// Planes of `flow`, without their padding.
static wgnn_view flow_planes(const job *j, int64_t first, int64_t count) {
    const wgnn_view planes = wgnn_view_slice(&j->flow, 1, first, count, 1);
    return wgnn_view_slice(&planes, 3, 0, j->r.size, 1);
}

static wgnn_status prepare(job *j, wgnn_error *err) {
    const wgnn_recursion *r = &j->r;
    const int64_t directions = r->op->directions, pitch = wgnn_round_up(r->size, 4);
    WGNN_TRY(temporary(j->plan, WGNN_SHAPE(directions, r->gates, pitch, pitch), pitch > r->size, &j->weights, err));
    WGNN_TRY(temporary(j->plan, WGNN_SHAPE(directions, r->gates, r->batch, pitch), pitch > r->size, &j->gates, err));
    WGNN_TRY(temporary(j->plan, WGNN_SHAPE(directions, r->gates + 2, r->batch, pitch), true, &j->flow, err));
    for (int d = 0; d < directions; d++) {
        const wgnn_view from = wgnn_view_split(&r->op->passes[d].hidden, 0, r->gates);
        wgnn_view to = wgnn_view_slice(&j->weights, 0, d, 1, 1);
        to.shape.dim[2] = to.shape.dim[3] = r->size;
        WGNN_TRY(wgnn_plan_copy(j->plan, &from, &to, err));
    }
    for (int i = 0; i < 2; i++) {
        const wgnn_view *given = i ? &j->g->final_c : &j->g->final_h;
        if (!given->buffer) continue;
        const wgnn_view from = wgnn_view_insert_axis(given, 1), to = flow_planes(j, r->gates + i, 1);
        WGNN_TRY(wgnn_plan_copy(j->plan, &from, &to, err));
    }
    return WGNN_OK;
}

// The gates, and then the GEMM for `count` of their blocks.
static wgnn_status plan_phase(const job *j, int phase, int64_t first, int64_t count, wgnn_error *err) {
    enum { THREADS = 128 };
    const int64_t items = j->r.op->directions * j->r.batch * j->r.size;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/rnn/backward");
    wgnn_launch_label(&l, "rnn backward");
    wgnn_launch_sequences(&l, &j->r);
    wgnn_launch_define(&l, "PHASE", phase);
    wgnn_launch_define(&l, "HAS_DY", j->g->y.buffer != NULL);
    if (j->g->y.buffer) wgnn_launch_view(&l, "dy", &j->g->y, WGNN_NO_LANES);
    wgnn_launch_buffer(&l, "tape", j->tape.buffer, 0, (uint64_t)wgnn_view_bytes(&j->tape));
    wgnn_launch_buffer(&l, "gates", j->gates.buffer, 0, (uint64_t)wgnn_view_bytes(&j->gates));
    wgnn_launch_buffer(&l, "flow", j->flow.buffer, 0, (uint64_t)wgnn_view_bytes(&j->flow));
    wgnn_launch_param(&l, "units", j->r.size);
    wgnn_launch_param(&l, "turn", 0);
    l.bytes = 4 * wgnn_view_bytes(&j->flow);
    WGNN_TRY(wgnn_launch_add_items(&l, j->plan, items, THREADS, err));
    const wgnn_gemm_op gemm = {.a = wgnn_view_slice(&j->gates, 1, first, count, 1),
                               .b = wgnn_view_slice(&j->weights, 1, first, count, 1),
                               .out.view = wgnn_view_slice(&j->flow, 1, first, count, 1)};
    return wgnn_plan_gemm(j->plan, &gemm, err);
}

static wgnn_status plan_steps(const job *j, wgnn_error *err) {
    const size_t first = wgnn_plan_length(j->plan);
    if (j->r.op->cell == WGNN_RECUR_GRU_RESET_FIRST) {
        WGNN_TRY(plan_phase(j, 0, 2, 1, err));
        WGNN_TRY(plan_phase(j, 1, 0, 2, err));
    } else {
        WGNN_TRY(plan_phase(j, 0, 0, j->r.gates, err));
    }
    const size_t end = wgnn_plan_length(j->plan);
    WGNN_TRY(wgnn_plan_expect(j->plan, (j->r.steps - 1) * (int64_t)(end - first), err));
    for (int64_t turn = 1; turn < j->r.steps; turn++)
        WGNN_TRY(wgnn_launch_repeat(j->plan, first, end, &(wgnn_change){"turn", turn}, 1, err));
    return WGNN_OK;
}

// Planes of one direction's tape, as [T B, count H].
static wgnn_view tape_planes(const job *j, int direction, int64_t first, int64_t count) {
    const int64_t planes = j->r.gates + 2, size = j->r.size;
    const wgnn_shape shape = WGNN_SHAPE(j->r.steps * j->r.batch, j->r.op->directions * planes * size);
    const wgnn_view rows = wgnn_view_dense(j->tape.buffer, WGNN_F32, &shape, WGNN_ROW_MAJOR);
    return wgnn_view_slice(&rows, 1, (direction * planes + first) * size, count * size, 1);
}

// The gradients of a product's weights and bias, from that of its result and from its input. They go into the rows from
// `first` on.
static wgnn_status plan_linear(const job *j, wgnn_view dsums, wgnn_view input, wgnn_view weights, wgnn_view bias,
                               int64_t first, wgnn_error *err) {
    if (bias.buffer) bias = wgnn_view_slice(&bias, 0, first, dsums.shape.dim[1], 1);
    WGNN_TRY(wgnn_plan_sum(j->plan, &dsums, &bias, j->g->accumulate, err));
    if (!weights.buffer) return WGNN_OK;
    weights = wgnn_view_slice(&weights, 0, first, dsums.shape.dim[1], 1);
    wgnn_gemm_op gemm = {.a = wgnn_view_move_axis(&dsums, 1, 0), .b = input, .transposed_a = true};
    const bool direct = weights.type == WGNN_F32; // An F16 output would make the products F16.
    if (direct) gemm.out = wgnn_sink_of(&weights, j->g->accumulate);
    if (!direct) WGNN_TRY(wgnn_view_temporary_like(j->plan, &weights, &gemm.out.view, err));
    WGNN_TRY(wgnn_plan_gemm(j->plan, &gemm, err));
    return direct ? WGNN_OK : wgnn_plan_store(j->plan, &gemm.out.view, &weights, j->g->accumulate, err);
}

static wgnn_status plan_weights(const job *j, int d, const wgnn_view *x, wgnn_error *err) {
    const wgnn_rnn_pass *g = &j->g->passes[d];
    const wgnn_view dsums = tape_planes(j, d, 0, j->r.gates), h = tape_planes(j, d, j->r.gates + 1, 1);
    WGNN_TRY(plan_linear(j, dsums, *x, g->input, g->input_bias, 0, err));
    if (j->r.gates != 3) return plan_linear(j, dsums, h, g->hidden, g->hidden_bias, 0, err);
    WGNN_TRY(plan_linear(j, tape_planes(j, d, 0, 2), h, g->hidden, g->hidden_bias, 0, err));
    const wgnn_view dcandidate = tape_planes(j, d, 2, 1), fourth = tape_planes(j, d, 3, 1);
    const bool resets_first = j->r.op->cell == WGNN_RECUR_GRU_RESET_FIRST;
    return plan_linear(j, resets_first ? dcandidate : fourth, resets_first ? fourth : h, g->hidden, g->hidden_bias,
                       2 * j->r.size, err);
}

// As [T B, I]. What lies past a length may be NaN, which a gradient of zero would not cancel.
static wgnn_status input_rows(const job *j, wgnn_view *x, wgnn_error *err) {
    const wgnn_rnn_op *op = j->r.op;
    const wgnn_shape rows = WGNN_SHAPE(j->r.steps * j->r.batch, op->x.shape.dim[2]);
    if (!op->lengths.buffer && wgnn_view_reshape(&op->x, &rows, x)) return WGNN_OK;
    WGNN_TRY(wgnn_view_temporary(j->plan, op->x.type, &op->x.shape, WGNN_ROW_MAJOR, x, err));
    WGNN_TRY(wgnn_plan_copy(j->plan, &op->x, x, err));
    const wgnn_view steps = wgnn_view_insert_axis(x, 2);
    wgnn_view_reshape(x, &rows, x);
    return op->lengths.buffer ? wgnn_plan_blank(j->plan, &op->lengths, &steps, err) : WGNN_OK;
}

static wgnn_status plan_dx(const job *j, wgnn_error *err) {
    const wgnn_view *dx = &j->g->x;
    wgnn_view sum;
    WGNN_TRY(temporary(j->plan, WGNN_SHAPE(j->r.steps * j->r.batch, dx->shape.dim[2]), false, &sum, err));
    for (int d = 0; d < j->r.op->directions; d++) {
        const wgnn_gemm_op gemm = {
            .a = tape_planes(j, d, 0, j->r.gates), .b = j->r.op->passes[d].input, .out = wgnn_sink_of(&sum, d > 0)};
        WGNN_TRY(wgnn_plan_gemm(j->plan, &gemm, err));
    }
    wgnn_view_reshape(&sum, &dx->shape, &sum);
    return wgnn_plan_store(j->plan, &sum, dx, j->g->accumulate, err);
}

static wgnn_status plan_initial(const job *j, const wgnn_view *state, int64_t first, int64_t count, wgnn_error *err) {
    if (!state->buffer) return WGNN_OK;
    const wgnn_view planes = flow_planes(j, first, count), out = wgnn_view_insert_axis(state, 1);
    return wgnn_plan_sum(j->plan, &planes, &out, j->g->accumulate, err);
}

wgnn_status wgnn_plan_rnn_backward(wgnn_plan *plan, const wgnn_rnn_op *op, const wgnn_rnn_gradients *gradients,
                                   wgnn_error *err) {
    const wgnn_recursion r = {.op = op,
                              .steps = op->x.shape.dim[0],
                              .batch = op->x.shape.dim[1],
                              .size = op->passes[0].hidden.shape.dim[1],
                              .gates = wgnn_recurrence_gates(op->cell)};
    job j = {.plan = plan, .r = r, .g = gradients};
    WGNN_TRY(temporary(plan, WGNN_SHAPE(r.steps, r.batch, op->directions, r.gates + 2, r.size), false, &j.tape, err));
    wgnn_rnn_op forward = *op;
    forward.tape = j.tape;
    WGNN_TRY(wgnn_plan_rnn(plan, &forward, err));
    WGNN_TRY(prepare(&j, err));
    if (r.steps && r.batch) WGNN_TRY(plan_steps(&j, err));

    wgnn_view x;
    WGNN_TRY(input_rows(&j, &x, err));
    for (int d = 0; d < op->directions; d++) WGNN_TRY(plan_weights(&j, d, &x, err));
    if (gradients->x.buffer) WGNN_TRY(plan_dx(&j, err));
    WGNN_TRY(plan_initial(&j, &gradients->initial_h, 0, r.gates + 1, err));
    return plan_initial(&j, &gradients->initial_c, r.gates + 1, 1, err);
}
