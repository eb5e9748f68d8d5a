"""The output's pixels: seams, input encodings, options, and the model's own defaults."""

import json
import time

import numpy as np
import onnx
import pytest
import scenes
from scenes import assert_close, noise, opened, read, whole, write

import wgnn
from wgnn.raster import predict
from wgnn.raster._input import block_cache as _block_cache
from wgnn.raster._input import reader as _reader

SIZES = [(513, 257), (100, 700)]


@pytest.fixture(scope="module")
def samples(cases):
    found = sorted((cases.parent / "data/rasters").glob("*.tif"))
    if not found:
        pytest.skip(f"no sample rasters beside {cases}")
    return found


@pytest.mark.parametrize("stored", [False, True], ids=["float32", "stored type"])
def test_identity_returns_every_sample(samples, identity, out, stored):
    for path in samples:
        with opened(path) as source:
            options = {"dtype": source.dtypes[0], "tile": 192} if stored else {}
            predict(identity, path, out, unscale=False, overwrite=True, **options)
            pixels, valid = source.read(), source.read_masks().any(axis=0)
            with opened(out) as result:
                assert (result.crs, result.transform, result.shape) == (source.crs, source.transform, source.shape)
                assert result.dtypes == (source.dtypes[0] if stored else "float32",) * source.count
                np.testing.assert_array_equal(result.read()[:, valid], pixels[:, valid], path.name)
                assert not result.read_masks()[:, ~valid].any()


@pytest.mark.parametrize("size", SIZES)
def test_fsrcnn_has_no_seams(cases, tmp_path, out, size):
    model, pixels = cases / "models/fsrcnn_x2/model.onnx", noise((1, *size), "uint8")
    predict(model, write(tmp_path / "in.tif", pixels), out, scale=1 / 255, tile=96)
    assert_close(read(out), whole(model, pixels / 255, channels_last=True))


@pytest.mark.parametrize("tile", [None, 112])
@pytest.mark.parametrize("size", SIZES)
def test_a_unet_has_no_seams(tmp_path, out, size, tile):
    model, pixels = scenes.unet(tmp_path / "unet.onnx"), noise((3, *size))
    predict(model, write(tmp_path / "in.tif", pixels), out, tile=tile)
    padded = np.pad(pixels, [(0, 0), *((0, -side % 4) for side in size)], "reflect")
    assert_close(read(out), whole(model, padded)[:, : size[0], : size[1]])


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (17, 2), (129, 385)])
@pytest.mark.parametrize("tile", [None, 24, 68, 276])
def test_blocks_fit_any_size_and_tile(convolution, tmp_path, out, size, tile):
    pixels = noise((3, *size))
    predict(convolution, write(tmp_path / "in.tif", pixels), out, tile=tile)
    assert_close(read(out), whole(convolution, pixels))


@pytest.mark.parametrize("side", [10, 100])
def test_a_model_of_fixed_size(tmp_path, out, side):
    pixels = noise((2, 203, 331))
    predict(scenes.identity(tmp_path / "m.onnx", 2, (side, side)), write(tmp_path / "in.tif", pixels), out)
    np.testing.assert_array_equal(read(out), pixels)


def test_a_model_that_pools_globally_warns(tmp_path, out):
    with pytest.warns(UserWarning, match="blend"):
        predict(scenes.pooling(tmp_path / "m.onnx"), write(tmp_path / "in.tif", noise((3, 150, 300))), out, tile=96)
    assert np.isfinite(read(out)).all()


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int16", "uint32", "int32", "int64", "uint64", "float64"])
def test_input_types(identity, tmp_path, out, dtype):
    pixels = noise((2, 20, 30), dtype)
    predict(identity, write(tmp_path / "in.tif", pixels), out)
    np.testing.assert_array_equal(read(out), pixels.astype(np.float32))


