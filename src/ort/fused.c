// ONNX Runtime asks for every output on the device, and fetches afterwards those that it needs on the host. That is a
// second round trip for each. So an output that the last run did not leave on the device is read back with the run,
// unless it is so large that copying it twice would take longer. A wrong guess changes no result.
//
// Nor does it say where an output goes until it is told the shape. So only after a run can it be seen that a KV cache
// was bound as both the past and the present. From the next run on, such a cache is written in place.
#include "ort/fused.h"
#include "model/model.h"
#include "ort/import.h"
#include "ort/memory.h"
#include <inttypes.h>

enum { MOST_EARLY_BYTES = 256 << 10 };

typedef struct fused_output {
    size_t index; // Among the node's.
    // These need the memory's lock.
    const void *address; // In the last run.
    size_t bytes;
    bool to_host;
    const void *shared; // The same address, if that run also read it as this cache's past.
} fused_output;

typedef struct fused {
    OrtNodeComputeInfo info;
    wgnn_model *model;
    size_t *inputs; // For each of the model's, its index among the node's.
    fused_output *outputs;
} fused;

// One run's lists, each long enough for all inputs or outputs.
typedef struct call {
    wgnn_array *arrays;
    wgnn_run_input *tensors;
    size_t tensor_count;
    wgnn_run_output *outputs;
    const void **pasts; // For each output that is the present of a cache, the address of the past.
    wgnn_run *run;
    wgnn_arrays *results;
} call;

static wgnn_status share_cache(const fused *f, size_t present, const wgnn_array *past, OrtKernelContext *context,
                               call *c, wgnn_error *err) {
    c->pasts[present] = past->data;
    if (!past->data || f->outputs[present].shared != past->data) return WGNN_OK;
    OrtValue *value = NULL;
    const void *address = NULL;
    WGNN_ORT_TRY(err, KernelContext_GetOutput(context, f->outputs[present].index, past->dim, past->rank, &value));
    if (value) WGNN_ORT_TRY(err, GetTensorData(value, &address));
    return address == past->data ? wgnn_ort_memory_own(f->model->dev, past, &c->outputs[present].tensor, err) : WGNN_OK;
}

static wgnn_status submit(const fused *f, OrtKernelContext *context, call *c, wgnn_error *err) {
    const wgnn_network *net = &f->model->network;
    wgnn_run_desc *desc = WGNN_RUN_DESC(.arrays = c->arrays, .tensors = c->tensors, .outputs = c->outputs,
                                        .output_count = net->graph.out_count);
    for (size_t i = 0; i < net->graph.out_count; i++)
        c->outputs[i] = (wgnn_run_output){.name = net->outputs[i].name, .on_device = !f->outputs[i].to_host};
    for (size_t i = 0; i < net->graph.in_count; i++) {
        const OrtValue *value = NULL;
        const wgnn_tensor *tensor = NULL;
        wgnn_array array;
        WGNN_ORT_TRY(err, KernelContext_GetInput(context, f->inputs[i], &value));
        if (!value) return wgnn_fail(err, WGNN_INVALID, "input '%s' is missing", net->inputs[i].name);
        WGNN_TRY(wgnn_ort_describe(value, &array, err));
        // ONNX Runtime's own MemcpyFromHost, between another provider's node and this, leaves its copy on the host.
        const bool on_device = !wgnn_ort_is_on_host(value);
        const size_t present = f->model->roles ? f->model->roles[i].present : 0;
        if (on_device && present) WGNN_TRY(share_cache(f, present - 1, &array, context, c, err));
        if (on_device) WGNN_TRY(wgnn_ort_memory_read(f->model->dev, &array, &tensor, err));
        array.name = net->inputs[i].name;
        if (tensor) c->tensors[desc->tensor_count++] = (wgnn_run_input){array.name, tensor};
        if (!tensor) c->arrays[desc->array_count++] = array;
    }
    c->tensor_count = desc->tensor_count;
    return wgnn_model_submit(f->model, desc, &c->run, err);
}

