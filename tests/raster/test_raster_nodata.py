"""Missing pixels stay missing, and spoil no others."""

import numpy as np
import pytest
import scenes
from scenes import assert_close, gaps, noise, opened, read, whole, write

from wgnn.raster import predict

HOLES = np.zeros((150, 300), bool)
HOLES[:140, :140] = HOLES[63:66, 200:260] = HOLES[149, 299] = True


def expected(model, pixels, holes):
    """The model sees the mean, which is 0, in the holes."""
    return np.where(holes, np.nan, whole(model, np.where(holes, 0, pixels)))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_undeclared_nan_spoils_no_other_pixel(tmp_path, out, value):
    model, pixels = scenes.unet(tmp_path / "m.onnx"), noise((3, 100, 200))
    pixels[1, 47, 64] = value
    predict(model, write(tmp_path / "in.tif", pixels), out, tile=112)
    assert np.argwhere(gaps(out)).tolist() == [[47, 64]]
    assert_close(read(out), expected(model, pixels, ~np.isfinite(pixels[1])))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint8", 0),
        ("uint16", 65535),
        ("int16", -9999),
        ("float32", -3.4028227e38),
        ("float32", np.nan),
        ("float64", -1e300),
    ],
)
def test_a_nodata_value(convolution, tmp_path, out, dtype, value):
    pixels = noise((3, *HOLES.shape), dtype)
    pixels[:, HOLES] = value
    predict(convolution, write(tmp_path / "in.tif", pixels, nodata=value), out, tile=68)
    np.testing.assert_array_equal(gaps(out), HOLES)
    assert_close(read(out), expected(convolution, pixels, HOLES))


@pytest.mark.parametrize("kind", ["internal", "external", "alpha", "mask and nodata", "given"])
def test_masks(convolution, tmp_path, out, monkeypatch, kind):
    pixels, path = noise((3, *HOLES.shape), "uint8"), tmp_path / "in.tif"
    monkeypatch.setenv("GDAL_TIFF_INTERNAL_MASK", "NO" if kind == "external" else "YES")
    if kind == "alpha":
        write(
            path,
            np.concatenate([pixels, np.where(HOLES, 0, np.where(pixels[:1] > 20, 255, pixels[:1]))]),
            photometric="rgb",
            alpha="yes",
        )
    elif kind == "given":
        write(path, np.where(HOLES, 222, pixels), nodata=7)
    elif kind == "mask and nodata":
        pixels[:, 149, 299] = 0
        write(path, pixels, mask=~HOLES | (pixels[0] == 0), nodata=0)
    else:
        write(path, pixels, mask=~HOLES)
    predict(convolution, path, out, tile=68, input_nodata=222 if kind == "given" else None)
    assert_close(read(out), expected(convolution, pixels, HOLES))


def test_a_fourth_band_that_the_model_takes_is_no_mask(tmp_path, out):
    pixels = noise((4, 20, 30), "uint8")
    pixels[3, :5] = 0
    with opened(write(tmp_path / "in.tif", pixels)) as source:
        assert source.colorinterp[3].name == "alpha"
    predict(scenes.identity(tmp_path / "m.onnx", 4), tmp_path / "in.tif", out, dtype="uint8")
    np.testing.assert_array_equal(read(out), pixels)
    assert not gaps(out).any()


@pytest.mark.parametrize(
    ("dtype", "value", "missing", "lost"),
    [
        ("uint16", 0, None, False),
        ("uint8", 255, None, False),
        ("int16", -9999, None, True),
        ("uint16", 0, "any", True),
        ("int16", -9999, "all", False),
    ],
)
def test_nodata_in_one_band_only(identity, tmp_path, out, dtype, value, missing, lost):
    pixels = noise((3, 9, 9), dtype)
    pixels[1, 2, 3] = value
    predict(identity, write(tmp_path / "in.tif", pixels, nodata=value), out, missing=missing)
    assert np.argwhere(gaps(out)).tolist() == [[2, 3]] * lost


@pytest.mark.parametrize(
    ("options", "nodata"),
    [
        ({}, np.nan),
        ({"nodata": -9999}, -9999),
        ({"nodata": -3.4028235e38}, np.finfo("f4").min),
        ({"dtype": "uint16"}, 0),
        ({"dtype": "uint8"}, 255),
        ({"dtype": "int16"}, -32768),
        ({"dtype": "uint32"}, 2**32 - 1),
        ({"argmax": True}, 255),
        ({"argmax": True, "dtype": "uint16"}, 65535),
        ({"threshold": 100, "nodata": 9}, 9),
    ],
)
def test_the_output_nodata(identity, tmp_path, out, options, nodata):
    pixels = np.where(HOLES, 0, noise((2, *HOLES.shape), "uint16"))
    predict(identity, write(tmp_path / "in.tif", pixels, nodata=0), out, tile=128, **options)
    with opened(out) as result:
        np.testing.assert_equal(result.nodata, nodata)
        np.testing.assert_array_equal(result.read()[:, HOLES], nodata)
    np.testing.assert_array_equal(gaps(out), HOLES)


def test_no_value_is_given_up_where_nothing_can_be_missing(identity, tmp_path, out):
    path = write(tmp_path / "in.tif", np.arange(256, dtype=np.uint8).reshape(1, 16, 16))
    with opened(predict(identity, path, out, dtype="uint8")) as result:
        assert result.nodata is None


def test_holes_are_rescaled_with_the_output(tmp_path, out):
    path = write(tmp_path / "in.tif", np.where(HOLES, np.nan, noise((1, *HOLES.shape))))
    predict(scenes.doubling(tmp_path / "m.onnx"), path, out, tile=64)
    np.testing.assert_array_equal(gaps(out), HOLES.repeat(2, 0).repeat(2, 1))
    predict(scenes.shrinking(tmp_path / "m.onnx"), path, out, tile=64, overwrite=True)
    np.testing.assert_array_equal(gaps(out), HOLES.reshape(75, 2, 150, 2).all(axis=(1, 3)))


def test_a_raster_with_nothing_in_it(convolution, tmp_path, out):
    path = write(tmp_path / "in.tif", np.zeros((3, 300, 300), np.uint8), nodata=0)
    predict(convolution, path, out, preview=tmp_path / "out.png")
    assert gaps(out).all() and not read(tmp_path / "out.png")[3].any()
