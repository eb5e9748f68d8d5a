// The public calls that run a model.
#include "api/objects.h"
#include "model/model.h"
#include <math.h>

static void destroy(wgnn_run *run) {
    for (size_t i = 0; run->outputs && i < run->output_count; i++) wgnn_buffer_release(run->outputs[i].view.buffer);
    wgnn_execution_free(run->execution);
    wgnn_arrays_free(run->arrays);
    wgnn_free(run->outputs);
    wgnn_free(run);
}

static wgnn_status start(wgnn_run *run, const wgnn_run_desc *desc) {
    wgnn_model *model = run->model;
    wgnn_run_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, &run->error));
    wgnn_model_forget_last_run(model); // So that this one can have its buffers.
    wgnn_execution *e = run->execution = wgnn_execution_create(
        &(wgnn_execution){.model = model, .precision = model->precision, .paced = d.cancellable, .err = &run->error});
    if (!e) return wgnn_fail_memory(&run->error);
    WGNN_TRY(wgnn_execution_request_outputs(e, &d));
    run->output_count = e->array_count;
    run->outputs = wgnn_alloc(run->output_count, sizeof *run->outputs);
    if (!run->outputs) return wgnn_fail_memory(&run->error);
    WGNN_TRY(wgnn_execution_take_inputs(e, &d));
    run->error.status = WGNN_OK;
    return wgnn_runs_add(run);
}

wgnn_status wgnn_model_submit(wgnn_model *model, const wgnn_run_desc *desc, wgnn_run **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the run: out is NULL");
    *out = NULL;
    WGNN_TRY(wgnn_model_enter(model, err));
    wgnn_run *run = wgnn_alloc(1, sizeof *run);
    if (run) run->model = model;
    const wgnn_status st = run ? start(run, desc) : wgnn_fail_memory(err);
    if (!st) {
        model->references++;
        *out = run;
    } else if (run) {
        if (err) *err = run->error;
        destroy(run);
        wgnn_segments_trim(model);
    }
    wgnn_device_leave(model->dev);
    return st;
}

static wgnn_status enter(const wgnn_run *run, wgnn_error *err) {
    return run ? wgnn_model_enter(run->model, err) : wgnn_fail(err, WGNN_INVALID, "the run is NULL");
}

static wgnn_status outcome(const wgnn_run *run, wgnn_error *err) {
    if (run->error.status && err) *err = run->error;
    return run->error.status;
}

wgnn_status wgnn_run_poll(wgnn_run *run, double seconds, uint32_t *ended, wgnn_error *err) {
    if (!ended) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to say whether the run has ended");
    const double start = wgnn_seconds();
    for (*ended = 0;;) {
        WGNN_TRY(enter(run, err));
        wgnn_device *dev = run->model->dev;
        if (run->execution) wgnn_runs_poll(dev);
        *ended = !run->execution;
        const uint64_t latest = wgnn_device_latest(dev);
        const double now = wgnn_seconds();
        if (latest != run->seen_submission) { // A loop makes many short waits, not one long one.
            run->seen_submission = latest;
            run->seen_at = now;
        }
        const double idle = now - run->seen_at;
        wgnn_device_leave(dev);
        if (*ended) return outcome(run, err);
        if (!(now - start < seconds)) return WGNN_OK;
        wgnn_device_pause(dev, idle);
    }
}

wgnn_status wgnn_run_wait(wgnn_run *run, wgnn_error *err) { return wgnn_run_poll(run, INFINITY, &(uint32_t){0}, err); }

wgnn_status wgnn_run_arrays(wgnn_run *run, wgnn_arrays **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the outputs: the argument is NULL");
    *out = NULL;
    WGNN_TRY(wgnn_run_wait(run, err));
    WGNN_TRY(enter(run, err));
    *out = run->arrays;
    run->arrays = NULL;
    wgnn_device_leave(run->model->dev);
    return *out ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "the run's arrays have been handed over already");
}

static wgnn_status wrap_output(wgnn_run *run, size_t index, wgnn_tensor **out, wgnn_error *err) {
    if (index >= run->output_count)
        return wgnn_fail(err, WGNN_INVALID, "the run has %zu outputs, so none at %zu", run->output_count, index);
    if (run->execution && !wgnn_run_has_outputs(run)) wgnn_runs_settle(run);
    if (run->execution) wgnn_run_keep_outputs(run);
    const wgnn_run_tensor_view *kept = &run->outputs[index];
    // A failure could not spoil a cache without spoiling the past, and a state is copied, which cannot be repeated.
    if (run->execution && (kept->room || kept->is_state)) wgnn_runs_settle(run);
    WGNN_TRY(outcome(run, err));
    if (!kept->view.type) return wgnn_fail(err, WGNN_INVALID, "output %zu was not asked to stay on the device", index);
    WGNN_TRY(wgnn_tensor_wrap(run->model->dev, &kept->view, kept->borrowed, out, err));
    (*out)->axis = kept->room ? kept->axis : 0;
    (*out)->room = kept->room;
    (*out)->desc.layout = kept->room ? WGNN_LAYOUT_NCHW : (*out)->desc.layout;
    if (!kept->is_state || kept->room || !(*out)->bytes) return WGNN_OK;
    const wgnn_status st =
        wgnn_tensor_detach(*out, err); // The application may write it, and the model goes on with its own.
    if (st) wgnn_tensor_free(*out);
    if (st) *out = NULL;
    return st;
}

wgnn_status wgnn_run_tensor(wgnn_run *run, size_t index, wgnn_tensor **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the tensor: out is NULL");
    *out = NULL;
    WGNN_TRY(enter(run, err));
    const wgnn_status st = wrap_output(run, index, out, err);
    wgnn_device_leave(run->model->dev);
    return st;
}

void wgnn_run_cancel(wgnn_run *run) {
    if (enter(run, NULL)) return;
    if (run->execution) wgnn_runs_cancel(run);
    wgnn_device_leave(run->model->dev);
}

static bool leaves_anything(const wgnn_execution *e) {
    for (size_t i = 0; i < e->graph->out_count; i++)
        if (e->requests[i].place == WGNN_ON_DEVICE) return true;
    return false;
}

void wgnn_run_free(wgnn_run *run) {
    if (enter(run, NULL)) return;
    wgnn_model *model = run->model;
    if (run->execution) (leaves_anything(run->execution) ? wgnn_runs_settle : wgnn_runs_cancel)(run);
    destroy(run);
    wgnn_device_leave(model->dev);
    wgnn_model_free(model);
}

wgnn_status wgnn_model_run(wgnn_model *model, const wgnn_array *inputs, size_t input_count, wgnn_arrays **outputs,
                           wgnn_error *err) {
    if (!outputs) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the outputs: the argument is NULL");
    *outputs = NULL;
    wgnn_run *run = NULL;
    WGNN_TRY(wgnn_model_submit(model, WGNN_RUN_DESC(.arrays = inputs, .array_count = input_count), &run, err));
    const wgnn_status st = wgnn_run_arrays(run, outputs, err);
    wgnn_run_free(run);
    return st;
}
