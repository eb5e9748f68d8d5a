"""wgnn sheaf: made-up pose graphs against float64, files as people save them, and published graphs where present."""

import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pose_graphs
import pytest
from pose_graphs import PUBLISHED

TIDY = pose_graphs.laps(2, lap=8)


@pytest.fixture
def report(cli, tmp_path):
    def run(content, *options, status=0):
        path = tmp_path / "graph.g2o"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = cli("sheaf", path, "--json", *options, status=status)
        return done.stderr if status else json.loads(done.stdout)

    return run


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("solve", [False, True])
def test_energies_match_float64(report, backend, dimension, solve):
    text = pose_graphs.laps(dimension, lap=12, false=0 if solve else 2)
    poses, edges = pose_graphs.parse(text)
    poses = pose_graphs.chordal(len(poses), edges) if solve else poses
    want, chi2 = pose_graphs.energies(poses, edges), pose_graphs.chi2(poses, edges)
    got = report(text, "--backend", backend, "--top", 4, *["--solve"] * solve)
    assert (got["nodes"], got["edges"], got["energy"]) == (len(poses), len(edges), pytest.approx(want.sum(), rel=1e-4))
    assert got["chi2"] == pytest.approx(chi2.sum(), rel=1e-4)
    for row, e in zip(got["top"], np.argsort(-chi2)[:4], strict=True):
        assert row == {
            "edge": e,
            "source": edges[e].source,
            "target": edges[e].target,
            "chi2": pytest.approx(chi2[e], rel=1e-3),
            "energy": pytest.approx(want[e], rel=1e-3),
        }
    local = np.bincount([node for e in edges for node in (e.source, e.target)], want.repeat(2))
    assert got["lanes"] == np.bincount(np.digitize(local, [0.01, 0.1, 1]), minlength=4).tolist()


@pytest.mark.parametrize("dimension", [2, 3])
def test_robust_solving_finds_false_loop_closures(report, backend, dimension, tmp_path):
    got = report(
        pose_graphs.laps(dimension, false=5),
        "--backend",
        backend,
        "--robust",
        "--top",
        5,
        "--svg",
        tmp_path / "map.svg",
    )
    assert sorted(row["edge"] for row in got["top"]) == list(range(got["edges"] - 5, got["edges"]))
    titles = [node.text for node in ElementTree.parse(tmp_path / "map.svg").findall(".//{*}g[@class='worst']/{*}title")]
    assert [int(title.split()[1].rstrip(",")) for title in reversed(titles)] == [row["edge"] for row in got["top"]]


def renumbered(text, new_id):
    return re.sub(
        r"(?m)(?<=^VERTEX_SE2 )\d+|(?<=^EDGE_SE2 )\d+ \d+",
        lambda ids: " ".join(str(new_id(int(i))) for i in ids[0].split()),
        text,
    )


def test_files_read_the_same_however_they_were_saved(report):
    lines, want = TIDY.splitlines(), report(TIDY, "--solve")
    vertices, edges = lines[:24], lines[24:]
    for content in [
        "\ufeff" + TIDY.replace("\n", "\r\n") + "\x1a",
        TIDY.replace("\n", "\r").rstrip(),
        TIDY.replace(" ", " \t").replace("\n", " \xa0\n\n  "),
        "# caf\xe9\nFIX 0\n" + TIDY.replace("\n", " # a remark\n").lower(),
        "\n".join(edges + vertices[::-1] + vertices[:2]),
    ]:
        assert report(content, "--solve") == want
    assert report(TIDY.encode("utf-16"), "--solve", "--encoding", "UTF-16") == want
    assert report("\n".join(edges)) == report("\n".join(vertices[3:] + edges)) == want
    for row in want["top"]:
        row["source"], row["target"] = (10**12 + 7 * row[end] for end in ("source", "target"))
    assert report(renumbered(TIDY, lambda i: 10**12 + 7 * i), "--solve") == want


