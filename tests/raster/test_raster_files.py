"""The output as a file: where it lies on Earth, how it is stored, and its preview."""

import numpy as np
import pytest
import scenes
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from scenes import UTM, noise, opened, write

from wgnn.raster import predict

SIZE = (40, 60)
TURNED = {"crs": "EPSG:32633", "transform": Affine(8, 3, 500000, 2, -9, 5200000)}


@pytest.fixture(params=[(1, 1), (0.5, 0.5), (2, 4)], ids=["same", "finer", "coarser"])
def rescaling(request, identity, tmp_path):
    """A model, and the height and width of its output's pixels in those of its input."""
    down, across = request.param
    path = tmp_path / "m.onnx"
    model = identity if down == 1 else scenes.doubling(path) if down < 1 else scenes.shrinking(path, down, across)
    return model, down, across


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_the_corners_stay_where_they_are(rescaling, tmp_path, out, kind, cog):
    model, down, across = rescaling
    predict(model, write(tmp_path / "in.tif", noise((1, *SIZE)), TURNED, tags={"AREA_OR_POINT": kind}), out, cog=cog)
    with opened(out) as result:
        assert (result.shape, result.crs, result.tags()["AREA_OR_POINT"]) == (
            (40 / down, 60 / across),
            UTM["crs"],
            kind,
        )
        for row, column in [(0, 0), (0, 1), (1, 0)]:
            want = (500000 + 8 * 60 * column + 3 * 40 * row, 5200000 + 2 * 60 * column - 9 * 40 * row)
            np.testing.assert_allclose(result.xy(row * result.height, column * result.width, offset="ul"), want, 1e-12)


def test_the_tie_point_of_pixel_is_point_is_the_first_centre(tmp_path, out):
    path = write(tmp_path / "in.tif", noise((1, *SIZE)), tags={"AREA_OR_POINT": "Point"})
    with Image.open(predict(scenes.doubling(tmp_path / "m.onnx"), path, out)) as tiff:
        assert tiff.tag_v2[33922] == (0, 0, 0, 500002.5, 5199997.5, 0)


@pytest.mark.parametrize("kind", ["Area", "Point"])
def test_ground_control_points(rescaling, tmp_path, out, kind):
    model, down, across = rescaling
    places = [(0, 0, 15.0, 47.0), (40, 2, 15.1, 46.0), (8, 60, 16.0, 47.2)]
    where = {"gcps": [GroundControlPoint(*place) for place in places], "crs": "EPSG:4326"}
    with opened(write(tmp_path / "in.tif", noise((1, *SIZE)), where, tags={"AREA_OR_POINT": kind})) as source:
        given, _ = source.gcps
    with opened(predict(model, tmp_path / "in.tif", out)) as result:
        points, crs = result.gcps
    assert crs == "EPSG:4326"
    assert [(p.row * down, p.col * across, p.x, p.y) for p in points] == [(p.row, p.col, p.x, p.y) for p in given]


def test_rational_polynomials(rescaling, tmp_path, out):
    model, down, across = rescaling
    one, lines, samples = ([*start] + [0] * (20 - len(start)) for start in ([1], [0, 0.1, -1], [0, 1, 0.2]))
    rpcs = RPC(0, 500, 47, 0.1, one, lines, 20, 20, 15, 0.1, one, samples, 30, 30)
    predict(model, write(tmp_path / "in.tif", noise((1, *SIZE)), {"rpcs": rpcs}), out)
    with opened(out) as result, RPCTransformer(rpcs) as before, RPCTransformer(result.rpcs) as after:
        want, got = (np.float64(each.rowcol(15.03, 46.98, op=float)) for each in (before, after))
    np.testing.assert_allclose(got * [down, across], want)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["in.png", "in.pgm"])
def test_no_georeferencing_stays_none(rescaling, tmp_path, out, name):
    Image.fromarray(noise(SIZE, "uint8")).save(tmp_path / name)
    with Image.open(predict(rescaling[0], tmp_path / name, out)) as tiff:
        assert not {33550, 33922, 34264, 34735} & set(tiff.tag_v2)


