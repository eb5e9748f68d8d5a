// Matmuls that read the same input, such as those for q, k and v, as one. Each becomes a slice of its columns.
#ifndef WGNN_GRAPH_SIBLINGS_H
#define WGNN_GRAPH_SIBLINGS_H

#include "graph/fuse.h"

enum { WGNN_MOST_SIBLINGS = 3 };

typedef struct wgnn_sibling_rule {
    bool (*takes)(const wgnn_lazy *y);
    bool (*match)(const wgnn_lazy *a, const wgnn_lazy *b);
    wgnn_lazy *(*join)(wgnn_lazy *const *parts, int count, const wgnn_shape *shape); // NULL on failure.
} wgnn_sibling_rule;

// Whether two kernels have the same input, rows and precision.
bool wgnn_can_be_siblings(const wgnn_lazy *a, const wgnn_lazy *b);
// A pass like those of graph/weights.h. The biases are joined too.
bool wgnn_join_siblings(wgnn_lazy *const *order, size_t count, const wgnn_sibling_rule *rule);

#endif
