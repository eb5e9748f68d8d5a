// Looking on the host at which pixels are missing, so that the device need not see a window without data.
#ifndef WGNN_TILER_MISSING_H
#define WGNN_TILER_MISSING_H

#include "wgnn/tiler.h"
#include <stdbool.h>

// `pixels` and `mask`, which may be NULL, are those of the rectangle `read`; `part` lies inside it.
bool wgnn_pixels_have_data(const wgnn_tiler_desc *desc, const void *pixels, const uint8_t *mask, const wgnn_rect *read,
                           const wgnn_rect *part);

// Whether a valid one among `count` pixels has an integer that may have been, or would be, rounded to an f32.
bool wgnn_pixels_exceed_f32(const wgnn_tiler_desc *desc, const void *pixels, const uint8_t *mask, size_t count);

#endif
