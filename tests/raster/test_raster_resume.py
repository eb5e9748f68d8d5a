"""Runs that fail, are interrupted or are killed: what they leave, and going on from there."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import detectors
import numpy as np
import onnx
import pytest
import rasterio
import scenes
from scenes import noise, read, write

from wgnn.raster import predict
from wgnn.raster._draft import Draft
from wgnn.raster._output import finish

OPTIONS = {"tile": 132, "overwrite": True}
BLOCKS = 12
OLD = b"an earlier output"
# The command, which sends itself a signal once it has stored five blocks.
SIGNALLED = """
import os, sys
from wgnn.raster import _command, _draft
add = _draft.Draft.add
def add_then_signal(draft, *block):
    add(draft, *block)
    if len(draft.done) == 5:
        os.kill(os.getpid(), int(sys.argv[1]))
_draft.Draft.add = add_then_signal
sys.exit(_command.main(sys.argv[2:]))
"""


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "in.tif", noise((1, 384, 512), "uint8"), tiled=True, compress="deflate")


@pytest.fixture
def folder(out):
    return out.with_name("out.tif.partial")


@pytest.fixture
def stored(monkeypatch):
    """Runs predict, failing after `stop` blocks if that is given, and returns how many blocks it stored."""
    add = Draft.add

    def run(*arguments, stop=None, **options):
        blocks = []

        def counted(draft, block, tiles):
            if len(blocks) == stop:
                raise KeyboardInterrupt
            blocks.append(block)
            add(draft, block, tiles)

        with monkeypatch.context() as patch:
            patch.setattr(Draft, "add", counted)
            if stop is None:
                predict(*arguments, **OPTIONS | options)
            else:
                with pytest.raises(KeyboardInterrupt):
                    predict(*arguments, **OPTIONS | options)
        return len(blocks)

    return run


def assert_nothing_looks_complete(out):
    assert out.read_bytes() == OLD
    for path in out.parent.rglob("*"):
        with pytest.raises(rasterio.RasterioIOError):
            rasterio.open(path)


def assert_finished(model, scene, out):
    assert list(out.parent.iterdir()) == [out]
    np.testing.assert_array_equal(read(out), read(predict(model, scene, scene.with_name("direct.tif"), **OPTIONS)))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_midway(blur, scene, out, stored, number, status):
    out.write_bytes(OLD)
    arguments = [str(number.value), blur, scene, out, "--tile", "132", "--overwrite"]
    done = subprocess.run([sys.executable, "-c", SIGNALLED, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert ("--resume continues" in done.stderr) == (status > 0)
    assert_nothing_looks_complete(out)
    assert 0 < stored(blur, scene, out, resume=True) <= BLOCKS - 5
    assert_finished(blur, scene, out)


@pytest.mark.filterwarnings("ignore:.*blend")
def test_blended_windows_resume_to_the_same_pixels(tmp_path, scene, out, stored):
    model = scenes.pooling(tmp_path / "m.onnx")
    stored(model, scene, out, stop=3)
    stored(model, scene, out, stop=1, resume=True)
    stored(model, scene, out, resume=True)
    assert_finished(model, scene, out)


@pytest.mark.parametrize(
    ("name", "damage", "kept"),
    [
        ("pixels", lambda data: data[:-1], 4),
        ("pixels", lambda data: data[:-999] + bytes(999), 4),
        ("pixels", lambda data: data + b"half a block", 5),
        ("pixels", lambda data: b"", 0),
        ("journal", lambda data: data[:-1], 4),
        ("journal", lambda data: data + b"[1, 1, [40", 5),
        ("journal", lambda data: data + bytes(99) + b"\n", 5),
        ("journal", lambda data: data.replace(b"\n[0, 2,", b"\n[2, 2,"), 2),
        ("journal", lambda data: data[:20], 0),
    ],
)
def test_what_a_power_cut_can_leave(blur, scene, out, folder, stored, name, damage, kept):
    stored(blur, scene, out, stop=5)
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    stored(blur, scene, out, stop=1, resume=True)
    assert stored(blur, scene, out, resume=True) == BLOCKS - kept - 1
    assert_finished(blur, scene, out)


def test_resuming_refuses_any_change_and_keeps_the_work(blur, tmp_path, scene, out, folder, stored):
    stored(blur, scene, out, stop=5)

    def refused(message, model=blur, **options):
        with pytest.raises(ValueError, match=f"cannot resume: .*{message}; run with --overwrite"):
            predict(model, scene, out, resume=True, **OPTIONS | options)

    changes = {"scale": 2, "bands": [1, 1], "tile": 260, "argmax": True, "nodata": 0, "precision": "f16"}
    for name, value in (changes | {"dtype": "int16", "compress": "lzw", "input_nodata": 0, "halo": 9}).items():
        refused(f"differs in {name}", **{name: value})
    refused("differs in the model", scenes.blur(tmp_path / "other.onnx", 3))

    time = scene.stat().st_mtime_ns
    os.utime(scene, ns=(time, time + 10**9))
    refused("differs in the input")
    os.utime(scene, ns=(time, time))

    journal = (folder / "journal").read_text()
    assert json.loads(journal.splitlines()[0])["version"] == 1
    (folder / "journal").write_text(journal.replace('"version": 1', '"version": 2'))
    refused("another version of wgnn")
    (folder / "journal").write_text("?" + journal)
    refused("is damaged")
    (folder / "journal").write_text(journal)
    assert stored(blur, scene, out, resume=True, cog=True) == BLOCKS - 5
    assert_finished(blur, scene, out)


def test_weights_in_another_file_count_as_the_model(convolution, tmp_path, out, stored):
    model, scene = tmp_path / "m.onnx", write(tmp_path / "in.tif", noise((3, 9, 600)))
    onnx.save(onnx.load(convolution), model, save_as_external_data=True, location="weights", size_threshold=0)
    stored(model, scene, out, stop=2)
    os.utime(tmp_path / "weights", (1, 1))
    with pytest.raises(ValueError, match="differs in the model"):
        stored(model, scene, out, resume=True)


def test_a_file_behind_nested_virtual_rasters_counts_as_the_input(blur, tmp_path, scene, out, stored):
    for inner, outer in [("in.tif", "inner.vrt"), ("inner.vrt", "outer.vrt")]:
        source = f"<SimpleSource><SourceFilename relativeToVRT='1'>{inner}</SourceFilename></SimpleSource>"
        band = f"<VRTRasterBand dataType='Byte' band='1'>{source}</VRTRasterBand>"
        (tmp_path / outer).write_text(f"<VRTDataset rasterXSize='512' rasterYSize='384'>{band}</VRTDataset>")
    with pytest.raises(ValueError, match="which this run needs"):
        predict(blur, tmp_path / "outer.vrt", scene, overwrite=True)
    stored(blur, tmp_path / "outer.vrt", out, stop=2)
    os.utime(scene, (1, 1))
    with pytest.raises(ValueError, match="differs in the input"):
        stored(blur, tmp_path / "outer.vrt", out, resume=True)


def test_an_archive_counts_as_the_input(blur, tmp_path, scene, out, stored):
    archive = shutil.make_archive(tmp_path / "product", "zip", tmp_path, "in.tif")
    stored(blur, f"/vsizip/{archive}/in.tif", out, stop=2)
    os.utime(archive, (1, 1))
    with pytest.raises(ValueError, match="differs in the input"):
        stored(blur, f"/vsizip/{archive}/in.tif", out, resume=True)


def test_an_input_that_is_no_local_file_is_known_by_its_pixels(blur, scene, out, stored):
    with rasterio.open(scene) as original, rasterio.MemoryFile() as memory:
        with memory.open(**original.profile) as copy:
            copy.write(original.read())
        stored(blur, memory.name, out, stop=2)
        stored(blur, memory.name, out, stop=1, resume=True)
        with rasterio.open(memory.name, "r+") as copy:
            copy.write(original.read() + 1)
        with pytest.raises(ValueError, match="differs in the input's pixels"):
            stored(blur, memory.name, out, resume=True)


def test_a_stack_with_an_area_and_two_outputs_resumes(identity, tmp_path, scene, out, stored):
    coarse = write(tmp_path / "coarse.tif", noise((1, 192, 256), "uint8") + 55, scenes.placed(20), nodata=99)
    also = {"destination": out.with_name("classes.tif"), "argmax": True}
    options = {"window": (10, 20, 490, 350), "dtype": "uint8", "also": [also]}
    stored(identity, [scene, coarse], out, stop=7, **options)
    with pytest.raises(ValueError, match="differs in the area"):
        stored(identity, [scene, coarse], out, resume=True, **options | {"window": (11, 20, 490, 350)})
    also["class_names"] = ["a name that makes the header longer", "another"]
    assert stored(identity, [scene, coarse], out, resume=True, **options) == 2 * BLOCKS - 7
    want = np.concatenate([read(scene), read(coarse).repeat(2, 1).repeat(2, 2)])[:, 20:370, 10:500]
    np.testing.assert_array_equal(scenes.gaps(out), want[1] == 99)
    np.testing.assert_array_equal(read(out)[:, want[1] != 99], want[:, want[1] != 99])
    np.testing.assert_array_equal(read(also["destination"])[0], np.where(want[1] == 99, 255, want.argmax(axis=0)))


def test_a_detector_resumes(tmp_path, stored):
    model, path = (
        detectors.squares(tmp_path / "m.onnx"),
        write(tmp_path / "in.tif", detectors.painted(detectors.PLANTED)),
    )
    windows = stored(model, path, tmp_path / "whole.geojson", tile=None)
    stored(model, path, tmp_path / "out.geojson", tile=None, stop=4)
    with pytest.raises(ValueError, match="differs in iou"):
        stored(model, path, tmp_path / "out.geojson", tile=None, resume=True, iou=0.1)
    assert stored(model, path, tmp_path / "out.geojson", tile=None, resume=True) == windows - 4
    assert (tmp_path / "out.geojson").read_text() == (tmp_path / "whole.geojson").read_text()


def ramp(path):
    """The same file on every machine, down to its time."""
    pixels = np.arange(384, dtype=np.uint8)[None].repeat(256, 0)
    path.write_bytes(b"P5 384 256 255\n" + pixels.tobytes())
    os.utime(path, (10**9, 10**9))
    return pixels


def test_work_that_the_first_release_left(tmp_path, out, folder, stored):
    """version1 holds four of six blocks of this job. It must never be made again."""
    recorded = Path(__file__).with_name("version1")
    pixels = ramp(tmp_path / "in.pgm")
    shutil.copytree(recorded / "out.tif.partial", folder)
    out.write_bytes(OLD)
    assert stored(recorded / "model.onnx", tmp_path / "in.pgm", out, resume=True, overwrite=False) == 2
    scenes.assert_close(read(out), scenes.whole(recorded / "model.onnx", pixels[None]))


def test_the_first_releases_work_keeps_its_grid_and_its_type(tmp_path, scene, out, folder, stored):
    """It ignored a model's resolution, wrote an ArgMax as float32, and knew fewer keys."""
    net = scenes.Net()
    net.add("Cast", net.add("Greater", "x", net.constant(np.float32(100))), to=1)
    model = net.save(tmp_path / "m.onnx", 1, resolution="2000")
    stored(model, scene, out, stop=5, resolution="native", dtype="float32", tile=128)
    first, records = (folder / "journal").read_text().split("\n", 1)
    line, recorded = json.loads(first), Path(__file__).with_name("version1") / "out.tif.partial/journal"
    keys = json.loads(recorded.read_text().splitlines()[0])["identity"]
    line["identity"] = {key: line["identity"][key] for key in keys} | {"dtype": None}
    (folder / "journal").write_text(f"{json.dumps(line)}\n{records}")
    assert stored(model, scene, out, resume=True, tile=128) == BLOCKS - 5
    np.testing.assert_array_equal(read(out), (read(scene) > 100).astype(np.float32), strict=True)


