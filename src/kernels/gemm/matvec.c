// Launching the matrix-vector kernel.
//
// A workgroup takes a strip of `panels` times 8 columns of one matrix through the whole of K, so no second dispatch has
// to add up partial sums. Its threads form `slices` that take turns along K, and their sums meet in workgroup memory.
// Small layers take as long as their latency, and so get narrow strips and many slices.
// Subgroups are not used: on an H100, adding up by shuffles first made layers of a decoder 5 to 35% slower.
#include "kernels/gemm/matvec.h"
#include "kernels/gemm/job.h"
#include "kernels/tensor/bind.h"
#include <assert.h>

enum { LEAST_SLICES = 2 }; // In the end two threads store each panel.

typedef struct launch_config {
    int panels, slices;
    int in_flight; // Steps along K that a thread fetches before it uses the first.
    int rows;
} launch_config;

bool wgnn_matvec_suits(int64_t m, int64_t k, int64_t n) {
    const bool needs_split_k = k > 16384 && n < 1024; // Too few workgroups would each read too much.
    // Past four rows the weights are read twice, which only a small layer's saved dispatches make up for.
    const bool reads_much_twice = m > 4 && k * n > 1 << 22;
    return m <= WGNN_MATVEC_ROWS && !needs_split_k && !reads_much_twice;
}

static int64_t columns_of(const wgnn_matvec_weights *w) {
    return w->packing.bits ? w->packing.n : w->view.shape.dim[1];
}

// Doubles `least` until it reaches n, or would pass `most`.
static int power_of_two(int least, int64_t n, int64_t most) {
    int power = least;
    while (power < n && power * 2 <= most) power *= 2;
    return power;
}

// The rules come from timing some 50 configurations on an H100, on the layers of decoders of 135M and 1B weights.
static launch_config choose_config(const wgnn_caps *caps, const wgnn_matvec_op *op) {
    enum { SHARED_BYTES_PER_THREAD = 48, THREADS_PER_UNIT = 1024 };
    const int64_t m = op->x.shape.dim[0], k = op->x.shape.dim[1], sides = op->gate ? 2 : 1;
    launch_config c = {.panels = 8, .slices = LEAST_SLICES, .in_flight = 1, .rows = power_of_two(1, m, 4)};
    if (caps->adapter.kind == WGNN_ADAPTER_SOFTWARE) return c;

    int64_t panels = 0;
    for (int i = 0; i < op->count; i++) panels += wgnn_ceil_div(columns_of(&op->weights[i]), WGNN_PANEL);
    const int64_t most_threads =
        wgnn_min(wgnn_min(caps->workgroup_threads, 512), caps->adapter.workgroup_bytes / SHARED_BYTES_PER_THREAD);
    // More slices than fill the GPU only have more to add up.
    const int64_t filling = (int64_t)caps->compute_units * THREADS_PER_UNIT / wgnn_max(panels, 1);
    if (op->weights[0].packing.bits) {
        c.slices =
            power_of_two(LEAST_SLICES, wgnn_ceil_div(k, WGNN_PANEL), wgnn_min(wgnn_max(filling, 16), 256 / sides));
        c.panels = (int)wgnn_max(128 / sides / c.slices, 1);
        return c;
    }
    // A strip is at least a 32-byte sector wide, and up to a 128-byte line where most compute units still get one.
    c.panels = power_of_two(2, 8, panels / sides * 3 / 2 / caps->compute_units);
    c.in_flight = c.rows == 1 ? 8 : 4;
    c.slices = power_of_two(LEAST_SLICES, wgnn_ceil_div(k, c.in_flight),
                            wgnn_min(wgnn_max(filling, 32), most_threads / sides / c.panels));
    return c;
}

