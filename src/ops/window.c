#include "ops/window.h"

int wgnn_call_auto_pad(wgnn_call *c) { return wgnn_call_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"); }

int64_t wgnn_call_per_axis(wgnn_call *c, const char *name, int count, int index, int64_t otherwise) {
    const wgnn_ints list = wgnn_call_ints(c, name);
    if (list.count == count) return list.at[index];
    if (list.count) wgnn_call_invalid(c, "%s has %d entries but needs %d", name, list.count, count);
    return otherwise;
}

void wgnn_window_share_padding(wgnn_window_axis *a, int64_t total, bool more_after) {
    a->pad_before = more_after ? total / 2 : total - total / 2;
    a->pad_after = total - a->pad_before;
}

wgnn_window wgnn_call_window(wgnn_call *c, const int64_t *sizes) {
    wgnn_window w = {.rank = c->in[0]->shape.rank - 2};
    // The input's rank may be a guess of the dry run's, which is no ground for refusing the model.
    const int declared =
        sizes && c->in[1]->constant ? c->in[1]->shape.rank - 2 : wgnn_call_ints(c, "kernel_shape").count;
    if (declared > WGNN_MAX_SPATIAL)
        wgnn_call_unsupported(c, "there are %d spatial axes; 1 to 3 are supported", declared);
    wgnn_call_need_rank(c, "the input", c->in[0], 3, 2 + WGNN_MAX_SPATIAL);
    const bool padded = wgnn_call_auto_pad(c) == WGNN_PAD_EXPLICIT;
    for (int i = 0; i < w.rank && !c->trace->status; i++) {
        w.axis[i] =
            (wgnn_window_axis){.size = wgnn_call_per_axis(c, "kernel_shape", w.rank, i, sizes ? sizes[i] : 0),
                               .stride = wgnn_call_per_axis(c, "strides", w.rank, i, 1),
                               .dilation = wgnn_call_per_axis(c, "dilations", w.rank, i, 1),
                               .pad_before = padded ? wgnn_call_per_axis(c, "pads", 2 * w.rank, i, 0) : 0,
                               .pad_after = padded ? wgnn_call_per_axis(c, "pads", 2 * w.rank, w.rank + i, 0) : 0};
        if (sizes && w.axis[i].size != sizes[i]) wgnn_call_invalid(c, "kernel_shape differs from the weights' shape");
    }
    return w;
}

wgnn_shape wgnn_call_slide(wgnn_call *c, wgnn_window *w) {
    wgnn_shape shape = c->in[0]->shape;
    const int64_t *input = c->in[0]->shape.dim + 2;
    const int mode = wgnn_call_auto_pad(c);
    for (int i = 0; mode >= WGNN_PAD_SAME_UPPER && i < w->rank && !c->trace->status; i++) {
        wgnn_window_axis *a = &w->axis[i];
        if (wgnn_min(wgnn_min(a->size, a->stride), a->dilation) < 1) continue; // These are refused below.
        if (wgnn_max(wgnn_max(a->size, a->stride), a->dilation) > INT32_MAX) continue;
        const int64_t covered = (wgnn_ceil_div(input[i], a->stride) - 1) * a->stride + wgnn_window_span(a);
        wgnn_window_share_padding(a, wgnn_max(covered - input[i], 0), mode == WGNN_PAD_SAME_UPPER);
    }
    const bool ceil_mode = wgnn_call_int(c, "ceil_mode", 0) && mode < WGNN_PAD_SAME_UPPER;
    if (!c->trace->status)
        wgnn_trace_try(c->trace, wgnn_window_output(w, input, ceil_mode, shape.dim + 2, c->trace->err));
    return shape;
}
