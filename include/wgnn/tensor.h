// Tensors in device memory.
#ifndef WGNN_TENSOR_H
#define WGNN_TENSOR_H

#include "wgnn/device.h"

#ifdef __cplusplus
extern "C" {
#endif

// Dense, with a shape, a type and a layout that never change.
typedef struct wgnn_tensor wgnn_tensor;

// The order of the elements in memory. A shape is written [N, C, spatial...] in both.
typedef enum wgnn_layout {
    WGNN_LAYOUT_NCHW = 0, // Row-major, at any rank.
    WGNN_LAYOUT_NHWC = 1, // Axis 1 varies fastest. Below rank 3 this is row-major too.
} wgnn_layout;

typedef struct wgnn_tensor_desc {
    size_t struct_size;   // Set by WGNN_TENSOR_DESC.
    wgnn_tensor *storage; // Share this tensor's memory rather than allocate,
    void *webgpu_buffer;  // or use a WGPUBuffer, with Storage usage, of the WGPUDevice that the device was opened on.
    const void *data;     // Initial contents, as for wgnn_tensor_upload. NULL: new memory is undefined.
    uint64_t offset;      // In bytes into that tensor or buffer: a multiple of 4 and of the element's size.
                          // For full speed, one of 16 in a kernel and of 256 in a model.
    wgnn_dtype type;      // 0: F32. Models take any. Kernels take F32, F16 if the adapter has it, or I32.
    wgnn_layout layout;
    int64_t rank;
    int64_t dim[WGNN_MAX_RANK];
} wgnn_tensor_desc;
#define WGNN_TENSOR_DESC(...) WGNN_DESC(wgnn_tensor_desc, __VA_ARGS__)

// Shared memory lasts as long as any tensor or recording uses it. On failure *out is NULL.
WGNN_API wgnn_status wgnn_tensor_create(wgnn_device *dev, const wgnn_tensor_desc *desc, wgnn_tensor **out,
                                        wgnn_error *err);
// Takes a snapshot of weights that can never be written. A kernel rearranges other weights on every call, but these
// only the first time. On failure *out is NULL.
WGNN_API wgnn_status wgnn_tensor_pack(const wgnn_tensor *weights, wgnn_tensor **out, wgnn_error *err);
// NULL is allowed. Work in flight keeps the memory for as long as it needs it.
WGNN_API void wgnn_tensor_free(wgnn_tensor *tensor);

// The type, layout and shape, and zero in the other fields. The tensor owns it. Its struct_size is the running
// library's, so whoever copies it to make another tensor sets that field again.
WGNN_API const wgnn_tensor_desc *wgnn_tensor_describe(const wgnn_tensor *tensor);
WGNN_API size_t wgnn_tensor_bytes(const wgnn_tensor *tensor);

// The host's data has the tensor's own type and layout, and `bytes` has to be its size. Transfers and kernel calls
// take effect in the order in which they are made. A WGPUBuffer needs CopyDst usage for one and CopySrc for the other.
// The data is copied before this returns; the transfer itself does not block.
WGNN_API wgnn_status wgnn_tensor_upload(wgnn_tensor *tensor, const void *data, size_t bytes, wgnn_error *err);
// Waits for the work that was started before it.
WGNN_API wgnn_status wgnn_tensor_download(const wgnn_tensor *tensor, void *data, size_t bytes, wgnn_error *err);

#ifdef __cplusplus
}
#endif
#endif
