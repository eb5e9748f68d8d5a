"""Detectors: each planted object comes out once, in its place on Earth."""

import json

import numpy as np
import pytest
import scenes
from detectors import PLANTED, assert_found_once, found, painted, squares
from rasterio import Affine
from rasterio.control import GroundControlPoint
from scenes import UTM, write

from wgnn.raster import predict
from wgnn.raster._command import main
from wgnn.raster._detection.boxes import BOX, Decoder
from wgnn.raster._detection.suppression import Windows, across_windows, within_window

ULTRALYTICS = {"names": "{0: 'ship', 1: 'żuraw \"A\"'}", "stride": "32", "task": "detect", "imgsz": "[128, 128]"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.geojson"


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "in.tif", painted(PLANTED))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return squares(tmp_path_factory.mktemp("model") / "squares.onnx")


@pytest.mark.parametrize("layout", ["yolov8", "yolov5", "one class", "table", "fractions", "lists"])
def test_each_object_is_found_once(tmp_path, scene, out, layout):
    predict(squares(tmp_path / "m.onnx", layout), scene, out)
    assert_found_once(found(out), [(*box[:4], 0) for box in PLANTED] if layout == "one class" else PLANTED)


@pytest.mark.parametrize("seed", range(20))
def test_objects_of_any_size_across_any_seams(seed):
    """The detector is ideal here: it gives what each window shows of each object, give or take a little."""
    random, size = np.random.default_rng(seed), (500, 700)
    planted, taken = [], np.zeros(size, bool)
    for _ in range(150):
        left, top = random.integers(0, (690, 490))
        right, bottom = np.minimum(np.add((left, top), random.integers(6, random.choice([20, 60, 300]), 2)), size[::-1])
        if not taken[top:bottom, left:right].any():
            taken[top:bottom, left:right] = True
            planted.append((left, top, right, bottom, random.integers(2)))
    windows, sightings = Windows.covering(size, (128, 160), (96, 64 + 32 * (seed % 3))), []
    for block in np.ndindex(windows.grid.rows.cells, windows.grid.columns.cells):
        view = windows.view(block)
        corners = np.clip(np.array(planted)[:, :4], view[[0, 1, 0, 1]], view[[2, 3, 2, 3]]) - view[[0, 1, 0, 1]]
        seen = (corners[:, 2:] > corners[:, :2]).all(axis=1)
        boxes = np.zeros(seen.sum(), BOX)
        boxes["corners"] = corners[seen] + random.uniform(-0.3, 0.3, (seen.sum(), 4))
        boxes["score"], boxes["label"] = random.random(seen.sum()), np.array(planted)[seen, 4]
        sightings.append((block, within_window(boxes, windows, block, 0.45)))
    boxes = np.concatenate(list(across_windows(sightings, windows)))
    assert sorted(np.column_stack([boxes["corners"].round(), boxes["label"]]).tolist()) == sorted(map(list, planted))


def test_ultralytics_metadata(tmp_path, out):
    """Only if pixels are divided by 255 does the dimmer object score below the threshold."""
    pixels = painted(PLANTED[:3])
    pixels[0, :20] //= 10
    predict(
        squares(tmp_path / "m.onnx", **ULTRALYTICS), write(tmp_path / "in.tif", pixels), out, class_colors={1: "ff8000"}
    )
    properties = [feature["properties"] for feature in json.loads(out.read_text())["features"]]
    assert sorted(properties, key=lambda each: each["class"]) == [
        {"class": 0, "name": "ship", "score": 0.9},
        {"class": 1, "name": 'żuraw "A"', "score": 0.9, "stroke": "#ff8000"},
    ]


@pytest.mark.parametrize(("flags", "count"), [([], 0), (["--threshold", "0.5"], len(PLANTED))])
def test_deepness_metadata(tmp_path, scene, out, flags, count):
    metadata = {"model_type": '"Detector"', "det_conf": "0.95", "det_type": '"YOLO_v5_or_v7_default"'}
    assert main([str(squares(tmp_path / "m.onnx", "yolov5", **metadata)), str(scene), str(out), "-q", *flags]) == 0
    assert len(found(out)) == count


