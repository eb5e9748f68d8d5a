// The cost model that weighs Winograd and the FFT against implicit GEMM.
#include "kernels/conv/transform/cost.h"
#include <math.h>

// What an H100 does in a microsecond on each of its compute units, and what a dispatch costs it.
static const double FLOPS = 2.7e5, BYTES = 1.9e4, DISPATCH = 4;

// The GEMM works in blocks, and takes some steps to get going.
static double gemm_cost(const wgnn_caps *caps, double batches, int64_t rows, int64_t depth, int64_t columns) {
    const double area = (double)wgnn_round_up(rows, 64) * (double)wgnn_round_up(columns, 32);
    return DISPATCH + 2 * batches * area * (double)(depth + 24) / (FLOPS * caps->compute_units);
}

static double traffic_cost(const wgnn_caps *caps, double bytes) {
    return DISPATCH + bytes / (BYTES * caps->compute_units);
}

// An FFT of over 64 points has a third stage and reads shorter runs, which makes it a quarter slower.
static double pass_cost(const wgnn_caps *caps, const wgnn_tile_axis *axis, double bytes) {
    return traffic_cost(caps, axis->samples > 64 ? 1.25 * bytes : bytes);
}

static double filter_bytes(const wgnn_tiles *t) {
    const int64_t *w = t->op.w.shape.dim;
    return (double)(t->points * w[0]) * (double)wgnn_tiles_width(t, w[2]) * (double)wgnn_tiles_width(t, w[1]) *
           sizeof(float);
}

double wgnn_tiles_cost(const wgnn_caps *caps, const wgnn_tiles *t) {
    const int64_t tiles = wgnn_tiles_count(t), *w = t->op.w.shape.dim;
    const int64_t depth = wgnn_tiles_width(t, w[2]), width = wgnn_tiles_width(t, w[1]);
    const double batches = (double)t->points * (double)t->op.groups, size = batches * sizeof(float);
    const double inputs = size * (double)tiles * (double)depth, outputs = size * (double)tiles * (double)width;
    const double filters = filter_bytes(t);
    // Filters that do not fit are taken in slices, each of which transforms the input again.
    const double slices = ceil(filters / (double)t->op.groups / (double)wgnn_conv_workspace(caps));

    double forward = pass_cost(caps, &t->axis[1], wgnn_view_bytes(&t->op.x) + inputs);
    double back = pass_cost(caps, &t->axis[1], outputs + wgnn_view_bytes(&t->op.out.view));
    if (t->transform->parts == 2 && t->axis[0].samples > 1) { // The FFT takes a pass for each axis.
        forward += pass_cost(caps, &t->axis[0], 2 * inputs);
        back += pass_cost(caps, &t->axis[0], 2 * outputs);
    }
    const double gemm =
        fmax(gemm_cost(caps, batches, tiles, depth, width), traffic_cost(caps, slices * inputs + filters + outputs));
    const double packing = wgnn_buffer_is_constant(t->op.w.buffer) ? 0 : traffic_cost(caps, 1.5 * filters);
    return packing + slices * forward + gemm + back;
}

bool wgnn_tiles_wins(const wgnn_caps *caps, const wgnn_tiles *t) {
    const wgnn_conv_op *op = &t->op;
    const bool half = op->x.type == WGNN_F16 || op->out.view.type == WGNN_F16;
    if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE || (half && caps->adapter.matrix_m)) return false;
    const int64_t *w = op->w.shape.dim, pixels = wgnn_view_count(&op->out.view) / (w[0] * w[1]);
    const int64_t depth = w[2] * w[3] * w[4];
    // Transformed filters are several times as large as plain ones, which a small job does not repay. Narrow groups
    // have kernels of their own.
    const double flops = 2 * (double)wgnn_view_count(&op->out.view) * (double)depth;
    if (flops < 1e9 || (op->groups > 1 && w[2] < 8)) return false;
    const double plain_bytes = (double)wgnn_view_count(&op->w) * sizeof(float);
    if (filter_bytes(t) > fmax((double)wgnn_conv_workspace(caps), 4 * plain_bytes)) return false;
    return wgnn_tiles_cost(caps, t) < 0.8 * gemm_cost(caps, (double)op->groups, pixels, depth, w[1]);
}