def test_a_virtual_raster_of_unlike_bands(identity, tmp_path, out):
    first, second = noise((1, 40, 50), "uint8"), noise((1, 40, 50))
    first[0, 3, 4], second[0, 5, 6] = 0, -1
    bands = ""
    for band, (pixels, kind, nodata) in enumerate([(first, "Byte", 0), (second, "Float32", -1)], 1):
        name = write(tmp_path / f"{band}.tif", pixels)
        bands += f"""<VRTRasterBand dataType="{kind}" band="{band}"><NoDataValue>{nodata}</NoDataValue>
            <SimpleSource><SourceFilename>{name}</SourceFilename></SimpleSource></VRTRasterBand>"""
    (tmp_path / "in.vrt").write_text(f'<VRTDataset rasterXSize="50" rasterYSize="40">{bands}</VRTDataset>')
    predict(identity, tmp_path / "in.vrt", out)
    want = np.concatenate([first, second])
    want[:, [3, 5], [4, 6]] = np.nan
    np.testing.assert_array_equal(read(out), want)


@pytest.mark.parametrize(("interleave", "width"), [("pixel", 600), ("band", 600), ("pixel", 300)])
def test_many_readers_decode_each_strip_once(identity, tmp_path, out, monkeypatch, interleave, width):
    def read_the_first_late(cache, reader, rect, *arrays, read=_block_cache.BlockCache.read):
        if rect[0].start == rect[1].start == 0:
            time.sleep(0.5)  # The others get as far ahead as the tiler lets them.
        read(cache, reader, rect, *arrays)

    monkeypatch.setattr(_block_cache.BlockCache, "read", read_the_first_late)
    pixels, mask = noise((2, 1400, width), "uint16"), noise((1400, width)) > 0.1
    path = write(tmp_path / "in.tif", pixels, mask=mask, compress="deflate", blockysize=3, interleave=interleave)
    decoded, decode = [], _reader._read
    monkeypatch.setattr(_reader, "cores", lambda: 8)
    monkeypatch.setattr(_block_cache, "_SLAB_BYTES", 50_000)
    monkeypatch.setattr(_reader, "_read", lambda *given: (decoded.append(given[3][0]), decode(*given)))
    predict(identity, path, out, tile=128)
    np.testing.assert_array_equal(read(out), np.where(mask, pixels, np.nan))
    assert sum(rows.stop - rows.start for rows in decoded) == 1400


def test_bands_scale_mean_and_std(convolution, tmp_path, out):
    pixels, mean, std = noise((5, 40, 60), "uint16"), np.array([0.1, 0.5, -0.2]), np.array([0.5, 2, 1])
    predict(convolution, write(tmp_path / "in.tif", pixels), out, bands=[4, 3, 4], scale=0.01, mean=mean, std=std)
    assert_close(read(out), whole(convolution, (pixels[[3, 2, 3]] * 0.01 - mean[:, None, None]) / std[:, None, None]))


@pytest.mark.filterwarnings("ignore:.*saturated")
def test_argmax_threshold_and_rounding(identity, tmp_path, out):
    pixels = noise((4, 40, 60))
    path = write(tmp_path / "in.tif", pixels)
    for options, want in [
        ({"argmax": True}, pixels.argmax(axis=0)[None].astype(np.uint8)),
        ({"threshold": 0.25}, (pixels > 0.25).astype(np.uint8)),
        ({"threshold": 0}, np.ones(pixels.shape, np.uint8)),
        ({"scale": 512, "dtype": "UInt8"}, np.rint(pixels * 512).clip(0, 255).astype(np.uint8)),
        ({"scale": -512, "dtype": np.int16}, np.rint(pixels * -512).astype(np.int16)),
    ]:
        predict(identity, path, out, overwrite=True, **options)
        np.testing.assert_array_equal(read(out), want, strict=True)


@pytest.mark.optional_features
def test_each_back_end_in_f16(convolution, tmp_path, out, backend):
    pixels = noise((3, 40, 60))
    predict(convolution.read_bytes(), write(tmp_path / "in.tif", pixels), out, precision="f16", backend=backend)
    want = whole(convolution, pixels)
    assert 1e-5 < np.abs(read(out) - want).max() / np.abs(want).max() < 1e-2


MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
STATISTICS = {"standardization_mean": json.dumps(MEAN), "standardization_std": json.dumps(STD)}


