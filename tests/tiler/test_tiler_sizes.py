"""Models that do something else at another size: the result is the whole image's, or the tiler says that it is not."""

import numpy as np
import pytest
from networks import assert_close, build, image, mirrored, unet, whole
from onnx import helper
from small_models import port

import wgnn


def rows_of(n, x):
    return n.op("Gather", n.size(x), n.constant(0))


def works_at_256(n, x):
    how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return n.resize_like(n.op("Resize", x, "", "", n.constant([1, 3, 256, 256]), **how), x)


def centres_each_eighth(n, x):
    parts = n.op("Reshape", x, n.op("Concat", n.constant([0, 3, 8, -1]), n.op("Shape", x, start=3), axis=0))
    return n.op("Reshape", n.op("Sub", parts, n.op("ReduceMean", parts, n.constant([3]))), n.op("Shape", x))


def branches(n, x, above):
    def arm(kind):
        return helper.make_graph([helper.make_node(kind, [x], [kind])], kind, [], [port(kind, None, np.float32)])

    tall = n.op("Greater", rows_of(n, x), n.constant(above))
    return n.op("If", tall, then_branch=arm("Tanh"), else_branch=arm("Relu"))


def padded(n, x, more):
    return n.crop_like(n.conv(n.block(n.op("Pad", x, n.op("Concat", n.constant([0] * 6), more, axis=0)))), x)


INEXACT = {
    "resizes to a constant and back": works_at_256,
    "splits into a constant number of parts": centres_each_eighth,
    "weighs bands": lambda n, x: n.op("Mul", x, n.op("Div", n.noise(3, 1, 1), n.op("Cast", rows_of(n, x), to=1))),
    "goes by the shorter side": lambda n, x: n.op("Div", x, n.op("Cast", n.op("ReduceMin", n.size(x)), to=1)),
    "branches when large": lambda n, x: branches(n, x, 600),
    "scales by nearly 1": lambda n, x: n.scale(x, 1.001, "nearest", "asymmetric"),
    "crops when large": lambda n, x: n.op("Slice", x, n.constant([0]), n.constant([1000]), n.constant([2])),
}

EXACT = {
    "pads to a multiple of 48": lambda n, x: padded(n, x, n.op("Mod", n.op("Neg", n.size(x)), n.constant(48))),
    "pads to 200": lambda n, x: padded(n, x, n.op("Max", n.op("Sub", n.constant(200), n.size(x)), n.constant(0))),
    "branches when small": lambda n, x: branches(n, x, 200),
    "divides by the batch": lambda n, x: n.op("Div", x, n.op("Cast", n.op("Shape", x, end=1), to=1)),
}


@pytest.mark.parametrize("name", INEXACT)
@pytest.mark.parametrize("tile", [None, 128])
def test_what_windows_cannot_repeat_gets_a_warning(name, tile):
    layout = wgnn.Tiler(wgnn.Model.inspect(build(INEXACT[name])), (3, 3000, 900), "float32", tile=tile).layout
    assert not layout.exact and "computes something from the image's size" in layout.warning


@pytest.mark.parametrize("name", EXACT)
def test_windows_get_a_size_that_is_treated_like_the_whole(device, name):
    model, pixels = build(EXACT[name]), image(1103, 20)
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=128)
    assert tiler.layout.exact and tiler.layout.cells[0] > 1
    assert_close(tiler.apply(pixels), whole(model, pixels))


def test_a_model_whose_tensors_are_too_large_at_the_usual_size_is_traced_at_a_smaller_one():
    model = wgnn.Model.inspect(build(lambda n, x: n.conv(n.scale(n.conv(x, 64), 16), 3)))
    layout = wgnn.Tiler(model, (3, 300, 300), "float32").layout
    assert layout.exact and layout.size == (4800, 4800)


@pytest.mark.parametrize(
    ("side", "layers"),
    [
        (1, lambda n, x: n.conv(x, size=1)),
        (4, unet),
        (8, lambda n, x: unet(n, x, lambda n, below, x: n.scale(below, 2))),
    ],
)
def test_a_small_declared_size_is_no_obstacle(device, side, layers):
    pixels = image(100, 203)
    tiler = wgnn.Tiler(wgnn.Model(build(layers, shape=(1, 3, side, side)), device), pixels.shape, "float32", tile=96)
    assert tiler.layout.exact and not tiler.layout.warning
    assert_close(tiler.apply(pixels), whole(build(layers), mirrored(pixels, tiler.layout))[:, :100, :203])


@pytest.mark.parametrize(
    ("size", "words"), [((513, 257), "mirrored to 516 x 260"), ((100, 700), None), ((99, 90), None)]
)
def test_mirroring_is_announced_where_the_model_would_run_without_it(device, size, words):
    model = build(lambda n, x: unet(n, x, lambda n, below, x: n.resize_like(below, x, "linear")))
    pixels = image(*size)
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=128)
    assert words in tiler.layout.warning if words else not tiler.layout.warning
    expected = whole(model, mirrored(pixels, tiler.layout) if words else pixels)
    assert_close(tiler.apply(pixels), expected[:, : size[0], : size[1]])
