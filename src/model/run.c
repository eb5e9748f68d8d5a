// Running a model's steps, and bringing their results back.
#include "model/model.h"
#include <string.h>

// Reads the first `count` slots of a step, but for those whose destination is NULL, with one wait.
static wgnn_status read_slots(wgnn_run *run, const wgnn_step *step, void *const *to, size_t count) {
    wgnn_device *dev = run->model->dev;
    wgnn_read *reads = wgnn_arena_alloc(&run->arena, count + 1, sizeof *reads);
    if (!reads) return wgnn_fail_memory(run->err);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const wgnn_slot *slot = &step->slots[i];
        if (!slot->buffer || !to[i]) continue;
        const wgnn_dtype storage = wgnn_dtype_storage(wgnn_device_caps(dev), slot->type);
        const size_t bytes = (size_t)wgnn_shape_count(&slot->shape) * wgnn_dtype_size(storage);
        void *data = storage == slot->type ? to[i] : wgnn_arena_alloc(&run->arena, bytes, 1);
        if (!data) return wgnn_fail_memory(run->err);
        reads[used++] = (wgnn_read){slot->buffer, 0, data, bytes};
    }
    uint32_t fault = 0;
    if (step->lowered.fault) reads[used++] = (wgnn_read){step->lowered.fault, 0, &fault, sizeof fault};
    if (used) WGNN_TRY(wgnn_buffers_read(dev, reads, used, run->err));
    WGNN_TRY(wgnn_lowered_report(&step->lowered, fault, run->err));
    for (size_t i = 0; i < count; i++) {
        const wgnn_slot *slot = &step->slots[i];
        const size_t elements = (size_t)wgnn_shape_count(&slot->shape);
        if (!to[i] || !elements) continue;
        const void *from = slot->buffer ? (reads++)->data : slot->data;
        const wgnn_dtype type = slot->buffer ? wgnn_dtype_storage(wgnn_device_caps(dev), slot->type) : slot->type;
        if (from != to[i]) WGNN_TRY(wgnn_convert(to[i], slot->type, from, type, elements, run->err));
    }
    return WGNN_OK;
}

static wgnn_status read_outputs(wgnn_run *run, const wgnn_step *step) {
    const wgnn_model *model = run->model;
    void **to = (void **)wgnn_arena_alloc(&run->arena, step->slot_count, sizeof(void *));
    run->outputs = wgnn_arrays_create(step->slot_count);
    if (!to || !run->outputs) return wgnn_fail_memory(run->err);
    for (size_t i = 0; i < step->slot_count; i++)
        if (!wgnn_arrays_set(run->outputs, i, model->network.outputs[i].name, step->slots[i].type,
                             &step->slots[i].shape, model->is_state[i] ? NULL : &to[i]))
            return wgnn_fail_memory(run->err);
    return read_slots(run, step, to, step->slot_count);
}

wgnn_status wgnn_run_step(wgnn_run *run, wgnn_step *step) {
    wgnn_steps *steps = run->steps;
    step->last_used = steps->clock;
    if (!WGNN_LIST_PUSH(steps->path, step)) return wgnn_fail_memory(run->err);
    if (step->plan) WGNN_TRY(wgnn_plan_submit(step->plan, run->err));
    if (step->kind == WGNN_STEP_FINISH) return read_outputs(run, step);

    const void *answer = NULL;
    size_t bytes = 0;
    if (step->kind != WGNN_STEP_START) {
        const wgnn_slot *slot =
            step->kind == WGNN_STEP_ASK_INPUT ? &steps->path.at[0]->slots[step->input] : step->slots;
        bytes = (size_t)wgnn_shape_count(&slot->shape) * wgnn_dtype_size(slot->type);
    }
    if (step->kind == WGNN_STEP_ASK_INPUT) answer = run->given[step->input]->data;
    if (step->kind == WGNN_STEP_ASK_DEVICE) {
        void *values = wgnn_arena_alloc(&run->arena, bytes, 1);
        WGNN_TRY(values ? read_slots(run, step, &values, 1) : wgnn_fail_memory(run->err));
        answer = values;
    }
    run->next = step->identity;
    wgnn_key_add(&run->next, answer, bytes);
    return WGNN_LIST_PUSH(run->answers, answer) ? WGNN_OK : wgnn_fail_memory(run->err);
}

// *again says that it failed for lack of memory, has dropped plans of other runs, and has changed no state.
static wgnn_status attempt(wgnn_run *run, const wgnn_array *inputs, size_t count, bool *again) {
    wgnn_steps *steps = run->steps;
    const size_t known = steps->by_key.count;
    steps->clock++;
    steps->path.count = 0;
    wgnn_step *step = NULL;
    wgnn_status st = wgnn_run_start(run, inputs, count, &step);
    while (!st && !run->outputs) {
        st = step ? wgnn_run_step(run, step) : wgnn_run_plan(run);
        step = wgnn_map_get(&steps->by_key, run->next);
    }
    const size_t taken = steps->path.count;
    const bool finishing = taken && steps->path.at[taken - 1]->kind == WGNN_STEP_FINISH;
    *again = st == WGNN_OUT_OF_MEMORY && !finishing && known && steps->by_key.count > taken;
    if (st) {
        steps->clock++;
        steps->path.count = 0;
        wgnn_arrays_free(run->outputs);
        run->outputs = NULL;
    }
    if (st || steps->by_key.count != known) wgnn_steps_trim(steps, st == WGNN_OUT_OF_MEMORY);
    wgnn_free((void *)run->answers.at);
    wgnn_arena_free(&run->arena);
    return st;
}

