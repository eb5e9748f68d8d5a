// Planning the segments that an execution lacks.
//
// The graph is always traced from its start. Whenever an operator needs the values of a tensor, the trace has reached
// the end of a segment. If the execution has been through that one, it has the answer already. Otherwise the segment is
// lowered, with that tensor and all that later nodes will read as its roots, and is run there and then. Either way the
// roots turn into device tensors, and tracing goes on.
#include "graph/decoding.h"
#include "model/model.h"
#include "ops/symbolic.h"
#include <assert.h>
#include <math.h>
#include <string.h>

typedef struct planner {
    wgnn_execution *e;
    wgnn_trace trace;
    wgnn_tracer tracer;
    size_t position;                // On the path, of the segment that the trace has reached.
    WGNN_LIST(wgnn_lazy *) results; // Of that segment,
    WGNN_LIST(wgnn_root) roots;     // and those among them that its plan computes.
    wgnn_symbol n;
    wgnn_lazy *parameters;
    bool planned; // Up to the end.
    double started, seconds;
    bool suspended; // It has given up the trace rather than wait any longer for the GPU.
} planner;

static wgnn_status add_result(planner *p, wgnn_lazy *x) {
    return WGNN_LIST_PUSH(p->results, x) ? WGNN_OK : wgnn_fail_memory(p->e->err);
}

// Between segments a tensor stays in a type that kernels keep, and one that cannot overflow.
static wgnn_dtype inner_type(const planner *p, wgnn_dtype type) {
    return type == WGNN_F16 ? WGNN_F32 : wgnn_dtype_storage(p->trace.caps, type);
}

typedef struct result_form {
    bool for_host; // Stored as the host has it.
    bool may_alias;
} result_form;

// An output that grows with n gets the room that it has at the end of the range.
static wgnn_status place_variable(planner *p, const wgnn_lazy *x, size_t index, wgnn_slot *slot) {
    const uint32_t axes = wgnn_variable_axes(x);
    if (!axes) return WGNN_OK;
    while (!(axes >> slot->axis & 1)) slot->axis++;
    slot->room = x->shape.dim[slot->axis];
    slot->variable = true;
    const bool copyable =
        wgnn_dtype_storage(p->trace.caps, x->type) == x->type || p->e->requests[index].place == WGNN_TO_HOST;
    const bool in_step = slot->room - x->symbolic->least.dim[slot->axis] == p->e->range.most - p->e->range.least;
    if (axes == 1U << slot->axis && in_step && copyable && x->kind != WGNN_LAZY_HOST) return WGNN_OK;
    return wgnn_fail(p->e->err, WGNN_UNSUPPORTED, "an output does not grow as the cache does");
}

// Lets an output that appends to a cache have the cache's memory, if no other output has.
static void place_in_cache(planner *p, wgnn_segment *s, size_t index, wgnn_root *root) {
    wgnn_lazy *append = wgnn_lazy_append_in_place(root->tensor);
    if (!append) return;
    const size_t input = append->arg[0]->slot;
    const wgnn_slot *cache = &p->e->slots.at[input];
    wgnn_slot *slot = &s->results[index].slot;
    if (cache->room ? !slot->room || slot->axis != cache->axis : p->e->model->roles[input].present != index + 1) return;
    for (size_t i = 0; i < index; i++)
        if (s->results[i].alias == input + 1) return;
    slot->room = cache->room;
    s->results[index].alias = input + 1;
    *root = (wgnn_root){.tensor = append, .slot = input, .stored = slot->stored, .in_place = true};
}

// Whether an output is a state that has kept its capacity, so that the next run may write it in place.
static bool stays_fixed(const planner *p, size_t index, const wgnn_slot *slot) {
    const wgnn_execution *e = p->e;
    const size_t feeds = e->loop ? 0 : e->requests[index].feeds;
    return feeds && e->model->roles && e->model->roles[feeds - 1].present == index + 1 && !slot->room &&
           !e->requests[index].exported && wgnn_shape_equal(&slot->shape, &e->slots.at[feeds - 1].shape) &&
           wgnn_dtype_storage(p->trace.caps, slot->type) == slot->type;
}

