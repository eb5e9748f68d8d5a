// Making the steps that a run lacks. The model is traced from its start; the steps that have run already give their
// answers again, and each new one runs as soon as it is planned.
#include "model/model.h"
#include "ops/tracer.h"
#include <string.h>

typedef struct planner {
    wgnn_run *run;
    wgnn_trace trace;
    wgnn_tracer tracer;
    size_t position;            // On the path, of the step that the trace has reached.
    WGNN_LIST(wgnn_root) roots; // Of that step.
} planner;

static wgnn_status add_root(planner *p, wgnn_lazy *x, wgnn_buffer *buffer) {
    return WGNN_LIST_PUSH(p->roots, (wgnn_root){x, buffer}) ? WGNN_OK : wgnn_fail_memory(p->run->err);
}

static wgnn_status record_plan(planner *p, wgnn_step *step) {
    if (!p->roots.count) return WGNN_OK;
    step->lowered.probing = p->run->probing;
    WGNN_TRY(wgnn_plan_create(p->run->model->dev, &step->plan, p->run->err));
    WGNN_TRY(wgnn_lower(&p->trace, step->plan, p->roots.at, p->roots.count, &step->lowered));
    return wgnn_plan_finish(step->plan, p->run->err);
}

static wgnn_status add_step(planner *p, wgnn_step *step, wgnn_status st) {
    WGNN_TRY(wgnn_steps_add(p->run->steps, p->run->next, step, st, p->run->err));
    return wgnn_run_step(p->run, step);
}

// Whether computing x again in a later plan would repeat work.
static bool worth_keeping(const wgnn_lazy *x) {
    enum { LONG_CHAIN = 32 }; // Of views or constants, which cost a run nothing but which each plan has to lower.
    if (!wgnn_dtype_runs(x->type) || x->kind == WGNN_LAZY_EXPAND || x->kind == WGNN_LAZY_SEQUENCE) return false;
    if (x->height > LONG_CHAIN) return true;
    if (x->constant) return false;
    while (x->kind >= WGNN_LAZY_RESHAPE && x->kind <= WGNN_LAZY_EXPAND) x = x->arg[0];
    return x->kind != WGNN_LAZY_DEVICE;
}

static wgnn_status find_roots(planner *p, wgnn_lazy *asked) {
    p->roots.count = 0;
    WGNN_TRY(add_root(p, asked, NULL));
    if (p->trace.held && worth_keeping(p->trace.held)) WGNN_TRY(add_root(p, p->trace.held, NULL));
    // Those that an earlier question saw are on the device by now, or are never worth it.
    for (wgnn_lazy *x; (x = wgnn_tracer_take_pending(&p->tracer));) {
        const bool list = x->kind == WGNN_LAZY_SEQUENCE;
        if (list && !wgnn_trace_work(&p->trace, (int64_t)x->arg_count, WGNN_WORK_LIST)) return p->trace.status;
        for (size_t n = 0; n < (list ? x->arg_count : 1); n++) {
            wgnn_lazy *item = list ? x->arg[n] : x;
            if (item != asked && worth_keeping(item)) WGNN_TRY(add_root(p, item, NULL));
        }
    }
    return WGNN_OK;
}

static wgnn_status plan_question(planner *p, const wgnn_lazy *asked) {
    wgnn_step *step = wgnn_step_create(asked->input ? 0 : p->roots.count);
    if (!step) return wgnn_fail_memory(p->run->err);
    if (asked->input) {
        step->kind = WGNN_STEP_ASK_INPUT;
        step->input = asked->input - 1;
        return add_step(p, step, WGNN_OK);
    }
    step->kind = WGNN_STEP_ASK_DEVICE;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; !st && i < step->slot_count; i++) {
        const wgnn_lazy *x = p->roots.at[i].tensor;
        step->slots[i] = (wgnn_slot){x->type, x->shape};
        st = wgnn_slot_allocate(&step->slots[i], p->run->model->dev, "layer", x->layer, p->run->err);
        p->roots.at[i].buffer = step->slots[i].buffer;
    }
    return add_step(p, step, st ? st : record_plan(p, step));
}

static wgnn_status ask(void *context, wgnn_lazy *asked, const void **data) {
    planner *p = context;
    wgnn_run *run = p->run;
    if (!asked->input) WGNN_TRY(find_roots(p, asked));
    if (p->position == run->steps->path.count) WGNN_TRY(plan_question(p, asked));
    const wgnn_step *step = run->steps->path.at[p->position];
    if (step->slot_count != (asked->input ? 0 : p->roots.count))
        return wgnn_fail(run->err, WGNN_INTERNAL, "tracing the model again took another course");
    for (size_t i = 1; i < step->slot_count; i++) {
        wgnn_lazy *x = p->roots.at[i].tensor;
        x->kind = WGNN_LAZY_DEVICE;
        x->arg_count = x->height = 0;
        x->constant = false;
        x->buffer = step->slots[i].buffer;
    }
    *data = run->answers.at[p->position++];
    return WGNN_OK;
}

