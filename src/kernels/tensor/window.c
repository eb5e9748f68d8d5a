// Checking a window, and the sizes of its output.
#include "kernels/tensor/window.h"
#include "base/shape.h"
#include <inttypes.h>

// Far above real use, and low enough that no sum of products of these overflows.
enum { LARGEST = 1 << 30 };

static wgnn_status check(const wgnn_window *w, const int64_t *input, wgnn_error *err) {
    if (w->rank < 1 || w->rank > WGNN_MAX_SPATIAL)
        return wgnn_fail(err, WGNN_UNSUPPORTED, "there are %d spatial axes; 1 to 3 are supported", w->rank);
    for (int i = 0; i < w->rank; i++) {
        const wgnn_window_axis *a = &w->axis[i];
        const struct {
            const char *name;
            int64_t value, least;
        } fields[] = {{"kernel size", a->size, 1},   {"stride", a->stride, 1},     {"dilation", a->dilation, 1},
                      {"padding", a->pad_before, 0}, {"padding", a->pad_after, 0}, {"input size", input[i], 0}};
        for (size_t f = 0; f < sizeof fields / sizeof *fields; f++)
            if (fields[f].value < fields[f].least || fields[f].value > LARGEST)
                return wgnn_fail(err, WGNN_INVALID,
                                 "the %s of spatial axis %d is %" PRId64 "; it has to be from %" PRId64 " to %d",
                                 fields[f].name, i, fields[f].value, fields[f].least, LARGEST);
        if (wgnn_window_span(a) > LARGEST)
            return wgnn_fail(err, WGNN_INVALID, "the dilated kernel spans more than %d on spatial axis %d", LARGEST, i);
    }
    return WGNN_OK;
}

wgnn_status wgnn_window_output(const wgnn_window *w, const int64_t *input, bool ceil_mode, int64_t *output,
                               wgnn_error *err) {
    WGNN_TRY(check(w, input, err));
    for (int i = 0; i < w->rank; i++) {
        const wgnn_window_axis *a = &w->axis[i];
        const int64_t padded = input[i] + a->pad_before + a->pad_after;
        const int64_t room = padded - wgnn_window_span(a) + (ceil_mode ? a->stride - 1 : 0);
        output[i] = room < 0 ? 0 : room / a->stride + 1;
        if (ceil_mode && (output[i] - 1) * a->stride >= input[i] + a->pad_before) output[i]--;
        if (output[i] < 1)
            return wgnn_fail(err, WGNN_INVALID,
                             "on spatial axis %d the kernel spans %" PRId64 " but the padded input has only %" PRId64,
                             i, wgnn_window_span(a), padded);
    }
    return WGNN_OK;
}

wgnn_status wgnn_window_transposed_output(const wgnn_window *w, const int64_t *input, const int64_t *extra,
                                          int64_t *output, wgnn_error *err) {
    WGNN_TRY(check(w, input, err));
    for (int i = 0; i < w->rank; i++) {
        const wgnn_window_axis *a = &w->axis[i];
        if (extra[i] < 0 || extra[i] >= wgnn_max(a->stride, a->dilation))
            return wgnn_fail(err, WGNN_INVALID,
                             "the output padding of spatial axis %d is %" PRId64
                             "; it has to be at least 0, and below the stride or the dilation",
                             i, extra[i]);
        output[i] = (input[i] - 1) * a->stride - a->pad_before - a->pad_after + wgnn_window_span(a) + extra[i];
        if (input[i] < 1 || output[i] < 1)
            return wgnn_fail(err, WGNN_INVALID, "an input of %" PRId64 " leaves no output on spatial axis %d", input[i],
                             i);
    }
    return WGNN_OK;
}

wgnn_window wgnn_window_widen(const wgnn_window *window, int rank) {
    const int added = rank - window->rank;
    wgnn_window wide = {.rank = rank};
    for (int i = 0; i < rank; i++) wide.axis[i] = i < added ? (wgnn_window_axis){1, 1, 1} : window->axis[i - added];
    return wide;
}
