#include "model/model.h"
#include <assert.h>
#include <math.h>

typedef struct queue {
    wgnn_device *dev;
    wgnn_run *first;
    wgnn_model *models;
    bool busy; // A run is being advanced, and what that calls must not settle any.
} queue;

static void release(void *state) {
    assert(!((queue *)state)->first && !((queue *)state)->models);
    (void)state;
}

static void reclaim(void *state) {
    queue *q = state;
    for (wgnn_model *model = q->models; model; model = model->next) wgnn_model_forget_last_run(model);
    if (q->dev) wgnn_segments_evict(NULL, q->dev);
}

static bool reads(const wgnn_execution *e, const wgnn_buffer *buffer) {
    for (size_t i = 0; i < e->input_count; i++)
        if (wgnn_buffer_same(e->slots.at[i].buffer, buffer)) return true;
    return false;
}

static bool writes(const wgnn_execution *e, const wgnn_buffer *buffer) {
    for (size_t i = 0; i < e->graph->out_count; i++) {
        const wgnn_slot *output = wgnn_execution_output(e, i);
        const wgnn_request *request = &e->requests[i];
        if (wgnn_buffer_same(output ? output->buffer : request->target.buffer, buffer) ||
            wgnn_buffer_same(request->tensor.buffer, buffer))
            return true;
    }
    return false;
}

static bool depends_on(const wgnn_run *later, const wgnn_run *earlier) {
    const wgnn_execution *e = later->execution;
    for (size_t i = 0; i < e->input_count; i++) {
        const bool is_state = e->slots.at[i].type && e->slots.at[i].origin == WGNN_SLOT_COMPUTED;
        if (is_state && later->model == earlier->model) return true;
        if (e->slots.at[i].buffer && writes(earlier->execution, e->slots.at[i].buffer)) return true;
    }
    return false;
}

bool wgnn_run_has_outputs(const wgnn_run *run) {
    const wgnn_execution *e = run->execution;
    return !run->error.status && !run->doomed && !e->data_dependent && e->stage != WGNN_SENDING &&
           wgnn_execution_output(e, 0);
}

static bool is_final(const wgnn_run *run) { return wgnn_run_has_outputs(run) && !run->tentative; }

// With no buffer, any of the application's tensors may be written.
static void note_write(wgnn_execution *e, const wgnn_buffer *buffer) {
    if (e && e->shares_tensors) e->outdated |= !buffer || reads(e, buffer) || writes(e, buffer);
}

static void settle_for(void *state, const wgnn_buffer *buffer, wgnn_use use) {
    queue *q = state;
    wgnn_run *last = NULL;
    if (q->busy) return;
    for (wgnn_run *run = q->first; run; run = run->next) {
        const wgnn_execution *e = run->execution;
        if (use != WGNN_USE_DOWNLOAD && is_final(run) && !(use == WGNN_USE_READ && run->fallible)) continue;
        if (!buffer || writes(e, buffer) || (use == WGNN_USE_WRITE && reads(e, buffer))) last = run;
    }
    if (last) wgnn_runs_settle(last);
    if (use != WGNN_USE_WRITE) return;
    for (wgnn_run *run = q->first; run; run = run->next) note_write(run->execution, buffer);
    for (wgnn_model *model = q->models; model; model = model->next) note_write(model->last_run, buffer);
}

static queue *queue_of(wgnn_device *dev) {
    static const wgnn_attachment kind = {sizeof(queue), release, reclaim, settle_for};
    return wgnn_device_attachment(dev, &kind);
}

wgnn_status wgnn_runs_add_model(wgnn_model *model, wgnn_error *err) {
    queue *q = queue_of(model->dev);
    if (!q) return wgnn_fail_memory(err);
    q->dev = model->dev;
    model->next = q->models;
    q->models = model;
    return WGNN_OK;
}

void wgnn_runs_remove_model(wgnn_model *model) {
    wgnn_model **link = &queue_of(model->dev)->models;
    while (*link != model) link = &(*link)->next;
    *link = model->next;
}

static bool has_ended(const wgnn_run *run) { return run->error.status || run->execution->stage == WGNN_FINISHED; }

static void advance(queue *q, wgnn_run *run, double seconds) {
    if (has_ended(run) || run->doomed) return;
    q->busy = true;
    run->error.status = wgnn_execution_advance(run->execution, seconds);
    run->tentative |= run->execution->may_overflow;
    run->fallible |= run->execution->may_fail;
    q->busy = false;
}

wgnn_status wgnn_runs_add(wgnn_run *run) {
    queue *q = queue_of(run->model->dev);
    wgnn_run **link = &q->first;
    for (; *link; link = &(*link)->next) {
        run->tentative |= (*link)->tentative;
        run->fallible |= (*link)->fallible;
    }
    advance(q, run, 0);
    // A failure that comes from the GPU's results has to wait for its turn, as the inputs may have been wrong.
    const wgnn_execution *e = run->execution;
    if (run->error.status && !e->data_dependent && !wgnn_execution_output(e, 0)) return run->error.status;
    *link = run;
    return WGNN_OK;
}

