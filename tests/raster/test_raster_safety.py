"""Under the defaults, no file is lost and no valid result is."""

import numpy as np
import pytest
import scenes
import xarray
from PIL import Image
from rasterio.rpc import RPC
from scenes import Net, gaps, noise, opened, read, write
from small_models import port, save

from wgnn.raster import predict, predict_array
from wgnn.raster._command import main


@pytest.mark.parametrize("ending", ["tif", "png"])
def test_a_forgotten_output_replaces_no_band(identity, tmp_path, capfd, ending):
    bands = [tmp_path / f"B0{number}.{ending}" for number in (2, 3, 4)]
    for path in bands:
        Image.fromarray(noise((9, 9), "uint8")).save(path)
    before = sorted(tmp_path.iterdir()), bands[-1].read_bytes()
    assert main([str(identity), *map(str, bands)]) == 1
    assert ("--overwrite replaces it" if ending == "tif" else "expected a .tif") in capfd.readouterr().err
    assert (sorted(tmp_path.iterdir()), bands[-1].read_bytes()) == before


def test_a_preview_replaces_nothing_unasked(identity, tmp_path, out):
    path, png = write(tmp_path / "in.tif", noise((1, 9, 9))), tmp_path / "holiday.png"
    png.write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="holiday"):
        predict(identity, path, out, preview=png)
    with pytest.raises(ValueError, match=r"expected a \.png"):
        predict(identity, path, out, preview=tmp_path / "out.jpg")
    assert png.read_bytes() == b"mine" and not out.exists()


def test_stale_sidecars_do_not_attach_themselves(identity, tmp_path, out):
    rpcs = RPC(0, 500, 47, 0.1, *[[1] + [0] * 19] * 2, 20, 20, 15, 0.1, *[[1] + [0] * 19] * 2, 30, 30)
    write(out, noise((1, 9, 9)), scenes.UTM | {"rpcs": rpcs}, tfw=True, rpb=True)
    out.unlink()
    out.with_suffix(".txt").write_text("notes")
    bare = write(tmp_path / "in.tif", noise((1, 9, 9)), {})
    with pytest.raises(FileExistsError, match="would attach itself"):
        predict(identity, bare, out)
    with opened(predict(identity, bare, out, overwrite=True)) as result:
        assert result.transform.is_identity and not result.rpcs
    assert sorted(path.name for path in out.parent.iterdir()) == ["out.tif", "out.txt"]

    source = write(tmp_path / "scene.tiff", noise((1, 9, 9)), {"rpcs": rpcs}, rpb=True)
    with pytest.raises(ValueError, match=r"scene\.RPB belongs to scene\.tiff"):
        predict(identity, source, tmp_path / "scene.tif", overwrite=True)
    assert (tmp_path / "scene.RPB").exists()


@pytest.mark.parametrize("dtype", [None, "uint8"])
def test_an_argmax_in_the_model_gives_classes(tmp_path, out, dtype):
    pixels = noise((3, 600, 1100), "uint8") + 1
    pixels[1], pixels[:, :50] = 1, 0
    model, path = (
        scenes.ending_in(tmp_path / "m.onnx", "ArgMax", 3, axis=1),
        write(tmp_path / "in.tif", pixels, nodata=0),
    )
    with opened(predict(model, path, out, dtype=dtype, cog=True, class_names=["a", "b", "c"])) as result:
        assert (result.dtypes, result.nodata, result.tags(1)["CLASS_2"]) == (("uint8",), 255, "c")
        np.testing.assert_array_equal(result.read(1), np.where(pixels[0], pixels.argmax(axis=0), 255))
        assert np.unique(result.read(1, out_shape=(150, 275))).tolist() == [0, 2, 255]


@pytest.mark.parametrize("options", [{}, {"cog": True}, {"nodata": 100}, {"dtype": "float32", "nodata": 0}])
def test_a_result_that_equals_nodata_stays_valid(identity, tmp_path, out, options):
    pixels = noise((2, 300, 400), "uint8")
    pixels[:, 100:290, :270] = 0
    path, png = write(tmp_path / "in.tif", pixels, nodata=0), tmp_path / "out.png"
    predict(identity, path, out, mean=1, tile=128, preview=png, **{"dtype": "uint8"} | options)
    with opened(out) as result:
        np.testing.assert_array_equal(result.read_masks() > 0, pixels > 0)
        np.testing.assert_array_equal(result.read()[pixels > 0], pixels[pixels > 0] - 1)
        assert result.nodata == options.get("nodata")
    np.testing.assert_array_equal(read(png)[3] > 0, pixels[0] > 0)
    assert list(out.parent.iterdir()) == [out]


def test_nan_from_the_model_is_missing_in_an_integer_output(tmp_path, out):
    path = write(tmp_path / "in.tif", np.int16([[[81, -1, 16, 0]]]))
    predict(scenes.ending_in(tmp_path / "m.onnx", "Sqrt", 1), path, out, dtype="uint8")
    assert read(out, masked=True).tolist() == [[[9, None, 4, 0]]]


