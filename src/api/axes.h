// Reading the fields of a descriptor that select axes. Bit i of the result selects axis i.
#ifndef WGNN_API_AXES_H
#define WGNN_API_AXES_H

#include "api/call.h"

// The last `count` axes, by default one, and their shape.
wgnn_status wgnn_field_last_axes(const wgnn_shape *x, uint32_t count, uint32_t *axes, wgnn_shape *shape,
                                 wgnn_error *err);
// A negative axis counts from the end.
wgnn_status wgnn_field_axis(const char *name, const wgnn_shape *shape, int32_t axis, uint32_t *axes, wgnn_error *err);

#endif
