// Loading and running ONNX models.
#ifndef WGNN_MODEL_H
#define WGNN_MODEL_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct wgnn_model wgnn_model;

// A list of arrays that owns their names and data, and does not depend on the model or the device.
typedef struct wgnn_arrays wgnn_arrays;
WGNN_API size_t wgnn_arrays_count(const wgnn_arrays *list);
WGNN_API const wgnn_array *wgnn_arrays_get(const wgnn_arrays *list, size_t index); // NULL past the end.
// Frees one array's data and name before the rest, and sets both to NULL.
WGNN_API void wgnn_arrays_discard(wgnn_arrays *list, size_t index);
WGNN_API void wgnn_arrays_free(wgnn_arrays *list);
// Reads a serialised ONNX TensorProto (a .pb file) as a list of one array.
WGNN_API wgnn_status wgnn_arrays_read_pb(const char *path, wgnn_arrays **out, wgnn_error *err);

typedef enum wgnn_precision {
    WGNN_PRECISION_DEFAULT = 0, // The model's own types; float16 runs as float32 on an adapter without it.
    WGNN_PRECISION_F32 = 1,
    WGNN_PRECISION_F16 = 2, // f16 storage and products, f32 sums. Inputs and outputs keep the model's types.
} wgnn_precision;

typedef struct wgnn_model_desc {
    size_t struct_size; // Set by WGNN_MODEL_DESC.
    const char *path;   // The ONNX file, or
    const void *data;   // its bytes, which are copied,
    size_t size;        // and their number.
    wgnn_precision precision;
    uint32_t no_rewrites; // Run the graph as it is written.
    // Layers that stay in f32 under f16, by the name of a node or of its output. A * at the end matches any rest.
    const char *const *f32_layers;
    size_t f32_layer_count;
    uint32_t any_size; // Accept inputs whose sizes differ from the fixed ones that the file declares.
    uint32_t seed;     // Random operators give the same series of runs for the same seed. 0: another on each load.
} wgnn_model_desc;
#define WGNN_MODEL_DESC(...) WGNN_DESC(wgnn_model_desc, __VA_ARGS__)

// A model with unsupported operators is refused, and the message lists them. The model keeps one copy of its files,
// which may change or go once this returns. On failure *out is NULL.
WGNN_API wgnn_status wgnn_model_load(wgnn_device *dev, const wgnn_model_desc *desc, wgnn_model **out, wgnn_error *err);
// Reads a model only to describe it: this needs no GPU and accepts unsupported operators. It cannot be run.
WGNN_API wgnn_status wgnn_model_inspect(const wgnn_model_desc *desc, wgnn_model **out, wgnn_error *err);
WGNN_API void wgnn_model_free(wgnn_model *model);

// The next three structs belong to the model, and the library may append fields to them. Their strings are the
// file's own bytes, which need not be UTF-8 and may hold control characters.
typedef struct wgnn_port { // An input or output as the file declares it.
    const char *name;
    wgnn_dtype type;
    int32_t rank;                        // -1: not declared.
    int64_t dim[WGNN_MAX_RANK];          // -1: not fixed.
    const char *dim_name[WGNN_MAX_RANK]; // Of a size that is not fixed; may be NULL.
    uint32_t optional;                   // An input with a default in the file.
} wgnn_port;

typedef struct wgnn_property { // "producer", "opset" and the like, then the file's own metadata.
    const char *key, *value;
    uint32_t custom; // From the file's metadata_props.
} wgnn_property;

typedef struct wgnn_operator_use {
    const char *name;
    const char *unsupported; // NULL, or why it cannot run.
    uint32_t count;
    uint32_t planned; // How many need only constants and shapes, and so are resolved while planning.
    uint32_t steered; // How many need values that vary on the host, for a branch or a size. Each value gets a plan.
} wgnn_operator_use;

// Each returns NULL past the end. Required inputs come before optional ones, each in the graph's order.
WGNN_API const wgnn_port *wgnn_model_input(const wgnn_model *model, size_t index);
WGNN_API const wgnn_port *wgnn_model_output(const wgnn_model *model, size_t index);
WGNN_API const wgnn_property *wgnn_model_property(const wgnn_model *model, size_t index);
WGNN_API const wgnn_operator_use *wgnn_model_operator(const wgnn_model *model, size_t index);

