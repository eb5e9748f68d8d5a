// Two dispatches: the first finds the range of each of a few parts, and in the second every workgroup merges those for
// itself and quantises its share. A tensor that one workgroup can take needs only the second.
#include "kernels/quantized/dynamic.h"
#include "kernels/tensor/bind.h"

enum { THREADS = 256, ELEMENTS_PER_GROUP = 4096, MOST_GROUPS = 1024 };

static void begin(wgnn_launch *l, const wgnn_view *x, const char *step, wgnn_buffer *ranges, int64_t parts) {
    wgnn_launch_begin(l, "kernels/quantized/dynamic");
    wgnn_launch_label(l, "dynamic %s", step);
    wgnn_launch_define_text(l, "STEP", step);
    wgnn_launch_define(l, "IN_PARTS", ranges != NULL);
    wgnn_launch_view(l, "x", x, 0);
    wgnn_launch_param(l, "count", x->shape.dim[0]);
    wgnn_launch_param(l, "parts", parts);
    if (ranges) wgnn_launch_whole(l, "ranges", ranges);
}

wgnn_status wgnn_plan_dynamic_quantize(wgnn_plan *plan, const wgnn_dynamic_quantize_op *op, wgnn_error *err) {
    const int64_t groups = wgnn_min(wgnn_ceil_div(op->x.shape.dim[0], ELEMENTS_PER_GROUP), MOST_GROUPS);
    const int64_t parts = wgnn_min(groups, THREADS);
    wgnn_buffer *ranges = NULL;
    wgnn_launch l;
    if (groups > 1) {
        WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)parts * 4 * sizeof(float), &ranges, err));
        begin(&l, &op->x, "range", ranges, parts);
        WGNN_TRY(wgnn_launch_add(&l, plan, parts, THREADS, err));
    }
    begin(&l, &op->x, "quantize", ranges, parts);
    wgnn_launch_view(&l, "centred", &op->centred, 0);
    wgnn_launch_view(&l, "scale", &op->scale, WGNN_NO_LANES);
    wgnn_launch_view(&l, "zero", &op->zero, WGNN_NO_LANES);
    return wgnn_launch_add(&l, plan, groups, THREADS, err);
}