static wgnn_status deliver(fused_output *output, size_t i, OrtKernelContext *context, const call *c, wgnn_error *err) {
    if (c->outputs[i].tensor) return WGNN_OK;
    const wgnn_array *result = wgnn_arrays_get(c->results, i);
    OrtValue *value = NULL;
    wgnn_array theirs;
    size_t bytes = 0;
    WGNN_ORT_TRY(err, KernelContext_GetOutput(context, output->index, result->dim, result->rank, &value));
    if (!value) return WGNN_OK;
    WGNN_TRY(wgnn_ort_describe(value, &theirs, err));
    if (theirs.type != result->type)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "output '%s' is %s, where ONNX Runtime expects %s", result->name,
                         wgnn_dtype_name(result->type), wgnn_dtype_name(theirs.type));
    WGNN_ORT_TRY(err, GetTensorSizeInBytes(value, &bytes));
    wgnn_tensor *tensor = NULL;
    if (c->outputs[i].on_device) WGNN_TRY(wgnn_run_tensor(c->run, i, &tensor, err));
    wgnn_ort_memory_lock();
    output->address = theirs.data;
    output->bytes = bytes;
    output->shared = theirs.data == c->pasts[i] ? theirs.data : NULL;
    const wgnn_status st = wgnn_ort_memory_write((void *)theirs.data, bytes, tensor, result->data, err);
    wgnn_ort_memory_unlock();
    return st;
}

static void log_run(const fused *f, const OrtKernelContext *context, const call *c) {
    const OrtLogger *logger = NULL;
    OrtLoggingLevel level = ORT_LOGGING_LEVEL_WARNING;
    if (wgnn_ort_check(wgnn_ort->KernelContext_GetLogger(context, &logger), NULL) ||
        wgnn_ort_check(wgnn_ort->Logger_GetLoggingSeverityLevel(logger, &level), NULL) ||
        level != ORT_LOGGING_LEVEL_VERBOSE)
        return;
    wgnn_device *dev = f->model->dev;
    wgnn_ort_log(logger, level,
                 "wgnn ran a group with %zu of %zu inputs on the GPU; so far %" PRIu64 " traces, %" PRIu64
                 " buffers and %" PRIu64 " readbacks",
                 c->tensor_count, f->model->network.graph.in_count, wgnn_device_counter(dev, WGNN_COUNTER_TRACES),
                 wgnn_device_counter(dev, WGNN_COUNTER_BUFFERS), wgnn_device_counter(dev, WGNN_COUNTER_READBACKS));
}

static OrtStatus *ORT_API_CALL compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)state;
    const fused *f = (fused *)info;
    const wgnn_graph *graph = &f->model->network.graph;
    wgnn_ort_memory_borrow(false); // The session's inputs have all come.
    wgnn_error err;
    wgnn_arena arena = {0};
    call c = {.arrays = wgnn_arena_alloc(&arena, graph->in_count, sizeof *c.arrays),
              .tensors = wgnn_arena_alloc(&arena, graph->in_count, sizeof *c.tensors),
              .outputs = wgnn_arena_alloc(&arena, graph->out_count, sizeof *c.outputs),
              .pasts = (const void **)wgnn_arena_alloc(&arena, graph->out_count, sizeof *c.pasts)};
    wgnn_ort_memory_lock();
    wgnn_status st =
        c.arrays && c.tensors && c.outputs && c.pasts ? submit(f, context, &c, &err) : wgnn_fail_memory(&err);
    wgnn_ort_memory_unlock();
    if (!st) st = wgnn_run_arrays(c.run, &c.results, &err);
    for (size_t i = 0; i < graph->out_count && !st; i++) st = deliver(&f->outputs[i], i, context, &c, &err);
    wgnn_arrays_free(c.results);
    wgnn_run_free(c.run);
    if (!st) log_run(f, context, &c);
    wgnn_arena_free(&arena);
    return wgnn_ort_status(st, &err);
}

