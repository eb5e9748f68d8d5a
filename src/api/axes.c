#include "api/axes.h"

wgnn_status wgnn_field_last_axes(const wgnn_shape *x, uint32_t count, uint32_t *axes, wgnn_shape *shape,
                                 wgnn_error *err) {
    const uint32_t wanted = count ? count : 1, rank = (uint32_t)x->rank;
    if (wanted > rank)
        return wgnn_fail(err, WGNN_INVALID, "x has the shape %s, so it cannot be normalised over %u axes",
                         wgnn_shape_text(x).text, (unsigned)wanted);
    *axes = 0;
    *shape = (wgnn_shape){0};
    for (uint32_t i = rank - wanted; i < rank; i++) {
        shape->dim[shape->rank++] = x->dim[i];
        *axes |= 1U << i;
    }
    return WGNN_OK;
}

wgnn_status wgnn_field_axis(const char *name, const wgnn_shape *shape, int32_t axis, uint32_t *axes, wgnn_error *err) {
    if (axis < -shape->rank || axis >= shape->rank)
        return wgnn_fail(err, WGNN_INVALID, "%s has the shape %s, and no axis %d", name, wgnn_shape_text(shape).text,
                         (int)axis);
    *axes = 1U << (axis < 0 ? axis + shape->rank : axis);
    return WGNN_OK;
}
