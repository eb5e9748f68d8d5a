// The end of a run: which outputs the application wants, and getting each to where it wants it.
#include "api/call.h"
#include "model/model.h"
#include <float.h>
#include <string.h>

bool wgnn_view_can_be_port(const wgnn_view *v) {
    return wgnn_view_is_dense(v, WGNN_ROW_MAJOR) &&
           (uint64_t)v->offset * wgnn_dtype_size(v->type) % WGNN_BINDING_ALIGN == 0;
}

bool wgnn_execution_writes(const wgnn_execution *e, const wgnn_buffer *buffer) {
    for (size_t i = 0; e->tensor_count && i < e->graph->out_count; i++)
        if (wgnn_buffer_same(e->requests[i].tensor.buffer, buffer)) return true;
    return false;
}

static wgnn_status bind_tensor(wgnn_execution *e, wgnn_request *request, const wgnn_run_output *output) {
    const wgnn_tensor *t = output->tensor;
    if (t->dev != e->model->dev)
        return wgnn_fail(e->err, WGNN_INVALID, "the tensor for output '%s' belongs to another device", output->name);
    if (wgnn_buffer_is_constant(t->view.buffer))
        return wgnn_fail(e->err, WGNN_INVALID, "the tensor for output '%s' is packed, so it cannot be written",
                         output->name);
    WGNN_TRY(wgnn_tensor_prepare(t, WGNN_USE_WRITE, e->err));
    for (size_t i = 0; e->tensor_count && i < e->graph->out_count; i++)
        if (wgnn_view_overlaps(&e->requests[i].tensor, &t->view))
            return wgnn_fail(e->err, WGNN_INVALID, "the tensors for outputs '%s' and '%s' overlap",
                             e->model->network.outputs[i].name, output->name);
    if (!t->borrowed) wgnn_buffer_spoil(t->view.buffer, false);
    // A state has memory of its own, which neither the application nor a run that fails can change.
    if (!request->feeds && wgnn_view_can_be_port(&t->view) && !wgnn_execution_writes(e, t->view.buffer))
        request->target = (wgnn_slot){.buffer = wgnn_buffer_retain(t->view.buffer),
                                      .offset = (uint64_t)t->view.offset * wgnn_dtype_size(t->view.type)};
    request->tensor = t->view;
    wgnn_buffer_retain(t->view.buffer);
    e->tensor_count++;
    return WGNN_OK;
}

static wgnn_status find_output(const wgnn_execution *e, const char *name, size_t *index) {
    const wgnn_network *net = &e->model->network;
    const size_t count = net->graph.out_count;
    for (size_t i = 0; name && i < count; i++) { // From the last one found, since they usually come in order.
        const size_t at = (*index + i) % count;
        if (strcmp(net->outputs[at].name, name) != 0) continue;
        *index = at;
        return e->requests[at].position ? wgnn_fail(e->err, WGNN_INVALID, "output '%s' is asked for twice", name)
                                        : WGNN_OK;
    }
    return wgnn_fail(e->err, WGNN_INVALID, "the model has no output '%s'", name ? name : "");
}

static wgnn_status request_tokens(wgnn_execution *e, const wgnn_sampling *given) {
    wgnn_sampling s;
    WGNN_TRY(wgnn_desc_copy(&s, sizeof s, given, e->err));
    const wgnn_network *net = &e->model->network;
    const char *name = s.logits ? s.logits : "logits";
    const size_t index = wgnn_port_find(net->outputs, net->graph.out_count, name);
    if (index == net->graph.out_count || !e->requests[index].position || e->requests[index].feeds)
        return wgnn_fail(e->err, WGNN_INVALID, "'%s' is not among the outputs to sample from", name);
    if (!(s.temperature >= 0 && s.temperature <= FLT_MAX))
        return wgnn_fail(e->err, WGNN_INVALID, "the temperature is %g; it has to be finite, and 0 or more",
                         s.temperature);
    if (!(s.top_p >= 0 && s.top_p <= 1))
        return wgnn_fail(e->err, WGNN_INVALID, "top_p is %g; it has to be from 0 to 1", s.top_p);
    e->requests[index].sampled = e->samples = true;
    memcpy(&e->parameters[WGNN_SAMPLE_TEMPERATURE], &s.temperature, sizeof(float));
    memcpy(&e->parameters[WGNN_SAMPLE_TOP_P], s.top_p > 0 ? &s.top_p : &(float){1}, sizeof(float));
    e->parameters[WGNN_SAMPLE_TOP_K] = (int32_t)wgnn_min(s.top_k, INT32_MAX);
    e->parameters[WGNN_SAMPLE_SEED_LOW] = (int32_t)(uint32_t)s.seed;
    e->parameters[WGNN_SAMPLE_SEED_HIGH] = (int32_t)(uint32_t)(s.seed >> 32);
    e->parameters[WGNN_SAMPLE_STEP] = (int32_t)s.step;
    return WGNN_OK;
}

