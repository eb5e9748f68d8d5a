// Bringing a convolution into its split form, and describing that to a launch.
#include "kernels/conv/split.h"
#include "kernels/tensor/bind.h"
#include "kernels/tensor/sink.h"

wgnn_conv_op wgnn_conv_split(const wgnn_conv_op *op, int rank) {
    wgnn_conv_op split = *op;
    split.x = wgnn_view_split(&op->x, 1, op->groups);
    split.w = wgnn_view_split(&op->w, 0, op->groups);
    wgnn_sink_split(&split.out, 1, op->groups);
    for (int i = op->window.rank; i < rank; i++) {
        split.x = wgnn_view_insert_axis(&split.x, WGNN_SPLIT_SPATIAL);
        split.w = wgnn_view_insert_axis(&split.w, WGNN_SPLIT_SPATIAL);
        wgnn_sink_split(&split.out, WGNN_SPLIT_SPATIAL, 1);
    }
    split.window = wgnn_window_widen(&op->window, rank);
    return split;
}

void wgnn_launch_window(wgnn_launch *l, const wgnn_window *window, const int64_t *output) {
    for (int i = 0; i < window->rank; i++) {
        const wgnn_window_axis *a = &window->axis[i];
        wgnn_launch_param(l, wgnn_launch_text(l, "taps%d", i), a->size);
        wgnn_launch_param(l, wgnn_launch_text(l, "stride%d", i), a->stride);
        wgnn_launch_param(l, wgnn_launch_text(l, "dilation%d", i), a->dilation);
        wgnn_launch_param(l, wgnn_launch_text(l, "pad%d", i), (uint32_t)a->pad_before);
        wgnn_launch_param(l, wgnn_launch_text(l, "outputs%d", i), output[i]);
    }
}

wgnn_status wgnn_launch_pixels(wgnn_launch *l, const wgnn_conv_op *split, wgnn_error *err) {
    wgnn_sink sink = split->out;
    for (int moved = 0; moved < 2; moved++) wgnn_sink_move_axis(&sink, 1, sink.view.shape.rank - 1);
    return wgnn_launch_sink(l, &sink, err);
}

const char *wgnn_conv_refuses_volumes(const wgnn_caps *caps, const wgnn_conv_op *op) {
    (void)caps;
    return op->window.rank > 2 ? "needs one or two spatial axes" : NULL;
}

int64_t wgnn_conv_workspace(const wgnn_caps *caps) {
    return wgnn_min((int64_t)caps->adapter.max_tensor_bytes, INT64_C(128) << 20);
}
