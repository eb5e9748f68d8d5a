// Handing tensors and sinks to a launch, for the snippets input.wgsl, output.wgsl and sink.wgsl.
#ifndef WGNN_KERNELS_BIND_H
#define WGNN_KERNELS_BIND_H

#include "gpu/launch.h"
#include "kernels/tensor/expr.h"

enum { WGNN_NO_LANES = -1 };

// Whether every aligned run of `width` elements along the axis is one aligned vector in memory.
bool wgnn_view_has_vectors(const wgnn_view *v, int axis, int width);
bool wgnn_view_has_f16x8(const wgnn_view *v, int axis); // Vectors of eight f16.

// Binds a view as NAME, to be accessed four elements at a time along `lane_axis`, or with WGNN_NO_LANES one at a time.
// Also sets the parameters NAME_size0, NAME_stride0 and so on for each axis, and counts its bytes as traffic.
void wgnn_launch_view(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis);
// For an F16 view that has vectors of 8 along `lane_axis`, which NAME_f16x8 then moves as they are.
void wgnn_launch_f16x8(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis);
// The same for an I8 input with vectors of 16, and NAME_i8x16.
void wgnn_launch_i8x16(wgnn_launch *l, const char *name, const wgnn_view *v, int lane_axis);

// The sink's last axis is its columns, and the row-major index over the other axes is its row.
wgnn_status wgnn_launch_sink(wgnn_launch *l, const wgnn_sink *sink, wgnn_error *err);
// The same, for a kernel that stores with store_pair.
wgnn_status wgnn_launch_sink_of_pairs(wgnn_launch *l, const wgnn_sink *sink, wgnn_error *err);

// Describes the device's fragments, for fragments.wgsl.
void wgnn_launch_fragments(wgnn_launch *l, const wgnn_caps *caps);

#endif
