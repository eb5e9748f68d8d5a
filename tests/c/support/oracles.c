#include "support/oracles.h"
#include "support/harness.h"
#include <float.h>
#include <math.h>

// The kernels sum in blocks and trees, so their error does not grow with the length as that of one long sum would.
static const double sum_error = 16 * FLT_EPSILON;

oracle_result oracle_blank(int64_t count) { return (oracle_result){test_doubles(count), test_doubles(count)}; }

int64_t oracle_project(const wgnn_shape *whole, const wgnn_shape *part, int64_t index) {
    int64_t result = 0, stride = 1;
    for (int axis = whole->rank - 1; axis >= 0; index /= whole->dim[axis--]) {
        if (part->dim[axis] > 1) result += index % whole->dim[axis] * stride;
        stride *= part->dim[axis];
    }
    return result;
}

wgnn_shape oracle_collapse(wgnn_shape shape, uint32_t axes) {
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1) shape.dim[i] = 1;
    return shape;
}

static double larger(double a, double b) { return isnan(a) || a > b ? a : b; }

// Where one tap of one output falls: its index in x, -1 in the padding, or -2 beyond it.
static int64_t find_tap(const wgnn_shape *in, const wgnn_shape *out, const wgnn_window *w, int64_t output,
                        int64_t tap) {
    int64_t index = 0, stride = 1, outside = 0;
    for (int i = w->rank - 1; i >= 0; i--) {
        const wgnn_window_axis *a = &w->axis[i];
        const int64_t at = output % out->dim[2 + i] * a->stride + tap % a->size * a->dilation - a->pad_before;
        if (at < 0 || at >= in->dim[2 + i]) outside = wgnn_max(outside, at >= in->dim[2 + i] + a->pad_after ? 2 : 1);
        index += at * stride;
        stride *= in->dim[2 + i];
        output /= out->dim[2 + i];
        tap /= a->size;
    }
    return outside ? -outside : output * stride + index;
}

oracle_result oracle_pool(const double *x, wgnn_shape in, wgnn_shape out, const wgnn_window *window, bool average,
                          bool count_padding) {
    const int64_t count = wgnn_shape_count(&out);
    const oracle_result r = oracle_blank(count);
    int64_t taps = 1;
    for (int i = 0; i < window->rank; i++) taps *= window->axis[i].size;
    for (int64_t o = 0; o < count; o++) {
        double most = -INFINITY, sum = 0, scale = 0, cells = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t at = find_tap(&in, &out, window, o, tap);
            cells += at >= 0 || (at == -1 && count_padding);
            if (at < 0) continue;
            most = larger(most, x[at]);
            sum += x[at];
            scale += fabs(x[at]);
        }
        r.values[o] = average ? sum / fmax(cells, 1) : most;
        r.bounds[o] = average ? sum_error * scale / fmax(cells, 1) : 0;
    }
    return r;
}

oracle_result oracle_reduce(const double *x, wgnn_shape shape, uint32_t axes, wgnn_reduction how) {
    const wgnn_shape out = oracle_collapse(shape, axes);
    const int64_t count = wgnn_shape_count(&shape), results = wgnn_shape_count(&out);
    const double n = (double)count / (double)results;
    const oracle_result r = oracle_blank(results);
    const double *peak = how == WGNN_REDUCE_LOG_SUM_EXP ? oracle_reduce(x, shape, axes, WGNN_REDUCE_MAX).values : NULL;
    for (int64_t o = 0; o < results; o++)
        r.values[o] = how == WGNN_REDUCE_MAX   ? -INFINITY
                      : how == WGNN_REDUCE_MIN ? INFINITY
                                               : how == WGNN_REDUCE_PRODUCT;
    for (int64_t i = 0; i < count; i++) {
        const int64_t o = oracle_project(&shape, &out, i);
        double term = how == WGNN_REDUCE_SUM_ABS ? fabs(x[i]) : how == WGNN_REDUCE_SUM_SQUARES ? x[i] * x[i] : x[i];
        if (peak) term = exp(x[i] - (isfinite(peak[o]) ? peak[o] : 0));
        switch (how) {
        case WGNN_REDUCE_MAX: r.values[o] = larger(r.values[o], term); break;
        case WGNN_REDUCE_MIN: r.values[o] = -larger(-r.values[o], -term); break;
        case WGNN_REDUCE_PRODUCT: r.values[o] *= term; break;
        default: r.values[o] += term, r.bounds[o] += sum_error * fabs(term);
        }
    }
    for (int64_t o = 0; o < results; o++) {
        if (how == WGNN_REDUCE_MEAN) r.values[o] /= n, r.bounds[o] /= n;
        if (how == WGNN_REDUCE_PRODUCT) r.bounds[o] = n * FLT_EPSILON * fabs(r.values[o]);
        if (peak) r.values[o] = log(r.values[o]) + (isfinite(peak[o]) ? peak[o] : 0), r.bounds[o] = 4 * sum_error;
    }
    return r;
}

oracle_result oracle_softmax(const double *x, wgnn_shape shape, uint32_t axes, bool logarithm) {
    const wgnn_shape out = oracle_collapse(shape, axes);
    const int64_t count = wgnn_shape_count(&shape);
    const double *total = oracle_reduce(x, shape, axes, WGNN_REDUCE_LOG_SUM_EXP).values;
    const oracle_result r = oracle_blank(count);
    for (int64_t i = 0; i < count; i++) {
        const double all = total[oracle_project(&shape, &out, i)], share = isfinite(all) ? x[i] - all : NAN;
        // The error of an exponential grows with its argument.
        const double error = isfinite(share) ? 4 * sum_error + 3 * FLT_EPSILON * fabs(share) : 0;
        r.values[i] = logarithm ? share : exp(share);
        r.bounds[i] = logarithm ? error : error * r.values[i];
    }
    return r;
}

oracle_normalized oracle_normalize(const double *x, wgnn_shape shape, uint32_t axes, double epsilon, bool uncentred) {
    const wgnn_shape out = oracle_collapse(shape, axes);
    const int64_t count = wgnn_shape_count(&shape), results = wgnn_shape_count(&out);
    oracle_normalized r = {oracle_blank(count), oracle_blank(results)};
    if (!uncentred) r.mean.values = oracle_reduce(x, shape, axes, WGNN_REDUCE_MEAN).values;
    double *squares = test_doubles(count);
    for (int64_t i = 0; i < count; i++) {
        r.y.values[i] = x[i] - r.mean.values[oracle_project(&shape, &out, i)];
        squares[i] = r.y.values[i] * r.y.values[i];
    }
    r.variance = oracle_reduce(squares, shape, axes, WGNN_REDUCE_MEAN);
    for (int64_t o = 0; o < results; o++) {
        // A mean is good to a few units in its own last place, and equal elements have an exact one.
        const double spread = sqrt(r.variance.values[o]), slip = 4 * FLT_EPSILON * fabs(r.mean.values[o]);
        r.mean.bounds[o] = spread > 0 ? sum_error * spread + slip : 0;
        r.variance.bounds[o] += slip * spread;
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t o = oracle_project(&shape, &out, i);
        const double variance = r.variance.values[o] + epsilon;
        r.y.values[i] /= sqrt(variance);
        r.y.bounds[i] = r.mean.bounds[o] / sqrt(variance) + 1e-6 +
                        fabs(r.y.values[i]) * (r.variance.bounds[o] / variance + 4 * FLT_EPSILON);
    }
    return r;
}
