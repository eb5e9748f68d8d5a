#include "api/sliding.h"

// A field that is set and would not be read is a mistake about its meaning.
static wgnn_status refuse_unread(const wgnn_sliding *s, int rank, wgnn_error *err) {
    const int padded = s->padding == WGNN_PADDING_EXPLICIT ? rank : 0;
    const struct {
        const char *name;
        const int64_t *values;
        int read;
        const char *unless;
    } fields[] = {
        {"kernel", s->kernel, rank},
        {"stride", s->stride, rank},
        {"dilation", s->dilation, rank},
        {"pad_before", s->pad_before, padded, "the padding is not explicit"},
        {"pad_after", s->pad_after, padded, "the padding is not explicit"},
        {"output_padding", s->output_padding, s->transposed ? rank : 0, "the convolution is not transposed"},
    };
    for (size_t f = 0; f < WGNN_COUNT(fields); f++)
        for (int i = fields[f].read; fields[f].values && i < WGNN_MAX_SPATIAL; i++)
            if (fields[f].values[i])
                return wgnn_fail(err, WGNN_INVALID, "%s[%d] is set, but %s", fields[f].name, i,
                                 i < rank ? fields[f].unless : "x has no such spatial axis");
    return WGNN_OK;
}

static wgnn_status pad_to_same(const wgnn_sliding *s, int axis, int64_t input, wgnn_window_axis *a, wgnn_error *err) {
    enum { LARGEST = 1 << 30 }; // Beyond this the window is refused anyway.
    const int64_t extra = s->transposed ? s->output_padding[axis] : 0;
    if (wgnn_min(wgnn_min(a->size, a->stride), wgnn_min(a->dilation, extra < 0 ? 0 : 1)) < 1 ||
        wgnn_max(wgnn_max(a->size, a->stride), wgnn_max(a->dilation, extra)) > LARGEST || wgnn_window_span(a) > LARGEST)
        return WGNN_OK;
    const int64_t overhang =
        s->transposed ? extra - a->stride : (wgnn_ceil_div(input, a->stride) - 1) * a->stride - input;
    const int64_t total = wgnn_window_span(a) + overhang;
    if (total < 0 && s->transposed)
        return wgnn_fail(err, WGNN_UNSUPPORTED,
                         "on spatial axis %d the kernel spans less than the stride, which same padding cannot make up",
                         axis);
    a->pad_before = (wgnn_max(total, 0) + (s->padding == WGNN_PADDING_SAME_LOWER)) / 2;
    a->pad_after = wgnn_max(total, 0) - a->pad_before;
    return WGNN_OK;
}

wgnn_status wgnn_sliding_resolve(const wgnn_sliding *s, const wgnn_tensor *x, wgnn_window *window, wgnn_shape *out,
                                 wgnn_error *err) {
    WGNN_TRY(wgnn_expect_rank("x", x, 3, 2 + WGNN_MAX_SPATIAL, err));
    WGNN_TRY(wgnn_expect_choice("padding", (int)s->padding, WGNN_PADDING_SAME_LOWER, err));
    const int64_t *input = x->view.shape.dim + 2;
    *window = (wgnn_window){.rank = x->view.shape.rank - 2};
    WGNN_TRY(refuse_unread(s, window->rank, err));
    for (int i = 0; i < window->rank; i++) {
        window->axis[i] = (wgnn_window_axis){.size = s->kernel[i],
                                             .stride = s->stride[i]         ? s->stride[i]
                                                       : s->steps_by_kernel ? s->kernel[i]
                                                                            : 1,
                                             .dilation = s->dilation[i] ? s->dilation[i] : 1,
                                             .pad_before = s->pad_before[i],
                                             .pad_after = s->pad_after[i]};
        if (s->padding != WGNN_PADDING_EXPLICIT) WGNN_TRY(pad_to_same(s, i, input[i], &window->axis[i], err));
    }
    *out = x->view.shape;
    if (s->transposed) return wgnn_window_transposed_output(window, input, s->output_padding, out->dim + 2, err);
    return wgnn_window_output(window, input, s->ceil_mode, out->dim + 2, err);
}
