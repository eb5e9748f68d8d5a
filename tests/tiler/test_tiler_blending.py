"""Models that look at the whole image: the tiler says so, and fades each window into the next."""

import numpy as np
import pytest
from networks import assert_close, build, identity, image, mirrored, squeeze_and_excite, unet, whole

import wgnn


def by_width(n, x):
    return n.op("Div", n.conv(x), n.op("Cast", n.op("Gather", n.size(x), n.constant(1)), to=1))


def by_place(n, x):
    rows = n.op("Range", n.constant(0), n.op("Gather", n.size(x), n.constant(0)), n.constant(1))
    return n.op("Add", x, n.reshape(n.op("Cast", rows, to=1), -1, 1))


def attention(n, x):
    flat = n.reshape(n.conv(x, 3, stride=16), 0, 3, -1)
    scores = n.op("Softmax", n.op("MatMul", n.op("Transpose", flat, perm=[0, 2, 1]), flat))
    return n.op("Reshape", n.op("MatMul", flat, scores), n.op("Shape", n.pool(x, size=16, stride=16)))


def flipped(n, x):
    return n.op("Slice", x, n.constant([-1]), n.constant([-(2**40)]), n.constant([3]), n.constant([-1]))


GLOBAL = {
    "layer 'globalaveragepool2' pools": squeeze_and_excite,
    "layer 'instancenormalization0' pools": lambda n, x: n.op("InstanceNormalization", x, n.noise(3), n.noise(3)),
    "layer 'resize1' resamples": lambda n, x: n.scale(n.pool(x), 2, mapping="align_corners"),
    "layer 'pad0' mixes": lambda n, x: n.conv(n.pad(x, [1] * 4, "wrap"), pads=[0] * 4),
    "layer 'cumsum0' mixes": lambda n, x: n.op("CumSum", x, n.constant(3)),
    "layer 'slice0' mixes": flipped,
    "layer 'matmul3' mixes": attention,
    "layer 'add5' treats a pixel by its place": by_place,
    "from the image's size": by_width,
    "exchanges rows and columns": lambda n, x: n.op("Transpose", x, perm=[0, 1, 3, 2]),
}


@pytest.mark.parametrize("words", GLOBAL)
def test_the_warning_names_the_cause(words):
    layout = wgnn.Tiler(wgnn.Model.inspect(build(GLOBAL[words])), (3, 1000, 1500), "float32").layout
    assert not layout.exact and words in layout.warning and "overlaps are blended" in layout.warning
    assert (512, 64) in zip(layout.window, layout.halo, strict=True)  # The other axis may be exact.
    assert layout.size == ((63, 94) if GLOBAL[words] is attention else (1000, 1500))


def test_one_window_is_exact_whatever_the_model(device):
    model, pixels = build(squeeze_and_excite), image(77, 301)
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype)
    assert tiler.layout.exact and not tiler.layout.warning
    assert_close(tiler.apply(pixels), whole(model, pixels))


def faded(model, pixels, window, cell, halo):
    """The sum of the windows' outputs, each weighted by a trapezium along each axis."""

    def weights(size):
        starts = [*range(-halo // 2, size - window, cell), size - window]
        rising = [
            np.clip((np.arange(size) + 0.5 - i * cell) / halo, 0, 1) if i else np.ones(size) for i in range(len(starts))
        ]
        return zip(np.maximum(starts, 0), -np.diff([*rising, np.zeros(size)], axis=0), strict=True)

    total = np.zeros((2, *pixels.shape[1:]))
    for top, down in weights(pixels.shape[1]):
        for left, across in weights(pixels.shape[2]):
            part = np.s_[..., top : top + window, left : left + window]
            total[part] += whole(model, pixels[part]) * np.outer(down, across)[part]
    return total


@pytest.mark.parametrize(("size", "batch"), [((150, 131), 1), ((70, 200), 5), ((65, 3300), 4)])
def test_overlaps_fade_linearly(device, size, batch):
    model = build(squeeze_and_excite)
    pixels = image(*size) + np.linspace(-2, 2, size[1], dtype=np.float32)
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=64, batch=batch)
    assert_close(tiler.apply(pixels), faded(model, pixels, window=64, cell=48, halo=8))


def test_gaps_in_the_data_do_not_disturb_the_blend(device):
    model, pixels = build(squeeze_and_excite), image(250, 300)
    gap = np.zeros(pixels.shape[1:], bool)
    gap[:144, 48:192] = gap[96:, :96] = gap[190:, 235:] = True
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=64, batch=3)
    got = tiler.apply(np.where(gap, np.float32("nan"), pixels))
    np.testing.assert_array_equal(np.isnan(got), [gap, gap])
    assert_close(got[:, ~gap], faded(model, np.where(gap, 0, pixels), window=64, cell=48, halo=8)[:, ~gap])


