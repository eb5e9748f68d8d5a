// Bounding the largest eigenvalue of the Laplacian, which limits the step of diffusion.
#include "sheaf/graph.h"
#include <math.h>

// The largest sum of magnitudes along a line, in one of a sparse map's two sorted lists. NULL values are ones.
static double longest_sparse_line(const uint32_t *list, size_t count, const float *values) {
    double most = 0, sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && list[3 * i] != list[3 * i - 3]) sum = 0;
        sum += values ? fabsf(values[list[3 * i + 2]]) : 1;
        most = fmax(most, sum);
    }
    return most;
}

static double longest_dense_line(const float *values, size_t lines, size_t line_step, size_t length, size_t step) {
    double most = 0;
    for (size_t line = 0; line < lines; line++) {
        double sum = 0;
        for (size_t i = 0; i < length; i++) sum += fabsf(values[line * line_step + i * step]);
        most = fmax(most, sum);
    }
    return most;
}

// No less than the spectral norm, whose square is at most the product of the 1-norm and the infinity norm.
static double norm_of(const wgnn_sheaf_graph *g, size_t number, const float *all_values) {
    const wgnn_sheaf_map *m = &g->maps[number];
    const float *values = all_values + g->map_rows[number].values;
    if (m->kind == WGNN_SHEAF_MAP_IDENTITY) return 1;
    if (m->kind == WGNN_SHEAF_MAP_DIAGONAL) return longest_dense_line(values, m->rows, 1, 1, 1);
    if (m->kind == WGNN_SHEAF_MAP_DENSE) {
        double squares = 0;
        for (size_t i = 0; i < (size_t)m->rows * m->columns; i++) squares += (double)values[i] * values[i];
        return sqrt(fmin(squares, longest_dense_line(values, m->rows, m->columns, m->columns, 1) *
                                      longest_dense_line(values, m->columns, 1, m->rows, m->columns)));
    }
    const uint32_t *list = g->tables.at + g->map_rows[number].entries;
    const size_t count = *list++;
    if (m->kind == WGNN_SHEAF_MAP_PROJECTION) values = NULL;
    return sqrt(longest_sparse_line(list, count, values) * longest_sparse_line(list + 3 * count, count, values));
}

static double largest_sum(const wgnn_sheaf_graph *g, const float *values, double *norms, double *sums) {
    double most = 0;
    for (size_t i = 0; i < g->map_count; i++) norms[i] = norm_of(g, i, values);
    for (int64_t e = 0; e < g->on_device.edges; e++) {
        const wgnn_edge_row *edge = &g->edges[e];
        double norm[2];
        for (int side = 0; side < 2; side++)
            norm[side] = edge->map[side] == WGNN_SHEAF_NO_MAP ? 1 : norms[edge->map[side]];
        for (int side = 0; side < 2; side++) {
            sums[edge->node[side]] += g->weights[e] * norm[side] * (norm[0] + norm[1]);
            most = fmax(most, sums[edge->node[side]]);
        }
    }
    return most;
}

wgnn_status wgnn_sheaf_spectral_bound(wgnn_device *dev, const wgnn_sheaf_graph *g, double *out, wgnn_error *err) {
    float *values = wgnn_alloc(g->value_count, sizeof *values);
    double *norms = wgnn_alloc(g->map_count + (size_t)g->on_device.nodes, sizeof *norms);
    const wgnn_status st =
        values && norms ? wgnn_sheaf_values_read(dev, g, 0, values, g->value_count, err) : wgnn_fail_memory(err);
    if (!st) *out = largest_sum(g, values, norms, norms + g->map_count);
    wgnn_free(values);
    wgnn_free(norms);
    return st;
}
