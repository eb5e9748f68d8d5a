#include "kernels/detect/detect.h"
#include "kernels/tensor/bind.h"

enum { THREADS = 64 };

wgnn_status wgnn_plan_suppress(wgnn_plan *plan, const wgnn_view *boxes, const wgnn_view *eligible,
                               const wgnn_suppression *how, const wgnn_view *kept, wgnn_error *err) {
    const int64_t lists = kept->shape.dim[0], most = wgnn_min(how->most, kept->shape.dim[1]);
    wgnn_view chosen;
    WGNN_TRY(wgnn_view_temporary(plan, WGNN_I32, &WGNN_SHAPE(lists, wgnn_max(most, 1)), WGNN_ROW_MAJOR, &chosen, err));
    wgnn_buffer *counts = NULL; // Between the stages of a very long list.
    WGNN_TRY(wgnn_plan_temporary(plan, (uint64_t)lists * 4, &counts, err));
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/detect/suppress");
    wgnn_launch_buffer(&l, "counts", counts, 0, (uint64_t)lists * 4);
    wgnn_launch_view(&l, "boxes", boxes, 2);
    wgnn_launch_view(&l, "eligible", eligible, WGNN_NO_LANES);
    wgnn_launch_view(&l, "chosen", &chosen, WGNN_NO_LANES);
    wgnn_launch_view(&l, "kept", kept, WGNN_NO_LANES);
    wgnn_launch_param(&l, "most", most);
    wgnn_launch_param(&l, "centred", how->centred);
    wgnn_launch_param_float(&l, "overlap", how->overlap);
    l.iterations = (double)most;
    return wgnn_launch_add_serial(&l, plan, wgnn_ceil_div(lists, THREADS), THREADS, kept->shape.dim[1], err);
}

wgnn_status wgnn_plan_pool_regions(wgnn_plan *plan, const wgnn_view *x, const wgnn_view *regions,
                                   const wgnn_view *images, const wgnn_region_pooling *how, const wgnn_view *out,
                                   wgnn_error *err) {
    wgnn_launch l;
    wgnn_launch_begin(&l, "kernels/detect/regions");
    wgnn_launch_view(&l, "x", x, WGNN_NO_LANES);
    wgnn_launch_view(&l, "regions", regions, 1);
    wgnn_launch_view(&l, "images", images, WGNN_NO_LANES);
    wgnn_launch_view(&l, "out", out, WGNN_NO_LANES);
    wgnn_launch_param(&l, "samples", how->samples);
    wgnn_launch_param(&l, "half_pixel", how->half_pixel);
    wgnn_launch_param(&l, "maximum", how->maximum);
    wgnn_launch_param_float(&l, "scale", how->scale);
    const double side = how->samples ? (double)how->samples : 4; // Otherwise the regions decide; this is usual.
    l.iterations = 4 * side * side;
    return wgnn_launch_add_items(&l, plan, wgnn_view_count(out), THREADS, err);
}
