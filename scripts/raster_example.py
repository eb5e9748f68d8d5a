"""Makes the scene and the model of the walk-through in docs/rasters.md, and with --picture its illustration.

The scene is synthetic, so its true land cover is known. The model is a linear discriminant that is fitted to it.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import rasterio
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import wgnn

SIDE = 600
# Reflectance in blue, green, red and near infrared.
COVERS = {
    "water": (0.085, 0.075, 0.04, 0.02),
    "sand": (0.15, 0.18, 0.20, 0.27),
    "forest": (0.035, 0.07, 0.04, 0.30),
    "crops": (0.06, 0.125, 0.085, 0.42),
    "bare soil": (0.085, 0.115, 0.14, 0.22),
}


def relief(random: np.random.Generator, roughness: float) -> NDArray[Any]:
    """Fractal noise with a mean of 0 and a deviation of 1."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE)).clip(2 / SIDE)
    field = np.fft.irfft2(np.fft.rfft2(random.standard_normal((SIDE, SIDE))) * frequency ** (roughness - 2))
    return np.asarray((field - field.mean()) / field.std())


def landscape() -> tuple[NDArray[Any], NDArray[Any]]:
    """The reflectances, which are 0 outside a slanted swath, and the true classes."""
    random = np.random.default_rng(3)
    y, x = np.mgrid[:SIDE, :SIDE]
    along, across = 0.98 * y - 0.2 * x, 0.2 * y + 0.98 * x
    height, parcel = relief(random, 0.1), ((along // 24).astype(int), ((across + 15 * (along // 24)) // 35).astype(int))
    farmed = 3 + (random.random((64, 64)) < 0.4)[parcel]
    truth = np.select([height < -0.55, height < -0.42, height + 0.3 * relief(random, 0.6) > 0.5], [0, 1, 2], farmed)
    light = 1 + 0.07 * relief(random, 1) + np.where(truth >= 3, random.normal(0, 0.06, (64, 64))[parcel], 0)
    pixels = np.array(list(COVERS.values())).T[:, truth] * light + random.normal(0, 0.012, (4, SIDE, SIDE))
    return np.where((across > 100) & (across < 615), pixels.clip(1e-4), 0), truth


def fitted_model(pixels: NDArray[Any], truth: NDArray[Any]) -> onnx.ModelProto:
    """One convolution, which averages 3x3 pixels and scores each class."""
    samples, classes = pixels[:, pixels[0] > 0].T, truth[pixels[0] > 0]
    means = np.array([samples[classes == number].mean(axis=0) for number in range(len(COVERS))])
    directions = np.linalg.solve(np.cov((samples - means[classes]).T), means.T).T
    taps = np.array([1, 2, 1]) / 4
    centre = samples.mean(axis=0)
    weights = {
        "weight": directions[:, :, None, None] * np.outer(taps, taps),
        "bias": (directions * (centre - means / 2)).sum(axis=1),
    }
    graph = helper.make_graph(
        [helper.make_node("Conv", ["bands", *weights], ["scores"], pads=[1] * 4)],
        "land cover",
        [helper.make_tensor_value_info("bands", onnx.TensorProto.FLOAT, ["n", 4, "h", "w"])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["n", len(COVERS), "h", "w"])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    metadata = {"class_names": dict(enumerate(COVERS)), "standardization_mean": centre.round(3).tolist()}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model


def draw(folder: Path, pixels: NDArray[Any], path: Path) -> None:
    from PIL import Image

    preview = folder / "cover.png"
    wgnn.raster.predict(
        folder / "cover.onnx", folder / "scene.tif", folder / "cover.tif", scale=1e-4, argmax=True, preview=preview
    )
    colours = np.where(pixels[0] > 0, 255 * (pixels[2::-1] / 0.22).clip(0, 1), 255).astype(np.uint8)
    after = Image.alpha_composite(Image.new("RGBA", (SIDE, SIDE), "white"), Image.open(preview))
    picture = Image.new("RGB", (810, 400), "white")
    for left, half in ((0, Image.fromarray(colours.transpose(1, 2, 0))), (410, after)):
        picture.paste(half.resize((400, 400), Image.Resampling.LANCZOS), (left, 0))
    picture.save(path, quality=80, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where scene.tif and cover.onnx go")
    parser.add_argument("--picture", type=Path, help="also run the model, and draw the scene beside the result")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    pixels, truth = landscape()
    onnx.save(fitted_model(pixels, truth), args.folder / "cover.onnx")
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 5_200_000)}
    with rasterio.open(
        args.folder / "scene.tif", "w", "GTiff", SIDE, SIDE, 4, dtype="uint16", nodata=0, **place
    ) as out:
        out.write(np.rint(pixels * 1e4).astype(np.uint16))
    if args.picture:
        draw(args.folder, pixels, args.picture)


if __name__ == "__main__":
    main()
