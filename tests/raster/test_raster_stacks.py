"""Several inputs, other resolutions and areas of interest, against rasterio and ONNX Runtime on the whole image."""

import json

import numpy as np
import onnxruntime
import pytest
import rasterio
import scenes
from rasterio import features
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_geom
from rasterio.windows import Window
from scenes import UTM, Net, assert_close, gaps, noise, opened, placed, read, whole, write
from small_models import port, save

from wgnn.raster import predict
from wgnn.raster._command import main
from wgnn.raster._input import reader as _reader
from wgnn.raster._input import stack as _stack


def warped_like(path, like, resampling="nearest"):
    """As floats, with NaN where it has nothing."""
    grid = {"crs": like.crs, "transform": like.transform, "width": like.width, "height": like.height}
    with opened(path) as source, WarpedVRT(source, **grid, resampling=Resampling[resampling], tolerance=1e-6) as vrt:
        return vrt.read(masked=True).astype(np.float32).filled(np.nan)


def expected(model, pixels):
    holes = np.isnan(pixels).any(axis=0)
    return np.where(holes, np.nan, whole(model, np.where(holes, 0, pixels)))


@pytest.mark.parametrize("resampling", [None, "bilinear", "cubic"])
def test_bands_at_three_resolutions(convolution, tmp_path, out, resampling):
    paths = []
    for metres in (20, 10, 60):
        pixels = noise((1, 1800 // metres, 2400 // metres), "float32" if resampling else "uint16", metres) + 1
        pixels[0, 3:7, 5:9] = 0
        paths.append(write(tmp_path / f"{metres}.tif", pixels, placed(metres), nodata=0))
    flags = ["--resampling", resampling] if resampling else []
    assert main([str(convolution), str(paths[0]), "-q", *map(str, [*paths[1:], out]), "--tile", "68", *flags]) == 0
    with opened(paths[1]) as fine, opened(out) as result:
        assert (result.transform, result.shape, result.crs) == (fine.transform, fine.shape, fine.crs)
        stack = np.concatenate([warped_like(path, fine, resampling or "nearest") for path in paths])
    assert_close(read(out), expected(convolution, stack))


def test_other_extents_types_and_projections(identity, tmp_path, out):
    degrees = {"crs": "EPSG:4326", "transform": rasterio.Affine(3e-4, 0, 15.003, 0, -2e-4, 46.952)}
    paths = [
        write(tmp_path / "a.tif", noise((2, 150, 200), "uint8"), nodata=0),
        write(tmp_path / "b.tif", noise((1, 150, 200), "int16") - 300, placed(10, 500200, 5200130), nodata=0),
        write(tmp_path / "c.tif", noise((1, 70, 90)), degrees, nodata=-1),
    ]
    predict(identity, paths, out, bands=[4, 1, 3], tile=64)
    with opened(paths[0]) as first:
        stack = np.concatenate([warped_like(path, first) for path in paths])[[3, 0, 2]]
    assert 0.1 < gaps(out).mean() < 0.9
    np.testing.assert_array_equal(read(out), expected(identity, stack))


@pytest.mark.parametrize(("resolution", "how"), [(5, "nearest"), (40, "average"), (25, "bilinear")])
def test_a_resolution(identity, tmp_path, out, monkeypatch, resolution, how):
    monkeypatch.setattr(_stack, "_MOST_WARPED", 9000)
    path = write(tmp_path / "in.tif", noise((1, 200, 320)))
    predict(identity, path, out, resolution=resolution, tile=48, resampling=how if how == "bilinear" else None)
    with opened(out) as result:
        assert (result.transform, result.shape) == (
            placed(resolution)["transform"],
            (2000 / resolution, 3200 / resolution),
        )
        assert_close(result.read(), warped_like(path, result, how))


def test_the_models_own_resolution(tmp_path, out):
    pixels = noise((1, 40, 60))
    model, path = scenes.identity(tmp_path / "m.onnx", resolution="2000"), write(tmp_path / "in.tif", pixels)
    assert_close(read(predict(model, path, out)), pixels.reshape(1, 20, 2, 30, 2).mean(axis=(2, 4)))
    np.testing.assert_array_equal(read(predict(model, path, out, resolution="native", overwrite=True)), pixels)
    degrees = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-4, 0, 15, 0, -1e-4, 60)}
    assert read(predict(model, write(tmp_path / "d.tif", pixels, degrees), out, overwrite=True)).shape == (1, 22, 17)
    for where, words in [({}, "assumed to be the same"), (placed(500), "far coarser, and is used as it is")]:
        with pytest.warns(UserWarning, match=f"2000 cm.*{words}"):
            predict(model, write(tmp_path / "other.tif", pixels, where), out, overwrite=True)
        np.testing.assert_array_equal(read(out), pixels)


