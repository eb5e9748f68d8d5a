#include "tiler/traversal.h"
#include "base/shape.h"

bool wgnn_traversal_next(wgnn_traversal *order, wgnn_visit *out) {
    if (!order->count) return false;
    const wgnn_rect *r = order->regions;
    const int64_t top = r->start[0], left = r->start[1] + order->across;
    const int64_t above = order->blended[0] && top, beside = order->blended[1] && left;
    const int64_t width = beside + wgnn_min(order->strip, r->size[1] - order->across);
    const int64_t row = order->place / width - above, column = order->place % width - beside;
    *out = (wgnn_visit){.cell = {top + row, left + column}, .wanted = row >= 0 && column >= 0, .width = width};
    if (++order->place < width * (above + r->size[0])) return true;
    order->place = 0;
    order->across += order->strip;
    if (order->across < r->size[1]) return true;
    order->across = 0;
    order->regions++;
    order->count--;
    return true;
}