def test_starting_again(blur, scene, out, stored):
    stored(blur, scene, out, stop=5, resume=True, scale=2)
    with pytest.raises(FileExistsError, match="unfinished work; --resume continues it, and --overwrite starts again"):
        stored(blur, scene, out, overwrite=False)
    assert stored(blur, scene, out, stop=1, resume=True, scale=2, overwrite=False) == 1
    assert stored(blur, scene, out) == BLOCKS
    assert_finished(blur, scene, out)


def test_resuming_replaces_only_what_the_earlier_run_could(blur, scene, out, stored):
    stored(blur, scene, out, stop=5, overwrite=False)
    out.write_bytes(OLD)
    with pytest.raises(FileExistsError, match="exists already"):
        stored(blur, scene, out, resume=True, overwrite=False)
    assert stored(blur, scene, out, resume=True) == BLOCKS - 5


def test_a_failure_after_the_last_block(blur, scene, out, stored, monkeypatch):
    out.write_bytes(OLD)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(finish, "write_cog", lambda *_: 1 / 0)
        stored(blur, scene, out, cog=True)
    assert_nothing_looks_complete(out)
    assert stored(blur, scene, out, resume=True) == 0
    assert_finished(blur, scene, out)


def test_a_damaged_input(blur, scene, out):
    out.write_bytes(OLD)
    scene.write_bytes(scene.read_bytes()[:-50_000])
    with pytest.raises(OSError, match=r"cannot read .*in\.tif: .*failed"):
        predict(blur, scene, out, **OPTIONS)
    assert_nothing_looks_complete(out)


