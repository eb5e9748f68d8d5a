"""Writes the two small models that frames.py and frames.c run: python frames_models.py FOLDER.

preprocess.onnx turns a camera's frame, uint8 [240, 320, 3], into float32 [1, 3, 120, 160]. detector.onnx finds bright
squares of 32 pixels in that, and gives `boxes`: top, left, bottom and right in the frame, one row for each.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

PREPROCESS = """
<ir_version: 10, opset_import: ["": 18]>
preprocess (uint8[240, 320, 3] frame) => (float[1, 3, 120, 160] image)
<float range = {255}, int64[1] first = {0}, float[4] half = {1, 1, 0.5, 0.5}> {
    pixels = Cast<to = 1>(frame)
    scaled = Div(pixels, range)
    planes = Transpose<perm = [2, 0, 1]>(scaled)
    batch = Unsqueeze(planes, first)
    image = Resize<mode = "linear">(batch, , half)
}
"""
DETECTOR = """
<ir_version: 10, opset_import: ["": 18]>
detector (float[1, 3, 120, 160] image) => (float[found, 4] boxes, float[1, 1, places] scores)
<int64[3] flat = {1, 1, -1}, int64 most = {10}, float overlap = {0.1}, float least = {0.8}, int64 last = {2},
 int64[1] first = {0}> {
    brightness = Conv<strides = [2, 2]>(image, window)
    scores = Reshape(brightness, flat)
    all = Unsqueeze(anchors, first)
    kept = NonMaxSuppression(all, scores, most, overlap, least)
    index = Gather<axis = 1>(kept, last)
    boxes = Gather(anchors, index)
}
"""


def main() -> None:
    folder = Path(sys.argv[1])
    detector = parser.parse_model(DETECTOR)
    corners = 4 * np.indices((53, 73), np.float32).reshape(2, -1).T
    weights = {"window": np.full((1, 3, 16, 16), 1 / 768, np.float32), "anchors": np.hstack([corners, corners + 32])}
    detector.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(parser.parse_model(PREPROCESS), folder / "preprocess.onnx")
    onnx.save(detector, folder / "detector.onnx")


if __name__ == "__main__":
    main()
