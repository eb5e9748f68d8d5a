// Loading a model and describing it.
#include "model/model.h"
#include "onnx/onnx.h"
#include "ops/dry_run.h"
#include <string.h>

static bool matches(const char *pattern, const char *name) {
    const size_t length = strlen(pattern);
    return length && pattern[length - 1] == '*' ? !strncmp(pattern, name, length - 1) : !strcmp(pattern, name);
}

static wgnn_status keep_in_f32(wgnn_model *model, const char *pattern, wgnn_error *err) {
    if (!pattern) return wgnn_fail(err, WGNN_INVALID, "an entry of f32_layers is NULL");
    bool found = false;
    for (size_t i = 0; i < model->network.nodes.count; i++) {
        const wgnn_node *node = model->network.nodes.at[i];
        bool named = matches(pattern, node->name);
        for (size_t o = 0; o < node->out_count; o++) named |= node->out[o] && matches(pattern, node->out[o]->name);
        model->keep_f32[i] |= named;
        found |= named;
    }
    return found ? WGNN_OK : wgnn_fail(err, WGNN_INVALID, "there is no layer '%s' to keep in f32", pattern);
}

static uint32_t fresh_seed(const wgnn_model *model) {
    const double now = wgnn_seconds();
    wgnn_key key = wgnn_key_unique();
    wgnn_key_add(&key, &now, sizeof now);
    wgnn_key_add_int(&key, (int64_t)(uintptr_t)model);
    return (uint32_t)key.low;
}

// With `built`, the model takes that over. Whoever built it has chosen nodes that pass a dry run.
static wgnn_status read_model(wgnn_model *model, const wgnn_model_desc *desc, wgnn_network *built, wgnn_error *err) {
    wgnn_network *net = &model->network;
    if (built) {
        *net = *built;
        *built = (wgnn_network){0};
    }
    wgnn_model_desc d;
    WGNN_TRY(wgnn_desc_copy(&d, sizeof d, desc, err));
    if (!built && !d.path == !d.data) return wgnn_fail(err, WGNN_INVALID, "a model needs either a path or data");
    if ((unsigned)d.precision > WGNN_PRECISION_F16)
        return wgnn_fail(err, WGNN_INVALID, "%d is no precision", (int)d.precision);
    model->precision = d.precision;
    model->rewrites = !d.no_rewrites;
    model->any_size = d.any_size;
    model->seed = d.seed ? d.seed : fresh_seed(model);
    if (!built) WGNN_TRY(wgnn_onnx_read_model(d.path, d.data, d.size, net, err));
    model->keep_f32 = wgnn_arena_alloc(&net->arena, net->nodes.count, sizeof *model->keep_f32);
    model->states = wgnn_arena_alloc(&net->arena, net->graph.in_count, sizeof *model->states);
    if (!model->keep_f32 || !model->states) return wgnn_fail_memory(err);
    for (size_t i = 0; i < d.f32_layer_count; i++)
        WGNN_TRY(keep_in_f32(model, d.f32_layers ? d.f32_layers[i] : NULL, err));
    if (!built) WGNN_TRY(wgnn_dry_run(net, !d.any_size, err));
    WGNN_TRY(wgnn_model_find_caches(model, err));
    return wgnn_model_count_operators(model, err);
}

static wgnn_status inspect(const wgnn_model_desc *desc, wgnn_network *built, wgnn_model **out, wgnn_error *err) {
    if (!out) return wgnn_fail(err, WGNN_INVALID, "there is nowhere to put the model: out is NULL");
    *out = wgnn_alloc(1, sizeof **out);
    const wgnn_status st = *out ? read_model(*out, desc, built, err) : wgnn_fail_memory(err);
    if (st) {
        wgnn_model_free(*out);
        *out = NULL;
    }
    return st;
}

wgnn_status wgnn_model_inspect(const wgnn_model_desc *desc, wgnn_model **out, wgnn_error *err) {
    return inspect(desc, NULL, out, err);
}