def test_each_connected_part_is_solved(report):
    both = report(TIDY + renumbered(TIDY, lambda i: i + 100) + "VERTEX_SE2 50 1 2 3\n", "--solve")
    assert both["nodes"] == 49 and both["energy"] == pytest.approx(2 * report(TIDY, "--solve")["energy"], rel=1e-4)


def test_a_map_far_from_the_origin_keeps_its_precision(report):
    far = re.sub(r"(VERTEX_SE2 \d+) (\S+)", lambda found: f"{found[1]} {float(found[2]) + 5e6!r}", TIDY)
    assert report(far)["energy"] == pytest.approx(report(TIDY)["energy"], rel=1e-4)


def test_vertices_alone_have_no_energy(report, tmp_path):
    got = report("VERTEX_SE2 4 1 2 3", "--robust", "--svg", tmp_path / "map.svg")
    assert (got["energy"], got["lanes"], got["top"]) == (0, [1, 0, 0, 0], [])
    assert "nan" not in (tmp_path / "map.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("EDGE_SE2_TWOPOINTSXY 2 0 0", "'EDGE_SE2_TWOPOINTSXY' is not a g2o or TORO tag"),
        ("VERTEX_SE2,2,0,0,0", "spaces separate the fields"),
        ("EDGE_SE2 0 1 1 0 0 0 1 0 1 0 1", "not positive definite"),
        ("ODOMETRY 0 1 1 0 0 1 0 0 1 0 0", "the covariance is not positive definite"),
        ("EDGE2 0 1 1 0 0 3 0 0 3 0 5", "not in TORO's order"),
        ("BR 0 7 0.1 0 0.1 0.1", "the range is not positive"),
        ("EDGE_SE2_POINTXY_OFFSET 0 7 4 1 1 1 0 1", "no PARAMS_SE2OFFSET line gives sensor offset 4"),
        ("EDGE_SE2 0 7 1 0 0 1 0 0 1 0 1\nVERTEX_XY 7 0 0", "vertex 7 is a landmark"),
        ("EDGE_SE2 0 1 1 0 0 1 0 0 1 0", "takes 11 values, but there are 10"),
        ("VERTEX_SE2 2" + " 0" * 50, "takes 4 values, but there are 51"),
        ("VERTEX_SE2 2 0,5 0 0", "decimals take a point"),
        ("VERTEX_SE2 2 nan 0 0", "'nan' is not a finite number"),
        ("VERTEX_SE2 2.5 0 0 0", "'2.5' is not an id"),
        ("FIX first", "'first' is not an id"),
        ("VERTEX_SE2 0 1 0 0", "vertex 0 has another pose on line 1"),
        ("EDGE_SE2 0 1 1 0 0 1 2 0 1 0 1", "not positive definite"),
        ("EDGE_SE2 0 1 1 0 0 1 0 0 1 0 -1", "not positive definite"),
        ("VERTEX_SE3:QUAT 2 0 0 0 0 0 0 1", "follows records in 2 dimensions"),
        ("VERTEX_SE2 2 0 0 0\0", "zero byte"),
    ],
)
def test_a_bad_line_is_refused_by_its_number(report, line, message):
    said = report(f"VERTEX_SE2 0 0 0 0\r\n\r\n{line}\r\nVERTEX_SE2 1 0 0 0\r\n", status=1)
    assert "line 3: " in said and message in said


def test_other_refusals(report):
    assert "no vertices and no edges" in report("# nothing\n", status=1)
    assert "quaternion is zero" in report("VERTEX_SE3:QUAT 2 0 0 0 0 0 0 0", status=1)
    assert "too large" in report(TIDY + "EDGE_SE2 0 1 1e30 0 0 1 0 0 1 0 1", status=1)
    assert "needs --robust" in report(TIDY, "--drop-rejected", status=2)
    assert "ends in .g2o, .tum or .txt" in report(TIDY, "--output", "map.csv", status=2)
    assert "No such file" in report(TIDY, "--output", "/no such folder/map.g2o", status=1)
    assert "--ceiling" in report(TIDY, "--ceiling", 0, status=2)


