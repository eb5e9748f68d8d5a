"""What happens to pixels on their way into the model and out of it."""

import numpy as np
import pytest
from networks import assert_close, build, identity, image, whole

import wgnn


def through(device, pixels, model=None, mask=None, **options):
    model = wgnn.Model(model or identity(len(pixels)), device)
    return wgnn.Tiler(model, pixels.shape, pixels.dtype, **{"tile": 32, "masked": mask is not None} | options).apply(
        pixels, mask
    )


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "u4", "i4", "f2", "f4", "f8"])
def test_every_stored_type_is_read(device, dtype):
    dtype = np.dtype(dtype)
    pixels = np.random.default_rng(0).integers(256, size=(3, 45, 67 * dtype.itemsize), dtype=np.uint8).view(dtype)
    if dtype == np.float64:
        pixels = image(45, 67).astype(dtype) ** 9
        pixels[0, 0, :4] = 1 + 2.0**-24, 1 + 3 * 2.0**-24, 2 - 2.0**-30, -1e300  # Ties, a carry and an overflow.
        pixels[np.abs(pixels) < 1e-37] = 0
    with np.errstate(all="ignore"):
        expected = pixels.astype(np.float32)
    expected[:, ~np.isfinite(expected).all(0)] = np.nan
    np.testing.assert_array_equal(through(device, pixels), expected)


def test_pixels_are_scaled_and_normalised(device):
    pixels = (image(40, 50) * 1000 + 5000).astype(np.uint16)
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.1, 0.2, -0.3])
    got = through(device, pixels, scale=1e-4, mean=mean, std=std)
    assert_close(got, (pixels * 1e-4 - mean[:, None, None]) / std[:, None, None])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_integer_outputs_are_rounded_and_saturated(device, dtype):
    values = [0.5, 1.5, 2.5, -0.5, -1.5, 126.6, 300, -300, 7e4, -7e4, 2**31 - 128, 2**31, 2**32, -(2**32), 3e38]
    pixels = np.resize(np.float32(values), (3, 33, 35))
    expected = np.round(pixels.astype(np.float64)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    np.testing.assert_array_equal(through(device, pixels, output_dtype=dtype), expected, strict=True)


@pytest.mark.parametrize(("classes", "dtype"), [(5, np.uint8), (255, np.uint8), (256, np.uint16)])
def test_argmax_takes_the_first_of_the_largest(device, classes, dtype):
    pixels = np.round(image(37, 41, classes))
    expected = pixels.argmax(0)[None].astype(dtype)
    pixels[2, 5, 7], expected[0, 5, 7] = np.nan, np.iinfo(dtype).max
    np.testing.assert_array_equal(through(device, pixels, argmax=True), expected, strict=True)


def test_a_threshold_is_compared_exactly(device):
    pixels = np.round(image(37, 41), 1)
    for threshold in (0.1, 0.5, 0.7, -0.1):
        np.testing.assert_array_equal(
            through(device, pixels, threshold=threshold), pixels.astype(np.float64) > threshold
        )


@pytest.mark.parametrize("missing", ["all", "any"])
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("u1", 0), ("i2", -9999), ("f2", 0), ("f4", -3.4e38), ("f8", -0.1), ("f8", 0)]
)
def test_nodata(device, dtype, nodata, missing):
    marks = image(70, 100) > 0
    marks[:, :40, 30:] = True
    pixels = np.where(marks, -0.0 if nodata == 0 else nodata, 7).astype(dtype)
    got = through(device, pixels, nodata=nodata, missing=missing, output_nodata=-5)
    np.testing.assert_array_equal(got, np.where(getattr(marks, missing)(0), -5, pixels.astype(np.float32)))


@pytest.mark.parametrize("nodata", [-1, 256, 0.5, float("nan")])
def test_a_nodata_value_that_no_pixel_can_have_matches_none(device, nodata):
    pixels = np.resize(np.uint8([0, 1, 255]), (1, 20, 20))
    np.testing.assert_array_equal(through(device, pixels, nodata=nodata), pixels)


def test_what_a_missing_pixel_holds_reaches_no_output(device):
    model, pixels = build(lambda n, x: n.conv(n.block(x), size=5)), image(70, 90) + 3
    gap = image(70, 90)[0] > 2
    gap[20:, 50:] = True
    expected = whole(model, np.where(gap, 0, pixels - 3))
    for filler, options in [(np.nan, {}), (-np.inf, {}), (1e30, {"nodata": 1e30}), (1e30, {"mask": ~gap})]:
        got = through(device, np.where(gap, np.float32(filler), pixels), model, mean=3, **options)
        assert np.isnan(got[:, gap]).all()
        assert_close(got[:, ~gap], expected[:, ~gap])


def test_missing_pixels_follow_the_outputs_scale(device):
    pixels = image(61, 80)
    gap = pixels[0] < 1
    pixels[0, gap] = np.nan
    finer = through(device, pixels, build(lambda n, x: n.scale(x, 3)))
    np.testing.assert_array_equal(np.isnan(finer[0]), gap.repeat(3, 0).repeat(3, 1))
    coarser = through(device, pixels, build(lambda n, x: n.conv(x, stride=2)))
    under = np.pad(gap, [(0, 1), (0, 0)], constant_values=True).reshape(31, 2, 40, 2)
    np.testing.assert_array_equal(np.isnan(coarser[0]), under.all((1, 3)))


def test_nan_from_the_model_is_nodata(device):
    pixels = np.resize(np.float32([4, -1, 9]), (1, 9, 9))
    got = through(device, pixels, build(lambda n, x: n.op("Sqrt", x), 1), output_dtype="int16", output_nodata=-7)
    np.testing.assert_array_equal(got, np.resize([2, -7, 3], (1, 9, 9)))


def test_f16_stays_close(device):
    model, pixels = build(lambda n, x: n.conv(n.block(x, 8), 2)), image(70, 90)
    got = wgnn.Tiler(wgnn.Model(model, device, precision="f16"), pixels.shape, pixels.dtype, tile=48).apply(pixels)
    expected = whole(model, pixels)
    assert np.abs(got - expected).max() <= 1e-2 * np.abs(expected).max()
