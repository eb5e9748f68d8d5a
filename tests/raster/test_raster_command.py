"""wgnn-raster: its flags, messages and exit statuses, its memory, and its absent extra."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from rasterio.windows import Window
from scenes import COMMAND, assert_close, command, noise, opened, placed, read, whole, write

from wgnn.raster import predict
from wgnn.raster._command import main


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "my scène.tif", noise((4, 70, 90), "uint16"))


def test_the_defaults_need_no_options(identity, scene, out):
    done = command(identity, scene.name, out, cwd=scene.parent)
    np.testing.assert_array_equal(read(out), read(scene).astype(np.float32), strict=True)
    assert not done.stdout and re.search(r"100%.*\d\d:\d\d<\d\d:\d\d", done.stderr)


@pytest.mark.parametrize("mean", [["-1,2,3e-1"], ["-1", "2", "3e-1"], ["-1, 2, 3e-1"]])
def test_flags(convolution, scene, out, capfd, mean):
    flags = ["--bands", "4,3,2", "--scale", "1/100", "--mean", *mean, "--std=2", "--tile", "40", "--halo", "4"]
    flags += ["--batch", "2", "--nodata", "-3.4e38", "--cog", "--preview", f"{out}.png", "--precision", "f32", "-q"]
    assert main([*flags, str(convolution), str(scene), str(out)]) == 0
    assert capfd.readouterr() == ("", "") and os.path.exists(f"{out}.png")
    assert_close(read(out), whole(convolution, (read(scene)[:0:-1] / 100 - np.reshape([-1, 2, 0.3], (3, 1, 1))) / 2))
    with opened(out) as result:
        assert result.nodata == np.float32(-3.4e38)


def test_too_small_a_halo_is_a_warning_of_one_line(convolution, scene, out, capfd):
    assert main([str(convolution), str(scene), str(out), "--bands", "1,2,3", "--tile", "32", "--halo", "0", "-q"]) == 0
    assert re.fullmatch(r"wgnn-raster: .*halo.*\n", capfd.readouterr().err)


@pytest.mark.parametrize(
    "flags",
    ["--argmax --threshold 1", "--bands 0", "--bands red", "--tile 1.5", "--scale 1/0", "--workers 2 --scheduler x"],
)
def test_wrong_usage(flags, capfd):
    with pytest.raises(SystemExit, match="2"):
        main(["model", "in", "out", *flags.split()])
    assert flags.split()[0] in capfd.readouterr().err


def test_a_failure_is_one_line(convolution, scene, out, capfd):
    for model, source, message in [
        (convolution, scene, "takes 3 bands, but the raster gives it 4"),
        (convolution, "absent.tif", "absent.tif: No such file"),
        ("absent.onnx", scene, "absent.onnx"),
        (scene, convolution, "ONNX"),
        (convolution, convolution, "not recognized"),
    ]:
        assert main([str(model), str(source), str(out)]) == 1
        assert re.fullmatch(f"wgnn-raster: .*{message}.*\n", capfd.readouterr().err)
    assert not list(out.parent.iterdir())


def test_without_the_extra():
    code = """
import sys
sys.modules.update(dict.fromkeys(["dask", "distributed", "rasterio", "tqdm", "xarray"]))
import wgnn
from wgnn.raster._command import main
assert main(["model", "in", "out"]) == 1
wgnn.raster.predict_array
"""
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()
    assert re.fullmatch(r"wgnn-raster: this needs \w+, which is not installed: pip install 'wgnn\[raster\]'", errors[0])
    assert re.fullmatch(r"ModuleNotFoundError: this needs dask, .*'wgnn\[raster\]'", errors[-1])


def peak_bytes(*arguments):
    """Of the command alone. A child's own count starts from its parent's, so a small process has to start it."""
    code = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
    return 1024 * int(subprocess.check_output([sys.executable, "-c", code, *COMMAND, *map(str, arguments), "-q"]))


@pytest.mark.unsanitized("the sanitizer holds on to freed memory")
@pytest.mark.parametrize("kind", ["tiles", "strips", "a stack and a window"])
def test_memory_does_not_grow_with_the_raster(identity, tmp_path, out, kind):
    """The larger raster is ten times as wide, which is the harder way to grow."""
    part, peaks, path = noise((1, 1024, 1), "uint16").repeat(1536, 2), [], tmp_path / "in.tif"
    for parts in (1, 10):
        inputs, flags = [write(path, np.tile(part, parts), compress="zstd", tiled=kind != "strips")], ["--overwrite"]
        if kind == "a stack and a window":
            inputs.append(write(tmp_path / "coarse.tif", np.tile(part[:, ::2, ::2], parts), placed(20), tiled=True))
            flags += ["--window", f"0,0,{parts * 1536},1024"]
        if parts == 1:  # Compiling the shaders would raise the first peak.
            predict(identity, inputs, out, tile=512, batch=1)
        peaks.append(peak_bytes(identity, *inputs, out, "--tile", 512, "--batch", 1, "--compress", "zstd", *flags))
    with opened(out) as result:
        np.testing.assert_array_equal(result.read([1], window=Window(9 * 1536, 0, 1536, 1024)), part)
    assert peaks[1] < min(1.1 * peaks[0], 1.5e9)
