// The operators that object detectors end in.
#include "kernels/detect/detect.h"
#include "kernels/elementwise/elementwise.h"
#include "ops/op.h"

static wgnn_status emit_suppress(wgnn_emission *e) {
    WGNN_TRY(wgnn_emission_result(e, 0, WGNN_I32, &e->self->shape));
    wgnn_sink zeros = {.view = e->results[0]};
    wgnn_expr_int(&zeros.epilogue, WGNN_I32, 0);
    WGNN_TRY(wgnn_plan_elementwise(e->plan, &zeros, e->err));
    return wgnn_plan_suppress(e->plan, &e->in[0], &e->in[1], e->self->params, &e->results[0], e->err);
}

static double optional_number(wgnn_lazy *x, double otherwise) {
    return x && x->count ? wgnn_lazy_number(x) : otherwise;
}

static wgnn_lazy *non_max_suppression(wgnn_call *c) {
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_suppress};
    wgnn_lazy *boxes = c->in[0], *scores = c->in[1];
    const int64_t *size = scores->shape.dim;
    wgnn_call_need_rank(c, "scores", scores, 3, 3);
    wgnn_call_need_shape(c, "boxes", boxes, &WGNN_SHAPE(size[0], size[2], 4));
    const wgnn_suppression how = {(int64_t)fmin(fmax(optional_number(c->in[2], 0), 0), INT32_MAX),
                                  (float)optional_number(c->in[3], 0), wgnn_call_int(c, "center_point_box", 0)};
    const double threshold = optional_number(c->in[4], -INFINITY);
    const char *passes = c->in[4] && c->in[4]->count ? "greater" : "greater_equal";
    if (!wgnn_lazy_need_float(boxes) || !wgnn_lazy_need_float(scores)) return boxes;

    // Negated rather than descending, so that a NaN, which is never eligible, comes last.
    wgnn_lazy *order = wgnn_lazy_sort(wgnn_lazy_unary("neg", scores), 2, false);
    wgnn_lazy *sorted = wgnn_lazy_pick(wgnn_lazy_unsqueeze(boxes, 1), 2, wgnn_lazy_unsqueeze(order, 3));
    sorted->activation = false; // Coordinates need more than f16.
    wgnn_lazy *eligible = wgnn_lazy_pick(wgnn_lazy_compare_scalar(passes, scores, threshold), 2, order);
    wgnn_lazy *args[] = {wgnn_lazy_merge(sorted, 0, 2), wgnn_lazy_merge(eligible, 0, 2)};
    wgnn_lazy *kept =
        wgnn_lazy_positions(wgnn_lazy_kernel(&kernel, WGNN_BOOL, &args[1]->shape, args, 2, &how, sizeof how));
    wgnn_lazy *rows[] = {wgnn_lazy_slice(wgnn_lazy_coordinates(kept, &scores->shape), 0, 0, 2, 1),
                         wgnn_lazy_unsqueeze(wgnn_lazy_pick(wgnn_lazy_flat(order), 0, kept), 0)};
    return wgnn_lazy_cast(wgnn_lazy_move_axis(wgnn_lazy_concat(rows, 2, 0), 0, 1), WGNN_I64);
}

static wgnn_status emit_regions(wgnn_emission *e) {
    WGNN_TRY(
        wgnn_view_temporary(e->plan, e->out.view.type, &e->self->shape, WGNN_CHANNELS_LAST, &e->results[0], e->err));
    return wgnn_plan_pool_regions(e->plan, &e->in[0], &e->in[1], &e->in[2], e->self->params, &e->results[0], e->err);
}

static wgnn_lazy *roi_align(wgnn_call *c) {
    enum { MOST_SAMPLES = 1024 };
    static const wgnn_kernel kernel = {.layout = WGNN_LAYOUT_OWN, .emit = emit_regions};
    wgnn_lazy *x = c->in[0];
    const wgnn_region_pooling how = {
        (float)wgnn_call_float(c, "spatial_scale", 1), wgnn_call_int(c, "sampling_ratio", 0),
        !wgnn_call_choice(c, "coordinate_transformation_mode", "half_pixel output_half_pixel"),
        wgnn_call_choice(c, "mode", "avg max")};
    if (how.samples < 0 || how.samples > MOST_SAMPLES) return wgnn_call_invalid(c, "sampling_ratio is out of range");
    wgnn_call_need_rank(c, "the input", x, 4, 4);
    wgnn_call_need_shape(c, "rois", c->in[1], &WGNN_SHAPE(c->in[2]->count, 4));
    if (!wgnn_lazy_need_float(x) || !wgnn_lazy_need_float(c->in[1])) return x;
    // Taking from a list of the images checks their numbers.
    wgnn_lazy *images =
        wgnn_lazy_take(wgnn_lazy_iota(c->trace, WGNN_I32, x->shape.dim[0], 0, 1), 0, wgnn_lazy_flat(c->in[2]));
    const wgnn_shape shape = WGNN_SHAPE(images->count, x->shape.dim[1], wgnn_call_int(c, "output_height", 1),
                                        wgnn_call_int(c, "output_width", 1));
    return wgnn_lazy_kernel(&kernel, x->type, &shape, (wgnn_lazy *[]){x, c->in[1], images}, 3, &how, sizeof how);
}

const wgnn_op wgnn_ops_detect[] = {
    {"NonMaxSuppression", 2, 5, "center_point_box", non_max_suppression, .host_inputs = "01234"},
    {"RoiAlign", 3, 3, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     roi_align},
    {0},
};
