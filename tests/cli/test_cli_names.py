"""Names from a model stay text in every command, and paths may hold any character."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import rasterio
from hostile_names import NAME, SHOWN, X, Y, assert_printable, broken_models, named_model, segmenter
from onnx import numpy_helper

from wgnn.raster._command import main as raster_command

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def case(tmp_path):
    """A test case whose expected output is wrong, so that every command has names to print."""
    data = tmp_path / "case" / "test_data_set_0"
    data.mkdir(parents=True)
    (data.parent / "model.onnx").write_bytes(named_model())
    (data / "input_0.pb").write_bytes(numpy_helper.from_array(X).SerializeToString())
    (data / "output_0.pb").write_bytes(numpy_helper.from_array(Y + 1).SerializeToString())
    np.save(tmp_path / "x.npy", X)
    return data.parent


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("info MODEL", 0),
        ("run MODEL -i X", 0),
        ("run MODEL", 1),
        ("run MODEL -i z=none.npy", 1),
        pytest.param("bench MODEL --profile --runs 1", 0, marks=pytest.mark.optional_features),
        pytest.param("check MODEL -i X --layers", 0, marks=pytest.mark.optional_features),
        ("tune MODEL --shape 1x9", 1),
        ("test CASE", 1),
    ],
)
def test_every_command_escapes_names(cli, case, arguments, status):
    files = {"MODEL": case / "model.onnx", "X": case.parent / "x.npy", "CASE": case}
    done = cli(*(files.get(word, word) for word in arguments.split()), status=status)
    assert SHOWN in done.stdout + done.stderr
    assert_printable(*done.stdout.split("\n"), *done.stderr.split("\n"))


@pytest.mark.optional_features
def test_json_holds_the_names_themselves(cli, case):
    text = cli("bench", case / "model.onnx", "--json", "--profile", "--runs", 1).stdout
    assert_printable(*text.split("\n"))
    report, name = json.loads(text), NAME.decode(errors="replace")
    assert report["inputs"] == {f"x{name}": "1x4"}
    assert f"product{name}" in [row["layer"] for row in report["profile"]]


def test_names_reach_no_shader_and_no_path(cli, case, tmp_path, backend):
    work = tmp_path / "a" / "b" / "c"
    (work / "shaders").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    folders = {"WGNN_DUMP_SHADERS": str(work / "shaders"), "WGNN_CACHE_DIR": str(work / "cache")}
    cli("run", case / "model.onnx", "-i", tmp_path / "x.npy", "-o", work / "out", "--backend", backend, env=folders)
    np.testing.assert_array_equal(np.load(work / "out" / "output_0.npy"), Y)
    made = [path for path in set(tmp_path.rglob("*")) - before if path.is_file()]
    assert {path.relative_to(work).parts[0] for path in made} - {"cache"} == {"shaders", "out"}
    assert not [path for path in made if b"MARK" in os.fsencode(path.name) + path.read_bytes()]


@pytest.mark.parametrize("padding", [0, 1_000_000])
def test_a_refusal_keeps_its_cause(refused, tmp_path, padding):
    np.save(tmp_path / "x.npy", X)
    for cause, content in broken_models(padding).items():
        (tmp_path / "m.onnx").write_bytes(content)
        line = refused("run", tmp_path / "m.onnx", "-i", tmp_path / "x.npy")
        assert cause in line and len(line.encode()) < 1100
        assert_printable(line)


def test_a_long_name_does_not_hide_what_follows_it(cli, refused, tmp_path):
    (tmp_path / "m.onnx").write_bytes(named_model(padding=1_000_000))
    lines = cli("info", tmp_path / "m.onnx").stdout.splitlines()
    assert lines[1].endswith(", 4]") and max(map(len, lines)) < 5000
    np.save(tmp_path / "wide.npy", X[None])
    assert "has the shape" in refused("run", tmp_path / "m.onnx", "-i", tmp_path / "wide.npy")


def test_the_raster_command_escapes_names(tmp_path, capsys):
    folder = tmp_path / "Mes scènes (猫)"
    folder.mkdir()
    model, scene, out = (folder / name for name in ("modèle 1.onnx", "scène 1.tif", "résultat 1.tif"))
    model.write_bytes(segmenter())
    grid = {"width": 600, "height": 8, "transform": rasterio.Affine(10, 0, 0, 0, -10, 0)}
    with rasterio.open(scene, "w", count=2, dtype="uint8", **grid) as file:
        file.write(np.full((8, 600), 9, np.uint8), 2)
    with warnings.catch_warnings(action="always"):
        assert raster_command([str(model), str(scene), str(out), "--argmax", "--quiet"]) == 0
    said = capsys.readouterr().err
    assert SHOWN in said
    assert_printable(*said.split("\n"))
    with rasterio.open(out) as file:
        assert (file.read() == 1).all() and file.tags(1)["CLASS_1"] == "water"
    assert set(folder.iterdir()) == {model, scene, out}


def test_text_from_other_files_is_escaped(cli, refused, case, tmp_path):
    line = NAME.replace(b"\n", b"").replace(b"\r", b"").decode(errors="ignore").encode()
    (tmp_path / "labels").write_bytes(b"\n".join([line] * 3))
    done = cli("run", case / "model.onnx", "-i", tmp_path / "x.npy", "--labels", tmp_path / "labels")
    assert done.stdout.count(r"\x1b[2J") == 3
    assert_printable(*done.stdout.split("\n"), refused("sheaf", tmp_path / "labels"))
    graph = tmp_path / "<MARK>&.g2o"
    graph.write_bytes(b"# <MARK>\n" + (ROOT / "examples/laps.g2o").read_bytes())
    assert "MARK" not in cli("sheaf", graph, "--json", "--svg", tmp_path / "map.svg").stdout
    assert "MARK" not in (tmp_path / "map.svg").read_text()


@pytest.mark.parametrize("name", ["Mes modèles (猫) 100%s ${X} a=b", os.fsdecode(b"caf\xe9")], ids=["utf-8", "latin-1"])
def test_paths_with_spaces_and_accents(cli, case, tmp_path, name):
    model = onnx.load_from_string(named_model(b"plain name"))
    onnx.save(model, case / "model.onnx", save_as_external_data=True, location="poids é.bin", size_threshold=0)
    (case / "test_data_set_0/output_0.pb").write_bytes(numpy_helper.from_array(Y).SerializeToString())
    folder = case.rename(tmp_path / name)
    x, graph = (tmp_path / "x.npy").rename(folder / f"{name}.npy"), shutil.copy(ROOT / "examples/laps.g2o", folder)
    (folder / "étiquettes 1.txt").write_text("a\nb\nc\n")
    options = ["-o", folder / name / name, "--labels", folder / "étiquettes 1.txt"]
    done = cli("run", folder / "model.onnx", "-i", x, *options, env={"WGNN_CACHE_DIR": str(folder / "cache é")})
    assert done.stdout.splitlines()[0].endswith("2  c")
    np.testing.assert_array_equal(np.load(folder / name / name / "output_0.npy"), Y)
    assert "through webgpu" in done.stdout or list((folder / "cache é" / "spirv").iterdir())
    assert cli("test", folder).stdout.endswith("1 passed, 0 failed\n")
    cli("sheaf", graph, "--svg", folder / f"{name}.svg")
    assert (folder / f"{name}.svg").read_text().startswith("<svg")
