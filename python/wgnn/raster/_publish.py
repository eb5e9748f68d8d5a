"""Puts finished files in their places in one step, and never over a file that the user has not given up."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rasterio.errors import RasterioError

from wgnn.raster._gdal import open_raster

PathLike = str | os.PathLike[str]

GEOTIFF = (".tif", ".tiff", ".gtif", ".gtiff", ".geotiff", ".btf", ".tf8", ".cog", "")
GEOJSON = (".geojson", ".json")
_OWN_SIDECARS = (".aux.xml", ".ovr", ".msk")  # They follow a file's whole name, so they can be no other's.
_WORLD_FILES = (".tfw", ".tifw", ".tiffw")  # Some programs prefer these to a GeoTIFF's own transform.


def _refuse_to_replace(target: Path, needed: Iterable[PathLike]) -> None:
    for other in (os.path.realpath(each) for each in needed):
        if other == str(target) or (target.exists() and os.path.exists(other) and target.samefile(other)):
            raise ValueError(f"writing {target} would replace {other}, which this run needs")


def _checked(path: PathLike, needed: Iterable[PathLike]) -> Path:
    """Finds out before the work, rather than after it, whether a file can go there. Links are followed."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "it is not an ordinary file", os.fspath(path))
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    _refuse_to_replace(target, needed)
    return target


def _move(finished: Path, target: Path) -> None:
    with finished.open("r+b") as file:  # Windows syncs only what is open for writing.
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, finished)
    finished.replace(target)


def _publish_bytes(data: bytes, target: Path) -> None:
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        draft.write_bytes(data)
        _move(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _files_of(raster: Path) -> set[str]:
    with suppress(RasterioError), open_raster(raster) as dataset:
        return {os.path.basename(name) for name in dataset.files} - {raster.name}
    return set()


def _stand_in(path: Path, link: Path) -> None:
    try:
        link.symlink_to(path)
    except OSError:  # On Windows a link takes a privilege. GDAL knows a sidecar by its start.
        with path.open("rb") as file:
            link.write_bytes(file.read(1 << 20))


class Destination:
    """Where one output and its preview go."""

    def __init__(self, path: PathLike, preview: PathLike | None, needed: Sequence[PathLike], overwrite: bool) -> None:
        self.target = _checked(path, needed)
        self.picture = None if preview is None else _checked(preview, [*needed, self.target])
        self.overwrite = overwrite
        ending = Path(path).suffix.lower()
        self.is_vector = ending in GEOJSON
        if ending not in GEOTIFF + GEOJSON:
            raise ValueError(f"the output is {path}, expected a .tif for pixels or a .geojson for detections")
        if preview is not None and Path(preview).suffix.lower() not in (".png", ""):
            raise ValueError(f"the preview is {preview}, expected a .png")
        self._stale = [] if self.is_vector else [self._beside(ending) for ending in _OWN_SIDECARS]
        for sidecar in self._stale:
            _refuse_to_replace(sidecar, needed)

    @property
    def paths(self) -> list[Path]:
        return [self.target, self.picture] if self.picture else [self.target]

    def _beside(self, ending: str) -> Path:
        return self.target.with_name(self.target.name + ending)

    def check_vacant(self) -> None:
        for path in self.paths:
            if not self.overwrite and path.exists():
                raise FileExistsError(errno.EEXIST, "it exists already; --overwrite replaces it", str(path))

    def _attached(self, header: bytes, neighbours: list[Path]) -> set[str]:
        """The neighbours that GDAL would read with a file that has this header, as it says of a trial copy."""
        with tempfile.TemporaryDirectory() as folder:
            for path in neighbours:
                _stand_in(path, Path(folder, path.name))
            Path(folder, self.target.name).write_bytes(header)
            return _files_of(Path(folder, self.target.name))

    def find_stale_sidecars(self, header: bytes) -> None:
        """An old world file or RPC file would give the new output another place on Earth."""
        stem = self.target.stem.lower()
        neighbours = [path for path in self.target.parent.iterdir() if path.name.lower().startswith(stem)]
        neighbours = [path for path in neighbours if path.is_file() and path not in (*self.paths, *self._stale)]
        if not neighbours:
            return
        attached = self._attached(header, neighbours)
        namesakes = [path for path in neighbours if path.stem.lower() == stem]
        for path in neighbours:
            if path.name not in attached and not (path in namesakes and path.suffix.lower() in _WORLD_FILES):
                continue
            owner = next((other for other in namesakes if other != path and path.name in _files_of(other)), None)
            if owner and path.name in attached:
                raise ValueError(f"{path} belongs to {owner.name} and would attach itself to the output; rename that")
            if not owner and not self.overwrite:
                reason = "it would attach itself to the output; --overwrite deletes it"
                raise FileExistsError(errno.EEXIST, reason, str(path))
            if not owner:
                self._stale.append(path)

    def publish(self, finished: Path, sidecar: bytes | None = None, png: bytes | None = None) -> None:
        self.check_vacant()  # A run can take hours.
        if self.picture and png:
            _publish_bytes(png, self.picture)
        _move(finished, self.target)
        for path in self._stale:
            path.unlink(missing_ok=True)
        if sidecar:
            _publish_bytes(sidecar, self._beside(_OWN_SIDECARS[0]))
