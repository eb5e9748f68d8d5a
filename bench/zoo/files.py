"""Makes each model's files once, in parallel processes: its ONNX, its expected outputs and the peers' conversions."""

import importlib.machinery
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.rows import Row, Settings


@dataclass(frozen=True)
class Work:
    """A model of networks.build at one batch size and precision."""

    model: str
    batch: int
    precision: str
    cache: Path

    @property
    def name(self) -> str:
        return f"{self.model} b{self.batch} {self.precision}"

    @property
    def side(self) -> int:
        return 512 if self.model == "unet" else 224

    def file(self, ending: str) -> Path:
        return self.cache / f"{self.model}{ending}"

    def _images(self) -> NDArray[np.float32]:
        """The batch's distinct images. The U-Net has two, because its expected output is slow to compute on a CPU."""
        count = min(self.batch, 2) if self.model == "unet" else self.batch
        return np.random.default_rng(0).standard_normal((count, 3, self.side, self.side), np.float32)

    def _spread(self, items: NDArray[np.float32]) -> NDArray[np.float32]:
        return items if len(items) == self.batch else items[[i.bit_count() % 2 for i in range(self.batch)]]

    def input(self) -> NDArray[np.float32]:
        return self._spread(self._images())

    def expected(self) -> NDArray[np.float32]:
        return self._spread(np.load(self.file(f"-b{self.batch}.npy")))

    def write_expected(self, path: Path) -> None:
        """From ONNX Runtime on the CPU in f32, the one standard to which every side is held."""
        import onnxruntime

        session = onnxruntime.InferenceSession(self.file(".onnx"), providers=["CPUExecutionProvider"])
        np.save(path, session.run(None, {"input": self._images()})[0])

    def write_onnx(self, path: Path) -> None:
        import torch

        from zoo import networks

        torch.set_num_threads(max(1, (os.cpu_count() or 1) // 3))
        networks.export(self.model, self.side, self.file(".pt"), path)

    def write_half(self, path: Path) -> None:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(convert_float_to_float16(onnx.load(self.file(".onnx")), keep_io_types=True), path)

    def write_ncnn(self, pnnx: Path, path: Path) -> None:
        link = path.with_name("model.onnx")  # pnnx leaves many files beside its input.
        link.symlink_to(self.file(".onnx"))
        command = [str(pnnx), link.name, f"inputshape=[1,3,{self.side},{self.side}]"]
        subprocess.run(command, cwd=path.parent, check=True, capture_output=True)
        path.with_name("model.ncnn.bin").replace(self.file(".bin"))
        path.with_name("model.ncnn.param").replace(path)


def write_whole(path: Path, write: Callable[[Path], None]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        write(Path(folder) / path.name)
        (Path(folder) / path.name).replace(path)


def _write_missing(writers: dict[Path, Callable[[Path], None]]) -> None:
    missing = {path: write for path, write in writers.items() if not path.exists()}
    if not missing:
        return
    # Forked, so that they share this process's import of torch. It has started neither CUDA nor OpenMP yet.
    with ProcessPoolExecutor(min(len(missing), os.cpu_count() or 1), multiprocessing.get_context("fork")) as pool:
        jobs = {path: pool.submit(write_whole, path, write) for path, write in missing.items()}
        for path, job in jobs.items():
            if failure := job.exception():
                print(f"cannot make {path.name}: {failure!r}"[:1000], flush=True)


def _find_pnnx(settings: Settings) -> Path | None:
    spec = importlib.machinery.PathFinder.find_spec("pnnx", [settings.peers or "", *sys.path])
    return Path(spec.origin).with_name("pnnx") if spec and spec.origin else None


def prepare(rows: Iterable[Row], settings: Settings) -> None:
    """Makes the files of the rows whose work is a Work."""
    pnnx = _find_pnnx(settings)
    exports: dict[Path, Callable[[Path], None]] = {}
    derived: dict[Path, Callable[[Path], None]] = {}
    for row in rows:
        if isinstance(work := row.work, Work):
            exports[work.file(".onnx")] = work.write_onnx
            derived[work.file(f"-b{work.batch}.npy")] = work.write_expected
            if "ort" in row.trials and work.precision == "f16":
                derived[work.file("-f16.onnx")] = work.write_half
            if "ncnn" in row.trials and pnnx:
                derived[work.file(".param")] = partial(work.write_ncnn, pnnx)
    if not all(path.exists() for path in exports):
        importlib.import_module("zoo.networks")
    _write_missing(exports)
    _write_missing(derived)
