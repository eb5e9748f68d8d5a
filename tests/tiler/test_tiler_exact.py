"""Window by window, a model that looks only at nearby pixels gives what it gives on the whole image."""

import os

import numpy as np
import pytest
from networks import Net, assert_close, build, image, mirrored, unet, whole

import wgnn


def pads_itself(n, x):
    """Pads to a multiple of 32, which is more than its strides need, and crops again."""
    more = n.op("Mod", n.op("Neg", n.size(x)), n.constant(32))
    padded = n.op("Pad", x, n.op("Concat", n.constant([0] * 6), more, axis=0))
    return n.crop_like(unet(n, padded, depth=1), x)


def valid_unet(n, x):
    x = n.block(x, pads=[0] * 4)
    below = n.up(n.block(n.pool(x), pads=[0] * 4))
    return n.conv(n.join(n.crop_like(x, below, centred=True), below), pads=[0] * 4)


def shuffled(n, x):
    return n.op("DepthToSpace", n.conv(n.block(x, size=5), 9), blocksize=3, mode="CRD")


def tokens(n, x):
    """A product over the channels, with the image flattened."""
    flat = n.op("Transpose", n.reshape(n.block(x), 0, 4, -1), perm=[0, 2, 1])
    mixed = n.op("Softmax", n.op("MatMul", flat, n.noise(4, 3)), axis=2)
    return n.op("Reshape", n.op("Transpose", mixed, perm=[0, 2, 1]), n.op("Shape", x))


AS_IT_IS = {
    "dilated": lambda n, x: n.conv(n.block(x, dilation=(3, 1), size=(3, 5)), size=(1, 4), pads=[0, 3, 0, 0]),
    "cropping unet": lambda n, x: unet(n, x, lambda n, below, x: n.crop_like(n.up(below, size=4, pad=1), x)),
    "resizing unet": lambda n, x: unet(n, x, lambda n, below, x: n.resize_like(below, x)),
    "pads itself": pads_itself,
    "finer": shuffled,
    "cubic": lambda n, x: n.scale(n.block(x), 2, "cubic"),
    "coarser": lambda n, x: n.conv(n.block(n.block(x, stride=2), auto_pad="SAME_UPPER", stride=2)),
    "pooled": lambda n, x: n.pool(n.pool(n.block(x), ceil_mode=1), "AveragePool", 3, pads=[1] * 4),
    "coarser one way": lambda n, x: n.conv(x, stride=(1, 3)),
    "reflecting": lambda n, x: n.conv(
        n.pad(n.conv(n.pad(x, [2] * 4, "reflect"), size=5, pads=[0] * 4), [0, 2, 2, 0], "edge"), pads=[0] * 4
    ),
    "tokens": tokens,
}


def tiled(device, model, pixels, **options):
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, **options)
    assert tiler.layout.exact, tiler.layout.warning
    return tiler.apply(pixels), tiler.layout


@pytest.mark.parametrize("name", AS_IT_IS)
def test_windows_give_the_whole_images_result(device, name):
    model = build(AS_IT_IS[name])
    for size in [(151, 257), (20, 300)]:
        pixels = image(*size)
        got, layout = tiled(device, model, pixels, tile=128)
        assert layout.cells[1] > 1 and layout.pad_before == layout.pad_after == (0, 0) and not layout.warning
        assert_close(got, whole(model, pixels))


@pytest.mark.parametrize("size", [(513, 257), (100, 700), (64, 64), (5, 3), (1, 1)])
def test_a_size_that_the_model_cannot_take_is_mirrored_to_the_next(device, size):
    model, pixels = build(unet), image(*size)
    got, layout = tiled(device, model, pixels, tile=128)
    assert layout.pad_after == (-size[0] % 4, -size[1] % 4) and layout.alignment == (4, 4)
    assert_close(got, whole(model, mirrored(pixels, layout))[:, : size[0], : size[1]])