@pytest.mark.parametrize(
    ("metadata", "dtype", "options", "scale", "mean", "std"),
    [
        (STATISTICS, "uint8", {}, 1 / 255, MEAN, STD),
        (STATISTICS, "float32", {}, 1, MEAN, STD),
        (STATISTICS, "uint8", {"scale": 1, "mean": 0}, 1, 0, STD),
        (
            {"standardization_mean": '["100", "90", "80"]', "standardization_std": "50"},
            "uint8",
            {},
            1,
            [100, 90, 80],
            50,
        ),
        ({"model_type": '"Segmentor"'}, "uint8", {}, 1 / 255, 0, 1),
        ({"standardization_mean": "damaged"}, "uint8", {"mean": 2}, 1, 2, 1),
    ],
)
def test_deepness_normalisation(tmp_path, out, metadata, dtype, options, scale, mean, std):
    pixels = noise((3, 20, 30), dtype)
    predict(scenes.identity(tmp_path / "m.onnx", **metadata), write(tmp_path / "in.tif", pixels), out, **options)
    assert_close(read(out), (pixels * scale - np.reshape(mean, (-1, 1, 1))) / np.reshape(std, (-1, 1, 1)))


@pytest.mark.filterwarnings("ignore:.*blend")
def test_deepness_tile_size(tmp_path, out):
    plain, path = scenes.pooling(tmp_path / "plain.onnx"), write(tmp_path / "in.tif", noise((3, 150, 200)))
    model = onnx.load(plain)
    onnx.helper.set_model_props(model, {"tiles_size": "96"})
    results = [read(predict(model.SerializeToString(), path, out, tile=tile, overwrite=True)) for tile in (None, 128)]
    assert not np.array_equal(*results)
    for result, tile in zip(results, (96, 128), strict=True):
        np.testing.assert_array_equal(result, read(predict(plain, path, out, tile=tile, overwrite=True)))


@pytest.mark.parametrize(
    "names",
    ['{"1": "łąka", "0": "water"}', "{0: 'water', 1: 'łąka'}", '[{"0": "water", "1": "łąka"}]', '["water", "łąka"]'],
)
def test_deepness_class_names(tmp_path, out, names):
    model, path = scenes.identity(tmp_path / "m.onnx", class_names=names), write(tmp_path / "in.tif", noise((2, 9, 9)))
    with opened(predict(model, path, out)) as result:
        assert result.descriptions == ("water", "łąka")
    with opened(predict(model, path, out, argmax=True, overwrite=True)) as result:
        assert result.tags(1) == {"CLASS_0": "water", "CLASS_1": "łąka"}
        assert result.colormap(1)[0] != result.colormap(1)[1]


@pytest.mark.parametrize(
    ("metadata", "options", "message"),
    [
        ({}, {"bands": [1, 2]}, "takes 3 bands, but the raster gives it 2$"),
        ({}, {"bands": None}, "takes 3 bands, but the raster gives it 13; choose"),
        ({}, {"bands": [1, 2, 14]}, "no band 14: .* has 13"),
        ({}, {"bands": [0, 1, 2]}, "no band 0"),
        ({}, {"mean": [1, 2]}, "mean has 2 numbers, .* 3 bands"),
        ({}, {"std": 0}, "std"),
        ({}, {"dtype": "complex64"}, "dtype is 'complex64', expected one of float32"),
        ({}, {"dtype": "uint8", "nodata": -1}, "nodata is -1"),
        ({}, {"argmax": True, "nodata": float("nan")}, "nodata is nan"),
        ({}, {"argmax": True, "threshold": 0.5}, "argmax"),
        ({}, {"model_output": "absent"}, "absent"),
        ({}, {"compress": "jpeg"}, "compress is 'jpeg'"),
        ({}, {"workers": 0}, "workers is 0"),
        ({"standardization_std": "[1, 2]"}, {}, "std in the model's metadata has 2 numbers"),
        ({"tiles_size": "big"}, {}, "metadata tiles_size is 'big'"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(tmp_path, out, metadata, options, message):
    model, path = scenes.convolution(tmp_path / "m.onnx", **metadata), write(tmp_path / "in.tif", noise((13, 9, 9)))
    with pytest.raises((ValueError, wgnn.Error), match=message):
        predict(model, path, out, **{"bands": [1, 2, 3]} | options)
    assert not list(out.parent.iterdir())
