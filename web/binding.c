// What web/src/model.ts calls besides the public interface: the calls that take descriptors, with flat arguments.
#include "api/objects.h"
#include "gpu/backend.h"
#include "wgnn/run.h"
#include <malloc.h>
#include <string.h>

#define EXPORT __attribute__((used, visibility("default")))

// JavaScript reads and writes these structs itself.
_Static_assert(sizeof(wgnn_array) == 80 && offsetof(wgnn_array, dim) == 16, "see model.ts");
_Static_assert(sizeof(wgnn_run_input) == 8 && sizeof(wgnn_run_output) == 16, "see model.ts");
_Static_assert(offsetof(wgnn_port, dim) == 16 && offsetof(wgnn_port, optional) == 112, "see model.ts");
_Static_assert(offsetof(wgnn_timing, ms) == 8 && offsetof(wgnn_timing, bytes) == 24, "see model.ts");

EXPORT wgnn_status web_open(wgnn_device **out, wgnn_error *err) {
    static char the_page_s;
    return wgnn_device_open(WGNN_DEVICE_DESC(.webgpu_device = &the_page_s), out, err);
}

EXPORT wgnn_status web_load(wgnn_device *dev, const char *path, wgnn_precision precision, bool no_rewrites,
                            bool any_size, wgnn_model **out, wgnn_error *err) {
    return wgnn_model_load(
        dev, WGNN_MODEL_DESC(.path = path, .precision = precision, .no_rewrites = no_rewrites, .any_size = any_size),
        out, err);
}

// A tensor of the array's type and shape in an application's GPUBuffer.
EXPORT wgnn_status web_import(wgnn_device *dev, const wgnn_array *like, void *buffer, wgnn_tensor **out,
                              wgnn_error *err) {
    wgnn_tensor_desc *desc = WGNN_TENSOR_DESC(.webgpu_buffer = buffer, .type = like->type, .rank = like->rank);
    memcpy(desc->dim, like->dim, like->rank * sizeof *like->dim);
    return wgnn_tensor_create(dev, desc, out, err);
}

// Tokens are drawn unless `logits` is NULL.
EXPORT wgnn_status web_submit(wgnn_model *model, const wgnn_array *arrays, size_t array_count,
                              const wgnn_run_input *tensors, size_t tensor_count, const wgnn_run_output *outputs,
                              size_t output_count, const char *logits, float temperature, uint32_t top_k, float top_p,
                              uint32_t step, uint64_t seed, wgnn_run **out, wgnn_error *err) {
    const wgnn_sampling *sampling = WGNN_SAMPLING(.logits = logits, .temperature = temperature, .top_k = top_k,
                                                  .top_p = top_p, .step = step, .seed = seed);
    return wgnn_model_submit(model,
                             WGNN_RUN_DESC(.arrays = arrays, .array_count = array_count, .tensors = tensors,
                                           .tensor_count = tensor_count, .outputs = outputs,
                                           .output_count = output_count, .sampling = logits ? sampling : NULL),
                             out, err);
}

// Where a run's output lies: in rows, of which a KV cache has many, since it has room to grow after each.
typedef struct rows {
    double buffer, offset, count, bytes, pitch;
} rows;

static rows rows_of(const wgnn_tensor *t) {
    const double size = (double)wgnn_dtype_size(t->view.type);
    rows r = {(double)(uintptr_t)t->view.buffer->handle, (double)t->view.offset * size, 1, (double)t->bytes};
    if (t->room && t->bytes) {
        const double entry = (double)t->view.stride[t->axis] * size;
        r.bytes = entry * (double)t->view.shape.dim[t->axis];
        r.pitch = entry * (double)t->room;
        r.count = (double)t->bytes / r.bytes;
    }
    return r;
}

// This never suspends, so it may be called at any time. What it gives lasts until the next call.
EXPORT const rows *web_locate(const wgnn_tensor *t) {
    static rows found;
    found = rows_of(t);
    return &found;
}

// As wgnn_run_tensor, but such that WebGPU can copy the rows, which it does in whole words.
EXPORT wgnn_status web_output(wgnn_run *run, size_t index, wgnn_tensor **out, wgnn_error *err) {
    WGNN_TRY(wgnn_run_tensor(run, index, out, err));
    const rows r = rows_of(*out);
    const wgnn_status st = (uint64_t)r.bytes % 4 || (uint64_t)r.pitch % 4 ? wgnn_tensor_make_dense(*out, err) : WGNN_OK;
    if (st) wgnn_tensor_free(*out);
    return st;
}

EXPORT size_t web_heap_in_use(void) { return mallinfo().uordblks; }
