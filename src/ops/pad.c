// Padding and cropping.
#include "ops/op.h"

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

static wgnn_lazy *pad_from_inside(wgnn_call *c, wgnn_lazy *x, int axis, int64_t before, int64_t after, int mode) {
    const int64_t size = x->shape.dim[axis], count = before + size + after;
    if (!before && !after) return x;
    if (!size) return wgnn_call_invalid(c, "an empty axis can only be padded with a constant");
    int32_t *from = wgnn_trace_table(c->trace, count, sizeof *from, WGNN_WORK_LIST);
    const int64_t period = mode == PAD_WRAP ? size : wgnn_max(2 * size - 2, 1);
    int64_t phase = (period - before % period) % period;
    for (int64_t i = 0; from && i < count; i++, phase = phase + 1 == period ? 0 : phase + 1) {
        const int64_t nearest = wgnn_min(wgnn_max(i - before, 0), size - 1),
                      repeated = phase < size ? phase : period - phase;
        from[i] = (int32_t)(mode == PAD_EDGE ? nearest : repeated);
    }
    return wgnn_lazy_gather(x, axis, wgnn_lazy_host(c->trace, WGNN_I32, &WGNN_SHAPE(count), from));
}

// Negative amounts crop.
static wgnn_lazy *pad_axis(wgnn_call *c, wgnn_lazy *x, int axis, int64_t before, int64_t after, int mode) {
    const int64_t size = x->shape.dim[axis];
    if (before > INT32_MAX || after > INT32_MAX)
        return wgnn_call_too_long(c, "the padding", (double)wgnn_max(before, after));
    if (before < -size || after < -size || size + wgnn_min(before, 0) + wgnn_min(after, 0) < 0)
        return wgnn_call_invalid(c, "axis %d of %s cannot be padded by %" PRId64 " and %" PRId64, axis,
                                 wgnn_shape_text(&x->shape).text, before, after);
    x = wgnn_lazy_slice(x, axis, -wgnn_min(before, 0), size + wgnn_min(before, 0) + wgnn_min(after, 0), 1);
    before = wgnn_max(before, 0);
    after = wgnn_max(after, 0);
    if (mode != PAD_CONSTANT) return pad_from_inside(c, x, axis, before, after, mode);
    return wgnn_lazy_pad(x, axis, before, after, c->in[2] && c->in[2]->count ? c->in[2] : wgnn_lazy_like(x, 0));
}

static wgnn_lazy *pad(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const int mode = wgnn_call_choice(c, "mode", "constant reflect edge wrap");
    const wgnn_ints pads = wgnn_lazy_ints(c->in[1]), axes = wgnn_lazy_ints(c->in[3]);
    const int count = c->in[3] ? axes.count : x->shape.rank;
    if (pads.count != 2 * count) return wgnn_call_invalid(c, "there are %d pads for %d axes", pads.count, count);
    for (int i = count - 1; i >= 0 && !c->trace->status; i--)
        x = pad_axis(c, x, wgnn_call_axis(c, c->in[3] ? axes.at[i] : i, x->shape.rank), pads.at[i], pads.at[count + i],
                     mode);
    return x;
}

static wgnn_lazy *center_crop_pad(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_ints sizes = wgnn_lazy_ints(c->in[1]), axes = wgnn_call_ints(c, "axes");
    if (sizes.count != (axes.count ? axes.count : x->shape.rank))
        return wgnn_call_invalid(c, "each axis needs one size");
    for (int i = 0; i < sizes.count && !c->trace->status; i++) {
        const int axis = wgnn_call_axis(c, axes.count ? axes.at[i] : i, x->shape.rank);
        const int64_t more = wgnn_max(sizes.at[i], -1) - x->shape.dim[axis];
        x = pad_axis(c, x, axis, more / 2, more - more / 2, PAD_CONSTANT);
    }
    return x;
}

// The border is left, top, right and bottom. A `scale`, which is a height and a width, replaces the last two.
static wgnn_lazy *crop(wgnn_call *c) {
    wgnn_lazy *x = c->in[0];
    const wgnn_ints border = wgnn_call_ints(c, "border"), size = wgnn_call_ints(c, "scale");
    if (border.count != 4 || (size.count && size.count != 2))
        return wgnn_call_invalid(c, "border needs 4 entries, and scale 2");
    for (int axis = 2; axis < 4 && wgnn_call_need_rank(c, "the input", x, 4, 4); axis++) {
        const int64_t whole = x->shape.dim[axis], start = border.at[3 - axis],
                      after = size.count ? 0 : border.at[5 - axis];
        const bool border_fits = start >= 0 && after >= 0 && start <= whole - after;
        const int64_t room = border_fits ? whole - start - after : -1, length = size.count ? size.at[axis - 2] : room;
        if (length < 0 || length > room)
            return wgnn_call_invalid(c, "the crop does not fit in %s", wgnn_shape_text(&c->in[0]->shape).text);
        x = wgnn_lazy_slice(x, axis, start, length, 1);
    }
    return x;
}

const wgnn_op wgnn_ops_pad[] = {
    {"Pad", 2, 4, "mode", pad, .host_inputs = "13"},
    {"CenterCropPad", 2, 2, "axes", center_crop_pad, .host_inputs = "1"},
    {"Crop", 1, 1, "border scale", crop},
    {0},
};
