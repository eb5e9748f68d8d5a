// The provider's device memory, as ONNX Runtime sees it.
//
// ONNX Runtime takes device memory for addresses: it allocates a tensor only once its shape is known, cuts one block
// into several tensors, and reuses them for other types. wgnn's runs give tensors of their own, and a KV cache is not
// even dense. So a block is ordinary host memory, and a range of it may stand for a wgnn_tensor:
//
//     block    |.....|=== tensor ===|.......|=== tensor ===|
//
// The bytes under such a range are never touched, so the system gives them no pages. A run's output becomes a range
// with no copy, and the next run takes it from there. Any other use of those addresses first fetches the tensor into
// them. What comes from the host stays in the block, and is an array to the run that reads it; if a second run does, it
// moves to the device.
#ifndef WGNN_ORT_MEMORY_H
#define WGNN_ORT_MEMORY_H

#include "ort/api.h"
#include "wgnn/tensor.h"

// After wgnn_ort_connect. These last as long as the process.
wgnn_status wgnn_ort_memory_start(wgnn_error *err);
OrtAllocator *wgnn_ort_allocator(void);
OrtDataTransferImpl *wgnn_ort_transfer(void);
bool wgnn_ort_is_on_host(const OrtValue *value);

// While a thread borrows, what it copies to the device is only pointed to. It has to stay until the loan is settled.
void wgnn_ort_memory_borrow(bool borrowing);
void wgnn_ort_memory_settle(void); // Copies what is still on loan to this thread.

// The rest needs the lock, and what it gives lasts until that is released.
void wgnn_ort_memory_lock(void);
void wgnn_ort_memory_unlock(void);
// For a run on `dev` to read the array at an address of this memory. Gives a tensor, or else sets the array's data.
wgnn_status wgnn_ort_memory_read(wgnn_device *dev, wgnn_array *array, const wgnn_tensor **tensor, wgnn_error *err);
// Before that, for a run that also writes there: gives the array a tensor whose buffer nothing else has.
wgnn_status wgnn_ort_memory_own(wgnn_device *dev, const wgnn_array *array, wgnn_tensor **tensor, wgnn_error *err);
// Takes over the tensor, even on failure. Without one, it copies the data.
wgnn_status wgnn_ort_memory_write(void *address, size_t bytes, wgnn_tensor *tensor, const void *data, wgnn_error *err);
bool wgnn_ort_memory_is_allocated(const void *address);

#endif
