"""The walk-throughs of docs/rasters.md, as they are written."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import gaps, opened, read

import raster_example
from wgnn.raster._command import main

PAGE = (Path(__file__).parents[2] / "docs/rasters.md").read_text()


def test_the_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["raster_example.py", "."])
    raster_example.main()
    assert main(shlex.split(re.search(r"^wgnn-raster (cover\.onnx .*--preview.*)", PAGE, re.MULTILINE)[1])) == 0
    pixels, truth = raster_example.landscape()
    inside, classes = pixels[0] > 0, read("cover.tif")[0]
    np.testing.assert_array_equal(gaps("cover.tif"), ~inside)
    assert (classes == truth)[inside].mean() > 0.95
    with opened("cover.tif") as result:
        assert result.tags(1)["CLASS_0"] == "water"

    for words in re.findall(r"^wgnn-raster ((?:cover\.onnx B02|boats\.onnx)(?:.*\\\n)*.*)", PAGE, re.MULTILINE):
        assert main(shlex.split(words.replace("\\\n", ""))) == 0
    with opened("park.tif") as park, opened("cover.tif") as cover:
        assert (park.read(1, masked=True) == cover.read(1, window=cover.window(*park.bounds))).mean() > 0.9
    assert Path("boats.geojson").read_text().count('"boat"') == raster_example.photo(pixels, truth)[1] > 10

    names = {}
    exec("".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)), names)
    np.testing.assert_array_equal(read("scores.tif").argmax(axis=0)[inside], classes[inside])
    assert names["water"] == (classes == 0).sum()


def test_every_flag_is_documented(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert {flag for flag in flags if f"`{flag}" not in PAGE} == {"--help", "--version"}
