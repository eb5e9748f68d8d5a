"""Runs the benchmark's kinds of model once each, so that their pipelines are compiled. The results are not read.

With --quick it keeps to a few.
"""

import sys
from dataclasses import replace

import architectures
import decoders
import numpy as np

import wgnn

IMAGE = (3, 224, 224)
QUICK = "--quick" in sys.argv
VISION_AND_ENCODERS = [
    (architectures.resnet50, [(1, *IMAGE), (32, *IMAGE)]),
    (lambda: architectures.encoder(768, 12), [(32, 197, 768), (1, 128, 768)]),
    (lambda: architectures.encoder(384, 12), [(1, 128, 384), (32, 128, 384)]),
    (architectures.mobilenet_v2, [(1, *IMAGE), (32, *IMAGE)]),
    (architectures.unet, [(8, 3, 256, 256)]),
]
# One layer is like the others. The last has the heads of 128 that larger models have.
DECODERS = [
    replace(decoders.SMOLLM2_135M, layers=1),
    replace(decoders.LLAMA_1B, layers=1, vocabulary=32000),
    decoders.Architecture(1, 1024, 8, 2, 3072, 1000),
]


def decode(weights):
    model = wgnn.Model(decoders.build("gqa", weights).SerializeToString())
    past = decoders.empty_past("gqa", weights)
    for seen, count in [(0, 512), (1, 1), (4096, 1)]:
        cache = {name: np.zeros((*x.shape[:2], seen, x.shape[3]), x.dtype) for name, x in past.items()}
        model.run(decoders.feeds("gqa", np.zeros((1, count)), seen) | cache)


def main():
    for build, shapes in VISION_AND_ENCODERS[:2] if QUICK else VISION_AND_ENCODERS:
        contents = build().SerializeToString()
        for precision in ("f32", "f16") if wgnn.default_device().adapter.has_f16 else ("f32",):
            model = wgnn.Model(contents, precision=precision)
            for shape in shapes:
                model.run([np.zeros(shape, np.float32)])
    for architecture in DECODERS[-1:] if QUICK else DECODERS:
        for dtype, int4 in [(np.float32, False), (np.float16, False), (np.float16, True)]:
            decode(decoders.Weights(architecture, dtype, int4))


if __name__ == "__main__":
    main()