void wgnn_run_keep_outputs(wgnn_run *run) {
    const wgnn_execution *e = run->execution;
    for (size_t i = 0; i < e->graph->out_count; i++) {
        const wgnn_request *request = &e->requests[i];
        if (!request->exported) continue;
        wgnn_run_tensor_view *kept = &run->outputs[request->position - 1];
        if (kept->view.type) continue;
        kept->borrowed = request->tensor.buffer;
        kept->is_state = request->feeds && !kept->borrowed;
        const wgnn_slot *output = wgnn_execution_output(e, i);
        kept->view = kept->borrowed ? request->tensor : wgnn_slot_view(output);
        kept->axis = output->axis;
        kept->room = kept->borrowed ? 0 : output->room;
        if (kept->view.buffer) wgnn_buffer_retain(kept->view.buffer);
    }
}

static wgnn_slot state_after(const wgnn_run *run, size_t input) {
    wgnn_slot state = wgnn_slot_retain(wgnn_execution_output(run->execution, run->model->states[input].output - 1));
    state.data = NULL;
    state.key = NULL;
    state.variable = false;
    state.origin = WGNN_SLOT_COMPUTED;
    return state;
}

static void succeed(wgnn_run *run) {
    wgnn_model *model = run->model;
    wgnn_execution *e = run->execution;
    for (size_t i = 0; i < e->input_count; i++) {
        if (!model->states[i].output) continue;
        wgnn_slot_release(&model->states[i].value);
        model->states[i].value = state_after(run, i);
    }
    wgnn_run_keep_outputs(run);
    run->arrays = e->arrays;
    e->arrays = NULL;
    wgnn_model_forget_last_run(model);
    model->last_run = e;
}

static void fail(wgnn_run *run) {
    for (wgnn_run *later = run->next; later; later = later->next) later->doomed |= depends_on(later, run);
    for (size_t i = 0; i < run->output_count; i++) {
        // An output that is a state handed on unchanged is still the model's.
        const wgnn_run_tensor_view *kept = &run->outputs[i];
        if (kept->view.buffer && !kept->borrowed && !reads(run->execution, kept->view.buffer))
            wgnn_buffer_spoil(kept->view.buffer, true);
    }
    wgnn_execution_free(run->execution);
}

static void retire(queue *q, wgnn_run *run) {
    (run->error.status ? fail : succeed)(run);
    run->execution = NULL;
    wgnn_run **link = &q->first;
    while (*link != run) link = &(*link)->next;
    *link = run->next;
    wgnn_segments_trim(run->model);
}

static void repeat(queue *q, wgnn_run *run) {
    wgnn_execution *e = run->execution;
    for (wgnn_run *later = run->next; later; later = later->next) later->stale |= depends_on(later, run);
    q->busy = true;
    wgnn_status st = WGNN_OK;
    if (!run->stale) st = wgnn_promote(&run->model->promotions, e->overflowed, run->promotions++, &run->error);
    if (!st) st = wgnn_execution_rewind(e);
    q->busy = false;
    e->overflowed = NULL;
    run->error.status = st;
    run->stale = false;
}

// Takes the oldest run as far as it goes. True if that settles it.
static bool settle_first(queue *q, double seconds) {
    wgnn_run *run = q->first;
    for (;;) {
        if (run->doomed) {
            wgnn_error_set(&run->error, WGNN_INVALID, "its state or an input comes from an earlier run that failed");
            break;
        }
        if (!run->stale) advance(q, run, seconds);
        if (!run->stale && !has_ended(run)) return false;
        if (!run->stale && !run->execution->overflowed) break;
        repeat(q, run);
    }
    retire(q, run);
    return true;
}

void wgnn_runs_poll(wgnn_device *dev) {
    queue *q = queue_of(dev);
    while (q->first && settle_first(q, 0)) continue;
    // Those that only have their outputs left to read cannot end before the first does.
    for (wgnn_run *run = q->first ? q->first->next : NULL; run; run = run->next)
        if (!run->stale && !wgnn_run_has_outputs(run)) advance(q, run, 0);
}

void wgnn_runs_settle(wgnn_run *run) {
    queue *q = queue_of(run->model->dev);
    while (run->execution) settle_first(q, INFINITY);
}

void wgnn_runs_cancel(wgnn_run *run) {
    wgnn_error_set(&run->error, WGNN_CANCELLED, "the run was cancelled");
    retire(queue_of(run->model->dev), run);
}

wgnn_status wgnn_runs_prepare_input(wgnn_model *model, const wgnn_buffer *buffer, bool in_place, wgnn_error *err) {
    wgnn_run *last = NULL;
    for (wgnn_run *run = queue_of(model->dev)->first; run; run = run->next)
        if ((!in_place || !wgnn_run_has_outputs(run)) && writes(run->execution, buffer)) last = run;
    if (last) wgnn_runs_settle(last);
    return wgnn_buffer_check_unspoiled(buffer, err);
}

wgnn_slot wgnn_runs_latest_state(wgnn_model *model, size_t input) {
    if (!model->states[input].output) return (wgnn_slot){0};
    wgnn_run *last = NULL;
    for (wgnn_run *run = queue_of(model->dev)->first; run; run = run->next)
        if (run->model == model) last = run;
    if (last && wgnn_run_has_outputs(last)) return state_after(last, input);
    if (last) wgnn_runs_settle(last);
    return wgnn_slot_retain(&model->states[input].value);
}
