"""Makes the scenes and the models of the walk-throughs in docs/rasters.md, and with --pictures their illustrations.

The scene is synthetic, so its true land cover is known. The first model is a linear discriminant that is fitted to
it. The second finds white boats by rule, and gives them as YOLOv8 would.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import rasterio
import rasterio.warp
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SIDE, BOAT = 600, 12
CRS = "EPSG:32633"
PARK = [(130, 90), (400, 50), (520, 250), (430, 520), (250, 400), (110, 470), (130, 90)]  # Columns and rows.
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


def boat_detector() -> onnx.ModelProto:
    """Each white pixel proposes a box that reaches as far as the white does."""
    side = 128
    rows, columns = np.mgrid[:side, :side]
    across = np.zeros((4, 1, 1, 2 * BOAT + 1))
    across[0, ..., :BOAT], across[2, ..., BOAT:] = -1, 1
    down = np.roll(across, 1, axis=0).swapaxes(2, 3)
    to_centres = [[0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [-1, 0, 1, 0], [0, -1, 0, 1]]
    weights = {"across": across, "down": down, "places": [columns, rows] * 2, "to_centres": to_centres, "bright": 0.98}
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        boats (float[1, 3, {side}, {side}] images) => (float[1, 5, {side * side}] output) {{
            flat = Constant <value_ints = [0, 0, -1]> ()
            darkest = ReduceMin <axes = [1]> (images)
            is_white = Greater (darkest, bright)
            white = Cast <to = 1> (is_white)
            sideways = Conv <pads = {[0, BOAT] * 2}> (white, across)
            upright = Conv <pads = {[BOAT, 0] * 2}> (white, down)
            corners = Sum (sideways, upright, places)
            listed = Reshape (corners, flat)
            boxes = MatMul (to_centres, listed)
            scores = Reshape (white, flat)
            output = Concat <axis = 1> (boxes, scores)
        }}""")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.float32), name) for name, value in weights.items()
    )
    helper.set_model_props(model, {"names": "{0: 'boat'}", "stride": "1", "task": "detect"})
    return model


def photo(pixels: NDArray[Any], truth: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """The scene in natural colour with boats on its water, and their number."""
    random, free = np.random.default_rng(5), (truth == 0) & (pixels[0] > 0)
    colours, boats = (240 * (pixels[2::-1] / 0.22).clip(0, 1)).astype(np.uint8), 0
    for top, left in random.integers(BOAT, SIDE - 2 * BOAT, (600, 2)):
        height, width = random.permutation([4, int(random.integers(8, 13))])
        if free[top - 4 : top + height + 4, left - 4 : left + width + 4].all():
            colours[:, top : top + height, left : left + width] = 255
            free[top - BOAT : top + height + BOAT, left - BOAT : left + width + BOAT] = False
            boats += 1
    return colours, boats


def place(metres: int = 10) -> Any:
    return rasterio.Affine(metres, 0, 500_000, 0, -metres, 5_200_000)


def write(path: Path, pixels: NDArray[Any], **options: Any) -> None:
    count, side = pixels.shape[:2]
    where = {"crs": CRS, "transform": place(10 * SIDE // side)}
    with rasterio.open(path, "w", width=side, height=side, count=count, dtype=pixels.dtype, **where, **options) as out:
        out.write(pixels)


def side_by_side(left: Any, right: Any, path: Path) -> None:
    from PIL import Image

    picture = Image.new("RGB", (810, 400), "white")
    for start, half in ((0, left), (410, right)):
        on_white = Image.alpha_composite(Image.new("RGBA", half.size, "white"), half)
        picture.paste(on_white.resize((400, 400), Image.Resampling.LANCZOS), (start, 0))
    picture.save(path, quality=80, optimize=True)


def draw(folder: Path, pixels: NDArray[Any], docs: Path) -> None:
    """From the results of the walk-throughs' commands."""
    from PIL import Image, ImageDraw

    def image(colours: NDArray[Any]) -> Any:
        return Image.fromarray(np.dstack([*colours, 255 * (pixels[0] > 0)]).astype(np.uint8))

    side_by_side(image(255 * (pixels[2::-1] / 0.22).clip(0, 1)), Image.open(folder / "cover.png"), docs / "rasters.jpg")
    with rasterio.open(folder / "photo.tif") as source:
        harbour = image(source.read())
    for feature in json.loads((folder / "boats.geojson").read_text())["features"]:
        x, y = rasterio.warp.transform("EPSG:4326", CRS, *zip(*feature["geometry"]["coordinates"][0], strict=True))
        rows, columns = rasterio.transform.rowcol(place(), x, y)
        box = min(columns) - 3, min(rows) - 3, max(columns) + 3, max(rows) + 3
        ImageDraw.Draw(harbour).rectangle(box, outline="red", width=2)
    park = Image.new("RGBA", (SIDE, SIDE))
    park.paste(Image.open(folder / "park.png"), tuple(np.min(PARK, axis=0).tolist()))
    side_by_side(park, harbour, docs / "rasters-park-and-boats.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the scenes and the models go")
    parser.add_argument("--pictures", type=Path, metavar="DOCS", help="draw the results that are in the folder instead")
    args = parser.parse_args()
    folder, (pixels, truth) = args.folder, landscape()
    if args.pictures:
        draw(folder, pixels, args.pictures)
        return
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(fitted_model(pixels, truth), folder / "cover.onnx")
    onnx.save(boat_detector(), folder / "boats.onnx")
    stored = np.rint(pixels * 1e4).astype(np.uint16)
    write(folder / "scene.tif", stored, nodata=0)
    write(folder / "photo.tif", photo(pixels, truth)[0], nodata=0)
    for name, band in {"B02": stored[0], "B03": stored[1], "B04": stored[2], "B8A": stored[3, ::2, ::2]}.items():
        write(folder / f"{name}.jp2", band[None], driver="JP2OpenJPEG", reversible=True, quality=100)
    ring = [rasterio.transform.xy(place(), row, column) for column, row in PARK]
    park = rasterio.warp.transform_geom(CRS, "EPSG:4326", {"type": "Polygon", "coordinates": [ring]})
    (folder / "park.geojson").write_text(json.dumps(park))


if __name__ == "__main__":
    main()
