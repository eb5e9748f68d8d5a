"""wgnn.PoseGraph against a float64 optimiser with numerical Jacobians, and against GTSAM."""

import locale
import re
import shutil
import subprocess
from pathlib import Path

import gtsam
import numpy as np
import pose_graphs
import pytest
from numpy.testing import assert_allclose
from pose_graphs import PUBLISHED, angles, logarithm, turn

import wgnn
from wgnn import PoseGraph

SAMPLES = Path(gtsam.__file__).parent / "Data"
UTM = np.array([512_345.678, 5_412_345.678, 312.5])
TAGS = {
    "pose": ("VERTEX_SE2", "VERTEX_SE3:QUAT"),
    "point": ("VERTEX_XY", "VERTEX_TRACKXYZ"),
    "offset": ("PARAMS_SE2OFFSET", "PARAMS_SE3OFFSET"),
    "between": ("EDGE_SE2", "EDGE_SE3:QUAT"),
    "between sensors": ("EDGE_SE2_OFFSET", "EDGE_SE3_OFFSET"),
    "sighting": ("EDGE_SE2_POINTXY_OFFSET", "EDGE_SE3_TRACKXYZ"),
    "prior": ("EDGE_PRIOR_SE2", "EDGE_SE3_PRIOR"),
    "gps": ("EDGE_PRIOR_SE2_XY", "EDGE_SE3_XYZ_PRIOR"),
    "surveyed": ("EDGE_PRIOR_XY", "EDGE_POINTXYZ_PRIOR"),
}


class Scene:
    """Eight poses and three landmarks as homogeneous matrices, with noisy edges. Positions count from `origin`."""

    def __init__(self, dimension, origin=(0, 0, 0)):
        self.p, self.dof, self.rng = dimension, 3 * dimension - 3, np.random.default_rng(dimension)
        self.origin, self.lines, self.edges, self.fixed = np.array(origin[:dimension], float), [], [], []
        spread = np.where(np.arange(self.dof) < dimension, 5, 0.7)
        self.truth = [self.motion(self.rng.normal(size=self.dof) * spread) for _ in range(11)]
        self.sensors = [self.motion(self.rng.normal(size=self.dof) * 0.3) for _ in range(2)]
        for i, sensor in enumerate(self.sensors):
            self.say("offset", [i], self.numbers(sensor))

    def motion(self, step):
        matrix = np.eye(self.p + 1)
        matrix[:-1, -1], matrix[:-1, :-1] = step[: self.p], turn(step[2:] if self.p == 2 else [*step[3:] / 2, 1])
        return matrix

    def numbers(self, matrix, rotation=True, absolute=False):
        return [*matrix[:-1, -1] + absolute * self.origin, *(angles(matrix[:-1, :-1]) if rotation else [])]

    def say(self, kind, ids, numbers):
        self.lines.append(" ".join([TAGS[kind][self.p - 2], *map(str, ids), *(repr(float(x)) for x in numbers)]))

    def vertex(self, node, noise):
        self.truth[node] = self.truth[node] @ self.motion(self.rng.normal(size=self.dof) * noise)
        self.say("pose" if node < 8 else "point", [node], self.numbers(self.truth[node], node < 8, absolute=True))

    def edge(self, kind, source, target, position_only=False):
        has_rotation, identity = kind in ("between", "between sensors", "prior"), np.eye(self.p + 1)
        on_source = kind in ("between sensors", "sighting")
        on_target = kind == "between sensors" or (kind in ("prior", "gps") and self.p == 3)
        ends = source, self.sensors[0] if on_source else identity, target, self.sensors[1] if on_target else identity
        measured = self.relative(self.truth, *ends) @ self.motion(self.rng.normal(size=self.dof) * 0.02)
        if not has_rotation:
            measured[:-1, :-1] = identity[:-1, :-1]
        size = self.dof if has_rotation else self.p
        root = 30 * (np.eye(size) + 0.3 * self.rng.normal(size=(size, size)))
        root[:, self.p :] *= not position_only
        self.edges.append((ends, measured, root))
        ids = [source] * (source is not None) + [target] + [0] * on_source + [1] * on_target
        upper = (root.T @ root)[np.triu_indices(size)]
        self.say(kind, ids, [*self.numbers(measured, has_rotation, absolute=source is None), *upper])

    def relative(self, poses, source, on_source, target, on_target):
        return np.linalg.solve(on_source if source is None else poses[source] @ on_source, poses[target] @ on_target)

    def errors(self, poses):
        found = []
        for ends, measured, root in self.edges:
            miss = np.linalg.solve(measured, self.relative(poses, *ends))
            found.append(root @ np.r_[miss[:-1, -1], logarithm(miss[:-1, :-1])][: len(root)])
        return found

    def optimum(self):
        poses = list(self.truth)
        free = [(v, k) for v in range(11) for k in range(self.dof if v < 8 else self.p) if v not in self.fixed]
        for _ in range(6):
            error, columns = np.concatenate(self.errors(poses)), []
            for v, k in free:
                nudged = [*poses[:v], poses[v] @ self.motion(1e-6 * np.eye(self.dof)[k]), *poses[v + 1 :]]
                columns.append((np.concatenate(self.errors(nudged)) - error) / 1e-6)
            steps = np.zeros((11, self.dof))
            steps[tuple(np.transpose(free))] = np.linalg.lstsq(np.transpose(columns), -error, rcond=1e-6)[0]
            poses = [pose @ self.motion(step) for pose, step in zip(poses, steps, strict=True)]
        return poses

    def tie_together(self):
        for i in range(7):
            self.edge("between sensors" if i % 2 else "between", i, i + 1)
        self.edge("between", 7, 0)
        self.edge("between", 5, 1, position_only=True)
        for i in range(8):
            self.edge("sighting", i, 8 + i % 3)

    def graph(self):
        return PoseGraph("\n".join([*self.lines, *(f"FIX {node}" for node in self.fixed)]))


