#include "base/shape.h"
#include <inttypes.h>
#include <stdio.h>

int64_t wgnn_shape_count(const wgnn_shape *shape) {
    const int64_t most = INT64_C(1) << 56; // Leaves room to multiply by an element size and to round up.
    int64_t count = 1;
    bool empty = false;
    for (int i = 0; i < shape->rank; i++) {
        const int64_t size = shape->dim[i];
        if (size < 0 || size > most / count) return -1;
        if (size == 0) empty = true;
        count *= size ? size : 1;
    }
    return empty ? 0 : count;
}

bool wgnn_shape_equal(const wgnn_shape *a, const wgnn_shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dim[i] != b->dim[i]) return false;
    return true;
}

bool wgnn_shape_broadcast(const wgnn_shape *a, const wgnn_shape *b, wgnn_shape *out) {
    wgnn_shape both = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (int i = 1; i <= both.rank; i++) {
        const int64_t x = i <= a->rank ? a->dim[a->rank - i] : 1, y = i <= b->rank ? b->dim[b->rank - i] : 1;
        if (x != y && x != 1 && y != 1) return false;
        both.dim[both.rank - i] = x == 1 ? y : x;
    }
    *out = both;
    return true;
}

wgnn_shape_string wgnn_shape_text(const wgnn_shape *shape) {
    wgnn_shape_string s = {"["};
    size_t at = 1;
    for (int i = 0; i < shape->rank; i++)
        at += (size_t)snprintf(s.text + at, sizeof s.text - at, "%s%" PRId64, i ? ", " : "", shape->dim[i]);
    snprintf(s.text + at, sizeof s.text - at, "]");
    return s;
}