@pytest.mark.parametrize("halo", [0, 4])
def test_a_halo_that_is_too_small_is_obeyed_with_a_warning(halo):
    layout = wgnn.Tiler(wgnn.Model.inspect(build(unet)), (3, 300, 300), "float32", tile=64, halo=halo).layout
    assert not layout.exact and layout.halo == (halo, halo)
    assert f"pixels and has {halo}; {'overlaps are blended' if halo else 'seams may show'}" in layout.warning


def test_a_fixed_window_that_is_nearly_all_halo_is_exact_only_on_request():
    model = wgnn.Model.inspect(
        build(lambda n, x: n.conv(n.reshape(x, 1, 3, 64, 64), dilation=28), shape=(1, 3, 64, 64))
    )
    assert "needs a halo of 28 pixels and has 8" in wgnn.Tiler(model, (3, 99, 99), "uint8").layout.warning
    assert wgnn.Tiler(model, (3, 99, 99), "uint8", halo=28).layout.exact


def test_a_larger_halo_than_needed_stays_exact(device):
    pixels = image(100, 90)
    tiler = wgnn.Tiler(wgnn.Model(identity(), device), pixels.shape, pixels.dtype, tile=64, halo=16)
    assert tiler.layout.exact and tiler.layout.cell == (32, 32)
    np.testing.assert_array_equal(tiler.apply(pixels), pixels)


def test_class_numbers_are_never_averaged(device):
    def layers(n, x):
        return n.op("Mul", n.op("ArgMax", squeeze_and_excite(n, x), axis=1), n.constant(10))

    pixels = image(100, 150) * np.linspace(0, 5, 150, dtype=np.float32)
    tiler = wgnn.Tiler(wgnn.Model(build(layers, output_dtype=np.int64), device), pixels.shape, "float32", tile=64)
    assert "seams may show" in tiler.layout.warning
    assert set(np.unique(tiler.apply(pixels))) == {0, 10}


@pytest.mark.parametrize("declared", [True, False])
def test_a_classifier_gives_a_pixel_for_each_window(device, declared):
    def layers(n, x):
        return n.op("MatMul", n.op("Flatten", n.op("GlobalAveragePool", n.block(x, stride=2))), n.noise(4, 5))

    model, pixels = build(layers, shape=("n", 3, 32, 32) if declared else None), image(70, 97)
    tiler = wgnn.Tiler(wgnn.Model(model, device), pixels.shape, pixels.dtype, tile=None if declared else 32)
    assert tiler.layout.coarser == (32, 32) and "stands for 32 x 32" in tiler.layout.warning
    chips = mirrored(pixels, tiler.layout).reshape(3, 3, 32, 4, 32).transpose(1, 3, 0, 2, 4)
    assert_close(tiler.apply(pixels), np.moveaxis([[whole(model, chip) for chip in row] for row in chips], 2, 0))


def test_windows_that_a_model_would_mix_run_one_at_a_time():
    model = build(lambda n, x: n.op("Sub", x, n.op("ReduceMean", x, n.constant([0]))))
    layout = wgnn.Tiler(wgnn.Model.inspect(model), (3, 500, 500), "float32", tile=64, batch=4).layout
    assert layout.batch == 1 and "takes 1 window at a time" in layout.warning
