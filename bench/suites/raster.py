"""A scene through a U-Net in f16, file to file, against the usual loop over windows with rasterio and PyTorch.

Both sides read the same windows, one at a time, and write the same tiles with the same compression, on as many
threads. Each is timed once, after a warm-up on a scene of a few windows. wgnn's time includes loading the model and
syncing the output to disk; PyTorch's has neither. The small rows show that the suite works, even without a GPU.
"""

import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from harness import cuda, ours
from harness.measure import TOLERANCE, check
from harness.rows import BACKENDS, Measures, Row, Settings, Trial
from zoo import scene
from zoo.files import write_whole

SIZES = {"10980": (10980, 64, 4, 1024), "small": (628, 8, 2, 256)}  # The first fields of a Work.
MARGIN = 128  # More than the radius of the U-Net's receptive field, and a multiple of its stride.


@dataclass(frozen=True)
class Work:
    side: int
    width: int
    levels: int
    tile: int
    argmax: bool
    cache: Path

    @property
    def model(self) -> Path:
        return self.cache / f"scene-unet-{self.width}x{self.levels}.onnx"

    @property
    def scenes(self) -> dict[int, Path]:
        """The warm-up, and then the real one."""
        return {side: self.cache / f"scene-{side}.tif" for side in (2 * self.tile + self.side % 16, self.side)}

    def tiler(self, side: int) -> Any:
        from wgnn import Model
        from wgnn.tiler import Tiler

        shape = (scene.BANDS, side, side)
        return Tiler(Model.inspect(self.model), shape, "uint16", argmax=self.argmax, tile=self.tile, batch=1)


def prepare(rows: Iterable[Row], settings: Settings) -> None:
    for work in (row.work for row in rows if isinstance(row.work, Work)):
        writers = {path: partial(scene.write_scene, side=side) for side, path in work.scenes.items()}
        writers[work.model] = partial(scene.write_unet, width=work.width, levels=work.levels)
        for path, write in writers.items():
            if not path.exists():
                write_whole(path, write)


def output_error(work: Work, path: Path) -> float:
    """Against ONNX Runtime, around a corner where four windows meet. A class is as wrong as its score is behind."""
    import onnxruntime
    import rasterio

    layout = work.tiler(work.side).layout
    corner = layout.cell[0] * (layout.cells[0] // 2)
    inner, outer = ((corner - reach, corner + reach) for reach in (32, 32 + MARGIN))
    with rasterio.open(work.scenes[work.side]) as source, rasterio.open(path) as result:
        pixels, got = source.read(window=(outer, outer)), result.read(window=(inner, inner))
    session = onnxruntime.InferenceSession(work.model, providers=["CPUExecutionProvider"])
    scores = session.run(None, {"input": pixels[None] * np.float32(scene.SCALE)})[0][0]
    want = scores[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    if work.argmax:
        return check(np.take_along_axis(want, got, 0), want.max(0, keepdims=True), 2 * TOLERANCE["f16"])
    return check(got, want, TOLERANCE["f16"])


def measure(work: Work, convert: Callable[[Path, Path], object]) -> Measures:
    with tempfile.TemporaryDirectory(dir=work.cache) as folder:
        warm_up, source = work.scenes.values()
        convert(warm_up, Path(folder, "warm.tif"))
        start, path = time.perf_counter(), Path(folder, "out.tif")
        convert(source, path)
        elapsed = time.perf_counter() - start
        return {"file_ms": 1e3 * elapsed, "file_mb": path.stat().st_size / 1e6, "error": output_error(work, path)}


def time_wgnn(work: Work, backend: str) -> Measures:
    import wgnn

    wgnn.set_default_device(ours.device(backend))
    options: dict[str, Any] = {"scale": scene.SCALE, "tile": work.tile, "batch": 1, "argmax": work.argmax}
    return measure(work, partial(wgnn.raster.predict, work.model, **options, precision="f16", progress=False))


def window_loop(work: Work, network: Callable[[Any], Any], device: str, source: Path, destination: Path) -> None:
    import rasterio
    import torch
    from rasterio.windows import Window

    from wgnn.raster._grid import Grid
    from wgnn.raster._output.encoding import Encoding
    from wgnn.raster._output.job import compression_threads

    with rasterio.open(source) as reader, torch.inference_mode():
        tiler = work.tiler(reader.width)
        layout, grid = tiler.layout, Grid.of(tiler.layout)
        kind, tile = np.dtype(layout.dtype).name, (grid.rows.tile, grid.columns.tile)
        predictor = 1 if work.argmax else 3
        profile = Encoding(layout.bands, kind, tile, "deflate", predictor).profile(layout.size)
        profile["num_threads"] = compression_threads()
        with rasterio.open(destination, "w", **profile, crs=reader.crs, transform=reader.transform) as writer:
            for cell in product(*map(range, layout.cells)):
                given, made = tiler.extent(tuple(slice(at, at + 1) for at in cell))
                pixels = reader.read(window=Window.from_slices(*given), out_dtype="float32")
                short = [(0, side - size) for side, size in zip(layout.window, pixels.shape[1:], strict=True)]
                pixels = np.pad(pixels, [(0, 0), *short], "reflect") if any(after for _, after in short) else pixels
                scores = network((torch.from_numpy(pixels)[None].to(device) * scene.SCALE).half())[0]
                rows, columns = (slice(m.start - g.start, m.stop - g.start) for m, g in zip(made, given, strict=True))
                scores = scores[:, rows, columns]
                result = scores.argmax(0, keepdim=True).byte() if work.argmax else scores.float()
                writer.write(result.contiguous().cpu().numpy(), window=Window.from_slices(*made))


def time_torch(work: Work) -> Measures:
    cuda.torch_on_gpu()
    return measure(work, partial(window_loop, work, scene.torch_unet(work.width, work.levels, "cuda"), "cuda"))


def rows(settings: Settings) -> list[Row]:
    found = []
    for name, argmax in product(SIZES, (False, True)):
        work = Work(*SIZES[name], argmax, settings.cache)
        trials: dict[str, Trial] = {backend: partial(time_wgnn, work, backend) for backend in BACKENDS}
        trials["torch"] = partial(time_torch, work)
        found.append(Row(f"scene {name} {'classes' if argmax else 'scores'}", trials, work))
    return found
