// Fractions, for the input pixels that one position of a tensor stands for.
#ifndef WGNN_TILER_RATIO_H
#define WGNN_TILER_RATIO_H

#include "base/shape.h"
#include <assert.h>

// Positive, and in lowest terms.
typedef struct wgnn_ratio {
    int64_t num, den;
} wgnn_ratio;

static inline int64_t wgnn_gcd(int64_t a, int64_t b) { return b ? wgnn_gcd(b, a % b) : a; }
static inline int64_t wgnn_lcm(int64_t a, int64_t b) { return a / wgnn_gcd(a, b) * b; }
// For any a, and b > 0.
static inline int64_t wgnn_div_down(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t wgnn_div_up(int64_t a, int64_t b) { return -wgnn_div_down(-a, b); }

static inline wgnn_ratio wgnn_ratio_of(int64_t num, int64_t den) {
    assert(num > 0 && den > 0);
    const int64_t common = wgnn_gcd(num, den);
    return (wgnn_ratio){num / common, den / common};
}

static inline bool wgnn_ratio_equal(wgnn_ratio a, wgnn_ratio b) { return a.num == b.num && a.den == b.den; }

#endif
