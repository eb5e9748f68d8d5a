"""A pose graph from a g2o or TORO file: measured, optimised and written back."""

import errno
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wgnn._handle import Handle
from wgnn._lock import ProcessLock
from wgnn._native import Error, call, create, descriptor, ffi, lib, rows, text
from wgnn.device import Device, default_device

_Self = TypeVar("_Self", bound="PoseGraph")

_NODE = np.dtype(
    [
        ("id", "i8"),
        ("position", "f8", 3),
        ("quaternion", "f8", 4),
        ("local_energy", "f8"),
        ("is_landmark", "?"),
        ("is_fixed", "?"),
    ]
)
_EDGE = np.dtype(
    [
        ("edge", "i8"),
        ("source", "i8"),
        ("target", "i8"),
        ("kind", "U12"),
        ("line", "i8"),
        ("chi2", "f8"),
        ("energy", "f8"),
        ("is_rejected", "?"),
    ]
)
_KINDS = {
    lib.WGNN_POSE_ODOMETRY: "odometry",
    lib.WGNN_POSE_LOOP_CLOSURE: "loop closure",
    lib.WGNN_POSE_LANDMARK: "landmark",
    lib.WGNN_POSE_PRIOR: "prior",
}
_FORMATS = {".g2o": "g2o", ".tum": "tum", ".txt": "tum"}


@dataclass(frozen=True)
class PoseSolution:
    chi2: float
    inlier_chi2: float  # Without the rejected edges.
    rejected: list[int]
    steps: int  # Of Gauss-Newton.
    iterations: int  # Of conjugate gradient, in all.
    converged: bool