static wgnn_status place_result(planner *p, wgnn_segment *s, size_t index, result_form form) {
    wgnn_lazy *x = p->results.at[index];
    wgnn_result *result = &s->results[index];
    if (!x) return WGNN_OK;
    const bool known = wgnn_lazy_is_readable(x);
    wgnn_slot *slot = &result->slot;
    *slot = (wgnn_slot){.type = x->type, .stored = form.for_host ? x->type : inner_type(p, x->type), .shape = x->shape};
    result->name = s->kind == WGNN_SEGMENT_FINISH ? p->e->graph->out[index]->name : x->layer;
    WGNN_TRY(place_variable(p, x, index, slot));
    if (known && (form.for_host || s->kind != WGNN_SEGMENT_FINISH)) {
        slot->stored = x->type;
        slot->origin = WGNN_SLOT_CONSTANT;
        slot->key = x->key;
        slot->data = x->key ? x->data : wgnn_arena_copy(&s->arena, x->data, (size_t)wgnn_slot_bytes(slot));
        return slot->data ? WGNN_OK : wgnn_fail_memory(p->e->err);
    }
    if (!x->count) return WGNN_OK;
    if (form.may_alias && x->kind == WGNN_LAZY_DEVICE && x->stored == slot->stored) {
        result->alias = x->slot + 1;
        return WGNN_OK;
    }
    const wgnn_status st =
        wgnn_check_tensor_size(p->trace.caps, wgnn_dtype_storage(p->trace.caps, slot->stored), &x->shape, p->e->err);
    if (st) wgnn_error_prefix(p->e->err, "%s '%s'", s->kind == WGNN_SEGMENT_FINISH ? "output" : "layer", result->name);
    WGNN_TRY(st);
    wgnn_root root = {.tensor = x, .slot = p->e->slots.count + index, .stored = slot->stored};
    if (s->kind == WGNN_SEGMENT_FINISH) {
        place_in_cache(p, s, index, &root);
        slot->in_place = stays_fixed(p, index, slot);
    }
    return WGNN_LIST_PUSH(p->roots, root) ? WGNN_OK : wgnn_fail_memory(p->e->err);
}

static result_form form_of(const planner *p, const wgnn_segment *s, size_t index) {
    if (s->kind != WGNN_SEGMENT_FINISH) return (result_form){.for_host = index == 0, .may_alias = true};
    const wgnn_request *request = &p->e->requests[index];
    const wgnn_lazy *x = p->results.at[index];
    // The application may overwrite a tensor that it gave, so a state must not be that one.
    return (result_form){.for_host = !p->e->loop || index == 0,
                         .may_alias = x && (request->feeds ? !x->input : x->kind == WGNN_LAZY_DEVICE && x->in_place)};
}

static wgnn_status build(planner *p, wgnn_segment *s) {
    wgnn_execution *e = p->e;
    p->roots.count = 0;
    for (size_t i = 0; i < s->result_count; i++) WGNN_TRY(place_result(p, s, i, form_of(p, s, i)));
    if (!p->roots.count) return WGNN_OK;
    s->lowered.probing = e->probing;
    s->lowered.describing = e->describing;
    WGNN_TRY(wgnn_plan_create(e->model->dev, &s->plan, e->err));
    WGNN_TRY(wgnn_lower(&p->trace, s->plan, p->roots.at, p->roots.count, &s->lowered));
    WGNN_TRY(wgnn_plan_finish(s->plan, e->err));
    s->may_overflow = wgnn_plan_may_overflow(s->plan);
    return WGNN_OK;
}

// Enters the next segment, which is like `draft` and has p->results.
static wgnn_status add_segment(planner *p, const wgnn_segment *draft) {
    wgnn_execution *e = p->e;
    wgnn_segment *s = wgnn_segment_find(e->model, e->next);
    if (s) return wgnn_execution_enter(e, s);
    s = wgnn_segment_create(e->model, e->next, p->results.count);
    if (!s) return wgnn_fail_memory(e->err);
    s->kind = draft->kind;
    s->input = draft->input;
    s->loop = draft->loop;
    s->loop.captures = (const wgnn_value **)wgnn_arena_copy(&s->arena, (const void *)draft->loop.captures,
                                                            draft->loop.captured * sizeof *s->loop.captures);
    WGNN_TRY(wgnn_segment_publish(s, s->loop.captures ? build(p, s) : wgnn_fail_memory(e->err), e->err));
    p->planned = draft->kind == WGNN_SEGMENT_FINISH;
    return wgnn_execution_enter(e, s);
}

// Whether computing x again in a later plan would repeat work.
static bool worth_keeping(const wgnn_lazy *x) {
    enum { LONG_CHAIN = 32 }; // Of views or constants, which cost a run nothing but which each plan has to lower.
    if (x->kind == WGNN_LAZY_EXPAND || x->kind == WGNN_LAZY_SEQUENCE) return false;
    if (x->height > LONG_CHAIN) return true;
    if (x->constant) return false;
    while (x->kind >= WGNN_LAZY_RESHAPE && x->kind <= WGNN_LAZY_EXPAND) x = x->arg[0];
    return x->kind != WGNN_LAZY_DEVICE;
}

