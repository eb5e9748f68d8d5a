"""Takes video frames through preprocessing and a detector: python frames.py preprocess.onnx detector.onnx.

Frames go up as bytes, the image between the models stays on the GPU, and only the boxes come back. Two frames are in
flight, so the next is made and uploaded while the GPU works. frames_models.py writes two models to try it with.
"""

import sys
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import wgnn

IN_FLIGHT = 2


def camera() -> Iterator[NDArray[np.uint8]]:
    """A white square that moves."""
    for number in range(6):
        frame = np.zeros((240, 320, 3), np.uint8)
        frame[20 * number : 20 * number + 32, 40 * number : 40 * number + 32] = 255
        yield frame


def detect(
    frames: Iterator[NDArray[np.uint8]], preprocess: wgnn.Model, detector: wgnn.Model
) -> Iterator[NDArray[np.float32]]:
    runs: deque[wgnn.Run] = deque()
    for frame in frames:
        image = preprocess.submit([frame], on_device=True).tensor("image")
        runs.append(detector.submit([image], ["boxes"]))
        if len(runs) == IN_FLIGHT:
            yield runs.popleft().result()[0]
    for run in runs:
        yield run.result()[0]


def main() -> None:
    preprocess, detector = map(wgnn.Model, sys.argv[1:3])
    for number, boxes in enumerate(detect(camera(), preprocess, detector)):
        print(f"frame {number}:", *(f"{edge:g}" for edge in boxes.flat))


if __name__ == "__main__":
    main()
