// Tensors that the application sees hold their elements as the host does. Kernels compute in fewer types, so the rest
// are widened on their way in and narrowed on their way out.
#ifndef WGNN_KERNELS_HOST_TYPES_H
#define WGNN_KERNELS_HOST_TYPES_H

#include "base/dtype.h"
#include "kernels/tensor/view.h"

// The type in which kernels keep it.
wgnn_dtype wgnn_dtype_storage(const wgnn_caps *caps, wgnn_dtype type);

// A host view is dense, in any order, has any type, and starts on a word. These two give a view of the same
// shape and strides in the storage type: the host view itself if that is its type, or else a temporary.
wgnn_status wgnn_plan_widen(wgnn_plan *plan, const wgnn_view *host, wgnn_view *out, wgnn_error *err);
wgnn_status wgnn_view_before_narrowing(wgnn_plan *plan, const wgnn_view *host, wgnn_view *out, wgnn_error *err);
// Follows the last of those, once `wide` has been written.
wgnn_status wgnn_plan_narrow(wgnn_plan *plan, const wgnn_view *wide, const wgnn_view *host, wgnn_error *err);
// Submits a copy between two host views of one type and shape.
wgnn_status wgnn_copy_host_view(wgnn_device *dev, const wgnn_view *from, const wgnn_view *to, wgnn_error *err);

#endif