static wgnn_status bind_floats(wgnn_launch *l, wgnn_plan *plan, const char *name, wgnn_view w, bool half,
                               wgnn_error *err) {
    WGNN_TRY(wgnn_gemm_pack_matrix(plan, &w, half ? WGNN_F16 : w.type, err));
    wgnn_launch_param(l, wgnn_launch_text(l, "%s_row", name), w.shape.dim[0] > 1 ? w.stride[0] : 0);
    (wgnn_view_has_f16x8(&w, 1) ? wgnn_launch_f16x8 : wgnn_launch_view)(l, name, &w, 1);
    return WGNN_OK;
}

wgnn_status wgnn_plan_matvec(wgnn_plan *plan, const wgnn_matvec_op *op, wgnn_error *err) {
    assert(op->count >= 1 && op->count <= WGNN_MATVEC_MATRICES && (!op->gate || op->count == 2));
    const launch_config c = choose_config(wgnn_plan_caps(plan), op);
    assert(c.slices >= LEAST_SLICES);
    const int bits = op->weights[0].packing.bits;
    const int64_t m = op->x.shape.dim[0], k = op->x.shape.dim[1];
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/gemm/matvec");
    wgnn_launch_label(&l, "matvec%s%s%s-%dx%dx%d", bits ? wgnn_launch_text(&l, "-int%d", bits) : "",
                      op->normalize ? "-norm" : "", op->gate ? "-gated" : "", c.rows, c.panels * WGNN_PANEL, c.slices);
    int64_t strips = 0, columns = 0;
    for (int i = 0; i < op->count; i++) {
        const wgnn_matvec_weights *w = &op->weights[i];
        const char *name = wgnn_launch_text(&l, "w%d", i);
        assert((w->packing.bits != 0) == (bits != 0) && (op->count == 1 || columns_of(w) % WGNN_PANEL == 0));
        if (bits) wgnn_launch_packed(&l, name, &w->packing, &w->view);
        if (!bits) WGNN_TRY(bind_floats(&l, plan, name, w->view, op->half, err));
        l.flops += 2.0 * (double)m * (double)k * (double)columns_of(w);
        if (op->gate) strips = columns = 0; // Both matrices serve the same columns.
        wgnn_launch_param(&l, wgnn_launch_text(&l, "n%d", i), columns_of(w));
        wgnn_launch_param(&l, wgnn_launch_text(&l, "first_strip%d", i), strips);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "first_column%d", i), columns);
        strips += wgnn_ceil_div(columns_of(w), (int64_t)c.panels * WGNN_PANEL);
        columns += columns_of(w);
    }
    // A step is one row of float weights, and eight of packed ones.
    wgnn_launch_view(&l, "x", &op->x, bits ? 1 : WGNN_NO_LANES);
    if (op->gain.buffer) wgnn_launch_view(&l, "gain", &op->gain, bits ? 0 : WGNN_NO_LANES);
    WGNN_TRY(wgnn_launch_sink(&l, &op->out, err));
    wgnn_launch_define(&l, "PACKED", bits != 0);
    wgnn_launch_define(&l, "MATRICES", op->count);
    wgnn_launch_define_text(&l, "GATE", op->gate ? op->gate : "");
    wgnn_launch_define(&l, "NORMALIZE", op->normalize);
    wgnn_launch_define(&l, "GAIN", op->gain.buffer != NULL);
    wgnn_launch_define(&l, "ROWS", c.rows);
    wgnn_launch_define(&l, "PANELS", c.panels);
    wgnn_launch_define(&l, "SLICES", c.slices);
    wgnn_launch_define(&l, "IN_FLIGHT", c.in_flight);
    wgnn_launch_param_float(&l, "epsilon", op->epsilon);
    wgnn_launch_param(&l, "m", m);
    wgnn_launch_param(&l, "k", k);
    wgnn_launch_param(&l, "bands", wgnn_ceil_div(m, c.rows));
    return wgnn_launch_add(&l, plan, strips * wgnn_ceil_div(m, c.rows), c.panels * c.slices * (op->gate ? 2 : 1), err);
}
