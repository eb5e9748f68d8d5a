// What every kernel call goes through: the checks of its tensors, and the cache of plans or a recording.
#ifndef WGNN_API_CALL_H
#define WGNN_API_CALL_H

#include "api/objects.h"

enum {
    WGNN_FIELD_REQUIRED = 1,
    WGNN_FIELD_WRITTEN = 2,
    WGNN_FIELD_INTEGERS = 4, // Rather than floats.
};

// A tensor in a descriptor.
typedef struct wgnn_tensor_field {
    const char *name;
    size_t offset;
    int flags;
    const char *may_be[2]; // The fields that an output may coincide with.
} wgnn_tensor_field;
#define WGNN_TENSOR_FIELD(desc, field, ...) {#field, offsetof(desc, field), __VA_ARGS__}

// Every descriptor starts with its size and its recording, and has no padding: its bytes tell one call from another.
typedef struct wgnn_api_kernel {
    const char *name;
    size_t desc_size;
    const wgnn_tensor_field *fields; // Ends with {0}.
    // Checks the rest of the descriptor and appends the dispatches.
    wgnn_status (*plan)(wgnn_plan *plan, const void *desc, wgnn_error *err);
    // For wgnn_api_output. Checks what it reads.
    wgnn_status (*output_shape)(const void *desc, wgnn_shape *shape, wgnn_error *err);
    size_t text_offset; // Of a string in the descriptor; 0 if there is none.
} wgnn_api_kernel;

wgnn_status wgnn_api_call(const wgnn_api_kernel *kernel, wgnn_device *dev, const void *desc, wgnn_error *err);
// The type and the layout are those of the first field, but an output that is no image is row-major.
wgnn_status wgnn_api_output(const wgnn_api_kernel *kernel, const void *desc, bool image, wgnn_tensor_desc *out,
                            wgnn_error *err);

// For the functions above to call. An absent tensor passes.
wgnn_status wgnn_expect_shape(const char *name, const wgnn_tensor *t, const wgnn_shape *shape, wgnn_error *err);
wgnn_status wgnn_expect_rank(const char *name, const wgnn_tensor *t, int least, int most, wgnn_error *err);
wgnn_status wgnn_expect_choice(const char *name, int value, int last, wgnn_error *err); // Of an enum from 0 to `last`.
wgnn_status wgnn_expect_range(const char *name, float value, float least, float most, wgnn_error *err);
// Gives a tensor of one element as a view of rank 0.
wgnn_status wgnn_expect_scalar(const char *name, const wgnn_tensor *t, wgnn_view *out, wgnn_error *err);
// That it broadcasts to the shape.
wgnn_status wgnn_expect_broadcast(const char *name, const wgnn_tensor *t, const wgnn_shape *shape, wgnn_error *err);
wgnn_status wgnn_expect_reserved(uint32_t value, wgnn_error *err);

// The value of a float field, for which +0 stands for the default.
float wgnn_field_or(float value, float fallback);
wgnn_status wgnn_field_epsilon(float value, float *epsilon, wgnn_error *err);

#endif