@pytest.mark.parametrize("cog", [False, True])
def test_a_full_disk(blur, tmp_path, out, cog):
    scene = write(tmp_path / "in.tif", noise((1, 300, 600)), tiled=True)
    size = predict(blur, scene, out, **OPTIONS, cog=cog).stat().st_size
    out.write_bytes(OLD)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size - 100, limits[1]))
        with pytest.raises(OSError, match=r"out\.tif\.partial"):
            predict(blur, scene, out, **OPTIONS, cog=cog)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_nothing_looks_complete(out)
    predict(blur, scene, out, **OPTIONS, resume=True)
    assert_finished(blur, scene, out)


def test_two_runs_cannot_share_an_output(blur, scene, out):
    with Draft(out), pytest.raises(OSError, match="another run is writing it"):
        predict(blur, scene, out)


def test_it_replaces_nothing_that_it_needs(tmp_path, scene, out):
    model = scenes.identity(tmp_path / "m.onnx")
    (tmp_path / "link.tif").symlink_to(scene)
    before = scene.read_bytes(), model.read_bytes()
    for destination, preview in [(scene, None), (tmp_path / "link.tif", None), (model, None), (out, scene), (out, out)]:
        with pytest.raises(ValueError, match="which this run needs"):
            predict(model, scene, destination, preview=preview)
    for destination, preview in [
        (tmp_path / "absent/out.tif", None),
        (out, tmp_path / "absent/out.png"),
        (tmp_path, None),
    ]:
        with pytest.raises(OSError, match=r"folder does not exist|not an ordinary file"):
            predict(model, scene, destination, preview=preview)
    assert before == (scene.read_bytes(), model.read_bytes()) and not list(out.parent.iterdir())


def test_an_output_is_replaced_through_its_link_and_keeps_its_mode(identity, tmp_path, scene, out):
    out.write_bytes(OLD)
    out.chmod(0o640)
    (tmp_path / "link.tif").symlink_to(out)
    predict(identity, scene, tmp_path / "link.tif", overwrite=True)
    assert (tmp_path / "link.tif").is_symlink() and out.stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(read(out), read(scene))
