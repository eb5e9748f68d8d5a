#include "tiler/tour.h"
#include "base/shape.h"

bool wgnn_tour_next(wgnn_tour *tour, wgnn_visit *out) {
    if (!tour->count) return false;
    const wgnn_rect *r = tour->regions;
    const int64_t top = r->start[0], left = r->start[1] + tour->across;
    const int64_t above = tour->blended[0] && top, beside = tour->blended[1] && left;
    const int64_t width = beside + wgnn_min(tour->strip, r->size[1] - tour->across);
    const int64_t row = tour->place / width - above, column = tour->place % width - beside;
    *out = (wgnn_visit){{top + row, left + column}, row >= 0 && column >= 0, width};
    if (++tour->place < width * (above + r->size[0])) return true;
    tour->place = 0;
    tour->across += tour->strip;
    if (tour->across < r->size[1]) return true;
    tour->across = 0;
    tour->regions++;
    tour->count--;
    return true;
}
