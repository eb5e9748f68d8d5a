#include "model/compare.h"
#include "array.h"
#include <math.h>
#include <string.h>

static double largest_finite(const wgnn_array *array) {
    double largest = 0;
    for (size_t i = 0, count = array_count(array); i < count; i++) {
        const double size = fabs(array_value(array, i));
        if (isfinite(size) && size > largest) largest = size;
    }
    return largest;
}

// Above 1 is a failure.
static double error_share(const wgnn_array *got, const wgnn_array *want, size_t i, tolerance rule, double largest) {
    if (!is_float(want->type)) { // By bytes, since a double cannot tell large integers apart.
        const size_t size = wgnn_dtype_size(want->type);
        return memcmp((const char *)got->data + i * size, (const char *)want->data + i * size, size) ? INFINITY : 0;
    }
    const double a = array_value(got, i), b = array_value(want, i);
    if (a == b || (isnan(a) && isnan(b))) return 0;
    if (!isfinite(a) || !isfinite(b)) return INFINITY;
    return fabs(a - b) / (rule.relative * (rule.elementwise ? fabs(b) : largest) + rule.absolute);
}

wgnn_status compare_arrays(const wgnn_array *got, const wgnn_array *want, tolerance rule, double *share,
                           wgnn_error *err) {
    if (got->type != want->type || got->rank != want->rank ||
        memcmp(got->dim, want->dim, want->rank * sizeof *want->dim) != 0)
        return FAIL(err, WGNN_INVALID, "output '%s' is %s %s, expected %s %s", got->name, wgnn_dtype_name(got->type),
                    array_shape(got).text, wgnn_dtype_name(want->type), array_shape(want).text);
    const size_t count = array_count(want);
    const double largest = largest_finite(want);
    size_t wrong = 0, worst = 0;
    double worst_share = 0;
    for (size_t i = 0; i < count; i++) {
        const double this_share = error_share(got, want, i, rule, largest);
        wrong += this_share > 1;
        if (this_share > worst_share) {
            worst_share = this_share;
            worst = i;
        }
    }
    *share = fmax(*share, worst_share);
    if (!wrong) return WGNN_OK;
    return FAIL(err, WGNN_INVALID,
                "output '%s' is wrong in %zu of %zu places; at worst element %zu is %.9g, expected %.9g", got->name,
                wrong, count, worst, array_value(got, worst), array_value(want, worst));
}