def test_edges_rank_by_their_whole_information_matrix(report):
    """The first closure is certain only across a corridor, and is wrong there by a metre."""
    text = "".join(f"VERTEX_SE2 {i} {i} 0 0\n" for i in range(6))
    got = report(text + "EDGE_SE2 1 4 3.05 0 0 400 0 0 400 0 400\nEDGE_SE2 0 5 5 1 0 0.01 0 0 400 0 400\n")
    assert [(row["edge"], row["chi2"]) for row in got["top"]] == [(1, 400), (0, 1)]
    assert (got["chi2"], got["energy"]) == (401, pytest.approx(1.02, rel=1e-4))


def test_the_graph_is_written_back(report, tmp_path):
    text, out = pose_graphs.laps(2, false=3), tmp_path / "out.g2o"
    got = report(text, "--optimize", "--robust", "--output", out)
    assert got["rejected"] == list(range(got["edges"] - 3, got["edges"])) and got["optimize"]["converged"]
    assert out.read_text().splitlines()[90:] == text.splitlines()[90:]
    assert report(out.read_text())["chi2"] == pytest.approx(got["chi2"], rel=1e-6)
    report(text, "--optimize", "--robust", "--output", out, "--overwrite", "--drop-rejected")
    assert out.read_text().splitlines()[90:] == text.splitlines()[90:-3]
    assert report(out.read_text())["chi2"] == pytest.approx(got["inlier_chi2"], rel=1e-6)


def test_a_trajectory_is_written_by_its_extension(report, tmp_path):
    report("VERTEX_SE2 7 1 2 1.5\nVERTEX_XY 9 0 0\nVERTEX_SE2 3 0 0 0\n", "--output", tmp_path / "poses.tum")
    want = [[3, 0, 0, 0, 0, 0, 0, 1], [7, 1, 2, 0, 0, 0, np.sin(0.75), np.cos(0.75)]]
    np.testing.assert_allclose(np.loadtxt(tmp_path / "poses.tum"), want, atol=1e-14)


def test_standard_input_and_output(cli, tmp_path):
    program, graph = cli("--version").args[0], tmp_path / "graph.g2o"
    done = subprocess.run([program, "sheaf", "-", "--output", "-"], input=TIDY, capture_output=True, text=True)
    assert done.stdout.splitlines()[24:] == TIDY.splitlines()[24:]
    graph.write_text(TIDY)
    with graph.open() as file:
        done = subprocess.run([program, "sheaf", "-", "-o", graph, "--overwrite"], stdin=file, capture_output=True)
    assert b"is an input" in done.stderr and graph.read_text() == TIDY


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="no published pose graphs; set WGNN_POSE_GRAPHS")
@pytest.mark.parametrize(
    ("name", "energies", "worst", "found"),
    [
        ("intel", [588.622, 2.88186, 3.63965, 53.3949], {1593: 91.6024, 1659: 90.4134, 269: 47.3082}, 80),
        (
            "parking-garage",
            [16723.84, 0.0017107, 0.00173258, 1.41536],
            {6226: 79.002, 6236: 78.5751, 6231: 78.4739},
            95,
        ),
        ("ringCity-truth", [0, 0, 0, 0], None, 95),
    ],
)
def test_published_graphs(report, name, energies, worst, found):
    """The energies were computed in float64: at the vertices, of the relaxed and the rounded rotations, and solved."""
    text = (PUBLISHED / f"{name}.g2o").read_text()
    given, solved = report(text, "--top", 20), report(text, "--solve")
    rotations = [solved["solve"][key] for key in ("relaxed_rotation_energy", "rotation_energy")]
    assert [given["energy"], *rotations, solved["energy"]] == pytest.approx(energies, rel=0.005, abs=1e-6)
    listed = {row["edge"]: row["energy"] for row in given["top"]}
    assert not worst or {edge: listed[edge] for edge in worst} == pytest.approx(worst, rel=0.005)
    robust = report(pose_graphs.spoil(text), "--robust", "--top", 100)
    assert sum(row["edge"] >= given["edges"] for row in robust["top"]) >= found