def test_the_halo_is_the_receptive_field_and_no_more():
    model = wgnn.Model.inspect(build(lambda n, x: n.conv(n.conv(x, size=(7, 3)), dilation=2)))
    layout = wgnn.Tiler(model, (3, 5000, 5000), "uint8").layout
    assert layout.halo == (5, 3) and layout.cell[0] % 256 == 0
    assert layout.window == (layout.cell[0] + 10, layout.cell[1] + 6)


def test_a_model_without_padding_gives_an_output_as_large_as_the_raster(device):
    model, pixels = build(valid_unet), image(90, 151)
    got, layout = tiled(device, model, pixels, tile=64)
    assert layout.pad_before == (4, 4) and min(layout.cells) > 1
    assert_close(got, whole(model, mirrored(pixels, layout))[:, :90, :151])


def test_a_model_that_adds_pixels_is_cropped_evenly(device):
    model, pixels = build(lambda n, x: n.up(x, size=6)), image(50, 70)
    assert_close(tiled(device, model, pixels, tile=24)[0], whole(model, pixels)[:, 2:-2, 2:-2])


def test_a_declared_size_does_not_bind(device):
    pixels = image(100, 300)
    got, layout = tiled(device, build(unet, shape=(1, 3, 32, 32)), pixels)
    assert layout.window == (100, 300)
    assert_close(got, whole(build(unet), pixels))


@pytest.mark.parametrize("size", [(100, 172), (30, 201)])
@pytest.mark.parametrize("batch", [1, 3])
def test_a_model_of_one_size_gets_windows_of_that_size(device, size, batch):
    rigid = build(lambda n, x: unet(n, n.reshape(x, batch, 3, 48, 64), depth=1), shape=(batch, 3, 48, 64))
    pixels = image(*size)
    got, layout = tiled(device, rigid, pixels, tile=200, batch=2)
    assert (layout.window, layout.batch) == ((48, 64), batch)
    assert "windows of 48 x 64" in layout.warning and f"takes {batch} window" in layout.warning
    assert_close(got, whole(build(lambda n, x: unet(n, x, depth=1)), mirrored(pixels, layout))[:, : size[0], : size[1]])


@pytest.mark.parametrize("shape", [("n", "h", "w", 3), (1, 40, 40, 3), ("h", "w", 3), (3, "h", "w")])
def test_channels_may_come_last_and_the_batch_may_be_absent(device, shape):
    def layers(n, x):
        x = x if len(shape) == 4 else n.op("Unsqueeze", x, n.constant([0]))
        x = n.op("Transpose", x, perm=[0, 3, 1, 2] if shape[-1] == 3 else [0, 1, 2, 3], channels=3)
        return n.op("Transpose", n.conv(x, 5), perm=[0, 2, 3, 1])

    pixels = image(70, 45)
    assert_close(
        tiled(device, build(layers, shape=shape), pixels, tile=32)[0], whole(build(lambda n, x: n.conv(x, 5)), pixels)
    )


def test_a_model_may_take_and_give_integers(device):
    def layers(n, x):
        return n.op("ArgMax", n.conv(n.op("Cast", x, to=1), 5), axis=1, keepdims=0)

    model = build(layers, dtype=np.uint8, output_dtype=np.int64)
    pixels = (image(60, 50) * 40 + 128).clip(0, 255).astype(np.uint8)
    got, _ = tiled(device, model, pixels, tile=32, output_dtype="uint8")
    np.testing.assert_array_equal(got[0], whole(model, pixels))


def test_a_tile_without_room_for_the_halo_is_enlarged(device):
    model, pixels = build(unet), image(80, 120)
    got, layout = tiled(device, model, pixels, tile=8)
    assert "rather than 8" in layout.warning and min(layout.cells) > 1
    assert_close(got, whole(model, pixels))


