// Convolution, ordinary and transposed.
#include "ops/window.h"

static wgnn_conv_params read_conv(wgnn_call *c, bool transposed) {
    const wgnn_shape *x = &c->in[0]->shape, *w = &c->in[1]->shape;
    wgnn_call_need_rank(c, "the input", c->in[0], w->rank, w->rank);
    const wgnn_conv_params p = {wgnn_call_window(c, w->dim + 2), wgnn_call_int(c, "group", 1), transposed};
    if (p.groups < 1 || w->dim[0] % p.groups || x->dim[1] % p.groups ||
        (transposed ? x->dim[1] != w->dim[0] : x->dim[1] / p.groups != w->dim[1]))
        wgnn_call_invalid(
            c, "the input %s has %" PRId64 " channels, which does not fit the weights %s in %" PRId64 " group%s",
            wgnn_shape_text(x).text, x->dim[1], wgnn_shape_text(w).text, p.groups, p.groups == 1 ? "" : "s");
    return p;
}

static wgnn_lazy *add_bias(wgnn_call *c, wgnn_lazy *y) {
    return c->in[2] ? wgnn_lazy_add(y, wgnn_call_per_channel(c, "the bias", c->in[2], y)) : y;
}

static wgnn_lazy *conv(wgnn_call *c) {
    wgnn_conv_params p = read_conv(c, false);
    wgnn_shape shape = wgnn_call_slide(c, &p.window);
    shape.dim[1] = c->in[1]->shape.dim[0];
    return add_bias(c, wgnn_lazy_conv(c->in[0], c->in[1], &p, &shape));
}

static wgnn_lazy *conv_transpose(wgnn_call *c) {
    wgnn_conv_params p = read_conv(c, true);
    WGNN_CALL_CHECK(c);
    const int rank = p.window.rank, mode = wgnn_call_auto_pad(c);
    const wgnn_ints asked = wgnn_call_ints(c, "output_shape");
    const int64_t *input = c->in[0]->shape.dim + 2;
    int64_t extra[WGNN_MAX_SPATIAL] = {0};
    for (int i = 0; i < rank; i++) {
        extra[i] = wgnn_call_per_axis(c, "output_padding", rank, i, 0);
        if (asked.count) p.window.axis[i].pad_before = p.window.axis[i].pad_after = 0;
    }
    if (asked.count && asked.count != rank && asked.count != rank + 2)
        return wgnn_call_invalid(c, "output_shape has %d entries but needs %d", asked.count, rank);
    WGNN_CALL_CHECK(c);
    wgnn_shape shape = c->in[0]->shape;
    shape.dim[1] = c->in[1]->shape.dim[1] * p.groups;
    wgnn_trace_try(c->trace, wgnn_window_transposed_output(&p.window, input, extra, shape.dim + 2, c->trace->err));
    WGNN_CALL_CHECK(c);
    for (int i = 0; (asked.count || mode >= WGNN_PAD_SAME_UPPER) && i < rank; i++) {
        wgnn_window_axis *a = &p.window.axis[i];
        const int64_t size = asked.count ? asked.at[asked.count - rank + i] : input[i] * a->stride;
        if (size < 1 || size > shape.dim[2 + i] + a->stride)
            return wgnn_call_invalid(c, "spatial axis %d of the output cannot have the size %" PRId64, i, size);
        wgnn_window_share_padding(a, wgnn_max(shape.dim[2 + i] - size, 0), mode == WGNN_PAD_SAME_UPPER);
        shape.dim[2 + i] = size;
    }
    wgnn_lazy *y = wgnn_lazy_conv(c->in[0], c->in[1], &p, &shape);
    int64_t phases = y->count != 0; // Each is a convolution of its own.
    for (int i = 0; i < rank && !c->trace->status; i++) phases *= wgnn_min(p.window.axis[i].stride, shape.dim[2 + i]);
    wgnn_trace_count(c->trace, phases);
    return add_bias(c, y);
}

const wgnn_op wgnn_ops_conv[] = {
    {"Conv", 2, 3, WGNN_WINDOW_ATTRIBUTES " group", conv},
    {"ConvTranspose", 2, 3, WGNN_WINDOW_ATTRIBUTES " group output_padding output_shape", conv_transpose},
    {0},
};
