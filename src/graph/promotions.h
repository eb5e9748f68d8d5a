// The layers that f16 has turned out to be too narrow for.
//
// A layer is promoted each time that it reports an overflow. The first time, its result is stored in f32, as is
// whatever follows from that by elementwise work, and a kernel that reads any of these computes in f32. That is all a
// residual stream needs. The second time it was an input or a weight that overflowed, and the layer computes in f32
// too.
#ifndef WGNN_GRAPH_PROMOTIONS_H
#define WGNN_GRAPH_PROMOTIONS_H

#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"

typedef enum wgnn_promotion { WGNN_NOT_PROMOTED, WGNN_STORES_F32, WGNN_COMPUTES_F32 } wgnn_promotion;

// All zeros has none.
typedef struct wgnn_promotions {
    wgnn_map once, twice;
    WGNN_LIST(const char *) layers; // In the order of their first promotion.
    bool all;
} wgnn_promotions;

// The name has to last as long as they do. `earlier` counts the promotions that the same run has needed already: so
// that it ends soon, all layers are promoted after a few dozen.
wgnn_status wgnn_promote(wgnn_promotions *p, const char *layer, int earlier, wgnn_error *err);
wgnn_promotion wgnn_promotion_of(const wgnn_promotions *p, const char *layer); // p may be NULL.
// Changes with every promotion, so that it can be part of a plan's key.
int64_t wgnn_promotions_version(const wgnn_promotions *p);
void wgnn_promotions_free(wgnn_promotions *p);

#endif