@pytest.mark.parametrize("cog", [False, True])
def test_a_crs_that_geotiff_cannot_hold(identity, tmp_path, out, cog):
    crs = CRS.from_string("+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +datum=WGS84")
    predict(identity, write(tmp_path / "in.tif", noise((1, *SIZE)), UTM | {"crs": crs}), out, cog=cog)
    with opened(out) as result, opened(tmp_path / "in.tif") as source:
        assert result.crs == source.crs and "ob_tran" in result.crs.to_proj4()
    with opened(predict(identity, write(tmp_path / "other.tif", noise((1, *SIZE))), out, overwrite=True)) as result:
        assert result.crs == UTM["crs"] and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("compress", ["deflate", "zstd", "lzw"])
def test_it_is_tiled_and_compressed_and_others_can_read_it(identity, tmp_path, out, compress):
    pixels = noise((1, 300, 700), "uint8")
    pixels[:, :, :300] = 0
    path = write(tmp_path / "in.tif", pixels, nodata=0)
    with opened(predict(identity, path, out, dtype="uint8", tile=256, compress=compress)) as result:
        assert (result.profile["compress"], result.block_shapes) == (compress, [(256, 256)])
        np.testing.assert_array_equal(result.read(), pixels)
    with Image.open(out) as tiff:
        assert all(tiff.tag_v2[324]) and len(set(tiff.tag_v2[324])) == 6
        if compress != "zstd":
            np.testing.assert_array_equal(tiff, pixels[0])
    assert out.read_bytes()[:4] == b"II*\0" and list(out.parent.iterdir()) == [out]


def test_an_output_that_could_pass_4_gb_is_a_bigtiff(tmp_path, out):
    net = scenes.Net()
    net.add("Resize", "x", "", net.constant(np.float32([1, 1, 8, 8])), mode="nearest")
    pixels = np.zeros((1, 3400, 3400), np.uint8)
    pixels[0, -1, -1] = 7
    predict(net.save(tmp_path / "m.onnx", 1), write(tmp_path / "in.tif", pixels, nodata=0, tiled=True), out, tile=132)
    assert out.read_bytes()[:4] == b"II+\0"
    with opened(out) as result:
        corner = result.read(1, window=((27191, 27200), (27191, 27200)))
    np.testing.assert_array_equal(corner, np.pad(np.full((8, 8), 7.0), (1, 0), constant_values=np.nan))


def test_a_cog_of_classes(tmp_path, out):
    pixels = noise((3, 600, 1100))
    pixels[1] = -1
    model = scenes.identity(tmp_path / "m.onnx", class_names='["a", "b", "c"]')
    with opened(predict(model, write(tmp_path / "in.tif", pixels), out, argmax=True, cog=True)) as result:
        assert result.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and result.overviews(1) == [2, 4]
        assert (result.nodata, result.tags(1)["CLASS_2"]) == (255, "c")
        np.testing.assert_array_equal(result.read(1), pixels.argmax(axis=0))
        assert np.unique(result.read(1, out_shape=(150, 275))).tolist() == [0, 2]
    assert list(out.parent.iterdir()) == [out]


def test_previews(identity, tmp_path, out):
    pixels = np.stack([np.linspace(0, 1, 2048), np.full(2048, 0.5)]).astype(np.float32)[:, None].repeat(100, 1)
    pixels[:, :20] = np.nan
    path, png = write(tmp_path / "in.tif", pixels), out.with_suffix(".png")
    predict(identity, path, out, bands=[1], preview=png)
    picture = np.array(Image.open(png))
    assert picture.shape == (50, 1024, 4) and not picture[:10, :, 3].any() and picture[10:, :, 3].all()
    assert picture[30, [0, -1], 0].tolist() == [0, 255] and abs(int(picture[30, 512, 0]) - 128) <= 1
    predict(identity, path, out, argmax=True, preview=png, overwrite=True)
    with opened(out) as result:
        assert [Image.open(png).getpixel((x, 30)) for x in (0, 1023)] == [result.colormap(1)[n] for n in (1, 0)]
    assert sorted(out.parent.iterdir()) == [png, out]