ANCHORS = {
    "one fixed pose": ([3], []),
    "fixed poses and a landmark": ([2, 6, 9], []),
    "one prior": ([], [("prior", 4)]),
    "priors": ([], [("prior", 0), ("prior", 5), ("surveyed", 9)]),
    "positions alone": ([], [("gps", 0), ("gps", 2), ("gps", 5), ("gps", 6)]),
}


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("anchors", ANCHORS)
def test_every_kind_of_edge_reaches_the_optimum_in_map_coordinates(device, dimension, anchors):
    scene = Scene(dimension, UTM)
    scene.tie_together()
    scene.fixed, priors = ANCHORS[anchors]
    for kind, node in priors:
        scene.edge(kind, None, node)
    for node in scene.fixed:
        scene.vertex(node, noise=0.002)
    best, graph = scene.optimum(), scene.graph()
    solution = graph.optimize(device=device)
    assert solution.converged and solution.steps < 8
    assert solution.chi2 == pytest.approx(sum(e @ e for e in scene.errors(best)), rel=1e-5)
    written = PoseGraph(graph.to_text())
    assert written.chi2() == pytest.approx(solution.chi2, rel=1e-5)
    nodes = written.nodes()
    assert_allclose(nodes["position"][:, :dimension] - scene.origin, [pose[:-1, -1] for pose in best], atol=1e-4)
    assert nodes["is_landmark"].tolist() == [False] * 8 + [True] * 3
    assert np.flatnonzero(nodes["is_fixed"]).tolist() == scene.fixed