@pytest.mark.parametrize("form", ["two inputs", "dates first", "bands first"])
def test_two_dates(tmp_path, out, form):
    net, dates = Net(), [noise((3, 90, 120), seed=seed) for seed in (1, 2)]
    if form == "two inputs":
        halves, feeds = ["a", "b"], {"a": dates[0][None], "b": dates[1][None]}
    else:
        axis = 1 if form == "dates first" else 2
        halves = [net.add("Gather", "x", net.constant(np.array(date)), axis=axis) for date in (0, 1)]
        feeds = {"x": np.stack(dates, axis - 1)[None]}
    change = net.conv(net.add("Abs", net.add("Sub", net.conv(halves[0], 3, 4), net.conv(halves[1], 3, 4))), 4, 2)
    inputs = [port(name, ["n", *feed.shape[1:-2], "h", "w"]) for name, feed in feeds.items()]
    model = save(tmp_path / "m.onnx", net.nodes, inputs, [port(change, None)], net.weights)
    mean, hole = np.float32([0.1, 0.5, 0.9]), np.s_[..., 40:44, 60:70]
    for feed in feeds.values():
        feed -= mean.reshape(3, *[1] * (3 if form == "bands first" else 2))
        feed[hole] = 0
    want = onnxruntime.InferenceSession(model).run(None, feeds)[0][0]
    dates = [noise((3, 90, 120), seed=seed) for seed in (1, 2)]
    want[hole] = dates[1][2][hole] = np.nan
    predict(model, [write(tmp_path / f"{n}.tif", date) for n, date in enumerate(dates)], out, mean=mean, tile=68)
    assert_close(read(out), want)


def test_dates_that_cannot_be_told_from_bands(tmp_path, out):
    net, paths = Net(), [write(tmp_path / f"{n}.tif", noise((2, 9, 9), seed=n)) for n in (0, 1)]
    net.add("Gather", "x", net.constant(np.array(1)), axis=2)
    model = net.save(tmp_path / "m.onnx", 2, (2, "h", "w"))
    with pytest.raises(ValueError, match="give --time-axis 1"):
        predict(model, paths, out)
    np.testing.assert_array_equal(read(predict(model, paths, out, time_axis=2)), read(paths[1]))


def test_a_model_of_single_pixels(tmp_path, out):
    net, pixels = Net(), noise((4, 70, 90))
    scores = net.add("MatMul", net.add("Tanh", net.add("MatMul", "x", net.drawn(4, 6))), net.drawn(6, 3))
    model = save(tmp_path / "m.onnx", net.nodes, [port("x", ["n", 4])], [port(scores, None)], net.weights)
    want = onnxruntime.InferenceSession(model).run(None, {"x": pixels.reshape(4, -1).T.copy()})[0]
    assert_close(read(predict(model, write(tmp_path / "in.tif", pixels), out)), want.T.reshape(3, 70, 90))


def test_a_palette_gives_an_rgb_model_its_colours(convolution, identity, tmp_path, out):
    indices, table = noise((1, 40, 50), "uint8"), noise((256, 3), "uint8", 5)
    with opened(write(tmp_path / "in.tif", indices, nodata=7, photometric="palette"), "r+") as dataset:
        dataset.write_colormap(1, {index: tuple(colour) for index, colour in enumerate(table.tolist())})
    colours = np.where(indices == 7, np.nan, table.T[:, indices[0]])
    assert_close(read(predict(convolution, tmp_path / "in.tif", out)), expected(convolution, colours))
    predict(identity, tmp_path / "in.tif", out, bands=[3, 2, 1], overwrite=True)
    np.testing.assert_array_equal(read(out), colours[::-1])


def test_open_datasets(identity, tmp_path, out):
    pixels = noise((3, 64, 96))
    with opened(write(tmp_path / "in.tif", pixels[:1]), "r+") as dataset:
        dataset.build_overviews([2], Resampling.average)
    profile = {"driver": "GTiff", "count": 1, "height": 64, "width": 96, "dtype": "float32"} | UTM
    with (
        opened(tmp_path / "in.tif", overview_level=0) as overview,
        MemoryFile() as memory,
        memory.open(**profile) as unflushed,
        opened(write(tmp_path / "last.tif", pixels[2:])) as last,
        WarpedVRT(last) as warped,
    ):
        unflushed.write(pixels[1:2])
        predict(identity, [overview, unflushed, warped], out)
        want = np.concatenate([overview.read().repeat(2, 1).repeat(2, 2), pixels[1:]])
    np.testing.assert_array_equal(read(out), want)


def test_inputs_that_do_not_go_together(identity, tmp_path, out):
    first = write(tmp_path / "a.tif", noise((1, 9, 9)))
    for where, words in [(placed(10, left=600000), "does not overlap"), ({}, "only one has a CRS")]:
        with pytest.raises(ValueError, match=words):
            predict(identity, [first, write(tmp_path / "b.tif", noise((1, 9, 9)), where)], out)


