"""Detectors that really look at their pixels, and scenes with objects planted at known places."""

import json

import numpy as np
import rasterio.warp
from onnx import helper
from scenes import UTM, Net
from small_models import port, save

SIDE, SIZE = 128, (300, 330)  # Windows start every 96 pixels.
REACH = 24  # How far a pixel looks for the ends of its object.
# left, top, right, bottom, class: inside a window, on each edge and corner of one, and at the raster's own.
PLANTED = [
    (0, 0, 9, 7, 0),
    (40, 41, 55, 50, 1),
    (90, 30, 103, 44, 0),
    (120, 60, 137, 71, 1),
    (30, 121, 41, 140, 0),
    (50, 88, 60, 101, 0),
    (87, 89, 104, 102, 1),
    (119, 122, 135, 136, 0),
    (185, 215, 200, 231, 1),
    (214, 186, 224, 192, 0),
    (192, 20, 204, 32, 1),
    (215, 60, 224, 70, 0),
    (280, 140, 297, 151, 1),
    (318, 288, 330, 300, 0),
]


def painted(objects, size=SIZE):
    """Class 0 is in the first band, and class 1 in the second."""
    pixels = np.zeros((3, *size), np.uint8)
    for left, top, right, bottom, label in objects:
        pixels[label, top:bottom, left:right] = 255
    return pixels


def squares(path, layout="yolov8", **metadata):
    """Every third pixel of an object proposes the box of as much of it as the window shows, as anchors do."""
    net = Net()

    def numbers(*values):
        return net.constant(np.array(values, np.int64))

    def floats(values):
        return net.constant(np.array(values, np.float32))

    def anchors(x):
        x = net.add("Slice", x, numbers(0, 0), numbers(SIDE, SIDE), numbers(2, 3), numbers(3, 3))
        return net.add("Reshape", x, numbers(1, 0, -1))

    classes = net.add("Min", net.add("Slice", "x", numbers(0), numbers(2), numbers(1)), floats(1))
    filled = net.add("ReduceMax", classes, axes=[1])
    rows, columns = np.mgrid[:SIDE, :SIDE]

    def run_length(axis, before):
        """Of filled pixels from each on. Objects are far enough apart for a sum to do."""
        pads = [0, 0, 0, 0]
        pads[axis + (0 if before else 2)] = REACH - 1
        kernel = np.ones((1, 1, REACH, 1) if axis == 0 else (1, 1, 1, REACH))
        return net.add("Conv", filled, floats(kernel), pads=pads)

    left, top = (net.add("Sub", floats(at + 1), run_length(axis, True)) for at, axis in [(columns, 1), (rows, 0)])
    right, bottom = (net.add("Add", floats(at), run_length(axis, False)) for at, axis in [(columns, 1), (rows, 0)])
    corners = anchors(net.add("Concat", left, top, right, bottom, axis=1))
    to_centres = [[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]
    centres, scores = net.add("MatMul", floats(to_centres), corners), net.add("Mul", anchors(classes), floats(0.9))
    best = net.add("ReduceMax", scores, axes=[1])
    labels = net.add("ArgMax", scores, axis=1)

    def by_rows(*parts):
        return net.add("Transpose", net.add("Concat", *parts, axis=1), perm=[0, 2, 1])

    if layout == "yolov8":
        outputs = [net.add("Concat", centres, scores, axis=1)]
    elif layout == "yolov5":
        outputs = [by_rows(centres, best, anchors(classes))]
    elif layout == "one class":
        outputs = [by_rows(centres, best, anchors(filled))]
    elif layout == "table":
        outputs = [by_rows(net.add("Mul", corners, anchors(filled)), best, net.add("Cast", labels, to=1))]
    elif layout == "fractions":
        outputs = [by_rows(scores), by_rows(net.add("Div", corners, floats(SIDE)))]
    else:  # As torchvision has it: lists whose length depends on the pixels.
        boxes = by_rows(corners)
        chosen = net.add("NonMaxSuppression", boxes, best, numbers(100), floats([0.5]), floats([0.1]))
        chosen = net.add("Gather", chosen, net.constant(np.array(2)), axis=1)
        lists = [
            net.add("Reshape", boxes, numbers(-1, 4)),
            *(net.add("Reshape", x, numbers(-1)) for x in (labels, best)),
        ]
        outputs = [net.add("Gather", each, chosen) for each in lists]
    ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return save(path, net.nodes, [port("x", [1, 3, SIDE, SIDE])], ports, net.weights, **metadata)


def found(path, where=UTM):
    """The features of a file as left, top, right, bottom in pixels, and class."""
    boxes = []
    for feature in json.loads(path.read_text())["features"]:
        x, y = rasterio.warp.transform(
            "EPSG:4326", where["crs"], *zip(*feature["geometry"]["coordinates"][0], strict=True)
        )
        rows, columns = rasterio.transform.rowcol(where["transform"], x, y, op=float)
        boxes.append((min(columns), min(rows), max(columns), max(rows), feature["properties"]["class"]))
    return boxes


def assert_found_once(boxes, planted):
    def in_order(each):
        return sorted(each, key=lambda box: np.rint(box).tolist())

    assert len(boxes) == len(planted)
    np.testing.assert_allclose(in_order(boxes), in_order(planted), rtol=0, atol=0.01)