@pytest.mark.parametrize(
    "transform", [Affine(0.4, 0.3, 500000, 0.3, -0.4, 5200000), Affine(2, 0, 500000, 0, 2, 5200000)]
)
def test_rings_lie_right_and_turn_left(model, tmp_path, out, transform):
    where = UTM | {"transform": transform}
    predict(model, write(tmp_path / "in.tif", painted(PLANTED), where), out)
    assert_found_once(found(out, where), PLANTED)
    for feature in json.loads(out.read_text())["features"]:
        ring = np.array(feature["geometry"]["coordinates"][0])
        x, y = (ring - ring[0]).T
        assert len(ring) == 5 and (ring[0] == ring[4]).all() and (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() > 0


def test_control_points_and_no_georeferencing(model, tmp_path, out):
    points = [GroundControlPoint(r, c, 500000 + 10 * c, 5200000 - 10 * r) for r, c in [(0, 0), (0, 99), (99, 0)]]
    predict(model, write(tmp_path / "in.tif", painted(PLANTED), {"gcps": points, "crs": UTM["crs"]}), out)
    assert_found_once(found(out), PLANTED)
    with pytest.warns(UserWarning, match="boxes are in pixels"):
        predict(model, write(tmp_path / "bare.tif", painted(PLANTED[1:2]), {}), out, overwrite=True)
    assert json.loads(out.read_text())["features"][0]["geometry"]["coordinates"][0][2] == [55, 50]


def test_an_area_takes_the_objects_centred_in_it_whole(model, scene, out):
    predict(model, scene, out, window=(125, 50, 75, 175))
    assert_found_once(found(out), [PLANTED[3], PLANTED[7], PLANTED[8]])
    triangle = [(500000 + 10 * column, 5200000 - 10 * row) for column, row in [(0, 0), (145, 0), (0, 145), (0, 0)]]
    predict(model, scene, out, polygon={"type": "Polygon", "coordinates": [triangle]}, overwrite=True)
    assert_found_once(found(out), PLANTED[:3])


def test_another_resolution_and_missing_pixels(model, tmp_path, out):
    pixels, mask = painted(PLANTED).repeat(2, 1).repeat(2, 2), np.ones((600, 660), bool)
    mask[:, 380:] = mask[400:] = False
    predict(model, write(tmp_path / "in.tif", pixels, scenes.placed(5), mask), out, resolution=10)
    assert_found_once(found(out), PLANTED[:8])


def test_a_published_detector_finds_a_face_on_a_corner_once(cases, tmp_path, out):
    folder = cases / "models/ultraface_rfb320"
    pixels = np.full((3, 400, 540), 127, np.uint8)
    pixels[:, 128:368, 160:480] = scenes.read(folder / "astronaut.png")[:3]
    predict(folder / "model.onnx", write(tmp_path / "in.tif", pixels), out, mean=127, std=128, threshold=0.7)
    np.testing.assert_allclose(found(out), [(160 + 113, 128 + 40, 160 + 170, 128 + 111, 1)], atol=4)


@pytest.mark.parametrize("count", [0, 1, 4])
def test_lists_of_few_boxes(count):
    corners = np.float32([[10, 20, 30, 40]]) + np.arange(count)[:, None]
    outputs = {"a": np.full((1, count), 0.5, np.float32), "b": corners[None], "c": np.arange(count)[None]}
    boxes = Decoder(None, None, None, None, False, 0.25).decode(outputs, (64, 64))
    assert (boxes["corners"].tolist(), boxes["label"].tolist()) == (corners.tolist(), list(range(count)))


def test_refusals(model, identity, scene, out, tmp_path):
    for arguments, options, words in [
        ((identity, scene, out), {}, "holds no boxes"),
        ((model, scene, tmp_path / "out.tif"), {}, r"no image of it.*\.geojson"),
        ((model, scene, out), {"argmax": True}, "--argmax is for pixels"),
        ((model, scene, out), {"halo": 64}, "cannot overlap by 128"),
        ((model, scene, out), {"threshold": 25}, "threshold is 25"),
        ((model, scene, out), {"detector": "boxes"}, "scores run from"),
        ((squares(tmp_path / "m.onnx", **ULTRALYTICS | {"task": "obb"}), scene, out), {}, "rotated boxes"),
    ]:
        with pytest.raises(Exception, match=words):
            predict(*arguments, **options)
    assert not list(tmp_path.glob("out*"))