// Adds what later nodes will read. Those that an earlier readback saw are on the device by now, or are never worth it.
static wgnn_status add_live_tensors(planner *p) {
    const wgnn_lazy *read = p->results.at[0];
    if (p->trace.held && worth_keeping(p->trace.held)) WGNN_TRY(add_result(p, p->trace.held));
    for (wgnn_lazy *x; (x = wgnn_tracer_take_pending(&p->tracer));) {
        const bool list = x->kind == WGNN_LAZY_SEQUENCE;
        if (list && !wgnn_trace_work(&p->trace, (int64_t)x->arg_count, WGNN_WORK_LIST)) return p->trace.status;
        for (size_t n = 0; n < (list ? x->arg_count : 1); n++) {
            wgnn_lazy *item = list ? x->arg[n] : x;
            if (item != read && worth_keeping(item)) WGNN_TRY(add_result(p, item));
        }
    }
    return WGNN_OK;
}

static void move_to_slot(wgnn_lazy *x, const wgnn_execution *e, size_t slot) {
    x->kind = WGNN_LAZY_DEVICE;
    x->arg_count = x->height = 0;
    x->constant = false;
    x->buffer = NULL;
    x->slot = slot;
    x->stored = e->slots.at[slot].stored;
}

// The valid part of an input that has room.
static wgnn_lazy *without_room(planner *p, wgnn_lazy *whole, const wgnn_slot *slot) {
    const wgnn_range *range = &p->e->range;
    const int64_t length = slot->shape.dim[slot->axis];
    whole->input = false;
    if (!range->n || !slot->variable) return wgnn_lazy_slice(whole, slot->axis, 0, length, 1);
    whole->in_place = wgnn_dtype_storage(p->trace.caps, slot->type) == slot->type;
    wgnn_symbolic s = {.least = slot->shape, .cache = whole};
    s.least.dim[slot->axis] += range->least - range->n;
    whole->is_value = true;
    return wgnn_symbolic_mark(wgnn_lazy_slice(whole, slot->axis, 0, length + range->most - range->n, 1), s);
}

// An input whose one number is variable.
static wgnn_lazy *count_of(planner *p, const wgnn_slot *slot) {
    const int64_t more = wgnn_element_int(slot->data, slot->type, 0) - p->e->range.n;
    wgnn_lazy *at[WGNN_ENDS];
    for (int end = 0; end < WGNN_ENDS; end++)
        at[end] =
            wgnn_lazy_reshape(wgnn_lazy_scalar(&p->trace, slot->type, (double)(p->n.at[end] + more)), &slot->shape);
    return wgnn_symbolic_linear(&p->n, at[WGNN_LEAST], at[WGNN_MOST]);
}

static wgnn_lazy *tensor_of(planner *p, size_t index) {
    const wgnn_slot *slot = &p->e->slots.at[index];
    if (!slot->type) return NULL;
    if (p->e->range.n && slot->variable && !slot->room) return count_of(p, slot);
    const bool known = slot->origin == WGNN_SLOT_CONSTANT;
    const wgnn_shape whole = wgnn_slot_whole_shape(slot);
    wgnn_lazy *x = known ? wgnn_lazy_host(&p->trace, slot->type, &whole, slot->data)
                         : wgnn_lazy_device(&p->trace, slot->type, &whole, NULL);
    if (p->trace.status) return x;
    if (known) x->key = slot->key;
    if (x->kind == WGNN_LAZY_DEVICE) {
        move_to_slot(x, p->e, index);
        x->input = slot->origin == WGNN_SLOT_GIVEN;
        x->in_place = slot->in_place;
    }
    return slot->room ? without_room(p, x, slot) : x;
}

// Takes the trace past the end of a segment. The results from `first_live` on become device tensors.
static wgnn_status pass(planner *p, const wgnn_segment *draft, size_t first_live, const wgnn_path_entry **out) {
    wgnn_execution *e = p->e;
    if (p->position == e->path.count) {
        WGNN_TRY(add_segment(p, draft));
        // Giving up means tracing again later, so the wait may be as long as tracing has been.
        WGNN_TRY(wgnn_execution_complete(e, fmax(p->seconds, 0.05 + wgnn_seconds() - p->started)));
        p->suspended = e->stage != WGNN_BETWEEN_SEGMENTS;
        if (p->suspended) return wgnn_fail(e->err, WGNN_INTERNAL, "planning is suspended");
    }
    const wgnn_path_entry *entry = *out = &e->path.at[p->position++];
    if (entry->segment->kind != draft->kind || entry->segment->result_count != p->results.count)
        return wgnn_fail(e->err, WGNN_INTERNAL, "tracing the model again took another course");
    for (size_t i = first_live; i < p->results.count; i++) move_to_slot(p->results.at[i], e, entry->first_result + i);
    return WGNN_OK;
}

