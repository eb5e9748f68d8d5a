// Shapes, and the integer arithmetic of sizes.
#ifndef WGNN_BASE_SHAPE_H
#define WGNN_BASE_SHAPE_H

#include "wgnn/core.h"
#include <stdbool.h>

typedef struct wgnn_shape {
    int rank;
    int64_t dim[WGNN_MAX_RANK];
} wgnn_shape;
#define WGNN_SHAPE(...) ((wgnn_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// The number of elements, or -1 if a size is negative or the product of the non-zero sizes passes 2^56.
int64_t wgnn_shape_count(const wgnn_shape *shape);
bool wgnn_shape_equal(const wgnn_shape *a, const wgnn_shape *b);
// NumPy's rule. False if the shapes do not broadcast. out may be a or b.
bool wgnn_shape_broadcast(const wgnn_shape *a, const wgnn_shape *b, wgnn_shape *out);

// For messages: wgnn_shape_text(&shape).text reads "[1, 3, 224, 224]" and lasts until the end of the statement.
typedef struct wgnn_shape_string {
    char text[WGNN_MAX_RANK * 22 + 3];
} wgnn_shape_string;
wgnn_shape_string wgnn_shape_text(const wgnn_shape *shape);

static inline int64_t wgnn_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wgnn_max(int64_t a, int64_t b) { return a > b ? a : b; }
// For a >= 0 and b > 0.
static inline int64_t wgnn_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t wgnn_round_up(int64_t a, int64_t b) { return wgnn_ceil_div(a, b) * b; }

#endif