void wgnn_ort_fused_review(OrtNodeComputeInfo *info) {
    const fused *f = (fused *)info;
    const bool has_caches = f->model->roles; // Fetching one later takes a dispatch too, to make it dense.
    wgnn_ort_memory_lock();
    for (fused_output *o = f->outputs; o < f->outputs + f->model->network.graph.out_count; o++) {
        if (!o->address) continue;
        o->to_host = !wgnn_ort_memory_is_allocated(o->address) && (has_caches || o->bytes <= MOST_EARLY_BYTES);
        o->address = NULL;
    }
    wgnn_ort_memory_unlock();
}

static OrtStatus *ORT_API_CALL create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
    (void)context;
    *state = info;
    return NULL;
}

static void ORT_API_CALL release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

// Looks from *index on, since the names usually come in order.
static wgnn_status find_name(const OrtValueInfo *const *list, size_t count, const char *name, size_t *index,
                             wgnn_error *err) {
    for (size_t tried = 0; tried < count; tried++, *index = (*index + 1) % count) {
        const char *theirs = "";
        if (list[*index]) WGNN_ORT_TRY(err, GetValueInfoName(list[*index], &theirs));
        if (!strcmp(theirs, name)) return WGNN_OK;
    }
    return wgnn_fail(err, WGNN_INTERNAL, "ONNX Runtime's fused node lacks the tensor '%s'", name);
}

static wgnn_status match_ports(fused *f, const OrtNode *node, wgnn_error *err) {
    wgnn_network *net = &f->model->network;
    size_t in_count = 0, out_count = 0;
    WGNN_ORT_TRY(err, Node_GetNumInputs(node, &in_count));
    WGNN_ORT_TRY(err, Node_GetNumOutputs(node, &out_count));
    const OrtValueInfo **list =
        (const OrtValueInfo **)wgnn_arena_alloc(&net->arena, in_count + out_count, sizeof *list);
    f->inputs = wgnn_arena_alloc(&net->arena, net->graph.in_count, sizeof *f->inputs);
    f->outputs = wgnn_arena_alloc(&net->arena, net->graph.out_count, sizeof *f->outputs);
    if (!list || !f->inputs || !f->outputs) return wgnn_fail_memory(err);
    WGNN_ORT_TRY(err, Node_GetInputs(node, list, in_count));
    for (size_t i = 0, at = 0; i < net->graph.in_count; f->inputs[i++] = at)
        WGNN_TRY(find_name(list, in_count, net->inputs[i].name, &at, err));
    WGNN_ORT_TRY(err, Node_GetOutputs(node, list, out_count));
    for (size_t i = 0, at = 0; i < net->graph.out_count; f->outputs[i++].index = at)
        WGNN_TRY(find_name(list, out_count, net->outputs[i].name, &at, err));
    return WGNN_OK;
}

wgnn_status wgnn_ort_fused_create(wgnn_device *dev, wgnn_precision precision, const OrtGraph *graph,
                                  const OrtNode *node, OrtNodeComputeInfo **out, wgnn_error *err) {
    fused *f = wgnn_alloc(1, sizeof *f);
    if (!f) return wgnn_fail_memory(err);
    f->info = (OrtNodeComputeInfo){WGNN_ORT_PLUGINS, create_state, compute, release_state};
    wgnn_ort_graph imported = {0};
    wgnn_status st = wgnn_ort_import(graph, true, &imported, err);
    // ONNX Runtime checks the session's inputs. The sizes that it infers for other tensors are only hints.
    const wgnn_model_desc *desc = WGNN_MODEL_DESC(.precision = precision, .any_size = true);
    if (!st) st = wgnn_model_create(dev, desc, &imported.network, &f->model, err);
    wgnn_network_free(&imported.network);
    if (!st) st = match_ports(f, node, err);
    if (st) wgnn_ort_fused_free(&f->info);
    *out = st ? NULL : &f->info;
    return st;
}

void wgnn_ort_fused_free(OrtNodeComputeInfo *info) {
    if (info) wgnn_model_free(((fused *)info)->model);
    wgnn_free(info);
}
