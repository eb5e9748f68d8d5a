"""Steps on images: convolution, pooling and resampling."""

import numpy as np

from .grower import require, step

IMAGES = [3, 4, 4, 4, 4, 5]


def window(g, x):
    rank = x.rank - 2
    sizes = [g.pick(1, 2, 3, 3, 5) if rank < 3 else g.pick(1, 2, 3) for _ in range(rank)]
    if g.chance(0.5):
        sizes = sizes[:1] * rank
    how = {"kernel_shape": sizes, "strides": [g.pick(1, 1, 2, 3) for _ in sizes] if g.chance(0.4) else None}
    if g.chance(0.2):  # ONNX Runtime cannot dilate these.
        return how | {"auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [size // 2 if g.chance(0.7) else g.between(0, size - 1) for size in sizes * 2]
    return how | {"pads": pads, "dilations": [g.pick(1, 2) for _ in sizes] if g.chance(0.2) else None}


def batch_norm_of(g, x):
    scale, shift, mean, variance = g.data([4, x.shape[1]], x.dtype, 0.5)
    return g.BatchNormalization(
        x, g.given(1 + scale, 0.1), shift, g.given(mean, 0.1), 0.5 + abs(variance), epsilon=g.pick(None, 0.01)
    )


def convolve(g, x, operator, how):
    channels = x.shape[1]
    group = g.pick(1, 1, channels, g.pick(*[n for n in range(1, channels + 1) if channels % n == 0]))
    each = g.pick(1, 3, 4, 8, 16, channels) if group == 1 else g.pick(1, 1, 2, 4)
    shape = [group * each, channels // group] if operator == "Conv" else [channels, each]
    scale = (channels // group * np.prod(how["kernel_shape"])) ** -0.5
    weights = g.fresh(shape + how["kernel_shape"], x.dtype, scale, varies=0.1)
    if g.chance(0.1):
        weights = g.Mul(weights, g.fresh([shape[0]] + [1] * (x.rank - 1), x.dtype, varies=0.1))
    y = g.add(operator, x, weights, g.pick(None, g.fresh([group * each], x.dtype, varies=0.1)), group=group, **how)
    if g.chance(0.15):
        y = g.Add(y, g.fresh([g.pick(1, size) for size in y.shape[g.pick(0, 1, 2) :]], x.dtype, varies=0.1))
    return batch_norm_of(g, y) if g.chance(0.4) else y


@step(7, "f", IMAGES, empty=False)
def conv(g, x):
    if g.chance(0.25):
        pads = [[g.pick(0, 0, 0, 0, 1), 0, *[g.between(0, 2) for _ in x.shape[2:]]] for _ in range(2)]
        value = g.pick(None, 0.0, 0.0, 0.5)
        x = g.Pad(x, pads=pads[0] + pads[1], value=value, constant_value=value)
    return convolve(g, x, "Conv", window(g, x))


@step(2, "f", IMAGES, empty=False)
def conv_transpose(g, x):
    how = window(g, x)
    strides = how["strides"] = [g.pick(1, 2, 2, 3) for _ in x.shape[2:]]
    if "pads" in how and g.chance(0.2):
        spans = (np.array(how["kernel_shape"]) - 1) * (how["dilations"] or 1) + 1
        full = (np.array(x.shape[2:]) - 1) * strides + spans
        how |= {"pads": None, "output_shape": [max(int(size) - g.between(0, 3), 1) for size in full]}
    elif "pads" in how:
        how["output_padding"] = [g.between(0, stride - 1) for stride in strides]
    else:  # Where the stride passes the window, ONNX Runtime's output is smaller than the specification's.
        require(np.all(np.less_equal(strides, how["kernel_shape"])))
    return convolve(g, x, "ConvTranspose", how)


@step(3, "f", IMAGES, empty=False)
def pool(g, x):
    how, operator = window(g, x), g.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")
    if "pads" in how:
        how["ceil_mode"] = g.pick(0, 0, 1)
        padded = np.add(x.shape[2:], np.reshape(how["pads"], (2, -1)).sum(0))
        require(np.all((np.array(how["kernel_shape"]) - 1) * (how["dilations"] or 1) < padded))
        require(np.all(np.less_equal(how["dilations"] or 1, x.shape[2:])))  # Or a window might hold only padding.
    else:  # ONNX Runtime would pad by a negative amount.
        require(np.all(np.less_equal(how["strides"] or 1, how["kernel_shape"])))
        require(how["auto_pad"] != "VALID" or np.all(np.less_equal(how["kernel_shape"], x.shape[2:])))
    if operator == "MaxPool" and g.chance(0.15):
        return g.pick(*g.MaxPool(x, outputs=2, **how))
    # Before opset 19, ONNX Runtime also counts the cells that a window has beyond the padding.
    counted = g.pick(0, int(g.opset >= 19 or not how.get("ceil_mode")))
    return g.add(operator, x, count_include_pad=counted, p=g.pick(1, 2, 3), **how)


@step(1, "f", IMAGES, empty=False)
def global_pool(g, x):
    y = g.add(g.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x)
    return g.Mul(x, g.Sigmoid(y)) if g.chance(0.6) else y


@step(2.5, "f", [2, 3, 4, 4, 4, 4, 5], empty=False)
def resize(g, x):
    mode, kept = g.pick("nearest", "nearest", "linear", "linear", "cubic"), 2 * (x.rank > 3)
    scales = [1.0] * kept + [g.pick(1.0, 2.0, 2.0, 0.5, 1.5, 0.75, 3.0) for _ in x.shape[kept:]]
    if g.opset < 11:
        require(mode != "cubic")
        return g.add("Resize" if g.opset == 10 else "Upsample", x, scales=scales, mode=mode)
    mapping = g.pick(
        "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", *["half_pixel_symmetric"] * (g.opset >= 19)
    )
    if (mode, mapping) == ("nearest", "half_pixel_symmetric"):  # ONNX Runtime's rounding would settle the many ties.
        mode = "linear"
    how = {"mode": mode, "coordinate_transformation_mode": mapping}
    how["nearest_mode"] = g.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        how |= {"exclude_outside": g.pick(0, 1), "cubic_coeff_a": g.pick(-0.75, -0.5)}
    nothing = np.zeros(0, np.float32) if g.opset < 13 else None
    sizes = [max(int(size * scale), 1) for size, scale in zip(x.shape, scales, strict=True)]
    # ONNX Runtime ignores the scales if no size changes, and docs/operators.md tells of align_corners.
    if g.chance(0.5) or (mapping == "align_corners" and g.opset >= 19) or sizes == x.shape:
        return g.Resize(x, nothing, nothing, sizes, **how)
    return g.Resize(x, nothing, scales, **how)


@step(0.4, "f", [4], empty=False)
def grid_sample(g, x):
    grid = g.fresh([x.shape[0], *g.sizes(4)[:2], 2], x.dtype, 0.7)
    return g.GridSample(x, grid, padding_mode=g.pick("zeros", "border", "reflection"), align_corners=g.pick(0, 1))


@step(0.3, "f", [4], empty=False)
def affine_grid(g, x):
    size, corners = [*x.shape[:2], g.between(2, 5), g.between(2, 5)], g.pick(0, 1)
    grid = g.AffineGrid(g.fresh([x.shape[0], 2, 3], x.dtype, 0.5), size, align_corners=corners)
    return g.GridSample(x, grid, align_corners=corners)


@step(0.4, "f", [4], empty=False)
def regions(g, x):
    count = g.pick(1, 3)
    corners = np.sort(g.random.random([count, 2, 2]), 1) * x.shape[:1:-1]
    boxes, images = g.given(corners.reshape(count, 4).astype(x.dtype)), g.given(g.random.integers(0, x.shape[0], count))
    how = {"output_height": g.pick(1, 2), "output_width": g.pick(2, 3), "sampling_ratio": g.pick(0, 1, 2)}
    mapping = g.pick("half_pixel", "output_half_pixel")
    return g.RoiAlign(x, boxes, images, spatial_scale=g.pick(1.0, 0.5), coordinate_transformation_mode=mapping, **how)


@step(0.3, "f", IMAGES, empty=False)
def unpool(g, x):
    sizes = [g.between(1, min(size, 3)) for size in x.shape[2:]]
    require(not np.mod(x.shape[2:], sizes).any())  # Or the places would be those of a larger image.
    y, places = g.MaxPool(x, kernel_shape=sizes, strides=sizes, outputs=2)
    return g.MaxUnpool(y, places, kernel_shape=sizes, strides=sizes)