@pytest.mark.parametrize("dimension", [2, 3])
def test_chi2_of_every_kind_of_edge_and_the_gauge(device, dimension):
    scene = Scene(dimension, UTM)
    scene.tie_together()
    for node in range(11):
        scene.vertex(node, noise=0.3)
    graph = scene.graph()
    first = graph.nodes()[0]
    graph.optimize(device=device)
    assert graph.chi2() == pytest.approx(sum(e @ e for e in scene.errors(scene.optimum())), rel=1e-5)
    assert all((graph.nodes()[0][name] == first[name]).all() for name in ("position", "quaternion"))
    for kind, node in (("prior", 1), ("gps", 2), ("surveyed", 8)):
        scene.edge(kind, None, node)
    edges = scene.graph().edges()
    assert_allclose(edges["chi2"], [e @ e for e in scene.errors(scene.truth)], rtol=1e-5)
    assert edges["kind"].tolist() == ["odometry"] * 7 + ["loop closure"] * 2 + ["landmark"] * 8 + ["prior"] * 3


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("with_vertices", [False, True])
def test_a_robust_optimum_is_that_of_the_good_edges(device, dimension, with_vertices):
    lines = pose_graphs.laps(dimension, lap=16, false=4).splitlines()[0 if with_vertices else 48 :]
    spoilt, clean = PoseGraph("\n".join(lines)), PoseGraph("\n".join(lines[:-4]))
    solution = spoilt.optimize(robust=True, device=device)
    assert solution.rejected == sorted(spoilt.top(4)["edge"]) == list(range(63, 67))
    assert solution.inlier_chi2 == pytest.approx(clean.optimize(device=device).chi2, rel=1e-5)
    assert_allclose(spoilt.nodes()["position"], clean.nodes()["position"], atol=1e-3)


def test_the_map_stays_where_its_first_vertex_is(device):
    graph = PoseGraph("VERTEX_SE2 1 500000 5000000 0\nEDGE_SE2 0 1 2 0 0 1 0 0 1 0 1")
    graph.initialize(device=device)
    assert_allclose(graph.nodes()["position"], [[499998, 5e6, 0], [5e5, 5e6, 0]], atol=1e-6, rtol=0)


def test_a_false_position_fix_is_rejected(device):
    text = "".join(f"EDGE_SE2 {i} {i + 1} 1 0 0 400 0 0 400 0 4000\n" for i in range(9))
    text += "".join(f"EDGE_PRIOR_SE2_XY {i} {500 + 40 * (i == 4)} {7000 + i} 1 0 1\n" for i in range(10))
    graph = PoseGraph(text)
    assert graph.optimize(robust=True, device=device).rejected == [13]
    assert_allclose(graph.nodes()["position"], [[500, 7000 + i, 0] for i in range(10)], atol=1e-4)


def test_other_formats_mean_the_same_as_g2o():
    c, s = float(np.cos(0.25)), float(np.sin(0.25))
    identity = " ".join(str(int(x)) for x in np.eye(6)[np.triu_indices(6)])
    for other, g2o in [
        ("VERTEX2 0 1 2 3\nVERTEX 1 0 0 0\nEDGE2 0 1 1 0 1 9 1 8 7 2 3", "EDGE_SE2 0 1 1 0 1 9 1 2 8 3 7"),
        ("VERTEX2 0 1 2 3\nVERTEX2 1 0 0 0\nODOMETRY 0 1 1 0 1 2 1 0 1 0 4", "EDGE_SE2 0 1 1 0 1 1 -1 0 2 0 0.25"),
        ("VERTEX2 0 1 2 3\nVERTEX_XY 0 5 5\nLANDMARK 0 0 1 2 0.5 0 0.25", "EDGE_SE2_XY 0 0 1 2 2 0 4"),
        (
            "VERTEX3 0 0 0 0 0 0 0\nVERTEX3 1 1 1 1 0 0 1\nEDGE3 0 1 1 2 3 0.5 0 0.5",
            f"EDGE_SE3:QUAT 0 1 1 2 3 {s * c} {s * s} {s * c} {c * c} {identity}",
        ),
    ]:
        *vertices, edge = PoseGraph(other).to_text().splitlines()
        assert edge.split()[0] == g2o.split()[0]
        assert_allclose(np.array(edge.split()[1:], float), np.array(g2o.split()[1:], float), atol=1e-12)
        assert PoseGraph(other).chi2() == pytest.approx(PoseGraph("\n".join([*vertices, g2o])).chi2())