static wgnn_status read_back(void *context, wgnn_lazy *x, const void **data) {
    planner *p = context;
    wgnn_segment draft = {.kind = WGNN_SEGMENT_READ_INPUT, .input = x->slot};
    const wgnn_path_entry *entry = NULL;
    p->results.count = 0;
    if (!x->input && p->e->range.n)
        return wgnn_fail(p->e->err, WGNN_UNSUPPORTED, "a size depends on the GPU's results");
    if (!x->input) {
        draft = (wgnn_segment){.kind = WGNN_SEGMENT_READBACK};
        WGNN_TRY(add_result(p, x));
        WGNN_TRY(add_live_tensors(p));
    }
    WGNN_TRY(pass(p, &draft, 1, &entry));
    *data = entry->answer;
    x->input = false;
    return WGNN_OK;
}

static wgnn_status run_loop(void *context, const wgnn_loop *loop, wgnn_lazy *const *in, wgnn_lazy **out) {
    planner *p = context;
    const size_t arguments = 1 + loop->carried + loop->captured;
    const wgnn_path_entry *entry = NULL;
    p->results.count = 0;
    for (size_t i = 0; i < arguments; i++) WGNN_TRY(add_result(p, in[i]));
    WGNN_TRY(add_live_tensors(p));
    WGNN_TRY(pass(p, &(wgnn_segment){.kind = WGNN_SEGMENT_LOOP, .loop = *loop}, arguments, &entry));
    for (size_t i = 0; i < loop->carried + loop->scanned; i++)
        out[i] = tensor_of(p, entry->first_result + p->results.count + i);
    return p->trace.status;
}

// A graph can list one large tensor any number of times. One that is too large by itself is refused later, by name.
static wgnn_status expect_outputs(const planner *p) {
    uint64_t on_device = 0, on_host = 0;
    for (size_t i = 0; i < p->results.count; i++) {
        const wgnn_lazy *x = p->results.at[i];
        const uint64_t bytes = x ? (uint64_t)x->count * wgnn_dtype_size(x->type) : 0;
        const bool read = p->e->requests[i].place == WGNN_TO_HOST, known = x && x->kind == WGNN_LAZY_HOST;
        if (!known && bytes > p->trace.caps->adapter.max_tensor_bytes) continue;
        on_host += bytes * (read + known); // The segment keeps a copy of what is known.
        on_device += known && read ? 0 : bytes;
    }
    const wgnn_status st = wgnn_buffers_expect(p->e->model->dev, on_device, on_host, p->e->err);
    if (st) wgnn_error_prefix(p->e->err, "the outputs");
    return st;
}

// Where a merged decoder does not compute its cross-attention cache again, it gives a constant with no batch. In any
// other model, a constant that differs from the state on its first axis alone has emptied it.
static bool is_placeholder(const planner *p, const wgnn_lazy *x, const wgnn_slot *state) {
    if (!x->key || x->shape.rank < 3 || x->shape.dim[0] != 0) return false;
    const wgnn_network *net = &p->e->model->network;
    wgnn_shape emptied = state->shape;
    emptied.dim[0] = 0;
    if (state->room) emptied.dim[state->axis] = x->shape.dim[state->axis]; // The plan is for other lengths too.
    return !wgnn_shape_equal(&emptied, &x->shape) || wgnn_network_input(net, "use_cache_branch") < net->graph.in_count;
}

static wgnn_lazy *draw_tokens(planner *p, wgnn_lazy *logits) {
    if (wgnn_variable_axes(logits) || !logits->count)
        return wgnn_trace_fail(&p->trace, WGNN_INVALID, "there is no last position in logits of the shape %s",
                               wgnn_shape_text(&logits->shape).text);
    if (logits->shape.rank == 3) logits = wgnn_lazy_squeeze(wgnn_lazy_last(logits, 1), 1);
    wgnn_lazy *tokens = wgnn_lazy_sample(logits, wgnn_lazy_slice(p->parameters, 0, 0, WGNN_SAMPLE_SETTINGS, 1));
    tokens->layer = "sampling";
    return tokens;
}

