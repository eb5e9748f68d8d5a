// Telling on the host that a window has no data, so that the device need not see it.
#ifndef WGNN_TILER_MISSING_H
#define WGNN_TILER_MISSING_H

#include "wgnn/tiler.h"
#include <stdbool.h>

// `pixels` and `mask`, which may be NULL, are those of the rectangle `read`; `part` lies inside it.
bool wgnn_pixels_have_data(const wgnn_tiler_desc *desc, const void *pixels, const uint8_t *mask, const wgnn_rect *read,
                           const wgnn_rect *part);

#endif