static wgnn_status attach(wgnn_model *model, wgnn_device *dev, wgnn_error *err) {
    WGNN_TRY(wgnn_device_enter(dev, err));
    model->dev = dev;
    model->references = 1;
    model->identity = wgnn_key_unique();
    const wgnn_status st = wgnn_runs_add_model(model, err);
    model->dev = st ? NULL : wgnn_device_retain(dev);
    wgnn_device_leave(dev);
    return st;
}

wgnn_status wgnn_model_create(wgnn_device *dev, const wgnn_model_desc *desc, wgnn_network *built, wgnn_model **out,
                              wgnn_error *err) {
    WGNN_TRY(inspect(desc, built, out, err));
    wgnn_status st = wgnn_model_refuse_unsupported(*out, err);
    if (!st) st = attach(*out, dev, err);
    if (st) {
        wgnn_model_free(*out);
        *out = NULL;
    }
    return st;
}

wgnn_status wgnn_model_load(wgnn_device *dev, const wgnn_model_desc *desc, wgnn_model **out, wgnn_error *err) {
    return wgnn_model_create(dev, desc, NULL, out, err);
}

wgnn_status wgnn_model_enter(wgnn_model *model, wgnn_error *err) {
    if (!model) return wgnn_fail(err, WGNN_INVALID, "the model is NULL");
    if (!model->dev)
        return wgnn_fail(err, WGNN_INVALID, "the model was only inspected; wgnn_model_load makes one that runs");
    return wgnn_device_enter(model->dev, err);
}

void wgnn_model_forget_last_run(wgnn_model *model) {
    wgnn_execution *e = model->last_run;
    model->last_run = NULL;
    wgnn_execution_free(e);
}

static void drop_states(wgnn_model *model) {
    for (size_t i = 0; i < model->network.graph.in_count; i++) wgnn_slot_release(&model->states[i].value);
    wgnn_model_forget_last_run(model);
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
    wgnn_device_settle(model->dev, NULL, WGNN_USE_DOWNLOAD);
    wgnn_model_forget_last_run(model);
    wgnn_slot_release(&model->states[to].value);
    model->states[to].output = output ? from + 1 : 0;
    return WGNN_OK;
}

wgnn_status wgnn_model_bind_state(wgnn_model *model, const char *input, const char *output, wgnn_error *err) {
    WGNN_TRY(wgnn_model_enter(model, err));
    const wgnn_status st = bind_state(model, input, output, err);
    wgnn_device_leave(model->dev);
    return st;
}

const char *wgnn_model_promoted_layer(wgnn_model *model, size_t index) {
    if (wgnn_model_enter(model, NULL)) return NULL;
    const char *layer = index < model->promotions.layers.count ? model->promotions.layers.at[index] : NULL;
    wgnn_device_leave(model->dev);
    return layer;
}

void wgnn_model_free(wgnn_model *model) {
    if (!model) return;
    if (!wgnn_model_enter(model, NULL)) {
        wgnn_device *dev = model->dev;
        const bool last = !--model->references;
        if (last) {
            drop_states(model);
            wgnn_segments_evict(model, dev);
            wgnn_runs_remove_model(model);
        }
        wgnn_device_leave(dev);
        if (!last) return;
        wgnn_device_close(dev);
    }
    wgnn_promotions_free(&model->promotions);
    wgnn_free(model->dispatches.at);
    wgnn_arena_free(&model->dispatch_text);
    wgnn_free(model->timings.at);
    wgnn_arena_free(&model->timing_text);
    wgnn_free(model->checks.at);
    wgnn_network_free(&model->network);
    wgnn_free(model);
}

const wgnn_port *wgnn_model_input(const wgnn_model *model, size_t index) {
    return model && index < model->network.graph.in_count ? &model->network.inputs[index] : NULL;
}

const wgnn_port *wgnn_model_output(const wgnn_model *model, size_t index) {
    return model && index < model->network.graph.out_count ? &model->network.outputs[index] : NULL;
}

const wgnn_property *wgnn_model_property(const wgnn_model *model, size_t index) {
    return model && index < model->network.properties.count ? &model->network.properties.at[index] : NULL;
}

size_t wgnn_port_find(const wgnn_port *ports, size_t count, const char *name) {
    size_t i = 0;
    while (i < count && strcmp(ports[i].name, name) != 0) i++;
    return i;
}