def test_fractions_need_an_output_scale(identity, tmp_path, out):
    pixels = noise((2, 20, 30))
    path, sigmoid = write(tmp_path / "in.tif", pixels), scenes.ending_in(tmp_path / "m.onnx", "Sigmoid")
    for model, options in [(identity, {}), (sigmoid, {}), (identity, {"mean": -1000})]:
        with pytest.raises(ValueError, match="--output-scale"):
            predict(model, path, out, dtype="uint8", **options)
    assert not list(out.parent.iterdir())
    with opened(predict(identity, path, out, dtype="uint8", output_scale=200)) as result:
        assert result.scales == (1 / 200,) * 2
        np.testing.assert_array_equal(result.read(), np.rint(pixels.astype(float) * 200))


@pytest.mark.parametrize("bands", [None, [1, 2, 3]])
def test_infrared_that_gdal_calls_alpha_is_no_mask(tmp_path, out, bands):
    pixels = noise((4, 900, 100), "uint8")
    pixels[3, :150] = pixels[3, 190:] = 0  # The land lies between the squares that are sampled first.
    predict(scenes.identity(tmp_path / "m.onnx", 3), write(tmp_path / "in.tif", pixels), out, bands=bands)
    np.testing.assert_array_equal(read(out), pixels[:3])
    pixels[3, 150:190] = 255
    predict(tmp_path / "m.onnx", write(tmp_path / "in.tif", pixels), out, bands=bands, overwrite=True)
    np.testing.assert_array_equal(gaps(out), pixels[3] == 0)


@pytest.mark.parametrize(
    ("dtype", "tag", "stored"),
    [
        ("f4", -3.402823e38, np.finfo("f4").min),
        ("f4", -3.4e38, np.finfo("f4").min),
        ("f8", -9999.9, np.float32(-9999.9)),
    ],
)
def test_a_float_nodata_that_has_lost_digits(identity, tmp_path, out, dtype, tag, stored):
    path = write(tmp_path / "in.tif", np.array([[[1, stored, -9999, 2]]], dtype))
    with opened(path, "r+") as dataset:
        dataset.nodata = tag
    assert gaps(path).tolist() == gaps(predict(identity, path, out)).tolist() == [[False, True, False, False]]


def test_a_bands_own_scale_and_offset(identity, tmp_path, out, recwarn):
    pixels = noise((2, 9, 9), "int16")
    pixels[:, 4, 4] = -1
    with opened(write(tmp_path / "in.tif", pixels, nodata=-1), "r+") as dataset:
        dataset.scales, dataset.offsets = (0.5, 2), (-100, 3)
    predict(identity, tmp_path / "in.tif", out, unscale=True)
    np.testing.assert_array_equal(read(out), np.where(pixels < 0, np.nan, [pixels[0] * 0.5 - 100, pixels[1] * 2 + 3]))
    assert not recwarn
    with pytest.warns(UserWarning, match="scale of 0.5 and an offset of -100.*--unscale"):
        predict(identity, tmp_path / "in.tif", out, overwrite=True)
    np.testing.assert_array_equal(read(out), np.where(pixels < 0, np.nan, pixels))


def test_what_cannot_be_applied_is_named(tmp_path):
    model = scenes.identity(tmp_path / "m.onnx", resolution="50", reg_output_scaling="2.5")
    array = xarray.DataArray(noise((9, 9)), dims=("y", "x"), attrs={"scale_factor": 1e-4})
    with pytest.warns(UserWarning) as caught:
        predict_array(model, array)
    assert all(
        words in str(each.message) for words, each in zip(["50 cm", "scale_factor", "by 2.5"], caught, strict=True)
    )


def test_several_outputs_with_names_and_colours(tmp_path, out):
    net, pixels = Net(), noise((3, 150, 200))
    cover, height = net.add("Neg", "x"), net.add("ReduceMax", "x", axes=[1])
    model = save(
        tmp_path / "m.onnx", net.nodes, [port("x", ["n", 3, "h", "w"])], [port(cover, None), port(height, None)]
    )
    pixels[0, 5, 5] = np.nan
    more = [out.with_name(name) for name in ("scores.tif", "height.tif", "tall.tif")]
    scene = write(tmp_path / "in.tif", pixels)
    words = f"""{model} {scene} {out} --argmax --class-names a,b,ç --class-colors #0000ff,00ff00
        --also {more[0]} --tile 64 --also={more[1]} --model-output {height} --dtype uint16 --output-scale 1000
        --also {more[2]} --model-output {height} --threshold 0.9 -q"""
    assert main(words.split()) == 0
    pixels[:, 5, 5], tallest = np.nan, pixels.max(axis=0).astype(float)
    wanted = [pixels.argmin(axis=0)[None], -pixels, np.rint(tallest * 1000)[None], tallest[None] > 0.9]
    for path, want in zip([out, *more], wanted, strict=True):
        assert np.argwhere(gaps(path)).tolist() == [[5, 5]]
        np.testing.assert_array_equal(read(path)[:, 6:], want[:, 6:])
    with opened(out) as result:
        assert (result.tags(1)["CLASS_2"], result.colormap(1)[0], result.colormap(1)[1]) == (
            "ç",
            (0, 0, 255, 255),
            (0, 255, 0, 255),
        )
    with pytest.raises(ValueError, match="which this run needs"):
        predict(model, tmp_path / "in.tif", out, also=[{"destination": out}], overwrite=True)
