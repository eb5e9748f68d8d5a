// Packing quantised weights, and looking up their columns.
#include "kernels/quantized/packed.h"
#include "kernels/tensor/bind.h"
#include <assert.h>

enum { THREADS = 128, UNIT_WORDS = 4 };

// Where the parts of a panel start, and its size, in units.
typedef struct panel_layout {
    int64_t blocks, scales, zeros, size;
} panel_layout;

static panel_layout layout_of(const wgnn_packing *p) {
    assert(p->bits == 2 || p->bits == 4 || p->bits == 8);
    assert(p->block % WGNN_PANEL == 0);
    panel_layout l = {.blocks = p->block ? wgnn_ceil_div(p->k, p->block) : 1};
    const int64_t float_units = p->half_scales ? l.blocks : 2 * l.blocks;
    l.scales = wgnn_ceil_div(p->k, WGNN_PANEL) * p->bits / 2;
    l.size = l.zeros = l.scales + float_units;
    if (p->zeros == WGNN_ZEROS_BYTES) l.size += wgnn_ceil_div(l.blocks, 2);
    if (p->zeros == WGNN_ZEROS_FLOATS) l.size += float_units;
    return l;
}

wgnn_shape wgnn_packed_shape(const wgnn_packing *packing) {
    return WGNN_SHAPE(wgnn_ceil_div(packing->n, WGNN_PANEL), layout_of(packing).size * UNIT_WORDS);
}

void wgnn_launch_packed(wgnn_launch *l, const char *name, const wgnn_packing *packing, const wgnn_view *words) {
    static const char *const zeros[] = {"uniform", "bytes", "floats"};
    const panel_layout layout = layout_of(packing);
    assert(words->offset == 0);
    wgnn_launch_buffer(l, name, words->buffer, 0, (uint64_t)wgnn_view_bytes(words));
    wgnn_launch_define_text(l, wgnn_launch_text(l, "%s_MODE", name), "packed");
    wgnn_launch_define(l, wgnn_launch_text(l, "%s_BITS", name), packing->bits);
    wgnn_launch_define(l, wgnn_launch_text(l, "%s_BLOCK", name), packing->block);
    wgnn_launch_define(l, wgnn_launch_text(l, "%s_HALF", name), packing->half_scales);
    wgnn_launch_define_text(l, wgnn_launch_text(l, "%s_ZEROS", name), zeros[packing->zeros]);
    wgnn_launch_param_float(l, wgnn_launch_text(l, "%s_zero", name), (float)packing->zero);
    wgnn_launch_param(l, wgnn_launch_text(l, "%s_scales", name), layout.scales);
    wgnn_launch_param(l, wgnn_launch_text(l, "%s_zeros", name), layout.zeros);
    wgnn_launch_param(l, wgnn_launch_text(l, "%s_units", name), layout.size);
    l->bytes += wgnn_view_bytes(words);
}

wgnn_status wgnn_plan_pack(wgnn_plan *plan, const wgnn_pack_op *op, wgnn_error *err) {
    const wgnn_packing *p = &op->packing;
    const wgnn_view *codes = &op->codes;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/quantized/pack");
    wgnn_launch_packed(&l, "out", p, &op->out);
    wgnn_launch_whole(&l, "codes", codes->buffer);
    wgnn_launch_view(&l, "scales", &op->scales, WGNN_NO_LANES);
    if (op->zeros.buffer) wgnn_launch_view(&l, "zeros", &op->zeros, WGNN_NO_LANES);
    wgnn_launch_param(&l, "origin", codes->offset);
    for (int i = 0; i < 3; i++) {
        wgnn_launch_param(&l, wgnn_launch_text(&l, "last%d", i), codes->shape.dim[i] - 1);
        wgnn_launch_param(&l, wgnn_launch_text(&l, "stride%d", i), codes->shape.dim[i] > 1 ? codes->stride[i] : 0);
    }
    wgnn_launch_param(&l, "depth", p->k / codes->shape.dim[1]);
    wgnn_launch_param(&l, "last_block", layout_of(p).blocks - 1);
    wgnn_launch_param(&l, "raise", op->is_signed ? 1 << (p->bits - 1) : 0);
    wgnn_launch_param(&l, "words", op->out.shape.dim[1]);
    return wgnn_launch_add_items(&l, plan, wgnn_view_count(&op->out), THREADS, err);
}

wgnn_status wgnn_plan_packed_gather(wgnn_plan *plan, const wgnn_packing *packing, const wgnn_view *words,
                                    const wgnn_indices *index, const wgnn_sink *out, wgnn_error *err) {
    const int64_t vectors = wgnn_ceil_div(packing->k, 4), items = out->view.shape.dim[0] * vectors;
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/quantized/gather");
    wgnn_launch_label(&l, "gather-int%d", packing->bits);
    wgnn_launch_packed(&l, "table", packing, words);
    l.bytes = 0; // Little of the table is read.
    wgnn_launch_indices(&l, index, &index->view, packing->n);
    WGNN_TRY(wgnn_launch_sink(&l, out, err));
    wgnn_launch_param(&l, "k", packing->k);
    wgnn_launch_param(&l, "vectors", vectors);
    return wgnn_launch_add_items(&l, plan, items, THREADS, err);
}