class PoseGraph(Handle):
    """The graph in the text of a g2o or TORO file. Only solving needs a GPU."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError("PoseGraph takes the text of a file; PoseGraph.read takes a path")
        data = text.replace("\xa0", " ").replace("\ufeff", "").replace("\x1a", "").encode()
        self._pointer = create(
            "wgnn_pose_graph", lib.wgnn_pose_graph_parse, data, len(data), free=lib.wgnn_pose_graph_free
        )
        self._lock = ProcessLock()
        self._source: os.stat_result | None = None

    @classmethod
    def read(cls: type[_Self], path: str | os.PathLike[str], encoding: str = "utf-8") -> _Self:
        data = Path(path).read_bytes()
        if what := lib.wgnn_identify_file(data, len(data)):
            raise Error(f"{os.fspath(path)!r} is {text(what)}", lib.WGNN_INVALID)
        try:
            graph = cls(data.decode(encoding))
        except UnicodeDecodeError as failure:
            message = f"{os.fspath(path)!r} is not {encoding} text; name its encoding, as in encoding='utf-16'"
            raise Error(message, lib.WGNN_INVALID) from failure
        except Error as failure:
            raise Error(f"{os.fspath(path)!r}: {failure}", failure.status) from None
        graph._source = os.stat(path)
        return graph

    def _summary(self, name: str) -> Any:
        with self._lock():
            handle = self.handle  # Owns the summary.
            return getattr(lib.wgnn_pose_graph_summary(handle), name)

    def _placed_handle(self) -> Any:
        if self.unplaced_count:
            raise ValueError(f"{self.unplaced_count} nodes have no vertex; call optimize or initialize first")
        return self.handle

    @property
    def dimension(self) -> int:
        return int(self._summary("dimension"))

    @property
    def unplaced_count(self) -> int:
        """The nodes that only edges name. They need a solve before anything can be measured."""
        return int(self._summary("unplaced_count"))

    @property
    def skipped_lines(self) -> int:
        """Those that carry no constraint, such as laser scans."""
        return int(self._summary("skipped_lines"))

    def chi2(self) -> float:
        self._placed_handle()
        return float(self._summary("chi2"))

    def energy(self) -> float:
        self._placed_handle()
        return float(self._summary("energy"))

    def nodes(self) -> NDArray[Any]:
        """Records of the poses and then the landmarks, by id: id, position, quaternion (x, y, z, w), local_energy,
        is_landmark and is_fixed."""
        with self._lock():
            handle = self._placed_handle()
            found = [
                (n.id, list(n.position), list(n.quaternion), n.local_energy, n.is_landmark, n.is_fixed)
                for n in rows(lib.wgnn_pose_graph_node, handle)
            ]
        return np.array(found, _NODE)

    def _edges(self, getter: Any, most: int) -> NDArray[Any]:
        with self._lock():
            handle, found = self._placed_handle(), []
            for e in (getter(handle, i) for i in range(min(most, self._summary("edge_count")))):
                target = lib.wgnn_pose_graph_node(handle, e.target)
                source = lib.wgnn_pose_graph_node(handle, e.source) or target
                found.append((e.index, source.id, target.id, _KINDS[e.kind], e.line, e.chi2, e.energy, e.is_rejected))
        return np.array(found, _EDGE)

    def edges(self) -> NDArray[Any]:
        """Records in the file's order: edge, source, target, kind, line, chi2, energy and is_rejected.

        The ends are ids. Both of a prior's are its one node.
        """
        return self._edges(lib.wgnn_pose_graph_edge, self._summary("edge_count"))

    def top(self, k: int = 10) -> NDArray[Any]:
        """The same records, of the k edges with the highest chi2."""
        return self._edges(lib.wgnn_pose_graph_worst, k)

    def _solve(self, chordal_only: bool, robust: bool, ceiling: float | None, device: Device | None) -> PoseSolution:
        if ceiling is not None and not (robust and ceiling > 0):
            raise ValueError("a ceiling has to be positive, and needs robust=True")
        desc = descriptor("wgnn_pose_solve_desc", chordal_only=chordal_only, robust=robust, ceiling=ceiling or 0)
        with self._lock():
            handle = self.handle
            call(lib.wgnn_pose_graph_solve, handle, (device or default_device()).handle, desc)
            s = lib.wgnn_pose_graph_summary(handle)
            rejected = [e.index for e in rows(lib.wgnn_pose_graph_edge, handle) if e.is_rejected] if robust else []
            iterations = s.chordal_iterations + s.step_iterations
            return PoseSolution(s.chi2, s.inlier_chi2, rejected, s.steps, iterations, bool(s.converged))

    def optimize(
        self, *, robust: bool = False, ceiling: float | None = None, device: Device | None = None
    ) -> PoseSolution:
        """Finds the poses of least chi2. If robust, it rejects the edges, but for odometry, above the ceiling."""
        return self._solve(False, robust, ceiling, device)

    def initialize(
        self, *, robust: bool = False, ceiling: float | None = None, device: Device | None = None
    ) -> PoseSolution:
        """Chordal initialisation alone."""
        return self._solve(True, robust, ceiling, device)

    def to_text(self, format: str = "g2o", *, drop_rejected: bool = False) -> str:
        """The graph as "g2o" text, or the poses as a "tum" trajectory."""
        as_g2o = lib.WGNN_POSE_G2O_INLIERS if drop_rejected else lib.WGNN_POSE_G2O
        code = {"g2o": as_g2o, "tum": lib.WGNN_POSE_TUM}.get(format)
        if code is None:
            raise ValueError(f"format is {format!r}, expected g2o or tum")
        out = ffi.new("char **")
        with self._lock():
            handle = self._placed_handle()
            call(lib.wgnn_pose_graph_format, handle, code, out)
            return text(out[0])

    def write(self, path: str | os.PathLike[str], *, drop_rejected: bool = False, overwrite: bool = False) -> None:
        """Writes g2o text to a .g2o file, or a TUM trajectory to a .tum or .txt; never over the file that was read."""
        target = Path(path)
        if target.suffix.lower() not in _FORMATS:
            raise ValueError(f"{os.fspath(path)!r} has to end in .g2o, .tum or .txt")
        data = self.to_text(_FORMATS[target.suffix.lower()], drop_rejected=drop_rejected).encode()
        permissions = 0o666
        if target.exists():
            old = target.stat()
            if self._source and os.path.samestat(old, self._source):
                raise ValueError(f"{os.fspath(path)!r} is the file that the graph was read from; write elsewhere")
            if old.st_size and not overwrite:
                raise FileExistsError(errno.EEXIST, "it exists, and overwrite=True replaces it", os.fspath(path))
            permissions = old.st_mode & 0o777
        draft = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.part")
        try:
            draft.touch(permissions, exist_ok=False)
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