def test_large_blocks_are_decoded_once(blur, tmp_path, out, monkeypatch):
    pixels, decoded, decode = noise((1, 1100, 1300), "uint16"), [], _reader._read
    options = {"driver": "JP2OpenJPEG", "blockxsize": 1024, "blockysize": 1024, "reversible": True, "quality": 100}
    path = write(tmp_path / "in.jp2", pixels, **options)
    monkeypatch.setattr(_reader, "cores", lambda: 8)
    monkeypatch.setattr(_reader, "_read", lambda *given: (decoded.append(given[3]), decode(*given)))
    assert_close(read(predict(blur, path, out, tile=260)), whole(blur, pixels))
    assert sorted((rows.start, columns.start) for rows, columns in decoded) == [
        (0, 0),
        (0, 1024),
        (1024, 0),
        (1024, 1024),
    ]


def test_gdals_cache_is_put_back(identity, tmp_path, out):
    with rasterio.Env():
        before = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
        predict(identity, write(tmp_path / "in.tif", noise((1, 9, 9))), out)
        assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == before > 8 << 20


@pytest.mark.parametrize("window", [(101, 67, 150, 99), (0, 0, 3, 2), (390, 290, 99, 99)])
def test_a_window_has_real_context(tmp_path, out, window):
    model, pixels = scenes.unet(tmp_path / "m.onnx"), noise((3, 300, 400))
    predict(model, write(tmp_path / "in.tif", pixels), out, window=Window(*window), tile=112)
    left, top, width, height = window
    assert_close(read(out), whole(model, pixels)[:, top : top + height, left : left + width])
    with opened(out) as result:
        assert result.transform == placed(10, 500000 + 10 * left, 5200000 - 10 * top)["transform"]


def test_bounds_of_a_rescaled_output(tmp_path, out):
    pixels = noise((1, 300, 400))
    model, path = scenes.shrinking(tmp_path / "m.onnx"), write(tmp_path / "in.tif", pixels)
    assert main([str(model), str(path), str(out), "--bounds", "502010,5198000,502990,5198990", "--tile", "64"]) == 0
    with opened(out) as result:
        assert result.bounds == (502000, 5198000, 503000, 5199000)
        assert_close(result.read(), whole(model, pixels)[:, 50:100, 100:150])


def test_a_window_moves_rational_polynomials(identity, tmp_path, out):
    one, lines, samples = ([*start] + [0] * (20 - len(start)) for start in ([1], [0, 0.1, -1], [0, 1, 0.2]))
    rpcs = RPC(0, 500, 47, 0.1, one, lines, 20, 20, 15, 0.1, one, samples, 30, 30)
    predict(identity, write(tmp_path / "in.tif", noise((1, 40, 60)), {"rpcs": rpcs}), out, window=(7, 5, 20, 20))
    with opened(out) as result, RPCTransformer(rpcs) as before, RPCTransformer(result.rpcs) as after:
        want, got = (np.float64(each.rowcol(15.03, 46.98, op=float)) for each in (before, after))
    np.testing.assert_allclose(got, want - [5, 7])


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_a_polygon(convolution, tmp_path, out, crs):
    def ring(*points):
        return [(500000 + 10 * column, 5200000 - 10 * row) for column, row in (*points, points[0])]

    outline, hole = ring((50.3, 30.2), (660.6, 40.1), (70.2, 570.7)), ring((100, 100), (150, 100), (150, 170.31))
    shape, pixels = {"type": "Polygon", "coordinates": [outline, hole]}, noise((3, 600, 700))
    collection = {
        "type": "FeatureCollection",
        "features": [{"type": "Feature", "geometry": transform_geom(UTM["crs"], crs, shape)}],
    }
    collection |= {} if crs == "EPSG:4326" else {"crs": {"type": "name", "properties": {"name": crs}}}
    (tmp_path / "area.geojson").write_text(json.dumps(collection), encoding="utf-8-sig")
    predict(convolution, write(tmp_path / "in.tif", pixels), out, polygon=tmp_path / "area.geojson", tile=132)
    outside = features.geometry_mask([shape], (600, 700), UTM["transform"])
    assert_close(read(out), np.where(outside, np.nan, whole(convolution, pixels))[:, 30:571, 50:661])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": (9, 0, 5, 5)}, "no pixel of the raster lies within the window"),
        ({"window": (1, 2, 3)}, "expected four numbers"),
        ({"window": (0, 0, 1, 1), "bounds": (0, 0, 1, 1)}, "exclude each other"),
        ({"polygon": {"type": "Point", "coordinates": [15, 47]}}, "it has no polygon"),
        ({"polygon": {"type": "Polygon", "coordinates": "x"}}, "cannot take polygon as"),
        ({"resolution": 0}, "resolution is 0"),
    ],
)
def test_bad_areas(identity, tmp_path, out, options, words):
    with pytest.raises(ValueError, match=words):
        predict(identity, write(tmp_path / "in.tif", noise((1, 9, 9))), out, **options)
    assert not list(out.parent.iterdir())