wgnn_status wgnn_execution_request_outputs(wgnn_execution *e, const wgnn_run_desc *desc) {
    const wgnn_model *model = e->model;
    WGNN_TRY(wgnn_expect_reserved(desc->reserved, e->err));
    if (desc->output_count && !desc->outputs) return wgnn_fail(e->err, WGNN_INVALID, "the list of outputs is NULL");
    for (size_t i = 0; i < e->input_count; i++)
        if (model->states[i].output)
            e->requests[model->states[i].output - 1] = (wgnn_request){.place = WGNN_ON_DEVICE, .feeds = i + 1};
    e->array_count = desc->output_count ? desc->output_count : e->graph->out_count;
    for (size_t i = 0, index = 0; i < e->array_count; i++) {
        const wgnn_run_output *output = desc->output_count ? &desc->outputs[i] : &(wgnn_run_output){0};
        WGNN_TRY(wgnn_expect_reserved(output->reserved, e->err));
        if (desc->output_count) WGNN_TRY(find_output(e, output->name, &index));
        wgnn_request *request = &e->requests[desc->output_count ? index : i];
        request->position = i + 1;
        request->place = output->tensor || output->on_device || request->feeds ? WGNN_ON_DEVICE : WGNN_TO_HOST;
        request->exported = output->tensor || output->on_device;
        e->shares_tensors |= request->exported;
        if (output->tensor) WGNN_TRY(bind_tensor(e, request, output));
    }
    return desc->sampling ? request_tokens(e, desc->sampling) : WGNN_OK;
}

wgnn_status wgnn_execution_check_output(const wgnn_execution *e, size_t index, const wgnn_slot *result) {
    const wgnn_view *t = &e->requests[index].tensor;
    if (!t->buffer || (t->type == result->type && wgnn_shape_equal(&t->shape, &result->shape))) return WGNN_OK;
    return wgnn_fail(e->err, WGNN_INVALID, "output '%s' is %s %s, but its tensor is %s %s", e->graph->out[index]->name,
                     wgnn_dtype_name(result->type), wgnn_shape_text(&result->shape).text, wgnn_dtype_name(t->type),
                     wgnn_shape_text(&t->shape).text);
}

wgnn_status wgnn_execution_deliver(wgnn_execution *e, wgnn_read *reads, size_t *count) {
    e->arrays = wgnn_arrays_create(e->array_count);
    if (!e->arrays) return wgnn_fail_memory(e->err);
    for (size_t i = 0; i < e->graph->out_count; i++) {
        wgnn_request *request = &e->requests[i];
        const wgnn_slot *slot = wgnn_execution_output(e, i);
        const size_t bytes = (size_t)wgnn_slot_bytes(slot);
        void *data = NULL;
        if (!request->position) continue;
        if (!wgnn_arrays_set(e->arrays, request->position - 1, e->graph->out[i]->name, slot->type, &slot->shape,
                             request->place == WGNN_TO_HOST || request->sampled ? &data : NULL))
            return wgnn_fail_memory(e->err);
        if (!bytes) continue;
        if (data && slot->room) {
            request->read.dense = data;
            request->read.whole = data = wgnn_arena_alloc(&e->arena, bytes, 1);
            if (!data) return wgnn_fail_memory(e->err);
        }
        if (data && slot->data) memcpy(data, slot->data, bytes);
        if (data && !slot->data) reads[(*count)++] = (wgnn_read){slot->buffer, slot->offset, data, bytes};
        if (request->tensor.buffer && request->tensor.buffer != slot->buffer) {
            const wgnn_view from = wgnn_slot_view(slot);
            WGNN_TRY(wgnn_copy_host_view(e->model->dev, &from, &request->tensor, e->err));
        }
    }
    return WGNN_OK;
}

void wgnn_execution_compact_outputs(const wgnn_execution *e) {
    for (size_t i = 0; e->range.n && i < e->graph->out_count; i++)
        if (e->requests[i].read.whole)
            wgnn_slot_compact(wgnn_execution_output(e, i), e->requests[i].read.whole, e->requests[i].read.dense);
}