static wgnn_lazy *finish_output(planner *p, size_t index, wgnn_lazy *x, wgnn_lazy *const *in) {
    const wgnn_execution *e = p->e;
    const size_t feeds = e->requests[index].feeds;
    if (!wgnn_lazy_need_tensor(x)) return x;
    if (e->loop && index == 0 && x->count != 1)
        return wgnn_trace_fail(&p->trace, WGNN_INVALID, "the condition of '%s' has the shape %s",
                               e->loop->loop.node->name, wgnn_shape_text(&x->shape).text);
    if (e->loop) return x;
    if (e->requests[index].sampled) return draw_tokens(p, x);
    if (feeds && in[feeds - 1] && is_placeholder(p, x, &e->slots.at[feeds - 1])) return in[feeds - 1];
    // A loop that never ran cannot tell the type of what it collects.
    const wgnn_dtype declared = e->model->network.outputs[index].type;
    return !x->count && declared ? wgnn_lazy_cast(x, declared) : x;
}

static wgnn_status trace(planner *p) {
    wgnn_trace *t = &p->trace;
    const wgnn_execution *e = p->e;
    const wgnn_graph *graph = e->graph;
    wgnn_tracer_begin(&p->tracer, t, &e->model->network, e->model->keep_f32);
    p->tracer.run_loop = e->probing ? NULL : run_loop; // A check compares every iteration.
    wgnn_lazy **in = wgnn_trace_list(t, (int64_t)(e->input_count + graph->out_count));
    bool *wanted = wgnn_trace_alloc(t, (int64_t)graph->out_count, sizeof *wanted), all = true;
    if (!in || !wanted) return t->status;
    wgnn_lazy **out = in + e->input_count;
    p->parameters = tensor_of(p, e->input_count);
    if (p->parameters) t->random_state = wgnn_lazy_slice(p->parameters, 0, WGNN_PARAMETER_PASS, 2, 1);
    if (e->range.n) {
        wgnn_lazy *n = wgnn_lazy_slice(p->parameters, 0, WGNN_PARAMETER_N, 1, 1);
        p->n = (wgnn_symbol){{e->range.least, e->range.most}, wgnn_lazy_squeeze(n, 0)};
        p->tracer.symbol = &p->n;
    }
    for (size_t i = 0; i < e->input_count; i++) in[i] = tensor_of(p, i);
    for (size_t i = graph->in_count; i < e->input_count; i++)
        wgnn_tracer_capture(&p->tracer, e->loop->loop.captures[i - graph->in_count], in[i]);
    for (size_t i = 0; i < graph->out_count; i++) all &= wanted[i] = e->requests[i].place != WGNN_UNWANTED;
    if (!all) wgnn_tracer_prune(&p->tracer, graph, wanted);
    wgnn_tracer_bind(&p->tracer, graph, in);
    wgnn_tracer_graph(&p->tracer, graph, out);
    p->results.count = 0;
    for (size_t i = 0; i < graph->out_count && !t->status; i++)
        WGNN_TRY(add_result(p, wanted[i] ? finish_output(p, i, out[i], in) : NULL));
    if (t->status == WGNN_INVALID && !e->loop) wgnn_execution_blame_inputs(e);
    WGNN_TRY(t->status);
    assert(p->position == e->path.count);
    WGNN_TRY(expect_outputs(p));
    return add_segment(p, &(wgnn_segment){.kind = WGNN_SEGMENT_FINISH});
}

wgnn_status wgnn_execution_plan(wgnn_execution *e, double seconds) {
    planner p = {.e = e, .position = 1, .started = wgnn_seconds(), .seconds = seconds};
    p.trace = (wgnn_trace){.err = e->err,
                           .caps = wgnn_device_caps(e->model->dev),
                           .precision = e->precision,
                           .rewrites = e->model->rewrites,
                           .decodes = e->model->roles != NULL,
                           .promotions = e->probing ? NULL : &e->model->promotions,
                           .keep_f32 = e->loop && e->loop->loop.keep_f32,
                           .read_back = read_back,
                           .context = &p};
    wgnn_device_count(e->model->dev, WGNN_COUNTER_TRACES);
    const wgnn_status st = trace(&p);
    wgnn_arena_free(&p.trace.arena);
    wgnn_free((void *)p.results.at);
    wgnn_free(p.roots.at);
    // If the inputs are at fault, planning for them alone will say so.
    if (e->range.n && !p.planned && (st == WGNN_INVALID || st == WGNN_UNSUPPORTED))
        return wgnn_execution_give_up_range(e);
    return p.suspended ? WGNN_OK : st;
}