static wgnn_status place_output(planner *p, size_t index, wgnn_lazy *x, wgnn_slot *slot) {
    const wgnn_model *model = p->run->model;
    *slot = (wgnn_slot){x->type, x->shape};
    if (!x->count) return WGNN_OK;
    if (x->kind == WGNN_LAZY_HOST && !model->is_state[index]) {
        slot->data = wgnn_alloc((size_t)x->count, wgnn_dtype_size(x->type));
        if (!slot->data) return wgnn_fail_memory(p->run->err);
        memcpy(slot->data, x->data, (size_t)x->count * wgnn_dtype_size(x->type));
        return WGNN_OK;
    }
    WGNN_TRY(wgnn_slot_allocate(slot, model->dev, "output", model->network.outputs[index].name, p->run->err));
    return add_root(p, x, slot->buffer);
}

// A graph can list one large tensor any number of times. One that is too large by itself is refused later, by name.
static wgnn_status expect_outputs(const planner *p, wgnn_lazy *const *outputs) {
    const wgnn_model *model = p->run->model;
    uint64_t on_device = 0, on_host = 0;
    for (size_t i = 0; i < model->network.graph.out_count; i++) {
        const wgnn_lazy *x = outputs[i];
        const uint64_t bytes = (uint64_t)x->count * wgnn_dtype_size(x->type);
        const uint64_t stored = (uint64_t)x->count * wgnn_dtype_size(wgnn_dtype_storage(p->trace.caps, x->type));
        if (x->kind == WGNN_LAZY_HOST && !model->is_state[i]) {
            on_host += 2 * bytes; // The step keeps a copy.
        } else if (stored <= p->trace.caps->adapter.max_tensor_bytes) {
            on_device += stored;
            if (!model->is_state[i]) on_host += stored == bytes ? bytes : stored + bytes;
        }
    }
    const wgnn_status st = wgnn_buffers_expect(model->dev, on_device, on_host, p->run->err);
    if (st) wgnn_error_prefix(p->run->err, "the outputs");
    return st;
}

static wgnn_status plan_outputs(planner *p, wgnn_lazy **outputs) {
    WGNN_TRY(expect_outputs(p, outputs));
    wgnn_step *step = wgnn_step_create(p->tracer.network->graph.out_count);
    if (!step) return wgnn_fail_memory(p->run->err);
    step->kind = WGNN_STEP_FINISH;
    p->roots.count = 0;
    wgnn_status st = WGNN_OK;
    for (size_t i = 0; !st && i < step->slot_count; i++) st = place_output(p, i, outputs[i], &step->slots[i]);
    return add_step(p, step, st ? st : record_plan(p, step));
}

static wgnn_status trace(planner *p) {
    wgnn_trace *t = &p->trace;
    const wgnn_model *model = p->run->model;
    const wgnn_graph *graph = &model->network.graph;
    wgnn_tracer_begin(&p->tracer, t, &model->network, model->keep_f32);
    wgnn_lazy **in = wgnn_trace_list(t, (int64_t)(graph->in_count + graph->out_count));
    if (!in) return t->status;
    wgnn_lazy **out = in + graph->in_count;
    for (size_t i = 0; i < graph->in_count; i++) {
        const wgnn_slot *slot = &p->run->steps->path.at[0]->slots[i];
        if (slot->type) in[i] = wgnn_lazy_device(t, slot->type, &slot->shape, slot->buffer);
        if (in[i] && p->run->given[i]) in[i]->input = (uint32_t)i + 1;
    }
    wgnn_tracer_bind(&p->tracer, graph, in);
    wgnn_tracer_graph(&p->tracer, graph, out);
    for (size_t i = 0; i < graph->out_count; i++) wgnn_lazy_need_tensor(out[i]);
    // A loop that never ran cannot tell the type of what it collects.
    for (size_t i = 0; i < graph->out_count; i++)
        if (!out[i]->count && model->network.outputs[i].type)
            out[i] = wgnn_lazy_cast(out[i], model->network.outputs[i].type);
    if (t->status == WGNN_INVALID) wgnn_run_blame_inputs(p->run);
    return t->status ? t->status : plan_outputs(p, out);
}

wgnn_status wgnn_run_plan(wgnn_run *run) {
    planner p = {.run = run, .position = 1};
    p.trace = (wgnn_trace){.err = run->err,
                           .caps = wgnn_device_caps(run->model->dev),
                           .precision = run->precision,
                           .rewrites = run->model->rewrites,
                           .read_back = ask,
                           .context = &p};
    const wgnn_status st = trace(&p);
    wgnn_arena_free(&p.trace.arena);
    wgnn_free(p.roots.at);
    return st;
}
