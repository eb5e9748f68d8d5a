// Describing a convolution to the GEMM's main loop.
#include "kernels/conv/implicit_gemm.h"
#include "kernels/gemm/main_loop.h"
#include "kernels/tensor/sink.h"

// A 1x1 window that visits every pixel needs no geometry.
static void drop_trivial_window(wgnn_gemm_problem *p) {
    if (p->packing.bits && p->packing.k != p->a.shape.dim[3]) return; // Its channels are padded.
    if (wgnn_prologue_taps(&p->prologue) > 1) return;
    int64_t pixels = 1;
    for (int i = 0; i < p->window.rank; i++) {
        const wgnn_window_axis *w = &p->window.axis[i];
        if (w->size != 1 || w->stride != 1 || w->pad_before || p->output[i] != p->a.shape.dim[4 + i]) return;
        pixels *= p->output[i];
    }
    const int64_t *dim = p->a.shape.dim;
    const wgnn_shape b = WGNN_SHAPE(1, dim[1], dim[3], p->b.shape.dim[p->b.shape.rank - 1]);
    const wgnn_view channels_last = wgnn_view_move_axis(&p->a, 3, p->a.shape.rank - 1);
    if (!wgnn_view_reshape(&channels_last, &WGNN_SHAPE(1, dim[1], dim[2] * pixels, dim[3]), &p->a)) return;
    wgnn_view_reshape(&p->b, &b, &p->b);
    p->window.rank = 0;
}

static wgnn_status plan(wgnn_plan *plan, const wgnn_conv_op *op, wgnn_error *err) {
    const int spatial = op->window.rank;
    wgnn_gemm_problem p = {.out = op->out,
                           .window = op->window,
                           .packing = op->packing,
                           .words = op->words,
                           .prologue = op->prologue,
                           .exact = op->exact,
                           .int8 = op->int8,
                           .only_if = op->extreme,
                           .variant = op->variant};
    for (int i = 0; i < spatial; i++) p.output[i] = op->out.view.shape.dim[2 + i];
    // The groups are the batch.
    p.a = wgnn_view_split(&op->x, 1, op->groups);
    p.a = wgnn_view_move_axis(&p.a, 1, 0);
    p.a = wgnn_view_insert_axis(&p.a, 0);
    p.b = wgnn_view_split(&op->w, 0, op->groups);
    p.b = wgnn_view_move_axis(&p.b, 2, spatial + 2);
    p.b = wgnn_view_move_axis(&p.b, 1, spatial + 2);
    p.b = wgnn_view_insert_axis(&p.b, 0);
    wgnn_sink_split(&p.out, 1, op->groups);
    wgnn_sink_move_axis(&p.out, 2, spatial + 2);
    wgnn_sink_move_axis(&p.out, 1, 0);
    drop_trivial_window(&p);
    return wgnn_plan_main_loop(plan, &p, err);
}

static const char *refuses(const wgnn_caps *caps, const wgnn_conv_op *op) {
    (void)caps, (void)op;
    return NULL;
}

static bool is_preferred(const wgnn_caps *caps, const wgnn_conv_op *op) { return !refuses(caps, op); }

const wgnn_conv_algorithm wgnn_conv_implicit_gemm = {"implicit_gemm", refuses, is_preferred, plan};