wgnn_status wgnn_run_model(wgnn_run *run, const wgnn_array *inputs, size_t count) {
    const wgnn_run fresh = *run;
    wgnn_error first; // The caller's is written only if the run fails in the end.
    bool again = false;
    run->err = &first;
    const wgnn_status st = attempt(run, inputs, count, &again);
    run->err = fresh.err;
    if (again) {
        *run = fresh;
        return attempt(run, inputs, count, &again);
    }
    if (st && run->err) *run->err = first;
    return st;
}

void wgnn_model_drop_states(wgnn_model *model) {
    for (size_t i = 0; i < model->network.graph.in_count; i++) {
        wgnn_buffer_release(model->states[i].value.buffer);
        model->states[i] = (wgnn_state){.output = model->states[i].output};
    }
}

static void hold_states(wgnn_model *model, const wgnn_step *last) {
    if (wgnn_key_equal(model->state_origin, last->identity)) return;
    wgnn_model_drop_states(model);
    model->state_origin = last->identity;
    for (size_t i = 0; i < model->network.graph.in_count; i++) {
        wgnn_state *state = &model->states[i];
        if (!state->output) continue;
        state->held = true;
        state->value = last->slots[state->output - 1];
        if (state->value.buffer) wgnn_buffer_retain(state->value.buffer);
    }
}

wgnn_status wgnn_model_run(wgnn_model *model, const wgnn_array *inputs, size_t input_count, wgnn_arrays **outputs,
                           wgnn_error *err) {
    if (!outputs) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the outputs: the argument is NULL");
    *outputs = NULL;
    WGNN_TRY(wgnn_model_enter(model, err));
    wgnn_run run = {.model = model, .steps = &model->steps, .precision = model->precision, .err = err};
    const wgnn_status st = wgnn_run_model(&run, inputs, input_count);
    if (!st) hold_states(model, model->steps.path.at[model->steps.path.count - 1]);
    *outputs = run.outputs;
    wgnn_device_leave(model->dev);
    return st;
}

static wgnn_status bind_state(wgnn_model *model, const char *input, const char *output, wgnn_error *err) {
    const wgnn_network *net = &model->network;
    const size_t from = output ? wgnn_port_find(net->outputs, net->graph.out_count, output) : 0;
    const size_t to = input ? wgnn_network_input(net, input) : net->graph.in_count;
    if (to == net->graph.in_count)
        return wgnn_fail(err, WGNN_INVALID, "the model has no input '%s'", input ? input : "");
    if (from == net->graph.out_count) return wgnn_fail(err, WGNN_INVALID, "the model has no output '%s'", output);
    if (output && net->outputs[from].type && net->outputs[from].type != net->inputs[to].type)
        return wgnn_fail(err, WGNN_INVALID, "output '%s' is %s but input '%s' is %s", output,
                         wgnn_dtype_name(net->outputs[from].type), input, wgnn_dtype_name(net->inputs[to].type));
    wgnn_model_drop_states(model);
    wgnn_steps_free(&model->steps);
    model->states[to].output = output ? from + 1 : 0;
    memset(model->is_state, 0, net->graph.out_count * sizeof *model->is_state);
    for (size_t i = 0; i < net->graph.in_count; i++)
        if (model->states[i].output) model->is_state[model->states[i].output - 1] = true;
    return WGNN_OK;
}

wgnn_status wgnn_model_bind_state(wgnn_model *model, const char *input, const char *output, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    const wgnn_status st = bind_state(model, input, output, err);
    wgnn_device_leave(model->dev);
    return st;
}

static wgnn_status profile_plan(wgnn_model *model, wgnn_plan *plan, wgnn_error *err) {
    enum { RUNS = 15 };
    const wgnn_timing *rows = NULL;
    size_t count = 0;
    const bool slow = wgnn_device_caps(model->dev)->adapter.kind == WGNN_ADAPTER_SOFTWARE;
    WGNN_TRY(wgnn_plan_profile(plan, slow ? 1 : RUNS, &rows, &count, err));
    for (size_t i = 0; i < count; i++) { // Another thread's run may drop the plan while these are being read.
        wgnn_timing row = rows[i];
        row.layer = wgnn_arena_string(&model->timing_text, row.layer, strlen(row.layer));
        row.kernel = wgnn_arena_string(&model->timing_text, row.kernel, strlen(row.kernel));
        if (!row.layer || !row.kernel || !WGNN_LIST_PUSH(model->timings, row)) return wgnn_fail_memory(err);
    }
    return WGNN_OK;
}

// The first step is left out, so that a state does not advance.
static wgnn_status repeat(wgnn_model *model, bool profile, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    const wgnn_steps *steps = &model->steps;
    wgnn_status st = steps->path.count ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "there is no successful run to repeat");
    if (profile) model->timings.count = 0;
    if (profile) wgnn_arena_free(&model->timing_text);
    for (size_t i = 1; !st && i < steps->path.count; i++) {
        wgnn_plan *plan = steps->path.at[i]->plan;
        if (plan) st = profile ? profile_plan(model, plan, err) : wgnn_plan_submit(plan, err);
    }
    if (!st) st = wgnn_device_wait(model->dev, err);
    if (st && profile) model->timings.count = 0;
    wgnn_device_leave(model->dev);
    return st;
}

wgnn_status wgnn_model_replay(wgnn_model *model, wgnn_error *err) { return repeat(model, false, err); }

wgnn_status wgnn_model_profile(wgnn_model *model, wgnn_error *err) { return repeat(model, true, err); }

const wgnn_timing *wgnn_model_timing(const wgnn_model *model, size_t index) {
    return model && index < model->timings.count ? &model->timings.at[index] : NULL;
}
