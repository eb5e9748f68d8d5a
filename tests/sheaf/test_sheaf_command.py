"""wgnn sheaf: made-up pose graphs against float64, files as people save them, and published graphs where present."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pose_graphs
import pytest

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = Path(os.environ.get("WGNN_POSE_GRAPHS", ROOT.parent / "shared" / "data" / "sheaf"))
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
    want = pose_graphs.energies(pose_graphs.chordal(len(poses), edges) if solve else poses, edges)
    got = report(text, "--backend", backend, "--top", 4, *["--solve"] * solve)
    assert (got["nodes"], got["edges"], got["energy"]) == (len(poses), len(edges), pytest.approx(want.sum(), rel=1e-4))
    for row, e in zip(got["top"], np.argsort(-want)[:4], strict=True):
        assert row == {
            "edge": e,
            "source": edges[e].source,
            "target": edges[e].target,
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
        ("VERTEX_XY 2 0 0", "'VERTEX_XY' is not VERTEX_SE2"),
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
    assert "--ceiling" in report(TIDY, "--ceiling", 0, status=2)


def test_the_manual_shows_what_the_program_does(cli, tmp_path, capsys):
    manual = (ROOT / "docs" / "sheaves.md").read_text()
    code = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)
    shown = re.search(r"\$ wgnn sheaf (\S+) (.*?)\n(.*?)```", manual, re.DOTALL)
    printed = cli("sheaf", ROOT / shown[1], *shown[2].replace("map.svg", str(tmp_path / "map.svg")).split()).stdout
    assert re.sub(r"[\d. ]+", "", printed) == re.sub(r"[\d. ]+", "", shown[3])
    assert [line.split()[:4] for line in printed.splitlines()[-4:]] == [
        line.split()[:4] for line in shown[3].splitlines()[-4:]
    ]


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
    given, solved = report(text, "--top", 3), report(text, "--solve")
    rotations = [solved["solve"][key] for key in ("relaxed_rotation_energy", "rotation_energy")]
    assert [given["energy"], *rotations, solved["energy"]] == pytest.approx(energies, rel=0.005, abs=1e-6)
    assert not worst or {row["edge"]: row["energy"] for row in given["top"]} == pytest.approx(worst, rel=0.005)
    robust = report(pose_graphs.spoil(text), "--robust", "--top", 100)
    assert sum(row["edge"] >= given["edges"] for row in robust["top"]) >= found