// Uploads the inputs, runs the model and reads every output back. Inputs without a name take the remaining required
// inputs in order. The first run on a set of input shapes plans and compiles; later ones only replay.
// wgnn/run.h has the general form. Release *outputs with wgnn_arrays_free. On failure *outputs is NULL.
WGNN_API wgnn_status wgnn_model_run(wgnn_model *model, const wgnn_array *inputs, size_t input_count,
                                    wgnn_arrays **outputs, wgnn_error *err);
// Repeats the last run on the inputs that it left on the device, and waits. Nothing crosses to or from the host.
// It is refused once one of that run's tensors has been written, and a device that runs short of memory forgets the
// last runs of its models.
WGNN_API wgnn_status wgnn_model_replay(wgnn_model *model, wgnn_error *err);
// Repeats the last run with a GPU timestamp around each dispatch.
WGNN_API wgnn_status wgnn_model_profile(wgnn_model *model, wgnn_error *err);
// A dispatch's median time in the last profile; NULL past the end. It lasts until the model's next profile.
WGNN_API const wgnn_timing *wgnn_model_timing(const wgnn_model *model, size_t index);

// Streaming: keeps an output on the device, as the value of an input in the next run. A run that gives the input
// replaces that state, and the first run has to. The output still appears among a run's, with NULL for its data.
// A run that fails leaves the state as it was, but for the positions that it was to fill in a KV cache of fixed
// capacity. With NULL for the output, the input is an ordinary one again. Other states keep their values.
WGNN_API wgnn_status wgnn_model_bind_state(wgnn_model *model, const char *input, const char *output, wgnn_error *err);

// A layer that has been moved from f16 to f32 because it overflowed, or "*" for all; NULL past the last.
WGNN_API const char *wgnn_model_promoted_layer(wgnn_model *model, size_t index);

// One dispatch of a plan. The library may append fields.
typedef struct wgnn_dispatch_info {
    const char *layer, *kernel;
    const char *epilogue; // The elementwise functions that are fused into it, with spaces between.
    const char *inputs,
        *output; // Types and shapes. An input that is no constant starts with the numbers of its parts: %3+%4.
    const uint32_t *sources; // The numbers of the tensors that it reads.
    uint32_t source_count;
    uint32_t tensor; // The number of the tensor that it helps to compute; 0 for a copy into an output.
} wgnn_dispatch_info;

// Runs the inputs to learn the plan that they get, and leaves any state alone. Its dispatches last until the next call.
WGNN_API wgnn_status wgnn_model_describe_plan(wgnn_model *model, const wgnn_array *inputs, size_t input_count,
                                              wgnn_error *err);
WGNN_API const wgnn_dispatch_info *wgnn_model_dispatch(const wgnn_model *model, size_t index); // NULL past the end.

// How far one layer's f16 result is from its f32 one. The library may append fields.
typedef struct wgnn_layer_check {
    const char *layer;  // A name for f32_layers.
    double largest;     // The largest finite magnitude in f32.
    double error;       // The largest difference, over `largest`.
    uint64_t overflows; // Elements that are finite in f32 but not in f16.
    uint32_t output;    // It is one of the model's outputs, and `layer` is its name.
} wgnn_layer_check;

// Runs the inputs in f32 and in f16, whatever the model's precision but with its f32_layers, and compares every tensor
// that is stored. The layers are in the order of execution, then come the float outputs; they last until the next
// check. This needs device memory for all of them at once.
WGNN_API wgnn_status wgnn_model_check(wgnn_model *model, const wgnn_array *inputs, size_t input_count, wgnn_error *err);
WGNN_API const wgnn_layer_check *wgnn_model_checked_layer(const wgnn_model *model, size_t index); // NULL past the end.

// The name of each operator that the library implements; NULL past the end.
WGNN_API const char *wgnn_operator_name(size_t index);

#ifdef __cplusplus
}
#endif
#endif
