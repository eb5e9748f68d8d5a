#include "tiler/grid.h"

static int64_t cell_in_input(const wgnn_grid *g, int64_t i) { return i * g->cell / g->stride.den * g->stride.num; }

int64_t wgnn_grid_origin(const wgnn_grid *g, int64_t i) {
    return wgnn_max(wgnn_min(cell_in_input(g, i) - g->lead, g->padded - g->window), 0) - g->pad_before;
}

wgnn_interval wgnn_grid_cell(const wgnn_grid *g, int64_t i) {
    return (wgnn_interval){i * g->cell, i + 1 < g->cells ? g->cell : g->length - i * g->cell};
}

int64_t wgnn_grid_offset(const wgnn_grid *g, int64_t i, int64_t of) {
    return i * g->cell + g->skip - (wgnn_grid_origin(g, of) + g->pad_before) / g->stride.num * g->stride.den;
}

wgnn_interval wgnn_grid_read(const wgnn_grid *g, int64_t i) {
    const int64_t first = wgnn_grid_origin(g, i), last = first + g->window - 1, edge = g->size - 1;
    // What overhangs is mirrored about the outermost pixel, and may reach further in than the window does.
    const int64_t low = wgnn_max(wgnn_min(first, 2 * edge - last), 0), high = wgnn_min(wgnn_max(last, -first), edge);
    return (wgnn_interval){low, high - low + 1};
}

wgnn_interval wgnn_grid_under(const wgnn_grid *g, int64_t i, int64_t beyond) {
    const int64_t start = cell_in_input(g, i), end = wgnn_min(wgnn_grid_origin(g, i) + g->window, g->size);
    const int64_t size = wgnn_ceil_div((wgnn_grid_cell(g, i).size + beyond) * g->stride.num, g->stride.den);
    return (wgnn_interval){start, wgnn_min(size, end - start)};
}

int64_t wgnn_grid_largest_cell(const wgnn_grid *g) {
    return wgnn_max(wgnn_grid_cell(g, 0).size, wgnn_grid_cell(g, g->cells - 1).size);
}