@pytest.mark.parametrize(
    ("layers", "tile"),
    [
        (lambda n, x: n.pad(n.conv(x), [12, 0, -12, 0], "reflect"), 16),
        (lambda n, x: n.scale(x, 0.25, mapping="pytorch_half_pixel"), 4),
    ],
)
def test_a_window_is_large_enough_for_the_models_ends_to_come_out_alike(device, layers, tile):
    model, pixels = build(layers), image(60, 40)
    got, layout = tiled(device, model, pixels, tile=tile)
    assert min(layout.cells) > 1 and layout.window[0] > tile
    assert_close(got, whole(model, pixels))


def test_a_small_tile_is_not_taken_for_the_size_of_a_model_that_needs_multiples_of_three():
    model = build(
        lambda n, x: n.join(
            x, n.scale(n.pad(n.conv(n.pool(x, size=3, stride=3), pads=[0] * 4), [0, 0, 2, 2], "edge"), 3)
        )
    )
    assert wgnn.Tiler(wgnn.Model.inspect(model), (3, 99, 99), "float32", tile=12).layout.exact


def random_layers(n, x, depth=0):
    """Leaves the size as it is, if that is a multiple of enough."""
    r = n.random
    for _ in range(r.integers(1, 3)):
        kind, by = r.integers(7 if depth < 2 else 3), int(r.integers(2, 4))
        if kind == 0:
            size, dilation = r.integers(1, 5, 2), r.integers(1, 3, 2)
            total = (size - 1) * dilation
            before = r.integers(total + 1)
            x = n.block(x, size=size, dilation=dilation, pads=[*before.tolist(), *(total - before).tolist()])
        elif kind == 1:
            top, left = r.integers(3, size=2).tolist()
            padded = n.pad(x, [top, left, 2 - top, 2 - left], r.choice(["constant", "edge", "reflect"]))
            x = n.block(padded, pads=[0] * 4)
        elif kind == 2:
            x = n.pool(x, r.choice(["MaxPool", "AveragePool"]), 3, 1, pads=[1] * 4)
        else:
            downs = [
                lambda x=x, by=by: n.block(x, stride=by),
                lambda x=x, by=by: n.block(x, size=by + 2, stride=by, auto_pad="SAME_LOWER"),
                lambda x=x, by=by: n.pool(x, size=by, stride=by, ceil_mode=int(r.integers(2))),
                lambda x=x, by=by: n.conv(
                    n.op("SpaceToDepth", x, blocksize=by, channels=n.channels[x] * by * by), size=1
                ),
            ]
            below = random_layers(n, downs[r.integers(len(downs))](), depth + 1)
            ups = [
                lambda y=below, by=by: n.up(y, size=by + 2, stride=by, pad=1),
                lambda y=below, by=by: n.up(y, size=3, stride=by, pad=1, extra=by - 1),
                lambda y=below, by=by: n.scale(y, by, r.choice(["linear", "cubic"])),
                lambda y=below, by=by: n.scale(y, by, r.choice(["linear", "nearest"]), "asymmetric"),
                lambda y=below, by=by: n.op("DepthToSpace", n.conv(y, by * by, size=1), blocksize=by, channels=1),
            ]
            above = ups[r.integers(len(ups))]()
            x = n.block(n.join(x, n.crop_like(above, x) if r.integers(2) else above), size=1)
    return x


@pytest.mark.parametrize("seed", range(int(os.environ.get("WGNN_TILER_SEEDS", "6"))))
def test_random_networks(device, seed):
    net = Net(seed=seed)
    y = random_layers(net, "x")
    y = [lambda: y, lambda: net.conv(y, stride=2), lambda: net.scale(y, 2)][seed % 3]()
    model, pixels = net.finish(y), image(*net.random.integers(30, 260, 2))
    got, layout = tiled(
        device, model, pixels, tile=int(net.random.integers(8, 130)), batch=int(net.random.integers(1, 4))
    )
    assert_close(got, whole(model, mirrored(pixels, layout))[:, : got.shape[1], : got.shape[2]])
    assert all(
        abs(a - b * f / c) < 1
        for a, b, f, c in zip(layout.size, pixels.shape[1:], layout.finer, layout.coarser, strict=True)
    )