def test_lines_without_a_constraint_keep_their_places(device):
    lines = ["# a map", "VERTEX_SE2 0 0 0 0 # home", "ROBOTLASER1 0 -1.5 3.1 2 4.5 4.6 host", "", "VERTEX_SE2 1 7 7 0"]
    lines += ["FLASER 2 1.5 1.6", "FIX 0", "EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1", "EDGE_SE2 1 2 1 0 0 1 0 0 1 0 1"]
    graph = PoseGraph("\r\n".join([*lines, lines[1]]))
    assert (graph.skipped_lines, graph.unplaced_count) == (2, 1)
    with pytest.raises(ValueError, match="1 nodes have no vertex"):
        graph.chi2()
    graph.optimize(device=device)
    written = re.sub(r"\d\.\d{5,}", lambda found: f"{float(found[0]):.5g}", graph.to_text())
    assert written.splitlines() == ["VERTEX_SE2 2 2 0 0", *lines[:4], "VERTEX_SE2 1 1 0 0", *lines[5:]]


def test_files(tmp_path):
    source, out = tmp_path / "map.g2o", tmp_path / "out.g2o"
    source.write_text("# é\nVERTEX_SE2 0 0.5 0 0\n", "utf-16")
    with pytest.raises(wgnn.Error, match="is not utf-8 text"):
        PoseGraph.read(source)
    graph = PoseGraph.read(source, "utf-16")
    graph.write(out)
    with pytest.raises(FileExistsError):
        graph.write(out)
    graph.write(out, overwrite=True)
    assert out.read_text() == "# é\nVERTEX_SE2 0 0.5 0 0\n"
    with pytest.raises(ValueError, match="was read from"):
        graph.write(source, overwrite=True)
    assert set(tmp_path.iterdir()) == {source, out}


@pytest.mark.skipif(not shutil.which("localedef"), reason="there is no localedef to make a locale with")
def test_numbers_take_a_point_in_any_locale(tmp_path, monkeypatch):
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    subprocess.run(["localedef", "-c", "-i", tmp_path / "source", tmp_path / "comma"], capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
    except locale.Error:
        pytest.skip("localedef made no locale")
    try:
        assert PoseGraph("VERTEX_XY 0 -1.25e-7 .5").to_text() == "VERTEX_XY 0 -1.25e-07 0.5\n"
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


def compare_with_gtsam(path, device, tmp_path):
    graph = PoseGraph.read(path)
    solid = graph.dimension == 3
    factors, start = gtsam.readG2o(str(path), solid) if solid or path.suffix == ".g2o" else gtsam.load2D(str(path))
    best = 2 * factors.error(gtsam.LevenbergMarquardtOptimizer(factors, start).optimize())
    solution = graph.optimize(device=device)
    assert solution.converged and solution.chi2 == pytest.approx(best, rel=0.01, abs=1e-9)
    graph.write(tmp_path / "out.g2o")
    written, poses = gtsam.readG2o(str(tmp_path / "out.g2o"), solid)
    assert (written.size(), poses.size()) == (len(graph.edges()), len(graph.nodes()))
    assert 2 * written.error(poses) == pytest.approx(best, rel=0.01, abs=1e-9)


@pytest.mark.parametrize(
    "name", ["example.graph", "w100.graph", "pose3example-grid.txt", "known_landmark_localization_20.g2o"]
)
def test_the_samples_of_gtsam(device, tmp_path, name):
    compare_with_gtsam(SAMPLES / name, device, tmp_path)


def test_every_pose_graph_among_the_samples_of_gtsam_is_read():
    for path in [*SAMPLES.glob("*.g2o"), *SAMPLES.glob("*.graph"), SAMPLES / "victoria_park.txt"]:
        graph = PoseGraph.read(path)
        assert graph.unplaced_count or np.isfinite(graph.chi2())


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="no published pose graphs; set WGNN_POSE_GRAPHS")
@pytest.mark.parametrize("name", ["intel", "parking-garage", "ringCity-truth"])
def test_published_graphs(tmp_path, name):
    compare_with_gtsam(PUBLISHED / f"{name}.g2o", None, tmp_path)
