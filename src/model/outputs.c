// The end of a run: which outputs the application wants, and getting each to where it wants it.
#include "api/objects.h"
#include "model/model.h"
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

static bool overlap(const wgnn_view *a, const wgnn_view *b) {
    const int64_t size_a = (int64_t)wgnn_dtype_size(a->type), size_b = (int64_t)wgnn_dtype_size(b->type);
    return wgnn_buffer_same(a->buffer, b->buffer) &&
           wgnn_max(a->offset * size_a, b->offset * size_b) <
               wgnn_min((a->offset + wgnn_view_count(a)) * size_a, (b->offset + wgnn_view_count(b)) * size_b);
}

static wgnn_status bind_tensor(wgnn_execution *e, wgnn_request *request, const wgnn_run_output *output) {
    const wgnn_tensor *t = output->tensor;
    if (t->dev != e->model->dev)
        return wgnn_fail(e->err, WGNN_INVALID, "the tensor for output '%s' belongs to another device", output->name);
    if (wgnn_buffer_is_constant(t->view.buffer))
        return wgnn_fail(e->err, WGNN_INVALID, "the tensor for output '%s' is packed, so it cannot be written",
                         output->name);
    for (size_t i = 0; e->tensor_count && i < e->graph->out_count; i++)
        if (overlap(&e->requests[i].tensor, &t->view))
            return wgnn_fail(e->err, WGNN_INVALID, "the tensors for outputs '%s' and '%s' overlap",
                             e->model->network.outputs[i].name, output->name);
    WGNN_TRY(wgnn_tensor_prepare(t, WGNN_USE_WRITE, e->err));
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

wgnn_status wgnn_execution_request_outputs(wgnn_execution *e, const wgnn_run_desc *desc) {
    const wgnn_model *model = e->model;
    if (desc->output_count && !desc->outputs) return wgnn_fail(e->err, WGNN_INVALID, "the list of outputs is NULL");
    for (size_t i = 0; i < e->input_count; i++)
        if (model->states[i].output)
            e->requests[model->states[i].output - 1] = (wgnn_request){.place = WGNN_ON_DEVICE, .feeds = i + 1};
    e->array_count = desc->output_count ? desc->output_count : e->graph->out_count;
    for (size_t i = 0, index = 0; i < e->array_count; i++) {
        const wgnn_run_output *output = desc->output_count ? &desc->outputs[i] : &(wgnn_run_output){0};
        if (desc->output_count) WGNN_TRY(find_output(e, output->name, &index));
        wgnn_request *request = &e->requests[desc->output_count ? index : i];
        request->position = i + 1;
        request->place = output->tensor || output->on_device || request->feeds ? WGNN_ON_DEVICE : WGNN_TO_HOST;
        if (output->tensor) WGNN_TRY(bind_tensor(e, request, output));
    }
    return WGNN_OK;
}

wgnn_status wgnn_execution_check_outputs(const wgnn_execution *e, const wgnn_segment *last) {
    for (size_t i = 0; e->tensor_count && i < last->result_count; i++) {
        const wgnn_view *t = &e->requests[i].tensor;
        const wgnn_slot *slot = &last->results[i].slot;
        if (!t->buffer || (t->type == slot->type && wgnn_shape_equal(&t->shape, &slot->shape))) continue;
        return wgnn_fail(e->err, WGNN_INVALID, "output '%s' is %s %s, but its tensor is %s %s", last->results[i].name,
                         wgnn_dtype_name(slot->type), wgnn_shape_text(&slot->shape).text, wgnn_dtype_name(t->type),
                         wgnn_shape_text(&t->shape).text);
    }
    return WGNN_OK;
}

wgnn_status wgnn_execution_deliver(wgnn_execution *e, wgnn_read *reads, size_t *count) {
    e->arrays = wgnn_arrays_create(e->array_count);
    if (!e->arrays) return wgnn_fail_memory(e->err);
    for (size_t i = 0; i < e->graph->out_count; i++) {
        const wgnn_request *request = &e->requests[i];
        const wgnn_slot *slot = wgnn_execution_output(e, i);
        const size_t bytes = (size_t)wgnn_slot_bytes(slot);
        void *data = NULL;
        if (!request->position) continue;
        if (!wgnn_arrays_set(e->arrays, request->position - 1, e->graph->out[i]->name, slot->type, &slot->shape,
                             request->place == WGNN_TO_HOST ? &data : NULL))
            return wgnn_fail_memory(e->err);
        if (!bytes) continue;
        if (data && slot->data) memcpy(data, slot->data, bytes);
        if (data && !slot->data) reads[(*count)++] = (wgnn_read){slot->buffer, slot->offset, data, bytes};
        if (request->tensor.buffer && request->tensor.buffer != slot->buffer) {
            const wgnn_view from = wgnn_slot_view(slot);
            WGNN_TRY(wgnn_copy_host_view(e->model->dev, &from, &request->tensor, e->err));
        }
    }
    return WGNN_OK;
}
