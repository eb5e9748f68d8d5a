// A tensor holds class codes if the input reaches it only through comparisons, and nothing has averaged it since. That
// covers ArgMax, which is the least of where(x == max(x), 0 1 2 ..., last), and a threshold, and whatever recodes,
// combines or enlarges those afterwards.
#include "tiler/meaning.h"
#include "graph/indexing.h"
#include "graph/patterns.h"
#include "tiler/harness.h"
#include <math.h>
#include <string.h>

enum { MOST_CLASSES = 1 << 16, MEASUREMENTS = 0 };

static int64_t classes_of_table(const wgnn_lazy *table) {
    if (table->count > MOST_CLASSES) return WGNN_TILER_UNCOUNTED;
    double largest = 0;
    for (size_t i = 0; i < (size_t)table->count; i++) {
        const double code = wgnn_element_float(table->data, table->type, i);
        if (!(code >= 0 && code < MOST_CLASSES) || code != floor(code)) return WGNN_TILER_UNCOUNTED;
        largest = fmax(largest, code);
    }
    return (int64_t)largest + 1;
}

// How many of y's first arguments its values are picked from, unchanged. 0 if it computes new ones.
static size_t sources_of_values(const wgnn_lazy *y) {
    static const char *const casts[] = {"same", "to_f32", "to_i32", "to_i64"};
    if (y->kind == WGNN_LAZY_CALL) {
        for (size_t i = 0; i < WGNN_COUNT(casts); i++)
            if (is_call(y, casts[i])) return 1;
        return is_call(y, "where") ? 2 : 0;
    }
    if (y->kind != WGNN_LAZY_KERNEL) return y->kind == WGNN_LAZY_RESULT ? 0 : y->arg_count;
    if (y->kernel == &wgnn_kernel_reduce) {
        const wgnn_reduction how = ((const wgnn_axes_params *)y->params)->reduction;
        return how == WGNN_REDUCE_MAX || how == WGNN_REDUCE_MIN;
    }
    if (y->kernel == &wgnn_kernel_pool) return !((const wgnn_pool_params *)y->params)->average;
    if (y->kernel == &wgnn_kernel_resample) {
        const wgnn_resampling *how = y->params;
        return how->taps[0] == 1 && how->taps[1] == 1;
    }
    return y->kernel == &wgnn_kernel_take || y->kernel == &wgnn_kernel_take_checked;
}

// `known` has the answers for y's arguments, by id. A constant is never MEASUREMENTS.
static int64_t classes_of(const wgnn_lazy *y, const int64_t *known) {
    if (y->type == WGNN_BOOL) return 2;
    if (y->kind == WGNN_LAZY_HOST) return classes_of_table(y);
    const bool is_narrowing = is_call(y, "wrap"); // The last step of a cast to 8 or 16 bits.
    if (is_narrowing && known[y->arg[0]->id] <= INT8_MAX + 1) return known[y->arg[0]->id];
    const size_t sources = sources_of_values(y);
    if (!sources && y->kind != WGNN_LAZY_CALL) return y->constant ? WGNN_TILER_UNCOUNTED : MEASUREMENTS;
    int64_t most = 0;
    bool counted = sources > 0;
    for (size_t i = 0; i < (sources ? sources : y->arg_count); i++) {
        const int64_t classes = known[y->arg[i]->id];
        if (classes == MEASUREMENTS) return MEASUREMENTS;
        counted &= classes != WGNN_TILER_UNCOUNTED;
        most = wgnn_max(most, classes);
    }
    if (counted) return most;
    return y->type == WGNN_U8 ? UINT8_MAX + 1 : WGNN_TILER_UNCOUNTED;
}

int64_t wgnn_count_classes(const wgnn_lazy *y) {
    int64_t *known = wgnn_trace_alloc(y->trace, y->id + 1, sizeof *known);
    const wgnn_lazy **ancestors = wgnn_ancestors_of(y);
    if (!known || !ancestors || y->constant) return MEASUREMENTS;
    for (uint32_t id = 0; id <= y->id; id++)
        if (ancestors[id]) known[id] = classes_of(ancestors[id], known);
    return known[y->id];
}

bool wgnn_holds_fractions(const wgnn_lazy *y) {
    while (sources_of_values(y) == 1 || (y->kind == WGNN_LAZY_KERNEL && y->kernel == &wgnn_kernel_resample))
        y = y->arg[0];
    if (y->kind != WGNN_LAZY_KERNEL) return is_call(y, "sigmoid") || is_call(y, "tanh");
    return y->kernel == &wgnn_kernel_softmax && !((const wgnn_axes_params *)y->params)->logarithm;
}

// The axis of y's argument x that becomes the given one of y, or -1 if none does.
static int source_axis(const wgnn_lazy *y, int axis, const wgnn_lazy *x) {
    if (y->kind == WGNN_LAZY_PERMUTE) return y->axes[axis];
    const wgnn_shape *from = &x->shape, *to = &y->shape;
    if (y->kind != WGNN_LAZY_RESHAPE) {
        const int aligned = axis - (to->rank - from->rank);
        return aligned >= 0 && from->dim[aligned] > 1 ? aligned : -1;
    }
    const int64_t stride = wgnn_shape_product(to, axis + 1, to->rank);
    for (int i = 0; i < from->rank; i++)
        if (from->dim[i] == to->dim[axis] && wgnn_shape_product(from, i + 1, from->rank) == stride) return i;
    return -1;
}

bool wgnn_axis_holds_features(const wgnn_lazy *y, int axis) {
    while (axis >= 0 && y->shape.dim[axis] > 1) {
        if (y->kind == WGNN_LAZY_KERNEL) {
            const bool is_last = axis == y->shape.rank - 1;
            if (y->kernel == &wgnn_kernel_conv) return axis == 1;
            if (y->kernel == &wgnn_kernel_matmul || y->kernel == &wgnn_kernel_attention) return is_last;
        }
        const wgnn_lazy *x = NULL;
        for (size_t i = 0; !x && i < y->arg_count; i++)
            if (!y->arg[i]->constant && source_axis(y, axis, y->arg[i]) >= 0) x = y->arg[i];
        if (!x) break;
        axis = source_axis(y, axis, x);
        y = x;
    }
    return false;
}
